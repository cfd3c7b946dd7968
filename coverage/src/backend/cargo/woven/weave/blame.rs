//! Works out which mutants a failed build is about.
//!
//! Calling a mutant unviable for an error that only its switch causes would hide a survivor. So
//! an error in doubt moves the mutant to a copy of its function's body, which is exactly what
//! cargo-mutants would compile, and from there to a build of its own.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use super::items::Returns;
use super::render::Owner;
use super::{COPIES_AT_MOST, File, Form, Weave};
use crate::backend::cargo::messages::{Diagnostic, DiagnosticSpan, Messages};
use crate::model::Fallback;

/// An operator that its operands don't have.
const NO_SUCH_OPERATOR: [&str; 4] = ["E0277", "E0368", "E0369", "E0600"];
/// An item that exists twice because a macro in a copied body declares it.
const DUPLICATE: [&str; 4] = ["E0119", "E0201", "E0428", "E0592"];
/// What the compiler says when it has worked out a value and found it impossible.
const IMPOSSIBLE_VALUE: [&str; 4] = [
    "E0080",
    "arithmetic_overflow",
    "overflowing_literals",
    "unconditional_panic",
];
const MISMATCHED_TYPES: &str = "E0308";
const NON_CONST_CALL: &str = "E0015";

/// A file's index, and a strand's in that file.
type Id = (usize, usize);

/// Finds the woven file and bytes that the compiler means.
struct Locator<'a> {
    root: &'a Path,
    files: HashMap<String, Option<usize>>,
}

impl Locator<'_> {
    fn find<'d>(
        &mut self,
        weave: &Weave,
        spans: impl Iterator<Item = &'d DiagnosticSpan>,
    ) -> Vec<(usize, Range<usize>)> {
        let mut found = Vec::new();
        for span in spans {
            let file = self.files.entry(span.file_name.clone()).or_insert_with(|| {
                let path = self.root.join(&span.file_name).canonicalize().ok()?;
                weave
                    .files
                    .binary_search_by(|file| file.path.cmp(&path))
                    .ok()
            });
            found.extend(file.map(|file| (file, span.byte_start as usize..span.byte_end as usize)));
        }
        found
    }
}

impl Weave<'_> {
    /// Changes the weave so that the errors go away. Says whether it found anything to change.
    pub fn amend(&mut self, root: &Path, messages: &Messages) -> bool {
        let mut locator = Locator {
            root,
            files: HashMap::new(),
        };
        let mut unviable = BTreeMap::<Id, String>::new();
        let mut doubted = BTreeSet::<Id>::new();
        let (mut pins, mut strict, mut elsewhere) = (Vec::new(), Vec::new(), Vec::new());
        for error in messages.errors() {
            if error.code() == NON_CONST_CALL {
                let named = self.const_fns.named_in(error.message(), &self.blanked);
                if !named.is_empty() {
                    pins.extend(named);
                    continue;
                }
            }
            let (primary, secondary) = (
                locator.find(self, error.primary()),
                locator.find(self, error.secondary()),
            );
            match (self.owner(&primary), self.owner(&secondary)) {
                (Some((file, Owner::Canary, _)), _) => strict.push(file),
                (Some((_, Owner::Guest(site), _)), _)
                    if IMPOSSIBLE_VALUE.contains(&error.code()) =>
                {
                    unviable.extend(self.host(site).map(|host| (host, error.headline())));
                }
                (Some((_, Owner::Guest(site), _)), _)
                | (None, Some((_, Owner::Guest(site), _))) => {
                    doubted.extend(self.host(site));
                }
                (Some((file, Owner::Mutant(index), whole)), _)
                    if self.files[file].is_own_fault(index, error, whole) =>
                {
                    unviable
                        .entry((file, index))
                        .or_insert_with(|| error.headline());
                }
                (Some((file, Owner::Mutant(index) | Owner::Comparison(index), _)), _)
                | (None, Some((file, Owner::Mutant(index), _))) => {
                    doubted.insert((file, index));
                }
                _ => elsewhere.extend(primary.into_iter().chain(secondary).next()),
            }
        }
        // An error in the original text may be only an echo of one in a mutant beside it.
        let function = |&(file, index): &Id| (file, self.files[file].strands[index].spot.function);
        let explained: HashSet<_> = unviable.keys().chain(&doubted).map(function).collect();
        for (file, range) in elsewhere {
            let near = self.files[file]
                .strands_around(&range)
                .into_iter()
                .map(|index| (file, index));
            doubted.extend(near.filter(|id| !explained.contains(&function(id))));
        }

        let changed =
            !(unviable.is_empty() && doubted.is_empty() && pins.is_empty() && strict.is_empty());
        doubted
            .into_iter()
            .for_each(|(file, index)| self.files[file].demote(index));
        for ((file, index), error) in unviable {
            self.files[file].strands[index].form = Form::Unviable(error);
        }
        strict
            .into_iter()
            .for_each(|file| self.files[file].denies_unused = true);
        self.const_fns.pin(pins.into_iter());
        self.apply_pins();
        changed
    }

    /// Takes back the changes that other functions can notice. Says whether there were any.
    pub fn retreat(&mut self) -> bool {
        let mut changed = !self.blanked.is_empty();
        self.const_fns.pin_all();
        self.apply_pins();
        for file in &mut self.files {
            for strand in &mut file.strands {
                changed |= strand.gather();
            }
            for strand in file
                .strands
                .iter_mut()
                .filter(|strand| strand.form == Form::Value)
            {
                if strand
                    .spot
                    .function
                    .is_some_and(|index| file.functions[index].returns == Returns::Iterator)
                {
                    (strand.form, changed) = (Form::Out(Fallback::Rejected), true);
                }
            }
        }
        changed
    }

    /// Settles the twins, once the build has succeeded.
    pub fn settle(&mut self, root: &Path, messages: &Messages) {
        let mut locator = Locator {
            root,
            files: HashMap::new(),
        };
        for warning in messages
            .diagnostics
            .iter()
            .filter(|warning| warning.code() == "unconditional_panic")
        {
            if let Some((file, Owner::Comparison(index), _)) =
                self.owner(&locator.find(self, warning.primary()))
            {
                self.files[file].strands[index].form = Form::Equivalent;
            }
        }
        for file in &mut self.files {
            for strand in file
                .strands
                .iter_mut()
                .filter(|strand| strand.form == Form::Twin)
            {
                let unnamed = strand
                    .spot
                    .constant
                    .as_ref()
                    .is_some_and(|constant| &file.source.text[constant.name.clone()] == "_");
                strand.form = if unnamed {
                    Form::Equivalent
                } else {
                    Form::Out(Fallback::Constant)
                };
            }
        }
    }

    /// The first region that holds one of `places`, and whether that place is all of it.
    fn owner(&self, places: &[(usize, Range<usize>)]) -> Option<(usize, Owner, bool)> {
        places.iter().find_map(|(file, place)| {
            let regions = &self.files[*file].rendered.regions;
            let (region, owner) =
                regions.get(regions.partition_point(|(region, _)| region.end <= place.start))?;
            (region.start <= place.start && place.end <= region.end).then_some((
                *file,
                *owner,
                region == place,
            ))
        })
    }
}

