/* What woven code calls. The compiler reads this before each file, so it is C89 as well as C++.
 *
 * It asks the kernel directly, since tests redefine and interpose functions of libc, and it starts
 * at its first call, since that may come from a static initializer. The soft RLIMIT_LOCKS says
 * which mutant is active: unlike a variable, a limit survives clearenv and exec. */
#if !defined(__GINPROOF_SWITCH) && !defined(__ASSEMBLER__)
#define __GINPROOF_SWITCH
#pragma GCC system_header

#ifdef __cplusplus
/* A copy of another type could be converted silently, and so change the original. */
template <class A, class B> struct __ginproof_same_type;
template <class A> struct __ginproof_same_type<A, A> {};
#define __ginproof_same(a, b) sizeof(::__ginproof_same_type<__typeof__ a, __typeof__ b>)
/* Only for code that the compiler may run. Elsewhere it would fix `const int n = 4` for good. */
#define __ginproof_later(site) (!__builtin_is_constant_evaluated() && __ginproof(site))
#else
#define __ginproof_same(a, b) 1
#define __ginproof_later(site) __ginproof(site)
#endif

#if defined(__HIP_DEVICE_COMPILE__) || defined(__CUDA_ARCH__)
#define __ginproof(site) 0
#elif defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__))
#define __ginproof(site) (__ginproof_is_on(site))
#define __GINPROOF_SHARED __attribute__((__weak__, __visibility__("hidden")))

#ifdef __cplusplus
extern "C" {
#endif

/* The site in the high half, and 0 until it has been read. */
__GINPROOF_SHARED unsigned long __ginproof_activation = 0;
/* A byte for each site. */
__GINPROOF_SHARED char *__ginproof_reached = 0;
__GINPROOF_SHARED char __ginproof_path[] = REACH_DIR "/0123456789";

__GINPROOF_SHARED __attribute__((__nothrow__)) long
__ginproof_call(long x86, long arm, long a, long b, long c, long d, long e) {
#ifdef __x86_64__
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = 0;
    __asm__ __volatile__("syscall" : "+a"(x86) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                         : "rcx", "r11", "memory");
    return x86;
#else
    register long x8 __asm__("x8") = arm;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = 0;
    __asm__ __volatile__("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                         : "memory");
    return x0;
#endif
}

/* Threads that race here map the file twice, to no harm. */
__GINPROOF_SHARED __attribute__((__nothrow__)) void __ginproof_record(unsigned site, unsigned worker) {
    char *reached = __atomic_load_n(&__ginproof_reached, __ATOMIC_RELAXED);
    if (!reached) {
        char *digit = __ginproof_path + sizeof __ginproof_path - 11;
        unsigned unit = 1;
        long file, size, address;
        while (worker / unit >= 10) unit *= 10;
        for (; unit; unit /= 10) __atomic_store_n(digit++, '0' + worker / unit % 10, __ATOMIC_RELAXED);
        __atomic_store_n(digit, 0, __ATOMIC_RELAXED);
        file = __ginproof_call(257, 56, -100, (long)__ginproof_path, 2, 0, 0); /* openat, O_RDWR */
        size = __ginproof_call(8, 62, file, 0, 2, 0, 0);                       /* lseek to the end */
        address = __ginproof_call(9, 222, 0, size, 3, 1, file);                /* mmap, shared */
        __ginproof_call(3, 57, file, 0, 0, 0, 0);                              /* close */
        if (address < 0) return;
        reached = (char *)address;
        __atomic_store_n(&__ginproof_reached, reached, __ATOMIC_RELAXED);
    }
    __atomic_store_n(reached + site, 1, __ATOMIC_RELAXED);
}

__GINPROOF_SHARED __attribute__((__nothrow__)) unsigned long __ginproof_start(void) {
    struct { unsigned long soft, hard; } limit = {~0UL, ~0UL};
    __ginproof_call(302, 261, 0, 10, 0, (long)&limit, 0); /* prlimit64 of RLIMIT_LOCKS */
    __atomic_store_n(&__ginproof_activation, limit.soft, __ATOMIC_RELAXED);
    return limit.soft;
}

__GINPROOF_SHARED __attribute__((__nothrow__, __no_sanitize_address__)) int __ginproof_is_on(unsigned site) {
    unsigned long activation = __atomic_load_n(&__ginproof_activation, __ATOMIC_RELAXED);
    if (!activation) activation = __ginproof_start();
    if (activation >> 32 == 1UL << 30) __ginproof_record(site, (unsigned)activation);
    return activation >> 32 == site;
}

#ifdef __cplusplus
}
#endif
#endif
#endif
