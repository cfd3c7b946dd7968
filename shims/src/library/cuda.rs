//! CUDA's runtime and driver calls, on the attached rig's GPU runtime.
//!
//! Each replacement is sound if its caller keeps CUDA's contract for that call. CUDA and HIP
//! number their errors alike. A value that the seam has no variant for is not faked.

use std::ffi::{c_char, c_void};
use std::ptr::NonNull;

use ginproof_seams::hip::records::{AccessDesc, AllocationProp, MemLocation, PoolProps};
use ginproof_seams::hip::{
    Access, AllocationProperties, AnyPtr, Attribute, CaptureMode, CopyKind, DmaBufMapping, Grant,
    Granularity, Handle, HandleType, Hip, HipError, HostFlags, Location, Pool, PoolProperties,
    Stream, StreamFlags,
};
use ginproof_seams::{DevicePtr, HostPtr};

use super::bridge::{Bridge, CUDA_VERSION, attached};

/// Whether `name` is an entry point of a GPU runtime or driver.
pub(super) fn is_gpu_call(name: &str) -> bool {
    let has = |prefix| {
        let rest = name.strip_prefix(prefix);
        rest.is_some_and(|rest: &str| rest.starts_with(|c: char| c.is_ascii_uppercase()))
    };
    ["cuda", "cu", "hip"].into_iter().any(has) || name.starts_with("hsa_")
}

const ATTRIBUTES: &[(u32, Attribute)] = &[
    (102, Attribute::VirtualMemory),
    (110, Attribute::RdmaWithVirtualMemory),
    (115, Attribute::MemoryPools),
    (124, Attribute::DmaBuf),
    (128, Attribute::FabricHandles),
    (134, Attribute::HostNumaId),
];
const HANDLE_TYPES: &[(u32, HandleType)] = &[
    (0, HandleType::None),
    (1, HandleType::PosixFd),
    (8, HandleType::Fabric),
];
const CAPTURE_MODES: &[(u32, CaptureMode)] = &[
    (0, CaptureMode::Global),
    (1, CaptureMode::ThreadLocal),
    (2, CaptureMode::Relaxed),
];
const COPY_KINDS: &[(u32, CopyKind)] = &[
    (0, CopyKind::HostToHost),
    (1, CopyKind::HostToDevice),
    (2, CopyKind::DeviceToHost),
    (3, CopyKind::DeviceToDevice),
    (4, CopyKind::Default),
];
const ACCESSES: &[(u32, Access)] = &[(0, Access::None), (1, Access::Read), (3, Access::ReadWrite)];
const STREAM_FLAGS: &[(u32, StreamFlags)] =
    &[(0, StreamFlags::Blocking), (1, StreamFlags::NonBlocking)];
const GRANULARITIES: &[(u32, Granularity)] =
    &[(0, Granularity::Minimum), (1, Granularity::Recommended)];
const MAPPINGS: &[(u32, DmaBufMapping)] = &[(0, DmaBufMapping::Default), (1, DmaBufMapping::Pcie)];

impl Bridge {
    fn decode<T: Copy>(&self, what: &str, raw: u32, known: &[(u32, T)]) -> Result<T, HipError> {
        let found = known.iter().find(|(number, _)| *number == raw);
        let unfaked = || self.unfaked(&format!("CUDA's {what} {raw}"));
        found.map(|(_, value)| *value).ok_or_else(unfaked)
    }

    fn location(&self, MemLocation { kind, id }: MemLocation) -> Result<Location, HipError> {
        let known = [
            (1, Location::Device(id)),
            (2, Location::Host),
            (3, Location::HostNuma(id)),
        ];
        self.decode("location type", kind, &known)
    }

    fn allocation(&self, raw: &AllocationProp) -> Result<AllocationProperties, HipError> {
        let handle_type = self.decode("handle type", raw.handle_types, HANDLE_TYPES)?;
        let properties = AllocationProperties::new(self.location(raw.location)?, handle_type);
        Ok(properties.rdma_capable(raw.rdma_capable != 0))
    }

