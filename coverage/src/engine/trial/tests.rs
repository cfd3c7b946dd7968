//! The trial's decisions, on tests whose every run is scripted.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use rstest::rstest;

use super::run::{Activation, Ending, Execution, Runner};
use super::*;
use crate::Error;
use crate::engine::limits::LimitRules;
use crate::model::Unreliability;
use crate::process::{Budget, Usage};

/// The site whose mutant survived the last mutation run.
const DOUBTED: u32 = 3;

/// The only site whose hangs can be probed.
const PROBED: u32 = 2;

/// What a scripted run would do if nothing stopped it.
#[derive(Clone)]
struct Behaviour {
    passes: bool,
    usage: Usage,
    reached: Vec<u32>,
    /// Whether the test can be run at all.
    starts: bool,
}

fn passes(passes: bool) -> Behaviour {
    Behaviour {
        passes,
        usage: Usage::default(),
        reached: vec![0],
        starts: true,
    }
}

fn computes(millis: u64) -> Behaviour {
    let mut behaviour = passes(true);
    behaviour.usage.cpu = Duration::from_millis(millis);
    behaviour
}

fn sleeps(millis: u64) -> Behaviour {
    let mut behaviour = passes(true);
    behaviour.usage.asleep = Duration::from_millis(millis);
    behaviour
}

fn hangs() -> Behaviour {
    computes(1 << 40)
}

/// One run, as a script sees it.
#[derive(Clone, Copy)]
struct Call {
    test: usize,
    /// The site of the mutant that is on.
    mutant: Option<u32>,
    /// How often this test has run with this mutant, or without any, before.
    turn: usize,
    /// Whether other tests may be running.
    concurrently: bool,
}

struct Script<F> {
    behaviour: F,
    observed: Mutex<Vec<(Call, Budget)>>,
    /// Only runs on this thread have the machine to themselves.
    caller: std::thread::ThreadId,
}

impl<F: Fn(Call) -> Behaviour + Sync> Runner for &Script<F> {
    fn run(
        &self,
        _: usize,
        test: usize,
        activation: Activation,
        budget: &Budget,
    ) -> Result<Execution, Error> {
        let mutant = match activation {
            Activation::Mutate { site, .. } => Some(site),
            _ => None,
        };
        let mut observed = self.observed.lock().unwrap();
        assert!(observed.len() < 1000, "the trial never ends");
        let same = |(call, _): &&(Call, _)| (call.test, call.mutant) == (test, mutant);
        let turn = observed.iter().filter(same).count();
        let concurrently = std::thread::current().id() != self.caller;
        let call = Call {
            test,
            mutant,
            turn,
            concurrently,
        };
        observed.push((call, *budget));
        let behaviour = (self.behaviour)(call);
        if !behaviour.starts {
            return Err(Error::cannot_run("it does not start"));
        }
        Ok(Execution {
            ending: match behaviour.usage.excess(budget) {
                Some(why) => Ending::Stopped(why),
                None if behaviour.passes => Ending::Passed,
                None => Ending::Failed,
            },
            usage: behaviour.usage,
            output: format!("turn {turn}"),
            reached: behaviour.reached,
        })
    }

    /// Only a test that [`hangs`] is endless.
    fn probe(
        &self,
        test: usize,
        activation: Activation,
        budget: &Budget,
        _: Duration,
    ) -> Result<Option<(Ending, bool)>, Error> {
        if !matches!(activation, Activation::Mutate { site: PROBED, .. }) {
            return Ok(None);
        }
        let run = self.run(0, test, activation, budget)?;
        Ok(Some((run.ending, run.usage == hangs().usage)))
    }
}

struct Observed {
    /// `caught by t0`, `missed by t0 t1`, ... for each mutant.
    verdicts: Vec<String>,
    unreliable: Vec<(usize, Unreliability)>,
    idle: Vec<usize>,
    runs: Vec<(Call, Budget)>,
    most_expensive: Usage,
}

impl Observed {
    /// The tests that ran with `mutant`, in order.
    fn tests_of(&self, mutant: Option<u32>) -> Vec<usize> {
        let runs = self.runs.iter().filter(|(call, _)| call.mutant == mutant);
        runs.map(|(call, _)| call.test).collect()
    }
}

