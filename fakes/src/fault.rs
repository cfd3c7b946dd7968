//! The fault plan: which calls of a run fail.

use std::fmt;
use std::str::FromStr;

use parking_lot::Mutex;

use crate::call_site::CallSite;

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

/// One point of a sweep. It reads and prints as `once:9`, `from:9` or `kind:9`.
///
/// ```
/// # use ginproof_fakes::{Fault, FaultMode};
/// assert_eq!("kind:9".parse(), Ok(Fault { call: 9, mode: FaultMode::Kind }));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The first call to fail, by its number in the journal.
    pub call: usize,
    /// What follows it.
    pub mode: FaultMode,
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
        write!(f, "{}:{}", self.mode.word(), self.call)
    }
}

/// Text that is not a [`Fault`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadFault(String);

impl fmt::Display for BadFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:?} is not a fault: write once:N, from:N or kind:N, with N from 1",
            self.0
        )
    }
}

impl std::error::Error for BadFault {}

impl FromStr for Fault {
    type Err = BadFault;

    fn from_str(text: &str) -> Result<Self, BadFault> {
        let parse = || {
            let (word, call) = text.split_once(':')?;
            let is_named = |mode: &FaultMode| word.trim().eq_ignore_ascii_case(mode.word());
            Some(Self {
                mode: FaultMode::ALL.into_iter().find(is_named)?,
                call: call.trim().parse().ok().filter(|&call| call > 0)?,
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

    /// Whether a call that can fail is to fail.
    pub fn should_fail(&self, site: CallSite) -> bool {
        let (number, name) = site;
        let mut state = self.0.lock();
        if state.open_scopes == Some(0) {
            return false;
        }
        if state.listing {
            state.candidates.push(site);
        }
        let should_fail = match (state.fault, state.injected.first()) {
            (None, _) => false,
            (Some(fault), None) => number == fault.call,
            (Some(fault), Some(&(_, first))) => match fault.mode {
                FaultMode::Once => false,
                FaultMode::From => true,
                FaultMode::Kind => name == first,
            },
        };
        if should_fail {
            state.injected.push(site);
        }
        should_fail
    }
}
