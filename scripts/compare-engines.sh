#!/usr/bin/env bash
# Sweeps a workspace with both engines, and prints each mutant on which they disagree.
# The flags are those of `ginproof mutants`; with none it takes all of this workspace, for hours.
#   scripts/compare-engines.sh --shard 3/40
set -euo pipefail
here=$PWD
# shellcheck source-path=SCRIPTDIR source=mutants-lib.sh
source "$(dirname "$0")/mutants-lib.sh"
need_debian time
# shellcheck disable=SC2119 # A debug build will do.
use_ginproof

for engine in woven rebuild; do
    measure $engine env --chdir "$here" "$ginproof" mutants --engine $engine --out "$scratch/$engine" "$@"
    echo "$engine: $(cut -d ' ' -f 1 $engine.cost) s of CPU time"
done
same_verdicts woven rebuild
