/* The variadic half of the logger in host.rs: formats a message and passes it on. */

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

typedef void (*sink_t)(bool rccl, int level, const char *text);

static _Atomic sink_t sink;

void ginproof_log_set_sink(sink_t to) { sink = to; }

#define LOGGER(name, rccl)                                                      \
  void name(int level, unsigned long subsystems, const char *file, int line,    \
            const char *format, ...) {                                          \
    char text[2048] = "";                                                       \
    va_list values;                                                             \
    (void)subsystems, (void)file, (void)line;                                   \
    va_start(values, format);                                                   \
    if (format) vsnprintf(text, sizeof text, format, values);                   \
    va_end(values);                                                             \
    sink(rccl, level, text);                                                    \
  }

LOGGER(ginproof_log_nccl, false)
LOGGER(ginproof_log_rccl, true)
