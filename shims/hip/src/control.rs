//! The functions of `ginproof/hip.h`, which is where they are documented.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use ginproof_fakes::{Fault, Finding, Rig, Run, Verdict, sweep_with};
use parking_lot::Mutex;

use crate::hooks::{self, Action, Callback, Hook};
use crate::session::{Entered, Session};
use crate::{Settings, api};

static BEGUN: Mutex<Vec<(Entered, Rig)>> = Mutex::new(Vec::new());

/// A copy of `text` for C, which frees it.
fn give(text: impl Display) -> *mut c_char {
    let text = text.to_string();
    // SAFETY: `text` has that many bytes.
    unsafe { libc::strndup(text.as_ptr().cast(), text.len()) }
}

/// # Safety
///
/// `text` must be null or a C string.
unsafe fn take(text: *const c_char) -> Option<String> {
    // SAFETY: by the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into())
}

fn complain(complaint: impl Display) {
    Session::current().report(Finding::misuse(complaint.to_string()));
}

#[unsafe(no_mangle)]
extern "C" fn ginproof_rig_begin() {
    let rig = Rig::new();
    BEGUN.lock().push((Entered::rig(&rig), rig));
}

#[unsafe(no_mangle)]
extern "C" fn ginproof_rig_end() -> *mut c_char {
    let newest = BEGUN.lock().pop();
    match newest {
        Some((_, rig)) => give(rig.finish()),
        None => give(format_args!("{}\n", Finding::misuse("no rig was begun"))),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ginproof_configure(settings: *const c_char) {
    // SAFETY: the header asks for a C string.
    let text = unsafe { take(settings) }.unwrap_or_default();
    match text.parse::<Settings>() {
        Ok(settings) => settings.apply(&Session::current()),
        Err(bad) => complain(bad),
    }
}

#[unsafe(no_mangle)]
extern "C" fn ginproof_findings() -> *mut c_char {
    give(Verdict::from(Session::current().findings()))
}

#[unsafe(no_mangle)]
extern "C" fn ginproof_call_count() -> usize {
    Session::current().shim.call_count()
}

#[unsafe(no_mangle)]
extern "C" fn ginproof_journal(skipped: usize) -> *mut c_char {
    let session = Session::current();
    crate::process::Process::get().note_journal_read(&session);
    let calls = panic::catch_unwind(AssertUnwindSafe(|| session.shim.calls_after(skipped)));
    let calls =
        calls.inspect_err(|_| complain("the journal has forgotten calls that were asked for"));
    give(calls.unwrap_or_default())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ginproof_hook_add(function: *const c_char, at: *const c_char) -> *const Hook {
    // SAFETY: the header asks for C strings.
    let (function, at) = unsafe { (take(function), take(at)) };
    // A misspelt name would make `never` a check that can't fail.
    let function = function.map(|name| {
        api::find(&name).unwrap_or_else(|| {
            complain(format_args!("{name} can't be hooked"));
            "an unknown function"
        })
    });
    let at = at.unwrap_or_else(|| "an unknown place".to_owned());
    Arc::into_raw(hooks::add(function, at))
}

#[unsafe(no_mangle)]
extern "C" fn ginproof_hook_nth(hook: &Hook, n: usize) {
    hook.rule.lock().nth = Some(n);
}

#[unsafe(no_mangle)]
extern "C" fn ginproof_hook_return(hook: &Hook, error: u32) {
    hook.rule.lock().action = Action::Return(error);
}

#[unsafe(no_mangle)]
extern "C" fn ginproof_hook_never(hook: &Hook) {
    hook.rule.lock().action = Action::Never;
}

type Function = Option<unsafe extern "C" fn()>;

#[unsafe(no_mangle)]
unsafe extern "C" fn ginproof_hook_when(hook: &Hook, predicate: Function, context: *mut c_void) {
    hook.rule.lock().when = callback(hook, predicate, context);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ginproof_hook_with(hook: &Hook, action: Function, context: *mut c_void) {
    let action = callback(hook, action, context).map(Action::Run);
    hook.rule.lock().action = action.unwrap_or_default();
}

/// A function takes the arguments of one entry point, so it can't hook them all.
fn callback(hook: &Hook, function: Function, context: *mut c_void) -> Option<Callback> {
    let function = function.filter(|_| hook.function.is_some());
    if function.is_none() {
        let name = hook.function.unwrap_or("any call");
        complain(format_args!("a hook on {name} can't run that function"));
    }
    function.map(|function| Callback { function, context })
}

#[unsafe(no_mangle)]
extern "C" fn ginproof_hook_fired(hook: &Hook) -> usize {
    hook.rule.lock().fired
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ginproof_hook_remove(hook: *const Hook) {
    if !hook.is_null() {
        // SAFETY: this is the reference that `ginproof_hook_add` gave out.
        let hook = unsafe { Arc::from_raw(hook) };
        hooks::remove(&hook, &Session::current());
    }
}

#[unsafe(no_mangle)]
extern "C" fn ginproof_armed(action: extern "C" fn(*mut c_void), context: *mut c_void) {
    Session::current().shim.armed(|| action(context));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ginproof_sweep(
    scenario: extern "C" fn(*mut c_void) -> c_int,
    context: *mut c_void,
    replay: *const c_char,
) -> *mut c_char {
    let only = match Fault::from_env() {
        Ok(only) => only,
        Err(bad) => return give(format_args!("{}: {bad}\n", Fault::VARIABLE)),
    };
    let on_rig = |rig: &Rig| {
        let _entered = Entered::rig(rig);
        (scenario(context) == 0).then_some(()).ok_or(())
    };
    let report = sweep_with(only, |fault| Run::of(Rig::new(), fault, on_rig));
    if report.is_clean() {
        return give("");
    }
    // SAFETY: the header asks for null or a C string.
    let replay = unsafe { take(replay) }.unwrap_or_else(own_command_line);
    give(report.replayed_by(replay))
}

fn own_command_line() -> String {
    let line = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    shell_words::join(String::from_utf8_lossy(&line).split_terminator('\0'))
}
