#!/usr/bin/env bash
# The test bed under Open MPI's mpirun, over shm and over a plugin that crashes.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../lib.sh
source "$(dirname "$0")/../lib.sh"

build_ginproof --bins
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# launch RANKS FLAG...
launch() {
    with_mpirun "$1" "$ginproof" testbed --timeout 120 "${@:2}"
}

expect 0 "PASS: 30 passed, 0 failed, 0 not run" launch 3 --case reg-off --junit out.xml
expect 0 '<testsuite name="testbed.3-ranks.multi" tests="30" failures="0"' cat out.xml

# Only the first of the two cases sends more than 4 bytes. The second gets new workers.
sed 's/^static bool carry_out(.*{$/& if (m->header.size > 4) abort();/' "$repo/plugins/c/starter.c" >crashes.c
cc -shared -fPIC -pthread -I "$repo/plugins/c" -o crashes.so crashes.c
flags=(--plugin crashes.so --case Broadcast.u32.in-place.direct.reg-on)
expect 1 "FAIL: 1 passed, 1 failed, 0 not run" launch 2 "${flags[@]}" --junit out.xml
expect 0 'message="rank 1 crashed with SIGABRT' cat out.xml
echo "test bed under mpirun: ok"
