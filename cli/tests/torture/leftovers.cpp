// Error paths that leak heap blocks or descriptors, and ones that only look as if they did.
#include <dlfcn.h>
#include <fcntl.h>
#include <iconv.h>
#include <malloc.h>
#include <pthread.h>
#include <pwd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

extern "C" int hipSetDevice(int);

static bool fails() { return hipSetDevice(0) != 0; }

// Keeps the compiler from dropping an allocation.
template <class T> static T *used(T *block) {
  asm volatile("" : : "r"(block) : "memory");
  return block;
}

static void *aligned(size_t size) {
  void *block;
  return posix_memalign(&block, 64, size) ? nullptr : block; // posix_memalign
}

static void each_allocator() {
  // The buffer of standard output, which is reached, is made of memory that held addresses.
  void *old[64];
  for (void *&block : old) block = used(malloc(24));
  void **list = used((void **)malloc(4096));
  for (int i = 0; i < 512; i++) used(list)[i] = old[i % 64];
  for (void *block : old) free(block);
  free(used(list));
  putchar('\n');

  void *in_a_thread;
  std::thread([&] { in_a_thread = used(malloc(111)); }).join();
  void *blocks[] = {
      used(malloc(24)),
      used(calloc(2, 51)), // calloc
      used(strdup("eleven byte")), // strdup
      used(realloc(used(malloc(1)), 104)), // realloc
      used(reallocarray(nullptr, 3, 35)),
      used(aligned(106)),
      used(memalign(64, 107)),
      used(aligned_alloc(64, 128)),
      used(valloc(109)),
      used(pvalloc(110)),
      in_a_thread,
  };
  auto *list_of_ints = used(new std::vector<int>(250)); // new
  if (fails()) return;
  delete list_of_ints;
  for (void *block : blocks) free(block);
}

static void each_descriptor() {
  int ends[2];
  FILE *file = fopen("/dev/null", "r");
  int others[] = {socket(AF_UNIX, SOCK_STREAM, 0), pipe(ends) ? -1 : ends[0], dup(fileno(file))};
  close(ends[1]);
  if (fails()) return;
  fclose(file);
  for (int fd : others) close(fd);
}

// One block and one descriptor always leak, and a second from the same line only after an error.
static void beside_an_old_one() {
  void *blocks[2];
  int fds[2];
  static volatile int count = 2;
  for (int i = 0; i < count; i++) blocks[i] = used(malloc(40)), fds[i] = open("/dev/null", O_RDONLY);
  if (fails()) return;
  free(blocks[1]), close(fds[1]);
}

static void in_a_cycle() {
  void **first = used((void **)malloc(16)), **second = used((void **)malloc(32));
  *first = second, *used(second) = first;
  if (fails()) return;
  free(first), free(second);
}

static void with_or_without_an_error() {
  used(malloc(100));
  char folder[] = "scratch-XXXXXX";
  std::string file = mkdtemp(folder) + std::string("/XXXXXX");
  if (mkstemp(&file[0]) < 0 || open("/proc/self/status", O_RDONLY) < 0) abort();
  if (!fails()) fclose(stdin);
}

static void first_use_of_the_libraries() {
  if (!fails()) return;
  printf("%s %s\n", strerror(12345), strsignal(99));
  setlocale(LC_ALL, "C.UTF-8");
  setenv("FAILED", "1", 1);
  iconv_close(iconv_open("UTF-16", "UTF-8"));
  time_t now = time(nullptr);
  used(localtime(&now)), used(getpwuid(0)), used(dlopen("libresolv.so.2", RTLD_NOW));
  used(dlopen("absent.so", RTLD_NOW)), used(dlerror());
  for (int i = 0; i < 40; i++) atexit([] {});
  try {
    throw std::runtime_error("a message that is too long for a string to hold in place");
  } catch (const std::exception &error) {
    std::cerr << error.what() << std::endl;
    exit(1);
  }
}

char *message, *inside, *guarded;
thread_local char *local_message;

static void kept_in_variables() {
  if (!fails()) return;
  message = strdup("failed"), local_message = strdup("failed");
  inside = (char *)malloc(100) + 50;
  guarded = (char *)valloc(2 * getpagesize());
  mprotect(guarded, getpagesize(), PROT_NONE);
  static auto *volatile log = new std::map<int, std::vector<std::string>>;
  for (int i = 0; i < 3000; i++) (*log)[i].emplace_back(40, 'x');
  pthread_key_t key;
  for (int i = 0; i < 40; i++) pthread_key_create(&key, nullptr), pthread_setspecific(key, malloc(8));
}

static void threads_and_forks() {
  if (!fails()) return;
  static std::atomic<bool> has_started, may_stop;
  std::thread([] { static thread_local std::string text(100, 'x'); used(&text); }).join();
  std::thread([text = std::string(100, 'x')] {
    used(malloc(64));
    has_started = true;
    for (;;) pause();
  }).detach();
  while (!has_started) std::this_thread::yield();
  std::thread busy([] { while (!may_stop) free(used(malloc(64))); });
  for (int i = 0; i < 20; i++) {
    if (fork() == 0) free(used(malloc(64))), _exit(0);
    wait(nullptr);
  }
  may_stop = true;
  busy.join();
}

int main(int, char **argv) {
#define RUN(name) if (!strcmp(argv[1], #name)) return name(), 0;
  RUN(each_allocator) RUN(each_descriptor) RUN(beside_an_old_one) RUN(in_a_cycle)
  RUN(with_or_without_an_error) RUN(first_use_of_the_libraries) RUN(kept_in_variables)
  RUN(threads_and_forks)
  return 99;
}
