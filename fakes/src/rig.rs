//! The rig: one test's fakes, and the verdict on them.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use ginproof_seams::Host;
use parking_lot::Mutex;
use tracing::dispatcher::DefaultGuard;

use crate::allocator::FakeAllocator;
use crate::hip::FakeHip;
use crate::logs::Capture;
use crate::memory::{Buffer, Memory};
use crate::os::FakeOs;
use crate::params::FakeParams;
use crate::rma::FakeRma;
use crate::{
    Call, Calls, Finding, FindingKind, HookBuilder, KnownBug, Ledger, Logs, Verdict, World,
};

/// State that belongs to one rig, made the first time that it is asked for.
pub trait Fake: Any + Send + Sync {
    /// Makes the fake. It may ask `rig` for the other fakes that it builds on.
    fn attach(rig: &Rig) -> Self
    where
        Self: Sized;

    /// Makes any last checks, just before the rig judges by the ledger.
    fn finish(&self) {}
}

/// One test's fakes. Dropping it fails the test on any finding that no known bug excuses.
///
/// Rigs share nothing, so tests can run in parallel in one process.
pub struct Rig {
    world: World,
    fakes: Mutex<Vec<Arc<dyn Fake>>>,
    implementation: String,
    known_bugs: Mutex<Vec<KnownBug<Finding>>>,
    logs: Capture,
    _capturing: DefaultGuard,
    judged: bool,
}

impl Default for Rig {
    fn default() -> Self {
        Self::new()
    }
}

impl Rig {
    /// The implementation that [`Rig::new`] tests, for [`Rig::known_bug`].
    pub const OWN: &str = "ginproof";

    /// A rig that captures this thread's logs for as long as it lives.
    pub fn new() -> Self {
        Self::testing(Self::OWN)
    }

    /// A rig for another implementation, such as `"NCCL 2.32.3"`, whose
    /// [known bugs](Rig::known_bug) it excuses.
    pub fn testing(implementation: &str) -> Self {
        let logs = Capture::default();
        Self {
            world: World::default(),
            fakes: Mutex::default(),
            implementation: implementation.to_owned(),
            known_bugs: Mutex::default(),
            _capturing: logs.on_this_thread(),
            logs,
            judged: false,
        }
    }

    /// This rig's one fake of type `F`.
    pub fn fake<F: Fake>(&self) -> Arc<F> {
        fn find<F: Fake>(fakes: &[Arc<dyn Fake>]) -> Option<Arc<F>> {
            fakes
                .iter()
                .find_map(|fake| (fake.clone() as Arc<dyn Any + Send + Sync>).downcast().ok())
        }
        if let Some(found) = find(&self.fakes.lock()) {
            return found;
        }
        // Made outside the lock, since it may ask for others.
        let made = Arc::new(F::attach(self));
        let mut fakes = self.fakes.lock();
        find(&fakes).unwrap_or_else(|| {
            fakes.push(made.clone());
            made
        })
    }

    /// The fake GPU runtime, allocators, parameters and operating system.
    pub fn host(&self) -> Host {
        Host::new(
            self.fake::<FakeHip>(),
            self.fake::<FakeAllocator>(),
            self.fake::<FakeParams>(),
            self.fake::<FakeOs>(),
        )
    }

    /// The fake GPU runtime.
    pub fn hip(&self) -> Arc<FakeHip> {
        self.fake()
    }

    /// The fake allocators.
    pub fn allocator(&self) -> Arc<FakeAllocator> {
        self.fake()
    }

    /// The fake RMA plugin, whose requests finish when the test says so.
    pub fn nic(&self) -> Arc<FakeRma> {
        self.fake()
    }

    /// The memory behind the fakes, as a GPU sees it.
    pub fn memory(&self) -> Arc<Memory> {
        self.fake()
    }

    /// Sets an `NCCL_*` variable for this rig alone.
    pub fn set_param(&self, name: &str, value: impl ToString) {
        self.fake::<FakeParams>().set(name, value.to_string());
    }

