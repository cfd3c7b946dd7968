//! Every device attribute and property: its number, its place in the record, and its value.

use std::collections::BTreeMap;
use std::mem::offset_of;

use ginproof_fakes::hip::{Device, FakeHip};
use ginproof_seams::hip::HipError;
use ginproof_seams::hip::records::DeviceProp;

use super::extras::extras;

/// A `hipDeviceProp_tR0600`.
pub type Record = [u8; size_of::<DeviceProp>()];

pub const NAME: &str = "ginproof fake GPU";

/// The values that settings have replaced, by row.
pub type Overrides = BTreeMap<usize, i64>;

/// What differs between devices. The figures are those of AMD's largest card of each architecture.
struct Gpu<'a> {
    device: &'a Device,
    major: i64,
    minor: i64,
    units: i64,
    dies: i64,
    shared: i64,
    cache: i64,
    kilohertz: i64,
    bus_bits: i64,
    has_images: bool,
}

impl<'a> Gpu<'a> {
    fn of(device: &'a Device) -> Self {
        let name = device.architecture.split(':').next().unwrap_or_default();
        // The last digit is the stepping, and the one before it is the minor version.
        let version = name
            .get(3..name.len().saturating_sub(1))
            .and_then(|it| it.parse().ok());
        let version: i64 = version.unwrap_or(94);
        let (units, dies, shared_kib, cache_mib, megahertz, bus_bits) = match (name, version) {
            ("gfx908", _) => (120, 1, 64, 8, 1502, 4096),
            ("gfx90a", _) => (110, 1, 64, 8, 1700, 4096),
            (_, 94) => (304, 8, 64, 4, 2100, 8192),
            (_, 95) => (256, 8, 160, 4, 2400, 8192),
            (_, ..100) => (60, 1, 64, 8, 1800, 4096),
            (_, ..110) => (40, 1, 64, 4, 2250, 256),
            (_, ..120) => (48, 1, 64, 6, 2500, 384),
            _ => (32, 1, 64, 8, 2970, 256),
        };
        Self {
            device,
            major: version / 10,
            minor: version % 10,
            units,
            dies,
            shared: shared_kib << 10,
            cache: cache_mib << 20,
            kilohertz: megahertz * 1000,
            bus_bits,
            has_images: !matches!(version, 94 | 95),
        }
    }
}

struct Row {
    /// The attribute's name without `hipDeviceAttribute`, and the property's if that is another.
    names: &'static str,
    attribute: Option<u32>,
    /// The offset in the record, and the size.
    field: Option<(usize, usize)>,
    value: fn(&Gpu) -> i64,
}

/// `NAMES, ATTRIBUTE, OFFSET/SIZE => VALUE;` with `_` for what it is not.
macro_rules! rows {
    ($gpu:ident; $($names:literal, $attribute:tt, $offset:tt $(/ $size:literal)? => $value:expr;)*) => {
        #[allow(unused_variables, clippy::unnecessary_cast)]
        const ROWS: &[Row] = &[$(Row {
            names: $names,
            attribute: rows!(@some $attribute),
            field: rows!(@field $offset $($size)?),
            value: |$gpu| $value as i64,
        }),*];
    };
    (@some _) => { None };
    (@some $number:literal) => { Some($number) };
    (@field _) => { None };
    (@field $offset:literal) => { Some(($offset, 4)) };
    (@field $offset:literal $size:literal) => { Some(($offset, $size)) };
}