impl File<'_> {
    /// Whether the mutant alone would draw `error`, which points at its text, or at the `whole`
    /// of it.
    fn is_own_fault(&self, index: usize, error: &Diagnostic, whole: bool) -> bool {
        let code = error.code();
        match self.strands[index].form {
            Form::Switch => {
                error.is_lint()
                    || NO_SUCH_OPERATOR.contains(&code)
                    || code == MISMATCHED_TYPES && !whole
            }
            // Twins lack most attributes, and nothing calls them.
            Form::Twin | Form::Spread if error.is_lint() => IMPOSSIBLE_VALUE.contains(&code),
            _ => !code.is_empty() && !DUPLICATE.contains(&code),
        }
    }

    /// The strands of the innermost switch round a stretch of woven text, or else of its
    /// function: its switches first, and only when they are gone its early returns.
    fn strands_around(&self, woven: &Range<usize>) -> Vec<usize> {
        let (start, end) = (
            self.rendered.original(woven.start),
            self.rendered.original(woven.end),
        );
        let covers = |range: &Range<usize>| range.start <= start && end <= range.end;
        let closeness = |index: usize| {
            let strand = &self.strands[index];
            let switch = strand
                .spot
                .switch
                .as_ref()
                .filter(|_| strand.form == Form::Switch)
                .map(|switch| switch.range());
            let function = strand
                .spot
                .function
                .map(|function| &self.functions[function].whole)
                .filter(|whole| covers(whole));
            match switch {
                Some(range) if covers(range) => Some((range.len(), 0)),
                _ if strand.runs() => {
                    function.map(|whole| (whole.len(), 1 + usize::from(switch.is_none())))
                }
                _ => None,
            }
        };
        let closest = (0..self.strands.len()).filter_map(closeness).min();
        (0..self.strands.len())
            .filter(|&index| closest.is_some() && closeness(index) == closest)
            .collect()
    }

    fn demote(&mut self, index: usize) {
        if self.strands[index].gather() {
            return;
        }
        self.strands[index].form = match self.strands[index].form {
            Form::Switch => self
                .copy(index, COPIES_AT_MOST)
                .unwrap_or(Form::Out(Fallback::Rejected)),
            Form::Twin => Form::Out(Fallback::Constant),
            _ => Form::Out(Fallback::Rejected),
        };
    }
}
