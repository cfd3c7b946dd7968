//! Which tests may judge a mutant, and what the run says about them.

use rstest::rstest;

use super::*;
use crate::Error;
use crate::model::{Engine, Fallback, Shard, Unreliability, Verdict};

const UNCHECKED: &str = "pub fn maybe() -> bool { true }\n";

#[rstest]
fn tests_that_fail_or_flake_are_reported_and_kill_nothing(
    #[values(Engine::Woven, Engine::Rebuild)] engine: Engine,
) {
    let tests = r#"
        #[test] fn fails() { assert!(maybe()); panic!("on purpose") }
        #[test] fn flakes() {
            let mark = std::env::temp_dir().join("mark");
            if std::fs::remove_dir(&mark).is_err() {
                std::fs::create_dir(mark).unwrap();
                panic!("every other time");
            }
            assert!(maybe());
        }"#;
    let mut bench = Bench::package(&[CAUGHT, UNCHECKED, tests].concat());
    bench.options.mutation.engine = engine;
    let run = bench.run();
    assert_eq!(verdicts(&run), ["caught", "missed"]);
    assert_eq!(run.outcomes[0].killed_by.as_deref(), Some("tiny kills"));
    let reported = run.unreliable_tests.iter().map(|it| (&*it.name, it.kind));
    let expected = [
        ("tiny fails", Unreliability::Fails),
        ("tiny flakes", Unreliability::Flakes),
    ];
    assert_eq!(Vec::from_iter(reported), expected);
    assert!(run.unreliable_tests[0].output.contains("on purpose"));
}

#[test]
fn idle_tests_and_idle_exclusions_are_listed() {
    let tests = "#[test] fn kills_too() { assert!(yes()) }
        #[test] fn only_calls() { yes(); maybe(); }
        #[test] fn empty() {}
        pub fn left_out() -> bool { true }";
    let mut bench = Bench::package(&[CAUGHT, UNCHECKED, tests].concat());
    bench.write("src/spare/mod.rs", "");
    let config = "exclude_re = ['left_out', 'renamed']\nexclude_globs = ['spare', 'src/gone/**']";
    bench.write("mutants.toml", config);
    bench.options.mutation.exclude_re = vec!["nowhere".into()];
    assert_eq!(bench.run().idle_tests, [""; 0]);
    bench.options.mutation.idle_tests = true;
    let run = bench.run();
    assert_eq!(run.idle_tests, ["tiny empty", "tiny only_calls"]);
    assert_eq!(
        run.unmatched_exclusions,
        ["src/gone/**", "nowhere", "renamed"]
    );
    assert_eq!(
        run.outcomes[1].reached_by,
        Some(vec!["tiny only_calls".into()])
    );
}

#[test]
fn nextests_default_filter_groups_and_variables_hold() {
    // A second test at the same time finds the lock taken, and leaves a lasting mark.
    let tests = r#"
        #[test] fn filtered_out() { assert!(maybe()) }
        #[test] #[ignore] fn ignored() { assert!(maybe()) }
        #[cfg(test)] fn alone() {
            assert_eq!(std::env::var("NEXTEST_TEST_GROUP").unwrap(), "serial");
            let lock = std::fs::File::create("MARK.lock").unwrap();
            if lock.try_lock().is_err() {
                std::fs::write("MARK", "").unwrap();
            }
            (0..500_000).for_each(|turn| drop(std::hint::black_box((turn, maybe()))));
        }
        #[test] fn serial_a() { alone() }
        #[test] fn serial_b() { alone() }
        #[test] fn serial_c() { alone() }"#;
    let mut bench = Bench::package("");
    let mark = bench.dir.path().join("clashed");
    let tests = tests.replace("MARK", mark.to_str().unwrap());
    bench.write("src/lib.rs", [UNCHECKED, &tests].concat());
    let config = "test-groups.serial.max-threads = 1
        [profile.default]
        default-filter = 'not test(filtered_out)'
        test-threads = 4
        overrides = [{ filter = 'test(serial_)', test-group = 'serial' }]";
    bench.write(".config/nextest.toml", config);
    bench.options.mutation.jobs = std::num::NonZeroUsize::new(3);
    let run = bench.run();
    let reached = ["a", "b", "c"].map(|name| format!("tiny serial_{name}"));
    assert_eq!(run.outcomes[0].reached_by, Some(reached.into()));
    assert!(!mark.exists(), "two tests of the group ran at once");
}

#[rstest]
#[case::setup_script(
    ".config/nextest.toml",
    r#"experimental = ["setup-scripts"]
    scripts.setup.ready.command = ["sh", "-c", "echo READY=1 >>\"$NEXTEST_ENV\""]
    profile.default.scripts = [{ filter = "all()", setup = "ready" }]"#
)]
#[case::target_runner(".cargo/config.toml", "target.'cfg(unix)'.runner = 'env READY=1'")]
fn tests_that_need_nextest_itself_get_it(#[case] file: &str, #[case] config: &str) {
    let test = "#[test] fn t() { assert!(maybe() || std::env::var(\"READY\").is_err()) }";
    let bench = Bench::package(&[UNCHECKED, test].concat());
    bench.write(file, config);
    let outcome = &bench.run().outcomes[0];
    assert_eq!(
        (outcome.verdict, outcome.fallback),
        (Verdict::Caught, Some(Fallback::Runner))
    );
}

