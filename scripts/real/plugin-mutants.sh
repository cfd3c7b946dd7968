#!/usr/bin/env bash
# A sample of ../starter-mutants.sh: mutants of the starter's signals, against one case.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../lib.sh
source "$(dirname "$0")/../lib.sh"

build_ginproof --bins
# None of these mutants hangs, so the check can wait as long as a busy machine needs.
GINPROOF=$ginproof CASES=a_strong_signal_shows_earlier_signals TIMEOUT=120 \
    expect 0 "reached: 5, caught: 5 " "$repo/scripts/starter-mutants.sh" \
    -F '(replace && with \|\||delete !|signalMr.* with true) in put_signal' \
    -F '(!word with true|replace true with false) in carry_out'
echo "check --plugin catches a sample of the starter's mutants: ok"
