//! C's arguments: how they are followed, and how they read in the journal.
//!
//! Only C makes the pointers in here, as arguments of an entry point. That each is null or
//! valid is the contract of those `unsafe` functions, so following them needs no other.

use std::ffi::{CStr, c_char};

use ginproof_fakes::hip::{
    EVENT, EXECUTABLE, Event, FakeHip, Graph, GraphExec, IpcHandle, Node, OtherCall, PER_THREAD,
    Size, UserObject,
};
use ginproof_fakes::memory::ADDRESS;
use ginproof_fakes::{Id, Ledger, Show};
use ginproof_seams::hip::{AnyPtr, HipError, Pool, Stream};

use crate::entry::is_dry_run;

pub const INVALID: HipError = HipError::INVALID_VALUE;

/// A parameter's type.
pub trait Argument {
    /// What the entry point called `name` means by this value.
    fn of(self, _name: &str) -> Self
    where
        Self: Sized,
    {
        self
    }

    /// As the journal has it among the arguments. Empty text is left out.
    fn text(&self, _: &Ledger) -> String {
        String::new()
    }

    /// As the journal has it among the results of a call that succeeded.
    fn result(&self, _: &Ledger) -> String {
        String::new()
    }

    /// A fault or a hook has failed the call.
    fn failed(&self, _: &FakeHip) {}
}

/// Makes `body` one call on the path of every fake call, with these arguments in the journal.
pub fn record(
    hip: &FakeHip,
    arguments: &[&dyn Argument],
    body: &dyn Fn(&FakeHip) -> Result<(), HipError>,
) -> Result<(), HipError> {
    struct Call<'a>(
        &'a [&'a dyn Argument],
        &'a dyn Fn(&FakeHip) -> Result<(), HipError>,
    );

    impl OtherCall for Call<'_> {
        fn arguments(&self, ledger: &Ledger) -> Vec<String> {
            self.0.iter().map(|it| it.text(ledger)).collect()
        }

        fn run(&self, hip: &FakeHip) -> Result<(), HipError> {
            self.1(hip)
        }

        fn failed(&self, hip: &FakeHip) {
            self.0.iter().for_each(|it| it.failed(hip));
        }

        fn results(&self, ledger: &Ledger) -> Vec<String> {
            let results = self.0.iter().map(|it| it.result(ledger));
            results.filter(|it| !it.is_empty()).collect()
        }
    }
    hip.call(&Call(arguments, body))
}

/// Implements [`Argument`] by the type's [`Show`].
macro_rules! shown {
    ($($type:ty),*) => {$(
        impl Argument for $type {
            fn text(&self, ledger: &Ledger) -> String {
                self.show(ledger)
            }
        }
    )*};
}

shown!(
    u8, u16, i32, u32, u64, usize, Event, Graph, GraphExec, UserObject
);
shown!(ginproof_seams::hip::CopyKind);

/// Implements [`Argument`] for types that the journal leaves out.
macro_rules! unshown {
    ($($type:ty),*) => { $(impl $crate::api::arguments::Argument for $type {})* };
}
pub(super) use unshown;

// An elapsed time differs from run to run.
unshown!(f32, Node, IpcHandle, Option<std::ptr::NonNull<u8>>);

impl<const N: usize> Argument for [u8; N] {}
impl<T> Argument for *const T {}

impl Argument for Size {
    fn text(&self, _: &Ledger) -> String {
        format!("{}x{}x{}", self.width, self.height, self.depth)
    }
}

/// An address on either side of the bus.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Address(pub u64);

impl Argument for Address {
    fn text(&self, ledger: &Ledger) -> String {
        AnyPtr(self.0).show(ledger)
    }
}

/// A `hipMemPool_t`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct PoolHandle(pub u64);

impl Argument for PoolHandle {
    fn text(&self, ledger: &Ledger) -> String {
        Pool(self.0).show(ledger)
    }
}

/// A `hipStream_t`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct On(pub u64);

impl On {
    /// `hipStreamLegacy` is 1.
    pub fn stream(self) -> Stream {
        Stream(if self.0 == 1 { 0 } else { self.0 })
    }
}

impl Argument for On {
    fn of(self, name: &str) -> Self {
        match self.stream() {
            Stream::NULL => Self(default_stream(name).0),
            _ => self,
        }
    }

    fn text(&self, ledger: &Ledger) -> String {
        self.stream().show(ledger)
    }
}

