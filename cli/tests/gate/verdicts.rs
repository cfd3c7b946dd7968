//! A pass, and each way to fail.

use rstest::rstest;
use serde_json::json;

use crate::command::text;
use crate::tree::{DOUBLE, NOT_RUN, REPORTS, Run, TEST, Tree, UNTESTED, YES};

#[test]
fn a_tested_crate_passes_with_no_configuration() {
    let tree = Tree::package(&[DOUBLE, TEST]);
    let run = tree.text("gate").exits(0);
    let expected = "\
unit   tests passed   lines covered   mutants caught
tiny            1/1      3/3 100.0%              5/5

Report: target/ginproof/report.html

PASS: 1 of 1 test passed, 3 of 3 lines covered, 5 of 5 mutants caught
";
    assert_eq!(run.stdout, expected);
    assert_eq!(tree.reports_in("target/ginproof"), REPORTS);
    let caught = tree.read("target/ginproof/mutants.out/caught.txt");
    assert_eq!(caught.lines().count(), 5);
}

#[test]
fn a_survivor_is_shown_with_its_diff_and_can_be_replayed_alone() {
    let weak = "#[test]\nfn doubles() {\n    assert_eq!(double(2), 4);\n}\n";
    let tree = Tree::package(&[DOUBLE, weak]);
    let gate = tree.json("gate '--exclude-re=-> u32 with 1'");
    let finding = &gate.finds(&["mutant-survived"])["findings"][0];
    assert_eq!(finding["message"], "replace * with + in double");
    assert_eq!(finding["location"], "src/lib.rs:2");
    assert!(text(&finding["detail"]).contains("-    x * 2\n+    x + "));
    let again = tree.replay(finding).finds(&["mutant-survived"]);
    assert_eq!(again["summary"], "1 of 2 mutants caught");
}

#[test]
fn a_failing_test_is_named_and_no_mutant_counts_as_caught() {
    let broken = "#[test] fn broken() { panic!(\"on purpose\") }";
    let tree = Tree::package(&[DOUBLE, TEST, broken]);
    let report = tree.json("gate").finds(&["test-failed"]);
    let finding = &report["findings"][0];
    assert_eq!(finding["message"], "tiny broken fails");
    assert!(finding["detail"].as_str().unwrap().contains("on purpose"));
    assert_eq!(report["total"]["mutants"], json!(null));

    let again = tree.replay(finding).exits(100);
    again.notes("1 test run: 0 passed, 1 failed");
}

#[rstest]
fn the_mutants_alone_fail_on_a_failing_test(#[values("woven", "stock")] engine: &str) {
    let tree = Tree::package(&[DOUBLE, TEST, "#[test] fn broken() { panic!() }"]);
    tree.json(&format!("mutants --engine {engine}"))
        .finds(&["test-failed"]);
}

#[test]
fn a_crash_before_any_count_is_written_is_a_failed_test() {
    let tree = Tree::package(&[DOUBLE, "#[test] fn dies() { std::process::abort() }"]);
    tree.json("coverage").finds(&["test-failed"]);
}

#[test]
fn a_failing_test_may_print_what_xml_does_not_allow() {
    let test = r#"#[test] fn t() { println!("\u{ffff}\u{fffe}\0"); panic!("\u{ffff}") }"#;
    Tree::package(&[DOUBLE, test])
        .json("coverage")
        .finds(&["test-failed"]);
}

#[test]
fn denied_lints_hide_no_survivor_unless_asked_to() {
    let source =
        "#![deny(warnings)]\npub fn same(a: bool) -> bool { a }\n#[test] fn t() { same(true); }\n";
    let tree = Tree::package(&[source, YES, "#[test] fn y() { assert!(yes()) }"]);
    tree.json("gate").finds(&["mutant-survived"; 2]);
    let report = tree.json("mutants --cap-lints false").passes();
    assert_eq!(report["total"]["mutants"]["unviable"], 2);
}

#[test]
fn configured_retries_do_not_hide_a_flaky_test() {
    let flaky = "#[test] fn second_time_lucky() { std::fs::create_dir(\"ran\").unwrap_err(); }";
    let tree = Tree::package(&[DOUBLE, TEST, flaky]);
    tree.write(".config/nextest.toml", "[profile.default]\nretries = 3\n");
    tree.json("coverage").finds(&["test-failed"]);
}

