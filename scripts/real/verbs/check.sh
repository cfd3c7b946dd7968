#!/usr/bin/env bash
# The conformance suite on the verbs plugin, in the guest. $1 holds builds with `hw`:
#
#   scripts/guest/run.sh --timeout 3600 scripts/real/verbs/check.sh target/debug
set -euo pipefail

# Emulation is slow, and --strict leaves no inferred rule to a warning.
for ranks in 2 4; do
    SECONDS=0
    "$1/ginproof" check --plugin "$1/libginproof_rma_verbs.so" --ranks $ranks --strict --timeout 120
    echo "$ranks ranks took $SECONDS s"
done
