//! A fault for `scripts/real/asan.sh` to find, which shows that the sanitizer is on.

use std::ptr::NonNull;

#[test]
#[ignore = "reads freed memory on purpose: scripts/real/asan.sh"]
fn planted_fault() {
    // `--include-ignored` alone must not be undefined behaviour.
    std::env::var_os("GINPROOF_PLANT").expect("only the script runs this");
    let mut block = Box::new(7_u8);
    let stale = NonNull::from(&mut *block);
    drop(block);
    // SAFETY: it is not. No library call is made, so only instrumented code can notice.
    let byte = unsafe { stale.read_volatile() };
    panic!("{byte} was read from freed memory, and nothing noticed");
}
