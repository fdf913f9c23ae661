#include "read/chrome_event.h"

#include <jansson.h>
#include <stdio.h>

#include "core/calendar.h"

#define IS(text, literal) ((text).len == sizeof(literal) - 1 && memcmp((text).at, literal, sizeof(literal) - 1) == 0)

/* An event's members, as written. */
typedef struct {
    const char *start;
    tt_str ph, cat, name, pid, tid, ts, dur, id;
} fields;

static const struct {
    const char *category;
    uint8_t kind;
} categories[] = {
    {"cpu_op", TT_EV_OP},
    {"Operator", TT_EV_OP},
    {"user_annotation", TT_EV_SCOPE},
    {"python_function", TT_EV_FRAME},
    {"Runtime", TT_EV_CALL},
    {"cuda_runtime", TT_EV_CALL},
    {"cuda_driver", TT_EV_CALL},
    {"mtia_runtime", TT_EV_CALL},
    {"xpu_runtime", TT_EV_CALL},
    {"xpu_driver", TT_EV_CALL},
    {"privateuse1_runtime", TT_EV_CALL},
    {"privateuse1_driver", TT_EV_CALL},
    {"kernel", TT_EV_KERNEL},
    {"Kernel", TT_EV_KERNEL},
    {"gpu_memcpy", TT_EV_COPY},
    {"Memcpy", TT_EV_COPY},
    {"gpu_memset", TT_EV_FILL},
    {"Memset", TT_EV_FILL},
    {"cuda_sync", TT_EV_DEVICE_NOTE},
    {"cuda_event", TT_EV_DEVICE_NOTE},
    {"cuda_profiler_range", TT_EV_DEVICE_NOTE},
    {"gpu_user_annotation", TT_EV_DEVICE_NOTE},
    {"Trace", TT_EV_PROFILER},
    {"overhead", TT_EV_PROFILER},
};

static uint8_t span_kind(tt_str category)
{
    for (size_t i = 0; i < TT_COUNT(categories); i++)
        if (tt_str_equal(tt_json_bare(category), tt_cstr(categories[i].category)))
            return categories[i].kind;
    return TT_EV_OTHER;
}

enum { ARG_ATTRIBUTE = -1, ARG_DROPPED = -2 };

/* Arguments that change with every event become values, so that the rest can be shared in a site. Those that only
 * number the events, follow from times and nesting, or point into a device's firmware are dropped. */
static int arg_role(tt_str key, bool of_memory, bool of_span)
{
    if (IS(key, "Ev Idx") || IS(key, "finished"))
        return ARG_DROPPED;
    if (of_memory)
        return IS(key, "Addr")              ? TT_V_ADDRESS
               : IS(key, "Bytes")           ? TT_V_SIZE
               : IS(key, "Total Allocated") ? TT_V_ALLOCATED
               : IS(key, "Total Reserved")  ? TT_V_RESERVED
                                            : ARG_ATTRIBUTE;
    if (!of_span)
        return ARG_ATTRIBUTE;
    if (IS(key, "External id") || IS(key, "external id"))
        return TT_V_EXTERNAL_ID;
    if (IS(key, "correlation"))
        return TT_V_CORRELATION;
    if (IS(key, "Sequence number"))
        return TT_V_SEQUENCE;
    return IS(key, "Record function id") || IS(key, "Profiler Event Index") || IS(key, "Trace name") ||
                   IS(key, "Trace iteration") || IS(key, "external ts") || IS(key, "memory bandwidth (GB/s)") ||
                   IS(key, "Python id") || IS(key, "Python parent id") || IS(key, "k_work_ptr") || IS(key, "packet_ptr")
               ? ARG_DROPPED
               : ARG_ATTRIBUTE;
}

static void count(tt_chrome_parser *p, const fields *f, tt_tally_kind kind)
{
    if (!p->counts.tallies[kind]++)
        p->counts.first[kind] = f->start;
}

