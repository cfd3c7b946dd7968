//! The plugin suite itself: it passes what keeps the contract, and catches each way of
//! breaking it under the right rule.
//!
//! These tests fork and wait, so they are kept out of the package whose tests the gate runs.
//! Every test is serial, since a fork would inherit the locks of another test's thread. The
//! workers here start threads, so the lock is a file: see `docs/microtests.md`.

mod broken;
mod tables;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use ginproof_checks::plugin::{Checked, Error, Options, Standing, check};
use ginproof_checks::rma::PluginSource;
use ginproof_harness::ranks::Team;
use ginproof_plugins::{Example, Shm};
use ginproof_seams::hip::Hip;
use ginproof_suites::proxy::prelude::Rig;
use serial_test::file_serial;

use crate::broken::Flaw::{self, *};

fn options(case: Option<&str>, seconds: f64) -> Options {
    let mut options = Options::default();
    (options.case, options.timeout) = (case.map(String::from), Duration::from_secs_f64(seconds));
    options
}

fn run(source: &PluginSource, ranks: u32, options: &Options) -> Checked {
    check(&mut Team::local(ranks), source, options, |_, _| ()).unwrap()
}

/// Each problem as `fails R14: ...` or `warns R16: ...`.
fn problems(checked: &Checked) -> Vec<String> {
    let verb = |fails| if fails { "fails" } else { "warns" };
    let problems = checked.problems.iter();
    problems
        .map(|it| format!("{} {}: {}", verb(it.fails), it.id, it.message))
        .collect()
}

/// Requires that `case` finds one problem, which starts with `verdict` and holds `text`.
///
/// Many flaws show as a time-out, so the first try is short. On a busy machine that may
/// end in the wrong place, and so it is tried again with more time.
fn assert_caught(source: &PluginSource, ranks: u32, case: &str, verdict: &str, text: &str) {
    let mut found = Vec::new();
    for seconds in [0.25, 1.0, 4.0, 16.0] {
        found = problems(&run(source, ranks, &options(Some(case), seconds)));
        if matches!(&found[..], [one] if one.starts_with(&format!("{verdict}: ")) && one.contains(text))
        {
            return;
        }
    }
    panic!("expected {verdict} with {text:?}, and found {found:#?}");
}

macro_rules! flaws {
    ($($test:ident: $flaw:ident, $case:literal => $verdict:literal, $text:literal;)*) => {
        const VERDICTS: &[&str] = &[$($verdict),*];
        $(
            #[test]
            #[file_serial(path => "/proc/self/comm")]
            fn $test() {
                assert_caught(&tables::source($flaw), $flaw.ranks(), $case, $verdict, $text);
            }
        )*
    };
}

