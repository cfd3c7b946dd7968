//! The gate on C and C++. These need CMake, Ninja, gcc, clang, GoogleTest, Catch2 and HIP's headers.

mod bad_input;
mod changes;
mod ctest;
mod frameworks;
mod generated;
mod lines;
mod traps;
mod verdicts;

use std::path::Path;

use crate::tree::Tree;

const FREE: &str = "int ring_free(int used, int size) {\n    return size - used;\n}\n";
const FULL: &str = "int ring_is_full(int used, int size) {\n    if (used >= size)\n        return 1;\n    return 0;\n}\n";
const CHECKS_FREE: &str = "return ring_free(3, 10) != 7;";
/// It leaves the branch for a full ring untaken.
const CHECKS_ROOM: &str = "return ring_free(3, 10) != 7 || ring_is_full(3, 10);";
const PROJECT: &str = "cmake_minimum_required(VERSION 3.16)
project(ring C)
add_compile_options(-Wall -Werror)
add_library(ring src/ring.c)
add_executable(ring_test tests/ring_test.c)
target_link_libraries(ring_test ring)
enable_testing()
";
const ONE_TEST: &str = "add_test(NAME ring COMMAND ring_test)\n";
/// Most tests need no second run, which takes a build.
const NO_SANITIZER: &str = "[mutants]\naddress-sanitizer = false\n";

impl Tree {
    /// A C library of these `parts`, and one test whose `main` has this `body`.
    fn ring(parts: &[&str], body: &str) -> Self {
        let tree = Self::empty();
        tree.write("src/ring.c", parts.concat())
            .tested_by(body)
            .with_tests(ONE_TEST)
            .settings("");
        tree
    }

    fn tested_by(&self, body: &str) -> &Self {
        let head = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>\n\
                    int ring_free(int, int), ring_is_full(int, int);\n";
        self.write(
            "tests/ring_test.c",
            format!("{head}int main(int argc, char **argv) {{\n{body}\n}}\n"),
        )
    }

    fn with_tests(&self, tests: &str) -> &Self {
        self.write("CMakeLists.txt", [PROJECT, tests].concat())
    }

    fn settings(&self, text: &str) -> &Self {
        self.write(
            "ginproof.toml",
            format!("version = 1\n{text}\n{NO_SANITIZER}"),
        )
    }

    /// `path` is from this package.
    fn copy_of(path: &str) -> Self {
        let (tree, from) = (
            Self::empty(),
            Path::new(env!("CARGO_MANIFEST_DIR")).join(path),
        );
        let _ = crate::tree::Run::of(tree.program("cp").arg("-r").arg(from.join(".")).arg("."))
            .exits(0);
        tree
    }

    /// Has CMake take these compilers for C and C++.
    fn compiled_by(&self, [c, cpp]: [&str; 2], args: &str) -> crate::tree::Run {
        crate::tree::Run::of(
            self.command(args)
                .envs([("CC", c), ("CXX", cpp)])
                .arg("--json"),
        )
    }

    /// The names in one of the lists of `mutants.out`.
    fn listed(&self, list: &str) -> Vec<String> {
        let names = self.read(&format!("target/ginproof/mutants.out/{list}.txt"));
        names.lines().map(Into::into).collect()
    }
}

const GCC: [&str; 2] = ["gcc", "g++"];
const CLANG: [&str; 2] = ["clang", "clang++"];
