/* Controls ginproof's fake libamdhip64.so from a test. C++ tests may prefer hip.hpp.
 *
 * Every char* that is returned is the caller's to free(), and has a line for each item.
 * A mistake in using these functions is a finding of the current rig.
 * Link with -lamdhip64. Needs no HIP header: an error is an int. */
#ifndef GINPROOF_HIP_H
#define GINPROOF_HIP_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rigs. A rig is one fake machine with its journal and its ledger. HIP calls of every thread
 * go to the newest rig, or else to the process's own, which is judged at exit. One rig knows
 * nothing of another's memory. */

/* Begins a fresh rig. */
void ginproof_rig_begin(void);

/* Ends the newest rig, and returns its findings: "" if it has none. */
char* ginproof_rig_end(void);

/* Changes the current rig's machine, as in "devices=2,version=6.4". */
void ginproof_configure(const char* settings);

/* The current rig's findings so far, with whatever is live as a leak. */
char* ginproof_findings(void);

/* How many calls the current rig has had. */
size_t ginproof_call_count(void);

/* The current rig's calls after the first `skipped`, with names in place of addresses. */
char* ginproof_journal(size_t skipped);

/* Hooks. The newest sees a call first. A hook runs on whichever thread makes the call, and
 * must not be removed while it runs. */

typedef struct ginproof_hook ginproof_hook;

/* Any function, cast to this. */
typedef void (*ginproof_function)(void);

#define GINPROOF_TEXT_(token) #token
/* The text of `token` once it is expanded: HIP renames some functions with macros. */
#define GINPROOF_TEXT(token) GINPROOF_TEXT_(token)
#define GINPROOF_HERE __FILE__ ":" GINPROOF_TEXT(__LINE__)

/* Hooks `function`, such as "hipMalloc", or with NULL any call that can fail. Until it is given
 * an action, the hook only counts. Findings name it by `at`, such as GINPROOF_HERE. */
ginproof_hook* ginproof_hook_add(const char* function, const char* at);

/* Only calls that `predicate` accepts. Its type is int (void* context, ARGUMENTS...).
 * It replaces any earlier predicate of this hook. */
void ginproof_hook_when(ginproof_hook* hook, ginproof_function predicate, void* context);

/* Only the `n`th such call, counting from 1. */
void ginproof_hook_nth(ginproof_hook* hook, size_t n);

/* Returns `error`, which may be hipSuccess, and leaves the fake out. */
void ginproof_hook_return(ginproof_hook* hook, int error);

/* Runs `action` in place of the call. Its type is hipError_t (void* context, ARGUMENTS...).
 * If it calls the hooked function, that goes on to the older hooks and then to the fake.
 * This also supplies a function that the fake lacks. */
void ginproof_hook_with(ginproof_hook* hook, ginproof_function action, void* context);

/* Makes such a call a finding. */
void ginproof_hook_never(ginproof_hook* hook);

/* How often the hook has fired. */
size_t ginproof_hook_fired(const ginproof_hook* hook);

/* Removes and frees the hook. One that never fired is a finding, unless it never should. */
void ginproof_hook_remove(ginproof_hook* hook);

/* Fails the `n`th call from now on to `function`, or with NULL to any. */
static inline ginproof_hook* ginproof_fail_nth(const char* function, size_t n, int error) {
    ginproof_hook* hook = ginproof_hook_add(function, "ginproof_fail_nth");
    ginproof_hook_nth(hook, n);
    ginproof_hook_return(hook, error);
    return hook;
}

/* Stand-ins. The fake runs no device code: a launch takes its turn on its stream and does
 * nothing, unless a test gives host code to run in its place. */

typedef struct ginproof_stand_in ginproof_stand_in;

/* One parameter of a kernel. A launch copies that many bytes of its argument. */
typedef struct {
    size_t size, alignment;
} ginproof_parameter;

/* What stood between <<< and >>>. The sizes are along x, y and z. */
typedef struct {
    unsigned grid[3], block[3];
    size_t shared_bytes;
    void* stream;
} ginproof_launch;

/* Runs `run` once for each launch of `kernel`, when its stream gets to it. `kernel` is what the
 * launch is given: a __global__ function's address, or a hipFunction_t. `arguments` points to
 * each of the `count` arguments. `run` may read and write device memory, and must not call HIP.
 * The newest stand-in of a kernel is the one that runs. */
ginproof_stand_in* ginproof_stand_in_add(const void* kernel, size_t count,
                                         const ginproof_parameter* parameters,
                                         void (*run)(void* context, const ginproof_launch* launch,
                                                     void** arguments),
                                         void* context, const char* at);

/* Lets its pending launches run, and frees it. One that was never launched is a finding. */
void ginproof_stand_in_remove(ginproof_stand_in* stand_in);

/* How many of the current rig's launches had no stand-in. */
size_t ginproof_empty_launches(void);

/* The fault sweep. */

/* Runs `scenario`, which returns 0 for success, on a fresh rig each time: as it is, and then
 * with each HIP call failed once, from then on, and for every later call of its kind. A call
 * fails with each of the errors that it really gives, out of memory first.
 * Returns the findings, each with its replay: "" if there are none. `replay` is the command
 * that runs this test, or NULL for the program's own. GINPROOF_FAULT=once:9 runs one fault. */
char* ginproof_sweep(int (*scenario)(void* context), void* context, const char* replay);

/* Runs `action` as the part of a scenario that is swept. Without this, all of it is. */
void ginproof_armed(void (*action)(void* context), void* context);

#ifdef __cplusplus
}
#endif

#endif
