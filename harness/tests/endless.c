/* Programs that don't end soon. The argument names one. Only some of them can never end. */
#define _GNU_SOURCE
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static volatile long counter;
static int word;

static void *spin(void *unused) {
    while (!counter) {}
    return unused;
}

static void ignore(int number) { (void)number; }

static void wait_for_ever(void) { syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL); }

static void wait_until(clockid_t clock, int flags, long seconds) {
    struct timespec deadline;
    clock_gettime(clock, &deadline);
    deadline.tv_sec += seconds;
    syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE | flags, 0, &deadline, NULL, ~0);
}

int main(int count, char **arguments) {
#define IS(name) (count > 1 && strcmp(arguments[1], name) == 0)
    pthread_t thread;
    struct timespec now, minute = {.tv_sec = 60};

    if (IS("handler")) signal(SIGALRM, ignore);
    if (IS("usual handler")) signal(SIGSEGV, ignore);
    if (IS("shared memory")) mmap(NULL, 4096, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (IS("child") && fork() == 0) wait_for_ever();
    if (IS("waits for a loop") || IS("two loops")) pthread_create(&thread, NULL, spin, NULL);

    if (IS("loop") || IS("two loops")) spin(NULL);
    /* Each step is a chance to be moved to another core. */
    if (IS("long loop")) for (;;) for (volatile int turn = 0; turn < 100; turn++) {}
    if (IS("counts in a register")) for (register long turn = 1; turn; turn++) {}
    if (IS("counts on the stack")) for (volatile long turn = 1; turn; turn++) {}
#ifdef __x86_64__
    /* The comparison leaves the flags the same in every round. */
    if (IS("counts in memory")) for (;;) __asm__ volatile("incq %0; cmp %%eax, %%eax" : "+m"(counter));
    if (IS("counts in a vector"))
        __asm__ volatile("pcmpeqd %xmm1, %xmm1; 1: paddq %xmm1, %xmm0; jmp 1b");
#endif
    if (IS("reads the clock")) for (;;) time(NULL);
    if (IS("makes system calls")) for (;;) getppid();
    if (IS("sleeps")) clock_nanosleep(CLOCK_MONOTONIC, 0, &minute, &now);
    /* Its arguments look like those of a wait with no deadline. */
    if (IS("polls")) syscall(SYS_poll, NULL, 0, 60000, 0);
    if (IS("timeout")) syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &minute);
    if (IS("near deadline")) wait_until(CLOCK_MONOTONIC, 0, 500);
    if (IS("far deadline")) wait_until(CLOCK_MONOTONIC, 0, 5000);
    if (IS("deadline by the wall")) wait_until(CLOCK_REALTIME, FUTEX_CLOCK_REALTIME, 500);
    wait_for_ever();
}
