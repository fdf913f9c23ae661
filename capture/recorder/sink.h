/* Where a recorder's log goes. Only one thread at a time calls it, and a call may take as long as it needs. */
#ifndef TT_RECORDER_SINK_H
#define TT_RECORDER_SINK_H

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TT_SINK_REASON_SIZE = 1024 };

typedef struct {
    uint64_t room;   /* How much more it can take. */
    uint32_t losses; /* How often it has lost all that it had. It then waits for a new file header. */
    bool has_work, has_thinned;
    char path[PATH_MAX]; /* Where the log is now, unless that is empty. */
} tt_sink_state;

/* Each returns false after writing the cause, such as "No space left on device", to `reason`. */
typedef struct {
    /* First the file header, and then any number of whole blocks each time. Not called again after a failure. */
    bool (*write)(void *context, const void *bytes, size_t len, char reason[TT_SINK_REASON_SIZE]);
    /* Unless NULL, called after each write, now and then between them, and at once while it has work. */
    bool (*tend)(void *context, tt_sink_state *state, char reason[TT_SINK_REASON_SIZE]);
    /* Called once, whatever came before. `*size` is the bytes that were written, for it to correct. */
    bool (*close)(void *context, uint64_t *size, char reason[TT_SINK_REASON_SIZE]);
    void *context;
} tt_sink;

/* What a recorder and its sink tell each other in the middle of a call. */
typedef struct {
    atomic_bool is_ending;  /* The job is over, so the sink should wait for nothing. */
    atomic_bool lacks_room; /* The sink waits for some, until it is next tended. */
} tt_sink_signals;

/* What a sink is made for: an empty, ordinary file. */
typedef struct {
    int fd; /* The caller still owns it. */
    const char *path;
    tt_sink_signals *signals;
} tt_sink_file;

#endif
