/* SPDX-License-Identifier: Apache-2.0
 *
 * A whole RMA plugin to start from. It moves host memory between the ranks of one machine,
 * over Unix sockets, and keeps the rules in docs/plugin-contract.md.
 *
 *     cc -shared -fPIC -O2 -pthread -o libnccl-rma-starter.so starter.c
 *     ginproof check --plugin ./libnccl-rma-starter.so
 *
 * A rank sends each peer its messages in order, and the peer carries them out and answers
 * them in order. That makes every signal strong, and the contexts need no state. */
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "ginproof_rma.h"

static _Atomic rma_logger logger;

#define WARN(...) logger(RMA_LOG_WARN, RMA_SUBSYSTEM_NET, __FILE__, __LINE__, "RMA/Starter: " __VA_ARGS__)

enum { PIECE = 32768 };

struct window {
  struct window *next;
  uint64_t id; /* The same on every rank, since all register in the same order (R7). */
  char *base;
  size_t size;
};

/* One piece of a put or a get. The answer is the same message, sent back. */
struct header {
  uint64_t is_get, window, offset, size;
  uint64_t signal_window, signal_offset, signal_amount; /* Window 0 means no signal. */
};

struct message {
  struct header header;
  char bytes[PIECE];
};

struct request {
  struct request *next;
  struct peer *peer;
  struct header whole;
  char *local;
  size_t sent, answered;
  bool done;
};

struct peer {
  int out, in; /* For our messages and their answers, and for the peer's. */
  bool failed;
  struct request *oldest, *unsent, *newest;
  enum { EMPTY, RECEIVED, ANSWERED } inbox_state;
  struct message inbox;
};

struct coll {
  pthread_mutex_t lock; /* Registration may overlap progress (R29). */
  struct window *windows;
  uint64_t registered;
  bool lost_work;
  struct message scratch;
  int nranks;
  struct peer peers[];
};

struct handle {
  socklen_t length;
  struct sockaddr_un address;
};
static_assert(sizeof(struct handle) <= RMA_HANDLE_BYTES, "R4");

/* ---- Set-up ---- */

static rma_result init(void **ctx, uint64_t commId, rma_logger hosts) {
  logger = hosts;
  *ctx = NULL; /* connect could not rely on it anyway (R31). */
  return RMA_OK;
}

static rma_result finalize(void *ctx) { return RMA_OK; }

static rma_result devices(int *count) {
  *count = 1;
  return RMA_OK;
}

static rma_result get_properties(int dev, rma_device_properties *properties) {
  if (dev != 0) return RMA_INVALID_ARGUMENT;
  *properties = (rma_device_properties){
      .name = "starter", .ptrSupport = RMA_PTR_HOST, .speed = 10000, .maxComms = INT_MAX,
      .maxRecvs = 1, .netDeviceType = RMA_DEVICE_GIN_PROXY, .vProps.ndevs = 1,
      .maxP2pBytes = 1 << 30, .maxCollBytes = 1 << 30, .railId = -1, .planeId = -1};
  return RMA_OK;
}

static rma_result system_error(const char *action) {
  WARN("could not %s: %s", action, strerror(errno));
  return RMA_SYSTEM_ERROR;
}

static int new_socket(void) { return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0); }

static bool is_our_user(int fd) {
  struct ucred other;
  socklen_t size = sizeof other;
  return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other, &size) == 0 && other.uid == geteuid();
}

static rma_result close_listen(void *listener) {
  close(*(int *)listener);
  free(listener);
  return RMA_OK;
}

static rma_result start_listening(void *ctx, int dev, void *handle, void **listener) {
  struct handle ours = {sizeof ours.address, {.sun_family = AF_UNIX}};
  struct sockaddr *address = (struct sockaddr *)&ours.address;
  int *fd = malloc(sizeof *fd);
  if (!fd) return system_error("allocate a listener");
  /* Given no name, the kernel makes one up, with no file behind it. */
  if ((*fd = new_socket()) < 0 || bind(*fd, address, sizeof(sa_family_t)) ||
      listen(*fd, SOMAXCONN) || getsockname(*fd, address, &ours.length)) {
    rma_result result = system_error("listen");
    close_listen(fd);
    return result;
  }
  memcpy(handle, &ours, sizeof ours);
  *listener = fd;
  return RMA_OK;
}

