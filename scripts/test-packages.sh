#!/usr/bin/env bash
# Installs what the tests of the gate on C and C++ need.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=lib.sh
source "$(dirname "$0")/lib.sh"

packages=(cmake ninja-build g++ clang llvm libclang-rt-dev libgtest-dev catch2 libamdhip64-dev)
if command -v apt-get >/dev/null; then
    need_debian "${packages[@]}"
else
    echo "the tests of C and C++ need this system's packages for Debian's ${packages[*]}" >&2
fi
