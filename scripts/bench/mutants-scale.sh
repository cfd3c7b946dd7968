#!/usr/bin/env bash
# Cold sweeps of a generated workspace with 1,000 and 10,000 mutants. A ratio is the cost of a
# mutant in the small one over its cost in the large one: 1 or more means linear growth or better.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../mutants-lib.sh
source "$(dirname "$0")/../mutants-lib.sh"
need_debian time
use_ginproof --release

# A function with 10 mutants, of which 8 are caught, 1 survives and 1 is unviable, and its test.
function_and_test() {
    cat <<RUST
pub fn f$1(x: u64) -> u64 {
    if x as u8 as u64 > 200 { return 0; }
    (x * 3 + $1).max(!0 as u8 as u64)
}
#[test]
fn t$1() {
    assert_eq!([f$1(200), f$1(201)], [600 + $1, 0]);
}
RUST
}

# generate DIR FILES: four members, each with FILES files of 5 functions, and a test for each.
generate() {
    local member file number
    for member in a b c d; do
        mkdir -p "$1/$member/src"
        printf '[package]\nname = "%s"\nversion = "0.1.0"\nedition = "2024"\n' $member >"$1/$member/Cargo.toml"
        for file in $(seq "$2"); do
            echo "pub mod m$file;" >>"$1/$member/src/lib.rs"
            for number in 1 2 3 4 5; do function_and_test $number; done >"$1/$member/src/m$file.rs"
        done
    done
    printf '[workspace]\nresolver = "3"\nmembers = ["a", "b", "c", "d"]\n' >"$1/Cargo.toml"
    echo 'test_workspace = true' >"$1/mutants.toml"
}

for size in 1000 10000; do
    generate "tree-$size" $((size / 200))
    measure $size "$ginproof" mutants "$its_mutants" --dir "tree-$size" --out $size
    for list in caught:8 missed:1 unviable:1; do
        expect 0 "$((size * ${list#*:} / 10)) " wc --lines "$size/mutants.out/${list%:*}.txt"
    done
done
paste 1000.cost 10000.cost | awk '{
    printf "mutants-scale-time ratio=%.2f cpu_s_1000=%.1f cpu_s_10000=%.1f\n", 10 * $1 / $3, $1, $3
    printf "mutants-scale-memory ratio=%.2f peak_mib_1000=%d peak_mib_10000=%d\n", 10 * $2 / $4, $2 / 1024, $4 / 1024
}'
