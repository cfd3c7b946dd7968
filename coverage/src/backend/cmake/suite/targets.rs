//! Builds the targets that the tests need, and lists the tests.

use super::case::Program;
use super::ctest::{self, Registered};
use crate::backend::cmake::build::{Build, Target};
use crate::backend::cmake::settings;
use crate::{Error, files, globs};

/// Sets the targets of `build`. `binaries` are the globs of `test-binaries`.
///
/// They add the programs that CTest doesn't know. If it knows them all, they can only be meant as a
/// choice among its tests.
pub(crate) fn build(build: &mut Build, binaries: &[String]) -> Result<Vec<Registered>, Error> {
    let targets = &build.model()?.targets;
    let programs = Vec::from_iter(
        targets
            .iter()
            .filter(|it| it.is_program)
            .map(|it| (it.name.clone(), it.file.clone())),
    );
    // No test is linked with a plugin, or with a program that CTest runs before all tests.
    let custom = files::read_text(&build.dir.join("CTestCustom.cmake")).unwrap_or_default();
    let is_implied = |it: &&Target| it.is_module || it.is_program && custom.contains(&it.name);
    let modules = Vec::from_iter(targets.iter().filter(is_implied).map(|it| it.name.clone()));
    let mut named = Vec::new();
    for pattern in binaries {
        let glob = globs::of_filter(&[pattern.trim_start_matches("./").into()])?;
        let matches = |(name, file): &&(String, std::path::PathBuf)| {
            let path = file.strip_prefix(&build.dir).unwrap_or(file);
            glob.is_match(name)
                || glob.is_match(if pattern.contains('/') {
                    path.as_os_str()
                } else {
                    file.file_name().unwrap_or_default()
                })
        };
        let own = Vec::from_iter(programs.iter().filter(matches));
        if own.is_empty() {
            return Err(settings::invalid(format!(
                "`test-binaries` has `{pattern}`, which matches no program that CMake builds"
            )));
        }
        named.extend(own);
    }
    named.sort();
    named.dedup();
    let mut make = |targets: Vec<String>| {
        build.targets = targets;
        build.make_plain()?;
        let lists = ctest::lists(build)
            .into_iter()
            .flat_map(|it| files::read_text(&it));
        Ok::<_, Error>((ctest::registered(build)?, String::from_iter(lists)))
    };
    let names = Vec::from_iter(named.iter().map(|it| it.0.clone()));
    if !named.is_empty() {
        let (mut tests, _) = make([&*names, &modules].concat())?;
        let is_named = |test: &Registered| named.iter().any(|it| test.runs(&it.1));
        if named
            .iter()
            .all(|it| tests.iter().any(|test| test.runs(&it.1)))
            && tests
                .iter()
                .all(|it| !is_named(it) || it.depends.is_empty())
        {
            for test in tests.iter_mut().filter(|it| !is_named(it)) {
                test.left_out = Some("not among `test-binaries`");
            }
            return Ok(tests);
        }
    }
    let mut targets = [vec!["all".into()], names].concat();
    let (mut tests, lists) = make(targets.clone())?;
    // Projects with a target such as `check` leave their tests out of `all`.
    let commands = Vec::from_iter(lists.lines().filter_map(|line| {
        let arguments = line.trim_start().strip_prefix("add_test(")?;
        arguments
            .split('"')
            .nth(if arguments.starts_with('"') { 3 } else { 1 })
    }));
    let is_listed = |name: &str, file: &str| {
        commands.contains(&file)
            || commands.contains(&name)
            || lists.contains(&format!("/{name}[1]_include"))
    };
    let missing = programs
        .iter()
        .filter(|(name, file)| !file.exists() && is_listed(name, &file.to_string_lossy()));
    let missing = Vec::from_iter(missing.map(|it| it.0.clone()));
    if !missing.is_empty() {
        targets.extend(missing);
        (tests, _) = make(targets)?;
    }
    named.retain(|it| !tests.iter().any(|test| test.runs(&it.1)));
    tests.extend(named.into_iter().map(|(name, file)| Registered {
        name: name.clone(),
        program: Program {
            dir: file.parent().unwrap_or(file).display().to_string(),
            arguments: vec![file.display().to_string()],
            ..Program::default()
        },
        ..Registered::default()
    }));
    Ok(tests)
}
