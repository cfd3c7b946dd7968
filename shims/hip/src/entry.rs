//! The one path of every entry point: hooks in C, then the seam, then the log.

use std::cell::Cell;
use std::collections::BTreeSet;

use ginproof_fakes::c_shim::{EntryPoint, Forwarded, ShimReply, on_behalf_of};
use ginproof_fakes::hip::FakeHip;
use ginproof_fakes::{Call, Finding, FindingKind, Ledger, Reply, Show};
use ginproof_seams::hip::HipError;
use parking_lot::Mutex;

use crate::hooks::{self, Callback, Taken};
use crate::linked;
use crate::process::{Process, say};
use crate::recorder::Recorder;
use crate::session::Session;
use crate::site::{self, KnownSite};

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
    if linked::is_in_use() {
        return linked::enter(body);
    }
    let (process, session) = (Process::get(), Session::current());
    process.before_call();
    let call = Entered {
        name,
        site: site::current(name),
        session: &session,
        recorder: process.recorder_of(&session),
    };
    let code = match hooks::dispatch(name, call.can_fail(), call_back) {
        Taken::WentOn(code) => call.with_last_error(code),
        Taken::Answered(code) => {
            call.record_answer(code, body);
            call.with_last_error(code)
        }
        Taken::No => {
            NAME.set(name);
            let attempt = process.attempt(&session, call.site);
            let is_chosen = attempt.as_ref().is_some_and(|it| it.is_chosen);
            let made = call.forward(None, is_chosen, || body(&session.hip));
            attempt.inspect(|attempt| process.conclude(attempt, made.fallible));
            match made.called {
                true => code_of(&made.value),
                false => call.with_last_error(call.record_refusal(made.value)),
            }
        }
    };
    call.recorder.inspect(|it| it.tell_findings(&session));
    code
}

/// A call of the program's that has not returned.
struct Entered<'a> {
    name: &'static str,
    site: &'static KnownSite,
    session: &'a Session,
    recorder: Option<&'static Recorder>,
}

impl Entered<'_> {
    /// What these return is not their own failure.
    fn can_fail(&self) -> bool {
        !matches!(
            self.name,
            "hipGetLastError" | "hipPeekAtLastError" | "hipExtGetLastError"
        )
    }

    /// For a result that the fake did not give, and so has not noted.
    fn with_last_error(&self, code: u32) -> u32 {
        if self.can_fail() {
            let result = (code == 0).then_some(()).ok_or(HipError(code));
            self.session.hip.note_result(result);
        }
        code
    }

    fn forward<T>(
        &self,
        answer: Option<ShimReply>,
        is_chosen: bool,
        action: impl FnOnce() -> T,
    ) -> Forwarded<T> {
        let entry = EntryPoint {
            name: self.name,
            answer,
            source: Some(self.site),
            is_chosen,
            numbered: self.recorder.map(|it| it.await_number(self.site)),
        };
        on_behalf_of(entry, action)
    }

    /// Runs the body dry, so that the journal has the arguments by name, and so that a release
    /// which the hook failed is no leak.
    fn record_answer(&self, code: u32, body: Body<'_>) {
        let answer = Some(ShimReply {
            text: text_of(code),
            is_failure: code != 0,
        });
        let hip = &self.session.hip;
        let last_error = hip.replace_last_error(None);
        NAME.set(self.name);
        DRY_RUN.set(true);
        if !self.forward(answer, false, || body(hip)).called {
            self.forward(answer, false, || Unseen::record(self.session, code, None));
        }
        DRY_RUN.set(false);
        hip.replace_last_error(last_error);
    }

    fn record_refusal(&self, result: Result<(), Refusal>) -> u32 {
        // The runtime looks for a device before it looks at the arguments.
        let needs_a_device = self.name.starts_with("hip") && !self.name.contains("DrvGetError");
        let (mut code, mut finding) = (code_of(&result), None);
        match result {
            Err(Refusal::NotFaked(what)) => {
                name_unfaked(&what);
                finding = Some(Finding::new(FindingKind::NotFaked, what));
            }
            Err(_) if needs_a_device && self.session.hip.has_no_device() => {
                code = HipError::NO_DEVICE.0;
            }
            _ => {}
        }
        let record = || Unseen::record(self.session, code, finding);
        self.forward(None, false, record).value
    }
}

/// Says so at once, since the program may give up or crash before any finding is printed.
pub fn name_unfaked(what: &str) {
    static NAMED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if NAMED.lock().insert(what.to_owned()) {
        say(format_args!(
            "{what} is not faked, and gives hipErrorNotSupported"
        ));
    }
}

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
