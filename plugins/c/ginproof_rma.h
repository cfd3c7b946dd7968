/* SPDX-License-Identifier: Apache-2.0
 *
 * All that an RMA plugin for NCCL or RCCL needs, in one header that includes neither.
 * Define a table under its symbol's name, and build a shared library:
 *
 *     RMA_EXPORT const rma_v15 ncclRmaPlugin_v15 = { .name = "mine", ... };
 *
 * R1 to R35 are the rules in docs/plugin-contract.md. */
#ifndef GINPROOF_RMA_H
#define GINPROOF_RMA_H

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define RMA_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define RMA_EXPORT __attribute__((visibility("default")))
#endif

typedef enum {
  RMA_OK = 0,
  RMA_GPU_ERROR = 1,
  RMA_SYSTEM_ERROR = 2,
  RMA_INTERNAL_ERROR = 3,
  RMA_INVALID_ARGUMENT = 4,
  RMA_INVALID_USAGE = 5,
  RMA_REMOTE_ERROR = 6,
  RMA_IN_PROGRESS = 7, /* No call may return this (R22, R23). */
  RMA_TIMEOUT = 8
} rma_result;

enum { RMA_HANDLE_BYTES = 128, RMA_MAX_REQUESTS = 32, RMA_DEVICE_GIN_PROXY = 2 };
enum { RMA_PTR_HOST = 1, RMA_PTR_DEVICE = 2, RMA_PTR_DMABUF = 4 };
enum { RMA_MR_FORCE_SO = 1, RMA_MR_SIGNAL_NEVER_RESET = 2 };
enum { RMA_SIGNAL_INC = 1, RMA_SIGNAL_ADD = 2 };
enum { RMA_OPT_AGGREGATE = 1 };

/* RCCL's levels are one higher than NCCL's. Define RMA_FOR_RCCL to get them. */
#ifdef RMA_FOR_RCCL
enum { RMA_LOG_WARN = 3, RMA_LOG_INFO = 4, RMA_LOG_TRACE = 6 };
#else
enum { RMA_LOG_WARN = 2, RMA_LOG_INFO = 3, RMA_LOG_TRACE = 5 };
#endif
enum { RMA_SUBSYSTEM_INIT = 0x1, RMA_SUBSYSTEM_NET = 0x10 };

typedef void (*rma_logger)(int level, unsigned long subsystems, const char *file, int line,
                           const char *format, ...);

typedef struct {
  const char *name;    /* Must outlive the call (R3). */
  const char *pciPath; /* Or null. */
  uint64_t guid;
  int ptrSupport; /* A mask of RMA_PTR_*. */
  int regIsGlobal;
  int forceFlush;
  int speed; /* Mbit/s */
  int port;
  float latency;
  int maxComms;
  int maxRecvs; /* A power of two. The host keeps 32 requests in flight for each (R24). */
  int netDeviceType;
  int netDeviceVersion;
  struct {
    int ndevs;
    int devs[8];
  } vProps;
  size_t maxP2pBytes;
  size_t maxCollBytes;
  int maxMultiRequestSize;
  int16_t railId;
  int16_t planeId;
} rma_device_properties;

typedef struct {
  bool flushesAllPutsOnAnySignal; /* R21 */
} rma_coll_properties;

typedef struct {
  int nSignals, nCounters, nContexts, queueDepth, trafficClass;
} rma_config_v13;

typedef struct {
  int nContexts, trafficClass, rankStride;
} rma_config_v14; /* Also for versions 15 and 16. */

typedef struct {
  int nContexts, trafficClass;
  const int *peerArray; /* Sorted. */
  int peerArrayCount;
} rma_config_v17;

/* The parameters that all versions share. A get's source is the peer's. */
#define RMA_CONNECT_ARGS void *ctx, void *handles[], int nranks, int rank, void *listener, void **coll
#define RMA_REGION_ARGS void *coll, void *data, size_t size, int type
#define RMA_TRANSFER_ARGS                                                                 \
  void *rmaCtx, int context, uint64_t srcOff, void *srcMr, size_t size, uint64_t dstOff, \
      void *dstMr, uint32_t rank
#define RMA_SIGNAL_ARGS uint64_t signalOff, void *signalMr, uint64_t value, uint32_t op

/* The runs of slots that all versions share. iflush, rmaProgress and queryLastError may
 * be null, and so may regMrSymDmaBuf unless a device advertises RMA_PTR_DMABUF. */
#define RMA_FIRST_SLOTS                                               \
  const char *name;                                                   \
  rma_result (*init)(void **ctx, uint64_t commId, rma_logger logger); \
  rma_result (*devices)(int *count)
#define RMA_DEVICE_SLOTS                                                   \
  rma_result (*getProperties)(int dev, rma_device_properties *properties); \
  rma_result (*listen)(void *ctx, int dev, void *handle, void **listener)
#define RMA_REGISTER_SLOTS /* From version 14. */                        \
  rma_result (*regMrSym)(RMA_REGION_ARGS, uint64_t mrFlags, void **mr); \
  rma_result (*regMrSymDmaBuf)(RMA_REGION_ARGS, uint64_t offset, int fd, uint64_t mrFlags, void **mr)
#define RMA_CLOSE_SLOTS                           \
  rma_result (*deregMrSym)(void *coll, void *mr); \
  rma_result (*destroyContext)(void *rmaCtx);     \
  rma_result (*closeColl)(void *coll);            \
  rma_result (*closeListen)(void *listener)
