#!/usr/bin/env bash
# A real edit and build must give each mutant of our own operators the woven engine's verdict: on the
# fixtures, and on three published crates. Takes about 20 minutes; CRATES=0 leaves the crates out.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../mutants-lib.sh
source "$(dirname "$0")/../mutants-lib.sh"
# shellcheck disable=SC2119 # A debug build will do.
use_ginproof
own=unseen,statements,errors,conditions,booleans,integers,boundaries,arguments

# verify DIR FLAG...
verify() {
    "$ginproof" mutants --dir "$1" --operators $own --test-tool nextest --verify 1000000 "${@:2}" >"$1.log" 2>&1 || true
    if ! grep --quiet 'judged again in builds' "$1.log" || grep -E '^(engines-differ|test-f)' "$1.log"; then
        tail -n 40 "$1.log"
        exit 1
    fi
    echo "$1: $(grep -o '[0-9]* judged again.*' "$1.log"), with no difference"
}

for fixture in operators syntax constants; do
    cp -a "$repo/coverage/fixtures/$fixture" .
    verify $fixture
done
[[ ${CRATES:-1} != 0 ]] || exit 0
unpack_crate itoa 1.0.19
unpack_crate semver 1.0.28
unpack_crate strsim 0.11.1
verify itoa
verify semver -f src/parse.rs -f src/identifier.rs
verify strsim -E 'damerau|Hashmap'
