/* TensorFlow 1's timelines. A pid is a row of the picture, and its name says which. Runs, launches and which kernels
 * are there twice all have to be worked out, so the events are held until the end. */
#include <stdio.h>

#include "read/chrome/dialect.h"
#include "util/arrays.h"

typedef enum { OTHER_ROW, EXECUTOR, ALL_KERNELS, ALL_COPIES, ONE_STREAM } row_role;

typedef struct {
    row_role role;
    uint32_t label, device, stream;
} row;

typedef struct {
    tt_event event;
    uint32_t node, row;
    uint32_t device, stream;
    uint32_t order; /* In the file. */
    bool has_launch;
} span;

typedef struct {
    int64_t born, died, size;
    uint32_t site, track;
    bool has_died;
} tensor;

typedef TT_VEC(span) spans;

typedef struct {
    TT_VEC(row) rows;
    tt_map row_of_pid;
    spans ops, work;
    TT_VEC(tensor) tensors;
    tt_map tensor_of_id;
    tt_event_vec runs;
} timeline;

static bool recognises(tt_str head)
{
    return tt_str_has(head, "\"Allocators\"") && tt_str_has(head, " Compute\"") && tt_str_has(head, " Tensors\"");
}

/* "/job:localhost/replica:0/task:0/device:GPU:0" and "/gpu:0" are "cuda:0". In a cluster the whole name is needed. */
static uint32_t device_named(tt_chrome_parser *p, tt_str name)
{
    const char *end = name.at + name.len, *colon = memrchr(name.at, ':', name.len);
    if (!colon || (tt_str_starts(name, TT_STR("/job:")) && !tt_str_starts(name, TT_STR("/job:localhost/"))))
        return tt_dialect_text(p, name);
    tt_str type = tt_str_between(name.at, colon);
    if (tt_cut_suffix(&type, "cpu") || tt_cut_suffix(&type, "CPU"))
        return tt_dialect_text(p, TT_STR("cpu"));
    if (!tt_cut_suffix(&type, "gpu") && !tt_cut_suffix(&type, "GPU"))
        return tt_dialect_text(p, name);
    char device[32];
    snprintf(device, sizeof device, "cuda%.*s", (int)TT_MIN(end - colon, 20), colon);
    return tt_dialect_text(p, tt_cstr(device));
}

static void add_row(timeline *t, tt_chrome_parser *p, int64_t pid, tt_str name)
{
    if (!tt_cut_suffix(&name, " Compute"))
        return;
    row fresh = {.label = tt_dialect_text(p, name)};
    const char *stream = memmem(name.at, name.len, "/stream:", strlen("/stream:"));
    if (stream) {
        tt_str id = tt_str_between(stream + strlen("/stream:"), name.at + name.len);
        fresh.role = tt_str_equal(id, TT_STR("all")) ? ALL_KERNELS : ONE_STREAM;
        fresh.stream = tt_dialect_text(p, id);
        name = tt_str_between(name.at, stream);
    } else if (tt_cut_suffix(&name, "/memcpy")) {
        fresh.role = ALL_COPIES;
        fresh.stream = tt_dialect_text(p, TT_STR("memcpy"));
    } else if (tt_str_starts(name, TT_STR("/job:")) && !tt_str_has(name, "/host:")) {
        fresh.role = EXECUTOR;
    }
    fresh.device = device_named(p, name);
    p->namer.failed |=
        !TT_PUSH(t->rows, fresh) || !tt_map_put(&t->row_of_pid, (uint64_t)pid, 0, (uint32_t)t->rows.len - 1);
}

static bool take_span(timeline *t, tt_chrome_parser *p, int64_t pid, tt_event event)
{
    uint32_t at = tt_map_get(&t->row_of_pid, (uint64_t)pid, 0);
    const row *on = at == TT_NONE ? NULL : &t->rows.at[at];
    if (!on || on->role == OTHER_ROW)
        return false;
    tt_str type = tt_dialect_field(p, TT_F_NAME);
    uint32_t node = tt_dialect_text(p, tt_json_bare(tt_dialect_arg(p, "name")));
    bool is_op = on->role == EXECUTOR;
    event.kind = is_op ? TT_EV_OP : tt_work_named(type);
    if (on->role == ALL_COPIES && event.kind == TT_EV_KERNEL)
        event.kind = TT_EV_COPY;
    tt_dialect_take_arg(p, "op");
    if (!tt_dialect_recall(p, &event)) {
        tt_site site = {.name = tt_dialect_text(p, type), .device = on->device};
        if (is_op && node) {
            tt_dialect_take_arg(p, "name");
            site = (tt_site){.name = node, .type = site.name, .device = on->device};
        }
        event.site = tt_dialect_site(p, site, tt_chrome_category(event.kind));
    }
    spans *list = is_op ? &t->ops : &t->work;
    p->namer.failed |= !TT_PUSH(*list, (span){event, node, at, on->device, on->stream, (uint32_t)list->len, false});
    tt_names *names = &p->namer.source->base.trace->names;
    if (!p->namer.failed)
        names->tracks.at[event.track].label = on->label;
    return true;
}

