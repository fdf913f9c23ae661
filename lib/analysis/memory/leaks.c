/* Lines whose live bytes grow from the end of one step to the next. In a session with no steps, a stretch of
 * allocations stands in for a step, and the least that a line held during it for what it held at the end. */
#include <inttypes.h>
#include <math.h>

#include "analysis/memory/answer.h"
#include "analysis/memory/growth.h"
#include "util/words.h"

static const tt_column columns[] = {
    TT_TEXT_COLUMN("file"),
    TT_INT_COLUMN("line"),
    TT_TEXT_COLUMN("function"),
    {"bytes_per_step", TT_TYPE_REAL, TT_HINT_BYTES},
    {"bytes_per_s", TT_TYPE_REAL, TT_HINT_BYTES},
    TT_BYTES_COLUMN("live_bytes"),
    TT_INT_COLUMN("live_blocks"),
    TT_TEXT_COLUMN("op"),
    TT_TEXT_COLUMN("module"),
    TT_TEXT_COLUMN("sess"),
    TT_TEXT_COLUMN("device"),
    {"cause", TT_TYPE_TEXT, TT_HINT_PROSE},
};

enum { LEAST_STRETCH = 16 };
enum { BY_PROGRAM, BY_GRAPH, WITH_GRAPH, CAUSES };

static const char *const causes[] = {
    [BY_PROGRAM] = "",
    [BY_GRAPH] = ("an autograd graph holds these, and no backward pass frees it: keep results with .detach() or "
                  ".item(), or run under torch.no_grad()"),
    [WITH_GRAPH] = "these are kept with their autograd graph after its backward pass: keep .item() or .detach()",
};

/* A line; or where there is none, an op in a module. */
typedef struct {
    uint32_t account;
    uint32_t next; /* Of its session, plus one. */
    int64_t bytes, blocks, least;
    int64_t seen_bytes, seen_blocks; /* Live at the last look. */
    int64_t earlier_blocks;          /* Live at the look before the last. */
    tt_growth *growth;               /* Without the last look, until the end. NULL while all have seen the same. */
    bool drops_last_look;
    /* The bytes that outlived a step: by what held them, and the owner that had most. */
    int64_t held[CAUSES], most;
    uint32_t owner;
    /* The owner that has gained most, for where blocks are replaced by larger ones. */
    int64_t most_gained;
    uint32_t gainer;
} source;

typedef struct {
    uint32_t source; /* Plus one. */
    int64_t held;
    int64_t bytes, first_bytes;
    uint64_t looks; /* By its last change. */
} share;

typedef struct {
    uint64_t looks, stretch, sources;
    int64_t first_step, first_time;
    int64_t last_step[2], last_time[2]; /* Of the last look, and of the one before. */
    uint64_t born[2], first_born;       /* The last block born by those, and by the first. */
    bool has_gone_on;                   /* It has allocated since the last. */
    uint32_t first;                     /* Source, plus one. */
    bool has_steps;
} session;

typedef struct {
    TT_VEC(source) sources;
    tt_map by_place;
    TT_VEC(share) shares; /* By owner. */
    session *sessions;
} leaks;

static tt_status begin(tt_memory_answer *a, tt_error *err)
{
    leaks *l = a->state;
    const tt_query *q = &a->query;
    TT_NEED(l->sessions = calloc(q->steps.sessions.len + 1, sizeof *l->sessions), err);
    for (size_t i = 0; i < q->steps.sessions.len; i++)
        l->sessions[i].has_steps =
            q->cuts.len || q->trace->sources.at[q->steps.sessions.at[i].process]->kinds & TT_KIND_BIT(TT_EV_ITER_START);
    return TT_OK;
}

static session *session_of(const tt_memory_answer *a, uint32_t account)
{
    return &((leaks *)a->state)->sessions[tt_memory_account(a, account)->session];
}