#[test]
fn a_setup_script_that_a_mutant_breaks_catches_it() {
    let bench = Bench::package(&[UNCHECKED, "#[test] fn t() {}"].concat());
    // The scripts must run in the order in which they are written.
    let settings = r#"experimental = ["setup-scripts"]
        scripts.setup.z.command = "cp src/lib.rs seen"
        scripts.setup.a.command = "grep -q true seen"
        profile.default.scripts = [{ filter = "all()", setup = ["a", "z"] }]"#;
    bench.write(".config/nextest.toml", settings);
    assert_eq!(verdicts(&bench.run()), ["caught"]);
}

#[test]
fn a_program_that_a_mutant_keeps_from_listing_its_tests_catches_it() {
    let mut bench = Bench::package(UNCHECKED);
    let constructor = r#"extern "C" fn check() { assert!(tiny::maybe()) }
        #[used] #[unsafe(link_section = ".init_array")] static CHECK: extern "C" fn() = check;"#;
    bench.write("tests/early.rs", constructor);
    bench.options.mutation.engine = Engine::Rebuild;
    assert_eq!(verdicts(&bench.run()), ["caught"]);
}

#[rstest]
fn the_users_own_junit_report_hides_no_result(
    #[values(Engine::Woven, Engine::Rebuild)] engine: Engine,
) {
    let mut bench = Bench::package(&[CAUGHT, "#[test] fn a() { assert!(yes()) }"].concat());
    let settings = "profile.ci = { junit.path = 'ci.xml', default-filter = 'test(kills)' }";
    bench.write("ci.toml", settings);
    let arguments = "additional_cargo_args = ['--config-file', 'ci.toml', '--profile=ci']";
    bench.write(
        "mutants.toml",
        format!("test_tool = 'nextest'\n{arguments}"),
    );
    bench.options.mutation.engine = engine;
    let outcome = &bench.run().outcomes[0];
    assert_eq!(
        (outcome.killed_by.as_deref(), outcome.fallback),
        (Some("tiny kills"), None)
    );
}

#[test]
fn verifying_finds_a_difference_between_the_engines() {
    // Only a real edit is signed.
    let spy = r#"#[test] fn spy() {
        assert!(!include_str!("lib.rs").contains(&["~ changed", "by"].join(" ")));
    }"#;
    let mut bench = Bench::package(&[CAUGHT, UNCHECKED, spy].concat());
    bench.options.mutation.verify = 5;
    let run = bench.run();
    let differences = run
        .differences
        .iter()
        .map(|it| (&it.name, it.woven, it.rebuilt));
    let expected = (
        &run.outcomes[1].mutant.name,
        Verdict::Missed,
        Verdict::Caught,
    );
    assert_eq!(
        (run.verified, Vec::from_iter(differences)),
        (2, vec![expected])
    );
}

#[test]
fn only_the_mutants_of_the_shard_get_builds_of_their_own() {
    let fields = "#[derive(Default)] pub struct S { pub a: u8, pub b: u8 }
        pub static S: S = S { a: 1, b: 2 };
        pub const T: S = S { a: 3, b: 4, ..S { a: 0, b: 0 } };
        pub static U: u8 = T.a;
        #[test] fn t() { assert_eq!(U, 3) }";
    let mut bench = Bench::package(fields);
    bench.options.mutation.shard = Some(Shard { index: 0, count: 2 });
    let run = bench.run();
    assert_eq!((run.listed, verdicts(&run)), (2, vec!["caught".into()]));
    assert_eq!(run.outcomes[0].fallback, Some(Fallback::Constant));
}

#[rstest]
#[case::type_error("src/lib.rs", "pub fn f() -> bool { 1 }", false, "mismatched types")]
#[case::no_parse("src/lib.rs", "pub fn f( {", false, "does not build")]
#[case::misspelt_key("mutants.toml", "exclud_re = []", true, "exclud_re")]
#[case::no_such_package("mutants.toml", "test_package = ['gone']", true, "`gone`")]
#[case::unknown_tool("mutants.toml", "test_tool = 'make'", true, "test_tool")]
#[case::not_for_nextest(
    "mutants.toml",
    "additional_cargo_test_args = ['--doc']",
    true,
    "additional_cargo_test_args"
)]
#[case::copy_target("mutants.toml", "copy_target = true", true, "copy_target")]
#[case::shrinking_time("mutants.toml", "timeout_multiplier = 0", true, "timeout_multiplier")]
#[case::no_number(
    "mutants.toml",
    "build_timeout_multiplier = nan",
    true,
    "build_timeout"
)]
#[case::negative_time("mutants.toml", "minimum_test_timeout = -1", true, "from 0 to")]
fn bad_input_is_an_error_that_names_the_cause(
    #[case] file: &str,
    #[case] text: &str,
    #[case] is_usage: bool,
    #[case] cause: &str,
) {
    let bench = Bench::package(CAUGHT);
    bench.write(file, text);
    let error: Error = mutate(&bench.options, &|_| ()).unwrap_err();
    assert_eq!(matches!(error, Error::BadInput(_)), is_usage, "{error}");
    assert!(error.to_string().contains(cause), "{error}");
}
