//! Turns the way in which each case ended into results and findings.

use std::time::Duration;

use ginproof_harness::process::Exit;
use ginproof_harness::ranks::{Cause, JobFailure, RankSnapshot};
use ginproof_harness::{CaseResult, CaseStatus, Finding, Replay, Report, Severity};

use super::cases::RuleCase;
use super::error::{CaseError, Rule};
use super::options::Options;
use crate::rma::PluginInfo;

/// How many of the other cases that show a finding are named.
const CASES_SHOWN: usize = 3;

pub struct Reporter<'a> {
    options: &'a Options,
    /// `None` if loading it crashed.
    plugin: Option<PluginInfo>,
    cases: Vec<CaseResult>,
    groups: Vec<Group>,
    /// Whether the plugin has failed to start, so that no other case can run.
    pub is_unusable: bool,
    /// Whether a case has failed for lack of time. The plugin can then no longer pass.
    pub has_timed_out: bool,
}

/// A finding, and the cases that show it.
struct Group {
    finding: Finding,
    /// What a later case must share with it to be counted here. With `None`, none is.
    key: Option<String>,
    /// Whether it fails without `--strict`.
    fails: bool,
    cases: Vec<&'static str>,
}

impl<'a> Reporter<'a> {
    pub fn new(options: &'a Options, plugin: Option<PluginInfo>) -> Self {
        Self {
            options,
            plugin,
            cases: Vec::new(),
            groups: Vec::new(),
            is_unusable: false,
            has_timed_out: false,
        }
    }

    pub fn add(&mut self, case: &RuleCase, status: CaseStatus, reason: Option<&str>) {
        let result = CaseResult::new("plugin", case.name, status).with("rule", case.rule.id());
        self.cases.push_mut(result).reason = reason.map(Into::into);
    }

    pub fn add_failure(&mut self, case: &RuleCase, failure: Failure, timeout: Duration) {
        let failure = blame_a_stuck_rank(failure, timeout);
        let (rule, fails, key) = match &failure.cause {
            Cause::Failed(CaseError::NotRun(why)) => {
                return self.add(case, CaseStatus::NotRun, Some(why));
            }
            Cause::Failed(CaseError::Blocked(why)) => {
                return self.add(case, CaseStatus::Blocked, Some(why));
            }
            Cause::Process(lost) if self.plugin.is_some() => {
                let call = failure.snapshot().and_then(|it| it.call.as_ref());
                let key = call.map(|call| format!("{lost} in {}", call.name));
                (case.rule, !case.gives_bad_input, key)
            }
            // The process died as it loaded the library, before any case.
            Cause::Process(_) | Cause::Failed(CaseError::DidNotStart(_)) => {
                self.is_unusable = true;
                (Rule::Documented(1), true, None)
            }
            Cause::Failed(CaseError::Broken(rule, _)) => (*rule, rule.fails(), None),
            Cause::Failed(CaseError::TimedOut(rule, _)) => (*rule, true, None),
            // A documented rule that could not be checked has not been kept.
            Cause::Failed(CaseError::Refused(rule, text)) => {
                let rule = rule.unwrap_or(case.rule);
                (rule, rule.fails() || case.rule.fails(), Some(text.clone()))
            }
        };
        let timed_out = matches!(failure.cause, Cause::Failed(CaseError::TimedOut(..)));
        self.has_timed_out |= fails && (timed_out || failure.is_hang());
        match fails {
            true => self.add(case, CaseStatus::Failed, None),
            false => self.add(case, CaseStatus::Warned, None),
        }

        let is_same = |old: &&mut Group| key.is_some() && old.key == key && old.fails >= fails;
        if let Some(group) = self.groups.iter_mut().find(is_same) {
            return group.cases.push(case.name);
        }
        let mut finding = Finding::new(rule.id(), failure.to_string(), self.replay(case.name));
        if !fails && !self.options.strict {
            finding.severity = Severity::Warning;
        }
        self.groups.push(Group {
            finding: finding.at(case.name).with_output(failure.output()),
            key,
            fails,
            cases: vec![case.name],
        });
    }

    pub fn finish(mut self, ranks: u32) -> Report {
        for Group { finding, cases, .. } in &mut self.groups {
            let named = cases[1..].iter().take(CASES_SHOWN);
            let (detail, unnamed) = (&mut finding.detail, cases.len() - 1 - named.len());
            detail.extend(named.map(|case| format!("also at: {case}")));
            detail.extend((unnamed > 0).then(|| format!("and at {unnamed} more")));
            for case in self
                .cases
                .iter_mut()
                .filter(|it| cases.contains(&&*it.name))
            {
                case.finding = Some(finding.clone());
            }
        }
        let count = |status| CaseResult::count(&self.cases, status);
        let [passed, warned, failed] =
            [CaseStatus::Passed, CaseStatus::Warned, CaseStatus::Failed].map(count);
        let not_run = count(CaseStatus::NotRun) + count(CaseStatus::Blocked);
        let summary =
            format!("{passed} passed, {warned} warned, {failed} failed, {not_run} not run");

        let nothing_ran = not_run == self.cases.len();
        let is_obstacle = |case: &&CaseResult| nothing_ran || case.status == CaseStatus::Blocked;
        let obstacle = self.cases.iter().find(is_obstacle);
        let obstacle = obstacle.filter(|_| !self.groups.iter().any(|it| it.finding.fails()));
        let obstacle = obstacle.map(|case| case.as_obstacle(self.replay(&case.name)));
        Report::new(self.body(ranks))
            .with_findings(self.groups.into_iter().map(|group| group.finding))
            .blocked_by(obstacle)
            .with_summary(summary)
            .with("plugin", self.plugin)
            .with("ranks", ranks)
            .with_cases(self.cases)
    }

    fn body(&self, ranks: u32) -> String {
        let (mut text, cases) = (String::new(), self.cases.len());
        if let Some(PluginInfo { name, version, .. }) = &self.plugin {
            text = format!("{name}: RMA v{version}, ranks: {ranks}, cases: {cases}\n");
        }
        for case in self.cases.iter().filter(|_| self.options.verbose) {
            let rule = case.fields["rule"].as_str().unwrap_or_default();
            text += &format!("{:<7} {rule:<5} {}\n", case.status.label(), case.name);
        }
        text + &CaseResult::not_run_lines(&self.cases)
    }

    fn replay(&self, case: &str) -> Replay {
        self.options.replay.clone().flag("--case", case)
    }
}

pub type Failure = JobFailure<CaseError>;

/// A rank that gave up waiting may have been waiting for one that is stuck in a call.
fn blame_a_stuck_rank(mut failure: Failure, timeout: Duration) -> Failure {
    let is_stuck = |rank: &RankSnapshot| rank.call.iter().any(|call| call.age > timeout / 4);
    if let Cause::Failed(CaseError::TimedOut(..)) = failure.cause
        && let Some(rank) = failure.snapshots.iter().position(is_stuck)
    {
        (failure.rank, failure.cause) = (rank as u32, Cause::Process(Exit::Hung.into()));
    }
    failure
}
