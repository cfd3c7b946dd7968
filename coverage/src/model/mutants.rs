//! Mutants and their verdicts, as `results.json` and `ginproof.json` store them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::options::{Engine, Shard};

/// The release of cargo-mutants whose list and verdicts the run is checked against.
pub(crate) const CARGO_MUTANTS_VERSION: &str = "27.1.0";

/// The `detail` of a mutant that is not built because it runs on a GPU.
pub(crate) const DEVICE_CODE: &str = "device code";

/// The verdicts of one mutation run, or of one shard of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MutationRun {
    /// The version of this format: [`MutationRun::VERSION`].
    pub version: u32,
    pub engine: Engine,
    /// Which part of the list this is.
    pub shard: Option<Shard>,
    /// A hash of the whole list before sharding, and of the settings that decide verdicts.
    pub fingerprint: String,
    /// The length of the whole list before sharding.
    pub listed: usize,
    /// One per mutant of this shard that has a verdict, in the list's order.
    pub outcomes: Vec<Outcome>,
    /// How many mutants `--fail-fast` left without a verdict.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub untried: usize,
    /// Exclusions that match no mutant of the workspace.
    pub unmatched_exclusions: Vec<String>,
    /// Tests that fail or flake without any mutant. They are never counted as a kill.
    pub unreliable_tests: Vec<UnreliableTest>,
    /// Tests that notice none of this run's mutants. Only the woven engine looks for them, and only
    /// with `--idle-tests`.
    pub idle_tests: Vec<String>,
    /// Tests that failed beside others without any mutant, and never alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub crowded_tests: Vec<String>,
    /// Mutants whose verdict was another in the last run of the same source.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_verdicts: Vec<String>,
    /// Under a change, the survivors that its base has too. They are not among the outcomes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub old_survivors: Vec<Outcome>,
    /// What the copy of the workspace lacked, if a test failed in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
    /// Why AddressSanitizer could not give the survivors a second run, or not with every test.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sanitizer_limits: Vec<String>,
    /// How many mutants were judged again, each in a build of its own.
    pub verified: usize,
    /// Those among them that got another verdict.
    pub differences: Vec<Difference>,
    /// When the run began, in seconds since 1970.
    pub started: u64,
    pub seconds: f64,
}

impl MutationRun {
    /// The format that this release reads and writes.
    pub const VERSION: u32 = 1;

    pub fn with(&self, verdict: Verdict) -> impl Iterator<Item = &Outcome> {
        self.outcomes.iter().filter(move |it| it.verdict == verdict)
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// What became of one mutant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// Its index in the whole list, so that merged shards can be sorted.
    pub index: usize,
    pub mutant: Mutant,
    pub verdict: Verdict,
    /// The test that failed or hung, as `BINARY-ID TEST` in nextest's terms.
    pub killed_by: Option<String>,
    /// For a survivor, the tests that ran its code: empty if never reached, `None` if not known.
    pub reached_by: Option<Vec<String>>,
    /// For a survivor, a test that fails in some runs with it and passes in others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flaky_test: Option<String>,
    /// Why it had a build of its own, although the woven engine was asked for.
    pub fallback: Option<Fallback>,
    /// One line on the cause: the compiler's error, or the limit that stopped the test.
    pub detail: Option<String>,
    /// It counts as a survivor because only the build that measured the lines has its code.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_in_lines_build: bool,
    /// Every test passed with it, until they were run under AddressSanitizer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_under_sanitizer: bool,
}

/// A mutant as `cargo mutants --list --json` describes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mutant {
    /// `src/lib.rs:3:7: replace + with - in add`
    pub name: String,
    pub package: String,
    /// Relative to the workspace root, with forward slashes.
    pub file: String,
    /// The innermost function around it.
    pub function: Option<Function>,
    pub span: Span,
    pub replacement: String,
    pub genre: Genre,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub diff: String,
}

impl Mutant {
    /// The start of its name: `src/lib.rs:3:7:`.
    pub fn place(&self) -> String {
        let Position { line, column } = self.span.start;
        format!("{}:{line}:{column}:", self.file)
    }

    /// The rest of its name: `replace + with - in add`.
    pub fn change(&self) -> &str {
        let rest = self.name.strip_prefix(&self.place());
        rest.unwrap_or(&self.name).trim()
    }

    /// Names the edit. Unlike the mutant's name, it stays when the function is renamed.
    pub fn key(&self) -> String {
        self.key_at(&self.file, self.span.start.line, self.span.start.column)
    }

