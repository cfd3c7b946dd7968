//! What the file of accepted findings excuses, and what `--accept` does to it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use rstest::rstest;

use super::marked::{Marked, PATH, failures};
use super::*;
use crate::gate::accepted::{self, Accepted};
use crate::gate::run;
use crate::model::{Difference, Operators, Unreliability, UnreliableTest};

const NONE: [&str; 0] = [];
const UNTESTED: &str = "fn f(a: u8) -> u8 { g(a + 5, \"é\") } /*0*/\nfn ok() { 1 +/*k*/ 1 }\n";

fn with_floor() -> Marked {
    Marked::new(json!({"floors": {"p": 100}}))
}

fn stale(results: &Results) -> Vec<String> {
    let entries = results.accepted.stale.iter();
    Vec::from_iter(entries.map(|it| it.to_string().replace("p/src/lib.rs: ", "")))
}

#[test]
fn the_file_has_a_line_for_each_finding_and_each_is_counted_apart() {
    let tree = with_floor();
    let report = tree.accept(UNTESTED).report();
    let expected = r#"# Findings that ginproof accepts. `--accept` rewrites this file.
# Delete a line to make its finding count again.
version = 1

[[gate]]
file = "p/src/lib.rs"
function = "f"
findings = [
    { id = "function-not-run" },
    { id = "floor-missed", code = 'fn f(a: u8) -> u8 { g(a + 5, "é") }' },
    { id = "mutant-survived", change = "replace + with - in f", code = "g(a «+» 5)" },
]
"#;
    assert_eq!(tree.text(), expected);
    assert_eq!(report.findings, []);
    assert!(
        report
            .body
            .contains("ginproof-accepted.toml: 3 added, 0 dropped")
    );
    assert!(
        report
            .summary
            .unwrap()
            .ends_with("1 of 2 mutants caught, 3 findings accepted")
    );
    assert_eq!(report.fields["accepted"][2]["location"], "p/src/lib.rs:1");
    let skipped = report.cases.iter().filter_map(|it| it.reason.as_deref());
    assert_eq!(Vec::from_iter(skipped), ["accepted"; 3]);
}

#[rstest]
#[case::moved("fn f() { a + 1 }", "// New.\nfn e() {}\nfn f() {\nb();\na + 1 }")]
#[case::comments("fn f() { a + 1 }", "fn f() { a // Why.\r\n+ /* One. */ 1 }")]
#[case::commas("fn f() { g(h(a, b) + 1) }", "fn f() { g(\nh(\na,\nb,\n)+1,\n) }")]
#[case::generics(
    "fn f() { let a: M<A, B> = b + 1; }",
    "fn f() { let a: M<\nA,\nB,\n> = b + 1; }"
)]
#[case::closure(
    "fn f() { a.map(|x| x + 1).b() }",
    "fn f() { a.map(|x| {\nx + 1\n})\n.b() }"
)]
#[case::arm(
    "fn f() { match a { A => return b + 1, B => c } }",
    "fn f() { match a {\nA => {\nreturn b + 1;\n}\nB => c,\n} }"
)]
#[case::a_cut_clause(
    "fn f() { d[g(k)] - (i - k - 1) + 1 }",
    "fn f() { d[g(\nk,\n)] - (i - k - 1) + 1 }"
)]
#[case::a_tested_twin("fn f() { a + 1; }", "fn f() { a +/*k*/ 1; a + 1; }")]
fn a_survivor_stays_accepted(#[case] before: &str, #[case] after: &str) {
    let tree = with_floor();
    assert_eq!(failures(&tree.run(after)).len(), 1);
    tree.accept(before);
    let results = tree.run(after);
    assert_eq!((failures(&results), stale(&results)), (vec![], vec![]));
}

#[rstest]
#[case::a_twin("fn f() { g(a + 1);\ng(a + 1); }", 2)]
#[case::another_operand("fn f() { g(a +/*k*/ 1);\ng(a + 2); }", 2)]
#[case::another_call("fn f() { h(a + 1); }", 1)]
#[case::another_function("fn f() { g(a + 1); }\nfn e() { g(a + 1); }", 2)]
fn an_entry_excuses_no_other_survivor(#[case] after: &str, #[case] line: usize) {
    let tree = with_floor();
    tree.accept("fn f() { g(a + 1); }");
    assert_eq!(
        failures(&tree.run(after)),
        [format!("mutant-survived {line}")]
    );
}

