//! Our own operators. `scripts/real/mutants-operators.sh` has the rebuild engine confirm the verdicts.

use insta::assert_snapshot;
use rstest::rstest;

use super::*;
use crate::model::Verdict;

fn with_all_operators(mut bench: Bench) -> Bench {
    bench.options.mutation.operators = Operators::ALL;
    bench
}

fn listed(bench: &Bench) -> Vec<String> {
    let project = Cargo.open(bench.options.clone()).unwrap();
    let list = project.mutator().unwrap().list().unwrap();
    assert_eq!(list.unmatched_exclusions, [""; 0]);
    list.shown.into_iter().map(|it| it.name).collect()
}

#[test]
fn each_mutant_is_woven_and_gets_the_verdict_of_its_own_build() {
    let run = with_all_operators(Bench::fixture("operators")).run();
    assert_snapshot!("operators", table(&run));
}

#[rstest]
#[case(Operators::ALL, Verdict::Equivalent)]
#[case(Operators::CARGO_MUTANTS, Verdict::Missed)]
fn an_equivalent_mutant_is_a_survivor_only_to_cargo_mutants(
    #[case] operators: Operators,
    #[case] verdict: Verdict,
) {
    let mut bench =
        Bench::package("pub fn none() -> u8 { 0x00 } #[test] fn t() { assert_eq!(none(), 0) }");
    bench.options.mutation.operators = operators;
    assert_eq!(bench.run().outcomes[0].verdict, verdict);
}

const TWO_FILES: &str = "mod b;\npub struct S;\nimpl S { pub fn new(n: &mut i8) { *n = -*n; } }\n";

fn two_files() -> Bench {
    let mut bench = Bench::package(TWO_FILES);
    bench.write(
        "src/b.rs",
        "pub fn b(v: &mut Vec<u8>) {\n    v.clear();\n    v.pop();\n}\n",
    );
    bench.options.mutation.operators = "statements,unseen".parse().unwrap();
    bench
}

#[rstest]
#[case("", 5)]
#[case("examine_globs = ['b.rs']", 2)]
#[case("exclude_globs = ['src/b.rs']", 3)]
#[case("examine_re = ['S::new$']", 2)]
#[case("exclude_re = ['delete v.pop']", 4)]
#[case("skip_calls = ['clear']", 4)]
fn the_settings_filter_our_mutants_too(#[case] settings: &str, #[case] count: usize) {
    let bench = two_files();
    bench.write("mutants.toml", settings);
    assert_eq!(listed(&bench).len(), count);
}

#[test]
fn the_flags_filter_our_mutants_too() {
    let mut bench = two_files();
    bench.options.selection.exclude_files = vec!["lib.rs".into()];
    bench.options.mutation.exclude_re = vec!["clear".into()];
    assert_eq!(listed(&bench), ["src/b.rs:3:5: delete v.pop() in b"]);
}

#[test]
fn a_diff_chooses_among_our_mutants() {
    let mut bench = two_files();
    bench.write(
        "target/d",
        "--- a/src/b.rs\n+++ b/src/b.rs\n@@ -2,0 +3 @@\n+    v.pop();\n",
    );
    bench.options.selection.in_diff = Some(bench.root.join("target/d"));
    let project = Cargo.open(bench.options.clone()).unwrap();
    project.narrow_to(&project.read_change().unwrap().unwrap());
    let list = project.mutator().unwrap().list().unwrap().shown;
    assert_eq!(
        Vec::from_iter(list.iter().map(|it| it.change())),
        ["delete v.pop() in b"]
    );
    assert!(
        list[0]
            .diff
            .contains("\n-    v.pop();\n+    if false { v.pop(); };\n }\n")
    );
}

#[test]
fn a_module_that_asks_to_be_skipped_has_none() {
    let bench = two_files();
    bench.write(
        "src/lib.rs",
        format!("#[cfg_attr(test, mutants::skip)] {TWO_FILES}"),
    );
    assert!(listed(&bench).iter().all(|it| it.starts_with("src/lib.rs")));
}

#[test]
fn a_file_saved_on_windows_has_the_same_mutants() {
    let text = "pub unsafe fn é(v: &mut Vec<i8>) { v.push(-1);\n v.push(2); }\n";
    let bench = with_all_operators(Bench::package(text));
    let expected = listed(&bench);
    assert_eq!(expected.len(), 6);
    bench.write(
        "src/lib.rs",
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
    );
    assert_eq!(listed(&bench), expected);
}
