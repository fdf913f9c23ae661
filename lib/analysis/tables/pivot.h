/* What the parts of `pivot` share: rows are gathered from phases and from spans, sorted, and then written. */
#ifndef TT_TABLES_PIVOT_H
#define TT_TABLES_PIVOT_H

#include "model/analysis.h"
#include "model/origin.h"

/* It sorts after every time. */
#define TT_NO_TIME INT64_MAX

/* The columns of spans, which come after those of phases. */
enum { TT_CPU_START, TT_LAUNCH, TT_CPU_END, TT_GPU_START, TT_GPU_END, TT_SPAN_COLUMNS };

typedef struct {
    uint32_t step, site;
    tt_identity identity;
    uint32_t kind;
    int64_t times[]; /* With `context`, a span's row has its tt_origin after them. */
} tt_pivot_row;

typedef struct {
    tt_query query;
    tt_pivot_opts opts;
    TT_VEC(uint32_t) phases; /* The phases that have a column. */
    size_t width;            /* Times in a row. */
    tt_sorter *rows;
    TT_VEC(tt_step_content) contents; /* By step, with `context`. */
} tt_pivot_state;

static inline size_t tt_pivot_row_size(const tt_pivot_state *pivot)
{
    return sizeof(tt_pivot_row) + pivot->width * sizeof(int64_t);
}

tt_status tt_pivot_keep(tt_pivot_state *pivot, const tt_pivot_row *row, tt_error *err);

/* Rows from ops' phases. They are gathered during the survey, taking a step that has long been quiet for finished. If
 * one comes back after all, they are gathered again, `counted`: then the survey's counts say exactly when each is. */
typedef struct tt_phase_rows tt_phase_rows;
tt_phase_rows *tt_phase_rows_new(tt_pivot_state *pivot, bool counted);
tt_status tt_phase_rows_see(tt_phase_rows *rows, tt_batch batch, tt_error *err);
bool tt_phase_rows_misjudged(const tt_phase_rows *rows);
tt_status tt_phase_rows_finish(tt_phase_rows *rows, tt_error *err);
void tt_phase_rows_free(tt_phase_rows *rows);

/* Rows from spans. Device work may come any time after its op has ended, so a survey sorts it by launch first; then
 * each call knows its work at once, and each op is finished when it ends. */
typedef struct tt_span_rows tt_span_rows;
tt_span_rows *tt_span_rows_new(tt_pivot_state *pivot);
tt_status tt_span_rows_survey(tt_span_rows *rows, tt_batch batch, tt_error *err);
tt_status tt_span_rows_see(tt_span_rows *rows, tt_batch batch, tt_error *err);
tt_status tt_span_rows_finish(tt_span_rows *rows, tt_error *err);
void tt_span_rows_free(tt_span_rows *rows);

#endif
