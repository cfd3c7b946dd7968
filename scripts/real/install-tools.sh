#!/usr/bin/env bash
# Has `ginproof doctor --install` fetch LLVM from conda-forge, as it does without rustup, and
# measures lines with what it installed. Needs micromamba.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../gate-fixture.sh
source "$(dirname "$0")/../gate-fixture.sh"

toolchain=$(rustc --print sysroot)/bin
# A compiler without rustup's LLVM component, whether or not this machine has it.
cat >rustc <<SH
#!/bin/sh
[ "\$*" = "--print sysroot" ] && echo "$scratch/no-sysroot" && exit
exec "$toolchain/rustc" "\$@"
SH
chmod +x rustc

# try SOURCE PROGRAM...: a machine with an empty cache, bash, Rust, a C compiler and these programs.
try() {
    local source=$1 home program
    shift
    home=$(mktemp -d -p "$scratch")
    mkdir "$home/bin"
    ln -s "$scratch/rustc" "$toolchain/cargo" "$toolchain/rustdoc" "$home/bin"
    for program in bash cc ld env "$@"; do
        printf '#!/bin/bash\nPATH=%q exec %q "$@"\n' "$cache/tools/bin:$PATH" "$program" >"$home/bin/$program"
        chmod +x "$home/bin/$program"
    done
    local machine=(env -u LLVM_COV -u LLVM_PROFDATA "PATH=$home/bin" "XDG_CACHE_HOME=$home" "CARGO_HOME=$home")
    expect 0 "installing llvm-cov from $source" "${machine[@]}" "$ginproof" doctor --install
    rm -rf target
    expect 1 "FAIL: 1 of 1 test passed, 3 of 6 lines covered" "${machine[@]}" "$ginproof" coverage
    rm -rf "$home"
    echo "tools from $source: ok"
}

try conda-forge micromamba cargo-mutants
