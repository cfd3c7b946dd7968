//! The trial's decisions, on tests whose every run is scripted.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use rstest::rstest;

use super::*;
use crate::mutants::limits::Budget;
use crate::mutants::woven::suite::Test;

/// The site whose mutant survived the last sweep.
const DOUBTED: u32 = 3;

/// What a scripted run would do if nothing stopped it.
#[derive(Clone)]
struct Act {
    passes: bool,
    usage: Usage,
    reached: Vec<u32>,
}

fn passes(passes: bool) -> Act {
    Act {
        passes,
        usage: Usage::default(),
        reached: vec![0],
    }
}

fn computes(millis: u64) -> Act {
    let mut act = passes(true);
    act.usage.cpu = Duration::from_millis(millis);
    act
}

fn sleeps(millis: u64) -> Act {
    let mut act = passes(true);
    act.usage.asleep = Duration::from_millis(millis);
    act
}

fn hangs() -> Act {
    computes(1 << 40)
}

/// One run, as a script sees it.
#[derive(Clone, Copy)]
struct Cue {
    test: usize,
    /// The site of the mutant that is on.
    mutant: Option<u32>,
    /// How often this test has run with this mutant, or without any, before.
    turn: usize,
    /// Whether other tests may be running.
    in_company: bool,
}

struct Script<F> {
    act: F,
    played: Mutex<Vec<(Cue, Budget)>>,
    /// Only runs on this thread have the machine to themselves.
    caller: std::thread::ThreadId,
}

impl<F: Fn(Cue) -> Act + Sync> Runner for Script<F> {
    fn run(&self, _: usize, test: usize, orders: Orders, budget: &Budget) -> Result<Run, Error> {
        let mutant = match orders {
            Orders::Mutate { site, .. } => Some(site),
            _ => None,
        };
        let mut played = self.played.lock().unwrap();
        assert!(played.len() < 1000, "the trial never ends");
        let same = |(cue, _): &&(Cue, _)| (cue.test, cue.mutant) == (test, mutant);
        let turn = played.iter().filter(same).count();
        let in_company = std::thread::current().id() != self.caller;
        let cue = Cue {
            test,
            mutant,
            turn,
            in_company,
        };
        played.push((cue, *budget));
        let act = (self.act)(cue);
        Ok(Run {
            ending: match act.usage.excess(budget) {
                Some(why) => Ending::Stopped(why),
                None if act.passes => Ending::Passed,
                None => Ending::Failed,
            },
            usage: act.usage,
            output: format!("turn {turn}"),
            reached: act.reached,
        })
    }
}

struct Played {
    /// `caught by t0`, `missed by t0 t1`, ... for each mutant.
    verdicts: Vec<String>,
    unreliable: Vec<(usize, Unreliability)>,
    idle: Vec<usize>,
    runs: Vec<(Cue, Budget)>,
    dearest: Usage,
}

impl Played {
    /// The tests that ran with `mutant`, in order.
    fn tests_of(&self, mutant: Option<u32>) -> Vec<usize> {
        let runs = self.runs.iter().filter(|(cue, _)| cue.mutant == mutant);
        runs.map(|(cue, _)| cue.test).collect()
    }
}

fn play(tests: usize, sites: u32, act: impl Fn(Cue) -> Act + Sync) -> Played {
    play_and_clean(tests, sites, 1, act, &|| ())
}

/// Each site has one mutant, and all are in one function. The fourth is in another package.
fn play_and_clean(
    tests: usize,
    sites: u32,
    jobs: usize,
    act: impl Fn(Cue) -> Act + Sync,
    clean: &dyn Fn(),
) -> Played {
    let test = |number| {
        let mut test = Test::default();
        (test.name, test.lock) = (format!("t{number}"), number);
        test
    };
    let tests = (0..tests).map(test).collect();
    let (suite, played) = (
        Suite {
            tests,
            jobs,
            has_company: jobs > 1,
            turns: Default::default(),
        },
        Mutex::default(),
    );
    let caller = std::thread::current().id();
    let script = Script {
        act,
        played,
        caller,
    };
    let target = |site| Target {
        site,
        arm: 1,
        function: 0,
        doubted: site == DOUBTED,
    };
    let targets: Vec<_> = (0..sites).map(target).collect();
    let packages = ["near", "near", "near", "far"];
    let mut trial = Trial::begin(
        Rules::default(),
        &suite,
        &script,
        &packages[..targets.len()],
    )
    .unwrap();
    let done = AtomicUsize::new(0);
    let mut findings = trial
        .screen_all(&targets, &|count| done.store(count, SeqCst))
        .unwrap();
    assert_eq!(done.into_inner(), targets.len());
    let clean = || {
        clean();
        Ok(())
    };
    trial.decide_all(&targets, &mut findings, &clean).unwrap();
    let verdict = |(target, finding)| {
        let judged = trial.judgement(target, finding);
        let tests = judged
            .killed_by
            .into_iter()
            .chain(judged.reached_by.into_iter().flatten());
        let flaky = judged.flaky_test.map_or("", |_| ", flaky");
        format!(
            "{} by {}{flaky}",
            judged.verdict,
            Vec::from_iter(tests).join(" ")
        )
    };
    let mut unreliable = Vec::from_iter(trial.unreliable.iter().map(|(&test, it)| (test, it.0)));
    unreliable.sort();
    Played {
        verdicts: targets.iter().zip(&findings).map(verdict).collect(),
        unreliable,
        idle: trial.idle_tests(&targets, &findings).unwrap(),
        dearest: trial.dearest(),
        runs: script.played.lock().unwrap().clone(),
    }
}

