/* The selected kernels, copies and fills, each as one record with its launch. */
#ifndef TT_GPU_WORK_H
#define TT_GPU_WORK_H

#include "analysis/gpu/answer.h"

/* It has no padding, since it may be written to disk. */
typedef struct {
    int64_t start, end;
    uint64_t launch;              /* The number of its call, or 0 if that is not in the trace. */
    int64_t call_start, call_end; /* With a launch; the end and `call_site` only in TT_GPU_BY_LAUNCH. */
    uint32_t call_site;
    uint32_t session, stretch;
    uint32_t site, device, stream;
    uint32_t class;
    uint32_t verdict; /* Of the filters on names. */
} tt_gpu_work;

typedef enum {
    TT_GPU_ANY_ORDER,
    TT_GPU_BY_START,  /* Also cut to --from and --to. */
    TT_GPU_BY_LAUNCH, /* Work with no launch comes first. */
} tt_gpu_order;

typedef tt_status tt_gpu_visit(void *context, const tt_gpu_work *work, tt_error *err);

/* Makes one pass over the trace. */
tt_status tt_gpu_each_work(tt_gpu_answer *answer, tt_gpu_order order, tt_gpu_visit *visit, void *context,
                           tt_error *err);
/* For the tables that need launches. */
void tt_gpu_note_unlaunched(tt_gpu_answer *answer, uint64_t count);

/* The length of a union of intervals that come in order of their starts. Zero-initialised means empty. */
typedef struct {
    int64_t length, end;
    bool begun;
} tt_gpu_union;

static inline void tt_gpu_cover(tt_gpu_union *u, int64_t start, int64_t end)
{
    if (u->begun)
        start = TT_MAX(start, u->end);
    if (end >= start)
        *u = (tt_gpu_union){u->length + (end - start), end, true};
}

/* The idle time that `work` ends, before `busy` covers it. `*stretch` is the latest so far. */
static inline int64_t tt_gpu_gap(const tt_gpu_union *busy, uint32_t *stretch, const tt_gpu_work *work)
{
    bool follows = busy->begun && work->stretch <= *stretch;
    *stretch = TT_MAX(*stretch, work->stretch);
    return follows && work->start > busy->end ? work->start - busy->end : 0;
}

#endif
