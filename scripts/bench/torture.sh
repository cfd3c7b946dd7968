#!/usr/bin/env bash
# Sweeps 10,000 and 100,000 HIP calls from 100 places, in a program that stops at an error, one that
# ignores it and one that recovers. Ten times the calls may cost 15 times the CPU, and the larger
# sweep may take a minute. Each ratio is that limit over what was measured.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../lib.sh
source "$(dirname "$0")/../lib.sh"
build_ginproof --release
ginproof=$target/release/ginproof
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
"$ginproof" torture --export hip >/dev/null
cc -g "$repo/scripts/bench/torture.c" -o program -Lhip/lib -lamdhip64

TIMEFORMAT='%R %U %S'
for answer in stops ignores recovers; do
    for rounds in 100 1000; do
        { time expect 0 "calls failed 300," "$ginproof" torture -- ./program $rounds $answer 2>&3; } 3>&2 2>$rounds.cost
    done
    paste 100.cost 1000.cost | awk -v name="torture-$answer" '{
        small = $2 + $3; large = $5 + $6
        printf "%s-growth ratio=%.2f cpu_s_10000=%.1f cpu_s_100000=%.1f\n", name, 15 * small / large, small, large
        printf "%s-time ratio=%.2f wall_s_100000=%.1f\n", name, 60 / $4, $4
    }'
done
