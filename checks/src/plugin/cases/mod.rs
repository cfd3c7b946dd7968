//! The cases. Every rank runs the same body, and a name says what must hold.

/// The list of a file's cases, each with the rule that it is for.
macro_rules! cases {
    ($($rule:expr => $body:ident $(($gives_bad_input:ident))?,)*) => {
        pub const CASES: &[RuleCase] = &[$(RuleCase {
            name: stringify!($body),
            rule: $rule,
            $($gives_bad_input: true,)?
            ..RuleCase::of($body)
        }),*];
    };
}

mod claim;
mod data;
mod proxy;
mod requests;
mod setup;
mod start;
mod teardown;

use super::error::{Result, Rule};
use super::plan::{Plan, put};
use super::rank::Rank;

/// What a file of cases uses.
mod prelude {
    pub(super) use ginproof_seams::rma::{MrFlags, Peers, Rma, SignalOp};

    pub(super) use super::{KIB, MIB, RuleCase, two_puts};
    pub(super) use crate::plugin::error::Rule::{Documented, Inferred};
    pub(super) use crate::plugin::error::{CaseError, Result};
    pub(super) use crate::plugin::exchange::{Exchange, Testing};
    pub(super) use crate::plugin::plan::{bare_signal, flush, get, put};
    pub(super) use crate::plugin::rank::{Connection, Rank};
    pub(super) use crate::plugin::traffic::Traffic;
}

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

#[derive(Clone, Copy)]
pub struct RuleCase {
    pub name: &'static str,
    pub rule: Rule,
    /// Whether it does what no correct host does, so that a crash or a hang only warns.
    pub gives_bad_input: bool,
    pub body: fn(&Rank) -> Result,
}

impl RuleCase {
    const fn of(body: fn(&Rank) -> Result) -> Self {
        Self {
            name: "",
            rule: Rule::Proxy,
            gives_bad_input: false,
            body,
        }
    }
}

/// The cases of one rule, or the one of this name, or else those whose name holds `wanted`.
///
/// The simplest come first, so that a fault which stops them all is laid to its own rule.
pub fn select(wanted: Option<&str>) -> Result<Vec<RuleCase>, String> {
    let all = [
        start::CASES,
        data::CASES,
        claim::CASES,
        setup::CASES,
        requests::CASES,
        teardown::CASES,
        proxy::CASES,
    ]
    .concat();
    let Some(wanted) = wanted else {
        return Ok(all);
    };
    let is_exact =
        |case: &RuleCase| case.name == wanted || case.rule.id().eq_ignore_ascii_case(wanted);
    let any_is_exact = all.iter().any(is_exact);
    let is_wanted = |case: &RuleCase| {
        if any_is_exact {
            is_exact(case)
        } else {
            case.name.contains(wanted)
        }
    };
    let selected: Vec<_> = all.into_iter().filter(is_wanted).collect();
    match selected.is_empty() {
        true => Err(format!("no case has {wanted:?} in its name or as its rule")),
        false => Ok(selected),
    }
}

/// A put, and a put with a signal, from each rank to the next.
fn two_puts(rank: &Rank) -> Plan {
    rank.ring_plan(|pair| [put(pair, 1000), put(pair, 24).strong()])
}
