#!/usr/bin/env bash
# CPU time of cargo-mutants over ours on two files of hexyl, most of whose mutants are in tables that
# the compiler evaluates. The builds are cold, and include the dependencies. Fails if a verdict differs.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../mutants-lib.sh
source "$(dirname "$0")/../mutants-lib.sh"
need_debian time
use_ginproof --release

unpack_crate hexyl 0.17.0
side_by_side hexyl "${STOCK_TIMEOUT:-20}" -f src/input.rs -f src/colors.rs
grep 'built one by one' hexyl.woven.log >&2 || true
print_ratios hexyl-tables hexyl
