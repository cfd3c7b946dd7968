//! IPC handles.

use ginproof_fakes::hip::{Event, FakeHip, IpcHandle};
use ginproof_seams::DevicePtr;

use super::arguments::{Address, Out, Released, require};
use super::macros::recorded_entry_points;

/// `hipIpcMemLazyEnablePeerAccess`, the only flag, which must be given.
const LAZY_PEER_ACCESS: u32 = 1;

recorded_entry_points!(
    fn hipIpcGetMemHandle(hip: &FakeHip, handle: Out<IpcHandle>, block: Address) {
        handle.set(|| hip.ipc_memory_handle(DevicePtr(block.0)))
    }

    fn hipIpcOpenMemHandle(hip: &FakeHip, start: Out<Address>, handle: IpcHandle, flags: u32) {
        require(flags == LAZY_PEER_ACCESS)?;
        start.set(|| Ok(Address(hip.open_ipc_memory(handle)?.0)))
    }

    fn hipIpcCloseMemHandle(hip: &FakeHip, start: Released<Address>) {
        hip.close_ipc_memory(DevicePtr(start.0.0))
    }

    fn hipIpcGetEventHandle(hip: &FakeHip, handle: Out<IpcHandle>, event: Event) {
        handle.set(|| hip.ipc_event_handle(event))
    }

    fn hipIpcOpenEventHandle(hip: &FakeHip, event: Out<Event>, handle: IpcHandle) {
        event.set(|| hip.open_ipc_event(handle))
    }
);
