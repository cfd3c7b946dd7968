//! The Cargo command that runs one test again.

use ginproof_harness::Replay;

use super::cargo_test::doctests;
use super::cargo_test::programs::WHOLE_PROGRAM;
use super::test_arguments::FOR_IGNORED;
use crate::backend::api::with_flags;
use crate::model::{Test, TestFlags};

/// See [`crate::backend::Backend::replay_test`].
pub(super) fn test(flags: &[String], tests: &[Test], name: &str, flakes: bool) -> Replay {
    let (binary_id, name) = name.split_once(' ').unwrap_or(("", name));
    let (package, binary) = binary_id.split_once("::").unwrap_or((binary_id, ""));
    let (manifest, flags) = match flags {
        [flag, dir, rest @ ..] if flag == "--dir" => (Some(format!("{dir}/Cargo.toml")), rest),
        all => (None, all),
    };
    let argument =
        |flag: &String| Some(flag.strip_prefix(TestFlags::ARGUMENT)?.get(1..)?.to_owned());
    // The test's name takes the place of the filters, and its target that of the others.
    let mut ignored = Vec::from_iter(flags.iter().filter_map(argument));
    ignored.retain(|it| FOR_IGNORED.contains(&&**it));
    let others = flags.iter().filter(|it| argument(it).is_none()).cloned();
    let (targets, flags): (Vec<_>, Vec<_>) =
        others.partition(|it| it == "--lib" || it == "--tests");
    let cargo = |tool: &[&str]| {
        let replay = Replay::default().args(["cargo"]).args(tool.iter().copied());
        with_flags(replay.flags("--manifest-path", &manifest), &flags).flag("-p", package)
    };
    let with_target = |replay: Replay| match binary.split_once('/') {
        Some((kind, name)) => replay.flag(&format!("--{kind}"), name),
        None if binary.is_empty() => replay.args(["--lib"]),
        None => replay.flag("--test", binary),
    };
    if binary_id.ends_with(doctests::BINARY) {
        // rustdoc splits a filter at spaces.
        let item = name.split(" - ").nth(1).and_then(|it| it.split_once(' '));
        let item = item.map(|it| it.0).filter(|it| !it.starts_with('('));
        let replay = cargo(&["test"]).args(["--doc"]).args(item);
        return ignored.into_iter().fold(replay, Replay::passed_on);
    }
    if name == WHOLE_PROGRAM {
        return with_target(cargo(&["test"]));
    }
    let mut nextest = match flakes {
        true => cargo(&["nextest", "run", "--stress-count", "50"]),
        false => cargo(&["nextest", "run"]),
    };
    // nextest can't list a program without a harness, so it must not see the other targets. Nor
    // must Cargo if the run left some out, since they may not build.
    if !targets.is_empty()
        || tests
            .iter()
            .any(|it| it.package == package && it.name == WHOLE_PROGRAM)
    {
        nextest = with_target(nextest);
    }
    nextest.args(["--", "--exact", name]).args(ignored)
}
