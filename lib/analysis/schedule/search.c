/* Splits each goal where its graph narrows to one node, and gives the parts that hold its peak rounds of every stage,
 * each round with twice the effort of the one before. */
#include "analysis/schedule/search.h"

#include "analysis/schedule/stages.h"

enum { FIRST_EFFORT = 1 << 12, FIRST_PASSES = 32, MOST_DOUBLINGS = 28 };

bool tt_part_init(tt_part *part, uint64_t name)
{
    const tt_problem *p = &part->problem;
    part->name = name;
    part->cutter = tt_cutter_new(p);
    part->sides = malloc(p->nodes + 1);
    part->least = malloc((p->nodes + 1) * sizeof *part->least);
    if (part->least)
        memset(part->least, -1, p->nodes * sizeof *part->least);
    return part->cutter && part->sides && part->least && tt_layout_init(&part->best, p) &&
           tt_layout_init(&part->trial, p);
}

void tt_part_free(tt_part *part)
{
    tt_problem_free(&part->problem);
    tt_layout_free(&part->best);
    tt_layout_free(&part->trial);
    tt_cutter_free(part->cutter);
    free(part->sides);
    free(part->least);
}

typedef struct {
    uint32_t from, to; /* Positions in the goal's order. */
    int64_t peak;
    tt_part *part; /* Only while it is being worked on. */
} stretch;

typedef TT_VEC(stretch) stretches;

typedef struct {
    tt_effort effort;
    tt_state_memo memo;
    uint64_t parts;
    const tt_trace *trace;
    int64_t start;
} searcher;

/* Starts a stage, unless there is no call for it. */
static bool grant(searcher *s, const tt_part *part, int64_t units)
{
    if (s->trace && part->round > 2)
        tt_progress(s->trace, "searching", (uint64_t)(TT_MIN(tt_monotonic_ns(), s->effort.deadline) - s->start),
                    (uint64_t)(s->effort.deadline - s->start));
    s->effort.left = units;
    return !s->effort.is_over && !tt_is_solved(part);
}

static void play_round(searcher *s, tt_part *part)
{
    tt_effort *effort = &s->effort;
    int64_t units = (FIRST_EFFORT + FIRST_PASSES * tt_problem_size(&part->problem))
                    << TT_MIN(part->round, MOST_DOUBLINGS);
    /* With the peak itself for a limit, this only runs early what frees memory. */
    if (!part->round && grant(s, part, units))
        tt_probe(part, &part->best, part->best.peak, &s->memo, effort);
    if (grant(s, part, units))
        tt_solve_as_forest(part, effort);
    if (grant(s, part, units))
        tt_bound_by_nodes(part, effort);
    if (grant(s, part, units))
        tt_pin_bottlenecks(part, 2u << part->round % 4, effort);
    for (int end = 0; end < 2; end++)
        if (!part->is_peeled[end] && grant(s, part, units) &&
            (part->is_peeled[end] = tt_bound_by_peeling(part, end, effort))) {
            tt_offer_trial(part);
            if (grant(s, part, units))
                tt_probe(part, &part->trial, part->floor, &s->memo, effort);
        }
    /* From below, from above, and by halves: which is quick depends on where the answer lies. */
    for (int quarters = 0; quarters <= 4; quarters += 2)
        for (bool more = grant(s, part, units / 3); more && !tt_is_solved(part);) {
            int64_t gap = part->best.peak - 1 - part->floor;
            more =
                tt_probe(part, &part->best, part->floor + (quarters == 4 ? gap : gap / 4 * quarters), &s->memo, effort);
        }
    if (grant(s, part, 2 * units))
        tt_anneal(part, effort);
    if (grant(s, part, 4 * units))
        tt_anneal_windows(part, effort);
    if (grant(s, part, units / 2))
        tt_probe_windows(part, &s->memo, effort);
    part->round++;
}

static int highest_first(const void *a, const void *b)
{
    const stretch *x = a, *y = b;
    return x->peak != y->peak ? TT_ORDER(y->peak, x->peak) : TT_ORDER(x->from, y->from);
}

/* A node has one place in every order if each earlier node has a successor no later than it, and each later node a
 * predecessor no earlier. The same is live there in every order, so that is a bound. */
