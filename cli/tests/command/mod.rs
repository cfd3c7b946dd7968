//! Runs the program.

use std::process::Command;

/// The exit status, and stdout, or stderr if stdout is empty.
pub fn status_and_text(command: &mut Command) -> (i32, String) {
    let output = command.output().unwrap();
    let text = if output.stdout.is_empty() {
        output.stderr
    } else {
        output.stdout
    };
    let text = String::from_utf8(text).unwrap();
    (output.status.code().unwrap(), text)
}