    /// The key of the same edit in another place.
    pub fn key_at(&self, file: &str, line: usize, column: usize) -> String {
        let (genre, text) = (self.genre, &self.replacement);
        format!("{file}:{line}:{column}: {genre:?} {text}")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Function {
    /// With its type and modules.
    pub function_name: String,
    /// With its arrow, or empty.
    pub return_type: String,
    /// The whole item.
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// Inclusive.
    pub start: Position,
    /// Exclusive.
    pub end: Position,
}

impl Span {
    pub fn of_line(line: usize) -> Self {
        let [start, end] = [1, u32::MAX as usize].map(|column| Position { line, column });
        Self { start, end }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position {
    /// From 1.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Genre {
    /// A function's body becomes a value.
    FnValue,
    BinaryOperator,
    UnaryOperator,
    MatchArm,
    MatchArmGuard,
    /// A field is deleted from a struct literal that has a base.
    StructField,
    /// A call or an assignment doesn't run. This kind and those after it are our own.
    Statement,
    /// The error of a `?`, or of a checked call, is dropped.
    IgnoredError,
    /// A condition is always true, or always false.
    Condition,
    Boolean,
    Integer,
    /// Two arguments change places.
    Arguments,
    /// A character or a floating-point number.
    Constant,
    ReturnValue,
    /// A `break`, `continue`, `goto`, `throw` or plain `return` doesn't run.
    Jump,
    /// A kind from a later release of cargo-mutants.
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// A test failed.
    Caught,
    /// A test had to be stopped. This counts as caught.
    Timeout,
    /// Every test passed.
    #[default]
    Missed,
    /// It doesn't compile.
    Unviable,
    /// Its code is not compiled in this configuration. cargo-mutants calls this missed.
    NotBuilt,
    /// Every test passed, and the mutant provably does what the original does.
    Equivalent,
}

impl Verdict {
    pub fn is_kill(self) -> bool {
        matches!(self, Self::Caught | Self::Timeout)
    }

    /// Whether tests could have caught it.
    pub fn was_tested(self) -> bool {
        !matches!(self, Self::Unviable | Self::NotBuilt | Self::Equivalent)
    }

    /// Whether the two are the same, but for the way in which a test failed.
    pub fn agrees_with(self, other: Self) -> bool {
        self == other || self.is_kill() && other.is_kill()
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Caught => "caught",
            Self::Timeout => "timeout",
            Self::Missed => "missed",
            Self::Unviable => "unviable",
            Self::NotBuilt => "not built",
            Self::Equivalent => "equivalent",
        })
    }
}

/// Why a mutant needed a build of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fallback {
    /// The compiler evaluates it: a constant, a static, a type or a `const fn`.
    Constant,
    /// A procedural macro or a build script runs it.
    BuildTime,
    /// No switch fits round this syntax.
    Syntax,
    /// The compiler rejected the switch, and might accept the mutant alone.
    Rejected,
    /// The woven tree behaves differently from the original with no mutant on.
    Disturbed,
    /// The tests need something that only nextest provides, such as a setup script.
    Runner,
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Constant => "evaluated at compile time",
            Self::BuildTime => "run by a procedural macro or a build script",
            Self::Syntax => "no switch fits this syntax",
            Self::Rejected => "the compiler rejected the switch",
            Self::Disturbed => "weaving disturbs the build or a test",
            Self::Runner => "the tests need nextest itself",
        })
    }
}

/// A test that can't be trusted to judge a mutant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UnreliableTest {
    /// `BINARY-ID TEST`
    pub name: String,
    pub kind: Unreliability,
    /// The end of its output when it failed.
    pub output: String,
}

/// What a test does without any mutant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unreliability {
    /// It failed every time.
    Fails,
    /// It both passed and failed.
    Flakes,
}

/// A mutant on which the two engines disagree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    pub name: String,
    pub woven: Verdict,
    #[serde(rename = "stock")]
    pub rebuilt: Verdict,
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;

    #[test]
    fn verdicts_agree_within_their_class_alone() {
        let classes = [Caught, Timeout, Missed, NotBuilt, Unviable, Equivalent].into_iter();
        let classes = classes.zip([0, 0, 1, 2, 3, 4]);
        for (verdict, class) in classes.clone() {
            assert_eq!(verdict.is_kill(), class == 0);
            for (other, its_class) in classes.clone() {
                assert_eq!(verdict.agrees_with(other), class == its_class);
            }
        }
    }
}
