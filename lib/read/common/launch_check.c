#include "read/common/launch_check.h"

#include <inttypes.h>

#include "core/attribute.h"
#include "read/common/recent.h"
#include "read/common/revise.h"
#include "util/arrays.h"
#include "util/calendar.h"
#include "util/text.h"

/* How long before its launch work may seem to start, and how far outside the time of all the calls it may lie. */
#define MOST_SKEW (TT_NS_PER_SECOND / 10)
#define MOST_DISTANCE (3600 * TT_NS_PER_SECOND)

typedef enum { UNKNOWN, OTHER, KERNEL, GRAPH, TRANSFER, CAPTURE_BEGINS, CAPTURE_ENDS } call_kind;
/* What a launch waits for. A graph's stays after its first kernel. */
enum { OWES_KERNEL = 1, STAYS = 2 };
enum { EARLY_STARTS = 2 * TT_RECENT_KEYS };

typedef struct {
    int64_t correlation, end;
    bool is_set;
} last_launch;

typedef struct {
    tt_parsed *source;
    TT_VEC(uint8_t) kinds;       /* By site. */
    TT_VEC(last_launch) threads; /* By track. */
    tt_recent launches;          /* Those that wait for their work, by correlation. */
    tt_recent early;             /* Work that waits for its launch: its place in `early_starts`. */
    TT_VEC(int64_t) early_starts;
    uint64_t early_count;
    tt_map late_launches; /* Those long after their work: places in `late_times`. */
    TT_VEC(int64_t) late_times;
    tt_step_span calls, work; /* Times, from the first start to the last end. */
    int64_t last_correlation;
    uint64_t kernel_launches, owed, reused, captures, pieces, broken;
} checker;

static call_kind kind_named(tt_str name)
{
    if (tt_str_has(name, "Launch") && tt_str_has(name, "Graph"))
        return GRAPH;
    if (tt_str_has(name, "Launch") && tt_str_has(name, "Kernel"))
        return KERNEL;
    if (tt_str_has(name, "Memcpy") || tt_str_has(name, "Memset"))
        return TRANSFER;
    if (tt_str_has(name, "StreamBeginCapture"))
        return CAPTURE_BEGINS;
    return tt_str_has(name, "StreamEndCapture") ? CAPTURE_ENDS : OTHER;
}

static int64_t end_of(const tt_event *span)
{
    return span->time + (span->has & TT_HAS_LENGTH ? (int64_t)span->span : 0);
}

static void widen(tt_step_span *times, const tt_event *span)
{
    *times = (tt_step_span){TT_MIN(times->first, span->time), TT_MAX(times->last, end_of(span))};
}

/* False if no launch waits under that id. */
static bool settle(checker *c, int64_t correlation, bool *failed)
{
    uint32_t waits = tt_recent_take(&c->launches, (uint64_t)correlation, 0);
    if (waits == TT_NONE)
        return false;
    c->owed -= waits & OWES_KERNEL;
    *failed |= waits & STAYS && !tt_recent_put(&c->launches, (uint64_t)correlation, 0, STAYS);
    return true;
}

static bool see_work(checker *c, const tt_event *work)
{
    bool is_lost = tt_has_lost_start(c->source, work), failed = false;
    if (!is_lost) {
        widen(&c->work, work);
        c->pieces++;
    }
    int64_t correlation = work->value[TT_V_CORRELATION];
    if (!tt_has_value(work, TT_V_CORRELATION) || settle(c, correlation, &failed))
        return !failed;
    /* Ids rise with time, so where no launch is remembered, work with an earlier one has had its launch. */
    if ((!c->kernel_launches && correlation <= c->last_correlation) ||
        tt_recent_get(&c->early, (uint64_t)correlation, 0) != TT_NONE)
        return true;
    uint32_t at = (uint32_t)(c->early_count++ % EARLY_STARTS);
    if (!TT_EXTEND(c->early_starts, (size_t)at + 1))
        return false;
    c->early_starts.at[at] = is_lost ? INT64_MAX : work->time;
    return tt_recent_put(&c->early, (uint64_t)correlation, 0, at);
}

static bool remember_launch(checker *c, const tt_event *call, call_kind kind, bool has_work)
{
    int64_t correlation = call->value[TT_V_CORRELATION];
    last_launch *last = &c->threads.at[call->track];
    /* A runtime's launch holds its driver's, and the kernel may have the id of either. */
    bool is_nested = last->is_set && call->time < last->end && end_of(call) <= last->end, failed = false;
    if (last->is_set && last->correlation == correlation)
        return true;
    if (is_nested)
        settle(c, last->correlation, &failed);
    else
        *last = (last_launch){correlation, end_of(call), true};
    c->kernel_launches += kind != TRANSFER;
    uint32_t known = tt_recent_get(&c->launches, (uint64_t)correlation, 0);
    if (known != TT_NONE) {
        c->reused += kind != TRANSFER && known & OWES_KERNEL;
        return !failed;
    }
    /* What is launched while a graph is being captured does not run. */
    bool owes = kind != TRANSFER && !has_work && !is_nested && !c->captures;
    c->owed += owes;
    uint32_t waits = (owes ? OWES_KERNEL : 0) | (kind == GRAPH ? STAYS : 0);
    return !failed && ((has_work && !waits) || tt_recent_put(&c->launches, (uint64_t)correlation, 0, waits));
}

