//! `ginproof torture`, on small C programs that each go wrong in one way.

mod allow;

use std::path::Path;
use std::process::Command;

use rstest::{fixture, rstest};
use serde_json::Value;

mod statuses;

const SOURCE: &str = include_str!("subject.c");

/// A folder with the exported library, and `./subject`, which has no path to it.
struct Folder(tempfile::TempDir);

#[fixture]
fn folder() -> Folder {
    let folder = Folder(tempfile::tempdir().unwrap());
    assert_eq!(folder.torture("--export hip").0, 0);
    std::fs::write(folder.0.path().join("subject.c"), SOURCE).unwrap();
    let built = folder.shell("cc -g subject.c -o subject -Lhip/lib -lamdhip64");
    assert_eq!(built, (0, String::new()));
    folder
}

impl Folder {
    fn shell(&self, line: &str) -> (i32, String) {
        let bin = Path::new(env!("CARGO_BIN_EXE_ginproof")).parent().unwrap();
        let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("sh");
        command.args(["-c", &format!("ulimit -c 0; {line}")]);
        let output = command.env("PATH", path).current_dir(&self.0).output();
        let output = output.unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        // A slow machine gets lines of progress.
        let lines = text.lines().filter(|line| !line.ends_with(" left"));
        let text = lines.map(|line| format!("{line}\n")).collect();
        (output.status.code().unwrap(), text)
    }

    fn torture(&self, arguments: &str) -> (i32, String) {
        self.shell(&format!("ginproof torture {arguments}"))
    }

    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.torture(&format!("--json {arguments}")).1).unwrap()
    }

    /// Each finding as `ID: MESSAGE`.
    fn findings(&self, arguments: &str) -> Vec<String> {
        let report = self.json(arguments);
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let findings = report["findings"].as_array().unwrap().iter();
        findings
            .map(|it| format!("{}: {}", text(&it["id"]), text(&it["message"])))
            .collect()
    }
}

fn line_of(mark: &str) -> usize {
    SOURCE.lines().position(|line| line.contains(mark)).unwrap() + 1
}

#[rstest]
fn a_program_that_cleans_up_passes(folder: Folder) {
    let passed = "PASS: calls failed 3, runs 4, findings 0\n";
    assert_eq!(folder.torture("-- ./subject clean"), (0, passed.into()));
}

#[rstest]
fn a_leak_is_shown_with_its_places_and_a_replay_that_works(folder: Folder) {
    let (made, failed) = (line_of("leak: made"), line_of("leak: failed"));
    let (main, replay) = (
        line_of("RUN(leak) "),
        "ginproof torture --fault once:2 -- ./subject leak",
    );
    let finding = format!(
        "leak: when call 2, hipMemset, fails
  at: subject.c:{failed}, from subject.c:{main}
    dev#0 (64 B) from call 1, hipMalloc, is still live
      that call is at subject.c:{made}, from subject.c:{main}
  replay: {replay}\n\n"
    );
    let swept = format!("{finding}FAIL: calls failed 3, runs 3, findings 1\n");
    assert_eq!(folder.torture("-- ./subject leak"), (1, swept));
    let replayed = format!("{finding}FAIL: calls failed 1, runs 1, findings 1\n");
    assert_eq!(folder.shell(replay), (1, replayed));
}

#[rstest]
fn a_stripped_program_is_shown_by_address(folder: Folder) {
    folder.shell("cc -s subject.c -o bare -Lhip/lib -lamdhip64");
    let place = &folder.json("-- ./bare leak")["findings"][0]["location"];
    assert!(place.as_str().unwrap().starts_with("bare+0x"), "{place}");
}

