/* ROUNDS times 100 HIP calls, each from a place of its own. After a failure the program does as
   argv[2] says: it stops, ignores the error, or calls once more and goes on. */
#include <stdlib.h>

int hipMalloc(void**, size_t), hipMemset(void*, int, size_t), hipFree(void*);
int hipMemcpy(void*, const void*, size_t, int), hipDeviceSynchronize(void);

static void* block;
static char bytes[64], answer;

static void stop(void) {
    hipFree(block);
    exit(1);
}

#define CHECK(call) \
    if (call && (answer == 's' || (answer == 'r' && hipDeviceSynchronize()))) stop();

#define FIVE                                                                 \
    CHECK(hipMalloc(&block, 64))                                             \
    if (block) {                                                             \
        CHECK(hipMemset(block, 0, 64))                                       \
        CHECK(hipMemcpy(bytes, block, 64, 2))                                \
    }                                                                        \
    CHECK(hipDeviceSynchronize())                                            \
    { void* old = block; block = NULL; CHECK(hipFree(old)) }
#define TWENTY FIVE FIVE FIVE FIVE

int main(int count, char** words) {
    answer = words[2][0];
    for (int rounds = atoi(words[1]); rounds > 0; rounds--) {
        TWENTY TWENTY TWENTY TWENTY TWENTY
    }
    return 0;
}
