//! The fake GPU runtime.
//!
//! What the real runtime rejects, this one rejects with the same code. What the real one
//! would crash on, or let pass by luck, is a finding as well: a stale handle, a second
//! release, a mapping over another.
//!
//! Asynchronous work is done as late as the runtime may do it, so code that forgets to
//! synchronize reads [`FRESH`](crate::memory::FRESH) bytes. Two operations on the same bytes with
//! no order between them are a [race](crate::FindingKind::Race), whatever the bytes come to.
//!
//! The seam has what Rust units call. Events, graphs, IPC and the like are methods of [`FakeHip`]
//! that the fake HIP library puts on the path of every call with [`FakeHip::call`].

mod blocks;
mod capture;
mod commands;
mod copies;
mod devices;
mod dispatcher;
mod dmabuf;
mod ends;
mod errors;
mod events;
mod graph_memory;
mod graphs;
mod handles;
mod ipc;
mod mappings;
mod names;
mod order;
mod pools;
mod reset;
mod sharing;
mod stand_ins;
mod state;
mod streams;
mod support;
mod threads;
mod user_objects;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ginproof_seams::hip::{
    AllocationProperties, AnyPtr, Attribute, CaptureMode, CopyKind, DeviceProperties, DmaBuf,
    DmaBufMapping, Grant, Granularity, Handle, HandleType, Hip, HipError, HostFlags, MallocKind,
    PointerAttribute, Pool, PoolProperties, PriorityRange, Runtime, Shareable, Stream, StreamFlags,
};
use ginproof_seams::os::Fd;
use ginproof_seams::{DevicePtr, HostPtr};
use parking_lot::Mutex;

pub use blocks::{Place, RangeInfo};
pub use capture::CaptureInfo;
pub use commands::{Callback, Command, Manner};
pub use copies::{Rows, Size};
use dispatcher::Dispatcher;
pub use dispatcher::OtherCall;
pub use errors::errors_of;
pub use events::Event;
pub use graph_memory::GraphBlock;
pub use graphs::{Executable, Graph, GraphExec, Node};
pub use ipc::IpcHandle;
use names::{DEVICE, PINNED, POOL, RESERVATION};
pub use names::{EVENT, EXECUTABLE, GRAPH, Grants, MAPPING, USER_OBJECT};
use order::Scheduler;
pub use pools::PoolState;
pub use state::Device;
use state::State;
pub use streams::{PER_THREAD, StreamInfo};
pub use user_objects::UserObject;

use crate::memory::Memory;
use crate::os::FakeOs;
use crate::{Fake, Finding, Ledger, Rig, fake_seam};

/// A [`Hip`] on the rig's [`Memory`]. It is HIP 7.12 with one [`Device`] until told otherwise.
///
/// ```
/// use ginproof_fakes::Rig;
/// use ginproof_seams::hip::{Hip, HipError};
///
/// let rig = Rig::new();
/// let hip = rig.hip();
/// hip.configure(|runtime| runtime.version = 60_443_482);
/// hip.configure_devices(|device| device.total_memory = 1 << 20);
/// assert_eq!(hip.malloc(2 << 20), Err(HipError::OUT_OF_MEMORY));
/// ```
pub struct FakeHip {
    world: Dispatcher,
    memory: Arc<Memory>,
    os: Arc<FakeOs>,
    state: Mutex<State>,
    /// Its lock is taken after the state's, if both are held.
    order: Scheduler,
    /// Tells this runtime from those of other rigs.
    id: u64,
    has_finished: Arc<AtomicBool>,
}

impl Fake for FakeHip {
    fn attach(rig: &Rig) -> Self {
        Self {
            world: Dispatcher::new(rig.world().clone()),
            memory: rig.memory(),
            os: rig.fake(),
            state: Mutex::default(),
            order: Scheduler::default(),
            id: support::new_handle(),
            has_finished: Arc::default(),
        }
    }

    fn finish(&self) {
        self.has_finished.store(true, Relaxed);
        self.order.abandon();
    }
}

