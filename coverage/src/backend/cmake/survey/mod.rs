//! Which files are units, and what the compiler makes of them in each build of each.
//!
//! A unit need not be in `compile_commands.json`: it may be a header, or be included by its test.
//! So each compile is run again with `-E`, whose line markers name every file that it read.

mod alignment;
mod compiled;
mod originals;
mod roles;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::build::{Build, Compile, Environment, Family};
use super::operators::{Names, Surroundings, scalar_types};
use super::settings::{self, Settings};
use super::suite::Registered;
use super::syntax::{Inclusion, Preprocessed, Source};
use crate::error::At;
use crate::model::{FunctionLines, Role, SourceFile};
use crate::{Error, files, step};
pub(super) use compiled::Compiled;
use originals::Originals;
use roles::Roles;

pub(super) struct Survey {
    /// Sorted by path.
    pub files: Vec<UnitFile>,
    pub roles: BTreeMap<Role, Vec<String>>,
}

/// A file of a unit, as the user wrote it.
pub(super) struct UnitFile {
    /// From the root.
    pub path: String,
    pub unit: String,
    pub source: Rc<Source>,
    /// What the compiler reads in its place: itself, or files that were generated from it.
    pub copies: Vec<Compiled>,
}

impl UnitFile {
    pub fn text(&self) -> String {
        files::clean_text(&self.source.bytes).replace('\r', "\n")
    }

    pub fn source_file(&self) -> SourceFile {
        let mut functions = BTreeMap::new();
        for copy in &self.copies {
            for function in &copy.functions {
                let lines = copy.lines_in(&self.source, &function.tokens);
                functions
                    .extend(lines.map(|it| ((*it.start(), *it.end(), function.name.clone()), it)));
            }
        }
        SourceFile {
            path: self.path.clone(),
            unit: self.unit.clone(),
            text: self.text(),
            functions: Vec::from_iter(
                functions
                    .into_iter()
                    .map(|((.., name), lines)| FunctionLines { name, lines }),
            ),
        }
    }

    pub fn unparsed(&self) -> BTreeSet<usize> {
        let lines = |copy: &Compiled| {
            Vec::from_iter(
                copy.unparsed
                    .iter()
                    .filter_map(|it| copy.lines_in(&self.source, it)),
            )
        };
        self.copies.iter().flat_map(lines).flatten().collect()
    }
}

impl Survey {
    /// `units` has the name of the one unit, unless the settings define them.
    pub fn of(
        build: &Build,
        settings: &Settings,
        units: &[String],
        tests: &[Registered],
    ) -> Result<Self, Error> {
        let originals = Originals::of(build, &settings.cmake.generated);
        let mut reader = Reader {
            roles: Roles::new(build, settings, &units[0], tests, &originals)?,
            names: Names {
                checks: settings.mutants.check_macros.clone(),
                skipped: settings.mutants.skip_calls.clone(),
                mutated: settings.mutants.mutate_calls.clone(),
            },
            build,
            originals,
            files: BTreeMap::new(),
            taken_for: BTreeMap::new(),
            seen: HashMap::new(),
        };
        let mut compiles = Vec::from_iter(&build.model()?.compiles);
        compiles.retain(|it| build.home().join(&it.object).exists());
        let environment = &Environment::for_tools(build);
        // In waves, since each output takes megabytes.
        for wave in compiles.chunks(4 * build.jobs) {
            let outputs = in_parallel(wave, build.jobs, |compile| {
                preprocess(compile, &settings.cmake.flags, environment)
            });
            for (compile, output) in wave.iter().zip(outputs) {
                reader.read(compile, &Preprocessed::parse(&output?))?;
            }
        }
        reader.finish()
    }
}

/// The results are in the order of `items`.
pub(super) fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    jobs: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    std::thread::scope(|scope| {
        let parts = items.chunks(items.len().div_ceil(jobs).max(1));
        let threads = Vec::from_iter(
            parts.map(|part| scope.spawn(|| Vec::from_iter(part.iter().map(&work)))),
        );
        threads
            .into_iter()
            .flat_map(|it| it.join().expect("no worker panics"))
            .collect()
    })
}

/// `flags` are those of the settings.
fn preprocess(
    compile: &Compile,
    flags: &[String],
    environment: &Environment,
) -> Result<Vec<u8>, Error> {
    let mut command = environment.command(&compile.compiler.path);
    command
        .current_dir(&compile.dir)
        .args(&compile.arguments)
        .args(compile.compiler.flags())
        .args(flags)
        .args(["-E", "-dD"]);
    command.args((compile.compiler.family == Family::Clang).then_some("--cuda-host-only"));
    let output = step::attempt(&mut command)?;
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(step::failed(&command, &output)),
    }
}

/// A file in the copy that a compiler has read.
struct Seen {
    scalars: HashSet<Rc<str>>,
    /// The unit's file that it stands for, and its place among that file's copies.
    unit: Option<(String, usize)>,
}

struct Reader<'a> {
    build: &'a Build,
    originals: Originals<'a>,
    roles: Roles,
    names: Names,
    files: BTreeMap<String, UnitFile>,
    taken_for: BTreeMap<String, Role>,
    /// By their place from the copy's home.
    seen: HashMap<PathBuf, Seen>,
}

