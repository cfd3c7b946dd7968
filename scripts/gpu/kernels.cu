// Kernels on NCCL's own device headers, as a library for `ginproof check --runtime --kernels`.
// They post through the calls that NCCL's ncclGin class makes, so they need no communicator.
// The records are those of suites/src/gpu/kernels.rs.

#include <nccl_device.h>

#include <cstdint>

namespace {

constexpr ncclNetDeviceType kProxy = NCCL_NET_DEVICE_GIN_PROXY;
constexpr uint64_t kPatienceNs = 5'000'000'000;

#define SINCE(major, minor, patch) (NCCL_VERSION_CODE >= NCCL_VERSION(major, minor, patch))

enum Op : uint64_t {
    kPut, kPutValue, kGet, kFlush, kWaitSignal, kWaitCounter, kWaitWord, kResetSignal,
    kResetCounter, kCopy,
};
enum SignalKind : uint64_t { kNoSignal, kIndexed, kAddressed };

// An offset in a window, or with no window an id or an address.
struct Place {
    ncclGinWindow_t window;
    uint64_t offset;
};

struct Step {
    Op op;
    uint64_t context, peer;
    Place to, from;
    uint64_t size, value;
    SignalKind signalKind;
    Place signal;
    uint64_t adds, signalValue, strong;
    uint64_t counted, counter;
    uint64_t seen; // The one output: what a wait read last.
};

// What one thread does.
struct Program {
    void* contexts;
    uint64_t rank, ranks;
    Step* steps;
    uint64_t count;
};

__device__ uint64_t now() {
    uint64_t ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
}

__device__ ncclGinCtx contextOf(void* contexts, int rank, int ranks, int index) {
    ncclGinCtx ctx{};
    ctx.backend = kProxy;
    ctx.rank = rank;
    ctx.nRanks = ranks;
    ctx.handle = contexts;
    ctx.contextId = index;
    return ctx;
}

// Gives up in the end, so that a proxy's mistake is a wrong value and not a hang.
__device__ uint64_t waitFor(uint64_t* word, uint64_t least, uint64_t zero = 0) {
    cuda::atomic_ref<uint64_t, cuda::thread_scope_system> shared(*word);
    uint64_t seen = shared.load(cuda::memory_order_acquire) - zero;
    for (uint64_t start = now(); seen < least && now() - start < kPatienceNs;) {
        seen = shared.load(cuda::memory_order_acquire) - zero;
    }
    return seen;
}

#if SINCE(2, 30, 5)
__device__ uint64_t waitFor(ncclGinOffsetPtr word, uint64_t least) {
    return waitFor(word.ptr, least, word.offset);
}
#endif

__device__ ncclGinSignalDescriptor signalOf(const Step& step) {
    ncclGinSignalDescriptor signal{};
    if (step.signalKind == kIndexed) {
        signal.type = NCCL_GIN_SIGNAL_TYPE_INDEXED;
        signal.indexedSignal.signalId = step.signal.offset;
    } else if (step.signalKind == kAddressed) {
        signal.type = NCCL_GIN_SIGNAL_TYPE_VA;
        signal.vaSignal.signalWindow = step.signal.window;
        signal.vaSignal.signalOffset = step.signal.offset;
    }
#if SINCE(2, 30, 5)
    signal.isStrong = step.strong;
#endif
    return signal;
}

__device__ ncclGinSignalOp_t signalOpOf(const Step& step) {
    return step.adds ? ncclGinSignalAdd : ncclGinSignalInc;
}

__device__ __forceinline__ void put(ncclGinCtx ctx, const Step& step) {
    ncclGinApi_Put<kProxy>::call(
        ctx, ncclCoopThread(), step.peer, step.from.window != nullptr, step.to.window, step.to.offset,
        step.from.window, step.from.offset, step.size, signalOf(step), signalOpOf(step),
        step.signalValue, step.counted, step.counter, false, nullptr, cuda::thread_scope_device,
        cuda::thread_scope_thread);
}

template <typename T>
__device__ void putValue(ncclGinCtx ctx, const Step& step) {
    ncclGinApi_PutValue<kProxy>::call(
        ctx, ncclCoopThread(), step.peer, step.to.window, step.to.offset, T(step.value),
        signalOf(step), signalOpOf(step), step.signalValue, false, nullptr,
        cuda::thread_scope_device, cuda::thread_scope_thread);
}

__device__ void flush(ncclGinCtx ctx, int peer) {
    ncclGinRequest_t request;
#if SINCE(2, 31, 0)
    ncclGinApi_FlushAsync<kProxy>::call(ctx, peer, &request, false, nullptr, ncclGinOptFlagsDefault);
#else
    ncclGinApi_FlushAsync<kProxy>::call(ctx, peer, &request, ncclGinOptFlagsDefault);
#endif
    ncclGinApi_Wait<kProxy>::call(ctx, request, false, nullptr, cuda::memory_order_acquire, nullptr);
}

// Shows which bytes the kernel itself can see by now.
__device__ void copy(const Step& step) {
    auto to = reinterpret_cast<volatile char*>(step.to.offset);
    auto from = reinterpret_cast<volatile char*>(step.from.offset);
    for (uint64_t i = 0; i < step.size; i++) to[i] = from[i];
    __threadfence_system();
}

__device__ uint64_t perform(ncclGinCtx ctx, const Step& step) {
    switch (step.op) {
    case kPut: put(ctx, step); break;
    case kPutValue:
        if (step.size == 1) putValue<uint8_t>(ctx, step);
        if (step.size == 2) putValue<uint16_t>(ctx, step);
        if (step.size == 4) putValue<uint32_t>(ctx, step);
        if (step.size == 8) putValue<uint64_t>(ctx, step);
        break;
    case kGet:
        ncclGinApi_Get<kProxy>::call(
            ctx, ncclCoopThread(), step.peer, step.from.window, step.from.offset, step.to.window,
            step.to.offset, step.size, false, nullptr, ncclGinOptFlagsDefault);
        break;
    case kFlush: flush(ctx, step.peer); break;
    case kWaitSignal:
        return waitFor(ncclGinApi_GetSignalPtr<kProxy>::call(ctx, step.signal.offset), step.value);
    case kWaitCounter:
        return waitFor(ncclGinApi_GetCounterPtr<kProxy>::call(ctx, step.counter), step.value);
    case kWaitWord: return waitFor(reinterpret_cast<uint64_t*>(step.from.offset), step.value);
    case kResetSignal:
        ncclGinApi_ResetSignal<kProxy>::call(ctx, signalOf(step));
        __threadfence_system();
        break;
    case kResetCounter:
        ncclGinApi_ResetCounter<kProxy>::call(ctx, step.counter);
        __threadfence_system();
        break;
    case kCopy: copy(step); break;
    }
    return 0;
}

__global__ void interpret(const Program* programs, uint32_t threads) {
    uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
    if (thread >= threads) return;
    Program program = programs[thread];
    for (uint64_t i = 0; i < program.count; i++) {
        Step step = program.steps[i];
        ncclGinCtx ctx = contextOf(program.contexts, program.rank, program.ranks, step.context);
        program.steps[i].seen = perform(ctx, step);
    }
}

// Each thread makes `puts` puts of 8 bytes on counter 0, and with `inTurn` waits for each.
// The time runs until the counter has them all, and is 0 if it never does.
__global__ void timePuts(void* contexts, ncclGinWindow_t window, uint32_t puts, bool inTurn, uint64_t* ns) {
    ncclGinCtx ctx = contextOf(contexts, 0, 1, 0);
    auto counter = ncclGinApi_GetCounterPtr<kProxy>::call(ctx, 0);
    Step step{};
    step.from = {window, 0};
    step.to = {window, 8 + 8 * threadIdx.x};
    step.size = 8;
    step.counted = true;
    uint64_t before = waitFor(counter, 0);
    __syncthreads();
    uint64_t start = now();
    for (uint32_t i = 1; i <= puts; i++) {
        put(ctx, step);
        if (inTurn && waitFor(counter, before + i) < before + i) break;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        uint64_t all = before + uint64_t(puts) * blockDim.x;
        *ns = waitFor(counter, all) == all ? now() - start : 0;
    }
}

// Not on the default stream, where a plugin's copies could queue behind the kernel.
template <typename Launch>
int launchAndWait(Launch launch) {
    cudaStream_t stream;
    cudaError_t error = cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    if (error != cudaSuccess) return error;
    launch(stream);
    error = cudaGetLastError();
    if (error == cudaSuccess) error = cudaStreamSynchronize(stream);
    cudaStreamDestroy(stream);
    return error;
}

} // namespace

// The first word is the version of this interface.
extern "C" const uint32_t ginproofKernels[] = {1, NCCL_VERSION_CODE, sizeof(ncclGinProxyGpuCtx_t), sizeof(Step)};

extern "C" int ginproofRun(const void* programs, uint32_t threads) {
    return launchAndWait([=](cudaStream_t stream) {
        interpret<<<(threads + 63) / 64, 64, 0, stream>>>(static_cast<const Program*>(programs), threads);
    });
}

extern "C" int ginproofTimePuts(
    void* contexts, void* window, uint32_t threads, uint32_t puts, bool inTurn, uint64_t* ns) {
    return launchAndWait([=](cudaStream_t stream) {
        timePuts<<<1, threads, 0, stream>>>(contexts, window, puts, inTurn, ns);
    });
}
