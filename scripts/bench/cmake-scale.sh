#!/usr/bin/env bash
# Cold sweeps of generated C++ under GoogleTest: one unit of 700 lines, and then 2,000 and 20,000
# mutants. The first ratio is a CPU minute over its cost. The second is the cost of a mutant in the
# small project over its cost in the large one: 1 or more means linear growth or better.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../cmake-lib.sh
source "$(dirname "$0")/../cmake-lib.sh"
need_debian libgtest-dev
use_ginproof --release

# generate DIR UNITS: each unit has 100 functions of 7 lines and 10 mutants, of which 1 survives.
generate() {
    local unit number
    mkdir -p "$1/src" "$1/tests"
    printf 'cmake_minimum_required(VERSION 3.20)\nproject(scale CXX)\nenable_testing()\n' >"$1/CMakeLists.txt"
    for unit in $(seq "$2"); do
        printf '#include <gtest/gtest.h>\n#include "../src/unit%s.cc"\n' "$unit" >"$1/tests/unit$unit.cc"
        for number in $(seq 100); do
            printf 'int f%s(int x, int* calls) {\n    if (x > 200) {\n        return x;\n    }\n' "$number"
            printf '    *calls = x;\n    return x + 3;\n}\n'
            printf 'TEST(Unit, F%s) { int calls = 0; EXPECT_EQ(f%s(200, &calls), 203); EXPECT_EQ(f%s(201, &calls), 201); }\n' \
                "$number" "$number" "$number" >>"$1/tests/unit$unit.cc"
        done >"$1/src/unit$unit.cc"
        printf 'add_executable(t%s tests/unit%s.cc)\ntarget_link_libraries(t%s gtest gtest_main)\nadd_test(t%s t%s)\n' \
            "$unit"{,,,,} >>"$1/CMakeLists.txt"
    done
}

for units in 1 2 20; do
    generate "tree-$units" $units
    measure $units "$ginproof" mutants --dir "tree-$units" --out $units
    expect 0 "$((units * 900)) " wc --lines $units/mutants.out/caught.txt
    expect 0 "$((units * 100)) " wc --lines $units/mutants.out/missed.txt
done
paste 1.cost 2.cost 20.cost | awk '{
    printf "cmake-unit-of-700-lines ratio=%.1f cpu_s=%.1f\n", 60 / $1, $1
    printf "cmake-scale-time ratio=%.2f cpu_s_2000=%.1f cpu_s_20000=%.1f\n", 10 * $3 / $5, $3, $5
}'
