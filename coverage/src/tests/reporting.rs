//! Each report of one run that has something of everything.

use std::fs;

use insta::assert_snapshot;
use rstest::rstest;
use tempfile::TempDir;

use super::*;
use crate::model::{Fallback, Genre};

pub(super) fn eventful() -> Results {
    use Verdict::*;
    let mut results = begun(&options(Stages::All));
    let mut tests = vec![
        test("good", Status::Passed),
        test("bad", Status::Failed("<said> & done".into())),
        test("off", Status::NotRun("ignored".into())),
    ];
    (tests[0].unit, tests[0].seconds) = ("q".into(), 0.25);
    let named = |name: &str, hits, floor| FileLines {
        path: format!("p/src/{name}.rs"),
        ..file(hits, floor)
    };
    let mut files = vec![
        named("low", &[2, 0], Some(90.0)),
        named("held", &[1, 0, 0], Some(30.0)),
        named("hw", &[], Some(90.0)),
        named("lib", &[1, 0], None),
    ];
    files[2].not_built = [2].into();
    let sources = files
        .iter()
        .map(|it| (it.path.clone(), Sample::SOURCE.into()));
    results.sources = sources.collect();
    results.measured = measurement(tests, files);

    let mut run = mutation_run(&[Caught, Timeout, Caught, Missed, Missed, Unviable, NotBuilt]);
    run.outcomes[0].killed_by = Some("p::suite good".into());
    run.outcomes[1].fallback = Some(Fallback::Constant);
    run.outcomes[2].mutant.file = "p/src/held.rs".into();
    run.outcomes[3].reached_by = Some(Vec::new());
    run.idle_tests = (0..12).map(|n| format!("idle{n}")).collect();
    results.mutation = Some(run);
    results
}

pub(super) fn report(mut results: Results, name: &str) -> String {
    let out = TempDir::new().unwrap();
    publish(&mut results, out.path()).unwrap();
    let text = fs::read_to_string(out.path().join(name)).unwrap();
    text.replace(env!("CARGO_PKG_VERSION"), "VERSION")
}

#[test]
fn the_text_reports() {
    assert_snapshot!("table", eventful().table());
    assert_snapshot!("annotations", eventful().github_annotations().join("\n"));
    for name in ["summary.md", "junit.xml", "lcov.info"] {
        assert_snapshot!(name, report(eventful(), name));
    }
    let page = report(eventful(), "report.html");
    let body = page.split_once("<body>").unwrap().1;
    assert_snapshot!("page", body.split_once("<script").unwrap().0);
}

#[test]
fn each_verdict_has_its_status_in_the_schema() {
    let text = report(eventful(), "mutation.json");
    let elements: serde_json::Value = serde_json::from_str(&text).unwrap();
    let mutants = elements["files"]["p/src/lib.rs"]["mutants"].as_array();
    let statuses = Vec::from_iter(mutants.unwrap().iter().map(|it| &it["status"]));
    let expected = "Killed Timeout NoCoverage Survived CompileError Ignored";
    assert_eq!(statuses, Vec::from_iter(expected.split(' ')));
    assert!(!text.contains("null"));
}

#[rstest]
#[case(
    Stages::Coverage,
    "unit   tests passed   lines covered\np               1/1      2/2 100.0%\n"
)]
#[case(Stages::Mutants, "unit   mutants caught\np                 1/1\n")]
fn a_stage_that_did_not_run_has_no_column(#[case] stages: Stages, #[case] table: &str) {
    let results = passing(&options(stages));
    assert_eq!(results.table(), table);
    assert!(results.markdown().starts_with("## ginproof: PASS"));
}

#[test]
fn a_part_of_the_mutants_shows_no_test_as_idle() {
    let mut results = eventful();
    results.shard = "0/2".parse().ok();
    assert!(!results.table().contains("idle"));

    let mut options = options(Stages::All);
    options.mutation.examine_re.push("poll".into());
    let mut results = begun(&options);
    results.mutation = eventful().mutation;
    assert!(!results.table().contains("idle"));
}

#[test]
fn a_long_list_of_lines_fits_a_terminal() {
    let mut results = passing(&options(Stages::Coverage));
    results.measured.as_mut().unwrap().files = vec![file(&[0, 1].repeat(30), None)];
    let table = results.table();
    let widths: Vec<_> = table.lines().skip(1).take(3).map(str::len).collect();
    assert_eq!(widths, [78, 54, 0], "{table}");
}

#[test]
fn an_equivalent_mutant_is_neither_caught_nor_missed_in_other_tools_formats() {
    let mut results = passing(&options(Stages::Mutants));
    let mut run = mutation_run(&[Verdict::Caught, Verdict::Equivalent]);
    run.outcomes[0].mutant.genre = Genre::Statement;
    run.outcomes[1].mutant.name = "zero to 0".into();
    run.outcomes[1].detail = Some("the same value".into());
    results.mutation = Some(run);
    let text = |name: &str| report(results.clone(), name);
    let json = |name| serde_json::from_str::<serde_json::Value>(&text(name)).unwrap();

    assert_eq!(text("mutants.out/equivalent.txt"), "zero to 0\n");
    assert_eq!(text("mutants.out/missed.txt"), "");
    let log = text("mutants.out/log/p__src__lib.rs_line_2_col_7_1.log");
    assert_eq!(log, "equivalent: zero to 0\nthe same value\n");
    let lab = json("mutants.out/outcomes.json");
    let counts = ["total_mutants", "caught", "missed"].map(|key| &lab[key]);
    assert_eq!(counts, [1, 1, 0]);
    let mutants = &json("mutation.json")["files"]["p/src/lib.rs"]["mutants"];
    assert_eq!(mutants[0]["mutatorName"], "Statement");
    assert_eq!(mutants[1]["status"], "Ignored");
    assert_eq!(mutants[1]["statusReason"], "equivalent: the same value");
}
