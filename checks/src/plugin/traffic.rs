//! Keeping operations moving until they have all arrived, or time is up.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{FairMutex, Mutex};

use super::flaw::{Step, Stop};
use super::rank::Rank;
use ginproof_harness::clock::Clock;
use ginproof_harness::ranks::Worker;

/// An idle rank sleeps, since there may be more ranks than processors.
const NAP: Duration = Duration::from_micros(100);

/// A wait isn't over until it has had a step for each of these. So a machine that is
/// too busy to run us gets more time, up to [`MOST_LIMITS`] times as much.
const TIME_A_STEP: Duration = Duration::from_millis(2);
const MOST_LIMITS: u32 = 4;

/// Operations on their way, from one rank's point of view.
pub trait Traffic {
    /// Gives the plugin time, and says whether to come straight back.
    fn step(&mut self) -> Step<bool>;

    /// What to report if time is up now, unless all of our own requests are done.
    fn unfinished(&mut self) -> Step<Option<Stop>>;

    /// The same, unless all has arrived here.
    fn missing(&mut self) -> Step<Option<Stop>> {
        Ok(None)
    }

    /// Agrees with the other ranks on what has to arrive, once all have issued what they can.
    fn agree(&mut self, _: &Worker) {}

    /// The last checks, once all has arrived everywhere.
    fn conclude(&mut self) -> Step {
        Ok(())
    }
}

impl Rank<'_> {
    /// Takes `traffic` to its end on every rank.
    pub fn finish(&self, traffic: &mut impl Traffic) -> Step {
        self.await_requests(traffic)?;
        self.await_arrivals(traffic)?;
        traffic.conclude()?;
        self.worker.barrier();
        Ok(())
    }

    pub fn await_requests<T: Traffic>(&self, traffic: &mut T) -> Step {
        self.wait(traffic, self.options.timeout / 2, T::unfinished)
    }

    /// Its time starts once every rank is here, and it returns once all have everything.
    pub fn await_arrivals<T: Traffic>(&self, traffic: &mut T) -> Step {
        self.meet(|| traffic.step())?;
        traffic.agree(self.worker);
        self.wait(traffic, self.options.timeout / 10, T::missing)?;
        self.meet(|| traffic.step())
    }

    /// Waits while the case holds back some help that an inferred rule says is not needed.
    /// If time runs out, that is the `warning`. The case must then give the help and
    /// [`finish`](Rank::finish), which tells what is late from what is lost.
    ///
    /// Every rank must have issued its operations.
    pub fn await_unaided<T: Traffic>(
        &self,
        traffic: &mut T,
        limit: Duration,
        pending: impl Fn(&mut T) -> Step<Option<Stop>>,
        warning: &str,
    ) -> Step {
        self.meet(|| traffic.step())?;
        traffic.agree(self.worker);
        match self.wait(traffic, limit, pending) {
            Err(Stop::TimedOut(..)) => self.remarks.warn(self.rule.broken(warning)),
            waited => waited?,
        }
        self.meet(|| traffic.step())
    }

    /// A barrier, in which `step` goes on (R27).
    pub fn meet(&self, mut step: impl FnMut() -> Step<bool>) -> Step {
        self.worker.barrier_while(|| step().map(nap_unless))
    }

    /// Steps until `pending` is content, or nothing has happened for `limit`.
    pub fn wait<T: Traffic>(
        &self,
        traffic: &mut T,
        limit: Duration,
        pending: impl Fn(&mut T) -> Step<Option<Stop>>,
    ) -> Step {
        let (mut advanced_at, mut pulsed_at, mut idle_steps) = (Instant::now(), Instant::now(), 0);
        // A step may be slow, and must still bring the limit nearer.
        let mut clock = Clock::with_longest_gap(limit / 10);
        while let Some(stop) = pending(traffic)? {
            let idle = clock.since(advanced_at);
            if idle.min(TIME_A_STEP * idle_steps) > limit || idle > MOST_LIMITS * limit {
                return Err(stop);
            }
            let advanced = traffic.step()?;
            idle_steps += 1;
            if advanced {
                (advanced_at, idle_steps) = (Instant::now(), 0);
            }
            // This wait has a limit of its own, which can say more than the watchdog could.
            if pulsed_at.elapsed() > self.options.timeout / 10 {
                self.worker.heartbeat();
                pulsed_at = Instant::now();
            }
            nap_unless(advanced);
        }
        Ok(())
    }

    /// Steps each of `traffic` on a thread of its own. Once all are under way, this thread
    /// runs `meanwhile`, and then waits for their end.
    pub fn finish_on_threads<T: Traffic + Send>(
        &self,
        traffic: &mut [T],
        meanwhile: impl FnOnce() -> Step,
    ) -> Step {
        let shared: Vec<_> = traffic.iter_mut().map(FairMutex::new).collect();
        let (news, stop) = (Mutex::new(Ok(false)), AtomicBool::new(false));
        let step = |traffic: &FairMutex<&mut T>| {
            let stepped = traffic.lock().step();
            let mut news = news.lock();
            *news = news
                .clone()
                .and_then(|before| Ok(before | stepped.clone()?));
            stepped.unwrap_or(false)
        };
        // On a busy machine `meanwhile` could otherwise be over before any thread has run.
        let under_way = Barrier::new(shared.len() + 1);
        thread::scope(|scope| {
            for traffic in &shared {
                scope.spawn(|| {
                    step(traffic);
                    under_way.wait();
                    while !stop.load(Relaxed) {
                        nap_unless(step(traffic));
                    }
                });
            }
            under_way.wait();
            let mut threaded = Threaded {
                traffic: &shared,
                news: &news,
            };
            let outcome = meanwhile().and_then(|()| self.finish(&mut threaded));
            stop.store(true, Relaxed);
            outcome
        })
    }
}

