/* The traces of XLA's profiler, which JAX uses. Nothing has a category; the names of rows come before their spans. */
#include <stdio.h>

#include "read/chrome/dialect.h"

typedef struct {
    tt_map devices; /* Their names, by pid. The host has none. */
    tt_map rows;    /* The kind of a device's spans, by track, where they are not notes. */
    bool has_ops;
} trace;

static bool recognises(tt_str head)
{
    return tt_str_has(head, "\"highres-ticks\"") && (tt_str_has(head, "\"/host:") || tt_str_has(head, "\"/device:"));
}

static uint32_t group_of(const tt_chrome_parser *p, const tt_event *event)
{
    const tt_names *names = &p->namer.source->base.trace->names;
    return event->track < names->tracks.len ? names->tracks.at[event->track].group : 0;
}

static void see_name(trace *t, tt_chrome_parser *p, const tt_event *event)
{
    tt_str what = tt_dialect_field(p, TT_F_NAME), name = tt_json_bare(tt_dialect_arg(p, "name"));
    if (tt_str_equal(what, TT_STR("thread_name"))) {
        /* A GPU's other rows repeat its streams by op, module and step. A TPU has only those. */
        unsigned kind = tt_str_starts(name, TT_STR("Stream #")) ? TT_EV_KERNEL
                        : tt_str_equal(name, TT_STR("XLA Ops")) ? TT_EV_OP
                                                                : 0;
        p->namer.failed |= kind && !tt_map_put(&t->rows, event->track, 0, kind);
    }
    static const char *const prefixes[][2] = {{"/device:GPU:", "cuda"}, {"/device:TPU:", "tpu"}};
    for (size_t i = 0; i < TT_COUNT(prefixes) && tt_str_equal(what, TT_STR("process_name")); i++) {
        const char *at = memmem(name.at, name.len, prefixes[i][0], strlen(prefixes[i][0]));
        int64_t index;
        if (!at || !tt_parse_integer(tt_str_between(at + strlen(prefixes[i][0]), name.at + name.len), &index))
            continue;
        char device[32];
        snprintf(device, sizeof device, "%s:%lld", prefixes[i][1], (long long)index);
        p->namer.failed |= !tt_map_put(&t->devices, group_of(p, event), 0, tt_dialect_text(p, tt_cstr(device)));
    }
}

/* "dot.12" is a "dot". */
static tt_str type_of(tt_str name)
{
    const char *dot = memrchr(name.at, '.', name.len), *end = name.at + name.len;
    return dot && dot > name.at && dot + 1 < end && tt_skip_digits(dot + 1, end) == end ? tt_str_between(name.at, dot)
                                                                                        : name;
}

static uint8_t kind_on_device(const trace *t, const tt_chrome_parser *p, const tt_event *event, uint32_t device)
{
    uint32_t row = tt_map_get(&t->rows, event->track, 0);
    if (row == TT_EV_KERNEL)
        return tt_work_named(tt_dialect_field(p, TT_F_NAME));
    bool on_tpu = tt_str_starts(tt_trace_string(p->namer.source->base.trace, device), TT_STR("tpu"));
    return row == TT_EV_OP && on_tpu ? TT_EV_OP : TT_EV_DEVICE_NOTE;
}

static uint8_t kind_on_host(tt_chrome_parser *p, tt_event *event)
{
    tt_str name = tt_dialect_field(p, TT_F_NAME);
    int64_t step;
    if (tt_json_integer(tt_dialect_arg(p, "step_num"), &step)) {
        tt_dialect_take_arg(p, "step_num");
        tt_set_step(event, step);
        return TT_EV_ITER_START;
    }
    if (tt_has_value(event, TT_V_CORRELATION))
        return TT_EV_CALL;
    if (tt_str_starts(name, TT_STR("end: ")) || tt_str_starts(name, TT_STR("ThreadpoolListener::")))
        return TT_EV_PROFILER;
    return tt_dialect_arg(p, "hlo_op").len ? TT_EV_OP : tt_str_starts(name, TT_STR("$")) ? TT_EV_FRAME : TT_EV_OTHER;
}

static bool take(void *state, tt_chrome_parser *p, int phase, tt_event event)
{
    trace *t = state;
    if (phase == 'M')
        see_name(t, p, &event);
    if (phase != 'X')
        return false;
    int64_t correlation;
    if (tt_json_integer(tt_dialect_take_arg(p, "correlation_id"), &correlation))
        tt_set_value(&event, TT_V_CORRELATION, correlation);
    tt_dialect_take_arg(p, "run_id"); /* These only number the events. */
    tt_dialect_take_arg(p, "scope_range_id");
    tt_dialect_take_arg(p, "group_id");
    uint32_t device = tt_map_get(&t->devices, group_of(p, &event), 0);
    event.kind = device == TT_NONE ? kind_on_host(p, &event) : kind_on_device(t, p, &event, device);
    t->has_ops |= event.kind == TT_EV_OP || tt_is_device_work(event.kind);
    if (!tt_dialect_recall(p, &event)) {
        tt_str name = tt_dialect_field(p, TT_F_NAME);
        tt_site site = {.name = tt_dialect_text(p, name), .device = device == TT_NONE ? 0 : device};
        site.type = event.kind == TT_EV_OP ? tt_dialect_text(p, type_of(name)) : 0;
        event.site = tt_dialect_site(p, site, tt_chrome_category(event.kind));
    }
    tt_gather(&p->gathered, &event);
    return true;
}

/* TensorFlow 2 has the same profiler, and ops that nothing marks. */
static void finish(void *state, tt_chrome_parser *p)
{
    p->namer.source->others_become = ((trace *)state)->has_ops ? TT_EV_SCOPE : TT_EV_OP;
}

static void release(void *state)
{
    trace *t = state;
    tt_map_free(&t->devices);
    tt_map_free(&t->rows);
}

const tt_chrome_dialect tt_jax_dialect = {.format = "jax",
                                          .state_size = sizeof(trace),
                                          .recognises = recognises,
                                          .take = take,
                                          .finish = finish,
                                          .release = release};
