#!/usr/bin/env bash
# Runs every script given, also after one has failed. Then repeats the last lines of each that
# failed, since a CI system may show only the end of a log.
set -uo pipefail

(($#)) || { echo "no script has such a name" >&2 && exit 2; }
# If standard input is closed, mpirun hangs and srun loses its tasks' output.
exec </dev/null
logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT

failed=()
for script in "$@"; do
    echo "== $script" >&2
    SECONDS=0
    { "$script" 2>&1 >&3 3>&- | tee "$logs/${script##*/}" >&2; } 3>&1 || failed+=("$script")
    echo "== $script took $SECONDS s" >&2
done
for script in "${failed[@]}"; do
    tail -n 12 "$logs/${script##*/}" >&2
    echo "failed: $script" >&2
done
((${#failed[@]} == 0))