/* The value after `label` in a protocol buffer's text, whose newlines are still escaped. */
static tt_str described(tt_str text, const char *label)
{
    const char *at = memmem(text.at, text.len, label, strlen(label)), *end = text.at + text.len;
    if (!at)
        return TT_STR("");
    const char *stop = at += strlen(label);
    while (stop < end && *stop != '\\' && *stop != '"')
        stop++;
    return tt_str_between(at, stop);
}

/* With show_memory, a tensor is made (N), described (O) and deleted (D), on the pid after that of its op. */
static void take_tensor(timeline *t, tt_chrome_parser *p, int phase, int64_t pid, int64_t time)
{
    tt_namer *namer = &p->namer;
    uint64_t id = tt_hash(p->scanner.fields[TT_F_ID]);
    if (phase == 'N') {
        char of_op[24];
        snprintf(of_op, sizeof of_op, "%lld", (long long)((uint64_t)pid - 1));
        uint32_t lane = tt_namer_json_text(namer, p->scanner.fields[TT_F_TID]);
        tensor made = {.born = time, .track = tt_namer_track(namer, 0, lane, tt_namer_string(namer, tt_cstr(of_op)))};
        namer->failed |=
            !TT_PUSH(t->tensors, made) || !tt_map_put(&t->tensor_of_id, id, 0, (uint32_t)t->tensors.len - 1);
        return;
    }
    uint32_t at = tt_map_get(&t->tensor_of_id, id, 0);
    if (at == TT_NONE) {
        tt_chrome_count(p, TT_TALLY_MALFORMED);
    } else if (phase == 'D') {
        t->tensors.at[at].died = TT_MAX(time, t->tensors.at[at].born);
        t->tensors.at[at].has_died = true;
    } else {
        tt_str text = tt_dialect_arg(p, "snapshot");
        tt_parse_integer(described(text, "requested_bytes: "), &t->tensors.at[at].size);
        t->tensors.at[at].site =
            tt_namer_site(namer, (tt_site){.name = tt_dialect_text(p, described(text, "allocator_name: "))});
    }
}

static bool take(void *state, tt_chrome_parser *p, int phase, tt_event event)
{
    int64_t pid;
    if (!tt_json_integer(p->scanner.fields[TT_F_PID], &pid))
        return false;
    if (phase == 'X')
        return take_span(state, p, pid, event);
    if (phase != 'M')
        take_tensor(state, p, phase, pid, event.time);
    else if (tt_str_equal(tt_dialect_field(p, TT_F_NAME), TT_STR("process_name")))
        add_row(state, p, pid, tt_json_bare(tt_dialect_arg(p, "name")));
    return true;
}

/* 0 for two drawings of one piece of work. */
static int compare_spans(const span *a, const span *b)
{
    return a->event.time != b->event.time   ? TT_ORDER(a->event.time, b->event.time)
           : a->event.span != b->event.span ? TT_ORDER(a->event.span, b->event.span)
           : a->device != b->device         ? TT_ORDER(a->device, b->device)
                                            : TT_ORDER(a->node, b->node);
}

static int in_order(const void *a, const void *b)
{
    int order = compare_spans(a, b);
    return order ? order : TT_ORDER(((const span *)a)->order, ((const span *)b)->order);
}

/* Work is drawn under "stream:all" or "memcpy", which tells its kind, and again under its stream. */
static void merge_twins(timeline *t)
{
    span *work = t->work.at;
    for (size_t first = 0, last = 0; first < t->work.len; first = last) {
        while (last < t->work.len && compare_spans(&work[first], &work[last]) == 0)
            last++;
        for (size_t i = first, twin = first; i < last; i++) {
            if (t->rows.at[work[i].row].role == ONE_STREAM)
                continue;
            while (twin < last && t->rows.at[work[twin].row].role != ONE_STREAM)
                twin++;
            if (twin < last) {
                work[i].stream = work[twin].stream;
                work[twin++].event.kind = 0;
            }
        }
    }
}

/* The index of the last run that starts by then. The first takes what is earlier. */
static size_t run_at(const timeline *t, int64_t time)
{
    size_t started = TT_COUNT_LEADING(t->runs.len, i, t->runs.at[i].time <= time);
    return started ? started - 1 : 0;
}

static void join_run(timeline *t, tt_event *event)
{
    if (!t->runs.len)
        return;
    tt_event *run = &t->runs.at[run_at(t, event->time)];
    tt_set_step(event, run->step);
    if (event->time >= run->time)
        run->span = TT_MAX(run->span, (uint64_t)(event->time - run->time) + event->span);
}

