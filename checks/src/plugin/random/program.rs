//! A random run, as a list of steps that every rank follows.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use ginproof_seams::rma::SignalOp;

use crate::plugin::plan::{Op, OpKind, SIGNALS, Spot};

const KIB: usize = 1 << 10;

/// The sizes of a rank's buffers. A window is a part of one, and windows may overlap.
pub const AREAS: [usize; 8] = [SMALL, SMALL, SMALL, SMALL, SMALL, SMALL, LARGE, LARGE];
pub const SMALL: usize = 192 * KIB;
pub const LARGE: usize = 18 << 20;

/// How many contexts set 0 has. It comes with the connection.
pub const FIRST_CONTEXTS: u32 = 4;

#[derive(Clone, Copy)]
pub struct Placement {
    pub area: usize,
    pub start: usize,
    pub size: usize,
    /// Whether signals may go to it. It is then aligned, and strictly ordered.
    pub has_signals: bool,
}

#[derive(Clone, Copy)]
pub enum Action {
    Register(usize, Placement),
    Deregister(usize),
    /// A set, and how many contexts it has.
    Create(usize, u32),
    Destroy(usize),
    /// As many requests on every lane as it has to hold, before any is tested.
    Fill,
    Issue(Op),
}

/// The operations of a round are in flight together. Its other steps are taken before them or,
/// if they come later in the list, while they are in flight.
#[derive(Clone, Copy)]
pub struct Step {
    /// Its place in the whole run, by which `--steps` names it.
    pub number: usize,
    pub round: usize,
    pub action: Action,
}

impl Step {
    pub fn is_set_up(&self) -> bool {
        !matches!(self.action, Action::Issue(_) | Action::Fill)
    }
}

#[derive(Clone)]
pub struct Program {
    pub seed: u64,
    pub steps: Vec<Step>,
}

impl Program {
    /// The steps with these numbers, and those that make the windows and sets which they use.
    pub fn only(&self, numbers: &[usize]) -> Self {
        let numbers = BTreeSet::from_iter(numbers);
        let (mut windows, mut sets) = (BTreeSet::new(), BTreeSet::new());
        let mut steps = Vec::new();
        for step in self.steps.iter().rev() {
            let is_needed = match step.action {
                Action::Register(window, _) => windows.contains(&window),
                Action::Create(set, _) => sets.contains(&set),
                _ => false,
            };
            if !is_needed && !numbers.contains(&step.number) {
                continue;
            }
            match step.action {
                Action::Deregister(window) => _ = windows.insert(window),
                Action::Destroy(set) => _ = sets.insert(set),
                Action::Issue(op) => {
                    sets.insert(op.set);
                    windows.extend(windows_of(&op));
                }
                _ => {}
            }
            steps.push(*step);
        }
        steps.reverse();
        Self::new(self.seed, steps)
    }

    /// Keeps a hint only where the rank's next operation follows at once on the same lane. A
    /// flush may have to wait for gets, and so does not count.
    pub fn new(seed: u64, mut steps: Vec<Step>) -> Self {
        let mut next_of = BTreeMap::new();
        for step in steps.iter_mut().rev() {
            if let Action::Issue(op) = &mut step.action {
                let ours = (step.round, op.lane(), op.is_flush());
                op.hinted &= next_of.insert(op.from, ours) == Some((step.round, op.lane(), false));
                op.hinted &= !op.is_flush();
            }
        }
        Self { seed, steps }
    }

    /// The rounds after this one, with the set-up of all. `None` if that would fail as this did,
    /// because it has no operation left out.
    pub fn after(&self, round: usize) -> Option<Self> {
        let kept = self.numbers(|step| step.round > round || step.is_set_up());
        (kept.len() < self.steps.len()).then(|| self.only(&kept))
    }

    pub fn numbers(&self, is_wanted: impl Fn(&Step) -> bool) -> Vec<usize> {
        let wanted = self.steps.iter().filter(|step| is_wanted(step));
        wanted.map(|step| step.number).collect()
    }
}

/// A get needs the window that a flush is given, since one may be added for it.
pub fn windows_of(op: &Op) -> impl Iterator<Item = usize> + use<> {
    let ranges = op.has_ranges().then_some([op.source, op.destination]);
    let spots = ranges
        .into_iter()
        .flatten()
        .chain(op.signal.map(|it| it.word));
    let flushed = (op.is_flush() || op.kind == OpKind::Get).then_some(SIGNALS);
    spots.map(|spot| spot.window).chain(flushed)
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "step {}, round {}: ", self.number, self.round)?;
        match self.action {
            Action::Register(
                window,
                Placement {
                    area, start, size, ..
                },
            ) => {
                write!(
                    f,
                    "register window {window}, {size} B at byte {start} of buffer {area}"
                )
            }
            Action::Deregister(window) => write!(f, "deregister window {window}"),
            Action::Create(set, contexts) => write!(f, "create set {set}, of {contexts} contexts"),
            Action::Destroy(set) => write!(f, "destroy set {set}"),
            Action::Fill => write!(f, "fill every lane with requests"),
            Action::Issue(op) => describe(&op, f),
        }
    }
}

fn describe(op: &Op, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let spot = |Spot { window, offset }| format!("byte {offset} of window {window}");
    match op.is_flush() {
        true => write!(
            f,
            "a flush (rank {}, set {}, context {})",
            op.from, op.set, op.context
        )?,
        false => write!(f, "{op}")?,
    }
    if op.has_ranges() {
        write!(f, " from {} to {}", spot(op.source), spot(op.destination))?;
    }
    let Some(signal) = op.signal else {
        return Ok(());
    };
    let strength = if signal.strong { "strong" } else { "weak" };
    let name = if signal.op == SignalOp::Inc {
        "INC"
    } else {
        "ADD"
    };
    let (value, word, start) = (signal.value, spot(signal.word), signal.start);
    write!(
        f,
        ", a {strength} {name} with value {value} at {word}, which held {start}"
    )
}
