#!/usr/bin/env bash
# The gate on Debian's cli11: header-only templates under Catch2.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../cmake-lib.sh
source "$(dirname "$0")/../cmake-lib.sh"
use_ginproof
check_project cli11
