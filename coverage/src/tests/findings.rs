//! What fails the gate, and what each finding and figure says.

use rstest::rstest;

use super::*;
use crate::gate::why_it_survived;
use crate::model::{Difference, Engine, Unreliability, UnreliableTest};

/// Every stage has something to complain of.
fn failing(options: &Options) -> Results {
    let mut results = begun(options);
    let tests = vec![test("bad", Status::Failed("it said so\n".into()))];
    results.measured = measurement(tests, vec![file(&[3, 0, 0], Some(50.0))]);
    results.sources = [("p/src/lib.rs".into(), "one\ntwo\nthree\n".into())].into();
    results.mutation = Some(mutation_run(&[Verdict::Missed]));
    results
}

fn texts(results: &Results) -> Vec<String> {
    let text = |it: &ginproof_harness::Finding| {
        let place = it.location.as_ref().map(ToString::to_string);
        let (place, detail) = (place.unwrap_or_default(), it.detail.join("\n"));
        format!(
            "{} [{place}] {}\n{detail}\n{}",
            it.id, it.message, it.replay
        )
    };
    results.findings().iter().map(text).collect()
}

#[test]
fn a_finding_says_what_happened_where_and_how_to_see_it_again() {
    let expected = [
        "test-failed [] p::suite bad fails\nit said so\ncargo nextest run -p p -- --exact bad",
        "floor-missed [p/src/lib.rs:2] 1 of 3 lines covered (33.3%), below the floor of 50%\n   \
         2 | two\n   3 | three\nginproof coverage -p p -f p/src/lib.rs",
        "mutant-survived [p/src/lib.rs:2] replace * with + in f\nno test noticed\n \
         2\n 3\n-x * 2\n+x + 2\n 5\n 6\nginproof mutants -F '^p/src/lib\\.rs:2:7:'",
    ];
    assert_eq!(texts(&failing(&options(Stages::All))), expected);
}

#[test]
fn a_replay_keeps_the_flags_that_decide_the_verdict() {
    let mut options = options(Stages::All);
    options.selection.base = Some("main".into());
    options.dir = "my dir".into();
    options.features.lists = vec!["a b".into()];
    options.features.no_default = true;
    options.mutation.config = Some("m n=.toml".into());
    options.mutation.engine = Engine::Rebuild;
    options.selection.packages = vec!["p".into()];
    let findings = failing(&options).findings();
    let replays: Vec<_> = findings.into_iter().map(|it| it.replay).collect();
    let features = "--features 'a b' --no-default-features";
    let expected = [
        format!(
            "cargo nextest run --manifest-path 'my dir/Cargo.toml' {features} -p p -- --exact bad"
        ),
        format!("ginproof coverage --dir 'my dir' {features} --base main -p p -f p/src/lib.rs"),
        format!(
            "ginproof mutants --dir 'my dir' {features} --config 'm n=.toml' -p p --engine rebuild -F '^p/src/lib\\.rs:2:7:'"
        ),
    ];
    assert_eq!(replays, expected);
}

#[test]
fn a_survivor_outside_the_units_is_replayed_on_every_member() {
    let mut options = options(Stages::All);
    options.selection.every_member = true;
    assert_eq!(
        failing(&options).findings()[2].replay,
        "ginproof mutants --workspace -F '^p/src/lib\\.rs:2:7:'"
    );
}

#[test]
fn features_are_not_mistaken_for_a_directory() {
    let mut options = options(Stages::All);
    options.features.lists = vec!["a".into()];
    options.features.all = true;
    assert_eq!(
        failing(&options).findings()[0].replay,
        "cargo nextest run --features a --all-features -p p -- --exact bad"
    );
}

#[test]
fn a_mutation_run_without_survivors_fails_if_it_cannot_be_trusted() {
    let unreliable = |kind| UnreliableTest {
        name: "p::suite t".into(),
        kind,
        output: "output".into(),
    };
    let mut results = passing(&options(Stages::All));
    assert_eq!(ids(&results), [""; 0]);
    let run = results.mutation.as_mut().unwrap();
    run.unreliable_tests = [Unreliability::Fails, Unreliability::Flakes]
        .map(unreliable)
        .into();
    run.unmatched_exclusions = vec!["gone".into()];
    run.differences = vec![Difference {
        name: "a+b".into(),
        woven: Verdict::Caught,
        rebuilt: Verdict::Missed,
    }];
    let expected = [
        "test-failed",
        "test-flaky",
        "exclusion-unmatched",
        "engines-differ",
    ];
    assert_eq!(ids(&results), expected);
    assert_eq!(
        results.findings()[3].replay,
        r"ginproof mutants -F '^a\+b$' --verify 1"
    );
}

