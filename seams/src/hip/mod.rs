//! The GPU runtime: HIP, or CUDA behind the same calls.
//!
//! A method is one runtime call, and fails with the runtime's own code. What the
//! code means is for the unit to decide. Arguments that the runtime reserves, such as
//! flags that must be 0, are left out. Devices are named by their ordinals.

mod device;
mod error;
mod feature;
mod memory;
#[cfg(feature = "hw")]
mod real;
#[allow(missing_docs, reason = "the fields have HIP's meanings")]
pub mod records;

pub use device::{
    Attribute, CaptureMode, DeviceProperties, PriorityRange, Runtime, Stream, StreamFlags, Vendor,
};
pub use error::HipError;
pub use feature::Feature;
pub use memory::{
    Access, AllocationProperties, AnyPtr, CopyKind, DmaBuf, DmaBufMapping, FabricHandle, Grant,
    Granularity, Handle, HandleType, HostFlags, Location, MallocKind, PointerAttribute, Pool,
    PoolProperties, Shareable,
};
#[cfg(feature = "hw")]
pub use real::{OpenError, RealHip};

use crate::os::Fd;
use crate::{DevicePtr, HostPtr};

/// The GPU runtime. The current device, the capture mode and the last error belong to
/// the calling thread. New memory holds anything.
///
/// A method is `unsafe` if it reaches or takes away memory that the CPU may be using. Those that
/// touch or free memory track their caller, so that a fake can name the lines of a race.
pub trait Hip: Send + Sync {
    /// `hipRuntimeGetVersion`, with what else this runtime is and can do.
    fn runtime(&self) -> Runtime;

    /// `hipInit`.
    fn init(&self) -> Result<(), HipError>;

    /// `hipGetLastError`: takes this thread's last error.
    fn take_last_error(&self) -> Option<HipError>;

    /// `hipPeekAtLastError`.
    fn peek_last_error(&self) -> Option<HipError>;

    /// `hipDrvGetErrorString`.
    fn error_string(&self, error: HipError) -> Result<String, HipError>;

    /// `hipGetDeviceCount`.
    fn device_count(&self) -> Result<i32, HipError>;

    /// `hipGetDevice`: this thread's current device.
    fn get_device(&self) -> Result<i32, HipError>;

    /// `hipSetDevice`.
    fn set_device(&self, device: i32) -> Result<(), HipError>;

    /// `hipDeviceGet`: the driver's handle for an ordinal, which is the same number.
    fn device_get(&self, ordinal: i32) -> Result<i32, HipError>;

    /// `hipDeviceGetAttribute`.
    fn device_attribute(&self, attribute: Attribute, device: i32) -> Result<i32, HipError>;

    /// `hipGetDeviceProperties`.
    fn device_properties(&self, device: i32) -> Result<DeviceProperties, HipError>;

    /// `hipDeviceGetPCIBusId`, such as `0000:1a:00.0`.
    fn pci_bus_id(&self, device: i32) -> Result<String, HipError>;

    /// `hipDeviceCanAccessPeer`: whether `device` can reach the memory of `peer`.
    /// No device is its own peer.
    fn can_access_peer(&self, device: i32, peer: i32) -> Result<bool, HipError>;

    /// `hipDeviceSynchronize`: waits for all work on the current device.
    fn device_synchronize(&self) -> Result<(), HipError>;

    /// `hipThreadExchangeStreamCaptureMode`: sets the mode and returns the old one.
    fn exchange_capture_mode(&self, mode: CaptureMode) -> Result<CaptureMode, HipError>;

    /// `hipDeviceGetStreamPriorityRange`.
    fn stream_priority_range(&self) -> Result<PriorityRange, HipError>;

    /// `hipStreamCreateWithFlags`, on the current device.
    fn stream_create(&self, flags: StreamFlags) -> Result<Stream, HipError>;

    /// `hipStreamCreateWithPriority`. A priority out of range is clamped.
    fn stream_create_with_priority(
        &self,
        flags: StreamFlags,
        priority: i32,
    ) -> Result<Stream, HipError>;

