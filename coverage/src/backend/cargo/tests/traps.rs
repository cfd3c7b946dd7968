//! The verdicts on `fixtures/`. `scripts/real/mutants-fixtures.sh` has cargo-mutants confirm them.

use insta::assert_snapshot;
use rstest::rstest;

use super::*;
use crate::backend::cargo::list;
use crate::backend::cargo::project::CargoProject;
use crate::backend::cargo::workspace::Workspace;
use crate::engine::mutator::{Batch, Mutator};
use crate::engine::rebuild;
use crate::model::{Engine, TestTool, Verdict};

#[rstest]
fn each_mutant_gets_the_verdict_of_its_own_build(
    #[values("syntax", "constants", "lints", "disturbed")] name: &str,
) {
    let mut bench = Bench::fixture(name);
    bench.options.mutation.cap_lints = Some(false);
    bench.options.mutation.test_tool = Some(TestTool::Nextest);
    let run = bench.run();
    assert_snapshot!(name, table(&run));
    assert_eq!(run.unreliable_tests, []);
}

#[rstest]
fn by_default_no_lint_refuses_a_mutant(#[values(Engine::Woven, Engine::Rebuild)] engine: Engine) {
    let mut bench = Bench::fixture("lints");
    bench.options.mutation.engine = engine;
    assert_eq!(verdicts(&bench.run()), ["missed", "missed", "caught"]);
}

#[rstest]
fn an_endless_loop_in_a_constant_is_unviable_although_lints_are_capped(
    #[values(Engine::Woven, Engine::Rebuild)] engine: Engine,
) {
    let mut bench =
        Bench::package("pub const LAST: u8 = { let mut i = 0; while i < 3 { i += 1 } i };");
    (
        bench.options.mutation.engine,
        bench.options.mutation.examine_re,
    ) = (engine, vec![r"with \*=".into()]);
    assert_eq!(verdicts(&bench.run()), ["unviable"]);
}

#[test]
fn helpers_of_the_tests_are_not_mutated_but_code_on_their_line_is() {
    let bench = Bench::package(
        "#[cfg(all(test, unix))] mod far;
        #[cfg(all(unix, test))] fn helper() -> bool { true } pub fn beside() -> bool { true }
        #[cfg(any(test, unix))] pub fn shared() -> bool { true }
        pub fn inner() { #[cfg(all(test, unix))] let _ = 1 + 2; }",
    );
    bench.write("src/far.rs", "fn helper() -> bool { true }");
    let run = bench.run();
    let changes = Vec::from_iter(run.outcomes.iter().map(|it| it.mutant.change()));
    let expected = [
        "replace beside -> bool with false",
        "replace shared -> bool with false",
        "replace inner with ()",
    ];
    assert_eq!(changes, expected);
}

#[test]
fn verifying_tells_code_that_is_not_built_from_code_that_is_not_tested() {
    let body = "(s: S) -> S {
        match s.a { 0 if !s.b && s.a + 1 == 1 => S { b: true, ..s }, 1 => S::default(), _ => s }
    }";
    let bench = Bench::package(&format!(
        "#[derive(Default)] pub struct S {{ a: u8, b: bool }}
        #[cfg(unix)] pub fn here{body}
        #[cfg(windows)] pub fn gone{body}"
    ));
    let workspace = Workspace::load(&bench.root).unwrap();
    let project = CargoProject::new(workspace, bench.options.clone()).unwrap();
    let sandbox = project.sandbox().unwrap();
    let mut list = list::mutants(&sandbox).unwrap().0;
    let mut seen = std::collections::HashSet::new();
    list.retain(|it| seen.insert((it.genre, it.replacement == "||", it.name.contains("here"))));
    assert_eq!(list.len(), 2 * 7);
    let (builder, mutants) = &sandbox.builders(&list, &[0])[0];
    let batch = Batch {
        builder: &**builder,
        copy: &sandbox.copy,
        rules: sandbox.rules(),
        list: &list,
        mutants,
    };
    for mutant in &list {
        let is_built = rebuild::is_built(batch, mutant).unwrap();
        assert_eq!(is_built, mutant.name.contains("here"), "{}", mutant.name);
    }
}

#[test]
fn the_configured_packages_judge_every_member() {
    let mut bench = Bench::fixture("members");
    bench.options.mutation.config = Some(bench.root.join("together.toml"));
    let run = bench.run();
    assert_snapshot!("members", table(&run));
    let mut kills = run.with(Verdict::Caught);
    assert!(kills.all(|kill| kill.killed_by.is_some()));
}

#[test]
fn a_package_without_tests_catches_nothing_and_features_choose_what_is_built() {
    let mut bench = Bench::fixture("members");
    bench.options.selection.packages = vec!["bare".into()];
    bench.options.mutation.examine_re = vec!["wide".into()];
    assert_eq!(verdicts(&bench.run()), ["not built"]);
    bench.options.features.lists = vec!["wide".into()];
    let run = bench.run();
    assert_eq!(verdicts(&run), ["missed"]);

    run.write(&bench.options.out.join("mutants.out")).unwrap();
    let list = |name| fs::read_to_string(bench.options.out.join("mutants.out").join(name)).unwrap();
    assert_eq!(
        list("missed.txt"),
        run.outcomes[0].mutant.name.clone() + "\n"
    );
    assert_eq!(list("not_built.txt"), "");
}

#[test]
fn files_saved_on_windows_give_the_same_verdicts() {
    let library = "pub fn é(x: i8) -> Option<i8> { Some(\"日本\".len() as i8).and(Some(-x)) }\n\
        const TEXT: (&str, i8) = (\"a\nb\", -1);\n\
        #[test] fn t() { assert_eq!((é(1), TEXT.0.len()), (Some(-1), 3)) }";
    let clean = Bench::package(library);
    let expected = table(&clean.run());
    for file in ["Cargo.toml", "src/lib.rs"] {
        let text = fs::read_to_string(clean.root.join(file)).unwrap();
        clean.write(file, format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
    assert_eq!(table(&clean.run()), expected);
    assert_snapshot!("windows", expected);
}
