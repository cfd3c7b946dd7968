//! Names code by its tokens, so that the name outlasts moved lines, comments and formatters.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::{Range, RangeInclusive};
use std::rc::Rc;

use super::functions::Function;
use super::results::Results;
use crate::backend;
use crate::model::{Entry, EntryKind, Genre, Language, Mutant, Span, Token};

/// What a formatter adds and removes, besides blanks.
const LAYOUT: &str = ",;{}";
/// What ends a clause. A formatter may put braces after a closure's bar or an arm's arrow, so
/// those end it too.
const BOUNDS: [&str; 6] = [",", ";", "{", "}", "|", "=>"];
/// How many words on either side of a mutant name it.
const CONTEXT: usize = 10;
/// How many of its own words do.
const OWN: usize = 24;

/// `text` without what a formatter may change. Names are compared in this form.
pub(super) fn squeezed(text: &str) -> String {
    text.replace(|c: char| c.is_whitespace() || LAYOUT.contains(c), "")
}

/// What two entries share if they name the same finding, or twins of it in one function.
pub(super) fn key(entry: &Entry) -> (String, EntryKind, [String; 3]) {
    let texts = [&entry.function, &entry.change, &entry.code].map(|it| squeezed(it));
    (entry.file.clone(), entry.id, texts)
}

/// The source of a run. A file is split into tokens when it is first needed.
pub(super) struct Spellings<'a> {
    language: Language,
    sources: BTreeMap<&'a str, &'a str>,
    /// By their file and their squeezed name.
    functions: HashMap<(&'a str, String), Vec<&'a Function>>,
    files: RefCell<HashMap<String, Rc<Code>>>,
}

impl<'a> Spellings<'a> {
    pub fn new(
        language: Language,
        sources: impl Iterator<Item = (&'a String, &'a String)>,
        functions: &'a [Function],
    ) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for function in functions {
            let name = (&*function.file, squeezed(&function.name));
            by_name.entry(name).or_default().push(function);
        }
        Self {
            language,
            sources: sources.map(|(path, text)| (&**path, &**text)).collect(),
            functions: by_name,
            files: RefCell::default(),
        }
    }

    pub fn of(results: &'a Results) -> Self {
        Self::new(results.language, results.sources.iter(), &results.functions)
    }

    pub fn file(&self, path: &str) -> Rc<Code> {
        let read = || {
            let text = self.sources.get(path).unwrap_or(&"");
            Rc::new(Code::new(backend::for_language(self.language).tokens(text)))
        };
        (self.files.borrow_mut().entry(path.into()))
            .or_insert_with(read)
            .clone()
    }

    /// The entry that `mutant` has if it survives.
    pub fn entry(&self, mutant: &Mutant) -> Entry {
        let function = mutant.function.as_ref().map_or("", |it| &it.function_name);
        let mut entry = Entry::new(EntryKind::MutantSurvived, &mutant.file, function);
        entry.change = mutant.change().into();
        let (before, count) = if mutant.genre == Genre::FnValue {
            // The mutant is the same whatever the body that it replaces.
            let namesakes = Vec::from_iter(self.namesakes(mutant));
            let before = (namesakes.iter()).filter(|it| it.last < mutant.span.start.line);
            (before.count(), namesakes.len())
        } else {
            let file = self.file(&mutant.file);
            let own = file.words_in(mutant.span);
            entry.code = file.in_clause(own.clone());
            let (mut twins, code) = (self.lookalikes(mutant), squeezed(&entry.code));
            twins.retain(|it| it.1 == code);
            let before = twins.iter().filter(|it| it.0 < own.start);
            (before.count(), twins.len())
        };
        if count > 1 {
            entry.place = format!("{} of {count}", before + 1);
        }
        entry
    }

    /// Each place in the mutant's function that has the words which it changes: the index of the
    /// first word, and the squeezed clause.
    pub fn lookalikes(&self, mutant: &Mutant) -> Vec<(usize, String)> {
        let file = self.file(&mutant.file);
        let own = file.words_in(mutant.span);
        let mut ranges = Vec::from_iter(self.namesakes(mutant).map(|it| it.first..=it.last));
        ranges.push(match &mutant.function {
            Some(function) => function.span.start.line..=function.span.end.line,
            None => 1..=usize::MAX - 1,
        });
        let words = |it: &RangeInclusive<usize>| {
            file.words_on(*it.start()).start..file.words_on(*it.end()).end
        };
        let starts = BTreeSet::from_iter(ranges.iter().flat_map(words)).into_iter();
        let starts =
            starts.filter(|&start| file.words[start..].starts_with(&file.words[own.clone()]));
        let clause = |start| (start, squeezed(&file.in_clause(start..start + own.len())));
        starts.map(clause).collect()
    }

    /// Functions can share a name, under different conditions.
    fn namesakes<'s>(&'s self, mutant: &'s Mutant) -> impl Iterator<Item = &'s Function> {
        let name =
            (mutant.function.as_ref()).map(|it| (&*mutant.file, squeezed(&it.function_name)));
        name.and_then(|it| self.functions.get(&it))
            .into_iter()
            .flatten()
            .copied()
    }
}

/// The tokens of one file. Its words are the tokens that no formatter adds or removes.
pub(super) struct Code {
    tokens: Vec<Token>,
    /// For each token, the bracket that is open there.
    openers: Vec<Option<usize>>,
    /// Squeezed.
    words: Vec<String>,
    token_of_word: Vec<usize>,
}

