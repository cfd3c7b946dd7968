//! Tables of entry points, filled from a loaded library.

use libloading::os::unix::Library;

use super::records::{AccessDesc, AllocationProp, DeviceProp, PoolProps};
use crate::hip::{HipError, Vendor};

/// A `hipError_t` or a `CUresult`.
#[must_use]
#[repr(transparent)]
pub struct Code(u32);

impl Code {
    pub fn check(self) -> Result<(), HipError> {
        match self.0 {
            0 => Ok(()),
            code => Err(HipError(code)),
        }
    }
}

/// What `call` leaves in its output.
pub fn output<T: Default>(call: impl FnOnce(&mut T) -> Code) -> Result<T, HipError> {
    let mut value = T::default();
    call(&mut value).check().map(|()| value)
}

macro_rules! function {
    (safe $($argument:ty),*) => { extern "C" fn($($argument),*) -> Code };
    (unsafe $($argument:ty),*) => { unsafe extern "C" fn($($argument),*) -> Code };
}

macro_rules! entry_points {
    ($(
        $(#[$doc:meta])*
        struct $table:ident {
            $($field:ident = $hip:tt | $cuda:tt: $safety:tt fn($($_name:ident: $type:ty),*);)*
        }
    )*) => {$(
        $(#[$doc])*
        pub struct $table {
            $(pub $field: function!($safety $($type),*),)*
        }

        impl $table {
            /// Fails with the name of the first symbol that is missing.
            ///
            /// # Safety
            ///
            /// `library` must be that vendor's runtime.
            pub unsafe fn load(
                library: &'static Library,
                vendor: Vendor,
            ) -> Result<Self, &'static str> {
                Ok(Self {$(
                    $field: {
                        let name = match vendor {
                            Vendor::Hip => stringify!($hip),
                            Vendor::Cuda => stringify!($cuda),
                        };
                        // SAFETY: in that vendor's runtime the symbol has this type, and
                        // the library is never unloaded.
                        *unsafe { library.get(name) }.map_err(|_| name)?
                    },
                )*})
            }
        }
    )*};
}

include!("calls.rs");

/// The C string in a buffer, or the whole buffer if it has no end.
pub fn text(buffer: &[u8]) -> String {
    let end = buffer.iter().position(|&byte| byte == 0);
    String::from_utf8_lossy(&buffer[..end.unwrap_or(buffer.len())]).into_owned()
}
