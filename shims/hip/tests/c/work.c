/* What runs on a stream: events, host functions, launches and graphs. */
#include "hip.h"

typedef struct { unsigned x, y, z; } Dim3;
typedef struct { Dim3 grid, block; Z shared; P stream; } Config;
typedef struct { Dim3 grid, block; unsigned shared; P stream; } DriverConfig;
typedef struct { P kernel; Dim3 grid, block; P* arguments; Z shared; P stream; } OneOfMany;
typedef struct { Dim3 block; P* extra; P kernel; Dim3 grid; P* arguments; int shared; } KernelNode;
typedef struct { P start; int element; Z height, pitch; int value; Z width; } MemsetNode;
typedef struct { void (*function)(P); P data; } HostNode;
typedef struct { int kind; P at; Z value; int flags; Z rest[2]; } Operation;

int hipEventQuery(P), hipEventElapsedTime(float*, P, P), hipEventRecordWithFlags(P, P, int);
int hipStreamWaitEvent(P, P, int), hipLaunchHostFunc(P, void (*)(P), P);
int hipStreamAddCallback(P, void (*)(P, int, P), P, int), hipStreamBatchMemOp(P, int, Operation*, int);
int hipStreamWriteValue32(P, P, int, int), hipStreamWriteValue64(P, P, Z, int);
int hipStreamWaitValue32(P, P, int, int, int), hipStreamWaitValue64(P, P, Z, int, Z);
int hipMemsetAsync_spt(P, int, Z, P), hipStreamSynchronize_spt(P);
void __hipRegisterFunction(P, P, P, C);
int __hipPushCallConfiguration(Dim3, Dim3, Z, P), __hipPopCallConfiguration(Dim3*, Dim3*, Z*, P*);
int hipLaunchKernel(P, Dim3, Dim3, P*, Z, P), hipLaunchCooperativeKernel(P, Dim3, Dim3, P*, int, P);
int hipExtLaunchKernel(P, Dim3, Dim3, P*, Z, P, P, P, int), hipLaunchKernelExC(Config*, P, P*);
int hipDrvLaunchKernelEx(DriverConfig*, P, P*, P*);
int hipExtLaunchMultiKernelMultiDevice(OneOfMany*, int, int);
int hipModuleLaunchKernel(P, int, int, int, int, int, int, int, P, P*, P*);
int hipExtModuleLaunchKernel(P, int, int, int, int, int, int, Z, P, P*, P*, P, P);
int hipModuleLoad(P*, C), hipModuleLoadData(P*, C), hipModuleUnload(P);
int hipModuleGetFunction(P*, P, C), hipGetFuncBySymbol(P*, P), hipFuncGetAttributes(int*, P);
int hipFuncGetAttribute(int*, int, P), hipFuncSetAttribute(P, int, int), hipFuncSetCacheConfig(P, int);
int hipOccupancyMaxActiveBlocksPerMultiprocessor(int*, P, int, Z);
int hipOccupancyMaxPotentialBlockSize(int*, int*, P, Z, int);
const char* hipKernelNameRefByPtr(P);
int hipStreamBeginCapture(P, int), hipStreamEndCapture(P, P*), hipStreamIsCapturing(P, int*);
int hipStreamGetCaptureInfo(P, int*, Z*), hipStreamGetCaptureInfo_v2(P, int*, Z*, P*, P**, Z*);
int hipStreamUpdateCaptureDependencies(P, P*, Z, int), hipGraphCreate(P*, int), hipGraphClone(P*, P);
int hipGraphInstantiate(P*, P, P*, char*, Z), hipGraphInstantiateWithFlags(P*, P, Z);
int hipGraphLaunch(P, P), hipGraphUpload(P, P), hipGraphDestroy(P), hipGraphExecDestroy(P);
int hipGraphAddEmptyNode(P*, P, P*, Z), hipGraphAddKernelNode(P*, P, P*, Z, KernelNode*);
int hipGraphAddMemcpyNode1D(P*, P, P*, Z, P, C, Z, int), hipGraphAddMemsetNode(P*, P, P*, Z, MemsetNode*);
int hipGraphAddMemcpyNodeToSymbol(P*, P, P*, Z, P, P, Z, Z, int);
int hipGraphAddMemcpyNodeFromSymbol(P*, P, P*, Z, P, P, Z, Z, int);
int hipGraphAddHostNode(P*, P, P*, Z, HostNode*), hipGraphAddChildGraphNode(P*, P, P*, Z, P);
int hipGraphAddEventRecordNode(P*, P, P*, Z, P), hipGraphAddEventWaitNode(P*, P, P*, Z, P);
int hipGraphAddDependencies(P, P*, P*, Z), hipGraphGetEdges(P, P*, P*, Z*);
int hipGraphGetNodes(P, P*, Z*), hipGraphGetRootNodes(P, P*, Z*);
int hipUserObjectCreate(P*, P, void (*)(P), int, int), hipUserObjectRetain(P, int);
int hipUserObjectRelease(P, int), hipGraphRetainUserObject(P, P, int, int);
int hipGraphReleaseUserObject(P, P, int);

