//! The plugin suite itself: it passes what keeps the contract, and catches each way of
//! breaking it under the right rule.
//!
//! Every test is serial, since a fork would inherit the locks of another test's thread. The
//! workers here start threads, so the lock is a file: see `docs/microtests.md`.

mod broken;
mod tables;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use ginproof_checks::plugin::{self, Options};
use ginproof_checks::rma::PluginSource;
use ginproof_harness::CaseStatus::{self, Blocked, Failed, NotRun, Passed};
use ginproof_harness::ranks::Team;
use ginproof_harness::{CaseFilter, CaseResult, Error, Finding, Report};
use ginproof_plugins::{Example, Shm};
use ginproof_seams::hip::Hip;
use ginproof_suites::proxy::prelude::Rig;
use rstest::rstest;
use serial_test::file_serial;

use crate::broken::Flaw::{self, *};

/// The timeout is long enough that a busy machine is never taken for a hang.
fn options(source: &PluginSource, case: &str) -> Options {
    Options {
        source: source.clone(),
        cases: CaseFilter::new(case.split_whitespace()),
        timeout: Duration::from_secs(120),
        ..Options::default()
    }
}

fn run(ranks: u32, options: &Options) -> Report {
    plugin::run(&mut Team::local(ranks), options, &drop).unwrap()
}

fn check(flaw: Flaw, ranks: u32, case: &str) -> Report {
    run(ranks, &options(&tables::source(flaw), case))
}

/// Each finding as `fails R14: ...` or `warns R16: ...`.
fn findings(report: &Report) -> Vec<String> {
    let verb = |fails| if fails { "fails" } else { "warns" };
    let line = |it: &Finding| format!("{} {}: {}", verb(it.fails()), it.id, it.message);
    report.findings.iter().map(line).collect()
}

fn results(report: &Report) -> Vec<(CaseStatus, &str)> {
    let cases = report.cases.iter();
    Vec::from_iter(cases.map(|it| (it.status, it.reason.as_deref().unwrap_or(""))))
}

fn passed(report: &Report) -> usize {
    CaseResult::count(&report.cases, Passed)
}