#[rstest]
#[case::compressed("cc -g -gz subject.c -o other -Lhip/lib -lamdhip64")]
#[case::separate(
    "objcopy --only-keep-debug subject lines && objcopy -g --add-gnu-debuglink=lines subject other"
)]
fn source_lines_are_found_with_no_program_on_the_path(folder: Folder, #[case] build: &str) {
    assert_eq!(folder.shell(build), (0, String::new()));
    let line = "program=$(command -v ginproof); PATH= $program torture -- ./other leak";
    let (_, text) = folder.shell(line);
    let place = format!("at: subject.c:{}, ", line_of("leak: failed"));
    assert!(text.contains(&place), "{text}");
}

#[rstest]
#[case::passed("-- ./subject clean", 0, &[])]
#[case::found("-- ./subject leak", 1, &["leak"])]
#[case::excused("--allow leak -- ./subject leak", 0, &[])]
#[case::bad_input("-- ./absent", 2, &["no-verdict"])]
#[case::could_not_run("-- true", 3, &["no-verdict"])]
fn the_junit_file_has_a_failure_unless_the_run_passes(
    folder: Folder,
    #[case] arguments: &str,
    #[case] status: i32,
    #[case] failures: &[&str],
) {
    assert_eq!(
        folder.torture(&format!("--junit j.xml {arguments}")).0,
        status
    );
    let xml = std::fs::read_to_string(folder.0.path().join("j.xml")).unwrap();
    let junit = roxmltree::Document::parse(&xml).unwrap();
    let found = junit.descendants().filter(|it| it.has_tag_name("failure"));
    let found: Vec<_> = found.filter_map(|it| it.attribute("type")).collect();
    assert_eq!(found, failures);
    assert_ne!(junit.root_element().attribute("tests"), Some("0"));
}

#[rstest]
#[case::double_free_then_crash(&[
    "double-free: when call 2, hipMemset, fails",
    "crash: when call 2, hipMemset, fails",
], "double_free_then_crash")]
#[case::retry(&["leak: when call 2, hipMemset, and every later hipMemset fail"], "leak_on_a_failed_retry")]
#[case::clean_up(&["leak: when call 2, hipMemset, and every later call fail"], "leak_on_a_failed_clean_up")]
#[case::always(&["leak: with no call failed"], "always_leak")]
#[case::abort(&["abort: when call 1, hipSetDevice, fails"], "give_up")]
#[case::no_exit_handlers(&["unchecked: when call 1, hipSetDevice, fails"], "vanish")]
#[case::other_calls(&["unsteady: when call 1, hipSetDevice, fails"], "unsteady")]
fn each_bug_is_found_once(folder: Folder, #[case] expected: &[&str], #[case] mode: &str) {
    assert_eq!(folder.findings(&format!("-- ./subject {mode}")), expected);
}

#[rstest]
fn a_hang_is_ended(folder: Folder) {
    // On a busy machine even the run with no fault can miss a short limit.
    let mut tries = [4, 30, 120].into_iter().map(|seconds| {
        let flags = format!("--timeout {seconds} -- ./subject hang");
        (folder.json(&flags), flags)
    });
    let (report, flags) = tries
        .find(|(report, _)| report["status"] != "could_not_run")
        .unwrap();
    assert_eq!(report["findings"][0]["id"], "hang", "{report}");
    let replay = format!("ginproof torture --fault once:1 {flags}");
    assert_eq!(report["findings"][0]["replay"], replay);
}

#[rstest]
fn an_allowed_finding_is_printed_with_the_last_output_and_passes(folder: Folder) {
    let (status, text) = folder.torture("--allow leak,abort -- ./subject give_up");
    assert_eq!(status, 0, "{text}");
    assert!(text.starts_with("abort (excused): "), "{text}");
    assert!(text.contains("of SIGABRT\n    | giving up\n"), "{text}");
    assert_eq!(folder.torture("--allow crash -- ./subject give_up").0, 1);
}

#[rstest]
fn one_fault_shows_what_the_command_printed(folder: Folder) {
    let (_, text) = folder.torture("--fault once:1 -- ./subject give_up");
    assert!(text.starts_with("the command printed:\n  giving up\n"));
}

