//! `ginproof check --plugin`, on the built-in plugin and on C that is built from the starter.

#[path = "../command/mod.rs"]
mod command;
mod faults;
mod lifetimes;
#[path = "../starter/mod.rs"]
mod starter;

use rstest::rstest;
use tempfile::TempDir;

use crate::command::{Run, attributes, shell};
use crate::starter::starter_with;

/// Long enough that a busy machine is never taken for a hang.
const CHECK: &str = "ginproof check --timeout=120 --plugin";

fn check(folder: &TempDir, flags: &str) -> Run {
    shell(folder, &format!("{CHECK} {flags}"))
}

/// For a plugin whose flaw shows only when a wait runs out.
fn check_briefly(folder: &TempDir, case: &str) -> Run {
    let line = format!("ginproof check --timeout=20 --plugin 'my plugin.so' --case {case}");
    shell(folder, &line)
}

#[test]
fn the_built_in_plugin_passes_with_four_ranks_by_default() {
    let expected = "\
Shm: RMA v17, ranks: 4, cases: 75
not run (1): it needs a device that advertises DMA-BUF
not run (1): it needs a plugin in a library of its own
not run (1): it needs a plugin that claims flushesAllPutsOnAnySignal

PASS: 72 passed, 0 warned, 0 failed, 3 not run
";
    check(&TempDir::new().unwrap(), "shm").prints(0, expected);
}

#[test]
fn the_starter_passes_even_strictly() {
    let report = check(&starter_with("", ""), "'my plugin.so' --strict --json").passes();
    let summary = "70 passed, 0 warned, 0 failed, 5 not run";
    assert_eq!(report["summary"], summary);
    assert_eq!(report["plugin"]["versions"], serde_json::json!([15]));
    assert_eq!(report["cases"][0]["rule"], "R1");
}

#[test]
fn an_inferred_rule_warns_unless_strict() {
    let folder = starter_with(".maxRecvs = 1", ".maxRecvs = 3");
    let flags = "'my plugin.so' --ranks=1 --case=devices_suit -v --junit j.xml";
    let expected = "\
Starter: RMA v15, ranks: 1, cases: 1
warned  R3    the_devices_suit_the_proxy

R3 (warning): rank 0: device 0 has maxRecvs 3, which is not a power of two
  at: the_devices_suit_the_proxy
  replay: ginproof check --plugin 'my plugin.so' --ranks 1 --timeout 120 --case the_devices_suit_the_proxy

PASS: 0 passed, 1 warned, 0 failed, 0 not run
";
    let in_junit = |element, attribute| {
        let xml = std::fs::read_to_string(folder.path().join("j.xml")).unwrap();
        attributes(&xml, element, attribute)
    };
    check(&folder, flags).prints(0, expected);
    assert_eq!(in_junit("testsuite", "skipped"), ["1"]);
    let _ = check(&folder, &format!("{flags} --strict")).exits(1);
    assert_eq!(in_junit("failure", "type"), ["R3"]);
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
    let folder = starter_with(from, to);
    check_briefly(&folder, case).exits(1).shows(fault);
}

#[test]
fn a_put_that_reaches_the_wrong_rank_fails_by_default() {
    let folder = starter_with(
        "  struct peer *p = &c->peers[rank",
        "  struct peer *p = &c->peers[1 & rank",
    );
    let run = check_briefly(&folder, "R9").exits(1);
    // Ranks 0 and 1 each get a second put. What they see depends on whether one of the two has
    // landed when they look, or both.
    let symptoms = ["(100 B, rank ", "signal 0 came to 2, not 1"];
    assert!(symptoms.iter().any(|it| run.stdout.contains(it)), "{run:?}");
    run.shows("1 failed, 0 not run\n");
}

