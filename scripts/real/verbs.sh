#!/usr/bin/env bash
# The verbs binding against libibverbs' header, and the verbs plugin on Soft-RoCE.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../lib.sh
source "$(dirname "$0")/../lib.sh"
cd "$repo"

need_debian libibverbs-dev jq

# Copies, because a build without `hw` puts other files in these places.
built=$(mktemp -d)
trap 'rm -rf "$built"' EXIT
tests=$(cargo build --quiet --features hw --message-format json-render-diagnostics \
    --package ginproof --package ginproof-rma-verbs --package ginproof-suites --lib --bins --test verbs |
    jq --raw-output 'select(.target.name == "verbs") | .executable // empty')
cp "$tests" "$built/verbs-tests"
cp "$ginproof" "$target/debug/libginproof_rma_verbs.so" "$built"

expect 0 "the_records_are_those_of_the_header ... ok" \
    cargo test --package ginproof-seams --features hw --lib verbs:: -- --include-ignored
scripts/guest/run.sh --timeout 3600 scripts/real/verbs/in-guest.sh "$built"
echo "verbs: ok"
