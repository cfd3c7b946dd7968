//! Runs a mutated constant without a build of its own.
//!
//! The constant gets a mutated clone under another name. So does each constant made from it, each
//! import of it, and the body of each function that names it, which the switch then picks. The
//! clones are true constants, so the compiler judges them as it would judge the mutant.
//!
//! Names are not resolved. Another constant of the same name gets a clone of its own with its own value, and a name from
//! outside the workspace has none, which is an error. That, or a mention in a type, a static or a
//! macro outside a function, leaves the mutant to the rebuild engine.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::mentions::{Mention, Mentions};
use super::{COPIES_AT_MOST, File, Form, Weave};
use crate::backend::cargo::sandbox::Sandbox;
use crate::error::At;
use crate::model::Fallback;
use crate::{Error, files};

/// The clone of one piece of a file.
pub(super) struct ConstClone {
    /// Of the mutated constant's switch.
    pub site: u32,
    pub target: Cloned,
    /// What differs from the original, in order.
    pub edits: Vec<(Range<usize>, String)>,
}

/// Constants and functions are given by their index in the file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cloned {
    /// The name that starts here, in a `use`.
    Import(usize),
    Constant(usize),
    Body(usize),
}

/// By the index of a file and a target in it, the ends of the names that have clones.
type Targets = BTreeMap<(usize, Cloned), BTreeSet<usize>>;
type Texts = BTreeMap<PathBuf, String>;

impl Weave<'_> {
    /// Moves every mutant that can to [`Form::PropagatedConst`], which may add files.
    pub(super) fn propagate_constants(&mut self, sandbox: &Sandbox) -> Result<(), Error> {
        let mut texts = None;
        for file in 0..self.files.len() {
            // The mutants of one constant are neighbours.
            let mut last = None;
            for index in 0..self.files[file].mutants.len() {
                let Some(constant) = self.files[file].constant_around(index) else {
                    continue;
                };
                let texts = match &mut texts {
                    Some(texts) => texts,
                    none => none.insert(read_sources(sandbox)?),
                };
                if last.as_ref().is_none_or(|(last, _)| *last != constant) {
                    let package = &self.files[file].mutants[index].mutant.package;
                    let reach = Visibility::of(sandbox, texts, package);
                    last = Some((constant, self.targets(&reach, file, constant)?));
                }
                if let Some((_, Some(targets))) = &last {
                    self.add_clones(file, index, constant, targets);
                }
            }
        }
        self.files
            .retain(|file| !(file.mutants.is_empty() && file.clones.is_empty()));
        self.files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(())
    }

    /// Everything that needs a clone if `constant` of `home` has one, unless something can't.
    fn targets(
        &mut self,
        reach: &Visibility,
        home: usize,
        constant: usize,
    ) -> Result<Option<Targets>, Error> {
        if reach.has_generated_code {
            return Ok(None);
        }
        let mut nearby = reach.near(&self.files[home].path);
        let mut targets = Targets::new();
        let mut searched = BTreeSet::new();
        let mut pending = vec![(home, constant)];
        while let Some((file, constant)) = pending.pop() {
            let constant = &self.files[file].mentions.constants[constant];
            let name = constant.name.clone();
            if !constant.private {
                nearby = None;
            }
            if name == "_" || !searched.insert((name.clone(), nearby.is_some())) {
                continue;
            }
            let texts = nearby.as_ref().unwrap_or(&reach.texts);
            for (path, _) in texts.iter().filter(|(_, text)| text.contains(&name)) {
                let file = self.load(path)?;
                if !self.files[file].read_mentions() {
                    return Ok(None);
                }
                for mention in self.files[file].mentions.named(&name) {
                    let Some(target) = self.files[file].target_of(mention) else {
                        return Ok(None);
                    };
                    let ends = targets.entry((file, target)).or_default();
                    ends.insert(mention.range.end);
                    if let Cloned::Constant(derived) = target {
                        pending.push((file, derived));
                    }
                }
            }
        }
        Ok(Some(targets))
    }

    fn load(&mut self, path: &Path) -> Result<usize, Error> {
        if let Some(index) = self.files.iter().position(|file| file.path == path) {
            return Ok(index);
        }
        self.files.push(File::survey(path.into(), 0, &[], &[])?);
        Ok(self.files.len() - 1)
    }

    fn add_clones(&mut self, home: usize, index: usize, constant: usize, targets: &Targets) {
        let has_room = |&(file, target): &(usize, Cloned)| match target {
            Cloned::Body(function) => self.files[file].reserve_copy(function, COPIES_AT_MOST),
            _ => true,
        };
        // A constant called `_` is never named, so it needs no clone.
        let own = (home, Cloned::Constant(constant));
        if !targets.contains_key(&own) || !targets.keys().all(has_room) {
            return;
        }
        let site = self.files[home].site(&[index]);
        let woven = &mut self.files[home].mutants[index];
        woven.form = Form::PropagatedConst;
        let text = format!("{} ", woven.mutant.replacement);
        let change = (woven.edit.clone(), text);
        for (&(file, target), ends) in targets {
            let suffix = |&end: &usize| (end..end, format!("_GINPROOF_{site}"));
            let mut edits = Vec::from_iter(ends.iter().map(suffix));
            edits.extend(((file, target) == own).then(|| change.clone()));
            edits.sort_by_key(|(range, _)| range.start);
            self.files[file].clones.push(ConstClone {
                site,
                target,
                edits,
            });
        }
    }

    /// The file and the mutant whose clones have this `site`.
    pub(super) fn at_site(&self, site: u32) -> Option<(usize, usize)> {
        self.files.iter().enumerate().find_map(|(number, file)| {
            let index = (site as usize).checked_sub(file.first)?;
            (index < file.mutants.len()).then_some((number, index))
        })
    }

    /// Removes the clones of mutants that are no longer propagated.
    pub(super) fn remove_unused_clones(&mut self) {
        let propagated = self.files.iter().flat_map(|file| {
            let mutants = (0..file.mutants.len())
                .filter(|&it| file.mutants[it].form == Form::PropagatedConst);
            mutants.map(|index| file.site(&[index]))
        });
        let propagated: BTreeSet<_> = propagated.collect();
        for file in &mut self.files {
            file.clones.retain(|clone| propagated.contains(&clone.site));
        }
    }
}

