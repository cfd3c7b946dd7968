//! The trial of one tier's tests, with what it has found out about each mutant so far.

use std::collections::HashMap;

use crate::Error;
use crate::engine::mutator::{Batch, WovenBuild};
use crate::engine::rebuild::Cost;
use crate::engine::trial::{Evidence, Processes, Suite, Target, Trial, Upfront};
use crate::engine::verdicts::Verdicts;
use crate::model::Unreliability;

pub(super) struct TierTrial<'a> {
    batch: Batch<'a>,
    woven: &'a WovenBuild,
    pub suite: &'a Suite,
    trial: Trial<'a>,
    /// By index in the list.
    evidence: HashMap<usize, Evidence>,
}

impl<'a> TierTrial<'a> {
    pub fn begin(
        batch: Batch<'a>,
        woven: &'a WovenBuild,
        suite: &'a Suite,
        upfront: Upfront,
    ) -> Result<Self, Error> {
        let runner = Processes::start(suite, &woven.reach_dir, woven.site_units.len())?;
        Ok(Self {
            batch,
            woven,
            suite,
            trial: Trial::begin(
                batch.rules,
                suite,
                Box::new(runner),
                &woven.site_units,
                upfront,
            )?,
            evidence: HashMap::new(),
        })
    }

    /// Tries each of `targets` against the recorded tests that it has not met, until one fails.
    pub fn screen(&mut self, targets: &[Target], verdicts: &Verdicts) -> Result<(), Error> {
        let earlier = targets
            .iter()
            .map(|it| self.evidence.remove(&it.index))
            .collect();
        let others = self.evidence.len();
        let found =
            (self.trial).screen_all(targets, earlier, &|done| verdicts.advance(others + done))?;
        self.put(targets, found);
        Ok(())
    }

    /// Records more of the tests that were put off, for all the `targets` that there are. Returns
    /// false if there is none.
    pub fn add_slow_tests(
        &mut self,
        targets: &[Target],
        verdicts: &Verdicts,
    ) -> Result<bool, Error> {
        if self.trial.is_complete() {
            return Ok(false);
        }
        verdicts.stage("adding slow tests, since a mutant has survived the others".into());
        // Failed tests may have left files behind, which no test may be blamed for.
        self.batch.clean(&self.woven.files)?;
        self.trial.record_more()?;
        for target in targets {
            if let Some(evidence) = self.evidence.get_mut(&target.index) {
                self.trial.add_new_tests(target, evidence);
            }
        }
        Ok(true)
    }

    /// Whether no test has failed on a screened target, or seems to hang.
    pub fn seems_to_survive(&self, target: &Target) -> bool {
        self.evidence[&target.index].is_clean()
    }

    /// Confirms the kills of screened `targets`, and returns the others.
    pub fn decide(&mut self, targets: &[Target]) -> Result<Vec<Target>, Error> {
        let mut evidence = self.take(targets);
        let clean = || self.batch.clean(&self.woven.files);
        self.trial.decide_all(targets, &mut evidence, &clean)?;
        self.put(targets, evidence);
        let survives = |target: &&Target| !self.evidence[&target.index].is_kill();
        Ok(targets.iter().filter(survives).cloned().collect())
    }

    /// The tests that notice none of the decided `targets`.
    pub fn idle_tests(&mut self, targets: &[Target]) -> Result<Vec<String>, Error> {
        let evidence = self.take(targets);
        let idle = self.trial.idle_tests(targets, &evidence)?;
        self.put(targets, evidence);
        Ok(idle.into_iter().map(|test| self.name(test)).collect())
    }

    /// Records a verdict on each of the decided `targets`, adding to that of an earlier tier.
    pub fn record(&self, targets: &[Target], verdicts: &mut Verdicts) {
        for target in targets {
            let mut judgement = self.trial.judgement(target, &self.evidence[&target.index]);
            if let Some(earlier) = verdicts.judged.remove(&target.index)
                && let Some(reached_by) = &mut judgement.reached_by
            {
                reached_by.splice(..0, earlier.reached_by.unwrap_or_default());
                judgement.flaky_test = earlier.flaky_test.or(judgement.flaky_test);
            }
            verdicts.record(target.index, judgement);
        }
        (verdicts.crowded_tests).extend(self.trial.crowded.iter().map(|&test| self.name(test)));
        for (&test, (kind, output)) in &self.trial.unreliable {
            if *kind == Unreliability::Flakes {
                verdicts.distrust(&self.name(test), *kind, output);
            }
        }
    }

    /// The tests that always fail in the woven tree.
    pub fn failing(&self) -> Vec<String> {
        let unreliable = self.trial.unreliable.iter();
        let failing = unreliable.filter(|(_, (kind, _))| *kind == Unreliability::Fails);
        failing.map(|(&test, _)| self.name(test)).collect()
    }

    /// `None` if a slow test has not been timed, since limits taken from the others would stop it.
    pub fn cost(&self) -> Option<Cost> {
        self.trial.is_complete().then(|| Cost {
            build: self.woven.cost,
            test: self.trial.most_expensive(),
            suite_time: self.trial.suite_time(),
        })
    }

    fn name(&self, test: usize) -> String {
        self.suite.tests[test].name.clone()
    }

    fn take(&mut self, targets: &[Target]) -> Vec<Evidence> {
        let take = |target: &Target| self.evidence.remove(&target.index).expect("it is screened");
        targets.iter().map(take).collect()
    }

    fn put(&mut self, targets: &[Target], evidence: Vec<Evidence>) {
        (self.evidence).extend(targets.iter().map(|it| it.index).zip(evidence));
    }
}
