#pragma once

#include <cstdio>

enum Result { success, deviceError, tooLong };

#define WARN(...) std::fprintf(stderr, __VA_ARGS__)

#define CUDACHECK(call)                 \
    do {                                \
        if ((call) != cudaSuccess) {    \
            WARN("%s failed\n", #call); \
            return deviceError;         \
        }                               \
    } while (0)

#define CUDACHECKGOTO(call, result, label) \
    do {                                   \
        if ((call) != cudaSuccess) {       \
            WARN("%s failed\n", #call);    \
            result = deviceError;          \
            goto label;                    \
        }                                  \
    } while (0)
