//! `ginproof check --plugin`, on the built-in plugin and on C that is built from the starter.

mod command;
mod starter;

use std::process::{Command, Stdio};

use rstest::rstest;
use serde_json::Value;
use tempfile::TempDir;

use crate::starter::starter_with;

/// Long enough that a busy machine is never taken for a hang.
const LONG_TIMEOUT: &str = "--timeout=120";

fn command(folder: &TempDir, flags: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ginproof"));
    command
        .current_dir(folder)
        .args(["check", "--plugin"])
        .args(flags);
    command
}

fn check(folder: &TempDir, flags: &[&str]) -> (i32, String) {
    command::status_and_text(&mut command(folder, flags))
}

#[test]
fn the_built_in_plugin_passes_with_four_ranks_by_default() {
    let expected = "\
Shm: RMA v17, ranks: 4, cases: 55
not run (1): it needs a device that advertises DMA-BUF
not run (1): it needs a plugin that claims flushesAllPutsOnAnySignal

PASS: 53 passed, 0 warned, 0 failed, 2 not run
";
    let outcome = check(&TempDir::new().unwrap(), &["shm", LONG_TIMEOUT]);
    assert_eq!(outcome, (0, expected.into()));
}

#[test]
fn the_starter_passes_even_strictly() {
    let (status, text) = check(
        &starter_with("", ""),
        &["my plugin.so", "--strict", "--json", LONG_TIMEOUT],
    );
    let report: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(
        (status, &report["findings"]),
        (0, &Value::Array(Vec::new()))
    );
    assert_eq!(
        report["summary"],
        "50 passed, 0 warned, 0 failed, 5 not run"
    );
    assert_eq!(report["plugin"]["versions"], serde_json::json!([15]));
    assert_eq!(report["cases"][0]["rule"], "R1");
}

#[test]
fn an_inferred_rule_warns_unless_strict() {
    let folder = starter_with(".maxRecvs = 1", ".maxRecvs = 3");
    let flags = [
        "my plugin.so",
        "--ranks=1",
        "--case=devices_suit",
        LONG_TIMEOUT,
        "-v",
    ];
    let expected = "\
Starter: RMA v15, ranks: 1, cases: 1
warned  R3    the_devices_suit_the_proxy

R3 (warning): rank 0: device 0 has maxRecvs 3, which is not a power of two
  at: the_devices_suit_the_proxy
  replay: ginproof check --plugin 'my plugin.so' --ranks 1 --timeout 120 --case the_devices_suit_the_proxy

PASS: 0 passed, 1 warned, 0 failed, 0 not run
";
    assert_eq!(check(&folder, &flags), (0, expected.into()));
    assert_eq!(check(&folder, &[&flags[..], &["--strict"]].concat()).0, 1);
}

#[rstest]
#[case::stray_write(
    "h->is_get ? bytes : m->bytes, h->size);",
    "h->is_get ? bytes : m->bytes, h->size + (h->size == 1));",
    "a_put_changes",
    "a stray write changed byte 1 "
)]
#[case::add_is_a_store(
    "__atomic_fetch_add(",
    "__atomic_store_n(",
    "lose_no_update",
    "signal 0 came to "
)]
fn a_wrong_result_fails_under_an_inferred_rule_too(
    #[case] from: &str,
    #[case] to: &str,
    #[case] case: &str,
    #[case] fault: &str,
) {
    let flags = ["my plugin.so", "--case", case, "--timeout=20"];
    let (status, text) = check(&starter_with(from, to), &flags);
    assert!(status == 1 && text.contains(fault), "{status} {text}");
}

#[test]
fn a_put_that_reaches_the_wrong_rank_fails_by_default() {
    let folder = starter_with(
        "  struct peer *p = &c->peers[rank];",
        "  struct peer *p = &c->peers[rank & 1];",
    );
    let (status, text) = check(&folder, &["my plugin.so", "--case=R9", "--timeout=20"]);
    // Ranks 0 and 1 each get a second put. What they see depends on whether one of the two has
    // landed when they look, or both.
    let symptoms = ["(100 B, rank ", "signal 0 came to 2, not 1"];
    assert!(symptoms.iter().any(|it| text.contains(it)), "{text}");
    assert!(text.ends_with("1 failed, 0 not run\n"), "{text}");
    assert_eq!(status, 1);
}

