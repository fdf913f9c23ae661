/* Slow steps, each against the usual ones of its session. */
#include "profile/median.h"
#include "profile/profile.h"

enum { MOST_STEPS = 2000, MOST_CAUSES = 3, LEAST_STEPS = 3 };

static const tt_column columns[] = {
    {"sess", TT_TYPE_TEXT, TT_HINT_NONE},           {"step", TT_TYPE_INT, TT_HINT_NONE},
    {"duration_ns", TT_TYPE_INT, TT_HINT_DURATION}, {"median_ns", TT_TYPE_INT, TT_HINT_DURATION},
    {"name", TT_TYPE_TEXT, TT_HINT_NONE},           {"excess_ns", TT_TYPE_INT, TT_HINT_DURATION},
};

typedef struct {
    TT_VEC(double) lengths;
    double median, limit;
    uint64_t usual_steps;
} session;

typedef struct {
    uint32_t step;
    int64_t excess;
    struct {
        uint32_t key;
        int64_t excess;
    } causes[MOST_CAUSES];
} slow_step;

/* Bucket 0 is for what is neither; then come each session's usual steps, and then each slow step. */
typedef struct {
    tt_query query;
    tt_time_profile profile;
    TT_VEC(session) sessions;
    TT_VEC(slow_step) slow;
    TT_VEC(uint32_t) buckets;
    size_t next;
} outliers;

static bool counts(const outliers *o, uint32_t index)
{
    const tt_step *step = tt_query_step(&o->query, index);
    return step->numbered && step->start <= step->end && tt_keeps_moment(&o->query, index, step->start);
}

static int slowest_first(const void *a, const void *b)
{
    const slow_step *x = a, *y = b;
    return x->excess != y->excess ? TT_ORDER(y->excess, x->excess) : TT_ORDER(x->step, y->step);
}

static bool find_limits(outliers *o)
{
    const tt_step_table *steps = &o->query.steps;
    if (!TT_EXTEND(o->sessions, steps->sessions.len) || !TT_EXTEND(o->buckets, steps->steps.len))
        return false;
    for (uint32_t i = 0; i < steps->steps.len; i++)
        if (counts(o, i) && !TT_PUSH(o->sessions.at[steps->steps.at[i].session].lengths,
                                     (double)(steps->steps.at[i].end - steps->steps.at[i].start)))
            return false;
    bool any = false;
    for (session *s = o->sessions.at; s < TT_END(o->sessions); s++) {
        s->limit = INFINITY;
        if (s->lengths.len < LEAST_STEPS)
            continue;
        s->median = tt_median(s->lengths.at, s->lengths.len);
        s->limit = s->median + TT_MAX(0.3 * s->median, 5 * tt_scatter(s->lengths.at, s->lengths.len, s->median));
        any = true;
    }
    if (!any)
        tt_note(&o->query.notes, "no rows: it takes %d steps to tell what is usual; --step-marker can cut some",
                LEAST_STEPS);
    o->next = any ? 0 : SIZE_MAX;
    return true;
}

static bool find_slow_steps(outliers *o)
{
    if (!find_limits(o))
        return false;
    for (uint32_t i = 0; i < o->buckets.len; i++) {
        const tt_step *step = tt_query_step(&o->query, i);
        session *s = &o->sessions.at[step->session];
        if (!counts(o, i))
            continue;
        if ((double)(step->end - step->start) <= s->limit) {
            o->buckets.at[i] = 1 + step->session;
            s->usual_steps++;
        } else if (!TT_PUSH(o->slow, (slow_step){.step = i, .excess = step->end - step->start - (int64_t)s->median})) {
            return false;
        }
    }
    if (o->slow.len)
        qsort(o->slow.at, o->slow.len, sizeof *o->slow.at, slowest_first);
    else if (!o->next)
        tt_note(&o->query.notes, "no rows: no step is much slower than is usual");
    if (o->slow.len > MOST_STEPS)
        tt_note(&o->query.notes, "these are the slowest %d of %zu slow steps; --steps shows others", MOST_STEPS,
                o->slow.len);
    o->slow.len = TT_MIN(o->slow.len, MOST_STEPS);
    for (size_t i = 0; i < o->slow.len; i++)
        o->buckets.at[o->slow.at[i].step] = (uint32_t)(1 + o->sessions.len + i);
    o->next = 0;
    return true;
}

