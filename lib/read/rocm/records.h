/* rocprofv3's records, from either format, as events named as PyTorch's profiler names them on ROCm.
 *
 * A process's records wait in a sorter until its tables of names are known. They come out by correlation id, which
 * brings a range its text and a call its work, in memory that does not follow their number. */
#ifndef TT_READ_ROCM_RECORDS_H
#define TT_READ_ROCM_RECORDS_H

#include "read/common/builder.h"

/* In the order that those with one correlation id are taken. */
typedef enum {
    TT_ROCM_MESSAGE, /* Only the text of the range with its id. */
    TT_ROCM_RANGE,   /* Or a mark, if it has no length. */
    TT_ROCM_CALL,
    TT_ROCM_KERNEL,
    TT_ROCM_COUNTED_KERNEL, /* From a collection of counters. It is taken only if kernels were not traced. */
    TT_ROCM_COPY,
    TT_ROCM_ALLOC,
    TT_ROCM_FREE,
} tt_rocm_kind;

/* What the ids in records stand for. */
typedef enum { TT_ROCM_GPUS, TT_ROCM_KERNELS, TT_ROCM_OPERATIONS } tt_rocm_table;
/* In TT_ROCM_GPUS, an agent that is none. */
#define TT_ROCM_CPU (TT_NONE - 1)

typedef struct {
    int64_t correlation, start, end;
    int64_t pid; /* 0 for the process's own. */
    int64_t thread, stream;
    int64_t agent, source_agent;
    int64_t name; /* An id among the kernels; or among the operations, unless the record has text. */
    int64_t bytes, address;
    uint32_t grid[3], block[3]; /* Both count threads. */
    uint32_t text_len;
    uint8_t kind;
    bool is_of_process; /* A range that was started and stopped, not pushed and popped. */
} tt_rocm_record;

typedef struct {
    int64_t correlation, end;
} tt_rocm_hip_call;

typedef struct {
    tt_builder builder;
    uint64_t processes;
    size_t tracks_made;
    TT_VEC(tt_rocm_hip_call) hip_calls; /* By track: the last that was inside no other. */
    tt_error *err;
    /* Of the process in hand: */
    tt_sorter *waiting;
    tt_run run;
    tt_map tables, tracks, device_of_block;
    uint32_t unlisted_gpus;
    int64_t pid;
    bool has_kernels;
    /* Of the correlation id in hand: */
    int64_t correlation, launch;
    tt_buf message;
    bool has_message;
    tt_event range; /* Its kind is 0 if there is none, or it has its launch. */
} tt_rocm;

/* Initialises a zeroed reader, which keeps `err`. Call tt_rocm_free whatever the outcome. */
tt_status tt_rocm_begin(tt_rocm *rocm, tt_trace *trace, const char *path, tt_error *err);
/* `value` is a GPU's index or a string. TT_BAD_INPUT, with no words, if there are over TT_ROCM_MOST_NAMES. */
tt_status tt_rocm_define(tt_rocm *rocm, tt_rocm_table table, int64_t id, uint32_t value);
enum { TT_ROCM_MOST_NAMES = 1000000 };
#define TT_ROCM_TOO_MANY_NAMES "a process has over 1,000,000 agents, kernels and functions, the limit"
/* `text` has at most TT_MAX_STRING bytes. */
tt_status tt_rocm_add(tt_rocm *rocm, const tt_rocm_record *record, tt_str text);
tt_status tt_rocm_end_process(tt_rocm *rocm, int64_t pid);
tt_status tt_rocm_finish(tt_rocm *rocm, const char *format);
void tt_rocm_free(tt_rocm *rocm);

static inline bool tt_rocm_starts_process_range(tt_str function)
{
    return tt_str_equal(function, TT_STR("roctxProcessRangeA")) || tt_str_equal(function, TT_STR("roctxRangeStartA"));
}

/* 0 is a time that was never taken. */
static inline bool tt_rocm_has_times(const tt_rocm_record *record)
{
    return record->start > 0 && record->start <= record->end && record->end < TT_TIME_LIMIT;
}

#endif