fn run_trial(tests: usize, sites: u32, behaviour: impl Fn(Call) -> Behaviour + Sync) -> Observed {
    run_trial_with(tests, sites, 1, behaviour, &|| ())
}

fn run_trial_with(
    tests: usize,
    sites: u32,
    jobs: usize,
    behaviour: impl Fn(Call) -> Behaviour + Sync,
    clean: &dyn Fn(),
) -> Observed {
    try_trial(tests, sites, jobs, behaviour, clean).unwrap()
}

/// Each site has one mutant, and all are in one function. The fourth is in another package.
fn try_trial(
    tests: usize,
    sites: u32,
    jobs: usize,
    behaviour: impl Fn(Call) -> Behaviour + Sync,
    clean: &dyn Fn(),
) -> Result<Observed, Error> {
    let test = |lock| TestCommand {
        name: format!("t{lock}"),
        lock,
        ..TestCommand::default()
    };
    let suite = Suite {
        tests: (0..tests).map(test).collect(),
        jobs,
        is_concurrent: jobs > 1,
        ..Suite::default()
    };
    let observed = Mutex::default();
    let caller = std::thread::current().id();
    let script = Script {
        behaviour,
        observed,
        caller,
    };
    let target = |site| Target {
        index: site as usize,
        site,
        arm: 1,
        function: 0,
        doubted: site == DOUBTED,
        last_killer: None,
    };
    let targets: Vec<_> = (0..sites).map(target).collect();
    let packages = ["near", "near", "near", "far"].map(String::from);
    let (rules, units) = (LimitRules::default(), &packages[..targets.len()]);
    let mut trial = Trial::begin(rules, &suite, Box::new(&script), units, Upfront::All)?;
    let done = Cell::new(0);
    let none = targets.iter().map(|_| None).collect();
    let mut all = trial.screen_all(&targets, none, &|it| done.set(it))?;
    assert_eq!(done.get(), targets.len());
    let clean = || {
        clean();
        Ok(())
    };
    trial.decide_all(&targets, &mut all, &clean)?;
    let verdict = |(target, evidence)| {
        let judged = trial.judgement(target, evidence);
        let mut tests = judged.reached_by.unwrap_or_default();
        tests.extend(judged.killed_by);
        let flaky = judged.flaky_test.map_or("", |_| ", flaky");
        format!("{} by {}{flaky}", judged.verdict, tests.join(" "))
    };
    let mut unreliable = Vec::from_iter(trial.unreliable.iter().map(|(&test, it)| (test, it.0)));
    unreliable.sort();
    Ok(Observed {
        verdicts: targets.iter().zip(&all).map(verdict).collect(),
        unreliable,
        idle: trial.idle_tests(&targets, &all)?,
        most_expensive: trial.most_expensive(),
        runs: script.observed.lock().unwrap().clone(),
    })
}

#[test]
fn a_mutant_meets_only_the_tests_that_reach_it() {
    let observed = run_trial(3, 3, |call| Behaviour {
        reached: [&[0][..], &[0, 1], &[]][call.test].into(),
        ..passes(call.mutant != Some(1))
    });
    assert_eq!(
        observed.verdicts,
        ["missed by t0 t1", "caught by t1", "missed by "]
    );
    assert_eq!(observed.tests_of(Some(0)), [0, 1]);
    assert_eq!(observed.tests_of(Some(1)), [1, 1, 1]);
    assert_eq!(observed.tests_of(Some(2)), [0_usize; 0]);
    assert_eq!(observed.idle, [0, 2]);
}

#[test]
fn quick_tests_go_first_until_a_slower_one_proves_to_be_the_killer() {
    let observed = run_trial(3, 2, |call| Behaviour {
        passes: call.mutant.is_none() || call.test != 0,
        reached: vec![0, 1],
        ..computes([6, 4, 900][call.test])
    });
    assert_eq!(observed.tests_of(Some(0))[..2], [1, 0]);
    assert_eq!(observed.tests_of(Some(1))[..2], [0, 0]);
    assert_eq!(observed.most_expensive.cpu.as_millis(), 900);
}

