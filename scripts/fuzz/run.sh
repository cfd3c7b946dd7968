#!/usr/bin/env bash
# usage: run.sh [SECONDS [TARGET...]]
# Fuzzes each target for SECONDS (600): descriptor, trace, library, worker (all by default).
# Inputs are kept in target/fuzz/corpus, and one that fails in target/fuzz.
set -euo pipefail
# shellcheck source=../lib.sh
source "$(dirname "$0")/../lib.sh"

seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]})) || targets=(descriptor trace library worker)
out=$target/fuzz

# The flags of cargo-fuzz without a sanitizer, which stable Rust takes. Naming the
# target keeps them from build scripts.
guided() {
    local host flags=(-Cpasses=sancov-module --cfg fuzzing) flag
    for flag in level=4 inline-8bit-counters pc-table trace-compares; do
        flags+=("-Cllvm-args=-sanitizer-coverage-$flag")
    done
    host=$(rustc --print host-tuple)
    need_debian g++
    cp "$repo/Cargo.lock" "$repo/scripts/fuzz/"
    RUSTFLAGS=${flags[*]} cargo build --quiet --manifest-path "$repo/scripts/fuzz/Cargo.toml" \
        --target "$host" --target-dir "$out"
    mkdir -p "$out/corpus/$1"
    FUZZ_TARGET=$1 FUZZ_CORPUS=$out/corpus/$1 "$out/$host/debug/ginproof-fuzz" "$out/corpus/$1" \
        -max_total_time="$seconds" -timeout=30 -artifact_prefix="$out/$1-" \
        -verbosity=0 -print_final_stats=1
}

for name in "${targets[@]}"; do
    echo "== $name" >&2
    case $name in
    descriptor | trace | library) guided "$name" ;;
    # Its subject is another process, where libFuzzer sees no coverage.
    worker) GINPROOF_FUZZ_SECONDS=$seconds cargo test --quiet --manifest-path "$repo/Cargo.toml" \
        --package ginproof-harness --test ranks fuzz ;;
    *) echo "there is no target $name" >&2 && exit 2 ;;
    esac
done
