#include "analysis/pivot.h"

enum { UNJUDGED = 0, LEFT_OUT = 1, FIRST_OP = 2 };

typedef struct {
    uint32_t column; /* TT_NONE if it has none. */
    bool keep_first;
} phase_use;

/* Most events belong to the same row as the last one of their site. */
typedef struct {
    uint32_t op;   /* Sites that differ only in their attributes are one op. */
    uint32_t step; /* Plus one. */
    uint32_t row;
} site_use;

typedef struct {
    uint32_t next; /* Of the same step, or free; plus one. */
    uint32_t op;
} row_link;

typedef struct {
    uint64_t events;
    uint32_t first, last; /* Plus one. */
} step_rows;

struct tt_phase_rows {
    tt_pivot_state *pivot;
    phase_use *phases;
    site_use *sites;
    step_rows *steps;
    size_t step_count;
    tt_map ops, open; /* By name and type; by op and step. */
    tt_buf rows;
    TT_VEC(row_link) links;
    uint32_t spare;
};

tt_phase_rows *tt_phase_rows_new(tt_pivot_state *pivot)
{
    const tt_names *names = &pivot->query.trace->names;
    tt_phase_rows *r = malloc(sizeof *r);
    if (!r)
        return NULL;
    *r = (tt_phase_rows){.pivot = pivot,
                         .phases = malloc((names->phases.len + 1) * sizeof *r->phases),
                         .sites = calloc(names->sites.items.len, sizeof *r->sites),
                         .steps = calloc(pivot->query.steps.steps.len + 1, sizeof *r->steps),
                         .step_count = pivot->query.steps.steps.len};
    if (!r->phases || !r->sites || !r->steps) {
        tt_phase_rows_free(r);
        return NULL;
    }
    tt_repeat repeat = pivot->opts.repeat;
    for (size_t i = 0; i < names->phases.len; i++)
        r->phases[i] =
            (phase_use){TT_NONE, repeat ? repeat == TT_REPEAT_FIRST : names->phases.at[i].flags & TT_PHASE_KEEP_FIRST};
    for (uint32_t column = 0; column < pivot->phases.len; column++)
        r->phases[pivot->phases.at[column]].column = column;
    return r;
}

static tt_pivot_row *row_at(const tt_phase_rows *r, uint32_t index)
{
    return (tt_pivot_row *)(void *)(r->rows.at + index * tt_pivot_row_size(r->pivot));
}

static bool judge(tt_phase_rows *r, uint32_t id)
{
    tt_query *q = &r->pivot->query;
    const tt_site *site = tt_names_site(&q->trace->names, id);
    uint32_t *op = &r->sites[id].op;
    if (!tt_keeps_op(q, id, TT_EV_PHASE, NULL) || !tt_keeps_device(q, id, false)) {
        *op = LEFT_OUT;
        return true;
    }
    *op = tt_map_get(&r->ops, site->name, site->type);
    return *op != TT_NONE || tt_map_put(&r->ops, site->name, site->type, *op = FIRST_OP + (uint32_t)r->ops.len);
}

static bool find_row(tt_phase_rows *r, uint32_t id, uint32_t step)
{
    site_use *site = &r->sites[id];
    site->step = step + 1;
    if ((site->row = tt_map_get(&r->open, site->op, step)) != TT_NONE)
        return true;
    if (!r->spare) {
        if (!tt_buf_room(&r->rows, tt_pivot_row_size(r->pivot)) || !TT_PUSH(r->links, (row_link){0}))
            return false;
        r->rows.len += tt_pivot_row_size(r->pivot);
        r->spare = (uint32_t)r->links.len;
    }
    step_rows *of_step = &r->steps[step];
    *(of_step->last ? &r->links.at[of_step->last - 1].next : &of_step->first) = r->spare;
    of_step->last = r->spare;
    site->row = r->spare - 1;
    r->spare = r->links.at[site->row].next;
    r->links.at[site->row] = (row_link){0, site->op};
    tt_pivot_row *row = row_at(r, site->row);
    *row = (tt_pivot_row){.step = step, .site = id, .kind = TT_EV_PHASE};
    for (size_t i = 0; i < r->pivot->width; i++)
        row->times[i] = TT_NO_TIME;
    return tt_map_put(&r->open, site->op, step, site->row);
}

static tt_status finish_step(tt_phase_rows *r, uint32_t step, tt_error *err)
{
    for (uint32_t at = r->steps[step].first; at;) {
        row_link *link = &r->links.at[at - 1];
        TT_TRY(tt_pivot_keep(r->pivot, row_at(r, at - 1), err));
        tt_map_take(&r->open, link->op, step);
        uint32_t next = link->next;
        link->next = r->spare;
        r->spare = at;
        at = next;
    }
    return TT_OK;
}

tt_status tt_phase_rows_see(tt_phase_rows *r, tt_batch batch, tt_error *err)
{
    tt_query *q = &r->pivot->query;
    for (size_t i = 0; i < batch.count; i++) {
        const tt_event *event = &batch.events[i];
        uint32_t step = batch.contexts[i].step;
        if (event->kind != TT_EV_PHASE || event->has & TT_IS_RESTATED)
            continue;
        if (TT_UNLIKELY(step >= r->step_count || r->steps[step].events == tt_query_step(q, step)->phase_events))
            return tt_fail(err, TT_BAD_INPUT, "%s: it changed while it was being read", q->trace->sources.at[0]->path);
        site_use *site = &r->sites[event->site];
        TT_NEED(site->op != UNJUDGED || judge(r, event->site), err);
        if (site->op != LEFT_OUT && tt_keeps_step(q, step)) {
            TT_NEED(site->step == step + 1 || find_row(r, event->site, step), err);
            phase_use phase = r->phases[event->phase];
            int64_t *times = row_at(r, site->row)->times;
            if (phase.column != TT_NONE && (!phase.keep_first || times[phase.column] == TT_NO_TIME))
                times[phase.column] = event->time;
        } else {
            q->passed_over++;
        }
        if (++r->steps[step].events == tt_query_step(q, step)->phase_events)
            TT_TRY(finish_step(r, step, err));
    }
    return TT_OK;
}

void tt_phase_rows_free(tt_phase_rows *r)
{
    if (!r)
        return;
    free(r->phases);
    free(r->sites);
    free(r->steps);
    free(r->rows.at);
    free(r->links.at);
    tt_map_free(&r->ops);
    tt_map_free(&r->open);
    free(r);
}
