/* Looks like a released NCCL to the loader, and has just enough of a proxy to listen.
 * Each macro below plants one trait. Its CUDA aborts, as a call that got through would. */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifndef VERSION
#define VERSION 23203
#endif
#ifndef GIN
#define GIN "14"
#endif
#ifndef RMA
#define RMA "16"
#endif
#ifndef SLOTS
#define SLOTS 17
#endif
#ifndef TABLE
#define TABLE ncclGinProxy
#endif
#ifndef BACKEND
#define BACKEND "_ZL10rmaBackend"
#endif

#define LOCAL __attribute__((visibility("hidden")))
/* Without a prototype, so that one definition takes any arguments. */
#define RUNTIME(name) LOCAL int name() { volatile char room[256] = {0}; abort(); return room[0]; }
#define DRIVER(name) LOCAL int (*pfn_##name)();
#define MUST(call) if ((call) != 0) return __LINE__

RUNTIME(cudaDriverGetVersion) RUNTIME(cudaGetLastError) RUNTIME(cudaGetDevice)
RUNTIME(cudaSetDevice) RUNTIME(cudaDeviceGetAttribute) RUNTIME(cudaStreamCreateWithFlags)
RUNTIME(cudaThreadExchangeStreamCaptureMode) RUNTIME(cudaStreamSynchronize)
RUNTIME(cudaStreamDestroy) RUNTIME(cudaMalloc) RUNTIME(cudaFree) RUNTIME(cudaHostAlloc)
RUNTIME(cudaFreeHost) RUNTIME(cudaMemset) RUNTIME(cudaMemsetAsync) RUNTIME(cudaMemcpyAsync)
RUNTIME(cudaMemPoolCreate) RUNTIME(cudaMemPoolDestroy) RUNTIME(cudaMallocFromPoolAsync)
RUNTIME(cudaFreeAsync) RUNTIME(cudaLaunchKernel)
DRIVER(cuGetErrorString) DRIVER(cuDeviceGet) DRIVER(cuDeviceGetAttribute) DRIVER(cuCtxCreate)
DRIVER(cuMemGetAllocationGranularity) DRIVER(cuMemCreate) DRIVER(cuMemAddressReserve)
DRIVER(cuMemMap) DRIVER(cuMemSetAccess) DRIVER(cuMemRetainAllocationHandle) DRIVER(cuMemRelease)
DRIVER(cuMemGetAddressRange) DRIVER(cuMemUnmap) DRIVER(cuMemAddressFree)
DRIVER(cuMemGetHandleForAddressRange)
LOCAL const char *cudaGetErrorString(int code) { volatile char room[256] = {0}; return room[code] ? "" : 0; }

LOCAL int gin_loader __asm__("_Z14getNcclGin_v" GIN "Pv");
LOCAL int rma_loader __asm__("_Z14getNcclRma_v" RMA "Pv");
LOCAL int writer __asm__("_Z26ncclGinProxyGpuCtx_v2_init");
LOCAL int (**backend)() __asm__(BACKEND);
LOCAL int64_t cache __asm__("_ZZ13ncclParamMockvE5cache") = INT64_MIN;

LOCAL const char *environment(const char *) __asm__("_Z19ncclEnvPluginGetEnvPKc");
const char *environment(const char *name) { return getenv(name); }

LOCAL void log_list(int, long, const char *, const char *, int, const char *, va_list)
    __asm__("_ZL13ncclDebugLogV17ncclDebugLogLevelmPKcS1_iS1_P13__va_list_tag");
void log_list(int level, long flags, const char *file, const char *function, int line,
              const char *format, va_list values) { abort(); }

static void say(int level, const char *format, ...) {
    va_list values;
    va_start(values, format);
    log_list(level, 0, "", "", 0, format, values);
    va_end(values);
}

#ifndef FOREIGN
int ncclGetVersion(int *version) { *version = VERSION; return 0; }
#endif

#ifdef CRASH_ON_LOAD
__attribute__((constructor)) static void start(void) { abort(); }
#endif

#ifdef NEEDS_MORE
extern int not_defined_anywhere(void);
int use_more(void) { return not_defined_anywhere(); }
#endif

#ifdef TOO_SHORT
__asm__(".type cudaTiny,@function; cudaTiny: ret; .size cudaTiny,1;"
        ".type next,@function; next: ret; .size next,1");
#endif

static int get_properties(char *properties) {
#ifdef LAUNCHES
    if (cudaLaunchKernel()) return 1;
#endif
    properties[0] = properties[1] = 1;
    return 0;
}

static int start_listening(void *context, int device, void *address, void ***listener) {
    void *inner;
    int status = backend[5](context, device, address, &inner);
    if (status) return status;
    *listener = malloc(sizeof inner);
    **listener = inner;
    return 0;
}

