#include "read/common/revise.h"

enum { RUN_BYTES = 128 << 10 };

typedef struct {
    tt_parsed *first;
    tt_gathered *gathered; /* By source, from the first. */
    tt_event_visit change;
    void *context;
} reviser;

static tt_status visit_all(tt_sorter *sorter, uint64_t kinds, tt_event_visit visit, void *context, tt_error *err)
{
    tt_cursor *cursor;
    TT_TRY(tt_sorter_read(sorter, &cursor, err));
    const tt_record *record;
    tt_status status;
    while ((status = tt_cursor_next(cursor, &record, err)) == TT_OK && record) {
        if (!(kinds & TT_KIND_BIT(((const tt_packed_event *)tt_record_payload(record))->kind)))
            continue;
        tt_event event;
        tt_unpack_event(record, &event);
        if ((status = visit(context, &event, err)) != TT_OK)
            break;
    }
    tt_cursor_close(cursor);
    return status;
}

tt_status tt_parsed_each(tt_parsed *parsed, uint64_t kinds, tt_event_visit visit, void *context, tt_error *err)
{
    return visit_all(parsed->sorter, kinds, visit, context, err);
}

static tt_status flush(const reviser *r, size_t part, tt_error *err)
{
    tt_parsed *to = (tt_parsed *)r->first->base.trace->sources.at[r->first->base.index + part];
    TT_NEED(tt_sorter_sort_run(to->sorter, &r->gathered[part].run), err);
    return tt_parsed_add(to, &r->gathered[part], err);
}

static tt_status move_event(void *context, tt_event *event, tt_error *err)
{
    const reviser *r = context;
    TT_TRY(r->change(r->context, event, err));
    if (!event->kind)
        return TT_OK;
    size_t part = r->first->base.trace->names.tracks.at[event->track].process - r->first->base.index;
    tt_gather(&r->gathered[part], event);
    return r->gathered[part].run.bytes.len < RUN_BYTES ? TT_OK : flush(r, part, err);
}

tt_status tt_parsed_revise(tt_parsed *parsed, tt_event_visit change, void *context, tt_error *err)
{
    size_t parts = parsed->base.trace->sources.len - parsed->base.index;
    reviser r = {parsed, calloc(parts, sizeof *r.gathered), change, context};
    tt_sorter *old = parsed->sorter;
    parsed->sorter = tt_parsed_new_sorter(parsed);
    parsed->base.kinds = 0;
    tt_status status =
        r.gathered && parsed->sorter ? visit_all(old, UINT64_MAX, move_event, &r, err) : tt_no_memory(err);
    for (size_t i = 0; r.gathered && i < parts; i++) {
        if (status == TT_OK)
            status = flush(&r, i, err);
        tt_run_free(&r.gathered[i].run);
    }
    free(r.gathered);
    tt_sorter_free(old);
    return status;
}
