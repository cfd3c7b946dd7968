#!/usr/bin/env bash
# Shows that a bare `cargo llvm-cov nextest` runs every test of this workspace, and reports.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../lib.sh
source "$(dirname "$0")/../lib.sh"
cd "$repo"

expect 0 "TOTAL" cargo llvm-cov nextest
echo "cargo llvm-cov nextest: ok"
