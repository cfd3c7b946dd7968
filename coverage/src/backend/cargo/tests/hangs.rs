//! Hangs that are proved and not waited out, and waits that only look like them.

use super::*;

/// Each function has one mutant, which makes its test wait.
fn waiting(tests: &[(&str, &str)]) -> MutationRun {
    let mut source = String::from(
        "#![allow(unused_imports)]
        use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
        use std::sync::mpsc::channel;
        use std::time::{Duration, Instant};
        use std::{hint::black_box, thread};
        #[cfg(test)] static DONE: AtomicBool = AtomicBool::new(false);
        #[cfg(test)] const A_WHILE: Duration = Duration::from_millis(400);
        #[cfg(test)] unsafe extern \"C\" {
            fn signal(number: i32, handler: extern \"C\" fn(i32)) -> usize;
            fn ualarm(microseconds: u32, interval: u32) -> u32;
        }\n",
    );
    for (name, wait) in tests {
        source += &format!(
            "pub fn {name}() -> bool {{ true }}
            #[test] fn of_{name}() {{ if !{name}() {{ {wait} }} }}\n"
        );
    }
    let mut bench = Bench::package(&source);
    // No test that ends by itself comes near this limit.
    bench.options.mutation.limits.timeout = Some(std::time::Duration::from_secs(30));
    bench.run()
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_closed_loop_and_a_deadlock_are_not_waited_out() {
    let run = waiting(&[
        (
            "spins",
            "let mut at = 0; while b\"ab\".get(at).is_some() { at = 1 - at }",
        ),
        (
            "blocks",
            "let (_kept, never) = channel::<()>(); never.recv().unwrap()",
        ),
    ]);
    assert_eq!(verdicts(&run), ["timeout"; 2]);
    for outcome in run.outcomes {
        assert!(outcome.detail.unwrap().contains("can never end"));
    }
}

#[test]
fn a_wait_that_something_ends_is_no_hang() {
    let spin = "while !DONE.load(SeqCst) {}";
    let set_after =
        |wait| format!("thread::spawn(|| {{ {wait} DONE.store(true, SeqCst) }}); {spin}");
    let timed = "let (_kept, never) = channel::<()>(); let _ = never.recv_timeout(A_WHILE);";
    let by_signal = format!(
        "extern \"C\" fn set(_: i32) {{ DONE.store(true, SeqCst) }}
        unsafe {{ signal(14, set); ualarm(400_000, 0) }}; {spin}"
    );
    let tests = [
        ("by_a_sleeper", &*set_after("thread::sleep(A_WHILE);")),
        ("by_a_timed_wait", &set_after(timed)),
        ("by_its_own_deadline", timed),
        ("by_a_signal", &by_signal),
        (
            "by_the_clock",
            "let start = Instant::now(); while start.elapsed() < A_WHILE {}",
        ),
        (
            "by_a_count",
            "for turn in 0..30_000_000 { black_box(turn); }",
        ),
    ];
    let run = waiting(&tests);
    assert_eq!(verdicts(&run), ["missed"; 6], "{}", table(&run));
}
