//! Writes the switches into a file. No line moves, so messages and `__LINE__` keep their numbers.
//!
//! | Form | With one mutant |
//! |---|---|
//! | Statement | `{if(ON){COPY}else{ORIGINAL}}` |
//! | Condition | `(ON?(COPY):(ORIGINAL)?1:0)` |
//! | Value | `(ON?(COPY):(ORIGINAL))` |

use std::cmp::Reverse;
use std::ops::Range;

use crate::backend::cmake::operators::{Candidate, Form, Site};
use crate::backend::cmake::survey::Compiled;

pub(super) struct Switch<'a> {
    pub id: usize,
    pub candidate: &'a Candidate,
    pub site: &'a Site,
    /// In the woven text: its test and its copy.
    pub arm: Range<usize>,
    /// And all of its site, with the original.
    pub whole: Range<usize>,
}

impl<'a> Switch<'a> {
    pub fn new(id: usize, candidate: &'a Candidate, site: &'a Site) -> Self {
        Self {
            id,
            candidate,
            site,
            arm: 0..0,
            whole: 0..0,
        }
    }

    /// Those with the same share a site, and outer sites sort first.
    fn place(&self) -> (usize, Reverse<usize>, Form) {
        (
            self.site.tokens.start,
            Reverse(self.site.tokens.end),
            self.site.form,
        )
    }

    fn write_arm(&mut self, text: &mut Vec<u8>) {
        let (start, site) = (text.len(), self.site);
        let test = if self.candidate.is_constexpr {
            "__ginproof_later"
        } else {
            "__ginproof"
        };
        let mut test = format!("{test}({})", self.id).into_bytes();
        if let Some(original) = &site.original {
            test.extend([b"&&__ginproof_same((", &*site.copy, b"),(", original, b"))"].concat());
        }
        text.extend(match site.form {
            Form::Statement => [b"if(", &*test, b"){", &site.copy, b"}else "].concat(),
            Form::Condition | Form::Value => [&*test, b"?(", &site.copy, b"):"].concat(),
        });
        self.arm = start..text.len();
    }
}

/// What stands before the arms, before the original, and after it.
fn brackets(form: Form) -> [&'static [u8]; 3] {
    match form {
        Form::Statement => [b"{", b"{", b"}}"],
        Form::Condition => [b"(", b"(", b")?1:0)"],
        Form::Value => [b"(", b"(", b"))"],
    }
}

pub(super) struct WovenFile<'a> {
    pub copy: &'a Compiled,
    pub switches: Vec<Switch<'a>>,
    pub text: Vec<u8>,
    line_starts: Vec<usize>,
}

impl<'a> WovenFile<'a> {
    pub fn new(copy: &'a Compiled, mut switches: Vec<Switch<'a>>) -> Self {
        switches.sort_by_key(Switch::place);
        Self {
            copy,
            switches,
            text: Vec::new(),
            line_starts: Vec::new(),
        }
    }

    /// The switches that start in another and end outside it, as when two builds read a macro differently.
    pub fn crossing(&self) -> Vec<usize> {
        let (mut ends, mut crossing) = (Vec::new(), Vec::new());
        for switch in &self.switches {
            let tokens = &switch.site.tokens;
            while ends.pop_if(|end| *end <= tokens.start).is_some() {}
            match ends.last() {
                Some(&end) if end < tokens.end => crossing.push(switch.id),
                _ => ends.push(tokens.end),
            }
        }
        crossing
    }

    /// Drops the switches that are not to be kept, and writes the text with the others.
    pub fn render(&mut self, keeps: impl Fn(usize) -> bool) {
        self.switches.retain(|it| keeps(it.id));
        let source = &self.copy.source;
        let (mut text, mut copied) = (Vec::new(), 0);
        let mut open = Vec::<&mut [Switch]>::new();
        let sites = self.switches.chunk_by_mut(|a, b| a.place() == b.place());
        for site in sites.map(Some).chain([None]) {
            let start = site.as_ref().map_or(source.bytes.len(), |it| {
                source.bytes_of(&it[0].site.tokens).start
            });
            while let Some(ended) =
                open.pop_if(|it| source.bytes_of(&it[0].site.tokens).end <= start)
            {
                let end = source.bytes_of(&ended[0].site.tokens).end;
                text.extend([&source.bytes[copied..end], brackets(ended[0].site.form)[2]].concat());
                copied = end;
                ended.iter_mut().for_each(|it| it.whole.end = text.len());
            }
            text.extend(&source.bytes[copied..start]);
            copied = start;
            if let Some(site) = site {
                let ([before, original, _], start) = (brackets(site[0].site.form), text.len());
                text.extend(before);
                for switch in site.iter_mut() {
                    switch.whole.start = start;
                    switch.write_arm(&mut text);
                }
                text.extend(original);
                open.push(site);
            }
        }
        let after_breaks = memchr::memchr_iter(b'\n', &text).map(|at| at + 1);
        self.line_starts = [0].into_iter().chain(after_breaks).collect();
        self.text = text;
    }

    /// The bytes of a line of the woven text.
    pub fn line(&self, number: usize) -> Range<usize> {
        let start = |line: usize| {
            self.line_starts
                .get(line)
                .copied()
                .unwrap_or(self.text.len())
        };
        start(number.saturating_sub(1))..start(number)
    }
}
