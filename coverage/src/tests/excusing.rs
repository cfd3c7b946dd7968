//! Functions that no test runs, skip comments, the floor on mutants, and `--iterate`.

use rstest::rstest;

use super::marked::{Marked, PATH, failures};
use super::*;
use crate::gate::{State, iterate, run, skips};
use crate::model::{Genre, Operators};

fn plain() -> Marked {
    Marked::new(json!({}))
}

#[rstest]
#[case::one_line("fn a() {} /*0*/\nfn b() {}", "NotRun Run")]
#[case::partly_run("fn a() {\nb() /*0*/\n} /*0*/", "Run")]
#[case::nested("fn a() {\nfn b() {} /*0*/\n}", "Run NotRun")]
#[case::only_the_inner_one("fn a() { /*0*/\nfn b() {}\n} /*0*/", "NotRun Run")]
#[case::a_shared_line("fn a() {\n} fn b() {\n} /*0*/", "Run NotRun")]
#[case::one_line_for_two("fn a() {} fn b() {}", "Uncounted Uncounted")]
#[case::no_count("fn a() {} /*-*/\nfn b() {}", "Uncounted Run")]
#[case::skipped("fn a() {} /*0*/ // ginproof: skip why\nfn b() {}", "Skipped Run")]
#[case::partly_skipped("fn a() { /*0*/ // ginproof: skip why\n} /*0*/", "NotRun")]
fn a_function_is_judged_by_its_own_lines(#[case] source: &str, #[case] states: &str) {
    let results = plain().stages(source, &|_| true);
    let found = Vec::from_iter(results.functions.iter().map(|it| format!("{:?}", it.state)));
    assert_eq!(found.join(" "), states);
    assert_eq!(ids(&results).len(), states.matches("NotRun").count());
}

#[rstest]
#[case::caught("fn a() { 1 +/*k*/ 1 } /*0*/", State::Uncounted)]
#[case::not_caught("fn a() { 1 + 1 } /*0*/\nfn b() { 1 +/*k*/ 1 }", State::NotRun)]
fn only_its_own_caught_mutant_shows_that_a_function_has_run(
    #[case] source: &str,
    #[case] state: State,
) {
    assert_eq!(plain().run(source).functions[0].state, state);
}

#[test]
fn what_was_not_judged_is_counted_and_listed() {
    let source = "fn a() {} /*-*/\nfn b() {\nfn c() { 1 +/*k*/ 1 }\n}\nfn d() { 1 + 1 + 1 }";
    let mut results = plain().stages(source, &|_| true);
    let outcomes = &mut results.mutation.as_mut().unwrap().outcomes;
    (outcomes[1].verdict, outcomes[2].verdict) = (Verdict::Unviable, Verdict::Equivalent);
    let report = results.report();
    let end =
        "1 mutant equivalent, 2 functions with no viable mutant, 1 function with no line counts";
    assert!(report.summary.unwrap().ends_with(end));
    assert!(
        report
            .body
            .contains("mutant:\n  p/src/lib.rs:2: b\n  p/src/lib.rs:5: d\n")
    );
    assert_eq!(
        report.fields["no_line_counts"],
        json!(["p/src/lib.rs:1: a"])
    );
    results.extent.filters_names = true;
    assert!(results.unmutated_functions().is_empty());
    assert_eq!(results.functions_that_are(State::Run).count(), 3);
}

#[rstest]
#[case::its_line("fn f() {\na + 1; @\nb + 1\n}", Genre::BinaryOperator, 2, &[2])]
#[case::where_it_starts("fn f() {\na + 1;\nb + 1 @\n}", Genre::Statement, 3, &[3])]
#[case::not_a_whole_body("fn f() {\na + 1; @\nb\n}", Genre::FnValue, 3, &[])]
#[case::a_body_of_one_line("fn f() {\na + 1 @\n}", Genre::FnValue, 2, &[2])]
#[case::a_function("@\nfn f() {\na + 1;\nb\n}", Genre::FnValue, 4, &[3])]
#[case::one_statement("fn f() {\n@\na + 1; b + 1\n}", Genre::BinaryOperator, 3, &[3])]
fn a_comment_skips_the_mutants_that_start_in_its_code(
    #[case] source: &str,
    #[case] genre: Genre,
    #[case] last: usize,
    #[case] skipped: &[usize],
) {
    let mut results = plain().stages(&source.replace('@', "// ginproof: skip why"), &|_| true);
    let mut lines = Vec::new();
    for Outcome { mut mutant, .. } in results.mutation.take().unwrap().outcomes {
        (mutant.genre, mutant.span.end.line) = (genre, last);
        lines.extend(
            skips::take_mutant(&mut results.skips, &mutant).then_some(mutant.span.start.line),
        );
    }
    assert_eq!((&*lines, results.skipped().0), (skipped, skipped.len()));
}

