//! `ginproof torture`, on small C programs that each go wrong in one way.

mod accepted;
mod allow;
mod causes;
#[path = "../command/mod.rs"]
mod command;
mod leftovers;
mod programs;
mod sites;
mod statuses;
mod verdicts;

use command::{Run, attributes, text};
use rstest::{fixture, rstest};
use serde_json::Value;

const SOURCE: &str = include_str!("subject.c");

/// A folder with the exported library, and `./subject`, which has no path to it.
struct Folder(tempfile::TempDir);

#[fixture]
fn folder() -> Folder {
    let folder = Folder::with_library();
    folder.compile("subject", SOURCE);
    folder
}

impl Folder {
    fn with_library() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        let _ = folder.torture("--export hip").exits(0);
        folder
    }

    fn compile(&self, name: &str, source: &str) {
        std::fs::write(self.0.path().join(format!("{name}.c")), source).unwrap();
        let flags = "-pthread -Ihip/include -Lhip/lib -lamdhip64";
        self.build(&format!("cc -g {name}.c -o {name} {flags}"));
    }

    fn shell(&self, line: &str) -> Run {
        command::shell(&self.0, line)
    }

    fn build(&self, line: &str) {
        self.shell(line).prints(0, "");
    }

    fn torture(&self, arguments: &str) -> Run {
        self.shell(&format!("ginproof torture {arguments}"))
    }

    fn json(&self, arguments: &str) -> Value {
        self.torture(&format!("--json {arguments}")).object()
    }

    /// Each finding as `ID: MESSAGE`.
    fn findings(&self, arguments: &str) -> Vec<String> {
        let report = self.json(arguments);
        let line = |it: &Value| format!("{}: {}", text(&it["id"]), text(&it["message"]));
        Vec::from_iter(report["findings"].as_array().unwrap().iter().map(line))
    }
}

fn line_of(mark: &str) -> usize {
    SOURCE.lines().position(|line| line.contains(mark)).unwrap() + 1
}

#[rstest]
fn a_program_that_cleans_up_passes(folder: Folder) {
    let passed = "PASS: calls failed 3, runs 6, findings 0\n";
    folder.torture("-- ./subject clean").prints(0, passed);
}

#[rstest]
fn a_leak_is_shown_with_its_places_and_a_replay_that_works(folder: Folder) {
    let (made, failed) = (line_of("leak: made"), line_of("leak: failed"));
    let main = line_of("RUN(leak) ");
    let replay = "ginproof torture --fault once:2:hipErrorOutOfMemory -- ./subject leak";
    let finding = format!(
        "leak: when call 2, hipMemset, fails
  at: subject.c:{failed}, from subject.c:{main}
    dev#0 (64 B) from call 1, hipMalloc, is still live
      that call is at subject.c:{made}, from subject.c:{main}
  replay: {replay}\n\n"
    );
    let swept = format!("{finding}FAIL: calls failed 3, runs 6, findings 1\n");
    folder.torture("-- ./subject leak").prints(1, &swept);
    let replayed = format!("{finding}FAIL: calls failed 1, runs 1, findings 1\n");
    folder.shell(replay).prints(1, &replayed);
}

#[rstest]
fn a_temporary_folder_that_cannot_be_preloaded_from_is_refused(folder: Folder) {
    let line = "mkdir 'a b' && TMPDIR=\"$PWD/a b\" ginproof torture -- ./subject clean";
    folder.shell(line).refuses(3, "change TMPDIR");
}

#[rstest]
fn a_stripped_program_is_shown_by_address(folder: Folder) {
    folder.build("cc -s subject.c -o bare -Lhip/lib -lamdhip64");
    let place = &folder.json("-- ./bare leak")["findings"][0]["location"];
    assert!(place.as_str().unwrap().starts_with("bare+0x"), "{place}");
}

#[rstest]
#[case::compressed("cc -g -gz subject.c -o other -Lhip/lib -lamdhip64")]
#[case::separate(
    "objcopy --only-keep-debug subject lines && objcopy -g --add-gnu-debuglink=lines subject other"
)]
fn source_lines_are_found_with_no_program_on_the_path(folder: Folder, #[case] build: &str) {
    folder.build(build);
    let line = "program=$(command -v ginproof); PATH= $program torture -- ./other leak";
    let place = format!("at: subject.c:{}, ", line_of("leak: failed"));
    folder.shell(line).shows(&place);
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
    let arguments = format!("--junit j.xml {arguments}");
    let _ = folder.torture(&arguments).exits(status);
    let xml = std::fs::read_to_string(folder.0.path().join("j.xml")).unwrap();
    assert_eq!(attributes(&xml, "failure", "type"), failures);
    assert_ne!(attributes(&xml, "testsuites", "tests"), ["0"]);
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
    let replay = format!("ginproof torture --fault once:1:hipErrorInvalidDevice {flags}");
    assert_eq!(report["findings"][0]["replay"], replay);
}

