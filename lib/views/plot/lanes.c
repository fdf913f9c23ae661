#include "views/plot/lanes.h"

#include <math.h>

#include "analysis/tables/brief.h"
#include "analysis/time/account.h"
#include "model/launches.h"
#include "model/origin.h"
#include "util/arrays.h"
#include "util/sums.h"

/* Past so many bars, those that follow are joined within a part of the time so far. */
enum { MOST_EXACT_BARS = 1 << 15, PARTS_OF_TIME = 2000 };

/* Of an open op or kernel, or of a launch. */
typedef struct {
    uint64_t launch;
    uint32_t module; /* A site. */
    uint8_t cause;
    bool is_kept;
} origin;

typedef struct {
    tt_lanes *out;
    tt_query query;
    tt_time_account account;
    tt_origins *origins;
    TT_VEC(origin) open, launches;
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

static bool end_span(gatherer *g, const tt_event *end, const tt_context *context, origin from)
{
    const tt_trace *trace = g->query.trace;
    bool on_device = context->kind != TT_EV_OP;
    tt_str name = tt_site_name(&trace->names, end->site);
    g->text.len = 0;
    if (on_device)
        tt_add_brief_name(&g->text, name);
    else
        tt_buf_str(&g->text, tt_short_op_name(name));
    name = tt_buf_view(&g->text);
    ++*(on_device ? &g->out->kernels : &g->out->ops);
    tt_bar bar = {context->begin, TT_MAX(end->time, context->begin), .name = tt_intern(&g->out->texts, name),
                  .cause = from.cause};
    if (g->text.failed || (on_device && !add_bar(g, TT_LANE_ALL, true, TT_STR(""), bar)))
        return false;
    tt_str module = tt_site_name(&trace->names, from.module);
    if (tt_str_starts(module, TT_STR(TT_MODULE_FRAME)))
        module = tt_cstr(module.at + strlen(TT_MODULE_FRAME));
    return from.module ? add_bar(g, TT_LANE_MODULE, on_device, module, bar)
                       : add_bar(g, TT_LANE_TYPE, on_device, name, bar);
}

static origin origin_of_work(const gatherer *g, const tt_event *event, const tt_context *context)
{
    size_t at = context->launch % TT_LAUNCH_WINDOW;
    bool is_launched = context->launch && at < g->launches.len && g->launches.at[at].launch == context->launch;
    origin it = is_launched ? g->launches.at[at] : (origin){.cause = TT_CAUSE_OTHER_OPS};
    it.cause = (uint8_t)tt_cause_of_work(tt_meaning_of(g->query.trace, event->site), it.cause);
    return it;
}

static bool see(gatherer *g, const tt_event *event, const tt_context *context)
{
    tt_origin place;
    if (!tt_origins_see(g->origins, event, context, &place))
        return false;
    origin own = {context->launch, place.module, context->cause ? context->cause : TT_CAUSE_OTHER_OPS, false};
    if (event->kind == TT_EV_CALL && context->launch) {
        size_t at = context->launch % TT_LAUNCH_WINDOW;
        if (!TT_EXTEND(g->launches, at + 1))
            return false;
        g->launches.at[at] = own;
    }
    bool is_work = tt_is_device_work(context->kind);
    if (!is_work && context->kind != TT_EV_OP)
        return true;
    if (!TT_EXTEND(g->open, (size_t)context->slot + 1))
        return false;
    origin *open = &g->open.at[context->slot];
    if (event->kind != TT_EV_END) {
        *open = is_work ? origin_of_work(g, event, context) : own;
        open->is_kept = (is_work || context->outer == TT_NONE) && tt_is_real(event, context) &&
                        tt_keeps_event(&g->query, event, context);
        return true;
    }
    if (!is_work) /* A backward op's module is known only once its node has begun. */
        open->module = place.module;
    bool is_kept = open->is_kept && !(event->has & TT_IS_RESTATED);
    open->is_kept = false;
    return !is_kept || end_span(g, event, context, *open);
}

static tt_status update(void *state, tt_query *query, tt_batch batch, tt_error *err)
{
    (void)query;
    for (size_t i = 0; i < batch.count; i++)
        TT_NEED(see(state, &batch.events[i], &batch.contexts[i]), err);
    return TT_OK;
}

static tt_status gather(gatherer *g, tt_trace *trace, const tt_select *select, tt_error *err)
{
    tt_query *q = &g->query;
    TT_TRY(tt_query_open(q, trace, select, TT_QUERY_SURVEY | TT_QUERY_MAY_SKIP, err));
    TT_TRY(tt_query_choose_steps(q, NULL, err));
    TT_NEED(g->origins = tt_origins_new(trace), err);
    g->account = (tt_time_account){.parts.query = q, .is_for_summary = true, .watcher = {see_stretch, g}};
    tt_observer observers[2] = {{update, g, q, {.unwanted.kinds = TT_TENSOR_KINDS, .causes = true}}};
    TT_TRY(tt_time_account_begin(&g->account, &observers[1], err));
    TT_TRY(tt_pass_run(observers, TT_COUNT(observers), err));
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
    TT_FREE_EACH(g.open.at, g.launches.at, g.text.at);
    return status;
}

void tt_lanes_free(tt_lanes *lanes)
{
    free(lanes->lanes.at);
    free(lanes->bars.at);
    tt_interner_free(&lanes->texts);
}
