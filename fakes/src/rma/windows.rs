//! The fake NIC's access to registered memory.

use ginproof_seams::rma::{Mr, Place};
use ginproof_seams::{DevicePtr, PointerType, Region, Status};

use super::FakeRma;
use super::state::Registration;
use crate::Show;
use crate::memory::DmaTarget;

impl FakeRma {
    /// What `mr` stands for, if this plugin issued it.
    pub fn registration(&self, mr: Mr) -> Option<Registration> {
        self.state.lock().registrations.get(&mr).copied()
    }

    pub(super) fn require_reachable(&self, region: Region) -> Result<(), Status> {
        let reachable = match region.pointer_type() {
            PointerType::HOST => region.address() != 0 && !self.memory.is_freed(region.address()),
            PointerType::DEVICE => self
                .memory
                .device_view(DevicePtr(region.address()), region.size().min(1))
                .is_some(),
            _ => false,
        };
        self.require(reachable, || {
            let name = region.show(self.world.ledger());
            format!("({name}) is not live memory of {:?}", region.pointer_type())
        })
    }

    /// Checks that an operation may touch `size` bytes at `place`.
    pub(super) fn require_inside(&self, place: Place, size: u64) -> Result<(), Status> {
        self.require(place.mr != Mr::NULL || size == 0, || {
            "a null window handle".to_owned()
        })?;
        let Some(Registration { region, .. }) = self.registration(place.mr) else {
            return Ok(());
        };
        self.require_live(place.mr)?;
        let end = place.offset.checked_add(size);
        self.require(end.is_some_and(|end| end <= region.size() as u64), || {
            let place = place.show(self.world.ledger());
            format!("{size} B at {place} overrun its {} B", region.size())
        })
    }

    /// The bytes at `place`; `None` if it is not in a live registration of ours.
    pub(super) fn read(&self, place: Place, size: usize) -> Option<Vec<u8>> {
        self.memory
            .dma_read(&self.target(place.mr)?, place.offset, size)
    }

    /// Writes the bytes at `place`, if it is in a live registration of ours.
    pub(super) fn write(&self, place: Place, bytes: &[u8]) -> Option<()> {
        self.memory
            .dma_write(&self.target(place.mr)?, place.offset, bytes)
    }

    fn target(&self, mr: Mr) -> Option<DmaTarget> {
        self.state.lock().targets.get(&mr).cloned()
    }
}
