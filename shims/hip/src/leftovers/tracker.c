/* Keeps the live heap blocks of a program under `ginproof torture`, which preloads this library.
 * At exit the fake HIP library asks it for the blocks that nothing reaches.
 *
 * It is C, and a library of its own, because the Rust crate is also linked into ginproof, whose
 * `malloc` must stay as it is. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unwind.h>

/* The other models of thread-local storage may allocate. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define CALLER ((uintptr_t)__builtin_return_address(0))

enum {
  /* Enough to get from `operator new` through an unoptimized container to the program. */
  DEPTH = 24,
  WORD = sizeof(uintptr_t),
};

typedef uintptr_t __attribute__((may_alias)) Word;

typedef struct {
  uintptr_t start, end;
} Range;

/* A call stack that allocates. */
typedef struct Site {
  struct Site *next;
  size_t depth, lost_blocks, lost_bytes;
  uintptr_t frames[DEPTH];
} Site;

typedef struct Thread {
  struct Thread *next;
  void *(*start)(void *);
  void *argument;
  bool is_alive;
} Thread;

typedef struct Block {
  struct Block *next;
  uintptr_t start;
  size_t size;
  Site *site;
  Thread *thread;
} Block;

static bool contains(Range range, uintptr_t address) {
  return address - range.start < range.end - range.start;
}

static size_t hash(uint64_t value, int bits) { return value * 0x9E3779B97F4A7C15u >> (64 - bits); }

/* ---- Our own memory, and its lock ---- */

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
/* The lock is recursive, since other libraries' fork handlers run while we hold it. */
static THREAD_LOCAL unsigned locks_held;
/* Set while what we call might allocate. */
static THREAD_LOCAL bool is_busy;
/* A block went unrecorded, so what it points to would look lost. */
static bool is_incomplete;

static void lock(void) {
  if (locks_held++ == 0) pthread_mutex_lock(&mutex);
}

static void unlock(void) {
  if (locks_held == 1) pthread_mutex_unlock(&mutex);
  locks_held--;
}

static void *map(size_t bytes) {
  void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages != MAP_FAILED) return pages;
  is_incomplete = true;
  return NULL;
}

/* Zeroed memory that is never given back. The caller holds the lock. */
static void *take(size_t bytes) {
  enum { CHUNK = 1 << 18 };
  static char *next;
  static size_t left;
  if (left < bytes) left = (next = map(CHUNK)) ? CHUNK : 0;
  if (left < bytes) return NULL;
  left -= bytes;
  return next + left;
}

/* ---- Threads ---- */

static Thread *threads;
static THREAD_LOCAL Thread *this_thread;
/* Its destructor tells us that a thread has ended. The kernel may still list one that is joined. */
static pthread_key_t thread_key;

static Thread *add_thread(void *(*start)(void *), void *argument) {
  lock();
  Thread *thread = take(sizeof *thread);
  if (thread) {
    *thread = (Thread){threads, start, argument, true};
    threads = thread;
  }
  unlock();
  return thread;
}

static void end_thread(void *thread) {
  lock();
  ((Thread *)thread)->is_alive = false;
  unlock();
}

static void become(Thread *thread) {
  this_thread = thread;
  pthread_setspecific(thread_key, thread);
}

static void *run_thread(void *thread) {
  become(thread);
  return this_thread->start(this_thread->argument);
}

/* ---- Starting ---- */

static struct {
  void *(*malloc)(size_t), *(*calloc)(size_t, size_t), *(*realloc)(void *, size_t);
  void *(*memalign)(size_t, size_t), *(*aligned_alloc)(size_t, size_t);
  void *(*valloc)(size_t), *(*pvalloc)(size_t);
  int (*posix_memalign)(void **, size_t, size_t);
  void (*free)(void *);
} next;

static enum { UNSTARTED, RESOLVING, FORWARDING, TRACKING } state;
static Range fake_hip, loader, unwinder, c_library, tracker;

/* Each sanitizer that has an allocator of its own defines this. */
extern size_t __sanitizer_get_allocated_size(const volatile void *) __attribute__((weak));

static Range segment(const struct dl_phdr_info *file, const ElfW(Phdr) *header) {
  uintptr_t start = file->dlpi_addr + header->p_vaddr;
  return (Range){start, start + header->p_memsz};
}

static Range extent(const struct dl_phdr_info *file) {
  Range all = {0, 0};
  for (int i = 0; i < file->dlpi_phnum; i++) {
    if (file->dlpi_phdr[i].p_type != PT_LOAD) continue;
    Range part = segment(file, &file->dlpi_phdr[i]);
    all = (Range){all.end ? all.start : part.start, part.end};
  }
  return all;
}

