#!/usr/bin/env bash
# CPU time of cargo-mutants over ours on a shard of this workspace, from cold builds that include
# the dependencies. Fails if a verdict differs. SHARD=K/N picks another shard; the ratio grows with
# its size, since our one build is most of our time. cargo-mutants takes hours.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../mutants-lib.sh
source "$(dirname "$0")/../mutants-lib.sh"
need_debian jq time
use_ginproof --release

mkdir workspace
tar --create --directory "$repo" --exclude ./.git --exclude-caches-all --exclude ./target . |
    tar --extract --directory workspace
cargo fetch --quiet --manifest-path workspace/Cargo.toml
# Every Nth mutant, so that each unit has its share.
sed -i '1i sharding = "round-robin"' workspace/mutants.toml
# cargo-mutants doesn't know the gate's units, and would add the plugins' libraries.
mapfile -t units < <(cargo metadata --manifest-path workspace/Cargo.toml --no-deps --format-version 1 |
    jq --raw-output '"--package=" + .metadata.ginproof.units[]')
listed=$(cargo mutants --dir workspace "${units[@]}" --list | wc -l)
shard=${SHARD:-0/$(((listed + 249) / 250))}

# The fakes reserve address space that they never touch.
STOCK_GIB=16 side_by_side workspace "${STOCK_TIMEOUT:-60}" "${units[@]}" --shard "$shard"
print_ratios workspace-shard workspace