    /// `hipStreamQuery`: fails with [`HipError::NOT_READY`] while there is work.
    fn stream_query(&self, stream: Stream) -> Result<(), HipError>;

    /// `hipStreamSynchronize`.
    fn stream_synchronize(&self, stream: Stream) -> Result<(), HipError>;

    /// `hipStreamDestroy`. It need not wait for the stream's work.
    fn stream_destroy(&self, stream: Stream) -> Result<(), HipError>;

    /// `hipMemGetInfo`: the free and the total bytes of the current device.
    fn memory_info(&self) -> Result<(usize, usize), HipError>;

    /// `hipMalloc`, on the current device. 0 bytes give null.
    fn malloc(&self, bytes: usize) -> Result<DevicePtr, HipError>;

    /// `hipExtMallocWithFlags`.
    fn malloc_with_flags(&self, bytes: usize, kind: MallocKind) -> Result<DevicePtr, HipError>;

    /// `hipFree`: waits for the device first, unless the block is a pool's. Null succeeds.
    #[track_caller]
    fn free(&self, block: DevicePtr) -> Result<(), HipError>;

    /// `hipHostMalloc`: pinned memory, at one address for the CPU and the GPUs.
    /// 0 bytes give `None`.
    fn host_malloc(&self, bytes: usize, flags: HostFlags) -> Result<Option<HostPtr>, HipError>;

    /// `hipHostFree`: waits for the device first.
    ///
    /// # Safety
    ///
    /// The caller must own the block, and nothing may use it afterwards.
    #[track_caller]
    unsafe fn host_free(&self, block: HostPtr) -> Result<(), HipError>;

    /// `hipPointerGetAttribute`.
    fn pointer_attribute(
        &self,
        attribute: PointerAttribute,
        pointer: AnyPtr,
    ) -> Result<i32, HipError>;

    /// `hipMemset`, on the default stream. HIP may return before it is done.
    ///
    /// # Safety
    ///
    /// As for [`Hip::memset_async`].
    #[track_caller]
    unsafe fn memset(&self, start: DevicePtr, value: u8, bytes: usize) -> Result<(), HipError>;

    /// `hipMemsetAsync`.
    ///
    /// # Safety
    ///
    /// If the CPU can reach the range, no Rust reference to it may live until the work is done.
    #[track_caller]
    unsafe fn memset_async(
        &self,
        start: DevicePtr,
        value: u8,
        bytes: usize,
        stream: Stream,
    ) -> Result<(), HipError>;

    /// `hipMemcpy`: copies on the default stream, and waits.
    ///
    /// # Safety
    ///
    /// As for [`Hip::memcpy_async`].
    #[track_caller]
    unsafe fn memcpy(
        &self,
        to: AnyPtr,
        from: AnyPtr,
        bytes: usize,
        kind: CopyKind,
    ) -> Result<(), HipError>;

    /// `hipMemcpyAsync`.
    ///
    /// # Safety
    ///
    /// A range in host memory must be valid for the read or the write until the work is done.
    #[track_caller]
    unsafe fn memcpy_async(
        &self,
        to: AnyPtr,
        from: AnyPtr,
        bytes: usize,
        kind: CopyKind,
        stream: Stream,
    ) -> Result<(), HipError>;

    /// `hipMemPoolCreate`.
    fn pool_create(&self, properties: PoolProperties) -> Result<Pool, HipError>;

    /// `hipMemPoolDestroy`. Blocks that are still out stay valid.
    fn pool_destroy(&self, pool: Pool) -> Result<(), HipError>;

    /// `hipMallocFromPoolAsync`.
    #[track_caller]
    fn malloc_from_pool_async(
        &self,
        bytes: usize,
        pool: Pool,
        stream: Stream,
    ) -> Result<DevicePtr, HipError>;

    /// `hipFreeAsync`.
    #[track_caller]
    fn free_async(&self, block: DevicePtr, stream: Stream) -> Result<(), HipError>;