fn nap_unless(busy: bool) {
    if !busy {
        thread::sleep(NAP);
    }
}

impl<T: Traffic> Traffic for Vec<T> {
    fn step(&mut self) -> Step<bool> {
        self.iter_mut()
            .try_fold(false, |any, one| Ok(any | one.step()?))
    }

    fn unfinished(&mut self) -> Step<Option<Stop>> {
        self.iter_mut()
            .find_map(|one| one.unfinished().transpose())
            .transpose()
    }

    fn missing(&mut self) -> Step<Option<Stop>> {
        self.iter_mut()
            .find_map(|one| one.missing().transpose())
            .transpose()
    }

    fn agree(&mut self, worker: &Worker) {
        self.iter_mut().for_each(|one| one.agree(worker));
    }

    fn conclude(&mut self) -> Step {
        self.iter_mut().try_for_each(T::conclude)
    }
}

/// Traffic that other threads step.
struct Threaded<'a, 'traffic, T> {
    traffic: &'a [FairMutex<&'traffic mut T>],
    /// What their steps have returned since we last looked.
    news: &'a Mutex<Step<bool>>,
}

impl<T: Traffic> Traffic for Threaded<'_, '_, T> {
    fn step(&mut self) -> Step<bool> {
        std::mem::replace(&mut self.news.lock(), Ok(false))
    }

    fn unfinished(&mut self) -> Step<Option<Stop>> {
        self.traffic
            .iter()
            .find_map(|one| one.lock().unfinished().transpose())
            .transpose()
    }

    fn missing(&mut self) -> Step<Option<Stop>> {
        self.traffic
            .iter()
            .find_map(|one| one.lock().missing().transpose())
            .transpose()
    }

    fn agree(&mut self, worker: &Worker) {
        self.traffic.iter().for_each(|one| one.lock().agree(worker));
    }

    fn conclude(&mut self) -> Step {
        self.step()?;
        self.traffic
            .iter()
            .try_for_each(|one| one.lock().conclude())
    }
}
