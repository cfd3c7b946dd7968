//! `--lib`, `--tests`, `--release`, `--locked` and the arguments after `--`.

use rstest::rstest;

use crate::command::text;
use crate::tree::{Run, Tree, YES};

const KILLS: &str = "#[test] fn kills() { assert!(yes()) }\n";
const CALLS: &str = "#[test] fn calls() { yes(); }\n";
const DOCTEST: &str = "/// ```\n/// assert!(tiny::yes());\n/// ```\n";

/// `command` with one mutant for [`YES`], and `--json` before any `--`.
fn run(tree: &Tree, command: &str, flags: &str) -> Run {
    tree.text(&format!(
        "{command} --json --operators cargo-mutants {flags}"
    ))
}

fn replay(tree: &Tree, finding: &serde_json::Value) -> Run {
    tree.text(&text(&finding["replay"]).replacen("ginproof", "--json", 1))
}

#[rstest]
fn tests_builds_no_example_and_runs_no_doctest(#[values("woven", "rebuild")] engine: &str) {
    let tree = Tree::package(&["/// ```\n/// panic!();\n/// ```\n", YES]);
    tree.write("tests/t.rs", ["use tiny::yes;", KILLS].concat());
    tree.write("examples/broken.rs", "fn main() { missing() }");
    tree.text("coverage").refuses(3, "missing");
    run(&tree, "gate", &format!("--tests --engine {engine}")).passes();
}

#[rstest]
fn lib_takes_only_the_unit_tests(#[values("woven", "rebuild")] engine: &str) {
    let tree = Tree::package(&[DOCTEST, YES, CALLS]);
    tree.write(
        "tests/t.rs",
        "#[test] fn t() { assert!(tiny::yes()); panic!() }",
    );
    // Cargo would refuse it a second time.
    tree.write("mutants.toml", "additional_cargo_test_args = ['--lib']");
    let judged = run(&tree, "gate", &format!("--lib --engine {engine}"));
    assert!(text(&judged.finding("mutant-survived")["replay"]).contains(" --lib "));
}

#[rstest]
fn release_builds_every_stage_without_debug_assertions(#[values("woven", "rebuild")] engine: &str) {
    let doctest = "/// ```\n/// assert!(tiny::yes() && !tiny::DEBUG);\n/// ```\n";
    let debug =
        "pub const DEBUG: bool = cfg!(debug_assertions);\n#[test] fn t() { assert!(!DEBUG) }";
    let tree = Tree::package(&[doctest, YES, debug]);
    tree.write("mutants.toml", "profile = 'dev'");
    run(&tree, "gate", &format!("--release --engine {engine}")).passes();
}

#[rstest]
fn locked_refuses_a_missing_or_stale_lock_file(#[values("coverage", "mutants")] command: &str) {
    let (tree, locked) = (Tree::package(&[YES, KILLS]), format!("{command} --locked"));
    // This leaves a lock file in the copy.
    let _ = tree.text("mutants").exits(0);
    tree.text(&locked).refuses(3, "--locked");
    let _ = Run::of(tree.program("cargo").arg("generate-lockfile")).exits(0);
    let _ = tree.text(&locked).exits(0);
    let stale = tree.edit("Cargo.toml", "0.1.0", "0.2.0").read("Cargo.lock");
    tree.text(&locked).refuses(3, "--locked");
    assert_eq!(tree.read("Cargo.lock"), stale);
}

#[rstest]
fn a_filter_holds_for_tests_and_doctests_and_in_the_replay(
    #[values("woven", "rebuild")] engine: &str,
) {
    let fails =
        "#[test] fn fails() { panic!() }\n/// ```\n/// panic!();\n/// ```\npub struct Fails;\n";
    let tree = Tree::package(&[DOCTEST, YES, KILLS, CALLS, fails]);
    let flags = |filter| format!("--engine {engine} -- --test-threads 1 {filter}");
    let finding = run(&tree, "gate", &flags("calls")).finding("mutant-survived");
    assert!(text(&finding["replay"]).ends_with(" -- --test-threads 1 calls"));
    replay(&tree, &finding).finds(&["mutant-survived"]);
    // Only the doctest kills. The last run's survivor is no changed verdict, as the tests differ.
    run(&tree, "gate", &flags("calls yes")).passes();
    assert!(
        !tree
            .read("target/ginproof/results.json")
            .contains("changed_verdicts")
    );
}

#[test]
fn an_ignored_test_can_be_included_and_its_replay_runs_it() {
    let tree = Tree::package(&[YES, CALLS, "#[ignore]", KILLS]);
    run(&tree, "gate", "-- --include-ignored").passes();
    tree.library(&[YES, CALLS, "#[test] #[ignore] fn fails() { panic!() }"]);
    let finding = run(&tree, "gate", "--lib -- --include-ignored").finding("test-failed");
    let _ = tree.replay(&finding).exits(100);
}

#[test]
fn a_filter_that_runs_nothing_is_no_pass_even_for_a_change_without_mutants() {
    let tree = Tree::package(&[DOCTEST, YES, KILLS]);
    tree.write(".gitignore", "target\nCargo.lock")
        .commit_as_old();
    tree.write("README.md", "A change to no code.").git("add .");
    for command in ["gate", "coverage", "mutants", "mutants --base old"] {
        let run = tree.text(&format!("{command} -- mistyped"));
        run.refuses(3, "nothing to test");
    }
    let _ = tree.text("mutants --base old -- yes").exits(0);
    tree.text("gate -- --list").refuses(2, "`--list`");
}

#[test]
fn the_base_is_judged_by_the_same_tests() {
    let tree = Tree::package(&[YES, KILLS, CALLS]);
    tree.write(".gitignore", "target\nCargo.lock")
        .commit_as_old();
    tree.edit("src/lib.rs", "{ yes(); }", "{ let _ = yes(); }");
    // A base that ran `kills` would make the survivor a new one.
    run(&tree, "mutants", "--base old -- calls").passes();
    assert!(
        tree.read("target/ginproof/results.json")
            .contains("old_survivors")
    );
}

#[test]
fn shards_with_other_tests_do_not_merge() {
    let tree = Tree::package(&[YES, KILLS]);
    let _ = run(&tree, "mutants", "--shard 0/2 --out target/a").exits(0);
    let _ = run(&tree, "mutants", "--shard 1/2 --out target/b -- kills").exits(0);
    tree.text("merge target/a target/b")
        .refuses(2, "filters differ");
}