#[test]
fn the_entry_of_a_function_does_not_excuse_its_namesake() {
    let tree = Marked::new(json!({}));
    tree.accept("fn g() { 1 +/*k*/ 1 }\nfn f() {} /*0*/\nfn f() {}");
    assert!(tree.text().contains(r#"place = "1 of 2""#));
    let results = tree.run("fn g() { 1 +/*k*/ 1 }\nfn f() {}\nfn f() {} /*0*/");
    assert_eq!(failures(&results), ["function-not-run 3"]);
}

#[test]
fn in_a_filtered_run_an_entry_excuses_only_its_own_twin() {
    let mut tree = with_floor();
    tree.accept("fn f() { a + 1;\na +/*k*/ 1; }");
    tree.options.mutation.examine_re = vec!["one line".into()];
    let on = |line| {
        tree.run_only("fn f() { a + 1;\na + 1; }", &|it| {
            it.span.start.line == line
        })
    };
    assert_eq!(failures(&on(1)), NONE);
    assert_eq!(failures(&on(2)), ["mutant-survived 2"]);
}

const BRANCH: &str = "fn f() {\nif a {\ng(b, c); /*0*/\n} /*0*/\nif b { 1 +/*k*/ 1 }\n} /*0*/\n";

#[rstest]
#[case::as_it_was("", "", true)]
#[case::broken("g(b, c);", "g( /*0*/\nb, /*0*/\nc, /*-*/\n);", true)]
#[case::a_new_line("if b", "h(); /*0*/\nif b", false)]
#[case::a_twin("if b", "g(b, c); /*0*/\nif b", false)]
#[case::a_part_of_it("g(b, c);", "g(b, c);\nb", false)]
#[case::a_longer_line("g(b, c);", "g(b, c).d();", false)]
#[case::an_old_line("if a {", "if a { /*0*/", false)]
#[case::another_brace("1 }\n", "1 }\n{}\n{} /*0*/\n", false)]
fn an_accepted_floor_fails_on_newly_uncovered_lines(
    #[case] old: &str,
    #[case] new: &str,
    #[case] passes: bool,
    #[values(json!({"floors": {"p": 100}}), json!({"unit-floors": {"p": 100}}))]
    floor: serde_json::Value,
) {
    let tree = Marked::new(floor);
    assert_eq!(failures(&tree.accept(BRANCH)), NONE);
    let found = ids(&tree.run(&BRANCH.replacen(old, new, 1)));
    assert_eq!(found, ["floor-missed"][..usize::from(!passes)]);
}

#[test]
fn an_accepted_line_may_be_joined_with_lines_that_had_no_counts() {
    let tree = with_floor();
    tree.accept("fn f() { 1 +/*k*/ 1;\ng(vec![ /*0*/\na /*-*/\n]); /*-*/\nh(); /*-*/\n}");
    let joined = "fn f() { 1 +/*k*/ 1;\ng(vec![a]); /*0*/\nh();\n}";
    assert_eq!(failures(&tree.run(joined)), NONE);
    let uncovered = joined.replace("h();", "h(); /*0*/");
    assert_eq!(failures(&tree.run(&uncovered)), ["floor-missed 3"]);
}

#[test]
fn a_floor_shows_only_the_lines_that_are_not_accepted() {
    let tree = with_floor();
    tree.accept(BRANCH);
    let results = tree.run(&BRANCH.replace("if b", "h(); /*0*/\nif b"));
    let [finding] = results.findings().try_into().unwrap();
    assert_eq!(finding.detail, ["   5 | h(); /*0*/"]);
    assert!(finding.message.ends_with("with 3 lines accepted"));
}

#[test]
fn an_entry_that_no_longer_shows_is_reported_and_dropped() {
    let (tree, tested) = (with_floor(), "fn f(a: u8) -> u8 { g(a +/*k*/ 5, \"é\") }");
    tree.accept(UNTESTED);
    let results = tree.run(tested);
    assert_eq!((failures(&results), stale(&results).len()), (vec![], 3));
    let note = "no longer show, which --accept drops:\n  p/src/lib.rs: no test runs f\n";
    assert!(results.table().contains(note));
    assert!(tree.accept(tested).table().contains("0 added, 3 dropped"));
    assert!(tree.text().ends_with("version = 1\n"));
}

type Narrow = fn(&mut Options);

#[rstest]
#[case::whole((|_| ()) as Narrow, 3)]
#[case::lines((|it| it.stages = Stages::Coverage) as Narrow, 2)]
#[case::mutants((|it| it.stages = Stages::Mutants) as Narrow, 1)]
#[case::names((|it| it.mutation.exclude_re = vec!["f".into()]) as Narrow, 2)]
#[case::a_shard((|it| it.mutation.shard = "1/2".parse().ok()) as Narrow, 0)]
#[case::operators((|it| it.mutation.operators = Operators::CARGO_MUTANTS) as Narrow, 2)]

fn an_entry_that_the_run_could_not_have_shown_is_kept(
    #[case] narrow: Narrow,
    #[case] dropped: usize,
) {
    let mut tree = with_floor();
    tree.accept(UNTESTED);
    narrow(&mut tree.options);
    let mut results = tree.stages(&UNTESTED.replace("/*0*/", ""), &|it| {
        it.span.start.line == 2
    });
    run::conclude(&mut results).unwrap();
    assert_eq!(stale(&results).len(), dropped);
    accepted::accept(&mut results, tree.root()).unwrap();
    assert_eq!(tree.text().matches("{ id = ").count(), 3 - dropped);
}

#[test]
fn the_entries_of_a_file_that_a_filter_leaves_out_are_kept() {
    let mut tree = with_floor();
    tree.accept(UNTESTED);
    tree.sample.write("p/src/other.rs", "");
    let text = tree.text().replace(PATH, "p/src/other.rs");
    fs::write(tree.file(), &text).unwrap();
    assert_eq!(stale(&tree.run(UNTESTED)).len(), 3);
    tree.options.selection.exclude_files = vec!["other.rs".into()];
    assert_eq!(stale(&tree.accept("fn g() { 1 +/*k*/ 1 }")), NONE);
    assert_eq!(tree.text(), text);
}

#[rstest]
#[case::caught("fn f() { a +/*k*/ 1 }")]
#[case::gone("fn f() { b +/*k*/ 2 }")]
fn with_fewer_operators_an_entry_still_goes_with_its_survivor(#[case] after: &str) {
    let mut tree = with_floor();
    tree.options.mutation.operators = Operators::CARGO_MUTANTS;
    tree.accept("fn f() { a + 1 }");
    assert_eq!(stale(&tree.run(after)), ["replace + with - in f: a «+» 1"]);
}

#[test]
fn entries_go_with_a_deleted_file_but_stay_for_code_that_is_not_built() {
    let tree = with_floor();
    tree.accept(UNTESTED);
    let mut results = tree.stages(&UNTESTED.replace("/*0*/", "/*-*/"), &|_| true);
    results.mutation.as_mut().unwrap().outcomes[0].verdict = Verdict::NotBuilt;
    run::conclude(&mut results).unwrap();
    assert_eq!(stale(&results), NONE);
    fs::write(tree.file(), tree.text().replace(PATH, "p/src/gone.rs")).unwrap();
    assert_eq!(stale(&tree.run(UNTESTED)).len(), 3);
}

fn mutants(results: &mut Results) -> &mut MutationRun {
    results.mutation.as_mut().unwrap()
}

fn failing(results: &mut Results) {
    results.measured.as_mut().unwrap().tests[0].status = Status::Failed(String::new());
}

fn flaky(results: &mut Results) {
    mutants(results).unreliable_tests.push(UnreliableTest {
        name: "t".into(),
        kind: Unreliability::Flakes,
        output: String::new(),
    });
}

fn differing(results: &mut Results) {
    mutants(results).differences.push(Difference {
        name: "m".into(),
        woven: Verdict::Caught,
        rebuilt: Verdict::Missed,
    });
}

fn unjudged(results: &mut Results) {
    (results.mutation, results.no_verdict) = (None, Some("broken".into()));
}

fn cut_short(results: &mut Results) {
    mutants(results).untried = 1;
}

#[rstest]
fn a_run_that_cannot_be_trusted_accepts_nothing(
    #[values(failing, flaky, differing, unjudged, cut_short)] spoil: fn(&mut Results),
) {
    let tree = with_floor();
    let mut results = tree.stages(UNTESTED, &|_| true);
    spoil(&mut results);
    accepted::accept(&mut results, tree.root()).unwrap();
    assert!(!tree.file().exists() && !failures(&results).is_empty());
    assert!(results.table().contains("is not written, because"));
}

#[test]
fn untried_mutants_are_no_pass_even_if_all_survivors_are_accepted() {
    let tree = with_floor();
    tree.accept(UNTESTED);
    let mut results = tree.stages(UNTESTED, &|_| true);
    cut_short(&mut results);
    run::conclude(&mut results).unwrap();
    assert!(
        results
            .no_verdict
            .unwrap()
            .contains("left 1 mutant untried")
    );
}

#[rstest]
#[case("", "missing field `version`")]
#[case("version = 2\nnew = 1", "version is 2, but this release reads 1")]
#[case("version = 1\n<<<<<<< HEAD", "damaged")]
#[case("version = 1\n[[gates]]", "unknown field `gates`")]
#[case(
    "version = 1\n[[gate]]\nfile = 'a'\nfindings = [{ id = 'test-failed' }]",
    "`test-failed`"
)]
#[case(
    "version = 1\n[[gate]]\nfile = 'a'\nfindings = [{ id = 'floor-missed', line = 1 }]",
    "`line`"
)]
fn a_bad_file_is_refused_and_left_as_it_is(#[case] text: &str, #[case] cause: &str) {
    let tree = with_floor();
    let mut results = tree.stages(UNTESTED, &|_| true);
    fs::write(tree.file(), text).unwrap();
    let read = Accepted::read(&tree.options, tree.root()).map(drop);
    for error in [read, accepted::accept(&mut results, tree.root())] {
        let is_named = |why: &str| why.contains(cause) && why.contains("ginproof-accepted.toml");
        assert!(
            matches!(&error, Err(Error::BadInput(why)) if is_named(why)),
            "{error:?}"
        );
    }
    assert_eq!(tree.text(), text);
}

