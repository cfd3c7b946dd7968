#!/usr/bin/env bash
# Shows that a process of another user can't attach to the shm plugin. Only root can be one.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../lib.sh
source "$(dirname "$0")/../lib.sh"

as_root=()
((EUID == 0)) || as_root=(--config "target.'cfg(unix)'.runner = 'sudo'")
expect 0 "1 passed" cargo test --manifest-path "$repo/Cargo.toml" "${as_root[@]}" \
    --workspace --test shm_processes -- --ignored another_user
echo "shm and another user: ok"
