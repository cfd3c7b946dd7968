//! Which lines and tests count, and for whom.

use rstest::rstest;
use serde_json::{Value, json};

use crate::tree::{DOUBLE, NOT_RUN, TEST, Tree, UNTESTED};

/// Units `x-one`, `x-two` and `x-idle`, and a package with the tests of the first two.
fn workspace(table: &str) -> Tree {
    let tree = Tree::empty();
    let root = "[workspace]\nresolver = '2'\nmembers = ['one', 'two', 'idle', 'suites']";
    let root = format!("{root}\n[workspace.metadata.ginproof]\n{table}");
    tree.write("Cargo.toml", root);
    for unit in ["one", "two", "idle"] {
        tree.member(unit, &format!("x-{unit}"), "", &[DOUBLE]);
    }
    let uses = "[dependencies]\nx-one.path = '../one'\nx-two.path = '../two'";
    tree.manifest("suites", "x-suites", uses);
    let test = |unit| format!("use {unit}::double;\n{TEST}");
    tree.write("suites/tests/one/main.rs", test("x_one"));
    tree.write("suites/tests/other.rs", test("x_two"));
    tree
}

/// `name: tests passed, lines covered/lines` for each row.
fn rows(report: &Value) -> Vec<String> {
    let row = |unit: &Value| {
        let (name, lines) = (unit["name"].as_str().unwrap(), &unit["lines"]);
        let passed = &unit["tests"]["passed"];
        format!("{name}: {passed}, {}/{}", lines["covered"], lines["total"])
    };
    Vec::from_iter(report["units"].as_array().unwrap().iter().map(row))
}

#[test]
fn tests_count_for_the_unit_that_their_binary_is_named_after() {
    let tree = workspace("");
    let all = [
        "x-idle: 0, 0/3",
        "x-one: 1, 3/3",
        "x-suites: 1, 0/0",
        "x-two: 0, 3/3",
    ];
    assert_eq!(rows(&tree.json("coverage").finds(&[NOT_RUN])), all);
    let report = tree.json("coverage -p x-one").passes();
    assert_eq!(rows(&report)[0], "x-one: 1, 3/3");
}

#[rstest]
#[case::both("test-packages = ['x-suites']", "test_package = ['x-suites']")]
#[case::only_for_lines("test-packages = ['x-suites']", "")]
fn test_packages_picks_the_tests(#[case] for_lines: &str, #[case] for_mutants: &str) {
    let tree = workspace(&format!(
        "version = 1\nunits = ['x-one', 'x-two']\n{for_lines}\ntests.x-two = ['other']"
    ));
    tree.write(
        "one/tests/slow.rs",
        "#[test] fn must_not_run() { panic!() }",
    );
    tree.write("mutants.toml", for_mutants);
    let report = tree.json("gate").passes();
    assert_eq!(rows(&report), ["x-one: 1, 3/3", "x-two: 1, 3/3"]);
    assert_eq!(report["total"]["mutants"]["caught"], 10);
}

#[rstest]
#[case("mutants.toml", "gate")]
#[case("mutants.toml", "coverage -p x-one")]
#[case("other.toml", "gate --config other.toml")]
fn a_setting_for_the_mutants_hides_no_failing_test(#[case] file: &str, #[case] command: &str) {
    let tree = workspace("units = ['x-one']");
    tree.write(file, "test_package = ['x-idle']");
    for package in ["one", "idle"] {
        tree.write(
            &format!("{package}/tests/own.rs"),
            "#[test] fn fails() { panic!() }",
        );
    }
    let _ = tree.json(command).finds(&["test-failed"; 2]);
}
#[test]
fn a_profile_takes_the_place_of_the_main_table() {
    let tree = workspace(
        "units = ['x-one']\nfloors.one = 100\nprofiles.rest = { units = ['x-idle', 'x-two'], floors.idle = 90 }",
    );
    let report = tree
        .json("coverage --profile rest")
        .finds(&["floor-missed", NOT_RUN]);
    assert_eq!(
        report["findings"][0]["replay"],
        "ginproof coverage --profile rest -p x-idle -f idle/src/lib.rs"
    );
    tree.text("coverage --profile best")
        .refuses(2, "no table `profiles.best`");
}

