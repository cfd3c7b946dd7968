// Sends short messages to a buffer on the GPU, through pinned memory.
#include <cstring>

#include "checks.h"

struct Mailbox {
    void* device;
    void* pinned;
    size_t capacity;
};

Result mailboxOpen(Mailbox* box, size_t capacity) {
    Result result = success;
    CUDACHECK(cudaMalloc(&box->device, capacity));
    CUDACHECKGOTO(cudaMallocHost(&box->pinned, capacity), result, fail);
    box->capacity = capacity;
    return success;
fail:
    (void)cudaFree(box->device);
    return result;
}

Result mailboxSend(const Mailbox* box, const char* text) {
    const size_t size = std::strlen(text) + 1;
    if (size > box->capacity) {
        WARN("%zu bytes do not fit in %zu\n", size, box->capacity);
        return tooLong;
    }
    std::memcpy(box->pinned, text, size);
    CUDACHECK(cudaMemcpy(box->device, box->pinned, size, cudaMemcpyHostToDevice));
    return success;
}

void mailboxClose(Mailbox* box) {
    (void)cudaFreeHost(box->pinned);
    (void)cudaFree(box->device);
}
