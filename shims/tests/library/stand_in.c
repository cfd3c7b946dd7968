/* A stand-in for librccl.so: a small GIN host proxy of our own, with RCCL's symbols, tables and
 * ways of calling ROCm. It has none of RCCL's bugs, but for those that a macro below plants.
 *
 * GIN is 13 for the table and `ginBackend`, or 12 or 11 for functions that take a communicator. */
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LOCAL __attribute__((visibility("hidden")))
#define TRY(call) do { int status_ = (call); if (status_) return status_; } while (0)
#define HIP(call) ((call) ? HIP_FAILED : 0)
#define TEXT(word) #word
#define NUMBER(number) TEXT(number)
enum { HIP_FAILED = 1, SYSTEM, INTERNAL, INVALID_ARGUMENT, INVALID_USAGE };
enum { PUT = 1, INLINE = 2, COUNTER = 4, INC = 8, ADD = 16, VA = 32, GET = 64, FLUSH = 128 };
enum { WORDS = GIN == 13 ? 16 : 8, HOST = 1, DEVICE = 2, DMABUF = 4 };
typedef uint64_t u64;

/* Without prototypes, so each argument of 64 bits is passed as one. */
extern int hipGetDevice(), hipDeviceGetPCIBusId(), hipMemGetAllocationGranularity(), hipMemCreate(),
    hipMemAddressReserve(), hipMemMap(), hipMemSetAccess(), hipMemUnmap(), hipMemRelease(),
    hipMemAddressFree(), hipMemGetHandleForAddressRange(), hipMemset(), hipMemcpy(),
    hipDeviceSynchronize(), hipProfilerStart(), roctxRangePushA(), rsmi_init(),
    rocprofiler_register_library_api_table(), __hipRegisterFunction();
extern void *__hipRegisterFatBinary();
extern int launch_module_kernel() __asm__("_Z24hipExtModuleLaunchKernelv");
LOCAL int (*pfn_hsa_amd_portable_export_dmabuf)(), (*pfn_hsa_init)();

static int early;
__attribute__((constructor)) static void start(void) {
    int device;
    __hipRegisterFunction(__hipRegisterFatBinary(""), start, "kernel", "kernel");
    early = hipGetDevice(&device);
}

int ncclGetVersion(int *version) {
    *version = GIN == 13 ? 23004 : GIN == 12 ? 22907 : 22809;
    return rocprofiler_register_library_api_table() ? *version = 0 : 0;
}

LOCAL int gin_loader __asm__("_Z14getNcclGin_v" NUMBER(GIN) "Pv");
LOCAL int64_t queue_cache __asm__("_ZZ26ncclParamGinProxyQueueSizevE5cache") = INT64_MIN;
LOCAL int64_t dmabuf_cache __asm__("_ZZ21rcclParamDmaBufEnablevE5cache") = INT64_MIN;
LOCAL void say(int, long, const char *, int, const char *, ...)
    __asm__("_Z12ncclDebugLog17ncclDebugLogLevelmPKciS1_z");
void say(int level, long flags, const char *file, int line, const char *format, ...) { abort(); }

static int64_t parameter(const char *name, int64_t otherwise, int64_t *cache) {
    const char *text = getenv(name);
    if (*cache == INT64_MIN) *cache = text && *text ? strtoll(text, 0, 0) : otherwise;
    return *cache;
}

/* Returns 0, or the line that went wrong. */
LOCAL int use_rocm(void) {
    if (early != 3 || roctxRangePushA("range")) return __LINE__;
    say(3, 0, "", 0, "%d and %.1f", 1, 2.0);
    return hipProfilerStart() && rsmi_init() && pfn_hsa_init() && launch_module_kernel() ? 0 : __LINE__;
}