    fn attribute(&self, attribute: u32, device: i32) -> Result<i32, HipError> {
        let attribute = self.decode("device attribute", attribute, ATTRIBUTES)?;
        self.hip.device_attribute(attribute, device)
    }

    fn error_text(&self, code: u32) -> *const c_char {
        self.c_string(
            HipError(code)
                .describe()
                .map_or("unknown error", |(_, text)| text),
        )
    }
}

/// Writes `value` to the caller's out-pointer, unless that is null.
unsafe fn output<T>(out: *mut T, value: T) -> Result<(), HipError> {
    if !out.is_null() {
        // SAFETY: see the module's comment.
        unsafe { out.write(value) };
    }
    Ok(())
}

/// Defines [`replacement`], and a function for each call. Bodies are `unsafe` blocks.
macro_rules! calls {
    (|$bridge:ident, $hip:ident| $($name:ident($($argument:ident: $type:ty),*) $body:block)*) => {
        pub(super) fn replacement(name: &str) -> Option<usize> {
            $(
                #[allow(non_snake_case, unused_unsafe, unused_variables)]
                unsafe extern "C" fn $name($($argument: $type),*) -> u32 {
                    let Some($bridge) = attached() else {
                        return HipError::NOT_INITIALIZED.0;
                    };
                    let $hip = &*$bridge.hip;
                    // SAFETY: see the module's comment.
                    let call = || -> Result<(), HipError> { unsafe { $body } };
                    call().err().map_or(0, |error| error.0)
                }
            )*
            let function = match name {
                $(stringify!($name) => $name as *const (),)*
                "cudaGetErrorString" => error_string as _,
                _ => return None,
            };
            Some(function.expose_provenance())
        }
    };
}

extern "C" fn error_string(code: u32) -> *const c_char {
    attached().map_or(c"".as_ptr(), |bridge| bridge.error_text(code))
}

