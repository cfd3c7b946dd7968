//! Turns the way in which each case ended into results and findings.

use std::time::Duration;

use ginproof_harness::ranks::Cause;
use ginproof_harness::{CaseResult, CaseStatus, Finding, Replay, Report, Severity};

use super::cases::{Role, RuleCase};
use super::error::{CaseError, Rule};
use super::options::Options;
use super::random::Counterexample;
use super::usage::Resource;
use super::verdict::{Failure, Sign, Verdict, blame_a_stuck_rank};
use crate::rma::PluginInfo;

const UNLOADING: Rule = Rule::Inferred(34);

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
    verdict: Verdict,
    /// The first, and then the others.
    cases: Vec<RuleCase>,
    /// A line for each of the others.
    also: Vec<String>,
}

impl Group {
    /// Whether its cause is the likely cause of what `case` has shown too.
    fn explains(&self, case: &RuleCase, verdict: &Verdict) -> bool {
        let (old, new) = (&self.verdict, verdict);
        // Every case builds on the basic one, and a mixed one does what the others do.
        let is_related = self.cases[0].role == Role::Basic || case.role == Role::Mixed;
        let is_same_data = is_related && old.sign.is_about_data() && new.sign.is_about_data();
        // A thread that was left behind crashes once its code is unloaded.
        let is_stranded = old.sign == Sign::Leak(Resource::Threads) && case.rule == UNLOADING;
        old.fails >= new.fails && (old.sign == new.sign || old.fails && is_same_data || is_stranded)
    }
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

    pub fn has_failed(&self) -> bool {
        self.groups.iter().any(|group| group.finding.fails())
    }

    /// Whether an earlier finding accounts for `failure`.
    pub fn can_explain(&self, case: &RuleCase, failure: &Failure) -> bool {
        let verdict = Verdict::of(failure, case.rule);
        verdict.is_some_and(|it| self.groups.iter().any(|group| group.explains(case, &it)))
    }

    pub fn add_failure(&mut self, case: &RuleCase, failure: Failure, timeout: Duration) {
        self.add_finding(case, failure, timeout, self.replay(case.name), Vec::new());
    }

    pub fn add_counterexample(
        &mut self,
        case: &RuleCase,
        found: Counterexample,
        timeout: Duration,
    ) {
        let (replay, steps) = (found.replay(self.replay(case.name)), found.describe());
        self.add_finding(case, found.failure, timeout, replay, steps);
        let result = self.cases.pop().expect("it was just added");
        self.cases
            .push(result.with("failed_rounds", found.failed_rounds));
    }

    fn add_finding(
        &mut self,
        case: &RuleCase,
        failure: Failure,
        timeout: Duration,
        replay: Replay,
        detail: Vec<String>,
    ) {
        let failure = blame_a_stuck_rank(failure, timeout);
        let Some(mut verdict) = Verdict::of(&failure, case.rule) else {
            return match failure.cause {
                Cause::Failed(CaseError::NotRun(why)) => {
                    self.add(case, CaseStatus::NotRun, Some(&why))
                }
                Cause::Failed(why) => self.add(case, CaseStatus::Blocked, Some(&why.to_string())),
                Cause::Process(_) => unreachable!("a lost process has a verdict"),
            };
        };
        match &failure.cause {
            Cause::Process(_) if self.plugin.is_some() => {
                verdict.fails = case.role != Role::BadInput
            }
            // The process died as it loaded the library, before any case.
            Cause::Process(_) | Cause::Failed(CaseError::DidNotStart(_)) => {
                (self.is_unusable, verdict.rule) = (true, Rule::Documented(1));
            }
            Cause::Failed(_) => {}
        }
        let timed_out = matches!(failure.cause, Cause::Failed(CaseError::TimedOut(..)));
        self.has_timed_out |= verdict.fails && (timed_out || failure.is_hang());
        match verdict.fails {
            true => self.add(case, CaseStatus::Failed, None),
            false => self.add(case, CaseStatus::Warned, None),
        }

        let (id, message) = (verdict.rule.id(), failure.to_string());
        // A finding may stand for several cases, so each says what it showed itself.
        let fields = &mut self.cases.last_mut().expect("it was just added").fields;
        fields.insert("broke".into(), id.clone().into());
        fields.insert("message".into(), message.clone().into());
        fields.insert("replay".into(), replay.to_string().into());
        let has_crashed = matches!(failure.cause, Cause::Process(_));
        fields.insert("crashed".into(), has_crashed.into());
        if let Some(group) = self
            .groups
            .iter_mut()
            .find(|it| it.explains(case, &verdict))
        {
            let is_same = !matches!(verdict.sign, Sign::Result(_) | Sign::Leak(_))
                && verdict.sign == group.verdict.sign;
            group.also.push(match is_same {
                true => format!("also at: {}", case.name),
                false => format!("also at: {} ({id}: {message})", case.name),
            });
            return group.cases.push(*case);
        }
        let mut finding = Finding::new(id, message, replay).at(case.name);
        if !verdict.fails && !self.options.strict {
            finding.severity = Severity::Warning;
        }
        self.groups.push(Group {
            finding: finding.with_detail(detail).with_output(failure.output()),
            verdict,
            cases: vec![*case],
            also: Vec::new(),
        });
    }

    pub fn finish(mut self, ranks: u32) -> Report {
        for Group {
            finding,
            cases,
            also,
            ..
        } in &mut self.groups
        {
            let (detail, unnamed) = (&mut finding.detail, also.len().saturating_sub(CASES_SHOWN));
            detail.extend(also.drain(..).take(CASES_SHOWN));
            detail.extend((unnamed > 0).then(|| format!("and at {unnamed} more")));
            for case in self
                .cases
                .iter_mut()
                .filter(|it| cases.iter().any(|case| case.name == it.name))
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
        let obstacle = obstacle.filter(|_| !self.has_failed());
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