/* Microseconds, as decimal text: a double would lose the last digits of an epoch time. */
static bool parse_time(tt_chrome_parser *p, tt_str value, int64_t *ns)
{
    enum { SAFE_DIGITS = 16 };
    tt_str text = tt_json_bare(value);
    const char *at = text.at, *end = at + text.len;
    uint64_t whole = 0, fraction = 0;
    for (; at < end && tt_is_digit(*at); at++)
        whole = whole * 10 + (uint64_t)(*at - '0');
    bool plain = at > text.at && at - text.at <= SAFE_DIGITS && whole < TT_TIME_LIMIT / 1000;
    if (end - at > 1 && *at == '.') {
        at++;
        for (unsigned scale = 100; scale && at < end && tt_is_digit(*at); scale /= 10)
            fraction += scale * (uint64_t)(*at++ - '0');
    }
    *ns = (int64_t)(whole * 1000 + fraction);
    if ((!plain || at != end) && !tt_parse_decimal(text, 3, ns))
        return false;
    p->counts.has_fractions |= *ns % 1000 != 0;
    return true;
}

static uint32_t track_of(tt_chrome_parser *p, const fields *f)
{
    tt_buf *last = &p->last_ids;
    if (last->len && last->len == f->pid.len + f->tid.len &&
        tt_str_equal(f->pid, (tt_str){last->at, p->last_pid_len}) &&
        memcmp(f->tid.at, last->at + f->pid.len, f->tid.len) == 0)
        return p->last_track;
    tt_namer *namer = &p->namer;
    uint64_t track;
    tt_key_begin(namer, 't');
    tt_key_add(namer, f->pid);
    tt_key_add(namer, f->tid);
    if (!tt_namer_recall(namer, &track))
        track = tt_namer_remember(
            namer, tt_namer_track(namer, 0, tt_namer_json_text(namer, f->tid), tt_namer_json_text(namer, f->pid)));
    last->len = 0;
    tt_buf_str(last, f->pid);
    tt_buf_str(last, f->tid);
    p->last_pid_len = f->pid.len;
    return p->last_track = (uint32_t)track;
}

static bool integer_arg(const tt_chrome_parser *p, tt_str key, int64_t *value)
{
    for (size_t i = 0; i < p->args.len; i++)
        if (tt_str_equal(p->args.at[i].key, key))
            return tt_json_integer(p->args.at[i].value, value);
    return false;
}

/* Devices are named as PyTorch names them, which is "cuda" on ROCm too. */
static uint32_t device_of(tt_chrome_parser *p, const fields *f, unsigned kind)
{
    enum { TYPE_CPU = 0, TYPE_CUDA = 1, TYPE_HIP = 6, TYPE_XPU = 12, TYPE_MPS = 13 };
    int64_t type = TYPE_CUDA, index = 0;
    if (kind == TT_EV_ALLOC) {
        if (!integer_arg(p, TT_STR("Device Type"), &type) || type == TYPE_CPU)
            return tt_namer_string(&p->namer, TT_STR("cpu"));
        integer_arg(p, TT_STR("Device Id"), &index);
    } else if ((!tt_is_device_work(kind) && kind != TT_EV_DEVICE_NOTE) ||
               (!integer_arg(p, TT_STR("device"), &index) && !tt_json_integer(f->pid, &index))) {
        return 0;
    }
    const char *known = type == TYPE_CUDA || type == TYPE_HIP ? "cuda"
                        : type == TYPE_XPU                    ? "xpu"
                        : type == TYPE_MPS                    ? "mps"
                                                              : NULL;
    char name[64];
    if (known)
        snprintf(name, sizeof name, "%s:%lld", known, (long long)index);
    else
        snprintf(name, sizeof name, "type%lld:%lld", (long long)type, (long long)index);
    return tt_namer_string(&p->namer, tt_cstr(name));
}

static bool is_profiler_mark(const fields *f)
{
    tt_str name = tt_json_bare(f->name);
    return !f->cat.len && (tt_str_starts(name, TT_STR("Iteration Start: ")) || IS(name, "Record Window End"));
}

