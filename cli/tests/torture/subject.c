/* Programs for `ginproof torture`, each with one way to go wrong. argv[1] chooses. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int hipMalloc(void**, size_t), hipMemset(void*, int, size_t), hipFree(void*);
int hipSetDevice(int), hipDeviceSynchronize(void), hipEventCreate(void**);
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
    if (hipSetDevice(0)) pause();
    return 0;
}

static int give_up(void) {
    if (!hipSetDevice(0)) return 0;
    fputs("giving up\n", stderr);
    abort();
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

static int event(void) {
    void* event;
    return hipEventCreate(&event) != 0;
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

int main(int count, char** words) {
#define RUN(name) \
    if (count > 1 && !strcmp(words[1], #name)) return name();
    RUN(clean) RUN(leak) RUN(double_free_then_crash) RUN(leak_on_a_failed_retry)
    RUN(leak_on_a_failed_clean_up) RUN(always_leak) RUN(hang) RUN(give_up) RUN(vanish) RUN(loop)
    RUN(unsteady) RUN(event) RUN(second_device) RUN(own_rig) RUN(out_of_reach)
    return 99;
}