static int recognize(struct dl_phdr_info *file, size_t size, void *unused) {
  (void)size, (void)unused;
  Range range = extent(file);
  if (strstr(file->dlpi_name, "/libamdhip64.so") && !fake_hip.end) fake_hip = range;
  if (strstr(file->dlpi_name, "/libgcc_s.so")) unwinder = range;
  if (strstr(file->dlpi_name, "/libc.so")) c_library = range;
  if (contains(range, getauxval(AT_BASE))) loader = range;
  if (contains(range, (uintptr_t)&state)) tracker = range;
  return 0;
}

/* Runs in the first allocation, since other libraries' constructors come before ours. */
static void start(void) {
  state = RESOLVING;
#define RESOLVE(name) next.name = dlsym(RTLD_NEXT, #name)
  RESOLVE(malloc), RESOLVE(calloc), RESOLVE(realloc), RESOLVE(free), RESOLVE(posix_memalign);
  RESOLVE(memalign), RESOLVE(aligned_alloc), RESOLVE(valloc), RESOLVE(pvalloc);
  state = FORWARDING;
  if (__sanitizer_get_allocated_size) return;
  dl_iterate_phdr(recognize, NULL);
  is_incomplete = pthread_key_create(&thread_key, end_thread) || pthread_atfork(lock, unlock, unlock);
  state = TRACKING;
}

/* Whether the real allocator can be called. Before glibc 2.34, `dlsym` itself allocates. */
static bool is_ready(void) {
  if (__builtin_expect(state == UNSTARTED, 0)) start();
  return state != RESOLVING;
}

static _Alignas(16) char early[4096];

static void *allocate_early(size_t size) {
  static size_t used;
  if (size > sizeof early - used) return NULL;
  void *block = early + used;
  used += (size + 15) & ~(size_t)15;
  return block;
}

/* The unwinder allocates under a lock that it would need to unwind. */
static bool is_not_the_programs(uintptr_t code) {
  return contains(fake_hip, code) || contains(loader, code) || contains(unwinder, code);
}

static bool is_tracked(uintptr_t caller) {
  return state == TRACKING && !is_not_the_programs(caller) && !is_busy;
}

/* ---- Call stacks ---- */

enum { SITE_BITS = 14, TRACE_BITS = 9, WAYS = 8 };

static Site *sites[1 << SITE_BITS];

/* Where on the stack a site's return addresses lay. Unwinding takes microseconds, and seeing that
 * they lie there again takes nanoseconds. */
typedef struct {
  uintptr_t base;
  Site *site;
  uint32_t offsets[DEPTH];
} Trace;

static struct {
  Trace ways[WAYS];
  unsigned oldest;
} traces[1 << TRACE_BITS];

typedef struct {
  Site site;
  Trace trace;
  bool can_be_cached;
} Unwinding;

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
  Unwinding *it = argument;
  uintptr_t code = _Unwind_GetIP(context), slot = _Unwind_GetCFA(context) - WORD;
  if (!code || contains(tracker, code)) return _URC_NO_REASON;
  /* Not every processor keeps a return address there, and a signal's frame doesn't. */
  uintptr_t offset = slot - it->trace.base;
  it->can_be_cached = it->can_be_cached && offset < 1 << 20 && *(Word *)slot == code;
  it->trace.offsets[it->site.depth] = offset;
  it->site.frames[it->site.depth++] = code;
  return it->site.depth < DEPTH ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static bool is_on_the_stack(const Trace *trace, uintptr_t base) {
  if (trace->base != base) return false;
  for (size_t i = 0; i < trace->site->depth; i++)
    if (*(Word *)(base + trace->offsets[i]) != trace->site->frames[i]) return false;
  return true;
}

static Site *intern(const Site *wanted) {
  uint64_t sum = 0;
  for (int i = 0; i < DEPTH; i++) sum = sum * 31 + wanted->frames[i];
  Site **first = &sites[hash(sum, SITE_BITS)], *site = *first;
  while (site && memcmp(site->frames, wanted->frames, sizeof site->frames)) site = site->next;
  if (site || !(site = take(sizeof *site))) return site;
  *site = *wanted;
  site->next = *first;
  return *first = site;
}

