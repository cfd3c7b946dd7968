//! `--base` and `--in-diff`

use rstest::rstest;
use serde_json::json;

use crate::tree::{DOUBLE, NOT_RUN, Run, TEST, Tree, UNTESTED};

const ADDED: &str = "pub fn yes() -> bool { true }\n";
/// Adds [`ADDED`] after [`DOUBLE`].
const DIFF: &str =
    "--- a/src/lib.rs\n+++ b/src/lib.rs\n@@ -3 +3,2 @@\n }\n+pub fn yes() -> bool { true }\n";
const OF_ADDED: [&str; 3] = ["floor-missed", NOT_RUN, "mutant-survived"];

/// A repository whose branch `old` has untested code, which no change is to be blamed for.
fn repository() -> Tree {
    let tree = Tree::package(&[DOUBLE, UNTESTED, TEST]);
    tree.configure("floors.src = 100");
    tree.commit_as_old();
    tree
}

#[test]
fn only_changed_lines_and_their_mutants_are_judged() {
    let tree = repository();
    tree.library(&[DOUBLE, ADDED, UNTESTED, TEST]);
    let report = tree.json("gate --base old").finds(&OF_ADDED);
    assert_eq!(report["uncovered"], json!({"src/lib.rs": [4]}));
    let survivor = &report["findings"][2];
    assert_eq!(survivor["message"], "replace yes -> bool with false");

    let checks = "#[test] fn t() { assert!(yes()) }";
    tree.library(&[DOUBLE, ADDED, UNTESTED, TEST, checks]);
    tree.git("commit -qam tested");
    let summary =
        "the change only: 2 of 2 tests passed, 1 of 1 changed line covered, 1 of 1 mutant caught";
    assert_eq!(tree.json("gate --base old").passes()["summary"], summary);
}

#[test]
fn the_callers_git_variables_cannot_hide_a_change() {
    let tree = repository();
    tree.library(&[DOUBLE, ADDED, UNTESTED, TEST]);
    for mode in ["LITERAL", "GLOB", "NOGLOB"] {
        let mut gate = tree.command("coverage --base old --json");
        Run::of(gate.env(format!("GIT_{mode}_PATHSPECS"), "1")).finds(&["floor-missed", NOT_RUN]);
    }
}

#[test]
fn a_filter_that_matches_no_file_does_not_pass_a_change() {
    let tree = repository();
    tree.library(&[DOUBLE, ADDED, UNTESTED, TEST]);
    tree.text("gate --base old -f lbi.rs")
        .refuses(3, "no line of code to measure");
}

#[test]
fn a_filter_that_matches_no_mutant_does_not_pass_a_change() {
    let tree = repository();
    tree.library(&[DOUBLE, ADDED, UNTESTED, TEST]);
    tree.text("mutants --base old -F dubble")
        .refuses(3, "`dubble` matches no mutant");
    // This one is spelt right, and only lies outside the change.
    tree.json("mutants --base old -F double").passes();
}

#[test]
fn a_diff_beside_the_reports_is_left_as_it_is() {
    let tree = Tree::package(&[DOUBLE, ADDED, TEST]);
    tree.write("out/changes.diff", DIFF);
    tree.json("mutants --in-diff out/changes.diff --out out")
        .finds(&["mutant-survived"]);
    assert_eq!(tree.read("out/changes.diff"), DIFF);
}

#[test]
fn a_file_that_git_does_not_track_yet_is_all_new_even_beside_a_stale_lock() {
    let tree = repository();
    tree.write("src/.ginproof.lock", "");
    tree.library(&[DOUBLE, UNTESTED, TEST, "pub mod fresh;"])
        .write("src/fresh.rs", ADDED);
    tree.json("gate --base old").finds(&OF_ADDED);
}

#[test]
fn a_change_to_no_code_passes_on_its_tests_but_no_change_is_no_pass() {
    let tree = repository();
    tree.text("gate --base old")
        .refuses(3, "no change since old");
    tree.write("README.md", "words").git("add README.md");
    let summary =
        "the change only: 1 of 1 test passed, 0 of 0 changed lines covered, 0 of 0 mutants caught";
    assert_eq!(tree.json("gate --base old").passes()["summary"], summary);
}

#[test]
fn a_deletion_selects_the_mutants_around_it() {
    let calls = "pub fn yes() -> bool {\n    double(1);\n    true\n}\n";
    let tree = Tree::package(&[DOUBLE, TEST, calls]);
    tree.commit_as_old();
    tree.edit("src/lib.rs", "    double(1);\n", "");
    tree.json("mutants --base old").finds(&["mutant-survived"]);
}

#[test]
fn a_workspace_below_the_top_of_its_repository_has_odd_names_and_windows_files() {
    let tree = Tree::empty();
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let floor = "[workspace.metadata.ginproof]\nfloors.src = 100";
    let declares = "#[path = \"my café.rs\"] pub mod odd;";
    tree.member("rust", "tiny", floor, &[DOUBLE, TEST, declares]);
    let odd = "rust/src/my café.rs";
    tree.write(odd, saved(&format!("// größe\n{UNTESTED}")));
    tree.write("tool.rs", "").commit_as_old();
    tree.write(odd, saved(&format!("// größe\n{ADDED}{UNTESTED}")));
    tree.write("tool.rs", ADDED);
    tree.git("config diff.noprefix true");
    tree.write("change.diff", tree.git("diff old"));
    for change in ["--base old", "--in-diff change.diff"] {
        let gate = format!("gate --dir rust {change}");
        let report = tree.json(&gate).finds(&OF_ADDED);
        assert_eq!(report["findings"][2]["location"], "src/my café.rs:2");
    }
}

#[test]
fn a_diff_gives_the_same_verdict_however_it_was_saved() {
    let tree = Tree::package(&[DOUBLE, ADDED, UNTESTED, TEST]);
    let marked = format!("\u{feff}{DIFF}");
    let wide = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        DIFF.into(),
        marked.replace('\n', "\r\n"),
        format!("\n{}", DIFF.trim_end()),
        format!("{DIFF}\n\n"),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([wide]) {
        tree.write("change.diff", bytes);
        let report = tree
            .json("coverage --in-diff change.diff")
            .finds(&[NOT_RUN]);
        assert_eq!(report["uncovered"], json!({"src/lib.rs": [4]}));
    }
}

#[rstest]
#[case::out_of_date(DIFF, 2, "does not apply to this tree: src/lib.rs:4 is")]
#[case::other_tree("+++ b/gone.rs\n@@ -0,0 +1 @@\n+x\n", 2, "there is no file gone.rs")]
#[case::cut_short(
    "+++ b/src/lib.rs\n@@ -3 +3,2 @@\n }\n",
    2,
    "line 2: the diff ends inside"
)]
#[case::not_a_diff("fatal: bad revision\n", 2, "not a unified diff")]
#[case::empty("\n", 3, "change.diff is empty")]
fn a_useless_diff_is_refused(#[case] diff: &str, #[case] status: i32, #[case] cause: &str) {
    let tree = Tree::package(&[DOUBLE, TEST]);
    tree.write("change.diff", diff);
    tree.text("gate --in-diff change.diff")
        .refuses(status, cause);
}

#[test]
fn a_base_or_a_diff_that_is_not_there_is_refused() {
    let tree = repository();
    tree.text("gate --base nowhere")
        .refuses(2, "--base nowhere is no revision");
    tree.text("gate --in-diff lost.diff")
        .refuses(2, "lost.diff: No such file");
}