flaws! {
    no_device: NoDevice, "R1" => "fails R1", "devices reported no device";
    null_get: NullGet, "R1" => "fails R1", "iget is null";
    finalize_ends_all: FinalizeEndsAll, "init_and_finalize" => "warns R2", "regMrSym returned 5";
    inits_run_out: InitsRunOut, "without_finalize" => "warns R2", "a later init failed";
    odd_max_recvs: OddMaxRecvs, "devices_suit" => "warns R3", "maxRecvs 3";
    wrong_device_type: WrongDeviceType, "devices_suit" => "warns R3", "has type 0";
    freed_name: FreedName, "names_outlive" => "warns R3", "name and path read";
    long_handle: LongHandle, "R4" => "fails R4", "listen wrote 130 bytes";
    null_coll: NullColl, "R5" => "warns R5", "null coll";
    listener_owns_coll: ListenerOwnsColl, "R5" => "warns R5", "createContext returned 4";
    first_window_wins: FirstWindowWins, "each_handle" => "fails R6", "of a put";
    cache_without_counts: CacheWithoutCounts, "registers_twice" => "warns R6", "iput returned 4";
    impatient_connect: ImpatientConnect, "R7" => "warns R7", "connect returned";
    no_host_memory: NoHostMemory, "host_memory" => "warns R8", "regMrSym returned 5";
    closes_dmabuf: ClosesDmaBuf, "dmabuf" => "warns R8", "closed the descriptor";
    refuses_stride: OnlyFullMesh, "R9" => "warns R9", "createContext returned 5";
    refuses_list: OnlyFullMesh, "a_list" => "warns R10", "createContext returned 5";
    connect_ignores_abort: IgnoresAbort, "ends_a_connect" => "fails R10", "rank 0 hung in connect";
    register_ignores_abort: IgnoresAbort, "ends_a_registration" => "fails R10", "rank 0 hung in regMrSym";
    blocking_put: BlockingPut, "do_not_wait" => "fails R11", "rank 0 hung in iput";
    put_overruns: Overruns, "a_put_changes" => "fails R11", "a stray write changed byte";
    drops_tiny_puts: DropsTinyOnes, "a_put_changes" => "fails R11", "is missing";
    drops_tiny_gets: DropsTinyOnes, "a_get_changes" => "fails R20", "is missing";
    drops_a_signals_tiny_put: DropsTinyOnes, "R14" => "fails R14", "is missing";
    get_overruns: Overruns, "a_get_changes" => "fails R11", "of the destination window";
    done_too_early: DoneTooEarly, "R12" => "fails R12", "was read after it was done";
    tests_in_order: TestsInOrder, "R13" => "warns R13", "only once older ones were tested";
    signal_first: SignalFirst, "R14" => "fails R14", "a signal showed before its own put";
    strong_passes_puts: StrongDropped, "earlier_puts" => "fails R15", "before an earlier put";
    strong_passes_signals: StrongDropped, "earlier_signals" => "fails R15", "before an earlier one";
    inc_adds_value: IncAddsValue, "inc_adds" => "fails R16", "signal 0 came to 0, not 1";
    loses_an_update: LosesAnUpdate, "lose_no_update" => "fails R16", "signal 0 came to 398, not 400";
    short_signal_ids: ShortSignalIds, "signal_ids" => "fails R16", "signal 1 came to 2, not 1";
    takes_any_op: TakesAnyOp, "unknown_signal_op" => "warns R16", "returned 0 for op 3";
    refuses_never_reset: RefusesNeverReset, "never_reset" => "fails R17", "regMrSym returned 5";
    caches_signals: CachesSignals, "may_reset" => "fails R17", "signal 0 came to 6, not 3";
    follows_null_handles: FollowsNullHandles, "no_data_handles" => "fails R18", "crashed with SIGSEGV in iputSignal";
    empty_put_never_done: EmptyPutNeverDone, "zero_byte_put_finishes" => "fails R18", "a put (0 B";
    empty_put_drops_signal: EmptyPutDropsSignal, "zero_byte_put_signals" => "fails R18", "signal 0 came to 0";
    no_loopback: NoLoopback, "R19" => "warns R19", "iput returned 5";
    loses_loopback: LosesLoopback, "R19" => "fails R19", "is missing";
    refusal_of_a_get_hides_no_lost_put: RefusesAGetAndLosesAPut, "R19" => "fails R19", "of a put (102400 B";
    fails_what_it_accepted: FailsWhatItAccepted, "R19" => "fails R19", "test returned 6";
    empty_flush: EmptyFlush, "shows_finished_gets" => "fails R20", "a flush was done before a get showed";
    flush_needs_handle: FlushNeedsHandle, "needs_no_signals" => "warns R20", "iflush returned 4";
    false_claim: FalseClaim, "R21" => "fails R21", "a put that had been received";
    says_busy: SaysBusy, "R22" => "warns R22", "iput returned 7";
    null_request: EmptyPutHasNoRequest, "zero_byte_put_finishes" => "warns R22", "iput succeeded with a null request";
    null_request_of_a_lost_get: NullRequest, "R22" => "fails R20", "of a get (8 B";
    refusal_hides_no_loss: RefusesAndDrops, "R22" => "fails R14", "is missing";
    null_request_stops_a_documented_case: NullRequest, "shows_finished_gets" => "fails R22", "null request";
    test_says_in_progress: TestSaysInProgress, "R23" => "warns R23", "test returned 7";
    short_request_ids: ShortRequestIds, "R23" => "fails R23", "is missing";
    full_pool_drops_puts: FullPoolDropsPuts, "full_pool" => "fails R24", "is missing";
    contexts_share_a_pool: ContextsShareAPool, "five_contexts" => "warns R24", "iputSignal returned 3";
    hint_drops_strength: HintDropsStrength, "neither_data" => "fails R15", "a strong signal showed before";
    flush_drops_held_work: HoldsHinted, "may_end_a_hinted_run" => "fails R25", "a hinted put (1024 B";
    holds_hinted: HoldsHinted, "R26" => "fails R26", "was never done";
    awaits_the_runs_end: AwaitsTheRunsEnd, "R26" => "warns R26", "until an operation with no hint";
    holds_increments: HoldsIncrements, "R27" => "warns R27", "only once their requests were tested";
    swallows_errors: SwallowsErrors, "R28" => "fails R28", "no error was reported";
    failure_is_done: FailureIsDone, "R28" => "fails R28", "no error was reported";
    failure_is_done_and_only_the_target_reports: OnlyTheTargetReports, "R28" => "fails R28", "no error was reported";
    false_alarm_hides_no_stray_write: CriesWolfAndOverruns, "a_put_changes" => "fails R11", "a stray write";
    cries_wolf: CriesWolf, "R12" => "warns R28", "though all went well";
    one_thread_only: OneThreadOnly, "two_threads" => "warns R29", "returned 5";
    set_up_excludes_progress: SetUpExcludesProgress, "overlaps" => "warns R29", "createContext returned 5";
    needs_no_contexts: CloseNeedsNoContexts, "contexts_open" => "warns R30", "closeColl returned 5";
    close_waits_for_processes: CloseWaits, "processes_close" => "fails R30", "rank 0 hung in closeColl";
    close_waits_for_threads: CloseWaits, "one_thread_closes" => "fails R30", "rank 0 hung in closeColl";
    follows_ctx: FollowsCtx, "R31" => "warns R31", "crashed with SIGSEGV in connect";
    short_ids_under_the_proxy: ShortSignalIds, "proxy" => "fails proxy", "signal 65539 came to 0, not 7";
    // The case has one signal, so a put that is merely free to lag would show only by luck.
    signal_passes_a_put_under_the_proxy: OnePutNeverLands, "proxy" => "fails R15", "through our proxy";
    one_rank_hangs_while_others_wait: GetHangsOnRank1, "shows_finished_gets" => "fails R20", "rank 1 hung in iget";
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn every_rule_has_a_flaw_that_is_caught_under_its_id() {
    let caught: BTreeSet<_> = VERDICTS
        .iter()
        .map(|verdict| verdict[6..].to_owned())
        .collect();
    let rules = (1..=31).map(|number| format!("R{number}"));
    assert_eq!(caught, rules.chain(["proxy".to_owned()]).collect());
}

/// It also shows that what the broken variants share is sound.
#[test]
#[file_serial(path => "/proc/self/comm")]
fn shm_under_chaos_keeps_every_rule() {
    let checked = run(&tables::source(Flaw::Chaos), 4, &options(None, 120.0));
    assert_eq!(problems(&checked), [""; 0]);
    assert_eq!(checked.count(Standing::Passed), checked.cases.len() - 2);
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn a_true_claim_passes() {
    let checked = run(
        &tables::source(Flaw::Claims),
        3,
        &options(Some("R21"), 120.0),
    );
    assert_eq!(
        checked.count(Standing::Passed),
        1,
        "{:?}",
        problems(&checked)
    );
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn a_get_owes_nothing_before_a_flush() {
    for case in ["R13", "R19", "R26"] {
        let source = tables::source(GetsWaitForAFlush);
        let checked = run(&source, 2, &options(Some(case), 120.0));
        assert_eq!(checked.count(Standing::Passed), 1, "{checked:#?}");
    }
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn a_case_that_did_not_test_its_rule_is_not_run() {
    let no_prime = "4 or more ranks, and no prime number";
    for (flaw, ranks, case, lack) in [
        (Chaos, 1, "ranks_connect", "2 ranks"),
        (Chaos, 1, "every_rank_registers", "2 ranks"),
        (Chaos, 1, "each_handle", "2 ranks"),
        (Chaos, 2, "lose_no_update", "3 ranks"),
        (Chaos, 3, "a_list", "4 ranks"),
        (Chaos, 2, "R9", no_prime),
        (Chaos, 5, "R9", no_prime),
        (
            Chaos,
            4,
            "R21",
            "a plugin that claims flushesAllPutsOnAnySignal",
        ),
        (Claims, 2, "R21", "3 ranks"),
        (
            RefusesDmaBuf,
            2,
            "dmabuf",
            "a DMA-BUF that the plugin takes",
        ),
        // One rank, since `shm` without that slot does not serve a peer that is slower than itself.
        (NoProgressSlot, 1, "R27", "rmaProgress"),
        (
            KeepsWindows,
            2,
            "R28",
            "a get from a deregistered window to fail",
        ),
    ] {
        let checked = run(&tables::source(flaw), ranks, &options(Some(case), 120.0));
        let results = checked
            .cases
            .iter()
            .map(|it| (it.result, it.reason.clone()));
        let expected = (Standing::NotRun, Some(format!("it needs {lack}")));
        assert_eq!(results.collect::<Vec<_>>(), [expected], "{checked:#?}");
    }
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn buffers_may_be_in_gpu_memory() {
    thread_local!(static RIG: Rig = Rig::new());
    fn gpu() -> Result<Arc<dyn Hip>, String> {
        Ok(RIG.with(Rig::hip))
    }
    let source = tables::lending(|| Shm::default().with_gpu(gpu().unwrap()), |_| ());
    for case in ["R14", "R20", "proxy"] {
        let mut options = options(Some(case), 120.0);
        options.gpu = Some(gpu);
        let checked = run(&source, 2, &options);
        assert_eq!(
            checked.count(Standing::Passed),
            checked.cases.len(),
            "{checked:#?}"
        );
    }
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn example_fails_the_delivery_rules() {
    let example = tables::lending(Example::default, |_| ());
    for (case, rule) in [
        ("R12", 12),
        ("R14", 14),
        ("earlier_puts", 15),
        ("finished_gets", 20),
    ] {
        assert_caught(&example, 2, case, &format!("fails R{rule}"), "is missing");
    }
    assert_caught(&example, 2, "proxy", "fails proxy", "from a put");
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn a_crash_in_many_cases_is_one_problem_and_the_others_still_run() {
    let checked = run(
        &tables::source(PutCrashesOnRank1),
        3,
        &options(Some("R30"), 120.0),
    );
    assert_eq!(
        problems(&checked),
        ["fails R30: rank 1 crashed with SIGSEGV in iput"]
    );
    assert_eq!(
        (
            checked.problems[0].cases.len(),
            checked.count(Standing::Passed)
        ),
        (3, 1)
    );
    assert!(checked.problems[0].output.ends_with("last words"));
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn what_cannot_run_is_blocked_and_not_passed() {
    let reasons = |flaw, case| -> Vec<_> {
        let checked = run(&tables::source(flaw), 2, &options(Some(case), 120.0));
        checked
            .cases
            .into_iter()
            .map(|case| (case.result, case.reason.unwrap_or_default()))
            .collect()
    };
    let blocked = |why: &str| (Standing::Blocked, why.to_owned());
    assert_eq!(
        reasons(NoHostMemory, "R14"),
        [blocked("the plugin takes no host memory; try --gpu")]
    );
    assert_eq!(
        reasons(NoDevice, "R3"),
        [
            (Standing::Failed, String::new()),
            blocked("the plugin does not start")
        ]
    );
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn a_case_that_does_not_exist_is_bad_input() {
    let checked = check(
        &mut Team::local(1),
        &PluginSource::Shm,
        &options(Some("R32"), 1.0),
        |_, _| (),
    );
    assert!(matches!(checked, Err(Error::BadInput(_))));
}
