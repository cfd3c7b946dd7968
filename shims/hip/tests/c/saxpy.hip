// A program as people write them, for clang's HIP mode: scripts/real/hip-clang.sh.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstring>

#ifdef STAND_IN
#include <ginproof/hip.hpp>
#endif

constexpr int COUNT = 256;

__device__ float offset;
__managed__ int launches = 5;

template <class T>
__global__ void saxpy(T a, const T* x, T* y) {
    y[threadIdx.x] += a * x[threadIdx.x] + offset;
    if (threadIdx.x == 0) ++launches;
}

struct Resources {
    float *x = nullptr, *y = nullptr, *host = nullptr;
    hipStream_t upload = nullptr, compute = nullptr;
    hipEvent_t uploaded = nullptr;

    ~Resources() {
        if (uploaded) (void)hipEventDestroy(uploaded);
        if (upload) (void)hipStreamDestroy(upload);
        if (compute) (void)hipStreamDestroy(compute);
        (void)hipFree(x), (void)hipFree(y), (void)hipHostFree(host);
    }
};

#define TRY(call) \
    if ((call) != hipSuccess) return 1

int main(int argc, char** argv) {
    const bool waits = argc < 2 || std::strcmp(argv[1], "--no-wait");
    const size_t bytes = COUNT * sizeof(float);
    const float one = 1;
#ifdef STAND_IN
    float* offset_on_device;
    TRY(hipGetSymbolAddress((void**)&offset_on_device, HIP_SYMBOL(offset)));
    auto on_the_cpu = GINPROOF_STAND_IN(saxpy<float>)
                          .with([&](const ginproof_launch& launch, float a, const float* x, float* y) {
                              for (unsigned i = 0; i < launch.block[0]; i++)
                                  y[i] += a * x[i] + *offset_on_device;
                              ++launches;
                          });
#endif
    Resources it;
    hipDeviceProp_t device;
    TRY(hipGetDeviceProperties(&device, 0));
    TRY(hipMalloc(&it.x, bytes));
    TRY(hipMalloc(&it.y, bytes));
    TRY(hipHostMalloc(&it.host, bytes));
    TRY(hipStreamCreate(&it.upload));
    TRY(hipStreamCreate(&it.compute));
    TRY(hipEventCreate(&it.uploaded));
    TRY(hipMemcpyToSymbol(HIP_SYMBOL(offset), &one, sizeof one));
    for (int i = 0; i < COUNT; i++) it.host[i] = i;

    TRY(hipMemcpyAsync(it.x, it.host, bytes, hipMemcpyHostToDevice, it.upload));
    TRY(hipEventRecord(it.uploaded, it.upload));
    if (waits) TRY(hipStreamWaitEvent(it.compute, it.uploaded, 0));
    TRY(hipMemcpyAsync(it.y, it.x, bytes, hipMemcpyDeviceToDevice, it.compute));
    saxpy<<<1, COUNT, 0, it.compute>>>(2.0f, it.x, it.y);
    TRY(hipGetLastError());
    TRY(hipMemcpy(it.host, it.y, bytes, hipMemcpyDeviceToHost));

    std::printf("%s: y[10] is %g, after %d launches\n", device.gcnArchName, it.host[10], launches);
    return it.host[10] == 31 ? 0 : 3;
}