#[test]
fn a_crate_that_no_test_links_is_uncovered() {
    let tree = workspace("test-packages = ['x-suites']\nfloors.'.' = 100");
    let targets = "#[cfg(unix)] fn here() {}\n#[cfg(windows)] fn elsewhere() {}\n";
    tree.write("idle/src/lib.rs", [DOUBLE, targets].concat());
    let report = tree
        .json("coverage")
        .finds(&["floor-missed", NOT_RUN, NOT_RUN]);
    assert_eq!(
        report["uncovered"],
        json!({"idle/src/lib.rs": [1, 2, 3, 4]})
    );
}

#[test]
fn generic_code_that_nothing_instantiates_is_uncovered() {
    let tree = workspace("test-packages = ['x-suites']\nunits = ['x-one']");
    tree.write("one/src/lib.rs", format!("{DOUBLE}pub mod generic;"));
    tree.write(
        "one/src/generic.rs",
        "pub fn same<T>(x: T) -> T {\n    x\n}\n",
    );
    let report = tree.json("coverage").finds(&[NOT_RUN]);
    assert_eq!(
        report["uncovered"],
        json!({"one/src/generic.rs": [1, 2, 3]})
    );
}

#[test]
fn test_code_does_not_count_wherever_it_lives() {
    let inline =
        format!("#[cfg(test)]\nmod inline {{\n use super::*;\n fn unused() {{}}\n{TEST}}}\n");
    let tree = Tree::package(&[DOUBLE, &inline, "#[cfg(all(test, unix))]\nmod checks;"]);
    tree.write(
        "src/checks.rs",
        format!("use super::*;\nmod helper;\n{TEST}"),
    );
    tree.write("src/checks/helper.rs", UNTESTED);
    tree.write("tests/outer.rs", format!("use tiny::*;\n{UNTESTED}{TEST}"));
    tree.write("examples/demo.rs", "fn main() {}")
        .write("build.rs", "fn main() {}");
    assert_eq!(rows(&tree.json("coverage").passes()), ["tiny: 3, 3/3"]);
}

#[test]
fn product_code_counts_whatever_it_is_called_or_declared_by() {
    let by_macro = "macro_rules! all { ($($i:item)*) => { $($i)* } }\nall! { pub mod hidden; }\n";
    let by_name = "pub mod examples;\npub mod tests;\n";
    let tree = Tree::package(&[DOUBLE, TEST, by_name, by_macro]);
    let files = ["src/examples/mod.rs", "src/hidden.rs", "src/tests.rs"];
    for file in files {
        tree.write(file, UNTESTED);
    }
    let report = tree.json("coverage").finds(&[NOT_RUN; 3]);
    let uncovered = report["uncovered"].as_object().unwrap();
    assert_eq!(Vec::from_iter(uncovered.keys()), files);
}

#[test]
fn code_behind_a_feature_is_not_built_and_cannot_meet_a_floor() {
    let tree = Tree::package(&[DOUBLE, TEST, "#[cfg(feature = \"hw\")]\npub mod hw;"]);
    tree.write("src/hw.rs", UNTESTED)
        .configure("floors.src = 100\n[features]\nhw = []");
    let run = tree.text("coverage").exits(0);
    run.shows("not counted:\n  src/hw.rs: 1-3");

    tree.configure("floors.'src/hw.rs' = 100\n[features]\nhw = []");
    tree.json("coverage").finds(&["floor-unmeasured"]);
    tree.json("coverage --features hw")
        .finds(&["floor-missed", NOT_RUN]);
}

#[test]
fn counts_and_binaries_of_an_earlier_run_are_forgotten() {
    let tree = Tree::package(&[DOUBLE, UNTESTED, TEST]);
    tree.configure("floors.src = 100")
        .write("tests/gone.rs", "#[test] fn t() { tiny::answer(); }");
    tree.json("coverage").passes();
    std::fs::remove_file(tree.root.join("tests/gone.rs")).unwrap();
    let report = tree.json("coverage").finds(&["floor-missed", NOT_RUN]);
    assert_eq!(report["uncovered"], json!({"src/lib.rs": [4, 5, 6]}));
}

#[test]
fn a_binary_that_a_test_starts_is_measured() {
    let tree = Tree::package(&[DOUBLE]);
    tree.write("src/main.rs", "fn main() {\n    tiny::double(1);\n}\n");
    let starts = "#[test] fn t() { std::process::Command::new(env!(\"CARGO_BIN_EXE_tiny\")).status().unwrap(); }";
    let report = tree.write("tests/run.rs", starts).json("coverage").passes();
    assert_eq!(rows(&report), ["tiny: 1, 6/6"]);
}

