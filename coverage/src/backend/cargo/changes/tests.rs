use std::process::Command;

use rstest::rstest;

use super::*;
use crate::backend::cargo::sample::Sample;
use crate::backend::cargo::syntax;
use crate::engine::changes::Origin;
use crate::step;

const FILE: &str = "p/src/lib.rs";
/// Replaces the second line of [`Sample::SOURCE`].
const HUNK: &str = "@@ -2,2 +2,2 @@\n-    0\n+    1\n }\n";

fn added(changes: &Changes, path: &str) -> Vec<usize> {
    (0..9).filter(|&line| changes.adds(path, line)).collect()
}

fn read(sample: &Sample, diff: &str) -> Result<Changes, Error> {
    let product = syntax::sources(&sample.workspace, &sample.workspace.packages[0]);
    let diff = sample.write("x.diff", diff);
    in_diff(&sample.workspace, &Vec::from_iter(&product), &diff)
}

fn since_head(sample: &Sample) -> Result<Changes, Error> {
    let product = syntax::sources(&sample.workspace, &sample.workspace.packages[0]);
    since(&sample.workspace, &Vec::from_iter(&product), "HEAD")
}

fn git(sample: &Sample, steps: &[&str]) {
    for step in steps {
        let mut git = Command::new("git");
        git.env_clear().current_dir(&sample.workspace.root);
        git.args("-c user.name=test -c user.email=test@example.invalid".split(' '));
        step::run(git.args(step.split(' '))).unwrap();
    }
}

#[rstest]
#[case("b/p/src/lib.rs", &[2])]
#[case("p/src/lib.rs", &[2])]
#[case("b/workspace/p/src/lib.rs", &[2])]
#[case("b/outside.rs", &[])]
#[case("b/README.md", &[])]
fn a_path_starts_at_the_workspace_or_its_repository(#[case] path: &str, #[case] lines: &[usize]) {
    let sample = Sample::with_packages(&["p"]);
    sample.write("../.git", "");
    sample.write("../outside.rs", Sample::SOURCE);
    let changes = read(&sample, &format!("+++ {path}\n{HUNK}")).unwrap();
    assert_eq!(added(&changes, FILE), lines);
}

#[rstest]
#[case(
    "@@ -2 +2 @@\n-a\n+b\n",
    "lib.rs:2 is \"    1\", but the diff has \"b\""
)]
#[case("@@ -3,0 +4 @@\n+b\n", "lib.rs:4 is past the end")]
fn a_diff_of_other_text_is_refused(#[case] hunk: &str, #[case] cause: &str) {
    let sample = Sample::with_packages(&["p"]);
    let error = read(&sample, &format!("+++ b/{FILE}\n{hunk}")).unwrap_err();
    assert!(error.to_string().contains(cause), "{error}");
}

#[rstest]
#[case(
    "@@ -1,0 +2 @@\n+    1\n",
    "@@ -1,2 +1,3 @@\n pub fn f() -> u8 {\n+    1\n }\n"
)]
#[case(
    "@@ -3 +2,0 @@\n-gone\n",
    "@@ -1,1 +1,3 @@\n pub fn f() -> u8 {\n+    1\n+}\n"
)]
#[case("@@ -2 +2 @@\n     1\n", "")]
fn cargo_mutants_is_shown_new_lines_and_those_beside_a_deletion(
    #[case] hunk: &str,
    #[case] shown: &str,
) {
    let sample = Sample::with_packages(&["p"]);
    let changes = read(&sample, &format!("+++ b/{FILE}\n{hunk}")).unwrap();
    let diff = selected(&changes).text;
    assert_eq!(
        diff.replace(&format!("--- a/{FILE}\t\n+++ b/{FILE}\t\n"), ""),
        shown
    );
}

#[test]
fn a_base_takes_edits_and_new_files_but_no_build_output() {
    let sample = Sample::with_packages(&["p"]);
    let since = || since_head(&sample);
    sample.write("README.md", "old");
    git(&sample, &["init -q", "add .", "commit -qm old"]);
    assert!(since().unwrap_err().to_string().contains("no change since"));
    sample.write("README.md", "new");
    assert!(since().unwrap().files.is_empty());

    sample.write("README.md", "old");
    sample.write("p/src/new.rs", Sample::SOURCE);
    sample.write("target/generated.rs", Sample::SOURCE);
    sample.write("out/.ginproof.lock", "");
    sample.write("out/mutants.work/0/tree/lib.rs", Sample::SOURCE);
    assert!(since().unwrap().files.keys().eq(["p/src/new.rs"]));
    sample.write(FILE, &Sample::SOURCE.replace('1', "2"));
    let changes = since().unwrap();
    assert_eq!(added(&changes, FILE), [2]);
    assert_eq!(added(&changes, "p/src/new.rs"), [1, 2, 3]);
}

