//! `check --accept`, on small C libraries that pass for NCCL and on edits of the starter plugin.
#![cfg(target_arch = "x86_64")]

mod command;
#[path = "../../shims/tests/library/mock.rs"]
mod mock;
mod starter;

use std::fs;

use command::{Run, attributes, column, shell, text};
use mock::Mock;
use rstest::rstest;
use starter::starter_with;
use tempfile::TempDir;

/// The mock leaks here, just as NCCL 2.32.3 does.
const LEAK: &str = "--case=a_failure_to_stop_listening_is_reported";
const CRASH: &str = "--case=a_failure_to_disconnect_is_reported";
const UNTESTED: &str = "-DVERSION=23206";
/// Long enough that a busy machine is never taken for a hang.
const PLUGIN: &str = "--timeout=120 --ranks=1";
const DEVICES: &str = "--case=the_devices_suit_the_proxy";

/// A folder with the file, in which each subject has a path of its own.
struct Project(TempDir);

impl Project {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn check(&self, flags: &str) -> Run {
        shell(&self.0, &format!("ginproof check {flags}"))
    }

    fn library(&self, mock: &Mock, flags: &str) -> Run {
        self.check(&format!("--library '{}' {flags}", mock.path.display()))
    }

    fn plugin(&self, folder: &TempDir, flags: &str) -> Run {
        let folder = folder.path().display();
        self.check(&format!(
            "--plugin '{folder}/my plugin.so' {PLUGIN} {flags}"
        ))
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn file(&self) -> String {
        self.read("ginproof-accepted.toml")
    }
}

#[test]
fn an_untested_release_passes_once_its_findings_are_accepted() {
    let (project, mock) = (Project::new(), Mock::build(&[UNTESTED]));
    let run = project.library(&mock, &format!("{LEAK} --accept")).exits(0);
    run.shows("ginproof-accepted.toml: 1 added, 0 dropped");
    let table = r#"
[[check]]
subject = "NCCL 2.32.6"
findings = [
    { case = "a_failure_to_stop_listening_is_reported", id = "leak", resources = { heap = 1 } },
]
"#;
    assert!(project.file().ends_with(table), "{}", project.file());

    let rebuilt = Mock::build(&[UNTESTED, "-fstack-protector-all"]);
    let run = project.library(&rebuilt, &format!("{LEAK} --json --junit=j.xml"));
    let report = run.passes();
    assert_eq!(column(&report["accepted"], "id"), ["G13"]);
    assert_eq!(report["cases"][0]["accepted"], true);
    let xml = project.read("j.xml");
    assert!(attributes(&xml, "failure", "type").is_empty() && xml.contains("<skipped"));
}

#[test]
fn an_entry_excuses_no_other_case_and_no_other_release() {
    let (project, mock) = (Project::new(), Mock::build(&[UNTESTED]));
    let _ = project.library(&mock, &format!("{LEAK} --accept")).exits(0);
    let run = project.library(&mock, CRASH).exits(1);
    run.shows("not accepted: crash, signal 11");
    let other = Mock::build(&["-DVERSION=23205"]);
    project
        .library(&other, &format!("{LEAK} --json"))
        .finding("G13");
}

#[test]
fn a_fork_may_fix_a_bug_after_it_was_accepted() {
    let project = Project::new();
    let _ = project
        .library(&Mock::build(&[]), &format!("{LEAK} --accept"))
        .exits(0);
    let fixed = Mock::build(&["-DFIXED"]);
    let report = project.library(&fixed, &format!("{LEAK} --json")).passes();
    assert_eq!(column(&report["stale"], "id"), ["leak"]);
}

#[test]
fn a_known_bug_that_a_fork_had_fixed_is_new_when_it_comes_back() {
    let (project, fixed) = (Project::new(), Mock::build(&["-DFIXED"]));
    let _ = project
        .library(&fixed, &format!("{LEAK} --accept"))
        .exits(0);
    project.library(&fixed, &format!("{LEAK} --json")).passes();
    let run = project.library(&Mock::build(&[]), &format!("{LEAK} --allow-known --json"));
    run.finding("G13");
}

#[test]
fn a_narrow_run_leaves_the_entries_of_other_cases_and_subjects_alone() {
    let (project, mock) = (Project::new(), Mock::build(&[UNTESTED]));
    let _ = project.library(&mock, &format!("{LEAK} --accept")).exits(0);
    let run = project
        .library(&mock, &format!("{CRASH} --accept"))
        .exits(0);
    run.shows("1 added, 0 dropped");
    let before = project.file();
    let run = project.check(&format!("{LEAK} --accept")).exits(0);
    run.shows("0 added, 0 dropped");
    let report = project.library(&mock, &format!("{CRASH} --json")).passes();
    assert_eq!(report["stale"], serde_json::json!([]));
    assert_eq!(project.file(), before);
}

#[test]
fn an_accepted_seed_hides_no_later_one() {
    let (project, mock) = (Project::new(), Mock::build(&[]));
    let random = |flags| project.library(&mock, &format!("--case=random {flags}"));
    random("--runs=3 --accept").exits(0).shows("3 added");
    random("--runs=2").exits(0).omits("no longer show");
    random("--runs=5").exits(1).shows("seed-3.jsonl");
    random("--seed=3 --runs=1 --accept")
        .exits(0)
        .shows("1 added, 0 dropped");
}

#[test]
fn a_run_with_no_verdict_writes_nothing() {
    let project = Project::new();
    let run = project.library(&Mock::build(&[]), "--case=gdrcopy --accept");
    run.refuses(3, "no case ran");
    let folder = starter_with("*count = 1;", "*count = 0;");
    let run = project.plugin(&folder, "--accept").exits(1);
    run.shows("ginproof-accepted.toml is not written: cases could not run");
    assert_eq!(fs::read_dir(&project.0).unwrap().count(), 0);
}

#[rstest]
#[case("--accepted absent.toml", "absent.toml: No such file")]
#[case("--accepted absent.toml --plugin shm", "absent.toml: No such file")]
#[case("--accept --accepted odd.toml", "unknown field `cause`")]
#[case("--accept --case G8 --fault once:2", "cannot be used with")]
fn what_cannot_be_meant_is_refused(#[case] flags: &str, #[case] cause: &str) {
    let project = Project::new();
    let odd = "version = 1\n[[check]]\nsubject = 'a'\nfindings = [{ cause = 'b' }]\n";
    fs::write(project.0.path().join("odd.toml"), odd).unwrap();
    project.check(flags).refuses(2, cause);
    assert_eq!(project.read("odd.toml"), odd);
}

#[test]
fn a_plugins_entry_excuses_that_plugin_and_goes_stale_with_its_bug() {
    let project = Project::new();
    let flaw = (".maxRecvs = 1", ".maxRecvs = 3");
    let flags = format!("{DEVICES} --strict --json --accepted mine.toml");
    let folder = starter_with(flaw.0, flaw.1);
    project
        .plugin(&folder, &format!("{flags} --accept"))
        .passes();
    let report = project
        .plugin(&starter_with(flaw.0, ".maxRecvs = 5"), &flags)
        .passes();
    assert_eq!(column(&report["accepted"], "id"), ["R3"]);
    let report = project.plugin(&starter_with("", ""), &flags).passes();
    assert_eq!(column(&report["stale"], "id"), ["R3"]);

    let renamed = project.read("mine.toml").replace("Starter", "Other");
    fs::write(project.0.path().join("mine.toml"), renamed).unwrap();
    project.plugin(&folder, &flags).finding("R3");
}

#[test]
fn fail_fast_does_not_stop_at_an_accepted_case() {
    let (project, folder) = (
        Project::new(),
        starter_with(".maxRecvs = 1", ".maxRecvs = 3"),
    );
    let run = |flag| project.plugin(&folder, &format!("--case=R3 --strict --json {flag}"));
    let stopped = run("--fail-fast").finds(&["R3"]);
    assert_eq!(stopped["cases"][1]["result"], "blocked");
    run("--accept").passes();
    assert_eq!(run("--fail-fast").passes()["cases"][1]["result"], "passed");
}

#[test]
fn an_accepted_round_of_a_random_run_hides_no_later_one() {
    let copy = "memcpy(h->is_get ? m->bytes";
    let crashes = |sizes| starter_with(copy, &format!("if ({sizes}) abort();\n{copy}"));
    let (old, project) = (crashes("h->size == 333 && h->is_get"), Project::new());
    project
        .plugin(&old, "--case=random --json --accept")
        .passes();
    let entry = r#"{ case = "random_runs", id = "R32", seed = 0, what = "crash""#;
    assert!(project.read("ginproof-accepted.toml").contains(entry));

    let new = crashes("(h->size == 333 && h->is_get) || h->size == 4040");
    let finding = project.plugin(&new, "--case=random --json").finding("R32");
    assert!(
        text(&finding["detail"]).contains("also in round "),
        "{finding}"
    );
}
