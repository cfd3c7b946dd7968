// A little HIP host code to test: it moves bytes to the GPU through a pinned buffer.
// It knows nothing of ginproof.
#pragma once

#include <hip/hip_runtime_api.h>

#include <string_view>

struct Staging {
    hipStream_t stream = nullptr;
    void* pinned = nullptr;
    void* device = nullptr;
};

// Acquires all three, or else none.
hipError_t stagingCreate(Staging* staging, size_t capacity);

// Returns once `bytes` are in `staging.device`.
hipError_t stagingUpload(const Staging& staging, std::string_view bytes);

// Releases all that it can, and returns the first error.
hipError_t stagingDestroy(Staging* staging);
