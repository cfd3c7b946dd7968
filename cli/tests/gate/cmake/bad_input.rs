//! What can't be judged gets a message that names the cause, and never a pass.

use super::*;

#[test]
fn bad_settings_and_flags_are_refused() {
    let tree = Tree::ring(&[FREE], CHECKS_FREE);
    for (settings, cause) in [
        ("[cmake]\nprepar = []", "unknown field `prepar`"),
        (
            "[cmake]\nsource = 'tests'",
            "there is no ./tests/CMakeLists.txt",
        ),
        (
            "[cmake]\ngenerated = { a = 'b' }",
            "`generated` names b, which is not there",
        ),
        (
            "[cmake]\ngenerated = { a = 'src' }",
            "`generated` names a, from which",
        ),
        (
            "[cmake]\ntest-binaries = ['Unit*']",
            "`Unit*`, which matches no program",
        ),
        (
            "[units]\nring = ['src/*.cc']",
            "`src/*.cc`, which matches no file",
        ),
        ("[unit-floors]\nrang = 1", "`rang`, which is no unit"),
        (
            "[branch-floors]\nsource = 1",
            "the floor `source` matches no source file",
        ),
    ] {
        tree.settings(settings).text("coverage").refuses(2, cause);
    }
    tree.settings("");
    for (flags, cause) in [
        ("--release", "--release is for Cargo"),
        ("-p rang", "which is no unit"),
        ("-- --gtest_filter=a", "is not supported"),
    ] {
        tree.text(&format!("gate {flags}")).refuses(2, cause);
    }
}

#[test]
fn a_project_that_does_not_build_has_no_verdict() {
    let tree = Tree::ring(&[FREE], CHECKS_FREE);
    tree.compiled_by(["no-such-cc", "g++"], "gate")
        .exits(3)
        .shows("no-such-cc");
    tree.settings("[cmake]\nprepare = ['echo no hipify; exit 7']")
        .text("gate")
        .refuses(3, "status 7\nno hipify");
    tree.settings("")
        .with_tests("message(FATAL_ERROR \"no such library\")")
        .text("gate")
        .refuses(3, "no such library");
    tree.with_tests("")
        .text("gate")
        .refuses(3, "CTest knows no test");
    tree.text("mutants").refuses(3, "CTest knows no test");
    tree.with_tests(ONE_TEST)
        .text("gate -- rang")
        .refuses(3, "filtered out");
    tree.text("gate -F nothing")
        .refuses(3, "`nothing` matches no mutant");
    tree.edit("src/ring.c", "used;", "used")
        .text("gate")
        .refuses(3, "\nsrc/ring.c:2:");
    crate::tree::Run::of(tree.command("gate").env("PATH", "/none")).refuses(3, "cmake is missing");
}

#[test]
fn code_that_only_the_compiler_can_parse_is_no_pass() {
    let tree = Tree::ring(&[FREE], CHECKS_FREE);
    tree.edit("src/ring.c", "    return", "    <% %>\n    return");
    tree.text("gate")
        .exits(3)
        .shows("NO VERDICT")
        .shows("src/ring.c:2 can't be parsed");
    tree.edit("src/ring.c", "%>", "%> // ginproof: skip a digraph");
    tree.json("gate").passes();
}

#[test]
fn a_unit_that_no_test_builds_is_no_pass() {
    let tree = Tree::ring(&[FREE], CHECKS_FREE);
    tree.write("src/full.c", FULL)
        .write("src/windows.c", FULL)
        .settings("[units]\nring = ['src', '!src/windows.c']");
    let report = tree.json("gate").exits(1).object();
    assert_eq!(
        report["findings"][0]["message"],
        "no test runs ring_is_full"
    );
    assert_eq!(tree.listed("missed").len(), 6);
}

#[test]
fn the_products_own_files_are_not_taken_for_tests() {
    let tree = Tree::ring(&[FREE], CHECKS_FREE);
    let more = "add_executable(spell_check src/main.c)\nadd_test(NAME smoke COMMAND spell_check)\n\
                configure_file(src/filled.c.in filled.c)\ntarget_sources(ring PRIVATE src/self_test.c ${CMAKE_BINARY_DIR}/filled.c)\n";
    tree.with_tests(&[ONE_TEST, more].concat());
    tree.write(
        "src/main.c",
        "void in_main(void) {}\nint main(void) { return 0; }\n",
    );
    tree.write(
        "src/self_test.c",
        "#define DEFINE(name) void name(void) {}\nDEFINE(by_macro)\n",
    );
    tree.write(
        "src/filled.c.in",
        "int filled(void) { return sizeof \"@PROJECT_NAME@\"; }\n",
    );
    let report = tree.json("coverage").finds(&[crate::tree::NOT_RUN; 3]);
    assert_eq!(
        crate::command::column(&report["findings"], "location"),
        ["src/filled.c.in:1", "src/main.c:1", "src/self_test.c:2"]
    );

    let flag = format!(
        "target_compile_options(ring_test PRIVATE -include \"{}/src/ring.c\")\n",
        tree.root.display()
    );
    tree.with_tests(&[ONE_TEST, &flag].concat())
        .text("coverage")
        .refuses(3, "reads src/ring.c from your tree");
}

#[test]
fn a_project_that_needs_the_optimizer_is_told_how_to_get_it() {
    let unit = "inline int less(int a, int b) { return a - b; }\nint ring_free(int used, int size) { return less(size, used); }\n";
    let tree = Tree::ring(&[unit], CHECKS_FREE);
    tree.text("mutants").refuses(3, "flags = [\"-O1\"]");
    tree.settings("[cmake]\nflags = ['-O1', '--param=early-inlining-insns=500']")
        .json("mutants")
        .passes();
}
