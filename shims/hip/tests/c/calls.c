/* Every entry point: results are checked here, and arguments in the journal. */
#include <pthread.h>
#include <unistd.h>

#include "hip.h"

PART(devices) {
    int n, least, greatest, record[1472 / sizeof(int)];
    char text[8], *bytes = (char*)record;
    size_t free_bytes, total;
    ginproof_configure("memory=1g, arch=gfx90a, version=7.2, devices=2");
    OK(hipInit(0));
    CHECK(!hipRuntimeGetVersion(&n) && n == 70200000);
    CHECK(!hipDriverGetVersion(&n) && n == 70200000);
    CHECK(!hipGetDeviceCount(&n) && n == 2);
    CHECK(!hipSetDevice(1) && !hipGetDevice(&n) && n == 1);
    CHECK(!hipDeviceGet(&n, 0) && n == 0);
    CHECK(!hipDeviceGetAttribute(&n, 67, 1) && n == 0x11);
    CHECK(!hipDeviceGetAttribute(&n, 87, 1) && n == 64);
    CHECK(!hipDeviceCanAccessPeer(&n, 0, 1) && n == 1);
    CHECK(hipDeviceGetPCIBusId(text, sizeof text, 1) == INVALID_VALUE && !strcmp(text, "0000:11"));
    CHECK(!hipDeviceGetName(text, 4, 0) && !strcmp(text, "gin"));
    CHECK(!hipDeviceTotalMem(&total, 0) && total == 1 << 30);
    CHECK(!hipMemGetInfo(&free_bytes, NULL) && free_bytes == total);
    CHECK(!hipDeviceGetStreamPriorityRange(&least, &greatest) && least == 1 && greatest == -1);
    OK(hipGetDevicePropertiesR0600(record, 1));
    CHECK(!strcmp(bytes, "ginproof fake GPU") && !strcmp(bytes + 1160, "gfx90a"));
    CHECK(!memcmp(bytes + 288, &total, 8) && record[308 / 4] == 64 && record[584 / 4] == 0x11);
    ginproof_configure("devices=0");
    CHECK(hipGetDeviceCount(&n) == NO_DEVICE && n == 0);
    show(ginproof_journal(0));
}

PART(errors) {
    const char* text;
    CHECK(!strcmp(hipGetErrorName(0), "hipSuccess") && !strcmp(hipGetErrorString(0), "no error"));
    CHECK(!strcmp(hipGetErrorName(2), "hipErrorOutOfMemory"));
    CHECK(!strcmp(hipGetErrorString(12345), "unknown error"));
    CHECK(!hipDrvGetErrorString(2, &text) && !strcmp(text, "out of memory"));
    CHECK(!hipDrvGetErrorString(0, &text) && !strcmp(text, "no error"));
    CHECK(!hipDrvGetErrorName(1, &text) && !strcmp(text, "hipErrorInvalidValue"));
    CHECK(hipSetDevice(5) == INVALID_DEVICE && !hipSetDevice(0));
    CHECK(hipPeekAtLastError() == INVALID_DEVICE && hipGetLastError() == INVALID_DEVICE);
    OK(hipGetLastError());
    CHECK(hipMalloc(NULL, 1) == INVALID_VALUE && hipGetLastError() == INVALID_VALUE);
    ginproof_configure("version=6.4");
    CHECK(hipSetDevice(5) && !hipSetDevice(0) && !hipGetLastError());
    show(ginproof_journal(3));
}

