/* A plugin of any VERSION that logs each call with its arguments. Its handles are numbers. */
#include <string.h>

#include "ginproof_rma.h"

#if VERSION >= 14
#define FROM_14(...) __VA_ARGS__
#define ONLY_13(...)
#else
#define FROM_14(...)
#define ONLY_13(...) __VA_ARGS__
#endif
#if VERSION >= 15
#define FROM_15(...) __VA_ARGS__
#else
#define FROM_15(...)
#endif
#if VERSION >= 17
#define FROM_17(...) __VA_ARGS__
#else
#define FROM_17(...)
#endif
#ifndef DEVICE_TYPE
#define DEVICE_TYPE RMA_DEVICE_GIN_PROXY
#endif
#ifndef DEVICES
#define DEVICES 2
#endif

static rma_logger logger;

#define SAY(...) (logger(RMA_LOG_INFO, RMA_SUBSYSTEM_NET, __FILE__, __LINE__, __VA_ARGS__), RMA_OK)
#define TRANSFER "%p %d, %lu %p, %zu, %lu %p, rank %u"
#define TRANSFER_VALUES rmaCtx, context, srcOff, srcMr, size, dstOff, dstMr, rank

static rma_result init(void **ctx, uint64_t commId, rma_logger hosts) {
  logger = hosts, *ctx = (void *)0xc0;
  for (int level = 1; level <= 6 && commId == 0; level++) logger(level, 0, "", 0, "level %d", level);
  return SAY("init %lu", commId);
}
static rma_result devices(int *count) { return *count = DEVICES, RMA_OK; }
static rma_result properties(int dev, rma_device_properties *it) {
  *it = (rma_device_properties){.name = "nic", .pciPath = "/pci", .guid = 11, .ptrSupport = 5, .speed = 12,
                                .port = 13 + dev, .maxRecvs = 16, .netDeviceType = DEVICE_TYPE};
  return RMA_OK;
}
static rma_result start(void *ctx, int dev, void *handle, void **listener) {
  memset(handle, 'h', RMA_HANDLE_BYTES), *listener = (void *)0x11;
  return SAY("listen %p %d", ctx, dev);
}
static rma_result join(RMA_CONNECT_ARGS FROM_17(, volatile uint32_t *abort)) {
  char first = *(char *)handles[0], last = ((char *)handles[nranks - 1])[127];
  *coll = (void *)0xcc;
  return SAY("connect %p %c..%c, rank %d of %d, %p" FROM_17(", abort %d"), ctx, first, last, rank, nranks,
             listener FROM_17(, abort != NULL));
}
#if VERSION == 13
static rma_result create(void *coll, rma_config_v13 *it, void **rmaCtx, void **devHandle) {
  *rmaCtx = (void *)0x5e, *devHandle = NULL;
  return SAY("createContext %p %d %d, %d %d %d", coll, it->nContexts, it->trafficClass, it->nSignals,
             it->nCounters, it->queueDepth);
}
#elif VERSION < 17
static rma_result create(void *coll, rma_config_v14 *it, void **rmaCtx) {
  *rmaCtx = (void *)0x5e;
  return SAY("createContext %p %d %d, stride %d", coll, it->nContexts, it->trafficClass, it->rankStride);
}
#else
static rma_result create(void *coll, rma_config_v17 *it, void **rmaCtx) {
  *rmaCtx = (void *)0x5e;
  return SAY("createContext %p %d %d, %d peers %d %d", coll, it->nContexts, it->trafficClass,
             it->peerArrayCount, it->peerArray[0], it->peerArray[1]);
}
#endif
static rma_result reg(RMA_REGION_ARGS, uint64_t flags, void **mr ONLY_13(, void **gin)) {
  *mr = (void *)0xa1 ONLY_13(, *gin = NULL);
  return SAY("regMrSym %p %p %zu, type %d, flags %lu", coll, data, size, type, flags);
}
static rma_result reg_dmabuf(RMA_REGION_ARGS, uint64_t offset, int fd, uint64_t flags, void **mr ONLY_13(, void **gin)) {
  *mr = (void *)0xa2 ONLY_13(, *gin = NULL);
  return SAY("regMrSymDmaBuf %p %p %zu, type %d, fd %d+%lu, flags %lu", coll, data, size, type, fd, offset, flags);
}
static rma_result put(RMA_TRANSFER_ARGS, FROM_15(uint32_t opt, ) void **request) {
  *request = (void *)1;
  return SAY("iput " TRANSFER FROM_15(", opt %u"), TRANSFER_VALUES FROM_15(, opt));
}
static rma_result put_signal(RMA_TRANSFER_ARGS, RMA_SIGNAL_ARGS, FROM_14(bool strong, ) FROM_15(uint32_t opt, ) void **request) {
  *request = (void *)2;
  return SAY("iputSignal " TRANSFER ", %lu %p, %#lx op %u" FROM_14(", strong %d") FROM_15(", opt %u"),
             TRANSFER_VALUES, signalOff, signalMr, value, op FROM_14(, strong) FROM_15(, opt));
}
static rma_result get(RMA_TRANSFER_ARGS, FROM_15(uint32_t opt, ) void **request) {
  *request = (void *)3;
  return SAY("iget " TRANSFER FROM_15(", opt %u"), TRANSFER_VALUES FROM_15(, opt));
}
static rma_result flush(void *rmaCtx, int context, void *mr, uint32_t rank, void **request) {
  *request = NULL;
  return SAY("iflush %p %d, %p, rank %u", rmaCtx, context, mr, rank);
}
static rma_result test(void *coll, void *request, int *done) {
  *done = request != (void *)2;
  return SAY("test %p %p", coll, request);
}
static rma_result last_error(void *rmaCtx, bool *failed) { return *failed = true, SAY("queryLastError %p", rmaCtx); }
static rma_result progress(void *rmaCtx) { return SAY("rmaProgress %p", rmaCtx); }
static rma_result dereg(void *coll, void *mr) { return SAY("deregMrSym %p %p", coll, mr); }
static rma_result destroy(void *rmaCtx) { return SAY("destroyContext %p", rmaCtx); }
static rma_result close_coll(void *coll) { return SAY("closeColl %p", coll); }
static rma_result close_listen(void *listener) { return SAY("closeListen %p", listener); }
static rma_result finalize(void *ctx) { return SAY("finalize %p", ctx); }
#if VERSION >= 16
static rma_result claim(void *coll, rma_coll_properties *it) { return it->flushesAllPutsOnAnySignal = true, RMA_OK; }
#endif

