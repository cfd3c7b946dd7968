//! One thing that went wrong in a run.

use ginproof_fakes::FindingKind;
use ginproof_hip::stack::Frame;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    /// The rig in the process found it.
    Rig(FindingKind),
    Crash,
    Abort,
    Hang,
    /// A process ended in a way that leaves its leaks unknown.
    Unchecked,
    /// The command made other calls than before, so the chosen one was not failed.
    Unsteady,
    Sanitizer,
    /// A call failed, and the command succeeded with no retry.
    IgnoredError,
}

impl Kind {
    pub fn id(self) -> &'static str {
        match self {
            Self::Rig(kind) => kind.id(),
            Self::Crash => "crash",
            Self::Abort => "abort",
            Self::Hang => "hang",
            Self::Unchecked => "unchecked",
            Self::Unsteady => "unsteady",
            Self::Sanitizer => "sanitizer",
            Self::IgnoredError => "ignored-error",
        }
    }
}

/// The ids that a user may allow. A sanitizer's report is no way of handling an error.
pub const ALLOWABLE: &[&str] = &[
    "leak",
    "double-free",
    "wrong-free",
    "freed-in-use",
    "use-after-free",
    "race",
    "misuse",
    "not-faked",
    "idle-hook",
    "crash",
    "abort",
    "hang",
    "unchecked",
    "unsteady",
    "ignored-error",
];

#[derive(Clone)]
pub struct Symptom {
    pub kind: Kind,
    /// What it is about. This holds no call's number, which would differ from run to run.
    pub subject: String,
    /// The rest of the sentence.
    pub detail: String,
    /// The HIP function that the detail names, or the kind of resource that leaked, if any.
    pub source: String,
    /// The call that the detail names, such as the one that made what leaked. For a crash, it
    /// is where that happened.
    pub stack: Vec<Frame>,
    /// The earlier call of a race.
    pub earlier_stack: Vec<Frame>,
    /// How many resources from that call leaked. Otherwise 1.
    pub count: usize,
    /// Lines of a sanitizer's report.
    pub quoted: Vec<String>,
    /// Whether a call had been failed in its run.
    pub follows_a_fault: bool,
}

/// What tells a symptom from others of its kind, whichever run it is in.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Identity<'a> {
    Stacks(&'a [Frame], &'a [Frame]),
    Text(&'a str, Vec<&'a str>),
}

impl Symptom {
    pub fn new(kind: Kind, subject: impl Into<String>) -> Self {
        Self {
            kind,
            subject: subject.into(),
            detail: String::new(),
            source: String::new(),
            stack: Vec::new(),
            earlier_stack: Vec::new(),
            count: 1,
            quoted: Vec::new(),
            follows_a_fault: false,
        }
    }

    pub fn text(&self) -> String {
        format!("{} {}", self.subject, self.detail)
            .trim_end()
            .into()
    }

    /// A fault shifts the names of the resources that follow it, so the call site decides if
    /// there is one.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (self.kind, &self.stack, &self.earlier_stack)
            == (other.kind, &other.stack, &other.earlier_stack)
            && (self.subject == other.subject || !self.stack.is_empty())
    }

    /// `None` if two that read the same may well have different causes.
    pub fn identity(&self) -> Option<Identity<'_>> {
        match self.kind {
            // A clean-up that crashes is one bug, whichever error path calls it.
            Kind::Crash | Kind::Abort => Some(Identity::Stacks(self.stack.get(..1)?, &[])),
            Kind::Hang => None,
            _ if self.stack.is_empty() => {
                // The frames of a sanitizer's report, without their addresses.
                let frames = self.quoted.iter().filter(|line| line.contains(" #"));
                let frames = frames.filter_map(|line| line.rsplit(' ').next());
                Some(Identity::Text(&self.subject, frames.collect()))
            }
            _ => Some(Identity::Stacks(&self.stack, &self.earlier_stack)),
        }
    }

    /// What goes wrong with no call failed is no way of handling an error. An unsteady run has no
    /// failed call by its nature.
    pub fn can_be_excused(&self) -> bool {
        self.follows_a_fault || self.kind == Kind::Unsteady
    }
}
