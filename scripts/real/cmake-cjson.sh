#!/usr/bin/env bash
# The gate on Debian's cjson: C89 with -Werror, tests that include the unit, and a shared library.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../cmake-lib.sh
source "$(dirname "$0")/../cmake-lib.sh"
use_ginproof
check_project cjson