    /// Zeroed GPU memory that belongs to the test, called `name` in the journal.
    pub fn device_buffer(&self, name: &str, bytes: usize) -> Buffer {
        Buffer::device(self.memory(), name, bytes)
    }

    /// Zeroed host memory that belongs to the test, called `name` in the journal.
    pub fn host_buffer(&self, name: &str, bytes: usize) -> Buffer {
        Buffer::host(self.memory(), name, bytes)
    }

    /// What this rig's fakes share.
    pub fn world(&self) -> &World {
        &self.world
    }

    /// What is live, and what it is called.
    pub fn ledger(&self) -> &Ledger {
        self.world.ledger()
    }

    /// Starts a hook on one seam method. Hooks nest, and the newest sees a call first.
    #[track_caller]
    pub fn on<C: Call>(&self) -> HookBuilder<'_, C> {
        self.world.on()
    }

    /// Runs `action`, and returns the calls that were made meanwhile as well.
    pub fn record<T>(&self, action: impl FnOnce() -> T) -> (T, Calls) {
        let before = self.world.journal().count();
        (action(), self.world.journal().after(before))
    }

    /// Every call so far.
    pub fn journal(&self) -> Calls {
        self.world.journal().after(0)
    }

    /// Takes the warnings and INFO lines that were logged since the last time.
    pub fn take_logs(&self) -> Logs {
        self.logs.take()
    }

    /// Runs `action` with this thread's logs captured, for threads that a test starts.
    pub fn capturing<T>(&self, action: impl FnOnce() -> T) -> T {
        let _capturing = self.logs.on_this_thread();
        action()
    }

    /// Runs `action` as the part of a scenario that a [`sweep`](crate::sweep) fails.
    /// A scenario that never calls this is swept whole.
    pub fn armed<T>(&self, action: impl FnOnce() -> T) -> T {
        self.world.faults().armed(action)
    }

    /// Records that `implementation` has the bug `id`. On a rig that is [testing](Rig::testing)
    /// that implementation, one `finding` is excused, and its absence fails the test. On any other
    /// rig it is not excused, so one test body serves every implementation.
    ///
    /// ```
    /// use ginproof_fakes::{Finding, Rig};
    ///
    /// let rig = Rig::testing("NCCL 2.32.3");
    /// rig.known_bug("NCCL 2.32.3", "BUG-1", Finding::leak("dev#0"));
    /// rig.host().allocator.device(48).unwrap();
    /// ```
    pub fn known_bug(&self, implementation: &str, id: &str, finding: Finding) {
        self.known_bugs.lock().push(KnownBug {
            id: id.to_owned(),
            title: String::new(),
            implementations: vec![implementation.to_owned()],
            case: None,
            in_any_case: false,
            symptom: finding.without_detail(),
        });
    }

    /// Requires one `finding` that the test provokes on purpose.
    pub fn expect(&self, finding: Finding) {
        self.known_bug(&self.implementation, "expected", finding);
    }

    /// Runs `body` and judges it, with a panic as one more finding. A panic whose payload is a
    /// [`Finding`] is reported as that.
    pub fn run(self, body: impl FnOnce(&Self)) -> Verdict {
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| body(&self))) {
            let text = payload.downcast_ref::<String>().map(String::as_str);
            let text = text.or(payload.downcast_ref::<&str>().copied());
            let failure = Finding::new(FindingKind::Failure, text.unwrap_or("a panic"));
            let finding = payload.downcast().map_or(failure, |finding| *finding);
            self.ledger().report(finding);
        }
        self.finish()
    }

    /// Returns the verdict, where dropping the rig would panic with it.
    pub fn finish(mut self) -> Verdict {
        self.judge()
    }

    fn judge(&mut self) -> Verdict {
        self.judged = true;
        self.world.hooks().finish(self.world.ledger());
        // Newest first, because a fake builds on those that were made before it.
        self.fakes
            .get_mut()
            .iter()
            .rev()
            .for_each(|fake| fake.finish());
        let findings = self.world.ledger().findings();
        Verdict::of(findings, self.known_bugs.get_mut(), &self.implementation)
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !self.judged && !std::thread::panicking() {
            self.judge().assert_clean();
        }
    }
}
