//! The one path of every entry point: hooks in C, then the seam, then the log.

use std::cell::Cell;

use ginproof_fakes::c_shim::{EntryPoint, ShimReply, on_behalf_of};
use ginproof_fakes::hip::FakeHip;
use ginproof_fakes::{Call, Finding, FindingKind, Ledger, Reply, Show};
use ginproof_seams::hip::HipError;

use crate::hooks::{self, Callback, Taken};
use crate::process::Process;
use crate::session::Session;

/// Why an entry point fails.
pub enum Refusal {
    Error(HipError),
    /// The real runtime has this, and the fake lacks it.
    NotFaked(String),
}

impl From<HipError> for Refusal {
    fn from(error: HipError) -> Self {
        Self::Error(error)
    }
}

/// What an entry point does: it decodes its arguments, and makes at most one seam call.
pub type Body<'a> = &'a dyn Fn(&FakeHip) -> Result<(), Refusal>;

pub fn enter(name: &'static str, call_back: &dyn Fn(Callback) -> u32, body: Body<'_>) -> u32 {
    let (process, session) = (Process::get(), Session::current());
    process.before_call();
    // What these return is not their own failure.
    let can_fail = !matches!(name, "hipGetLastError" | "hipPeekAtLastError");
    let as_last_error = |code| (can_fail && code != 0 && code != NOT_READY).then_some(code);

    let (code, last_error, fallible) = match hooks::dispatch(name, can_fail, call_back) {
        Taken::WentOn(code) => (code, as_last_error(code), None),
        Taken::Answered(code) => {
            record_answer(&session, name, code, body);
            (code, as_last_error(code), None)
        }
        Taken::No => {
            NAME.set(name);
            let made = on_behalf_of(entry(name, None), || body(&session.hip));
            if made.called {
                (code_of(&made.value), None, made.fallible)
            } else {
                let code = record_refusal(&session, name, made.value);
                (code, as_last_error(code), None)
            }
        }
    };
    if let Some(code) = last_error {
        session.hip.replace_last_error(Some(HipError(code)));
    }
    process.after_call(&session, name, fallible);
    code
}

fn entry(name: &'static str, answer: Option<ShimReply>) -> EntryPoint {
    EntryPoint {
        name,
        answer,
        ..EntryPoint::default()
    }
}

const NOT_READY: u32 = HipError::NOT_READY.0;

fn code_of(result: &Result<(), Refusal>) -> u32 {
    match result {
        Ok(()) => 0,
        Err(Refusal::Error(error)) => error.0,
        Err(Refusal::NotFaked(_)) => HipError::NOT_SUPPORTED.0,
    }
}

fn text_of(code: u32) -> &'static str {
    match HipError(code).describe() {
        Some((name, _)) => name,
        None if code == 0 => "ok",
        None => "an error",
    }
}

/// Runs the body dry, so that the journal has the arguments by name, and so that a release
/// which the hook failed is no leak.
fn record_answer(session: &Session, name: &'static str, code: u32, body: Body<'_>) {
    let answer = Some(ShimReply {
        text: text_of(code),
        is_failure: code != 0,
    });
    let last_error = session.hip.replace_last_error(None);
    DRY_RUN.set(true);
    if !on_behalf_of(entry(name, answer), || body(&session.hip)).called {
        on_behalf_of(entry(name, answer), || Unseen::record(session, code, None));
    }
    DRY_RUN.set(false);
    session.hip.replace_last_error(last_error);
}

thread_local!(static DRY_RUN: Cell<bool> = const { Cell::new(false) });

thread_local!(static NAME: Cell<&'static str> = const { Cell::new("") });

/// The entry point whose body this thread is running.
pub fn current_name() -> &'static str {
    NAME.get()
}

/// Whether a hook has answered this call, so that the results are the hook's to write.
pub fn is_dry_run() -> bool {
    DRY_RUN.get()
}

fn record_refusal(session: &Session, name: &'static str, result: Result<(), Refusal>) -> u32 {
    let code = code_of(&result);
    let finding = match result {
        Err(Refusal::NotFaked(what)) => Some(Finding::new(FindingKind::NotFaked, what)),
        _ => None,
    };
    on_behalf_of(entry(name, None), || Unseen::record(session, code, finding)).value
}

/// A call that never reaches the seam. The journal has it without its arguments.
#[derive(Clone)]
struct Unseen;

struct Code(u32);

impl Unseen {
    fn record(session: &Session, code: u32, finding: Option<Finding>) -> u32 {
        let behaviour = |Self| {
            finding.iter().for_each(|it| session.report(it.clone()));
            Code(code)
        };
        session.shim.0.dispatch(Self, &behaviour, &drop).0
    }
}

impl Call for Unseen {
    const NAME: &'static str = "hip";
    type Reply = Code;

    fn show_arguments(&self, _: &Ledger) -> Vec<String> {
        vec!["...".to_owned()]
    }
}

impl Reply for Code {}

impl Show for Code {
    fn show(&self, _: &Ledger) -> String {
        text_of(self.0).to_owned()
    }
}
