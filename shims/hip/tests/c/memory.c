/* The kinds of memory, and every shape of copy and memset. */
#include <sys/wait.h>
#include <unistd.h>

#include "hip.h"

typedef struct { Z width, height, depth; } Extent;
typedef struct { P start; Z pitch, width, height; } Pitched;
typedef struct { P array; Z position[3]; Pitched memory; } End;
typedef struct { End from, to; Extent extent; int kind; } Copy3D;
typedef struct { Z x, y; int type; P host, device, array; Z pitch; } End2D;
typedef struct { End2D from, to; Z width, height; } Copy2D;
typedef struct { Z x, y, z, level; int type; P host, device, array; Z pitch, height; } End3D;
typedef struct { End3D from, to; Extent extent; } DriverCopy3D;
typedef struct { int bits[4], kind; } Channels;
typedef struct { Z width, height; int format, channels; } Descriptor;
typedef struct { Extent extent; int format, channels, flags; } Descriptor3D;
typedef struct { int type, device; P on_device, on_host; int is_managed, flags; } Attributes;
typedef struct { char bytes[64]; } IpcHandle;

int hipMemcpyWithStream(P, C, Z, int, P), hipMemcpyHtoDAsync(P, C, Z, P);
int hipMemcpyDtoHAsync(P, P, Z, P), hipMemcpyDtoDAsync(P, P, Z, P);
int hipMemcpyPeer(P, int, P, int, Z), hipMemcpyPeerAsync(P, int, P, int, Z, P);
int hipMemcpyBatchAsync(P*, P*, Z*, Z, P, Z*, Z, Z*, P), hipMemset_spt(P, int, Z);
int hipMemsetD8(P, int, Z), hipMemsetD16(P, int, Z), hipMemsetD32(P, int, Z);
int hipMemsetD8Async(P, int, Z, P), hipMemsetD16Async(P, int, Z, P), hipMemsetD32Async(P, int, Z, P);
int hipMallocPitch(P*, Z*, Z, Z), hipMemAllocPitch(P*, Z*, Z, Z, int), hipMalloc3D(Pitched*, Extent);
int hipMemset2D(P, Z, int, Z, Z), hipMemset2DAsync(P, Z, int, Z, Z, P);
int hipMemsetD2D8(P, Z, int, Z, Z), hipMemsetD2D8Async(P, Z, int, Z, Z, P);
int hipMemsetD2D16(P, Z, int, Z, Z), hipMemsetD2D16Async(P, Z, int, Z, Z, P);
int hipMemsetD2D32(P, Z, int, Z, Z), hipMemsetD2D32Async(P, Z, int, Z, Z, P);
int hipMemset3D(Pitched, int, Extent), hipMemset3DAsync(Pitched, int, Extent, P);
int hipMemcpy2D(P, Z, C, Z, Z, Z, int), hipMemcpy2DAsync(P, Z, C, Z, Z, Z, int, P);
int hipMemcpy3D(Copy3D*), hipMemcpy3DAsync(Copy3D*, P);
int hipMemcpyParam2D(Copy2D*), hipMemcpyParam2DAsync(Copy2D*, P);
int hipDrvMemcpy3D(DriverCopy3D*), hipDrvMemcpy3DAsync(DriverCopy3D*, P);
Channels hipCreateChannelDesc(int, int, int, int, int);
int hipMallocArray(P*, Channels*, Z, Z, int), hipMalloc3DArray(P*, Channels*, Extent, int);
int hipArrayCreate(P*, Descriptor*), hipArray3DCreate(P*, Descriptor3D*), hipFreeArray(P);
int hipArrayGetInfo(Channels*, Extent*, int*, P), hipArrayGetDescriptor(Descriptor*, P);
int hipArray3DGetDescriptor(Descriptor3D*, P), hipMemcpy2DArrayToArray(P, Z, Z, P, Z, Z, Z, Z, int);
int hipMemcpy2DToArray(P, Z, Z, C, Z, Z, Z, int), hipMemcpy2DToArrayAsync(P, Z, Z, C, Z, Z, Z, int, P);
int hipMemcpy2DFromArray(P, Z, P, Z, Z, Z, Z, int);
int hipMemcpy2DFromArrayAsync(P, Z, P, Z, Z, Z, Z, int, P);
int hipMemcpyToArray(P, Z, Z, C, Z, int), hipMemcpyFromArray(P, P, Z, Z, Z, int);
int hipMemcpyHtoA(P, Z, C, Z), hipMemcpyAtoH(P, P, Z, Z), hipMemcpyAtoA(P, Z, P, Z, Z);
int hipMemcpyHtoAAsync(P, Z, C, Z, P), hipMemcpyAtoHAsync(P, P, Z, Z, P);
int hipMallocManaged(P*, Z, int), hipMemPrefetchAsync(P, Z, int, P), hipMemAdvise(P, Z, int, int);
int hipMemPrefetchAsync_v2(P, Z, Location, int, P), hipMemAdvise_v2(P, Z, int, Location);
int hipMemRangeGetAttribute(P, Z, int, P, Z), hipMemRangeGetAttributes(P*, Z*, int*, Z, P, Z);
int hipStreamAttachMemAsync(P, P, Z, int), hipHostRegister(P, Z, int), hipHostUnregister(P);
int hipHostGetFlags(int*, P), hipMemPtrGetInfo(P, Z*), hipPointerGetAttributes(Attributes*, P);
int hipDrvPointerGetAttributes(int, int*, P*, P), hipPointerSetAttribute(int*, int, P);
int hipMallocAsync(P*, Z, P), hipDeviceGetDefaultMemPool(P*, int), hipDeviceGetMemPool(P*, int);
int hipDeviceSetMemPool(int, P), hipMemPoolTrimTo(P, Z), hipMemPoolGetAccess(int*, P, Location*);
int hipMemPoolSetAttribute(P, int, P), hipMemPoolGetAttribute(P, int, P);
int hipMemPoolSetAccess(P, AccessDesc*, Z);
int hipIpcGetMemHandle(IpcHandle*, P), hipIpcOpenMemHandle(P*, IpcHandle, int);
int hipIpcCloseMemHandle(P), hipIpcGetEventHandle(IpcHandle*, P);
int hipIpcOpenEventHandle(P*, IpcHandle);
void __hipRegisterManagedVar(P, P*, C, C, Z, int);
int hipGetSymbolAddress(P*, P), hipGetSymbolSize(Z*, P);
int hipMemcpyToSymbol(P, C, Z, Z, int), hipMemcpyToSymbolAsync(P, C, Z, Z, int, P);
int hipMemcpyFromSymbol(P, P, Z, Z, int), hipMemcpyFromSymbolAsync(P, P, Z, Z, int, P);

