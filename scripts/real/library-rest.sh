#!/usr/bin/env bash
# The releases that library.sh leaves out by default, and libraries that are not in our table.
set -euo pipefail
# shellcheck source=../lib.sh
source "$(dirname "$0")/../lib.sh"

RELEASES='2.28.9 2.30.7 2.31.2' RUNS=200 "$repo/scripts/real/library.sh"

# Each is reached by its symbols alone, and its proxy then matches ours.
for release in 2.29.3 2.30.3 2.32.6; do
    wheel=$(wheel nvidia-nccl-cu13 "$release")
    expect 0 "untested: " "$ginproof" check --library "$wheel" --case random_runs --out "$target/ginproof"
    expect 1 "G1: " "$ginproof" check --library "$wheel" --case G1
done

# Such a release can be gated once its findings are accepted.
accepted=$(mktemp -d)
trap 'rm -rf "$accepted"' EXIT
gated=("$ginproof" check --library "$wheel" --out "$target/ginproof" --accepted "$accepted/file.toml")
expect 0 " added, 0 dropped" "${gated[@]}" --accept
expect 0 "findings accepted: 13" "${gated[@]}"

# One of the traces uses nothing that this release lacks.
expect 0 "1 of 24 traces replay, 23 not run" \
    "$ginproof" replay --library "$(wheel nvidia-nccl-cu13 2.30.4)" "$repo"/suites/traces/*.jsonl