#[test]
fn a_mutant_meets_only_the_tests_that_reach_it() {
    let played = play(3, 3, |cue| Act {
        reached: [&[0][..], &[0, 1], &[]][cue.test].into(),
        ..passes(cue.mutant != Some(1))
    });
    assert_eq!(
        played.verdicts,
        ["missed by t0 t1", "caught by t1", "missed by "]
    );
    assert_eq!(played.tests_of(Some(0)), [0, 1]);
    assert_eq!(played.tests_of(Some(1)), [1, 1, 1]);
    assert_eq!(played.tests_of(Some(2)), [0_usize; 0]);
    assert_eq!(played.idle, [0, 2]);
}

#[test]
fn quick_tests_go_first_until_a_slower_one_proves_to_be_the_killer() {
    let played = play(3, 2, |cue| Act {
        passes: cue.mutant.is_none() || cue.test != 0,
        reached: vec![0, 1],
        ..computes([6, 4, 900][cue.test])
    });
    assert_eq!(played.tests_of(Some(0))[..2], [1, 0]);
    assert_eq!(played.tests_of(Some(1))[..2], [0, 0]);
    assert_eq!(played.dearest.cpu.as_millis(), 900);
}

#[rstest]
#[case::always(&[0, 1], Unreliability::Fails)]
#[case::first_time(&[0], Unreliability::Flakes)]
#[case::second_time(&[1], Unreliability::Flakes)]
#[case::only_after_its_kill(&[3, 15], Unreliability::Flakes)]
fn a_test_that_fails_without_a_mutant_kills_nothing(
    #[case] failing: &[usize],
    #[case] kind: Unreliability,
) {
    let played = play(2, 1, |cue| {
        passes(cue.test == 1 || cue.mutant.is_none() && !failing.contains(&cue.turn))
    });
    assert_eq!(played.verdicts, ["missed by t1"]);
    assert_eq!((played.unreliable, played.idle), (vec![(0, kind)], vec![1]));
}

#[rstest]
#[case::by_chance(&[0], 2)]
#[case::now_and_then(&[0, 3], 2)]
#[case::twice_in_a_row(&[0, 1], 4)]
fn a_failure_has_to_come_every_time(#[case] failing: &[usize], #[case] controls: usize) {
    let played = play(1, 1, |cue| {
        passes(cue.mutant.is_none() || !failing.contains(&cue.turn))
    });
    assert_eq!(played.verdicts, ["missed by t0, flaky"]);
    assert_eq!(played.tests_of(None).len(), 2 + 12 + controls);
}

#[rstest]
#[case::fails(passes(false))]
#[case::hangs(sleeps(1 << 40))]
fn what_happens_only_beside_other_tests_is_no_kill(#[case] beside_others: Act) {
    let act = |cue: Cue| Act {
        reached: vec![0, 1],
        ..match (cue.mutant, cue.test) {
            (Some(_), 0) if cue.in_company => beside_others.clone(),
            (mutant, test) => passes((mutant, test) != (Some(1), 1)),
        }
    };
    let played = play_and_clean(2, 2, 2, act, &|| ());
    assert_eq!(played.verdicts, ["missed by t0 t1", "caught by t1"]);
}

#[rstest]
#[case::never_alone(usize::MAX, "caught by t0")]
#[case::alone_too(9, "missed by t1")]
fn a_test_that_fails_in_company_is_trusted_if_it_always_passes_alone(
    #[case] bad_turn: usize,
    #[case] verdict: &str,
) {
    let act = |cue: Cue| {
        let is_crowded = cue.in_company && cue.turn < 2;
        passes(cue.test == 1 || cue.mutant.is_none() && !is_crowded && cue.turn != bad_turn)
    };
    assert_eq!(play_and_clean(2, 1, 2, act, &|| ()).verdicts, [verdict]);
}

