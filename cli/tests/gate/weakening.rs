//! A change answers for the survivors and missed floors that its base didn't have, wherever they are.

use std::os::unix::fs::symlink;

use rstest::rstest;

use crate::tree::{NOT_RUN, Tree, YES};

const LIBRARY: &str = r#"pub mod old;
pub fn no() -> bool { false }
#[cfg(feature = "fast")]
pub mod fast;
#[test]
fn checks() {
    for _ in include_str!("cases.txt").lines() {
        assert!(!no());
    }
}
#[test]
fn other() {}
"#;

/// `no` is well tested. `old` has a survivor and misses its floor.
fn repository() -> Tree {
    let tree = Tree::package(&[LIBRARY]);
    tree.configure("floors.src = 100\n[features]\nfast = []")
        .write(".gitignore", "target\n*.diff\n")
        .write("src/cases.txt", "one\n")
        .write("src/old.rs", YES)
        .write("src/fast.rs", YES.replace("yes", "fast"))
        .commit_as_old();
    tree
}

/// The flag for each way to name the change.
fn change(tree: &Tree, by_diff: bool) -> &'static str {
    tree.git("add .");
    tree.write("change.diff", tree.git("diff old"));
    if by_diff {
        "--in-diff change.diff"
    } else {
        "--base old"
    }
}

#[rstest]
#[case::ignores_a_test(
    "src/lib.rs",
    "fn checks",
    "#[ignore]\nfn checks",
    "no -> bool with true"
)]
#[case::empties_its_data("src/cases.txt", "one\n", "", "no -> bool with true")]
#[case::turns_on_a_feature(
    "Cargo.toml",
    "fast = []",
    "fast = []\ndefault = ['fast']",
    "fast -> bool with false"
)]
#[case::drops_a_cfg(
    "src/lib.rs",
    "#[cfg(feature = \"fast\")]\n",
    "",
    "fast -> bool with false"
)]
fn a_change_fails_for_what_it_leaves_untested_and_for_nothing_older(
    #[case] file: &str,
    #[case] old: &str,
    #[case] new: &str,
    #[case] survivor: &str,
    #[values(false, true)] by_diff: bool,
) {
    let tree = repository();
    let change = change(tree.edit(file, old, new), by_diff);
    let report =
        tree.json(&format!("gate {change}"))
            .finds(&["floor-missed", NOT_RUN, "mutant-survived"]);
    assert!(!report["findings"].to_string().contains("old.rs"));
    assert_eq!(tree.survivors(), [format!("replace {survivor}")]);
}

#[rstest]
fn a_deleted_test_file_is_missed(#[values(false, true)] by_diff: bool) {
    let tree = Tree::package(&[YES]);
    tree.write("tests/only.rs", "#[test] fn t() { assert!(tiny::yes()) }")
        .commit_as_old();
    tree.git("rm -q tests/only.rs");
    tree.json(&format!("mutants {}", change(&tree, by_diff)))
        .finds(&["mutant-survived"]);
}

#[test]
fn a_weaker_test_is_found_with_every_line_still_covered() {
    let tree = repository();
    tree.edit("src/lib.rs", "assert!(!no())", "no()");
    tree.json("gate --base old").finds(&["mutant-survived"]);
}

#[test]
fn a_setting_of_cargos_does_not_leak_into_the_base() {
    let tree = Tree::package(&["#[cfg(fancy)]\n", YES]);
    tree.commit_as_old()
        .write(".cargo/config.toml", "build.rustflags = ['--cfg', 'fancy']");
    tree.json("mutants --base old").finds(&["mutant-survived"]);
}

#[rstest]
#[case::edits_a_test("src/lib.rs", "fn other() {}", "fn other() { assert!(!no()) }")]
#[case::lays_out_old_code_anew("src/old.rs", "{ true }", "{\n    // Why.\n    true\n}")]
fn a_harmless_change_is_not_blamed_for_old_findings(
    #[case] file: &str,
    #[case] old: &str,
    #[case] new: &str,
) {
    let tree = repository();
    let run = tree.edit(file, old, new).text("gate --base old").exits(0);
    run.shows("1 surviving in the base too");
}

