// The entry points, for whichever `entry_points!` is in scope: ours loads them, and that of
// `scripts/real/hip-layouts` compares them with an independent binding.
//
// A line gives the symbols in HIP and in CUDA's driver. Every call returns a status. A `u64`
// is an address or a handle that only the runtime dereferences, or else flags. A call is `safe`
// if its types leave nothing to promise but that handles are live, which whoever opened the
// runtime has done.

entry_points! {
    /// The calls that differ only in name.
    struct Shared {
        init = hipInit | cuInit: safe fn(flags: u32);
        error_string = hipDrvGetErrorString | cuGetErrorString:
            safe fn(error: u32, text: &mut *const u8);
        device_count = hipGetDeviceCount | cuDeviceGetCount: safe fn(count: &mut i32);
        device_get = hipDeviceGet | cuDeviceGet: safe fn(device: &mut i32, ordinal: i32);
        device_attribute = hipDeviceGetAttribute | cuDeviceGetAttribute:
            safe fn(value: &mut i32, attribute: u32, device: i32);
        pci_bus_id = hipDeviceGetPCIBusId | cuDeviceGetPCIBusId:
            unsafe fn(text: *mut u8, room: i32, device: i32);
        can_access_peer = hipDeviceCanAccessPeer | cuDeviceCanAccessPeer:
            safe fn(can: &mut i32, device: i32, peer: i32);
        device_synchronize = hipDeviceSynchronize | cuCtxSynchronize: safe fn();
        exchange_capture_mode =
            hipThreadExchangeStreamCaptureMode | cuThreadExchangeStreamCaptureMode:
            safe fn(mode: &mut u32);

        priority_range = hipDeviceGetStreamPriorityRange | cuCtxGetStreamPriorityRange:
            safe fn(least: &mut i32, greatest: &mut i32);
        stream_create = hipStreamCreateWithFlags | cuStreamCreate:
            safe fn(stream: &mut u64, flags: u32);
        stream_create_with_priority = hipStreamCreateWithPriority | cuStreamCreateWithPriority:
            safe fn(stream: &mut u64, flags: u32, priority: i32);
        stream_query = hipStreamQuery | cuStreamQuery: safe fn(stream: u64);
        stream_synchronize = hipStreamSynchronize | cuStreamSynchronize: safe fn(stream: u64);
        stream_destroy = hipStreamDestroy | cuStreamDestroy_v2: safe fn(stream: u64);

        memory_info = hipMemGetInfo | cuMemGetInfo_v2: safe fn(free: &mut usize, total: &mut usize);
        malloc = hipMalloc | cuMemAlloc_v2: safe fn(block: &mut u64, bytes: usize);
        free = hipFree | cuMemFree_v2: safe fn(block: u64);
        host_malloc = hipHostMalloc | cuMemHostAlloc:
            safe fn(block: &mut *mut u8, bytes: usize, flags: u32);
        host_free = hipHostFree | cuMemFreeHost: unsafe fn(block: *mut u8);
        pointer_attribute = hipPointerGetAttribute | cuPointerGetAttribute:
            unsafe fn(value: *mut i32, attribute: u32, address: u64);
        address_range = hipMemGetAddressRange | cuMemGetAddressRange_v2:
            safe fn(start: &mut u64, bytes: &mut usize, address: u64);

        pool_create = hipMemPoolCreate | cuMemPoolCreate:
            safe fn(pool: &mut u64, properties: &PoolProps);
        pool_destroy = hipMemPoolDestroy | cuMemPoolDestroy: safe fn(pool: u64);
        malloc_from_pool = hipMallocFromPoolAsync | cuMemAllocFromPoolAsync:
            safe fn(block: &mut u64, bytes: usize, pool: u64, stream: u64);
        free_async = hipFreeAsync | cuMemFreeAsync: safe fn(block: u64, stream: u64);

        granularity = hipMemGetAllocationGranularity | cuMemGetAllocationGranularity:
            safe fn(bytes: &mut usize, properties: &AllocationProp, which: u32);
        mem_create = hipMemCreate | cuMemCreate:
            safe fn(handle: &mut u64, bytes: usize, properties: &AllocationProp, flags: u64);
        mem_retain = hipMemRetainAllocationHandle | cuMemRetainAllocationHandle:
            safe fn(handle: &mut u64, address: u64);
        mem_release = hipMemRelease | cuMemRelease: safe fn(handle: u64);
        mem_properties =
            hipMemGetAllocationPropertiesFromHandle | cuMemGetAllocationPropertiesFromHandle:
            safe fn(properties: &mut AllocationProp, handle: u64);
        address_reserve = hipMemAddressReserve | cuMemAddressReserve:
            safe fn(start: &mut u64, bytes: usize, alignment: usize, near: u64, flags: u64);
        address_free = hipMemAddressFree | cuMemAddressFree: safe fn(start: u64, bytes: usize);
        mem_map = hipMemMap | cuMemMap:
            safe fn(start: u64, bytes: usize, offset: usize, handle: u64, flags: u64);
        mem_set_access = hipMemSetAccess | cuMemSetAccess:
            unsafe fn(start: u64, bytes: usize, grants: *const AccessDesc, count: usize);
        mem_unmap = hipMemUnmap | cuMemUnmap: unsafe fn(start: u64, bytes: usize);
        mem_export = hipMemExportToShareableHandle | cuMemExportToShareableHandle:
            unsafe fn(shareable: *mut u8, handle: u64, handle_type: u32, flags: u64);
        mem_import = hipMemImportFromShareableHandle | cuMemImportFromShareableHandle:
            unsafe fn(handle: &mut u64, shareable: *const u8, handle_type: u32);
    }

    /// What HIP has had since 7.0, and CUDA since 11.7.
    struct DmaBufCalls {
        export = hipMemGetHandleForAddressRange | cuMemGetHandleForAddressRange:
            unsafe fn(fd: *mut i32, start: u64, bytes: usize, handle_type: u32, flags: u64);
    }

    /// The call that says whether the others can be trusted.
    struct VersionCalls {
        version = hipRuntimeGetVersion | cuDriverGetVersion: safe fn(version: &mut i32);
    }

    /// What CUDA's driver lacks, or has in another shape.
    struct HipCalls {
        take_last_error = hipGetLastError | _: safe fn();
        peek_last_error = hipPeekAtLastError | _: safe fn();
        get_device = hipGetDevice | _: safe fn(device: &mut i32);
        set_device = hipSetDevice | _: safe fn(device: i32);
        properties = hipGetDevicePropertiesR0600 | _:
            safe fn(properties: &mut DeviceProp, device: i32);
        malloc_with_flags = hipExtMallocWithFlags | _:
            safe fn(block: &mut u64, bytes: usize, flags: u32);
        memset = hipMemset | _: unsafe fn(start: u64, value: i32, bytes: usize);
        memset_async = hipMemsetAsync | _:
            unsafe fn(start: u64, value: i32, bytes: usize, stream: u64);
        memcpy = hipMemcpy | _: unsafe fn(to: u64, from: u64, bytes: usize, kind: u32);
        memcpy_async = hipMemcpyAsync | _:
            unsafe fn(to: u64, from: u64, bytes: usize, kind: u32, stream: u64);
    }

    /// What stands in for those in CUDA's driver.
    struct CudaCalls {
        current_context = _ | cuCtxGetCurrent: safe fn(context: &mut u64);
        set_context = _ | cuCtxSetCurrent: safe fn(context: u64);
        context_device = _ | cuCtxGetDevice: safe fn(device: &mut i32);
        retain_primary = _ | cuDevicePrimaryCtxRetain: safe fn(context: &mut u64, device: i32);
        device_name = _ | cuDeviceGetName: unsafe fn(text: *mut u8, room: i32, device: i32);
        total_memory = _ | cuDeviceTotalMem_v2: safe fn(bytes: &mut usize, device: i32);
        memset_async = _ | cuMemsetD8Async:
            unsafe fn(start: u64, value: u8, bytes: usize, stream: u64);
        memcpy_async = _ | cuMemcpyAsync: unsafe fn(to: u64, from: u64, bytes: usize, stream: u64);
    }
}