calls! { |bridge, hip|
    cudaDriverGetVersion(out: *mut u32) { output(out, CUDA_VERSION) }
    cudaGetLastError() { hip.take_last_error().map_or(Ok(()), Err) }
    cuGetErrorString(code: u32, out: *mut *const c_char) { output(out, bridge.error_text(code)) }

    cudaGetDevice(out: *mut i32) { output(out, hip.get_device()?) }
    cudaSetDevice(device: i32) { hip.set_device(device) }
    cuDeviceGet(out: *mut i32, ordinal: i32) { output(out, hip.device_get(ordinal)?) }
    cudaDeviceGetAttribute(out: *mut i32, attribute: u32, device: i32) {
        output(out, bridge.attribute(attribute, device)?)
    }
    cuDeviceGetAttribute(out: *mut i32, attribute: u32, device: i32) {
        output(out, bridge.attribute(attribute, device)?)
    }

    cudaThreadExchangeStreamCaptureMode(mode: *mut u32) {
        let new = bridge.decode("capture mode", *mode, CAPTURE_MODES)?;
        output(mode, hip.exchange_capture_mode(new)? as u32)
    }
    cudaStreamCreateWithFlags(out: *mut u64, flags: u32) {
        output(out, hip.stream_create(bridge.decode("stream flag", flags, STREAM_FLAGS)?)?.0)
    }
    cudaStreamSynchronize(stream: u64) { hip.stream_synchronize(Stream(stream)) }
    cudaStreamDestroy(stream: u64) { hip.stream_destroy(Stream(stream)) }

    cudaMalloc(out: *mut u64, bytes: usize) { output(out, hip.malloc(bytes)?.0) }
    cudaFree(block: u64) { hip.free(DevicePtr(block)) }
    cudaHostAlloc(out: *mut u64, bytes: usize, flags: u32) {
        output(out, hip.host_malloc(bytes, HostFlags(flags))?.map_or(0, HostPtr::address))
    }
    cudaFreeHost(block: *mut c_void) {
        NonNull::new(block.cast()).map_or(Ok(()), |block| hip.host_free(HostPtr(block)))
    }
    cudaMemset(start: u64, value: i32, bytes: usize) {
        hip.memset(DevicePtr(start), value as u8, bytes)
    }
    cudaMemsetAsync(start: u64, value: i32, bytes: usize, stream: u64) {
        hip.memset_async(DevicePtr(start), value as u8, bytes, Stream(stream))
    }
    cudaMemcpyAsync(to: u64, from: u64, bytes: usize, kind: u32, stream: u64) {
        let kind = bridge.decode("copy kind", kind, COPY_KINDS)?;
        hip.memcpy_async(AnyPtr(to), AnyPtr(from), bytes, kind, Stream(stream))
    }

    cudaMemPoolCreate(out: *mut u64, raw: &PoolProps) {
        let properties = PoolProperties::new(raw.location.id, bridge.decode("handle type", raw.handle_types, HANDLE_TYPES)?, raw.max_size);
        output(out, hip.pool_create(properties)?.0)
    }
    cudaMemPoolDestroy(pool: u64) { hip.pool_destroy(Pool(pool)) }
    cudaMallocFromPoolAsync(out: *mut u64, bytes: usize, pool: u64, stream: u64) {
        output(out, hip.malloc_from_pool_async(bytes, Pool(pool), Stream(stream))?.0)
    }
    cudaFreeAsync(block: u64, stream: u64) { hip.free_async(DevicePtr(block), Stream(stream)) }

    cuMemGetAllocationGranularity(out: *mut usize, raw: &AllocationProp, which: u32) {
        let which = bridge.decode("granularity", which, GRANULARITIES)?;
        output(out, hip.granularity(bridge.allocation(raw)?, which)?)
    }
    cuMemCreate(out: *mut u64, bytes: usize, raw: &AllocationProp) {
        output(out, hip.mem_create(bytes, bridge.allocation(raw)?)?.0)
    }
    cuMemRetainAllocationHandle(out: *mut u64, address: u64) {
        output(out, hip.mem_retain(DevicePtr(address))?.0)
    }
    cuMemRelease(handle: u64) { hip.mem_release(Handle(handle)) }
    cuMemAddressReserve(out: *mut u64, bytes: usize, alignment: usize) {
        output(out, hip.address_reserve(bytes, alignment)?.0)
    }
    cuMemAddressFree(start: u64, bytes: usize) { hip.address_free(DevicePtr(start), bytes) }
    cuMemMap(start: u64, bytes: usize, offset: usize, handle: u64) {
        match offset {
            0 => hip.mem_map(DevicePtr(start), bytes, Handle(handle)),
            _ => Err(bridge.unfaked("cuMemMap at an offset")),
        }
    }
    cuMemSetAccess(start: u64, bytes: usize, first: *const AccessDesc, count: usize) {
        let grants = (0..count).map(|index| &*first.add(index)).map(|raw| {
            Ok(Grant {
                location: bridge.location(raw.location)?,
                access: bridge.decode("access flag", raw.flags, ACCESSES)?,
            })
        });
        let grants: Result<Vec<_>, HipError> = grants.collect();
        hip.mem_set_access(DevicePtr(start), bytes, &grants?)
    }
    cuMemUnmap(start: u64, bytes: usize) { hip.mem_unmap(DevicePtr(start), bytes) }
    cuMemGetAddressRange(start: *mut u64, bytes: *mut usize, address: u64) {
        let range = hip.address_range(DevicePtr(address))?;
        output(start, range.0.0).and(output(bytes, range.1))
    }
    cuMemGetHandleForAddressRange(out: *mut i32, start: u64, bytes: usize, kind: u32, flags: u32) {
        bridge.decode("range handle type", kind, &[(1, ())])?;
        let mapping = bridge.decode("range flag", flags, MAPPINGS)?;
        output(out, hip.export_dmabuf(DevicePtr(start), bytes, mapping)?.0)
    }
}