/* Each device begins a run with _SOURCE. So does each call of a function, but inside the op that calls it. */
static bool find_runs(timeline *t, tt_chrome_parser *p)
{
    uint32_t source = tt_dialect_text(p, TT_STR("_SOURCE"));
    tt_map begun = {0};
    int64_t busy_until = INT64_MIN;
    bool ok = true;
    for (const span *op = t->ops.at; ok && op < TT_END(t->ops); op++) {
        if (!t->runs.len ||
            (op->node == source && op->event.time >= busy_until && tt_map_get(&begun, op->row, 0) == t->runs.len))
            ok = TT_PUSH(t->runs, (tt_event){.time = op->event.time,
                                             .step = (int64_t)t->runs.len,
                                             .track = op->event.track,
                                             .kind = TT_EV_ITER_START,
                                             .has = TT_HAS_LENGTH | TT_HAS_STEP});
        ok = ok && (op->node != source || tt_map_put(&begun, op->row, 0, (uint32_t)t->runs.len));
        busy_until = TT_MAX(busy_until, op->event.time + (int64_t)op->event.span);
    }
    tt_map_free(&begun);
    return ok;
}

/* Work belongs to the last call of its node in the run; by the device's clock, it may precede even the first. */
static bool link_work(timeline *t, tt_map *calls)
{
    for (size_t i = t->ops.len; i--;)
        if (!tt_map_put(calls, t->ops.at[i].node, (uint32_t)t->ops.at[i].event.step, (uint32_t)i))
            return false;
    size_t next = 0;
    for (span *work = t->work.at; work < TT_END(t->work); work++) {
        for (; next < t->ops.len && t->ops.at[next].event.time <= work->event.time; next++)
            if (!tt_map_put(calls, t->ops.at[next].node, (uint32_t)t->ops.at[next].event.step, (uint32_t)next))
                return false;
        uint32_t op = work->node ? tt_map_get(calls, work->node, (uint32_t)work->event.step) : TT_NONE;
        if (op < t->ops.len) {
            t->ops.at[op].has_launch = true;
            tt_set_value(&work->event, TT_V_CORRELATION, op + 1);
        }
    }
    return true;
}

/* As in TensorFlow's own counters, an instant's frees come before its allocations, and a tensor that a loop makes
 * again under the same name counts only the last time. A timeline need not have addresses, so they are made up. */
static void gather_tensors(timeline *t, tt_chrome_parser *p)
{
    enum { FREES, BRIEF, ALLOCATIONS, PASSES };
    for (unsigned pass = 0; pass < PASSES; pass++) {
        uint64_t address = 0;
        for (const tensor *one = t->tensors.at; one < TT_END(t->tensors); one++) {
            if (!one->has_died || one->size <= 0)
                continue;
            tt_event event = {.time = one->born, .site = one->site, .track = one->track, .kind = TT_EV_ALLOC};
            tt_set_value(&event, TT_V_ADDRESS, (int64_t)address);
            tt_set_value(&event, TT_V_SIZE, one->size);
            address += (uint64_t)one->size;
            if ((pass == BRIEF) != (one->born == one->died))
                continue;
            join_run(t, &event);
            if (pass != FREES)
                tt_gather(&p->gathered, &event);
            event.time = one->died;
            event.kind = TT_EV_FREE;
            if (pass != ALLOCATIONS)
                tt_gather(&p->gathered, &event);
        }
    }
}

static void finish(void *state, tt_chrome_parser *p)
{
    timeline *t = state;
    TT_SORT(t->ops, in_order);
    TT_SORT(t->work, in_order);
    merge_twins(t);
    p->namer.failed |= !find_runs(t, p);
    for (size_t i = 0; i < t->ops.len; i++)
        join_run(t, &t->ops.at[i].event);
    for (size_t i = 0; i < t->work.len; i++)
        join_run(t, &t->work.at[i].event);
    tt_map calls = {0};
    p->namer.failed |= !link_work(t, &calls);
    tt_map_free(&calls);
    for (size_t i = 0; i < t->ops.len; i++) {
        tt_gather(&p->gathered, &t->ops.at[i].event);
        if (t->ops.at[i].has_launch) {
            tt_event call = tt_dialect_launch(p, &t->ops.at[i].event, (int64_t)i + 1);
            tt_gather(&p->gathered, &call);
        }
    }
    for (span *work = t->work.at; work < TT_END(t->work); work++) {
        if (!work->event.kind)
            continue;
        work->event.track = tt_namer_track(&p->namer, 0, work->stream, work->device);
        tt_gather(&p->gathered, &work->event);
    }
    gather_tensors(t, p);
    for (size_t i = 0; i < t->runs.len; i++)
        tt_gather(&p->gathered, &t->runs.at[i]);
}

static void release(void *state)
{
    timeline *t = state;
    free(t->rows.at);
    free(t->ops.at);
    free(t->work.at);
    free(t->tensors.at);
    free(t->runs.at);
    tt_map_free(&t->row_of_pid);
    tt_map_free(&t->tensor_of_id);
}

const tt_chrome_dialect tt_tf_timeline_dialect = {.format = "tf-timeline",
                                                  .state_size = sizeof(timeline),
                                                  .recognises = recognises,
                                                  .take = take,
                                                  .finish = finish,
                                                  .release = release};