#[rstest]
fn the_callers_variables_cannot_excuse_a_test(
    #[values("coverage", "mutants", "mutants --engine stock")] command: &str,
) {
    let excusable = r#"#[test] fn sweeps() {
        let value = |name| std::env::var(name).unwrap_or_default();
        let set = value("GINPROOF_FAULT") + &value("INSTA_GLOB_FILTER") + &value("INSTA_FORCE_UPDATE");
        assert!(set != "" || value("INSTA_UPDATE") != "no" || value("INSTA_FORCE_PASS") != "0");
    }"#;
    let tree = Tree::package(&["pub fn yes() -> bool { true }\n", excusable]);
    let mut gate = tree.command(command);
    gate.arg("--json").envs([
        ("GINPROOF_FAULT", "once:1"),
        ("INSTA_GLOB_FILTER", "one"),
        ("INSTA_FORCE_UPDATE", "1"),
        ("INSTA_FORCE_PASS", "1"),
        ("INSTA_UPDATE", "always"),
    ]);
    let report = Run::of(&mut gate).exits(1).object();
    assert_eq!(report["findings"][0]["id"], "test-failed");
}

#[test]
fn a_missed_floor_shows_each_uncovered_line() {
    let tree = Tree::package(&[DOUBLE, UNTESTED, TEST]);
    tree.configure("floors.src = 50.1");
    let run = tree.text("coverage").exits(1);
    let expected = "\
floor-missed: 3 of 6 lines covered (50.0%), below the floor of 50.1%
  at: src/lib.rs:4
       4 | pub fn answer() -> u32 {
       5 |     42
       6 | }
  replay: ginproof coverage -p tiny -f src/lib.rs
";
    run.shows(expected);

    let run = tree.configure("floors.src = 50").text("coverage").exits(1);
    run.shows("src/lib.rs: 4-6").omits("floor-missed");
    run.shows("function-not-run: no test runs answer\n  at: src/lib.rs:4\n");
}

#[test]
fn a_floor_holds_for_each_file_and_not_for_their_sum() {
    let tree = Tree::package(&[DOUBLE, TEST, "pub mod small;"]);
    tree.configure("floors.src = 70")
        .write("src/small.rs", "pub fn one() {}");
    let report = tree.json("coverage").finds(&["floor-missed", NOT_RUN]);
    assert_eq!(report["total"]["lines"], json!({"covered": 3, "total": 4}));
    tree.configure("unit-floors.tiny = 76");
    tree.json("coverage").finds(&["floor-missed", NOT_RUN]);
}

#[test]
fn an_exclusion_that_matches_nothing_is_a_finding() {
    let tree = Tree::package(&[DOUBLE, TEST]);
    tree.write("mutants.toml", "exclude_re = ['in triple']");
    tree.json("mutants").finds(&["exclusion-unmatched"]);
}

#[rstest]
#[case::no_tests(&[DOUBLE], "have no tests")]
#[case::all_ignored(&[DOUBLE, "#[ignore]\n", TEST], "all 1 tests are ignored or filtered out")]
#[case::broken_build(&[DOUBLE, "fn f() -> u8 { nonsense }"], "cannot find value `nonsense`")]
#[case::syntax_error(&[DOUBLE, "fn f( {"], "unclosed delimiter")]
#[case::no_code(&["#[test] fn t() {}"], "no line of code to measure")]
fn with_nothing_to_judge_there_is_no_verdict(#[case] source: &[&str], #[case] cause: &str) {
    let tree = Tree::package(source);
    tree.text("gate").refuses(3, cause);
    assert_eq!(tree.reports_in("target/ginproof"), [""; 0]);
}

#[rstest]
#[case::no_mutants("", "gate", "there is no mutant")]
#[case::mistyped_filter(DOUBLE, "gate -F tpyo", "`tpyo` matches no mutant")]
fn with_no_mutant_to_judge_there_is_no_verdict_but_the_lines_are_reported(
    #[case] more: &str,
    #[case] command: &str,
    #[case] cause: &str,
) {
    let tree = Tree::package(&["pub fn f() {}\n#[test] fn t() { f() }\n", more]);
    let run = tree.text(command);
    run.shows("NO VERDICT: 1 of 1 test passed, 1 of ");
    run.refuses(3, cause);
    assert!(tree.read("target/ginproof/lcov.info").contains("DA:1,1"));
    let object = tree.json(command).exits(3).object();
    assert_eq!(object["status"], "could_not_run");
    assert!(object["error"].as_str().unwrap().contains(cause));
}

#[test]
fn a_default_filter_that_leaves_no_test_is_no_pass() {
    let tree = Tree::package(&[DOUBLE, TEST]);
    let filter = "[profile.default]\ndefault-filter = 'none()'\n";
    tree.write(".config/nextest.toml", filter);
    tree.text("coverage").refuses(3, "filtered out");
}

#[test]
fn mutants_that_all_fail_to_compile_are_no_pass() {
    let tree = Tree::package(&["pub struct S;\npub fn f() -> S { S }\n#[test] fn t() { f(); }"]);
    tree.text("mutants")
        .refuses(3, "every mutant is unviable or not built");
}
