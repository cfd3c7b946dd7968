//! What is no kill, and what is no reason to call a mutant unviable.

use std::os::unix::fs::PermissionsExt;

use rstest::rstest;

use super::*;
use crate::model::Engine;

const UNCHECKED: &str = "pub fn maybe() -> bool { true }\n";

/// `tests` may call `turn()`, which counts its calls across all runs.
fn counting(engine: Engine, tests: &str) -> Bench {
    let mut bench = Bench::package("");
    let counter = format!(
        "#[cfg(test)] fn turn() -> usize {{
            let turns = std::fs::read({0:?}).unwrap_or_default().len();
            std::fs::write({0:?}, vec![0; turns + 1]).unwrap();
            turns
        }}",
        bench.dir.path().join("turns")
    );
    bench.write("src/lib.rs", [UNCHECKED, &counter, tests].concat());
    bench.options.mutation.engine = engine;
    bench
}

#[rstest]
fn a_failure_that_another_test_causes_is_no_kill(
    #[values(Engine::Woven, Engine::Rebuild)] engine: Engine,
) {
    let tests = r#"
        #[cfg(test)] fn port() -> std::path::PathBuf { std::env::temp_dir().join("port") }
        #[test] fn a_server() { if !maybe() { std::fs::write(port(), "").unwrap() } }
        #[test] fn z_client() { maybe(); assert!(!port().exists()) }"#;
    let bench = counting(engine, tests);
    bench.write(".config/nextest.toml", "profile.default.test-threads = 1");
    let run = bench.run();
    assert_eq!(
        (verdicts(&run), run.unreliable_tests),
        (vec!["missed".into()], vec![])
    );
}

#[rstest]
fn a_test_that_fails_only_sometimes_with_a_mutant_is_named_and_kills_nothing(
    #[values(Engine::Woven, Engine::Rebuild)] engine: Engine,
    #[values("turn() % 2 == 1", "turn() > 1")] passes: &str,
) {
    let test = format!("#[test] fn racy() {{ assert!(maybe() || {passes}) }}");
    let run = counting(engine, &test).run();
    assert_eq!(verdicts(&run), ["missed"]);
    assert_eq!(run.outcomes[0].flaky_test.as_deref(), Some("tiny racy"));
}

#[rstest]
fn one_flake_is_no_kill(#[values(Engine::Woven, Engine::Rebuild)] engine: Engine) {
    // The first two runs are without a mutant.
    let run = counting(engine, "#[test] fn t() { maybe(); assert_ne!(turn(), 2) }").run();
    assert_eq!(verdicts(&run), ["missed"]);
}

#[rstest]
fn a_test_that_breaks_for_good_during_the_run_kills_nothing(
    #[values(Engine::Woven, Engine::Rebuild)] engine: Engine,
) {
    let run = counting(engine, "#[test] fn t() { maybe(); assert!(turn() < 2) }").run();
    assert_eq!(verdicts(&run), ["missed"]);
    assert_eq!(run.unreliable_tests[0].name, "tiny t");
}

#[rstest]
#[case::by_luck("turn == 0 || turn > 6", "missed", 0)]
#[case::for_good("turn == 0", "caught", 1)]
fn a_survivor_of_the_last_run_takes_more_to_kill_and_the_change_is_reported(
    #[case] passes: &str,
    #[case] verdict: &str,
    #[case] changed: usize,
) {
    let test =
        format!("#[test] fn t() {{ if !maybe() {{ let turn = turn(); assert!({passes}) }} }}");
    let bench = counting(Engine::Woven, &test);
    assert_eq!(verdicts(&bench.run()), ["missed"]);
    let second = bench.run();
    assert_eq!(
        (verdicts(&second), second.changed_verdicts.len()),
        (vec![verdict.into()], changed)
    );
}

#[rstest]
fn what_a_failed_test_leaves_behind_kills_no_other_mutant(
    #[values(Engine::Woven, Engine::Rebuild)] engine: Engine,
) {
    let mut bench = Bench::package(
        r#"pub fn yes() -> bool { true }
        pub fn maybe() -> bool { true }
        #[test] fn in_a_folder() {
            let folder = std::env::temp_dir().join("scratch");
            std::fs::create_dir(&folder).unwrap();
            maybe();
            assert!(yes());
            std::fs::remove_dir(&folder).unwrap();
        }"#,
    );
    bench.options.mutation.engine = engine;
    let run = bench.run();
    assert_eq!(verdicts(&run), ["caught", "missed"]);
    assert_eq!(run.unreliable_tests, []);
}

