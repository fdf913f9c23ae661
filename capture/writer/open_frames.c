#include "writer/open_frames.h"

/* Above the ids that threads give their spans, and below those of late spans. */
#define FIRST_SPAN (UINT64_C(1) << 61)

static bool push(tt_open_frames *f, const tt_event *begin)
{
    return TT_EXTEND(f->of_track, (size_t)begin->track + 1) &&
           TT_PUSH(f->of_track.at[begin->track], (tt_open_frame){begin->span, begin->span, begin->site, 0}) &&
           tt_map_put(&f->track_of_span, begin->span, 0, begin->track);
}

static bool pop(tt_open_frames *f, tt_event *end)
{
    uint32_t track = f->track_of_span.len ? tt_map_take(&f->track_of_span, end->span, 0) : TT_NONE;
    if (track == TT_NONE)
        return false;
    tt_frame_stack *stack = &f->of_track.at[track];
    /* Any inside it have lost their ends. */
    while (stack->len && stack->at[--stack->len].span != end->span)
        tt_map_take(&f->track_of_span, stack->at[stack->len].span, 0);
    end->span = stack->at[stack->len].logged_span;
    return true;
}

bool tt_open_frames_see(tt_open_frames *f, tt_event *event)
{
    switch (event->kind) {
    case TT_EV_LINE:
        if (event->track < f->of_track.len && f->of_track.at[event->track].len)
            TT_END(f->of_track.at[event->track])[-1].line = event->site;
        return true;
    case TT_EV_FRAME:
        f->failed |= event->track != TT_NONE && !push(f, event);
        return true;
    case TT_EV_END:
        return pop(f, event);
    default:
        return false;
    }
}

static void add_edge(tt_open_frames *f, tt_event edge, uint32_t track, int64_t time)
{
    edge.track = track;
    edge.time = time;
    f->failed |= !TT_PUSH(f->edges, edge);
}

void tt_open_frames_hide(tt_open_frames *f, bool hidden, int64_t time)
{
    f->hidden = hidden;
    f->edges.len = 0;
    for (uint32_t track = 0; f->track_of_span.len && track < f->of_track.len; track++) {
        const tt_frame_stack *stack = &f->of_track.at[track];
        for (size_t i = stack->len; hidden && i--;)
            add_edge(f, (tt_event){.kind = TT_EV_END, .span = stack->at[i].logged_span}, track, time);
        for (tt_open_frame *frame = stack->at; !hidden && frame < TT_END(*stack); frame++) {
            frame->logged_span = FIRST_SPAN + f->reopened++;
            add_edge(f, (tt_event){.kind = TT_EV_FRAME, .span = frame->logged_span, .site = frame->site}, track, time);
            tt_event line = {.kind = TT_EV_LINE, .site = frame->line};
            tt_set_value(&line, TT_V_RESUMED, 1);
            if (frame->line)
                add_edge(f, line, track, time);
        }
    }
}

void tt_open_frames_free(tt_open_frames *f)
{
    for (size_t i = 0; i < f->of_track.len; i++)
        free(f->of_track.at[i].at);
    free(f->of_track.at);
    free(f->edges.at);
    tt_map_free(&f->track_of_span);
}
