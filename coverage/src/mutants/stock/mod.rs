//! cargo-mutants with nextest, in our copy and under our limits: one build per mutant.

mod nextest;
mod watch;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::lab::{Lab, Scope};
use super::limits::{Budget, Usage};
use super::verdicts::{Judgement, Verdicts};
use super::{Mutant, Unreliability, Verdict, list};
use crate::error::At;
use crate::{Error, files, step};
pub(super) use nextest::arguments as test_arguments;
use watch::{Budgets, watch};

const LEAST_BUILD_CPU: Duration = Duration::from_secs(60);
/// cargo-mutants' own limit is in wall time, so it must never be the one that decides.
const NO_TIMEOUT: &str = "--timeout=1000000";

/// What building and testing a scope takes without a mutant.
#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub build: Usage,
    /// At least that of the dearest test.
    pub test: Usage,
}

/// Builds the unmutated tree, which has to succeed.
pub(super) fn build(lab: &Lab, scope: &Scope) -> Result<Usage, Error> {
    let mut command = lab.nextest(scope);
    let run = watch(
        command.arg("--no-run"),
        &Budgets::for_tests(lab.rules().unmutated()),
        &mut |_| {},
    )?;
    if !run.output.status.success() {
        return Err(Error::CannotRun(format!(
            "the workspace does not build: {}",
            step::failed(&command, &run.output)
        )));
    }
    Ok(Usage {
        cpu: run.cpu,
        memory: run.peak_memory,
        ..Usage::default()
    })
}

/// Builds and tests the unmutated tree, and notes the tests that can't be trusted.
pub(super) fn baseline(
    lab: &Lab,
    list: &[Mutant],
    scope: &Scope,
    verdicts: &mut Verdicts,
) -> Result<Cost, Error> {
    const RUNS: usize = 2;
    verdicts.stage("testing the unmutated tree".into());
    // The build has to cost what a mutant's does, even if an earlier run left it fresh.
    for file in scope
        .mutants
        .iter()
        .map(|&place| &list[place].file)
        .collect::<HashSet<_>>()
    {
        lab.copy.touch(file)?;
    }
    let mut cost = Cost {
        build: build(lab, scope)?,
        test: Usage::default(),
    };
    let mut failures = BTreeMap::<String, (usize, String)>::new();
    for _ in 0..RUNS {
        let mut command = lab.nextest(scope);
        command.args(nextest::arguments(lab, "--no-fail-fast", []));
        let mut dearest = Usage::default();
        let run = watch(
            &mut command,
            &Budgets::for_tests(lab.rules().unmutated()),
            &mut |seen| dearest = dearest.max(seen.dearest_test),
        )?;
        cost.test = cost.test.max(dearest);
        let said = String::from_utf8_lossy(&run.output.stderr);
        let failed = nextest::failed_tests(&said);
        if failed.is_empty() && !run.output.status.success() {
            return Err(step::failed(&command, &run.output));
        }
        for name in failed {
            let output = nextest::output_of(&said, &name);
            failures.entry(name).or_insert((0, output)).0 += 1;
        }
    }
    for (name, (count, output)) in failures {
        let kind = if count == RUNS {
            Unreliability::Fails
        } else {
            Unreliability::Flakes
        };
        verdicts.distrust(&name, kind, &output);
    }
    Ok(cost)
}

/// Judges the mutants of `scope`, without the tests that are known to be unreliable.
pub(super) fn judge(
    lab: &Lab,
    list: &[Mutant],
    scope: &Scope,
    cost: Cost,
    verdicts: &Verdicts,
) -> Result<Vec<(usize, Judgement)>, Error> {
    let results = lab.copy.home.join("stock/mutants.out");
    files::remove(&lab.copy.home.join("stock"))?;
    // `--iterate` skips by exact name. `--re` would add to the configured patterns, and lets
    // every struct field's mutant through.
    let wanted: HashSet<&str> = scope
        .mutants
        .iter()
        .map(|&place| &*list[place].name)
        .collect();
    let others = list.iter().filter(|mutant| !wanted.contains(&*mutant.name));
    lab.write(
        "stock/mutants.out/caught.txt",
        &others
            .map(|mutant| mutant.name.clone() + "\n")
            .collect::<String>(),
    )?;

    let mut config = lab.config.table.clone();
    let arguments = nextest::arguments(lab, "--max-fail=1:immediate", verdicts.unreliable.keys());
    config.insert("additional_cargo_test_args".into(), arguments.into());
    let mut command = list::cargo_mutants(lab, &config)?;
    command.args([
        "--test-tool=nextest",
        "--in-place",
        "--iterate",
        "--baseline=skip",
        "--annotations=none",
    ]);
    // The lab has capped the lints already, for both engines alike.
    command
        .args(["--cap-lints=false", NO_TIMEOUT])
        .args(&scope.features);
    command.arg("--output").arg(lab.copy.home.join("stock"));

    let mut stops = HashMap::new();
    let run = watch(&mut command, &budgets(lab, cost), &mut |seen| {
        let done = finished(&results);
        stops.extend(seen.stopped.clone().map(|why| (done, why)));
        verdicts.advance(done.min(scope.mutants.len()));
    })?;
    if !matches!(run.output.status.code(), Some(0 | 2 | 3)) {
        return Err(step::failed(&command, &run.output));
    }
    let judged = read_outcomes(&results, &stops)?;
    let find = |place: usize| {
        let mutant = &list[place];
        let judgement = judged.get(&(mutant.package.clone(), mutant.name.clone()));
        let lost = || Error::CannotRun(format!("cargo-mutants gave no verdict on {}", mutant.name));
        Ok((place, judgement.ok_or_else(lost)?.clone()))
    };
    scope.mutants.iter().copied().map(find).collect()
}

