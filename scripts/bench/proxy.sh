#!/usr/bin/env bash
# Times our proxy beside that of NCCL 2.32.7. Arguments keep only the cases whose names hold them.
set -euo pipefail
# shellcheck source=../lib.sh
source "$(dirname "$0")/../lib.sh"

nccl=$(wheel nvidia-nccl-cu13 2.32.7)
plugin=$target/bench/libnull.so
mkdir -p "$target/bench"
cc -O2 -shared -fPIC -I"$repo/plugins/c" "$repo/scripts/bench/null_plugin.c" -o "$plugin"
cargo bench --quiet --manifest-path "$repo/Cargo.toml" --package ginproof-checks --bench proxy -- \
    "$nccl" "$plugin" "$@"
