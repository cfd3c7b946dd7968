//! A file that the compiler reads for a unit, with what all its readings show together.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::alignment;
use crate::backend::cmake::build::{Edited, ObjectId};
use crate::backend::cmake::operators::{
    self, Candidate, Form, Found, Function, Phrase, Site, Surroundings,
};
use crate::backend::cmake::syntax::{self, Arms, Inclusion, Preprocessed, Source, Tree};
use crate::engine::mutation::hash;
use crate::model::Fallback;

pub(crate) struct Compiled {
    /// From the copy's home.
    pub place: PathBuf,
    pub source: Source,
    /// The objects that it goes into. There is none if nothing builds it.
    pub objects: BTreeSet<ObjectId>,
    /// For each token, whether any compile reads it.
    pub live: Vec<bool>,
    pub functions: Vec<Rc<Function>>,
    pub statements: BTreeSet<usize>,
    pub decisions: Vec<Range<usize>>,
    pub unparsed: Vec<Range<usize>>,
    /// By their tokens and replacement. Each with whether a compile reads it.
    candidates: BTreeMap<(usize, usize, Phrase), (Candidate, bool)>,
    declaring: BTreeSet<usize>,
    /// As it is on disk.
    bytes: Vec<u8>,
    is_generated: bool,
    /// For each token, the original's. `None` if the two files are the same.
    origins: Option<Vec<Option<usize>>>,
    arms: Arms,
    /// The hashes of the readings so far.
    readings: HashSet<u64>,
}

impl Compiled {
    pub(super) fn new(
        place: &Path,
        bytes: Vec<u8>,
        source: Source,
        original: &Source,
        is_generated: bool,
    ) -> Self {
        Self {
            place: place.into(),
            objects: BTreeSet::new(),
            live: vec![false; source.tokens.len()],
            functions: Vec::new(),
            statements: BTreeSet::new(),
            decisions: Vec::new(),
            unparsed: Vec::new(),
            candidates: BTreeMap::new(),
            declaring: BTreeSet::new(),
            bytes,
            is_generated,
            origins: (source.bytes != original.bytes)
                .then(|| alignment::origins(&source.tokens, &original.tokens)),
            arms: Arms::of(&source),
            readings: HashSet::new(),
            source,
        }
    }

    /// Adds one reading. Most are like an earlier one, and are not parsed again.
    pub(super) fn read(
        &mut self,
        output: &Preprocessed,
        inclusion: &Inclusion,
        is_cpp: bool,
        around: Surroundings,
    ) {
        // Its markers name other lines than its own, so its live arms are not known.
        if let Some(directive) = self.source.directives.iter().find(|it| it.name() == "line") {
            let token = directive.next.min(self.live.len().saturating_sub(1));
            self.unparsed
                .extend((!self.live.is_empty()).then_some(token..token + 1));
        }
        let live = match self.objects.is_empty() {
            true => self.arms.others(inclusion, 0),
            false => self.arms.live(inclusion),
        };
        let Some(found) = self.parse(&live, output, inclusion, is_cpp, around) else {
            return;
        };
        self.live
            .iter_mut()
            .zip(&live)
            .for_each(|(any, this)| *any |= this);
        self.add(found);
        // The mutants of the other arms are counted, and listed as not built.
        for nth in 0.. {
            let others = self.arms.others(inclusion, nth);
            if others
                .iter()
                .zip(&live)
                .all(|(other, live)| !other || *live)
            {
                break;
            }
            let Some(found) = self.parse(&others, output, inclusion, is_cpp, around) else {
                continue;
            };
            self.readings.remove(&found.1);
            for candidate in found
                .0
                .candidates
                .into_iter()
                .filter(|it| !live[it.edit.tokens.start])
            {
                self.candidates
                    .entry(key(&candidate))
                    .or_insert((candidate, false));
            }
        }
    }

    /// `None` if an earlier reading had the same tokens.
    fn parse(
        &mut self,
        live: &[bool],
        output: &Preprocessed,
        inclusion: &Inclusion,
        is_cpp: bool,
        around: Surroundings,
    ) -> Option<(Found, u64)> {
        let meaning = |name: &str, line| output.macro_at(name, inclusion, line);
        let is_quiet = |name: &str, has_string| around.names.is_quiet_macro(name, has_string);
        let pieces = syntax::expand(&self.source, live, &meaning, &is_quiet);
        let reading = hash((&pieces, is_cpp));
        self.readings.insert(reading).then(|| {
            let tree = Tree::parse(syntax::simplify(&pieces, is_cpp), is_cpp);
            (operators::find(&self.source, live, &tree, around), reading)
        })
    }

    fn add(&mut self, (found, _): (Found, u64)) {
        let known = HashSet::<_>::from_iter(
            self.functions
                .iter()
                .map(|it| (it.tokens.clone(), it.name.clone())),
        );
        self.functions.extend(
            found
                .functions
                .into_iter()
                .filter(|it| !known.contains(&(it.tokens.clone(), it.name.clone()))),
        );
        self.statements.extend(found.statements);
        self.decisions.extend(found.decisions);
        self.declaring.extend(found.declaring);
        self.unparsed.extend(found.unparsed);
        for new in found.candidates {
            match self.candidates.get_mut(&key(&new)) {
                Some((old, true)) => {
                    // One switch has to serve every build.
                    let shape = |it: &Candidate| {
                        it.site
                            .as_ref()
                            .ok()
                            .map(|it| (it.tokens.clone(), it.form, it.copy.clone()))
                    };
                    if shape(old) != shape(&new) {
                        old.site = Err(Fallback::Syntax);
                    }
                    old.is_constexpr |= new.is_constexpr;
                    old.is_device &= new.is_device;
                }
                _ => drop(self.candidates.insert(key(&new), (new, true))),
            }
        }
    }

    /// In the order of the text, each with whether a compile reads it.
    pub fn candidates(&self) -> impl Iterator<Item = &(Candidate, bool)> {
        self.candidates.values()
    }

    pub fn site<'a>(&self, candidate: &'a Candidate) -> Result<&'a Site, Fallback> {
        match &candidate.site {
            // In another build, this macro declares what its braces would end too early.
            Ok(site)
                if site.form == Form::Statement && self.declaring.contains(&site.tokens.start) =>
            {
                Err(Fallback::Syntax)
            }
            site => site.as_ref().map_err(|why| *why),
        }
    }

    pub fn edited(&self, bytes: Vec<u8>) -> Edited<'_> {
        Edited {
            place: &self.place,
            bytes,
            original: &self.bytes,
            is_generated: self.is_generated,
        }
    }

    /// The original's tokens for these. `None` if the generator wrote them all.
    pub fn origin(&self, tokens: &Range<usize>) -> Option<Range<usize>> {
        let Some(origins) = &self.origins else {
            return Some(tokens.clone());
        };
        let known = || origins[tokens.clone()].iter().flatten();
        Some(*known().next()?..known().next_back()? + 1)
    }

    pub fn lines_in(
        &self,
        original: &Source,
        tokens: &Range<usize>,
    ) -> Option<RangeInclusive<usize>> {
        Some(original.lines_of(&self.origin(tokens)?))
    }
}

fn key(candidate: &Candidate) -> (usize, usize, Phrase) {
    let edit = &candidate.edit;
    (edit.tokens.start, edit.tokens.end, edit.replacement.clone())
}