static const Dim3 ONE = {1, 1, 1};

static void count(P counter) { ++*(int*)counter; }

static void count_tens(P stream, int status, P counter) { *(int*)counter += status ? 0 : 10; }

PART(events) {
    P first, second, start, stop, block;
    float time;
    int calls = 0;
    CHECK(!hipStreamCreate(&first) && !hipStreamCreate(&second) && !hipMalloc(&block, 4));
    CHECK(!hipEventCreate(&start) && !hipEventCreate(&stop) && !hipEventRecordWithFlags(start, first, 0));
    CHECK(!hipMemsetAsync(block, 'a', 4, first) && !hipEventRecord(stop, first));
    CHECK(hipEventQuery(stop) == NOT_READY && hipStreamWaitEvent(second, stop, 1) == INVALID_VALUE);
    CHECK(!hipStreamWaitEvent(second, stop, 0) && !hipMemsetAsync(block, 'b', 2, second));
    CHECK(!hipLaunchHostFunc(second, count, &calls) && !hipStreamAddCallback(second, count_tens, &calls, 0));
    CHECK(!hipStreamSynchronize(second) && calls == 11 && holds(block, "bbaa"));
    CHECK(!hipEventElapsedTime(&time, start, stop) && time > 0);
    CHECK(!hipEventDestroy(start) && !hipEventDestroy(stop) && !hipFree(block));
    CHECK(!hipStreamDestroy(first) && !hipStreamDestroy(second));
}

PART(values) {
    P waiting, writing;
    Z* words;
    CHECK(!hipStreamCreate(&waiting) && !hipStreamCreate(&writing) && !hipHostMalloc((P*)&words, 24, 0));
    memset(words, 0, 24);
    Operation batch[] = {{1, words, 6, 1}, {4, words, 2, 2}, {2, words + 1, 7}, {5, words + 2, 1ul << 40}};
    CHECK(!hipStreamWaitValue32(waiting, words, 5, 0, -1) && !hipStreamWaitValue64(waiting, words, 2, 3, 3));
    CHECK(!hipStreamBatchMemOp(waiting, 4, batch, 0) && !hipStreamWriteValue32(writing, words, 4, 0));
    CHECK(!hipStreamSynchronize(writing) && hipStreamQuery(waiting) == NOT_READY && !words[1]);
    CHECK(!hipStreamWriteValue64(writing, words, 6, 0) && !hipStreamSynchronize(waiting));
    CHECK(words[1] == 7 && words[2] == 1ul << 40 && !hipHostFree(words));
    CHECK(!hipStreamDestroy(waiting) && !hipStreamDestroy(writing));
}

/* A thread's own stream is ordered against the null stream, and against no other. */
PART(race) {
    P stream, block;
    CHECK(!hipStreamCreate(&stream) && !hipMalloc(&block, 8) && !hipMemsetAsync(block, 1, 8, NULL));
    OK(hipMemsetAsync_spt(block, 1, 8, NULL));
    OK(hipMemsetAsync(block + 4, 1, 4, stream));
    CHECK(!hipStreamSynchronize_spt(NULL) && !hipStreamDestroy(stream) && !hipFree(block));
}

/* Stands in for `append(char* text, char letter)`, and adds the count of blocks too. */
static void append(P context, const ginproof_launch* launch, P* arguments) {
    char* text = *(char**)arguments[0];
    sprintf(text + strlen(text), "%c%u", *(char*)arguments[1], launch->grid[0]);
}

static ginproof_stand_in* stand_in_for(P kernel) {
    const ginproof_parameter parameters[] = {{8, 8}, {1, 1}};
    return ginproof_stand_in_add(kernel, 2, parameters, append, NULL, "line 1");
}