#[rstest]
fn no_marker_hides_a_new_source_file(#[values(".ginproof.lock", "CACHEDIR.TAG")] marker: &str) {
    let sample = Sample::with_packages(&["p"]);
    git(&sample, &["init -q", "add .", "commit -qm old"]);
    sample.write(&format!("p/src/{marker}"), "");
    sample.write("p/src/new.rs", Sample::SOURCE);
    sample.write(FILE, &format!("{}mod new;\n", Sample::SOURCE));
    assert_eq!(
        added(&since_head(&sample).unwrap(), "p/src/new.rs"),
        [1, 2, 3]
    );
}

const LIBRARY: &str = r#"/// Doubles.
/// ```
/// assert_eq!(p::double(1), 2);
/// ```
pub fn double(x: u32) -> u32 {
    helper(x) * 2
}
fn helper(x: u32) -> u32 {
    x
}
#[cfg(feature = "fast")]
pub fn fast() {}
#[cfg(test)]
mod more;
#[cfg(test)]
mod tests {
    const CASES: &str = include_str!("cases.md");
    #[test]
    fn doubles() {
        assert_eq!(double(2), 4);
    }
    #[test]
    fn halves() { INPUTS.iter().for_each(|it| assert!(*it < LIMIT)) }
}
pub const INPUTS: &[u32] = &[1];
pub const LIMIT: u32 = 9;
pub fn limit() -> u32 { LIMIT }
#[cfg(any(test, feature = "testing"))]
pub fn check(ok: bool) { assert!(ok) }
thread_local!(static DEPTH: u8 = 7);
use self::helper as alias;
use outer::{limit as most, inner::fast, all::*};
pub static SAMPLES: [u32; 1] = [5];
#[doc = include_str!("guide.md")]
pub trait Size {
    const BITS: u32;
    fn size(&self) -> u32 { 11 }
}
impl Size for u8 {
    const BITS: u32 = 8;
    fn size(&self) -> u32 { 12 }
}
cases! { first, second }
/// Its old comment.
#[test]
fn samples() { assert_eq!(SAMPLES.len(), 1) }
"#;

/// The change that turns `old` into `new` in `file`, or creates the file if `old` is empty. Git and
/// a diff have to agree on how far it reaches.
fn changed(file: &str, old: &str, new: &str) -> (Sample, Changes) {
    let sample = Sample::with_packages(&["p"]);
    sample.write(FILE, LIBRARY);
    for name in ["src/more.rs", "tests/outer.rs"] {
        sample.write(&format!("p/{name}"), "#[test]\nfn t() { check(); }\n");
    }
    for name in ["src/cases.md", "README.md", "data.txt", "Cargo.toml"] {
        sample.write(&format!("p/{name}"), "words\n");
    }
    git(&sample, &["init -q", "add .", "commit -qm old"]);
    let path = sample.workspace.root.join("p").join(file);
    let text = std::fs::read_to_string(&path).unwrap_or_default();
    assert!(text.contains(old));
    sample.write(path.to_str().unwrap(), &text.replacen(old, new, 1));
    git(&sample, &["add .", "diff HEAD --output=../change.diff"]);
    let diff = std::fs::read_to_string(sample.workspace.root.join("../change.diff")).unwrap();
    let changes = since_head(&sample).unwrap();
    assert_eq!(read(&sample, &diff).unwrap().is_wide, changes.is_wide);
    (sample, changes)
}

