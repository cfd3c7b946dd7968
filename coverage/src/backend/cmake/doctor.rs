//! What the gate needs for a CMake project, and whether this machine has it.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::build::{Compiler, Family, LEAST_CMAKE, Purpose, cmake_program};
use super::settings::Settings;
use super::{paths, root_of};
use crate::{Error, step};

pub struct Need {
    pub name: String,
    /// Without one that is not, the gate does less and says so.
    pub is_required: bool,
    /// Its version and its file, or why it is missing.
    pub found: Result<(String, PathBuf), String>,
}

/// `None` if `dir` is in no CMake project.
pub fn needs(dir: &Path) -> Result<Option<Vec<Need>>, Error> {
    let Some(root) = root_of(dir) else {
        return Ok(None);
    };
    let arguments = Settings::read(&root)?.cmake.args;
    let need = |name: &str, is_required, found| Need {
        name: name.into(),
        is_required,
        found,
    };
    let generator = arguments.join(" ") + &std::env::var("CMAKE_GENERATOR").unwrap_or_default();
    let has_only_ninja = paths::program("make").is_none() && paths::program("ninja").is_some();
    let builder = if generator.contains("Ninja") || has_only_ninja {
        "ninja"
    } else {
        "make"
    };
    let mut needs = Vec::from(["cmake", "ctest"].map(|name| need(name, true, cmake(name))));
    needs.push(need(
        builder,
        true,
        paths::program(builder)
            .map(versioned)
            .ok_or(format!("{builder} is missing")),
    ));
    let compilers = [("CXX", "c++"), ("C", "cc")]
        .map(|(language, usual)| compiler(language, usual, &arguments));
    let main = compilers.iter().find_map(|it| it.1.as_ref().ok());
    for (name, (is_chosen, found)) in ["C++ compiler", "C compiler"].into_iter().zip(&compilers) {
        let found = found.clone().map(|it| (it.major.to_string(), it.path));
        needs.push(need(name, *is_chosen || main.is_none(), found));
    }
    if let Some(compiler) = main {
        let tools: &[&str] = if compiler.family == Family::Gcc {
            &["gcov"]
        } else {
            &["llvm-cov", "llvm-profdata"]
        };
        let version = |path| (compiler.major.to_string(), path);
        needs.extend(tools.iter().map(|name| {
            need(
                name,
                true,
                compiler
                    .tool(name)
                    .map(version)
                    .map_err(|it| it.to_string()),
            )
        }));
        needs.push(need(
            "line counters",
            true,
            links(compiler, Purpose::Lines).map(version),
        ));
        needs.push(need(
            "sanitizer",
            false,
            links(compiler, Purpose::Sanitizer).map(version),
        ));
    }
    Ok(Some(needs))
}

fn versioned(path: PathBuf) -> (String, PathBuf) {
    let about = step::run(Command::new(&path).arg("--version")).unwrap_or_default();
    let version = about
        .split_whitespace()
        .find(|it| it.starts_with(|c: char| c.is_ascii_digit()));
    (version.unwrap_or("-").into(), path)
}

fn cmake(name: &str) -> Result<(String, PathBuf), String> {
    let (version, path) = versioned(cmake_program(name).map_err(|it| it.to_string())?);
    let (major, minor) = LEAST_CMAKE;
    match Vec::from_iter(version.split('.').map_while(|it| it.parse::<u32>().ok()))
        >= vec![major, minor]
    {
        true => Ok((version, path)),
        false => Err(format!(
            "{name} {major}.{minor} or later is missing ({} is {version})",
            path.display()
        )),
    }
}

/// Whether the user has chosen the compiler of a language, and the one that CMake would take.
fn compiler(language: &str, usual: &str, arguments: &[String]) -> (bool, Result<Compiler, String>) {
    let set = arguments
        .iter()
        .rev()
        .find_map(|it| it.strip_prefix(&format!("-DCMAKE_{language}_COMPILER=")))
        .map(String::from);
    let variable = std::env::var(if language == "C" { "CC" } else { language }).ok();
    let chosen = set.or(variable.and_then(|it| Some(it.split_whitespace().next()?.into())));
    let name = chosen.as_deref().unwrap_or(usual);
    let found = paths::program(name).ok_or(format!("{name} is missing"));
    (
        chosen.is_some(),
        found.and_then(|it| Compiler::at(&it).ok_or(format!("{name} is neither gcc nor clang"))),
    )
}

/// Clang's run-time libraries come in a package of their own.
fn links(compiler: &Compiler, purpose: Purpose) -> Result<PathBuf, String> {
    let dir = tempfile::tempdir().map_err(|it| it.to_string())?;
    std::fs::write(dir.path().join("a.c"), "int main(void) { return 0; }\n")
        .map_err(|it| it.to_string())?;
    let mut command = Command::new(&compiler.path);
    command
        .current_dir(&dir)
        .args(["-x", "c", "a.c"])
        .args(compiler.instrumentation(purpose, "a.profraw".as_ref()));
    step::run(&mut command)
        .map(|_| compiler.path.clone())
        .map_err(|it| it.to_string())
}
