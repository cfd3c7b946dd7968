//! The process that sees every rank: it completes all-gathers, and is the watchdog.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::message::{ABSENCE, Job, MOMENT, News, Order, Said, Verdict, wait_for_any};
use super::process::Process;
use super::{Cause, Halt, Scene};
use crate::clock::Clock;
use crate::process::{Lost, Port};

/// Runs `job`. The error says which launched process was lost.
pub fn run(job: Job, spokes: &mut [Port]) -> Result<Verdict, String> {
    let here =
        (0..job.size - spokes.len() as u32).map(|rank| Seat::Here(Process::fork(&job, rank)));
    let seats: Vec<_> = here.chain(spokes.iter_mut().map(Seat::Away)).collect();
    let mut hub = Hub {
        stages: seats.iter().map(|_| Stage::Working).collect(),
        seats,
        alive_at: Instant::now(),
        job,
    };
    let ending = hub.watch()?;
    let scenes = hub.freeze()?;
    let verdict = hub.judge(ending, scenes);
    hub.tell_spokes(&Order::Verdict(verdict.clone()));
    Ok(verdict)
}

enum Seat<'a> {
    Here(Process),
    Away(&'a mut Port),
}

enum Stage {
    Working,
    Gathering(Value),
    Done(Value),
}

enum Ending {
    Finished,
    Silence,
    Fault(u32, Cause<Value>),
}

struct Hub<'a, 'job> {
    job: Job<'job>,
    seats: Vec<Seat<'a>>,
    stages: Vec<Stage>,
    alive_at: Instant,
}

impl Hub<'_, '_> {
    fn watch(&mut self) -> Result<Ending, String> {
        let mut clock = Clock::start();
        loop {
            // Read before the ports are, so that our own delay is never taken for a hang.
            let (silence, mut heard) = (clock.since(self.alive_at), false);
            for rank in 0..self.job.size {
                let Some(said) = self.seats[rank as usize].hear(rank)? else {
                    continue;
                };
                heard = true;
                match said.and_then(|said| self.take(rank, said)) {
                    Ok(None) => {}
                    Ok(Some(ending)) => return Ok(ending),
                    Err(lost) => return Ok(Ending::Fault(rank, Cause::Lost(lost))),
                }
            }
            if !heard {
                if silence > self.job.limit {
                    return Ok(Ending::Silence);
                }
                wait_for_any(self.seats.iter().filter_map(Seat::port));
            }
        }
    }

    fn take(&mut self, rank: u32, said: Said) -> Result<Option<Ending>, Lost> {
        let stage = match said {
            Said::Gather(value) => Stage::Gathering(value),
            Said::Done(value) => Stage::Done(value),
            Said::Failed(failure) => return Ok(Some(Ending::Fault(rank, Cause::Failed(failure)))),
            Said::Report(report) => {
                (self.job.on_report)(rank, report.clone())?;
                self.is_alive(&Order::Report(rank, report));
                return Ok(None);
            }
            Said::Pulse => {
                self.is_alive(&Order::Pulse);
                return Ok(None);
            }
        };
        let before = std::mem::replace(&mut self.stages[rank as usize], stage);
        let count = |is: fn(&Stage) -> bool| self.stages.iter().filter(|stage| is(stage)).count();
        let gathering = count(|stage| matches!(stage, Stage::Gathering(_)));
        let done = count(|stage| matches!(stage, Stage::Done(_)));
        if !matches!(before, Stage::Working) || gathering > 0 && done > 0 {
            return Err(Lost::Garbled(
                "it is out of step with the others".to_owned(),
            ));
        }
        if gathering == self.stages.len() {
            let values = self.take_values();
            for seat in &mut self.seats {
                if let Seat::Here(process) = seat {
                    process.answer(&values);
                }
            }
            self.is_alive(&Order::Gathered(values));
        }
        Ok((done == self.stages.len()).then_some(Ending::Finished))
    }

    fn take_values(&mut self) -> Vec<Value> {
        let take = |stage| match std::mem::replace(stage, Stage::Working) {
            Stage::Gathering(value) | Stage::Done(value) => Some(value),
            Stage::Working => None,
        };
        self.stages.iter_mut().filter_map(take).collect()
    }

    fn is_alive(&mut self, sign: &Order) {
        self.tell_spokes(sign);
        self.alive_at = Instant::now();
    }

    fn tell_spokes(&mut self, order: &Order) {
        for seat in &mut self.seats {
            if let Seat::Away(spoke) = seat {
                spoke.send(order);
            }
        }
    }

    fn freeze(&mut self) -> Result<Vec<Scene>, String> {
        self.tell_spokes(&Order::Freeze);
        let seats = (0..).zip(&mut self.seats);
        seats.map(|(rank, seat)| seat.freeze(rank)).collect()
    }

    fn judge(&mut self, ending: Ending, scenes: Vec<Scene>) -> Verdict {
        let death = (0..)
            .zip(&scenes)
            .find_map(|(rank, scene)| Some((rank, scene.end.clone()?)));
        let (rank, cause) = match (ending, death) {
            (Ending::Fault(rank, lost @ Cause::Lost(_)), _) => (rank, lost),
            (_, Some((rank, lost))) => (rank, Cause::Lost(lost)),
            (Ending::Fault(rank, failed), None) => (rank, failed),
            (Ending::Silence, None) => (self.most_stuck(&scenes), Cause::Lost(Lost::Hung)),
            (Ending::Finished, None) => return Ok(self.take_values()),
        };
        Err(Halt {
            rank,
            cause,
            scenes,
        })
    }

    /// A rank that has long been in one call, or else one that the others wait for.
    fn most_stuck(&self, scenes: &[Scene]) -> u32 {
        let suspicion = |rank: &u32| {
            let call = scenes[*rank as usize].call.as_ref();
            let age = call.map_or(Duration::ZERO, |call| call.age);
            let is_awaited = matches!(self.stages[*rank as usize], Stage::Working);
            (age > self.job.limit / 2, is_awaited, age)
        };
        (0..self.job.size).rev().max_by_key(suspicion).unwrap_or(0)
    }
}

impl Seat<'_> {
    fn hear(&mut self, rank: u32) -> Result<Option<Result<Said, Lost>>, String> {
        match self {
            Self::Here(process) => Ok(process.hear()),
            Self::Away(spoke) => match news(spoke, rank, Duration::ZERO)? {
                Some(News::Heard(said)) => Ok(Some(said)),
                Some(News::Frozen(_)) | None => Ok(None),
            },
        }
    }

    fn freeze(&mut self, rank: u32) -> Result<Scene, String> {
        let spoke = match self {
            Self::Here(process) => return Ok(process.freeze()),
            Self::Away(spoke) => spoke,
        };
        let mut clock = Clock::start();
        let asked = clock.look();
        while clock.since(asked) < ABSENCE {
            if let Some(News::Frozen(scene)) = news(spoke, rank, MOMENT)? {
                return Ok(scene);
            }
        }
        Err(format!(
            "the process launched as rank {rank} does not answer"
        ))
    }

    fn port(&self) -> Option<BorrowedFd<'_>> {
        match self {
            Self::Here(process) => process.port(),
            Self::Away(spoke) => Some(spoke.as_fd()),
        }
    }
}

fn news(spoke: &mut Port, rank: u32, time: Duration) -> Result<Option<News>, String> {
    let news = spoke.poll_open(time);
    news.map_err(|why| format!("lost the process launched as rank {rank}: {why}"))
}
