//! IPC handles for blocks and events. Another process is any other process, or another rig.

use std::sync::Arc;

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::HipError;

use super::FakeHip;
use super::blocks::Place;
use super::events::Event;
use super::names::{DEVICE, IPC};
use super::sharing::{file_of, handle_of};
use super::support::require;
use crate::storage::Physical;

/// A `hipIpcMemHandle_t` or a `hipIpcEventHandle_t`. It needs no release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct IpcHandle(pub [u8; 64]);

const OF_MEMORY: u64 = u64::from_le_bytes(*b"ginp-mem");
const OF_EVENT: u64 = u64::from_le_bytes(*b"ginp-evt");
/// Where a handle says who made it.
const OWNER: usize = 48;

/// `hipEventDisableTiming | hipEventInterprocess`.
const IPC_EVENT_FLAGS: u32 = 6;
const COUNTS_BYTES: usize = 16;

impl FakeHip {
    /// `hipIpcGetMemHandle`, for the whole block that holds `address`.
    pub fn ipc_memory_handle(&self, address: DevicePtr) -> Result<IpcHandle, HipError> {
        let state = self.state.lock();
        let block = state
            .block_holding(address.0)
            .filter(|(_, it)| it.kind == DEVICE);
        let physical = block.and_then(|(_, block)| block.physical.as_ref());
        self.ipc_handle(OF_MEMORY, physical.ok_or(HipError::INVALID_VALUE)?)
    }

    /// `hipIpcOpenMemHandle`: the start of the block, at an address of this process.
    pub fn open_ipc_memory(&self, handle: IpcHandle) -> Result<DevicePtr, HipError> {
        let physical = self.open_ipc(OF_MEMORY, handle, HipError::INVALID_DEVICE_POINTER)?;
        let (state, device) = (&mut *self.state.lock(), self.current_device());
        self.place_block(state, IPC, Place::Device, device, physical, Vec::new())
    }

    /// `hipIpcCloseMemHandle`: waits for the device first.
    pub fn close_ipc_memory(&self, start: DevicePtr) -> Result<(), HipError> {
        require(start != DevicePtr::NULL)?;
        self.wait_and_free(IPC, start.0)
    }

    /// `hipIpcGetEventHandle`.
    pub fn ipc_event_handle(&self, handle: Event) -> Result<IpcHandle, HipError> {
        require(handle.0 != 0)?;
        let state = &mut *self.state.lock();
        let event = self.event(state, handle)?;
        if !event.is_interprocess() {
            return Err(match self.is_cuda() {
                true => HipError::INVALID_HANDLE,
                false => HipError::INVALID_CONFIGURATION,
            });
        }
        if event.shared.is_none() {
            let physical = Physical::new(COUNTS_BYTES);
            physical.fill(0..COUNTS_BYTES, 0);
            event.shared = physical.shared().map(|view| (Arc::new(physical), view));
            self.share_earlier_record(handle, event);
        }
        let (physical, _) = event.shared.as_ref().ok_or(HipError::OUT_OF_MEMORY)?;
        self.ipc_handle(OF_EVENT, physical)
    }

    /// `hipIpcOpenEventHandle`: an event to destroy like any other.
    pub fn open_ipc_event(&self, handle: IpcHandle) -> Result<Event, HipError> {
        let physical = self.open_ipc(OF_EVENT, handle, HipError::INVALID_VALUE)?;
        let counts = physical.shared().ok_or(HipError::OUT_OF_MEMORY)?;
        let event = self.create_event(IPC_EVENT_FLAGS)?;
        self.event(&mut self.state.lock(), event)?.shared = Some((Arc::new(physical), counts));
        Ok(event)
    }

    /// A fork has its parent's rig, and is another process all the same.
    fn owner(&self) -> [u8; 16] {
        (u128::from(self.id) << 64 | u128::from(std::process::id())).to_le_bytes()
    }

    fn ipc_handle(&self, magic: u64, physical: &Physical) -> Result<IpcHandle, HipError> {
        let bytes = physical.export(|file| handle_of(magic, file));
        let mut bytes = bytes.ok_or(HipError::INVALID_VALUE)?;
        bytes[OWNER..].copy_from_slice(&self.owner());
        Ok(IpcHandle(bytes))
    }

    /// Fails with `stale` if what the handle named has gone.
    fn open_ipc(
        &self,
        magic: u64,
        IpcHandle(bytes): IpcHandle,
        stale: HipError,
    ) -> Result<Physical, HipError> {
        require(bytes.starts_with(&magic.to_le_bytes()))?;
        if bytes[OWNER..] == self.owner() {
            return Err(HipError::INVALID_CONTEXT);
        }
        let file = file_of(magic, bytes);
        file.as_ref().and_then(Physical::import).ok_or(stale)
    }
}
