//! A run that ends at its first survivor.

use rstest::rstest;

use super::*;
use crate::model::{Engine, Mutant};

/// A function for each name, with one mutant. A test catches those whose names start with `c`, and a
/// doctest those with `d`.
fn failing_fast(engine: Engine, names: &[&str]) -> Bench {
    let function = |name: &&str| {
        let plain = format!("pub fn {name}() -> bool {{ true }}\n");
        match &name[..1] {
            "c" => format!("{plain}#[test] fn of_{name}() {{ assert!({name}()) }}\n"),
            "d" => format!("/// ```\n/// assert!(tiny::{name}());\n/// ```\n{plain}"),
            _ => plain,
        }
    };
    let mut bench = Bench::package(&String::from_iter(names.iter().map(function)));
    bench.options.mutation.engine = engine;
    bench.options.mutation.fail_fast = true;
    bench
}

/// `verdict function` for each outcome.
fn judged(run: &MutationRun) -> Vec<String> {
    let line = |it: &Outcome| {
        let function = it.mutant.function.as_ref().unwrap();
        format!("{} {}", it.verdict, function.function_name)
    };
    run.outcomes.iter().map(line).collect()
}

#[rstest]
#[case::unconfirmed_kills_are_untried(Engine::Woven, &["missed survives"])]
#[case(Engine::Rebuild, &["caught c1", "caught documented", "missed survives"])]
fn it_ends_at_a_mutant_that_survives_the_doctests_too(
    #[case] engine: Engine,
    #[case] expected: &[&str],
) {
    let run = failing_fast(engine, &["c1", "documented", "survives", "c2"]).run();
    assert_eq!(judged(&run), expected);
    assert_eq!((run.listed, run.untried), (4, 4 - expected.len()));
}

#[rstest]
fn without_a_survivor_that_it_stops_at_every_mutant_is_judged(
    #[values(Engine::Woven, Engine::Rebuild)] engine: Engine,
) {
    let bench = failing_fast(engine, &["accepted", "documented", "c"]);
    let (options, stops_at) = (&bench.options, |it: &Mutant| !it.name.contains("accepted"));
    let project = Cargo.open(options.clone()).unwrap();
    let mutator = project.mutator().unwrap();
    let run = mutation::run(&*mutator, &options.mutation, &|_| true, &stops_at, &|_| ()).unwrap();
    let expected = ["missed accepted", "caught documented", "caught c"];
    assert_eq!(
        (judged(&run), run.untried),
        (expected.map(Into::into).into(), 0)
    );
}

#[test]
fn the_mutants_after_the_survivors_wave_never_run() {
    let mut bench = failing_fast(Engine::Woven, &[]);
    let mark = bench.dir.path().join("ran");
    let filler = (0..40).map(|it| format!("pub fn f{it}() -> bool {{ true }}\n"));
    let last = format!(
        "pub fn last() -> bool {{ true }}
        #[test] fn t() {{ if !last() {{ std::fs::write({mark:?}, \"\").unwrap() }} }}"
    );
    bench.write("src/lib.rs", String::from_iter(filler) + &last);
    bench.options.mutation.verify = 1;
    let run = bench.run();
    assert_eq!((run.outcomes.len() + run.untried, run.verified), (41, 0));
    assert!(!mark.exists());
}

#[test]
fn a_survivor_that_only_the_weave_spares_ends_nothing() {
    let bench = failing_fast(Engine::Woven, &[]);
    let spy = r#"pub fn maybe() -> bool { true }
        #[test] fn spy() { assert!(include_str!("lib.rs").starts_with("pub fn maybe() -> bool { true }")) }
        "#;
    bench.write("src/lib.rs", [spy, CAUGHT].concat());
    let run = bench.run();
    assert_eq!(judged(&run), ["caught maybe", "caught yes"]);
    assert_eq!(run.outcomes[1].fallback, None);
}
