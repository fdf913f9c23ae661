/* Chooses the events that stay. They go by stretches from one checkpoint to the next, which can be read by themselves,
 * and by blocks of late spans. What is left out is recorded as gaps. */
#include "retention/thinner.h"
#include "util/arrays.h"

/* In hundredths of the room: each kind of keep request, and the latest events. What one leaves goes to the others. */
static const unsigned shares[TT_KEEP_KINDS] = {
    [TT_KEEP_ASKED] = 75, [TT_KEEP_SLOW] = 45, [TT_KEEP_PEAK] = 15, [TT_KEEP_FIRST] = 15, [TT_KEEP_SAMPLE] = 20};
enum { LATEST_SHARE = 15, FAILURES_SHARE = 30, SUMMITS_SHARE = 50 };
/* How long after a step its device work may begin. */
#define LATE_SLACK_NS INT64_C(60000000000)

typedef struct {
    int64_t from, to;
    int64_t reach; /* The latest `to` of its list so far. */
    tt_step_series steps;
    uint64_t bytes;
    size_t first, end; /* Blocks. */
    bool has_failure, stays;
} stretch;

typedef TT_VEC(stretch) stretches;

enum { ON_TIME, LATE, LISTS };

typedef struct {
    stretches (*lists)[LISTS]; /* By stream. */
    size_t streams;
    uint64_t room;
    bool has_work_inline; /* Device work, which may come some blocks after its step. */
} plan;

static bool is_part_of(const tt_block_header *header, int list)
{
    return list == LATE
               ? tt_is_late(header) && !tt_is_excerpt(header)
               : header->kind == TT_BLOCK_CHECKPOINT || (header->kind == TT_BLOCK_EVENTS && !tt_is_late(header));
}

static int by_start(const void *a, const void *b)
{
    const stretch *x = a, *y = b;
    return x->from != y->from ? TT_ORDER(x->from, y->from) : TT_ORDER(x->first, y->first);
}

static bool find_stretches(const tt_kept_stream *s, int list, stretches *out)
{
    for (size_t i = 0; i < s->blocks.len; i++) {
        const tt_kept_block *b = &s->blocks.at[i];
        const tt_block_header *header = &b->block.header;
        if (!is_part_of(header, list))
            continue;
        if ((list == LATE || !out->len || tt_begins_checkpoint(header)) &&
            !TT_PUSH(*out,
                     (stretch){.from = header->min_time, .to = header->max_time, .steps = TT_NO_SERIES, .first = i}))
            return false;
        stretch *last = TT_END(*out) - 1;
        last->to = TT_MAX(last->to, header->max_time);
        tt_series_add(&last->steps, b->steps);
        last->bytes += tt_bytes_of(b) + sizeof(tt_block_header) / 2; /* With its share of the index. */
        last->end = i + 1;
        last->has_failure |= header->kind == TT_BLOCK_EVENTS && header->kinds & TT_KIND_BIT(TT_EV_REQUEST_FAILED);
    }
    if (list == LATE && out->len)
        qsort(out->at, out->len, sizeof *out->at, by_start);
    for (size_t i = 0; i < out->len; i++)
        out->at[i].reach = TT_MAX(out->at[i].to, i ? out->at[i - 1].reach : INT64_MIN);
    return true;
}

/* Each may also cost both records of a gap. */
static uint64_t cost_of(const stretch *s)
{
    return s->stays ? 0 : s->bytes + 2 * (uint64_t)TT_BLOCK_HEADER_SIZE;
}

static uint64_t take(plan *p, stretch *s)
{
    uint64_t cost = cost_of(s);
    p->room -= TT_MIN(cost, p->room);
    s->stays = true;
    return cost;
}