struct plugin {
    const char *name;
    int (*init)(), (*devices)(), (*properties)(), (*listen)(), (*connect)(), (*create)(), (*reg)(),
        (*reg_dmabuf)(), (*dereg)(), (*destroy)(), (*close_coll)(), (*close_listen)(), (*put)(),
        (*put_signal)();
#if GIN == 13
    int (*get)(), (*flush)();
#endif
    int (*test)(), (*progress)(), (*last_error)(), (*finalize)();
};
LOCAL struct plugin *plugin __asm__("_ZL10ginBackend");

struct properties { char start[24]; int pointers, other[6], max_recvs; char rest[56]; };
struct block { char *start; size_t size; u64 handle; bool mapped; };
struct slot { void *request; int done, mask; uint32_t counter; };
struct lanes { struct block rings, produced, consumed; struct slot *slots; uint32_t *seen; u64 *staging; void *mr; };
struct ginProxyCtx {
    int ranks, contexts, signals_each, counters_each;
    void *collComm, *inner, *signals_mr;
    struct properties props;
    uint32_t size;
    bool failed;
    struct block counters, signals, published;
    struct lanes *lanes;
    struct { int type, version; void *contexts; size_t size; int needs_progress; } handle;
};

/* Zeroed memory, through the calls for virtual memory. */
static int allocate(struct block *block, size_t bytes, bool on_host) {
    struct { int kind, handles, location, id; void *win32; char flags[8]; } how = {1, 1, on_host ? 2 : 1};
    struct { int location, id, access; } grants[] = {{1, 0, 3}, {2, 0, 3}};
    char bus[16], *start;
    size_t page;
    u64 handle;
    if (!bytes) return 0;
    TRY(HIP(hipGetDevice(&grants[0].id) || hipDeviceGetPCIBusId(bus, 16, grants[0].id)));
    TRY(HIP(hipMemGetAllocationGranularity(&page, &how, 0)));
    block->size = (bytes + page - 1) / page * page;
    TRY(HIP(hipMemCreate(&handle, block->size, &how, 0L)));
    block->handle = handle;
    TRY(HIP(hipMemAddressReserve(&start, block->size, page, 0L, 0L)));
    block->start = start;
    TRY(HIP(hipMemMap(start, block->size, 0L, handle, 0L)));
    block->mapped = true;
    TRY(HIP(hipMemSetAccess(start, block->size, grants, on_host ? 2L : 1L)));
    return HIP(hipMemset(start, 0, bytes) || hipDeviceSynchronize());
}

static void release(struct block *block) {
    if (block->mapped) hipMemUnmap(block->start, block->size);
    if (block->handle) hipMemRelease(block->handle);
    if (block->start) hipMemAddressFree(block->start, block->size);
}

static int export(void *data, size_t size, int *fd, u64 *offset) {
    size = (size + 4095) / 4096 * 4096;
#ifndef OFFSET_0
    int status = pfn_hsa_amd_portable_export_dmabuf(data, size, fd, offset);
    /* ROCr knows nothing of mapped memory. */
    if (status != 0x1003) return status || *offset % 4096 && (close(*fd), 1);
#endif
    return hipMemGetHandleForAddressRange(fd, data, size, 1, 0L);
}

static int reg(struct ginProxyCtx *on, void *data, size_t size, int type, u64 flags, void **mr, void **gin) {
    if (type != HOST && type != DEVICE) return INVALID_USAGE;
    bool dmabuf = type == DEVICE && on->props.pointers & DMABUF && parameter("NCCL_DMABUF_ENABLE", 1, &dmabuf_cache);
    for (int attempt = 0; dmabuf; attempt++) {
        int fd;
        u64 offset = 0;
        if (export(data, size, &fd, &offset)) break;
        int status = plugin->reg_dmabuf(on->collComm, data, size, type, offset, fd, flags, mr, gin);
        close(fd);
        if (!status || attempt) return status;
    }
    return plugin->reg(on->collComm, data, size, type, flags, mr, gin);
}

static int dereg(struct ginProxyCtx *on, void *mr) { return plugin->dereg(on->collComm, mr); }