/// Requires that `case` has one finding, which starts with `verdict` and holds `text`.
///
/// Many flaws show as a time-out, so the first try is short. On a busy machine that may
/// end in the wrong place, and so it is tried again with more time.
fn assert_caught(source: &PluginSource, ranks: u32, case: &str, verdict: &str, text: &str) {
    let (mut found, mut options) = (Vec::new(), options(source, case));
    for seconds in [0.25, 1.0, 4.0, 16.0] {
        options.timeout = Duration::from_secs_f64(seconds);
        found = findings(&run(ranks, &options));
        found.retain(|it| !it.starts_with("fails not-run"));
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
    finalize_ends_all: FinalizeEndsAll, "finalize_repeat" => "warns R2", "regMrSym returned 5";
    inits_run_out: InitsRunOut, "without_finalize" => "warns R2", "a later init failed";
    odd_max_recvs: OddMaxRecvs, "devices_suit" => "warns R3", "maxRecvs 3";
    wrong_device_type: WrongDeviceType, "devices_suit" => "warns R3", "has type 0";
    freed_name: FreedName, "names_outlive" => "warns R3", "name and path read";
    long_handle: LongHandle, "R4" => "fails R4", "listen wrote 130 bytes";
    null_coll: NullColl, "R5" => "warns R5", "null coll";
    listener_owns_coll: ListenerOwnsColl, "R5" => "warns R5", "createContext returned 4";
    first_window_wins: FirstWindowWins, "each_handle" => "fails R6", "of a put";
    cache_without_counts: CacheWithoutCounts, "registers_twice" => "warns R6", "iput returned 4";
    impatient_connect: ImpatientConnect, "a_late_rank" => "warns R7", "connect returned";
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
    loses_loopback: LosesLoopback, "R19" => "fails R14", "is missing";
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
    holds_increments: HoldsIncrements, "by_progress_alone" => "warns R27", "only once their requests were tested";
    swallows_errors: SwallowsErrors, "is_reported" => "fails R28", "no error was reported";
    swallows_a_death: SwallowsErrors, "peer_dies" => "fails R28", "rank 1 died, no error was reported";
    failure_is_done: FailureIsDone, "is_reported" => "fails R28", "no error was reported";
    failure_is_done_and_only_the_target_reports: OnlyTheTargetReports, "is_reported" => "fails R28", "no error was reported";
    false_alarm_hides_no_stray_write: CriesWolfAndOverruns, "a_put_changes" => "fails R11", "a stray write";
    cries_wolf: CriesWolf, "R12" => "warns R28", "though all went well";
    one_thread_only: OneThreadOnly, "two_threads" => "warns R29", "returned 5";
    set_up_excludes_progress: SetUpExcludesProgress, "overlaps" => "warns R29", "createContext returned 5";
    needs_no_contexts: CloseNeedsNoContexts, "contexts_open" => "warns R30", "closeColl returned 5";
    close_waits_for_processes: CloseWaits, "processes_close" => "fails R30", "rank 0 hung in closeColl";
    close_waits_for_threads: CloseWaits, "one_thread_closes" => "fails R30", "rank 0 hung in closeColl";
    overruns_in_a_mix: Overruns, "random_runs" => "fails R11", "a stray write";
    refuses_one_size: RefusesOneSize, "random_runs" => "fails R32", "returned 4";
    keeps_requests: KeepsRequests, "contexts_leak" => "fails R33", "bytes of heap";
    has_any_device: HasAnyDevice, "a_device_that" => "warns R35", "succeeded for device 1";
    follows_ctx: FollowsCtx, "R31" => "warns R31", "crashed with SIGSEGV in connect";
    short_ids_under_the_proxy: ShortSignalIds, "proxy" => "fails proxy", "signal 65539 came to 0, not 7";
    // The case has one signal, so a put that is merely free to lag would show only by luck.
    signal_passes_a_put_under_the_proxy: OnePutNeverLands, "proxy" => "fails R15", "through our proxy";
    one_rank_hangs_while_others_wait: GetHangsOnRank1, "shows_finished_gets" => "fails R20", "rank 1 hung in iget";
}

/// R34 needs a library, and has its flaws in the tests of the command.
#[test]
#[file_serial(path => "/proc/self/comm")]
fn every_rule_has_a_flaw_that_is_caught_under_its_id() {
    let caught = BTreeSet::from_iter(VERDICTS.iter().map(|it| it[6..].to_owned()));
    let rules = (1..=33).chain([35]).map(|number| format!("R{number}"));
    assert_eq!(caught, rules.chain(["proxy".to_owned()]).collect());
}

/// It also shows that what the broken variants share is sound.
#[test]
#[file_serial(path => "/proc/self/comm")]
fn shm_under_chaos_keeps_every_rule() {
    let report = check(Chaos, 4, "");
    assert_eq!(findings(&report), [""; 0]);
    // SAFETY: it only looks a name up.
    let is_sanitized =
        !unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"__asan_init".as_ptr()) }.is_null();
    // The five cases of R33 need glibc's own malloc to pass.
    let not_run = if is_sanitized { 3 + 5 } else { 3 };
    assert_eq!(passed(&report), report.cases.len() - not_run);
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn a_true_claim_passes() {
    assert_eq!(results(&check(Claims, 3, "R21")), [(Passed, "")]);
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn a_get_need_not_land_before_a_flush() {
    for case in ["R13", "R19", "R26"] {
        let report = check(GetsWaitForAFlush, 2, case);
        assert_eq!(passed(&report), 1, "{report:#?}");
    }
}

#[rstest]
#[case(Chaos, 1, "ranks_connect", "2 ranks")]
#[case(Chaos, 1, "every_rank_registers", "2 ranks")]
#[case(Chaos, 1, "each_handle", "2 ranks")]
#[case(Chaos, 2, "lose_no_update", "3 ranks")]
#[case(Chaos, 3, "a_list", "4 ranks")]
#[case(Chaos, 1, "peer_dies", "2 ranks")]
#[case(
    TakesOnly1Gib,
    2,
    "4_gib",
    "a plugin and a machine that can register 4 GiB of host memory"
)]
#[case(Chaos, 2, "R9", "4 or more ranks, and no prime number")]
#[case(Chaos, 5, "R9", "4 or more ranks, and no prime number")]
#[case(Chaos, 4, "R21", "a plugin that claims flushesAllPutsOnAnySignal")]
#[case(Claims, 2, "R21", "3 ranks")]
#[case(RefusesDmaBuf, 2, "dmabuf", "a DMA-BUF that the plugin takes")]
// One rank, since `shm` without that slot does not serve a peer that is slower than itself.
#[case(NoProgressSlot, 1, "by_progress_alone", "rmaProgress")]
#[case(
    KeepsWindows,
    2,
    "is_reported",
    "a get from a deregistered window to fail"
)]
#[file_serial(path => "/proc/self/comm")]
fn a_case_that_did_not_test_its_rule_is_not_run(
    #[case] flaw: Flaw,
    #[case] ranks: u32,
    #[case] case: &str,
    #[case] lack: &str,
) {
    let reason = format!("it needs {lack}");
    assert_eq!(results(&check(flaw, ranks, case)), [(NotRun, &*reason)]);
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn buffers_may_be_in_gpu_memory() {
    thread_local!(static RIG: Rig = Rig::new());
    fn gpu() -> Result<Arc<dyn Hip>, String> {
        Ok(RIG.with(Rig::hip))
    }
    let source = tables::exported(|| Shm::default().with_gpu(gpu().unwrap()), |_| ());
    let mut options = options(&source, "R14 R20 proxy");
    options.gpu = Some(gpu);
    let report = run(2, &options);
    assert_eq!(passed(&report), report.cases.len(), "{report:#?}");
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn example_fails_the_delivery_rules() {
    let example = tables::exported(Example::default, |_| ());
    let cases = ["R12", "R14", "earlier_puts", "finished_gets"];
    for (case, rule) in cases.into_iter().zip([12, 14, 15, 20]) {
        assert_caught(&example, 2, case, &format!("fails R{rule}"), "is missing");
    }
    assert_caught(&example, 2, "proxy", "fails proxy", "from a put");
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn a_plugin_that_moves_no_data_has_one_finding() {
    let mut options = options(&tables::exported(Example::default, |_| ()), "");
    options.timeout = Duration::from_secs(5);
    let report = run(2, &options);
    let failures = Vec::from_iter(report.findings.iter().filter(|it| it.fails()));
    assert_eq!(failures.len(), 1, "{failures:#?}");
    assert!(CaseResult::count(&report.cases, Failed) > 40);
}

/// Such a refusal has a case of its own, which only warns.
#[rstest]
#[case(NoLoopback)]
#[case(SaysBusy)]
#[file_serial(path => "/proc/self/comm")]
fn a_random_run_goes_on_after_a_refusal_that_an_inferred_rule_covers(#[case] flaw: Flaw) {
    let mut options = options(&tables::source(flaw), "random_runs");
    options.steps = "0-600".parse().ok();
    let found = findings(&run(2, &options));
    assert!(
        matches!(&found[..], [one] if one.starts_with("warns R")),
        "{found:?}"
    );
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn a_crash_in_many_cases_is_one_finding_and_the_others_still_run() {
    let report = check(PutCrashesOnRank1, 3, "R30");
    let expected = "fails R30: rank 1 crashed with SIGSEGV in iput";
    assert_eq!(findings(&report), [expected]);
    let showing = report.cases.iter().filter(|it| it.finding.is_some());
    assert_eq!((showing.count(), passed(&report)), (6, 1));
    let detail = &report.findings[0].detail;
    assert_eq!(detail[detail.len() - 5], "| last words");
    assert_eq!(detail[detail.len() - 1], "and at 2 more");
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn what_cannot_run_is_blocked_and_not_passed() {
    let no_memory = (Blocked, "the plugin takes no host memory; try --gpu");
    assert_eq!(results(&check(NoHostMemory, 2, "R14")), [no_memory]);
    let expected = [(Failed, ""), (Blocked, "the plugin does not start")];
    assert_eq!(results(&check(NoDevice, 2, "R3")), expected);
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn a_case_that_does_not_exist_is_bad_input() {
    let options = options(&PluginSource::Shm, "R99");
    let outcome = plugin::run(&mut Team::local(1), &options, &drop);
    assert!(matches!(outcome, Err(Error::BadInput(_))));
}