#[rstest]
#[case(&[1, 0], None, None)]
#[case(&[0, 0], None, Some("floor-missed: p has 1 of 4 lines covered (25.0%), below the floor of 50%"))]
#[case(&[], None, Some("floor-unmeasured: the floor of p holds no line: it has no code in this build"))]
#[case(&[], Some("main"), None)]
fn a_units_floor_holds_for_the_sum_of_its_files(
    #[case] hits: &[u64],
    #[case] base: Option<&str>,
    #[case] finding: Option<&str>,
) {
    let mut options = options(Stages::Coverage);
    options.selection.base = base.map(Into::into);
    let mut results = passing(&options);
    results.unit_floors = [("p".into(), 50.0)].into();
    let half = file(&[1, 0][..hits.len()], None);
    results.measured.as_mut().unwrap().files = vec![half, file(hits, None)];
    let found = results.findings().pop();
    let found = found.map(|it| format!("{}: {}", it.id, it.message));
    assert_eq!(found.as_deref(), finding);
}

#[test]
fn an_unmeasured_floor_is_a_finding_but_no_failed_test() {
    let mut results = passing(&options(Stages::All));
    results.unmeasured_floors = vec!["hw".into()];
    assert_eq!(ids(&results), ["floor-unmeasured"]);
    assert!(!results.tests_fail() && failing(&options(Stages::All)).tests_fail());
}

#[rstest]
#[case(0, "never reached by a test")]
#[case(3, "reached, but not noticed, by t, t, t")]
#[case(5, "reached, but not noticed, by t, t, t and 2 more")]
fn a_survivor_names_the_first_tests_that_reach_it(#[case] tests: usize, #[case] why: &str) {
    let mut survivor = outcome(0, Verdict::Missed);
    survivor.reached_by = Some(vec!["t".into(); tests]);
    assert_eq!(why_it_survived(&survivor), why);
}

#[test]
fn each_unit_has_its_own_figures() {
    use Verdict::*;
    let mut results = begun(&options(Stages::All));
    let mut tests = vec![test("good", Status::Passed); 3];
    tests.push(test("bad", Status::Failed(String::new())));
    tests.push(test("off", Status::NotRun("ignored".into())));
    tests[0].unit = "q".into();
    let mut files = vec![file(&[1, 0, 1], None), file(&[1, 1, 1], None)];
    (files[1].unit, files[1].path) = ("q".into(), "q/src/lib.rs".into());
    results.measured = measurement(tests, files);
    results.mutation = Some(mutation_run(&[
        Caught, Caught, Timeout, Missed, Missed, Unviable, NotBuilt,
    ]));

    let own = json!({
        "name": "p",
        "tests": {"passed": 2, "failed": 1, "not_run": 1},
        "lines": {"covered": 2, "total": 3},
        "mutants": {"caught": 2, "timeout": 1, "missed": 2, "unviable": 1, "not_built": 1, "equivalent": 0},
    });
    let units = results.units();
    assert_eq!(
        (json!(units[0]), &*units[1].name, units.len()),
        (own, "q", 2)
    );
    assert_eq!(results.uncovered(), [("p/src/lib.rs", vec![2])].into());
    assert_eq!(
        results.summary(),
        "3 of 4 tests passed, 5 of 6 lines covered, 3 of 5 mutants caught"
    );
}

#[test]
fn the_summary_says_what_was_left_out() {
    let mut change = options(Stages::Coverage);
    change.selection.in_diff = Some("x.diff".into());
    assert_eq!(
        passing(&change).summary(),
        "the change only: 1 of 1 test passed, 2 of 2 changed lines covered"
    );
    let mut shard = options(Stages::All);
    shard.mutation.shard = "1/2".parse().ok();
    assert_eq!(begun(&shard).summary(), "shard 1/2 only: mutants not run");
}
