//! What a run of the program says.

use std::process::Command;

/// The exit status, and the standard output or else the error.
pub fn by(command: &mut Command) -> (i32, String) {
    let output = command.output().unwrap();
    let text = if output.stdout.is_empty() {
        output.stderr
    } else {
        output.stdout
    };
    let text = String::from_utf8(text).unwrap();
    (output.status.code().unwrap(), text)
}
