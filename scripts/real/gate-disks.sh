#!/usr/bin/env bash
# Runs the gate with --out on a file system that is really full or read-only, even for root.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../gate-fixture.sh
source "$(dirname "$0")/../gate-fixture.sh"

# on_disk OPTIONS COMMAND: runs that command of the gate into a private mount, and lists what it left.
on_disk() {
    # shellcheck disable=SC2016
    unshare --mount --map-root-user bash -c '
        mount -t tmpfs -o "$1" tmpfs "$2" || exit 99
        "$3" "$4" --out "$2"
        status=$?
        echo "reports left: $(find "$2" -maxdepth 1 -type f ! -name ".ginproof.*" | wc -l)"
        exit $status' bash "$1" "$scratch/disk" "$ginproof" "$2"
}

mkdir disk
expect 1 "reports left: 6" on_disk size=1m coverage
expect 3 $'Read-only file system (os error 30)\nreports left: 0' on_disk ro coverage
# Room for the first two reports only.
expect 3 $'No space left on device (os error 28)\nreports left: 0' on_disk nr_blocks=2 coverage
# The mutants are built under --out too.
for size in 64k 512k; do
    expect 3 "reports left: 0" on_disk size=$size mutants
done
echo "gate on full and read-only disks: ok"