static source *source_of(tt_memory_answer *a, uint32_t owner)
{
    leaks *l = a->state;
    if (TT_LIKELY(owner < l->shares.len && l->shares.at[owner].source))
        return &l->sources.at[l->shares.at[owner].source - 1];
    tt_owner_key key = a->owners.all.at[owner].key;
    tt_location place = tt_location_at(&a->owners.places, key.place);
    uint64_t name = place.line ? (uint64_t)place.line << 32 | place.file : UINT64_C(1) << 63 | owner;
    uint32_t index = tt_map_get(&l->by_place, name, key.account);
    if (index == TT_NONE) {
        session *s = session_of(a, key.account);
        if (!tt_map_put(&l->by_place, name, key.account, index = (uint32_t)l->sources.len) ||
            !TT_PUSH(l->sources, (source){.account = key.account, .next = s->first, .owner = owner}))
            return NULL;
        s->first = index + 1;
        s->sources++;
    }
    if (!TT_EXTEND(l->shares, (size_t)owner + 1))
        return NULL;
    l->shares.at[owner].source = index + 1;
    return &l->sources.at[index];
}

static void look(tt_memory_answer *a, session *s, int64_t step, int64_t time)
{
    leaks *l = a->state;
    for (uint32_t i = s->first; i; i = l->sources.at[i - 1].next) {
        source *from = &l->sources.at[i - 1];
        int64_t bytes = s->has_steps ? from->bytes : from->least;
        if (!from->growth && s->looks && bytes != from->seen_bytes) {
            a->failed |= !(from->growth = calloc(1, sizeof *from->growth));
            if (a->failed)
                return;
            for (uint64_t n = 1; n < s->looks; n++)
                tt_growth_add(from->growth, from->seen_bytes);
        }
        if (from->growth)
            tt_growth_add(from->growth, from->seen_bytes);
        from->earlier_blocks = from->seen_blocks;
        from->seen_bytes = bytes;
        from->seen_blocks = from->blocks;
        from->least = from->bytes;
    }
    if (!s->looks)
        s->first_step = step;
    if (!s->looks)
        s->first_born = a->owners.born;
    if (!s->looks++)
        s->first_time = time;
    s->last_step[1] = s->last_step[0];
    s->last_step[0] = step;
    s->last_time[1] = s->last_time[0];
    s->last_time[0] = time;
    s->has_gone_on = false;
    s->born[1] = s->born[0];
    s->born[0] = a->owners.born;
    s->stretch = 0;
}

/* An owner's first change after a look still finds what that look saw. */
static void change_share(tt_memory_answer *a, source *from, uint32_t owner, int64_t bytes)
{
    share *own = &((leaks *)a->state)->shares.at[owner];
    uint64_t looks = session_of(a, from->account)->looks;
    if (own->looks != looks) {
        if (!own->looks)
            own->first_bytes = own->bytes;
        own->looks = looks;
        int64_t gained = tt_minus(own->bytes, own->first_bytes);
        if (gained > from->most_gained)
            from->gainer = owner;
        from->most_gained = TT_MAX(from->most_gained, gained);
    }
    own->bytes = tt_plus(own->bytes, bytes);
}

static void born(tt_memory_answer *a, const tt_origin_of_block *block)
{
    source *from = source_of(a, block->owner);
    a->failed |= !from;
    if (a->failed)
        return;
    from->bytes = tt_plus(from->bytes, block->size);
    from->blocks++;
    change_share(a, from, block->owner, block->size);
    if (a->replay.is_quiet)
        from->least = from->bytes;
    session *s = session_of(a, from->account);
    s->has_gone_on = true;
    bool counts = !s->has_steps && !a->replay.is_quiet && tt_replay_is_inside(&a->replay, a->replay.session);
    if (counts && ++s->stretch >= TT_MAX(s->sources, LEAST_STRETCH))
        look(a, s, 0, a->owners.event->time);
}