enum { INVALID_PITCH = 12, INVALID_SYMBOL = 13, INVALID_DIRECTION = 21 };

PART(one_row) {
    P a, b, stream;
    char text[9] = "";
    Z failed, sizes[] = {2, 1};
    ginproof_configure("devices=2");
    CHECK(!hipSetDevice(1) && !hipMalloc(&b, 8) && !hipSetDevice(0) && !hipMalloc(&a, 8));
    CHECK(!hipMemsetD32(a, 0x64636261, 2) && !hipMemsetD16(a, 0x3231, 2) && !hipMemsetD8(a, '-', 1));
    CHECK(holds(a, "-212abcd") && !hipStreamCreate(&stream));
    CHECK(!hipMemsetD32Async(a, 0x68676665, 2, stream) && !hipMemsetD16Async(a, 0x3433, 2, stream));
    CHECK(!hipMemsetD8Async(a, '+', 1, stream) && holds(a, "+434efgh"));
    CHECK(!hipMemset_spt(a, '.', 8) && holds(a, "........"));
    CHECK(!hipMemcpyWithStream(a, "abcd", 4, TO_DEVICE, stream));
    CHECK(!hipMemcpyHtoDAsync(a, "X", 1, stream) && !hipMemcpyDtoDAsync(a + 4, a, 2, stream));
    CHECK(!hipMemcpyDtoHAsync(text, a, 8, stream) && !hipStreamSynchronize(stream));
    CHECK(!strcmp(text, "XbcdXb..") && !hipMemcpyPeer(b, 1, a, 0, 8) && holds(b, text));
    CHECK(!hipMemcpyPeerAsync(a, 0, b + 2, 1, 2, stream) && holds(a, "cdcd"));
    CHECK(hipMemcpyPeer(b, 2, a, 0, 8) == INVALID_DEVICE);
    OK(hipMemcpyBatchAsync((P[]){a, a + 3}, (P[]){"12", "3"}, sizes, 2, 0, 0, 0, &failed, stream));
    CHECK(holds(a, "12c3") && failed == (Z)-1);
    CHECK(!hipStreamDestroy(stream) && !hipFree(a) && !hipFree(b));
}