#[test]
fn a_crash_names_the_call_and_the_rank_and_shows_the_log() {
    let crash = "if (rank == 2) WARN(\"%d%% sure\", 50), abort();\n  struct coll *c = calloc(";
    let folder = starter_with("struct coll *c = calloc(", crash);
    let run = check(&folder, "'my plugin.so' --ranks=3").exits(1);
    let expected = "\
R4: rank 2 crashed with SIGABRT in connect
  at: ranks_connect_by_copies_of_their_handles
    | INFO RMA/Starter: 50% sure
    also at: every_rank_registers
";
    run.shows(expected);
    run.shows("FAIL: 4 passed, 4 warned, 63 failed, 4 not run\n");
}

#[test]
fn what_is_no_plugin_is_bad_input() {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("notes.so"), "not a library").unwrap();
    let refuses = |flags, cause| check(&folder, flags).refuses(2, cause);
    // As from `--plugin $UNSET`.
    refuses("--strict", "a value is required");
    refuses("notes.so", "cannot load ./notes.so");
    refuses("./absent.so", "No such file");
    refuses("./", "./ is not a file");
    refuses("libc.so.6", "not export any of ncclRmaPlugin_v13 to v17");
    refuses("shm --table=13", "no table of version 13");
    refuses("shm --init-net", "does not export a NET table");
    refuses("shm --case=R99", "no case has \"R99\"");
    refuses(
        "shm --case=random --steps=3,99999",
        "there is no step 99999",
    );
    refuses("shm --steps=7-3", "steps are written like");
    refuses("shm --ranks=65", "more than 64 ranks need mpirun or srun");
    shell(&folder, "ginproof check --plugin shm --timeout=nan").refuses(2, "from 0.1 to 86400");
}

#[rstest]
#[case("--case=dmabuf", "it needs a device that advertises DMA-BUF")]
#[case("--case=R21", "it needs a plugin that claims")]
#[case("--case=random --runs=0", "--runs is 0")]
#[case("--device=1", "there is no device 1: the plugin has 1")]
fn what_did_not_run_is_no_pass(#[case] flag: &str, #[case] reason: &str) {
    let run = check(&TempDir::new().unwrap(), &format!("shm {flag}")).exits(3);
    run.shows(&format!("not-run: {reason}"));
}

#[test]
fn under_a_launcher_rank_0_alone_reports() {
    let folder = TempDir::new().unwrap();
    let launch = |rank| {
        let job =
            "SLURM_STEP_NUM_TASKS=3 SLURM_STEP_NUM_NODES=1 SLURM_JOB_ID=1 GINPROOF_MEET_DIR=.";
        let line = format!("{job} SLURM_PROCID={rank} exec {CHECK} shm --case=R14");
        shell(&folder, &line)
    };
    let report =
        "Shm: RMA v17, ranks: 3, cases: 1\n\nPASS: 1 passed, 0 warned, 0 failed, 0 not run\n";
    std::thread::scope(|threads| {
        threads.spawn(|| launch(1).prints(0, ""));
        threads.spawn(|| launch(2).prints(0, ""));
        launch(0).prints(0, report);
    });
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_library_that_crashes_when_loaded_is_one_finding_unless_it_is_cut_short() {
    let constructor =
        "__attribute__((constructor)) static void load(void) { abort(); }\nenum { PIECE";
    let folder = starter_with("enum { PIECE", constructor);
    let run = check(&folder, "'my plugin.so' --ranks=1").exits(1);
    run.shows("R1: rank 0 crashed with SIGABRT in dlopen");
    run.shows("0 passed, 0 warned, 1 failed, 74 not run\n");

    let whole = std::fs::read(folder.path().join("my plugin.so")).unwrap();
    std::fs::write(folder.path().join("cut.so"), &whole[..4096]).unwrap();
    check(&folder, "cut.so").refuses(2, "cannot load");
}

#[test]
fn a_helper_process_of_the_plugin_does_not_outlive_the_check() {
    // The helper leaves its session, and holds a pipe that `cat` reads to its end.
    let helper = "if (!fork()) for (setsid();;) pause();\n  struct coll *c = calloc(";
    let folder = starter_with("struct coll *c = calloc(", helper);
    let flags = "'my plugin.so' --ranks=2 --case=R4 3>&1 | timeout 120 cat";
    check(&folder, flags).exits(0).shows("PASS: 1 passed");
}
