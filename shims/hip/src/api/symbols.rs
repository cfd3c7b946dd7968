//! The program's `__device__` and `__managed__` variables, which its start-up code registers.

use std::alloc::{Layout, alloc_zeroed};
use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};

use ginproof_fakes::hip::{Command, FakeHip};
use ginproof_seams::hip::{CopyKind, HipError};
use parking_lot::Mutex;

use super::arguments::{Address, In, On, Out, require};
use super::copies::{copy, copy_kind};
use super::extras::extras;
use super::macros::recorded_entry_points;
use super::pitched::run;
use crate::session::Session;

#[derive(Clone)]
struct Variable {
    name: String,
    bytes: usize,
    /// The memory of a managed variable, which all rigs share.
    managed: Option<u64>,
}

/// By the address that the host's code knows each by.
static VARIABLES: Mutex<BTreeMap<u64, Variable>> = Mutex::new(BTreeMap::new());

/// The handle of a fat binary. No code is loaded, so any will do.
#[unsafe(no_mangle)]
extern "C" fn __hipRegisterFatBinary(_data: *const c_void) -> *const c_void {
    c"".as_ptr().cast()
}

/// Its first value lies in the device's code, so here it starts as zeroes.
#[unsafe(no_mangle)]
extern "C" fn __hipRegisterVar(
    _binary: u64,
    Address(shadow): Address,
    _: u64,
    name: In<c_char>,
    _is_extern: i32,
    bytes: usize,
) {
    let name = name.string().unwrap_or_default();
    VARIABLES.lock().insert(
        shadow,
        Variable {
            name,
            bytes,
            managed: None,
        },
    );
}

/// The host's code reaches the variable through `pointer`.
#[unsafe(no_mangle)]
unsafe extern "C" fn __hipRegisterManagedVar(
    _binary: u64,
    pointer: *mut *mut u8,
    first_value: *const u8,
    name: In<c_char>,
    bytes: usize,
    alignment: u32,
) {
    let layout = Layout::from_size_align(
        bytes.max(1),
        (alignment as usize).max(256).next_power_of_two(),
    );
    // SAFETY: the layout is not empty. The compiler passes a place for a pointer, and `bytes` of
    // the first value.
    let start = unsafe {
        let start = alloc_zeroed(layout.expect("a variable that fits in memory"));
        assert!(!start.is_null(), "no memory for a managed variable");
        start.copy_from(first_value, bytes);
        pointer.write(start);
        start.expose_provenance() as u64
    };
    let name = name.string().unwrap_or_default();
    Session::for_each(|session| session.hip.adopt_managed(&name, start, bytes.max(1)));
    let variable = Variable {
        name,
        bytes,
        managed: Some(start),
    };
    VARIABLES
        .lock()
        .extend([(pointer.addr() as u64, variable.clone()), (start, variable)]);
}

/// Tells a new rig of the managed variables.
pub fn adopt_managed(hip: &FakeHip) {
    for (&key, variable) in VARIABLES.lock().iter() {
        if variable.managed == Some(key) {
            hip.adopt_managed(&variable.name, key, variable.bytes.max(1));
        }
    }
}

/// The host's address of a variable, which reads as its name.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Symbol(u64);

impl super::arguments::Argument for Symbol {
    fn text(&self, _: &ginproof_fakes::Ledger) -> String {
        self.variable()
            .map_or_else(|_| "no symbol".to_owned(), |it| it.name)
    }
}

impl Symbol {
    fn variable(self) -> Result<Variable, HipError> {
        VARIABLES
            .lock()
            .get(&self.0)
            .cloned()
            .ok_or(HipError::INVALID_SYMBOL)
    }

    /// Where the current device has it.
    fn address(self, hip: &FakeHip) -> Result<u64, HipError> {
        let (variable, key) = (self.variable()?, (hip.current_device(), self.0));
        extras(
            |extras| match variable.managed.or(extras.symbols.get(&key).copied()) {
                Some(start) => Ok(start),
                None => {
                    let start = hip.allocate_symbol(&variable.name, variable.bytes)?.0;
                    extras.symbols.insert(key, start);
                    Ok(start)
                }
            },
        )
    }

    pub fn copy_to(
        self,
        hip: &FakeHip,
        from: Address,
        bytes: usize,
        offset: usize,
        kind: u32,
    ) -> Result<Command, HipError> {
        let kind = direction(kind, CopyKind::HostToDevice)?;
        Ok(copy([self.part(hip, offset)?, from], bytes, kind))
    }

    pub fn copy_from(
        self,
        hip: &FakeHip,
        to: Address,
        bytes: usize,
        offset: usize,
        kind: u32,
    ) -> Result<Command, HipError> {
        let kind = direction(kind, CopyKind::DeviceToHost)?;
        Ok(copy([to, self.part(hip, offset)?], bytes, kind))
    }

    fn part(self, hip: &FakeHip, offset: usize) -> Result<Address, HipError> {
        require(offset < self.variable()?.bytes.max(1))?;
        Ok(Address(self.address(hip)? + offset as u64))
    }
}

fn direction(kind: u32, usual: CopyKind) -> Result<CopyKind, HipError> {
    let allowed = [usual, CopyKind::DeviceToDevice, CopyKind::Default];
    Some(copy_kind(kind)?)
        .filter(|it| allowed.contains(it))
        .ok_or(HipError::INVALID_COPY_DIRECTION)
}

recorded_entry_points!(
    fn hipGetSymbolAddress(hip: &FakeHip, start: Out<Address>, symbol: Symbol) {
        start.set(|| symbol.address(hip).map(Address))
    }

    fn hipGetSymbolSize(_hip: &FakeHip, bytes: Out<usize>, symbol: Symbol) {
        bytes.set(|| Ok(symbol.variable()?.bytes))
    }

    #[also("hipMemcpyToSymbol_spt")]
    fn hipMemcpyToSymbol(
        hip: &FakeHip,
        to: Symbol,
        from: Address,
        bytes: usize,
        offset: usize,
        kind: u32,
    ) {
        run(hip, to.copy_to(hip, from, bytes, offset, kind)?, None)
    }

    #[also("hipMemcpyToSymbolAsync_spt")]
    fn hipMemcpyToSymbolAsync(
        hip: &FakeHip,
        to: Symbol,
        from: Address,
        bytes: usize,
        offset: usize,
        kind: u32,
        on: On,
    ) {
        run(hip, to.copy_to(hip, from, bytes, offset, kind)?, Some(on))
    }

    #[also("hipMemcpyFromSymbol_spt")]
    fn hipMemcpyFromSymbol(
        hip: &FakeHip,
        to: Address,
        from: Symbol,
        bytes: usize,
        offset: usize,
        kind: u32,
    ) {
        run(hip, from.copy_from(hip, to, bytes, offset, kind)?, None)
    }

    #[also("hipMemcpyFromSymbolAsync_spt")]
    fn hipMemcpyFromSymbolAsync(
        hip: &FakeHip,
        to: Address,
        from: Symbol,
        bytes: usize,
        offset: usize,
        kind: u32,
        on: On,
    ) {
        run(hip, from.copy_from(hip, to, bytes, offset, kind)?, Some(on))
    }
);
