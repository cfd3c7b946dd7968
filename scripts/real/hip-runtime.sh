#!/usr/bin/env bash
# The binding of HIP, as far as it can be checked with no AMD GPU. Needs micromamba and apt-get.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../lib.sh
source "$(dirname "$0")/../lib.sh"

# Against an independent binding, of HIP 6.3 and of 7.14. It picks one by its patch number.
layouts() {
    local test
    for test in records_are_laid_out_alike numbers_are_the_same signatures_are_alike; do
        CUBECL_HIP_SYS_HIP_VERSION_OVERRIDE=$1 CARGO_TARGET_DIR=$target/hip-layouts expect 0 "$test ... ok" \
            cargo test --manifest-path "$repo/scripts/real/hip-layouts/Cargo.toml" "${@:2}"
    done
}
layouts 42134
layouts 60850 --features newest
echo "records, numbers and signatures: ok"

build_ginproof --features hw
rocm=$cache/hip-runtime-6.3.3
[[ -e $rocm/lib/libamdhip64.so.6 ]] ||
    micromamba create --quiet --yes --prefix "$rocm" --override-channels -c conda-forge hip-runtime-amd=6.3.3 >&2
need_debian libamdhip64-5
old=$(dpkg --listfiles libamdhip64-5 | grep '/libamdhip64\.so\.5$')

# So that a machine with GPUs gives the same answers.
export HIP_VISIBLE_DEVICES=-1 CUDA_VISIBLE_DEVICES=-1
# Loading resolves every symbol, and only then asks for devices.
expect 3 "HIP 6.3 has no device (error 100: no ROCm-capable device is detected)" \
    "$ginproof" check --runtime "$rocm/lib/libamdhip64.so.6" --json
ROCM_PATH=$rocm expect 3 "no GPU: HIP 6.3 has no device" "$ginproof" check --runtime --json
ROCM_PATH=$rocm expect 0 "6.3      $rocm/lib/libamdhip64.so.6" "$ginproof" doctor
echo "HIP 6.3 loads, and says that it has no device: ok"
expect 2 "HIP 5.2 is too old" "$ginproof" check --runtime "$old" --json
echo "HIP 5.2 is refused: ok"
expect 2 "does not export hipRuntimeGetVersion" "$ginproof" check --runtime "$rocm/lib/libnuma.so.1" --json
expect 2 "is not a build of ginproof's kernels.cu" "$ginproof" check --runtime --kernels "$rocm/lib/libnuma.so.1" --json
echo "other libraries are refused: ok"

# The whole contract, through the binding and our fake library.
unset HIP_VISIBLE_DEVICES CUDA_VISIBLE_DEVICES
fake=$(mktemp -d)
trap 'rm -rf "$fake"' EXIT
"$ginproof" torture --export "$fake" >/dev/null
contract=("$ginproof" check --runtime "$fake/lib/libamdhip64.so")
# Each release lacks something, or takes a descriptor in another way.
for version in 6.4 7.0 7.12 7.14 7.17; do
    GINPROOF_HIP=devices=2,version=$version expect 0 "HIP $version on ginproof fake GPU" "${contract[@]}"
done
output=$("${contract[@]}")
if [[ $(grep -c '^not run' <<<"$output") != 1 || $output != *"): no kernels were given"* ]]; then
    printf '%s\nexpected every case without a kernel to run\n' "$output" >&2
    exit 1
fi
LD_LIBRARY_PATH=$fake/lib ROCM_PATH=$fake expect 0 "GPU 0: ginproof fake GPU, gfx942" "$ginproof" doctor
GINPROOF_HIP_FAULT=from:20 expect 1 "HipError(999)" "${contract[@]}" --case Blocks
contract+=(--case Blocks --accepted "$fake/accepted.toml")
GINPROOF_HIP_FAULT=from:20 expect 0 " added, 0 dropped" "${contract[@]}" --accept
GINPROOF_HIP_FAULT=from:20 expect 0 "findings accepted: " "${contract[@]}"
expect 0 "no longer show" "${contract[@]}"
GINPROOF_HIP=version=7.0 GINPROOF_HIP_FAULT=from:20 expect 1 "HipError(999)" "${contract[@]}"
echo "the contract holds through the fake library, and fails when that misbehaves: ok"
