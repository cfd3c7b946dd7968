/* Faulty and correct HIP programs, each with the verdict that torture owes it. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { TO_DEVICE = 1, TO_HOST = 2, ON_DEVICE = 3, BY_ADDRESS = 4, NON_BLOCKING = 1, NO_MEMORY = 2, NO_DEVICE = 100 };
typedef struct { int type, id; } Location;
typedef struct { int type, handle_type; Location location; void *win32; int flags; } Properties;
typedef struct { Location location; int flags; } Access;

int hipSetDevice(int), hipDeviceSynchronize(void), hipDeviceGetAttribute(int *, int, int);
int hipMalloc(void **, size_t), hipFree(void *), hipFreeAsync(void *, void *);
int hipHostMalloc(void **, size_t, unsigned), hipHostFree(void *);
int hipHostRegister(void *, size_t, unsigned), hipHostUnregister(void *);
int hipMemset(void *, int, size_t), hipMemsetAsync(void *, int, size_t, void *);
int hipMemcpy(void *, const void *, size_t, int), hipMemcpyAsync(void *, const void *, size_t, int, void *);
int hipStreamCreateWithFlags(void **, unsigned), hipStreamSynchronize(void *), hipStreamDestroy(void *);
int hipEventCreate(void **), hipEventRecord(void *, void *), hipEventSynchronize(void *), hipEventDestroy(void *);
int hipStreamWaitEvent(void *, void *, unsigned), hipLaunchHostFunc(void *, void (*)(void *), void *);
int hipMemCreate(void **, size_t, Properties *, unsigned long long), hipMemRelease(void *);
int hipMemAddressReserve(void **, size_t, size_t, void *, unsigned long long), hipMemAddressFree(void *, size_t);
int hipMemMap(void *, size_t, size_t, void *, unsigned long long), hipMemUnmap(void *, size_t);
int hipMemSetAccess(void *, size_t, Access *, size_t);

static struct { int (*release)(void *); void *handle; } owned[16];
static int count;

static void *own(int (*release)(void *), void *handle) {
  owned[count].release = release;
  return owned[count++].handle = handle;
}

/* Releases all that is owned, newest first, and exits. */
static void finish(int status) {
  if (count) hipDeviceSynchronize();
  while (count--) owned[count].release(owned[count].handle);
  exit(status);
}

#define OK(call) do { if (call) finish(1); } while (0)

static char *device(void) { void *p; OK(hipMalloc(&p, 64)); return own(hipFree, p); }
static char *pinned(void) { void *p; OK(hipHostMalloc(&p, 64, 0)); return own(hipHostFree, p); }
static void *stream(unsigned flags) { void *s; OK(hipStreamCreateWithFlags(&s, flags)); return own(hipStreamDestroy, s); }
static void *event(void) { void *e; OK(hipEventCreate(&e)); return own(hipEventDestroy, e); }

