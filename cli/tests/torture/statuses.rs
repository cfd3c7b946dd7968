//! A shell gives a death by signal N the status 128 + N, but a program may exit with that too.

use rstest::rstest;

use crate::{Folder, folder};

#[rstest]
fn a_high_exit_status_is_no_signal(folder: Folder, #[values(134, 137, 139)] status: i32) {
    let source = format!(
        "int hipSetDevice(int); int main(void) {{ return hipSetDevice(0) ? {status} : 0; }}"
    );
    std::fs::write(folder.0.path().join("exits.c"), source).unwrap();
    assert_eq!(folder.shell("cc exits.c -Lhip/lib -lamdhip64").0, 0);
    let passed = "PASS: calls failed 1, runs 1, findings 0\n";
    assert_eq!(folder.torture("-- ./a.out"), (0, passed.into()));

    let (_, text) = folder.torture(&format!("-- sh -c 'exit {status}'"));
    assert!(
        text.contains(&format!("exits with status {status}")),
        "{text}"
    );
}

#[rstest]
fn a_signal_is_no_exit_status(folder: Folder) {
    let (status, text) = folder.torture("-- sh -c 'kill -TERM $$'");
    assert!(status == 3 && text.contains("died of signal: 15"), "{text}");
}
