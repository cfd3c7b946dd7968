//! The properties of CTest's tests mean to the gate what they mean to CTest.

use serde_json::json;

use super::*;
use crate::command::column;

/// `ring_test OPERATION ARGUMENT`
const OPERATIONS: &str = r#"
FILE *file;
int number = 0;
if (!strcmp(argv[1], "print")) return printf("free: %d\n", ring_free(3, 10));
if (!strcmp(argv[1], "exit")) return atoi(argv[2]);
if (!strcmp(argv[1], "full")) return ring_is_full(atoi(getenv("USED")), 10);
if (!strcmp(argv[1], "write")) return !(file = fopen("free", "wx")) || fprintf(file, "%d", ring_free(3, 10)) < 0;
if (!strcmp(argv[1], "read")) return !(file = fopen("free", "r")) || fscanf(file, "%d", &number) != 1 || number != 7;
if (!strcmp(argv[1], "hold")) return !fopen("held", "wx") || ring_free(3, 10) != 7 ? (unlink("held"), 1) : unlink("held");
return pause();
"#;

fn with(parts: &[&str], tests: &[(&str, &str, &str)]) -> Tree {
    let is_known = |line: &&str| parts.contains(&FULL) || !line.contains("ring_is_full");
    let tree = Tree::ring(
        parts,
        &Vec::from_iter(OPERATIONS.lines().filter(is_known)).join("\n"),
    );
    let tests = tests.iter().map(|(name, command, properties)| {
        format!("add_test(NAME {name} COMMAND {command})\nset_tests_properties({name} PROPERTIES LABELS all {properties})\n")
    });
    tree.with_tests(&String::from_iter(tests));
    tree
}

#[test]
fn output_variables_and_will_fail_judge_mutants() {
    let tree = with(
        &[FREE, FULL],
        &[
            (
                "prints",
                "ring_test print",
                "PASS_REGULAR_EXPRESSION \"free: 7\"",
            ),
            (
                "full",
                "ring_test full",
                "WILL_FAIL ON ENVIRONMENT USED=1 ENVIRONMENT_MODIFICATION USED=string_append:0",
            ),
            ("room", "ring_test full", "ENVIRONMENT USED=9 RUN_SERIAL ON"),
            ("off", "ring_test exit 1", "DISABLED ON"),
            ("skips", "ring_test exit 77", "SKIP_RETURN_CODE 77"),
        ],
    );
    let report = tree.json("gate").exits(1).object();
    assert_eq!(
        report["total"]["tests"],
        json!({"passed": 3, "failed": 0, "not_run": 2})
    );
    assert_eq!(tree.survivors(), ["replace 1 with 2 in ring_is_full"]);
}

#[test]
fn fixtures_run_round_each_test_in_its_directory() {
    let place = "WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}/tests";
    let tree = with(
        &[FREE],
        &[
            (
                "reads",
                "ring_test read",
                &format!("FIXTURES_REQUIRED file {place}"),
            ),
            (
                "writes",
                "ring_test write",
                &format!("FIXTURES_SETUP file {place}"),
            ),
            (
                "removes",
                "rm free",
                &format!("FIXTURES_CLEANUP file {place}"),
            ),
        ],
    );
    assert_eq!(
        tree.json("gate --verify 2").passes()["total"]["mutants"]["caught"],
        2
    );
    tree.text("mutants -- reads")
        .exits(0)
        .shows("2 of 2 mutants caught");
    assert!(!tree.root.join("tests/free").exists());
}

#[test]
fn tests_that_share_a_lock_never_meet() {
    let tests = Vec::from_iter(
        ["a", "b", "c", "d", "e", "f"].map(|it| (it, "ring_test hold", "RESOURCE_LOCK file")),
    );
    with(&[FREE], &tests)
        .text("mutants -j4")
        .exits(0)
        .omits("failed beside others");
}

#[test]
fn each_way_to_fail_is_a_finding() {
    let tree = with(
        &[FREE],
        &[
            (
                "matches",
                "ring_test print",
                "PASS_REGULAR_EXPRESSION free FAIL_REGULAR_EXPRESSION 7",
            ),
            ("passes", "ring_test exit 0", "WILL_FAIL ON"),
            ("hangs", "ring_test wait", "TIMEOUT 0.2"),
            ("missing", "no_such_program", ""),
            ("setup", "ring_test exit 1", "FIXTURES_SETUP broken"),
            (
                "needs",
                "ring_test exit 1",
                "FIXTURES_REQUIRED broken WILL_FAIL ON",
            ),
        ],
    );
    let report = tree.json("gate").finds(&["test-failed"; 6]);
    let details = json!(column(&report["findings"], "detail")).to_string();
    for cause in [
        "FAIL_REGULAR",
        "WILL_FAIL",
        "asleep",
        "cannot find the program",
        "what it depends on fails",
    ] {
        assert!(details.contains(cause), "no {cause} in {details}");
    }
}

#[test]
fn tests_outside_all_are_built_and_may_be_chosen() {
    let tree = Tree::ring(&[FREE], CHECKS_FREE);
    let more = "set_target_properties(ring_test PROPERTIES EXCLUDE_FROM_ALL ON RUNTIME_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/bin)\n";
    tree.with_tests(&[ONE_TEST, more].concat())
        .json("gate --verify 1")
        .passes();
    tree.with_tests(&[ONE_TEST, "add_test(NAME other COMMAND false)\n"].concat());
    tree.settings("[cmake]\ntest-binaries = ['ring_*']")
        .text("coverage")
        .exits(0)
        .shows("false other (not among `test-binaries`)");
    // A program that CTest doesn't know joins its tests.
    tree.with_tests("add_test(NAME other COMMAND false)\n")
        .json("coverage")
        .finding("test-failed");
}

#[test]
fn no_file_that_an_earlier_run_wrote_hides_a_mutant() {
    let unit =
        "#include <stdio.h>\nvoid ring_save(void) {\n    fclose(fopen(\"saved\", \"wx\"));\n}\n";
    let tree = Tree::ring(
        &[unit],
        "void ring_save(void);\nif (argc > 1) return access(\"saved\", F_OK) != 0;\nring_save();",
    );
    // The second needs the first, and CTest knows only their order.
    tree.with_tests(
        "add_test(NAME saves COMMAND ring_test)\nadd_test(NAME finds COMMAND ring_test find)\n",
    );
    assert_eq!(
        tree.json("gate --verify 1").passes()["total"]["mutants"]["caught"],
        1
    );
}

#[test]
fn no_file_that_an_earlier_build_copied_hides_a_failure() {
    let tree = Tree::ring(&[FREE], CHECKS_FREE);
    let more = "file(COPY tests/data DESTINATION .)\nset_tests_properties(ring PROPERTIES REQUIRED_FILES data/a)\n\
                file(STRINGS mode MODE)\nset(CACHED ${MODE} CACHE STRING \"\")\nadd_test(NAME mode COMMAND ${CACHED})\n\
                add_executable(bad EXCLUDE_FROM_ALL tests/data/bad.c)\nadd_test(NAME refused COMMAND ${CMAKE_COMMAND} --build . --target bad)\n\
                set_tests_properties(refused PROPERTIES WILL_FAIL ON)\n";
    tree.with_tests(&[ONE_TEST, more].concat())
        .write("tests/data/a", "")
        .write("tests/data/bad.c", "bad")
        .write("mode", "true");
    tree.json("coverage").passes();
    tree.write("mode", "false")
        .json("coverage")
        .finding("test-failed");
    std::fs::remove_file(tree.root.join("tests/data/a")).unwrap();
    tree.json("coverage").finds(&["test-failed"; 2]);
}