static int destroy(struct ginProxyCtx *ctx) {
    if (!ctx) return 0;
    int status = ctx->inner ? plugin->destroy(ctx->inner) : 0;
    for (struct lanes *it = ctx->lanes; it && it < ctx->lanes + ctx->contexts; it++) {
        /* Memory that is still registered must stay. */
        if (!it->mr || !dereg(ctx, it->mr)) free(it->staging);
        release(&it->rings), release(&it->produced), release(&it->consumed);
        free(it->slots), free(it->seen);
    }
    if (ctx->signals_mr && dereg(ctx, ctx->signals_mr)) ctx->signals = (struct block){.handle = ctx->signals.handle};
    release(&ctx->signals);
    release(&ctx->counters), release(&ctx->published);
    free(ctx->lanes), free(ctx);
    return status;
}

static int fill(struct ginProxyCtx *ctx, int *config) {
    void *unused;
    int64_t asked = parameter("NCCL_GIN_PROXY_QUEUE_SIZE", -1, &queue_cache);
    if (ctx->props.max_recvs < 1) return INVALID_ARGUMENT;
    ctx->size = 32u << (31 - __builtin_clz(ctx->props.max_recvs));
    if (asked > 0 && asked <= ctx->size && !(asked & (asked - 1))) ctx->size = asked;
    size_t slots = ctx->size * ctx->ranks, signal_bytes = 8L * ctx->signals_each * ctx->contexts;
    if (GIN == 13) TRY(plugin->create(ctx->collComm, config, &ctx->inner, 0L));
    TRY(allocate(&ctx->counters, 8L * ctx->counters_each * ctx->contexts, true));
    TRY(allocate(&ctx->signals, signal_bytes, false));
    if (signal_bytes) TRY(reg(ctx, ctx->signals.start, signal_bytes, DEVICE, 1, &ctx->signals_mr, &unused));
    TRY(allocate(&ctx->published, 48L * ctx->contexts, false));
    if (!(ctx->lanes = calloc(ctx->contexts, sizeof *ctx->lanes))) return SYSTEM;
    for (int index = 0; index < ctx->contexts; index++) {
        struct lanes *it = ctx->lanes + index;
        it->slots = calloc(slots, sizeof *it->slots), it->seen = calloc(ctx->ranks, 4), it->staging = calloc(slots, 8);
        if (!it->slots || !it->seen || !it->staging) return SYSTEM;
        TRY(reg(ctx, it->staging, 8 * slots, HOST, 0, &it->mr, &unused));
        TRY(allocate(&it->rings, 8 * WORDS * slots, true));
        TRY(allocate(&it->produced, 4L * ctx->ranks, false));
        TRY(allocate(&it->consumed, 4L * ctx->ranks, true));
        struct { int ranks, size; char *arrays[5]; } context = {ctx->ranks, ctx->size, {
            it->rings.start, it->produced.start, it->consumed.start,
            ctx->counters.start + 8L * ctx->counters_each * index, ctx->signals.start + 8L * ctx->signals_each * index}};
        TRY(HIP(hipMemcpy(ctx->published.start + 48 * index, &context, 48L, 1)));
    }
    return 0;
}

/* `config` is the numbers of signals, counters and contexts, and in v13 two more. */
static int create(struct ginProxyCtx *on, int *config, void **out, void **handle) {
    struct ginProxyCtx *ctx = malloc(sizeof *ctx);
    if (!ctx) return SYSTEM;
    *ctx = (struct ginProxyCtx){on->ranks, config[2], config[0], config[1], on->collComm, .props = on->props};
    int status = fill(ctx, config);
#ifndef LEAKS
    if (status) destroy(ctx);
#endif
    if (status) return status;
    ctx->handle = (typeof(ctx->handle)){2, 100, ctx->published.start, 0, 1};
    *out = ctx, *handle = &ctx->handle;
    return 0;
}

