#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// Woven code must call neither.
#define free(pointer) not_defined
extern "C" char* getenv(const char*) noexcept { return nullptr; }

#include UNIT

extern "C" int old_sum(const int*, int), old_unset();
extern "C" size_t old_length(const char*);

#define CHECK(condition) if (!(condition)) return __LINE__

static int steps, failing;
int step(int number) {
    steps = steps * 10 + number;
    return number == failing ? number : 0;
}
int named(const char* name, int value) { return strcmp(name, "n + depth") ? 0 : value; }
void print(const char*, ...) {}
Gap::operator Meters() const { return {value}; }
Meters operator+(Meters a, Meters b) { return {a.value + b.value}; }
Gap operator-(Meters a, Meters b) { return {a.value - b.value}; }
int length(Meters) { return -1; }
int length(Gap gap) { return gap.value; }
Atomic::Atomic() : value(0) {}
int Atomic::operator+=(int more) { return value += more; }
int takes(const int* pointer, char letter) { return pointer ? 0 : letter; }

static const int before_main = early();

static int status_of(pid_t child) {
    int status;
    waitpid(child, &status, 0);
    return WEXITSTATUS(status);
}

int main(int count, char** arguments) {
    if (count > 1) _exit(after_exec());
    CHECK(before_main == 11);
    pid_t child = fork();
    if (!child) _exit(clearenv() + in_child());
    CHECK(status_of(child) == 12);
    if (!(child = fork())) _exit(execle(arguments[0], arguments[0], "again", nullptr, nullptr));
    CHECK(status_of(child) == 13);

    int three = 3, numbers[] = {1, 2, 4, 8, 16};
    CHECK(thrice(three) == 9 && frozen() == 4 && template_argument() == 12);
    CHECK(constant_contexts(green) == 5 && constant_contexts(0) == 1);
    CHECK(is_whole(2) && !is_whole(2.5));
    CHECK(checked() == 0 && steps == 1234);
    for (int number = 1; number <= 3; number += 2) {
        failing = number;
        CHECK(checked() == number);
    }
    int depth = 0;
    CHECK(macros(depth, 1) == 13 && depth == 0);
    Flags flags = {1, 2};
    Atomic atomic;
    CHECK(operands(flags, atomic, {5}, {3}) == 2 && flags.low == 3 && atomic.value == 3);
    CHECK(pointers(numbers, numbers + 4) == 5);
#ifdef WIDE
    CHECK(configured(1) == 11);
#else
    CHECK(configured(1) == -9);
#endif
    CHECK(spins(16) == 4 && spins(6) == 3);
    CHECK(old_sum(numbers, 4) == 7 && old_unset() == 1 && old_length("abc") == 3);
}
