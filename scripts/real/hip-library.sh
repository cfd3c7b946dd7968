#!/usr/bin/env bash
# Builds examples/staging with GoogleTest and Debian's HIP headers. The in-process sweep and
# `ginproof torture` must each find its planted leak, and pass once that is fixed.
set -euo pipefail
# shellcheck source=../lib.sh
source "$(dirname "$0")/../lib.sh"

need_debian g++ binutils libgtest-dev libamdhip64-dev
build_ginproof --bins
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp "$repo"/examples/staging/* "$repo/shims/hip/tests/c/guards.cpp" "$scratch"
cd "$scratch"

"$ginproof" torture --export fake-hip
compile() { g++ -std=c++17 -g -Wall -Wextra -Werror -D__HIP_PLATFORM_AMD__ -Ifake-hip/include "$@"; }
on_fake=(-Lfake-hip/lib "-Wl,-rpath,$PWD/fake-hip/lib" -lamdhip64 -lgtest -lgtest_main -pthread)
compile -c staging.cpp staging_test.cpp upload.cpp
compile -c staging.cpp -DFIXED -o fixed.o

# Linked with the fake.
compile staging_test.o staging.o "${on_fake[@]}" -o staging_test
compile staging_test.o fixed.o "${on_fake[@]}" -o fixed_test
leak="dev#0 (4096 B) from call 3, hipMalloc, is still live"
expect 1 "leak: $leak" ./staging_test
expect 1 "PASSED  ] 3 tests" ./staging_test
expect 1 "1 of 1 faults had findings" env GINPROOF_FAULT=once:4 ./staging_test
expect 0 "PASSED  ] 4 tests" ./fixed_test

compile guards.cpp "${on_fake[@]}" -o guards
expect 0 "PASSED  ] 7 tests" ./guards
expect 1 "invalid 'static_cast'" env LC_ALL=C g++ -std=c++17 -D__HIP_PLATFORM_AMD__ \
    -Ifake-hip/include -DWRONG_ARGUMENTS -fsyntax-only guards.cpp

# Linked with the real runtime, with its versioned symbols, and then preloaded.
compile upload.o staging.o -lamdhip64 -o upload
compile upload.o fixed.o -lamdhip64 -o fixed_upload
expect 1 "$leak" "$ginproof" torture -- ./upload
expect 1 "at: staging.cpp:10, from upload.cpp:8" "$ginproof" torture --fault once:4 -- ./upload
compile -fsanitize=address upload.o staging.o -lamdhip64 -o sanitized
expect 1 "  at: staging.cpp:10, from upload.cpp:8" "$ginproof" torture -- ./sanitized
expect 0 "calls failed 9" "$ginproof" torture -- ./fixed_upload
expect 0 "" env LD_LIBRARY_PATH=fake-hip/lib ./upload
expect 0 "" env LD_PRELOAD="$PWD/fake-hip/lib/libamdhip64.so" ./upload

# Whatever links with the real runtime finds its symbols in the fake.
functions() { nm --dynamic --defined-only --without-symbol-versions "$1" | awk '$2 == "T" { print $3 }' | sort -u; }
lacking=$(comm -23 <(functions "$(g++ -print-file-name=libamdhip64.so)" | grep -E '^_*hip' | grep -v '^hiprtc') \
    <(functions fake-hip/lib/libamdhip64.so))
[[ -z $lacking ]] || { echo "the fake lacks: $lacking" >&2 && exit 1; }
echo "fake HIP library: ok"
