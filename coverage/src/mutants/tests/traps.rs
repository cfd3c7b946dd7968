//! The verdicts on `fixtures/`. `scripts/real/mutants-fixtures.sh` has cargo-mutants confirm them.

use insta::assert_snapshot;
use rstest::rstest;

use super::*;
use crate::mutants::Verdict;

#[rstest]
fn each_mutant_gets_the_verdict_of_its_own_build(
    #[values("syntax", "constants", "lints", "disturbed")] name: &str,
) {
    let sweep = Bench::fixture(name).sweep();
    assert_snapshot!(name, table(&sweep));
    assert_eq!(sweep.unreliable_tests, []);
}

#[test]
fn capped_lints_refuse_no_mutant() {
    let mut bench = Bench::fixture("lints");
    bench.options.cap_lints = Some(true);
    assert_eq!(verdicts(&bench.sweep()), ["missed", "missed", "caught"]);
}

#[test]
fn the_configured_packages_judge_every_member() {
    let mut bench = Bench::fixture("members");
    bench.options.config = Some(bench.root.join("together.toml"));
    let sweep = bench.sweep();
    assert_snapshot!("members", table(&sweep));
    let mut kills = sweep.with(Verdict::Caught);
    assert!(kills.all(|kill| kill.killed_by.is_some()));
}

#[test]
fn a_package_without_tests_catches_nothing_and_features_choose_what_is_built() {
    let mut bench = Bench::fixture("members");
    bench.options.packages = vec!["bare".into()];
    bench.options.examine_re = vec!["wide".into()];
    assert_eq!(verdicts(&bench.sweep()), ["not built"]);
    bench.options.features = vec!["wide".into()];
    let sweep = bench.sweep();
    assert_eq!(verdicts(&sweep), ["missed"]);

    sweep.write(&bench.options.out).unwrap();
    let list = |name| fs::read_to_string(bench.options.out.join("mutants.out").join(name)).unwrap();
    assert_eq!(
        list("missed.txt"),
        sweep.outcomes[0].mutant.name.clone() + "\n"
    );
    assert_eq!(list("not_built.txt"), "");
}

#[test]
fn files_saved_on_windows_give_the_same_verdicts() {
    let library = "pub fn é(x: i8) -> Option<i8> { Some(\"日本\".len() as i8).and(Some(-x)) }\n\
        const TEXT: (&str, i8) = (\"a\nb\", -1);\n\
        #[test] fn t() { assert_eq!((é(1), TEXT.0.len()), (Some(-1), 3)) }";
    let clean = Bench::package(library);
    let expected = table(&clean.sweep());
    for file in ["Cargo.toml", "src/lib.rs"] {
        let text = fs::read_to_string(clean.root.join(file)).unwrap();
        clean.write(file, format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
    assert_eq!(table(&clean.sweep()), expected);
    assert_snapshot!("windows", expected);
}