/* CASE(name, the finding that torture must report or `none`, the value of --hip). verdicts.rs reads these lines. */
#define CASE(name, finding, settings)                                                               \
  static void name(void);                                                                           \
  __attribute__((constructor)) static void choose_##name(int argc, char **argv) {                   \
    if (argc > 1 && !strcmp(argv[1], #name)) chosen = name;                                         \
  }                                                                                                 \
  static void name(void)

static void (*chosen)(void);
int main(void) { chosen(); finish(0); }

CASE(event_never_destroyed, leak, devices=1) {
  void *e;
  OK(hipEventCreate(&e));
  OK(hipEventRecord(e, 0));
  OK(hipEventSynchronize(e));
}

CASE(registration_never_ended, leak, devices=1) {
  static char buffer[8192];
  OK(hipHostRegister(buffer, sizeof buffer, 0));
}

CASE(leak_only_when_out_of_memory, leak, devices=1) {
  void *first, *second;
  OK(hipMalloc(&first, 64));
  int error = hipMalloc(&second, 64);
  if (error == NO_MEMORY) finish(2);
  own(hipFree, first);
  OK(error);
  own(hipFree, second);
}

/* hipMemset returns before it is done, and a non-blocking stream doesn't wait for it. */
CASE(memset_then_another_stream, race, devices=1) {
  char *d = device(), *h = pinned();
  void *s = stream(NON_BLOCKING);
  OK(hipMemset(d, 7, 64));
  OK(hipMemcpyAsync(h, d, 64, TO_HOST, s));
  OK(hipStreamSynchronize(s));
}

/* Blocking streams are ordered against the null stream, and not against each other. */
CASE(waits_for_the_wrong_stream, race, devices=1) {
  char *d = device(), *h = pinned();
  void *a = stream(0), *b = stream(0);
  OK(hipMemsetAsync(d, 7, 64, a));
  OK(hipStreamSynchronize(b));
  OK(hipMemcpyAsync(h, d, 64, TO_HOST, b));
  OK(hipDeviceSynchronize());
}

CASE(copy_past_the_block, misuse, devices=1) {
  char bytes[128] = {0};
  hipMemcpy(device(), bytes, sizeof bytes, TO_DEVICE);
}

static int unreserve(void *at) { return hipMemAddressFree(at, 1 << 21); }
static int unmap(void *at) { return hipMemUnmap(at, 1 << 21); }

CASE(peer_grant_forgotten, misuse, devices=2) {
  void *handle, *at;
  OK(hipMemCreate(&handle, 1 << 21, &(Properties){.type = 1, .location = {1, 0}}, 0));
  own(hipMemRelease, handle);
  OK(hipMemAddressReserve(&at, 1 << 21, 0, 0, 0));
  own(unreserve, at);
  OK(hipMemMap(at, 1 << 21, 0, handle, 0));
  own(unmap, at);
  OK(hipMemSetAccess(at, 1 << 21, &(Access){{1, 0}, 3}, 1));
  OK(hipSetDevice(1));
  hipMemset(at, 0, 64);
}

CASE(an_event_orders_two_streams, none, devices=1) {
  char *d = device(), *h = pinned();
  void *a = stream(NON_BLOCKING), *b = stream(NON_BLOCKING), *filled = event();
  OK(hipMemsetAsync(d, 7, 64, a));
  OK(hipEventRecord(filled, a));
  OK(hipStreamWaitEvent(b, filled, 0));
  OK(hipMemcpyAsync(h, d, 64, TO_HOST, b));
  OK(hipStreamSynchronize(b));
  OK(h[0] != 7);
}

static void *work(void *ordinal) {
  void *p;
  if (hipSetDevice((long)ordinal) || hipMalloc(&p, 1 << 20)) return "failed";
  int error = hipMemset(p, 0, 1 << 20);
  return hipFree(p) || error ? "failed" : NULL;
}

CASE(a_thread_for_each_device, none, devices=4) {
  pthread_t threads[4];
  void *result, *failed = NULL;
  for (long i = 0; i < 4; i++) pthread_create(&threads[i], NULL, work, (void *)i);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], &result), failed = result ? result : failed;
  OK(failed);
}

/* A failed hipHostMalloc stores null. */
CASE(grows_a_pinned_block, none, devices=1) {
  void *p;
  OK(hipHostMalloc(&p, 64, 0));
  OK(hipHostFree(p));
  int error = hipHostMalloc(&p, 128, 0);
  OK(hipHostFree(p) || error);
}

CASE(frees_null_on_a_stream, none, version=7.2) { OK(hipFreeAsync(NULL, 0)); }

/* A copy from host to host is done when the call returns. */
CASE(copies_pinned_to_pinned, none, devices=1) {
  char *from = memset(pinned(), 7, 64), *to = pinned();
  OK(hipMemcpyAsync(to, from, 64, BY_ADDRESS, stream(0)));
  OK(to[0] != 7);
}

/* hipDeviceAttributeDirectManagedMemAccessFromHost, which RCCL's pinned allocator asks for. */
CASE(asks_for_an_attribute, none, devices=1) {
  int value;
  OK(hipDeviceGetAttribute(&value, 13, 0));
}

CASE(probes_a_machine_with_no_gpu, none, devices=0) { OK(hipFree(NULL) != NO_DEVICE); }
