#!/usr/bin/env bash
# Sweeps published crates, and judges VERIFY mutants of each again, in builds of their own.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../mutants-lib.sh
source "$(dirname "$0")/../mutants-lib.sh"
# shellcheck disable=SC2119 # A debug build will do.
use_ginproof
sample=${VERIFY:-8}

check() {
    unpack_crate "$1" "$2"
    "$ginproof" mutants --dir "$1" --verify "$sample" "${@:3}" >"$1.log" 2>&1 || true
    if ! grep --quiet 'judged again in builds' "$1.log" || grep -E '^(engines-differ|test-f)' "$1.log"; then
        tail -n 40 "$1.log"
        exit 1
    fi
    echo "$1 $2: $(grep -o '[0-9]* judged again.*' "$1.log"), with no difference"
}

check fnv 1.0.7
check heck 0.5.0
check shlex 1.3.0
check adler2 2.0.1
# Nearly all of its tests are doctests.
check either 1.19.0
