#!/usr/bin/env bash
# Measures `check --plugin`: it is the only test of the mutants of plugins/c/starter.c. Fails if it
# catches under 85% of those that it reaches, or misses one that starter-survivors.toml doesn't list.
#
# The arguments go to `ginproof mutants`, as in `-F carry_out`. CASES and TIMEOUT are the check's
# --case and --timeout. GINPROOF is a program to use in place of a release build, and OUT is a
# folder for the gate's reports.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=mutants-lib.sh
source "$(dirname "$0")/mutants-lib.sh"

floor=85
survivors=$repo/scripts/starter-survivors.toml
if grep '^ *{' "$survivors" | grep -v '}, # [[:graph:]]' >&2; then
    echo "these lines of $survivors give no reason" >&2
    exit 1
fi

need_debian cmake jq
if [[ -z ${GINPROOF:-} ]]; then
    build_ginproof --release
    GINPROOF=$target/release/ginproof
fi
# The mutants are in no file of the repository.
unset GITHUB_ACTIONS

cp "$repo"/plugins/c/{starter.c,ginproof_rma.h} .
cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.20)
project(starter C)
add_library(starter MODULE starter.c)
target_link_libraries(starter -pthread)
enable_testing()
END

# The gate never runs a test beside itself, so each case is a test of its own. A mutant then also
# meets only the cases that reach it, the likeliest killer first.
cc -shared -fPIC -O1 -pthread -o plain.so starter.c
check=("$GINPROOF" check --timeout 120 --plugin ./plain.so)
"${check[@]}" ${CASES:+--case "$CASES"} --json >plain.json || { cat plain.json >&2 && exit 1; }
for case in $(jq --raw-output '.cases[] | select(.result != "not_run") | .name' plain.json); do
    # Many mutants hang, and each kill is run three times, so a quick case waits less than usual.
    wait=${TIMEOUT:-}
    [[ -n $wait ]] || { timeout 0.2 "${check[@]}" --case "$case" &>/dev/null && wait=1; } || wait=10
    echo "add_test(NAME $case COMMAND \"$GINPROOF\" check --plugin \$<TARGET_FILE:starter>" \
        "--case $case --strict --timeout $wait)" >>CMakeLists.txt
done
rm plain.so plain.json
# Only the check may catch a mutant, and not a sanitizer.
cat >ginproof.toml <<END
version = 1
[cmake]
flags = ["-O1"]
[units]
starter = ["starter.c"]
[mutants]
address-sanitizer = false
END

# Status 1 may be for mutants that were never reached, which are counted apart.
out=${OUT:-$scratch/out}
"$GINPROOF" mutants --out "$out" --accepted "$survivors" --json "$@" >"$scratch/report.json" || (($? == 1))
jq --exit-status --raw-output --argjson floor $floor --slurpfile report "$scratch/report.json" '
    def place: .mutant.name | sub(":[0-9]+: "; ": ");
    [.sweep.outcomes[] | select(.verdict | IN("caught", "timeout", "missed"))] as $all
    | [$all[] | select(.reached_by != [])] as $reached
    | [$reached[] | select(.verdict == "missed")] as $missed
    | (($reached | length) - ($missed | length)) as $caught
    | (100 * $caught / ([($reached | length), 1] | max)) as $share
    | [$report[0].findings[] | select(.id == "mutant-survived") | "\(.location): \(.message)"] as $new
    | [$missed[] | select(place | IN($new[]))] as $unlisted
    | [$report[0].findings[] | select(.id != "mutant-survived")] as $others
    | (($missed - $unlisted)[] | "listed: \(.mutant.name)"),
      ($unlisted[] | "SURVIVED: \(.mutant.name)"),
      ($others[] | "\(.id): \(.message)"),
      ($report[0].stale[] | "listed, but did not survive: \(.change)"),
      "mutants: \($all | length), reached: \($reached | length), caught: \($caught) (\($share * 10 | floor / 10)%)",
      "survivors: \($missed | length), of which listed: \($missed - $unlisted | length)",
      $share >= $floor and $unlisted == [] and $others == [] and .sweep.unreliable_tests == []
' "$out/results.json" | sed '$d'
