#!/usr/bin/env bash
# What verbs.sh runs on Soft-RoCE. It is one script because a boot is slow.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../../lib.sh
source "$(dirname "$0")/../../lib.sh"
ginproof=$1/ginproof plugin=$1/libginproof_rma_verbs.so

# The gate's tools need not be there, so the status is not looked at.
# shellcheck disable=SC2016
expect 0 "rxe0:1: RoCE, 2.5 Gb/s, GID 1 (192.0.2.1)" sh -c '"$0" doctor; true' "$ginproof"
# shellcheck disable=SC2016
NCCL_IB_ADDR_RANGE=198.51.100.0/24 expect 0 "rxe0:1: RoCE, 2.5 Gb/s, GID 0 (" sh -c '"$0" doctor; true' "$ginproof"
NCCL_IB_DISABLE=1 expect 1 "NCCL_IB_DISABLE is set" "$ginproof" check --plugin "$plugin" --timeout 120
NCCL_IB_HCA=^rxe expect 1 "no port is usable" "$ginproof" check --plugin "$plugin" --timeout 120

# The seam's contract, and the burst through our proxy.
expect 0 "ok. 14 passed" "$1/verbs-tests" --ignored --test-threads 1

"$(dirname "$0")/testbed.sh" "$1"
"$(dirname "$0")/check.sh" "$1"
