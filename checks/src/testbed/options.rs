//! Which cases run, and on how many ranks.

use std::fmt;
use std::time::Duration;

use ginproof_harness::{CaseFilter, Error, Replay};
use serde::Serialize;

use super::batch::Hook;
use super::matrix::MatrixCase;
use super::subject::Subject;

/// The most ranks that one machine is asked to run.
const MAX_RANKS: u32 = 64;

const DEFAULT_RANKS: [u32; 4] = [2, 3, 4, 8];

/// The largest count of a quick run.
const MAX_QUICK_COUNT: usize = 5012;

/// In the order of `ncclDataType_t`. The last two are the FP8 types' older names.
const DATATYPES: [&str; 14] = [
    "ncclInt8",
    "ncclUint8",
    "ncclInt32",
    "ncclUint32",
    "ncclInt64",
    "ncclUint64",
    "ncclFloat16",
    "ncclFloat32",
    "ncclFloat64",
    "ncclBfloat16",
    "ncclFloat8e4m3",
    "ncclFloat8e5m2",
    "ncclFp8E4M3",
    "ncclFp8E5M2",
];
const REDOPS: [&str; 5] = ["sum", "prod", "max", "min", "avg"];

/// How ranks are spread over workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Processes {
    /// One worker has them all.
    Single = 1,
    /// Each has its own.
    Multi = 2,
}

impl Processes {
    pub(super) fn workers(self, ranks: u32) -> u32 {
        if self == Self::Single { 1 } else { ranks }
    }
}

impl fmt::Display for Processes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Default)]
pub struct Options {
    /// What carries out the collectives; by default our own, over `shm`.
    pub subject: Subject,
    /// The numbers of ranks. With none: 2, 3, 4 and 8, or all that the filters' bounds allow.
    pub ranks: Vec<u32>,
    /// Only this way of spreading them.
    pub processes: Option<Processes>,
    /// Only the cases whose names have every word of one of these, such as `Reduce.f16`.
    pub cases: CaseFilter,
    /// Leaves out the counts of a million and more.
    pub quick: bool,
    pub variables: RcclVariables,
    /// How long the workers may go without progress. By default `UT_TIMEOUT_US`, or else
    /// 5 s, and 60 s for a library, which takes seconds to start.
    pub timeout: Option<Duration>,
    /// After so many failures the rest is not run.
    pub max_failures: Option<usize>,
    pub verbose: bool,
    /// The command of this run, without the flags that select a case.
    pub replay: Replay,
    /// Runs in a worker before each step of each of its ranks, to plant a fault.
    pub hook: Option<Hook>,
}

impl Options {
    /// The names of the cases that run for each number of ranks and way of spreading them.
    pub fn names(&self) -> Result<Vec<String>, Error> {
        Ok(self.select()?.iter().map(MatrixCase::to_string).collect())
    }

    pub(super) fn limit(&self) -> Duration {
        let is_own = matches!(self.subject, Subject::Own(_));
        let asked = self.timeout.or(self.variables.timeout);
        asked.unwrap_or(Duration::from_secs(if is_own { 5 } else { 60 }))
    }

    pub(super) fn select(&self) -> Result<Vec<MatrixCase>, Error> {
        let mut cases = self.cases.select(MatrixCase::all())?;
        cases.retain(|it| (!self.quick || it.count <= MAX_QUICK_COUNT) && self.variables.allow(it));
        some_left(cases, "case (see UT_DATATYPES and UT_REDOPS)")
    }

