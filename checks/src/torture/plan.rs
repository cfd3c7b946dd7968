//! Which calls a sweep fails, chosen from the run with no fault.

use std::collections::HashMap;

use ginproof_fakes::hip::errors_of;
use ginproof_fakes::{Fault, FaultMode};
use ginproof_harness::Error;
use ginproof_hip::log::Call;
use ginproof_hip::site::Site;
use ginproof_hip::target::FaultTarget;
use ginproof_seams::hip::HipError;

use super::options::Depth;
use super::run::Run;

/// Each call needs several runs, so `--every-call` would take days beyond this.
const MAX_CALLS: usize = 100_000;

/// One call to fail. It is known by its site, since threads change the numbers of calls.
pub struct Point<'a> {
    pub site: &'a Site,
    /// Its place among the calls from that site, from 1.
    pub nth: usize,
    /// Its process's place among those that make this call, from 1.
    arrival: usize,
    /// Its process and the call itself in the run with no fault, if the log has it.
    pub seen: Option<(usize, &'a Call)>,
    /// Whether it gets every error and mode, or only the likeliest error once.
    pub is_thorough: bool,
}

impl Point<'_> {
    /// What it is failed with, the likeliest error first.
    pub fn errors(&self) -> &'static [HipError] {
        match errors_of(&self.site.function) {
            // Such as a function of ROCr's.
            [] => &[HipError::UNKNOWN],
            errors if self.is_thorough => errors,
            errors => &errors[..1],
        }
    }

    pub fn target(&self, mode: FaultMode, error: HipError) -> FaultTarget {
        let (call, error) = (self.nth, Some(error));
        FaultTarget {
            fault: Fault { call, mode, error },
            site: Some(self.site.id),
            process: self.arrival,
        }
    }
}

pub struct Plan<'a> {
    pub points: Vec<Point<'a>>,
    /// How many calls are not among them.
    pub left_out: usize,
}

impl<'a> Plan<'a> {
    pub fn new(baseline: &'a Run, depth: Depth) -> Result<Self, Error> {
        let (mut points, mut all) = (Vec::new(), 0);
        let mut earlier_counts = HashMap::<u64, Vec<usize>>::new();
        for (process, sites) in (1..).zip(sites_of_each_process(baseline)) {
            let count_of = |calls: &Vec<&Call>| calls.iter().map(|it| it.nth).max().unwrap_or(0);
            let total: usize = sites.iter().map(count_of).sum();
            if depth == Depth::EveryCall && total > MAX_CALLS {
                return Err(Error::CannotRun(format!(
                    "a process makes more than {MAX_CALLS} HIP calls, and each needs a run; \
                     leave out --every-call"
                )));
            }
            all += total;
            for calls in &sites {
                let (site, count) = (&calls[0].site, count_of(calls));
                let earlier = earlier_counts.entry(site.id).or_default();
                points.extend(depth.choose(count).into_iter().map(|nth| {
                    Point {
                        site,
                        nth,
                        arrival: 1 + earlier.iter().filter(|&&count| count >= nth).count(),
                        seen: calls
                            .iter()
                            .find(|it| it.nth == nth)
                            .map(|&it| (process, it)),
                        // By its second call, a loop has something to clean up.
                        is_thorough: depth != Depth::Ends || nth == count.min(2),
                    }
                }));
                earlier.push(count);
            }
        }
        let left_out = all - points.len();
        Ok(Self { points, left_out })
    }
}

impl Depth {
    /// Which of a site's `count` calls to fail.
    fn choose(self, count: usize) -> Vec<usize> {
        match self {
            Self::Ends if count > 3 => vec![1, 2, count],
            Self::Ends | Self::EveryCall => (1..=count).collect(),
            Self::First(limit) => (1..=count.min(limit)).collect(),
        }
    }
}

/// The logged calls of each site, in the order that the sites were first reached.
fn sites_of_each_process(baseline: &Run) -> impl Iterator<Item = Vec<Vec<&Call>>> {
    (1..=baseline.logs.len()).map(|process| {
        let (mut sites, mut places) = (Vec::<Vec<_>>::new(), HashMap::new());
        for call in baseline.calls(process) {
            let place = *places.entry(call.site.id).or_insert(sites.len());
            sites.resize_with(places.len(), Vec::new);
            sites[place].push(call);
        }
        sites
    })
}
