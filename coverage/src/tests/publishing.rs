//! A pass has to rest on something.

use rstest::rstest;
use tempfile::TempDir;

use super::*;
use crate::model::Genre;

fn refusal(mut results: Results) -> Option<String> {
    let out = TempDir::new().unwrap();
    let error = publish(&mut results, out.path()).err();
    assert_eq!(out.path().join(Results::FILE).exists(), error.is_none());
    let why = error.map(|it| it.to_string()).or(results.no_verdict);
    why.map(|why| why.replace("nothing to judge: ", ""))
}

fn measured(results: &mut Results) -> &mut Measurement {
    results.measured.as_mut().unwrap()
}

fn no_test(results: &mut Results) {
    measured(results).tests[0].status = Status::NotRun("ignored".into());
}

fn no_line(results: &mut Results) {
    measured(results).files[0].hits.clear();
}

fn no_mutation_run(results: &mut Results) {
    results.mutation = None;
}

fn no_mutant(results: &mut Results) {
    results.mutation = Some(mutation_run(&[]));
}

fn none_tried(results: &mut Results) {
    results.mutation = Some(mutation_run(&[Verdict::Unviable, Verdict::NotBuilt]));
}

#[rstest]
#[case(no_test, "no test ran", [true, true, true])]
#[case(no_line, "no line of code", [true, false, true])]
#[case(no_mutation_run, "the mutants were not run", [true, true, true])]
#[case(no_mutant, "there is no mutant", [true, false, true])]
#[case(none_tried, "unviable or not built", [true, false, false])]
fn an_empty_stage_is_refused_unless_a_change_or_a_shard_explains_it(
    #[case] empty: fn(&mut Results),
    #[case] cause: &str,
    #[case] refused: [bool; 3],
) {
    let [whole, mut change, mut shard] = [Stages::All; 3].map(options);
    change.selection.base = Some("main".into());
    shard.mutation.shard = "0/2".parse().ok();
    for (options, refused) in [whole, change, shard].iter().zip(refused) {
        let mut results = passing(options);
        empty(&mut results);
        let named = refusal(results).map(|why| why.contains(cause));
        assert_eq!(named, refused.then_some(true), "{options:?}");
    }
}

#[rstest]
#[case(Stages::All, "", true)]
#[case(Stages::All, "0/2", true)]
#[case(Stages::All, "1/2", false)]
#[case(Stages::Coverage, "", true)]
#[case(Stages::Mutants, "", false)]
fn a_run_needs_only_its_own_stages(
    #[case] stages: Stages,
    #[case] shard: &str,
    #[case] lines: bool,
) {
    let mut options = options(stages);
    options.mutation.shard = shard.parse().ok();
    let results = passing(&options);
    assert_eq!(
        (results.measures_lines(), results.shard()),
        (lines, options.mutation.shard)
    );
    assert_eq!(refusal(results), None);
}

#[rstest]
#[case::lines_were_measured("", true)]
#[case::a_merge_must_not_find_it("0/2", false)]
fn with_no_mutant_the_lines_are_still_reported(#[case] shard: &str, #[case] reported: bool) {
    let (out, mut options) = (TempDir::new().unwrap(), options(Stages::All));
    options.mutation.shard = shard.parse().ok();
    let mut results = passing(&options);
    no_mutant(&mut results);
    assert_eq!(publish(&mut results, out.path()).is_ok(), reported);
    for (name, text) in [
        ("summary.md", "## ginproof: NO VERDICT"),
        ("report.html", "<title>ginproof: NO VERDICT"),
        ("junit.xml", "<failure type=\"no-verdict\""),
        ("lcov.info", "DA:1,1"),
    ] {
        let report = std::fs::read_to_string(out.path().join(name)).unwrap_or_default();
        assert_eq!(report.contains(text), reported, "{name}");
    }
}

#[test]
fn a_failure_is_reported_although_the_mutants_did_not_run() {
    let mut results = passing(&options(Stages::All));
    measured(&mut results).tests[0].status = Status::Failed("output".into());
    no_mutation_run(&mut results);
    assert_eq!(refusal(results), None);
}

#[test]
fn results_carry_their_sources_and_read_back_the_same() {
    let sample = Sample::with_packages(&["p"]);
    let (root, mut results) = (&sample.workspace.root, passing(&options(Stages::All)));
    results.keep_sources(root, &[]);
    assert_eq!(results.sources["p/src/lib.rs"], Sample::SOURCE);
    let before = results.clone();
    publish(&mut results, root).unwrap();
    assert_eq!(
        Results::read(&results.out.join(Results::FILE)).unwrap(),
        before
    );
}

/// The mutant is on the second line.
#[rstest]
#[case::function_with_a_count(Genre::FnValue, &[1, 2], Verdict::Missed)]
#[case::function_without(Genre::FnValue, &[1, 3], Verdict::NotBuilt)]
#[case::statement_with_a_count(Genre::BinaryOperator, &[2], Verdict::Missed)]
#[case::statement_without(Genre::BinaryOperator, &[3], Verdict::NotBuilt)]
#[case::inside_a_region(Genre::BinaryOperator, &[1, 2], Verdict::NotBuilt)]
fn code_that_only_the_mutation_run_left_out_has_survivors(
    #[case] genre: Genre,
    #[case] counted: &[usize],
    #[case] verdict: Verdict,
) {
    let mut results = passing(&options(Stages::All));
    measured(&mut results).files[0].hits = counted.iter().map(|&line| (line, 1)).collect();
    let source = "#[cfg(feature = \"a\")]\nx * 2\n";
    results.sources.insert("p/src/lib.rs".into(), source.into());
    let mut run = mutation_run(&[Verdict::NotBuilt, Verdict::Caught]);
    run.outcomes[0].mutant.genre = genre;
    results.mutation = Some(run);
    publish(&mut results, TempDir::new().unwrap().path()).unwrap();

    let verdicts = Vec::from_iter(results.outcomes().iter().map(|it| it.verdict));
    assert_eq!(verdicts, [verdict, Verdict::Caught]);
    for finding in results.findings() {
        assert!(finding.detail[0].contains("test_workspace"));
        assert!(finding.replay.starts_with("ginproof gate "));
    }
}

#[test]
fn the_source_that_is_kept_is_the_one_that_was_judged() {
    let (sample, options) = (Sample::with_packages(&["o", "p"]), options(Stages::All));
    let root = &sample.workspace.root;
    std::fs::write(root.join("o/src/lib.rs"), "pub fn other() {}").unwrap();
    let project = project(&sample, &options).unwrap();
    let plan = Plan::new(&project).unwrap();
    std::fs::write(root.join("p/src/lib.rs"), "edited").unwrap();
    let mut results = passing(&options);
    results.keep_sources(root, &plan.sources);
    assert_eq!(results.sources["p/src/lib.rs"], Sample::SOURCE);
}