PART(blocks) {
    void *a, *b, *pinned, *seen, *stream, *pool;
    char text[5] = "";
    size_t size;
    int n;
    PoolProps props = {.type = 1, .location = {1, 0}, .max_size = 4096};
    CHECK(!hipMalloc(&a, 4) && !hipExtMallocWithFlags(&b, 4, 3) && !hipHostMalloc(&pinned, 4, 2));
    CHECK(!hipHostGetDevicePointer(&seen, pinned, 0) && seen == pinned);
    CHECK(hipHostGetDevicePointer(&seen, a, 0) == INVALID_VALUE);
    CHECK(!hipPointerGetAttribute(&n, 2, a) && n == 2);
    CHECK(!hipMemGetAddressRange(&seen, &size, (char*)a + 3) && seen == a && size == 4);
    CHECK(!hipMemcpyHtoD(a, "abcd", 4) && !hipMemset(a, '-', 1) && !hipMemcpyDtoD(b, a, 4));
    CHECK(!hipMemcpy(a, b, 4, 1024) && !hipMemcpyDtoH(text, a, 4) && !strcmp(text, "-bcd"));
    OK(hipStreamCreateWithPriority(&stream, 1, -1));
    CHECK(!hipMemsetAsync(a, '=', 2, stream) && !hipMemcpyAsync(pinned, a, 4, 2, stream));
    CHECK(memcmp(pinned, "==cd", 4) && hipStreamQuery(stream) == NOT_READY);
    CHECK(!hipStreamSynchronize(stream) && !memcmp(pinned, "==cd", 4));
    CHECK(!hipFree(a) && !hipFree(b) && !hipHostFree(pinned) && !hipHostFree(NULL));
    CHECK(!hipHostAlloc(&a, 1, 0) && !hipMallocHost(&b, 2) && !hipFreeHost(a) && !hipFreeHost(b));
    CHECK(!hipMemPoolCreate(&pool, &props) && !hipMallocFromPoolAsync(&a, 8, pool, stream));
    CHECK(!hipFreeAsync(a, stream) && !hipMemPoolDestroy(pool) && !hipStreamDestroy(stream));
    CHECK(!hipStreamCreate(&a) && !hipStreamCreateWithFlags(&b, 1));
    CHECK(!hipStreamDestroy(a) && !hipStreamDestroy(b));
    CHECK(!hipStreamSynchronize((void*)2) && !hipDeviceSynchronize());
    show(ginproof_journal(0));
}

PART(vmm) {
    AllocationProp props = {.type = 0x40000000, .handle_type = 1, .location = {1, 0}, .rdma = 1};
    AllocationProp seen;
    AccessDesc grants[] = {{{1, 0}, 3}, {{1, 1}, 1}};
    void *memory, *imported, *retained, *start;
    size_t size;
    int fd, dmabuf;
    char text[3] = "";
    ginproof_configure("devices=2,granularity=8K");
    CHECK(!hipMemGetAllocationGranularity(&size, &props, 0) && size == 8192);
    CHECK(!hipMemCreate(&memory, size, &props, 0) && !hipMemAddressReserve(&start, 2 * size, 0, 0, 0));
    CHECK(!hipMemGetAllocationPropertiesFromHandle(&seen, memory) && !memcmp(&seen, &props, 28));
    OK(hipMemExportToShareableHandle(&fd, memory, 1, 0));
    CHECK(!hipMemImportFromShareableHandle(&imported, (void*)(long)fd, 1) && !close(fd));
    CHECK(!hipMemMap(start, size, 0, memory, 0) && !hipMemMap(start + size, size, 0, imported, 0));
    OK(hipMemSetAccess(start, 2 * size, grants, 2));
    CHECK(!hipMemcpyHtoD(start, "hi", 2) && !hipMemcpyDtoH(text, start + size, 2) && *text == 'h');
    CHECK(!hipMemGetHandleForAddressRange(&dmabuf, start, size, 1, 0) && !close(dmabuf));
    CHECK(!hipMemRetainAllocationHandle(&retained, start) && !hipMemRelease(retained));
    CHECK(!hipMemUnmap(start, 2 * size) && !hipMemAddressFree(start, 2 * size));
    CHECK(!hipMemRelease(memory) && !hipMemRelease(imported));
    show(ginproof_journal(0));
    show(ginproof_findings());
}

PART(rocr) {
    char *first, *second;
    size_t offset;
    int fd;
    CHECK(!hipMalloc((void**)&first, 8) && !hipMalloc((void**)&second, 8192));
    CHECK(!hsa_amd_portable_export_dmabuf(second + 8, 100, &fd, &offset) && offset == 8200);
    CHECK(lseek(fd, 0, SEEK_END) == 2 << 20 && !close(fd));
    CHECK(hsa_amd_portable_export_dmabuf(second, 8193, &fd, &offset) == 0x1003);
    OK(hipGetLastError());
    ginproof_configure("version=6.4");
    CHECK(hsa_amd_portable_export_dmabuf(second, 8, &fd, &offset));
    CHECK(!hipFree(first) && !hipFree(second));
    show(ginproof_findings());
}

