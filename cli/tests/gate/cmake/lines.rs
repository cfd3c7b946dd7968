//! Lines and branches, from gcov and from llvm-cov.

use serde_json::json;

use super::*;

const UNIT: &str = "#define CHECK(call) do { if (call) return -1; } while (0)
struct Guard { ~Guard(); };
int may_throw(int);
template <class T> T larger(T a, T b) {
    return a > b ? a : b;
}
template <class T> T unused(T a) {
    return a;
}
inline int variant(int n) {
    Guard guard;
    CHECK(may_throw(n));
#ifdef WIDE
    if (n > 1)
        return 2;
#elif defined(NARROW)
    if (n < 0)
        return 3;
#else
    n = 4;
#endif
    return may_throw(n);
}
#define __global__
__global__ void kernel(int* data) { *data = 1; }
";

fn counts_are_merged_over_programs(compilers: [&str; 2]) {
    let tree = Tree::empty();
    let test = "#include \"../unit.h\"\nGuard::~Guard() {}\nint may_throw(int) { return 0; }\nint main() {\n\
                #ifdef WIDE\n  variant(2); larger(1, 2);\n#else\n  variant(0); larger(2.0, 1.0);\n#endif\n}\n";
    let project = "cmake_minimum_required(VERSION 3.20)\nproject(unit CXX)\nenable_testing()\nforeach(it WIDE NARROW)\n\
                   add_executable(${it} tests/main.cc)\ntarget_compile_definitions(${it} PRIVATE ${it})\nadd_test(${it} ${it})\nendforeach()\n";
    tree.write("unit.h", UNIT)
        .write("tests/main.cc", test)
        .write("CMakeLists.txt", project)
        .settings("[branch-floors]\n'unit.h' = 70");
    let report = tree
        .compiled_by(compilers, "coverage")
        .finds(&["branch-floor-missed", "function-not-run"]);
    assert_eq!(report["uncovered"], json!({"unit.h": [7, 8, 18]}));
    assert_eq!(
        report["total"]["branches"],
        json!({"covered": 5, "total": 8})
    );
    assert_eq!(report["findings"][0]["location"], "unit.h:12");
    assert!(
        tree.read("target/ginproof/lcov.info")
            .contains("BRF:8\nBRH:5\n")
    );
    assert!(
        tree.read("target/ginproof/report.html")
            .contains("2 branches<")
    );
    let summary = tree.read("target/ginproof/summary.md");
    assert!(
        summary.contains("| branches taken |") && summary.contains("unit.h: 20, 25\n"),
        "{summary}"
    );
}

#[test]
fn gcov_counts_are_merged_over_programs() {
    counts_are_merged_over_programs(GCC);
}

#[test]
fn llvm_counts_are_merged_over_programs() {
    counts_are_merged_over_programs(CLANG);
}
