#include "analysis/tables/pivot.h"

typedef struct {
    int64_t start, end;
    uint32_t site;
} device_work;

typedef struct {
    uint32_t step, site;
    uint32_t device_site; /* Of its first device work; its own if it has none. */
    tt_identity identity;
    tt_origin origin;
    uint8_t kind; /* 0 if it gets no row. */
    bool is_inner;
    bool launched_wanted; /* A kernel that --kernel names. */
    int64_t times[TT_SPAN_COLUMNS];
} open_row;

struct tt_span_rows {
    tt_pivot_state *pivot;
    tt_sorter *work; /* By the number of the launch. */
    tt_cursor *cursor;
    const tt_record *next_work;
    TT_VEC(open_row) open; /* By slot. */
    tt_pivot_row *scratch;
    tt_origins *origins; /* NULL without `context`. */
    tt_content_reader contents;
};

tt_span_rows *tt_span_rows_new(tt_pivot_state *pivot)
{
    tt_span_rows *r = malloc(sizeof *r);
    if (!r)
        return NULL;
    *r = (tt_span_rows){.pivot = pivot,
                        .work = tt_sorter_new(&pivot->query.trace->sort_memory, NULL, NULL),
                        .scratch = malloc(tt_pivot_row_size(pivot) + sizeof(tt_origin))};
    if (!r->work || !r->scratch ||
        (pivot->opts.context && !((r->origins = tt_origins_new(pivot->query.trace)) &&
                                  tt_content_reader_init(&r->contents, pivot->query.trace)))) {
        tt_span_rows_free(r);
        return NULL;
    }
    for (size_t i = 0; i < pivot->width; i++)
        r->scratch->times[i] = TT_NO_TIME;
    return r;
}

tt_status tt_span_rows_survey(tt_span_rows *r, tt_batch batch, tt_error *err)
{
    for (size_t i = 0; i < batch.count; i++) {
        const tt_context *context = &batch.contexts[i];
        if (batch.events[i].kind != TT_EV_END || !tt_is_device_work(context->kind) || !context->in_op)
            continue;
        device_work work;
        memset(&work, 0, sizeof work); /* Its padding may be written to disk. */
        work.start = context->begin;
        work.end = batch.events[i].time;
        work.site = batch.events[i].site;
        TT_TRY(tt_sorter_add(r->work, (int64_t)context->launch, &work, sizeof work, err));
    }
    return TT_OK;
}

static void add_work(open_row *op, int64_t launch, device_work work)
{
    int64_t *times = op->times;
    if (work.start < times[TT_GPU_START])
        op->device_site = work.site;
    times[TT_GPU_END] = times[TT_GPU_START] == TT_NO_TIME ? work.end : TT_MAX(times[TT_GPU_END], work.end);
    times[TT_GPU_START] = TT_MIN(times[TT_GPU_START], work.start);
    times[TT_LAUNCH] = TT_MIN(times[TT_LAUNCH], launch);
}

static tt_status see_call(tt_span_rows *r, const tt_event *call, const tt_context *context, tt_error *err)
{
    if (!r->cursor) {
        TT_TRY(tt_sorter_read(r->work, &r->cursor, err));
        TT_TRY(tt_cursor_next(r->cursor, &r->next_work, err));
    }
    while (r->next_work && (uint64_t)r->next_work->key <= context->launch) {
        const device_work *work = tt_record_payload(r->next_work);
        if ((uint64_t)r->next_work->key == context->launch && context->outer != TT_NONE) {
            open_row *op = &r->open.at[context->outer];
            add_work(op, call->time, *work);
            op->launched_wanted |= tt_keeps_kernel(&r->pivot->query, work->site);
        }
        TT_TRY(tt_cursor_next(r->cursor, &r->next_work, err));
    }
    return TT_OK;
}

static tt_status finish_row(tt_span_rows *r, open_row *row, tt_error *err)
{
    tt_query *q = &r->pivot->query;
    unsigned kind = row->kind;
    row->kind = 0;
    if (!kind || (row->is_inner && r->pivot->opts.top_level))
        return TT_OK;
    if (!tt_keeps_step(q, row->step) || !(row->launched_wanted || tt_keeps_kernel(q, row->site)) ||
        !tt_keeps_op(q, row->site, kind, &row->identity) || !tt_keeps_device(q, row->device_site, true)) {
        q->passed_over++;
        return TT_OK;
    }
    *r->scratch = (tt_pivot_row){.step = row->step, .site = row->site, .identity = row->identity, .kind = kind};
    memcpy(r->scratch->times + r->pivot->phases.len, row->times, sizeof row->times);
    memcpy(r->scratch->times + r->pivot->width, &row->origin, sizeof row->origin);
    return tt_pivot_keep(r->pivot, r->scratch, err);
}

