//! Which packages, tests, files and floors a run takes.

use rstest::rstest;
use serde_json::Value;

use super::*;

/// `suites` uses `x-one` and `x-two`; nothing uses `x-idle`.
fn sample(table: Value) -> Sample {
    let mut sample = Sample::with_packages(&["suites", "x-idle", "x-one", "x-two"]);
    sample.depend("suites", "x-one").depend("suites", "x-two");
    sample.workspace.metadata = json!({ "ginproof": table });
    sample
}

/// From flags such as `-p x-one`.
fn narrowed(flags: &str) -> Options {
    let mut options = options(Stages::Coverage);
    options.every_member = flags == "--workspace";
    if let Some((flag, value)) = flags.split_once(' ') {
        match flag {
            "-p" => options.scope.packages.push(value.into()),
            "-f" => options.scope.files.push(value.into()),
            "-e" => options.scope.exclude_files.push(value.into()),
            _ => options.profile = Some(value.into()),
        }
    }
    options
}

#[rstest]
#[case(json!({}), "", "suites idle one two", "suites x-idle x-one x-two")]
#[case(json!({}), "-p x-one@0.1.0", "one", "suites x-one")]
#[case(json!({}), "-f one", "one", "suites x-idle x-one x-two")]
#[case(json!({}), "-f t*/src/lib.rs", "two", "suites x-idle x-one x-two")]
#[case(json!({"units": ["x-idle", "x-one"]}), "-e one", "idle", "suites x-idle x-one")]
#[case(json!({"units": ["x-idle"]}), "", "idle", "x-idle")]
#[case(json!({"units": ["x-one"], "floors": {"one": 1}}), "-p x-idle", "idle", "x-idle")]
#[case(json!({"units": ["x-one"], "test-packages": ["suites"]}), "", "one", "suites")]
#[case(json!({"units": ["x-one"], "test-packages": ["suites"]}), "-p x-idle", "idle", "suites x-idle")]
#[case(json!({"units": ["x-one"], "test-packages": ["suites"]}), "--workspace", "suites idle one two", "suites x-idle x-two")]
#[case(json!({"units": ["x-one"], "profiles": {"b": {"units": ["x-idle"]}}}), "--profile b", "idle", "x-idle")]
fn the_table_and_the_flags_pick_files_and_tests(
    #[case] table: Value,
    #[case] flags: &str,
    #[case] measured: &str,
    #[case] tested: &str,
) {
    let (sample, options) = (sample(table), narrowed(flags));
    let plan = Plan::new(&sample.workspace, &options).unwrap();
    let paths: Vec<_> = plan.sources.iter().map(|it| &*it.path).collect();
    assert_eq!(paths.join(" ").replace("/src/lib.rs", ""), measured);
    let args = plan.cargo_args().join(" ");
    assert_eq!(args.replace("--package=", "").replace("@0.1.0", ""), tested);
}

#[rstest]
#[case(json!({"units": ["x-one"], "floors": {"two": 1}}), "", "the floor `two` matches no source")]
#[case(json!({"units": ["x-one"], "unit-floors": {"x-two": 1}}), "", "which `units` does not")]
#[case(json!({"unit-floors": {"two": 1}}), "", "`unit-floors` names `two`")]
#[case(json!({"unit-floors": {"x-two": 101}}), "", "from 0 to 100")]
#[case(json!({"units": []}), "", "`units` is empty")]
#[case(json!({"test-packages": ["suite"]}), "", "`test-packages` names `suite`")]
#[case(json!({"tests": {"x-one": ["ring"]}}), "", "`ring`, which is no test binary")]
#[case(json!({}), "--profile b", "no table `profiles.b`")]
#[case(json!({"profiles": {"b": {"profiles": {"c": {}}}}}), "--profile b", "profiles of its own")]
fn a_table_that_would_hold_nobody_is_refused(
    #[case] table: Value,
    #[case] flags: &str,
    #[case] cause: &str,
) {
    let (sample, options) = (sample(table), narrowed(flags));
    let error = Plan::new(&sample.workspace, &options)
        .err()
        .unwrap()
        .to_string();
    assert!(error.contains(cause), "{error}");
}

#[rstest]
#[case("GinProof", true)]
#[case("gin-prof", true)]
#[case("docs", false)]
fn a_table_with_nearly_our_name_is_refused(#[case] key: &str, #[case] refused: bool) {
    let (mut sample, options) = (sample(json!({})), narrowed(""));
    sample.workspace.metadata = json!({ key: {} });
    assert_eq!(Plan::new(&sample.workspace, &options).is_err(), refused);
    sample.workspace.packages[0].metadata = sample.workspace.metadata.take();
    assert_eq!(Plan::new(&sample.workspace, &options).is_err(), refused);
}