static bool split(tt_goal *goal, stretches *out)
{
    const tt_problem *p = &goal->problem;
    const tt_layout *l = &goal->best;
    bool *leads_all = calloc(p->nodes + 1, sizeof *leads_all), ok = leads_all;
    int64_t earliest = p->nodes;
    for (uint32_t i = p->nodes; ok && i--;) {
        leads_all[i] = earliest >= i;
        int64_t nearest = -1;
        TT_EACH (pred, p->preds, l->order[i])
            nearest = TT_MAX(nearest, (int64_t)l->place[*pred]);
        earliest = TT_MIN(earliest, nearest);
    }
    stretch open = {0};
    for (uint32_t i = 0, latest = 0; ok && i < p->nodes; i++) {
        if (leads_all[i] && latest <= i) {
            goal->floor = TT_MAX(goal->floor, l->live[i]);
            ok = open.to == open.from || TT_PUSH(*out, open);
            open = (stretch){.from = i + 1, .to = i + 1};
        } else {
            open = (stretch){.from = open.from, .to = i + 1, .peak = TT_MAX(open.peak, l->live[i])};
        }
        uint32_t nearest = p->nodes;
        TT_EACH (succ, p->succs, l->order[i])
            nearest = TT_MIN(nearest, l->place[*succ]);
        latest = TT_MAX(latest, nearest);
    }
    free(leads_all);
    return ok && (open.to == open.from || TT_PUSH(*out, open));
}

static void drop_part(stretch *piece)
{
    if (piece->part)
        tt_part_free(piece->part);
    free(piece->part);
    piece->part = NULL;
}

static void work_on(searcher *s, tt_goal *goal, stretch *piece)
{
    if (!piece->part) {
        piece->part = calloc(1, sizeof *piece->part);
        bool ok = piece->part &&
                  tt_problem_window(&piece->part->problem, &goal->problem, &goal->best, piece->from, piece->to) &&
                  tt_part_init(piece->part, s->parts++);
        if (!tt_effort_allocated(&s->effort, ok))
            return;
    }
    tt_part *part = piece->part;
    part->floor = goal->floor;
    play_round(s, part);
    goal->floor = part->floor;
    piece->peak = part->best.peak;
    for (uint32_t i = 0; i < part->problem.nodes; i++)
        goal->best.order[piece->from + i] = part->problem.id[part->best.order[i]];
    if (tt_is_solved(part))
        drop_part(piece);
}

/* A part that is lower than one which has had its round does not hold the peak, and can wait. */
static void work_on_goal(searcher *s, tt_goal *goal, stretches *pieces)
{
    if (pieces->len)
        qsort(pieces->at, pieces->len, sizeof *pieces->at, highest_first);
    int64_t highest = 0;
    for (stretch *piece = pieces->at; piece < TT_END(*pieces) && !s->effort.is_over; piece++)
        if (piece->peak > goal->floor && piece->peak >= highest) {
            work_on(s, goal, piece);
            highest = TT_MAX(highest, piece->peak);
        }
    tt_lay_out(&goal->best, &goal->problem);
}

/* The order for all the devices together may be the best that is known for one of them. */
static bool share_first_order(tt_goal *goals, size_t count)
{
    bool ok = true;
    for (tt_goal *goal = goals + 1; ok && goal < goals + count; goal++) {
        tt_layout other;
        ok = tt_layout_init(&other, &goal->problem);
        if (ok) {
            tt_layout_copy(&other, goals->best.order, &goal->problem);
            if (other.peak < goal->best.peak)
                tt_layout_copy(&goal->best, other.order, &goal->problem);
        }
        tt_layout_free(&other);
    }
    return ok;
}

bool tt_search(tt_goal *goals, size_t count, int64_t time_limit_ns, const tt_trace *trace)
{
    searcher s = {.trace = trace, .start = tt_monotonic_ns()};
    s.effort = (tt_effort){.deadline = s.start + TT_MIN(time_limit_ns, TT_TIME_LIMIT), .is_over = time_limit_ns <= 0};
    stretches *pieces = calloc(count + 1, sizeof *pieces);
    if (!pieces)
        return false;
    for (size_t i = 0; i < count; i++) {
        goals[i].floor = tt_plain_bound(&goals[i].problem);
        tt_effort_allocated(&s.effort, split(&goals[i], &pieces[i]));
    }
    for (bool is_open = true; is_open && !s.effort.is_over;) {
        is_open = false;
        for (size_t i = 0; i < count && !s.effort.is_over; i++)
            if (goals[i].best.peak > goals[i].floor) {
                work_on_goal(&s, &goals[i], &pieces[i]);
                goals->floor = TT_MAX(goals->floor, goals[i].floor);
                is_open = true;
            }
    }
    for (size_t i = 0; i < count; i++) {
        for (stretch *piece = pieces[i].at; piece < TT_END(pieces[i]); piece++)
            drop_part(piece);
        free(pieces[i].at);
    }
    free(pieces);
    free(s.memo.at);
    return !s.effort.failed && share_first_order(goals, count);
}