#[test]
fn a_skipped_line_is_counted_apart_with_its_reason() {
    let source = "fn f() { 1 +/*k*/ 1;\n// ginproof: skip <no> GPU\nif a {\nb() /*0*/\n}\n}";
    let results = Marked::new(json!({"floors": {"p": 100}})).run(source);
    let report = results.report();
    assert_eq!(report.findings, []);
    assert!(
        report
            .summary
            .unwrap()
            .ends_with("5 of 5 lines covered, 1 of 1 mutant caught, 1 line skipped")
    );
    assert!(report.body.contains("p/src/lib.rs:2: 1 line: <no> GPU"));
    assert_eq!(report.fields["skipped"][0]["lines"], json!([4]));
    let stored: Results = serde_json::from_value(json!(results)).unwrap();
    assert_eq!(stored.skips, results.skips);
}

#[rstest]
#[case::whole((|_| ()) as fn(&mut Options), true)]
#[case::lines((|it| it.stages = Stages::Coverage) as fn(&mut Options), false)]
#[case::mutants((|it| it.stages = Stages::Mutants) as fn(&mut Options), false)]
#[case::names((|it| it.mutation.examine_re = vec!["f".into()]) as fn(&mut Options), false)]
#[case::operators((|it| it.mutation.operators = Operators::CARGO_MUTANTS) as fn(&mut Options), false)]
fn a_comment_that_skips_nothing_is_a_finding_if_the_run_can_tell(
    #[case] narrow: fn(&mut Options),
    #[case] can_tell: bool,
) {
    let mut tree = plain();
    narrow(&mut tree.options);
    let mut results = tree.stages(
        "fn f() {} // ginproof: skip a\n// ginproof: skip b",
        &|_| true,
    );
    skips::judge(&mut results, None);
    let expected = &["skip-unused 1", "skip-unused 2"][usize::from(!can_tell)..];
    assert_eq!(failures(&results), expected);
}

#[test]
fn a_comment_without_a_reason_is_refused() {
    let tree = plain();
    tree.sample.write(PATH, "\nfn f() {} // ginproof: skip");
    let project = project(&tree.sample, &tree.options).unwrap();
    let error = Plan::new(&project).err().unwrap().to_string();
    assert!(error.starts_with("p/src/lib.rs:2: a skip comment needs a reason"));
}

const HALF: &str = "fn f() { a +/*k*/ 1; b + 1 }";

#[rstest]
#[case(50.0, "PASS", &[])]
#[case(50.1, "FAIL", &["mutant-floor-missed "])]
fn with_a_floor_survivors_are_listed_and_only_the_share_fails(
    #[case] floor: f64,
    #[case] verdict: &str,
    #[case] failing: &[&str],
) {
    let results = Marked::new(json!({"mutant-floor": floor})).run(HALF);
    assert_eq!(failures(&results), failing);
    assert_eq!(ids(&results)[0], "mutant-survived");
    assert!(
        results
            .markdown()
            .starts_with(&format!("## ginproof: {verdict}"))
    );
    assert!(results.github_annotations()[0].starts_with("::warning "));
}

#[test]
fn neither_accepted_nor_old_survivors_make_room_under_the_floor() {
    let mut tree = Marked::new(json!({"mutant-floor": 50}));
    let third = HALF.replace("b + 1", "b + 1; c + 1");
    let mut results = tree.run(&third);
    let run = results.mutation.as_mut().unwrap();
    run.old_survivors.extend(run.outcomes.pop());
    assert_eq!(failures(&results), ["mutant-floor-missed "]);

    assert!(failures(&tree.accept(&third)).is_empty());
    let fourth = third.replace("c + 1", "c + 1; d + 1");
    assert_eq!(failures(&tree.run(&fourth)), ["mutant-floor-missed "]);
    tree.options.mutation.shard = "0/2".parse().ok();
    assert!(failures(&tree.run(&fourth)).is_empty());
}

