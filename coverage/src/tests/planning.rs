//! Which packages, tests, files and floors a run takes.

use rstest::rstest;
use serde_json::Value;

use super::*;
use crate::backend::Project;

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
    options.selection.every_member = flags == "--workspace";
    if let Some((flag, value)) = flags.split_once(' ') {
        match flag {
            "-p" => options.selection.packages.push(value.into()),
            "-f" => options.selection.files.push(value.into()),
            "-e" => options.selection.exclude_files.push(value.into()),
            _ => options.selection.profile = Some(value.into()),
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
    let project = project(&sample, &options).unwrap();
    let plan = Plan::new(&project).unwrap();
    let paths: Vec<_> = plan.sources.iter().map(|it| &*it.path).collect();
    assert_eq!(paths.join(" ").replace("/src/lib.rs", ""), measured);
    assert_eq!(test_packages(&project), tested);
}

fn test_packages(project: &CargoProject) -> String {
    let packages = project.test_packages().unwrap();
    Vec::from_iter(packages.iter().map(|it| &*it.name)).join(" ")
}

#[rstest]
#[case("test_package = ['x-two']", json!({"units": ["x-idle"]}), "", "x-idle x-two")]
#[case("", json!({"units": ["x-idle"]}), "", "x-idle")]
#[case("test_workspace = true", json!({"units": ["x-idle"]}), "", "suites x-idle x-one x-two")]
#[case("test_workspace = false\ncopy_target = true", json!({"units": ["x-idle"]}), "", "x-idle")]
#[case("test_package = ['x-two']", json!({"test-packages": ["suites"]}), "", "suites")]
#[case("test_package = ['x-two']", json!({"profiles": {"b": {"units": ["x-idle"]}}}), "--profile b", "x-idle")]
fn without_a_setting_of_their_own_the_lines_also_take_the_mutants_tests(
    #[case] mutants_toml: &str,
    #[case] table: Value,
    #[case] flags: &str,
    #[case] tested: &str,
) {
    let sample = sample(table);
    sample.write("mutants.toml", mutants_toml);
    assert_eq!(
        test_packages(&project(&sample, &narrowed(flags)).unwrap()),
        tested
    );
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
fn a_table_that_would_apply_to_nothing_is_refused(
    #[case] table: Value,
    #[case] flags: &str,
    #[case] cause: &str,
) {
    let (sample, options) = (sample(table), narrowed(flags));
    let planned = project(&sample, &options).and_then(|it| Plan::new(&it).map(drop));
    let error = planned.unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

#[rstest]
#[case("GinProof", true)]
#[case("gin-prof", true)]
#[case("docs", false)]
fn a_table_with_nearly_our_name_is_refused(#[case] key: &str, #[case] refused: bool) {
    let (mut sample, options) = (sample(json!({})), narrowed(""));
    sample.workspace.metadata = json!({ key: {} });
    assert_eq!(project(&sample, &options).is_err(), refused);
    sample.workspace.packages[0].metadata = sample.workspace.metadata.take();
    assert_eq!(project(&sample, &options).is_err(), refused);
}

#[rstest]
#[case("one", "x-one")]
#[case("x_two", "x-two")]
#[case("idle", "suites")]
#[case("suites", "x-idle")]
#[case("other", "suites")]
fn a_test_counts_for_the_unit_that_its_binary_stands_for(#[case] binary: &str, #[case] unit: &str) {
    let sample = sample(json!({"tests": {"x-idle": ["suites"]}}));
    let test = Test {
        package: "suites".into(),
        target: binary.into(),
        ..test("t", Status::Passed)
    };
    assert_eq!(
        project(&sample, &narrowed("")).unwrap().unit_of(&test),
        unit
    );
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
    let sample = sample(json!({"unit-floors": {"x-one": 90}}));
    let project = project(&sample, &narrowed(flags)).unwrap();
    let results = Plan::new(&project).unwrap().empty_results();
    assert_eq!(results.unit_floors.get("x-one").copied(), floor);
    let note = "Unit floors not applied, because a filter leaves out files:\n  x-one\n";
    assert_eq!(results.table().contains(note), noted);
}

fn recorded(project: &CargoProject, files: &[(&str, &[u64])]) -> Results {
    let files = files.iter().map(|(dir, hits)| FileLines {
        path: format!("{dir}/src/lib.rs"),
        not_built: [3].into(),
        ..file(hits, None)
    });
    let measured = Measurement {
        files: files.collect(),
        ..Measurement::default()
    };
    let plan = Plan::new(project).unwrap();
    let mut results = plan.empty_results();
    plan.record_lines(&mut results, measured);
    results
}

#[test]
fn each_file_gets_its_floor_and_keeps_only_its_changed_lines() {
    let (sample, mut options) = (sample(json!({"floors": {"one": 80}})), narrowed(""));
    let diff = sample.write("x.diff", "+++ b/one/src/lib.rs\n@@ -1,0 +2 @@\n+    1\n");
    options.selection.in_diff = Some(diff);
    let project = project(&sample, &options).unwrap();
    // Covered, so that there is nothing to look up in the base.
    let mut results = recorded(&project, &[("one", &[1, 1]), ("two", &[])]);
    let floors: Vec<_> = results.files().iter().map(|file| file.floor).collect();
    assert_eq!(floors, [Some(80.0), None]);

    let changes = project.read_change().unwrap().unwrap();
    crate::gate::blame::narrow(&project, &changes, &mut results, &drop);
    let [left] = results.measured.unwrap().files.try_into().unwrap();
    assert_eq!((left.hits, left.not_built.len()), ([(2, 1)].into(), 0));
}

#[rstest]
#[case("", &["two"])]
#[case("-p x-one", &[])]
fn a_floor_without_a_measured_line_is_noted_in_a_whole_run(
    #[case] flags: &str,
    #[case] unmeasured: &[&str],
) {
    let sample = sample(json!({"floors": {"one": 1, "two": 1, "idle": 0}}));
    let project = project(&sample, &narrowed(flags)).unwrap();
    let results = recorded(&project, &[("one", &[0]), ("two", &[])]);
    assert_eq!(results.unmeasured_floors, unmeasured);
}
