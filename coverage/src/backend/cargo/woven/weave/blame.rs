//! Works out which mutants a failed build is about.
//!
//! Calling a mutant unviable for an error that only its switch causes would hide a survivor. So
//! an error in doubt moves the mutant to a copy of its function's body, which is exactly what
//! cargo-mutants would compile, and from there to a build of its own.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use super::items::Returns;
use super::propagate::Cloned;
use super::render::Owner;
use super::{COPIES_AT_MOST, File, Form, Weave, WovenMutant};
use crate::backend::cargo::messages::{Diagnostic, DiagnosticSpan, Messages};
use crate::model::Fallback;

/// An operator that its operands don't have.
const NO_SUCH_OPERATOR: [&str; 4] = ["E0277", "E0368", "E0369", "E0600"];
/// An item that exists twice because a macro in a copied body declares it.
const DUPLICATE: [&str; 4] = ["E0119", "E0201", "E0428", "E0592"];
/// What the compiler says when it has worked out a value and found it impossible.
const IMPOSSIBLE_VALUE: [&str; 5] = [
    "E0080",
    "long_running_const_eval",
    "arithmetic_overflow",
    "overflowing_literals",
    "unconditional_panic",
];
/// Errors about moves, borrows and types that a statement which no longer runs can cause.
const FLOW: [&str; 11] = [
    "E0308", "E0317", "E0381", "E0382", "E0384", "E0499", "E0502", "E0503", "E0505", "E0506",
    "E0597",
];
const MISMATCHED_TYPES: &str = "E0308";
const NON_CONST_CALL: &str = "E0015";

/// A file's index, and a mutant's in that file.
type Id = (usize, usize);

/// Finds the woven file and bytes that the compiler means.
struct Locator<'a> {
    root: &'a Path,
    files: HashMap<String, Option<usize>>,
}

impl<'a> Locator<'a> {
    fn new(root: &'a Path) -> Self {
        let files = HashMap::new();
        Self { root, files }
    }

    fn find<'d>(
        &mut self,
        weave: &Weave,
        spans: impl Iterator<Item = &'d DiagnosticSpan>,
    ) -> Vec<(usize, Range<usize>)> {
        let mut found = Vec::new();
        for span in spans {
            let file = self.files.entry(span.file_name.clone()).or_insert_with(|| {
                let path = self.root.join(&span.file_name).canonicalize().ok()?;
                weave.files.binary_search_by(|it| it.path.cmp(&path)).ok()
            });
            found.extend(file.map(|file| (file, span.byte_start as usize..span.byte_end as usize)));
        }
        found
    }
}

impl Weave<'_> {
    /// Changes the weave so that the errors go away. Says whether it found anything to change.
    pub fn amend(&mut self, root: &Path, messages: &Messages) -> bool {
        let mut locator = Locator::new(root);
        let mut unviable = BTreeMap::<Id, String>::new();
        let mut doubted = BTreeSet::<Id>::new();
        let (mut constant, mut strict, mut elsewhere) = (Vec::new(), Vec::new(), Vec::new());
        let mut incomparable = Vec::new();
        for error in messages.errors() {
            if error.code() == NON_CONST_CALL {
                let named = self.const_fns.named_in(error.message(), &self.blanked);
                if !named.is_empty() {
                    constant.extend(named);
                    continue;
                }
            }
            let primary = locator.find(self, error.primary());
            let secondary = locator.find(self, error.secondary());
            match (self.owner(&primary), self.owner(&secondary)) {
                (Some((file, Owner::Canary, _)), _) => strict.push(file),
                (Some((file, Owner::Comparison(index), _)), _)
                    if self.files[file].mutants[index].form == Form::Switch =>
                {
                    incomparable.push((file, index))
                }
                (Some((_, Owner::ConstClone(site), _)), _)
                | (None, Some((_, Owner::ConstClone(site), _)))
                    if IMPOSSIBLE_VALUE.contains(&error.code()) =>
                {
                    unviable.extend(self.at_site(site).map(|id| (id, error.headline())));
                }
                (Some((_, Owner::ConstClone(site), _)), _)
                | (None, Some((_, Owner::ConstClone(site), _))) => {
                    doubted.extend(self.at_site(site));
                }
                (Some((file, Owner::Mutant(index), whole)), _)
                    if self.files[file].is_own_fault(index, error, whole) =>
                {
                    unviable.entry((file, index)).or_insert(error.headline());
                }
                (Some((file, Owner::Mutant(index) | Owner::Comparison(index), _)), _)
                | (None, Some((file, Owner::Mutant(index), _))) => {
                    doubted.insert((file, index));
                }
                _ => elsewhere.extend(
                    primary
                        .into_iter()
                        .chain(secondary)
                        .next()
                        .map(|it| (it, error.code())),
                ),
            }
        }
        // An error in the original text may be only an echo of one in a mutant beside it.
        let function = |&(file, index): &Id| (file, self.files[file].mutants[index].spot.function);
        let explained: HashSet<_> = unviable.keys().chain(&doubted).map(function).collect();
        for ((file, range), code) in elsewhere {
            let near = self.files[file].mutants_around(&range, code);
            // A macro may want something other than an expression, and says so wherever it likes.
            let arguments = self.files[file]
                .clones
                .iter()
                .filter(|it| near.is_empty() && matches!(it.target, Cloned::Argument(_)));
            doubted.extend(arguments.filter_map(|it| self.at_site(it.site)));
            let near = near.into_iter().map(|index| (file, index));
            doubted.extend(near.filter(|id| !explained.contains(&function(id))));
        }

        let changed = !(unviable.is_empty()
            && doubted.is_empty()
            && constant.is_empty()
            && incomparable.is_empty()
            && strict.is_empty());
        for (file, index) in incomparable {
            self.files[file].mutants[index].spot.operands = None;
        }
        doubted
            .into_iter()
            .for_each(|(file, index)| self.files[file].demote(index));
        for ((file, index), error) in unviable {
            self.files[file].mutants[index].form = Form::Unviable(error);
        }
        strict
            .into_iter()
            .for_each(|file| self.files[file].denies_unused = true);
        if !constant.is_empty() {
            self.const_fns.keep_const(constant.into_iter());
            self.restore_const();
        }
        changed
    }

    /// Takes back the changes that other functions can notice. Says whether there were any.
    pub fn retreat(&mut self) -> bool {
        let mut changed = !self.blanked.is_empty();
        self.const_fns.keep_all_const();
        self.restore_const();
        for file in &mut self.files {
            for woven in &mut file.mutants {
                changed |= woven.stop_propagating();
                let returns = woven.spot.function.map(|it| file.functions[it].returns);
                if woven.form == Form::Value && returns == Some(Returns::Iterator) {
                    (woven.form, changed) = (Form::Rebuild(Fallback::Rejected), true);
                }
            }
        }
        changed
    }

    /// Gives each shadow constant its final form, once the build has succeeded.
    pub fn settle(&mut self, root: &Path, messages: &Messages) {
        let mut locator = Locator::new(root);
        for warning in &messages.diagnostics {
            if warning.code() == "unconditional_panic"
                && let Some((file, Owner::Comparison(index), _)) =
                    self.owner(&locator.find(self, warning.primary()))
            {
                self.files[file].mutants[index].form = Form::Equivalent;
            }
        }
        for file in &mut self.files {
            for woven in file.mutants.iter_mut() {
                let name = woven.spot.constant.as_ref().map(|it| it.name.clone());
                match name.map(|name| &file.source.text[name]) {
                    _ if woven.form != Form::ShadowConst => {}
                    Some("_") => woven.form = Form::Equivalent,
                    _ => woven.form = Form::Rebuild(Fallback::Constant),
                }
            }
        }
    }

    /// The first region that holds one of `places`, and whether that place is all of it.
    fn owner(&self, places: &[(usize, Range<usize>)]) -> Option<(usize, Owner, bool)> {
        places.iter().find_map(|(file, place)| {
            let regions = &self.files[*file].rendered.regions;
            let (region, owner) =
                regions.get(regions.partition_point(|(region, _)| region.end <= place.start))?;
            let is_inside = region.start <= place.start && place.end <= region.end;
            is_inside.then_some((*file, *owner, region == place))
        })
    }
}

