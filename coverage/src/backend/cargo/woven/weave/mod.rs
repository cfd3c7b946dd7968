//! Puts many mutants into one tree, each behind a switch.
//!
//! Every mutant starts in the cheapest [`Form`] that should work. The compiler's errors then show
//! it to be unviable, or move it to the next form, until the tree builds.

mod blame;
mod constness;
mod items;
mod mentions;
mod render;
mod spread;
mod survey;

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use crate::backend::cargo::sandbox::Sandbox;
use crate::backend::cargo::syntax::SourceText;
use crate::error::At;
use crate::model::{Fallback, Genre, Mutant};
use crate::{Error, files};
use constness::ConstFns;
use items::{Function, Returns};
use mentions::Mentions;
pub(super) use render::MARKER;
use render::Rendered;
use spread::Guest;
use survey::{Spot, Switch};

/// How many bytes of copies of its body a function takes where a switch would nearly do, and
/// where nothing else does.
const COPIES_BY_CHOICE: usize = 64 << 10;
const COPIES_AT_MOST: usize = 512 << 10;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Form {
    /// Behind a switch round the code that it changes.
    Switch,
    /// An early `return` of the value that replaces the body.
    Value,
    /// An early `return` of a mutated copy of the whole body.
    Copy,
    /// A mutated twin of its constant or `const fn`, which only shows whether it compiles.
    Twin,
    /// A mutated twin of its constant, and twins of all that names it: see `spread`.
    Spread,
    /// A constant that keeps its value, or that nothing can name.
    Equivalent,
    /// The parser would refuse it.
    Malformed,
    /// With the compiler's error.
    Unviable(String),
    Out(Fallback),
}

/// One mutant in the weave.
pub(super) struct Strand<'a> {
    /// In the list.
    pub place: usize,
    pub mutant: &'a Mutant,
    pub form: Form,
    /// The site and the arm that turn it on.
    pub switch: Option<(u32, u32)>,
    /// The numbers after [`MARKER`] that the compiler sees if it builds the file, and this code.
    pub markers: [usize; 2],
    edit: Range<usize>,
    spot: Spot,
}

pub(super) struct File<'a> {
    pub path: PathBuf,
    pub strands: Vec<Strand<'a>>,
    /// Whether unused code is an error here.
    pub denies_unused: bool,
    /// The number of its first strand among all. Sites and markers are numbered after strands,
    /// so that a change to one file leaves the others as they were.
    first: usize,
    source: SourceText,
    functions: Vec<Function>,
    /// Bytes of copies, by function.
    copied: HashMap<usize, usize>,
    /// Read only if a mutated constant needs them.
    mentions: Mentions,
    has_mentions: bool,
    guests: Vec<Guest>,
    rendered: Rendered,
}

pub(super) struct Weave<'a> {
    pub files: Vec<File<'a>>,
    const_fns: ConstFns,
    /// The `const` keywords that are now blanked.
    blanked: HashMap<PathBuf, Vec<Range<usize>>>,
}

impl<'a> Weave<'a> {
    pub fn plan(sandbox: &Sandbox, list: &'a [Mutant], mutants: &[usize]) -> Result<Self, Error> {
        let mut by_name = BTreeMap::<&str, Vec<usize>>::new();
        for &place in mutants {
            by_name.entry(&list[place].file).or_default().push(place);
        }
        let mut by_path = BTreeMap::<PathBuf, Vec<usize>>::new();
        for (name, places) in by_name {
            by_path
                .entry(sandbox.copy.resolve(name)?)
                .or_default()
                .extend(places);
        }
        let mut weave = Self {
            files: Vec::new(),
            const_fns: ConstFns::default(),
            blanked: HashMap::new(),
        };
        let build_time = sandbox.build_time_packages();
        let mut first = 0;
        for (path, places) in by_path {
            let mut file = File::survey(path, first, list, &places)?;
            for index in 0..places.len() {
                let runs_in_build = build_time.contains(&*file.strands[index].mutant.package);
                file.strands[index].form = if runs_in_build {
                    Form::Out(Fallback::BuildTime)
                } else {
                    file.first_form(index)
                };
            }
            first += places.len();
            weave.files.push(file);
        }
        weave.spread_constants(sandbox)?;
        let has_guests = |file: &File| file.guests_in_const_fns().next().is_some();
        if weave.strands().any(|strand| strand.spot.in_const_fn)
            || weave.files.iter().any(has_guests)
        {
            for (path, text) in spread::read_sources(sandbox)? {
                if ["const fn", "const unsafe", "const extern"]
                    .iter()
                    .any(|words| text.contains(words))
                {
                    weave.const_fns.scan(&path, &text);
                }
            }
            weave.apply_pins();
        }
        Ok(weave)
    }

