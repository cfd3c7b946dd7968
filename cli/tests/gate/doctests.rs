//! Doctests run, their lines count, and they judge the mutants that nothing else kills.

use rstest::rstest;
use serde_json::json;

use crate::command::text;
use crate::tree::{DOUBLE, NOT_RUN, TEST, Tree, YES};

fn doctest(kind: &str, code: &str) -> String {
    format!("/// ```{kind}\n/// {code}\n/// ```\n")
}

#[rstest]
#[case::fails("", "assert_eq!(tiny::double(1), 3);")]
#[case::does_not_compile("no_run", "tiny::triple(1);")]
#[case::does_not_panic("should_panic", "tiny::double(1);")]
#[case::compiles("compile_fail", "tiny::double(1);")]
fn a_failing_doctest_fails_the_gate(#[case] kind: &str, #[case] code: &str) {
    let tree = Tree::package(&[&doctest(kind, code), DOUBLE, TEST]);
    let finding = tree.json("gate").finding("test-failed");
    let message = "tiny::(doc) src/lib.rs - double (line 1) fails";
    assert_eq!(finding["message"], message);
    tree.replay(&finding).exits(101).shows("1 failed");
}

#[rstest]
fn doctests_alone_can_pass_the_gate(
    #[values("2021", "2024")] edition: &str,
    #[values("woven", "rebuild")] engine: &str,
) {
    let tree = Tree::package(&[
        &doctest("", "assert!(tiny::yes());"),
        &doctest("ignore", "nonsense"),
        YES,
        &doctest("should_panic", "tiny::refuse(());"),
        "pub fn refuse<T>(_: T) { panic!() }\n",
    ]);
    tree.configure("floors.src = 100")
        .edit("Cargo.toml", "2021", edition);
    let summary = "2 of 2 tests passed, 2 of 2 lines covered, 2 of 2 mutants caught";
    let report = tree.json(&format!("gate --engine {engine}")).passes();
    assert_eq!(report["summary"], summary);
}

#[test]
fn a_doctest_neither_covers_nor_kills_what_it_does_not_check() {
    let calls = doctest("", "tiny::double(1);");
    let tree = Tree::package(&[&calls, YES, DOUBLE, "#[test] fn t() { double(1); }"]);
    let report =
        tree.json("gate -E 'with [+/13]'")
            .finds(&[NOT_RUN, "mutant-survived", "mutant-survived"]);
    assert_eq!(report["uncovered"], json!({"src/lib.rs": [4]}));
    let detail = text(&report["findings"][2]["detail"]);
    let tests = "by tiny t, tiny::(doc) src/lib.rs - yes (line 1)";
    assert!(detail.contains(tests), "{detail}");
}

#[test]
fn a_doctest_that_weaving_breaks_still_judges() {
    let constant = doctest("", "const YES: bool = tiny::yes(); assert!(YES);");
    let tree = Tree::package(&[&constant, "pub const fn yes() -> bool { true }"]);
    let report = tree.json("mutants").passes();
    assert_eq!(report["summary"], "1 of 1 mutant caught");
}

#[rstest]
fn a_doctest_that_always_fails_kills_nothing(#[values("woven", "rebuild")] engine: &str) {
    let tree = Tree::package(&[&doctest("", "tiny::yes(); panic!();"), YES]);
    tree.json(&format!("mutants --engine {engine}"))
        .finds(&["test-failed", "mutant-survived"]);
}

#[rstest]
#[case::flag("--test-tool nextest", "")]
#[case::key("", "test_tool = 'nextest'")]
#[case::chosen_targets("", "additional_cargo_test_args = ['--lib']")]
fn doctests_can_be_kept_from_judging(#[case] flag: &str, #[case] config: &str) {
    let tree = Tree::package(&[&doctest("", "assert!(tiny::yes());"), YES]);
    tree.write("mutants.toml", config);
    tree.json(&format!("mutants {flag}"))
        .finds(&["mutant-survived"]);
}

#[test]
fn those_that_cargo_test_leaves_out_do_not_run() {
    let tree = Tree::package(&[&doctest("", "panic!();"), DOUBLE, TEST]);
    tree.configure("[lib]\ndoctest = false\n[dependencies]\ninner.path = 'inner'")
        .member("inner", "inner", "", &[&doctest("", "inner::yes();"), YES]);
    let report = tree.json("coverage").passes();
    assert_eq!(report["total"]["tests"]["passed"], 2);
}

#[test]
fn a_quiet_cargo_hides_none() {
    let tree = Tree::package(&[&doctest("", "assert!(tiny::yes());"), YES]);
    tree.write(".cargo/config.toml", "term.quiet = true");
    tree.json("gate").passes();
}

#[rstest]
fn the_users_target_runner_starts_them_once(#[values("2021", "2024")] edition: &str) {
    let checks = "assert!(tiny::yes() && std::env::var(\"READY\").unwrap() == \"1\");";
    let tree = Tree::package(&[&doctest("", checks), YES]);
    let runner = r#"target.'cfg(unix)'.runner = ["sh", "-c", 'READY=1$READY "$0" "$@"']"#;
    tree.write(".cargo/config.toml", runner);
    tree.edit("Cargo.toml", "2021", edition);
    tree.json("gate").passes();
}

#[test]
fn a_library_that_rustdoc_cannot_read_is_no_pass() {
    let tree = Tree::package(&[DOUBLE, TEST, "#[cfg(doctest)] mod missing;"]);
    tree.text("gate").refuses(3, "the doctests do not build");
}