#[rstest]
#[case::any_survivor(json!({}), false, [false, true])]
#[case::accepting(json!({}), true, [false, false])]
#[case::under_a_floor(json!({"mutant-floor": 1}), false, [false, false])]
fn fail_fast_stops_only_at_a_survivor_that_fails_the_gate(
    #[case] settings: serde_json::Value,
    #[case] accept: bool,
    #[case] stops: [bool; 2],
) {
    let mut tree = Marked::new(settings);
    tree.accept("fn f() { a + 1 }");
    tree.options.accept = accept;
    let results = tree.run("fn f() { a + 1; b + 1 }");
    let project = project(&tree.sample, &tree.options).unwrap();
    let plan = Plan::new(&project).unwrap();
    let mutants = || results.outcomes().iter().map(|it| &it.mutant);
    assert_eq!(
        Vec::from_iter(mutants().map(plan.is_fatal(&results, None))),
        stops
    );
    let elsewhere = Default::default();
    assert!(!mutants().any(plan.is_fatal(&results, Some(&elsewhere))));
}

fn tried(results: &Results) -> Vec<usize> {
    Vec::from_iter(
        results
            .outcomes()
            .iter()
            .map(|it| it.mutant.span.start.line),
    )
}

#[test]
fn iterating_follows_the_survivors_until_none_is_left_and_never_passes() {
    let mut tree = Marked::new(json!({"mutant-floor": 1}));
    tree.run("fn f() { a +/*k*/ 1;\nb + 1;\nc + 1 }");
    tree.options.mutation.iterate = true;
    let moved = tree.run("\n\nfn f() { a +/*k*/ 1;\nb +/*k*/ 1;\nc + 1 }");
    assert_eq!(
        (tried(&moved), failures(&moved)),
        (vec![4, 5], vec!["mutant-survived 5".into()])
    );

    let edited = "fn f() { b +/*k*/ 1;\nc.d() +/*k*/ 1 }";
    for lines in [&[1, 2][..], &[]] {
        let results = tree.run(edited);
        assert_eq!(tried(&results), lines);
        assert!(
            results
                .markdown()
                .starts_with("## ginproof: PARTIAL\n\nearlier survivors only")
        );
        assert!(results.report().partial && results.report().error.is_none());
    }
}

#[test]
fn a_survivor_that_a_run_does_not_try_is_reported_and_not_forgotten() {
    let (mut tree, source) = (plain(), "fn f() { a + 1;\na +/*k*/ 1 }\nfn g() { b + 1 }");
    tree.run(source);
    tree.options.mutation.examine_re = vec!["a replay".into()];
    tree.run_only(source, &|it| it.span.start.line == 2);
    tree.options.mutation.iterate = true;
    let filtered = tree.run_only(source, &|it| it.span.start.line == 3);
    assert!(filtered.summary().ends_with("1 earlier survivor not tried"));
    assert!(
        filtered
            .table()
            .contains("gone:\n  p/src/lib.rs: replace + with - in f")
    );
    assert_eq!(tried(&tree.run(source)), [1, 2, 3]);

    tree.options.mutation = Default::default();
    tree.run("fn h() { 1 +/*k*/ 1 }");
    assert_eq!(iterate::recall(tree.root()).unwrap(), []);
}

#[test]
fn iterating_needs_a_list_of_survivors() {
    let tree = plain();
    let error = || iterate::recall(tree.root()).unwrap_err().to_string();
    assert!(error().contains("no run has left any"));
    tree.sample
        .write(".ginproof.survivors", r#"{"version": 2, "survivors": []}"#);
    assert!(error().contains("can't be read"));
}

#[test]
fn a_warning_does_not_hide_that_nothing_ran() {
    let mut results = Marked::new(json!({"mutant-floor": 0})).stages(HALF, &|_| true);
    results.measured.as_mut().unwrap().tests.clear();
    assert!(
        run::conclude(&mut results)
            .unwrap_err()
            .to_string()
            .contains("no test ran")
    );
}
