//! `ginproof doctor`. Its real downloads are tried by `scripts/real/install-tools.sh`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use crate::tree::{DOUBLE, Run, TEST, Tree};

/// Runs on a machine whose only programs are in the tree's `bin`.
fn bare(tree: &Tree, args: &str) -> Run {
    let mut command = tree.command(args);
    for variable in ["HOME", "XDG_CACHE_HOME", "CARGO_HOME"] {
        command.env(variable, tree.root.join("home"));
    }
    command
        .env_remove("RUSTC")
        .env("PATH", tree.root.join("bin"));
    Run::of(&mut command)
}

fn script(tree: &Tree, name: &str, body: &str) {
    // Another thread's child could inherit a file that we have open for writing, and then the
    // script could not be run. A copy that `cp` wrote is safe from that.
    tree.write("draft", format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{body}\n"));
    fs::set_permissions(tree.root.join("draft"), fs::Permissions::from_mode(0o755)).unwrap();
    fs::create_dir_all(tree.root.join("bin")).unwrap();
    let _ = Run::of(tree.program("cp").args(["draft", &format!("bin/{name}")])).exits(0);
}

/// Where the compiler and Cargo are, with none of the gate's tools.
fn sysroot_bin(tree: &Tree) -> PathBuf {
    let run = Run::of(tree.program("rustc").args(["--print", "sysroot"])).exits(0);
    PathBuf::from(run.stdout.trim_end()).join("bin")
}

fn machine_without_llvm() -> Tree {
    let tree = Tree::empty();
    let about = "printf 'host: h\\nrelease: 9.9.9\\nLLVM version: 99.1.0\\n'";
    script(&tree, "rustc", about);
    script(&tree, "cargo-nextest", "echo cargo-nextest 0.9.200");
    script(&tree, "cargo-llvm-cov", "echo cargo-llvm-cov 0.9.0");
    script(&tree, "cargo-mutants", "echo cargo-mutants 27.1.0");
    script(&tree, "llvm-cov", "echo Debian LLVM version 14.0.6");
    tree
}

#[test]
fn this_machine_has_every_tool() {
    let report = Tree::empty().json("doctor").passes();
    assert_eq!(report["summary"], "5 of the gate's 5 tools are there");
}

#[test]
fn a_tool_of_the_wrong_release_is_missing() {
    let tree = machine_without_llvm();
    let run = bare(&tree, "doctor").exits(3);
    run.shows("tool-missing: llvm-cov 99 (rustc's LLVM) is missing (");
    run.shows("llvm-cov is 14.0.6)");
}

#[test]
fn the_next_source_is_tried_and_a_second_install_does_nothing() {
    let tree = machine_without_llvm();
    script(&tree, "rustup", "echo no network >&2; exit 1");
    let run = bare(&tree, "doctor --install").exits(3);
    run.shows("no network").shows("micromamba is not on PATH");

    script(&tree, "llvm-99", "echo LLVM version 99.1.0");
    let creates = r#"[ "$8" = llvm-tools=99 ] && mkdir -p "$7/bin" &&
        for tool in cov profdata; do cp "$(dirname "$0")/llvm-99" "$7/bin/llvm-$tool"; done"#;
    script(&tree, "micromamba", creates);
    let first = bare(&tree, "doctor --install").exits(0);
    let tried = "installing llvm-cov from rustup\ninstalling llvm-cov from conda-forge\n";
    assert_eq!(first.stderr, tried);
    first.shows("home/ginproof/tools/bin/llvm-profdata-99");
    assert_eq!(bare(&tree, "doctor --install").exits(0).stderr, "");
}

#[test]
fn a_tool_is_built_without_its_lock_file_if_the_mirror_lacks_a_release() {
    let tree = machine_without_llvm();
    script(&tree, "llvm-cov", "echo LLVM version 99.1.0");
    script(&tree, "llvm-profdata", "echo LLVM version 99.1.0");
    let bin = tree.root.join("bin");
    fs::rename(bin.join("cargo-mutants"), bin.join("built")).unwrap();
    let installs = r#"[ "$1 $2 $3" = "install cargo-mutants@27.1.0 --root" ] &&
        mkdir -p "$4/bin" && cp "$(dirname "$0")/built" "$4/bin/cargo-mutants""#;
    script(&tree, "cargo", installs);
    let run = bare(&tree, "doctor --install").exits(0);
    run.shows("home/ginproof/tools/bin/cargo-mutants");
}

#[test]
fn the_gate_says_how_to_get_a_missing_tool() {
    let tree = Tree::package(&[DOUBLE, TEST]);
    symlink(sysroot_bin(&tree), tree.root.join("bin")).unwrap();
    for command in ["gate", "coverage", "mutants"] {
        bare(&tree, command).refuses(3, "is missing: run `ginproof doctor --install`");
    }
}

#[test]
fn a_mutation_run_refuses_another_release_of_cargo_mutants() {
    let tree = Tree::package(&[DOUBLE, TEST]);
    script(&tree, "cargo-mutants", "echo cargo-mutants 25.0.0");
    for name in ["cargo", "rustc"] {
        let link = tree.root.join("bin").join(name);
        symlink(sysroot_bin(&tree).join(name), link).unwrap();
    }
    bare(&tree, "mutants").refuses(3, "cargo-mutants is 25.0.0");
}

#[test]
fn a_machine_without_rust_still_has_its_devices_listed() {
    let tree = Tree::empty();
    let run = bare(&tree, "doctor").exits(3);
    run.shows("NVIDIA GPU").shows("HIP").shows("install Rust");
}
