//! The copy in which mutants are tried: what it holds, and what a user is told if that is too little.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::command::text;
use crate::tree::{Run, Tree, YES};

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
    tree.write("plan.txt", "words");
    tree.member("rust", "tiny", "", &[reads, YES, CHECKS]);
    tree.text("mutants --dir rust")
        .refuses(3, "the workspace compiles, but the copy");
    assert!(!tree.root.join("rust/Cargo.lock").exists());

    let asks = "[workspace.metadata.ginproof]\ncopy = ['../plan.txt']";
    tree.manifest("rust", "tiny", asks);
    tree.json("mutants --dir rust").passes();
    tree.edit("rust/Cargo.toml", "plan", "plna");
    tree.text("mutants --dir rust")
        .refuses(2, "`copy` names ../plna.txt");

    tree.manifest("rust", "tiny", "").commit_as_old();
    tree.json("gate --dir rust").passes();
}

#[test]
fn a_test_that_fails_only_in_the_copy_says_so() {
    let reads = "#[test] fn reads() { std::fs::read(\"model.bin\").unwrap(); }";
    let tree = Tree::package(&[YES, CHECKS, reads]);
    tree.write(".gitignore", "*.bin")
        .write("model.bin", "")
        .write("mutants.toml", "gitignore = true");
    let finding = tree.commit_as_old().json("gate").finding("test-failed");
    let message = text(&finding["message"]);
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
    let data = "pub const DATA: &str = concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/data\");";
    let uses = "[dependencies]\nkit.path = '../kit'";
    tree.member("rust", "tiny", uses, &[YES, CHECKS, test]);
    tree.member("kit", "kit", "", &[data]);
    tree.write("kit/data", "precious").commit_as_old();
    tree.json("mutants --dir rust").passes();
    assert_eq!(tree.read("kit/data"), "precious");
}

#[test]
fn a_unit_outside_the_workspaces_directory_is_refused() {
    let tree = Tree::package(&[YES, CHECKS]);
    tree.manifest(".", "tiny", "[workspace]\nmembers = ['../far']");
    tree.member("../far", "far", "workspace = '../my trée'", &[YES]);
    tree.text("gate").refuses(2, "far lies outside");
}