#[test]
fn a_quick_test_is_worth_a_try_before_a_likelier_one_whose_kill_costs_more() {
    let observed = run_trial(2, 2, |call| Behaviour {
        passes: call.mutant.is_none(),
        reached: [&[0, 1][..], &[1]][call.test].into(),
        ..computes([10, 5][call.test])
    });
    assert_eq!(observed.verdicts, ["caught by t0", "caught by t1"]);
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
    let observed = run_trial(2, 1, |call| {
        passes(call.test == 1 || call.mutant.is_none() && !failing.contains(&call.turn))
    });
    assert_eq!(observed.verdicts, ["missed by t1"]);
    assert_eq!(observed.unreliable, [(0, kind)]);
    assert_eq!(observed.idle, [1]);
}

#[rstest]
#[case::by_chance(&[0], 2)]
#[case::now_and_then(&[0, 3], 2)]
#[case::twice_in_a_row(&[0, 1], 4)]
fn a_failure_has_to_come_every_time(#[case] failing: &[usize], #[case] controls: usize) {
    let observed = run_trial(1, 1, |call| {
        passes(call.mutant.is_none() || !failing.contains(&call.turn))
    });
    assert_eq!(observed.verdicts, ["missed by t0, flaky"]);
    assert_eq!(observed.tests_of(None).len(), 2 + 12 + controls);
}

#[rstest]
#[case::at_last(14, "caught by t0")]
#[case::one_too_few(13, "missed by t0, flaky")]
fn a_mutant_that_survived_before_needs_twelve_failures_alone(
    #[case] failures: usize,
    #[case] verdict: &str,
) {
    let observed = run_trial(1, DOUBTED + 1, |call| Behaviour {
        reached: vec![DOUBTED],
        ..passes(call.mutant.is_none() || call.turn >= failures)
    });
    assert_eq!(observed.verdicts[DOUBTED as usize], verdict);
}

#[test]
fn a_test_that_proves_to_be_flaky_leaves_its_earlier_kills_to_the_others() {
    let observed = run_trial(2, 2, |call| Behaviour {
        reached: vec![0, 1],
        passes: match (call.test, call.mutant) {
            (_, Some(0)) => false,
            (0, Some(_)) => call.turn > 0,
            (0, None) => call.turn != 10,
            _ => true,
        },
        ..computes(1 + call.test as u64)
    });
    assert_eq!(observed.verdicts, ["caught by t1", "missed by t1"]);
    assert_eq!(observed.unreliable, [(0, Unreliability::Flakes)]);
}

#[test]
fn a_run_that_cannot_be_started_is_never_taken_for_a_result() {
    let attempt = |broken: usize| {
        let runs = AtomicUsize::new(0);
        let behaviour = |call: Call| Behaviour {
            reached: vec![0, 1, 2, 3],
            starts: runs.fetch_add(1, SeqCst) != broken,
            ..match call.mutant {
                Some(0) => passes(call.turn > 0),
                Some(1) => computes(5000),
                Some(2) => Behaviour {
                    passes: false,
                    ..computes(500)
                },
                mutant => passes(mutant.is_none()),
            }
        };
        try_trial(1, 4, 1, behaviour, &|| ())
    };
    let whole = attempt(usize::MAX).unwrap();
    let verdicts = [
        "missed by t0, flaky",
        "timeout by t0",
        "caught by t0",
        "caught by t0",
    ];
    assert_eq!(whole.verdicts, verdicts);
    for broken in 0..whole.runs.len() {
        assert!(attempt(broken).is_err(), "run {broken}");
    }
}

#[rstest]
#[case::fails(passes(false))]
#[case::hangs(sleeps(1 << 40))]
fn what_happens_only_beside_other_tests_is_no_kill(#[case] beside_others: Behaviour) {
    let behaviour = |call: Call| Behaviour {
        reached: vec![0, 1],
        ..match (call.mutant, call.test) {
            (Some(_), 0) if call.concurrently => beside_others.clone(),
            (mutant, test) => passes((mutant, test) != (Some(1), 1)),
        }
    };
    let observed = run_trial_with(2, 2, 2, behaviour, &|| ());
    assert_eq!(observed.verdicts, ["missed by t0 t1", "caught by t1"]);
}

