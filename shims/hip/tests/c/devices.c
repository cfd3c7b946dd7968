/* Setting devices up, and what they and their streams say of themselves. */
#include "hip.h"

int hipDeviceComputeCapability(int*, int*, int), hipDeviceGetUuid(char*, int), hipDeviceReset(void);
int hipDeviceGetByPCIBusId(int*, C), hipSetDeviceFlags(int), hipGetDeviceFlags(int*);
int hipDeviceSetLimit(int, Z), hipDeviceGetLimit(Z*, int), hipChooseDeviceR0600(int*, P);
int hipDeviceSetCacheConfig(int), hipDeviceGetCacheConfig(int*);
int hipDeviceSetSharedMemConfig(int), hipDeviceGetSharedMemConfig(int*);
int hipDeviceEnablePeerAccess(int, int), hipDeviceDisablePeerAccess(int);
int hipExtGetLinkTypeAndHopCount(int, int, int*, int*), hipDeviceGetP2PAttribute(int*, int, int, int);
int hipCtxCreate(P*, int, int), hipCtxDestroy(P), hipCtxPushCurrent(P), hipCtxPopCurrent(P*);
int hipCtxSetCurrent(P), hipCtxGetCurrent(P*), hipDevicePrimaryCtxRetain(P*, int);
int hipDevicePrimaryCtxRelease(int), hipStreamGetFlags(P, int*), hipStreamGetPriority(P, int*);
int hipStreamGetDevice(P, int*), hipStreamGetId(P, Z*), hipExtStreamGetCUMask(P, int, unsigned*);
int hipExtStreamCreateWithCUMask(P*, int, unsigned*), hipStreamQuery_spt(P);
int hipGetProcAddress(C, P*, int, Z, int*), hipGetDriverEntryPoint(C, P*, Z, int*);

enum { WARP_SIZE = 87 };

PART(architectures) {
    const char* settings[] = {"arch=gfx942", "arch=gfx90a:xnack+", "arch=gfx1100", "warpSize=16"};
    for (int i = 0; i < 4; i++) {
        int major, minor, warp, record[1472 / sizeof(int)];
        ginproof_configure(settings[i]);
        CHECK(!hipDeviceComputeCapability(&major, &minor, 0) && !hipDeviceGetAttribute(&warp, WARP_SIZE, 0));
        CHECK(!hipGetDevicePropertiesR0600(record, 0) && record[308 / 4] == warp);
        printf("%s: %d.%d, warp %d\n", settings[i], major, minor, warp);
    }
}

PART(visible) {
    char id[16];
    for (int device = 0; !hipDeviceGetPCIBusId(id, sizeof id, device); device++) printf("%s ", id);
}

PART(setup) {
    char first[16], second[16];
    int n, hops, wanted[1472 / sizeof(int)] = {0};
    Z bytes;
    P block;
    ginproof_configure("devices=2");
    CHECK(!hipDeviceGetUuid(first, 0) && !hipDeviceGetUuid(second, 1) && memcmp(first, second, 16));
    CHECK(!hipDeviceGetPCIBusId(first, 16, 1) && !hipDeviceGetByPCIBusId(&n, first) && n == 1);
    CHECK(!hipChooseDeviceR0600(&n, wanted) && n == 0 && hipSetDeviceFlags(3) == INVALID_VALUE);
    CHECK(!hipSetDeviceFlags(4) && !hipGetDeviceFlags(&n) && n == 4);
    CHECK(!hipDeviceGetLimit(&bytes, 0) && bytes == 1024 && hipDeviceGetLimit(&bytes, 1) == 215);
    CHECK(!hipDeviceSetLimit(0, 2048) && !hipDeviceGetLimit(&bytes, 0) && bytes == 2048);
    CHECK(!hipDeviceSetCacheConfig(1) && !hipDeviceGetCacheConfig(&n) && n == 0);
    CHECK(!hipDeviceSetSharedMemConfig(2) && !hipDeviceGetSharedMemConfig(&n) && n == 1);
    CHECK(!hipDeviceEnablePeerAccess(1, 0) && hipDeviceEnablePeerAccess(1, 0) == 704);
    CHECK(!hipDeviceDisablePeerAccess(1) && hipDeviceDisablePeerAccess(1) == 705);
    CHECK(!hipExtGetLinkTypeAndHopCount(0, 1, &n, &hops) && n == 4 && hops == 1);
    CHECK(!hipDeviceGetP2PAttribute(&n, 1, 0, 1) && n && hipDeviceGetP2PAttribute(&n, 1, 1, 1) == 101);
    /* A reset releases what is live, so that is no leak. */
    CHECK(!hipMalloc(&block, 8) && !hipDeviceReset() && !hipGetDeviceFlags(&n) && n == 1);
}

PART(contexts) {
    P made, primary, seen;
    int device;
    ginproof_configure("devices=2");
    CHECK(!hipCtxCreate(&made, 0, 0) && !hipDevicePrimaryCtxRetain(&primary, 1) && made != primary);
    CHECK(!hipCtxPushCurrent(primary) && !hipGetDevice(&device) && device == 1);
    CHECK(!hipCtxPopCurrent(&seen) && seen == primary && !hipCtxSetCurrent(made));
    CHECK(!hipCtxGetCurrent(&seen) && seen == made && !hipCtxDestroy(made));
    CHECK(hipCtxPopCurrent(&seen) == 201 && !hipDevicePrimaryCtxRelease(1));
}

PART(streams) {
    P urgent, narrow;
    unsigned mask[2];
    int n;
    Z one, other;
    ginproof_configure("devices=2,multiProcessorCount=40");
    CHECK(!hipSetDevice(1) && !hipStreamCreateWithPriority(&urgent, 1, -9) && !hipSetDevice(0));
    CHECK(!hipStreamGetFlags(urgent, &n) && n == 1 && !hipStreamGetPriority(urgent, &n) && n == -1);
    CHECK(!hipStreamGetDevice(urgent, &n) && n == 1);
    CHECK(!hipExtStreamGetCUMask(urgent, 2, mask) && mask[0] == -1u && mask[1] == 0xFF);
    OK(hipExtStreamCreateWithCUMask(&narrow, 2, (unsigned[]){5, 0xF01}));
    CHECK(!hipExtStreamGetCUMask(narrow, 2, mask) && mask[0] == 5 && mask[1] == 1);
    CHECK(!hipStreamGetId(urgent, &one) && !hipStreamGetId(narrow, &other) && one != other);
    CHECK(!hipStreamDestroy(urgent) && !hipStreamDestroy(narrow));
}

PART(lookup) {
    P found;
    int status;
    CHECK(!hipGetProcAddress("hipGetDeviceProperties", &found, 700, 0, &status) && !status);
    CHECK(found == (P)hipGetDevicePropertiesR0600);
    CHECK(!hipGetDriverEntryPoint("hipStreamQuery", &found, 2, NULL) && found == (P)hipStreamQuery_spt);
    CHECK(hipGetProcAddress("malloc", &found, 700, 0, &status) == INVALID_VALUE && status && !found);
}