#if GIN == 13
#define CALL(name, ...) plugin->name(ctx->inner, context, __VA_ARGS__, &slot->request)
#elif GIN == 12
#define CALL(name, ...) plugin->name(ctx->collComm, __VA_ARGS__, context, &slot->request)
#else
#define CALL(name, ...) plugin->name(ctx->collComm, __VA_ARGS__, &slot->request)
#endif
#define BITS(word, first, count) (w[word] >> (first) & ((1UL << (count)) - 1))

static int submit(struct ginProxyCtx *ctx, int context, int peer, size_t index, const u64 *w) {
    struct lanes *it = ctx->lanes + context;
    struct slot *slot = it->slots + index;
    int mask = GIN == 13 ? BITS(7, 8, 16) : BITS(0, 1, 6), op = mask >> 3 & 3;
    u64 size = w[0] >> 7, from = w[1] >> 1, source = w[2] >> 1, to = w[3] >> 1, window = w[4] >> 1;
    u64 signal = BITS(5, 24, GIN == 11 ? 16 : 24), value = BITS(5, GIN == 11 ? 40 : 48, 16) | BITS(6, 8, 48) << 16;
    *slot = (struct slot){0, 0, mask, GIN == 11 ? BITS(5, 8, 16) : BITS(5, 1, 23)};
    if (op == 3) return INTERNAL;
    if (mask & COUNTER && slot->counter >= ctx->counters_each) return INVALID_ARGUMENT;
    if (mask & VA) return CALL(put_signal, 0L, 0L, 0L, 0L, 0L, peer, from, source, value, op);
#if GIN == 13
    if (mask & GET) return plugin->get ? CALL(get, from, source, size, to, window, peer) : INVALID_USAGE;
    if (mask & FLUSH) {
        TRY(plugin->flush ? CALL(flush, ctx->signals_mr ?: it->mr, peer) : INVALID_USAGE);
        slot->done = !slot->request;
        return 0;
    }
#endif
    if (!(mask & PUT) || mask & INLINE && size > 8) return INTERNAL;
    if (mask & INLINE) {
        it->staging[index] = BITS(1, 8, 48) | BITS(2, 8, 16) << 48;
        from = 8 * index, source = (u64)it->mr;
    }
    if (!op) return CALL(put, from, source, size, to, window, peer);
    if (signal >= ctx->signals_each) return INVALID_ARGUMENT;
    u64 at = 8 * (signal + context * ctx->signals_each);
    return CALL(put_signal, from, source, size, to, window, peer, at, ctx->signals_mr, value, op);
}

static int tick(struct ginProxyCtx *ctx, int context) {
    struct lanes *it = ctx->lanes + context;
    uint32_t *consumed = (uint32_t *)it->consumed.start;
    for (int peer = 0; peer < ctx->ranks; peer++)
        for (uint32_t next = consumed[peer]; next != it->seen[peer]; next++) {
            struct slot *slot = it->slots + peer * ctx->size + next % ctx->size;
            if (!slot->done) {
                TRY(plugin->test(ctx->collComm, slot->request, &slot->done));
                if (slot->done && slot->mask & COUNTER)
                    ((u64 *)ctx->counters.start)[context * ctx->counters_each + slot->counter]++;
            }
            consumed[peer] += slot->done && next == consumed[peer];
        }
    for (int peer = 0; peer < ctx->ranks; peer++) {
        size_t index = peer * ctx->size + it->seen[peer] % ctx->size;
        u64 words[WORDS], written = 1, *ring = (u64 *)it->rings.start + WORDS * index;
        for (int word = 0; word < WORDS; word++) written &= words[word] = ring[word];
        if (!written) continue;
        memset(ring, 0, sizeof words);
        TRY(submit(ctx, context, peer, index, words));
        it->seen[peer]++;
    }
    return 0;
}

static int progress(struct ginProxyCtx *ctx) {
    for (int context = 0; context < ctx->contexts; context++) {
        int status = tick(ctx, context);
        if (status) return ctx->failed = true, status;
    }
    if (plugin->progress) plugin->progress(ctx->inner ?: ctx->collComm);
    return 0;
}