static P empty_text(void) {
    P text;
    CHECK(!hipMalloc(&text, 32) && !hipMemset(text, 0, 32));
    return text;
}

PART(launches) {
    static char kernel;
    struct { P text; char letter; } packed = {empty_text(), 'a'};
    P arguments[] = {&packed.text, &packed.letter}, extra[] = {(P)1, &packed, (P)3}, done;
    Config config;
    OK(hipLaunchKernel(&kernel, ONE, ONE, arguments, 0, NULL));
    ginproof_stand_in* stand_in = stand_in_for(&kernel);
    OK(__hipPushCallConfiguration((Dim3){2, 1, 1}, ONE, 0, NULL));
    OK(__hipPopCallConfiguration(&config.grid, &config.block, &config.shared, &config.stream));
    CHECK(__hipPopCallConfiguration(NULL, NULL, NULL, NULL) == 52 && !hipEventCreate(&done));
    OK(hipLaunchKernelExC(&config, &kernel, arguments));
    packed.letter = 'b';
    OK(hipLaunchCooperativeKernel(&kernel, ONE, ONE, arguments, 0, NULL));
    OK(hipDrvLaunchKernelEx(&(DriverConfig){{3, 1, 1}, ONE}, &kernel, NULL, extra));
    OK(hipExtLaunchMultiKernelMultiDevice(&(OneOfMany){&kernel, {4, 1, 1}, ONE, arguments}, 1, 0));
    OK(hipModuleLaunchKernel(&kernel, 5, 1, 1, 1, 1, 1, 0, NULL, NULL, extra));
    OK(hipExtModuleLaunchKernel(&kernel, 11, 1, 1, 2, 1, 1, 0, NULL, arguments, NULL, NULL, NULL));
    OK(hipExtLaunchKernel(&kernel, ONE, ONE, arguments, 0, NULL, NULL, done, 0));
    CHECK(hipEventQuery(done) == NOT_READY && holds(packed.text, "a2b1b3b4b5b6b1"));
    CHECK(hipLaunchKernel(&kernel, ONE, (Dim3){1025, 1, 1}, arguments, 0, NULL) == 9);
    CHECK(hipLaunchKernel(NULL, ONE, ONE, arguments, 0, NULL) == 98 && ginproof_empty_launches() == 1);
    ginproof_stand_in_remove(stand_in);
    CHECK(!hipEventDestroy(done) && !hipFree(packed.text));
}

PART(idle_stand_in) {
    static char kernel;
    __hipRegisterFunction(NULL, &kernel, NULL, "append");
    ginproof_stand_in_remove(stand_in_for(&kernel));
    CHECK(!ginproof_stand_in_add(&kernel, 0, NULL, NULL, NULL, NULL));
}

PART(kernels) {
    P module, kernel, same;
    int n, threads, attributes[14];
    CHECK(hipModuleLoad(&module, "absent") == 301 && !hipModuleLoadData(&module, "code"));
    CHECK(!hipModuleGetFunction(&kernel, module, "add") && !strcmp(hipKernelNameRefByPtr(kernel), "add"));
    CHECK(!hipGetFuncBySymbol(&same, kernel) && same == kernel && !hipFuncSetCacheConfig(kernel, 1));
    CHECK(!hipFuncGetAttributes(attributes, kernel) && attributes[7] == 1024);
    CHECK(!hipFuncGetAttribute(&n, 8, kernel) && !hipFuncSetAttribute(kernel, 8, n));
    CHECK(hipFuncSetAttribute(kernel, 8, n + 1) == INVALID_VALUE);
    CHECK(!hipOccupancyMaxActiveBlocksPerMultiprocessor(&n, kernel, 256, 0) && n == 8);
    ginproof_configure("multiProcessorCount=10");
    CHECK(!hipOccupancyMaxPotentialBlockSize(&n, &threads, kernel, 0, 512) && threads == 512 && n == 40);
    OK(hipModuleUnload(module));
}

