//! A copy of the project, and CMake's build of it.
//!
//! An edit is in the copy only while the compiler runs, and keeps the file's time. So CMake
//! configures from the original, no generator runs again, and tests that read the source see it as
//! the user wrote it. What has to be compiled again has its object deleted.

mod compiler;
mod configure;
mod environment;
mod launcher;
mod model;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::settings::Cmake;
use crate::engine::copy::Contents;
use crate::engine::copy::tree::TreeCopy;
use crate::engine::out_dir;
use crate::engine::trial::{ALL_OUTPUT, Activation};
use crate::error::At;
use crate::process::{Budget, ForkServer, Output, Program};
use crate::{Error, files, step};
pub(super) use compiler::{Compiler, Family};
pub(super) use configure::{LEAST_CMAKE, cmake_program};
pub(super) use environment::Environment;
pub(super) use model::{Compile, Model, ObjectId, Target};

const OUTSIDE: &str = "The gate builds a copy of the root. If files lie above it, put ginproof.toml \
    there, and name this folder as `source` under [cmake].";
/// For a project that builds, but not for us: what the tools then say, and what to do.
const HINTS: [(&str, &str); 3] = [
    (
        "undefined reference",
        "The gate compiles with -O0. If the project needs more, set `flags = [\"-O1\"]` under [cmake] in ginproof.toml.",
    ),
    ("Cannot find source file", OUTSIDE),
    ("not an existing directory", OUTSIDE),
];

/// Decides the flags that are added to the project's own.
#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub(super) enum Purpose {
    Lines,
    Mutants,
    Sanitizer,
}

pub(super) struct Build {
    pub copy: TreeCopy,
    pub dir: PathBuf,
    /// Where woven code records the sites that it reaches.
    pub reach_dir: PathBuf,
    pub purpose: Purpose,
    /// What is built.
    pub targets: Vec<String>,
    pub jobs: usize,
    out: PathBuf,
    settings: Cmake,
    model: OnceCell<Model>,
    /// The objects that may hold edited code.
    edited: RefCell<BTreeSet<ObjectId>>,
    /// Those that may hold switches. With none on they do what the original does, so they can stay.
    woven: RefCell<BTreeSet<ObjectId>>,
}

/// A file as the compiler is to read it.
pub(super) struct Edited<'a> {
    /// From the copy's home.
    pub place: &'a Path,
    pub bytes: Vec<u8>,
    pub original: &'a [u8],
    /// Whether the build may write it again.
    pub is_generated: bool,
}

/// How one build goes.
#[derive(Clone, Copy)]
pub(super) struct Make {
    pub keeps_going: bool,
    pub budget: Budget,
    /// For woven programs that the build itself runs.
    pub limit: u64,
}

impl Default for Make {
    fn default() -> Self {
        Self {
            keeps_going: false,
            budget: Budget::UNLIMITED,
            limit: Activation::Original.limit(0),
        }
    }
}

impl Build {
    /// Makes the copy. It is configured when it is first needed.
    pub fn claim(
        out: &Path,
        contents: Contents,
        purpose: Purpose,
        settings: &Cmake,
        jobs: usize,
    ) -> Result<Self, Error> {
        let work = out_dir::work_dir(out)?.join(format!("{purpose:?}").to_lowercase());
        let copy = TreeCopy::claim(&work, Vec::new(), |_| Ok(contents))?;
        Ok(Self {
            dir: copy.home.join("build"),
            reach_dir: copy.home.join("reach"),
            copy,
            purpose,
            targets: Vec::new(),
            jobs,
            out: out.into(),
            settings: settings.clone(),
            model: OnceCell::new(),
            edited: RefCell::default(),
            woven: RefCell::default(),
        })
    }

    /// The same source and targets, for another purpose.
    pub fn twin(&self, purpose: Purpose) -> Result<Self, Error> {
        let mut twin = Self::claim(
            &self.out,
            self.copy.contents().clone(),
            purpose,
            &self.settings,
            self.jobs,
        )?;
        twin.targets = self.targets.clone();
        Ok(twin)
    }

    pub fn home(&self) -> &Path {
        &self.copy.home
    }

    /// Where a file that a tool names from `dir` is, from the home. `None` if it is outside.
    pub fn place_of(&self, dir: &Path, file: &Path) -> Option<PathBuf> {
        let named = dir.join(file);
        // Most are the system's headers, which are not worth a look at the disk.
        let real = named
            .starts_with(self.home())
            .then(|| named.canonicalize().ok())??;
        Some(real.strip_prefix(self.home()).ok()?.into())
    }

    pub fn model(&self) -> Result<&Model, Error> {
        if let Some(model) = self.model.get() {
            return Ok(model);
        }
        let model = self.configure()?;
        self.copy.keep_outputs(&self.dir);
        Ok(self.model.get_or_init(|| model))
    }

    /// Has the next build compile `objects`, and those that the last edits went into.
    pub fn invalidate(&self, objects: BTreeSet<ObjectId>) -> Result<(), Error> {
        self.remove_edited(|_| true)?;
        self.edited.replace(objects);
        self.remove_edited(|_| true)
    }

    /// Lets the objects of the last edits, which were a weave, outlast [`Self::invalidate`].
    pub fn keep_weave(&self) {
        self.woven.borrow_mut().extend(self.edited.take());
    }