#define GLUE(a, b) a##b
#define NUMBERED(a, b) GLUE(a, b)
#ifndef PREFIX
#define PREFIX ncclRmaPlugin_v
#endif

RMA_EXPORT const NUMBERED(rma_v, VERSION) NUMBERED(PREFIX, VERSION) = {
    .name = "Recorder", .init = init, .devices = devices, .getProperties = properties, .listen = start,
    .connect = join, .createContext = create, .regMrSym = reg, .regMrSymDmaBuf = reg_dmabuf,
    .deregMrSym = dereg, .destroyContext = destroy, .closeColl = close_coll, .closeListen = close_listen,
    .iput = put, .iputSignal = put_signal, .iget = get, .iflush = flush, .test = test,
    .rmaProgress = progress, .queryLastError = last_error, .finalize = finalize,
#if VERSION >= 16
    .getRmaProperties = claim,
#endif
};

#ifdef NET_RESULT
static rma_result net_init(void **ctx, uint64_t commId, int *trafficClass, rma_logger hosts, void *profiler) {
  hosts(RMA_LOG_INFO, 0, "", 0, "NET init %lu, traffic class %d", commId, *trafficClass);
  /* A network plugin calls the profiler without looking, so the host must give one that succeeds. */
  int (*report)(void **, int, void *, int64_t, void *) = (int (*)(void **, int, void *, int64_t, void *))profiler;
  if (report(ctx, 0, 0, 0, 0)) return 3;
  return *ctx = (void *)0x4e, NET_RESULT;
}
RMA_EXPORT const void *const ncclNetPlugin_v11[] = {"Net", net_init, devices};
#endif