fn budgets(lab: &Lab, cost: Cost) -> Budgets {
    let test = lab.rules().budget(&cost.test);
    // Samples this coarse may have missed the dearest test altogether.
    let test = Budget {
        cpu: test.cpu_of_threads,
        ..test
    };
    let limits = &lab.options.limits;
    let cpu = limits
        .timeout
        .unwrap_or(LEAST_BUILD_CPU)
        .max(cost.build.cpu * 10);
    let compiler = Budget {
        cpu,
        cpu_of_threads: cpu,
        asleep: Duration::MAX,
        memory: limits
            .memory
            .saturating_mul(4)
            .saturating_add(2 * cost.build.memory),
        ..test
    };
    Budgets {
        test,
        compiler: Some(compiler),
    }
}

/// How many mutants have a verdict so far.
fn finished(results: &Path) -> usize {
    // Until cargo-mutants has moved it away, the directory holds only our list of names to skip.
    if !results.join("missed.txt").exists() {
        return 0;
    }
    let lists = ["caught.txt", "missed.txt", "timeout.txt", "unviable.txt"];
    lists
        .iter()
        .flat_map(|name| fs::read_to_string(results.join(name)))
        .map(|text| text.lines().count())
        .sum()
}

/// `stops` says why we stopped the Nth mutant, which cargo-mutants saw as a plain failure.
fn read_outcomes(
    results: &Path,
    stops: &HashMap<usize, String>,
) -> Result<HashMap<(String, String), Judgement>, Error> {
    #[derive(Deserialize)]
    struct Outcomes {
        outcomes: Vec<Scenario>,
    }
    #[derive(Deserialize)]
    struct Scenario {
        scenario: Value,
        summary: String,
        log_path: String,
    }

    let path = results.join("outcomes.json");
    let Outcomes { outcomes } = serde_json::from_slice(&fs::read(&path).at(&path)?)
        .map_err(|error| Error::CannotRun(format!("{}: {error}", path.display())))?;
    let mut judged = HashMap::new();
    for (number, outcome) in outcomes.iter().enumerate() {
        let [package, name] = ["package", "name"].map(|key| {
            outcome.scenario["Mutant"][key]
                .as_str()
                .unwrap_or_default()
                .to_owned()
        });
        let log = results.join(&outcome.log_path);
        let said = files::read_text(&log).at(&log)?;
        let killed_by = nextest::failed_tests(&said).into_iter().next();
        let error = said.lines().find(|line| line.starts_with("error"));
        let judgement = match (&*outcome.summary, stops.get(&number)) {
            ("MissedMutant", _) => Judgement::plain(Verdict::Missed),
            ("CaughtMutant" | "Unviable", Some(why)) => Judgement {
                killed_by,
                ..Judgement::because(Verdict::Timeout, why)
            },
            ("CaughtMutant", None) if killed_by.is_some() || nextest::listing_failed(&said) => {
                Judgement {
                    killed_by,
                    ..Judgement::plain(Verdict::Caught)
                }
            }
            ("Unviable", None) if nextest::code_was_rejected(&said) => {
                Judgement::because(Verdict::Unviable, error.unwrap_or_default())
            }
            // A full disk or a wrong flag fails every mutant, which must not look like a pass.
            _ => {
                let error = error.unwrap_or_default();
                return Err(Error::CannotRun(format!(
                    "neither a test nor the compiler judged {name} (see {}): {error}",
                    log.display()
                )));
            }
        };
        judged.insert((package, name), judgement);
    }
    Ok(judged)
}
