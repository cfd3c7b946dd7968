//! Finds the switches that a build's errors are about.
//!
//! A wrong guess costs a build of its own for that mutant, and the error comes back to be guessed at
//! again. A wrong "unviable" would excuse a mutant, so that takes an error which an edit must get too.

use std::collections::{BTreeMap, HashSet};

use super::diagnostics::{Diagnostic, Place};
use super::render::{Switch, WovenFile};
use crate::backend::cmake::operators::Form;
use crate::engine::mutator::Fate;
use crate::engine::verdicts::Judgement;
use crate::model::{Fallback, Genre, Verdict};

/// What gcc and clang say of an operator that its operands don't have.
const NO_SUCH_OPERATOR: [&str; 8] = [
    "invalid operands",
    "no match for 'operator",
    "wrong type argument",
    "invalid argument type",
    "no viable overloaded '",
    "no 'operator",
    "cannot decrement",
    "cannot increment",
];
/// And of a number where a pointer has to be.
const NOT_A_POINTER: [&str; 5] = [
    "invalid conversion from 'int' to '",
    "between pointer and integer",
    "with an rvalue of type 'int'",
    "integer to pointer conversion",
    "from incompatible type 'int'",
];

const NEEDS_A_CONSTANT: [&str; 5] = [
    "constant",
    "constexpr",
    "variable",
    "captured",
    "template argument",
];

/// A place in a woven file.
#[derive(Clone, Copy)]
struct Spot<'f, 'a> {
    file: &'f WovenFile<'a>,
    line: usize,
    offset: Option<usize>,
}

/// By site, what becomes of those that are taken out. Empty if no switch can be at fault.
pub(super) fn blame<'f, 'a>(
    files: &'f [WovenFile<'a>],
    errors: &[Diagnostic],
) -> BTreeMap<usize, Fate> {
    let spot = |place: &Place| {
        let file = files.iter().find(|it| it.copy.place == place.file)?;
        let offset = place.column.map(|it| file.line(place.line).start + it - 1);
        Some(Spot {
            file,
            line: place.line,
            offset,
        })
    };
    let errors = Vec::from_iter(errors.iter().map(|error| {
        (
            error,
            Vec::from_iter(error.place.iter().chain(&error.related).filter_map(spot)),
        )
    }));
    let in_originals = Vec::from_iter(
        errors
            .iter()
            .filter_map(|it| it.1.first())
            .filter(|it| it.arm().is_none()),
    );
    // The mutant in whose copy an error is, unless the original beside it has an error too.
    let arm_of = |spots: &[Spot<'f, 'a>]| {
        let (at, switch) = spots.iter().find_map(|it| Some((it, it.arm()?)))?;
        let is_beside = |it: &&Spot| std::ptr::eq(it.file, at.file) && it.is_in(&switch.whole);
        (!in_originals.iter().any(is_beside)).then_some(switch)
    };
    let (mut blamed, mut explained) = (BTreeMap::new(), HashSet::new());
    for (error, spots) in &errors {
        let own = error.place.as_ref().and_then(spot);
        if let Some((at, switch)) =
            own.and_then(|it| Some((it, unviable_switch(error, &it, arm_of(&spots[..1]))?)))
        {
            blamed.insert(switch.id, unviable(error));
            explained.insert(at.function());
        }
    }
    // An error may only follow from another in its function, and then it goes away with that one.
    let mut guessed = HashSet::new();
    for (error, spots) in &errors {
        let function = spots.first().map(Spot::function);
        let is_constant = says(error, &NEEDS_A_CONSTANT)
            && spots
                .first()
                .is_some_and(|it| !it.named_constants().is_empty());
        let (suspects, why) = match arm_of(spots).filter(|_| !is_constant) {
            _ if function.is_some_and(|it| explained.contains(&it)) => continue,
            Some(switch) => (vec![switch], Fallback::Rejected),
            None if function.is_some_and(|it| !guessed.insert(it)) => continue,
            None => suspects(files, error, spots),
        };
        for switch in suspects {
            blamed.entry(switch.id).or_insert(Fate::Rebuild(why));
        }
    }
    blamed
}

/// The mutant that would get this error without its switch too. The error is `at` a spot in `arm`.
fn unviable_switch<'f, 'a>(
    error: &Diagnostic,
    at: &Spot<'f, 'a>,
    arm: Option<&'f Switch<'a>>,
) -> Option<&'f Switch<'a>> {
    if says(error, &NOT_A_POINTER)
        && error.message.contains('*')
        && let [zero] = at.on_line(is_zero)[..]
    {
        return Some(zero).filter(|it| it.site.tokens.len() == 1);
    }
    arm.filter(|it| match it.candidate.edit.genre {
        Genre::ReturnValue => it.site.tokens == it.candidate.edit.tokens,
        Genre::BinaryOperator | Genre::UnaryOperator => says(error, &NO_SUCH_OPERATOR),
        _ => false,
    })
}

fn says(error: &Diagnostic, phrases: &[&str]) -> bool {
    phrases.iter().any(|it| error.message.contains(it))
}

fn unviable(error: &Diagnostic) -> Fate {
    Fate::Judged(Judgement::because(Verdict::Unviable, &error.message))
}