/* The caller holds the lock, which is let go while unwinding since that may take the loader's. */
static Site *current_site(uintptr_t caller) {
  uintptr_t base = (uintptr_t)__builtin_frame_address(0);
  __auto_type set = &traces[hash(base * 31 + caller, TRACE_BITS)];
  for (int way = 0; way < WAYS; way++)
    if (is_on_the_stack(&set->ways[way], base)) return set->ways[way].site;
  unlock();
  Unwinding it = {.trace.base = base, .can_be_cached = true};
  _Unwind_Backtrace(add_frame, &it);
  lock();
  it.trace.site = intern(&it.site);
  if (it.trace.site && it.can_be_cached && it.site.depth) set->ways[set->oldest++ % WAYS] = it.trace;
  return it.trace.site;
}

/* ---- Live blocks ---- */

enum { FILTER_BITS = 14 };

static Block **buckets, *spare_blocks;
static int bucket_bits;
static size_t block_count;
/* How many live blocks have each hash. `free` reads it with no lock, and mostly finds 0. */
static uint32_t filter[1 << FILTER_BITS];

static void count_in_filter(uintptr_t start, int change) {
  uint32_t *count = &filter[hash(start, FILTER_BITS)];
  __atomic_store_n(count, *count + change, __ATOMIC_RELAXED);
}

static size_t bucket_count(void) { return buckets ? (size_t)1 << bucket_bits : 0; }

static void link_block(Block *block) {
  Block **first = &buckets[hash(block->start, bucket_bits)];
  block->next = *first;
  *first = block;
}

static bool grow_buckets(void) {
  size_t old_count = bucket_count();
  int bits = buckets ? bucket_bits + 2 : 10;
  Block **old = buckets, **larger = map(sizeof *larger << bits);
  if (!larger) return false;
  buckets = larger, bucket_bits = bits;
  for (size_t i = 0; i < old_count; i++)
    for (Block *block = old[i], *after; block; block = after) after = block->next, link_block(block);
  if (old) munmap(old, old_count * sizeof *old);
  return true;
}

static void insert(Block new) {
  if (!new.site || !new.thread || (block_count == bucket_count() && !grow_buckets())) return;
  Block *block = spare_blocks ? spare_blocks : take(sizeof *block);
  if (!block) return;
  spare_blocks = block->next;
  *block = new;
  link_block(block);
  block_count++;
  count_in_filter(new.start, 1);
}

/* Returns the record of the block, which is all zeroes if there was none. */
static inline Block forget(void *pointer) {
  uintptr_t start = (uintptr_t)pointer;
  Block old = {0};
  if (!__atomic_load_n(&filter[hash(start, FILTER_BITS)], __ATOMIC_RELAXED)) return old;
  lock();
  Block **place = &buckets[hash(start, bucket_bits)];
  while (*place && (*place)->start != start) place = &(*place)->next;
  Block *block = *place;
  if (block) {
    old = *block;
    *place = block->next;
    block->next = spare_blocks;
    spare_blocks = block;
    block_count--;
    count_in_filter(start, -1);
  }
  unlock();
  return old;
}

/* An address that is left over in new memory would seem to reach whatever lies there at exit.
 * Zeroes stay zeroes and garbage stays garbage, so a bug that reads them shows as it did. */
static void spoil_old_addresses(uintptr_t start, size_t from, size_t size) {
  /* Larger blocks mostly come straight from the kernel. */
  enum { LIMIT = 1 << 17 };
  for (size_t at = (from + WORD - 1) / WORD * WORD; at + WORD <= size && at < from + LIMIT; at += WORD) {
    Word *word = (Word *)(start + at);
    if (*word >> 16 && !(*word >> 48)) *word |= (uintptr_t)0xA5A5 << 48;
  }
}

/* Records a new block, whose first `written` bytes have a value. */
__attribute__((noinline)) static void *remember(void *pointer, size_t size, size_t written, uintptr_t caller) {
  if (!pointer) return NULL;
  int error = errno;
  is_busy = true;
  spoil_old_addresses((uintptr_t)pointer, written, size);
  /* An allocator's own way of freeing, such as jemalloc's, leaves a record behind. */
  forget(pointer);
  if (!this_thread) become(add_thread(NULL, NULL));
  lock();
  insert((Block){NULL, (uintptr_t)pointer, size, current_site(caller), this_thread});
  unlock();
  is_busy = false;
  errno = error;
  return pointer;
}

/* ---- What the program calls ---- */

/* What is not tracked is a tail call, so that a sanitizer sees the program as its caller. */
#define ALLOCATE(call, size, written) \
  (is_tracked(CALLER) ? remember(next.call, size, written, CALLER) : next.call)

void *malloc(size_t size) { return is_ready() ? ALLOCATE(malloc(size), size, 0) : allocate_early(size); }

void *calloc(size_t count, size_t each) {
  size_t size = count * each;
  return is_ready() ? ALLOCATE(calloc(count, each), size, size) : allocate_early(size);
}

