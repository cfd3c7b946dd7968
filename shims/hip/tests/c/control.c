/* What ginproof/hip.h offers. */
#include "hip.h"

#define FUNCTION(name) ((ginproof_function)(void*)name)

PART(nth) {
    void *block, *refused = &block;
    ginproof_hook* full = ginproof_fail_nth("hipMalloc", 2, OUT_OF_MEMORY);
    ginproof_hook* any = ginproof_fail_nth(NULL, 4, 12345);
    OK(hipMalloc(&block, 1));
    CHECK(hipMalloc(&refused, 2) == OUT_OF_MEMORY && !refused && hipGetLastError() == OUT_OF_MEMORY);
    OK(hipSetDevice(0));
    /* A release that a hook failed is no leak. */
    CHECK(hipFree(block) == 12345 && ginproof_hook_fired(full) == 1);
    ginproof_hook_remove(any);
    ginproof_hook_remove(full);
    ginproof_hook_remove(NULL);
    CHECK(ginproof_call_count() == 5);
    show(ginproof_journal(0));
    show(ginproof_journal(99));
}

static int add(void* more, void** block, size_t bytes) {
    return hipMalloc(block, bytes + *(size_t*)more);
}

static int is_large(void* limit, void** block, size_t bytes) {
    return block && bytes >= *(size_t*)limit;
}

static void allocate(size_t bytes) {
    void* block;
    CHECK(!hipMalloc(&block, bytes) && !hipFree(block));
}

PART(nested) {
    size_t ten = 10, hundred = 100;
    ginproof_hook* older = ginproof_hook_add("hipMalloc", "older");
    ginproof_hook* newer = ginproof_hook_add("hipMalloc", "newer");
    ginproof_hook_when(older, FUNCTION(is_large), &ten);
    ginproof_hook_with(older, FUNCTION(add), &hundred);
    ginproof_hook_with(newer, FUNCTION(add), &ten);
    allocate(1);
    ginproof_hook_remove(newer);
    allocate(1);
    ginproof_hook_remove(older);
    allocate(10);
    show(ginproof_journal(0));
}

static int say_42(void* unused, int* number) { return *number = 42, unused != NULL; }

static int echo(void* unused, void** result, void* given) { return *result = given, 0; }

PART(answers) {
    int n;
    void* surface;
    ginproof_hook_with(ginproof_hook_add("hipGetDeviceCount", NULL), FUNCTION(say_42), NULL);
    ginproof_hook_with(ginproof_hook_add("hipRuntimeGetVersion", NULL), FUNCTION(say_42), NULL);
    ginproof_hook_with(ginproof_hook_add("hipCreateSurfaceObject", NULL), FUNCTION(echo), NULL);
    CHECK(!hipGetDeviceCount(&n) && n == 42 && !hipRuntimeGetVersion(&n) && n == 42);
    CHECK(!hipCreateSurfaceObject(&surface, &n) && surface == &n && !hipGetLastError());
    show(ginproof_journal(0));
}

PART(bad_hooks) {
    ginproof_hook* forbidden = ginproof_hook_add("hipSetDevice", "line 1");
    ginproof_hook* unbroken = ginproof_hook_add("hipFree", "line 2");
    ginproof_hook* misspelt = ginproof_hook_add("hipFre", "line 3");
    ginproof_hook* any = ginproof_hook_add(NULL, "line 4");
    ginproof_hook_never(forbidden);
    ginproof_hook_never(unbroken);
    ginproof_hook_never(misspelt);
    ginproof_hook_with(any, FUNCTION(say_42), NULL);
    OK(hipSetDevice(0));
    ginproof_hook_remove(forbidden);
    ginproof_hook_remove(ginproof_hook_add("hipMalloc", "line 5"));
    ginproof_hook_add("hipMemset", "line 6");
}

PART(rigs) {
    void *outer, *inner;
    int count;
    OK(hipMalloc(&outer, 1));
    ginproof_rig_begin();
    ginproof_configure("devices=many");
    CHECK(!hipGetDeviceCount(&count) && count == 3 && !hipMalloc(&inner, 2));
    show(ginproof_rig_end());
    show(ginproof_findings());
    OK(hipFree(outer));
    show(ginproof_rig_end());
    ginproof_rig_begin();
}

static void zero(void* block) {
    if (hipMemset(*(void**)block, 0, 8)) *(void**)block = NULL;
}

static int scenario(void* armed) {
    void* block;
    if (hipMalloc(&block, 8)) return 1;
    if (armed) ginproof_armed(zero, &block);
    return !block || hipFree(block);
}

PART(sweep) {
    show(ginproof_sweep(scenario, NULL, "unused"));
    show(ginproof_sweep(scenario, "armed", NULL));
}