#[rstest]
fn an_allowed_finding_is_printed_with_the_last_output_and_passes(folder: Folder) {
    let run = folder.torture("--allow leak,abort -- ./subject give_up");
    assert!(run.stdout.starts_with("abort (excused): "), "{run:?}");
    let (line, main) = (line_of("abort(); /* give_up"), line_of("RUN(give_up)"));
    let place = format!("that happened at subject.c:{line}, from subject.c:{main}");
    let evidence = format!("of SIGABRT\n      {place}\n    | giving up\n");
    run.exits(0).shows(&evidence);
    let run = folder.torture("--allow crash -- ./subject give_up");
    assert_eq!(run.status, Some(1));
}

#[rstest]
fn one_fault_shows_what_the_command_printed(folder: Folder) {
    let text = folder.torture("--fault once:1 -- ./subject give_up").stdout;
    assert!(text.starts_with("the command printed:\n  giving up\n"));
}

#[rstest]
fn each_process_of_a_script_is_swept(folder: Folder) {
    let report = folder.json("-- sh -c './subject clean && ./subject leak'");
    let finding = &report["findings"][0];
    assert_eq!(report["calls"], 6);
    let message = "when call 2 of process 2, hipMemset, fails";
    assert_eq!(finding["message"], message);
    let replay = text(&finding["replay"]);
    assert!(replay.contains("once:2:hipErrorOutOfMemory@2"), "{replay}");
    folder.shell(replay).shows(&format!("leak: {message}"));
}

#[rstest]
fn lost_errors_and_skipped_repeats_are_listed(folder: Folder) {
    let (line, main) = (line_of("i < 3"), line_of("RUN(loop)"));
    let expected = format!(
        "the command succeeded although these failed:
  hipDeviceSynchronize at subject.c:{line}, from subject.c:{main}

not run:
  repeats of a call site: 1

PASS: calls failed 2, runs 4, findings 0\n"
    );
    let outcome = folder.torture("--per-site 2 -- ./subject loop");
    outcome.prints(0, &expected);
}

#[rstest]
fn calls_out_of_reach_are_named_and_those_of_a_fork_are_no_pass(folder: Folder) {
    let run = folder.torture("-- ./subject out_of_reach").exits(1);
    run.shows("a fork of a process");
    let report = folder.json("-- ./subject out_of_reach");
    assert_eq!(report["calls"], 2);
    assert_eq!(report["status"], "findings");
    assert_eq!(report["not_run"].as_array().unwrap().len(), 1, "{report}");
}

#[rstest]
fn settings_reach_the_program_and_the_replay(folder: Folder) {
    let report = folder.json("--hip devices=2 -- ./subject second_device");
    let replay = report["findings"][0]["replay"].as_str().unwrap();
    assert_eq!(folder.shell(replay).status, Some(1));
    assert_eq!(folder.torture("-- ./subject second_device").status, Some(3));
}

#[rstest]
fn what_cannot_be_swept_is_no_pass(folder: Folder) {
    for (arguments, status, cause) in [
        ("-- true", 3, "makes no HIP call"),
        ("-- ./subject none", 3, "exits with status 99"),
        ("-- sh -c 'kill -SEGV $$'", 3, "died of SIGSEGV"),
        ("-- ./subject surface", 3, "SurfaceObject in call 1"),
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
        folder.torture(arguments).refuses(status, cause);
    }
}

#[rstest]
fn an_unfaked_call_is_named_at_once_and_only_once(folder: Folder) {
    let run = folder.shell("LD_LIBRARY_PATH=hip/lib ./subject surface");
    let named = "ginproof: hipCreateSurfaceObject is not faked, and gives hipErrorNotSupported\n";
    assert!(run.stderr.starts_with(named), "{run:?}");
    assert_eq!(run.stderr.matches(named).count(), 1);
}

#[rstest]
fn an_export_replaces_an_earlier_one_and_no_other_runtime(folder: Folder) {
    let _ = folder.torture("--export hip").exits(0);
    folder.build("mkdir -p rocm/lib && echo real >rocm/lib/libamdhip64.so.6");
    let run = folder.torture("--export rocm");
    run.refuses(3, "is another HIP runtime");
    folder.shell("cat rocm/lib/*").prints(0, "real\n");
}