PART(rows) {
    P a, b;
    Z pitch, other;
    char text[9] = "........";
    CHECK(!hipMallocPitch(&a, &pitch, 4, 2) && !hipMemAllocPitch(&b, &other, 257, 1, 4));
    CHECK(pitch == 256 && other == 512 && !hipMemset(a, '.', 2 * pitch));
    CHECK(!hipMemset2D(a, pitch, 'a', 3, 2) && !hipMemset2DAsync(a, pitch, 'b', 2, 1, NULL));
    CHECK(holds(a, "bba.") && holds(a + pitch, "aaa."));
    CHECK(!hipMemsetD2D32(a, pitch, 0x34333231, 4, 2) && !hipMemsetD2D16(a, pitch, 0x6261, 2, 2));
    CHECK(!hipMemsetD2D8(a, pitch, '-', 1, 1) && holds(a, "-b34.") && holds(a + pitch, "ab34."));
    OK(hipMemsetD2D32Async(a, pitch, 0x38373635, 4, 2, NULL));
    CHECK(!hipMemsetD2D16Async(a, pitch, 0x6463, 2, 2, 0) && !hipMemsetD2D8Async(a, pitch, '+', 1, 1, 0));
    CHECK(!hipMemcpy2D(text, 4, a, pitch, 3, 2, TO_HOST) && !strcmp(text, "+d7.cd7."));
    CHECK(!hipMemcpy2DAsync(a, pitch, "wxyz", 2, 2, 2, TO_DEVICE, 0) && holds(a + pitch, "yz78"));
    CHECK(hipMemcpy2D(text, 2, a, pitch, 3, 2, TO_HOST) == INVALID_PITCH);
    Copy2D up = {{1, 0, 1, .host = "abcdef", .pitch = 3}, {2, 0, 2, .device = a, .pitch = pitch}, 2, 2};
    CHECK(!hipMemcpyParam2D(&up) && holds(a, "wxbc") && holds(a + pitch, "yzef"));
    Copy2D across = {up.to, {0, 0, 2, .device = b}, 2, 2};
    CHECK(!hipMemcpyParam2DAsync(&across, NULL) && holds(b, "bcef"));
    CHECK(!hipFree(a) && !hipFree(b));
}

PART(slices) {
    Pitched cube;
    Extent whole = {2, 2, 2}, column = {1, 1, 2};
    char text[9] = "";
    CHECK(!hipMalloc3D(&cube, whole) && cube.pitch == 256 && !hipMemset3D(cube, '.', whole));
    OK(hipMemset3DAsync(cube, 'a', column, NULL));
    Copy3D up = {{.memory = {"xy", 1, 1, 1}}, {0, {1, 1, 0}, cube}, column, TO_DEVICE};
    Copy3D down = {{.memory = cube}, {.memory = {text, 2, 2, 2}}, whole, TO_HOST};
    CHECK(!hipMemcpy3DAsync(&up, NULL) && !hipMemcpy3D(&down) && !strcmp(text, "a..xa..y"));
    up.to.position[1] = 2;
    CHECK(hipMemcpy3D(&up) == INVALID_VALUE);
    End3D device = {.type = 2, .device = cube.start, .pitch = 256, .height = 2};
    DriverCopy3D in = {{.type = 1, .host = "12"}, device, column};
    DriverCopy3D out = {device, {.type = 1, .host = text}, whole};
    CHECK(!hipDrvMemcpy3DAsync(&in, NULL) && !hipDrvMemcpy3D(&out) && !strcmp(text, "1..x2..y"));
    OK(hipFree(cube.start));
}

