//! HIP's error codes.

use crate::Status;

/// A `hipError_t` other than success. CUDA gives these errors the same numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("HIP error {0}")]
pub struct HipError(pub u32);

macro_rules! errors {
    ($($($constant:ident =)? $code:literal, $name:literal, $text:literal;)*) => {
        impl HipError {
            $($(
                #[doc = concat!("`", $name, "`.")]
                pub const $constant: Self = Self($code);
            )?)*

            /// The enumerator's name and the runtime's text for it, if HIP has this code.
            pub fn describe(self) -> Option<(&'static str, &'static str)> {
                match self.0 {
                    $($code => Some(($name, $text)),)*
                    _ => None,
                }
            }

            /// The error with this enumerator, such as `hipErrorOutOfMemory`.
            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self($code)),)*
                    _ => None,
                }
            }
        }
    };
}

// Programs compare the texts, so they are the runtime's own.
errors! {
    INVALID_VALUE = 1, "hipErrorInvalidValue", "invalid argument";
    OUT_OF_MEMORY = 2, "hipErrorOutOfMemory", "out of memory";
    NOT_INITIALIZED = 3, "hipErrorNotInitialized", "initialization error";
    4, "hipErrorDeinitialized", "driver shutting down";
    5, "hipErrorProfilerDisabled", "profiler disabled while using external profiling tool";
    6, "hipErrorProfilerNotInitialized", "profiler is not initialized";
    7, "hipErrorProfilerAlreadyStarted", "profiler already started";
    8, "hipErrorProfilerAlreadyStopped", "profiler already stopped";
    INVALID_CONFIGURATION = 9, "hipErrorInvalidConfiguration", "invalid configuration argument";
    INVALID_PITCH = 12, "hipErrorInvalidPitchValue", "invalid pitch argument";
    INVALID_SYMBOL = 13, "hipErrorInvalidSymbol", "invalid device symbol";
    INVALID_DEVICE_POINTER = 17, "hipErrorInvalidDevicePointer", "invalid device pointer";
    INVALID_COPY_DIRECTION = 21, "hipErrorInvalidMemcpyDirection", "invalid copy direction for memcpy";
    35, "hipErrorInsufficientDriver", "driver version is insufficient for runtime version";
    MISSING_CONFIGURATION = 52, "hipErrorMissingConfiguration", "__global__ function call is not configured";
    53, "hipErrorPriorLaunchFailure", "unspecified launch failure in prior launch";
    INVALID_DEVICE_FUNCTION = 98, "hipErrorInvalidDeviceFunction", "invalid device function";
    NO_DEVICE = 100, "hipErrorNoDevice", "no ROCm-capable device is detected";
    INVALID_DEVICE = 101, "hipErrorInvalidDevice", "invalid device ordinal";
    200, "hipErrorInvalidImage", "device kernel image is invalid";
    INVALID_CONTEXT = 201, "hipErrorInvalidContext", "invalid device context";
    202, "hipErrorContextAlreadyCurrent", "context is already current context";
    205, "hipErrorMapFailed", "mapping of buffer object failed";
    206, "hipErrorUnmapFailed", "unmapping of buffer object failed";
    207, "hipErrorArrayIsMapped", "array is mapped";
    208, "hipErrorAlreadyMapped", "resource already mapped";
    209, "hipErrorNoBinaryForGpu", "no kernel image is available for execution on the device";
    210, "hipErrorAlreadyAcquired", "resource already acquired";
    211, "hipErrorNotMapped", "resource not mapped";
    212, "hipErrorNotMappedAsArray", "resource not mapped as array";
    213, "hipErrorNotMappedAsPointer", "resource not mapped as pointer";
    214, "hipErrorECCNotCorrectable", "uncorrectable ECC error encountered";
    UNSUPPORTED_LIMIT = 215, "hipErrorUnsupportedLimit", "limit is not supported on this architecture";
    CONTEXT_IN_USE = 216, "hipErrorContextAlreadyInUse", "exclusive-thread device already in use by a different thread";
    217, "hipErrorPeerAccessUnsupported", "peer access is not supported between these two devices";
    218, "hipErrorInvalidKernelFile", "invalid kernel file";
    219, "hipErrorInvalidGraphicsContext", "invalid OpenGL or DirectX context";
    300, "hipErrorInvalidSource", "device kernel image is invalid";
    FILE_NOT_FOUND = 301, "hipErrorFileNotFound", "file not found";
    302, "hipErrorSharedObjectSymbolNotFound", "shared object symbol not found";
    303, "hipErrorSharedObjectInitFailed", "shared object initialization failed";
    304, "hipErrorOperatingSystem", "OS call failed or operation not supported on this OS";
    INVALID_HANDLE = 400, "hipErrorInvalidHandle", "invalid resource handle";
    ILLEGAL_STATE = 401, "hipErrorIllegalState", "the operation cannot be performed in the present state";
    NOT_FOUND = 500, "hipErrorNotFound", "named symbol not found";
    NOT_READY = 600, "hipErrorNotReady", "device not ready";
    ILLEGAL_ADDRESS = 700, "hipErrorIllegalAddress", "an illegal memory access was encountered";
    701, "hipErrorLaunchOutOfResources", "too many resources requested for launch";
    702, "hipErrorLaunchTimeOut", "the launch timed out and was terminated";
    PEER_ACCESS_ENABLED = 704, "hipErrorPeerAccessAlreadyEnabled", "peer access is already enabled";
    PEER_ACCESS_NOT_ENABLED = 705, "hipErrorPeerAccessNotEnabled", "peer access has not been enabled";
    708, "hipErrorSetOnActiveProcess", "cannot set while device is active in this process";
    CONTEXT_DESTROYED = 709, "hipErrorContextIsDestroyed", "context is destroyed";
    710, "hipErrorAssert", "device-side assert triggered";
    ALREADY_REGISTERED = 712, "hipErrorHostMemoryAlreadyRegistered", "part or all of the requested memory range is already mapped";
    NOT_REGISTERED = 713, "hipErrorHostMemoryNotRegistered", "pointer does not correspond to a registered memory region";
    LAUNCH_FAILURE = 719, "hipErrorLaunchFailure", "unspecified launch failure";
    720, "hipErrorCooperativeLaunchTooLarge", "too many blocks in cooperative launch";
    NOT_SUPPORTED = 801, "hipErrorNotSupported", "operation not supported";
    CAPTURE_UNSUPPORTED = 900, "hipErrorStreamCaptureUnsupported", "operation not permitted when stream is capturing";
    CAPTURE_INVALIDATED = 901, "hipErrorStreamCaptureInvalidated", "operation failed due to a previous error during capture";
    CAPTURE_MERGE = 902, "hipErrorStreamCaptureMerge", "operation would result in a merge of separate capture sequences";
    CAPTURE_UNMATCHED = 903, "hipErrorStreamCaptureUnmatched", "capture was not ended in the same stream as it began";
    CAPTURE_UNJOINED = 904, "hipErrorStreamCaptureUnjoined", "capturing stream has unjoined work";
    CAPTURE_ISOLATION = 905, "hipErrorStreamCaptureIsolation", "dependency created on uncaptured work in another stream";
    CAPTURE_IMPLICIT = 906, "hipErrorStreamCaptureImplicit", "operation would make the legacy stream depend on a capturing blocking stream";
    CAPTURED_EVENT = 907, "hipErrorCapturedEvent", "operation not permitted on an event last recorded in a capturing stream";
    CAPTURE_WRONG_THREAD = 908, "hipErrorStreamCaptureWrongThread", "attempt to terminate a thread-local capture sequence from another thread";
    910, "hipErrorGraphExecUpdateFailure", "the graph update was not performed because it included changes which violated constraints specific to instantiated graph update";
    911, "hipErrorInvalidChannelDescriptor", "invalid channel descriptor";
    912, "hipErrorInvalidTexture", "invalid texture";
    UNKNOWN = 999, "hipErrorUnknown", "unknown error";
    1052, "hipErrorRuntimeMemory", "runtime memory call returned error";
    1053, "hipErrorRuntimeOther", "runtime call other than memory returned error";
    1054, "hipErrorTbd", "unknown error";
}

impl From<HipError> for Status {
    fn from(_: HipError) -> Self {
        Self::Hip
    }
}
