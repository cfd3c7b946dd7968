//! Export and import. Both go through the kernel, so ranks may be rigs or processes.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use ginproof_seams::hip::{
    AllocationProperties, FabricHandle, Handle, HandleType, HipError, Location, Shareable,
};
use ginproof_seams::os::Fd;

use super::support::require;
use super::{FakeHip, MemExport, MemImport};
use crate::storage::Physical;

const FABRIC_MAGIC: u64 = u64::from_le_bytes(*b"ginproof");

impl FakeHip {
    pub(super) fn on_mem_export(&self, call: MemExport) -> Result<Shareable, HipError> {
        let mut state = self.state.lock();
        let allocation = state.handles.get(self.ledger(), call.handle)?;
        require(call.handle_type == allocation.properties.handle_type)?;
        let exported = allocation.physical.export(|file| match call.handle_type {
            HandleType::None => None,
            HandleType::PosixFd => {
                Some(Shareable::Fd(self.os.adopt(file.try_clone().ok()?.into())))
            }
            HandleType::Fabric => {
                handle_of(FABRIC_MAGIC, file).map(|it| Shareable::Fabric(FabricHandle(it)))
            }
        });
        exported.ok_or(HipError::INVALID_VALUE)
    }

    /// As in HIP, imported memory counts as the current device's, wherever it lies.
    pub(super) fn on_mem_import(&self, call: MemImport) -> Result<Handle, HipError> {
        let (mut state, ordinal) = (self.state.lock(), self.current_device());
        let device = state.devices.get(ordinal)?;
        let (file, handle_type) = match call.shareable {
            Shareable::Fd(Fd(fd)) => (reopen("self", fd), HandleType::PosixFd),
            Shareable::Fabric(_) if !self.has_fabric(device) => {
                return Err(HipError::NOT_SUPPORTED);
            }
            Shareable::Fabric(handle) => (file_of(FABRIC_MAGIC, handle.0), HandleType::Fabric),
        };
        let physical = file.as_ref().and_then(Physical::import);
        let physical = physical.ok_or(HipError::INVALID_VALUE)?;
        // CUDA doesn't let an import be passed on.
        let handle_type = if self.is_cuda() {
            HandleType::None
        } else {
            handle_type
        };
        let properties = AllocationProperties::new(Location::Device(ordinal), handle_type);
        Ok(state.handles.add(self.ledger(), physical, properties, None))
    }
}

/// Holds the process and the descriptor, and also the inode, since the number may be reused.
pub(super) fn handle_of(magic: u64, file: &File) -> Option<[u8; 64]> {
    let (process, fd) = (std::process::id().into(), file.as_raw_fd() as u64);
    let words = [magic, process, fd, file.metadata().ok()?.ino()];
    let mut bytes = [0; 64];
    bytes[..32].copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
    Some(bytes)
}

pub(super) fn file_of(magic: u64, bytes: [u8; 64]) -> Option<File> {
    let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
    (word(0) == magic).then_some(())?;
    let file = reopen(&word(1).to_string(), word(2).try_into().ok()?)?;
    (file.metadata().ok()?.ino() == word(3)).then_some(file)
}

/// Opens what a process has at `fd`, if that is fake GPU memory: a wrong number could be
/// anything, and opening a pipe or a device has effects.
fn reopen(process: &str, fd: i32) -> Option<File> {
    let path = format!("/proc/{process}/fd/{fd}");
    let target = std::fs::read_link(&path).ok()?;
    Physical::is_file(&target).then_some(())?;
    File::options().read(true).write(true).open(path).ok()
}
