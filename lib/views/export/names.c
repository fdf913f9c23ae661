/* What things are called in every exported format. */
#include <inttypes.h>

#include "core/attribute.h"
#include "torch/names.h"
#include "views/export/scene.h"

static tt_buf *fresh_text(tt_scene *s)
{
    s->failed |= s->text.failed;
    s->text.len = 0;
    return &s->text;
}

tt_str tt_group_name(tt_scene *s, uint32_t index)
{
    tt_lane_group group = s->groups.at[index];
    tt_buf *text = fresh_text(s);
    tt_buf_str(text, tt_trace_string(s->query.trace, s->query.steps.sessions.at[group.session].name));
    tt_buf_str(text, text->len && group.device ? TT_STR(" ") : TT_STR(""));
    tt_buf_str(text, tt_trace_string(s->query.trace, group.device));
    return text->len ? tt_buf_view(text) : TT_STR("trace");
}

tt_str tt_lane_name(tt_scene *s, uint32_t index)
{
    const tt_lane *lane = &s->lanes.at[index];
    const tt_track *track = lane->track == TT_NONE ? NULL : &s->query.trace->names.tracks.at[lane->track];
    tt_buf *text = fresh_text(s);
    tt_buf_str(text, !track ? TT_STR("steps") : tt_trace_string(s->query.trace, track->label));
    if (!text->len && track)
        tt_buf_printf(text, "%s %s", s->groups.at[lane->group].device ? "stream" : "thread",
                      tt_trace_string(s->query.trace, track->thread).at);
    if (lane->number)
        tt_buf_printf(text, " (overlap %" PRIu32 ")", lane->number);
    return tt_buf_view(text);
}

tt_str tt_item_name(tt_scene *s, const tt_item *item)
{
    const tt_accounts *accounts = &s->items.replay.accounts;
    tt_buf *text = fresh_text(s);
    if (item->kind >= TT_ITEM_ALLOCATED)
        tt_buf_printf(text, "%s %s", tt_account_device(accounts, &accounts->all.at[item->site]).at,
                      item->kind == TT_ITEM_ALLOCATED ? "allocated" : "reserved");
    else if (item->kind == TT_EV_ITER_START)
        tt_buf_printf(text, "%s%" PRId64, s->opts.as == TT_AS_CHROME ? TT_PROFILER_STEP : "step ", item->step);
    else if (item->kind == TT_EV_REQUEST_FAILED || item->kind == TT_EV_LOST)
        tt_buf_printf(text, item->kind == TT_EV_LOST ? "lost events" : "failed request");
    else
        return tt_site_name(&s->query.trace->names, item->site);
    return tt_buf_view(text);
}

const char *tt_item_category(const tt_item *item)
{
    static const char *const categories[TT_EV_KINDS] = {
        [TT_EV_PHASE] = "cpu_op",          [TT_EV_ITER_START] = "user_annotation",
        [TT_EV_SAMPLE] = "sample",         [TT_EV_OP] = "cpu_op",
        [TT_EV_SCOPE] = "user_annotation", [TT_EV_FRAME] = "python_function",
        [TT_EV_CALL] = "cuda_runtime",     [TT_EV_KERNEL] = "kernel",
        [TT_EV_COPY] = "gpu_memcpy",       [TT_EV_FILL] = "gpu_memset",
        [TT_EV_DEVICE_NOTE] = "cuda_sync", [TT_EV_PROFILER] = "overhead",
        [TT_EV_MODULE] = "module",         [TT_EV_COLLECTION] = "gc",
    };
    const char *category = item->kind < TT_EV_KINDS ? categories[item->kind] : NULL;
    return category ? category : "other";
}

const char *tt_item_value_name(const tt_item *item, unsigned slot)
{
    static const char *const of_spans[TT_VALUES] = {"External id", "correlation", "Sequence number", NULL};
    if (!(item->has >> slot & 1))
        return NULL;
    if (tt_begins_span(item->kind))
        return of_spans[slot];
    if (slot)
        return NULL;
    if (item->kind == TT_EV_REQUEST_FAILED)
        return "bytes";
    return item->kind == TT_EV_LOST ? "count" : NULL;
}
