/* Programs with the shapes of production code: threads, loops and CHECK macros. argv[1] chooses. */
#include <assert.h>
#include <ginproof/hip.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOT_READY = 600 };
int hipMalloc(void**, size_t), hipMemset(void*, int, size_t), hipFree(void*);
int hipSetDevice(int), hipDeviceSynchronize(void);
int hipStreamCreateWithFlags(void**, unsigned), hipStreamQuery(void*), hipStreamDestroy(void*);
int hipMemsetAsync(void*, int, size_t, void*);
typedef struct { unsigned x, y, z; } Dim3;
int hipLaunchKernel(const void*, Dim3, Dim3, void**, size_t, void*);

static int argument;

static int leaks_for_one_error(void) {
    void *first, *second;
    if (hipMalloc(&first, 64)) return 1;
    int error = hipMalloc(&second, 64);
    if (error == argument) return 1;
    if (!error) hipFree(second);
    return hipFree(first) || error;
}

/* Leaks if the memset of round `argument`, from 1, fails. */
static int leaks_in_one_round(void) {
    for (int round = 1; round <= 6; round++) {
        void* block;
        if (hipMalloc(&block, 64)) return 1;
        int error = hipMemset(block, 0, 64);
        if ((error && round == argument) || hipFree(block) || error) return 1;
    }
    return 0;
}

static int spins(void) {
    for (int i = 0; i < argument; i++)
        if (hipSetDevice(0)) return 1;
    return 0;
}

static int leaks_in_a_loop(void) {
    void* block;
    for (int i = 0; i < 3; i++)
        if (hipMalloc(&block, 64)) return 1;
    return hipMalloc(&block, 8) != 0;
}

static int leaks_one_more_on_an_error(void) {
    void* blocks[2];
    for (int i = 0; i < 2; i++)
        if (hipMalloc(&blocks[i], 64)) return 1;
    return hipSetDevice(0) || hipFree(blocks[1]);
}

/* The same stack pointer and the same call, under two callers. */
static int wrapper(void) { return hipSetDevice(0); }
static int one_caller(void) { return wrapper() != 0; }
static int other_caller(void) { return wrapper() != 0; }

static int two_callers(void) {
    for (int i = 0; i < 5; i++)
        if (one_caller() || other_caller()) return 1;
    return 0;
}

static void* work(void* leaks) {
    void *block, *stream;
    if (hipStreamCreateWithFlags(&stream, 1)) return "failed";
    int error = hipMalloc(&block, 64);
    if (!error) {
        error = hipMemsetAsync(block, 0, 64, stream);
        if (!error)
            while ((error = hipStreamQuery(stream)) == NOT_READY) {}
        else if (leaks)
            return hipStreamDestroy(stream), "failed";
        error |= hipFree(block);
    }
    return hipStreamDestroy(stream) || error ? "failed" : NULL;
}

static int threads(void) {
    pthread_t all[4];
    void *result, *failed = NULL;
    for (int i = 0; i < 4; i++) pthread_create(&all[i], NULL, work, argument ? "leaks" : NULL);
    for (int i = 0; i < 4; i++) pthread_join(all[i], &result), failed = result ? result : failed;
    return failed != NULL;
}

static int is_the_first_run(void) {
    int is_first = access("ran", F_OK) != 0;
    fclose(fopen("ran", "w"));
    return is_first;
}

static int polls_less_later(void) {
    for (int polls = is_the_first_run() ? 5 : 2; polls > 0; polls--)
        if (hipDeviceSynchronize()) return 1;
    return 0;
}

static void* first_run_only(void* failed) { return hipSetDevice(0) ? failed : NULL; }

/* With an argument, there is also a call that every run makes. */
static int threads_take_another_path(void) {
    void* failed = NULL;
    for (int left = is_the_first_run() ? 2 : 0; left > 0; left--) {
        pthread_t thread;
        pthread_create(&thread, NULL, first_run_only, "failed");
        pthread_join(thread, &failed);
    }
    return failed || (argument && hipDeviceSynchronize());
}

