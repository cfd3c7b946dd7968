//! The fault plan: which calls of a run fail.

use std::fmt;
use std::str::FromStr;

use ginproof_seams::hip::HipError;
use parking_lot::Mutex;

use crate::call_site::CallSite;
use crate::hip::errors_of;

/// What follows the first failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultMode {
    /// Nothing: later calls work.
    Once,
    /// Every later call fails too, the clean-up included.
    From,
    /// Every later call to the same method fails too, so a retry doesn't help.
    Kind,
}

impl FaultMode {
    /// Every mode, in the order that a sweep tries them.
    pub const ALL: [Self; 3] = [Self::Once, Self::From, Self::Kind];

    fn word(self) -> &'static str {
        match self {
            Self::Once => "once",
            Self::From => "from",
            Self::Kind => "kind",
        }
    }
}

/// One point of a sweep. It reads and prints as `once:9`, `from:9` or `kind:9`. For a call to
/// the GPU runtime it may name the error as well.
///
/// ```
/// # use ginproof_fakes::{Fault, FaultMode};
/// # use ginproof_seams::hip::HipError;
/// let fault: Fault = "kind:9:hipErrorOutOfMemory".parse().unwrap();
/// assert_eq!((fault.mode, fault.call), (FaultMode::Kind, 9));
/// assert_eq!(fault.error, Some(HipError::OUT_OF_MEMORY));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The first call to fail, by its number in the journal.
    pub call: usize,
    /// What follows it.
    pub mode: FaultMode,
    /// What a call to the GPU runtime fails with, in place of `hipErrorUnknown`.
    pub error: Option<HipError>,
}

impl Fault {
    /// The variable that makes a sweep run one fault alone.
    pub const VARIABLE: &str = "GINPROOF_FAULT";

    /// The fault that [`Fault::VARIABLE`] asks for, if it is set and not blank.
    pub fn from_env() -> Result<Option<Self>, BadFault> {
        let text = std::env::var_os(Self::VARIABLE).unwrap_or_default();
        let text = text.to_string_lossy();
        (!text.trim().is_empty()).then(|| text.parse()).transpose()
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.mode.word(), self.call)?;
        let error = self.error.and_then(HipError::describe);
        error.map_or(Ok(()), |(name, _)| write!(f, ":{name}"))
    }
}

/// Text that is not a [`Fault`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadFault(String);

impl fmt::Display for BadFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:?} is not a fault: write once:N, from:N or kind:N, with N from 1, \
             and perhaps an error, as in once:4:hipErrorOutOfMemory",
            self.0
        )
    }
}

impl std::error::Error for BadFault {}

impl FromStr for Fault {
    type Err = BadFault;

    fn from_str(text: &str) -> Result<Self, BadFault> {
        let parse = || {
            let mut parts = text.splitn(3, ':');
            let (word, call) = (parts.next()?, parts.next()?);
            let error = match parts.next() {
                Some(name) => Some(HipError::named(name.trim())?),
                None => None,
            };
            let is_named = |mode: &FaultMode| word.trim().eq_ignore_ascii_case(mode.word());
            Some(Self {
                mode: FaultMode::ALL.into_iter().find(is_named)?,
                call: call.trim().parse().ok().filter(|&call| call > 0)?,
                error,
            })
        };
        parse().ok_or_else(|| BadFault(text.to_owned()))
    }
}

#[derive(Default)]
pub(crate) struct FaultPlan(pub Mutex<FaultState>);

#[derive(Default)]
pub(crate) struct FaultState {
    pub fault: Option<Fault>,
    /// Whether to list `candidates`; an ordinary test has no use for them.
    pub listing: bool,
    /// How many `Rig::armed` scopes are open. It is `None` until the first, because a
    /// scenario with no such scope is armed throughout.
    pub open_scopes: Option<usize>,
    /// The armed calls that could have failed.
    pub candidates: Vec<CallSite>,
    /// The calls that were failed.
    pub injected: Vec<CallSite>,
}

impl FaultPlan {
    pub fn armed<T>(&self, action: impl FnOnce() -> T) -> T {
        struct Scope<'a>(&'a FaultPlan);
        impl Drop for Scope<'_> {
            fn drop(&mut self) {
                self.0.close_scope();
            }
        }
        self.open_scope();
        let _scope = Scope(self);
        action()
    }

    fn open_scope(&self) {
        let mut state = self.0.lock();
        if state.open_scopes.is_none() {
            state.candidates.clear();
        }
        *state.open_scopes.get_or_insert(0) += 1;
    }

    fn close_scope(&self) {
        let mut state = self.0.lock();
        state.open_scopes = state.open_scopes.map(|open| open - 1);
    }

    /// If a call that can fail is to fail, the error that the fault names for it. A C shim may
    /// have `chosen` the first call itself, by other means than its number.
    pub fn failure(&self, site: CallSite, chosen: bool) -> Option<Option<HipError>> {
        let (number, name) = site;
        let mut state = self.0.lock();
        if state.open_scopes == Some(0) {
            return None;
        }
        if state.listing {
            state.candidates.push(site);
        }
        let fault = state.fault?;
        let error = match (state.injected.first(), fault.mode) {
            (None, _) if chosen || number == fault.call => fault.error,
            (Some(&(_, first)), FaultMode::Kind | FaultMode::From) if name == first => fault.error,
            // Each other function fails as it is most likely to.
            (Some(_), FaultMode::From) => fault.error.and(errors_of(name).first().copied()),
            _ => return None,
        };
        // Only a sweep asks for the whole list, and a program may spin on a failing call.
        if state.listing || state.injected.is_empty() {
            state.injected.push(site);
        }
        Some(error)
    }
}
