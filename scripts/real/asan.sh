#!/usr/bin/env bash
# Runs the tests of the crates that hold `unsafe` under AddressSanitizer.
# Arguments go to nextest, as in `scripts/real/asan.sh verbs`.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../lib.sh
source "$(dirname "$0")/../lib.sh"
cd "$repo"

# The tests of proxy, memory and plugins are in suites.
packages=(--package ginproof --features ginproof/hw)
for crate in checks coverage fakes harness hip seams shims suites; do
    packages+=(--package "ginproof-$crate")
done

# The flags are not in the environment, where the builds that tests start would find them.
# Only the program has the sanitizer's runtime, so it lends that to the libraries that it loads.
host=$(rustc --print host-tuple)
flags="['-Zsanitizer=address', '-Clink-arg=-Wl,--export-dynamic-symbol=__asan_*']"
build=("${packages[@]}" --tests --target "$host" --target-dir "$target/asan" --config "target.$host.rustflags=$flags")
unset RUSTFLAGS CARGO_ENCODED_RUSTFLAGS
export RUSTC_BOOTSTRAP=1 INSTA_UPDATE=no
# Units leak on purpose after a failed release, and the rig's ledger judges that. Some tests
# crash a child or ask for too much memory, and need to see what a user would.
export ASAN_OPTIONS=detect_leaks=0:handle_segv=0:allocator_may_return_null=1

# The C programs that load the fake HIP library or a plugin have to bring the runtime too.
mkdir -p "$target/asan/bin"
cat >"$target/asan/bin/cc" <<SCRIPT
#!/bin/sh
case "\$*" in *-lamdhip64* | */abi/host.c*) set -- -fsanitize=address "\$@" ;; esac
exec "$(command -v cc)" "\$@"
SCRIPT
chmod +x "$target/asan/bin/cc"
PATH=$target/asan/bin:$PATH

# A sanitizer that is not on passes everything.
GINPROOF_PLANT=1 expect 100 "AddressSanitizer: heap-use-after-free" \
    cargo nextest run "${build[@]}" --run-ignored only planted_fault

# Most tests of coverage and of the program only wait for cargo or cc, which are not ours to check.
# The plugin of `freed_name` uses freed memory on purpose, and glibc's counts don't see this allocator.
cargo nextest run "${build[@]}" --no-fail-fast --status-level slow \
    --filterset 'not (package(=ginproof) or package(ginproof-coverage) or test(=freed_name)
        or test(a_freed_block_goes_back_to_the_system) or test(=keeps_requests))' "$@"

# The program itself, and the binding of HIP on our fake library.
checked=$target/asan/$host/debug/ginproof
expect 0 "include/ginproof" "$checked" torture --export "$target/asan/hip"
GINPROOF_HIP=devices=2 expect 0 "PASS" "$checked" check --runtime "$target/asan/hip/lib/libamdhip64.so"
expect 0 "PASS" "$checked" replay suites/traces/*.jsonl
echo "AddressSanitizer: ok"
