#include "views/plot/lanes.h"

#include <math.h>

#include "analysis/tables/brief.h"
#include "analysis/time/account.h"
#include "model/origin.h"
#include "util/arrays.h"
#include "util/sums.h"
#include "views/plot/work.h"

/* Past so many bars, those that follow are joined within a part of the time so far. */
enum { MOST_EXACT_BARS = 1 << 15, PARTS_OF_TIME = 2000 };

typedef struct {
    tt_lanes *out;
    tt_query query;
    tt_time_account account;
    tt_origins *origins;
    tt_work_follower work;
    TT_VEC(uint8_t) causes; /* By slot: of an open op that is drawn; or else 0. */
    tt_map lane_at;
    tt_buf text;
} gatherer;

bool tt_join_bars(tt_bar *bar, const tt_bar *next, double grain)
{
    int64_t start = TT_MIN(bar->start, next->start), end = TT_MAX(bar->end, next->end);
    if (bar->cause != next->cause || (double)(end - start) > grain)
        return false;
    if (next->longest > bar->longest) {
        bar->longest = next->longest;
        bar->name = next->name;
    }
    bar->start = start;
    bar->end = end;
    bar->busy = tt_plus(bar->busy, next->busy);
    bar->count += next->count;
    return true;
}

static bool add_bar(gatherer *g, tt_lane_kind kind, bool on_device, tt_str lane_name, tt_bar bar)
{
    tt_lanes *out = g->out;
    tt_bar_lane fresh = {kind, on_device, tt_intern(&out->texts, lane_name), .first = bar.start};
    bar.lane = TT_FIND_OR_PUSH(g->lane_at, fresh.name, 2u * kind + on_device, out->lanes, fresh);
    if (fresh.name == TT_NONE || bar.name == TT_NONE || bar.lane == TT_NONE)
        return false;
    tt_bar_lane *lane = &out->lanes.at[bar.lane];
    bar.busy = bar.longest = bar.end - bar.start;
    bar.count = 1;
    lane->time = tt_plus(lane->time, bar.busy);
    lane->first = TT_MIN(lane->first, bar.start);
    if (lane->last_bar) {
        tt_bar *last = &out->bars.at[lane->last_bar - 1];
        if (kind == TT_LANE_ALL && last->end == bar.start && tt_join_bars(last, &bar, INFINITY))
            return true;
        if (out->bars.len >= MOST_EXACT_BARS &&
            (double)(bar.end - last->start) * PARTS_OF_TIME <= (double)(bar.end - out->bars.at->start)) {
            if (bar.busy > last->busy)
                last->cause = bar.cause;
            bar.cause = last->cause;
            return tt_join_bars(last, &bar, INFINITY);
        }
    }
    lane->last_bar = (uint32_t)out->bars.len + 1;
    return TT_PUSH(out->bars, bar);
}

static bool see_stretch(void *context, uint32_t step, tt_part part, int64_t start, int64_t time)
{
    gatherer *g = context;
    if (!time || !tt_keeps_step(&g->query, step))
        return true;
    g->text.len = 0;
    tt_add_part_words(&g->text, part);
    tt_bar bar = {start, start + time, .name = tt_intern(&g->out->texts, tt_buf_view(&g->text)), .cause = part.cause};
    return !g->text.failed && add_bar(g, TT_LANE_ALL, false, TT_STR(""), bar) &&
           (part.in_op || add_bar(g, TT_LANE_GAPS, false, TT_STR(""), bar));
}

/* Its name is in `text`, and `module` is a site or 0. */
static bool add_span(gatherer *g, bool on_device, uint32_t module, tt_bar bar)
{
    tt_str name = tt_buf_view(&g->text), path = tt_site_name(&g->query.trace->names, module);
    bar.name = tt_intern(&g->out->texts, name);
    if (g->text.failed || (on_device && !add_bar(g, TT_LANE_ALL, true, TT_STR(""), bar)))
        return false;
    if (tt_str_starts(path, TT_STR(TT_MODULE_FRAME)))
        path = tt_cstr(path.at + strlen(TT_MODULE_FRAME));
    return module ? add_bar(g, TT_LANE_MODULE, on_device, path, bar) : add_bar(g, TT_LANE_TYPE, on_device, name, bar);
}