#[test]
fn old_code_that_moves_to_another_file_is_still_old() {
    let tree = repository();
    tree.git("mv src/old.rs src/moved.rs");
    tree.edit("src/lib.rs", "mod old", "mod moved");
    tree.json("gate --base old").passes();
}

#[test]
fn a_change_to_product_lines_and_a_new_test_needs_no_run_of_the_base() {
    let tree = repository();
    tree.edit("src/lib.rs", "{ false }", "{ bool::default() }");
    tree.edit("src/lib.rs", "other() {}", "other() {}\n#[test]\nfn t() {}");
    let run = tree.json("gate --base old");
    assert!(!run.stderr.contains("the base"), "{}", run.stderr);
    let mutants = &run.finds(&["mutant-survived"])["total"]["mutants"];
    assert_eq!([&mutants["caught"], &mutants["missed"]], [1, 1]);
}

#[test]
fn a_function_that_loses_its_only_caller_is_missed() {
    let calls = "pub fn and(a: bool) -> bool {\n    a && yes()\n}\n#[test] fn t() { assert!(and(true) && !and(false)) }";
    let tree = Tree::package(&[YES, "\n\n", calls]);
    tree.configure("floors.src = 100")
        .commit_as_old()
        .edit("src/lib.rs", "a && yes()", "a");
    tree.json("gate --base old")
        .finds(&["floor-missed", NOT_RUN, "mutant-survived"]);
    assert_eq!(tree.survivors(), ["replace yes -> bool with false"]);
}

#[rstest]
#[case::of_a_file("floors.src = 50")]
#[case::of_a_unit("unit-floors.tiny = 50")]
fn a_floor_that_was_met_and_is_not_any_more_is_missed(#[case] floor: &str) {
    let tree = Tree::package(&[
        YES,
        "pub fn a() {\n    yes();\n}\npub fn b() {\n}\npub fn c() {}\npub fn d() {}\n#[test] fn t() { a() }",
    ]);
    tree.configure(floor)
        .commit_as_old()
        .edit("src/lib.rs", "    yes();\n", "");
    tree.json("coverage --base old")
        .finds(&["floor-missed", NOT_RUN]);
}

#[test]
fn a_base_that_cannot_be_judged_excuses_nothing_and_the_report_says_why() {
    let tree = Tree::package(&[YES, "#[test] fn t() { nonsense }"]);
    tree.commit_as_old().edit("src/lib.rs", "nonsense", "");
    let run = tree.text("mutants --base old").exits(1);
    run.shows("The base could not be judged");
}

#[test]
fn shards_of_a_change_merge_without_the_old_survivors() {
    let tree = repository();
    tree.edit("src/lib.rs", "assert!(!no())", "no()");
    for shard in 0..2 {
        let command = format!("mutants --base old --shard {shard}/2 --out target/s{shard}");
        tree.command(&command).output().unwrap();
    }
    tree.json("merge target/s0 target/s1")
        .finds(&["mutant-survived"]);
}

#[test]
fn a_change_inside_a_submodule_counts() {
    let tree = Tree::package(&[
        YES,
        "#[test] fn t() { assert!(include_str!(\"../data/skip\").is_empty() <= yes()) }",
    ]);
    tree.write("data/skip", "");
    for step in ["init -q", "add .", "commit -qm data"] {
        tree.git(&format!("-C data {step}"));
    }
    tree.commit_as_old().write("data/skip", "yes");
    let run = tree.text("mutants --base old").exits(1);
    run.omits("could not be judged");
}

/// `rust` is the workspace, and its test is as strong as `kit::check`.
fn beside_a_kit() -> Tree {
    let tree = Tree::empty();
    let uses = "[dev-dependencies]\nkit.path = '../libs/kit'";
    let test = "#[test] fn t() { kit::check(yes()) }";
    tree.member("rust", "tiny", uses, &[YES, test]);
    let check = "pub fn check(ok: bool) { assert!(ok) }";
    tree.member("libs/kit", "kit", "", &[check]);
    tree
}

