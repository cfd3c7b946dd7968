//! cubecl-hip-sys is generated from AMD's headers, and ours is written out. No HIP call is made.
#![cfg(test)]
#![allow(dead_code)]

#[path = "../../../seams/src/hip/records.rs"]
mod records;

use std::ffi::c_void;
use std::mem::offset_of;

use cubecl_hip_sys::*;
use ginproof_seams::hip::*;
use records::*;

macro_rules! same_record {
    ($ours:ty, $theirs:ty: $($field:ident = $($their_field:ident).+),*) => {
        assert_eq!(size_of::<$ours>(), size_of::<$theirs>(), stringify!($ours));
        assert_eq!(align_of::<$ours>(), align_of::<$theirs>(), stringify!($ours));
        $(assert_eq!(
            (offset_of!($ours, $field), size_of_field(|it: &$ours| &it.$field)),
            (offset_of!($theirs, $($their_field).+), size_of_field(|it: &$theirs| &it.$($their_field).+)),
            stringify!($field)
        );)*
    };
}

fn size_of_field<R, T>(_: impl Fn(&R) -> &T) -> usize {
    size_of::<T>()
}

#[test]
fn records_are_laid_out_alike() {
    same_record!(MemLocation, hipMemLocation: kind = type_, id = id);
    same_record!(AccessDesc, hipMemAccessDesc: location = location, flags = flags);
    same_record!(AllocationProp, hipMemAllocationProp: kind = type_, location = location,
        compression = allocFlags.compressionType, rdma_capable = allocFlags.gpuDirectRDMACapable);
    #[cfg(not(feature = "newest"))]
    same_record!(AllocationProp, hipMemAllocationProp: handle_types = requestedHandleType);
    #[cfg(feature = "newest")]
    same_record!(AllocationProp, hipMemAllocationProp: handle_types = __bindgen_anon_1);
    same_record!(PoolProps, hipMemPoolProps: kind = allocType, handle_types = handleTypes,
        location = location, max_size = maxSize, reserved = reserved);
    same_record!(DeviceProp, hipDeviceProp_tR0600: name = name, total_memory = totalGlobalMem,
        architecture = gcnArchName);
}

macro_rules! same_numbers {
    ($($ours:expr => $theirs:ident,)*) => {
        $(assert_eq!($ours as u64, $theirs as u64, stringify!($theirs));)*
    };
}