/* What the totals still need, and what later blocks will be read from. */
static void take_needed(plan *p, const tt_kept_stream *s, stretches *lists, bool is_ring)
{
    stretches *own = &lists[ON_TIME];
    int64_t from = is_ring ? INT64_MAX : s->digested;
    size_t first = own->len - (own->len && !s->is_closed && s->digested != INT64_MAX);
    while (first && own->at[first - 1].to >= from)
        first--;
    if (first && first < own->len && !is_ring && s->kinds & (TT_KIND_BIT(TT_EV_KERNEL) | TT_KIND_BIT(TT_EV_PHASE)))
        first--;
    for (size_t i = first; i < own->len; i++)
        take(p, &own->at[i]);
    for (size_t i = 0; first < own->len && i < lists[LATE].len; i++)
        if (lists[LATE].at[i].to >= own->at[first].from)
            take(p, &lists[LATE].at[i]);
}

typedef struct {
    int64_t bytes;
    stretch *stretch;
} window_peak;

static int highest_first(const void *a, const void *b)
{
    return TT_ORDER(((const window_peak *)b)->bytes, ((const window_peak *)a)->bytes);
}

/* Each device's highest peak, in a step or not. The highest of all stays whatever it takes. */
static bool take_summits(plan *p, const tt_thinner *k)
{
    TT_VEC(window_peak) all = {0};
    bool ok = true;
    for (size_t i = 0; i < p->streams; i++) {
        const stretches *own = &p->lists[i][ON_TIME];
        for (const tt_record_peak *peak = k->streams.at[i].window_peaks.at;
             peak < TT_END(k->streams.at[i].window_peaks); peak++)
            for (stretch *s = own->at; ok && s < TT_END(*own); s++)
                if (s->from <= peak->time && peak->time <= s->to)
                    ok = TT_PUSH(all, (window_peak){peak->bytes, s});
    }
    TT_SORT(all, highest_first);
    uint64_t quota = p->room / 100 * SUMMITS_SHARE;
    for (const window_peak *at = all.at; at < TT_END(all); at++)
        if (at == all.at || cost_of(at->stretch) <= quota)
            quota = tt_saturating_sub(quota, take(p, at->stretch));
    free(all.at);
    return ok;
}

/* What led to each process's first failed request, and to its latest ones. */
static void take_failures(plan *p)
{
    uint64_t quota = p->room / 100 * FAILURES_SHARE;
    for (size_t i = 0; i < p->streams; i++) {
        stretches *own = &p->lists[i][ON_TIME];
        size_t first = 0;
        while (first < own->len && !own->at[first].has_failure)
            first++;
        if (first < own->len && cost_of(&own->at[first]) <= p->room)
            quota = tt_saturating_sub(quota, take(p, &own->at[first]));
    }
    for (size_t i = 0; i < p->streams; i++)
        for (size_t n = p->lists[i][ON_TIME].len; n--;) {
            stretch *s = &p->lists[i][ON_TIME].at[n];
            if (s->has_failure && cost_of(s) <= quota)
                quota -= take(p, s);
        }
}

/* The last steps of a process that has ended, which may be why it did. */
static void take_endings(plan *p, const tt_thinner *k)
{
    uint64_t least = p->room / 2;
    for (size_t i = p->streams; i--;) {
        const stretches *own = &p->lists[i][ON_TIME];
        if (own->len && (k->streams.at[i].steps || !k->has_steps) && !k->opts.ring &&
            cost_of(TT_END(*own) - 1) <= p->room - TT_MIN(least, p->room))
            take(p, TT_END(*own) - 1);
    }
}

/* The bytes that it adds. */
static uint64_t walk_request(plan *p, const tt_retention_request *request, bool takes)
{
    uint64_t cost = 0;
    for (size_t i = 0; i < p->streams * LISTS; i++) {
        stretches *list = &p->lists[i / LISTS][i % LISTS];
        size_t low = TT_COUNT_LEADING(list->len, n, list->at[n].reach < request->from);
        for (; low < list->len && list->at[low].from - LATE_SLACK_NS <= request->to; low++) {
            stretch *s = &list->at[low];
            if (tt_series_overlap(&s->steps, &request->steps) || (s->from <= request->to && s->to >= request->from))
                cost += takes ? take(p, s) : cost_of(s);
            else if (i % LISTS == ON_TIME && (!p->has_work_inline || s->from - TT_LATENESS_NS > request->to))
                break;
        }
    }
    return cost;
}