static bool take_work(void *context, const tt_finished_work *work)
{
    gatherer *g = context;
    g->out->kernels++;
    g->text.len = 0;
    tt_add_brief_name(&g->text, tt_site_name(&g->query.trace->names, work->site));
    return add_span(g, true, work->origin.place == TT_NONE ? 0 : work->origin.place,
                    (tt_bar){work->start, work->end, .cause = work->origin.cause});
}

static bool see(gatherer *g, const tt_event *event, const tt_context *context)
{
    tt_origin origin;
    if (!tt_origins_see(g->origins, event, context, &origin))
        return false;
    uint8_t cause = context->cause ? context->cause : TT_CAUSE_OTHER_OPS;
    if (event->kind == TT_EV_CALL && context->launch)
        return tt_follow_launch(&g->work, (tt_work_origin){context->launch, origin.module, cause});
    if (tt_is_device_work(context->kind))
        return tt_follow_work(&g->work, event, context);
    if (context->kind != TT_EV_OP)
        return true;
    if (!TT_EXTEND(g->causes, (size_t)context->slot + 1))
        return false;
    uint8_t *open = &g->causes.at[context->slot];
    if (event->kind != TT_EV_END) {
        bool is_drawn =
            context->outer == TT_NONE && tt_is_real(event, context) && tt_keeps_event(&g->query, event, context);
        *open = is_drawn ? cause : TT_NO_CAUSE;
        return true;
    }
    if (!*open || !tt_is_real(event, context))
        return true;
    /* Only at its end does a backward op have the module of the node inside it. */
    g->out->ops++;
    g->text.len = 0;
    tt_buf_str(&g->text, tt_short_op_name(tt_site_name(&g->query.trace->names, event->site)));
    return add_span(g, false, origin.module,
                    (tt_bar){context->begin, TT_MAX(event->time, context->begin), .cause = *open});
}

static tt_status update(void *state, tt_query *query, tt_batch batch, tt_error *err)
{
    (void)query;
    for (size_t i = 0; i < batch.count; i++)
        TT_NEED(see(state, &batch.events[i], &batch.contexts[i]), err);
    TT_NEED(tt_release_work(&((gatherer *)state)->work, false), err);
    return TT_OK;
}

static tt_status gather(gatherer *g, tt_trace *trace, const tt_select *select, tt_error *err)
{
    tt_query *q = &g->query;
    TT_TRY(tt_query_open(q, trace, select, TT_QUERY_SURVEY | TT_QUERY_MAY_SKIP, err));
    TT_TRY(tt_query_choose_steps(q, NULL, err));
    TT_NEED(g->origins = tt_origins_new(trace), err);
    g->work = (tt_work_follower){.query = q, .take = take_work, .context = g};
    g->account = (tt_time_account){.parts.query = q, .is_for_summary = true, .watcher = {see_stretch, g}};
    tt_observer observers[2] = {{update, g, q, {.unwanted.kinds = TT_TENSOR_KINDS, .causes = true}}};
    TT_TRY(tt_time_account_begin(&g->account, &observers[1], err));
    TT_TRY(tt_pass_run(observers, TT_COUNT(observers), err));
    TT_NEED(tt_release_work(&g->work, true), err);
    return tt_time_account_finish(&g->account, err);
}

tt_status tt_gather_lanes(tt_figure *f, const tt_select *select, tt_lanes *out, tt_error *err)
{
    gatherer g = {.out = out};
    tt_status status = gather(&g, f->trace, select, err);
    tt_notes_copy(&f->notes, NULL, &g.query.notes);
    tt_time_account_free(&g.account);
    tt_origins_free(g.origins);
    tt_query_close(&g.query);
    tt_map_free(&g.lane_at);
    tt_work_follower_free(&g.work);
    TT_FREE_EACH(g.causes.at, g.text.at);
    return status;
}

void tt_lanes_free(tt_lanes *lanes)
{
    free(lanes->lanes.at);
    free(lanes->bars.at);
    tt_interner_free(&lanes->texts);
}
