/* Preloaded, this makes the clock leap by a day at its 2nd, 4th, 8th... reading in each process.
 * That is what a process sees when it is stopped there, and continued a day later. */
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec* time) {
    static atomic_ulong readings;
    int result = syscall(SYS_clock_gettime, clock, time);
    if (result == 0 && clock == CLOCK_MONOTONIC)
        for (unsigned long count = ++readings; count > 1; count /= 2) time->tv_sec += 86400;
    return result;
}
