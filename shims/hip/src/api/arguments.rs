//! C's arguments as the seam's.
//!
//! Only C makes the pointers in here, as arguments of an entry point. That each is null or
//! valid is the contract of those `unsafe` functions, so following them needs no other.

use ginproof_seams::hip::{HipError, Stream};

use crate::entry::{Refusal, is_dry_run};

pub const INVALID: HipError = HipError::INVALID_VALUE;

/// Where C wants a result.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Clone for Out<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Out<T> {}

impl<T> Out<T> {
    /// Refuses null, and then stores what `call` gives. A failure leaves the place alone.
    pub fn set(self, call: impl FnOnce() -> Result<T, HipError>) -> Result<(), Refusal> {
        require(!self.0.is_null())?;
        self.set_if_wanted(call()?);
        Ok(())
    }

    /// For the results that C may pass null for.
    pub fn set_if_wanted(self, value: T) {
        if !self.0.is_null() && !is_dry_run() {
            // SAFETY: see the module's comment.
            unsafe { self.0.write_unaligned(value) };
        }
    }

    /// For a `void*`, whose type another argument gives.
    pub fn cast<U>(self) -> Out<U> {
        Out(self.0.cast())
    }

    /// For an argument that is a result too.
    pub fn input(self) -> In<T> {
        In(self.0)
    }
}

impl Out<u8> {
    /// Stores a C string, cut to fit in `room` bytes.
    pub fn set_text(
        self,
        room: i32,
        call: impl FnOnce() -> Result<String, HipError>,
    ) -> Result<(), Refusal> {
        require(!self.0.is_null() && room > 0)?;
        let text = call()?;
        let bytes = text.bytes().take(room as usize - 1).chain([0]);
        for (at, byte) in bytes.enumerate() {
            Self(self.0.wrapping_add(at)).set_if_wanted(byte);
        }
        Ok(())
    }
}

/// What C passes by address.
#[repr(transparent)]
pub struct In<T>(*const T);

impl<T> Clone for In<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for In<T> {}

impl<T> In<T> {
    pub fn get(self) -> Result<T, HipError> {
        // No program has memory in the first page: this is a number, passed as an address.
        require(self.address() >= 4096)?;
        // SAFETY: see the module's comment.
        Ok(unsafe { self.0.read_unaligned() })
    }

    /// The element of an array.
    pub fn at(self, index: usize) -> Self {
        Self(self.0.wrapping_add(index))
    }

    /// For a `void*`, whose type another argument gives.
    pub fn cast<U>(self) -> In<U> {
        In(self.0.cast())
    }

    pub fn address(self) -> usize {
        self.0.addr()
    }
}

pub fn require(valid: bool) -> Result<(), HipError> {
    valid.then_some(()).ok_or(INVALID)
}

/// The variant with that discriminant, among those listed.
macro_rules! variant {
    ($number:expr, $type:ident: $($variant:ident)|+) => {
        [$($type::$variant),+]
            .into_iter()
            .find(|&variant| variant as u64 == u64::from($number))
            .ok_or(ginproof_seams::hip::HipError::INVALID_VALUE)
    };
}
pub(super) use variant;

/// `hipStreamLegacy` and `hipStreamPerThread` are 1 and 2. Both get the default stream.
pub fn stream(handle: u64) -> Stream {
    match handle {
        0..=2 => Stream::NULL,
        _ => Stream(handle),
    }
}
