// An ordinary NCCL program of one rank, which uses GIN through whatever NCCL_RMA_PLUGIN names.
//
//   client burst   32 threads make 8 puts each, and wait for their counter
//   client bytes   puts, inline puts, gets and signals, with every byte checked

#include <nccl.h>
#include <nccl_device.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#define CHECK(call) check(int(call), #call)

namespace {

// The window is a source, then as much again for puts, then for gets, then a few words.
constexpr size_t kThreads = 32, kPiece = 40'001, kPart = kThreads * kPiece;
constexpr size_t kValues = 3 * kPart, kFlag = kValues + 8 * kThreads, kWindow = 4 << 20;
constexpr uint64_t kValue = 0x8877665544332200, kAdded = 0x100000003;

void check(int code, const char* call) {
    if (code == 0) return;
    fprintf(stderr, "%s returned %d\n", call, code);
    exit(1);
}

__global__ void burst(ncclDevComm comm, ncclWindow_t window) {
    ncclGin gin(comm, 0);
    for (int i = 0; i < 8; i++) {
        gin.put(ncclTeamWorld(comm), 0, window, kPart + 8 * threadIdx.x, window, 0, 8,
                ncclGin_None{}, ncclGin_WeakCounterInc{0});
    }
    gin.waitCounter(ncclCoopCta(), 0, 8 * kThreads);
}

// Ends by copying the window, so that what is checked is what the kernel could see.
__global__ void move(ncclDevComm comm, ncclWindow_t window, volatile char* memory, char* seen) {
    ncclGin gin(comm, 0);
    ncclTeam world = ncclTeamWorld(comm);
    size_t piece = kPiece * threadIdx.x;
    gin.put(world, 0, window, kPart + piece, window, piece, kPiece, ncclGin_WeakSignalInc{0},
            ncclGin_WeakCounterInc{0});
    gin.putValue(world, 0, window, kValues + 8 * threadIdx.x, kValue + threadIdx.x,
                 ncclGin_StrongVASignalAdd{window, kFlag, kAdded});
    gin.get(world, 0, window, piece, window, 2 * kPart + piece, kPiece);
    gin.flush(ncclCoopCta());
    gin.waitCounter(ncclCoopCta(), 0, kThreads);
    gin.waitSignal(ncclCoopCta(), 0, kThreads);
    gin.waitSignal(ncclCoopCta(), window, kFlag, kThreads * kAdded);
    for (size_t i = threadIdx.x; i < kWindow; i += kThreads) seen[i] = memory[i];
}

std::vector<char> expectedAfterMove(std::vector<char> bytes) {
    memcpy(&bytes[kPart], &bytes[0], kPart);
    memcpy(&bytes[2 * kPart], &bytes[0], kPart);
    for (uint64_t thread = 0; thread < kThreads; thread++) {
        uint64_t value = kValue + thread;
        memcpy(&bytes[kValues + 8 * thread], &value, 8);
    }
    uint64_t flag = kThreads * kAdded;
    memcpy(&bytes[kFlag], &flag, 8);
    return bytes;
}

} // namespace

int main(int argc, char** argv) {
    std::string mode = argc == 2 ? argv[1] : "";
    if (mode != "burst" && mode != "bytes") {
        fprintf(stderr, "usage: %s burst|bytes\n", argv[0]);
        return 2;
    }
    ncclUniqueId id;
    ncclComm_t comm;
    CHECK(cudaSetDevice(0));
    CHECK(ncclGetUniqueId(&id));
    CHECK(ncclCommInitRank(&comm, 1, id, 0));

    std::vector<char> bytes(kWindow);
    for (size_t i = 0; i < kPart; i++) bytes[i] = 1 + i % 251;
    char *memory, *seen;
    ncclWindow_t window;
    CHECK(ncclMemAlloc(reinterpret_cast<void**>(&memory), kWindow));
    CHECK(cudaMalloc(&seen, kWindow));
    CHECK(cudaMemcpy(memory, bytes.data(), kWindow, cudaMemcpyHostToDevice));
    CHECK(ncclCommWindowRegister(comm, memory, kWindow, &window, NCCL_WIN_COLL_SYMMETRIC));

    ncclDevCommRequirements needs = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
    needs.ginConnectionType = NCCL_GIN_CONNECTION_FULL;
    needs.ginContextCount = needs.ginSignalCount = needs.ginCounterCount = 1;
    ncclDevComm devComm;
    CHECK(ncclDevCommCreate(comm, &needs, &devComm));
    CHECK(cudaDeviceSynchronize());

    if (mode == "burst") {
        burst<<<1, kThreads>>>(devComm, window);
    } else {
        move<<<1, kThreads>>>(devComm, window, memory, seen);
    }
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());
    if (mode == "bytes") {
        std::vector<char> expected = expectedAfterMove(bytes);
        CHECK(cudaMemcpy(bytes.data(), seen, kWindow, cudaMemcpyDeviceToHost));
        size_t at = std::mismatch(bytes.begin(), bytes.end(), expected.begin()).first - bytes.begin();
        if (at != kWindow) {
            fprintf(stderr, "byte %zu is %d, not %d\n", at, bytes[at], expected[at]);
            return 1;
        }
        printf("all %zu bytes are right\n", kWindow);
    }

    CHECK(ncclDevCommDestroy(comm, &devComm));
    CHECK(ncclCommWindowDeregister(comm, window));
    CHECK(ncclMemFree(memory));
    CHECK(cudaFree(seen));
    CHECK(ncclCommDestroy(comm));
}
