//! Hooks that are written in C. They sit in front of the entry points, where the
//! arguments are still as the program gave them.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use ginproof_fakes::{Finding, FindingKind};
use parking_lot::Mutex;

use crate::session::Session;

/// A C function that takes `context` and then the arguments of the hooked function.
#[derive(Clone, Copy)]
pub struct Callback {
    pub function: unsafe extern "C" fn(),
    pub context: *mut c_void,
}

// SAFETY: the header says that a hook runs on whichever thread makes the call.
unsafe impl Send for Callback {}

#[derive(Clone, Copy, Default)]
pub enum Action {
    /// Only counts.
    #[default]
    Pass,
    Never,
    Return(u32),
    Run(Callback),
}

#[derive(Default)]
pub struct Rule {
    pub when: Option<Callback>,
    pub nth: Option<usize>,
    pub action: Action,
    pub fired: usize,
    seen: usize,
}

pub struct Hook {
    /// `None` for every function that can fail.
    pub function: Option<&'static str>,
    pub rule: Mutex<Rule>,
    written_at: String,
}

/// Oldest first.
static HOOKS: Mutex<Vec<Arc<Hook>>> = Mutex::new(Vec::new());

/// A hook's function that is running on this thread.
struct Running {
    function: &'static str,
    /// The hooks that its own calls to that function go on to.
    older: Vec<Arc<Hook>>,
    went_on: bool,
}

thread_local! {
    // Never dropped, because destructors call HIP while a thread exits.
    static RUNNING: ManuallyDrop<RefCell<Vec<Running>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

thread_local!(static HAS_RUN_CODE: Cell<bool> = const { Cell::new(false) });

/// Whether the hook that has just answered on this thread ran the test's own function.
pub fn has_run_code() -> bool {
    HAS_RUN_CODE.get()
}

pub fn add(function: Option<&'static str>, written_at: String) -> Arc<Hook> {
    let hook = Arc::new(Hook {
        function,
        rule: Mutex::default(),
        written_at,
    });
    HOOKS.lock().push(hook.clone());
    hook
}

pub fn remove(hook: &Hook, session: &Session) {
    let is_it = |other: &mut Arc<Hook>| std::ptr::eq(&**other, hook);
    let removed = HOOKS.lock().extract_if(.., is_it).next();
    removed.inspect(|hook| hook.judge(session));
}

pub fn remove_all(session: &Session) {
    let forgotten = std::mem::take(&mut *HOOKS.lock());
    forgotten.iter().for_each(|hook| hook.judge(session));
}

/// What the hooks made of a call.
pub enum Taken {
    /// None of them answered, so the fake has to.
    No,
    /// One answered in the fake's place.
    Answered(u32),
    /// One called the function itself, and then answered.
    WentOn(u32),
}

/// Offers a call to the hooks, newest first. `call_back` hands its arguments to C.
pub fn dispatch(
    function: &'static str,
    can_fail: bool,
    call_back: &dyn Fn(Callback) -> u32,
) -> Taken {
    let mut hooks = hooks_for(function);
    while let Some(hook) = hooks.pop() {
        let is_named = hook.function.map_or(can_fail, |name| name == function);
        match is_named.then(|| hook.fire(call_back)).flatten() {
            None | Some(Action::Pass | Action::Never) => {}
            Some(Action::Return(code)) => {
                HAS_RUN_CODE.set(false);
                return Taken::Answered(code);
            }
            Some(Action::Run(callback)) => return run(function, hooks, || call_back(callback)),
        }
    }
    Taken::No
}

fn hooks_for(function: &'static str) -> Vec<Arc<Hook>> {
    RUNNING.with(|running| {
        let mut running = running.borrow_mut();
        match running.iter_mut().rfind(|it| it.function == function) {
            Some(caller) => {
                caller.went_on = true;
                caller.older.clone()
            }
            None => HOOKS.lock().clone(),
        }
    })
}

fn run(function: &'static str, older: Vec<Arc<Hook>>, action: impl FnOnce() -> u32) -> Taken {
    let frame = Running {
        function,
        older,
        went_on: false,
    };
    RUNNING.with(|running| running.borrow_mut().push(frame));
    let code = action();
    HAS_RUN_CODE.set(true);
    match RUNNING.with(|running| running.borrow_mut().pop()) {
        Some(Running { went_on: true, .. }) => Taken::WentOn(code),
        _ => Taken::Answered(code),
    }
}

impl Hook {
    /// The action, if this call is one that the hook is for.
    fn fire(&self, call_back: &dyn Fn(Callback) -> u32) -> Option<Action> {
        let when = self.rule.lock().when;
        when.is_none_or(|when| call_back(when) != 0).then_some(())?;
        let mut rule = self.rule.lock();
        rule.seen += 1;
        rule.nth.is_none_or(|nth| nth == rule.seen).then_some(())?;
        rule.fired += 1;
        Some(rule.action)
    }

    fn judge(&self, session: &Session) {
        let (rule, at) = (self.rule.lock(), &self.written_at);
        let (kind, detail) = match (rule.action, rule.fired) {
            (Action::Never, 0) => return,
            (Action::Never, _) => (
                FindingKind::Misuse,
                format!("was called, which {at} forbids"),
            ),
            (_, 0) => (
                FindingKind::IdleHook,
                format!("was hooked at {at}, which never fired"),
            ),
            _ => return,
        };
        let function = self.function.unwrap_or("any call");
        session.report(Finding::new(kind, function).detail(detail));
    }
}