#[rstest]
#[case::never_alone(usize::MAX, "caught by t0")]
#[case::alone_too(9, "missed by t1")]
fn a_test_that_fails_concurrently_is_trusted_if_it_always_passes_alone(
    #[case] bad_turn: usize,
    #[case] verdict: &str,
) {
    let behaviour = |call: Call| {
        let is_crowded = call.concurrently && call.turn < 2;
        passes(call.test == 1 || call.mutant.is_none() && !is_crowded && call.turn != bad_turn)
    };
    assert_eq!(
        run_trial_with(2, 1, 2, behaviour, &|| ()).verdicts,
        [verdict]
    );
}

#[test]
fn a_file_left_by_one_mutant_kills_no_other() {
    let leftover = AtomicBool::new(false);
    let behaviour = |call: Call| Behaviour {
        reached: vec![0, 1],
        ..passes(!leftover.fetch_or(call.mutant == Some(0), SeqCst) && call.mutant != Some(0))
    };
    let observed = run_trial_with(1, 2, 1, behaviour, &|| leftover.store(false, SeqCst));
    assert_eq!(observed.verdicts, ["caught by t0", "missed by t0"]);
    assert_eq!(observed.unreliable, []);
}

#[rstest]
#[case::in_the_copy(true)]
#[case::where_only_its_own_test_removes_it(false)]
fn a_file_left_by_another_test_kills_nothing(#[case] can_be_cleaned: bool) {
    let leftover = AtomicBool::new(false);
    let behaviour = |call: Call| Behaviour {
        reached: vec![call.test as u32],
        ..passes(match call.test {
            // It removes its file only if it passes.
            0 => {
                leftover.store(call.mutant.is_some(), SeqCst);
                call.mutant.is_none()
            }
            _ => !leftover.load(SeqCst),
        })
    };
    let observed = run_trial_with(2, 2, 1, behaviour, &|| {
        leftover.fetch_and(!can_be_cleaned, SeqCst);
    });
    assert_eq!(observed.verdicts, ["caught by t0", "missed by t1"]);
    assert_eq!(observed.unreliable, []);
}

#[test]
fn a_hang_is_waited_out_only_if_no_other_test_fails() {
    let observed = run_trial(2, 2, |call| Behaviour {
        reached: vec![0, 1],
        ..match (call.mutant, call.test) {
            (Some(_), 0) => hangs(),
            (mutant, _) => passes(mutant != Some(0)),
        }
    });
    assert_eq!(observed.verdicts, ["caught by t1", "timeout by t0"]);
    let waits = observed.runs.iter().filter(|(call, budget)| {
        call.test == 0 && call.mutant.is_some() && budget.cpu >= Duration::from_secs(1)
    });
    assert_eq!(waits.count(), 1);
}

#[test]
fn a_mutant_that_hangs_every_test_does_not_get_to_try_them_all() {
    let observed = run_trial(20, 1, |call| call.mutant.map_or(passes(true), |_| hangs()));
    assert_eq!(observed.verdicts, ["timeout by t0"]);
    assert_eq!(observed.tests_of(Some(0))[..7], [0, 1, 2, 3, 4, 5, 0]);
    assert_eq!(observed.idle, [0_usize; 0]);
}

/// One test, which reaches only the site that is probed.
fn run_probed(behaviour: impl Fn(Call) -> Behaviour + Sync, clean: &dyn Fn()) -> Observed {
    let behaviour = |call| Behaviour {
        reached: vec![PROBED],
        ..behaviour(call)
    };
    run_trial_with(1, PROBED + 1, 1, behaviour, clean)
}

