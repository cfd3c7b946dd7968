//! Runs a mutated constant without a build of its own.
//!
//! The constant gets a mutated clone under another name. So does each constant made from it, each
//! import of it, and the body of each function that names it, which the switch then picks. The
//! clones are true constants, so the compiler judges them as it would judge the mutant.
//!
//! A `const fn` that the compiler has to run is cloned in the same way.
//!
//! Names are not resolved. Another constant of the same name gets a clone of its own with its own value, and a name from
//! outside the workspace has none, which is an error. That, or a mention in a type or a static,
//! leaves the mutant to the rebuild engine.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::constness::ConstFns;
use super::mentions::{Constant, Mention, Mentions, Qualifier};
use super::{COPIES_AT_MOST, File, Form, Weave};
use crate::backend::cargo::sandbox::{Sandbox, TestScope};
use crate::backend::cargo::syntax::SourceText;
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
    /// The path that starts here, among the arguments of an attribute or a macro. It gets a switch.
    Argument(usize),
    Constant(usize),
    Body(usize),
}

/// By the index of a file and a target in it, the ends of the names that have clones.
type Targets = BTreeMap<(usize, Cloned), BTreeSet<usize>>;
pub(super) type Texts = BTreeMap<PathBuf, String>;

impl Weave<'_> {
    /// Moves every mutant that can to [`Form::PropagatedConst`], which may add files. It starts afresh,
    /// since more functions may have to stay `const` than the last time.
    pub(super) fn propagate_constants(&mut self) {
        let (sandbox, texts) = (self.sandbox, self.texts.clone());
        for file in &mut self.files {
            file.clones.clear();
            file.cloned.clear();
        }
        for file in 0..self.files.len() {
            // The mutants of one constant are neighbours.
            let mut last = None;
            for index in 0..self.files[file].mutants.len() {
                let Some(constant) = self.files[file].constant_around(index) else {
                    continue;
                };
                self.files[file].mutants[index].wait_for_a_build();
                if last.as_ref().is_none_or(|(last, _)| *last != constant) {
                    let package = &self.files[file].mutants[index].mutant.package;
                    let reach = Visibility::of(sandbox, &texts, package);
                    last = Some((constant, self.targets(&reach, file, constant)));
                }
                if let Some((_, Some(targets))) = &last {
                    self.add_clones(file, index, constant, targets);
                }
            }
        }
        self.files.retain(|file| {
            !(file.mutants.is_empty() && file.clones.is_empty() && file.rendered.text.is_empty())
        });
        self.files.sort_by(|a, b| a.path.cmp(&b.path));
    }

    /// Everything that needs a clone if `constant` of `home` has one, unless something can't.
    fn targets(&mut self, reach: &Visibility, home: usize, constant: usize) -> Option<Targets> {
        if reach.has_generated_code {
            return None;
        }
        let mut nearby = reach.near(&self.files[home].path);
        let mut targets = Targets::new();
        let mut searched = BTreeSet::new();
        let mut pending = vec![(home, constant)];
        while let Some((file, index)) = pending.pop() {
            let mentions = &self.files[file].mentions;
            let constant = &mentions.constants[index];
            let name = constant.name.clone();
            let function = constant.function.as_ref().map(|it| Callee {
                owners: (mentions.owner_at(constant.text.start))
                    .map_or(Vec::new(), |it| reach.spellings(it)),
                takes_self: it.takes_self,
                text: (file, constant.text.clone()),
            });
            if !constant.private {
                nearby = None;
            }
            let which = function.as_ref().map(|_| (file, index));
            if name == "_" || !searched.insert((name.clone(), which, nearby.is_some())) {
                continue;
            }
            let texts = nearby.as_ref().unwrap_or(&reach.texts);
            for (path, text) in texts.iter().filter(|(_, text)| text.contains(&name)) {
                let file = self.load(path, text);
                self.files[file].read_mentions().then_some(())?;
                let own = &self.files[file];
                for mention in own.mentions.named(&name) {
                    if function
                        .as_ref()
                        .is_some_and(|it| !it.may_be(file, own, mention))
                    {
                        continue;
                    }
                    let target = own.target_of(mention, &self.const_fns)?;
                    let ends = targets.entry((file, target)).or_default();
                    ends.insert(mention.range.end);
                    if let Cloned::Constant(derived) = target {
                        pending.push((file, derived));
                    }
                }
            }
        }
        Some(targets)
    }

    fn load(&mut self, path: &Path, text: &str) -> usize {
        let known = self.files.iter().position(|file| file.path == path);
        known.unwrap_or_else(|| {
            let source = SourceText::from_bytes(text.as_bytes());
            self.files
                .push(File::survey(path.into(), source, 0, &[], &[]));
            self.files.len() - 1
        })
    }

    fn add_clones(&mut self, home: usize, index: usize, constant: usize, targets: &Targets) {
        let own = (home, Cloned::Constant(constant));
        // A constant called `_` is never named, so it needs no clone.
        let Some(own_names) = targets.get(&own) else {
            return;
        };
        // A name inside the edit, as in a recursive call, can't be changed to its clone's.
        let edit = &self.files[home].mutants[index].edit;
        let is_edited = |&end: &usize| edit.start < end && end <= edit.end;
        if own_names.iter().any(is_edited) {
            return;
        }
        let has_room = |&(file, target): &(usize, Cloned)| match target {
            Cloned::Body(function) => {
                let file = &mut self.files[file];
                file.functions[function]
                    .reserve(file.cloned.entry(function).or_default(), COPIES_AT_MOST)
            }
            _ => true,
        };
        if !targets.keys().all(has_room) {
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

    /// The propagated mutants with a clone that a doctest may name. It would see the original.
    pub fn named_by_doctests(&self) -> Vec<usize> {
        let code = Vec::from_iter(self.texts.values().map(|text| doctest_code(text)));
        let is_named = |name: &str| {
            code.iter()
                .any(|it| it.as_ref().is_none_or(|it| it.contains(name)))
        };
        let sites = self.files.iter().flat_map(|file| {
            file.clones.iter().filter_map(|clone| match clone.target {
                Cloned::Constant(index) => Some((clone.site, &file.mentions.constants[index])),
                _ => None,
            })
        });
        let named = sites.filter(|(_, constant)| !constant.private && is_named(&constant.name));
        let mutants = named.filter_map(|(site, _)| self.at_site(site));
        Vec::from_iter(BTreeSet::from_iter(
            mutants.map(|(file, index)| self.files[file].mutants[index].place),
        ))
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

/// A `const fn` whose callers are looked for. Unlike a constant's, its name is often another's too.
struct Callee {
    /// The names of its type, if it has one.
    owners: Vec<String>,
    takes_self: bool,
    /// Its file, and its place there.
    text: (usize, Range<usize>),
}

impl Callee {
    fn may_be(&self, number: usize, file: &File, mention: &Mention) -> bool {
        let (at, is_free) = (mention.range.start, self.owners.is_empty());
        let is_owner = |name: &str| self.owners.iter().any(|it| it == name);
        match mention.qualifier(&file.source.text) {
            Qualifier::Definition => self.text.0 == number && self.text.1.contains(&at),
            Qualifier::None => is_free,
            Qualifier::Receiver => self.takes_self,
            Qualifier::Field => false,
            Qualifier::Path("") => true,
            Qualifier::Path(name) if is_free => name.starts_with(char::is_lowercase),
            Qualifier::Path("Self") => file.mentions.owner_at(at).is_none_or(is_owner),
            Qualifier::Path(name) => is_owner(name),
        }
    }
}

impl File<'_> {
    /// The index of the constant that holds a mutant which would otherwise not run.
    fn constant_around(&mut self, index: usize) -> Option<usize> {
        let woven = &self.mutants[index];
        let waits = woven.may_propagate
            && matches!(
                woven.form,
                Form::ShadowConst | Form::PropagatedConst | Form::Rebuild(Fallback::Constant)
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

    fn target_of(&self, mention: &Mention, const_fns: &ConstFns) -> Option<Cloned> {
        // A function that can lose its `const` needs only a clone of its body.
        let is_constant = |it: &Constant| {
            it.function
                .iter()
                .all(|it| const_fns.stays_const(&self.path, it.body))
        };
        let holds = |range: &Range<usize>| range.contains(&mention.range.start);
        let mut constants = self.mentions.constants.iter();
        if mention.in_long_string {
            None
        } else if let Some(index) = constants.position(|it| holds(&it.text) && is_constant(it)) {
            Some(Cloned::Constant(index))
        } else if self.mentions.imports.iter().any(holds) {
            (!mention.before_as).then_some(Cloned::Import(mention.range.start))
        } else {
            // The outermost function comes first.
            let mut functions = self.functions.iter();
            let body = functions.position(|it| holds(&it.body)).map(Cloned::Body);
            let is_argument = !mention.in_string && self.mentions.arguments.iter().any(holds);
            body.or(is_argument.then(|| Cloned::Argument(mention.path_start(&self.source.text))))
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

/// The lines of code in a file's documentation. `None` if some of that is not in line comments.
fn doctest_code(text: &str) -> Option<String> {
    static OTHER_DOCS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m-u)^\s*(/\*[*!]|#!?\[[ -~]*\bdoc\s*=)").unwrap());
    let (mut code, mut is_fenced) = (String::new(), false);
    for line in text.lines().map(str::trim_start) {
        if let Some(line) = line.strip_prefix("///").or(line.strip_prefix("//!")) {
            is_fenced ^= line.contains("```") || line.contains("~~~");
            code.extend((is_fenced || line.starts_with("    ")).then_some(line));
        }
    }
    (!OTHER_DOCS.is_match(text)).then_some(code)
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

    /// The name of a type, and those that aliases and imports give it.
    fn spellings(&self, name: &str) -> Vec<String> {
        let pattern = format!(r"\btype (\w+)[^=;]*=\s*(?:\w+::)*{name}\b|\b{name} as (\w+)");
        let pattern = Regex::new(&pattern).ok();
        let found = self
            .texts
            .iter()
            .filter(|it| it.1.contains(name))
            .flat_map(|it| {
                pattern
                    .iter()
                    .flat_map(|pattern| pattern.captures_iter(it.1))
            });
        let aliases = found.filter_map(|it| Some(it.get(1).or(it.get(2))?.as_str().into()));
        aliases.chain([name.into()]).collect()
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

/// The files of the members that a build of `scope` may hold.
pub(super) fn read_sources(sandbox: &Sandbox, scope: &TestScope) -> Result<Texts, Error> {
    let is_tested = |name: &str| {
        let flag = format!("--package={name}@");
        (scope.packages.iter()).any(|it| it == "--workspace" || it.starts_with(&flag))
    };
    let mut built = Vec::from_iter(sandbox.workspace.packages.iter().map(|it| &*it.name));
    built.retain(|name| sandbox.with_dependents(name).into_iter().any(is_tested));
    let paths = sandbox.sources().into_iter();
    let paths = paths.filter(|path| {
        sandbox
            .package_of(path)
            .is_none_or(|it| built.contains(&it))
    });
    let read = |path: PathBuf| Ok((path.clone(), files::read_text(&path).at(path)?));
    paths.filter(|path| !path.is_symlink()).map(read).collect()
}
