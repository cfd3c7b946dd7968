//! The copy in which mutants are tried: what it holds, and what a user is told if that is too little.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::tree::{Run, Tree, YES, manifest};

const CHECKS: &str = "#[test] fn t() { assert!(yes()) }\n";

#[test]
fn a_mutant_cannot_delete_through_a_link() {
    let tree = Tree::package(&[r#"pub fn scratch() -> &'static str { "scratch" }
        #[test] fn cleans() {
            for entry in std::fs::read_dir(format!("data/{}", scratch())).into_iter().flatten() {
                let _ = std::fs::remove_file(entry.unwrap().path());
            }
            assert_eq!(scratch(), "scratch");
        }"#]);
    tree.write("../data/keep", "precious");
    symlink("../data", tree.root.join("data")).unwrap();
    tree.json("gate").passes();
    assert_eq!(tree.read("../data/keep"), "precious");
}

#[test]
fn a_file_above_the_workspace_is_there_if_it_is_in_the_repository_or_asked_for() {
    let tree = Tree::empty();
    let reads = "pub const PLAN: &str = include_str!(\"../../plan.txt\");\n";
    tree.write("plan.txt", "words")
        .write("rust/Cargo.toml", manifest("tiny"))
        .write("rust/src/lib.rs", [reads, YES, CHECKS].concat());
    tree.text("mutants --dir rust")
        .refuses(3, "the workspace compiles, but the copy");
    assert!(!tree.root.join("rust/Cargo.lock").exists());

    let asks = manifest("tiny") + "[workspace.metadata.ginproof]\ncopy = ['../plan.txt']";
    tree.write("rust/Cargo.toml", asks)
        .json("mutants --dir rust")
        .passes();
    tree.edit("rust/Cargo.toml", "plan", "plna")
        .text("mutants --dir rust")
        .refuses(2, "`copy` names ../plna.txt");

    tree.write("rust/Cargo.toml", manifest("tiny"))
        .commit_as_old();
    tree.json("gate --dir rust").passes();
}

#[test]
fn a_test_that_fails_only_in_the_copy_says_so() {
    let reads = "#[test] fn reads() { std::fs::read(\"model.bin\").unwrap(); }";
    let tree = Tree::package(&[YES, CHECKS, reads]);
    tree.write(".gitignore", "*.bin")
        .write("model.bin", "")
        .write("mutants.toml", "gitignore = true");
    let report = tree.commit_as_old().json("gate").finds(&["test-failed"]);
    let message = report["findings"][0]["message"].as_str().unwrap();
    for part in ["passes in the workspace", "lacks model.bin", "copy = [...]"] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn an_unreadable_directory_stops_nothing() {
    let tree = Tree::package(&[YES, CHECKS]);
    tree.write(".gitignore", "volume")
        .commit_as_old()
        .write("volume/data", "");
    let volume = tree.root.join("volume");
    fs::set_permissions(&volume, Permissions::from_mode(0o000)).unwrap();
    let run = Run::of(Tree::without_roots_rights(&mut tree.command("gate --json")));
    fs::set_permissions(&volume, Permissions::from_mode(0o700)).unwrap();
    run.passes();
}

#[test]
fn a_dependency_beside_the_workspace_is_copied_too() {
    let tree = Tree::empty();
    let test = "#[test] fn u() { let _ = std::fs::remove_file(kit::DATA); }";
    tree.write(
        "rust/Cargo.toml",
        manifest("tiny") + "[dependencies]\nkit.path = '../kit'",
    )
    .write("rust/src/lib.rs", [YES, CHECKS, test].concat())
    .write("kit/Cargo.toml", manifest("kit"))
    .write(
        "kit/src/lib.rs",
        "pub const DATA: &str = concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/data\");",
    )
    .write("kit/data", "precious")
    .commit_as_old();
    tree.json("mutants --dir rust").passes();
    assert_eq!(tree.read("kit/data"), "precious");
}

#[test]
fn a_unit_outside_the_workspaces_directory_is_refused() {
    let tree = Tree::package(&[YES, CHECKS]);
    tree.write(
        "Cargo.toml",
        manifest("tiny") + "[workspace]\nmembers = ['../far']",
    )
    .write(
        "../far/Cargo.toml",
        manifest("far") + "workspace = '../my trée'",
    )
    .write("../far/src/lib.rs", YES);
    tree.text("gate").refuses(2, "far lies outside");
}