PART(arrays) {
    Channels pairs = hipCreateChannelDesc(8, 8, 0, 0, 1), seen;
    Descriptor flat;
    Descriptor3D deep;
    Extent extent;
    P a, b, c, d;
    char text[9] = "";
    CHECK(hipMallocArray(&a, &pairs, 2, 2, 0) == NOT_SUPPORTED);
    ginproof_configure("arch=gfx90a");
    CHECK(!hipMallocArray(&a, &pairs, 2, 2, 0) && !hipArrayGetDescriptor(&flat, a));
    CHECK(flat.width == 2 && flat.format == 1 && flat.channels == 2 && !hipArrayCreate(&b, &flat));
    CHECK(!hipMalloc3DArray(&c, &pairs, (Extent){1, 2, 2}, 0) && !hipArray3DGetDescriptor(&deep, c));
    CHECK(!hipArray3DCreate(&d, &deep) && !hipArrayGetInfo(&seen, &extent, NULL, d));
    CHECK(extent.depth == 2 && !memcmp(&seen, &pairs, sizeof seen));
    OK(hipMemcpy2DToArray(a, 0, 0, "abcdefgh", 4, 4, 2, TO_DEVICE));
    OK(hipMemcpy2DToArrayAsync(a, 2, 1, "GH", 2, 2, 1, TO_DEVICE, NULL));
    OK(hipMemcpy2DArrayToArray(b, 0, 0, a, 0, 0, 4, 2, ON_DEVICE));
    CHECK(!hipMemcpy2DFromArray(text, 2, b, 2, 0, 2, 2, TO_HOST) && !strcmp(text, "cdGH"));
    CHECK(!hipMemcpy2DFromArrayAsync(text, 2, b, 0, 0, 2, 2, TO_HOST, 0) && !hipDeviceSynchronize());
    CHECK(!strcmp(text, "abef") && hipMemcpy2DToArray(a, 2, 0, text, 4, 4, 1, 1) == INVALID_VALUE);
    CHECK(!hipMemcpyToArray(a, 0, 0, "12345678", 8, TO_DEVICE) && !hipMemcpyHtoA(a, 1, "-", 1));
    CHECK(!hipMemcpyHtoAAsync(a, 2, "+", 1, NULL) && !hipMemcpyAtoA(a, 3, b, 0, 1));
    CHECK(!hipMemcpyFromArray(text, a, 0, 0, 8, TO_HOST) && !strcmp(text, "1-+a5678"));
    CHECK(!hipMemcpyAtoHAsync(text, b, 1, 1, NULL) && !hipMemcpyAtoH(text + 1, b, 2, 2));
    CHECK(!strcmp(text, "bcda5678"));
    Copy3D up = {{.memory = {"stuvwxyz", 2, 2, 2}}, {.array = c}, {1, 2, 2}, TO_DEVICE};
    DriverCopy3D down = {{.z = 1, .type = 10, .array = c}, {.type = 1, .host = text}, {2, 2, 1}};
    CHECK(!hipMemcpy3D(&up) && !hipDrvMemcpy3D(&down) && !strcmp(text, "wxyz5678"));
    CHECK(!hipFreeArray(a) && !hipFreeArray(b) && !hipFreeArray(c) && !hipFreeArray(d));
}

static int advised(int attribute, P start, Z bytes) {
    int value;
    OK(hipMemRangeGetAttribute(&value, 4, attribute, start, bytes));
    return value;
}