PART(capture) {
    P stream, graph, seen, executable, *last, node, block = empty_text();
    int status, calls = 0;
    Z id, same, nodes;
    CHECK(!hipStreamCreate(&stream) && !hipStreamBeginCapture(stream, 0));
    CHECK(!hipStreamIsCapturing(stream, &status) && status == 1 && !hipMemsetAsync(block, 'g', 2, stream));
    CHECK(!hipStreamGetCaptureInfo(stream, &status, &id));
    CHECK(!hipStreamGetCaptureInfo_v2(stream, &status, &same, &seen, &last, &nodes));
    CHECK(id == same && nodes == 1 && !hipGraphAddHostNode(&node, seen, last, 1, &(HostNode){count, &calls}));
    OK(hipStreamUpdateCaptureDependencies(stream, &node, 1, 1));
    CHECK(!hipMemsetAsync(block, 'h', 1, stream) && !hipStreamEndCapture(stream, &graph) && graph == seen);
    CHECK(!holds(block, "hg") && !hipGraphInstantiate(&executable, graph, NULL, NULL, 0));
    CHECK(!hipGraphDestroy(graph) && !hipGraphUpload(executable, stream));
    CHECK(!hipGraphLaunch(executable, stream) && !hipGraphLaunch(executable, stream));
    CHECK(holds(block, "hg") && calls == 2 && !hipGraphExecDestroy(executable));
    /* A capture ends even if its end is failed. */
    ginproof_hook* failed = ginproof_fail_nth("hipStreamEndCapture", 1, OUT_OF_MEMORY);
    CHECK(!hipStreamBeginCapture(stream, 0) && hipStreamEndCapture(stream, &graph) == OUT_OF_MEMORY);
    ginproof_hook_remove(failed);
    CHECK(!hipStreamIsCapturing(stream, &status) && !status && !hipStreamDestroy(stream) && !hipFree(block));
}

PART(graphs) {
    static char kernel, symbol[4];
    char letter = 'k', seen[5] = "";
    P text = empty_text(), arguments[] = {&text, &letter}, graph, child, clone, executable, event;
    P n[9], firsts[9], seconds[9];
    Z found = 9;
    __hipRegisterVar(NULL, symbol, NULL, "symbol", 0, sizeof symbol);
    ginproof_stand_in* stand_in = stand_in_for(&kernel);
    CHECK(!hipGraphCreate(&graph, 0) && !hipGraphCreate(&child, 0) && !hipEventCreate(&event));
    OK(hipGraphAddMemsetNode(n, child, NULL, 0, &(MemsetNode){text, 1, 1, 0, '-', 2}));
    OK(hipGraphAddChildGraphNode(n, graph, NULL, 0, child));
    OK(hipGraphAddMemcpyNode1D(n + 1, graph, n, 1, text, "c", 1, TO_DEVICE));
    OK(hipGraphAddKernelNode(n + 2, graph, n + 1, 1, &(KernelNode){ONE, NULL, &kernel, ONE, arguments}));
    OK(hipGraphAddMemcpyNodeToSymbol(n + 3, graph, n + 2, 1, symbol, text, 4, 0, ON_DEVICE));
    OK(hipGraphAddMemcpyNodeFromSymbol(n + 4, graph, n + 3, 1, seen, symbol, 4, 0, TO_HOST));
    CHECK(!hipGraphAddEventRecordNode(n + 5, graph, n + 4, 1, event));
    CHECK(!hipGraphAddEventWaitNode(n + 6, graph, n + 5, 1, event) && !hipGraphAddEmptyNode(n + 7, graph, 0, 0));
    CHECK(!hipGraphGetRootNodes(graph, NULL, &found) && found == 2);
    CHECK(!hipGraphAddDependencies(graph, n + 6, n + 7, 1) && !hipGraphClone(&clone, graph));
    CHECK(!hipGraphGetNodes(graph, firsts, (found = 9, &found)) && found == 8 && !firsts[8]);
    CHECK(!hipGraphGetEdges(graph, firsts, seconds, &found) && found == 7);
    CHECK(firsts[6] == n[6] && seconds[6] == n[7] && !hipGraphInstantiateWithFlags(&executable, clone, 0));
    CHECK(!hipGraphLaunch(executable, NULL) && !hipEventSynchronize(event) && !strcmp(seen, "c-k1"));
    ginproof_stand_in_remove(stand_in);
    CHECK(!hipGraphExecDestroy(executable) && !hipEventDestroy(event) && !hipFree(text));
    CHECK(!hipGraphDestroy(graph) && !hipGraphDestroy(child) && !hipGraphDestroy(clone));
}

int hipMallocAsync(P*, Z, P);

