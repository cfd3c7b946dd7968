#!/usr/bin/env bash
# Our mutants per CPU second, with all operators, over those of cargo-gamma: the same files of three
# published crates, from cold builds. The tools have different operators, so each is counted by the
# mutants that it built and gave a verdict on. Neither runs doctests.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../mutants-lib.sh
source "$(dirname "$0")/../mutants-lib.sh"
need_debian jq time
use_ginproof --release

gamma_home=$cache/cargo-gamma-0.4.0
[[ -x $gamma_home/bin/cargo-gamma ]] ||
    nice cargo install --quiet --locked cargo-gamma --version 0.4.0 --root "$gamma_home"
gamma=("$gamma_home/bin/cargo-gamma" gamma)

# compare CRATE VERSION LEFT-OUT FILE...: LEFT-OUT is a pattern for mutants' names, or empty.
compare() {
    local crate=$1 left_out=$3 files=("${@:4}") ours theirs judged
    unpack_crate "$crate" "$2"
    # cargo-gamma's switches don't compile in the 2015 edition.
    grep --quiet '^edition' "$crate/Cargo.toml" || sed -i '/^\[package\]/a edition = "2021"' "$crate/Cargo.toml"
    cp -a "$crate" "$crate.tree"
    ours=("${files[@]/#/--file=}")
    theirs=(--dir "$crate.tree" "${ours[@]}")
    if [[ -n $left_out ]]; then
        ours+=(--exclude-re "$left_out")
        # cargo-gamma has only patterns that select, so they name the places of the other mutants.
        theirs+=(--re "^($("${gamma[@]}" list mutants "${theirs[@]}" | grep -Ev "$left_out" |
            cut -d ' ' -f 1 | sort -u | paste -sd '|')) ")
    fi

    measure "$crate.woven" "$ginproof" mutants --test-tool=nextest --dir "$crate" --out "$crate.woven" "${ours[@]}"
    judged=$(cat "$crate.woven"/mutants.out/{caught,equivalent,missed,timeout}.txt | wc -l)
    echo "ours $(cut -d ' ' -f 1 "$crate.woven.cost") $judged" >"$crate.rates"

    # Its own limit on memory needs a cgroup from systemd, which few containers have.
    /usr/bin/time --quiet --format '%U %S' --output "$crate.gamma.time" prlimit --data=$((${STOCK_GIB:-4} << 30)) \
        "${gamma[@]}" run --memory off --no-relaunch --incremental no --cache-dir "$scratch/$crate.cache" \
        --artifact-dir "$scratch/$crate.gamma" "${theirs[@]}" >"$crate.gamma.log" 2>&1 || true
    local viable='[.files[].mutants[] | select(.status | IN("Killed", "Survived", "Timeout", "NoCoverage", "RuntimeError"))]'
    if ! judged=$(jq --exit-status "$viable | length | select(. > 0)" "$crate.gamma/gamma-report.json"); then
        printf '%s\nno verdicts from cargo-gamma on %s\n' "$(tail -n 40 "$crate.gamma.log")" "$crate" >&2
        exit 1
    fi
    echo "gamma $(awk '{ print $1 + $2 }' "$crate.gamma.time") $judged" >>"$crate.rates"
    print_rates "$crate" "$crate"
}

# print_rates NAME CRATE...
print_rates() {
    local crates=("${@:2}")
    awk -v name="mutants-$1-vs-gamma" '
        { cpu[$1] += $2; count[$1] += $3 }
        END {
            printf "%s ratio=%.2f woven_mutants=%d woven_cpu_s=%.1f gamma_mutants=%d gamma_cpu_s=%.1f\n", name,
                count["ours"] / cpu["ours"] / (count["gamma"] / cpu["gamma"]),
                count["ours"], cpu["ours"], count["gamma"], cpu["gamma"]
        }
    ' "${crates[@]/%/.rates}"
}

compare itoa 1.0.19 ''
compare semver 1.0.28 '' src/parse.rs src/identifier.rs
compare strsim 0.11.1 'damerau|Hashmap'
print_rates three-crates itoa semver strsim
