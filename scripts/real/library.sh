#!/usr/bin/env bash
# `check --library` and `replay --library` on NVIDIA's own wheels, and our layouts against
# their headers. RELEASES chooses the releases, and RUNS sets the random runs on the newest.
# The default is a sample, for CI: library-rest.sh runs the other releases.
set -euo pipefail
# shellcheck source=../lib.sh
source "$(dirname "$0")/../lib.sh"

# The version of each release's GPU context, and what `check` must find on it.
# Those before 2.30.7 have headers with other fields, so only their proxies check our layouts.
declare -A layout=([2.30.7]=2 [2.31.2]=2 [2.32.3]=3 [2.32.7]=3)
declare -A bugs=(
    [2.28.9]="B9 B10 B11 B12 G1 G4 G8 G10 G11 G12 G14 G16 G17 G18"
    [2.29.7]="B9 B10 B11 B12 G1 G4 G6 G8 G10 G11 G12 G14 G16 G17"
    [2.30.4]="B9 B10 B11 B12 G1 G4 G6 G8 G9 G10 G11 G12 G13 G14 G15"
    [2.30.7]="B9 B10 B11 B12 G1 G2 G3 G4 G6 G8 G9 G10 G11 G12 G13 G14"
    [2.31.2]="B9 B10 B11 B12 G1 G2 G3 G4 G5 G6 G8 G9 G10 G11 G12 G13"
    [2.32.3]="B9 B10 B11 B12 G1 G2 G3 G4 G5 G6 G8 G9 G10 G11 G12 G13"
    [2.32.7]="B9 B10 B11 B12 G1 G4 G5 G6 G8 G9 G10 G12 G13"
)

fail() {
    printf '%s\n' "$@" >&2
    exit 1
}

need_debian unzip
# shellcheck disable=SC2119
build_ginproof
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

for release in ${RELEASES:-2.29.7 2.30.4 2.32.3 2.32.7}; do
    wheel=$(wheel nvidia-nccl-cu13 "$release")
    report=$("$ginproof" check --library "$wheel" --allow-known) || fail "$report"
    found=$(sed -n 's/^\([A-Z][0-9]*\) (known, excused): .*/\1/p' <<<"$report" | xargs)
    [[ $found == "${bugs[$release]}" ]] || fail "$report" "$release should show ${bugs[$release]}"
    while read -r id title; do
        grep -qF "| $id | $title |" "$repo/docs/findings.md" || fail "docs/findings.md lacks $id: $title"
    done < <(sed -n 's/^\([A-Z][0-9]*\) (known, excused):/\1/p' <<<"$report")
    echo "$release: $(tail -n 1 <<<"$report")"

    [[ -n ${layout[$release]:-} ]] || continue
    unzip -q "$wheel" 'nvidia/nccl/include/*' -d "$release"
    # With the workspace's features, this is the build of `make test`.
    NCCL_INCLUDE=$work/$release/nvidia/nccl/include NCCL_LAYOUT=${layout[$release]} \
        expect 0 "3 passed" cargo test --quiet --manifest-path "$repo/Cargo.toml" \
        --workspace --test headers -- --ignored
done

# The traces were recorded from this release, and our proxy is held to its behaviour.
wheel=$(wheel nvidia-nccl-cu13 2.32.7)
unzip -qj "$wheel" nvidia/nccl/lib/libnccl.so.2
check=("$ginproof" check --library libnccl.so.2)
expect 0 "24 of 24 traces replay" "$ginproof" replay --library libnccl.so.2 "$repo"/suites/traces/*.jsonl
expect 0 "runs: ${RUNS:=2000}" "${check[@]}" --case random_runs --runs "$RUNS" --seed 1000
expect 1 "G6 (known): " "${check[@]}" --case G6

head -c 100000000 "$wheel" >cut.whl
expect 2 "is damaged or truncated" "$ginproof" check --library cut.whl
strip libnccl.so.2
expect 2 "is stripped" "${check[@]}"