fn is_zero(switch: &Switch) -> bool {
    switch.candidate.edit.genre == Genre::Integer
        && switch
            .candidate
            .edit
            .replacement
            .before
            .trim_end_matches(char::is_alphabetic)
            == "1"
}

fn is_literal(switch: &Switch) -> bool {
    matches!(
        switch.candidate.edit.genre,
        Genre::Integer | Genre::Boolean | Genre::Constant
    )
}

/// The smallest likely set, for an error that lies in no copy.
fn suspects<'f, 'a>(
    files: &'f [WovenFile<'a>],
    error: &Diagnostic,
    spots: &[Spot<'f, 'a>],
) -> (Vec<&'f Switch<'a>>, Fallback) {
    if let Some(function) = &error.function {
        // A call that a constant condition used to remove.
        let is_in_it = |it: &&Switch| {
            it.candidate
                .function
                .as_ref()
                .is_some_and(|it| function.ends_with(&it.name) || function.is_empty())
        };
        let own = Vec::from_iter(files.iter().flat_map(|it| &it.switches).filter(is_in_it));
        let conditions = Vec::from_iter(
            own.iter()
                .copied()
                .filter(|it| it.site.form == Form::Condition),
        );
        return (
            if conditions.is_empty() {
                own
            } else {
                conditions
            },
            Fallback::Rejected,
        );
    }
    let needs_a_constant = says(error, &NEEDS_A_CONSTANT);
    type Guess<'f, 'a> = fn(&Spot<'f, 'a>) -> Vec<&'f Switch<'a>>;
    let guesses: [(Guess, Fallback, bool); 9] = [
        (Spot::named_constants, Fallback::Constant, needs_a_constant),
        (
            |it| it.on_line(is_zero),
            Fallback::Rejected,
            !needs_a_constant,
        ),
        (
            |it| it.in_function(|it| it.candidate.constant.is_some()),
            Fallback::Constant,
            needs_a_constant,
        ),
        (Spot::innermost, Fallback::Rejected, true),
        (|it| it.on_line(is_literal), Fallback::Rejected, true),
        (|it| it.on_line(|_| true), Fallback::Rejected, true),
        (
            |it| it.in_function(|it| it.site.form == Form::Statement && it.candidate.is_constexpr),
            Fallback::Constant,
            true,
        ),
        (|it| it.in_function(|_| true), Fallback::Rejected, true),
        (
            |it| it.file.switches.iter().collect(),
            Fallback::Disturbed,
            true,
        ),
    ];
    let tried = guesses
        .iter()
        .filter(|it| it.2)
        .flat_map(|&(guess, why, _)| spots.iter().map(move |it| (guess(it), why)));
    let mut found = tried.filter(|it| !it.0.is_empty());
    found.next().unwrap_or((Vec::new(), Fallback::Disturbed))
}

impl<'f, 'a> Spot<'f, 'a> {
    fn is_in(&self, bytes: &std::ops::Range<usize>) -> bool {
        self.offset.is_some_and(|it| bytes.contains(&it))
    }

    fn matching(&self, test: impl Fn(&Switch) -> bool) -> Vec<&'f Switch<'a>> {
        self.file.switches.iter().filter(|it| test(it)).collect()
    }

    fn arm(&self) -> Option<&'f Switch<'a>> {
        let switches = &self.file.switches;
        let after = switches.partition_point(|it| Some(it.arm.end) <= self.offset);
        switches.get(after).filter(|it| self.is_in(&it.arm))
    }

    /// The expression's switches, if the error is where their arms meet.
    fn innermost(&self) -> Vec<&'f Switch<'a>> {
        let last = self
            .matching(|it| self.is_in(&it.whole) && it.site.form != Form::Statement)
            .pop();
        last.map_or(Vec::new(), |last| {
            self.matching(|it| it.whole == last.whole)
        })
    }

    fn on_line(&self, test: fn(&Switch) -> bool) -> Vec<&'f Switch<'a>> {
        let line = self.file.line(self.line);
        self.matching(|it| it.whole.start < line.end && line.start < it.whole.end && test(it))
    }

    /// The file, and the first token of the innermost function. Outside functions, each line is apart.
    fn function(&self) -> (*const WovenFile<'a>, Result<usize, usize>) {
        let copy = self.file.copy;
        let around = copy
            .functions
            .iter()
            .filter(|it| copy.source.lines_of(&it.tokens).contains(&self.line));
        (
            self.file,
            around.map(|it| it.tokens.start).max().ok_or(self.line),
        )
    }

    fn in_function(&self, test: fn(&Switch) -> bool) -> Vec<&'f Switch<'a>> {
        let start = self.function().1.ok();
        self.matching(|it| {
            start.is_some()
                && it.candidate.function.as_ref().map(|it| it.tokens.start) == start
                && test(it)
        })
    }

    /// The switches in the values of the `const` variables that this line names.
    fn named_constants(&self) -> Vec<&'f Switch<'a>> {
        let tokens = self
            .file
            .copy
            .source
            .tokens
            .iter()
            .filter(|it| it.span.start.line == self.line);
        let names = Vec::from_iter(tokens.map(|it| &it.text));
        let mut constants = self.in_function(|_| true);
        constants.retain(|it| {
            it.candidate
                .constant
                .as_ref()
                .is_some_and(|it| names.contains(&it))
        });
        constants
    }
}
