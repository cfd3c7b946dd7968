#!/usr/bin/env bash
# The gate on Debian's leveldb: a static library in several GoogleTest programs.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../cmake-lib.sh
source "$(dirname "$0")/../cmake-lib.sh"
use_ginproof
check_project leveldb
