/* Programs for `ginproof torture`, each with one way to go wrong. argv[1] chooses. */
#include <assert.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int hipMalloc(void**, size_t), hipMemset(void*, int, size_t), hipFree(void*);
int hipSetDevice(int), hipDeviceSynchronize(void), hipCreateSurfaceObject(void**, void*);
void ginproof_rig_begin(void);
char* ginproof_rig_end(void);

static int clean(void) {
    void* block;
    if (hipMalloc(&block, 64)) return 1;
    int error = hipMemset(block, 0, 64);
    return hipFree(block) || error;
}

static int leak(void) {
    void* block;
    if (hipMalloc(&block, 64)) return 1; /* leak: made */
    if (hipMemset(block, 0, 64)) return 1; /* leak: failed */
    return hipFree(block) != 0;
}

static int double_free_then_crash(void) {
    void* block;
    if (hipMalloc(&block, 64)) return 1;
    if (hipMemset(block, 0, 64) && !hipFree(block) && hipFree(block)) *(volatile char*)block = 0;
    return hipFree(block) != 0;
}

static int leak_on_a_failed_retry(void) {
    void* block;
    if (hipMalloc(&block, 64)) return 1;
    if (hipMemset(block, 0, 64) && hipMemset(block, 0, 64)) return 1;
    return hipFree(block) != 0;
}

static int leak_on_a_failed_clean_up(void) {
    void* block;
    if (hipMalloc(&block, 64)) return 1;
    int error = hipMemset(block, 0, 64);
    if (error && hipDeviceSynchronize()) return 1;
    return hipFree(block) || error;
}

static int always_leak(void) {
    void* kept;
    return clean() | (hipMalloc(&kept, 8) != 0);
}

static int hang(void) {
    if (hipSetDevice(0) == 101) pause(); /* For one error only, since each costs the timeout. */
    return 0;
}

static int give_up(void) {
    if (!hipSetDevice(0)) return 0;
    fputs("giving up\n", stderr);
    abort(); /* give_up */
}

static int vanish(void) {
    if (hipSetDevice(0)) _exit(1);
    return 0;
}

static int loop(void) {
    for (int i = 0; i < 3; i++) hipDeviceSynchronize();
    return 0;
}

static int unsteady(void) {
    if (access("ran", F_OK) == 0) return hipDeviceSynchronize() != 0;
    fclose(fopen("ran", "w"));
    return hipSetDevice(0) != 0;
}

static int surface(void) {
    void* surface;
    return hipCreateSurfaceObject(&surface, NULL) && hipCreateSurfaceObject(&surface, NULL);
}

static int second_device(void) { return hipSetDevice(1) || leak(); }

static int own_rig(void) {
    ginproof_rig_begin();
    clean();
    return *ginproof_rig_end();
}

static int out_of_reach(void) {
    void* block;
    if (own_rig() || hipMalloc(&block, 64)) return 1;
    if (fork() == 0) exit(hipDeviceSynchronize());
    wait(NULL);
    return hipFree(block) != 0;
}

static int forks_on_error(void) {
    if (!hipSetDevice(0)) return 0;
    if (fork() == 0) exit(hipDeviceSynchronize());
    wait(NULL);
    return 1;
}

static int leak_when_unsteady(void) {
    void* block;
    if (access("ran", F_OK) == 0) return hipMalloc(&block, 64) != 0;
    fclose(fopen("ran", "w"));
    return hipSetDevice(0) || hipSetDevice(0);
}

static int asserts(void) {
    assert(hipSetDevice(0) == 0);
    return 0;
}

static int segfault(void) {
    if (hipSetDevice(0)) *(volatile char*)8 = 0;
    return 0;
}

static void leave(int signal) { _exit(1); }
static void panic(int signal) { abort(); }
static int handler_leaves(void) { return signal(SIGSEGV, leave), segfault(); }
static int handler_aborts(void) { return signal(SIGSEGV, panic), segfault(); }

static int descend(volatile int depth) { return depth < 0 ? 0 : descend(depth + 1) + 1; }
static int stack_overflow(void) { return hipSetDevice(0) ? descend(0) : 0; }

static int death_test(void) {
    int error = hipSetDevice(0);
    if (fork() == 0) abort();
    wait(NULL);
    return error != 0;
}

static int host_double_free(void) {
    void* volatile block = malloc(8);
    if (hipSetDevice(0)) free(block);
    free(block);
    return 0;
}

static int host_leak(void) {
    if (!hipSetDevice(0)) return 0;
    for (int i = 0; i < 8; i++) *(volatile char*)malloc(100) = 0;
    return 1;
}

static volatile int counter = INT_MAX;
static int overflow(void) { return hipSetDevice(0) ? ++counter != 0 : 0; }
static int always_overflow(void) { return counter++, hipSetDevice(0) != 0; }

static void* count_down(void* nothing) { return counter--, nothing; }

static int race(void) {
    pthread_t thread;
    if (!hipSetDevice(0)) return 0;
    pthread_create(&thread, NULL, count_down, NULL);
    /* A relaxed load orders nothing, so the race is always there to be seen. */
    while (__atomic_load_n(&counter, __ATOMIC_RELAXED) == INT_MAX) {}
    count_down(NULL);
    return pthread_join(thread, NULL) + 1;
}

int main(int count, char** words) {
#define RUN(name) \
    if (count > 1 && !strcmp(words[1], #name)) return name();
    RUN(clean) RUN(leak) RUN(double_free_then_crash) RUN(leak_on_a_failed_retry)
    RUN(leak_on_a_failed_clean_up) RUN(always_leak) RUN(hang) RUN(give_up) RUN(vanish) RUN(loop)
    RUN(unsteady) RUN(surface) RUN(second_device) RUN(own_rig) RUN(out_of_reach)
    RUN(forks_on_error) RUN(leak_when_unsteady) RUN(asserts) RUN(segfault) RUN(handler_leaves)
    RUN(handler_aborts) RUN(stack_overflow) RUN(death_test) RUN(host_double_free) RUN(host_leak)
    RUN(overflow) RUN(always_overflow) RUN(race)
    return 99;
}
