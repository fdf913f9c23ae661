/* The results.json of rocprof, AMD's profiler before rocprofv3. A pid is a section, named before any span: calls,
 * ranges, copies, or a GPU. Spans have their exact times among their arguments, and flows come last. */
#include <stdio.h>

#include "read/chrome/dialect.h"
#include "read/common/nvtx_range.h"

typedef struct {
    uint8_t kind;
    uint32_t device;
} section;

typedef struct {
    tt_map by_group;
    TT_VEC(section) sections;
    uint32_t last_gpu;
    int64_t origin; /* The exact time at which `ts` is 0. */
    bool has_origin;
    tt_buf text;
} trace;

static bool recognises(tt_str head)
{
    return tt_str_has(head, "\"BeginNs\"") && tt_str_has(head, "\"process_name\"");
}

static tt_track track_of(const tt_chrome_parser *p, const tt_event *event)
{
    const tt_names *names = &p->namer.source->base.trace->names;
    return event->track < names->tracks.len ? names->tracks.at[event->track] : (tt_track){0};
}

static uint32_t gpu_numbered(tt_chrome_parser *p, int64_t index)
{
    char name[32];
    snprintf(name, sizeof name, "cuda:%lld", (long long)index);
    return tt_dialect_text(p, tt_cstr(name));
}

static section section_named(tt_chrome_parser *p, tt_str name)
{
    int64_t index;
    bool of_barriers = tt_cut_prefix(&name, "GPU Barriers");
    if ((of_barriers || tt_cut_prefix(&name, "GPU")) && tt_json_integer(name, &index))
        return (section){of_barriers ? TT_EV_DEVICE_NOTE : TT_EV_KERNEL, gpu_numbered(p, index)};
    if (tt_str_equal(name, TT_STR("COPY")))
        return (section){.kind = TT_EV_COPY};
    return (section){.kind = tt_str_starts(name, TT_STR("CPU ")) ? TT_EV_CALL : TT_EV_SCOPE};
}

static section section_of(const trace *t, const tt_chrome_parser *p, const tt_event *event)
{
    uint32_t at = tt_map_get(&t->by_group, track_of(p, event).group, 0);
    return at == TT_NONE ? (section){.kind = TT_EV_SCOPE} : t->sections.at[at];
}

/* A thread's calls and ranges are in different sections, and nest all the same. */
static uint32_t host_track(tt_chrome_parser *p, const tt_event *event)
{
    return tt_namer_track(&p->namer, 0, track_of(p, event).thread, tt_dialect_text(p, TT_STR("host")));
}

static void take_exact_times(trace *t, tt_chrome_parser *p, tt_event *span)
{
    int64_t begin, end;
    if (!tt_json_integer(tt_dialect_arg(p, "BeginNs"), &begin) || !tt_json_integer(tt_dialect_arg(p, "EndNs"), &end) ||
        begin < 0 || end < begin || end >= TT_TIME_LIMIT / 2 || span->time < 0 || span->time > begin)
        return;
    t->origin = t->has_origin ? TT_MIN(t->origin, begin - span->time) : begin - span->time;
    t->has_origin = true;
    p->counts.has_fractions |= begin % 1000 || end % 1000;
    span->time = begin;
    span->span = (uint64_t)(end - begin);
}

static uint8_t kind_on_gpu(tt_str name)
{
    if (tt_str_starts_any(name, (const char *const[]){"CopyHostTo", "CopyDeviceTo", NULL}))
        return TT_EV_COPY;
    if (tt_str_equal(name, TT_STR("FillBuffer")))
        return TT_EV_FILL;
    bool waits = tt_str_equal(name, TT_STR("Marker")) ||
                 tt_str_starts_any(name, (const char *const[]){"<barrier", "hipStreamWait", "hipEventRecord", NULL});
    return waits ? TT_EV_DEVICE_NOTE : TT_EV_KERNEL;
}

/* A copy through HSA does not say which GPU it was for. */
static uint32_t device_of_copy(const trace *t, tt_chrome_parser *p)
{
    int64_t index = 0;
    return tt_json_integer(tt_dialect_arg(p, "dev-id"), &index) || !t->last_gpu ? gpu_numbered(p, index) : t->last_gpu;
}

static void name_span(trace *t, tt_chrome_parser *p, section in, tt_event *span)
{
    tt_str own = tt_json_bare(tt_dialect_arg(p, "Name")), name = own.len ? own : tt_dialect_field(p, TT_F_NAME);
    if (in.kind == TT_EV_SCOPE) {
        t->text.len = 0;
        tt_json_unescape(&t->text, name);
        tt_name_nvtx_range(&p->namer, tt_buf_view(&t->text), span);
        p->namer.failed |= t->text.failed;
        return;
    }
    if (tt_str_starts(name, TT_STR("async-copy"))) /* Its number follows. */
        name.len = strlen("async-copy");
    span->kind = in.kind == TT_EV_KERNEL ? kind_on_gpu(name) : in.kind;
    if (in.kind == TT_EV_KERNEL)
        t->last_gpu = in.device;
    const char *category = in.kind == TT_EV_CALL ? "cuda_runtime" : tt_chrome_category(span->kind);
    span->site =
        tt_namer_site(&p->namer, (tt_site){.name = tt_dialect_text(p, name),
                                           .category = tt_dialect_text(p, tt_cstr(category)),
                                           .device = in.kind == TT_EV_COPY ? device_of_copy(t, p) : in.device});
}

static bool take(void *state, tt_chrome_parser *p, int phase, tt_event event)
{
    trace *t = state;
    if (phase == 'M' && tt_str_equal(tt_dialect_field(p, TT_F_NAME), TT_STR("process_name")))
        p->namer.failed |= !TT_PUSH(t->sections, section_named(p, tt_json_bare(tt_dialect_arg(p, "name")))) ||
                           !tt_map_put(&t->by_group, track_of(p, &event).group, 0, (uint32_t)t->sections.len - 1);
    if (phase != 'X')
        return false;
    section in = section_of(t, p, &event);
    take_exact_times(t, p, &event);
    name_span(t, p, in, &event);
    if (in.kind == TT_EV_CALL || in.kind == TT_EV_SCOPE)
        event.track = host_track(p, &event);
    tt_gather(&p->gathered, &event);
    return true;
}

static void take_flow(void *state, tt_chrome_parser *p, bool is_start, tt_event event)
{
    const trace *t = state;
    if (event.time < 0 || event.time >= TT_TIME_LIMIT / 2) {
        tt_chrome_count(p, TT_TALLY_BAD_TIME);
        return;
    }
    event.time += t->origin;
    if (is_start)
        event.track = host_track(p, &event);
    else
        tt_set_value(&event, TT_V_ANY_ROW, 1);
    tt_chrome_take_flow(p, is_start, event);
}

static void release(void *state)
{
    trace *t = state;
    tt_map_free(&t->by_group);
    free(t->sections.at);
    free(t->text.at);
}

const tt_chrome_dialect tt_rocprof_dialect = {.format = "rocprof",
                                              .state_size = sizeof(trace),
                                              .recognises = recognises,
                                              .take = take,
                                              .take_flow = take_flow,
                                              .release = release};
