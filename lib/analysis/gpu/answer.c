#include "analysis/gpu/answer.h"

#include <math.h>

uint32_t tt_gpu_stretch(tt_gpu_answer *a, uint32_t step)
{
    while (a->stretch_of_step.len <= step) {
        const tt_step *next = tt_query_step(&a->query, (uint32_t)a->stretch_of_step.len);
        tt_gpu_stretch_count *count = &a->stretches[next->session];
        if (next->numbered) {
            count->number += count->in_selected && !next->selected;
            count->in_selected = next->selected;
        }
        if (!TT_PUSH(a->stretch_of_step, count->number))
            return TT_NONE;
    }
    return a->stretch_of_step.at[step];
}

bool tt_gpu_keeps_interval(const tt_query *q, uint32_t step, int64_t start, int64_t end)
{
    int64_t from = q->selection.from;
    return (start >= from || end > from) && tt_keeps_moment(q, step, TT_MAX(start, from));
}

void tt_gpu_put_ratio(tt_table *table, double part, double whole, unsigned places)
{
    double scale = pow(10, places);
    tt_put_real_if(table, whole > 0, round(scale * part / whole) / scale);
}

void tt_gpu_put_shares(const tt_gpu_answer *a, tt_table *table, const tt_gpu_row *row)
{
    tt_gpu_put_ratio(table, 100 * (double)row->total, (double)a->whole, 2);
    tt_gpu_put_ratio(table, 100 * (double)a->so_far, (double)a->whole, 2);
}