    /// Has the next build compile them after all.
    pub fn drop_weave(&self) {
        self.edited.borrow_mut().extend(self.woven.take());
    }

    fn remove_edited(&self, is_chosen: impl Fn(&Path) -> bool) -> Result<(), Error> {
        let compiles = &self.model()?.compiles;
        for id in self.edited.borrow().iter() {
            let own = &compiles[compiles.partition_point(|it| it.id < *id)..];
            let own = Vec::from_iter(
                own.iter()
                    .take_while(|it| it.id == *id)
                    .map(|it| &it.object),
            );
            if own.is_empty() {
                return Err(Error::CannotRun(format!(
                    "CMake gives {} other sources each time that it configures the project",
                    id.target
                )));
            }
            (own.iter().filter(|it| is_chosen(it)))
                .try_for_each(|it| files::remove(&self.home().join(it)))?;
        }
        Ok(())
    }

    /// Builds the unmutated copy, which has to succeed.
    pub fn make_plain(&self) -> Result<(), Error> {
        let output = self.make(&[], Make::default())?;
        match output.status.success() {
            true => Ok(()),
            false => Err(Error::CannotRun(format!(
                "the project does not build: {}",
                self.errors(&output)
            ))),
        }
    }

    /// Builds with these files in place of the copy's. Call [`Self::invalidate`] first.
    pub fn make(&self, files: &[Edited], how: Make) -> Result<Output, Error> {
        self.model()?;
        let path = |file: &Edited| self.home().join(file.place);
        if !files.iter().all(|it| path(it).exists()) {
            self.make_plain()?;
            self.remove_edited(|_| true)?;
        }
        // A precompiled header is refused once a file in it has another size.
        self.remove_edited(|it| it.extension().is_some_and(|it| it == "gch" || it == "pch"))?;
        self.copy.reset()?;
        launcher::protect(self, files)?;
        let written = files
            .iter()
            .try_for_each(|it| overwrite(&path(it), &it.bytes));
        let output = written.and_then(|()| self.run_build_tool(how));
        files
            .iter()
            .try_for_each(|it| overwrite(&path(it), it.original))?;
        self.copy.keep_outputs(&self.dir);
        output
    }

    fn run_build_tool(&self, how: Make) -> Result<Output, Error> {
        let mut arguments = vec![
            cmake_program("cmake")?.into(),
            "--build".into(),
            self.dir.clone().into(),
        ];
        let own: &[&str] = match (self.model()?.uses_ninja, how.keeps_going) {
            (true, true) => &["-k", "0"],
            (true, false) => &[],
            // Otherwise the errors of two compilers would be mixed.
            (false, true) => &["-Oline", "-k"],
            (false, false) => &["-Oline"],
        };
        let (jobs, targets) = (
            format!("-j{}", self.jobs),
            self.targets.iter().map(String::as_str),
        );
        let words = [&*jobs, "--target"]
            .into_iter()
            .chain(targets)
            .chain(["--"])
            .chain(own.iter().copied());
        arguments.extend(words.map(OsString::from));
        let variables = Environment::for_tools(self).assignments();
        let program = Program {
            dir: self.dir.as_os_str(),
            arguments: arguments.iter().map(OsString::as_os_str).collect(),
            variables: variables.iter().map(AsRef::<OsStr>::as_ref).collect(),
            locks: how.limit,
        };
        let output = ForkServer::start(ALL_OUTPUT).and_then(|mut it| it.run(&program, &how.budget));
        output.map_err(|error| Error::CannotRun(format!("cannot run cmake: {error}")))
    }

    /// The end of a failed tool's output, from its first error if that is near, with the user's paths.
    pub fn errors(&self, output: &Output) -> String {
        let text = output
            .text()
            .replace(&format!("{}/", self.copy.root.display()), "");
        let lines = Vec::from_iter(text.lines());
        let first = lines.iter().position(|it| {
            it.contains("error: ")
                || it.contains("undefined reference")
                || it.starts_with("CMake Error")
        });
        let shown = match first {
            Some(first) => {
                Vec::from_iter(lines[first.saturating_sub(2)..].iter().copied().take(40)).join("\n")
            }
            None => step::last_lines(&text),
        };
        let hints = HINTS.iter().filter(|it| text.contains(it.0)).map(|it| it.1);
        let lines = Vec::from_iter([shown.trim_end()].into_iter().chain(hints.take(1)));
        format!("it {}\n{}", output.status, lines.join("\n"))
    }
}

impl Drop for Build {
    /// Only a build that is left in order is used again.
    fn drop(&mut self) {
        self.drop_weave();
        if self.model.get().is_some()
            && self.invalidate(BTreeSet::new()).is_ok()
            && self.copy.reset().is_ok()
        {
            let _ = self.mark_reusable();
        }
    }
}

/// Changes a file's bytes, and not its time.
fn overwrite(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let old = path.metadata().at(path)?;
    // A generator may have made it read-only, or a link to another file.
    files::remove(path)?;
    fs::write(path, bytes).at(path)?;
    let file = File::open(path).at(path)?;
    file.set_permissions(old.permissions()).at(path)?;
    file.set_modified(old.modified().at(path)?).at(path)
}