    pub fn strands(&self) -> impl Iterator<Item = &Strand<'a>> {
        self.files.iter().flat_map(|file| &file.strands)
    }

    /// Every file that now differs from the original.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files
            .iter()
            .map(|file| &file.path)
            .chain(self.blanked.keys())
    }

    /// Writes the files whose woven text has changed since the last call.
    pub fn write(&mut self) -> Result<(), Error> {
        self.dismiss_guests();
        let switched = self.files.iter().flat_map(|file| {
            let strands = file
                .strands
                .iter()
                .filter(|strand| strand.spot.in_const_fn && strand.runs());
            let guests = file.guests_in_const_fns().map(|(start, _)| start);
            let starts = strands.map(|strand| strand.edit.start).chain(guests);
            starts.map(|start| (&*file.path, start))
        });
        let keywords = self.const_fns.keywords(switched);
        let before = std::mem::replace(&mut self.blanked, keywords);
        for file in &mut self.files {
            let rendered = file.render(self.blanked.get(&file.path).map_or(&[], Vec::as_slice));
            if rendered.text != file.rendered.text {
                fs::write(&file.path, &rendered.text).at(&file.path)?;
            }
            file.rendered = rendered;
        }
        // Callers in files without mutants. Blanks keep every offset, so they can be undone.
        let others = before.keys().chain(self.blanked.keys());
        for path in others.filter(|path| self.files.iter().all(|file| file.path != **path)) {
            let old = files::read_text(path).at(path)?;
            let mut text = old.clone();
            for (keywords, word) in [(&before, "const"), (&self.blanked, render::BLANK)] {
                keywords
                    .get(path)
                    .into_iter()
                    .flatten()
                    .for_each(|keyword| text.replace_range(keyword.clone(), word));
            }
            if text != old {
                fs::write(path, text).at(path)?;
            }
        }
        Ok(())
    }

    fn apply_pins(&mut self) {
        let refused = self.files.iter().flat_map(|file| {
            let guests = file.guests_in_const_fns();
            guests.filter(|&(start, _)| self.const_fns.is_pinned(&file.path, start))
        });
        for (file, index) in Vec::from_iter(refused.filter_map(|(_, site)| self.host(site))) {
            self.files[file].strands[index].gather();
        }
        for file in &mut self.files {
            for strand in file
                .strands
                .iter_mut()
                .filter(|strand| strand.spot.in_const_fn && strand.runs())
            {
                if self.const_fns.is_pinned(&file.path, strand.edit.start) {
                    let has_twin = strand
                        .spot
                        .function
                        .is_some_and(|index| file.functions[index].constant.is_some());
                    strand.form = if has_twin {
                        Form::Twin
                    } else {
                        Form::Out(Fallback::Constant)
                    };
                }
            }
        }
    }
}

impl Strand<'_> {
    /// Whether the woven build can run it.
    pub fn runs(&self) -> bool {
        matches!(self.form, Form::Switch | Form::Value | Form::Copy)
    }

    /// Takes back [`Form::Spread`], and says whether it had that form.
    fn gather(&mut self) -> bool {
        let spread = self.form == Form::Spread;
        match self.spot.constant {
            Some(_) if spread => self.form = Form::Twin,
            None if spread => self.form = Form::Out(Fallback::Constant),
            _ => {}
        }
        spread
    }
}

impl<'a> File<'a> {
    fn survey(
        path: PathBuf,
        first: usize,
        list: &'a [Mutant],
        places: &[usize],
    ) -> Result<Self, Error> {
        let mut source = SourceText::read(&path)?;
        let survey = source
            .parse()
            .map(|syntax| survey::survey(&syntax))
            .unwrap_or_default();
        let mut markers = HashMap::from([(Vec::new(), 2 * first)]);
        let strand = |(index, &place): (usize, &usize)| {
            let mutant = &list[place];
            let edit = source.range(mutant.span).unwrap_or_default();
            let spot = survey
                .spots
                .get(&(mutant.genre, edit.start))
                .cloned()
                .unwrap_or_default();
            let marker = *markers
                .entry(spot.conditions.clone())
                .or_insert(2 * (first + index) + 1);
            Strand {
                place,
                mutant,
                form: Form::Out(Fallback::Syntax),
                switch: None,
                markers: [2 * first, marker],
                edit,
                spot,
            }
        };
        Ok(Self {
            strands: places.iter().enumerate().map(strand).collect(),
            path,
            denies_unused: false,
            first,
            source,
            functions: survey.functions,
            copied: HashMap::new(),
            mentions: Mentions::default(),
            has_mentions: false,
            guests: Vec::new(),
            rendered: Rendered::default(),
        })
    }

    fn first_form(&mut self, index: usize) -> Form {
        let Strand {
            mutant, edit, spot, ..
        } = &self.strands[index];
        let malformed = match &spot.switch {
            // `a as u8 < b`, or `a == b == c`. Only a comparison or a shift can do it.
            Some(Switch::Round { expression, .. })
                if mutant.genre == Genre::BinaryOperator
                    && mutant.replacement.contains(['<', '>', '=']) =>
            {
                syn::parse_str::<syn::Expr>(&self.source.mutated(
                    expression.clone(),
                    edit,
                    &mutant.replacement,
                ))
                .is_err()
            }
            _ => spot.in_let_chain,
        };
        if malformed {
            return Form::Malformed;
        }
        match spot.function.map(|function| &self.functions[function]) {
            Some(function)
                if mutant.genre == Genre::FnValue && function.returns == Returns::Opaque =>
            {
                Form::Out(Fallback::Syntax)
            }
            Some(_) if mutant.genre == Genre::FnValue => Form::Value,
            None if spot.compile_time && spot.constant.is_some() => Form::Twin,
            _ if spot.compile_time => self
                .copy(index, COPIES_AT_MOST)
                .unwrap_or(Form::Out(Fallback::Constant)),
            _ if spot.switch.is_none() => self
                .copy(index, COPIES_AT_MOST)
                .unwrap_or(Form::Out(Fallback::Syntax)),
            _ if spot.hides_errors => self.copy(index, COPIES_BY_CHOICE).unwrap_or(Form::Switch),
            _ => Form::Switch,
        }
    }

    /// [`Form::Copy`], if the strand's function can take another copy within `limit`.
    fn copy(&mut self, index: usize, limit: usize) -> Option<Form> {
        let function = self.strands[index].spot.function?;
        self.reserve_copy(function, limit).then_some(Form::Copy)
    }

    fn reserve_copy(&mut self, number: usize, limit: usize) -> bool {
        let function = &self.functions[number];
        let copied = self.copied.entry(number).or_default();
        let fits = function.copyable && *copied + function.body.len() <= limit;
        if fits {
            *copied += function.body.len();
        }
        fits
    }
}