rows! { gpu;
    "EccEnabled", 0, 580 => gpu.major < 10;
    "AccessPolicyMaxWindowSize", 1, 716 => 0;
    "AsyncEngineCount", 2, 600 => 8;
    "CanMapHostMemory", 3, 400 => 1;
    "CanUseHostPointerForRegisteredMem", 4, 684 => 1;
    "ClockRate", 5, 348 => gpu.kilohertz;
    "ComputeMode", 6, 404 => 0;
    "ComputePreemptionSupported", 7, 680 => 0;
    "ConcurrentKernels", 8, 576 => 1;
    "ConcurrentManagedAccess", 9, 676 => 1;
    "CooperativeLaunch", 10, 688 => 1;
    "CooperativeMultiDeviceLaunch", 11, 692 => 1;
    "DeviceOverlap", 12, 384 => 1;
    "DirectManagedMemAccessFromHost", 13, 708 => 0;
    "GlobalL1CacheSupported", 14, 632 => 1;
    "HostNativeAtomicSupported", 15, 664 => 1;
    "Integrated", 16, 396 => 0;
    "IsMultiGpuBoard", 17, 656 => 0;
    "KernelExecTimeout kernelExecTimeoutEnabled", 18, 392 => 0;
    "L2CacheSize", 19, 616 => gpu.cache;
    "LocalL1CacheSupported", 20, 636 => 1;
    "Luid", 21, 272/8 => 0;
    "LuidDeviceNodeMask", 22, 280 => 0;
    "ComputeCapabilityMajor major", 23, 360 => gpu.major;
    "ManagedMemory", 24, 652 => 1;
    "MaxBlocksPerMultiProcessor", 25, 712 => 2;
    "MaxBlockDimX", 26, 324 => 1024;
    "MaxBlockDimY", 27, 328 => 1024;
    "MaxBlockDimZ", 28, 332 => 1024;
    "MaxGridDimX", 29, 336 => i32::MAX;
    "MaxGridDimY", 30, 340 => 65536;
    "MaxGridDimZ", 31, 344 => 65536;
    "MaxSurface1D", 32, 512 => 16384;
    "MaxSurface1DLayered", 33, 536 => 16384;
    "maxSurface1DLayered[1]", _, 540 => 8192;
    "MaxSurface2D", 34, 516 => 16384;
    "maxSurface2D[1]", _, 520 => 16384;
    "MaxSurface2DLayered", 35, 544 => 16384;
    "maxSurface2DLayered[1]", _, 548 => 16384;
    "maxSurface2DLayered[2]", _, 552 => 8192;
    "MaxSurface3D", 36, 524 => 16384;
    "maxSurface3D[1]", _, 528 => 16384;
    "maxSurface3D[2]", _, 532 => 8192;
    "MaxSurfaceCubemap", 37, 556 => 0;
    "MaxSurfaceCubemapLayered", 38, 560 => 0;
    "MaxTexture1DWidth maxTexture1D", 39, 408 => 16384;
    "MaxTexture1DLayered", 40, 484 => 16384;
    "maxTexture1DLayered[1]", _, 488 => 8192;
    "MaxTexture1DLinear", 41, 416 => i32::MAX;
    "MaxTexture1DMipmap", 42, 412 => i32::MAX;
    "MaxTexture2DWidth", 43, 420 => 16384;
    "MaxTexture2DHeight", 44, 424 => 16384;
    "MaxTexture2DGather", 45, 448 => 0;
    "MaxTexture2DLayered", 46, 492 => 16384;
    "maxTexture2DLayered[1]", _, 496 => 16384;
    "maxTexture2DLayered[2]", _, 500 => 8192;
    "MaxTexture2DLinear", 47, 436 => 0;
    "MaxTexture2DMipmap", 48, 428 => 0;
    "MaxTexture3DWidth", 49, 456 => 16384;
    "MaxTexture3DHeight", 50, 460 => 16384;
    "MaxTexture3DDepth", 51, 464 => 8192;
    "MaxTexture3DAlt", 52, 468 => 0;
    "MaxTextureCubemap", 53, 480 => 0;
    "MaxTextureCubemapLayered", 54, 504 => 0;
    "MaxThreadsDim", 55, _ => 1024;
    "MaxThreadsPerBlock", 56, 320 => 1024;
    "MaxThreadsPerMultiProcessor", 57, 624 => 2048;
    "MaxPitch memPitch", 58, 312/8 => i32::MAX;
    "MemoryBusWidth", 59, 612 => gpu.bus_bits;
    "MemoryClockRate", 60, 608 => 1_300_000;
    "ComputeCapabilityMinor minor", 61, 364 => gpu.minor;
    "MultiGpuBoardGroupID", 62, 660 => 0;
    "MultiprocessorCount", 63, 388 => gpu.units;
    "PageableMemoryAccess", 65, 672 => gpu.device.architecture.contains("xnack+");
    "PageableMemoryAccessUsesHostPageTables", 66, 704 => 0;
    "PciBusId", 67, 584 => gpu.device.pci_bus;
    "PciDeviceId", 68, 588 => 0;
    "PciDomainId", 69, 592 => 0;
    "PersistingL2CacheMaxSize", 70, 620 => gpu.cache;
    "MaxRegistersPerBlock regsPerBlock", 71, 304 => 65536;
    "MaxRegistersPerMultiprocessor regsPerMultiprocessor", 72, 648 => 65536;
    "ReservedSharedMemPerBlock", 73, 720/8 => 0;
    "MaxSharedMemoryPerBlock sharedMemPerBlock", 74, 296/8 => gpu.shared;
    "SharedMemPerBlockOptin", 75, 696/8 => gpu.shared;
    "SharedMemPerMultiprocessor", 76, 640/8 => gpu.shared * gpu.units;
    "SingleToDoublePrecisionPerfRatio", 77, 668 => 0;
    "StreamPrioritiesSupported", 78, 628 => 1;
    "SurfaceAlignment", 79, 568/8 => 256;
    "TccDriver", 80, 596 => 0;
    "TextureAlignment", 81, 368/8 => 256;
    "TexturePitchAlignment", 82, 376/8 => 256;
    "TotalConstantMemory totalConstMem", 83, 352/8 => i32::MAX;
    "TotalGlobalMem", 84, 288/8 => gpu.device.total_memory;
    "UnifiedAddressing", 85, 604 => 1;
    "WarpSize", 87, 308 => if gpu.major < 10 { 64 } else { 32 };
    "MemoryPoolsSupported", 88, 744 => gpu.device.pools;
    "VirtualMemoryManagementSupported", 89, _ => gpu.device.virtual_memory;
    "HostRegisterSupported", 90, 728 => 1;
    "MemoryPoolSupportedHandleTypes", 91, 760 => gpu.device.pools;
    "HostNumaId", 92, _ => gpu.device.numa_node;
    "ClockInstructionRate", 10000, 1424 => 1_000_000;
    "MaxSharedMemoryPerMultiprocessor", 10002, 1416/8 => gpu.shared;
    "CooperativeMultiDeviceUnmatchedFunc", 10007, 1448 => 1;
    "CooperativeMultiDeviceUnmatchedGridDim", 10008, 1452 => 1;
    "CooperativeMultiDeviceUnmatchedBlockDim", 10009, 1456 => 1;
    "CooperativeMultiDeviceUnmatchedSharedMem", 10010, 1460 => 1;
    "IsLargeBar", 10011, 1464 => gpu.device.large_bar;
    "AsicRevision", 10012, 1468 => 1;
    "CanUseStreamWaitValue", 10013, _ => 1;
    "ImageSupport", 10014, _ => gpu.has_images;
    "PhysicalMultiProcessorCount", 10015, _ => gpu.units;
    "FineGrainSupport", 10016, _ => 1;
    "WallClockRate", 10017, _ => 100_000;
    "NumberOfXccs", 10018, _ => gpu.dies;
    "MaxAvailableVgprsPerThread", 10019, _ => if gpu.major < 10 { 512 } else { 256 };
    "PciChipId", 10020, _ => 0;
    "sparseHipArraySupported", _, 732 => 0;
    "hostRegisterReadOnlySupported", _, 736 => 0;
    "timelineSemaphoreInteropSupported", _, 740 => 0;
    "gpuDirectRDMASupported", _, 748 => 0;
    "gpuDirectRDMAFlushWritesOptions", _, 752 => 0;
    "gpuDirectRDMAWritesOrdering", _, 756 => 0;
    "deferredMappingHipArraySupported", _, 764 => 0;
    "ipcEventSupported", _, 768 => 1;
    "clusterLaunch", _, 772 => 0;
    "unifiedFunctionPointers", _, 776 => 0;
    // Atomics, doubles, warp functions, the system fence and 3D grids.
    "hipDeviceArch_t", _, 1428 => 0x97FF;
}

