/* Logs of long runs, which stay within a size and are read as they grow: see docs/long-runs.md. */
#ifndef TRACETOOL_KEEP_H
#define TRACETOOL_KEEP_H

#include <tracetool/tracetool.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TT_LEAST_KEPT_SIZE (UINT64_C(1) << 20)

typedef struct {
    size_t size;
    uint64_t max_size; /* Bytes, at least TT_LEAST_KEPT_SIZE. */
    /* Unless NULL, told once if what cannot be left out is larger than that. */
    void (*say)(void *context, const char *line);
    void *say_context;
    bool ring; /* Keep the latest events and nothing else, in place of totals and chosen steps. */
} tt_keep_opts;

/* Writes the part of one whole log that recording it with these options would have kept. The file appears only once it
 * is complete; "-" is standard output. */
TT_API TT_MUST_USE tt_status tt_thin(tt_trace *trace, const tt_keep_opts *opts, const char *path, tt_error *err);

/* The last few seconds of logs that may still be growing, as `top` shows them. On failure both tables are NULL. */
TT_API TT_MUST_USE tt_status tt_recent(tt_trace *trace, tt_table **steps, tt_table **ops, tt_error *err);

typedef struct {
    int64_t last_time; /* Of their events; INT64_MIN if there are none. */
    bool has_ended;    /* Nothing more will be written. */
} tt_log_state;

TT_API tt_log_state tt_state_of_log(const tt_trace *trace);

typedef struct tt_keeper tt_keeper; /* One thread at a time. */

/* Keeps a log that is being written in the ordinary file `path`, which is readable all the while, and is replaced by a
 * smaller one whenever it is full. On failure `*out` is NULL. */
TT_API TT_MUST_USE tt_status tt_keeper_open(const char *path, const tt_keep_opts *opts, tt_keeper **out, tt_error *err);
/* Takes the log's next whole blocks, with or without its file header. After a failure, only close it. */
TT_API TT_MUST_USE tt_status tt_keeper_write(tt_keeper *keeper, const void *bytes, size_t len, tt_error *err);
/* Ends the log unless something has failed, and frees the keeper. `size` may be NULL. */
TT_API TT_MUST_USE tt_status tt_keeper_close(tt_keeper *keeper, uint64_t *size, tt_error *err);

#ifdef __cplusplus
}
#endif
#endif
