#!/usr/bin/env bash
# A cold woven sweep of cjson and of leveldb, builds included, beside a rebuild for each mutant.
# The rebuild's cost comes from 20 evenly spaced mutants, and leaves out its first build.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../cmake-lib.sh
source "$(dirname "$0")/../cmake-lib.sh"
use_ginproof --release
sample=20

# rebuild PROJECT NAME...: prints the CPU seconds that the rebuild engine takes for these mutants.
rebuild() {
    local name patterns=()
    for name in "${@:2}"; do
        patterns+=(-F "^$(printf '%s\n' "$name" | sed 's/[][\\.+*?(){}|^$]/\\&/g')\$")
    done
    measure "$1.out" "$ginproof" mutants --dir "$1" --out "$1.out" --engine rebuild "${patterns[@]}"
    cut -d ' ' -f 1 "$1.out.cost"
}

for project in cjson leveldb; do
    real_project $project
    measure $project.out "$ginproof" mutants --dir $project --out $project.out
    woven=$(cut -d ' ' -f 1 $project.out.cost)
    sort $project.out/mutants.out/{caught,timeout,missed,unviable}.txt >all
    count=$(wc --lines <all)
    mapfile -t chosen < <(awk -v step=$((count / sample)) 'NR % step == 0' all | head -n $sample)
    # With a survivor, a run sets up all that the sample needs. That cost is taken off again.
    survivor=$(head -n 1 $project.out/mutants.out/missed.txt)
    setup=$(rebuild $project "$survivor")
    awk -v name=$project -v woven="$woven" -v count="$count" -v sample=$sample -v setup="$setup" \
        -v both="$(rebuild $project "$survivor" "${chosen[@]}")" 'BEGIN {
        each = (both - setup) / sample
        printf "cmake-%s-vs-rebuild ratio=%.0f mutants=%d woven_cpu_s=%.1f rebuild_cpu_s_each=%.2f\n",
            name, each * count / woven, count, woven, each
    }'
done
