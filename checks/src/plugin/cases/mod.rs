//! The cases. Every rank runs the same body, and a name says what must hold.

/// The list of a file's cases, each with the rule that it is for.
macro_rules! rule_table {
    ($($rule:expr => $body:ident $(($gives_bad_input:ident))?,)*) => {
        pub const CASES: &[RuleCase] = &[$(RuleCase {
            name: stringify!($body),
            rule: $rule,
            gives_bad_input: !stringify!($($gives_bad_input)?).is_empty(),
            body: $body,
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

use ginproof_harness::Selectable;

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
    pub(super) use crate::plugin::plan::{Op, Pair, Plan, bare_signal, flush, get, put};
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

impl Selectable for RuleCase {
    fn name(&self) -> String {
        self.name.into()
    }

    fn rules(&self) -> Vec<String> {
        vec![self.rule.id()]
    }
}

/// The simplest come first, so that a fault which stops them all is blamed on its own rule.
pub fn all() -> Vec<RuleCase> {
    [
        start::CASES,
        data::CASES,
        claim::CASES,
        setup::CASES,
        requests::CASES,
        teardown::CASES,
        proxy::CASES,
    ]
    .concat()
}

/// A put, and a put with a signal, from each rank to the next.
fn two_puts(rank: &Rank) -> Plan {
    rank.ring_plan(|pair| [put(pair, 1000), put(pair, 24).strong()])
}
