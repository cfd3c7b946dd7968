/* An RMA plugin that does nothing, so that a benchmark times the proxy alone.
 * A request is done `null_plugin_delay` ticks after the one that made it. */
#include "ginproof_rma.h"

RMA_EXPORT uint64_t null_plugin_delay = 1;
static uint64_t tick = 1;
static char handle;

static rma_result give(void **out) { return *out = &handle, RMA_OK; }
static rma_result request_due(void **out) { return *out = (void *)(tick + null_plugin_delay), RMA_OK; }

static rma_result init(void **ctx, uint64_t id, rma_logger log) { return give(ctx); }
static rma_result devices(int *count) { return *count = 1, RMA_OK; }
static rma_result coll_properties(void *coll, rma_coll_properties *out) {
  return *out = (rma_coll_properties){0}, RMA_OK;
}
static rma_result properties(int dev, rma_device_properties *out) {
  *out = (rma_device_properties){.name = "null", .ptrSupport = RMA_PTR_HOST | RMA_PTR_DEVICE,
                                 .maxRecvs = 1, .netDeviceType = RMA_DEVICE_GIN_PROXY};
  return RMA_OK;
}
static rma_result listen_on(void *ctx, int dev, void *address, void **listener) { return give(listener); }
static rma_result connect_to(RMA_CONNECT_ARGS, volatile uint32_t *abort) { return give(coll); }
static rma_result create(void *coll, rma_config_v17 *config, void **rmaCtx) { return give(rmaCtx); }
static rma_result reg(RMA_REGION_ARGS, uint64_t flags, void **mr) { return give(mr); }
static rma_result dereg(void *coll, void *mr) { return RMA_OK; }
static rma_result release(void *object) { return RMA_OK; }

static rma_result transfer(RMA_TRANSFER_ARGS, uint32_t options, void **request) {
  return request_due(request);
}
static rma_result put_signal(RMA_TRANSFER_ARGS, RMA_SIGNAL_ARGS, bool strong, uint32_t options,
                             void **request) {
  return request_due(request);
}
static rma_result test(void *coll, void *request, int *done) {
  return *done = tick >= (uint64_t)request, RMA_OK;
}
static rma_result progress(void *rmaCtx) { return tick++, RMA_OK; }

RMA_EXPORT const rma_v17 ncclRmaPlugin_v17 = {
    .name = "null",
    .init = init,
    .devices = devices,
    .getRmaProperties = coll_properties,
    .getProperties = properties,
    .listen = listen_on,
    .connect = connect_to,
    .createContext = create,
    .regMrSym = reg,
    .deregMrSym = dereg,
    .destroyContext = release,
    .closeColl = release,
    .closeListen = release,
    .iput = transfer,
    .iputSignal = put_signal,
    .iget = transfer,
    .test = test,
    .rmaProgress = progress,
    .finalize = release,
};