/* On whichever clock it lost more. */
static void find_causes(outliers *o)
{
    const tt_time_profile *p = &o->profile;
    for (const tt_profile_row *row = p->rows.at; row < TT_END(p->rows); row++) {
        if (row->bucket <= o->sessions.len)
            continue;
        slow_step *slow = &o->slow.at[row->bucket - 1 - o->sessions.len];
        uint32_t sess = tt_query_step(&o->query, slow->step)->session,
                 at = tt_map_get(&p->row_by_key, row->key, 1 + sess);
        tt_profile_row usual = at == TT_NONE ? (tt_profile_row){0} : p->rows.at[at];
        int64_t steps = (int64_t)TT_MAX(o->sessions.at[sess].usual_steps, 1);
        int64_t excess = TT_MAX(row->self - usual.self / steps, row->gpu - usual.gpu / steps);
        for (size_t i = 0; i < MOST_CAUSES; i++)
            if (excess > slow->causes[i].excess) {
                memmove(slow->causes + i + 1, slow->causes + i, (MOST_CAUSES - 1 - i) * sizeof *slow->causes);
                slow->causes[i].key = row->key;
                slow->causes[i].excess = excess;
                break;
            }
    }
}

static tt_status fill(void *state, tt_table *table, tt_error *err)
{
    (void)err;
    outliers *o = state;
    for (; o->next < o->slow.len * MOST_CAUSES && !tt_table_full(table); o->next++) {
        const slow_step *slow = &o->slow.at[o->next / MOST_CAUSES];
        const tt_step *step = tt_query_step(&o->query, slow->step);
        int64_t excess = slow->causes[o->next % MOST_CAUSES].excess;
        if (o->next % MOST_CAUSES && excess < slow->excess / 10)
            continue;
        tt_put_text(table, tt_query_sess(&o->query, slow->step));
        tt_put_int(table, step->number);
        tt_put_int(table, step->end - step->start);
        tt_put_int(table, step->end - step->start - slow->excess);
        tt_put_text(table, excess ? tt_profile_name(&o->profile, slow->causes[o->next % MOST_CAUSES].key)
                                  : TT_STR("(unknown)"));
        tt_put_int(table, excess ? excess : slow->excess);
        tt_row_end(table);
    }
    return TT_OK;
}

static tt_status gather(outliers *o, tt_trace *trace, const tt_select *select, tt_error *err)
{
    TT_TRY(tt_query_open(&o->query, trace, select, TT_QUERY_STEADY | TT_QUERY_ROUGH_SURVEY, err));
    TT_TRY(tt_query_choose_steps(&o->query, &(tt_observer){0}, err));
    TT_NEED(find_slow_steps(o), err);
    o->profile = (tt_time_profile){
        .query = &o->query, .names_gaps = true, .buckets = o->buckets.at, .bucket_steps = o->buckets.len};
    if (o->slow.len)
        TT_TRY(tt_profile_run(&o->profile, err));
    find_causes(o);
    return TT_OK;
}

static void release(void *state)
{
    outliers *o = state;
    tt_profile_free(&o->profile);
    tt_query_close(&o->query);
    for (size_t i = 0; i < o->sessions.len; i++)
        free(o->sessions.at[i].lengths.at);
    free(o->sessions.at);
    free(o->slow.at);
    free(o->buckets.at);
    free(o);
}

tt_status tt_outliers(tt_trace *trace, const tt_select *select, tt_table **out, tt_error *err)
{
    *out = NULL;
    outliers *o = calloc(1, sizeof *o);
    TT_NEED(o, err);
    tt_status status = gather(o, trace, select, err);
    return tt_query_table(&o->query, status, columns, TT_COUNT(columns), (tt_row_source){fill, release, o}, out, err);
}