#[test]
fn a_library_that_a_test_loads_is_measured() {
    let tree = Tree::package(&["#[no_mangle]\npub extern \"C\" fn entry() {}\n"]);
    let loads = r#"extern "C" {
        fn dlopen(file: *const u8, flags: i32) -> usize;
        fn dlsym(library: usize, name: *const u8) -> extern "C" fn();
    }
    #[test] fn t() {
        let file = std::env::current_exe().unwrap().with_file_name("libtiny.so\0");
        unsafe { dlsym(dlopen(file.to_str().unwrap().as_ptr(), 1), "entry\0".as_ptr())() }
    }"#;
    tree.write("tests/loads.rs", loads)
        .configure("[lib]\ncrate-type = ['cdylib', 'rlib']\ntest = false");
    assert_eq!(rows(&tree.json("coverage").passes()), ["tiny: 1, 1/1"]);
}

#[test]
fn the_tests_run_once() {
    let once = "#[test] fn once() { std::fs::create_dir(\"ran\").unwrap() }";
    let tree = Tree::package(&[DOUBLE, once]);
    let report = tree.json("coverage").finds(&[NOT_RUN]);
    assert_eq!(report["total"]["tests"]["passed"], 1);
}

#[test]
fn file_filters_narrow_the_lines() {
    let tree = Tree::package(&[DOUBLE, TEST, "pub mod bare;"]);
    tree.configure("floors.src = 100")
        .write("src/bare.rs", UNTESTED);
    tree.json("coverage -e bare.rs").passes();
    let report = tree
        .json("coverage -f 'src/b*'")
        .finds(&["floor-missed", NOT_RUN]);
    assert_eq!(rows(&report), ["tiny: 1, 0/3"]);
    tree.text("coverage -f nowhere.rs")
        .refuses(3, "no line of code to measure");
}

#[test]
fn what_a_procedural_macro_runs_is_measured_in_every_run() {
    let source = "use proc_macro::TokenStream;
        #[proc_macro]
        pub fn same(input: TokenStream) -> TokenStream {
            input
        }
        #[proc_macro]
        pub fn unused(input: TokenStream) -> TokenStream { input }";
    let tree = Tree::package(&[source]);
    tree.configure("[lib]\nproc-macro = true");
    let uncovered = || tree.json("coverage").finds(&[NOT_RUN])["uncovered"].take();
    let test = "#[test] fn t() { assert!(tiny::same!(true)) }";
    tree.write("tests/uses.rs", test);
    for _ in 0..2 {
        assert_eq!(uncovered(), json!({"src/lib.rs": [7]}));
    }
    tree.edit("tests/uses.rs", "same", "unused");
    assert_eq!(uncovered(), json!({"src/lib.rs": [3, 4, 5]}));
}

/// Each binary has the code of half of the functions, and an empty stand-in for the rest. Whether
/// a stand-in hides the code depends on a bit of the function's hash, so there are many.
#[test]
fn an_inlined_function_is_covered_whichever_binary_runs_it() {
    let function = |n| format!("#[inline(always)]\npub fn f{n}() -> u32 {{ {n} }}\n");
    let functions: String = (0..40).map(function).collect();
    let tree = Tree::package(&[&functions, "pub fn linked() {}\n"]);
    for (binary, half) in [("one", 0..20), ("two", 20..39)] {
        let calls = String::from_iter(half.map(|n| format!("assert_eq!(tiny::f{n}(), {n});")));
        let test = format!("#[test] fn t() {{ tiny::linked(); {calls} }}");
        tree.write(&format!("tests/{binary}.rs"), test);
    }
    let report = tree.json("coverage").finds(&[NOT_RUN]);
    assert_eq!(rows(&report), ["tiny: 2, 40/41"]);
    let lcov = tree.read("target/ginproof/lcov.info");
    let counts: Vec<_> = lcov.lines().filter(|it| it.starts_with("DA:")).collect();
    let mut expected: Vec<_> = (1..40).map(|n| format!("DA:{},1", 2 * n)).collect();
    expected.extend(["DA:80,0".into(), "DA:81,2".into()]);
    assert_eq!(counts, expected);
}

#[test]
fn a_binary_with_no_functions_adds_no_lines() {
    let tree = Tree::package(&[DOUBLE, TEST]);
    tree.write("tests/empty.rs", "");
    assert_eq!(rows(&tree.json("coverage").passes()), ["tiny: 1, 3/3"]);
}
