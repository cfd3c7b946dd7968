/* Prints what a C compiler makes of a release's headers, as lines of NAME and a number. */
#include <assert.h>
#include <stdalign.h>
#include <stdbool.h>
#include <stdio.h>

#include <nccl_device/gin/proxy/gin_proxy_device_host_common.h>
#include <nccl_device/net_device.h>

#define SHOW(name, value) printf("%s %llu\n", name, (unsigned long long)(value))
#define CONSTANT(name) SHOW(#name, name)
#define OFFSET(type, field) SHOW(#field, offsetof(type, field))
/* The bit of the descriptor that a field starts at, and how many it has. */
#define FIELD(word, member, field) do { \
    ncclGinProxyQword_t q = {0}; \
    q.member.field -= 1; \
    SHOW(#field ".first", 64 * ncclGinProxyGfd##word + __builtin_ctzll(q.raw)); \
    SHOW(#field ".bits", __builtin_popcountll(q.raw)); \
  } while (0)

int main(void) {
  FIELD(Header, header, flag);
  FIELD(Header, header, version);
  FIELD(Header, header, size);
  FIELD(SrcOff, srcOff, srcOff);
  FIELD(SrcHandle, srcHandle, srcHandle);
  FIELD(VASignalOff, vaSignalOff, vaSignalOff);
  FIELD(VASignalHandle, vaSignalHandle, vaSignalHandle);
  FIELD(InlineLow, inlineLow, inlineValLow);
  FIELD(InlineLow, inlineLow, inlineValLow2);
  FIELD(InlineHigh, inlineHigh, inlineValHigh);
  FIELD(DstOff, dstOff, dstOff);
  FIELD(DstHandle, dstHandle, dstHandle);
  FIELD(Completion, completion, counterId);
  FIELD(Completion, completion, signalId);
  FIELD(Completion, completion, signalValLow);
  FIELD(SignalVal, signalVal, isStrongSignal);
  FIELD(SignalVal, signalVal, signalValLow2);
  FIELD(SignalVal, signalVal, signalValHigh);
  FIELD(HeaderExt, headerExt, op);

  CONSTANT(ncclGinProxyOpPut);
  CONSTANT(ncclGinProxyOpWithInline);
  CONSTANT(ncclGinProxyOpWithCounter);
  CONSTANT(ncclGinProxyOpWithSignalInc);
  CONSTANT(ncclGinProxyOpWithSignalAdd);
  CONSTANT(ncclGinProxyOpVASignal);
  CONSTANT(ncclGinProxyOpGet);
  CONSTANT(ncclGinProxyOpFlush);
  CONSTANT(NCCL_GIN_PROXY_GFD_VERSION);
  CONSTANT(NCCL_GIN_PROXY_VERSION);
  CONSTANT(NCCL_NET_DEVICE_GIN_PROXY);
  SHOW("slot", sizeof(ncclGinProxyGfd_t));
#ifdef NCCL_GIN_PROXY_GFD_SHORT_VERSION
  SHOW("written", sizeof(ncclGinProxyGfdShort_t));
#else
  SHOW("written", sizeof(ncclGinProxyGfd_t));
#endif

  SHOW("context", sizeof(ncclGinProxyGpuCtx_t));
  OFFSET(ncclGinProxyGpuCtx_t, nranks);
  OFFSET(ncclGinProxyGpuCtx_t, queueSize);
  OFFSET(ncclGinProxyGpuCtx_t, queues);
  OFFSET(ncclGinProxyGpuCtx_t, pis);
  OFFSET(ncclGinProxyGpuCtx_t, cis);
  OFFSET(ncclGinProxyGpuCtx_t, counters);
  OFFSET(ncclGinProxyGpuCtx_t, signals);
  OFFSET(ncclGinProxyGpuCtx_t, signalOffsets);
  OFFSET(ncclGinProxyGpuCtx_t, lastIssuedGet);
  OFFSET(ncclGinProxyGpuCtx_t, lastVisibleGet);
#if LAYOUT >= 3
  OFFSET(ncclGinProxyGpuCtx_t, flushesAllPutsOnAnySignal);
#endif

  SHOW("deviceHandle", sizeof(ncclNetDeviceHandle_t));
  OFFSET(ncclNetDeviceHandle_t, netDeviceVersion);
  OFFSET(ncclNetDeviceHandle_t, handle);
  OFFSET(ncclNetDeviceHandle_t, size);
  OFFSET(ncclNetDeviceHandle_t, needsProxyProgress);
}