/* Waits for no peer, and copes with contexts and windows that are still there (R30). */
static rma_result close_coll(void *coll) {
  struct coll *c = coll;
  for (struct peer *p = c->peers; p < c->peers + c->nranks; p++) {
    if (p->out >= 0) close(p->out);
    if (p->in >= 0) close(p->in);
    for (struct request *r; (r = p->oldest); free(r)) p->oldest = r->next;
  }
  for (struct window *w; (w = c->windows); free(w)) c->windows = w->next;
  pthread_mutex_destroy(&c->lock);
  free(c);
  return RMA_OK;
}

/* Calls every rank, itself too (R19), and takes a call from each. */
static bool meet(struct coll *c, void *handles[], int rank, int listener) {
  for (int peer = 0; peer < c->nranks; peer++) {
    struct handle theirs;
    memcpy(&theirs, handles[peer], sizeof theirs);
    int fd = c->peers[peer].out = new_socket();
    if (connect(fd, (struct sockaddr *)&theirs.address, theirs.length) || !is_our_user(fd) ||
        send(fd, &rank, sizeof rank, MSG_NOSIGNAL) < 0)
      return false;
  }
  for (int met = 0; met < c->nranks;) {
    int peer, fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0 && errno == EINTR) continue;
    if (fd < 0) return false;
    if (is_our_user(fd) && TEMP_FAILURE_RETRY(recv(fd, &peer, sizeof peer, 0)) == sizeof peer &&
        peer >= 0 && peer < c->nranks && c->peers[peer].in < 0) {
      c->peers[peer].in = fd;
      met++;
    } else {
      close(fd);
    }
  }
  return true;
}

static rma_result connect_all(RMA_CONNECT_ARGS) {
  struct coll *c = calloc(1, sizeof *c + nranks * sizeof *c->peers);
  if (!c) return system_error("allocate a connection");
  pthread_mutex_init(&c->lock, NULL);
  c->nranks = nranks;
  for (int peer = 0; peer < nranks; peer++) c->peers[peer].out = c->peers[peer].in = -1;
  if (!meet(c, handles, rank, *(int *)listener)) {
    rma_result result = system_error("connect");
    close_coll(c);
    return result;
  }
  *coll = c;
  return RMA_OK;
}

static rma_result create_context(void *coll, rma_config_v14 *config, void **rmaCtx) {
  *rmaCtx = coll; /* Reaching more peers than the stride asks for is allowed (R9). */
  return RMA_OK;
}

static rma_result destroy_context(void *rmaCtx) { return RMA_OK; }

static rma_result register_memory(RMA_REGION_ARGS, uint64_t mrFlags, void **mr) {
  struct coll *c = coll;
  if (type != RMA_PTR_HOST) return RMA_INVALID_USAGE;
  struct window *w = malloc(sizeof *w);
  if (!w) return system_error("allocate a window");
  pthread_mutex_lock(&c->lock);
  *w = (struct window){c->windows, ++c->registered, data, size};
  *mr = c->windows = w;
  pthread_mutex_unlock(&c->lock);
  return RMA_OK;
}

static rma_result deregister_memory(void *coll, void *mr) {
  struct coll *c = coll;
  pthread_mutex_lock(&c->lock);
  struct window **link = &c->windows;
  while (*link != mr) link = &(*link)->next;
  *link = (*link)->next;
  pthread_mutex_unlock(&c->lock);
  free(mr);
  return RMA_OK;
}

/* ---- Moving data. No socket call from here on waits (R11). ---- */

static void fail(struct peer *p) {
  p->failed = true;
  shutdown(p->in, SHUT_RDWR); /* So the peer's requests fail too, and do not hang (R28). */
}