#[rstest]
#[case("one", "x-one")]
#[case("x_two", "x-two")]
#[case("idle", "suites")]
#[case("suites", "x-idle")]
#[case("other", "suites")]
fn a_test_counts_for_the_unit_that_its_binary_stands_for(#[case] binary: &str, #[case] unit: &str) {
    let (sample, options) = (
        sample(json!({"tests": {"x-idle": ["suites"]}})),
        narrowed(""),
    );
    let mut measured = Measurement::default();
    measured.tests.push(Test {
        package: "suites".into(),
        target: binary.into(),
        ..test("t", Status::Passed)
    });
    Plan::new(&sample.workspace, &options)
        .unwrap()
        .settle(&mut measured);
    assert_eq!(measured.tests[0].unit, unit);
}

#[rstest]
#[case("", Some(90.0), false)]
#[case("-p x-one", Some(90.0), false)]
#[case("-p x-two", None, false)]
#[case("-f one", Some(90.0), false)]
#[case("-e two", Some(90.0), false)]
#[case("-e typo", Some(90.0), false)]
#[case("-f two", None, true)]
#[case("-e lib.rs", None, true)]
fn a_units_floor_applies_when_all_its_files_are_measured(
    #[case] flags: &str,
    #[case] floor: Option<f64>,
    #[case] noted: bool,
) {
    let (sample, options) = (
        sample(json!({"unit-floors": {"x-one": 90}})),
        narrowed(flags),
    );
    let plan = Plan::new(&sample.workspace, &options).unwrap();
    let results = Results::begin(&options, &sample.workspace, &plan);
    assert_eq!(results.unit_floors.get("x-one").copied(), floor);
    let note = "Unit floors not applied, because a filter leaves out files:\n  x-one\n";
    assert_eq!(results.table().contains(note), noted);
}

fn measurement(files: &[(&str, &[u64])]) -> Measurement {
    let files = files.iter().map(|(dir, hits)| FileLines {
        path: format!("{dir}/src/lib.rs"),
        not_built: [3].into(),
        ..file(hits, None)
    });
    Measurement {
        files: files.collect(),
        ..Measurement::default()
    }
}

#[test]
fn each_file_gets_its_floor_and_keeps_only_its_changed_lines() {
    let (sample, options) = (sample(json!({"floors": {"one": 80}})), narrowed(""));
    let plan = Plan::new(&sample.workspace, &options).unwrap();
    let mut measured = measurement(&[("one", &[0, 1]), ("two", &[])]);
    plan.settle(&mut measured);
    let floors: Vec<_> = measured.files.iter().map(|file| file.floor).collect();
    assert_eq!(floors, [Some(80.0), None]);

    let diff = sample.write("x.diff", "+++ b/one/src/lib.rs\n@@ -1,0 +2 @@\n+    1\n");
    let changes =
        crate::backend::cargo::changes::in_diff(&sample.workspace, &plan.product(), &diff).unwrap();
    let mut results = Results::begin(&options, &sample.workspace, &plan);
    // Covered, so that there is nothing to look up in the base.
    measured.files[0].hits.insert(1, 1);
    results.measured = Some(measured);
    let run = crate::gate::stages::Run {
        options: &options,
        workspace: &sample.workspace,
        plan: &plan,
        out: Path::new("unused"),
        progress: &drop,
    };
    crate::gate::blame::narrow(&run, &changes, &mut results);
    let measured = results.measured.unwrap();
    let left: Vec<_> = measured
        .files
        .iter()
        .map(|file| (&file.hits, file.not_built.len()))
        .collect();
    assert_eq!(left, [(&[(2, 1)].into(), 0)]);
}

#[rstest]
#[case("", &["two"])]
#[case("-p x-one", &[])]
fn a_floor_without_a_measured_line_is_idle_in_a_whole_run(
    #[case] flags: &str,
    #[case] idle: &[&str],
) {
    let (sample, options) = (
        sample(json!({"floors": {"one": 1, "two": 1, "idle": 0}})),
        narrowed(flags),
    );
    let plan = Plan::new(&sample.workspace, &options).unwrap();
    assert_eq!(
        plan.idle_floors(&measurement(&[("one", &[0]), ("two", &[])])),
        idle
    );
}
