#!/usr/bin/env bash
# Checks plugins under Open MPI's mpirun: one that is sound, and one that crashes on one rank.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../lib.sh
source "$(dirname "$0")/../lib.sh"

build_ginproof --bins
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

launch() {
    with_mpirun "$@" --timeout 120
}

cc -shared -fPIC -O2 -pthread -o libnccl-rma-starter.so "$repo/plugins/c/starter.c"
expect 0 "PASS: 70 passed, 0 warned, 0 failed, 5 not run" \
    launch 4 "$ginproof" check --plugin ./libnccl-rma-starter.so

# As on several machines: through the working directory, and by rank 0's host name.
expect 0 "Shm: RMA v17, ranks: 3, cases: 2" \
    launch 3 env OMPI_COMM_WORLD_LOCAL_SIZE=1 "$ginproof" check --plugin shm --case R15

sed 's/^static rma_result get(.*/& if (rank == 0) abort();/' "$repo/plugins/c/starter.c" >crashes.c
cc -shared -fPIC -pthread -I "$repo/plugins/c" -o crashes.so crashes.c
expect 1 "R11: rank 2 crashed with SIGABRT in iget" \
    launch 3 "$ginproof" check --plugin crashes.so --case changes_exactly_its_range
expect 1 "FAIL: 1 passed, 0 warned, 1 failed, 0 not run" \
    launch 3 "$ginproof" check --plugin crashes.so --case changes_exactly_its_range

expect 2 "--ranks is 3, but the launcher started 2 processes" \
    launch 2 "$ginproof" check --plugin shm --ranks 3
expect 1 "" compgen -G '.ginproof-meet-*'
echo "check --plugin under mpirun: ok"