/* A graph that allocates `*block`, fills it, and frees it if `frees`. */
static P allocating_graph(P stream, P* block, int frees) {
    P graph, executable;
    CHECK(!hipStreamBeginCapture(stream, 0) && !hipMallocAsync(block, 1 << 20, stream));
    CHECK(!hipMemsetAsync(*block, 'm', 1, stream) && !(frees && hipFreeAsync(*block, stream)));
    CHECK(!hipStreamEndCapture(stream, &graph) && !hipGraphInstantiate(&executable, graph, 0, 0, 0));
    OK(hipGraphDestroy(graph));
    return executable;
}

PART(graph_memory) {
    P stream, block;
    ginproof_configure("memory=1M");
    OK(hipStreamCreate(&stream));
    for (int frees = 0; frees < 2; frees++) {
        P executable = allocating_graph(stream, &block, frees);
        for (int launch = 0; launch < 3; launch++) {
            OK(hipGraphLaunch(executable, stream));
            if (!frees) CHECK(holds(block, "m") && !(launch ? hipFreeAsync(block, stream) : hipFree(block)));
        }
        OK(hipGraphExecDestroy(executable));
    }
    CHECK(!hipGraphExecDestroy(allocating_graph(stream, &block, 0)) && !hipStreamDestroy(stream));
}

PART(bad_graph_memory) {
    P stream, block, executable;
    OK(hipStreamCreate(&stream));
    OK(hipGraphLaunch(executable = allocating_graph(stream, &block, 1), stream));
    CHECK(!hipMemsetAsync(block, 0, 1, stream) && !hipFreeAsync(block, stream));
    OK(hipGraphExecDestroy(executable));
    OK(hipGraphLaunch(executable = allocating_graph(stream, &block, 0), stream));
    CHECK(!hipGraphExecDestroy(executable) && !hipStreamDestroy(stream));
}

static void nothing(P unused) {}

/* Neither a query that says "not ready" nor another stream's wait for a value gives order. */
PART(hidden_races) {
    P a, b, waiting, block, pooled;
    int* word;
    CHECK(!hipStreamCreate(&a) && !hipStreamCreate(&b) && !hipStreamCreate(&waiting));
    CHECK(!hipMalloc(&block, 2) && !hipHostMalloc((P*)&word, 4, 0));
    *word = 0;
    CHECK(!hipMemsetAsync(block, 0, 1, a) && !hipStreamWaitValue32(waiting, word, 1, 1, -1));
    CHECK(!hipStreamWriteValue32(b, word, 1, 0) && !hipStreamSynchronize(waiting));
    OK(hipMemsetAsync(block, 0, 1, b));
    CHECK(!hipMallocAsync(&pooled, 1, a) && !hipMemsetAsync(pooled, 0, 1, b));
    /* The host function can't start by itself while its stream waits. */
    CHECK(!hipMemsetAsync(block + 1, 0, 1, a) && !hipStreamWaitValue32(a, word, 2, 1, -1));
    CHECK(!hipLaunchHostFunc(a, nothing, NULL) && hipStreamQuery(a) == NOT_READY);
    OK(hipMemsetAsync(block + 1, 0, 1, b));
    *word = 2;
    CHECK(!hipDeviceSynchronize() && !hipFree(block) && !hipFree(pooled) && !hipHostFree(word));
    CHECK(!hipStreamDestroy(a) && !hipStreamDestroy(b) && !hipStreamDestroy(waiting));
}

/* After a failed wait a program frees what the work uses, so none of it may be left. */
PART(failed_wait) {
    int calls = 0;
    ginproof_hook* failed = ginproof_fail_nth("hipDeviceSynchronize", 1, 700);
    CHECK(!hipLaunchHostFunc(NULL, count, &calls) && !hipLaunchHostFunc(NULL, count, &calls));
    CHECK(hipDeviceSynchronize() == 700 && calls == 2);
    ginproof_hook_remove(failed);
}

PART(user_objects) {
    P graph, object;
    int destroyed = 0;
    CHECK(!hipGraphCreate(&graph, 0) && !hipUserObjectCreate(&object, &destroyed, count, 1, 1));
    CHECK(!hipUserObjectRetain(object, 1) && !hipGraphRetainUserObject(graph, object, 1, 1));
    CHECK(!hipGraphRetainUserObject(graph, object, 1, 0) && !hipGraphReleaseUserObject(graph, object, 1));
    CHECK(!hipUserObjectRelease(object, 1) && !destroyed && !hipGraphDestroy(graph) && destroyed == 1);
}
