// An ordinary program, built for the real HIP runtime, for `ginproof torture` to run.
#include <cstdio>

#include "staging.hpp"

int main() {
    Staging staging;
    hipError_t error = stagingCreate(&staging, 4096);
    if (error == hipSuccess) {
        error = stagingUpload(staging, "hello");
        const hipError_t destroyed = stagingDestroy(&staging);
        if (error == hipSuccess) error = destroyed;
    }
    if (error != hipSuccess) std::fprintf(stderr, "upload: %s\n", hipGetErrorName(error));
    return error != hipSuccess;
}