#[test]
fn a_mess_left_by_one_mutant_kills_no_other() {
    let mess = AtomicBool::new(false);
    let act = |cue: Cue| Act {
        reached: vec![0, 1],
        ..passes(!mess.fetch_or(cue.mutant == Some(0), SeqCst) && cue.mutant != Some(0))
    };
    let played = play_and_clean(1, 2, 1, act, &|| mess.store(false, SeqCst));
    assert_eq!(played.verdicts, ["caught by t0", "missed by t0"]);
    assert_eq!(played.unreliable, []);
}

#[rstest]
#[case::in_the_copy(true)]
#[case::where_only_its_own_test_removes_it(false)]
fn a_mess_left_by_another_test_kills_nothing(#[case] can_be_cleaned: bool) {
    let mess = AtomicBool::new(false);
    let act = |cue: Cue| Act {
        reached: vec![cue.test as u32],
        ..passes(match cue.test {
            // It removes its file only if it passes.
            0 => {
                mess.store(cue.mutant.is_some(), SeqCst);
                cue.mutant.is_none()
            }
            _ => !mess.load(SeqCst),
        })
    };
    let played = play_and_clean(2, 2, 1, act, &|| {
        mess.fetch_and(!can_be_cleaned, SeqCst);
    });
    assert_eq!(played.verdicts, ["caught by t0", "missed by t1"]);
    assert_eq!(played.unreliable, []);
}

#[test]
fn a_hang_is_waited_out_only_if_no_other_test_fails() {
    let played = play(2, 2, |cue| Act {
        reached: vec![0, 1],
        ..match (cue.mutant, cue.test) {
            (Some(_), 0) => hangs(),
            (mutant, _) => passes(mutant != Some(0)),
        }
    });
    assert_eq!(played.verdicts, ["caught by t1", "timeout by t0"]);
    let waits = played.runs.iter().filter(|(cue, budget)| {
        cue.test == 0 && cue.mutant.is_some() && budget.cpu >= Duration::from_secs(1)
    });
    assert_eq!(waits.count(), 1);
}

#[test]
fn a_mutant_that_hangs_every_test_does_not_get_to_try_them_all() {
    let played = play(20, 1, |cue| cue.mutant.map_or(passes(true), |_| hangs()));
    assert_eq!(played.verdicts, ["timeout by t0"]);
    assert_eq!(played.tests_of(Some(0))[..7], [0, 1, 2, 3, 4, 5, 0]);
    assert_eq!(played.idle, [0_usize; 0]);
}

#[test]
fn a_mutant_that_is_merely_slow_survives() {
    let played = play(8, 1, |cue| computes(cue.mutant.map_or(1, |_| 999)));
    assert_eq!(played.verdicts, ["missed by t0 t1 t2 t3 t4 t5 t6 t7"]);
}

#[rstest]
#[case::spinning(computes)]
#[case::waiting_for_a_lock(sleeps)]
fn load_that_begins_after_the_first_runs_makes_no_timeout(#[case] takes: fn(u64) -> Act) {
    let quiet = |cue: Cue| cue.mutant.is_none() && cue.turn < 2;
    let played = play(1, 1, |cue| takes(if quiet(cue) { 1 } else { 30_000 }));
    assert_eq!(played.verdicts, ["missed by t0"]);
}

#[test]
fn noise_in_a_tests_time_earns_a_hang_no_second_wait() {
    let played = play(1, 1, |cue| match cue.mutant {
        Some(_) => hangs(),
        None => computes(100 + 40 * cue.turn as u64),
    });
    assert_eq!(played.tests_of(Some(0)), [0, 0]);
}

#[test]
fn a_test_whose_path_varies_meets_every_mutant_of_that_package_once() {
    let played = play(1, 4, |cue| Act {
        reached: vec![cue.turn as u32],
        ..passes(cue.mutant != Some(2))
    });
    assert_eq!(
        played.verdicts,
        ["missed by t0", "missed by t0", "caught by t0", "missed by "]
    );
    assert_eq!(played.tests_of(Some(1)), [0]);
    assert!(played.tests_of(Some(3)).is_empty());
}

#[test]
fn a_slow_test_of_something_else_runs_once() {
    let played = play(4, 1, |cue| Act {
        reached: Vec::from_iter((cue.test == 2).then_some(0)),
        passes: cue.test != 3,
        ..computes(if cue.test == 0 { 50 } else { 51 })
    });
    assert_eq!(played.tests_of(None), [0, 0, 1, 2, 2, 3, 3]);
}

#[test]
fn a_test_that_has_killed_nothing_first_tries_what_broke_another() {
    let played = play(3, 3, |cue| Act {
        reached: vec![0, 1, 2],
        passes: cue.mutant.is_none_or(|site| cue.test != 0 && site != 2),
        ..computes(cue.test as u64)
    });
    assert!(played.idle.is_empty());
    assert_eq!(played.tests_of(Some(0)), [0, 0, 0, 1]);
    assert_eq!(played.tests_of(Some(2)), [0, 0, 0, 1, 2]);
}
