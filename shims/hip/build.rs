//! Sets how the library is linked, and builds the heap tracker that torture preloads beside it.

use std::path::PathBuf;

fn main() {
    // The name that programs ask for. It stays loaded for its exit handler.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libamdhip64.so,-z,nodelete");

    let source = "src/leftovers/tracker.c";
    println!("cargo::rerun-if-changed={source}");
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    // Without CFLAGS or the profile's flags: it needs its tail calls, and no instrumentation.
    let mut command = std::process::Command::new(cc::Build::new().get_compiler().path());
    command.args(["-O2", "-Wall", "-Wextra", "-shared", "-fPIC", "-pthread"]);
    command.args([source, "-ldl", "-Wl,-z,now", "-o"]);
    let output = (command.arg(folder.join("tracker.so")).output()).expect("a C compiler runs");
    let messages = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{messages}");
    (messages.lines()).for_each(|line| println!("cargo::warning={line}"));
}
