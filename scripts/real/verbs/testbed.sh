#!/usr/bin/env bash
# Part of in-guest.sh: every collective over the verbs plugin, and a message of many puts.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../../lib.sh
source "$(dirname "$0")/../../lib.sh"
testbed=("$1/ginproof" testbed --plugin "$1/libginproof_rma_verbs.so" --timeout 120)

expect 0 "PASS: 9 passed, 0 failed, 0 not run" "${testbed[@]}" --ranks 2 --processes multi \
    --case out-of-place.direct.reg-off --case AllGather.u8.n1048575.in-place.graph
# With one element, two of the three ranks have only signals to send.
expect 0 "PASS: 2 passed, 0 failed, 0 not run" "${testbed[@]}" --ranks 3 \
    --case AllReduce.bf16.n1.in-place.graph
echo "the test bed took $SECONDS s"
