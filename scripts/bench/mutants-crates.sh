#!/usr/bin/env bash
# CPU time of cargo-mutants over ours on three published crates, from cold builds. Fails if a
# verdict differs. Nearly all of its quarter of an hour goes to cargo-mutants.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../mutants-lib.sh
source "$(dirname "$0")/../mutants-lib.sh"
need_debian time
use_ginproof --release

compare() {
    unpack_crate "$1" "$2"
    side_by_side "$1" "${STOCK_TIMEOUT:-5}" "${@:3}"
    print_ratios "$1" "$1"
}

compare itoa 1.0.19
compare semver 1.0.28 -f src/parse.rs -f src/identifier.rs
compare strsim 0.11.1 -E 'damerau|Hashmap'
print_ratios three-crates itoa semver strsim