fake_seam! {
    impl Hip for FakeHip as "hip" {
        GetRuntime = fn runtime(&self) -> Runtime => on_runtime;
        Init = fn init(&self) -> Result<(), HipError> => on_init;
        TakeLastError = fn take_last_error(&self) -> Option<HipError> => on_take_last_error;
        PeekLastError = fn peek_last_error(&self) -> Option<HipError> => on_peek_last_error;
        ErrorString = fn error_string(&self, error: HipError)
            -> Result<String, HipError> => on_error_string;

        DeviceCount = fn device_count(&self) -> Result<i32, HipError> => on_device_count;
        GetDevice = fn get_device(&self) -> Result<i32, HipError> => on_get_device;
        SetDevice = fn set_device(&self, device: i32) -> Result<(), HipError> => on_set_device;
        DeviceGet = fn device_get(&self, ordinal: i32) -> Result<i32, HipError> => on_device_get;
        DeviceAttribute = fn device_attribute(&self, attribute: Attribute, device: i32)
            -> Result<i32, HipError> => on_device_attribute;
        GetDeviceProperties = fn device_properties(&self, device: i32)
            -> Result<DeviceProperties, HipError> => on_device_properties;
        PciBusId = fn pci_bus_id(&self, device: i32) -> Result<String, HipError> => on_pci_bus_id;
        CanAccessPeer = fn can_access_peer(&self, device: i32, peer: i32)
            -> Result<bool, HipError> => on_can_access_peer;
        DeviceSynchronize = fn device_synchronize(&self)
            -> Result<(), HipError> => on_device_synchronize else wait_failed;
        ExchangeCaptureMode = fn exchange_capture_mode(&self, mode: CaptureMode)
            -> Result<CaptureMode, HipError> => on_exchange_capture_mode else capture_mode_failed;

        StreamPriorityRange = fn stream_priority_range(&self)
            -> Result<PriorityRange, HipError> => on_stream_priority_range;
        StreamCreate = fn stream_create(&self, flags: StreamFlags)
            -> Result<Stream, HipError> => on_stream_create;
        StreamCreateWithPriority = fn stream_create_with_priority(&self, flags: StreamFlags, priority: i32)
            -> Result<Stream, HipError> => on_stream_create_with_priority;
        StreamQuery = fn stream_query(&self, stream: Stream)
            -> Result<(), HipError> => on_stream_query else wait_failed;
        StreamSynchronize = fn stream_synchronize(&self, stream: Stream)
            -> Result<(), HipError> => on_stream_synchronize else wait_failed;
        StreamDestroy = fn stream_destroy(&self, stream: Stream)
            -> Result<(), HipError> => on_stream_destroy else stream_destroy_failed;

        MemoryInfo = fn memory_info(&self) -> Result<(usize, usize), HipError> => on_memory_info;
        Malloc = fn malloc(&self, bytes: usize) -> Result<DevicePtr, HipError> => on_malloc;
        MallocWithFlags = fn malloc_with_flags(&self, bytes: usize, kind: MallocKind)
            -> Result<DevicePtr, HipError> => on_malloc_with_flags;
        Free = fn free(&self, block: DevicePtr)
            -> Result<(), HipError> => on_free excuses DEVICE.id(block.0);
        HostMalloc = fn host_malloc(&self, bytes: usize, flags: HostFlags)
            -> Result<Option<HostPtr>, HipError> => on_host_malloc;
        HostFree = unsafe fn host_free(&self, block: HostPtr)
            -> Result<(), HipError> => on_host_free excuses PINNED.id(block.address());
        GetPointerAttribute = fn pointer_attribute(&self, attribute: PointerAttribute, pointer: AnyPtr)
            -> Result<i32, HipError> => on_pointer_attribute;
        AddressRange = fn address_range(&self, address: DevicePtr)
            -> Result<(DevicePtr, usize), HipError> => on_address_range;

        Memset = unsafe fn memset(&self, start: DevicePtr, value: u8, bytes: usize)
            -> Result<(), HipError> => on_memset;
        MemsetAsync = unsafe fn memset_async(&self, start: DevicePtr, value: u8, bytes: usize, stream: Stream)
            -> Result<(), HipError> => on_memset_async;
        Memcpy = unsafe fn memcpy(&self, to: AnyPtr, from: AnyPtr, bytes: usize, kind: CopyKind)
            -> Result<(), HipError> => on_memcpy;
        MemcpyAsync = unsafe fn memcpy_async(&self, to: AnyPtr, from: AnyPtr, bytes: usize, kind: CopyKind, stream: Stream)
            -> Result<(), HipError> => on_memcpy_async;

        PoolCreate = fn pool_create(&self, properties: PoolProperties)
            -> Result<Pool, HipError> => on_pool_create;
        PoolDestroy = fn pool_destroy(&self, pool: Pool)
            -> Result<(), HipError> => on_pool_destroy excuses POOL.id(pool.0);
        MallocFromPoolAsync = fn malloc_from_pool_async(&self, bytes: usize, pool: Pool, stream: Stream)
            -> Result<DevicePtr, HipError> => on_malloc_from_pool_async;
        FreeAsync = fn free_async(&self, block: DevicePtr, stream: Stream)
            -> Result<(), HipError> => on_free_async excuses DEVICE.id(block.0);

        GetGranularity = fn granularity(&self, properties: AllocationProperties, which: Granularity)
            -> Result<usize, HipError> => on_granularity;
        MemCreate = fn mem_create(&self, bytes: usize, properties: AllocationProperties)
            -> Result<Handle, HipError> => on_mem_create;
        MemRetain = fn mem_retain(&self, address: DevicePtr)
            -> Result<Handle, HipError> => on_mem_retain;
        MemRelease = fn mem_release(&self, handle: Handle)
            -> Result<(), HipError> => on_mem_release else release_failed;
        MemProperties = fn mem_properties(&self, handle: Handle)
            -> Result<AllocationProperties, HipError> => on_mem_properties;
        AddressReserve = fn address_reserve(&self, bytes: usize, alignment: usize)
            -> Result<DevicePtr, HipError> => on_address_reserve;
        AddressFree = fn address_free(&self, start: DevicePtr, bytes: usize)
            -> Result<(), HipError> => on_address_free excuses RESERVATION.id(start.0);
        MemMap = fn mem_map(&self, start: DevicePtr, bytes: usize, handle: Handle)
            -> Result<(), HipError> => on_mem_map;
        MemSetAccess = fn mem_set_access(&self, start: DevicePtr, bytes: usize, grants: &[Grant] as Grants)
            -> Result<(), HipError> => on_mem_set_access;
        MemUnmap = unsafe fn mem_unmap(&self, start: DevicePtr, bytes: usize)
            -> Result<(), HipError> => on_mem_unmap else unmap_failed;

        MemExport = fn mem_export(&self, handle: Handle, handle_type: HandleType)
            -> Result<Shareable, HipError> => on_mem_export;
        MemImport = fn mem_import(&self, shareable: Shareable)
            -> Result<Handle, HipError> => on_mem_import;
        ExportDmaBuf = fn export_dmabuf(&self, start: DevicePtr, bytes: usize, mapping: DmaBufMapping)
            -> Result<Fd, HipError> => on_export_dmabuf;
    }
    with {
        /// The journal and the hooks see it as an [`ExportDmaBuf`].
        fn export_dmabuf_with_offset(&self, start: DevicePtr, bytes: usize, mapping: DmaBufMapping)
            -> Result<DmaBuf, HipError>
        {
            let offset = self.dmabuf_offset(start, bytes)?;
            let fd = self.export_dmabuf(start, bytes, mapping)?;
            Ok(DmaBuf { fd, offset })
        }
    }
}

impl FakeHip {
    /// The record of what is live in its rig.
    pub fn ledger(&self) -> &Ledger {
        self.world.ledger()
    }

    /// Reports a misuse, and returns the error to fail the call with.
    fn misuse(&self, message: String) -> HipError {
        self.ledger().report(Finding::misuse(message));
        HipError::INVALID_VALUE
    }
}