#[rstest]
fn what_a_failed_test_leaves_outside_the_copy_kills_nothing_for_another(
    #[values(Engine::Woven, Engine::Rebuild)] engine: Engine,
) {
    let mut bench = Bench::package("");
    let source = "pub fn yes() -> bool { true }
        pub fn maybe() -> bool { true }
        pub fn last() -> bool { true }
        #[test] fn a_client() { maybe(); assert!(std::fs::metadata(SOCKET).is_err()) }
        #[test] fn b_other() { assert!(last()) }
        #[test] fn z_server() {
            std::fs::write(SOCKET, \"\").unwrap();
            assert!(yes());
            std::fs::remove_file(SOCKET).unwrap();
        }";
    let socket = format!("{:?}", bench.dir.path().join("socket"));
    bench.write("src/lib.rs", source.replace("SOCKET", &socket));
    bench.write(".config/nextest.toml", "profile.default.test-threads = 1");
    bench.options.mutation.engine = engine;
    let run = bench.run();
    assert_eq!(verdicts(&run), ["caught", "missed", "caught"]);
    assert_eq!(run.unreliable_tests, []);
}

#[rstest]
fn a_doctest_that_should_panic_and_hangs_is_a_timeout(
    #[values(Engine::Woven, Engine::Rebuild)] engine: Engine,
) {
    let mut bench = Bench::package(
        "/// ```should_panic,standalone_crate\n/// while tiny::stay() {}\n/// panic!();\n/// ```
        pub fn stay() -> bool { false }",
    );
    bench.options.mutation.engine = engine;
    bench.options.mutation.limits.timeout = Some(std::time::Duration::from_secs(3));
    assert_eq!(verdicts(&bench.run()), ["timeout"]);
}

#[test]
fn a_doctest_whose_linker_is_killed_kills_nothing() {
    let bench = with_faulty_linker("case \"$*\" in *rustdoctest*) kill -9 $$;; esac");
    bench.write(
        "src/lib.rs",
        ["/// ```\n/// tiny::maybe();\n/// ```\n", UNCHECKED].concat(),
    );
    let error = mutate(&bench.options, &|_| ()).unwrap_err();
    assert!(error.to_string().contains("no verdict on"), "{error}");
}

#[rstest]
#[case::runs_the_mutant("include!(\"src/lib.rs\"); fn main() { assert!(maybe()) }", true)]
#[case::fails_for_another_reason(
    "fn main() { assert!(!std::fs::read_to_string(\"src/lib.rs\").unwrap().contains('~')) }",
    false
)]
fn a_failing_build_script_refuses_only_a_mutant_that_it_runs(
    #[case] script: &str,
    #[case] refuses: bool,
) {
    let mut bench = Bench::package(UNCHECKED);
    bench.write("build.rs", script);
    bench.options.mutation.engine = Engine::Rebuild;
    let found = mutate(&bench.options, &|_| ()).ok().map(|it| verdicts(&it));
    assert_eq!(found, refuses.then(|| vec!["unviable".into()]));
}

/// A package whose linker runs `fault` first, whenever the source holds a mutant.
fn with_faulty_linker(fault: &str) -> Bench {
    let mut bench = Bench::package(&[UNCHECKED, "#[test] fn t() { maybe(); }"].concat());
    let script = bench.dir.path().join("tool");
    let mutated = "grep -qs 'changed by' \"$CARGO_MANIFEST_DIR/src/lib.rs\"";
    let text = format!("#!/bin/sh\nif {mutated}; then {fault}; fi\nexec cc \"$@\"\n");
    fs::write(&script, text).unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    bench.write(
        ".cargo/config.toml",
        format!("target.'cfg(unix)'.linker = {script:?}"),
    );
    bench.options.mutation.engine = Engine::Rebuild;
    bench
}

#[rstest]
#[case::killed("kill -9 $$")]
#[case::crashed("kill -SEGV $$")]
#[case::over_quota("echo 'ld: final link failed: Disk quota exceeded' >&2; exit 1")]
fn a_build_that_the_machine_breaks_gives_no_verdict(#[case] fault: &str) {
    let error = mutate(&with_faulty_linker(fault).options, &|_| ()).unwrap_err();
    assert!(
        error.to_string().contains("no verdict on src/lib.rs:1:"),
        "{error}"
    );
}

#[test]
fn a_build_that_breaks_once_is_repeated() {
    let bench = with_faulty_linker("mkdir \"$0.once\" && kill -9 $$");
    assert_eq!(verdicts(&bench.run()), ["missed"]);
}