/* A micro-batch ends with its backward pass. */
static bool find_micro_batch(tt_span_rows *r, const tt_event *op, const tt_context *context, tt_origin *origin)
{
    if (!TT_EXTEND(r->pivot->contents, (size_t)context->step + 1))
        return false;
    if (op->has & TT_IS_RESTATED || !(op->has & TT_HAS_STEP))
        return true;
    tt_step_content *content = &r->pivot->contents.at[context->step];
    tt_content_see_op(&r->contents, content, op, context->outer == TT_NONE);
    const tt_site_meaning *site = tt_meaning_of(r->contents.trace, op->site);
    const open_row *outer = context->outer == TT_NONE ? NULL : &r->open.at[context->outer];
    origin->micro = outer && outer->step == context->step && !site->recorded_phase
                        ? outer->origin.micro
                        : content->backward_passes + (tt_pass_of(site) != TT_BACKWARD_PASS);
    return true;
}

static tt_status begin_row(tt_span_rows *r, const tt_event *event, const tt_context *context, tt_origin origin,
                           tt_error *err)
{
    TT_NEED(TT_EXTEND(r->open, (size_t)context->slot + 1), err);
    open_row *row = &r->open.at[context->slot];
    TT_TRY(finish_row(r, row, err)); /* The slot's last span, if its end was lost. */
    bool is_op = event->kind == TT_EV_OP;
    origin.micro = 0;
    TT_NEED(!is_op || !r->origins || find_micro_batch(r, event, context, &origin), err);
    *row = (open_row){
        .step = context->step,
        .site = event->site,
        .device_site = event->site,
        .identity = context->identity,
        .origin = origin,
        .kind = event->has & TT_IS_RESTATED ? 0 : event->kind,
        .is_inner = is_op && context->outer != TT_NONE,
        .times = {TT_NO_TIME, context->launch ? context->launch_time : TT_NO_TIME, TT_NO_TIME, TT_NO_TIME, TT_NO_TIME}};
    row->times[is_op ? TT_CPU_START : TT_GPU_START] = event->time;
    return TT_OK;
}

static tt_status end_row(tt_span_rows *r, const tt_event *event, const tt_context *context, tt_origin origin,
                         tt_error *err)
{
    open_row *row = &r->open.at[context->slot];
    origin.micro = row->origin.micro;
    row->origin = origin;
    row->is_inner &= context->outer != TT_NONE; /* It may have outlasted what it began in. */
    row->times[context->kind == TT_EV_OP ? TT_CPU_END : TT_GPU_END] =
        event->has & TT_IS_RESTATED ? TT_NO_TIME : event->time;
    if (context->kind == TT_EV_OP && context->outer != TT_NONE && row->times[TT_GPU_START] != TT_NO_TIME)
        add_work(&r->open.at[context->outer], row->times[TT_LAUNCH],
                 (device_work){row->times[TT_GPU_START], row->times[TT_GPU_END], row->device_site});
    return finish_row(r, row, err);
}

tt_status tt_span_rows_see(tt_span_rows *r, tt_batch batch, tt_error *err)
{
    for (size_t i = 0; i < batch.count; i++) {
        const tt_event *event = &batch.events[i];
        const tt_context *context = &batch.contexts[i];
        tt_origin origin = {0};
        TT_NEED(!r->origins || tt_origins_see(r->origins, event, context, &origin), err);
        if (context->kind == TT_EV_OP || (tt_is_device_work(context->kind) && !context->in_op))
            TT_TRY(event->kind == TT_EV_END ? end_row(r, event, context, origin, err)
                                            : begin_row(r, event, context, origin, err));
        else if (event->kind == TT_EV_CALL && context->kind && context->launch)
            TT_TRY(see_call(r, event, context, err));
    }
    return TT_OK;
}

tt_status tt_span_rows_finish(tt_span_rows *r, tt_error *err)
{
    for (size_t slot = 0; slot < r->open.len; slot++)
        TT_TRY(finish_row(r, &r->open.at[slot], err));
    return TT_OK;
}

void tt_span_rows_free(tt_span_rows *r)
{
    if (!r)
        return;
    tt_cursor_close(r->cursor);
    tt_sorter_free(r->work);
    free(r->open.at);
    free(r->scratch);
    tt_origins_free(r->origins);
    tt_content_reader_free(&r->contents);
    free(r);
}
