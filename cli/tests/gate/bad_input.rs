//! Bad input gets a message that names the cause, and no verdict.

use rstest::rstest;

use crate::tree::{DOUBLE, TEST, Tree, UNTESTED};

#[rstest]
#[case::misspelt_key("flors.src = 100", "unknown field `flors`")]
#[case::misspelt_key_in_profile("profiles.x.flors.src = 1", "profiles.x.flors: unknown field")]
#[case::later_version("version = 2", "version is 2")]
#[case::floor_on_nothing("floors.scr = 100", "the floor `scr` matches no source file")]
#[case::floor_on_tests("floors.tests = 100", "the floor `tests` matches no source file")]
#[case::nan("floors.src = nan", "from 0 to 100")]
#[case::infinite("floors.src = inf", "from 0 to 100")]
#[case::unknown_unit("units = ['tin']", "`units` names `tin`")]
#[case::no_unit("units = []", "`units` is empty")]
#[case::unknown_test_package("test-packages = ['suites']", "`test-packages` names `suites`")]
#[case::unknown_binary("tests.tiny = ['ring']", "`ring`, which is no test binary")]
#[case::misspelt_table(
    "[workspace.metadata.ginprof]",
    "[workspace.metadata.ginprof] is not read"
)]
#[case::misplaced_table(
    "[package.metadata.ginproof]",
    "[package.metadata.ginproof] of tiny is not read"
)]
#[case::broken_manifest("floors.src =", "no usable Cargo workspace")]
fn bad_configuration(#[case] table: &str, #[case] cause: &str) {
    let tree = Tree::package(&[DOUBLE, TEST]);
    tree.write("tests/outer.rs", "fn helper() {}");
    tree.configure(table).text("gate").refuses(2, cause);
}

#[rstest]
#[case("gate -p nobody", "--package names `nobody`")]
#[case("gate --dir missing", "missing: it is not a directory")]
#[case("gate --shard 2/2", "K from 0 to N-1")]
#[case("gate --timeout 0.001", "from 0.1 to 86400")]
#[case("gate --timeout 1e19", "from 0.1 to 86400")]
#[case("gate --base main --in-diff x", "cannot be used with")]
#[case("gate -f 'src/['", "src/[")]
#[case("mutants -F '('", "regex")]
#[case("mutants --engine stock --verify 1", "cannot be used with")]
#[case("merge", "required")]
fn bad_arguments(#[case] args: &str, #[case] cause: &str) {
    let run = Tree::package(&[DOUBLE, TEST]).json(args);
    assert_eq!(run.object()["status"], "bad_input");
    assert_eq!(run.object()["findings"], serde_json::json!([]));
    run.refuses(2, cause);
}

#[test]
fn a_directory_without_a_workspace_is_refused_and_left_empty() {
    let tree = Tree::empty();
    tree.text("gate").refuses(2, "could not find `Cargo.toml`");
    assert_eq!(tree.root.read_dir().unwrap().count(), 0);
}

#[test]
fn a_misspelt_key_in_mutants_toml_is_refused() {
    let tree = Tree::package(&[DOUBLE, TEST]);
    tree.write("mutants.toml", "exclude_regex = []");
    tree.text("mutants").refuses(2, "exclude_regex");
}

#[test]
fn a_manifest_saved_on_windows_sets_the_same_floors() {
    let tree = Tree::package(&[DOUBLE, "#[test] fn t() {}"]);
    tree.configure("[workspace.metadata.ginproof.floors]\n'./src/' = 100");
    let text = tree.read("Cargo.toml").replace('\n', "\r\n");
    tree.write("Cargo.toml", format!("\u{feff}{text}"));
    tree.json("coverage")
        .finds(&["floor-missed", "function-not-run"]);
}

#[test]
fn mutants_toml_saved_on_windows_excludes_the_same() {
    let tree = Tree::package(&[DOUBLE, UNTESTED, TEST]);
    let saved = "\u{feff}# größe\r\n\r\nexclude_re = ['answer']";
    let report = tree.write("mutants.toml", saved).json("mutants").passes();
    assert_eq!(report["summary"], "5 of 5 mutants caught");
}

#[test]
fn a_pattern_that_selects_nothing_is_refused_beside_a_mutant_that_no_pattern_filters() {
    let source = "#[derive(Default)] pub struct S { pub a: u8, pub b: u8 }
        pub fn s() -> S { S { a: 1, ..Default::default() } }
        #[test] fn t() { assert_eq!(s().a, 1) }
        pub mod other;";
    let tree = Tree::package(&[source]);
    tree.write("src/other.rs", "pub fn weak() -> bool { true }");
    tree.text("mutants -F tpyo").refuses(3, "`tpyo` matches no");
    tree.text("mutants -F weak -f lib.rs")
        .refuses(3, "`weak` matches no");
    tree.json("mutants -F 'field a'").passes();
}