static bool see_call(checker *c, const tt_event *call)
{
    uint8_t *kind = &c->kinds.at[call->site];
    if (!*kind)
        *kind = (uint8_t)kind_named(tt_site_name(&c->source->base.trace->names, call->site));
    if (tt_has_lost_start(c->source, call))
        return true;
    widen(&c->calls, call);
    if (*kind == CAPTURE_BEGINS)
        c->captures++;
    else if (*kind == CAPTURE_ENDS && c->captures)
        c->captures--;
    if (!tt_has_value(call, TT_V_CORRELATION))
        return true;
    int64_t correlation = call->value[TT_V_CORRELATION];
    c->last_correlation = TT_MAX(c->last_correlation, correlation);
    uint32_t early = tt_recent_take(&c->early, (uint64_t)correlation, 0);
    if (early != TT_NONE && c->early_starts.at[early] < call->time - MOST_SKEW && c->late_times.len < TT_RECENT_KEYS &&
        !(tt_map_put(&c->late_launches, (uint64_t)correlation, 0, (uint32_t)c->late_times.len) &&
          TT_PUSH(c->late_times, call->time)))
        return false;
    return *kind < KERNEL || *kind > TRANSFER || remember_launch(c, call, *kind, early != TT_NONE);
}

static tt_status see(void *context, tt_event *event, tt_error *err)
{
    TT_NEED(event->kind == TT_EV_CALL ? see_call(context, event) : see_work(context, event), err);
    return TT_OK;
}

static bool lies_far_off(const checker *c, tt_step_span times)
{
    int64_t distance = TT_MAX(MOST_DISTANCE, c->calls.last - c->calls.first);
    return c->calls.first - times.first > distance || times.last - c->calls.last > distance;
}

static bool is_broken(const checker *c, const tt_event *event)
{
    if (!tt_is_device_work(event->kind) || tt_has_lost_start(c->source, event))
        return false;
    uint32_t late = tt_has_value(event, TT_V_CORRELATION)
                        ? tt_map_get(&c->late_launches, (uint64_t)event->value[TT_V_CORRELATION], 0)
                        : TT_NONE;
    return (late != TT_NONE && event->time < c->late_times.at[late] - MOST_SKEW) ||
           lies_far_off(c, (tt_step_span){event->time, end_of(event)});
}

static tt_status count_broken(void *context, tt_event *event, tt_error *err)
{
    (void)err;
    checker *c = context;
    c->broken += is_broken(c, event);
    return TT_OK;
}

static tt_status drop_broken(void *context, tt_event *event, tt_error *err)
{
    (void)err;
    if (is_broken(context, event))
        event->kind = 0;
    return TT_OK;
}

/* Where most work is off, the two clocks disagree, and its lengths are still right. */
static tt_status set_aside_broken(checker *c, tt_error *err)
{
    tt_source *source = &c->source->base;
    TT_TRY(tt_parsed_each(c->source, TT_WORK_KINDS, count_broken, c, err));
    if (c->broken > c->pieces / 2 || c->late_times.len == TT_RECENT_KEYS) {
        tt_note(&source->trace->notes, TT_NOTE_WARNING,
                "%s: the device's clock disagrees with the host's, so launch delays, idle time and the lengths of "
                "steps are wrong; the lengths of kernels hold",
                source->path);
        return TT_OK;
    }
    tt_tally(source, TT_TALLY_BAD_TIME, c->broken, "device work far from its launch in %s", source->path);
    uint64_t kinds = source->kinds;
    TT_TRY(tt_parsed_revise(c->source, drop_broken, c, err));
    source->kinds = kinds;
    return TT_OK;
}

static tt_status check(checker *c, tt_error *err)
{
    enum { LEAST_REUSED_SHARE = 10 };
    tt_source *source = &c->source->base;
    const tt_names *names = &source->trace->names;
    TT_NEED(TT_EXTEND(c->kinds, names->sites.items.len) && TT_EXTEND(c->threads, names->tracks.len), err);
    TT_TRY(tt_parsed_each(c->source, TT_KIND_BIT(TT_EV_CALL) | TT_WORK_KINDS, see, c, err));
    tt_tally(source, TT_TALLY_NO_KERNEL, c->owed, "%s", source->path);
    if (c->reused > c->kernel_launches / LEAST_REUSED_SHARE)
        tt_note(&source->trace->notes, TT_NOTE_WARNING,
                "%s: %" PRIu64 " launches share a correlation id with another, so kernels may go to the wrong ops; if "
                "traces were merged under one pid, give the files that they came in",
                source->path, c->reused);
    bool has_both = c->pieces && c->calls.first <= c->calls.last;
    return has_both && (c->late_times.len || lies_far_off(c, c->work)) ? set_aside_broken(c, err) : TT_OK;
}

tt_status tt_check_launches(tt_parsed *parsed, tt_error *err)
{
    if (!(parsed->base.kinds & TT_KIND_BIT(TT_EV_CALL)))
        return TT_OK;
    checker c = {.source = parsed,
                 .calls = {INT64_MAX, INT64_MIN},
                 .work = {INT64_MAX, INT64_MIN},
                 .last_correlation = INT64_MIN};
    tt_status status = check(&c, err);
    tt_recent_free(&c.launches);
    tt_recent_free(&c.early);
    tt_map_free(&c.late_launches);
    TT_FREE_EACH(c.kinds.at, c.threads.at, c.early_starts.at, c.late_times.at);
    return status;
}