PART(imports) {
    AllocationProp props = {.type = 1, .handle_type = 8, .location = {1, 0}}, seen;
    void *memory, *imported;
    char fabric[64];
    int fd;
    ginproof_configure("fabric=1");
    CHECK(!hipMemCreate(&memory, 4096, &props, 0) && !hipMemExportToShareableHandle(fabric, memory, 8, 0));
    CHECK(!hipMemImportFromShareableHandle(&imported, fabric, 8));
    CHECK(!hipMemRelease(memory) && !hipMemRelease(imported));

    props = (AllocationProp){.type = 1, .handle_type = 1, .location = {2, 0}};
    CHECK(!hipMemCreate(&memory, 4096, &props, 0) && !hipMemExportToShareableHandle(&fd, memory, 1, 0));
    CHECK(!hipMemGetAllocationPropertiesFromHandle(&seen, memory) && seen.location.type == 2);
    CHECK(hipMemImportFromShareableHandle(&imported, &fd, 1) == INVALID_VALUE);
    ginproof_configure("version=7.0");
    CHECK(hipMemImportFromShareableHandle(&imported, (void*)(long)fd, 1) == INVALID_VALUE);
    OK(hipMemImportFromShareableHandle(&imported, &fd, 1));
    CHECK(!close(fd) && !hipMemRelease(memory) && !hipMemRelease(imported));
}

PART(bad_arguments) {
    AllocationProp good = {.type = 1, .location = {1, 0}}, untyped = {.location = {1, 0}};
    AllocationProp nowhere = {.type = 1}, numa = {.type = 1, .location = {3, 0}};
    PoolProps pool = {.type = 1, .location = {1, 0}}, host_pool = {.type = 1, .location = {2, 0}};
    void* out = &out;
    int mode = 3, results[] = {
        hipInit(1), hipGetDevice(NULL), hipDeviceGetName((char*)&out, 0, 0),
        hipExtMallocWithFlags(&out, 1, 9), hipStreamCreateWithFlags(&out, 2),
        hipThreadExchangeStreamCaptureMode(NULL), hipThreadExchangeStreamCaptureMode(&mode),
        hipMemPoolCreate(&out, NULL), hipMemPoolCreate(&out, &host_pool),
        hipMemCreate(&out, 4096, &good, 1), hipMemCreate(&out, 4096, &untyped, 0),
        hipMemCreate(&out, 4096, &nowhere, 0), hipMemCreate(&out, 4096, &numa, 0),
        hipMemAddressReserve(&out, 4096, 0, NULL, 1), hipMemMap(out, 4096, 4096, out, 0),
        hipMemSetAccess(out, 4096, NULL, 1), hipMemExportToShareableHandle(NULL, out, 1, 0),
        hipMemImportFromShareableHandle(&out, out, 0), hipDrvGetErrorName(12345, NULL),
        hipMemGetHandleForAddressRange(&mode, out, 4096, 0, 0),
    };
    for (size_t i = 0; i < sizeof results / sizeof *results; i++)
        if (results[i] != INVALID_VALUE) printf("call %zu gave %d\n", i, results[i]);
    CHECK(hipMemcpy(&mode, &mode, 1, 5) == 21 && out == &out);
    ginproof_configure("vmm=0,pools=0");
    CHECK(hipMemCreate(&out, 4096, &good, 0) == NOT_SUPPORTED);
    CHECK(hipMemPoolCreate(&out, &pool) == NOT_SUPPORTED);
}

PART(not_faked) {
    void* surface;
    CHECK(__hipRegisterFatBinary(NULL));
    CHECK(hipCreateSurfaceObject(&surface, NULL) == NOT_SUPPORTED);
    CHECK(hipGetLastError() == NOT_SUPPORTED);
}

static void* relax(void* unused) {
    int mode = 2;
    CHECK(!hipThreadExchangeStreamCaptureMode(&mode) && mode == 0);
    return unused;
}

PART(capture_modes) {
    pthread_t service;
    CHECK(!pthread_create(&service, NULL, relax, NULL) && !pthread_join(service, NULL));
    relax(NULL);
}

static void* global;

__attribute__((destructor)) static void free_global(void) {
    if (global) hipFree(global);
}

PART(freed_by_a_destructor) { OK(hipMalloc(&global, 8)); }

PART(leaky) {
    void* block;
    printf("hipMalloc gave %d\n", hipMalloc(&block, 8));
}