#define RMA_DATA_SLOTS /* From version 15. */                                                   \
  rma_result (*iput)(RMA_TRANSFER_ARGS, uint32_t optFlags, void **request);                     \
  rma_result (*iputSignal)(RMA_TRANSFER_ARGS, RMA_SIGNAL_ARGS, bool strong, uint32_t optFlags, \
                           void **request);                                                     \
  rma_result (*iget)(RMA_TRANSFER_ARGS, uint32_t optFlags, void **request)
#define RMA_LAST_SLOTS                                                                       \
  rma_result (*iflush)(void *rmaCtx, int context, void *mr, uint32_t rank, void **request); \
  rma_result (*test)(void *coll, void *request, int *done);                                  \
  rma_result (*rmaProgress)(void *rmaCtx);                                                   \
  rma_result (*queryLastError)(void *rmaCtx, bool *hasError);                                \
  rma_result (*finalize)(void *ctx)

/* Shared with GIN plugins, whose outputs the host ignores. Every signal is strong. */
typedef struct {
  RMA_FIRST_SLOTS;
  RMA_DEVICE_SLOTS;
  rma_result (*connect)(RMA_CONNECT_ARGS);
  rma_result (*createContext)(void *coll, rma_config_v13 *config, void **rmaCtx, void **devHandle);
  rma_result (*regMrSym)(RMA_REGION_ARGS, uint64_t mrFlags, void **mr, void **ginHandle);
  rma_result (*regMrSymDmaBuf)(RMA_REGION_ARGS, uint64_t offset, int fd, uint64_t mrFlags,
                               void **mr, void **ginHandle);
  RMA_CLOSE_SLOTS;
  rma_result (*iput)(RMA_TRANSFER_ARGS, void **request);
  rma_result (*iputSignal)(RMA_TRANSFER_ARGS, RMA_SIGNAL_ARGS, void **request);
  rma_result (*iget)(RMA_TRANSFER_ARGS, void **request);
  RMA_LAST_SLOTS;
} rma_v13;

/* Adds the rank stride and weak signals. */
typedef struct {
  RMA_FIRST_SLOTS;
  RMA_DEVICE_SLOTS;
  rma_result (*connect)(RMA_CONNECT_ARGS);
  rma_result (*createContext)(void *coll, rma_config_v14 *config, void **rmaCtx);
  RMA_REGISTER_SLOTS;
  RMA_CLOSE_SLOTS;
  rma_result (*iput)(RMA_TRANSFER_ARGS, void **request);
  rma_result (*iputSignal)(RMA_TRANSFER_ARGS, RMA_SIGNAL_ARGS, bool strong, void **request);
  rma_result (*iget)(RMA_TRANSFER_ARGS, void **request);
  RMA_LAST_SLOTS;
} rma_v14;

/* Adds the aggregation hint. */
typedef struct {
  RMA_FIRST_SLOTS;
  RMA_DEVICE_SLOTS;
  rma_result (*connect)(RMA_CONNECT_ARGS);
  rma_result (*createContext)(void *coll, rma_config_v14 *config, void **rmaCtx);
  RMA_REGISTER_SLOTS;
  RMA_CLOSE_SLOTS;
  RMA_DATA_SLOTS;
  RMA_LAST_SLOTS;
} rma_v15;

/* Adds getRmaProperties. */
typedef struct {
  RMA_FIRST_SLOTS;
  rma_result (*getRmaProperties)(void *coll, rma_coll_properties *properties);
  RMA_DEVICE_SLOTS;
  rma_result (*connect)(RMA_CONNECT_ARGS);
  rma_result (*createContext)(void *coll, rma_config_v14 *config, void **rmaCtx);
  RMA_REGISTER_SLOTS;
  RMA_CLOSE_SLOTS;
  RMA_DATA_SLOTS;
  RMA_LAST_SLOTS;
} rma_v16;

/* Adds the abort flag, which may be null, and lists the peers in place of a stride. */
typedef struct {
  RMA_FIRST_SLOTS;
  rma_result (*getRmaProperties)(void *coll, rma_coll_properties *properties);
  RMA_DEVICE_SLOTS;
  rma_result (*connect)(RMA_CONNECT_ARGS, volatile uint32_t *abortFlag);
  rma_result (*createContext)(void *coll, rma_config_v17 *config, void **rmaCtx);
  RMA_REGISTER_SLOTS;
  RMA_CLOSE_SLOTS;
  RMA_DATA_SLOTS;
  RMA_LAST_SLOTS;
} rma_v17;

#undef RMA_FIRST_SLOTS
#undef RMA_DEVICE_SLOTS
#undef RMA_REGISTER_SLOTS
#undef RMA_CLOSE_SLOTS
#undef RMA_DATA_SLOTS
#undef RMA_LAST_SLOTS

static_assert(sizeof(rma_result) == 4, "do not build with -fshort-enums");
static_assert(sizeof(rma_device_properties) == 128, "NCCL's layout");
static_assert(sizeof(rma_v13) == 168 && sizeof(rma_v14) == 168 && sizeof(rma_v15) == 168, "NCCL's layout");
static_assert(sizeof(rma_v16) == 176 && sizeof(rma_v17) == 176, "NCCL's layout");

#endif
