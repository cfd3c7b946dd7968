//! Tries woven mutants against the main tests, and their survivors against the extra ones.

use std::cell::OnceCell;

use super::tier::TierTrial;
use crate::Error;
use crate::engine::mutator::{Batch, Fate, WovenBuild};
use crate::engine::rebuild::Cost;
use crate::engine::trial::{Suite, Target, Upfront};
use crate::engine::verdicts::Verdicts;
use crate::words::count;

/// In a run that stops at a survivor, how many mutants each worker screens between two looks.
const WAVE: usize = 16;

#[derive(Default)]
pub(super) struct Tried {
    pub cost: Option<Cost>,
    /// The tests that always fail in the woven tree.
    pub failing: Vec<String>,
    /// Whether the extra tests were needed, and can't be run woven.
    pub lacks_extra_tests: bool,
}

/// Records a verdict on each target, or only on survivors if one of them ends the run.
pub(super) fn try_mutants(
    batch: Batch,
    woven: &WovenBuild,
    mut targets: Vec<Target>,
    verdicts: &mut Verdicts,
) -> Result<Tried, Error> {
    if targets.is_empty() {
        return Ok(Tried::default());
    }
    announce(&woven.suite, &targets, verdicts);
    let extra_suite = OnceCell::new();
    let killers = targets
        .iter()
        .filter_map(|it| it.last_killer.as_deref())
        .collect();
    // The rebuild engine's limits and a multiplier rest on the times of all tests.
    let needs_all = woven
        .fates
        .iter()
        .any(|it| matches!(it.1, Fate::Rebuild(_)))
        || batch.rules.multiplier.is_some()
        || verdicts.idle_tests.is_some()
        || (verdicts.judged.iter()).any(|(&index, it)| verdicts.is_true_survivor(index, it));
    let upfront = match needs_all {
        true => Upfront::All,
        false => Upfront::Only(&killers),
    };
    let mut trials = Trials {
        batch,
        woven,
        main: TierTrial::begin(batch, woven, &woven.suite, upfront)?,
        extra_suite: &extra_suite,
        extra: None,
    };
    let first_survivors = trials.first_survivors(&targets, verdicts)?;
    let is_whole = first_survivors.is_none();
    targets = first_survivors.unwrap_or(targets);

    trials.main.screen(&targets, verdicts)?;
    verdicts.stage("confirming each kill, with one test running at a time".into());
    let mut survivors = trials.main.decide(&targets)?;
    while survivors
        .iter()
        .any(|it| !verdicts.proven.contains(&it.index))
        && trials.main.add_slow_tests(&targets, verdicts)?
    {
        trials.main.screen(&survivors, verdicts)?;
        // All of them, since a killer may only now have proved unreliable.
        survivors = trials.main.decide(&targets)?;
    }
    trials.main.record(&targets, verdicts);
    // Extra tests meet only the survivors, so one that notices none may still be of use.
    if is_whole && let Some(idle) = &mut verdicts.idle_tests {
        idle.extend(trials.main.idle_tests(&targets)?);
    }
    if !survivors.is_empty()
        && let Some(extra) = trials.extra(verdicts)?
    {
        announce(extra.suite, &survivors, verdicts);
        extra.screen(&survivors, verdicts)?;
        extra.decide(&survivors)?;
        extra.record(&survivors, verdicts);
    }
    Ok(trials.tried())
}

fn announce(suite: &Suite, targets: &[Target], verdicts: &Verdicts) {
    let tests = count(suite.tests.len(), "test");
    let mutants = count(targets.len(), "mutant");
    verdicts.stage(format!("running {tests} against {mutants}"));
}

struct Trials<'a> {
    batch: Batch<'a>,
    woven: &'a WovenBuild,
    main: TierTrial<'a>,
    /// Built when a survivor first needs it. It holds `None` if the tests can't be run woven.
    extra_suite: &'a OnceCell<Option<Suite>>,
    extra: Option<TierTrial<'a>>,
}

impl<'a> Trials<'a> {
    fn extra(&mut self, verdicts: &Verdicts) -> Result<Option<&mut TierTrial<'a>>, Error> {
        if self.extra_suite.get().is_none()
            && let Some(name) = self.batch.builder.extra_tests()
        {
            verdicts.stage(format!("compiling the {name}"));
            let built = self.batch.builder.woven_extra_tests()?;
            let suite = self.extra_suite.get_or_init(|| built).as_ref();
            if let Some(suite) = suite.filter(|it| !it.tests.is_empty()) {
                self.extra = Some(TierTrial::begin(
                    self.batch,
                    self.woven,
                    suite,
                    Upfront::All,
                )?);
            }
        }
        Ok(self.extra.as_mut())
    }

    fn tried(&self) -> Tried {
        let tiers = self.extra.iter().chain([&self.main]);
        Tried {
            cost: self.main.cost(),
            failing: tiers.flat_map(TierTrial::failing).collect(),
            lacks_extra_tests: matches!(self.extra_suite.get(), Some(None)),
        }
    }

    /// Whether a survivor of the woven tests is one for good, and needs no build of its own.
    fn is_undisturbed(&mut self, verdicts: &Verdicts) -> Result<bool, Error> {
        self.extra(verdicts)?;
        let tried = self.tried();
        Ok(tried.failing.is_empty() && !tried.lacks_extra_tests)
    }

    /// Screens until a survivor ends the run, and returns the targets that are known to survive
    /// by then. `None` if the run has to go on.
    fn first_survivors(
        &mut self,
        all: &[Target],
        verdicts: &Verdicts,
    ) -> Result<Option<Vec<Target>>, Error> {
        // A denied lint may yet make a survivor unviable.
        let suspects = &self.woven.lint_suspects;
        let is_final =
            |index: &usize| !suspects.contains(index) && !self.woven.partly_hidden.contains(index);
        // Weaving alone finds some survivors, such as those in a file that no test builds.
        if verdicts.ending_the_run().any(|index| is_final(&index)) {
            return Ok(self.is_undisturbed(verdicts)?.then(Vec::new));
        }
        let mut targets = all.to_vec();
        targets.retain(|it| verdicts.stops_at.contains(&it.index) && is_final(&it.index));
        // A mutant that has been killed before is the least likely to survive.
        targets.sort_by_key(|it| (!it.doubted, it.last_killer.is_some()));
        for wave in targets.chunks(WAVE * self.woven.suite.jobs) {
            self.main.screen(wave, verdicts)?;
            let mut survivors = wave.to_vec();
            survivors.retain(|target| self.main.seems_to_survive(target));
            while !survivors.is_empty() && self.main.add_slow_tests(all, verdicts)? {
                self.main.screen(&survivors, verdicts)?;
                survivors.retain(|target| self.main.seems_to_survive(target));
            }
            if survivors.is_empty() {
                continue;
            }
            if !self.is_undisturbed(verdicts)? {
                break;
            }
            if let Some(extra) = &mut self.extra {
                extra.screen(&survivors, verdicts)?;
                survivors.retain(|target| extra.seems_to_survive(target));
            }
            if !survivors.is_empty() {
                return Ok(Some(survivors));
            }
        }
        Ok(None)
    }
}
