/* The second stage: records in order of time, with each end joined to its beginning.
 *
 * An end closes the innermost slice of its track, as in Perfetto. PyTorch's slices need not nest, and one may end just
 * as the next begins; but there the nth end of a track is that of its nth beginning. */
#include "read/perfetto/reader.h"
#include "util/arrays.h"
#include "util/sorter_records.h"

enum { MOST_OPEN = 1 << 19, MOST_AT_ONCE = 1 << 16 };

/* Keeps the ids of spans with one edge apart from those that the source numbers. */
#define UNPAIRED (UINT64_C(1) << 62)

typedef struct {
    pf_record record; /* Its edge is PF_END while it is spare. */
    int64_t time;
    uint64_t serial;
    uint32_t next; /* Plus one: down its track's stack, or along the free list. */
} slice;

typedef struct {
    pf_reader *r;
    int64_t time_base, now;
    uint64_t serial;
    bool by_number, others_are_ops;
    TT_VEC(slice) open;
    uint32_t spare;
    tt_map by_key; /* Open slices by their number and track; or the innermost of an id, and TT_NONE. */
    /* Those that end now. Of two with the same times the outer ends last, but must go on first. */
    TT_VEC(slice) ended;
} pairing;

static void add(pairing *p, const tt_event *event)
{
    if (p->r->status == TT_OK)
        p->r->status = tt_builder_add(&p->r->builder, event, p->r->err);
}

/* False if its time is impossible. */
static bool make_event(pairing *p, const pf_record *record, int64_t time, uint64_t length, tt_event *event)
{
    pf_reader *r = p->r;
    *event = (tt_event){.step = record->step, .site = record->site, .kind = record->kind, .has = record->has};
    memcpy(event->value, record->value, sizeof event->value);
    if (record->phase)
        event->phase = record->phase - 1;
    if (event->kind == TT_EV_OTHER && p->others_are_ops)
        event->kind = TT_EV_OP;
    if (__builtin_add_overflow(time, p->time_base, &event->time) || event->time <= -TT_TIME_LIMIT ||
        event->time >= TT_TIME_LIMIT || length >= (uint64_t)(TT_TIME_LIMIT - event->time)) {
        tt_pf_count(r, TT_TALLY_BAD_TIME);
        return false;
    }
    event->track = tt_pf_place(r, record);
    return r->status == TT_OK;
}

/* `length` is NULL for one that never ended. */
static void add_slice(pairing *p, const slice *it, const uint64_t *length)
{
    tt_event event;
    if (!it->record.kind || !make_event(p, &it->record, it->time, length ? *length : 0, &event))
        return;
    /* The end that a length implies would not say that it is an auxiliary iteration's. */
    bool is_auxiliary = event.kind == TT_EV_ITER_START && tt_is_auxiliary(&event);
    if (length && !is_auxiliary) {
        event.span = *length;
        event.has |= TT_HAS_LENGTH;
    } else {
        event.span = UNPAIRED | it->serial;
        event.has |= TT_HAS_SPAN_ID;
    }
    add(p, &event);
    if (length && is_auxiliary) {
        event.time += (int64_t)*length;
        event.kind = TT_EV_ITER_END;
        add(p, &event);
    }
}

static int by_serial(const void *a, const void *b)
{
    return TT_ORDER(((const slice *)a)->serial, ((const slice *)b)->serial);
}

static void add_ended(pairing *p)
{
    if (p->ended.len > 1)
        TT_SORT(p->ended, by_serial);
    for (const slice *it = p->ended.at; it < TT_END(p->ended); it++) {
        uint64_t length = (uint64_t)p->now - (uint64_t)it->time;
        add_slice(p, it, it->record.edge == PF_UNFINISHED ? NULL : &length);
    }
    p->ended.len = 0;
}

static void begin_slice(pairing *p, const pf_record *record)
{
    pf_reader *r = p->r;
    if (!p->spare && p->open.len == MOST_OPEN)
        tt_pf_fail(r, "over %d slices are open at once, the limit", MOST_OPEN);
    if (r->status != TT_OK || (!p->spare && !pf_need(r, TT_PUSH(p->open, (slice){0}))))
        return;
    uint32_t index = p->spare ? p->spare - 1 : (uint32_t)p->open.len - 1;
    pf_track *track = &r->tracks.at[record->track];
    p->spare = p->open.at[index].next;
    uint32_t outer = record->is_async ? tt_map_get(&p->by_key, record->key, TT_NONE) + 1 : track->innermost;
    p->open.at[index] = (slice){*record, p->now, p->serial++, outer};
    if (record->is_async || p->by_number)
        pf_need(r, tt_map_put(&p->by_key, record->key, record->is_async ? TT_NONE : record->track, index));
    else
        track->innermost = index + 1;
}

