//! Code that is hard to weave. The fixture's comments have the verdicts that each line is owed.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{CLANG, GCC};
use crate::command::text;
use crate::tree::Tree;

fn state(outcome: &Value) -> String {
    let verdict = text(&outcome["verdict"]).replace("timeout", "caught");
    match (
        outcome["fallback"].is_string(),
        outcome["only_under_sanitizer"] == true,
    ) {
        (true, _) => format!("rebuilt:{verdict}"),
        (_, true) => format!("sanitizer:{verdict}"),
        _ => verdict,
    }
}

fn check(compilers: [&str; 2], args: &str) -> Value {
    let tree = Tree::copy_of("tests/gate/cmake/traps");
    tree.write("ginproof.toml", "[cmake]\nargs = ['-GNinja']\n");
    let _ = tree.compiled_by(compilers, args).exits(1);
    let run: Value =
        serde_json::from_str(&tree.read("target/ginproof/mutants.out/ginproof.json")).unwrap();
    let mut wrong = Vec::new();
    for file in ["src/old.c", "src/traps.cc"] {
        for (line, code) in (1..).zip(tree.read(file).lines()) {
            let Some((_, expected)) = code.trim_end_matches("*/").split_once(" =>") else {
                continue;
            };
            let is_here = |it: &&Value| {
                it["mutant"]["file"] == file && it["mutant"]["span"]["start"]["line"] == line
            };
            let found = BTreeSet::from_iter(
                run["outcomes"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter(is_here)
                    .map(state),
            );
            if !found.iter().eq(expected.split_whitespace()) {
                wrong.push(format!("{file}:{line}: {found:?}: {code}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_eq!(
        [&run["differences"], &run["unreliable_tests"]],
        [&Value::Array(Vec::new()); 2]
    );
    run
}

#[test]
fn gcc_gives_each_trap_its_verdict() {
    check(GCC, "mutants");
}

#[test]
fn clang_gives_each_trap_its_verdict() {
    check(CLANG, "mutants");
}

#[test]
fn each_woven_verdict_is_that_of_a_rebuild() {
    let run = check(GCC, "mutants --verify 1000");
    assert!(run["verified"].as_u64() > Some(70), "{}", run["verified"]);
}

#[test]
fn host_code_is_judged_in_hip_mode_and_device_code_is_listed() {
    let tree = Tree::empty();
    let unit = "#define KERNEL __attribute__((global))\n#define BOTH __attribute__((host, device))\n\
                extern \"C\" int hipConfigureCall(int, int), hipLaunchByPtr(const void*), hipSetupArgument(const void*, unsigned long, unsigned long);\n\
                BOTH int next(int n) {\n    return n + 1;\n}\n\
                KERNEL void fill(int* data) {\n    *data = next(1);\n}\n";
    let test = "#include \"../src/unit.cc\"\n\
                extern \"C\" int hipLaunchByPtr(const void*) { return 0; }\n\
                extern \"C\" int hipSetupArgument(const void*, unsigned long, unsigned long) { return 0; }\n\
                int main() { return next(1) != 2; }\n";
    let project = "cmake_minimum_required(VERSION 3.20)\nproject(unit CXX)\nadd_executable(unit_test tests/unit_test.cc)\n\
                   target_compile_options(unit_test PRIVATE -xhip --cuda-host-only -nogpuinc -nogpulib -fno-hip-new-launch-api -O3)\n\
                   target_link_options(unit_test PRIVATE -no-pie -Wl,--defsym=__hip_fatbin=0)\n\
                   target_sources(unit_test PRIVATE tests/runtime.c)\nenable_language(C)\n\
                   set_source_files_properties(tests/runtime.c PROPERTIES COMPILE_OPTIONS -xc)\n\
                   enable_testing()\nadd_test(NAME unit COMMAND unit_test)\n";
    let runtime = "void *__hipRegisterFatBinary(void) { return 0; }\nvoid __hipRegisterFunction(void) {}\nvoid __hipUnregisterFatBinary(void) {}\n";
    tree.write("src/unit.cc", unit)
        .write("tests/unit_test.cc", test)
        .write("tests/runtime.c", runtime)
        .write("CMakeLists.txt", project);
    let report = tree.compiled_by(CLANG, "gate").passes();
    assert_eq!(report["total"]["mutants"]["caught"], 3);
    assert_eq!(
        tree.listed("not_built"),
        [
            "src/unit.cc:8:5: delete *data = next(1) in fill",
            "src/unit.cc:8:18: replace 1 with 2 in fill"
        ]
    );
    assert!(
        tree.read("target/ginproof/summary.md")
            .contains("2 in device code, and not counted")
    );
}
