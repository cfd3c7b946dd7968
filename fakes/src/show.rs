//! How values read in the journal: by stable names, never by address.

use ginproof_seams::alloc::Mapped;
use ginproof_seams::{DevicePtr, HostPtr, Region, Status};

use crate::ledger::{ADDRESS, Id, Ledger};

/// A value that can stand in a journal line.
pub trait Show {
    /// The same text on every run. An argument whose text is empty is left out.
    fn show(&self, ledger: &Ledger) -> String;
}

/// Implements [`Show`] by `Debug`, for types that hold no address.
#[macro_export]
macro_rules! show_by_debug {
    ($($type:ty),* $(,)?) => {
        $(impl $crate::Show for $type {
            fn show(&self, _: &$crate::Ledger) -> String {
                format!("{self:?}")
            }
        })*
    };
}

show_by_debug!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64);
show_by_debug!(bool, String, Status);

/// Implements [`Show`] for each type by an expression of the value and the ledger.
macro_rules! show {
    ($($type:ty => |$value:pat_param, $ledger:pat_param| $text:expr;)*) => {
        $(impl $crate::Show for $type {
            fn show(&self, $ledger: &$crate::Ledger) -> String {
                let $value = self;
                $text
            }
        })*
    };
}

/// A handle that a fake records in the ledger.
pub(crate) trait Handle: Copy {
    fn id(self) -> Id;
}

/// Implements [`Handle`] and [`Show`], given the field that is the key and the ledger's prefix.
macro_rules! handles {
    ($($type:ident.$key:tt: $prefix:literal),*) => {$(
        impl $crate::show::Handle for $type {
            fn id(self) -> $crate::Id {
                $crate::Kind::new($prefix).id(self.$key.into())
            }
        }

        $crate::show::show! {
            $type => |handle, ledger| ledger.name_or_null($crate::show::Handle::id(*handle));
        }
    )*};
}

pub(crate) use {handles, show};

/// The stable name of an address.
pub(crate) fn name_of(ledger: &Ledger, address: u64) -> String {
    ledger.name_or_null(ADDRESS.id(address))
}

show! {
    () => |_, _| "ok".to_owned();
    // Only the kind, because the text may hold a temporary path.
    std::io::Error => |error, _| format!("{:?}", error.kind());
    DevicePtr => |pointer, ledger| name_of(ledger, pointer.0);
    HostPtr => |pointer, ledger| name_of(ledger, pointer.address());
    Mapped => |block, ledger| block.host.show(ledger);
    Region => |region, ledger| format!("{}, {}", name_of(ledger, region.address()), region.size());
}

impl<T: Show, E: Show> Show for Result<T, E> {
    fn show(&self, ledger: &Ledger) -> String {
        match self {
            Ok(value) => value.show(ledger),
            Err(error) => error.show(ledger),
        }
    }
}

impl<T: Show> Show for Option<T> {
    fn show(&self, ledger: &Ledger) -> String {
        self.as_ref()
            .map_or_else(|| "none".to_owned(), |value| value.show(ledger))
    }
}

impl<A: Show, B: Show> Show for (A, B) {
    fn show(&self, ledger: &Ledger) -> String {
        format!("{}, {}", self.0.show(ledger), self.1.show(ledger))
    }
}

impl<T: Show> Show for Vec<T> {
    /// Only the length: bytes may hold addresses, and lists may be long.
    fn show(&self, _: &Ledger) -> String {
        format!("[{}]", self.len())
    }
}