/// The row of the attribute or the property called `name`, in any case.
pub fn row_named(name: &str) -> Option<usize> {
    let name = name.strip_prefix("hipDeviceAttribute").unwrap_or(name);
    let mut rows = ROWS.iter();
    rows.position(|row| row.names.split(' ').any(|it| it.eq_ignore_ascii_case(name)))
}

pub fn row_numbered(attribute: u32) -> Option<usize> {
    ROWS.iter().position(|row| row.attribute == Some(attribute))
}

pub fn name_of(row: usize) -> &'static str {
    ROWS[row].names.split(' ').next().unwrap_or_default()
}

pub fn value_of(hip: &FakeHip, device: i32, row: usize) -> Result<i64, HipError> {
    let own = hip.with_device(device, |device| (ROWS[row].value)(&Gpu::of(device)))?;
    Ok(extras(|it| it.overrides.get(&row).copied()).unwrap_or(own))
}

/// The attribute `name` of the current device.
pub fn current(hip: &FakeHip, name: &str) -> Result<i64, HipError> {
    value_of(
        hip,
        hip.current_device(),
        row_named(name).expect("a row of the table"),
    )
}

/// 16 hexadecimal digits, as ROCm has them.
pub fn uuid_of(device: &Device) -> String {
    format!("6769e9700f0000{:02x}", device.pci_bus)
}

pub fn record_of(hip: &FakeHip, ordinal: i32) -> Result<Record, HipError> {
    const UUID: usize = 256;
    let (device, overrides) = (
        hip.with_device(ordinal, Device::clone)?,
        extras(|it| it.overrides.clone()),
    );
    let (mut record, gpu): (Record, _) = ([0; _], Gpu::of(&device));
    let mut put = |offset: usize, bytes: &[u8]| {
        // The longest fields are C strings of 256 bytes.
        let bytes = &bytes[..bytes.len().min(255)];
        record[offset..][..bytes.len()].copy_from_slice(bytes);
    };
    put(offset_of!(DeviceProp, name), NAME.as_bytes());
    put(
        offset_of!(DeviceProp, architecture),
        device.architecture.as_bytes(),
    );
    put(UUID, uuid_of(&device).as_bytes());
    for (index, row) in ROWS.iter().enumerate() {
        let value = overrides
            .get(&index)
            .copied()
            .unwrap_or_else(|| (row.value)(&gpu));
        (row.field).inspect(|&(offset, size)| put(offset, &value.to_le_bytes()[..size]));
    }
    Ok(record)
}

/// Whether `record` has at least what is set in `wanted`.
pub fn satisfies(record: &Record, wanted: &Record) -> bool {
    ROWS.iter()
        .filter_map(|row| row.field)
        .all(|(offset, size)| {
            let [own, wanted] = [record, wanted].map(|it| it[offset..][..size].iter().rev());
            own.ge(wanted)
        })
}