#[test]
fn a_file_that_was_saved_on_windows_is_read_and_not_rewritten() {
    let tree = with_floor();
    tree.accept(UNTESTED);
    let saved = format!("\u{feff}{}", tree.text().replace('\n', "\r\n"));
    fs::write(tree.file(), &saved).unwrap();
    assert_eq!(failures(&tree.run(UNTESTED)), NONE);
    tree.accept(&UNTESTED.replace(", ", ", /*0*/\n"));
    assert_eq!(tree.text(), saved);
}

#[test]
fn a_named_file_must_exist_and_keeps_its_link_and_its_mode() {
    let mut tree = with_floor();
    tree.options.accepted = Some(tree.root().join("link.toml"));
    let error = Accepted::read(&tree.options, tree.root()).unwrap_err();
    assert!(error.to_string().contains("link.toml: No such file"));
    let real = tree.sample.write("ci/real.toml", "version = 1");
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&real, tree.root().join("link.toml")).unwrap();
    tree.accept(UNTESTED);
    assert_eq!(accepted::file::read(&real, true).unwrap().len(), 3);
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(real.with_file_name("").read_dir().unwrap().count(), 1);
}

/// Two shards, each with one of the mutants of `source`, merged where there is no checkout.
fn merged(tree: &mut Marked, source: &str, accept: bool) -> (Results, tempfile::TempDir) {
    let dir = tempfile::tempdir().unwrap();
    for index in 0..2 {
        tree.options.mutation.shard = format!("{index}/2").parse().ok();
        let mut results = tree.stages(source, &|_| true);
        mutants(&mut results)
            .outcomes
            .retain(|it| it.index == index);
        publish(&mut results, &dir.path().join(format!("all/{index}"))).unwrap();
    }
    let mut options = merging(&dir.path().join("out"), dir.path());
    options.accept = accept;
    (
        crate::merge(&[dir.path().join("all")], &options).unwrap(),
        dir,
    )
}