impl File<'_> {
    /// The index of the constant that holds a mutant which would otherwise not run.
    fn constant_around(&mut self, index: usize) -> Option<usize> {
        let woven = &self.mutants[index];
        let waits = matches!(
            woven.form,
            Form::ShadowConst | Form::Rebuild(Fallback::Constant)
        );
        let start = woven.edit.start;
        (waits && self.read_mentions()).then_some(())?;
        let mut constants = self.mentions.constants.iter();
        constants.position(|constant| constant.text.contains(&start))
    }

    /// Says whether the file parses.
    fn read_mentions(&mut self) -> bool {
        if !self.has_mentions
            && let Some(mentions) = Mentions::of(&self.source.text)
        {
            (self.mentions, self.has_mentions) = (mentions, true);
        }
        self.has_mentions
    }

    fn target_of(&self, mention: &Mention) -> Option<Cloned> {
        let holds = |range: &Range<usize>| range.contains(&mention.range.start);
        let mut constants = self.mentions.constants.iter();
        if mention.in_long_string {
            None
        } else if let Some(index) = constants.position(|constant| holds(&constant.text)) {
            Some(Cloned::Constant(index))
        } else if self.mentions.imports.iter().any(holds) {
            (!mention.before_as).then_some(Cloned::Import(mention.range.start))
        } else {
            // The outermost function comes first.
            let mut functions = self.functions.iter();
            functions.position(|it| holds(&it.body)).map(Cloned::Body)
        }
    }

    /// Where the `const fn`s with a clone begin, each with the clone's site.
    pub(super) fn clones_in_const_fns(&self) -> impl Iterator<Item = (usize, u32)> {
        self.clones.iter().filter_map(|clone| {
            let Cloned::Body(function) = clone.target else {
                return None;
            };
            let function = &self.functions[function];
            (function.constant.as_ref()).map(|_| (function.body.start, clone.site))
        })
    }
}

/// The files that can name a package's constants.
struct Visibility<'a> {
    texts: Vec<(&'a Path, &'a str)>,
    /// Whether the package includes code from its build script, which we can't search.
    has_generated_code: bool,
}

impl<'a> Visibility<'a> {
    fn of(sandbox: &Sandbox, all: &'a Texts, package: &str) -> Self {
        let users = sandbox.with_dependents(package);
        let mut reach = Self {
            texts: Vec::new(),
            has_generated_code: false,
        };
        for (path, text) in all {
            let owner = sandbox.package_of(path);
            if owner.is_none_or(|owner| users.contains(owner)) {
                reach.texts.push((path, text));
            }
            reach.has_generated_code |=
                owner == Some(package) && text.contains("include!") && text.contains("OUT_DIR");
        }
        reach
    }

    /// The files that can name what is private to `file`, if they are known to lie beside it.
    fn near(&self, file: &Path) -> Option<Vec<(&'a Path, &'a str)>> {
        let dir = file.parent()?;
        let mut texts = self.texts.clone();
        texts.retain(|(path, _)| path.starts_with(dir));
        let leads_away = |text: &str| text.contains("#[path") || text.contains("include!");
        (!texts.iter().any(|(_, text)| leads_away(text))).then_some(texts)
    }
}

pub(super) fn read_sources(sandbox: &Sandbox) -> Result<Texts, Error> {
    let paths = sandbox.sources().into_iter();
    let read = |path: PathBuf| Ok((path.clone(), files::read_text(&path).at(path)?));
    paths.filter(|path| !path.is_symlink()).map(read).collect()
}