#[rstest]
fn each_process_of_a_script_is_swept(folder: Folder) {
    let report = folder.json("-- sh -c './subject clean && ./subject leak'");
    let finding = &report["findings"][0];
    assert_eq!(report["calls"], 6);
    assert_eq!(
        finding["message"],
        "when call 2 of process 2, hipMemset, fails"
    );
    let replay = finding["replay"].as_str().unwrap();
    assert!(replay.contains("once:2@2"), "{replay}");
    assert!(
        folder
            .shell(replay)
            .1
            .starts_with("leak: when call 2 of process 2")
    );
}

#[rstest]
fn lost_errors_and_skipped_repeats_are_listed(folder: Folder) {
    let (line, main) = (line_of("i < 3"), line_of("RUN(loop)"));
    let expected = format!(
        "the command succeeded although these failed:
  hipDeviceSynchronize at subject.c:{line}, from subject.c:{main}

not run:
  repeats of a call site: 1

PASS: calls failed 2, runs 6, findings 0\n"
    );
    let outcome = folder.torture("--per-site 2 -- ./subject loop");
    assert_eq!(outcome, (0, expected));
}

#[rstest]
fn calls_out_of_reach_are_named_and_those_of_a_fork_are_no_pass(folder: Folder) {
    let (status, text) = folder.torture("-- ./subject out_of_reach");
    assert!(
        status == 1 && text.contains("a fork of a process"),
        "{text}"
    );
    let report = folder.json("-- ./subject out_of_reach");
    assert_eq!(
        (&report["calls"], &report["status"]),
        (&2.into(), &"findings".into())
    );
    assert_eq!(report["not_run"].as_array().unwrap().len(), 1, "{report}");
}

#[rstest]
fn settings_reach_the_program_and_the_replay(folder: Folder) {
    let report = folder.json("--hip devices=2 -- ./subject second_device");
    let replay = report["findings"][0]["replay"].as_str().unwrap();
    assert_eq!(folder.shell(replay).0, 1);
    assert_eq!(folder.torture("-- ./subject second_device").0, 3);
}

#[rstest]
fn what_cannot_be_swept_is_no_pass(folder: Folder) {
    for (arguments, status, cause) in [
        ("-- true", 3, "makes no HIP call"),
        ("-- ./subject none", 3, "exits with status 99"),
        ("-- sh -c 'kill -SEGV $$'", 3, "died of SIGSEGV"),
        (
            "-- ./subject event",
            3,
            "not faked: hipEventCreate in call 1",
        ),
        ("-- ./subject own_rig", 3, "on a rig of the program's own"),
        ("-- ./missing", 2, "cannot run ./missing"),
        ("--fault once:4 -- ./subject clean", 2, "names no call"),
        ("--fault once:1@2 -- ./subject clean", 2, "names no call"),
        ("--fault once:1@0 -- true", 2, "they count from 1"),
        ("--fault twice:1 -- true", 2, "is not a fault"),
        ("--hip devices=lots -- true", 2, "devices=N"),
        ("--allow leaks -- true", 2, "possible values"),
        ("--allow sanitizer -- true", 2, "possible values"),
        ("", 2, "COMMAND"),
    ] {
        let (actual, text) = folder.torture(arguments);
        assert!(
            actual == status && text.contains(cause),
            "{arguments}: {text}"
        );
    }
}

#[rstest]
fn an_export_replaces_an_earlier_one_and_no_other_runtime(folder: Folder) {
    assert_eq!(folder.torture("--export hip").0, 0);
    folder.shell("mkdir -p rocm/lib && echo real >rocm/lib/libamdhip64.so.6");
    let (status, text) = folder.torture("--export rocm");
    assert!(
        status == 3 && text.contains("is another HIP runtime"),
        "{text}"
    );
    assert_eq!(folder.shell("cat rocm/lib/*").1, "real\n");
}
