//! Keeping operations moving until they have all arrived, or time is up.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{FairMutex, Mutex};

use super::error::{CaseError, Result};
use super::rank::Rank;
use ginproof_harness::clock::Clock;
use ginproof_harness::ranks::Worker;

/// An idle rank sleeps, since there may be more ranks than processors.
const IDLE_SLEEP: Duration = Duration::from_micros(100);

/// A wait isn't over until it has had a step for each of these. So a machine that is
/// too busy to run us gets more time, up to [`MAX_EXTENSION`] times as much.
const TIME_PER_STEP: Duration = Duration::from_millis(2);
const MAX_EXTENSION: u32 = 4;

/// Operations on their way, from one rank's point of view.
pub trait Traffic {
    /// Gives the plugin time, and says whether to come straight back.
    fn step(&mut self) -> Result<bool>;

    /// What to report if time is up now, unless all of our own requests are done.
    fn unfinished(&mut self) -> Result<Option<CaseError>>;

    /// The same, unless all has arrived here.
    fn missing(&mut self) -> Result<Option<CaseError>> {
        Ok(None)
    }

    /// Agrees with the other ranks on what has to arrive, once all have issued what they can.
    fn agree_on_arrivals(&mut self, _: &Worker) {}

    /// The last checks, once all has arrived everywhere.
    fn final_checks(&mut self) -> Result {
        Ok(())
    }
}

impl Rank<'_> {
    /// Takes `traffic` to its end on every rank.
    pub fn finish(&self, traffic: &mut impl Traffic) -> Result {
        self.wait_for_requests(traffic)?;
        self.wait_for_arrivals(traffic)?;
        traffic.final_checks()?;
        self.worker.barrier();
        Ok(())
    }

    pub fn wait_for_requests<T: Traffic>(&self, traffic: &mut T) -> Result {
        self.wait(traffic, self.options.timeout / 2, T::unfinished)
    }

    /// Its time starts once every rank is here, and it returns once all have everything.
    pub fn wait_for_arrivals<T: Traffic>(&self, traffic: &mut T) -> Result {
        self.barrier_while(|| traffic.step())?;
        traffic.agree_on_arrivals(self.worker);
        self.wait(traffic, self.options.timeout / 10, T::missing)?;
        self.barrier_while(|| traffic.step())
    }

    /// Waits while the case holds back some help that an inferred rule says is not needed.
    /// If time runs out, that is the `warning`. The case must then give the help and
    /// [`finish`](Rank::finish), which tells what is late from what is lost.
    ///
    /// Every rank must have issued its operations.
    pub fn wait_or_warn<T: Traffic>(
        &self,
        traffic: &mut T,
        limit: Duration,
        pending: impl Fn(&mut T) -> Result<Option<CaseError>>,
        warning: &str,
    ) -> Result {
        self.barrier_while(|| traffic.step())?;
        traffic.agree_on_arrivals(self.worker);
        match self.wait(traffic, limit, pending) {
            Err(CaseError::TimedOut(..)) => self.deferred.warn(self.rule.broken(warning)),
            waited => waited?,
        }
        self.barrier_while(|| traffic.step())
    }

    /// A barrier, in which `step` goes on (R27).
    pub fn barrier_while(&self, mut step: impl FnMut() -> Result<bool>) -> Result {
        self.worker.barrier_while(|| step().map(sleep_unless))
    }

    /// Steps until `pending` is content, or nothing has happened for `limit`.
    pub fn wait<T: Traffic>(
        &self,
        traffic: &mut T,
        limit: Duration,
        pending: impl Fn(&mut T) -> Result<Option<CaseError>>,
    ) -> Result {
        let (mut advanced_at, mut idle_steps) = (Instant::now(), 0);
        let mut heartbeat_at = advanced_at;
        // A step may be slow, and must still bring the limit nearer.
        let mut clock = Clock::with_longest_gap(limit / 10);
        while let Some(error) = pending(traffic)? {
            let idle = clock.since(advanced_at);
            if idle.min(TIME_PER_STEP * idle_steps) > limit || idle > MAX_EXTENSION * limit {
                return Err(error);
            }
            let advanced = traffic.step()?;
            idle_steps += 1;
            if advanced {
                (advanced_at, idle_steps) = (Instant::now(), 0);
            }
            // This wait has a limit of its own, which can say more than the watchdog could.
            if heartbeat_at.elapsed() > self.options.timeout / 10 {
                self.worker.heartbeat();
                heartbeat_at = Instant::now();
            }
            sleep_unless(advanced);
        }
        Ok(())
    }

    /// Steps each of `traffic` on a thread of its own. Once all are under way, this thread
    /// runs `meanwhile`, and then waits for their end.
    pub fn finish_on_threads<T: Traffic + Send>(
        &self,
        traffic: &mut [T],
        meanwhile: impl FnOnce() -> Result,
    ) -> Result {
        let shared: Vec<_> = traffic.iter_mut().map(FairMutex::new).collect();
        let (stepped_since, stop) = (Mutex::new(Ok(false)), AtomicBool::new(false));
        let step = |traffic: &FairMutex<&mut T>| {
            let stepped = traffic.lock().step();
            let mut stepped_since = stepped_since.lock();
            *stepped_since = stepped_since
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
                        sleep_unless(step(traffic));
                    }
                });
            }
            under_way.wait();
            let threaded = shared.iter().map(|it| Threaded(it, &stepped_since));
            let mut threaded: Vec<_> = threaded.collect();
            let outcome = meanwhile().and_then(|()| self.finish(&mut threaded));
            stop.store(true, Relaxed);
            outcome
        })
    }
}

fn sleep_unless(busy: bool) {
    if !busy {
        thread::sleep(IDLE_SLEEP);
    }
}

impl<T: Traffic> Traffic for Vec<T> {
    fn step(&mut self) -> Result<bool> {
        self.iter_mut()
            .try_fold(false, |any, one| Ok(any | one.step()?))
    }

    fn unfinished(&mut self) -> Result<Option<CaseError>> {
        self.iter_mut()
            .find_map(|one| one.unfinished().transpose())
            .transpose()
    }

    fn missing(&mut self) -> Result<Option<CaseError>> {
        self.iter_mut()
            .find_map(|one| one.missing().transpose())
            .transpose()
    }

    fn agree_on_arrivals(&mut self, worker: &Worker) {
        self.iter_mut()
            .for_each(|one| one.agree_on_arrivals(worker));
    }

    fn final_checks(&mut self) -> Result {
        self.iter_mut().try_for_each(T::final_checks)
    }
}

/// Traffic that another thread steps, and what the steps have returned since the last look.
struct Threaded<'a, 'b, T>(&'a FairMutex<&'b mut T>, &'a Mutex<Result<bool>>);
impl<T: Traffic> Traffic for Threaded<'_, '_, T> {
    fn step(&mut self) -> Result<bool> {
        std::mem::replace(&mut self.1.lock(), Ok(false))
    }
    fn unfinished(&mut self) -> Result<Option<CaseError>> {
        self.0.lock().unfinished()
    }
    fn missing(&mut self) -> Result<Option<CaseError>> {
        self.0.lock().missing()
    }
    fn agree_on_arrivals(&mut self, worker: &Worker) {
        self.0.lock().agree_on_arrivals(worker);
    }
    fn final_checks(&mut self) -> Result {
        self.step()?;
        self.0.lock().final_checks()
    }
}
