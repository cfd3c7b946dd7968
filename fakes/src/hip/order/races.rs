//! Which bytes the unseen work of one queue touches, and the finding for a conflict.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;

use rangemap::RangeMap;

use crate::call_site::{CallSite, Source, current_call, current_source};
use crate::show::name_of;
use crate::{Finding, FindingKind, Ledger};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verb {
    Read,
    Written,
    Allocated,
    Freed,
    Unmapped,
}

/// Some bytes that an operation uses.
pub(crate) struct Touch {
    /// Addresses; or, above 2^64, places in physical memory that has several addresses.
    pub bytes: Range<u128>,
    pub verb: Verb,
    /// What the call passed, which names the memory in a finding.
    pub address: u64,
}

impl Touch {
    pub fn of(address: u64, bytes: usize, verb: Verb) -> Self {
        Self {
            bytes: address.into()..u128::from(address) + bytes as u128,
            verb,
            address,
        }
    }
}

/// The call that queued an operation, or that put it in a graph.
#[derive(Clone, Copy)]
pub(crate) struct Caller(Option<CallSite>, Option<Source>);

impl Caller {
    pub fn current() -> Self {
        Self(current_call(), current_source())
    }

    fn number(self) -> Option<usize> {
        self.0.map(|(number, _)| number)
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (number, name) = self.0.unwrap_or((0, "the test"));
        write!(f, "call {number}, {name}")?;
        match self.1.map(ToString::to_string).filter(|it| !it.is_empty()) {
            Some(source) => write!(f, " ({source})"),
            None => Ok(()),
        }
    }
}

/// One side of a race.
#[derive(Clone, Copy)]
struct Use {
    operation: u64,
    verb: Verb,
    caller: Caller,
}

impl PartialEq for Use {
    fn eq(&self, other: &Self) -> bool {
        self.operation == other.operation
    }
}

impl Eq for Use {}

pub(crate) struct Race {
    address: u64,
    earlier: (Verb, Caller),
    later: (Verb, Caller),
}

impl Race {
    pub fn report(self, ledger: &Ledger) {
        let [earlier, later] = [self.earlier, self.later].map(|(verb, caller)| {
            let verb = match verb {
                Verb::Read => "read",
                Verb::Written => "written",
                Verb::Allocated => "allocated",
                Verb::Freed => "freed",
                Verb::Unmapped => "unmapped",
            };
            format!("{verb} by {caller}")
        });
        let mut finding = Finding::new(FindingKind::Race, name_of(ledger, self.address)).detail(
            format!("is {earlier} and {later}, with no order between them"),
        );
        (finding.call, finding.earlier_call) = (self.later.1.number(), self.earlier.1.number());
        ledger.report(finding);
    }
}

/// The last read and the last write of each byte. A queue runs in order, so whatever follows
/// those follows the earlier ones too.
#[derive(Default)]
pub(super) struct History {
    /// Not in the maps yet. Most work is seen before any other queue asks about it.
    recent: VecDeque<(u64, Caller, Vec<Touch>)>,
    reads: RangeMap<u128, Use>,
    writes: RangeMap<u128, Use>,
}

impl History {
    pub fn add(&mut self, operation: u64, caller: Caller, touches: Vec<Touch>) {
        if !touches.is_empty() {
            self.recent.push_back((operation, caller, touches));
        }
    }

    pub fn forget_up_to(&mut self, operation: u64) {
        while self.recent.pop_front_if(|it| it.0 <= operation).is_some() {}
    }

    /// The race of `touches` with the newest operation after `ordered` that they conflict with.
    pub fn race(&mut self, ordered: u64, caller: Caller, touches: &[Touch]) -> Option<Race> {
        self.index();
        let conflicts = touches.iter().flat_map(|touch| {
            let reads = (touch.verb != Verb::Read).then(|| self.reads.overlapping(&touch.bytes));
            let uses = reads.into_iter().flatten();
            let uses = uses.chain(self.writes.overlapping(&touch.bytes));
            // A block that nothing has used may be freed from anywhere.
            uses.filter(|(_, it)| (it.verb, touch.verb) != (Verb::Allocated, Verb::Freed))
                .map(move |(_, earlier)| (earlier, touch))
        });
        let (earlier, touch) = conflicts.max_by_key(|(earlier, _)| earlier.operation)?;
        (earlier.operation > ordered).then_some(Race {
            address: touch.address,
            earlier: (earlier.verb, earlier.caller),
            later: (touch.verb, caller),
        })
    }

    fn index(&mut self) {
        for (operation, caller, touches) in self.recent.drain(..) {
            for Touch { bytes, verb, .. } in touches {
                let map = match verb {
                    Verb::Read => &mut self.reads,
                    _ => &mut self.writes,
                };
                let this = Use {
                    operation,
                    verb,
                    caller,
                };
                map.insert(bytes, this);
            }
        }
    }
}