static int last_error(struct ginProxyCtx *ctx, bool *failed) {
    *failed = ctx->failed;
    return !ctx->failed && ctx->inner && plugin->last_error ? plugin->last_error(ctx->inner, failed) : 0;
}

#if GIN == 13
struct listener { int device; void *inner; };

static int start_listening(void *unused, int device, void *address, struct listener **out) {
    struct listener *made = malloc(sizeof *made);
    if (!made) return SYSTEM;
    int status = plugin->listen(unused, made->device = device, address, &made->inner);
    return status ? free(made), status : (*out = made, 0);
}

static int stop_listening(struct listener *listener) {
    int status = plugin->close_listen(listener->inner);
    return free(listener), status;
}

static int join(void *unused, void **addresses, int ranks, int rank, struct listener *listener, void **out) {
    struct ginProxyCtx *made = calloc(1, sizeof *made);
    if (!made) return SYSTEM;
    int status = plugin->properties(listener->device, &made->props)
        ?: plugin->connect(unused, addresses, made->ranks = ranks, rank, listener->inner, &made->collComm);
    return status ? free(made), status : (*out = made, 0);
}

static int leave(struct ginProxyCtx *on) {
    int status = plugin->close_coll(on->collComm);
    return free(on), status;
}

LOCAL struct plugin ncclGinProxy = {
    .listen = start_listening, .close_listen = stop_listening, .connect = join, .close_coll = leave,
    .create = create, .destroy = destroy, .reg = reg, .dereg = dereg, .progress = progress, .last_error = last_error,
};
#else
/* Not where any release has them. */
struct ncclGinState { char before[24]; struct plugin *ncclGin; };
struct ncclSharedResources { char before[1000]; struct ncclGinState ginState; };
struct ncclComm { char before[40]; struct ncclSharedResources *sharedRes; char between[3000]; int nRanks; };

#if GIN == 12
#define CREATE "iiiiPS1_PP24ncclNetDeviceHandle_v7_t"
#define CONTEXTS int contexts,
#else
#define CREATE "iiiPS1_PP24ncclNetDeviceHandle_v7_t"
#define CONTEXTS
static const int contexts = 1;
#endif
#define NAMED(name) __asm__("_Z" name "P13ncclGin_v" NUMBER(GIN) "_tPv")

LOCAL int on_create() __asm__("_Z25ncclGinProxyCreateContextP8ncclCommPv" CREATE);
LOCAL int on_destroy() NAMED("26ncclGinProxyDestroyContext"), on_reg() NAMED("20ncclGinProxyRegister"),
    on_dereg() NAMED("22ncclGinProxyDeregister"), on_progress() NAMED("20ncclGinProxyProgress");
#ifndef INCOMPLETE
LOCAL int on_query() NAMED("26ncclGinProxyQueryLastError");
#endif

int on_create(struct ncclComm *comm, void *coll, int device, int signals, int counters, CONTEXTS void **out, void **handle) {
    struct ginProxyCtx on = {comm->nRanks, .collComm = coll};
    plugin = comm->sharedRes->ginState.ncclGin;
    TRY(plugin->properties(device, &on.props));
    return create(&on, (int[]){signals, counters, contexts}, out, handle);
}
int on_destroy(void *gin, void *ctx) { return plugin = gin, destroy(ctx); }
int on_reg(void *gin, void *ctx, void *data, size_t size, int type, int flags, void **mr, void **handle) {
    return plugin = gin, reg(ctx, data, size, type, flags, mr, handle);
}
int on_dereg(void *gin, void *ctx, void *mr) { return plugin = gin, dereg(ctx, mr); }
int on_progress(void *gin, void *ctx) { return plugin = gin, progress(ctx); }
int on_query(void *gin, void *ctx, bool *failed) { return plugin = gin, last_error(ctx, failed); }
#endif
