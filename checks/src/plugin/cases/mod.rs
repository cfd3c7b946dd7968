//! The cases. Every rank runs the same body, and a name says what must hold.

/// The list of a file's cases, each with the rule that it is for. A case may name its [`Role`].
/// One that is `unstarted` gets a [`Job`], and loads the plugin itself.
macro_rules! rule_table {
    ($($rule:expr => $body:ident $(($role:ident $(, $unstarted:ident)?))?,)*) => {
        pub const CASES: &[RuleCase] = &[$(RuleCase {
            name: stringify!($body),
            rule: $rule,
            role: [$(super::Role::$role,)? super::Role::Plain][0],
            body: super::Body::Job(rule_table!(@body $body $($($unstarted)?)?)),
        }),*];
    };
    (@body $body:ident) => { |job| job.with_plugin($body) };
    (@body $body:ident unstarted) => { $body };
}

mod bad_calls;
mod claim;
mod data;
mod failures;
mod large;
mod leaks;
mod proxy;
mod requests;
mod setup;
mod start;
mod teardown;
mod timing;

use ginproof_harness::Selectable;

use super::error::{Result, Rule};
use super::plan::{Plan, put};
use super::random;
use super::rank::{Job, Rank};

/// What a file of cases uses.
mod prelude {
    pub(super) use ginproof_seams::rma::{MrFlags, Peers, Rma, SignalOp};

    pub(super) use super::{KIB, MIB, RuleCase, two_puts};
    pub(super) use crate::plugin::buffer::Buffer;
    pub(super) use crate::plugin::connection::Connection;
    pub(super) use crate::plugin::error::Rule::{Documented, Inferred};
    pub(super) use crate::plugin::error::{CaseError, Result, Symptom};
    pub(super) use crate::plugin::exchange::{Exchange, Testing};
    pub(super) use crate::plugin::plan::{DESTINATION, SIGNALS, SOURCE};
    pub(super) use crate::plugin::plan::{Op, Pair, Plan, bare_signal, flush, get, put};
    pub(super) use crate::plugin::rank::{Job, Rank};
    pub(super) use crate::plugin::traffic::Traffic;
}

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

#[derive(Clone, Copy)]
pub struct RuleCase {
    pub name: &'static str,
    pub rule: Rule,
    pub role: Role,
    pub body: Body,
}

/// How a case's failure relates to those of the others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// Every case that moves data builds on what it checks.
    Basic,
    /// It mixes what earlier cases check one at a time.
    Mixed,
    /// It does what no correct host does, so a crash or a hang only warns.
    BadInput,
}

#[derive(Clone, Copy)]
pub enum Body {
    Job(fn(&Job) -> Result),
    RandomRuns,
}

const RANDOM: RuleCase = RuleCase {
    name: "random_runs",
    rule: random::RULE,
    role: Role::Mixed,
    body: Body::RandomRuns,
};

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
        large::CASES,
        failures::CASES,
        bad_calls::CASES,
        teardown::CASES,
        proxy::CASES,
        &[RANDOM],
        leaks::CASES,
        timing::CASES,
    ]
    .concat()
}

/// A put, and a put with a signal, from each rank to the next.
fn two_puts(rank: &Rank) -> Plan {
    rank.ring_plan(|pair| [put(pair, 1000), put(pair, 24).strong()])
}
