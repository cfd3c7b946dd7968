//! The list of mutants, at the places and in the words of the user's own files.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::operators::{Candidate, Phrase};
use super::survey::{Compiled, Survey, UnitFile};
use crate::engine::verdicts::Judgement;
use crate::model::{DEVICE_CODE, Function, Mutant, Operator, Position, Verdict};

/// How many characters of code a name shows.
const NAMED_CODE: usize = 60;
/// Lines of context on each side of a diff.
const CONTEXT: usize = 3;

pub(super) struct Listed<'a> {
    pub mutant: Mutant,
    pub operator: Operator,
    /// Its edit in each file that is compiled for its own, if that runs on the host.
    pub edits: Vec<(&'a Compiled, &'a Candidate)>,
    /// Its verdict, if there is no such edit.
    absent: Judgement,
}

impl Listed<'_> {
    pub fn known_verdict(&self) -> Option<Judgement> {
        self.edits.is_empty().then(|| self.absent.clone())
    }
}

/// Every mutant of every unit.
pub(super) struct List<'a> {
    pub all: Vec<Listed<'a>>,
    places: HashMap<(String, Position), usize>,
}

impl<'a> List<'a> {
    pub fn of(survey: &'a Survey) -> Self {
        let mut all = Vec::from_iter(survey.files.iter().flat_map(of_file));
        all.sort_by(|a, b| a.mutant.package.cmp(&b.mutant.package));
        let places = all
            .iter()
            .enumerate()
            .map(|(index, it)| (identity(&it.mutant), index));
        Self {
            places: places.collect(),
            all,
        }
    }

    pub fn get(&self, mutant: &Mutant) -> &Listed<'a> {
        &self.all[self.places[&identity(mutant)]]
    }
}

fn identity(mutant: &Mutant) -> (String, Position) {
    (mutant.key(), mutant.span.end)
}

fn of_file(file: &UnitFile) -> Vec<Listed<'_>> {
    let (text, mut all) = (file.text(), BTreeMap::new());
    let lines = Vec::from_iter(text.lines());
    for copy in &file.copies {
        for (candidate, is_read) in copy.candidates() {
            // What only the generator wrote is not the user's code.
            let Some(mutant) = mutant(file, copy, candidate, &lines) else {
                continue;
            };
            let absent = match () {
                () if candidate.is_device => Judgement::because(Verdict::NotBuilt, DEVICE_CODE),
                () if copy.objects.is_empty() => Judgement {
                    reached_by: Some(Vec::new()),
                    ..Judgement::because(Verdict::Missed, "the tests don't build this file")
                },
                () => Judgement::plain(Verdict::NotBuilt),
            };
            let listed = all
                .entry((mutant.span.start, identity(&mutant)))
                .or_insert(Listed {
                    mutant,
                    operator: candidate.edit.operator,
                    edits: Vec::new(),
                    absent,
                });
            // A generator may repeat a line, and one file takes one edit.
            let is_new = listed.edits.iter().all(|it| it.0.place != copy.place);
            if *is_read && is_new && !candidate.is_device && !copy.objects.is_empty() {
                listed.edits.push((copy, candidate));
            }
        }
    }
    all.into_values().collect()
}

fn mutant(
    file: &UnitFile,
    copy: &Compiled,
    candidate: &Candidate,
    lines: &[&str],
) -> Option<Mutant> {
    let (edit, source) = (&candidate.edit, &file.source);
    let spelt = |phrase: &Phrase, most: usize| {
        let code = |tokens: Range<usize>| {
            let tokens = copy.origin(&tokens)?;
            let bytes = (source.one_line(tokens.clone()))
                .unwrap_or_else(|| source.bytes[source.bytes_of(&tokens)].into());
            let mut code = String::from_utf8_lossy(&bytes).replace(char::is_control, " ");
            if let Some((cut, _)) = code.char_indices().nth(most) {
                code.replace_range(cut.., "...");
            }
            Some(code.into_bytes())
        };
        Some(String::from_utf8_lossy(&phrase.spelt(code)?).into_owned())
    };
    let function = candidate.function.as_ref().and_then(|it| {
        Some(Function {
            function_name: it.name.clone(),
            return_type: String::new(),
            span: source.span_of(&copy.origin(&it.tokens)?),
        })
    });
    let inside = function
        .as_ref()
        .map_or(String::new(), |it| format!(" in {}", it.function_name));
    let mut mutant = Mutant {
        name: String::new(),
        package: file.unit.clone(),
        file: file.path.clone(),
        function,
        span: source.span_of(&copy.origin(&edit.tokens)?),
        replacement: spelt(&edit.replacement, usize::MAX)?,
        genre: edit.genre,
        diff: String::new(),
    };
    mutant.name = format!(
        "{} {}{inside}",
        mutant.place(),
        spelt(&edit.change, NAMED_CODE)?
    );
    mutant.diff = diff(lines, &mutant);
    Some(mutant)
}

fn diff(lines: &[&str], mutant: &Mutant) -> String {
    let (start, end) = (mutant.span.start, mutant.span.end);
    let part = |from: usize, to: usize| &lines[from.min(lines.len())..to.min(lines.len())];
    let old = part(start.line - 1, end.line);
    let head = old
        .first()
        .into_iter()
        .flat_map(|it| it.chars().take(start.column - 1));
    let tail = old
        .last()
        .into_iter()
        .flat_map(|it| it.chars().skip(end.column - 1));
    let new = String::from_iter(head.chain(mutant.replacement.chars()).chain(tail));
    let top = (start.line - 1).saturating_sub(CONTEXT);
    let (before, after) = (
        part(top, start.line - 1),
        part(end.line, end.line + CONTEXT),
    );
    let (context, first) = (before.len() + after.len(), top + 1);
    let heading = format!(
        "--- {}\n+++ {}\n@@ -{first},{} +{first},{} @@\n",
        mutant.file,
        mutant.change(),
        context + old.len(),
        context + 1
    );
    let parts = [(' ', before), ('-', old), ('+', &[&*new]), (' ', after)];
    let marked = parts
        .iter()
        .flat_map(|(mark, lines)| lines.iter().map(move |it| format!("{mark}{it}\n")));
    heading + &String::from_iter(marked)
}