impl Code {
    fn new(mut tokens: Vec<Token>) -> Self {
        // The comma that a formatter leaves after the last generic argument bounds no clause.
        tokens.dedup_by(|next, token| {
            let is_trailing = token.text == "," && next.text == ">";
            if is_trailing {
                std::mem::swap(next, token);
            }
            is_trailing
        });
        let (mut open, mut openers) = (Vec::new(), Vec::new());
        for (index, token) in tokens.iter().enumerate() {
            openers.push(open.last().copied());
            match &*token.text {
                "(" | "[" | "{" => open.push(index),
                ")" | "]" | "}" => drop(open.pop()),
                _ => {}
            }
        }
        let words = tokens.iter().map(|it| squeezed(&it.text)).zip(0..);
        let (words, token_of_word) = words.filter(|it| !it.0.is_empty()).unzip();
        Self {
            tokens,
            openers,
            words,
            token_of_word,
        }
    }

    pub fn line_of(&self, word: usize) -> usize {
        self.tokens[self.token_of_word[word]].span.start.line
    }

    /// The words that start on `line`. If there are none, the range is empty and lies after the
    /// words of earlier lines.
    pub fn words_on(&self, line: usize) -> Range<usize> {
        let words = &self.token_of_word;
        let before = |line| words.partition_point(|&it| self.tokens[it].span.start.line < line);
        before(line)..before(line + 1)
    }

    fn words_in(&self, span: Span) -> Range<usize> {
        let words = &self.token_of_word;
        let start = words.partition_point(|&it| self.tokens[it].span.end <= span.start);
        let end = words.partition_point(|&it| self.tokens[it].span.start < span.end);
        start..end.max(start)
    }

    /// The `lines` as one, without their comments and indentation.
    pub fn text_of(&self, lines: RangeInclusive<usize>) -> String {
        let before = |line| (self.tokens).partition_point(|it| it.span.start.line < line);
        self.text(before(*lines.start())..before(lines.end() + 1))
    }

    /// The ranges of words that spell `code`, however it is laid out.
    pub fn occurrences(&self, code: &str) -> Vec<Range<usize>> {
        let code = squeezed(code);
        let from = |start: usize| {
            let (mut rest, mut end) = (&*code, start);
            while !rest.is_empty() {
                rest = rest.strip_prefix(self.words.get(end)?)?;
                end += 1;
            }
            (end > start).then_some(start..end)
        };
        (0..self.words.len()).filter_map(from).collect()
    }

    /// Whether the file still has the function and the changed words of a survivor's `entry`.
    pub fn may_hold(&self, entry: &Entry) -> bool {
        let name = entry.function.rsplit("::").next().unwrap_or_default();
        let all = self.words.concat();
        let has = |code: &str| {
            let code = squeezed(code).replace(['«', '»'], "");
            code.split('…').all(|part| all.contains(part))
        };
        // The call around a clause is spelt without its other arguments.
        let argument = || entry.code.split_once('(')?.1.strip_suffix(')');
        has(name) && (has(&entry.code) || argument().is_some_and(has))
    }

    /// `push(a «+» 1)`: the `words`, marked off in their clause, and the call that the clause is
    /// an argument of.
    fn in_clause(&self, words: Range<usize>) -> String {
        let own = &self.token_of_word[words];
        let (Some(&start), Some(&last)) = (own.first(), own.last()) else {
            return String::new();
        };
        let (end, all) = (last + 1, self.tokens.len());
        let before = start - self.reach((0..start).rev(), [")", "]"], ["(", "["]);
        let after = end + self.reach(end..all, ["(", "["], [")", "]"]);
        let own = match own.get(OWN) {
            Some(&cut) => self.text(start..cut) + " …",
            None => self.text(start..end),
        };
        let gap = |at: usize, is_inside: bool| if is_inside { self.gap(at) } else { "" };
        let head = self.text(before..start) + gap(start, before < start);
        let tail = gap(end, end < after).to_owned() + &self.text(end..after);
        let clause = format!("{head}«{own}»{tail}");
        match self.callee(before) {
            Some(name) => format!("{name}({clause})"),
            None => clause,
        }
    }

    /// How many of the tokens at `indices` belong to the clause.
    fn reach(
        &self,
        indices: impl Iterator<Item = usize>,
        enter: [&str; 2],
        leave: [&str; 2],
    ) -> usize {
        let (mut depth, mut words) = (0, 0);
        let belongs = |text: &&str| {
            let ends = depth == 0 && (BOUNDS.contains(text) || leave.contains(text));
            let is_near = words < CONTEXT;
            depth += i32::from(enter.contains(text)) - i32::from(leave.contains(text));
            words += usize::from(!LAYOUT.contains(text));
            is_near && !ends
        };
        let texts = indices.map(|index| &*self.tokens[index].text);
        texts.take_while(belongs).count()
    }

    /// The name of the call that has an argument which starts at the token `start`.
    fn callee(&self, start: usize) -> Option<&str> {
        let opener = self.openers[start].filter(|&it| self.tokens[it].text == "(")?;
        // A long clause is cut, perhaps just after a comma that a formatter has added.
        let is_argument = self.tokens[start].text != ")"
            && (start == opener + 1 || self.tokens[start - 1].text == ",");
        let name = self.tokens[..opener].iter().rfind(|it| it.text != "!")?;
        (is_argument && name.text.starts_with(char::is_alphabetic)).then_some(&name.text)
    }

    fn text(&self, tokens: Range<usize>) -> String {
        let first = tokens.start;
        let gap = |index| if index > first { self.gap(index) } else { "" };
        String::from_iter(tokens.flat_map(|index| [gap(index), &self.tokens[index].text]))
    }

    /// What stands before the token at `index`.
    fn gap(&self, index: usize) -> &'static str {
        match self.tokens[index - 1].span.end == self.tokens[index].span.start {
            true => "",
            false => " ",
        }
    }
}
