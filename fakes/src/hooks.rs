//! Scoped hooks: a test changes one call and leaves the rest to the fake.

use std::any::Any;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::{Call, Finding, FindingKind, Ledger};

type Next<'a, C> = &'a dyn Fn(C) -> <C as Call>::Reply;
type Action<C> = Box<dyn Fn(C, Next<'_, C>) -> <C as Call>::Reply + Send + Sync>;
type Predicate<C> = Box<dyn Fn(&C) -> bool + Send + Sync>;

/// Chooses the calls that a hook fires on: by default, all of them.
///
/// ```
/// use ginproof_fakes::{Rig, hip::SetDevice};
/// use ginproof_seams::hip::Hip;
///
/// let rig = Rig::new();
/// let redirect = rig
///     .on::<SetDevice>()
///     .when(|call| call.device > 0)
///     .with(|_, next| next(SetDevice { device: 0 }));
/// assert_eq!(rig.hip().set_device(7), Ok(()));
/// drop(redirect);
/// assert!(rig.hip().set_device(7).is_err());
/// ```
#[must_use = "a hook does nothing until it is given an action"]
pub struct HookBuilder<'rig, C: Call> {
    hooks: &'rig Hooks,
    ledger: &'rig Ledger,
    written_at: &'static Location<'static>,
    predicates: Vec<Predicate<C>>,
    nth: Option<usize>,
}

impl<'rig, C: Call> HookBuilder<'rig, C> {
    #[track_caller]
    pub(crate) fn on(hooks: &'rig Hooks, ledger: &'rig Ledger) -> Self {
        Self {
            hooks,
            ledger,
            written_at: Location::caller(),
            predicates: Vec::new(),
            nth: None,
        }
    }

    /// Only calls that `predicate` accepts.
    pub fn when(mut self, predicate: impl Fn(&C) -> bool + Send + Sync + 'static) -> Self {
        self.predicates.push(Box::new(predicate));
        self
    }

    /// Only the first such call.
    pub fn once(self) -> Self {
        self.nth(1)
    }

    /// Only the `n`th such call that reaches this hook, counting from 1.
    pub fn nth(mut self, n: usize) -> Self {
        self.nth = Some(n);
        self
    }

    /// Runs `action` in place of the call. Its second argument goes on to the older
    /// hooks, and then to the fake.
    pub fn with(
        self,
        action: impl Fn(C, &dyn Fn(C) -> C::Reply) -> C::Reply + Send + Sync + 'static,
    ) -> Hook<'rig> {
        self.install(Box::new(action), true)
    }

    /// Answers `reply`, without calling the fake.
    pub fn returns(self, reply: C::Reply) -> Hook<'rig>
    where
        C::Reply: Clone + Send + Sync,
    {
        self.with(move |_, _| reply.clone())
    }

    /// Fails with `error`, without calling the fake.
    pub fn fail<T, E>(self, error: E) -> Hook<'rig>
    where
        C: Call<Reply = Result<T, E>>,
        E: Clone + Send + Sync + 'static,
    {
        self.with(move |_, _| Err(error.clone()))
    }

    /// Fails the test if such a call reaches the hook. One that a fault or a newer hook
    /// answers doesn't, so place this hook last.
    pub fn never(self) -> Hook<'rig> {
        self.install(Box::new(|call, next| next(call)), false)
    }

    fn install(self, action: Action<C>, should_fire: bool) -> Hook<'rig> {
        let rule = Rule {
            predicates: self.predicates,
            nth: self.nth,
            seen: AtomicUsize::new(0),
            action,
        };
        let installed = Arc::new(Installed {
            name: C::NAME,
            written_at: self.written_at,
            should_fire,
            fired: AtomicUsize::new(0),
            rule: Box::new(rule),
        });
        self.hooks.0.lock().push(Arc::clone(&installed));
        Hook {
            hooks: self.hooks,
            ledger: self.ledger,
            installed,
        }
    }
}

/// Keeps a hook in place. Dropping it restores what was there before, and fails the
/// test if the hook never fired: a test that misses its target proves nothing.
#[must_use = "the hook is removed when this is dropped"]
pub struct Hook<'rig> {
    hooks: &'rig Hooks,
    ledger: &'rig Ledger,
    installed: Arc<Installed>,
}

impl Hook<'_> {
    /// How often the hook has fired.
    pub fn fired(&self) -> usize {
        self.installed.fired.load(Relaxed)
    }
}

impl Drop for Hook<'_> {
    fn drop(&mut self) {
        self.hooks
            .0
            .lock()
            .retain(|other| !Arc::ptr_eq(other, &self.installed));
        if !std::thread::panicking() {
            self.installed.judge(self.ledger);
        }
    }
}

struct Rule<C: Call> {
    predicates: Vec<Predicate<C>>,
    nth: Option<usize>,
    seen: AtomicUsize,
    action: Action<C>,
}

impl<C: Call> Rule<C> {
    fn matches(&self, call: &C) -> bool {
        self.predicates.iter().all(|accepts| accepts(call))
            && self
                .nth
                .is_none_or(|nth| self.seen.fetch_add(1, Relaxed) + 1 == nth)
    }
}

struct Installed {
    name: &'static str,
    written_at: &'static Location<'static>,
    should_fire: bool,
    fired: AtomicUsize,
    /// A `Rule<C>`, for the call that `name` names.
    rule: Box<dyn Any + Send + Sync>,
}

impl Installed {
    fn judge(&self, ledger: &Ledger) {
        let at = self.written_at;
        let (kind, detail) = match (self.should_fire, self.fired.load(Relaxed)) {
            (true, 0) => (
                FindingKind::IdleHook,
                format!("was hooked at {at}, which never fired"),
            ),
            (false, 1..) => (
                FindingKind::Misuse,
                format!("was called, which {at} forbids"),
            ),
            _ => return,
        };
        ledger.report(Finding::new(kind, self.name).detail(detail));
    }
}

/// The hooks in place, oldest first.
#[derive(Default)]
pub(crate) struct Hooks(Mutex<Vec<Arc<Installed>>>);

impl Hooks {
    pub fn run<C: Call>(&self, call: C, behaviour: Next<'_, C>) -> C::Reply {
        let hooks = self.0.lock().clone();
        run_newest(&hooks, call, behaviour)
    }

    /// Judges hooks whose guards were forgotten.
    pub fn finish(&self, ledger: &Ledger) {
        for installed in std::mem::take(&mut *self.0.lock()) {
            installed.judge(ledger);
        }
    }
}

fn run_newest<C: Call>(hooks: &[Arc<Installed>], call: C, behaviour: Next<'_, C>) -> C::Reply {
    let Some((newest, older)) = hooks.split_last() else {
        return behaviour(call);
    };
    match newest
        .rule
        .downcast_ref::<Rule<C>>()
        .filter(|rule| rule.matches(&call))
    {
        Some(rule) => {
            newest.fired.fetch_add(1, Relaxed);
            (rule.action)(call, &|call| run_newest(older, call, behaviour))
        }
        None => run_newest(older, call, behaviour),
    }
}
