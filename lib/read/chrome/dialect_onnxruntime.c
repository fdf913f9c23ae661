/* ONNX Runtime's profiles. Spans are written as they end, so a run follows its nodes, and kernels follow their node. */

#include "read/chrome/dialect.h"
#include "util/json_value.h"

typedef struct {
    /* By track: nodes that wait for their run. Several threads may each be in a run, so time alone does not tell. */
    TT_VEC(tt_event_vec) waiting;
    tt_event node; /* The last, and its name as written. */
    tt_buf node_name;
    int64_t runs, launches;
    bool node_has_launch;
} profile;

static bool recognises(tt_str head)
{
    return !tt_str_has(head, "\"traceEvents\"") &&
           ((tt_str_has(head, "\"Session\"") &&
             (tt_str_has(head, "\"model_run\"") || tt_str_has(head, "\"session_initialization\""))) ||
            (tt_str_has(head, "\"Node\"") && tt_str_has(head, "_kernel_time\"")));
}

static void add_json(tt_namer *namer, tt_str key, const json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT);
    namer->failed |=
        !text || !TT_PUSH(namer->attrs, (tt_attr){tt_namer_string(namer, key), tt_namer_string(namer, tt_cstr(text))});
    free(text);
}

/* From [{"float": [8, 3]}] to the two lists that `summary --by signature` knows. */
static void add_inputs(tt_namer *namer, tt_str written)
{
    namer->text.len = 0;
    tt_json_compact(&namer->text, written);
    json_t *inputs = tt_json_load(tt_buf_view(&namer->text), 0, NULL, &namer->failed);
    json_t *types = json_array(), *dims = json_array();
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        void *only = json_object_iter(json_array_get(inputs, i));
        namer->failed |= only && (json_array_append_new(types, json_string(json_object_iter_key(only))) ||
                                  json_array_append(dims, json_object_iter_value(only)));
    }
    if (json_array_size(dims)) {
        add_json(namer, TT_STR("Input type"), types);
        add_json(namer, TT_STR("Input Dims"), dims);
    }
    json_decref(inputs);
    json_decref(types);
    json_decref(dims);
}

/* A profile does not say which GPU. */
static tt_str device_of(tt_str provider)
{
    static const char *const on_gpu[] = {"CUDA", "Tensorrt", "ROCM", "MIGraphX"};
    for (size_t i = 0; i < TT_COUNT(on_gpu); i++)
        if (tt_str_starts(provider, tt_cstr(on_gpu[i])))
            return TT_STR("cuda");
    tt_cut_suffix(&provider, "ExecutionProvider");
    return tt_str_equal(provider, TT_STR("CPU")) ? TT_STR("cpu") : provider;
}

static void hold(profile *o, tt_chrome_parser *p, tt_event event)
{
    p->namer.failed |= !TT_EXTEND(o->waiting, (size_t)event.track + 1) || !TT_PUSH(o->waiting.at[event.track], event);
}

static void take_node(profile *o, tt_chrome_parser *p, tt_str name, tt_event node)
{
    node.kind = TT_EV_OP;
    tt_dialect_take_arg(p, "thread_scheduling_stats"); /* It differs in every call. */
    if (!tt_dialect_recall(p, &node)) {
        add_inputs(&p->namer, tt_dialect_take_arg(p, "input_type_shape"));
        tt_site site = {.name = tt_dialect_text(p, name)};
        site.type = tt_dialect_text(p, tt_json_bare(tt_dialect_take_arg(p, "op_name")));
        site.device = tt_dialect_text(p, device_of(tt_json_bare(tt_dialect_arg(p, "provider"))));
        node.site = tt_dialect_site(p, site, NULL);
    }
    hold(o, p, node);
    o->node = node;
    o->node_has_launch = false;
    o->node_name.len = 0;
    tt_buf_str(&o->node_name, p->scanner.fields[TT_F_NAME]);
}

