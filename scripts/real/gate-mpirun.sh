#!/usr/bin/env bash
# Shards the gate under Open MPI's mpirun, and merges the ranks' results.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../gate-fixture.sh
source "$(dirname "$0")/../gate-fixture.sh"

launch() {
    with_mpirun "$1" "$ginproof" gate --operators cargo-mutants
}

# mpirun kills every rank when one fails. The slower ranks must have finished by then.
expect 1 "mutant-survived" launch 3
expect 1 "FAIL: 1 of 1 test passed, 3 of 6 lines covered, 4 of 6 mutants caught" \
    "$ginproof" merge target/ginproof

echo '#[test] fn answers() { assert_eq!(answer(), 42) }' >>src/lib.rs
expect 0 "PASS: shard 1/2 only" launch 2
expect 0 "PASS: 2 of 2 tests passed, 6 of 6 lines covered, 6 of 6 mutants caught" \
    "$ginproof" merge target/ginproof

rm -r target/ginproof/shard-1-of-2
expect 2 "missing shard 1/2" "$ginproof" merge target/ginproof
echo "gate under mpirun: ok"
