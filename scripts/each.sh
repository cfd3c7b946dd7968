#!/usr/bin/env bash
# Runs every script given, also after one has failed, and then names those that did.
set -uo pipefail

(($#)) || { echo "no script has such a name" >&2 && exit 2; }
failed=()
for script in "$@"; do
    echo "== $script" >&2
    SECONDS=0
    "$script" || failed+=("$script")
    echo "== $script took $SECONDS s" >&2
done
if ((${#failed[@]})); then
    printf 'failed: %s\n' "${failed[@]}" >&2
    exit 1
fi
