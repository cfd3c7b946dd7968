/* As much of HIP 7's interface as the tests call, so that they need no HIP installed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ginproof/hip.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_DEVICE = 101 };
enum { NOT_READY = 600, NOT_SUPPORTED = 801 };

typedef struct { int type, id; } Location;
typedef struct { Location location; int flags; } AccessDesc;
typedef struct {
    int type, handle_type;
    Location location;
    void* win32;
    unsigned char compression, rdma;
    unsigned short usage;
} AllocationProp;
typedef struct {
    int type, handle_type;
    Location location;
    void* win32;
    size_t max_size;
    char reserved[56];
} PoolProps;

enum { TO_DEVICE = 1, TO_HOST, ON_DEVICE };

typedef size_t Z;
typedef void* P;
typedef const void* C;
const char *hipGetErrorName(int), *hipGetErrorString(int);
int hipGetLastError(void), hipPeekAtLastError(void);
int hipDrvGetErrorName(int, const char**), hipDrvGetErrorString(int, const char**);
int hipInit(int), hipRuntimeGetVersion(int*), hipDriverGetVersion(int*), hipGetDeviceCount(int*);
int hipGetDevice(int*), hipSetDevice(int), hipDeviceGet(int*, int), hipDeviceSynchronize(void);
int hipDeviceGetAttribute(int*, int, int), hipGetDevicePropertiesR0600(void*, int);
int hipDeviceGetName(char*, int, int), hipDeviceGetPCIBusId(char*, int, int);
int hipDeviceTotalMem(Z*, int), hipDeviceCanAccessPeer(int*, int, int), hipMemGetInfo(Z*, Z*);
int hipDeviceGetStreamPriorityRange(int*, int*), hipThreadExchangeStreamCaptureMode(int*);
int hipStreamCreate(void**), hipStreamCreateWithFlags(void**, int);
int hipStreamCreateWithPriority(void**, int, int);
int hipStreamQuery(void*), hipStreamSynchronize(void*), hipStreamDestroy(void*);
int hipMalloc(void**, Z), hipExtMallocWithFlags(void**, Z, int), hipFree(void*);
int hipHostMalloc(void**, Z, int), hipHostAlloc(void**, Z, int), hipMallocHost(void**, Z);
int hipHostFree(void*), hipFreeHost(void*), hipHostGetDevicePointer(void**, void*, int);
int hipPointerGetAttribute(int*, int, void*), hipMemGetAddressRange(void**, Z*, void*);
int hipMemset(void*, int, Z), hipMemsetAsync(void*, int, Z, void*);
int hipMemcpy(void*, const void*, Z, int), hipMemcpyAsync(void*, const void*, Z, int, void*);
int hipMemcpyHtoD(void*, const void*, Z), hipMemcpyDtoH(void*, void*, Z);
int hipMemcpyDtoD(void*, void*, Z);
int hipMemPoolCreate(void**, PoolProps*), hipMemPoolDestroy(void*);
int hipMallocFromPoolAsync(void**, Z, void*, void*), hipFreeAsync(void*, void*);
int hipMemGetAllocationGranularity(Z*, AllocationProp*, int);
int hipMemCreate(void**, Z, AllocationProp*, Z), hipMemRelease(void*);
int hipMemRetainAllocationHandle(void**, void*);
int hipMemGetAllocationPropertiesFromHandle(AllocationProp*, void*);
int hipMemAddressReserve(void**, Z, Z, void*, Z), hipMemAddressFree(void*, Z);
int hipMemMap(void*, Z, Z, void*, Z), hipMemSetAccess(void*, Z, AccessDesc*, Z);
int hipMemUnmap(void*, Z), hipMemGetHandleForAddressRange(int*, void*, Z, int, Z);
int hipMemExportToShareableHandle(void*, void*, int, Z);
int hipMemImportFromShareableHandle(void**, void*, int);
int hsa_amd_portable_export_dmabuf(void*, Z, int*, Z*);
int hipEventCreate(P*), hipEventCreateWithFlags(P*, int), hipEventDestroy(P);
int hipEventRecord(P, P), hipEventSynchronize(P), hipCreateSurfaceObject(P*, P);
void __hipRegisterVar(P, P, P, C, int, Z);
void* __hipRegisterFatBinary(void*);

#define CHECK(condition) \
    ((condition) ? (void)0 : (printf("%s: not %s\n", GINPROOF_HERE, #condition), exit(70)))
#define OK(call) CHECK((call) == 0)

static inline void show(char* text) {
    fputs(text, stdout);
    free(text);
}

/* Whether device memory starts with `text`, once the blocking streams are done. */
static inline int holds(P memory, const char* text) {
    char seen[64];
    OK(hipMemcpy(seen, memory, strlen(text), 4));
    return !memcmp(seen, text, strlen(text));
}

/* Defines a part of the program, which runs if argv[1] names it. */
#define PART(name)                                                                \
    static void name(void);                                                       \
    __attribute__((constructor)) static void choose_##name(int n, char** words) { \
        if (n > 1 && !strcmp(words[1], #name)) chosen = name;                     \
    }                                                                             \
    static void name(void)

static void (*chosen)(void);

int main(void) {
    CHECK(chosen);
    chosen();
}
