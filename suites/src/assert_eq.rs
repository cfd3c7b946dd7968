//! The `assert_eq!` of the cases that run on a released library.

/// Ends the case with a [`Finding::mismatch`](ginproof_fakes::Finding::mismatch), which a known
/// bug can match. The standard macro would leave the two values inside its panic's text.
///
/// The left value is what the case got. Use it only under `Rig::run`, which reports the finding.
macro_rules! assert_eq {
    ($got:expr, $expected:expr $(, $message:literal)? $(,)?) => {
        match (&$got, &$expected) {
            (got, expected) if *got == *expected => {}
            (got, expected) => {
                let detail = [format!("at {}:{}", file!(), line!()) $(, format!($message))?];
                let finding = ginproof_fakes::Finding::mismatch(got, expected);
                std::panic::resume_unwind(Box::new(finding.detail(detail.join(": "))))
            }
        }
    };
}
