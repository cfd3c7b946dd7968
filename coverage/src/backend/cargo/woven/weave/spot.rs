//! The surroundings of one place that a mutant changes, and the switch that fits there.

use std::ops::Range;

use super::items::Declaration;

#[derive(Clone, Default)]
pub(super) struct Spot {
    /// The predicates of the `#[cfg]` attributes over it.
    pub conditions: Vec<Range<usize>>,
    /// The innermost function whose body holds it.
    pub function: Option<usize>,
    /// The constant that holds it, outside any function, trait or `impl`.
    pub constant: Option<Declaration>,
    /// Whether the compiler evaluates it even where its function is not `const`.
    pub compile_time: bool,
    /// Whether it is in a `const fn`.
    pub in_const_fn: bool,
    pub switch: Option<Switch>,
    /// Whether a switch might compile where the mutant alone would not.
    pub hides_errors: bool,
    /// Likewise, but only where lints can refuse a mutant.
    pub hides_lints: bool,
    /// Whether its switch can cause an error elsewhere in the function, by leaving a value moved or
    /// borrowed, or by going on where the original doesn't.
    pub reaches_far: bool,
    /// Whether it is among the arguments of a macro, which may leave it out by any condition.
    pub in_macro: bool,
    /// The operands of a `|` between constants, which the compiler can show to share no bit.
    pub operands: Option<Operands>,
    /// Whether it is an `&&` beside a `let`, which can't become `||`.
    pub in_let_chain: bool,
}

#[derive(Clone)]
pub(super) struct Operands {
    pub bytes: [Range<usize>; 2],
    /// Whether they look like the constants of a type that `bitflags` has made.
    pub are_flags: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Switch {
    /// A `match` round this expression, with a mutated copy of it in each other arm.
    Round {
        expression: Range<usize>,
        parenthesized: bool,
    },
    /// A `match` round an expression whose value is dropped, with a block in each arm.
    Statement { expression: Range<usize> },
    /// A guard after this pattern, which turns its arm off.
    Guard { pattern: Range<usize> },
}

impl Switch {
    pub fn range(&self) -> &Range<usize> {
        match self {
            Self::Round {
                expression: range, ..
            }
            | Self::Statement { expression: range }
            | Self::Guard { pattern: range } => range,
        }
    }
}