#[rstest]
#[case::proved(hangs(), "timeout by t0", 0)]
#[case::not_proved(computes(5000), "timeout by t0", 1)]
#[case::merely_slow(computes(999), "missed by t0", 1)]
fn a_hang_is_waited_out_unless_it_is_proved_alone(
    #[case] mutated: Behaviour,
    #[case] verdict: &str,
    #[case] waits: usize,
) {
    let observed = run_probed(
        |call| call.mutant.map_or(passes(true), |_| mutated.clone()),
        &|| (),
    );
    assert_eq!(observed.verdicts[PROBED as usize], verdict);
    let runs = observed.runs.iter().filter(|it| it.0.mutant.is_some());
    let alone = Vec::from_iter(runs.filter(|it| !it.0.concurrently));
    let long = alone.iter().filter(|it| it.1.cpu >= Duration::from_secs(1));
    assert_eq!((alone.len(), long.count()), (1 + waits, waits));
}

#[test]
fn what_a_probed_run_leaves_behind_hangs_no_other() {
    let leftover = AtomicBool::new(false);
    let behaviour = |call: Call| match (leftover.load(SeqCst), call.mutant) {
        (true, None) => passes(false),
        (true, Some(_)) => hangs(),
        (false, None) => passes(true),
        // The two short runs are stopped before they can tidy up.
        (false, Some(_)) => {
            leftover.store(call.turn < 2, SeqCst);
            computes(500)
        }
    };
    let observed = run_probed(behaviour, &|| leftover.store(false, SeqCst));
    assert_eq!(observed.verdicts[PROBED as usize], "missed by t0");
}

#[test]
fn a_mutant_that_is_merely_slow_survives() {
    let observed = run_trial(8, 1, |call| computes(call.mutant.map_or(1, |_| 999)));
    assert_eq!(observed.verdicts, ["missed by t0 t1 t2 t3 t4 t5 t6 t7"]);
}

#[rstest]
#[case::spinning(computes)]
#[case::waiting_for_a_lock(sleeps)]
fn load_that_begins_after_the_first_runs_makes_no_timeout(
    #[case] takes: fn(u64) -> Behaviour,
    #[values(2, 3)] quiet_runs: usize,
) {
    let quiet = |call: Call| call.mutant.is_none() && call.turn < quiet_runs;
    let observed = run_trial(1, 1, |call| takes(if quiet(call) { 1 } else { 30_000 }));
    assert_eq!(observed.verdicts, ["missed by t0"]);
}

#[test]
fn noise_in_a_tests_time_earns_a_hang_no_second_wait() {
    let observed = run_trial(1, 1, |call| match call.mutant {
        Some(_) => hangs(),
        None => computes(100 + 40 * call.turn as u64),
    });
    assert_eq!(observed.tests_of(Some(0)), [0, 0]);
}

#[test]
fn a_test_whose_path_varies_meets_every_mutant_of_that_package_once() {
    let observed = run_trial(1, 4, |call| Behaviour {
        reached: vec![call.turn as u32],
        ..passes(call.mutant != Some(2))
    });
    assert_eq!(
        observed.verdicts,
        ["missed by t0", "missed by t0", "caught by t0", "missed by "]
    );
    assert_eq!(observed.tests_of(Some(1)), [0]);
    assert!(observed.tests_of(Some(3)).is_empty());
}

#[test]
fn a_slow_test_of_something_else_runs_once() {
    let observed = run_trial(4, 1, |call| Behaviour {
        reached: Vec::from_iter((call.test == 2).then_some(0)),
        passes: call.test != 3,
        ..computes(if call.test == 0 { 50 } else { 51 })
    });
    assert_eq!(observed.tests_of(None), [0, 0, 1, 2, 2, 3, 3]);
}

#[test]
fn a_test_that_has_killed_nothing_first_tries_what_broke_another() {
    let observed = run_trial(3, 3, |call| Behaviour {
        reached: vec![0, 1, 2],
        passes: call.mutant.is_none_or(|site| call.test != 0 && site != 2),
        ..computes(call.test as u64)
    });
    assert!(observed.idle.is_empty());
    assert_eq!(observed.tests_of(Some(0)), [0, 0, 0, 1]);
    assert_eq!(observed.tests_of(Some(2)), [0, 0, 0, 1, 2]);
}