static void take_kernel(profile *o, tt_chrome_parser *p, tt_event work)
{
    tt_str name = tt_dialect_field(p, TT_F_NAME), parent = tt_dialect_take_arg(p, "parent_name");
    work.kind = tt_work_named(name);
    if (o->node.kind && (!parent.len || tt_str_equal(parent, tt_buf_view(&o->node_name))) &&
        tt_json_bare(tt_dialect_arg(p, "op_name")).len) {
        if (!o->node_has_launch)
            hold(o, p, tt_dialect_launch(p, &o->node, ++o->launches));
        o->node_has_launch = true;
        tt_set_value(&work, TT_V_CORRELATION, o->launches);
    }
    uint32_t device = tt_dialect_text(p, TT_STR("cuda"));
    work.track =
        tt_namer_track(&p->namer, 0, tt_dialect_text(p, tt_json_bare(tt_dialect_take_arg(p, "stream"))), device);
    if (!tt_dialect_recall(p, &work))
        work.site = tt_dialect_site(p, (tt_site){.name = tt_dialect_text(p, name), .device = device},
                                    tt_chrome_category(work.kind));
    tt_gather(&p->gathered, &work);
}

/* Those from `run`'s start on are in it. `run` may be NULL. */
static void let_go(tt_chrome_parser *p, tt_event_vec *waiting, const tt_event *run)
{
    for (tt_event *event = waiting->at; event < TT_END(*waiting); event++) {
        if (run && event->time >= run->time)
            tt_set_step(event, run->step);
        tt_gather(&p->gathered, event);
    }
    waiting->len = 0;
}

static bool take(void *state, tt_chrome_parser *p, int phase, tt_event event)
{
    profile *o = state;
    if (phase != 'X')
        return false;
    tt_str category = tt_dialect_field(p, TT_F_CAT), name = tt_dialect_field(p, TT_F_NAME), node = name;
    bool of_node = tt_str_equal(category, TT_STR("Node"));
    if (of_node && tt_cut_suffix(&node, "_kernel_time")) {
        take_node(o, p, node, event);
        return true;
    }
    if (tt_str_equal(category, TT_STR("Kernel"))) {
        take_kernel(o, p, event);
        return true;
    }
    bool is_fence = of_node && (tt_cut_suffix(&node, "_fence_before") || tt_cut_suffix(&node, "_fence_after"));
    event.kind = tt_str_equal(name, TT_STR("model_run")) ? TT_EV_ITER_START : is_fence ? TT_EV_PROFILER : TT_EV_SCOPE;
    if (!tt_dialect_recall(p, &event))
        event.site = tt_dialect_site(p, (tt_site){.name = tt_dialect_text(p, name)}, tt_chrome_category(event.kind));
    if (event.kind != TT_EV_ITER_START) {
        hold(o, p, event);
        return true;
    }
    tt_set_step(&event, o->runs++);
    tt_gather(&p->gathered, &event);
    if (event.track < o->waiting.len)
        let_go(p, &o->waiting.at[event.track], &event);
    return true;
}

/* What ran on a pool's threads is in the step of its time. */
static void finish(void *state, tt_chrome_parser *p)
{
    profile *o = state;
    for (size_t i = 0; i < o->waiting.len; i++)
        let_go(p, &o->waiting.at[i], NULL);
    p->namer.failed |= o->node_name.failed;
}

static void release(void *state)
{
    profile *o = state;
    for (size_t i = 0; i < o->waiting.len; i++)
        free(o->waiting.at[i].at);
    free(o->waiting.at);
    free(o->node_name.at);
}

const tt_chrome_dialect tt_onnxruntime_dialect = {.format = "onnxruntime",
                                                  .has_real_pids = true,
                                                  .state_size = sizeof(profile),
                                                  .recognises = recognises,
                                                  .take = take,
                                                  .finish = finish,
                                                  .release = release};
