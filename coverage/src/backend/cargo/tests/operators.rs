//! Our own operators. `scripts/real/mutants-operators.sh` has the rebuild engine confirm the verdicts.

use insta::assert_snapshot;
use rstest::rstest;

use super::*;
use crate::model::{Engine, Verdict};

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

/// Each source has one mutant whose change matches.
#[rstest]
#[case::a_doctest_sees_a_mutated_constant_too(
    "pub const N: u32 = 4;\n/// ```\n/// assert_eq!(tiny::n(), tiny::N);\n/// ```\npub fn n() -> u32 { N }",
    "4 with 5",
    Verdict::Missed
)]
#[case::and_may_catch_it(
    "/// ```\n/// assert_eq!(tiny::N, 4);\n/// ```\npub const N: u32 = 4;",
    "4 with 5",
    Verdict::Caught
)]
#[case::so_does_a_macro(
    "pub struct S; impl S { pub const fn size() -> u32 { 4 } } pub const N: u32 = S::size();
    #[cfg(test)] macro_rules! size { ($t:ident) => { $t::size() } }
    #[test] fn t() { assert_eq!(N, size!(S)) }",
    "4 with 5",
    Verdict::Missed
)]
#[case::a_test_build_proves_nothing_of_the_product(
    "#[cfg(test)] const SCALE: u64 = 1; #[cfg(not(test))] const SCALE: u64 = 9;
    pub const N: u64 = 30 * SCALE; #[test] fn t() { assert_eq!(N, 30) }",
    "with /",
    Verdict::Missed
)]
#[case::a_dropped_result(
    "pub fn f(v: &mut Vec<u8>) { let _ = v.pop(); }",
    "delete",
    Verdict::Missed
)]
#[case::a_logged_failure(
    "pub fn f(n: &mut u8) { if let Err(e) = g(n) { eprintln!(\"{e}\") } }
    fn g(n: &mut u8) -> Result<(), u8> { Err(std::mem::take(n)) }
    #[test] fn t() { let mut n = 1; f(&mut n); assert_eq!(n, 0) }",
    "delete if",
    Verdict::Caught
)]
fn the_verdict_is_that_of_a_real_edit(
    #[case] source: &str,
    #[case] change: &str,
    #[case] verdict: Verdict,
) {
    let mut bench = with_all_operators(Bench::package(source));
    bench.options.mutation.examine_re = vec![change.into()];
    assert_eq!(verdicts(&bench.run()), [verdict.to_string()]);
}

#[test]
fn a_macro_that_refuses_switches_leaves_the_other_mutants_woven() {
    let mut bench = with_all_operators(Bench::package(
        "macro_rules! getter { (pub fn $n:ident() -> $r:ty { $e:expr }) => { pub fn $n() -> $r { $e } } }
        getter! { pub fn inside() -> bool { true } }
        pub fn outside() -> bool { true }",
    ));
    bench.options.mutation.test_tool = Some(crate::model::TestTool::Nextest);
    let outcomes = bench.run().outcomes;
    let found = outcomes
        .iter()
        .map(|it| (it.verdict, it.fallback.is_some()));
    assert_eq!(
        Vec::from_iter(found),
        [(Verdict::Missed, true), (Verdict::Missed, false)]
    );
}

#[rstest]
fn an_included_file_is_found_however_it_is_named(
    #[values(
        "std::include!(\"b.rs\");",
        "include!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/src/b.rs\"));"
    )]
    line: &str,
) {
    let bench = two_files();
    bench.write("src/lib.rs", line);
    assert_eq!(listed(&bench).len(), 3);
}

#[test]
fn a_file_that_cannot_be_parsed_is_not_passed_over() {
    let bench = two_files();
    bench.write("src/lib.rs", "m! { mod b; }");
    bench.write("src/b.rs", "fn f(dyn: u8) {}");
    let error = mutate(&bench.options, &|_| ()).unwrap_err().to_string();
    assert!(error.starts_with("src/b.rs can't be parsed"), "{error}");
}

/// The edits replace, delete or repeat a call that a clone would have to rename.
#[rstest]
#[case::itself("even(n - 2)", "")]
#[case::through_another("odd(n - 1)", "const fn odd(n: u8) -> bool { n != 0 && even(n - 1) }")]
fn a_recursive_const_fn_gets_the_verdicts_of_its_own_builds(
    #[case] call: &str,
    #[case] other: &str,
) {
    let mut bench = with_all_operators(Bench::package(&format!(
        "pub const SIX: bool = even(6);
        const fn even(n: u8) -> bool {{ if n == 0 || {call} {{ return true; }} false }} {other}
        #[test] fn t() {{ assert!(SIX) }}"
    )));
    bench.options.mutation.examine_re = vec!["replace even ->|if .* in even".into()];
    let woven = verdicts(&bench.run());
    bench.options.mutation.engine = Engine::Rebuild;
    assert_eq!(woven, verdicts(&bench.run()));
    assert!(
        ["caught", "missed"]
            .iter()
            .all(|it| woven.contains(&it.to_string()))
    );
}
