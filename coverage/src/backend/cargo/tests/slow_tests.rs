//! A slow test that has just passed runs again only if it is needed.

use std::time::Duration;

use rstest::rstest;

use super::*;
use crate::backend::Project;
use crate::backend::cargo::project::CargoProject;
use crate::backend::cargo::workspace::Workspace;
use crate::model::Unreliability;

const UNCHECKED: &str = "pub fn maybe() -> bool { true }\n";

/// The test `slow` has this `body`, in which `turn` counts its runs from 0.
fn with_slow_test(library: &str, body: &str) -> Bench {
    let bench = Bench::package("");
    let test = format!(
        "#[test] fn slow() {{
            let turn = std::fs::read({0:?}).unwrap_or_default().len();
            std::fs::write({0:?}, vec![0; turn + 1]).unwrap();
            {body}
        }}",
        bench.dir.path().join("turns")
    );
    bench.write("src/lib.rs", [library, &test].concat());
    bench
}

/// The run, and how often `slow` ran in it.
fn run(bench: &Bench) -> (MutationRun, usize) {
    let (options, turns) = (&bench.options, bench.dir.path().join("turns"));
    let project = CargoProject::new(Workspace::load(&options.dir).unwrap(), options.clone());
    let project = (project.unwrap()).with_passed_test("tiny slow", Duration::from_secs(5));
    let (mutator, all) = (project.mutator().unwrap(), &|_: &_| true);
    let run = mutation::run(&*mutator, &options.mutation, all, all, &|_| ()).unwrap();
    let count = fs::read(&turns).unwrap_or_default().len();
    files::remove(&turns).unwrap();
    (run, count)
}

#[test]
fn it_does_not_run_if_the_others_kill_every_mutant_unless_a_limit_rests_on_its_time() {
    let bench = with_slow_test(CAUGHT, "yes();");
    let (quick, turns) = run(&bench);
    assert_eq!((verdicts(&quick), turns), (vec!["caught".into()], 0));
    bench.write("mutants.toml", "timeout_multiplier = 2");
    assert_eq!(run(&bench).1, 2);
}

#[rstest]
fn it_meets_every_survivor_of_the_others(#[values(false, true)] fail_fast: bool) {
    let mut bench = with_slow_test(&[CAUGHT, UNCHECKED].concat(), "assert!(maybe())");
    bench.options.mutation.fail_fast = fail_fast;
    // The second time it is a known killer. Each time it is recorded once, fails three times, and
    // passes before and after the last of those.
    for _ in 0..2 {
        let (run, turns) = run(&bench);
        assert_eq!((verdicts(&run), turns), (vec!["caught".into(); 2], 6));
    }
}

#[test]
fn a_survivor_has_it_recorded_twice_which_shows_that_its_path_varies() {
    let body = "yes(); if turn > 0 { assert!(maybe()) }";
    let (run, _) = run(&with_slow_test(&[CAUGHT, UNCHECKED].concat(), body));
    assert_eq!(verdicts(&run), ["caught"; 2]);
}

#[test]
fn it_loses_its_kills_if_its_second_recording_fails() {
    let library = [UNCHECKED, "pub fn unreached() -> bool { true }\n"].concat();
    let (run, _) = run(&with_slow_test(&library, "assert!(maybe() && turn != 6)"));
    assert_eq!(verdicts(&run), ["missed"; 2]);
    assert_eq!(run.unreliable_tests[0].kind, Unreliability::Flakes);
}