PART(managed) {
    P block;
    int users[3], coarse;
    ginproof_configure("devices=2");
    CHECK(hipMallocManaged(&block, 8192, 0) == INVALID_VALUE && !hipMallocManaged(&block, 8192, 1));
    CHECK(holds(strcpy(block, "both"), "both") && !hipStreamAttachMemAsync(NULL, block, 0, 1));
    CHECK(!hipMemAdvise(block, 4096, 1, 0) && advised(1, block, 4096) && !advised(1, block, 8192));
    CHECK(!hipMemAdvise(block, 8192, 2, 0) && !advised(1, block, 4096));
    CHECK(!hipMemAdvise_v2(block, 8192, 3, (Location){1, 1}) && advised(2, block, 8) == 1);
    CHECK(advised(4, block, 8) == -2 && !hipMemPrefetchAsync(block, 8, 1, 0) && advised(4, block, 8) == 1);
    CHECK(!hipMemPrefetchAsync_v2(block, 8, (Location){2, 0}, 0, 0) && advised(4, block, 8) == -1);
    CHECK(!hipMemAdvise(block, 8, 5, 1) && !hipMemAdvise(block, 8, 5, -1) && !hipMemAdvise(block, 8, 100, 0));
    OK(hipMemRangeGetAttributes((P[]){users, &coarse}, (Z[]){12, 4}, (int[]){3, 100}, 2, block, 8));
    CHECK(users[0] == 1 && users[1] == -1 && users[2] == -2 && coarse == 1);
    CHECK(hipMemAdvise(block, 8193, 1, 0) == INVALID_VALUE && hipMemAdvise(block, 8, 3, 2) == INVALID_DEVICE);
    CHECK(hipMemPrefetchAsync(users, 4, 0, NULL) == NOT_SUPPORTED && !hipHostFree(block));
}

PART(pointers) {
    static char own[64];
    P block, start, host = own;
    Attributes it;
    Z bytes = 0;
    int n = 1;
    CHECK(!hipPointerGetAttributes(&it, own) && it.type == 0 && it.device == -2);
    CHECK(!hipHostRegister(own, sizeof own, 2) && hipHostRegister(own, 8, 0) == 712);
    CHECK(!hipPointerGetAttributes(&it, own + 1) && it.type == 1 && it.on_host == own + 1);
    CHECK(!hipHostUnregister(own) && !hipMalloc(&block, 24));
    CHECK(!hipPointerGetAttributes(&it, block) && it.type == 2 && !it.on_host);
    CHECK(!hipMemPtrGetInfo(block, &bytes) && bytes == 24 && hipHostGetFlags(&n, block) == INVALID_VALUE);
    CHECK(!hipPointerSetAttribute(&n, 6, block) && !hipPointerGetAttribute((n = 0, &n), 6, block) && n);
    OK(hipDrvPointerGetAttributes(3, (int[]){11, 4, 12}, (P[]){&start, &host, &n}, block + 5));
    CHECK(start == block && !host && n == 24 && hipPointerGetAttribute(&n, 1, block) == NOT_SUPPORTED);
    CHECK(!hipFree(block) && !hipHostMalloc(&block, 8, 2) && !hipHostGetFlags(&n, block) && n == 2);
    CHECK(!hipHostFree(block) && hipExtMallocWithFlags(&block, 16, 2) == INVALID_VALUE);
    CHECK(!hipExtMallocWithFlags(&block, 8, 2) && !hipFree(block));
    /* With a large BAR, the CPU reaches fine-grained device memory. */
    CHECK(!hipExtMallocWithFlags(&block, 8, 1) && holds(strcpy(block, "bar"), "bar") && !hipFree(block));
    CHECK(hipHostMalloc(&block, 1ul << 50, 0) == OUT_OF_MEMORY && !block);
    CHECK(hipMalloc(&start, 1ul << 50) == OUT_OF_MEMORY && start);
}

static Z measure(P pool, int attribute) {
    Z value = 0;
    OK(hipMemPoolGetAttribute(pool, attribute, &value));
    return value;
}

