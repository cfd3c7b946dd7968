//! A case: one behaviour, stated once for every implementation.

use std::panic;

use ginproof_fakes::{Fake, Fault, Rig, Run, SweepReport, Verdict, sweep_with};
use ginproof_seams::Status;
use parking_lot::Mutex;

/// What a case returns to be run under the fault sweep.
pub type Swept = Result<(), Status>;

/// One case, with its values filled in.
#[non_exhaustive]
pub struct Case {
    /// The function's name, and then its values, as in `flush_ends_a_run[3]`.
    pub name: String,
    /// The ids of the rules that it checks.
    pub rules: &'static [&'static str],
    /// Its code.
    pub body: Body,
}

/// The code of a [`Case`].
pub enum Body {
    /// Runs once.
    Plain(Box<dyn Fn(&Rig) + Send + Sync>),
    /// Runs once for every fault.
    Sweep(Box<dyn Fn(&Rig) -> Swept + Send + Sync>),
}

impl Body {
    /// Runs it once. A plain case that returns has succeeded.
    pub fn run(&self, rig: &Rig) -> Swept {
        match self {
            Self::Plain(body) => {
                body(rig);
                Ok(())
            }
            Self::Sweep(body) => body(rig),
        }
    }
}

/// The result of [`Case::run`].
#[derive(Clone, Debug)]
pub enum CaseOutcome {
    /// A plain case ran.
    Plain(Verdict),
    /// A sweep ran.
    Sweep(Box<SweepReport>),
    /// The subject can't do what the case needs. This is not a pass.
    NotRun(String),
}

/// Holds the reason that a case could not run. A runner takes it from the rig with [`Rig::fake`].
pub struct NotRun(Mutex<Option<String>>);

impl Fake for NotRun {
    fn attach(_: &Rig) -> Self {
        Self(Mutex::default())
    }
}

impl NotRun {
    /// Ends the case that is running on `rig`.
    pub fn because(rig: &Rig, reason: String) -> ! {
        *rig.fake::<Self>().0.lock() = Some(reason.clone());
        panic::resume_unwind(Box::new(reason))
    }

    /// Why the case was ended, if it was.
    pub fn reason(&self) -> Option<String> {
        self.0.lock().clone()
    }
}

/// What a case's function may return: nothing, or [`Swept`].
pub trait CaseReturn: Sized {
    fn body(function: impl Fn(&Rig) -> Self + Send + Sync + 'static) -> Body;
}

impl CaseReturn for () {
    fn body(function: impl Fn(&Rig) + Send + Sync + 'static) -> Body {
        Body::Plain(Box::new(function))
    }
}

impl CaseReturn for Swept {
    fn body(function: impl Fn(&Rig) -> Self + Send + Sync + 'static) -> Body {
        Body::Sweep(Box::new(function))
    }
}

impl Case {
    /// A case whose `function` returns nothing or [`Swept`]. [`cases!`](crate::cases) calls this.
    pub fn define<T: CaseReturn>(
        name: String,
        rules: &'static [&'static str],
        function: impl Fn(&Rig) -> T + Send + Sync + 'static,
    ) -> Self {
        Self {
            name,
            rules,
            body: T::body(function),
        }
    }

    /// Runs the case in this process, on rigs from `fresh_rig`. A sweep tries every
    /// fault, or `only` that one.
    pub fn run(&self, only: Option<Fault>, fresh_rig: impl Fn() -> Rig) -> CaseOutcome {
        let mut reason = None;
        let mut run = |fault| {
            let rig = fresh_rig();
            let not_run = rig.fake::<NotRun>();
            let run = Run::of(rig, fault, |rig| self.body.run(rig));
            reason = reason.take().or(not_run.reason());
            run
        };
        let outcome = match self.body {
            Body::Plain(_) => CaseOutcome::Plain(run(None).verdict),
            Body::Sweep(_) => CaseOutcome::Sweep(Box::new(sweep_with(only, run))),
        };
        reason.map_or(outcome, CaseOutcome::NotRun)
    }

    /// Runs the case on our own code, as a test.
    pub fn assert_passes(&self) {
        let only = Fault::from_env().unwrap_or_else(|bad| panic!("{}: {bad}", Fault::VARIABLE));
        let name = &self.name;
        match self.run(only, Rig::new) {
            CaseOutcome::Plain(verdict) => {
                assert!(verdict.findings.is_empty(), "{name}\n{verdict}")
            }
            CaseOutcome::Sweep(report) => assert!(report.is_clean(), "{name}\n{report}"),
            CaseOutcome::NotRun(reason) => panic!("{name} did not run: {reason}"),
        }
    }
}

/// Defines the cases of one file.
///
/// Each function becomes a `#[test]` where the file is compiled into a test binary,
/// and entries of the file's `cases()` everywhere. `#[values]` makes a case of each
/// value, and a function that returns [`Swept`] runs under the fault sweep.
///
/// ```
/// use ginproof_suites::proxy::prelude::*;
///
/// cases!(
///     #[rules(P5)]
///     fn handle_needs_progress(rig: &Rig, #[values(1, 2, 3)] layout: i32) {
///         let ctx = rig.context(Config::default().layout(layout));
///         assert!(ctx.device_handle().needs_progress);
///     }
/// );
/// # fn main() {
/// assert_eq!(cases()[1].name, "handle_needs_progress[2]");
/// # }
/// ```
#[macro_export]
macro_rules! cases {
    ($(
        $(#[doc = $doc:literal])*
        #[rules($($rule:ident),+)]
        fn $name:ident(
            $rig:ident: &Rig
            $(, #[values($($value:expr),+ $(,)?)] $parameter:ident: $type:ty)* $(,)?
        ) $(-> $returned:ty)? $body:block
    )*) => {
        // A module and a function may share a name.
        $(mod $name {
            use super::*;

            $(#[doc = $doc])*
            fn body($rig: &Rig $(, $parameter: $type)*) $(-> $returned)? $body

            pub(super) fn cases() -> Vec<$crate::Case> {
                let rules = &[$(stringify!($rule)),+];
                let name = stringify!($name).to_owned();
                let mut cases = Vec::new();
                $crate::cases!(@each cases rules name body [] $($parameter: $type = [$($value),+])*);
                cases
            }
        })*

        $(
            #[test]
            fn $name() {
                $name::cases().iter().for_each($crate::Case::assert_passes);
            }
        )*

        /// The cases of this file. If no list of cases calls this, the compiler warns.
        pub fn cases() -> Vec<$crate::Case> {
            [$($name::cases()),*].into_iter().flatten().collect()
        }
    };
    (@each $cases:ident $rules:ident $name:ident $body:ident [$($bound:ident)*]) => {
        $cases.extend([$crate::Case::define($name, $rules, move |rig| $body(rig $(, $bound)*))])
    };
    (
        @each $cases:ident $rules:ident $name:ident $body:ident [$($bound:ident)*]
        $parameter:ident: $type:ty = [$($value:expr),+] $($rest:tt)*
    ) => {
        let values: &[($type, &str)] = &[$(($value, stringify!($value))),+];
        for &($parameter, text) in values {
            let name = format!("{}[{}]", $name, text.trim_matches('"'));
            $crate::cases!(@each $cases $rules name $body [$($bound)* $parameter] $($rest)*);
        }
    };
}
