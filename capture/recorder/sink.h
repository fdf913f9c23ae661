/* Where a recorder's log goes. Only one thread at a time calls it, and a call may take as long as it needs. */
#ifndef TT_RECORDER_SINK_H
#define TT_RECORDER_SINK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TT_SINK_REASON_SIZE = 1024 };

/* Each returns false after writing the cause, such as "No space left on device", to `reason`. */
typedef struct {
    /* First the file header, and then any number of whole blocks each time. Not called again after a failure. */
    bool (*write)(void *context, const void *bytes, size_t len, char reason[TT_SINK_REASON_SIZE]);
    /* Called once, whatever came before. `*size` is the bytes that were written, for it to correct. */
    bool (*close)(void *context, uint64_t *size, char reason[TT_SINK_REASON_SIZE]);
    void *context;
} tt_sink;

#endif