#[test]
fn a_crash_names_the_call_and_the_rank_and_shows_the_log() {
    let crash = "if (rank == 2) WARN(\"%d%% sure\", 50), abort();\n  struct coll *c = calloc(";
    let folder = starter_with("struct coll *c = calloc(", crash);
    let (status, text) = check(&folder, &["my plugin.so", "--ranks=3", LONG_TIMEOUT]);
    let expected = "\
R4: rank 2 crashed with SIGABRT in connect
  at: ranks_connect_by_copies_of_their_handles
    | INFO RMA/Starter: 50% sure
    also at: every_rank_registers
";
    assert!(status == 1 && text.contains(expected), "{text}");
    assert!(
        text.ends_with("FAIL: 3 passed, 3 warned, 45 failed, 4 not run\n"),
        "{text}"
    );
}

#[test]
fn what_is_no_plugin_is_bad_input() {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("notes.so"), "not a library").unwrap();
    let cases: [(&[&str], &str); 10] = [
        // As from `--plugin $UNSET`.
        (&["--strict"], "a value is required"),
        (&["notes.so"], "cannot load ./notes.so"),
        (&["./absent.so"], "No such file"),
        (&["./"], "./ is not a file"),
        (
            &["libc.so.6"],
            "does not export any of ncclRmaPlugin_v13 to v17",
        ),
        (&["shm", "--table=13"], "no table of version 13"),
        (&["shm", "--init-net"], "does not export a NET table"),
        (&["shm", "--case=R32"], "no case has \"R32\""),
        (
            &["shm", "--ranks=65"],
            "more than 64 ranks need mpirun or srun",
        ),
        (&["shm", "--timeout=nan"], "from 0.1 to 86400"),
    ];
    for (flags, cause) in cases {
        let (status, text) = check(&folder, flags);
        assert!(
            status == 2 && text.contains(cause),
            "{flags:?}: {status} {text}"
        );
    }
}

#[test]
fn what_did_not_run_is_no_pass() {
    let folder = TempDir::new().unwrap();
    for (flag, reason) in [
        (
            "--case=dmabuf",
            "not-run: it needs a device that advertises DMA-BUF",
        ),
        ("--case=R21", "not-run: it needs a plugin that claims"),
        (
            "--device=1",
            "not-run: there is no device 1: the plugin has 1",
        ),
    ] {
        let (status, text) = check(&folder, &["shm", flag, LONG_TIMEOUT]);
        assert!(status == 3 && text.contains(reason), "{status} {text}");
    }
}

#[test]
fn under_a_launcher_rank_0_alone_reports() {
    let folder = TempDir::new().unwrap();
    let launch = |rank: &str| {
        let mut command = command(&folder, &["shm", "--case=R14", LONG_TIMEOUT]);
        command
            .env("SLURM_PROCID", rank)
            .env("SLURM_STEP_NUM_TASKS", "3");
        command
            .env("SLURM_STEP_NUM_NODES", "1")
            .env("GINPROOF_MEET_DIR", folder.path());
        command.stdout(Stdio::piped()).spawn().unwrap()
    };
    let outcomes = ["0", "1", "2"].map(launch).map(|process| {
        let output = process.wait_with_output().unwrap();
        (
            output.status.code(),
            String::from_utf8(output.stdout).unwrap(),
        )
    });
    let report =
        "Shm: RMA v17, ranks: 3, cases: 1\n\nPASS: 1 passed, 0 warned, 0 failed, 0 not run\n";
    assert_eq!(
        outcomes,
        [report, "", ""].map(|text| (Some(0), text.to_owned()))
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_library_that_crashes_when_loaded_is_one_finding_unless_it_is_cut_short() {
    let constructor =
        "__attribute__((constructor)) static void load(void) { abort(); }\nenum { PIECE";
    let folder = starter_with("enum { PIECE", constructor);
    let (status, text) = check(&folder, &["my plugin.so", "--ranks=1", LONG_TIMEOUT]);
    assert!(
        status == 1 && text.contains("R1: rank 0 crashed with SIGABRT in dlopen"),
        "{text}"
    );
    assert!(
        text.ends_with("0 passed, 0 warned, 1 failed, 54 not run\n"),
        "{text}"
    );

    let whole = std::fs::read(folder.path().join("my plugin.so")).unwrap();
    std::fs::write(folder.path().join("cut.so"), &whole[..4096]).unwrap();
    let (status, text) = check(&folder, &["cut.so", LONG_TIMEOUT]);
    assert!(status == 2 && text.contains("cannot load"), "{text}");
}
