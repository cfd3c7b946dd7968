//! Puts many mutants into one tree, each behind a switch.
//!
//! Every mutant starts in the cheapest [`Form`] that should work. The compiler's errors then show
//! it to be unviable, or move it to the next form, until the tree builds.

mod blame;
mod constness;
mod items;
mod mentions;
mod propagate;
mod render;
mod spot;
mod survey;

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::LazyLock;

use regex::Regex;

use crate::backend::cargo::sandbox::{Sandbox, TestScope};
use crate::backend::cargo::syntax::SourceText;
use crate::error::At;
use crate::model::{Fallback, Genre, Mutant};
use crate::{Error, files};
use constness::ConstFns;
use items::{Function, Returns};
use mentions::Mentions;
use propagate::{ConstClone, Texts};
pub(super) use render::MARKER;
use render::Rendered;
use spot::{Operands, Spot, Switch};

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
    /// A mutated second declaration of its constant or `const fn`, which nothing uses. It only
    /// shows whether the mutant compiles.
    ShadowConst,
    /// A mutated clone of its constant, and clones of all that names it: see `propagate`.
    PropagatedConst,
    /// A constant expression that keeps its value, or a constant that nothing can name.
    Equivalent,
    /// The parser would refuse it.
    Malformed,
    /// With the compiler's error.
    Unviable(String),
    /// It is left to the rebuild engine.
    Rebuild(Fallback),
}

/// One mutant in the weave.
pub(super) struct WovenMutant<'a> {
    /// In the list.
    pub place: usize,
    pub mutant: &'a Mutant,
    pub form: Form,
    /// The site and the arm that turn it on.
    pub switch: Option<(u32, u32)>,

    /// The numbers after [`MARKER`] that the compiler sees if it builds the file, and this code.
    pub markers: [usize; 2],
    edit: Range<usize>,
    /// False once its clones have failed.
    may_propagate: bool,
    spot: Spot,
}

pub(super) struct File<'a> {
    pub path: PathBuf,
    pub mutants: Vec<WovenMutant<'a>>,
    /// Whether unused code is an error here.
    pub denies_unused: bool,
    /// The number of its first mutant among all. Sites and markers are numbered after mutants,
    /// so that a change to one file leaves the others as they were.
    first: usize,
    source: SourceText,
    functions: Vec<Function>,
    /// Bytes of copies, by function.
    copied: HashMap<usize, usize>,
    /// Bytes of clones, by function.
    cloned: HashMap<usize, usize>,
    /// Read only if a mutated constant needs them.
    mentions: Mentions,
    has_mentions: bool,
    clones: Vec<ConstClone>,
    rendered: Rendered,
}

pub(super) struct Weave<'a> {
    pub files: Vec<File<'a>>,
    sandbox: &'a Sandbox<'a>,
    /// The workspace's files before the weave. Read only if a mutant needs them.
    texts: Rc<Texts>,
    const_fns: ConstFns,
    /// The `const` keywords that are now blanked.
    blanked: HashMap<PathBuf, Vec<Range<usize>>>,
}

impl<'a> Weave<'a> {
    pub fn plan(
        sandbox: &'a Sandbox,
        scope: &TestScope,
        list: &'a [Mutant],
        mutants: &[usize],
    ) -> Result<Self, Error> {
        let mut by_path = BTreeMap::<PathBuf, Vec<usize>>::new();
        for &place in mutants {
            let path = sandbox.copy.resolve(&list[place].file)?;
            by_path.entry(path).or_default().push(place);
        }
        let mut weave = Self {
            files: Vec::new(),
            sandbox,
            texts: Rc::default(),
            const_fns: ConstFns::default(),
            blanked: HashMap::new(),
        };
        let build_time = sandbox.build_time_packages();
        let mut first = 0;
        for (path, places) in by_path {
            let source = SourceText::read(&path)?;
            let mut file = File::survey(path, source, first, list, &places);
            for index in 0..places.len() {
                let runs_in_build = build_time.contains(&*file.mutants[index].mutant.package);
                file.mutants[index].form = if runs_in_build {
                    Form::Rebuild(Fallback::BuildTime)
                } else {
                    file.first_form(index, sandbox.caps_lints())
                };
            }
            first += places.len();
            weave.files.push(file);
        }
        if weave
            .mutants()
            .any(|it| it.spot.in_const_fn || it.spot.compile_time || it.spot.operands.is_some())
        {
            weave.texts = Rc::new(propagate::read_sources(sandbox, scope)?);
            for (path, text) in weave.texts.iter() {
                let heads = ["const fn", "const unsafe", "const extern"];
                if heads.iter().any(|head| text.contains(head)) {
                    weave.const_fns.scan(path, text);
                }
            }
            weave.restore_const();
            weave.distrust_test_builds();
        }
        Ok(weave)
    }

