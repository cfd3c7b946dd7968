//! Runs a mutated constant without a build of its own.
//!
//! The constant gets a mutated twin under another name. So does each constant made from it, each
//! import of it, and the body of each function that names it, which the switch then picks. The
//! twins are true constants, so the compiler judges them as it would judge the mutant.
//!
//! Names are not resolved. A namesake gets a twin of its own with its own value, and a name from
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

/// The twin of one piece of a file.
pub(super) struct Guest {
    /// Of the mutated constant's switch.
    pub site: u32,
    pub seat: Seat,
    /// What differs from the original, in order.
    pub edits: Vec<(Range<usize>, String)>,
}

/// Constants and functions are given by their index in the file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Seat {
    /// The name that starts here, in a `use`.
    Import(usize),
    Constant(usize),
    Body(usize),
}

/// By the index of a file and a seat in it, the ends of the names that have twins.
type Seats = BTreeMap<(usize, Seat), BTreeSet<usize>>;
type Texts = BTreeMap<PathBuf, String>;

impl Weave<'_> {
    /// Moves every strand that can to [`Form::Spread`], which may add files.
    pub(super) fn spread_constants(&mut self, sandbox: &Sandbox) -> Result<(), Error> {
        let mut texts = None;
        for file in 0..self.files.len() {
            // The strands of one constant are neighbours.
            let mut last = None;
            for index in 0..self.files[file].strands.len() {
                let Some(constant) = self.files[file].constant_around(index) else {
                    continue;
                };
                let texts = match &mut texts {
                    Some(texts) => texts,
                    none => none.insert(read_sources(sandbox)?),
                };
                if last.as_ref().is_none_or(|(last, _)| *last != constant) {
                    let package = &self.files[file].strands[index].mutant.package;
                    let reach = Reach::of(sandbox, texts, package);
                    last = Some((constant, self.seats(&reach, file, constant)?));
                }
                if let Some((_, Some(seats))) = &last {
                    self.seat(file, index, constant, seats);
                }
            }
        }
        self.files
            .retain(|file| !(file.strands.is_empty() && file.guests.is_empty()));
        self.files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(())
    }

    /// Everything that needs a twin if `constant` of `home` has one, unless something can't.
    fn seats(
        &mut self,
        reach: &Reach,
        home: usize,
        constant: usize,
    ) -> Result<Option<Seats>, Error> {
        if reach.has_generated_code {
            return Ok(None);
        }
        let mut nearby = reach.near(&self.files[home].path);
        let mut seats = Seats::new();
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
                    let Some(seat) = self.files[file].seat_of(mention) else {
                        return Ok(None);
                    };
                    seats
                        .entry((file, seat))
                        .or_default()
                        .insert(mention.range.end);
                    if let Seat::Constant(derived) = seat {
                        pending.push((file, derived));
                    }
                }
            }
        }
        Ok(Some(seats))
    }

    fn load(&mut self, path: &Path) -> Result<usize, Error> {
        if let Some(index) = self.files.iter().position(|file| file.path == path) {
            return Ok(index);
        }
        self.files.push(File::survey(path.into(), 0, &[], &[])?);
        Ok(self.files.len() - 1)
    }

    fn seat(&mut self, home: usize, index: usize, constant: usize, seats: &Seats) {
        let has_room = |&(file, seat): &(usize, Seat)| match seat {
            Seat::Body(function) => self.files[file].reserve_copy(function, COPIES_AT_MOST),
            _ => true,
        };
        // A constant called `_` has no seat, and needs none.
        let own = (home, Seat::Constant(constant));
        if !seats.contains_key(&own) || !seats.keys().all(has_room) {
            return;
        }
        let site = self.files[home].site(&[index]);
        let strand = &mut self.files[home].strands[index];
        strand.form = Form::Spread;
        let change = (
            strand.edit.clone(),
            format!("{} ", strand.mutant.replacement),
        );
        for (&(file, seat), ends) in seats {
            let suffixes = ends
                .iter()
                .map(|&end| (end..end, format!("_GINPROOF_{site}")));
            let mut edits: Vec<_> = suffixes.collect();
            edits.extend(((file, seat) == own).then(|| change.clone()));
            edits.sort_by_key(|(range, _)| range.start);
            self.files[file].guests.push(Guest { site, seat, edits });
        }
    }

    /// The file and the strand whose guests have this `site`.
    pub(super) fn host(&self, site: u32) -> Option<(usize, usize)> {
        self.files.iter().enumerate().find_map(|(number, file)| {
            let index = (site as usize).checked_sub(file.first)?;
            (index < file.strands.len()).then_some((number, index))
        })
    }

    /// Removes the guests of strands that are spread no longer.
    pub(super) fn dismiss_guests(&mut self) {
        let spread = self.files.iter().flat_map(|file| {
            let strands =
                (0..file.strands.len()).filter(|&it| file.strands[it].form == Form::Spread);
            strands.map(|index| file.site(&[index]))
        });
        let spread: BTreeSet<_> = spread.collect();
        for file in &mut self.files {
            file.guests.retain(|guest| spread.contains(&guest.site));
        }
    }
}

impl File<'_> {
    /// The index of the constant that holds a strand which would otherwise not run.
    fn constant_around(&mut self, index: usize) -> Option<usize> {
        let strand = &self.strands[index];
        let waits = matches!(strand.form, Form::Twin | Form::Out(Fallback::Constant));
        let start = strand.edit.start;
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

    fn seat_of(&self, mention: &Mention) -> Option<Seat> {
        let holds = |range: &Range<usize>| range.contains(&mention.range.start);
        let mut constants = self.mentions.constants.iter();
        if mention.in_long_string {
            None
        } else if let Some(index) = constants.position(|constant| holds(&constant.text)) {
            Some(Seat::Constant(index))
        } else if self.mentions.imports.iter().any(holds) {
            (!mention.before_as).then_some(Seat::Import(mention.range.start))
        } else {
            // The outermost function comes first.
            let mut functions = self.functions.iter();
            functions
                .position(|function| holds(&function.body))
                .map(Seat::Body)
        }
    }

    /// Where the `const fn`s with a guest begin, each with the guest's site.
    pub(super) fn guests_in_const_fns(&self) -> impl Iterator<Item = (usize, u32)> {
        self.guests.iter().filter_map(|guest| {
            let Seat::Body(function) = guest.seat else {
                return None;
            };
            let function = &self.functions[function];
            function
                .constant
                .as_ref()
                .map(|_| (function.body.start, guest.site))
        })
    }
}

/// The files that can name a package's constants.
struct Reach<'a> {
    texts: Vec<(&'a Path, &'a str)>,
    /// Whether the package includes code from its build script, which we can't search.
    has_generated_code: bool,
}

impl<'a> Reach<'a> {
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
