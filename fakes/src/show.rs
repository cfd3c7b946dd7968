//! How values read in the journal: by stable names, never by address.

use ginproof_seams::alloc::Mapped;
use ginproof_seams::{DevicePtr, HostPtr, Region, Status};

use crate::Ledger;
use crate::memory::name_of;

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

impl Show for std::io::Error {
    /// Only the kind: the text may hold a temporary path.
    fn show(&self, _: &Ledger) -> String {
        format!("{:?}", self.kind())
    }
}

impl Show for () {
    fn show(&self, _: &Ledger) -> String {
        "ok".to_owned()
    }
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

impl Show for DevicePtr {
    fn show(&self, ledger: &Ledger) -> String {
        name_of(ledger, self.0)
    }
}

impl Show for HostPtr {
    fn show(&self, ledger: &Ledger) -> String {
        name_of(ledger, self.address())
    }
}

impl Show for Mapped {
    fn show(&self, ledger: &Ledger) -> String {
        self.host.show(ledger)
    }
}

impl Show for Region {
    fn show(&self, ledger: &Ledger) -> String {
        format!("{}, {}", name_of(ledger, self.address()), self.size())
    }
}