#[test]
fn numbers_are_the_same() {
    same_numbers! {
        PINNED => hipMemAllocationType_hipMemAllocationTypePinned,
        ON_DEVICE => hipMemLocationType_hipMemLocationTypeDevice,
        Attribute::PciBus => hipDeviceAttribute_t_hipDeviceAttributePciBusId,
        Attribute::PciDevice => hipDeviceAttribute_t_hipDeviceAttributePciDeviceId,
        Attribute::PciDomain => hipDeviceAttribute_t_hipDeviceAttributePciDomainID,
        Attribute::MemoryPools => hipDeviceAttribute_t_hipDeviceAttributeMemoryPoolsSupported,
        Attribute::VirtualMemory =>
            hipDeviceAttribute_t_hipDeviceAttributeVirtualMemoryManagementSupported,
        StreamFlags::Blocking => hipStreamDefault,
        StreamFlags::NonBlocking => hipStreamNonBlocking,
        CaptureMode::Global => hipStreamCaptureMode_hipStreamCaptureModeGlobal,
        CaptureMode::ThreadLocal => hipStreamCaptureMode_hipStreamCaptureModeThreadLocal,
        CaptureMode::Relaxed => hipStreamCaptureMode_hipStreamCaptureModeRelaxed,
        CopyKind::HostToHost => hipMemcpyKind_hipMemcpyHostToHost,
        CopyKind::HostToDevice => hipMemcpyKind_hipMemcpyHostToDevice,
        CopyKind::DeviceToHost => hipMemcpyKind_hipMemcpyDeviceToHost,
        CopyKind::DeviceToDevice => hipMemcpyKind_hipMemcpyDeviceToDevice,
        CopyKind::Default => hipMemcpyKind_hipMemcpyDefault,
        MallocKind::Default => hipDeviceMallocDefault,
        MallocKind::FineGrained => hipDeviceMallocFinegrained,
        MallocKind::Uncached => hipDeviceMallocUncached,
        MallocKind::Contiguous => hipDeviceMallocContiguous,
        HostFlags::PORTABLE.0 => hipHostMallocPortable,
        HostFlags::MAPPED.0 => hipHostMallocMapped,
        HostFlags::COHERENT.0 => hipHostMallocCoherent,
        HostFlags::NON_COHERENT.0 => hipHostMallocNonCoherent,
        PointerAttribute::MemoryType => hipPointer_attribute_HIP_POINTER_ATTRIBUTE_MEMORY_TYPE,
        PointerAttribute::DeviceOrdinal => hipPointer_attribute_HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        1 => hipMemoryType_hipMemoryTypeHost,
        2 => hipMemoryType_hipMemoryTypeDevice,
        HandleType::None => hipMemAllocationHandleType_hipMemHandleTypeNone,
        HandleType::PosixFd => hipMemAllocationHandleType_hipMemHandleTypePosixFileDescriptor,
        Granularity::Minimum => hipMemAllocationGranularity_flags_hipMemAllocationGranularityMinimum,
        Granularity::Recommended =>
            hipMemAllocationGranularity_flags_hipMemAllocationGranularityRecommended,
        Access::None => hipMemAccessFlags_hipMemAccessFlagsProtNone,
        Access::Read => hipMemAccessFlags_hipMemAccessFlagsProtRead,
        Access::ReadWrite => hipMemAccessFlags_hipMemAccessFlagsProtReadWrite,
        HipError::INVALID_VALUE.0 => hipError_t_hipErrorInvalidValue,
        HipError::OUT_OF_MEMORY.0 => hipError_t_hipErrorOutOfMemory,
        HipError::NOT_INITIALIZED.0 => hipError_t_hipErrorNotInitialized,
        HipError::INVALID_DEVICE_POINTER.0 => hipError_t_hipErrorInvalidDevicePointer,
        HipError::INVALID_COPY_DIRECTION.0 => hipError_t_hipErrorInvalidMemcpyDirection,
        HipError::NO_DEVICE.0 => hipError_t_hipErrorNoDevice,
        HipError::INVALID_DEVICE.0 => hipError_t_hipErrorInvalidDevice,
        HipError::INVALID_HANDLE.0 => hipError_t_hipErrorInvalidHandle,
        HipError::NOT_FOUND.0 => hipError_t_hipErrorNotFound,
        HipError::NOT_READY.0 => hipError_t_hipErrorNotReady,
        HipError::ILLEGAL_ADDRESS.0 => hipError_t_hipErrorIllegalAddress,
        HipError::CONTEXT_DESTROYED.0 => hipError_t_hipErrorContextIsDestroyed,
        HipError::NOT_SUPPORTED.0 => hipError_t_hipErrorNotSupported,
        HipError::CAPTURE_UNSUPPORTED.0 => hipError_t_hipErrorStreamCaptureUnsupported,
        HipError::UNKNOWN.0 => hipError_t_hipErrorUnknown,
    }
    #[cfg(feature = "newest")]
    same_numbers! {
        UNCACHED => hipMemAllocationType_hipMemAllocationTypeUncached,
        ON_HOST => hipMemLocationType_hipMemLocationTypeHost,
        ON_HOST_NUMA => hipMemLocationType_hipMemLocationTypeHostNuma,
        DMABUF_FD => hipMemRangeHandleType_hipMemRangeHandleTypeDmaBufFd,
        DmaBufMapping::Pcie => hipMemRangeFlags_hipMemRangeFlagDmaBufMappingTypePcie,
        Attribute::HostNumaId => hipDeviceAttribute_t_hipDeviceAttributeHostNumaId,
        Attribute::DmaBuf => hipDeviceAttribute_t_hipDeviceAttributeDmaBufSupported,
        Attribute::RdmaWithVirtualMemory =>
            hipDeviceAttribute_t_hipDeviceAttributeGPUDirectRDMAWithHipVMMSupported,
        Attribute::FabricHandles => hipDeviceAttribute_t_hipDeviceAttributeHandleTypeFabricSupported,
        HandleType::Fabric => hipMemAllocationHandleType_hipMemHandleTypeFabric,
        HostFlags::UNCACHED.0 => hipHostMallocUncached,
        size_of::<FabricHandle>() => FABRIC_HANDLE_BYTES,
    }
}

#[cfg(feature = "newest")]
const FABRIC_HANDLE_BYTES: usize = size_of::<hipMemFabricHandle_t>();

/// An argument's size, and that of what it points to if its type says.
trait Shape: Sized {
    const POINTEE: Option<usize> = None;
}

impl Shape for i32 {}
impl Shape for u32 {}
impl Shape for u64 {}
impl Shape for usize {}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        impl<T> Shape for $pointer {
            const POINTEE: Option<usize> = Some(size_of::<T>());
        }
    )*};
}
pointers!(&T, &mut T, *const T, *mut T);

fn compare<Ours: Shape, Theirs: Shape>(call: &str, argument: &str, _theirs: &Option<Theirs>) {
    assert_eq!(size_of::<Ours>(), size_of::<Theirs>(), "{call}: {argument}");
    if Ours::POINTEE.is_some() && Theirs::POINTEE != Some(size_of::<c_void>()) {
        assert_eq!(Ours::POINTEE, Theirs::POINTEE, "{call}: *{argument}");
    }
}

/// The call is never made. It checks the count of the arguments, and infers their types.
macro_rules! same_signature {
    (_ $($rest:tt)*) => {};
    (hipMemGetHandleForAddressRange $($rest:tt)*) => {
        #[cfg(feature = "newest")]
        same_signature!(@ hipMemGetHandleForAddressRange $($rest)*);
    };
    ($(@)? $call:ident($($name:ident: $type:ty),*)) => {{
        $(let $name = None;)*
        if false {
            let _: u32 = unsafe { $call($($name.unwrap()),*) };
        }
        $(compare::<$type, _>(stringify!($call), stringify!($name), &$name);)*
    }};
}

macro_rules! entry_points {
    ($(
        $(#[$doc:meta])*
        struct $table:ident { $($field:ident = $hip:tt | $cuda:tt: $safety:tt fn $arguments:tt;)* }
    )*) => {
        #[test]
        #[allow(clippy::unnecessary_literal_unwrap)]
        fn signatures_are_alike() {
            $($(same_signature!($hip $arguments);)*)*
        }
    };
}

include!("../../../seams/src/hip/real/calls.rs");
