# shellcheck shell=bash
# Sourced by the scripts that set the woven engine beside cargo-mutants. Enters a scratch directory.

# shellcheck source-path=SCRIPTDIR source=lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# use_ginproof [--release]: builds $ginproof, unless GINPROOF names one, and finds its tools.
use_ginproof() {
    if [[ -n ${GINPROOF:-} ]]; then
        ginproof=$GINPROOF
    else
        (cd "$repo" && build_ginproof "$@")
        (($# == 0)) || ginproof=$target/release/ginproof
    fi
    "$ginproof" doctor --install >/dev/null
    export PATH=$cache/tools/bin:$PATH
    # Both sides build cold, in their own trees, and neither pays for debug information.
    unset CARGO_TARGET_DIR GITHUB_ACTIONS
    export CARGO_PROFILE_DEV_DEBUG=0 CARGO_PROFILE_TEST_DEBUG=0 RUST_BACKTRACE=0
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit

# unpack_crate NAME VERSION: puts that release from crates.io in ./NAME, without its benchmarks.
unpack_crate() {
    cargo new --quiet --lib --vcs none "fetch-$1"
    echo "$1 = { version = '=$2', default-features = false }" >>"fetch-$1/Cargo.toml"
    (cd "fetch-$1" && cargo vendor --quiet --versioned-dirs >/dev/null)
    mv "fetch-$1/vendor/$1-$2" "$1"
    rm -rf "$1/benches" "$1/Cargo.lock" "$1/Cargo.toml.orig"
    awk '/^\[/ { drop = /^\[\[bench\]\]|dependencies\.criterion\]/ } !drop' "$1/Cargo.toml" >manifest
    mv manifest "$1/Cargo.toml"
    cargo fetch --quiet --manifest-path "$1/Cargo.toml"
}

# measure NAME COMMAND...: runs a sweep, and writes "CPU-SECONDS PEAK-KIB" to NAME.cost.
# Survivors and timeouts are no failure here, but a sweep that leaves no lists in NAME/ is.
measure() {
    local name=$1
    shift
    /usr/bin/time --quiet --format '%U %S %M' --output "$name.time" "$@" >"$name.log" 2>&1 || true
    if ! grep --quiet --no-messages . "$name"/mutants.out/{caught,missed,timeout}.txt; then
        printf '%s\nno verdicts from %s\n' "$(tail -n 40 "$name.log")" "$*" >&2
        exit 1
    fi
    awk '{ print $1 + $2, $3 }' "$name.time" >"$name.cost"
}

# classes NAME: each mutant of that sweep, as killed, survived or unviable.
classes() {
    local list
    for list in caught:killed timeout:killed missed:survived not_built:survived equivalent:survived \
        unviable:unviable; do
        [[ ! -e $1/mutants.out/${list%:*}.txt ]] || sed "s/^/${list#*:} /" "$1/mutants.out/${list%:*}.txt"
    done | sort -u
}

# same_verdicts NAME NAME: the two sweeps must agree on every mutant.
same_verdicts() {
    diff --label "$1" --label "$2" --unified=0 <(classes "$1") <(classes "$2") >&2 || exit 1
    echo "$1 and $2 agree on all $(classes "$1" | wc -l) mutants" >&2
}

# The ways to run cargo-mutants. The fastest found is on cargo test, without doctests;
# NEXTEST_ONLY=1 leaves it out.
peers=(nextest:--test-tool=nextest)
[[ -n ${NEXTEST_ONLY:-} ]] || peers+=(fastest:--cargo-arg=--tests)

# The flags for the verdicts that cargo-mutants gives with nextest. Both tools take them.
like_cargo_mutants=(--test-tool=nextest --cap-lints=false)
# Our flag for its list of mutants.
its_mutants=--operators=cargo-mutants

# side_by_side DIR TIMEOUT FLAG...: sweeps cold copies of DIR as DIR.woven, and DIR.PEER for each peer.
side_by_side() {
    local dir=$1 timeout=$2 peer
    shift 2
    measure "$dir.woven" "$ginproof" mutants "$its_mutants" "${like_cargo_mutants[@]}" \
        --dir "$dir" --out "$dir.woven" "$@"
    # cargo-mutants sets no limit on memory by itself.
    local stock=(prlimit --data=$((${STOCK_GIB:-4} << 30)) cargo mutants --in-place --timeout "$timeout" "$@")
    for peer in "${peers[@]}"; do
        cp -a "$dir" "$dir.tree"
        measure "$dir.${peer%%:*}" "${stock[@]}" --dir "$dir.tree" --output "$dir.${peer%%:*}" "${peer#*:}"
        rm -rf "$dir.tree"
    done
    same_verdicts "$dir.woven" "$dir.nextest"
}

# print_ratios NAME DIR...: the peers' CPU time over ours, summed over these sweeps.
print_ratios() {
    local name=$1 peer
    shift
    for peer in "${peers[@]%%:*}"; do
        awk -v name="mutants-$name-vs-$peer" '
            { if (FILENAME ~ /woven.cost$/) ours += $1; else theirs += $1 }
            END { printf "%s ratio=%.1f woven_cpu_s=%.1f stock_cpu_s=%.1f\n", name, theirs / ours, ours, theirs }
        ' "${@/%/.woven.cost}" "${@/%/.$peer.cost}"
    done
}