impl File<'_> {
    /// Whether the mutant alone would draw `error`, which points at its text, or at the `whole`
    /// of it.
    fn is_own_fault(&self, index: usize, error: &Diagnostic, whole: bool) -> bool {
        let code = error.code();
        match self.mutants[index].form {
            Form::Switch => {
                error.is_lint()
                    || NO_SUCH_OPERATOR.contains(&code)
                    || code == MISMATCHED_TYPES && !whole
            }
            // Shadows and clones lack most attributes, and nothing calls them.
            Form::ShadowConst | Form::PropagatedConst if error.is_lint() => {
                IMPOSSIBLE_VALUE.contains(&code)
            }
            _ => !code.is_empty() && !DUPLICATE.contains(&code),
        }
    }

    /// The mutants of the innermost switch round a stretch of woven text, or else of its
    /// function: its switches first, and only when they are gone its early returns.
    fn mutants_around(&self, stretch: &Range<usize>, code: &str) -> Vec<usize> {
        let [start, end] = [stretch.start, stretch.end].map(|at| self.rendered.original(at));
        let covers = |range: &Range<usize>| range.start <= start && end <= range.end;
        let closeness = |index: usize| {
            let woven = &self.mutants[index];
            let switch = woven.spot.switch.as_ref().map(|switch| switch.range());
            let switch = switch.filter(|_| woven.form == Form::Switch);
            let function = self.function_of(woven).map(|it| &it.whole);
            let function = function.filter(|whole| covers(whole));
            match switch {
                Some(range) if covers(range) => Some((range.len(), 0)),
                _ if woven.runs() => {
                    function.map(|whole| (whole.len(), 1 + usize::from(switch.is_none())))
                }
                _ => None,
            }
        };
        let closest = (0..self.mutants.len()).filter_map(closeness).min();
        let reaches_here = |woven: &WovenMutant| {
            woven.form == Form::Switch
                && woven.spot.reaches_far
                && self.function_of(woven).is_some_and(|it| covers(&it.whole))
        };
        let far = Vec::from_iter(
            (0..self.mutants.len()).filter(|&index| reaches_here(&self.mutants[index])),
        );
        if !far.is_empty() && FLOW.contains(&code) {
            return far;
        }
        (0..self.mutants.len())
            .filter(|&index| closest.is_some() && closeness(index) == closest)
            .collect()
    }

    fn demote(&mut self, index: usize) {
        if self.mutants[index].form == Form::PropagatedConst {
            self.mutants[index].stop_propagating();
            return;
        }
        self.mutants[index].form = match self.mutants[index].form {
            Form::Switch => self
                .copy(index, COPIES_AT_MOST)
                .unwrap_or(Form::Rebuild(Fallback::Rejected)),
            Form::ShadowConst => {
                self.mutants[index].may_propagate = false;
                Form::Rebuild(Fallback::Constant)
            }
            _ => Form::Rebuild(Fallback::Rejected),
        };
    }
}
