/* C89 with -Werror, in a shared library. What follows "=>" is as in traps.cc. */
#include <stdlib.h>
#include <string.h>

#define API(type) __attribute__((visibility("default"))) type
#define EACH(i, n) for (i = 0; i < n; i++)

API(int) old_sum(new, class)
const int *new;
int class;
{
    int i, sum = 0; /* => caught */
    EACH(i, class - 1) { /* => caught */
        sum += new[i]; /* => caught */
    }
    return sum; /* => caught */
}

/* Without its assignment, `unset` holds whatever the stack held. */
API(int) old_unset(void)
{
    int unset;
    unset = 0; /* => caught */
    return !unset; /* => caught */
}

API(size_t) old_length(const char *text)
{
    size_t length;
    char *copy = malloc(strlen(text) + 1); /* => sanitizer:caught */
    strcpy(copy, text); /* => caught */
    length = strlen(copy); /* => caught */
    if (copy) /* => sanitizer:caught */
        free(copy); /* => sanitizer:caught */
    return length; /* => caught */
}
