//! Features and compiler flags, which decide what code there is to judge.

use crate::command::text;
use crate::tree::{DOUBLE, TEST, Tree};

/// `app` turns on the feature `extra` of `base`, and calls its function without checking it.
fn two_members() -> Tree {
    let tree = Tree::empty();
    let extra = "#[cfg(feature = \"extra\")]\npub fn yes() -> bool {\n    true\n}\n";
    let uses = "[dependencies]\nbase = { path = '../base', features = ['extra'] }";
    let members = "[workspace]\nmembers = ['base', 'app']\nresolver = '2'";
    let (feature, calls) = ("[features]\nextra = []", "#[test] fn t() { base::yes(); }");
    tree.write("Cargo.toml", members);
    tree.member("base", "base", feature, &[DOUBLE, TEST, extra]);
    tree.member("app", "app", uses, &[DOUBLE, TEST, calls]);
    tree
}

#[test]
fn a_function_that_only_another_member_builds_is_no_pass() {
    let tree = two_members();
    let finding = tree.json("gate").finding("mutant-survived");
    assert_eq!(finding["message"], "replace yes -> bool with false");
    assert!(text(&finding["detail"]).contains("test_workspace"));
    tree.replay(&finding).finds(&["mutant-survived"]);
}

#[test]
fn a_feature_of_one_member_leaves_the_others_buildable() {
    let tree = two_members();
    let report = tree
        .json("mutants --features extra")
        .finds(&["mutant-survived"]);
    assert_eq!(report["summary"], "10 of 11 mutants caught");
    tree.text("mutants --features extar").refuses(3, "extar");
}

#[test]
fn capping_the_lints_keeps_the_configured_rustflags() {
    let tree = Tree::package(&[DOUBLE, TEST, "#[cfg(fancy)] pub fn yes() -> bool { true }"]);
    tree.write(".cargo/config.toml", "build.rustflags = ['--cfg', 'fancy']");
    tree.json("mutants --cap-lints").finds(&["mutant-survived"]);
}

#[test]
fn of_the_code_left_out_inside_a_function_only_another_members_is_a_survivor() {
    let source = "pub struct S {\n pub a: u8,\n #[cfg(windows)]\n pub b: u8,\n }
        pub fn s(a: u8) -> S {
            #[cfg(feature = \"extra\")]
            let a = !a;
            #[cfg(windows)]
            let a = a + 1;
            S {
                a,
                #[cfg(windows)]
                b: a + 1,
            }
        }";
    let tree = two_members();
    tree.write("base/src/lib.rs", [DOUBLE, TEST, source].concat())
        .write("app/src/lib.rs", "#[test] fn calls() { base::s(1); }");
    let report = tree.json("gate").finds(&["mutant-survived"]);
    assert_eq!(report["findings"][0]["message"], "delete ! in s");
}