impl Reader<'_> {
    fn read(&mut self, compile: &Compile, output: &Preprocessed) -> Result<(), Error> {
        let mut own = Vec::new();
        for inclusion in output
            .inclusions
            .iter()
            .filter(|it| !it.path.to_string_lossy().starts_with('<'))
        {
            if let Some(place) = self.build.place_of(&compile.dir, &inclusion.path) {
                self.meet(&place)?;
                own.push((place, inclusion));
            } else if let Some(path) = self.originals.path_of(&inclusion.path)
                && self
                    .roles
                    .unit_of(&path, &*self.originals.source(&path)?)
                    .is_ok()
            {
                return Err(Error::CannotRun(format!(
                    "the compiler reads {path} from your tree, where it can't be mutated, and not from the gate's copy: \
                     make the flag or the setting that leads there relative to CMAKE_SOURCE_DIR"
                )));
            }
        }
        let own = Vec::from_iter(
            own.iter()
                .map(|(place, inclusion)| (&self.seen[place], *inclusion)),
        );
        let around = Surroundings {
            names: &self.names,
            is_scalar: &|name| own.iter().any(|it| it.0.scalars.contains(name)),
        };
        for (seen, inclusion) in &own {
            if let Some((path, index)) = &seen.unit {
                let copy = &mut self.files.get_mut(path).expect("it was met").copies[*index];
                copy.objects.insert(compile.id.clone());
                copy.read(output, inclusion, output.is_cpp(), around);
            }
        }
        Ok(())
    }

    fn meet(&mut self, place: &Path) -> Result<(), Error> {
        if self.seen.contains_key(place) {
            return Ok(());
        }
        let file = self.build.home().join(place);
        let bytes = fs::read(&file).at(&file)?;
        let source = Source::new(&bytes);
        let mut seen = Seen {
            scalars: scalar_types(&source.tokens),
            unit: None,
        };
        match self.originals.find(place, &source)? {
            Ok((path, original)) => match self.roles.unit_of(&path, &original) {
                Ok(unit) => {
                    let is_generated = file != self.build.copy.root.join(&path);
                    let copy = Compiled::new(place, bytes, source, &original, is_generated);
                    seen.unit = Some((path.clone(), self.add(path, unit, original, copy)));
                }
                Err(role) => self.taken_for.extend([(path, role)]),
            },
            Err(name) => self.taken_for.extend(name.map(|it| (it, Role::Generated))),
        }
        self.seen.insert(place.into(), seen);
        Ok(())
    }

    /// Returns its place among the copies.
    fn add(&mut self, path: String, unit: String, source: Rc<Source>, copy: Compiled) -> usize {
        self.taken_for.insert(path.clone(), Role::Unit);
        let file = self.files.entry(path.clone()).or_insert(UnitFile {
            path,
            unit,
            source,
            copies: Vec::new(),
        });
        file.copies.push(copy);
        file.copies.len() - 1
    }

    fn finish(mut self) -> Result<Survey, Error> {
        if let Some(unused) = self.originals.unused_setting() {
            return Err(settings::invalid(format!(
                "`generated` names {}, from which the compiler reads no file",
                unused.display()
            )));
        }
        for path in self.originals.code() {
            if self.taken_for.contains_key(&path) {
                continue;
            }
            let original = self.originals.source(&path)?;
            match self.roles.unit_of(&path, &original) {
                // The user has called it a unit, so that no test builds it must not be a pass.
                Ok(unit) if self.roles.are_configured() => {
                    let mut copy = Compiled::new(
                        path.as_ref(),
                        Vec::new(),
                        Source::new(&original.bytes),
                        &original,
                        false,
                    );
                    let around = Surroundings {
                        names: &self.names,
                        is_scalar: &|_| false,
                    };
                    copy.read(
                        &Preprocessed::default(),
                        &Inclusion::default(),
                        !path.ends_with(".c"),
                        around,
                    );
                    self.add(path, unit, original, copy);
                }
                Ok(_) if !path.starts_with('.') => {
                    self.taken_for.insert(path, Role::NotBuilt);
                }
                _ => {}
            }
        }
        let mut roles = BTreeMap::<_, Vec<_>>::new();
        for (path, role) in self.taken_for {
            roles.entry(role).or_default().push(path);
        }
        if self.files.is_empty() {
            let all = Vec::from_iter(roles.values().flatten().take(10).cloned()).join(", ");
            return Err(Error::CannotRun(format!(
                "nothing to judge: no file was taken for a unit, of {all}. Name them under [units] in {}",
                settings::FILE
            )));
        }
        let is_used = |name: &&String| {
            self.files
                .values()
                .flat_map(|it| &it.source.tokens)
                .any(|it| *it.text == ***name)
        };
        if let Some(name) = self.names.checks.iter().find(|it| !is_used(it)) {
            return Err(settings::invalid(format!(
                "`check-macros` has {name}, which no unit calls"
            )));
        }
        let files = self.files.into_values().collect();
        Ok(Survey { files, roles })
    }
}
