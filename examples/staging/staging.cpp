#include "staging.hpp"

#include <cstring>

hipError_t stagingCreate(Staging* staging, size_t capacity) {
    hipError_t error = hipStreamCreateWithFlags(&staging->stream, hipStreamNonBlocking);
    if (error == hipSuccess) error = hipHostMalloc(&staging->pinned, capacity, 0);
    if (error == hipSuccess) error = hipMalloc(&staging->device, capacity);
    if (error == hipSuccess) {
        error = hipMemsetAsync(staging->device, 0, capacity, staging->stream);
#ifndef FIXED
        // The planted bug: this path forgets the device buffer.
        if (error != hipSuccess) staging->device = nullptr;
#endif
    }
    if (error != hipSuccess) (void)stagingDestroy(staging);
    return error;
}

hipError_t stagingUpload(const Staging& staging, std::string_view bytes) {
    std::memcpy(staging.pinned, bytes.data(), bytes.size());
    const hipError_t error = hipMemcpyAsync(staging.device, staging.pinned, bytes.size(),
                                            hipMemcpyHostToDevice, staging.stream);
    return error != hipSuccess ? error : hipStreamSynchronize(staging.stream);
}

hipError_t stagingDestroy(Staging* staging) {
    const hipError_t errors[] = {
        hipFree(staging->device),
        hipHostFree(staging->pinned),
        staging->stream ? hipStreamDestroy(staging->stream) : hipSuccess,
    };
    *staging = {};
    for (hipError_t error : errors)
        if (error != hipSuccess) return error;
    return hipSuccess;
}