static void grant(plan *p, tt_thinner *k, tt_retention_request_kind kind, uint64_t quota)
{
    for (tt_retention_request *request = k->requests.at; request < TT_END(k->requests); request++) {
        if (request->kind != kind || request->is_granted || walk_request(p, request, false) > TT_MIN(quota, p->room))
            continue;
        quota -= walk_request(p, request, true);
        request->is_granted = true;
    }
}

static int latest_first(const void *a, const void *b)
{
    return TT_ORDER((*(stretch *const *)b)->to, (*(stretch *const *)a)->to);
}

static bool take_latest(plan *p, uint64_t quota)
{
    TT_VEC(stretch *) all = {0};
    bool ok = true;
    for (size_t i = 0; i < p->streams * LISTS; i++) {
        stretches *list = &p->lists[i / LISTS][i % LISTS];
        for (size_t n = 0; ok && n < list->len; n++)
            ok = TT_PUSH(all, &list->at[n]); /* NOLINT(bugprone-sizeof-expression): an array of pointers */
    }
    if (ok && all.len)
        qsort(all.at, all.len, sizeof(stretch *), latest_first);
    for (size_t i = 0; ok && i < all.len && cost_of(all.at[i]) <= TT_MIN(quota, p->room); i++)
        quota -= take(p, all.at[i]);
    free(all.at);
    return ok;
}

static int by_claim(const void *a, const void *b)
{
    const tt_retention_request *x = a, *y = b;
    return x->rank != y->rank ? TT_ORDER(y->rank, x->rank) : TT_ORDER(y->to, x->to);
}

/* The first keep request of each kind comes before the second of any, so that a small budget has some of each. */
static bool share_out(plan *p, tt_thinner *k)
{
    if (!take_summits(p, k))
        return false;
    if (!k->opts.ring)
        take_failures(p);
    take_endings(p, k);
    if (!take_latest(p, p->room / 100 * LATEST_SHARE))
        return false;
    uint64_t hundredth = p->room / 100;
    if (k->requests.len)
        qsort(k->requests.at, k->requests.len, sizeof *k->requests.at, by_claim);
    for (tt_retention_request *request = k->requests.at; request < TT_END(k->requests); request++)
        request->is_granted = false;
    grant(p, k, TT_KEEP_ASKED, hundredth * shares[TT_KEEP_ASKED]);
    for (tt_retention_request_kind kind = TT_KEEP_SLOW; kind < TT_KEEP_KINDS; kind++) {
        tt_retention_request *request = k->requests.at;
        while (request < TT_END(k->requests) && request->kind != kind)
            request++;
        if (request < TT_END(k->requests) && (request->is_granted = walk_request(p, request, false) <= p->room))
            walk_request(p, request, true);
    }
    hundredth = p->room / 100;
    for (tt_retention_request_kind kind = TT_KEEP_SLOW; kind < TT_KEEP_KINDS; kind++)
        grant(p, k, kind, hundredth * shares[kind]);
    for (tt_retention_request_kind kind = 0; kind < TT_KEEP_KINDS; kind++)
        grant(p, k, kind, UINT64_MAX);
    size_t kept = 0;
    for (size_t i = 0; i < k->requests.len; i++)
        if (k->requests.at[i].is_granted)
            k->requests.at[kept++] = k->requests.at[i];
    k->requests.len = kept;
    return take_latest(p, UINT64_MAX);
}

static int gap_order(const void *a, const void *b)
{
    return TT_ORDER(((const tt_kept_block *)a)->block.header.min_time,
                    ((const tt_kept_block *)b)->block.header.min_time);
}