void *memalign(size_t alignment, size_t size) {
  return is_ready() ? ALLOCATE(memalign(alignment, size), size, 0) : NULL;
}

void *aligned_alloc(size_t alignment, size_t size) {
  return is_ready() ? ALLOCATE(aligned_alloc(alignment, size), size, 0) : NULL;
}

void *valloc(size_t size) { return is_ready() ? ALLOCATE(valloc(size), size, 0) : NULL; }

void *pvalloc(size_t size) { return is_ready() ? ALLOCATE(pvalloc(size), size, 0) : NULL; }

int posix_memalign(void **block, size_t alignment, size_t size) {
  if (!is_ready()) return ENOMEM;
  if (!is_tracked(CALLER)) return next.posix_memalign(block, alignment, size);
  int error = next.posix_memalign(block, alignment, size);
  if (!error) remember(*block, size, 0, CALLER);
  return error;
}

static inline void *resize(void *pointer, size_t size, uintptr_t caller) {
  if (!is_ready()) return NULL;
  /* Forgotten first, since another thread may get the address as soon as it is free. */
  Block old = forget(pointer);
  if (!old.start && !is_tracked(caller)) return next.realloc(pointer, size);
  void *moved = next.realloc(pointer, size);
  if (moved) return is_busy ? moved : remember(moved, size, pointer && !old.start ? size : old.size, caller);
  if (size) lock(), insert(old), unlock();
  return NULL;
}

void *realloc(void *pointer, size_t size) { return resize(pointer, size, CALLER); }

void *reallocarray(void *pointer, size_t count, size_t each) {
  size_t size;
  if (!__builtin_mul_overflow(count, each, &size)) return resize(pointer, size, CALLER);
  errno = ENOMEM;
  return NULL;
}

/* The caller says nothing here: a callback that ends in `free` seems to be the HIP library. */
void free(void *pointer) {
  if (!pointer || (uintptr_t)pointer - (uintptr_t)early < sizeof early || !is_ready()) return;
  forget(pointer);
  next.free(pointer);
}

/* A thread owns its argument, and may not have allocated or even started when the process exits. */
int pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*start)(void *), void *argument) {
  static __typeof__(pthread_create) *known;
  __auto_type create = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (!create) __atomic_store_n(&known, create = dlsym(RTLD_NEXT, "pthread_create"), __ATOMIC_RELAXED);
  Thread *thread = is_ready() && state == TRACKING ? add_thread(start, argument) : NULL;
  if (!thread) return create(id, attributes, start, argument);
  int error = create(id, attributes, run_thread, thread);
  if (error) end_thread(thread);
  return error;
}

/* ---- The search at exit ---- */

typedef struct {
  Range *items;
  size_t count, capacity;
} Ranges;

typedef struct {
  Ranges roots, readable;
  /* Sorted by address. */
  Block **blocks;
  bool *is_reached;
  /* The blocks that are reached and not yet scanned. */
  Block **pending;
  size_t pending_count;
} Search;

static void push(Ranges *ranges, Range range) {
  if (ranges->count == ranges->capacity) {
    size_t capacity = 2 * ranges->capacity + 64;
    Range *items = next.realloc(ranges->items, capacity * sizeof range);
    is_incomplete |= !items;
    if (!items) return;
    ranges->items = items, ranges->capacity = capacity;
  }
  ranges->items[ranges->count++] = range;
}

/* The variables of a file, with this thread's thread-local ones. */
static int add_roots(struct dl_phdr_info *file, size_t size, void *roots) {
  (void)size;
  uintptr_t start = extent(file).start, local = (uintptr_t)file->dlpi_tls_data;
  if (contains(tracker, start) || contains(fake_hip, start)) return 0;
  for (const ElfW(Phdr) *it = file->dlpi_phdr; it < file->dlpi_phdr + file->dlpi_phnum; it++) {
    if (it->p_type == PT_LOAD && it->p_flags & PF_W) push(roots, segment(file, it));
    if (it->p_type == PT_TLS && local) push(roots, (Range){local, local + it->p_memsz});
  }
  return 0;
}

/* glibc keeps the values of `pthread_setspecific` here, and the text of `strerror`. */
static Range thread_descriptor(void) {
  const uint32_t *size = dlsym(RTLD_DEFAULT, "_thread_db_sizeof_pthread");
  uintptr_t self = (uintptr_t)pthread_self();
  return (Range){self, self + (size ? *size : 2304)};
}