static void find_cause(tt_memory_answer *a, source *from, const tt_origin_of_block *block)
{
    const session *s = session_of(a, from->account);
    if (block->serial > s->born[1] || block->serial <= s->first_born)
        return;
    const tt_node *node = tt_flow_node(&a->owners.flow, block->node);
    bool in_graph = node && !block->is_detached && node->op == block->op && (node->was_made || node->ran_backward);
    int64_t *held = &from->held[!in_graph ? BY_PROGRAM : node->ran_backward ? WITH_GRAPH : BY_GRAPH];
    /* One that is too old for its node to be known says nothing. */
    *held = tt_plus(*held, block->node && !node ? 0 : block->size);
    share *own = &((leaks *)a->state)->shares.at[block->owner];
    if ((own->held = tt_plus(own->held, block->size)) > from->most) {
        from->most = own->held;
        from->owner = block->owner;
    }
}

static void died(tt_memory_answer *a, const tt_origin_of_block *block)
{
    source *from = source_of(a, block->owner);
    if (!from)
        return;
    from->bytes = tt_minus(from->bytes, block->size);
    from->blocks--;
    change_share(a, from, block->owner, tt_minus(0, block->size));
    from->least = TT_MIN(from->least, from->bytes);
    find_cause(a, from, block);
}

static void see(tt_memory_answer *a, const tt_event *event, const tt_context *context)
{
    session *s = &((leaks *)a->state)->sessions[a->replay.session];
    const tt_step *step = tt_query_step(&a->query, context->step);
    if (step->numbered && !tt_is_auxiliary(event) && tt_keeps_moment(&a->query, context->step, event->time))
        look(a, s, step->number, event->time);
}

static double gain_of(const source *from)
{
    return (double)from->growth->last - (double)from->growth->first;
}

static double per_second(const tt_memory_answer *a, const source *from)
{
    const session *s = session_of(a, from->account);
    int64_t last = s->last_time[from->drops_last_look];
    return last > s->first_time ? gain_of(from) * 1e9 / (double)(last - s->first_time) : 0;
}

static int fastest_first(const void *a, const void *b, void *context)
{
    const source *x = a, *y = b;
    tt_memory_answer *answer = context;
    int order = TT_ORDER(per_second(answer, y), per_second(answer, x));
    return order ? order : TT_ORDER(x->owner, y->owner);
}

static const tt_source *input_of(const tt_memory_answer *a, const source *from)
{
    return a->query.trace->sources.at[a->query.steps.sessions.at[tt_memory_account(a, from->account)->session].process];
}

/* A last step that only the program's end ends also has the return from main(), which lets go of everything. */
static bool keeps_growing(const session *s, source *from)
{
    from->drops_last_look = s->has_steps && !s->has_gone_on && from->seen_bytes <= from->growth->first &&
                            from->seen_bytes < from->growth->last;
    if (from->drops_last_look)
        from->seen_blocks = from->earlier_blocks;
    else
        tt_growth_add(from->growth, from->seen_bytes);
    return tt_keeps_growing(from->growth);
}

/* Python frees its tensors as the program ends, which does not make them any less of a leak. */
static bool is_pythons(const tt_memory_answer *a, const source *from)
{
    return input_of(a, from)->kinds & TT_KIND_BIT(TT_EV_OUTPUT) &&
           !tt_str_equal(tt_account_device(&a->replay.accounts, tt_memory_account(a, from->account)), TT_STR("malloc"));
}

