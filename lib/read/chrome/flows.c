/* Ascend's profiler and rocprof join work to its launch only by a flow, which stands far from both in the file. */
#include "read/chrome/document.h"
#include "read/common/revise.h"

/* rocprof gives a flow whole microseconds. */
enum { MOST_WAIT_NS = 1001, MOST_WAITING = 256 };

typedef struct {
    const tt_names *names;
    tt_event_vec waiting; /* Flows' ends, oldest first. */
} joiner;

static void forget(joiner *j, size_t at)
{
    memmove(j->waiting.at + at, j->waiting.at + at + 1, (--j->waiting.len - at) * sizeof *j->waiting.at);
}

/* The one on its own row; or else the first on its device, since rocprof numbers a flow's rows otherwise. */
static size_t flow_to(const joiner *j, const tt_event *work)
{
    size_t found = j->waiting.len;
    for (size_t i = 0; i < j->waiting.len; i++) {
        const tt_event *end = &j->waiting.at[i];
        if (end->track == work->track)
            return i;
        if (found == j->waiting.len && tt_has_value(end, TT_V_ANY_ROW) &&
            j->names->tracks.at[end->track].group == j->names->tracks.at[work->track].group)
            found = i;
    }
    return found;
}

static tt_status join(void *context, tt_event *event, tt_error *err)
{
    joiner *j = context;
    while (j->waiting.len && (j->waiting.len == MOST_WAITING || event->time - j->waiting.at->time > MOST_WAIT_NS))
        forget(j, 0);
    if (event->kind == TT_EV_FLOW_END) {
        TT_NEED(TT_PUSH(j->waiting, *event), err);
        event->kind = 0;
    } else if (tt_is_device_work(event->kind) || event->kind == TT_EV_DEVICE_NOTE) {
        size_t at = flow_to(j, event);
        if (at < j->waiting.len) {
            tt_set_value(event, TT_V_CORRELATION, j->waiting.at[at].value[TT_V_CORRELATION]);
            forget(j, at);
        }
    }
    return TT_OK;
}

tt_status tt_chrome_join_flows(tt_parsed *source, tt_error *err)
{
    if (!(source->base.kinds & TT_KIND_BIT(TT_EV_FLOW_END)))
        return TT_OK;
    joiner j = {.names = &source->base.trace->names};
    tt_status status = tt_parsed_revise(source, join, &j, err);
    free(j.waiting.at);
    return status;
}
