#!/usr/bin/env bash
# Times each operation among 1,000 and among 100,000 live windows or tracked entries.
set -euo pipefail
# shellcheck source=../lib.sh
source "$(dirname "$0")/../lib.sh"

cargo bench --quiet --manifest-path "$repo/Cargo.toml" --package ginproof-suites --bench memory