    /// Each number of ranks, with each way of spreading them.
    pub(super) fn shapes(
        &self,
        launched: Option<u32>,
        gpus: Option<u32>,
    ) -> Result<Vec<(u32, Processes)>, Error> {
        let RcclVariables { min, max, .. } = self.variables;
        let most = gpus.unwrap_or(8);
        let mut counts = match launched {
            Some(size) => vec![size],
            None if !self.ranks.is_empty() => self.ranks.clone(),
            None if min.or(max).is_some() => {
                (min.unwrap_or(2)..=max.unwrap_or(most).min(MAX_RANKS + 1)).collect()
            }
            None if most == 1 => vec![1],
            None => DEFAULT_RANKS
                .into_iter()
                .filter(|&ranks| ranks <= most)
                .collect(),
        };
        if launched.is_none() && counts.iter().any(|ranks| !(1..=MAX_RANKS).contains(ranks)) {
            return Err(Error::BadInput(format!(
                "one machine runs 1 to {MAX_RANKS} ranks; more need mpirun or srun"
            )));
        }
        counts.sort_unstable();
        counts.dedup();
        counts.retain(|ranks| {
            (min.unwrap_or(0)..=max.unwrap_or(u32::MAX)).contains(ranks)
                && (!self.variables.powers_of_two || ranks.is_power_of_two())
        });
        let what = "number of ranks (see UT_MIN_GPUS, UT_MAX_GPUS and UT_POW2_GPUS)";
        let counts = some_left(counts, what)?;

        let mut ways = vec![Processes::Single, Processes::Multi];
        let mask = self.variables.process_mask;
        ways.retain(|&way| {
            self.processes.is_none_or(|only| only == way)
                && mask.is_none_or(|mask| mask & way as u32 != 0)
                && (launched.is_none() || way == Processes::Multi)
        });
        let what = "process mode (see UT_PROCESS_MASK; a launcher has only multi)";
        let ways = some_left(ways, what)?;
        let with_ways = |ranks| ways.iter().map(move |&way| (ranks, way));
        Ok(counts.into_iter().flat_map(with_ways).collect())
    }
}

fn some_left<T>(left: Vec<T>, what: &str) -> Result<Vec<T>, Error> {
    let nothing = || Error::CannotRun(format!("nothing to run: the filters leave no {what}"));
    (!left.is_empty()).then_some(left).ok_or_else(nothing)
}

/// The `UT_*` variables of RCCL's unit tests.
#[derive(Clone, Debug, Default)]
pub struct RcclVariables {
    min: Option<u32>,
    max: Option<u32>,
    powers_of_two: bool,
    process_mask: Option<u32>,
    /// Positions in [`DATATYPES`] and [`REDOPS`]. With none, all are allowed.
    datatypes: Vec<usize>,
    redops: Vec<usize>,
    timeout: Option<Duration>,
}

impl RcclVariables {
    /// Reads them through `variable`. One that is empty is not set.
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let text = |name: &str| variable(name).filter(|text| !text.trim().is_empty());
        let number = |name: &str| {
            let parse = |text: String| {
                let message = format!("{name}={text:?} is not a whole number below 2^32");
                text.trim()
                    .parse::<u32>()
                    .map_err(|_| Error::BadInput(message))
            };
            text(name).map(parse).transpose()
        };
        let list = |name: &str, known: &[&str]| {
            let find = |word: &str| {
                let found = known.iter().position(|it| it.eq_ignore_ascii_case(word));
                let known = known.join(", ");
                found.ok_or_else(|| {
                    Error::BadInput(format!("{name} has {word:?}, which is none of {known}"))
                })
            };
            let text = text(name).unwrap_or_default();
            let words = text.split([',', ';']).map(str::trim);
            words
                .filter(|word| !word.is_empty())
                .map(find)
                .collect::<Result<Vec<_>, _>>()
        };
        let micros = number("UT_TIMEOUT_US")?.filter(|&micros| micros != 0);
        Ok(Self {
            min: number("UT_MIN_GPUS")?,
            max: number("UT_MAX_GPUS")?,
            powers_of_two: number("UT_POW2_GPUS")?.is_some_and(|on| on != 0),
            process_mask: number("UT_PROCESS_MASK")?,
            datatypes: list("UT_DATATYPES", &DATATYPES)?,
            redops: list("UT_REDOPS", &REDOPS)?,
            timeout: micros.map(|micros| Duration::from_micros(micros.into())),
        })
    }

    /// As in RCCL, a collective that only copies counts as a sum.
    fn allow(&self, case: &MatrixCase) -> bool {
        let code = case.dtype as usize;
        let is_named = |&at: &usize| at == code || (case.dtype.is_fp8() && at == code + 2);
        (self.datatypes.is_empty() || self.datatypes.iter().any(is_named))
            && (self.redops.is_empty() || self.redops.contains(&0))
    }
}