/* Forty calls, none of which shares a live block with more than three others. */
#define FOUR(CHECK)                                                \
    CHECK(hipMalloc(&block, 64)); CHECK(hipMemset(block, 0, 64)); \
    CHECK(hipDeviceSynchronize()); CHECK(hipFree(block));
#define TWENTY(CHECK) FOUR(CHECK) FOUR(CHECK) FOUR(CHECK) FOUR(CHECK) FOUR(CHECK)
#define EXIT(call) if (call) exit(1)
#define RETURN(call) if (call) return 1
#define ASSERT(call) assert(call == 0)

static void* block;
static void twenty_exits(void) { TWENTY(EXIT) }
static void twenty_asserts(void) { TWENTY(ASSERT) }
static int exits(void) { TWENTY(EXIT) return twenty_exits(), 0; }
static int asserts(void) { TWENTY(ASSERT) return twenty_asserts(), 0; }
static int returns(void) { TWENTY(RETURN) TWENTY(RETURN) return 0; }

static int one_leak(void) { FOUR(RETURN) return 0; }
static int other_leak(void) { FOUR(RETURN) return 0; }
static int two_leaks(void) { return one_leak() || other_leak(); }

static int* volatile nowhere;
static void clean_up(void) { *nowhere = 1; } /* crash: shared */

static int two_crashes(void) {
    if (hipSetDevice(0)) clean_up();
    if (hipDeviceSynchronize()) clean_up();
    if (hipSetDevice(0)) *nowhere = 2; /* crash: own */
    return 0;
}

static int ignores(void) { return hipSetDevice(0), 0; }
static int retries(void) { return hipSetDevice(0) && hipSetDevice(0); }
static int fails_its_own_check(void) { return hipSetDevice(0) ? 1 : 7; }

static void kernel(void) {}

static int checks_a_kernel(void) {
    Dim3 one = {1, 1, 1};
    for (int i = 0; i < 2; i++)
        if (hipLaunchKernel(kernel, one, one, NULL, 0, NULL)) return 1;
    return hipDeviceSynchronize() ? 1 : 7;
}

static int passes_null(void) { return hipMalloc(NULL, 64); }

static int reads_the_journal_on_an_error(void) {
    if (!hipSetDevice(0)) return 0;
    char* journal = ginproof_journal(0);
    if (!strstr(journal, "hipSetDevice(0)")) abort();
    free(journal);
    return 1;
}

static int touches_device_memory(void) {
    if (hipMalloc(&block, 64)) return 1;
    if (argument || hipSetDevice(0)) ((volatile char*)block)[8] = 1;
    return hipFree(block) != 0;
}

static int races(void) {
    void* stream;
    EXIT(hipMalloc(&block, 64) || hipStreamCreateWithFlags(&stream, 1));
    for (int i = 0; i < 2; i++) {
        EXIT(hipMemset(block, 1, 64)); /* race: first */
        EXIT(hipMemsetAsync(block, 2, 64, stream)); /* race: second */
        EXIT(hipDeviceSynchronize());
    }
    return hipStreamDestroy(stream) | hipFree(block);
}

int main(int count, char** words) {
    argument = count > 2 ? atoi(words[2]) : 0;
#define RUN(name) \
    if (!strcmp(words[1], #name)) return name();
    RUN(leaks_for_one_error) RUN(leaks_in_one_round) RUN(spins) RUN(leaks_in_a_loop)
    RUN(leaks_one_more_on_an_error) RUN(two_callers) RUN(threads) RUN(polls_less_later)
    RUN(threads_take_another_path) RUN(exits) RUN(asserts) RUN(returns) RUN(two_leaks)
    RUN(two_crashes) RUN(ignores) RUN(retries) RUN(fails_its_own_check) RUN(checks_a_kernel)
    RUN(reads_the_journal_on_an_error) RUN(touches_device_memory) RUN(races) RUN(passes_null)
    return 99;
}
