//! HIP's error codes.

use crate::Status;

/// A `hipError_t` other than success. CUDA gives these errors the same numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("HIP error {0}")]
pub struct HipError(pub u32);

macro_rules! errors {
    ($($constant:ident = $code:literal, $name:literal, $text:literal;)*) => {
        impl HipError {
            $(
                #[doc = concat!("`", $name, "`.")]
                pub const $constant: Self = Self($code);
            )*

            /// The enumerator's name and its meaning, for the codes that have a constant here.
            pub fn describe(self) -> Option<(&'static str, &'static str)> {
                match self.0 {
                    $($code => Some(($name, $text)),)*
                    _ => None,
                }
            }
        }
    };
}

errors! {
    INVALID_VALUE = 1, "hipErrorInvalidValue", "invalid argument";
    OUT_OF_MEMORY = 2, "hipErrorOutOfMemory", "out of memory";
    NOT_INITIALIZED = 3, "hipErrorNotInitialized", "initialization error";
    INVALID_DEVICE_POINTER = 17, "hipErrorInvalidDevicePointer", "invalid device pointer";
    INVALID_COPY_DIRECTION = 21, "hipErrorInvalidMemcpyDirection", "invalid copy direction for memcpy";
    NO_DEVICE = 100, "hipErrorNoDevice", "no ROCm-capable device is detected";
    INVALID_DEVICE = 101, "hipErrorInvalidDevice", "invalid device ordinal";
    INVALID_HANDLE = 400, "hipErrorInvalidHandle", "invalid resource handle";
    NOT_FOUND = 500, "hipErrorNotFound", "named symbol not found";
    NOT_READY = 600, "hipErrorNotReady", "device not ready";
    ILLEGAL_ADDRESS = 700, "hipErrorIllegalAddress", "an illegal memory access was encountered";
    CONTEXT_DESTROYED = 709, "hipErrorContextIsDestroyed", "context is destroyed";
    NOT_SUPPORTED = 801, "hipErrorNotSupported", "operation not supported";
    CAPTURE_UNSUPPORTED = 900, "hipErrorStreamCaptureUnsupported", "operation not permitted when stream is capturing";
    UNKNOWN = 999, "hipErrorUnknown", "unknown error";
}

impl From<HipError> for Status {
    fn from(_: HipError) -> Self {
        Self::Hip
    }
}