#[test]
fn a_merge_counts_the_twins_of_all_shards_and_can_accept_them() {
    let mut tree = with_floor();
    tree.accept("fn f() { a + 1; }");
    let (results, _) = merged(&mut tree, "fn f() { a + 1;\nb +/*k*/ 1; }", false);
    assert_eq!(failures(&results), NONE);
    let twins = "fn f() { a + 1;\na + 1; }";
    assert_eq!(
        failures(&merged(&mut tree, twins, false).0),
        ["mutant-survived 2"]
    );
    let (results, dir) = merged(&mut tree, twins, true);
    assert_eq!(failures(&results), NONE);
    let text = fs::read_to_string(dir.path().join("ginproof-accepted.toml")).unwrap();
    assert!(text.contains("place = \"2 of 2\""), "{text}");
}

/// Judges only the change from the files in `old` to what the tree has now.
fn change(tree: &mut Marked, old: &[(&str, &str)]) {
    let diffs = old.iter().map(|(path, old)| {
        let new = fs::read_to_string(tree.root().join(path)).unwrap();
        let diff = similar::TextDiff::from_lines(*old, &new);
        let (a, b) = (format!("a/{path}"), format!("b/{path}"));
        diff.unified_diff().header(&a, &b).to_string()
    });
    let diff = String::from_iter(diffs);
    tree.options.selection.in_diff = Some(tree.sample.write("x.diff", &diff));
}

