//! HIP's numbers, records and releases. `scripts/real/hip-runtime.sh` checks the same numbers
//! against a binding that is generated from AMD's headers.

use std::mem::offset_of;
use std::ptr::NonNull;

use ginproof_seams::hip::records::{self, AllocationProp, DeviceProp, PoolProps};
use ginproof_seams::hip::*;
use ginproof_seams::os::Fd;
use ginproof_seams::{DevicePtr, HostPtr, Status};

use crate::assert_numbers;

#[test]
fn attributes_have_hips_numbers() {
    let numbers: Vec<_> = Attribute::ALL.iter().map(|it| *it as u32).collect();
    assert_eq!(numbers, [67, 68, 69, 88, 89, 92, 93, 94, 95]);
    assert_numbers! {
        PointerAttribute::MemoryType => 2,
        PointerAttribute::DeviceOrdinal => 9,
    }
}

#[test]
fn the_arguments_of_streams_and_copies_have_hips_numbers() {
    assert_numbers! {
        Stream::NULL.0 => 0,
        StreamFlags::Blocking => 0,
        StreamFlags::NonBlocking => 1,
        CaptureMode::Global => 0,
        CaptureMode::ThreadLocal => 1,
        CaptureMode::Relaxed => 2,
        CopyKind::HostToHost => 0,
        CopyKind::HostToDevice => 1,
        CopyKind::DeviceToHost => 2,
        CopyKind::DeviceToDevice => 3,
        CopyKind::Default => 4,
    }
}

#[test]
fn the_flags_of_allocations_have_hips_numbers() {
    assert_numbers! {
        MallocKind::Default => 0,
        MallocKind::FineGrained => 1,
        MallocKind::Uncached => 3,
        MallocKind::Contiguous => 4,
        HostFlags::PORTABLE.0 => 1,
        HostFlags::MAPPED.0 => 2,
        HostFlags::UNCACHED.0 => 0x1000_0000,
        HostFlags::COHERENT.0 => 0x4000_0000,
        HostFlags::NON_COHERENT.0 => 0x8000_0000,
    }
}

#[test]
fn the_arguments_of_virtual_memory_have_hips_numbers() {
    assert_numbers! {
        HandleType::None => 0,
        HandleType::PosixFd => 1,
        HandleType::Fabric => 8,
        Granularity::Minimum => 0,
        Granularity::Recommended => 1,
        Access::None => 0,
        Access::Read => 1,
        Access::ReadWrite => 3,
        DmaBufMapping::Default => 0,
        DmaBufMapping::Pcie => 1,
    }
}

#[test]
fn the_fields_of_records_have_hips_numbers() {
    assert_numbers! {
        records::PINNED => 1,
        records::UNCACHED => 0x4000_0000,
        records::ON_DEVICE => 1,
        records::ON_HOST => 2,
        records::ON_HOST_NUMA => 3,
        records::DMABUF_FD => 1,
    }
}

#[test]
fn records_have_hips_sizes() {
    assert_numbers! {
        size_of::<AllocationProp>() => 32,
        size_of::<PoolProps>() => 88,
        size_of::<DeviceProp>() => 1472,
        offset_of!(DeviceProp, total_memory) => 288,
        offset_of!(DeviceProp, architecture) => 1160,
    }
}

#[test]
fn a_devices_record_starts_as_zeroes() {
    // SAFETY: the record is integers with no padding between them.
    let bytes: [u8; size_of::<DeviceProp>()] =
        unsafe { std::mem::transmute(DeviceProp::default()) };
    assert_eq!(bytes, [0; _]);
}

