/* PyTorch's profiler without Kineto. Ops come in order of their starts, each followed by a flow to a span on the
 * device. That span is the time between two CUDA events around the op, so it holds the spans of the ops inside. */
#include <stdio.h>

#include "read/chrome/dialect.h"

/* An op whose time on the device may yet be cut by an inner op's. */
typedef struct {
    tt_event rest; /* What is left of its span on the device. */
    int64_t host_end;
} open_op;

typedef TT_VEC(open_op) open_ops;

typedef struct {
    TT_VEC(open_ops) threads; /* By track. */
    tt_event op;              /* The last. */
    int64_t launches;
    bool has_flows;
} profile;

static bool recognises(tt_str head)
{
    return tt_str_has(head, "\"CPU functions\"");
}

/* Gathers what it has left before `time`. */
static void give_until(tt_chrome_parser *p, tt_event *rest, int64_t time, bool is_work)
{
    tt_event piece = *rest;
    piece.span = (uint64_t)TT_MIN(TT_MAX(time - rest->time, 0), (int64_t)rest->span);
    if (piece.span && is_work)
        tt_gather(&p->gathered, &piece);
    rest->time += (int64_t)piece.span;
    rest->span -= piece.span;
}

static void close_ops(tt_chrome_parser *p, open_ops *open, int64_t host_time)
{
    for (; open->len && TT_END(*open)[-1].host_end <= host_time; open->len--)
        give_until(p, &TT_END(*open)[-1].rest, TT_TIME_LIMIT, true);
}

static void take_work(profile *o, tt_chrome_parser *p, tt_event work)
{
    work.kind = TT_EV_KERNEL;
    tt_str thread = tt_dialect_field(p, TT_F_TID); /* It is the device's index. */
    char device[32];
    snprintf(device, sizeof device, "cuda:%.*s", (int)TT_MIN(thread.len, 20), thread.at);
    tt_site site = {.name = tt_dialect_text(p, tt_dialect_field(p, TT_F_NAME)),
                    .category = tt_dialect_text(p, tt_cstr(tt_chrome_category(work.kind))),
                    .device = tt_dialect_text(p, tt_cstr(device))};
    work.site = tt_namer_site(&p->namer, site);
    if (!o->op.kind) {
        tt_gather(&p->gathered, &work);
        return;
    }
    tt_event launch = tt_dialect_launch(p, &o->op, ++o->launches);
    tt_gather(&p->gathered, &launch);
    tt_set_value(&work, TT_V_CORRELATION, o->launches);
    if (!TT_EXTEND(o->threads, (size_t)o->op.track + 1)) {
        p->namer.failed = true;
        return;
    }
    open_ops *open = &o->threads.at[o->op.track];
    close_ops(p, open, o->op.time);
    if (open->len && TT_END(*open)[-1].rest.track == work.track) {
        give_until(p, &TT_END(*open)[-1].rest, work.time, true);
        give_until(p, &TT_END(*open)[-1].rest, work.time + (int64_t)work.span, false);
    }
    p->namer.failed |= !TT_PUSH(*open, (open_op){work, o->op.time + (int64_t)o->op.span});
}

static bool take(void *state, tt_chrome_parser *p, int phase, tt_event event)
{
    profile *o = state;
    if (phase != 'X')
        return false;
    if (tt_str_equal(tt_dialect_field(p, TT_F_PID), TT_STR("CUDA functions"))) {
        take_work(o, p, event);
        return true;
    }
    o->op = event;
    o->op.kind = TT_EV_OP;
    return false;
}

static void take_flow(void *state, tt_chrome_parser *p, bool is_start, tt_event event)
{
    (void)is_start, (void)event;
    ((profile *)state)->has_flows = true;
    tt_chrome_count(p, TT_TALLY_IGNORED);
}

static void finish(void *state, tt_chrome_parser *p)
{
    profile *o = state;
    tt_source *source = &p->namer.source->base;
    for (size_t i = 0; i < o->threads.len; i++)
        close_ops(p, &o->threads.at[i], INT64_MAX);
    p->namer.source->others_become = TT_EV_OP;
    if (o->has_flows && !o->launches)
        tt_note(&source->trace->notes, TT_NOTE_LEFT_OUT,
                "%s: its ops ran on a device, but this profiler no longer writes their times there; use torch.profiler",
                source->path);
}

static void release(void *state)
{
    profile *o = state;
    for (size_t i = 0; i < o->threads.len; i++)
        free(o->threads.at[i].at);
    free(o->threads.at);
}

const tt_chrome_dialect tt_autograd_dialect = {.format = "autograd-profiler",
                                               .state_size = sizeof(profile),
                                               .recognises = recognises,
                                               .take = take,
                                               .take_flow = take_flow,
                                               .finish = finish,
                                               .release = release};