#[rstest]
#[case::ignored_test("src/lib.rs", "#[test]", "#[test]\n#[ignore]")]
#[case::weaker_test("src/lib.rs", "assert_eq!(double(2), 4)", "double(2)")]
#[case::test_that_returns("src/lib.rs", "fn doubles() {", "fn doubles() {\nreturn;")]
#[case::test_in_a_comment("src/more.rs", "#[test]\nfn t", "// #[test]\n// fn t")]
#[case::shadowed_function("src/lib.rs", "mod tests {", "mod tests { fn double(_: u32) {}")]
#[case::test_data_in_code("src/lib.rs", "include_str!(\"cases.md\")", "\"\"")]
#[case::outer_test("tests/outer.rs", "check();", "")]
#[case::file_turned_off("tests/outer.rs", "#[test]", "#![cfg(any())]\n#[test]")]
#[case::module_dropped("src/lib.rs", "#[cfg(test)]\nmod more;\n", "")]
#[case::module_turned_off("src/lib.rs", "mod more;", "#[cfg(windows)]\nmod more;")]
#[case::old_file_declared("src/lib.rs", "fn helper", "mod orphan;\nfn helper")]
#[case::ignored_doctest("src/lib.rs", "/// ```\n/// a", "/// ```ignore\n/// a")]
#[case::weaker_doctest("src/lib.rs", "assert_eq!(p::double(1), 2)", "p::double(1)")]
#[case::dropped_cfg("src/lib.rs", "#[cfg(feature = \"fast\")]\n", "")]
#[case::constant_of_the_tests("src/lib.rs", "&[1]", "&[]")]
#[case::shared_helper("src/lib.rs", "assert!(ok)", "")]
#[case::static_of_the_tests("src/lib.rs", "[5]", "[0]")]
#[case::impl_turned_off("src/lib.rs", "impl Size", "#[cfg(windows)]\nimpl Size")]
#[case::method_turned_off(
    "src/lib.rs",
    "fn size(&self) -> u32 { 12",
    "#[cfg(windows)] fn size(&self) -> u32 { 12"
)]
#[case::fewer_generated_cases("src/lib.rs", "first, second", "first")]
#[case::macro_that_declares_a_module("src/lib.rs", "cases!", "on_unix! { mod orphan; }\ncases!")]
#[case::included_doctests_dropped("src/lib.rs", "#[doc = include_str!(\"guide.md\")]", "")]
#[case::file_that_does_not_parse("src/lib.rs", "fn helper", "fn fn helper")]
#[case::new_toolchain("rust-toolchain", "", "nightly")]
#[case::new_cargo_setting(".cargo/config", "", "words")]
#[case::data("data.txt", "words\n", "")]
#[case::prose_that_a_test_reads("src/cases.md", "words\n", "")]
#[case::manifest("Cargo.toml", "words", "other")]
#[case::new_setting(".config/nextest.toml", "", "words")]
fn these_changes_may_affect_any_code(#[case] file: &str, #[case] old: &str, #[case] new: &str) {
    assert!(changed(file, old, new).1.is_wide);
}

#[rstest]
#[case::edited_function("src/lib.rs", "* 2", "+ x")]
#[case::new_function("src/lib.rs", "fn helper", "#[cfg(unix)]\nfn fresh() {}\nfn helper")]
#[case::constant_of_the_product("src/lib.rs", "= 9", "= 8")]
#[case::variable("src/lib.rs", "= 7", "= 8")]
#[case::edited_method("src/lib.rs", "{ 12 }", "{ 13 }")]
#[case::edited_default_method("src/lib.rs", "{ 11 }", "{ 13 }")]
#[case::more_generated_cases("src/lib.rs", "cases!", "cases! { third }\ncases!")]
#[case::comment_on_a_test("src/lib.rs", "old comment", "new comment")]
#[case::new_test("src/lib.rs", "mod tests {", "mod tests {\n#[test]\nfn fresh() {}")]
#[case::new_test_file("tests/fresh.rs", "", "fn help() {}\n#[test]\nfn t() {}\n")]
#[case::comment_in_a_test("src/lib.rs", "fn doubles() {", "fn doubles() { // why\n")]
#[case::prose_round_a_doctest("src/lib.rs", "Doubles.", "Twice as much.")]
#[case::prose("README.md", "words", "other")]
#[case::new_picture("logo.svg", "", "<svg/>")]
fn these_changes_affect_only_their_own_lines(
    #[case] file: &str,
    #[case] old: &str,
    #[case] new: &str,
) {
    assert!(!changed(file, old, new).1.is_wide);
}

#[test]
fn a_function_that_loses_a_call_is_tried_again() {
    let (_, changes) = changed("src/lib.rs", "helper(x) * 2", "x * 2");
    assert_eq!(
        Vec::from_iter(changes.files[FILE].retried.clone()),
        [8, 9, 10]
    );
    assert!(changes.owns(FILE, 6, 5, 6) && !changes.owns(FILE, 9, 5, 9));
}

#[test]
fn a_function_with_a_new_signature_is_tried_again() {
    let (_, changes) = changed("src/lib.rs", "fn helper(x: u32)", "fn helper(x: u8)");
    assert!(changes.files[FILE].retried.contains(&9));
}

#[rstest]
#[case("self::helper", 9)]
#[case("inner::fast", 12)]
fn a_function_that_loses_an_import_is_tried_again(#[case] import: &str, #[case] line: usize) {
    let (_, changes) = changed("src/lib.rs", import, &format!("other_{import}"));
    assert!(changes.endangers(FILE, line) && !changes.endangers(FILE, 6));
}

#[test]
fn a_function_that_is_laid_out_anew_is_still_the_old_one() {
    let (_, changes) = changed("src/lib.rs", "{\n    x\n}", "{ /* same */ x }");
    assert!(added(&changes, FILE).is_empty() && !changes.owns(FILE, 8, 39, 8));
    let origin = |line, column| changes.origin(FILE, line, column);
    let place = |line, column| {
        Some(Origin {
            path: FILE.into(),
            line,
            column,
        })
    };
    assert_eq!(origin(8, Some(39)), place(9, 5));
    assert_eq!(origin(11, None), place(13, 1));
}
