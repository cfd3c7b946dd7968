#!/usr/bin/env bash
# Measures `check --plugin`: it is the only test of the mutants of plugins/c/starter.c. Fails if it
# catches under 85% of those that it reaches, or misses one that starter-harmless.toml doesn't list.
#
# The arguments go to `ginproof mutants`, as in `-F carry_out`, and CHECK_FLAGS to the check.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=mutants-lib.sh
source "$(dirname "$0")/mutants-lib.sh"

floor=85
harmless=$repo/scripts/starter-harmless.toml
if grep '^ *{' "$harmless" | grep -v '}, # [[:graph:]]' >&2; then
    echo "these lines of $harmless give no reason" >&2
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
# Many mutants hang, and each kill is run three times, so the check waits less than by default.
cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.20)
project(starter C)
add_library(starter MODULE starter.c)
target_link_libraries(starter -pthread)
enable_testing()
add_test(NAME check COMMAND "$GINPROOF" check --plugin \$<TARGET_FILE:starter> --fail-fast
         ${CHECK_FLAGS:---timeout 2})
END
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
"$GINPROOF" mutants --out "$out" --accepted "$harmless" --json "$@" >"$scratch/report.json" || (($? == 1))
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
    | (($missed - $unlisted)[] | "harmless: \(.mutant.name)"),
      ($unlisted[] | "SURVIVED: \(.mutant.name)"),
      ($others[] | "\(.id): \(.message)"),
      ($report[0].stale[] | "listed, but did not survive: \(.change)"),
      "mutants: \($all | length), reached: \($reached | length), caught: \($caught) (\($share * 10 | floor / 10)%)",
      $share >= $floor and $unlisted == [] and $others == [] and .sweep.unreliable_tests == []
' "$out/results.json" | sed '$d'
