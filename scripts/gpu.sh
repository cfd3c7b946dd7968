#!/usr/bin/env bash
# All that ginproof checks and measures on an NVIDIA GPU. See docs/hardware.md.
#
#   scripts/gpu.sh               build into target/gpu, then run
#   scripts/gpu.sh build [DIR]   needs Rust, g++ and PyPI, and no GPU
#   scripts/gpu.sh run [DIR]     needs the GPU, a driver of CUDA 13, and nothing else
#
# GPU_ARCH is what nvcc compiles for: by default this machine's GPU, or else sm_90.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=lib.sh
source "$(dirname "$0")/lib.sh"

# One release for each layout of the GPU context. The library is that of the last.
releases=(2.30.4 2.31.2 2.32.7)
newest=${releases[-1]}

# unpack FOLDER PACKAGE VERSION PATTERN: takes those files out of the wheel.
unpack() {
    unzip -q -n -d "$1" "$(wheel "$2" "$3")" "$4"
}

build() {
    local cuda=$cache/cuda-13.0 arch=${GPU_ARCH:-} release part nvcc
    command -v unzip >/dev/null || need_debian unzip
    command -v g++ >/dev/null || need_debian g++
    for part in cuda-nvcc=13.0.88 cuda-crt=13.0.88 nvvm=13.0.88 cuda-runtime=13.0.96 cuda-cccl=13.0.85; do
        unpack "$cuda" "nvidia-${part%=*}" "${part#*=}" 'nvidia/*'
    done
    cuda=$cuda/nvidia/cu13
    if [[ -z $arch ]]; then
        arch=$(nvidia-smi --id=0 --query-gpu=compute_cap --format=csv,noheader 2>/dev/null) || arch=9.0
        arch=sm_${arch/./}
    fi
    nvcc=("$cuda/bin/nvcc" -std=c++17 "-arch=$arch" --expt-relaxed-constexpr "-L$cuda/lib")

    mkdir -p "$dir"
    for release in "${releases[@]}"; do
        unpack "$cache/nccl-$release" nvidia-nccl-cu13 "$release" 'nvidia/nccl/include/*'
        "${nvcc[@]}" "-I$cache/nccl-$release/nvidia/nccl/include" -shared -Xcompiler -fPIC \
            -o "$dir/kernels-$release.so" "$repo/scripts/gpu/kernels.cu"
    done
    unzip -q -o -j -d "$dir" "$(wheel nvidia-nccl-cu13 "$newest")" nvidia/nccl/lib/libnccl.so.2
    "${nvcc[@]}" "-I$cache/nccl-$newest/nvidia/nccl/include" -o "$dir/client" \
        "$repo/scripts/gpu/client.cu" "-L$dir" -l:libnccl.so.2

    build_ginproof --features hw
    # At once, because a build without `hw` puts another file in its place.
    cp "$ginproof" "$dir"
    cargo build --quiet --manifest-path "$repo/Cargo.toml" --release --features hw --lib \
        -p ginproof-rma-example -p ginproof-rma-shm -p ginproof-checks --example gpu_bench
    cp "$target/release/examples/gpu_bench" "$dir"
    cc -O2 -shared -fPIC "-I$repo/plugins/c" "$repo/scripts/bench/null_plugin.c" -o "$dir/libnccl-rma-null.so"
    for part in example shm; do
        cp "$target/release/libginproof_rma_$part.so" "$dir/libnccl-rma-$part.so"
    done
}

# with_nccl PLUGIN [VARIABLE=VALUE...] COMMAND...: NCCL, on loopback alone, with that plugin.
with_nccl() {
    timeout 120 env "LD_LIBRARY_PATH=$dir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" NCCL_GIN_TYPE=2 \
        NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 NCCL_RAS_ENABLE=0 "NCCL_RMA_PLUGIN=$1" "${@:2}"
}

cases() {
    local release kernels=()
    for release in "${releases[@]}"; do
        kernels+=(--kernels "$dir/kernels-$release.so")
    done
    "$dir/ginproof" check --runtime "${kernels[@]}" || return
    # shm takes as many requests as a ring has slots, and CUDA gets cuMem. These are the other paths.
    NCCL_GIN_PROXY_QUEUE_SIZE=32 GINPROOF_RING_SLOTS=256 NCCL_CUMEM_ENABLE=0 \
        "$dir/ginproof" check --runtime "${kernels[@]}" --case Kernels
}

# A batch of B can hint all but every Bth put, and timing can only lower that.
example_counts_a_burst() {
    local batch output most counted='RMA/Example: 256 data ops, ([0-9]+) aggregated'
    for batch in 1 4 32; do
        most=$((256 - 256 / batch))
        if output=$(with_nccl example NCCL_DEBUG=INFO "NCCL_GIN_PROXY_POLL_BATCH=$batch" "$dir/client" burst 2>&1) &&
            [[ $output =~ $counted ]] && ((most / 2 <= BASH_REMATCH[1] && BASH_REMATCH[1] <= most)); then
            echo "poll batch $batch: ${BASH_REMATCH[0]}"
        else
            printf '%s\nexpected 256 operations, %s to %s of them hinted\n' "$(tail -n 30 <<<"$output")" $((most / 2)) "$most"
            return 1
        fi
    done
}

shm_moves_bytes() {
    with_nccl shm NCCL_DEBUG=WARN "$dir/client" bytes &&
        with_nccl shm NCCL_DEBUG=WARN GINPROOF_SHM_CHAOS=7 "$dir/client" bytes
}

shm_conforms_in_gpu_memory() {
    "$dir/ginproof" check --plugin "$dir/libnccl-rma-shm.so" --gpu
}

# Both plugins take 32 requests at a time, so NCCL's rings have 32 slots throughout.
# An empty GINPROOF_RING_SLOTS gives ours their default, and 0 gives them NCCL's depth.
speed() {
    local plugin slots
    for plugin in null example; do
        for slots in '' 0; do
            echo "the $plugin plugin, with GINPROOF_RING_SLOTS=$slots"
            with_nccl none NCCL_DEBUG=WARN "GINPROOF_RING_SLOTS=$slots" "$dir/gpu_bench" \
                "$dir/kernels-$newest.so" "$dir/libnccl.so.2" "$dir/libnccl-rma-$plugin.so" || return
        done
    done
}

run() {
    local step failed=()
    if [[ ! -x $dir/ginproof ]]; then
        echo "not run: $dir holds no build; make one with '$0 build'" >&2
        exit 3
    fi
    if ! nvidia-smi --id=0 --query-gpu=name,driver_version --format=csv,noheader 2>/dev/null; then
        echo "not run: nvidia-smi finds no GPU" >&2
        exit 3
    fi
    grep -m 1 'model name' /proc/cpuinfo || true
    for step in cases example_counts_a_burst shm_moves_bytes shm_conforms_in_gpu_memory speed; do
        echo "== ${step//_/ }"
        "$step" || failed+=("${step//_/ }")
    done
    if ((${#failed[@]})); then
        printf 'failed: %s\n' "${failed[@]}" >&2
        exit 1
    fi
}

dir=$(realpath --canonicalize-missing -- "${2:-$target/gpu}")
case $#:${1:-} in
0:)
    build
    run
    ;;
[12]:build) build ;;
[12]:run) run ;;
*)
    echo "usage: $0 [build|run [DIR]]" >&2
    exit 2
    ;;
esac
