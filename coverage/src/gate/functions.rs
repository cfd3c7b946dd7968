//! Which functions the tests run, and which of them the gate can say little about.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::results::Results;
use crate::model::{FileLines, SourceFile};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Function {
    pub file: String,
    pub unit: String,
    pub name: String,
    /// The line of its signature.
    pub first: usize,
    pub last: usize,
    pub state: State,
    /// Under a change, whether its state is none of the change's doing.
    pub is_old: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    /// No lines were measured, a test failed, or this build lacks the function.
    Unknown,
    Run,
    NotRun,
    /// The line counts can't tell.
    Uncounted,
    /// Comments skip all its lines, or the settings allow that it doesn't run.
    Skipped,
}

impl Function {
    pub fn all_in(source: &SourceFile) -> impl Iterator<Item = Self> {
        source.functions.iter().map(|it| Self {
            file: source.path.clone(),
            unit: source.unit.clone(),
            name: it.name.clone(),
            first: *it.lines.start(),
            last: *it.lines.end(),
            state: State::Unknown,
            is_old: false,
        })
    }

    pub fn has_line(&self, line: usize) -> bool {
        (self.first..=self.last).contains(&line)
    }

    fn encloses(&self, other: &Self) -> bool {
        self.has_line(other.first)
            && self.has_line(other.last)
            && (self.first, self.last) != (other.first, other.last)
    }

    /// `src/lib.rs:3: add`
    pub fn label(&self) -> String {
        format!("{}:{}: {}", self.file, self.first, self.name)
    }
}

/// Gives the functions of `file` their states, by its counts before comments skip any line.
pub(super) fn judge(all: &mut [Function], file: &FileLines, is_skipped: impl Fn(usize) -> bool) {
    let own = Vec::from_iter((0..all.len()).filter(|&it| all[it].file == file.path));
    for &index in &own {
        let function = &all[index];
        // A line's count is the highest of any function on it.
        let others = own.iter().filter(|&&it| it != index).map(|&it| &all[it]);
        let others = Vec::from_iter(others.filter(|it| !it.encloses(function)));
        let is_shared = |line: usize| others.iter().any(|it| it.has_line(line));
        let counts = file.hits.range(function.first..=function.last);
        let (shared, alone): (Vec<_>, Vec<_>) = counts.partition(|it| is_shared(*it.0));
        let counts = if alone.is_empty() { &shared } else { &alone };
        let has_run = counts.iter().any(|it| *it.1 > 0);
        all[index].state = match has_run {
            _ if file.not_built.contains(&function.first) => State::Unknown,
            _ if counts.is_empty() || file.uncounted.contains(&function.first) => State::Uncounted,
            true if alone.is_empty() => State::Uncounted,
            true => State::Run,
            false if counts.iter().all(|it| is_skipped(*it.0)) => State::Skipped,
            false => State::NotRun,
        };
    }
}

impl Results {
    /// Under a change, only those that it brought.
    pub(crate) fn functions_that_are(&self, state: State) -> impl Iterator<Item = &Function> {
        (self.functions.iter()).filter(move |it| it.state == state && !it.is_old)
    }

    /// A function with a caught mutant has run, although no line shows it: in the compiler, perhaps.
    pub(super) fn credit_kills(&mut self) {
        if self.functions_that_are(State::NotRun).next().is_none() {
            return;
        }
        let kills = self.outcomes().iter().filter(|it| it.verdict.is_kill());
        let place = |file: &str, name: &str, last| {
            (
                file.to_owned(),
                name.rsplit("::").next().map(String::from),
                last,
            )
        };
        let functions =
            kills.filter_map(|it| Some((&it.mutant.file, it.mutant.function.as_ref()?)));
        let killed: HashSet<_> = functions
            .map(|(file, it)| place(file, &it.function_name, it.span.end.line))
            .collect();
        for function in &mut self.functions {
            if function.state == State::NotRun
                && killed.contains(&place(&function.file, &function.name, function.last))
            {
                function.state = State::Uncounted;
            }
        }
    }

    /// The index of the innermost function around a line.
    pub(super) fn function_at(&self, file: &str, line: usize) -> Option<usize> {
        let around = self.functions.iter().enumerate();
        let around = around.filter(|(_, it)| it.has_line(line) && it.file == file);
        Some(around.min_by_key(|(_, it)| it.last - it.first)?.0)
    }

    /// The functions with lines in which no mutant was put to the tests.
    pub(crate) fn unmutated_functions(&self) -> Vec<&Function> {
        let Some(run) = self.mutation.as_ref().filter(|_| self.tried_all_it_lists()) else {
            return Vec::new();
        };
        let all = run.outcomes.iter().chain(&run.old_survivors);
        let tested = all.filter(|it| it.verdict.was_tested());
        let tested: HashSet<_> = tested
            .map(|it| (&*it.mutant.file, it.mutant.span.start.line))
            .collect();
        let is_bare = |(index, function): &(usize, &Function)| {
            let (file, mut skips) = (&*function.file, self.skips.iter());
            let is_own = |line| tested.contains(&(file, line)) && self.is_in(*index, line);
            matches!(function.state, State::Run | State::NotRun)
                && !function.is_old
                && !(function.first..=function.last).any(is_own)
                && !skips.any(|it| it.file == file && it.comment.covers_line(function.first))
        };
        let bare = self.functions.iter().enumerate().filter(is_bare);
        bare.map(|it| it.1).collect()
    }

    /// Whether no function inside the one at `index` has `line`.
    fn is_in(&self, index: usize, line: usize) -> bool {
        let function = &self.functions[index];
        let inner = self.function_at(&function.file, line);
        inner.is_none_or(|it| !function.encloses(&self.functions[it]))
    }
}