static bool transmit(int fd, struct message *m, bool with_bytes, struct peer *p) {
  size_t length = sizeof m->header + (with_bytes ? m->header.size : 0);
  if (send(fd, m, length, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0) return true;
  if (errno != EAGAIN) fail(p);
  return false;
}

static char *locate(struct window *w, uint64_t offset, uint64_t size) {
  return w && offset <= w->size && size <= w->size - offset ? w->base + offset : NULL;
}

static struct window *find(struct coll *c, uint64_t id) {
  struct window *w = c->windows;
  while (w && w->id != id) w = w->next;
  return w;
}

static void send_requests(struct coll *c, struct peer *p) {
  for (struct request *r; !p->failed && (r = p->unsent);) {
    struct header *piece = &c->scratch.header;
    *piece = r->whole;
    piece->offset += r->sent;
    piece->size -= r->sent;
    bool is_last = piece->size <= PIECE;
    if (!is_last) {
      piece->size = PIECE;
      piece->signal_window = 0; /* The signal goes with the last piece (R14). */
    }
    if (!piece->is_get && piece->size) memcpy(c->scratch.bytes, r->local + r->sent, piece->size);
    if (!transmit(p->out, &c->scratch, !piece->is_get, p)) return;
    r->sent += piece->size;
    if (is_last) p->unsent = r->next;
  }
}

static void read_answers(struct coll *c, struct peer *p) {
  for (struct request *r; (r = p->oldest);) {
    ssize_t length = recv(p->out, &c->scratch, sizeof c->scratch, MSG_DONTWAIT);
    if (length < 0 && errno == EAGAIN) return;
    if (length <= 0) {
      c->lost_work = true;
      fail(p);
      return;
    }
    size_t size = c->scratch.header.size;
    if (r->whole.is_get && size) memcpy(r->local + r->answered, c->scratch.bytes, size);
    r->answered += size;
    r->done = r->answered == r->whole.size;
    if (r->done) p->oldest = r->next;
  }
}

static bool carry_out(struct coll *c, struct message *m) {
  struct header *h = &m->header;
  if (h->size) {
    char *bytes = locate(find(c, h->window), h->offset, h->size);
    if (!bytes) return false;
    memcpy(h->is_get ? m->bytes : bytes, h->is_get ? bytes : m->bytes, h->size);
  }
  if (h->signal_window) {
    char *word = locate(find(c, h->signal_window), h->signal_offset, 8);
    if (!word) return false;
    __atomic_fetch_add((uint64_t *)word, h->signal_amount, __ATOMIC_RELEASE); /* R14 to R16 */
  }
  return true;
}

static void serve(struct coll *c, struct peer *p) {
  struct header *h = &p->inbox.header;
  for (int budget = 64; budget > 0 && !p->failed; budget--) {
    if (p->inbox_state == EMPTY) {
      if (recv(p->in, &p->inbox, sizeof p->inbox, MSG_DONTWAIT) <= 0) return;
      p->inbox_state = RECEIVED;
    }
    if (p->inbox_state == RECEIVED) {
      /* The peer may have registered a window that we have yet to. */
      if (h->window > c->registered || h->signal_window > c->registered) return;
      if (!carry_out(c, &p->inbox)) {
        WARN("rank %d reached outside a window", (int)(p - c->peers));
        c->lost_work = true;
        fail(p);
        return;
      }
      p->inbox_state = ANSWERED;
    }
    if (!transmit(p->in, &p->inbox, h->is_get, p)) return;
    p->inbox_state = EMPTY;
  }
}

static rma_result progress(void *rmaCtx) {
  struct coll *c = rmaCtx;
  pthread_mutex_lock(&c->lock);
  for (struct peer *p = c->peers; p < c->peers + c->nranks; p++) {
    send_requests(c, p); /* Also what was held for a hint (R26). */
    serve(c, p);
    read_answers(c, p);
  }
  pthread_mutex_unlock(&c->lock);
  return RMA_OK;
}

/* The queue has no limit, so there is never a reason to say "busy" (R22, R24). */
static rma_result issue(struct coll *c, uint32_t rank, struct header whole, void *localMr,
                        uint64_t localOff, uint32_t optFlags, void **request) {
  char *local = locate(localMr, localOff, whole.size);
  if (rank >= (uint32_t)c->nranks || (whole.size && !local)) return RMA_INVALID_ARGUMENT;
  struct peer *p = &c->peers[rank];
  struct request *r = malloc(sizeof *r);
  if (!r) return system_error("allocate a request");
  *r = (struct request){.peer = p, .whole = whole, .local = local};
  pthread_mutex_lock(&c->lock);
  *(p->oldest ? &p->newest->next : &p->oldest) = r;
  *request = p->newest = r;
  if (!p->unsent) p->unsent = r;
  if (!(optFlags & RMA_OPT_AGGREGATE)) send_requests(c, p); /* R25 */
  pthread_mutex_unlock(&c->lock);
  return RMA_OK;
}

/* The handles of a bare signal's data are null (R18). */
static uint64_t id_of(struct window *w) { return w ? w->id : 0; }

static rma_result put(RMA_TRANSFER_ARGS, uint32_t optFlags, void **request) {
  struct header whole = {.window = id_of(dstMr), .offset = dstOff, .size = size};
  return issue(rmaCtx, rank, whole, srcMr, srcOff, optFlags, request);
}

static rma_result put_signal(RMA_TRANSFER_ARGS, RMA_SIGNAL_ARGS, bool strong, uint32_t optFlags,
                             void **request) {
  if ((op != RMA_SIGNAL_INC && op != RMA_SIGNAL_ADD) || !signalMr || signalOff % 8)
    return RMA_INVALID_ARGUMENT;
  struct header whole = {.window = id_of(dstMr), .offset = dstOff, .size = size,
                         .signal_window = id_of(signalMr), .signal_offset = signalOff,
                         .signal_amount = op == RMA_SIGNAL_INC ? 1 : value};
  return issue(rmaCtx, rank, whole, srcMr, srcOff, optFlags, request);
}

static rma_result get(RMA_TRANSFER_ARGS, uint32_t optFlags, void **request) {
  struct header whole = {.is_get = true, .window = id_of(srcMr), .offset = srcOff, .size = size};
  return issue(rmaCtx, rank, whole, dstMr, dstOff, optFlags, request);
}

static rma_result flush(void *rmaCtx, int context, void *mr, uint32_t rank, void **request) {
  *request = NULL; /* Done already: the CPU itself stored the bytes of each get (R20). */
  return progress(rmaCtx);
}

static rma_result test(void *coll, void *request, int *done) {
  struct coll *c = coll;
  struct request *r = request;
  pthread_mutex_lock(&c->lock);
  *done = r->done;
  bool failed = !r->done && r->peer->failed;
  pthread_mutex_unlock(&c->lock);
  if (*done) free(r); /* R23 */
  return failed ? RMA_REMOTE_ERROR : RMA_OK;
}

static rma_result query_last_error(void *rmaCtx, bool *hasError) {
  struct coll *c = rmaCtx;
  pthread_mutex_lock(&c->lock);
  *hasError = c->lost_work;
  pthread_mutex_unlock(&c->lock);
  return RMA_OK;
}

/* Version 15 has the hint, and newer hosts still load it. */
RMA_EXPORT const rma_v15 ncclRmaPlugin_v15 = {
    .name = "Starter",
    .init = init,
    .devices = devices,
    .getProperties = get_properties,
    .listen = start_listening,
    .connect = connect_all,
    .createContext = create_context,
    .regMrSym = register_memory,
    .deregMrSym = deregister_memory,
    .destroyContext = destroy_context,
    .closeColl = close_coll,
    .closeListen = close_listen,
    .iput = put,
    .iputSignal = put_signal,
    .iget = get,
    .iflush = flush,
    .test = test,
    .rmaProgress = progress,
    .queryLastError = query_last_error,
    .finalize = finalize,
};