/* Returns the kind above the site. */
static uint64_t describe(tt_chrome_parser *p, const fields *f, unsigned kind)
{
    tt_namer *namer = &p->namer;
    if (kind == TT_EV_OTHER)
        kind = span_kind(f->cat);
    else if (kind == TT_EV_MARK && is_profiler_mark(f))
        kind = TT_EV_PROFILER_MARK;
    tt_site site = {.category = tt_namer_json_text(namer, f->cat), .device = device_of(p, f, kind)};
    site.name = kind == TT_EV_ALLOC ? site.device : tt_namer_json_text(namer, f->name);
    for (size_t i = 0; i < p->args.len && kind != TT_EV_ALLOC; i++)
        tt_namer_attr(namer, p->args.at[i]);
    if (kind == TT_EV_OP) {
        uint32_t group = tt_namer_json_text(namer, f->pid);
        pthread_mutex_lock(&namer->source->base.trace->lock);
        namer->failed |= !tt_map_put(p->op_groups, group, 0, 0);
        pthread_mutex_unlock(&namer->source->base.trace->lock);
    }
    return (uint64_t)kind << 32 | tt_namer_site(namer, site);
}

/* Splits the arguments into values and a site. TT_EV_OTHER stands for any span, and is refined by its category. */
static void name_event(tt_chrome_parser *p, const fields *f, tt_event *event)
{
    tt_namer *namer = &p->namer;
    tt_key_begin(namer, (char)event->kind);
    tt_key_add(namer, f->cat);
    tt_key_add(namer, f->name);
    tt_key_add(namer, f->pid);
    size_t kept = 0;
    for (const tt_json_member *arg = p->args.at; kept < p->args.len && arg < p->args.at + p->args.len; arg++) {
        int role = arg_role(arg->key, event->kind == TT_EV_ALLOC, event->kind > TT_EV_END);
        int64_t value;
        if (role >= 0 && tt_json_integer(arg->value, &value)) {
            tt_set_value(event, (unsigned)role, value);
        } else if (role != ARG_DROPPED) {
            tt_key_add(namer, tt_str_between(arg->key.at, arg->value.at + arg->value.len));
            p->args.at[kept++] = *arg;
        }
    }
    p->args.len = kept;
    uint64_t meaning;
    if (!tt_namer_recall(namer, &meaning))
        meaning = tt_namer_remember(namer, describe(p, f, event->kind));
    event->kind = (uint8_t)(meaning >> 32);
    event->site = (uint32_t)meaning;
}

/* A step's mark is on the host. Its echo on the device is no second step. */
static bool take_step_mark(const fields *f, tt_event *event)
{
    const tt_str prefix = TT_STR("\"ProfilerStep#");
    int64_t step;
    if (!tt_str_starts(f->name, prefix) || span_kind(f->cat) == TT_EV_DEVICE_NOTE ||
        !tt_json_integer((tt_str){f->name.at + prefix.len, f->name.len - prefix.len - 1}, &step))
        return false;
    event->kind = TT_EV_ITER_START;
    tt_set_step(event, step);
    return true;
}

static void take_instant(tt_chrome_parser *p, const fields *f, tt_event *event)
{
    event->kind = IS(f->name, "\"[memory]\"") ? TT_EV_ALLOC : TT_EV_MARK;
    name_event(p, f, event);
    if (event->kind == TT_EV_ALLOC && event->value[TT_V_SIZE] < 0) {
        event->kind = TT_EV_FREE;
        event->value[TT_V_SIZE] = (int64_t)(0 - (uint64_t)event->value[TT_V_SIZE]);
    }
}

