//! The arms of `#if`, and which tokens a choice of them leaves.

use std::ops::Range;

use super::lexer::Source;
use super::preprocessed::Inclusion;

struct Arm {
    /// Between its directive and the next of its group.
    lines: Range<usize>,
    tokens: Range<usize>,
    /// `#if 0` is a comment, and often holds prose.
    is_comment: bool,
}

/// Each group runs from an `#if` to its `#endif`.
pub(crate) struct Arms {
    groups: Vec<Vec<Arm>>,
    tokens: usize,
}

impl Arms {
    pub fn of(source: &Source) -> Self {
        let (mut open, mut groups) = (Vec::<Vec<Arm>>::new(), Vec::new());
        for directive in &source.directives {
            let name = directive.name();
            let (starts, goes_on) = (name.starts_with("if"), name.starts_with("el"));
            if (goes_on || name == "endif")
                && let Some(arm) = open.last_mut().and_then(|group| group.last_mut())
            {
                (arm.lines.end, arm.tokens.end) = (*directive.lines.start(), directive.next);
            }
            open.extend(starts.then(Vec::new));
            groups.extend(open.pop_if(|_| name == "endif"));
            if let Some(group) = open.last_mut().filter(|_| starts || goes_on) {
                group.push(Arm {
                    lines: directive.lines.end() + 1..0,
                    tokens: directive.next..directive.next,
                    is_comment: directive.squeezed() == "if0",
                });
            }
        }
        let tokens = source.tokens.len();
        Self { groups, tokens }
    }

    /// For each token, whether the compiler read it.
    pub fn live(&self, inclusion: &Inclusion) -> Vec<bool> {
        let is_live = |arm: &Arm| inclusion.has_output_in(arm.lines.clone());
        self.choose(|group| group.iter().position(is_live))
    }

    /// As [`Self::live`], but with the `nth` arm of code that the compiler left out, wherever a group
    /// has so many.
    pub fn others(&self, inclusion: &Inclusion, nth: usize) -> Vec<bool> {
        let is_live = |arm: &Arm| inclusion.has_output_in(arm.lines.clone());
        let is_other = |arm: &Arm| !is_live(arm) && !arm.is_comment && !arm.tokens.is_empty();
        self.choose(|group| {
            let mut others = (0..group.len()).filter(|&it| is_other(&group[it]));
            others.nth(nth).or(group.iter().position(is_live))
        })
    }

    fn choose(&self, choice: impl Fn(&[Arm]) -> Option<usize>) -> Vec<bool> {
        let mut live = vec![true; self.tokens];
        for group in &self.groups {
            let chosen = choice(group);
            for (_, arm) in group.iter().enumerate().filter(|it| Some(it.0) != chosen) {
                live[arm.tokens.clone()].fill(false);
            }
        }
        live
    }
}