/// The stream that this entry point uses if it takes none.
pub fn implied_stream() -> Stream {
    default_stream(crate::entry::current_name())
}

/// In the `_spt` functions, the default stream is the thread's own.
fn default_stream(name: &str) -> Stream {
    match name.ends_with("_spt") {
        true => PER_THREAD,
        false => Stream::NULL,
    }
}

/// What a call releases. If that call is failed, it is no leak.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Released<T>(pub T);

pub trait Resource: Argument {
    fn id(&self) -> Id;
}

macro_rules! resources {
    ($($type:ty => $kind:expr),*) => {$(
        impl Resource for $type {
            fn id(&self) -> Id {
                $kind.id(self.0)
            }
        }
    )*};
}

resources!(Address => ADDRESS, Event => EVENT, GraphExec => EXECUTABLE);
resources!(Graph => ginproof_fakes::hip::GRAPH, UserObject => ginproof_fakes::hip::USER_OBJECT);

impl<T: Resource> Argument for Released<T> {
    fn text(&self, ledger: &Ledger) -> String {
        self.0.text(ledger)
    }

    fn failed(&self, hip: &FakeHip) {
        hip.ledger().excuse(self.0.id());
    }
}

/// Where C wants the address of a new block. HIP stores null there when it has no memory.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct NewBlock(pub Out<Address>);

impl NewBlock {
    pub fn set(self, call: impl FnOnce() -> Result<u64, HipError>) -> Result<(), HipError> {
        self.0
            .set(|| call().map(Address).inspect_err(|_| self.clear()))
    }

    /// Unlike a result, this is stored also when a hook has only returned an error.
    fn clear(self) {
        let is_the_hooks = is_dry_run() && crate::hooks::has_run_code();
        if !self.0.is_null() && !is_the_hooks {
            // SAFETY: see the module's comment.
            unsafe { self.0.0.write_unaligned(Address(0)) };
        }
    }
}

impl Argument for NewBlock {
    fn result(&self, ledger: &Ledger) -> String {
        self.0.result(ledger)
    }

    fn failed(&self, _: &FakeHip) {
        self.clear();
    }
}

/// Where C wants a result.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Clone for Out<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Out<T> {}

impl<T: Argument> Argument for Out<T> {
    fn result(&self, ledger: &Ledger) -> String {
        self.input()
            .get()
            .map_or_else(|_| String::new(), |it| it.text(ledger))
    }
}

/// What a `void*` points to. The journal leaves it out.
pub struct Void;

unshown!(Void);

impl<T> Out<T> {
    /// Refuses null, and then stores what `call` gives. A failure leaves the place alone.
    pub fn set(self, call: impl FnOnce() -> Result<T, HipError>) -> Result<(), HipError> {
        require(!self.is_null())?;
        self.set_if_wanted(call()?);
        Ok(())
    }

    /// For the results that C may pass null for.
    pub fn set_if_wanted(self, value: T) {
        if !self.is_null() && !is_dry_run() {
            // SAFETY: see the module's comment.
            unsafe { self.0.write_unaligned(value) };
        }
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// The element of an array.
    pub fn at(self, index: usize) -> Self {
        Self(self.0.wrapping_add(index))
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
    ) -> Result<(), HipError> {
        require(!self.is_null() && room > 0)?;
        let text = call()?;
        let bytes = text.bytes().take(room as usize - 1).chain([0]);
        bytes
            .enumerate()
            .for_each(|(at, byte)| self.at(at).set_if_wanted(byte));
        Ok(())
    }
}

/// What C passes by address. The journal leaves it out.
#[repr(transparent)]
pub struct In<T>(*const T);

impl<T> Clone for In<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for In<T> {}

impl<T> Argument for In<T> {}

impl<T> In<T> {
    pub const NULL: Self = Self(std::ptr::null());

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

    /// The first `count` elements of an array.
    pub fn all(self, count: usize) -> Result<Vec<T>, HipError> {
        (0..count).map(|index| self.at(index).get()).collect()
    }

    /// For a `void*`, whose type another argument gives.
    pub fn cast<U>(self) -> In<U> {
        In(self.0.cast())
    }

    pub fn address(self) -> usize {
        self.0.addr()
    }
}

impl In<c_char> {
    /// The C string that starts here.
    pub fn string(self) -> Result<String, HipError> {
        // SAFETY: see the module's comment.
        self.get()
            .map(|_| unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into())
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
