use rstest::rstest;

use super::*;
use crate::sample::Sample;

const FILE: &str = "p/src/lib.rs";
/// Replaces the second line of [`Sample::SOURCE`].
const HUNK: &str = "@@ -2,2 +2,2 @@\n-    0\n+    1\n }\n";

fn added(changes: &Changes, path: &str) -> Vec<usize> {
    (0..9).filter(|&line| changes.adds(path, line)).collect()
}

fn read(sample: &Sample, diff: &str) -> Result<Changes, Error> {
    Changes::in_diff(&sample.workspace, &sample.write("x.diff", diff))
}

fn git(sample: &Sample, steps: &[&str]) {
    for step in steps {
        let mut git = Command::new("git");
        git.env_clear().current_dir(&sample.workspace.root);
        git.args([
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
        ]);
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
    let diff = changes.for_cargo_mutants(&sample.workspace.root);
    assert_eq!(
        diff.replace(&format!("--- a/{FILE}\t\n+++ b/{FILE}\t\n"), ""),
        shown
    );
}

#[test]
fn a_base_takes_edits_and_new_files_but_no_build_output() {
    let sample = Sample::with_packages(&["p"]);
    let since = || Changes::since(&sample.workspace, "HEAD");
    sample.write("README.md", "old");
    git(&sample, &["init -q", "add .", "commit -qm old"]);
    assert!(since().unwrap_err().to_string().contains("no change since"));
    sample.write("README.md", "new");
    assert!(since().unwrap().0.is_empty());

    sample.write("README.md", "old");
    sample.write("p/src/new.rs", Sample::SOURCE);
    sample.write("target/generated.rs", Sample::SOURCE);
    assert!(since().unwrap().0.keys().eq(["p/src/new.rs"]));
    sample.write(FILE, &Sample::SOURCE.replace('1', "2"));
    let changes = since().unwrap();
    assert_eq!(added(&changes, FILE), [2]);
    assert_eq!(added(&changes, "p/src/new.rs"), [1, 2, 3]);
}
