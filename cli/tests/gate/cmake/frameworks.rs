//! GoogleTest and Catch2 programs are split into their cases.

use serde_json::{Value, json};

use super::*;
use crate::command::column;

fn killers(tree: &Tree) -> Vec<String> {
    let run: Value =
        serde_json::from_str(&tree.read("target/ginproof/mutants.out/ginproof.json")).unwrap();
    let mut names = Vec::from_iter(
        column(&run["outcomes"], "killed_by")
            .iter()
            .filter_map(|it| Some(it.as_str()?.to_owned())),
    );
    names.sort();
    names.dedup();
    names
}

fn project(tree: &Tree, libraries: &str, tests: &str) {
    let head = "cmake_minimum_required(VERSION 3.20)\nproject(ring C CXX)\nadd_library(ring src/ring.c)\n\
                add_executable(cases tests/cases.cc)\nenable_testing()\n";
    tree.write(
        "CMakeLists.txt",
        format!("{head}target_link_libraries(cases ring {libraries})\n{tests}"),
    );
}

#[test]
fn googletest_cases_run_alone_and_a_program_that_runs_none_fails() {
    let check =
        "#include <stdlib.h>\nvoid ring_check(int used) {\n    if (used)\n        abort();\n}\n";
    let tree = Tree::ring(&[FREE, check], "");
    let cases = "#include <gtest/gtest.h>\nextern \"C\" int ring_free(int, int);\nextern \"C\" void ring_check(int);\n\
                 TEST(Ring, Counts) { EXPECT_EQ(ring_free(3, 10), 7); }\n\
                 TEST(RingDeathTest, Checks) { ring_check(0); EXPECT_DEATH(ring_check(1), \"\"); }\n\
                 TEST(Ring, DISABLED_Fails) { FAIL(); }\nTEST(Ring, Skips) { GTEST_SKIP(); }\n\
                 static int runs;\n\
                 TEST(Order, First) { runs++; }\nTEST(Order, Second) { EXPECT_EQ(runs, getenv(\"RUNS\") ? atoi(getenv(\"RUNS\")) : runs); }\n";
    let tests = "add_test(NAME all COMMAND cases --gtest_filter=Ring*)\n\
                 add_test(NAME ordered COMMAND cases --gtest_filter=Order*)\nset_tests_properties(ordered PROPERTIES ENVIRONMENT RUNS=1)\n\
                 add_test(NAME disturbed COMMAND cases --gtest_filter=Order*)\nset_tests_properties(disturbed PROPERTIES ENVIRONMENT RUNS=0)\n\
                 add_test(NAME typo COMMAND cases --gtest_filter=Rang*)\nadd_test(NAME flag COMMAND cases --gtest_fliter=Ring*)\n\
                 add_test(NAME wrapped COMMAND env $<TARGET_FILE:cases> --gtest_filter=Rang*)\n";
    project(
        tree.write("tests/cases.cc", cases),
        "gtest gtest_main",
        tests,
    );
    let report = tree.json("coverage").finds(&["test-failed"; 4]);
    let failed = [
        "cases disturbed fails",
        "cases typo fails",
        "cases flag fails",
        "env wrapped fails",
    ];
    assert_eq!(column(&report["findings"], "message"), failed);
    // Two cases, and the program whose cases need each other.
    assert_eq!(
        report["total"]["tests"],
        json!({"passed": 3, "failed": 4, "not_run": 2})
    );

    let mut gate = tree.command("gate --json -- 'all Ring'");
    crate::tree::Run::of(gate.env("GTEST_FILTER", "None")).passes();
    assert_eq!(
        killers(&tree),
        ["all Ring.Counts", "all RingDeathTest.Checks"]
    );
}

#[test]
fn catch2_cases_run_alone_whatever_their_names() {
    let tree = Tree::ring(&[FREE, FULL], "");
    let cases = "#include <catch2/catch.hpp>\nextern \"C\" int ring_free(int, int), ring_is_full(int, int);\n\
                 TEST_CASE(\"room, in [slots]\") { CHECK(ring_free(3, 10) == 7); }\n\
                 TEST_CASE(\"#1: a \\\"full\\\" ring\", \"[tag]\") { CHECK(ring_is_full(9, 9) == 1); CHECK(ring_is_full(8, 9) == 0); }\n\
                 TEST_CASE(\"hidden\", \"[.]\") { FAIL(); }\n";
    project(
        tree.write("tests/cases.cc", cases),
        "Catch2WithMain",
        "add_test(NAME cases COMMAND cases)\n",
    );
    tree.json("mutants").passes();
    assert_eq!(
        killers(&tree),
        ["cases #1: a \"full\" ring", "cases room, in [slots]"]
    );
}