static int stop_listening(void **listener) {
    int status = backend[13](*listener);
#ifndef FIXED
    if (status) return status;
#endif
    free(listener);
    return status;
}

static int crash(void) { return *(volatile int *)8; }

LOCAL void *TABLE[SLOTS] = {[3] = get_properties, [5] = start_listening, [6] = crash, [13] = stop_listening};

/* The rest are for the tests to call. Each returns 0, or the line that went wrong. */

LOCAL int use_runtime(void) {
    int number, mode = 2;
    void *stream, *device, *pool, *pooled;
    char *host;
    struct { int kind, handles, location, id; void *win32; size_t max; } properties = {1, 0, 1, 0, 0, 1 << 20};
    MUST(cudaDriverGetVersion(&number) || number != 13000);
    MUST(cudaSetDevice(0) || cudaGetDevice(&number) || number != 0);
    MUST(cudaDeviceGetAttribute(&number, 115, 0) || number != 1);
    MUST(cudaThreadExchangeStreamCaptureMode(&mode) || cudaThreadExchangeStreamCaptureMode(&mode));
    MUST(cudaStreamCreateWithFlags(&stream, 1));
    MUST(cudaMalloc(&device, 8L) || cudaHostAlloc(&host, 8L, 2));
    MUST(cudaMemset(device, 1, 8L) || cudaMemsetAsync(device, 2, 4L, stream));
    MUST(cudaMemcpyAsync(host, device, 8L, 4, stream) || cudaStreamSynchronize(stream));
    MUST(memcmp(host, "\2\2\2\2\1\1\1\1", 8));
    MUST(cudaMemPoolCreate(&pool, &properties) || cudaMallocFromPoolAsync(&pooled, 16L, pool, stream));
    MUST(cudaFreeAsync(pooled, stream) || cudaStreamSynchronize(stream) || cudaMemPoolDestroy(pool));
    MUST(cudaFree(device) || cudaFreeHost(host) || cudaStreamDestroy(stream));
    MUST(cudaSetDevice(99) != 101 || cudaGetLastError() != 101 || cudaGetLastError());
    MUST(!strstr(cudaGetErrorString(2), "memory"));
    return 0;
}

LOCAL int use_driver(void) {
    int device, has, fd;
    size_t size, found;
    uint64_t handle, again;
    char *start, *base;
    const char *text;
    struct { int kind, handles, location, id; void *win32; char flags[8]; } properties = {1, 1, 1, 0, 0, {0, 1}};
    struct { int location, id, access; } grant = {1, 0, 3};
    extern int close(int);
    MUST(pfn_cuDeviceGet(&device, 0) || pfn_cuDeviceGetAttribute(&has, 102, device) || !has);
    MUST(pfn_cuMemGetAllocationGranularity(&size, &properties, 0));
    MUST(pfn_cuMemCreate(&handle, size, &properties, 0L) || pfn_cuMemAddressReserve(&start, size, size, 0L, 0L));
    MUST(pfn_cuMemMap(start, size, 0L, handle, 0L) || pfn_cuMemSetAccess(start, size, &grant, 1L));
    MUST(pfn_cuMemGetAddressRange(&base, &found, start + 8) || base != start || found != size);
    MUST(pfn_cuMemGetHandleForAddressRange(&fd, start, size, 1, 1) || close(fd));
    MUST(pfn_cuMemRetainAllocationHandle(&again, start) || pfn_cuMemRelease(again));
    MUST(pfn_cuMemUnmap(start, size) || pfn_cuMemRelease(handle) || pfn_cuMemAddressFree(start, size));
    MUST(pfn_cuGetErrorString(2, &text) || !strstr(text, "memory"));
    return 0;
}

LOCAL int use_the_unfaked(void) {
    int number;
    MUST(cudaLaunchKernel() == 0);
    MUST(pfn_cuCtxCreate() == 0);
    MUST(cudaDeviceGetAttribute(&number, 7, 0) == 0);
    MUST(pfn_cuMemMap(0L, 0L, 4096L, 0L, 0L) == 0);
    MUST(dlopen("libm.so.6", RTLD_NOW) != 0);
    return 0;
}

LOCAL int use_the_heap(void) {
    void *aligned;
    char *block = calloc(3, 2);
    MUST(!block || memcmp(block, "\0\0\0\0\0\0", 6));
    strcpy(block, "kept");
    block = realloc(block, 5000);
    MUST(!block || strcmp(block, "kept"));
    free(block);
    MUST(posix_memalign(&aligned, 256, 10) || (uintptr_t)aligned % 256);
    free(aligned);
    return 0;
}

LOCAL int use_a_parameter(void) {
    if (cache == INT64_MIN) {
        const char *text = environment("NCCL_MOCK");
        cache = text ? atoi(text) : -1;
    }
    say(2, "read %ld", cache);
    say(3, "cuMem is %s", environment("NCCL_CUMEM_ENABLE"));
    return 0;
}
