// What follows "=>" is the set of verdicts on the mutants that start on that line. "rebuilt:" marks
// one that took a build of its own, and "sanitizer:" one that only AddressSanitizer caught.
#define NCCLCHECK(call) do { int result = (call); if (result) return result; } while (0)
#define NCCLCHECKGOTO(call, result, label) do { if ((result = (call))) goto label; } while (0)
#define WARN(...) print(__VA_ARGS__)
#define GUARD(depth) Guard guard##depth(depth)
#define BOTH(n) n += 1; n *= 2
#define NAMED(x) named(#x, x)
#define SPREAD 1 + 2
#define __global__

int step(int number);
int named(const char* name, int value);
void print(const char* format, ...);
void never_defined();

// The compiler runs the first only, and the tests run the second only.
constexpr int twice(int n) { return n * 2; } // => rebuilt:caught
static_assert(twice(3) == 6, "");
constexpr int thrice(int n) { return n * 3; } // => caught

int frozen() {
    const int n = 4; // => caught
    return n; // => caught
}

template <int N> struct Sized { static const int size = N + 1; }; // =>
enum Color { red = 1, green = red + 1 }; // =>

int constant_contexts(int color) {
    constexpr int two = 1 + 1; // =>
    Sized<2 + 1> sized; // =>
    char bytes[2 * 2]; // =>
    decltype(1 + 2) size = sizeof(bytes[1 + 1]); // =>
    if constexpr (two > 1) { // =>
        switch (color) {
        case 1 + 1: // =>
            return size + sized.size; // => caught
        }
    }
    return red; // => caught
}

int template_argument() {
    const int n = 4; // => rebuilt:caught
    int other = 7; // => caught
    return Sized<n>::size + other; // => caught
}

// Only the instance for `double` can tell the first mutant.
template <class T> bool is_whole(T value) {
    return value == (int)value; // => caught
}

int checked() {
    int status;
    NCCLCHECK(step(1)); // => caught
    NCCLCHECK(step(2)); // => caught missed
    NCCLCHECKGOTO(step(3), status, done); // => caught
    int after;
    after = step(4); // => caught
    WARN("%d", after + 1); // =>
done:
    return status; // => caught
}

struct Guard {
    int& depth;
    explicit Guard(int& outer) : depth(outer) { ++depth; } // => caught
    ~Guard() { --depth; } // => caught
};

int macros(int& depth, int n) {
    GUARD(depth); // =>
    BOTH(n); // => caught
    if (n) BOTH(n); // => caught missed
    n = NAMED(n + depth); // => caught
    return n * SPREAD; // => caught missed
}

struct Meters { int value; };
struct Gap { int value; operator Meters() const; };
Meters operator+(Meters a, Meters b);
Gap operator-(Meters a, Meters b);
struct Flags { unsigned low : 3; int wide __attribute__((packed)); };
struct Atomic { Atomic(); Atomic(const Atomic&) = delete; int operator+=(int); int value; };
int length(Meters);
int length(Gap);

int operands(Flags& flags, Atomic& atomic, Meters a, Meters b) {
    flags.low += flags.wide; // => caught
    atomic += flags.low; // => caught unviable
    // A switch would convert the gap to meters, and call the other function.
    return length(
        a - b); // => rebuilt:caught
}

int takes(const int* pointer, char letter);

int pointers(const int* first, const int* last) {
    first = 0; // => caught unviable
    // The variable's type is lost with the first error, and the next line is not to blame.
    auto count = last - &last[-2]; // => caught unviable
    char narrow{3}; // => caught
    return takes(first, narrow) + count; // => caught
}

int configured(int n) {
    if (sizeof(int) > 64) never_defined(); // => missed
#if defined(WIDE)
    n += 10; // => caught
#elif defined(NARROW)
    n -= 10; // => caught
#else
    n *= 10; // => not_built
#endif
    return n; // => caught
}

__global__ void kernel(int* data) {
    data[0] += 1; // => not_built
}

// The tests call these before `main`, in a child with no variables, and after an `exec`.
int early() { return 11; } // => caught
int in_child() { return 12; } // => caught
int after_exec() { return 13; } // => caught

int spins(int n) {
    while (n > 4)
        n /= 2; // => caught
    return n;
}