/* A program may protect a part of a block, such as the guard page of a coroutine's stack. */
static void list_readable(Ranges *readable) {
  FILE *maps = fopen("/proc/thread-self/maps", "re");
  is_incomplete |= !maps;
  if (!maps) return;
  Range range;
  for (char access; fscanf(maps, "%lx-%lx %c%*[^\n]", &range.start, &range.end, &access) == 3;)
    if (access == 'r') push(readable, range);
  fclose(maps);
}

static void reach_block(Search *search, size_t index) {
  if (search->is_reached[index]) return;
  search->is_reached[index] = true;
  search->pending[search->pending_count++] = search->blocks[index];
}

static void reach(Search *search, uintptr_t address, bool may_be_inside) {
  if (address < search->blocks[0]->start) return;
  size_t low = 0, high = block_count;
  while (high - low > 1) {
    size_t middle = (low + high) / 2;
    *(search->blocks[middle]->start <= address ? &low : &high) = middle;
  }
  size_t offset = address - search->blocks[low]->start;
  if (offset == 0 || (may_be_inside && offset < search->blocks[low]->size)) reach_block(search, low);
}

static void scan(Search *search, Range range) {
  /* The allocator's own variables point at the headers of chunks, which overlap the block before. */
  bool may_be_inside = !contains(c_library, range.start);
  const Range *part = search->readable.items, *last = part + search->readable.count;
  for (const Range *high = last; part < high;) {
    const Range *middle = part + (high - part) / 2;
    if (middle->end <= range.start) part = middle + 1;
    else high = middle;
  }
  for (; part < last && part->start < range.end; part++) {
    uintptr_t at = range.start > part->start ? range.start : part->start;
    uintptr_t end = range.end < part->end ? range.end : part->end;
    for (at = (at + WORD - 1) / WORD * WORD; at + WORD <= end; at += WORD)
      reach(search, *(volatile Word *)at, may_be_inside);
  }
}

static int by_address(const void *a, const void *b) {
  uintptr_t left = (*(Block *const *)a)->start, right = (*(Block *const *)b)->start;
  return (left > right) - (left < right);
}

/* Adds each block that nothing reaches to the totals of its site. The caller holds the lock. */
static void count_lost_blocks(Search *search) {
  search->blocks = map(block_count * (2 * sizeof(Block *) + sizeof(bool)));
  if (!search->blocks) return;
  search->pending = search->blocks + block_count;
  search->is_reached = (bool *)(search->pending + block_count);
  for (size_t i = 0, count = 0; i < bucket_count(); i++)
    for (Block *block = buckets[i]; block; block = block->next) search->blocks[count++] = block;
  qsort(search->blocks, block_count, sizeof(Block *), by_address);

  /* A thread that is still running may yet free what it has. */
  for (size_t i = 0; i < block_count; i++)
    if (search->blocks[i]->thread->is_alive && search->blocks[i]->thread != this_thread) reach_block(search, i);
  for (Thread *thread = threads; thread; thread = thread->next)
    if (thread->is_alive) reach(search, (uintptr_t)thread->argument, true);
  for (size_t i = 0; i < search->roots.count; i++) scan(search, search->roots.items[i]);
  while (search->pending_count) {
    Block *block = search->pending[--search->pending_count];
    scan(search, (Range){block->start, block->start + block->size});
  }
  for (size_t i = 0; i < block_count; i++) {
    Block *block = search->blocks[i];
    if (!search->is_reached[i]) block->site->lost_blocks++, block->site->lost_bytes += block->size;
  }
}

typedef void EachSite(void *context, size_t blocks, size_t bytes, const uintptr_t *frames, size_t depth);

/* Calls `each` for every site with blocks that no global or thread-local variable reaches. Returns
 * false if that can't be known. It is for one call, at exit, and frees nothing. */
bool ginproof_heap_lost(EachSite *each, void *context) {
  if (state != TRACKING) return true;
  is_busy = true;
  Search search = {0};
  /* These take the loader's lock, whose holder may be waiting for ours. */
  dl_iterate_phdr(add_roots, &search.roots);
  push(&search.roots, thread_descriptor());
  list_readable(&search.readable);
  lock();
  if (block_count && !is_incomplete) count_lost_blocks(&search);
  for (size_t i = 0; i < sizeof sites / sizeof *sites; i++) {
    for (Site *site = sites[i]; site; site = site->next) {
      size_t first = 0;
      while (first + 1 < site->depth && contains(c_library, site->frames[first])) first++;
      if (site->lost_blocks && !is_not_the_programs(site->frames[first]))
        each(context, site->lost_blocks, site->lost_bytes, site->frames + first, site->depth - first);
    }
  }
  unlock();
  is_busy = false;
  return !is_incomplete;
}