PART(pools) {
    enum { REUSE = 1, THRESHOLD = 4, RESERVED, MOST_RESERVED, USED, MOST_USED };
    /* HIP takes any handle type. */
    PoolProps props = {.type = 1, .handle_type = 12345, .location = {1, 0}};
    P own, usual, current, block;
    Z all = -1, zero = 0;
    int flags;
    ginproof_configure("devices=2");
    CHECK(!hipDeviceGetDefaultMemPool(&usual, 0) && !hipMemPoolCreate(&own, &props));
    CHECK(!hipDeviceSetMemPool(0, own) && !hipDeviceGetMemPool(&current, 0) && current == own);
    CHECK(measure(own, REUSE) && !hipMemPoolSetAttribute(own, REUSE, &zero) && !measure(own, REUSE));
    CHECK(!hipMemPoolSetAttribute(own, THRESHOLD, &all) && measure(own, THRESHOLD) == all);
    CHECK(!hipMallocAsync(&block, 4096, NULL) && measure(own, USED) == 4096 && !measure(usual, USED));
    CHECK(!hipFreeAsync(block, NULL) && !hipDeviceSynchronize() && measure(own, RESERVED) == 4096);
    CHECK(!hipMemPoolTrimTo(own, 0) && !measure(own, RESERVED) && measure(own, MOST_USED) == 4096);
    CHECK(!hipMemPoolSetAttribute(own, MOST_RESERVED, &zero) && !measure(own, MOST_RESERVED));
    CHECK(hipMemPoolSetAttribute(own, MOST_USED, &all) && hipMemPoolSetAttribute(own, USED, &zero));
    CHECK(!hipMemPoolGetAccess(&flags, own, &(Location){1, 1}) && flags == 0);
    OK(hipMemPoolSetAccess(own, &(AccessDesc){{1, 1}, 3}, 1));
    CHECK(!hipMemPoolGetAccess(&flags, own, &(Location){1, 1}) && flags == 3);
    CHECK(!hipMemPoolDestroy(own) && !hipDeviceGetMemPool(&current, 0) && current == usual);
}

PART(symbols) {
    static char table[4];
    static P counter;
    char text[5] = "";
    P start;
    Z bytes;
    __hipRegisterVar(NULL, table, NULL, "table", 0, sizeof table);
    __hipRegisterManagedVar(NULL, &counter, "first", "counter", 6, 1);
    CHECK(!hipGetSymbolSize(&bytes, table) && bytes == 4 && !hipGetSymbolAddress(&start, table));
    CHECK(!hipMemcpyToSymbol(table, "abcd", 4, 0, TO_DEVICE) && holds(start, "abcd"));
    CHECK(!hipMemcpyToSymbolAsync(table, "X", 1, 3, TO_DEVICE, NULL));
    CHECK(!hipMemcpyFromSymbolAsync(text, table, 1, 0, TO_HOST, NULL));
    CHECK(!hipMemcpyFromSymbol(text + 1, table, 2, 2, TO_HOST) && !strcmp(text, "acX"));
    CHECK(hipMemcpyToSymbol(table, text, 1, 0, TO_HOST) == INVALID_DIRECTION);
    CHECK(hipGetSymbolSize(&bytes, text) == INVALID_SYMBOL && !strcmp(counter, "first"));
    ginproof_rig_begin();
    CHECK(!hipMemcpyToSymbol(counter, "F", 1, 0, TO_DEVICE) && !strcmp(counter, "First"));
    show(ginproof_rig_end());
}

/* The child writes the parent's block, and says so with the parent's event. */
PART(ipc) {
    IpcHandle handles[2];
    P block, event;
    int ends[2], status;
    OK(pipe(ends));
    if (!fork()) {
        CHECK(read(ends[0], handles, sizeof handles) == sizeof handles);
        CHECK(!hipIpcOpenMemHandle(&block, handles[0], 1) && !hipIpcOpenEventHandle(&event, handles[1]));
        CHECK(!hipMemsetAsync(block, 'c', 2, NULL) && !hipEventRecord(event, NULL));
        CHECK(!hipDeviceSynchronize() && !hipIpcCloseMemHandle(block) && !hipEventDestroy(event));
        exit(0);
    }
    CHECK(!hipMalloc(&block, 4) && !hipMemcpyHtoD(block, "pppp", 4) && !hipEventCreateWithFlags(&event, 6));
    CHECK(!hipIpcGetMemHandle(&handles[0], block) && !hipIpcGetEventHandle(&handles[1], event));
    CHECK(write(ends[1], handles, sizeof handles) > 0 && wait(&status) > 0 && status == 0);
    CHECK(!hipEventSynchronize(event) && holds(block, "ccpp"));
    CHECK(!hipEventDestroy(event) && !hipFree(block));
}