#[test]
fn errors_are_named_by_hips_numbers() {
    let name = |code| Some(format!("{code} {}", HipError(code).describe()?.0));
    insta::assert_snapshot!(Vec::from_iter((0..=1100).filter_map(name)).join("\n"), @"
    1 hipErrorInvalidValue
    2 hipErrorOutOfMemory
    3 hipErrorNotInitialized
    4 hipErrorDeinitialized
    5 hipErrorProfilerDisabled
    6 hipErrorProfilerNotInitialized
    7 hipErrorProfilerAlreadyStarted
    8 hipErrorProfilerAlreadyStopped
    9 hipErrorInvalidConfiguration
    12 hipErrorInvalidPitchValue
    13 hipErrorInvalidSymbol
    17 hipErrorInvalidDevicePointer
    21 hipErrorInvalidMemcpyDirection
    35 hipErrorInsufficientDriver
    52 hipErrorMissingConfiguration
    53 hipErrorPriorLaunchFailure
    98 hipErrorInvalidDeviceFunction
    100 hipErrorNoDevice
    101 hipErrorInvalidDevice
    200 hipErrorInvalidImage
    201 hipErrorInvalidContext
    202 hipErrorContextAlreadyCurrent
    205 hipErrorMapFailed
    206 hipErrorUnmapFailed
    207 hipErrorArrayIsMapped
    208 hipErrorAlreadyMapped
    209 hipErrorNoBinaryForGpu
    210 hipErrorAlreadyAcquired
    211 hipErrorNotMapped
    212 hipErrorNotMappedAsArray
    213 hipErrorNotMappedAsPointer
    214 hipErrorECCNotCorrectable
    215 hipErrorUnsupportedLimit
    216 hipErrorContextAlreadyInUse
    217 hipErrorPeerAccessUnsupported
    218 hipErrorInvalidKernelFile
    219 hipErrorInvalidGraphicsContext
    300 hipErrorInvalidSource
    301 hipErrorFileNotFound
    302 hipErrorSharedObjectSymbolNotFound
    303 hipErrorSharedObjectInitFailed
    304 hipErrorOperatingSystem
    400 hipErrorInvalidHandle
    401 hipErrorIllegalState
    500 hipErrorNotFound
    600 hipErrorNotReady
    700 hipErrorIllegalAddress
    701 hipErrorLaunchOutOfResources
    702 hipErrorLaunchTimeOut
    704 hipErrorPeerAccessAlreadyEnabled
    705 hipErrorPeerAccessNotEnabled
    708 hipErrorSetOnActiveProcess
    709 hipErrorContextIsDestroyed
    710 hipErrorAssert
    712 hipErrorHostMemoryAlreadyRegistered
    713 hipErrorHostMemoryNotRegistered
    719 hipErrorLaunchFailure
    720 hipErrorCooperativeLaunchTooLarge
    801 hipErrorNotSupported
    900 hipErrorStreamCaptureUnsupported
    901 hipErrorStreamCaptureInvalidated
    902 hipErrorStreamCaptureMerge
    903 hipErrorStreamCaptureUnmatched
    904 hipErrorStreamCaptureUnjoined
    905 hipErrorStreamCaptureIsolation
    906 hipErrorStreamCaptureImplicit
    907 hipErrorCapturedEvent
    908 hipErrorStreamCaptureWrongThread
    910 hipErrorGraphExecUpdateFailure
    911 hipErrorInvalidChannelDescriptor
    912 hipErrorInvalidTexture
    999 hipErrorUnknown
    1052 hipErrorRuntimeMemory
    1053 hipErrorRuntimeOther
    1054 hipErrorTbd
    ");
    assert_eq!(Status::from(HipError::UNKNOWN), Status::Hip);
}

#[test]
fn an_error_is_found_by_its_name() {
    for error in (0..=1100).map(HipError) {
        let named = error.describe().and_then(|(name, _)| HipError::named(name));
        assert_eq!(named, error.describe().map(|_| error));
    }
    assert_eq!(HipError::named("hipSuccess"), None);
}

#[rstest::rstest]
#[case(Feature::StickyLastError, 70_000_000, true)]
#[case(Feature::FreeAsyncOfNull, 70_000_000, true)]
#[case(Feature::PoolFreeWithoutWait, 70_000_000, true)]
#[case(Feature::VmmArgumentChecks, 70_000_000, true)]
#[case(Feature::DmaBufExport, 70_000_000, true)]
#[case(Feature::UncachedVmm, 70_051_831, false)]
#[case(Feature::ImportByValue, 70_100_000, true)]
#[case(Feature::RetainTakesReference, 71_200_000, true)]
#[case(Feature::HostVmm, 71_200_000, true)]
#[case(Feature::DmaBufAttribute, 71_200_000, true)]
#[case(Feature::RdmaWithVmm, 71_300_000, true)]
#[case(Feature::FabricHandles, 71_400_000, true)]
#[case(Feature::RetainRefusesBlocks, 71_400_000, true)]
#[case(Feature::HostNumaVmm, 71_500_000, true)]
#[case(Feature::UnmapWaitsForDevices, 71_500_000, false)]
#[case(Feature::HostDmaBuf, 71_600_000, true)]
#[case(Feature::PcieDmaBuf, 71_700_000, true)]
fn a_feature_begins_at_its_release(
    #[case] feature: Feature,
    #[case] first: u32,
    #[case] on_cuda: bool,
) {
    let has = |vendor, version| Runtime::new(vendor, version).has(feature);
    assert!(!has(Vendor::Hip, first - 1) && has(Vendor::Hip, first));
    assert_eq!(
        [has(Vendor::Cuda, 12_080), has(Vendor::Cuda, first)],
        [on_cuda; 2]
    );
}

#[test]
fn a_version_is_read_in_its_vendors_numbering() {
    let hip =
        [60_443_482, 70_000_000, 79_999_999].map(|it| Runtime::new(Vendor::Hip, it).to_string());
    let cuda = [12_080, 13_000, 12_999].map(|it| Runtime::new(Vendor::Cuda, it).to_string());
    assert_eq!(hip, ["HIP 6.4", "HIP 7.0", "HIP 7.99"]);
    assert_eq!(cuda, ["CUDA 12.8", "CUDA 13.0", "CUDA 12.99"]);
}

#[test]
fn a_release_of_hip_begins_at_its_patch_0() {
    let is_before = |version| Runtime::new(Vendor::Hip, version).is_hip_before(6, 4);
    assert_eq!(
        [60_399_999, 60_400_000, 60_400_001].map(is_before),
        [true, false, false]
    );
    assert!(!Runtime::new(Vendor::Cuda, 12_080).is_hip_before(6, 4));
}

#[test]
fn a_retain_takes_a_reference_on_cuda_and_from_hip_7_12() {
    let takes = |vendor, version| Runtime::new(vendor, version).retain_takes_reference();
    assert!(!takes(Vendor::Hip, 71_199_999));
    assert!(takes(Vendor::Hip, 71_200_000) && takes(Vendor::Cuda, 12_080));
}

#[test]
fn a_new_runtime_has_every_optional_entry_point() {
    let it = Runtime::new(Vendor::Hip, 70_000_000);
    assert_eq!(
        [it.dmabuf_export, it.fabric_api, it.uncached_memory],
        [true; 3]
    );
}

#[test]
fn host_flags_combine_as_a_mask() {
    let contains = |other| HostFlags(5).contains(HostFlags(other));
    assert_eq!(HostFlags(3) | HostFlags(6), HostFlags(7));
    assert_eq!([0, 1, 4, 5].map(contains), [true; 4]);
    assert_eq!([2, 3, 7].map(contains), [false; 3]);
}

#[test]
fn an_address_on_either_side_keeps_its_number() {
    let host = HostPtr(NonNull::without_provenance(0x1230.try_into().unwrap()));
    assert_eq!(
        [AnyPtr::from(host), DevicePtr(0x1230).into()],
        [AnyPtr(0x1230); 2]
    );
}

#[test]
fn new_memory_is_cached_and_out_of_a_nics_reach_unless_asked() {
    let plain = AllocationProperties::new(Location::Host, HandleType::Fabric);
    let options = |it: AllocationProperties| (it.uncached, it.rdma_capable);
    assert_eq!(options(plain), (false, false));
    assert_eq!(options(plain.uncached(true)), (true, false));
    assert_eq!(options(plain.rdma_capable(true)), (false, true));
}

#[test]
fn by_default_only_a_dmabuf_of_cudas_has_a_known_offset() {
    let export = |vendor| {
        Minimal(vendor).export_dmabuf_with_offset(DevicePtr(0x1000), 64, DmaBufMapping::Pcie)
    };
    let (fd, offset) = (Fd(9), 0);
    assert_eq!(export(Vendor::Cuda), Ok(DmaBuf { fd, offset }));
    assert_eq!(export(Vendor::Hip), Err(HipError::NOT_SUPPORTED));
}

/// A runtime that leaves every method with a default to the trait.
struct Minimal(Vendor);

macro_rules! never_called {
    ($($($word:ident)+ ($($argument:ty),*) -> $answer:ty;)*) => {
        $($($word)+(&self, $(_: $argument),*) -> $answer { unimplemented!() })*
    };
}

impl Hip for Minimal {
    fn runtime(&self) -> Runtime {
        Runtime::new(self.0, 0)
    }

    fn export_dmabuf(
        &self,
        start: DevicePtr,
        bytes: usize,
        mapping: DmaBufMapping,
    ) -> Result<Fd, HipError> {
        assert_eq!(
            (start, bytes, mapping),
            (DevicePtr(0x1000), 64, DmaBufMapping::Pcie)
        );
        Ok(Fd(9))
    }

    never_called! {
        fn init() -> Result<(), HipError>;
        fn take_last_error() -> Option<HipError>;
        fn peek_last_error() -> Option<HipError>;
        fn error_string(HipError) -> Result<String, HipError>;
        fn device_count() -> Result<i32, HipError>;
        fn get_device() -> Result<i32, HipError>;
        fn set_device(i32) -> Result<(), HipError>;
        fn device_get(i32) -> Result<i32, HipError>;
        fn device_attribute(Attribute, i32) -> Result<i32, HipError>;
        fn device_properties(i32) -> Result<DeviceProperties, HipError>;
        fn pci_bus_id(i32) -> Result<String, HipError>;
        fn can_access_peer(i32, i32) -> Result<bool, HipError>;
        fn device_synchronize() -> Result<(), HipError>;
        fn exchange_capture_mode(CaptureMode) -> Result<CaptureMode, HipError>;
        fn stream_priority_range() -> Result<PriorityRange, HipError>;
        fn stream_create(StreamFlags) -> Result<Stream, HipError>;
        fn stream_create_with_priority(StreamFlags, i32) -> Result<Stream, HipError>;
        fn stream_query(Stream) -> Result<(), HipError>;
        fn stream_synchronize(Stream) -> Result<(), HipError>;
        fn stream_destroy(Stream) -> Result<(), HipError>;
        fn memory_info() -> Result<(usize, usize), HipError>;
        fn malloc(usize) -> Result<DevicePtr, HipError>;
        fn malloc_with_flags(usize, MallocKind) -> Result<DevicePtr, HipError>;
        fn free(DevicePtr) -> Result<(), HipError>;
        fn host_malloc(usize, HostFlags) -> Result<Option<HostPtr>, HipError>;
        unsafe fn host_free(HostPtr) -> Result<(), HipError>;
        fn pointer_attribute(PointerAttribute, AnyPtr) -> Result<i32, HipError>;
        unsafe fn memset(DevicePtr, u8, usize) -> Result<(), HipError>;
        unsafe fn memset_async(DevicePtr, u8, usize, Stream) -> Result<(), HipError>;
        unsafe fn memcpy(AnyPtr, AnyPtr, usize, CopyKind) -> Result<(), HipError>;
        unsafe fn memcpy_async(AnyPtr, AnyPtr, usize, CopyKind, Stream) -> Result<(), HipError>;
        fn pool_create(PoolProperties) -> Result<Pool, HipError>;
        fn pool_destroy(Pool) -> Result<(), HipError>;
        fn malloc_from_pool_async(usize, Pool, Stream) -> Result<DevicePtr, HipError>;
        fn free_async(DevicePtr, Stream) -> Result<(), HipError>;
        fn granularity(AllocationProperties, Granularity) -> Result<usize, HipError>;
        fn mem_create(usize, AllocationProperties) -> Result<Handle, HipError>;
        fn mem_retain(DevicePtr) -> Result<Handle, HipError>;
        fn mem_release(Handle) -> Result<(), HipError>;
        fn mem_properties(Handle) -> Result<AllocationProperties, HipError>;
        fn address_reserve(usize, usize) -> Result<DevicePtr, HipError>;
        fn address_free(DevicePtr, usize) -> Result<(), HipError>;
        fn mem_map(DevicePtr, usize, Handle) -> Result<(), HipError>;
        fn mem_set_access(DevicePtr, usize, &[Grant]) -> Result<(), HipError>;
        unsafe fn mem_unmap(DevicePtr, usize) -> Result<(), HipError>;
        fn address_range(DevicePtr) -> Result<(DevicePtr, usize), HipError>;
        fn mem_export(Handle, HandleType) -> Result<Shareable, HipError>;
        fn mem_import(Shareable) -> Result<Handle, HipError>;
    }
}
