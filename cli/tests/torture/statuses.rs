//! A shell gives a death by signal N the status 128 + N, but a program may exit with that too.

use rstest::rstest;

use crate::{Folder, folder};

#[rstest]
fn a_high_exit_status_is_no_signal(folder: Folder, #[values(134, 137, 139)] status: i32) {
    let source = format!(
        "int hipSetDevice(int); int main(void) {{ return hipSetDevice(0) ? {status} : 0; }}"
    );
    std::fs::write(folder.0.path().join("exits.c"), source).unwrap();
    folder.build("cc exits.c -Lhip/lib -lamdhip64");
    let passed = "PASS: calls failed 1, runs 2, findings 0\n";
    folder.torture("-- ./a.out").prints(0, passed);
    let run = folder.torture(&format!("-- sh -c 'exit {status}'"));
    run.notes(&format!("exits with status {status}"));
}

#[rstest]
fn a_signal_is_no_exit_status(folder: Folder) {
    let run = folder.torture("-- sh -c 'kill -TERM $$'");
    run.refuses(3, "died of signal: 15");
}