/* Gaps with no stretch that stays between them become one. */
static bool join_gaps(tt_kept_stream *s, const stretches *own, tt_kept_blocks *gaps)
{
    for (tt_kept_block *b = s->blocks.at; b < TT_END(s->blocks); b++)
        if (b->block.header.kind == TT_BLOCK_GAP) {
            if (!TT_PUSH(*gaps, *b))
                return false;
            b->stays = false;
        }
    if (gaps->len)
        qsort(gaps->at, gaps->len, sizeof *gaps->at, gap_order);
    for (size_t i = 0, next = 0; i < gaps->len; i++) {
        const tt_block_header *gap = &gaps->at[i].block.header;
        tt_block_header *last = i ? &TT_END(s->blocks)[-1].block.header : NULL;
        while (last && next < own->len && (!own->at[next].stays || own->at[next].to <= last->max_time))
            next++;
        if (!last || (gap->min_time > last->max_time && next < own->len && own->at[next].from < gap->min_time)) {
            if (!TT_PUSH(s->blocks, gaps->at[i]))
                return false;
            continue;
        }
        last->max_time = TT_MAX(last->max_time, gap->max_time);
        tt_series_add(&TT_END(s->blocks)[-1].steps, gaps->at[i].steps);
    }
    return true;
}

/* A header has room for one range, so a gap with steps of both series is two blocks. */
static bool number_gaps(tt_kept_stream *s)
{
    for (size_t i = 0, count = s->blocks.len; i < count; i++) {
        tt_kept_block gap = s->blocks.at[i];
        bool has_up = gap.steps.of[TT_UP].min <= gap.steps.of[TT_UP].max;
        for (int way = 0; gap.stays && gap.block.header.kind == TT_BLOCK_GAP && way < TT_WAYS; way++) {
            tt_step_range steps = tt_steps_of_series(&gap.steps, way);
            gap.block.header.min_step = steps.min;
            gap.block.header.max_step = steps.max;
            if (way == TT_UP || !has_up)
                s->blocks.at[i] = gap;
            else if (steps.min <= steps.max && !TT_PUSH(s->blocks, gap))
                return false;
        }
    }
    return true;
}

static bool mark_blocks(tt_kept_stream *s, uint32_t id, const stretches *lists)
{
    tt_kept_blocks gaps = {0};
    bool ok = true;
    for (int list = 0; list < LISTS; list++)
        for (const stretch *at = lists[list].at; ok && at < TT_END(lists[list]); at++) {
            for (size_t i = at->first; i < at->end; i++)
                if (is_part_of(&s->blocks.at[i].block.header, list))
                    s->blocks.at[i].stays = at->stays;
            if (list == ON_TIME && at > lists[list].at && !at[-1].stays)
                s->blocks.at[at->first].block.header.flags |= TT_CHECKPOINT_AFTER_GAP;
            tt_block_header gap = {.kind = TT_BLOCK_GAP,
                                   .codec = TT_CODEC_DEFLATE,
                                   .stream = id,
                                   .min_time = at->from,
                                   .max_time = at->to};
            ok = at->stays || TT_PUSH(gaps, (tt_kept_block){.block.header = gap, .steps = at->steps, .stays = true});
        }
    ok = ok && join_gaps(s, &lists[ON_TIME], &gaps) && number_gaps(s);
    free(gaps.at);
    return ok;
}

bool tt_choose_events(tt_thinner *k, uint64_t room)
{
    plan p = {calloc(k->streams.len + 1, sizeof *p.lists), k->streams.len, room, false};
    bool ok = p.lists;
    for (size_t i = 0; ok && i < p.streams; i++) {
        ok = find_stretches(&k->streams.at[i], ON_TIME, &p.lists[i][ON_TIME]) &&
             find_stretches(&k->streams.at[i], LATE, &p.lists[i][LATE]);
        p.has_work_inline |= tt_has_work_inline(&k->streams.at[i]);
        take_needed(&p, &k->streams.at[i], p.lists[i], k->opts.ring);
    }
    ok = ok && share_out(&p, k);
    for (size_t i = 0; p.lists && i < p.streams; i++) {
        ok = ok && mark_blocks(&k->streams.at[i], (uint32_t)i, p.lists[i]);
        free(p.lists[i][ON_TIME].at);
        free(p.lists[i][LATE].at);
    }
    free(p.lists);
    return ok;
}