    /// `hipMemGetAllocationGranularity`.
    fn granularity(
        &self,
        properties: AllocationProperties,
        which: Granularity,
    ) -> Result<usize, HipError>;

    /// `hipMemCreate`: physical memory, with one reference.
    fn mem_create(
        &self,
        bytes: usize,
        properties: AllocationProperties,
    ) -> Result<Handle, HipError>;

    /// `hipMemRetainAllocationHandle`: the handle of what is mapped at `address`, with one
    /// more reference if [`Runtime::retain_takes_reference`]. Without
    /// [`Feature::RetainRefusesBlocks`], the address of a block crashes the process.
    fn mem_retain(&self, address: DevicePtr) -> Result<Handle, HipError>;

    /// `hipMemRelease`: drops a reference. Mappings keep the memory alive.
    fn mem_release(&self, handle: Handle) -> Result<(), HipError>;

    /// `hipMemGetAllocationPropertiesFromHandle`.
    fn mem_properties(&self, handle: Handle) -> Result<AllocationProperties, HipError>;

    /// `hipMemAddressReserve`, anywhere. An `alignment` of 0 is the default one.
    fn address_reserve(&self, bytes: usize, alignment: usize) -> Result<DevicePtr, HipError>;

    /// `hipMemAddressFree`, of one whole reservation with nothing mapped in it.
    fn address_free(&self, start: DevicePtr, bytes: usize) -> Result<(), HipError>;

    /// `hipMemMap`, from the start of `handle`. Nobody has access yet.
    fn mem_map(&self, start: DevicePtr, bytes: usize, handle: Handle) -> Result<(), HipError>;

    /// `hipMemSetAccess`, on whole mappings.
    fn mem_set_access(
        &self,
        start: DevicePtr,
        bytes: usize,
        grants: &[Grant],
    ) -> Result<(), HipError>;

    /// `hipMemUnmap`, of whole mappings.
    ///
    /// # Safety
    ///
    /// If the host has access to the range, nothing may use it afterwards.
    #[track_caller]
    unsafe fn mem_unmap(&self, start: DevicePtr, bytes: usize) -> Result<(), HipError>;

    /// `hipMemGetAddressRange`: the start and size of the block or mapping that holds `address`.
    fn address_range(&self, address: DevicePtr) -> Result<(DevicePtr, usize), HipError>;

    /// `hipMemExportToShareableHandle`, as the type that the memory was created for.
    fn mem_export(&self, handle: Handle, handle_type: HandleType) -> Result<Shareable, HipError>;

    /// `hipMemImportFromShareableHandle`: a handle with one reference. A descriptor stays
    /// the caller's.
    fn mem_import(&self, shareable: Shareable) -> Result<Handle, HipError>;

    /// `hipMemGetHandleForAddressRange`: a DMA-BUF for GPU memory, which the caller closes.
    ///
    /// CUDA's is exactly the range, which must be whole pages. HIP's is the whole backing
    /// object, where other blocks may come first, so a registration needs
    /// [`Hip::export_dmabuf_with_offset`].
    fn export_dmabuf(
        &self,
        start: DevicePtr,
        bytes: usize,
        mapping: DmaBufMapping,
    ) -> Result<Fd, HipError>;

    /// As [`Hip::export_dmabuf`], with where `start` lies in the DMA-BUF. On HIP the range
    /// must lie in the pages of one block or mapping.
    ///
    /// No call of HIP's gives the offset, so by default this is not supported there.
    fn export_dmabuf_with_offset(
        &self,
        start: DevicePtr,
        bytes: usize,
        mapping: DmaBufMapping,
    ) -> Result<DmaBuf, HipError> {
        match self.runtime().vendor {
            Vendor::Hip => Err(HipError::NOT_SUPPORTED),
            Vendor::Cuda => self
                .export_dmabuf(start, bytes, mapping)
                .map(DmaBuf::of_cuda),
        }
    }
}