#[test]
fn under_a_change_old_code_keeps_its_entries_from_a_new_copy() {
    let (mut tree, old) = (with_floor(), "fn f() {\nb();\na + 1; /*0*/\n}\n");
    tree.accept(old);
    let new = old.replace("b();", "a + 1; /*0*/\nb();");
    tree.sample.write(PATH, &new);
    change(&mut tree, &[(PATH, old)]);
    let mut results = tree.stages(&new, &|it| it.span.start.line == 2);
    // The sample has no base to run, so the old line is set apart here.
    (results.measured.as_mut().unwrap().files[0].hits).retain(|&line, _| line == 2);
    run::conclude(&mut results).unwrap();
    assert_eq!(failures(&results), ["floor-missed 2", "mutant-survived 2"]);
}

#[rstest]
#[case("function-not-run", "function-not-run 1")]
#[case("floor-missed", "floor-missed 1")]
#[case("mutant-survived", "mutant-survived 1")]
fn a_change_that_removes_an_entry_brings_its_finding_back(#[case] id: &str, #[case] finding: &str) {
    let mut tree = with_floor();
    tree.accept(UNTESTED);
    let old = tree.text();
    let kept = old.split_inclusive('\n').filter(|it| !it.contains(id));
    fs::write(tree.file(), String::from_iter(kept)).unwrap();
    change(&mut tree, &[("ginproof-accepted.toml", &old)]);

    let project = project(&tree.sample, &tree.options).unwrap();
    let accepted = Accepted::read(&tree.options, tree.root()).unwrap();
    let changes = Plan::new(&project).unwrap().read_change(&accepted);
    let changes = changes.unwrap().unwrap();
    let retried = [1, 2].map(|line| changes.endangers(PATH, line));
    assert_eq!(retried, [id == "mutant-survived", false]);
    let results = tree.run_only(UNTESTED, &|_| retried[0]);
    assert_eq!(failures(&results), [finding]);
}

#[rstest]
#[case::deleted("fn e() {}\nfn f() { 1 }\n", &[2])]
#[case::taken_over("// ginproof: skip why\nfn d() {}\nfn f() { 1 }\nfn e() {}\n", &[3])]
#[case::written("// ginproof: skip why\nfn f() { 1 }\n// ginproof: skip too\nfn e() {}\n", &[4])]
fn a_change_to_a_skip_comment_has_its_code_tried(#[case] new: &str, #[case] lines: &[usize]) {
    let mut tree = with_floor();
    let old = match new.starts_with("fn e") {
        true => "fn e() {}\n// ginproof: skip why\nfn f() { 1 }\n",
        false => "// ginproof: skip why\nfn f() { 1 }\nfn e() {}\n",
    };
    tree.sample.write(PATH, new);
    change(&mut tree, &[(PATH, old)]);
    let project = project(&tree.sample, &tree.options).unwrap();
    let changes = Plan::new(&project)
        .unwrap()
        .read_change(&Accepted::default());
    let file = &changes.unwrap().unwrap().files[PATH];
    let retried = file.retried.iter().filter(|it| !file.added.contains(it));
    assert_eq!(Vec::from_iter(retried.copied()), lines);
}