    pub fn mutants(&self) -> impl Iterator<Item = &WovenMutant<'a>> {
        self.files.iter().flat_map(|file| &file.mutants)
    }

    /// Every file that now differs from the original.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        (self.files.iter().map(|file| &file.path)).chain(self.blanked.keys())
    }

    /// Writes the files whose woven text has changed since the last call.
    pub fn write(&mut self) -> Result<(), Error> {
        self.remove_unused_clones();
        let switched = self.files.iter().flat_map(|file| {
            let mutants = file.mutants.iter().filter(|it| it.runs_in_const_fn());
            let clones = file.clones_in_const_fns().map(|(start, _)| start);
            let starts = mutants.map(|woven| woven.edit.start).chain(clones);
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
                for keyword in keywords.get(path).into_iter().flatten() {
                    text.replace_range(keyword.clone(), word);
                }
            }
            if text != old {
                fs::write(path, text).at(path)?;
            }
        }
        Ok(())
    }

    /// A constant that keeps its value in a test build may not keep it in the product, so where
    /// the two can differ the compiler is asked for no proof.
    fn distrust_test_builds(&mut self) {
        static DIFFERS: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?-u)(not\((any\()?|cfg!\(|if #\[cfg\()test\b").unwrap());
        let texts = self.texts.iter().filter(|it| DIFFERS.is_match(it.1));
        let packages = Vec::from_iter(texts.filter_map(|it| self.sandbox.package_of(it.0)));
        let mutants = self.files.iter_mut().flat_map(|file| &mut file.mutants);
        for woven in mutants.filter(|it| packages.contains(&&*it.mutant.package)) {
            woven.spot.operands = None;
            woven
                .spot
                .constant
                .iter_mut()
                .for_each(|it| it.comparable = false);
        }
    }

    /// Takes the switches out of the functions that have to stay `const`, and propagates their mutants.
    fn restore_const(&mut self) {
        for file in &mut self.files {
            for woven in file.mutants.iter_mut().filter(|it| it.runs_in_const_fn()) {
                if self.const_fns.stays_const(&file.path, woven.edit.start) {
                    let function = woven.spot.function.map(|index| &file.functions[index]);
                    let shadow = function.and_then(|it| it.constant.as_ref());
                    woven.form =
                        shadow.map_or(Form::Rebuild(Fallback::Constant), |_| Form::ShadowConst);
                }
            }
        }
        self.propagate_constants();
    }
}

impl WovenMutant<'_> {
    /// Whether the woven build can run it.
    pub fn runs(&self) -> bool {
        matches!(self.form, Form::Switch | Form::Value | Form::Copy)
    }

    /// What the compiler is asked to compare, to show that `^` gives what `|` gives.
    fn compared_operands(&self) -> Option<&Operands> {
        (self.spot.operands.as_ref())
            .filter(|_| self.form == Form::Switch && self.mutant.replacement == "^")
    }

    fn runs_in_const_fn(&self) -> bool {
        self.spot.in_const_fn && self.runs()
    }

    /// Takes back [`Form::PropagatedConst`] for good, and says whether it had that form.
    fn stop_propagating(&mut self) -> bool {
        self.may_propagate = false;
        self.wait_for_a_build()
    }

    /// Takes back [`Form::PropagatedConst`], and says whether it had that form.
    fn wait_for_a_build(&mut self) -> bool {
        let propagated = self.form == Form::PropagatedConst;
        if propagated {
            let has_shadow = self.spot.constant.is_some() || self.spot.in_const_fn;
            self.form = if has_shadow {
                Form::ShadowConst
            } else {
                Form::Rebuild(Fallback::Constant)
            };
        }
        propagated
    }
}

impl<'a> File<'a> {
    fn survey(
        path: PathBuf,
        mut source: SourceText,
        first: usize,
        list: &'a [Mutant],
        places: &[usize],
    ) -> Self {
        let survey = source.parse().map(|syntax| survey::survey(&syntax));
        let survey = survey.unwrap_or_default();
        let mut markers = HashMap::from([((Vec::new(), None), 2 * first)]);
        let woven = |(index, &place): (usize, &usize)| {
            let mutant = &list[place];
            let edit = source.range(mutant.span).unwrap_or_default();
            let spot = survey.spots.get(&(mutant.genre, edit.start)).cloned();
            let spot = spot.unwrap_or_default();
            let own = 2 * (first + index) + 1;
            let marker = *markers
                .entry((
                    spot.conditions.clone(),
                    spot.function.filter(|_| spot.in_macro),
                ))
                .or_insert(own);
            WovenMutant {
                place,
                mutant,
                form: Form::Rebuild(Fallback::Syntax),
                switch: None,
                may_propagate: true,

                markers: [2 * first, marker],
                edit,
                spot,
            }
        };
        Self {
            mutants: places.iter().enumerate().map(woven).collect(),
            path,
            denies_unused: false,
            first,
            source,
            functions: survey.functions,
            copied: HashMap::new(),
            cloned: HashMap::new(),
            mentions: Mentions::default(),
            has_mentions: false,
            clones: Vec::new(),
            rendered: Rendered::default(),
        }
    }

    fn function_of(&self, woven: &WovenMutant) -> Option<&Function> {
        Some(&self.functions[woven.spot.function?])
    }

    fn first_form(&mut self, index: usize, caps_lints: bool) -> Form {
        let woven = &self.mutants[index];
        let (mutant, spot) = (woven.mutant, &woven.spot);
        let malformed = match &spot.switch {
            // `a as u8 < b`, or `a == b == c`. Only a comparison or a shift can do it.
            Some(Switch::Round { expression, .. })
                if mutant.genre == Genre::BinaryOperator
                    && mutant.replacement.contains(['<', '>', '=']) =>
            {
                syn::parse_str::<syn::Expr>(&self.mutated(expression, woven)).is_err()
            }
            _ => spot.in_let_chain,
        };
        if malformed {
            return Form::Malformed;
        }
        let (limit, or_else) = match self.function_of(woven) {
            Some(it) if mutant.genre == Genre::FnValue => {
                return match it.returns {
                    Returns::Opaque => Form::Rebuild(Fallback::Syntax),
                    _ => Form::Value,
                };
            }
            None if spot.compile_time && spot.constant.is_some() => return Form::ShadowConst,
            _ if spot.compile_time => (COPIES_AT_MOST, Form::Rebuild(Fallback::Constant)),
            _ if spot.switch.is_none() => (COPIES_AT_MOST, Form::Rebuild(Fallback::Syntax)),
            _ if spot.hides_errors || spot.hides_lints && !caps_lints => {
                (COPIES_BY_CHOICE, Form::Switch)
            }
            _ => return Form::Switch,
        };
        self.copy(index, limit).unwrap_or(or_else)
    }

    /// [`Form::Copy`], if the mutant's function can take another copy within `limit`.
    fn copy(&mut self, index: usize, limit: usize) -> Option<Form> {
        let function = self.mutants[index].spot.function?;
        let copied = self.copied.entry(function).or_default();
        self.functions[function]
            .reserve(copied, limit)
            .then_some(Form::Copy)
    }
}