/* Each argument is one series, named "counter.series". */
static void take_counters(tt_chrome_parser *p, const fields *f, tt_event event)
{
    tt_namer *namer = &p->namer;
    for (size_t i = 0; i < p->args.len; i++) {
        tt_json_member series = p->args.at[i];
        tt_str number = tt_json_bare(series.value);
        int64_t value;
        event.has = 0;
        if (tt_json_integer(series.value, &value)) {
            tt_set_value(&event, TT_V_INTEGER, value);
        } else {
            json_t *parsed = json_loadb(number.at, number.len, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
            double real = json_number_value(parsed);
            bool is_number = json_is_number(parsed);
            json_decref(parsed);
            if (!is_number) {
                count(p, f, TT_TALLY_MALFORMED);
                continue;
            }
            memcpy(&value, &real, sizeof value);
            tt_set_value(&event, TT_V_REAL, value);
        }
        uint64_t site;
        tt_key_begin(namer, '"'); /* The key is also the series' name, as a JSON string. */
        tt_buf_str(&namer->key, tt_json_is_string(f->name) ? tt_json_bare(f->name) : TT_STR(""));
        tt_buf_str(&namer->key, series.key.len ? TT_STR(".") : TT_STR(""));
        tt_buf_str(&namer->key, series.key);
        tt_buf_byte(&namer->key, '"');
        if (namer->key.failed)
            return;
        if (!tt_namer_recall(namer, &site))
            site = tt_namer_remember(
                namer, tt_namer_site(namer, (tt_site){.name = tt_namer_json_text(namer, tt_buf_view(&namer->key))}));
        event.kind = TT_EV_COUNTER;
        event.site = (uint32_t)site;
        tt_gather(&p->gathered, &event);
    }
}

static void take_metadata(tt_chrome_parser *p, const fields *f)
{
    if (!IS(f->name, "\"thread_name\"") || p->args.len != 1) {
        count(p, f, TT_TALLY_IGNORED);
        return;
    }
    tt_namer *namer = &p->namer;
    uint32_t track = track_of(p, f);
    uint64_t known;
    tt_key_begin(namer, 'n');
    tt_buf_add(&namer->key, &track, sizeof track);
    tt_key_add(namer, p->args.at[0].value);
    if (tt_namer_recall(namer, &known))
        return;
    uint32_t label = (uint32_t)tt_namer_remember(namer, tt_namer_json_text(namer, p->args.at[0].value));
    tt_trace *trace = namer->source->base.trace;
    pthread_mutex_lock(&trace->lock);
    /* Of several names for one thread the greatest wins: threads parse in no fixed order. */
    uint32_t *old = namer->failed ? &label : &trace->names.tracks.at[track].label;
    if (tt_str_compare(tt_trace_string(trace, label), tt_trace_string(trace, *old)) > 0)
        *old = label;
    pthread_mutex_unlock(&trace->lock);
}

/* Asynchronous spans pair by category, name and id. Bit 62 keeps these ids apart from the numbered ones. */
static void take_async_id(tt_chrome_parser *p, const fields *f, tt_event *event)
{
    tt_key_begin(&p->namer, 'a');
    const tt_str parts[] = {f->pid, f->cat, f->name, f->id};
    for (size_t i = 0; i < TT_COUNT(parts); i++)
        tt_key_add(&p->namer, parts[i]);
    event->span = tt_hash(tt_buf_view(&p->namer.key)) >> 2 | UINT64_C(1) << 62;
    event->has |= TT_HAS_SPAN_ID;
}

static bool take_times(tt_chrome_parser *p, const fields *f, bool has_length, tt_event *event)
{
    int64_t length = 0;
    if (!parse_time(p, f->ts, &event->time) ||
        (has_length && (!parse_time(p, f->dur, &length) || length < 0 || event->time + length >= TT_TIME_LIMIT)))
        return false;
    event->span = (uint64_t)length;
    event->has = has_length ? TT_HAS_LENGTH : 0;
    if (has_length && event->time == 0) {
        p->counts.at_zero[length != 0]++;
        p->counts.longest_at_zero = TT_MAX(p->counts.longest_at_zero, length);
    } else {
        p->counts.earliest = TT_MIN(p->counts.earliest, event->time);
        p->counts.latest = TT_MAX(p->counts.latest, event->time + length);
    }
    return true;
}

static void take_event(tt_chrome_parser *p, const fields *f)
{
    char phase = f->ph.len == 3 && tt_json_is_string(f->ph) ? f->ph.at[1] : '?';
    p->counts.with_phase += f->ph.len > 0;
    switch (phase) {
    case 'X':
    case 'B':
    case 'E':
    case 'b':
    case 'e':
    case 'i':
    case 'I':
    case 'n':
    case 'R':
    case 'C':
        break;
    case 'M':
        take_metadata(p, f);
        return;
    case 's': /* Flows repeat what correlation and sequence numbers say. */
    case 't':
    case 'f':
        count(p, f, TT_TALLY_IGNORED);
        return;
    default:
        count(p, f, phase == '?' ? TT_TALLY_MALFORMED : TT_TALLY_UNKNOWN);
        return;
    }
    tt_event event = {.track = track_of(p, f)};
    if (!take_times(p, f, phase == 'X', &event)) {
        count(p, f, TT_TALLY_BAD_TIME);
        return;
    }
    if (phase == 'C') {
        take_counters(p, f, event);
        return;
    }
    if (phase == 'b' || phase == 'e')
        take_async_id(p, f, &event);
    if (phase == 'E' || phase == 'e') {
        event.kind = TT_EV_END;
    } else if (phase != 'X' && phase != 'B' && phase != 'b') {
        take_instant(p, f, &event);
    } else if (phase == 'b' || !take_step_mark(f, &event)) {
        event.kind = phase == 'b' ? TT_EV_SCOPE : TT_EV_OTHER;
        name_event(p, f, &event);
    }
    tt_gather(&p->gathered, &event);
}

static tt_str *field_for(fields *f, tt_str key)
{
    switch (key.len) {
    case 2:
        return IS(key, "ph") ? &f->ph : IS(key, "ts") ? &f->ts : IS(key, "id") ? &f->id : NULL;
    case 3:
        return IS(key, "cat")   ? &f->cat
               : IS(key, "pid") ? &f->pid
               : IS(key, "tid") ? &f->tid
               : IS(key, "dur") ? &f->dur
               : IS(key, "id2") ? &f->id
                                : NULL;
    default:
        return IS(key, "name") ? &f->name : NULL;
    }
}

static const char *read_event(tt_chrome_parser *p, tt_json *json, const char *at)
{
    const tt_str absent = {at, 0};
    fields f = {at, absent, absent, absent, absent, absent, absent, absent, absent};
    p->args.len = json->bare_quotes = 0;
    at = tt_json_space(at + 1);
    if (*at == '}')
        return at + 1;
    for (bool closed = false; !closed;) {
        tt_str key;
        const char *value = tt_json_key(json, at, &key);
        if (!value)
            return NULL;
        at = *value == '{' && IS(key, "args") ? tt_json_object(json, value, &p->args) : tt_json_value(json, value);
        if (!at)
            return NULL;
        tt_str *field = field_for(&f, key);
        if (field)
            *field = tt_str_between(value, at);
        if (!(at = tt_json_after_member(json, at, &closed)))
            return NULL;
    }
    p->counts.objects++;
    if (json->bare_quotes)
        count(p, &f, TT_TALLY_REPAIRED);
    take_event(p, &f);
    return at;
}

const char *tt_chrome_events(tt_chrome_parser *p, tt_json *json, const char *at)
{
    json->failed_at = NULL;
    for (;;) {
        at = tt_json_space(at);
        if (*at == ',')
            at = tt_json_space(at + 1);
        const char *after = *at == '{' ? read_event(p, json, at) : NULL;
        if (!after)
            return at;
        at = after;
    }
}

void tt_chrome_parser_free(tt_chrome_parser *p)
{
    tt_namer_free(&p->namer);
    tt_run_free(&p->gathered.run);
    free(p->args.at);
    free(p->last_ids.at);
}
