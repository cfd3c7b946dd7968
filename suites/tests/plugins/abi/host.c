/* A host: loads the plugin in argv[1], puts once through each table, and prints its logs. */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>

#include "ginproof_rma.h"

static void logger(int level, unsigned long subsystems, const char *file, int line, const char *format, ...) {
  va_list values;
  va_start(values, format);
  printf("%d %#lx ", level, subsystems), vprintf(format, values), puts("");
  va_end(values);
}

#define USE(version, ...)                                                                      \
  do {                                                                                         \
    const rma_v##version *table = dlsym(library, "ncclRmaPlugin_v" #version);                  \
    rma_device_properties it;                                                                  \
    void *ctx, *request;                                                                       \
    int done = 0;                                                                              \
    if (table->init(&ctx, 1, logger) || table->getProperties(0, &it) ||                        \
        table->iput(&ctx, 0, 0, &ctx, 8, 0, &ctx, 1, __VA_ARGS__) || table->test(&ctx, request, &done)) \
      return 1;                                                                                \
    printf("%s v%d: %s, type %d, pointers %d, maxRecvs %d, %d virtual, done %d\n", table->name, version, \
           it.name, it.netDeviceType, it.ptrSupport, it.maxRecvs, it.vProps.ndevs, done);      \
    table->finalize(ctx);                                                                      \
  } while (0)

int main(int argc, char **argv) {
  void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  USE(14, &request);
  USE(15, RMA_OPT_AGGREGATE, &request);
  USE(16, 0, &request);
  USE(17, RMA_OPT_AGGREGATE, &request);
  return 0;
}
