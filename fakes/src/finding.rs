//! What a rig finds wrong in a test.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The class of a [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum FindingKind {
    /// Acquired and never released.
    Leak,
    /// Released twice.
    DoubleFree,
    /// Released by a call that belongs to another kind of resource.
    WrongFree,
    /// Released while something else still used it, such as a registration.
    FreedInUse,
    /// Used after it was released.
    UseAfterFree,
    /// Two operations on the same bytes, one of them writing, with no order between them.
    Race,
    /// Any other violation of a seam's contract.
    Misuse,
    /// Compiled code made a call that no fake stands for.
    NotFaked,
    /// A hook that never fired.
    IdleHook,
    /// A known bug whose finding did not show.
    StaleKnownBug,
    /// The test's own code panicked, or a check in it failed.
    Failure,
}

impl FindingKind {
    /// Its id in reports, such as `double-free`.
    pub fn id(self) -> &'static str {
        match self {
            Self::Leak => "leak",
            Self::DoubleFree => "double-free",
            Self::WrongFree => "wrong-free",
            Self::FreedInUse => "freed-in-use",
            Self::UseAfterFree => "use-after-free",
            Self::Race => "race",
            Self::Misuse => "misuse",
            Self::NotFaked => "not-faked",
            Self::IdleHook => "idle-hook",
            Self::StaleKnownBug => "stale-pin",
            Self::Failure => "failure",
        }
    }
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StaleKnownBug => f.write_str("stale known bug"),
            _ => f.write_str(&self.id().replace('-', " ")),
        }
    }
}

/// Something that went wrong. The kind and the subject identify it, so a known bug matches on those.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// Its class.
    pub kind: FindingKind,
    /// What it is about: a resource's name, or else the whole complaint.
    pub subject: String,
    /// The rest of the sentence, with where it happened.
    pub detail: String,
    /// The number of the call that the detail names, such as the one that made what leaked.
    pub call: Option<usize>,
    /// For a race, the number of the call that came first.
    pub earlier_call: Option<usize>,
}

impl Finding {
    /// A finding with no detail.
    pub fn new(kind: FindingKind, subject: impl Into<String>) -> Self {
        Self {
            kind,
            subject: subject.into(),
            detail: String::new(),
            call: None,
            earlier_call: None,
        }
    }

    /// A leak of the resource `name`, such as `dev#2`.
    pub fn leak(name: impl Into<String>) -> Self {
        Self::new(FindingKind::Leak, name)
    }

    /// A violation of a seam's contract.
    pub fn misuse(complaint: impl Into<String>) -> Self {
        Self::new(FindingKind::Misuse, complaint)
    }

    /// A value that is not the expected one.
    pub fn mismatch(got: impl fmt::Debug, expected: impl fmt::Debug) -> Self {
        let subject = format!("got {got:?}, expected {expected:?}");
        Self::new(FindingKind::Failure, subject)
    }

    /// Sets the rest of the sentence.
    #[must_use]
    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self {
            detail: detail.into(),
            ..self
        }
    }

    /// Only what identifies it.
    pub(crate) fn without_detail(&self) -> Self {
        Self::new(self.kind, &self.subject)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, self.subject)?;
        if self.detail.is_empty() {
            Ok(())
        } else {
            write!(f, " {}", self.detail)
        }
    }
}
