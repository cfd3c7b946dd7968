//! Units that are compiled from generated copies, as RCCL's are.

use super::*;

#[test]
fn the_example_passes_and_a_gap_is_shown_in_the_original() {
    let tree = Tree::copy_of("../examples/hip-unit");
    let report = tree.json("gate").passes();
    let guide =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/hip-unit.md"))
            .unwrap();
    assert!(
        guide.contains(crate::command::text(&report["summary"])),
        "{}",
        report["summary"]
    );
    assert!(!tree.root.join("build").exists());

    tree.write("ginproof.toml", tree.read("ginproof.toml") + NO_SANITIZER);
    let _ = tree.text("mutants -- --skip AFailedCopy").exits(1);
    let [survivor] = tree.listed("missed").try_into().unwrap();
    assert!(
        survivor.starts_with("src/mailbox.cc:30:5: ignore the error of cudaMemcpy("),
        "{survivor}"
    );
}

#[test]
fn a_copy_that_the_build_writes_again_and_again_keeps_its_mutants() {
    let tree = Tree::ring(&[FREE, FULL], CHECKS_ROOM);
    let generator = "add_custom_target(copy COMMAND sed \"1i int added(void) { return 1; }\" ${CMAKE_SOURCE_DIR}/src/ring.c > ring.gen.c BYPRODUCTS ring.gen.c VERBATIM)\n\
                     add_library(ring ${CMAKE_BINARY_DIR}/ring.gen.c)\nadd_dependencies(ring copy)\n";
    tree.edit(
        "CMakeLists.txt",
        "add_library(ring src/ring.c)\n",
        generator,
    );
    tree.text("coverage")
        .refuses(3, "no file was taken for a unit");
    tree.settings("[cmake]\ngenerated = { build = 'src' }");
    let report = tree.json("gate --verify 3").finds(&["mutant-survived"; 3]);
    assert_eq!(report["uncovered"], serde_json::json!({"src/ring.c": [6]}));
    assert_eq!(tree.listed("caught").len(), 5);
}

#[test]
fn code_that_only_the_build_runs_is_judged() {
    let tree = Tree::ring(&[FREE], "#include \"free.h\"\nreturn FREE != 7;");
    let tool = "#include <stdio.h>\nint ring_free(int, int);\nint main(void) { printf(\"#define FREE %d\\n\", ring_free(3, 10)); return !ring_free(3, 10); }\n";
    let rules = "add_executable(table tests/table.c)\ntarget_link_libraries(table ring)\n\
                 add_custom_command(OUTPUT free.h COMMAND table > free.h DEPENDS table)\n\
                 target_sources(ring_test PRIVATE free.h)\ntarget_include_directories(ring_test PRIVATE ${CMAKE_BINARY_DIR})\n";
    tree.write("tests/table.c", tool)
        .with_tests(&[ONE_TEST, rules].concat());
    // One mutant fails the test, and the other fails the generator.
    tree.settings("[cmake]\nargs = ['-GNinja']");
    tree.text("gate")
        .exits(0)
        .shows("2 built one by one")
        .shows("2 of 2 mutants caught");
}

/// CMake puts the whole path of such a source into that of its object.
#[test]
fn a_unit_outside_the_source_folder_is_compiled_again_in_every_build() {
    let tree = Tree::ring(&[FREE], CHECKS_FREE);
    let project = "cmake_minimum_required(VERSION 3.20)\nproject(tests C)\n\
                   add_executable(ring_test ring_test.c ../src/ring.c)\nenable_testing()\n";
    tree.write("tests/CMakeLists.txt", [project, ONE_TEST].concat());
    tree.settings("[cmake]\nsource = 'tests'");
    let report = tree.json("gate --verify 2 --dir tests").passes();
    assert_eq!(report["total"]["mutants"]["caught"], 2);
}
