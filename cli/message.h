/* All that goes to standard error: errors, notes and progress. */
#ifndef TT_CLI_MESSAGE_H
#define TT_CLI_MESSAGE_H

#include <stdint.h>
#include <stdio.h>

#include <tracetool/status.h>

/* Words an error, as the library does, and gives its status. */
#define tt_refuse(err, why, ...)                                                                                \
    (snprintf((err)->message, sizeof(err)->message, __VA_ARGS__), (err)->file_length = (err)->cause_offset = 0, \
     (err)->status = (why))
#define tt_misuse(err, ...) tt_refuse(err, TT_BAD_ARGUMENT, __VA_ARGS__)
#define tt_refuse_for_memory(err) tt_refuse(err, TT_NO_MEMORY, "out of memory")

/* Prints one line. Control characters, which can come from a trace, are escaped. */
void tt_say(const char *message);
void tt_sayf(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* 0 unless `fd` is a terminal that knows its size. */
size_t tt_terminal_width(int fd);

/* The progress line. */
typedef struct {
    int64_t due_ms; /* Nothing is drawn before then. */
    int drawn;      /* Columns. */
} tt_meter;

/* It shows nothing unless standard error is a terminal, nor in the first half second. */
tt_meter tt_meter_start(void);
/* The library's callback. `context` is a tt_meter. */
void tt_meter_show(void *context, const char *what, uint64_t done, uint64_t total);
/* Erases it for good. */
void tt_meter_stop(tt_meter *meter);

#endif