static void finish(tt_memory_answer *a, tt_notes *notes)
{
    leaks *l = a->state;
    for (size_t i = 0; i < a->replay.blocks.all.len && !a->failed; i++)
        if (a->replay.blocks.all.at[i].state == TT_BLOCK_LIVE)
            find_cause(a, source_of(a, a->owners.blocks.at[i].owner), &a->owners.blocks.at[i]);
    for (uint32_t owner = 0; owner < l->shares.len && !a->failed; owner++)
        if (l->shares.at[owner].source)
            change_share(a, source_of(a, owner), owner, 0);
    uint64_t looks = 0;
    int64_t live_at_cut = 0;
    bool lacks_steps = false, has_steps = false;
    for (source *from = l->sources.at; from < TT_END(l->sources); from++) {
        const session *s = session_of(a, from->account);
        bool was_cut = input_of(a, from)->tallies[TT_TALLY_CUT];
        if (!tt_memory_account(a, from->account)->is_wanted)
            continue;
        looks = TT_MAX(looks, s->looks);
        has_steps |= s->has_steps;
        live_at_cut = tt_plus(live_at_cut, was_cut ? from->bytes : 0);
        /* Without steps, only the end of the run can tell what is kept for good. */
        if (!from->growth || !keeps_growing(s, from) ||
            (!s->has_steps && (was_cut || (from->least < from->seen_bytes && !is_pythons(a, from)))))
            continue;
        from->owner = from->most || !from->most_gained ? from->owner : from->gainer;
        lacks_steps |= !s->has_steps;
        tt_memory_add_row(a, from, sizeof *from);
    }
    if (a->rows.len)
        qsort_r(a->rows.at, a->rows.len / sizeof(source), sizeof(source), fastest_first, a);
    else if (looks < TT_LEAST_SERIES && !has_steps && l->sources.len)
        tt_note_no_rows(notes, TT_NOTE_CANNOT_TELL,
                        "with no steps, there are too few allocations to see growth; --step-marker can cut steps");
    else if (looks < TT_LEAST_SERIES)
        tt_note_no_rows(notes, TT_NOTE_CANNOT_TELL, "it takes %d whole steps to see growth", TT_LEAST_SERIES);
    else
        tt_note_no_rows(notes, TT_NOTE_CLEAR, "nothing keeps growing");
    if (lacks_steps)
        tt_note(notes, TT_NOTE_REMARK,
                "with no steps, one long forward pass grows as a leak does; --step-marker can cut steps");
    if (live_at_cut)
        tt_note(notes, TT_NOTE_REMARK, "%s was live where the log was cut", tt_size_words(live_at_cut).text);
}

static void put(tt_memory_answer *a, tt_table *table, const void *row)
{
    const source *from = row;
    const session *s = session_of(a, from->account);
    const tt_locations *places = &a->owners.places;
    tt_owner_key key = a->owners.all.at[from->owner].key;
    int64_t last = s->last_step[from->drops_last_look];
    double steps = last > s->first_step ? (double)last - (double)s->first_step : (double)from->growth->count - 1;
    tt_put_location(table, places, key.place, a->query.display.short_names);
    const double rates[] = {s->has_steps ? gain_of(from) / steps : 0, per_second(a, from)};
    for (size_t i = 0; i < TT_COUNT(rates); i++)
        tt_put_real_if(table, rates[i] > 0, round(rates[i] * 100) / 100);
    bool is_still_live = !s->has_steps && from->least >= from->seen_bytes;
    tt_put_int(table, is_still_live ? from->bytes : from->growth->last);
    tt_put_int(table, is_still_live ? from->blocks : from->seen_blocks);
    tt_put_text(table, tt_locations_text(places, key.op));
    tt_put_text(table, tt_locations_text(places, key.module));
    tt_put_sess_of(table, a, from->account);
    tt_put_device_of(table, a, from->account);
    size_t cause = BY_PROGRAM;
    for (size_t i = 0; i < CAUSES; i++)
        cause = from->held[i] > from->held[cause] ? i : cause;
    tt_put_text(table, tt_cstr(causes[cause]));
}

static void release(void *state)
{
    leaks *l = state;
    for (size_t i = 0; i < l->sources.len; i++)
        free(l->sources.at[i].growth);
    free(l->sources.at);
    free(l->shares.at);
    free(l->sessions);
    tt_map_free(&l->by_place);
}

const tt_memory_view tt_leaks_view = {
    .has_few_rows = true,
    .columns = columns,
    .width = TT_COUNT(columns),
    .row_size = sizeof(source),
    .state_size = sizeof(leaks),
    .kinds = TT_KIND_BIT(TT_EV_ITER_END),
    .needs_owners = true,
    .begin = begin,
    .see = see,
    .born = born,
    .died = died,
    .finish = finish,
    .put = put,
    .release = release,
};
