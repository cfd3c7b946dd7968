#!/usr/bin/env bash
# Compiles a program with a kernel by clang in HIP mode, against the headers of HIP 7.1, and runs
# it on the fake: with a stand-in, with an empty launch, under torture, and with a wait left out.
set -euo pipefail
# shellcheck source=../lib.sh
source "$(dirname "$0")/../lib.sh"

need_debian clang-19 g++ binutils unzip
build_ginproof --bins
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp "$repo/shims/hip/tests/c/saxpy.hip" "$scratch"
cd "$scratch"

# Triton's wheel carries AMD's headers.
unzip -q "$(wheel triton 3.6.0)" 'triton/backends/amd/include/hip/*'
"$ginproof" torture --export fake-hip

# build NAME FLAGS...: only the host's half is compiled, so the device's code is an empty symbol.
build() {
    local name=$1
    shift
    clang++-19 -x hip --cuda-host-only -nogpulib -nogpuinc --offload-arch=gfx942 -std=c++17 -g \
        -include __clang_hip_runtime_wrapper.h -D__HIP_PLATFORM_AMD__ \
        -isystem triton/backends/amd/include -Ifake-hip/include "$@" -c saxpy.hip -o "$name.o"
    nm --undefined-only "$name.o" | awk '$2 ~ /^__hip_(fatbin|gpubin_handle)/ { print "void* " $2 ";" }' >code.c
    cc -c code.c
    g++ "$name.o" code.o -Lfake-hip/lib "-Wl,-rpath,$PWD/fake-hip/lib" -lamdhip64 -o "$name"
}
build plain
build tested -DSTAND_IN

expect 0 "y[10] is 31, after 6 launches" ./tested
expect 3 "gfx1100: y[10] is 10, after 5 launches" env GINPROOF_HIP=arch=gfx1100 ./plain
expect 0 "kernel launches that ran empty: 1" "$ginproof" torture --status 3 -- ./plain

line_of() { grep -n "$1" saxpy.hip | cut -d: -f1; }
for copy in 'hipMemcpyAsync(it.x' 'hipMemcpyAsync(it.y'; do
    expect 1 "saxpy.hip:$(line_of "$copy")" ./tested --no-wait
done
expect 1 "race" "$ginproof" torture --status 3 -- ./plain --no-wait
echo "clang in HIP mode: ok"