/* Gives the slice that this end closes, or TT_NONE. */
static uint32_t take_open(pairing *p, const pf_record *end)
{
    pf_track *track = &p->r->tracks.at[end->track];
    if (p->by_number && !end->is_async)
        return tt_map_take(&p->by_key, end->key, end->track);
    uint32_t index = end->is_async ? tt_map_take(&p->by_key, end->key, TT_NONE) : track->innermost - 1;
    if (index >= p->open.len)
        return TT_NONE;
    uint32_t outer = p->open.at[index].next;
    if (!end->is_async)
        track->innermost = outer;
    else if (outer)
        pf_need(p->r, tt_map_put(&p->by_key, end->key, TT_NONE, outer - 1));
    return index;
}

/* The model counts it. A ring buffer leaves some at the start. */
static void add_stray_end(pairing *p, pf_record end)
{
    tt_event event;
    end.kind = TT_EV_END;
    end.has = TT_HAS_SPAN_ID;
    if (p->r->is_ours) {
        tt_pf_count(p->r, TT_TALLY_MALFORMED);
    } else if (make_event(p, &end, p->now, 0, &event)) {
        event.span = UNPAIRED | p->serial++;
        add(p, &event);
    }
}

static void end_slice(pairing *p, const pf_record *end)
{
    pf_reader *r = p->r;
    uint32_t index = take_open(p, end);
    if (index == TT_NONE) {
        add_stray_end(p, *end);
        return;
    }
    slice *it = &p->open.at[index];
    pf_need(r, TT_PUSH(p->ended, *it));
    it->record.edge = PF_END;
    it->next = p->spare;
    p->spare = index + 1;
}

static void name_level(pf_reader *r, pf_record *record)
{
    pf_track *track = &r->tracks.at[record->track];
    double real;
    memcpy(&real, &record->value[TT_V_REAL], sizeof real);
    real *= (double)track->multiplier;
    memcpy(&record->value[TT_V_REAL], &real, sizeof real);
    record->value[TT_V_INTEGER] = (int64_t)((uint64_t)record->value[TT_V_INTEGER] * (uint64_t)track->multiplier);
    if (!track->site) {
        uint32_t name = track->name ? track->name : pf_string(r, TT_STR("(unknown counter)"));
        track->site = tt_namer_site(&r->builder.namer, (tt_site){.name = name});
    }
    record->site = track->site;
}

static tt_status take_record(void *context, const tt_record *stored, tt_error *err)
{
    (void)err;
    pairing *p = context;
    pf_record record = {0};
    memcpy(&record, tt_record_payload(stored), TT_MIN(stored->size, sizeof record));
    p->r->offset = record.offset;
    if (stored->key != p->now || p->ended.len == MOST_AT_ONCE)
        add_ended(p);
    p->now = stored->key;
    if (record.edge == PF_LEVEL)
        name_level(p->r, &record);
    tt_event event;
    if (record.edge == PF_END) {
        end_slice(p, &record);
    } else if (record.edge == PF_BEGIN || record.edge == PF_UNFINISHED) {
        begin_slice(p, &record);
    } else if (record.edge == PF_COMPLETE) {
        add_slice(p, &(slice){.record = record, .time = p->now}, &record.key);
    } else if (make_event(p, &record, p->now, 0, &event)) {

        add(p, &event);
    }
    return p->r->status;
}

void tt_pf_pair_slices(pf_reader *r)
{
    bool has_ops = r->kinds & TT_KIND_BIT(TT_EV_OP), has_calls = r->kinds & TT_KIND_BIT(TT_EV_CALL);
    pairing p = {.r = r,
                 .time_base = tt_pf_time_base(r),
                 .by_number = r->is_pytorchs && (has_ops || has_calls) && !r->is_interleaved,
                 .others_are_ops = !has_ops && !r->is_rocprofs && !r->is_ours};
    tt_pf_find_host(r);
    r->status = tt_each_record(r->sorter, take_record, &p, r->err);
    add_ended(&p);
    TT_SORT(p.open, by_serial);
    for (const slice *it = p.open.at; it < TT_END(p.open); it++)
        if (it->record.edge != PF_END)
            add_slice(&p, it, NULL);
    TT_FREE_EACH(p.open.at, p.ended.at);
    tt_map_free(&p.by_key);
}
