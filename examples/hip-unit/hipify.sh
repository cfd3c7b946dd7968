#!/bin/sh
# Stands for hipify-perl, as RCCL uses it: the copy has HIP's names, one more line and another name.
set -eu
mkdir -p build/hipify/src
for file in mailbox.cc:mailbox_tmp.cc checks.h:checks.h; do
    {
        echo '#include <hip/hip_runtime_api.h>'
        sed 's/cudaMallocHost(\(.*\)), \(result\)/hipHostMalloc(\1, 0), \2/; s/cudaFreeHost/hipHostFree/; s/cuda/hip/g' "src/${file%:*}"
    } >"build/hipify/src/${file#*:}"
done