#[test]
fn a_weaker_helper_beside_the_workspace_is_found_however_large_its_neighbours() {
    let tree = beside_a_kit();
    tree.commit_as_old();
    for name in ["a", "b"] {
        let file = std::fs::File::create(tree.root.join("libs").join(name)).unwrap();
        file.set_len(60 << 20).unwrap();
    }
    tree.edit("libs/kit/src/lib.rs", "assert!(ok)", "");
    tree.json("mutants --dir rust --base old")
        .finds(&["mutant-survived"]);
}

#[test]
fn a_weaker_helper_in_a_member_is_found() {
    let tree = beside_a_kit();
    tree.write("Cargo.toml", "[workspace]\nmembers = ['rust', 'libs/kit']")
        .commit_as_old();
    tree.edit("libs/kit/src/lib.rs", "assert!(ok)", "");
    tree.json("mutants -p tiny --base old")
        .finds(&["mutant-survived"]);
}

#[test]
fn a_change_behind_a_link_is_undone_in_the_base_too() {
    let tree = beside_a_kit();
    let test = "#[test] fn t() { assert!(include_str!(\"../data/skip\") != \"\" || yes()) }";
    tree.write("rust/src/lib.rs", [YES, test].concat())
        .write("data/skip", "");
    symlink("../data", tree.root.join("rust/data")).unwrap();
    tree.commit_as_old().write("data/skip", "yes");
    tree.json("mutants --dir rust --base old")
        .finds(&["mutant-survived"]);
}

#[test]
fn the_base_has_its_own_version_of_a_file_of_settings() {
    let tree = repository();
    tree.write("ci.toml", "features = []").git("add .");
    tree.git("commit -qm settings");
    tree.write("ci.toml", "features = ['fast']");
    tree.json("mutants --base HEAD --config ci.toml")
        .finds(&["mutant-survived"]);
    assert_eq!(tree.survivors(), ["replace fast -> bool with false"]);
}

#[test]
fn the_base_lacks_new_members_and_features_and_has_deleted_links() {
    let tree = Tree::empty();
    tree.write("Cargo.toml", "[workspace]\nmembers = ['crates/*']");
    let yes = "pub fn yes() -> bool {\n    true\n}\n";
    tree.member("crates/a", "a", "", &[yes]);
    symlink("Cargo.toml", tree.root.join("link")).unwrap();
    tree.commit_as_old().git("rm -q link");
    tree.member("crates/b", "b", "[features]\nnew = []", &[]);
    tree.edit("crates/a/src/lib.rs", "yes", "renamed");
    tree.json("mutants --base old --features new").passes();
}

#[test]
fn a_base_with_a_failing_test_excuses_nothing() {
    let tree = repository();
    tree.edit("src/lib.rs", "fn other() {}", "fn other() { panic!() }")
        .git("commit -qam red");
    tree.edit("src/lib.rs", "panic!()", "");
    let run = tree.text("mutants --base HEAD").exits(1);
    run.shows("tiny other fails in it");
}

#[test]
fn the_base_has_the_data_beside_the_workspace() {
    let tree = beside_a_kit();
    let test =
        "#[test] fn t() { assert!(std::fs::read(\"../data\").unwrap().is_empty() || yes()) }";
    tree.write("rust/src/lib.rs", [YES, test].concat())
        .write("data", "check")
        .commit_as_old();
    tree.write("data", "");
    let run = tree.text("mutants --dir rust --base old").exits(1);
    run.omits("could not be judged");
}

#[test]
fn a_diff_of_two_directories_names_a_deleted_test() {
    let tree = Tree::package(&[YES]);
    let gone = "#[test] fn t() { assert!(tiny::yes()) }";
    let diff = format!(
        "diff -ruN old/tests/t.rs new/tests/t.rs\n--- old/tests/t.rs\t2026-01-01 00:00:00\n\
         +++ new/tests/t.rs\t1970-01-01 00:00:00\n@@ -1 +0,0 @@\n-{gone}\n"
    );
    tree.write("../change.diff", diff);
    let run = tree.text("mutants --in-diff ../change.diff").exits(1);
    run.omits("could not be judged");
}
