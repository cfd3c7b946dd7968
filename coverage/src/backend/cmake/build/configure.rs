//! Runs the prepare step and CMake in a copy.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::{Build, Environment, Model, Purpose, launcher, model};
use crate::backend::cmake::paths;
use crate::engine::copy::Entry;
use crate::engine::mutation::hash;
use crate::error::At;
use crate::{Error, files, step};

/// The first that says which compilers it uses.
pub(crate) const LEAST_CMAKE: (u32, u32) = (3, 20);
/// Describes what the build was configured from, while no run is using it.
const REUSABLE: &str = "reusable";
/// A change of these may change the compiler, which no build tool notices.
const TOOLCHAIN: [&str; 12] = [
    "CC",
    "CXX",
    "HIPCXX",
    "CFLAGS",
    "CXXFLAGS",
    "HIPFLAGS",
    "LDFLAGS",
    "PATH",
    "CMAKE_GENERATOR",
    "CMAKE_BUILD_TYPE",
    "CMAKE_PREFIX_PATH",
    "CMAKE_TOOLCHAIN_FILE",
];

/// `cmake` or `ctest`.
pub(crate) fn cmake_program(name: &str) -> Result<PathBuf, Error> {
    let (major, minor) = LEAST_CMAKE;
    let missing = || {
        Error::CannotRun(format!(
            "{name} is missing: install CMake {major}.{minor} or later"
        ))
    };
    paths::program(name).ok_or_else(missing)
}

impl Build {
    pub(super) fn configure(&self) -> Result<Model, Error> {
        let mark = self.home().join(REUSABLE);
        // CMake may have copied a file that is now gone, and a run that was killed may have left mutants.
        let (old, new) = (
            fs::read_to_string(&mark).unwrap_or_default(),
            self.description(),
        );
        let new = HashSet::<_>::from_iter(new.lines());
        if old.is_empty() || !old.lines().all(|it| new.contains(it)) {
            files::remove(&self.dir)?;
        }
        // The cache would keep whatever was found or set the last time.
        files::remove(&self.dir.join(paths::CACHE))?;
        files::remove(&mark)?;
        let environment = Environment::for_tools(self);
        for line in &self.settings.prepare {
            let mut shell = environment.command("/bin/sh");
            // For `ginproof torture --export`, wherever this program is.
            shell.envs(std::env::current_exe().map(|it| ("GINPROOF", it)));
            self.run_step(
                shell.args(["-c", line]),
                &format!("the prepare step `{line}`"),
            )?;
        }
        model::ask(&self.dir)?;
        self.run_step(&mut self.cmake(&environment)?, "CMake's configure step")?;
        let model = Model::read(self)?;
        launcher::write(self, &model)?;
        Ok(model)
    }

    fn run_step(&self, command: &mut Command, what: &str) -> Result<(), Error> {
        let output = step::attempt(command.current_dir(&self.copy.root))?;
        match output.status.success() {
            true => Ok(()),
            false => Err(Error::CannotRun(format!(
                "{what} failed: {}",
                self.errors(&output)
            ))),
        }
    }

    fn cmake(&self, environment: &Environment) -> Result<Command, Error> {
        let (mut cmake, arguments) = (
            environment.command(cmake_program("cmake")?),
            &self.settings.args,
        );
        let has_generator = arguments.iter().any(|it| it.starts_with("-G"))
            || std::env::var_os("CMAKE_GENERATOR").is_some();
        if !has_generator && paths::program("make").is_none() && paths::program("ninja").is_some() {
            cmake.arg("-GNinja");
        }
        cmake.args(arguments).arg("--no-warn-unused-cli");
        cmake
            .arg("-S")
            .arg(self.copy.root.join(&self.settings.source))
            .arg("-B")
            .arg(&self.dir);
        let links = match self.purpose {
            Purpose::Lines => ["--coverage", "-fprofile-instr-generate"],
            Purpose::Mutants => ["", ""],
            Purpose::Sanitizer => ["-fsanitize=address"; 2],
        };
        let theirs = arguments.iter().rev().find_map(|it| {
            let (name, value) = it.strip_prefix("-D")?.split_once('=')?;
            (name.split(':').next() == Some("CMAKE_PROJECT_INCLUDE")).then_some(value)
        });
        let ours = self.write_if_changed("project.cmake", include_str!("project.cmake"))?;
        let launcher = launcher::path(self);
        let definitions = [
            ("CMAKE_PROJECT_INCLUDE", &*ours.to_string_lossy()),
            ("GINPROOF_USER_INCLUDE", theirs.unwrap_or_default()),
            ("GINPROOF_LAUNCHER", &launcher.to_string_lossy()),
            ("GINPROOF_GCC_LINK", links[0]),
            ("GINPROOF_CLANG_LINK", links[1]),
            ("CMAKE_EXPORT_COMPILE_COMMANDS", "ON"),
            // A check of the source at configure time must not see a mutant.
            ("CMAKE_SUPPRESS_REGENERATION", "ON"),
        ];
        cmake.args(definitions.map(|(name, value)| format!("-D{name}={value}")));
        Ok(cmake)
    }

    /// A digest of all that a build directory doesn't notice by itself, and a line for each file.
    fn description(&self) -> String {
        let places = self
            .copy
            .contents()
            .entries
            .keys()
            .filter(|it| it.iter().all(|it| it != ".git"));
        self.digest() + &String::from_iter(places.map(|it| format!("\n{}", it.display())))
    }

    fn digest(&self) -> String {
        let entries = &self.copy.contents().entries;
        let scripts = entries.iter().filter_map(|(place, entry)| match entry {
            Entry::File(from) if paths::is_cmake(place) => Some((place, fs::read(from).ok())),
            _ => None,
        });
        let program = std::env::current_exe()
            .and_then(|it| it.metadata()?.modified())
            .ok();
        let variables = TOOLCHAIN.map(std::env::var_os);
        hash((
            program,
            &self.settings,
            variables,
            self.home(),
            Vec::from_iter(scripts),
        ))
        .to_string()
    }

    pub(super) fn mark_reusable(&self) -> Result<(), Error> {
        let mark = self.home().join(REUSABLE);
        fs::write(&mark, self.description()).at(&mark)
    }
}
