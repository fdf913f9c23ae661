/* GPU render stages and GPU counters, which are how PyTorch writes a device's work and its sensors. */
#include <inttypes.h>

#include "base/json_text.h"
#include "read/perfetto/reader.h"
#include "util/text.h"

typedef struct {
    tt_str name, stage, queue;
    uint64_t duration, queue_id, context;
    int32_t gpu;
    bool has_duration, is_launch;
} render_stage;

/* Values are all text. Numbers are made numbers again, and PyTorch's keys are those of its JSON. */
static void add_extra(pf_reader *r, tt_str extra)
{
    tt_str key = tt_pf_field(r, extra, PF_BYTES(1)).bytes, value = tt_pf_field(r, extra, PF_BYTES(2)).bytes;
    size_t start = r->json.len;
    int64_t number;
    if (PF_IS(key, "device id") || PF_IS(key, "context id") || PF_IS(key, "stream id"))
        tt_cut_suffix(&key, " id");
    if (value.len && tt_parse_integer(value, &number) == value.len && !tt_str_ends(key, TT_STR("Name"))) {
        tt_pf_add_integer(r, key, number);
    } else {
        tt_json_quote(&r->json, value);
        tt_pf_add_argument(r, key, start);
    }
}

static void add_dimensions(pf_reader *r, tt_str key, tt_str size)
{
    size_t start = r->json.len;
    for (uint32_t axis = 1; axis <= 3; axis++)
        tt_buf_printf(&r->json, "%c%" PRIu64, axis == 1 ? '[' : ',', tt_pf_field(r, size, PF_NUMBER(axis)).value);
    tt_buf_byte(&r->json, ']');
    tt_pf_add_argument(r, key, start);
}

static void add_launch_argument(pf_reader *r, tt_str argument)
{
    enum { KEY_ID = 1, KEY = 2, INT = 3, UINT = 4 };
    tt_str key = {0};
    tt_proto_field field, value = {0};
    for (tt_proto in = tt_proto_of(argument); pf_next(r, &in, &field);) {
        if (field.tag == PF_NUMBER(KEY_ID))
            key = tt_pf_interned(r, PF_KERNEL_ARGS, field.value);
        else if (field.tag == PF_BYTES(KEY))
            key = field.bytes;
        else if (field.tag == PF_NUMBER(INT) || field.tag == PF_NUMBER(UINT))
            value = field;
    }
    if (value.tag)
        tt_pf_add_integer(r, PF_IS(key, "registers_per_thread") ? TT_STR("registers per thread") : key,
                          (int64_t)value.value);
}

static void add_launch(pf_reader *r, tt_str launch)
{
    enum { GRID = 1, BLOCK = 2, ARGUMENT = 3 };
    tt_proto in = tt_proto_of(launch);
    for (tt_proto_field field; pf_next(r, &in, &field);) {
        if (field.tag == PF_BYTES(GRID) || field.tag == PF_BYTES(BLOCK))
            add_dimensions(r, field.tag == PF_BYTES(GRID) ? TT_STR("grid") : TT_STR("block"), field.bytes);
        else if (field.tag == PF_BYTES(ARGUMENT))
            add_launch_argument(r, field.bytes);
    }
}

static void take_field(pf_reader *r, const tt_proto_field *field, render_stage *it)
{
    switch (field->tag) {
    case PF_NUMBER(2):
        it->duration = field->value;
        it->has_duration = true;
        break;
    case PF_NUMBER(3):
        it->queue_id = field->value;
        break;
    case PF_NUMBER(13):
        it->queue_id = field->value;
        it->queue = tt_pf_interned(r, PF_GPU_NAMES, field->value);
        break;
    case PF_NUMBER(14):
        it->stage = tt_pf_interned(r, PF_GPU_NAMES, field->value);
        break;
    case PF_NUMBER(11):
        it->gpu = (int32_t)field->value;
        break;
    case PF_NUMBER(5):
        it->context = field->value;
        break;
    case PF_BYTES(6):
        add_extra(r, field->bytes);
        break;
    case PF_BYTES(17):
        it->name = field->bytes;
        break;
    case PF_NUMBER(20):
        it->name = tt_pf_interned(r, PF_NAMES, field->value);
        break;
    case PF_NUMBER(19):
        if (!it->name.len)
            it->name = tt_pf_interned(r, PF_KERNELS, field->value);
        break;
    case PF_BYTES(21):
        add_launch(r, field->bytes);
        break;
    default:
        break;
    }
}

static uint8_t kind_of(tt_str stage, tt_str *category)
{
    static const struct {
        const char *stage, *category;
        uint8_t kind;
    } stages[] = {
        {"Memcpy", "gpu_memcpy", TT_EV_COPY},
        {"Memset", "gpu_memset", TT_EV_FILL},
        {"Annotation", "gpu_user_annotation", TT_EV_DEVICE_NOTE},
        {"EventRecord", "graph_event_node", TT_EV_DEVICE_NOTE},
        {"HostNode", "graph_host_node", TT_EV_DEVICE_NOTE},
    };
    for (size_t i = 0; i < TT_COUNT(stages); i++) {
        if (tt_str_equal(stage, tt_cstr(stages[i].stage))) {
            *category = tt_cstr(stages[i].category);
            return stages[i].kind;
        }
    }
    *category = TT_STR("kernel");
    return TT_EV_KERNEL;
}

static void describe_queue(pf_reader *r, const render_stage *it, tt_proto_field pid, pf_record *record)
{
    pf_track *track = &r->tracks.at[record->track];
    tt_str name = it->queue;
    int64_t stream;
    if (pid.tag)
        track->pid = (int32_t)pid.value;
    if (!track->name)
        track->name = pf_string(r, name);
    /* PyTorch's are "[07] stream 7". */
    if (tt_cut_prefix(&name, "[") && tt_parse_integer(name, &stream) && stream >= 0 && stream < UINT32_MAX)
        record->place = (uint32_t)stream + 1;
}

void tt_pf_take_render_stage(pf_reader *r, tt_str message, int64_t time)
{
    enum { PID = 2, API = 3, CUDA = 4, HIP = 5 };
    const tt_str dropped[] = {TT_STR("process_id"), TT_STR("process_name"), TT_STR("queued")};
    render_stage it = {0};
    pf_forget_arguments(r);
    tt_proto in = tt_proto_of(message);
    for (tt_proto_field field; pf_next(r, &in, &field);)
        take_field(r, &field, &it);
    if (!it.has_duration) { /* It only describes queues and stages. */
        tt_pf_count(r, TT_TALLY_IGNORED);
        return;
    }
    tt_str context = tt_pf_interned(r, PF_CONTEXTS, it.context);
    tt_proto_field pid = tt_pf_field(r, context, PF_NUMBER(PID));
    uint64_t api = tt_pf_field(r, context, PF_NUMBER(API)).value;
    pf_label label = {.name = it.name.len ? it.name : it.stage.len ? it.stage : TT_STR("(unknown stage)")};
    pf_record record = {.key = it.duration, .edge = PF_COMPLETE, .kind = kind_of(it.stage, &label.category)};
    record.track = tt_pf_track(r, PF_BY_QUEUE, pid.value << 32 ^ it.queue_id);
    if (record.track == TT_NONE)
        return;
    describe_queue(r, &it, pid, &record);
    int64_t correlation;
    if (tt_pf_take_integer(r, TT_STR("correlation"), &correlation))
        pf_set_value(&record, TT_V_CORRELATION, correlation);
    tt_pf_drop(r, dropped, TT_COUNT(dropped));
    record.site = tt_pf_site(r, &label, r->is_pytorchs || api == CUDA || api == HIP ? "cuda" : "gpu", it.gpu);
    tt_pf_add(r, time, &record);
}

/* Each counter of each GPU gets a track, which has its name. */
static uint32_t counter_track(pf_reader *r, uint64_t gpu, tt_str counter)
{
    return tt_pf_track(r, PF_BY_GPU, gpu << 32 | (uint32_t)tt_pf_field(r, counter, PF_NUMBER(1)).value);
}

static void name_counter(pf_reader *r, uint32_t track, uint64_t gpu, tt_str name)
{
    pf_forget_arguments(r);
    r->tracks.at[track].name = pf_string(r, name);
    r->tracks.at[track].site = tt_pf_site(r, &(pf_label){.name = name}, r->is_pytorchs ? "cuda" : "gpu", (int32_t)gpu);
}

static void describe_counters(pf_reader *r, uint64_t gpu, tt_str descriptor)
{
    enum { SPECIFICATION = 1, NAME = 2 };
    tt_proto in = pf_open(descriptor);
    for (tt_proto_field field; pf_next(r, &in, &field);) {
        uint32_t track = field.tag == PF_BYTES(SPECIFICATION) ? counter_track(r, gpu, field.bytes) : TT_NONE;
        if (track != TT_NONE)
            name_counter(r, track, gpu, tt_pf_field(r, field.bytes, PF_BYTES(NAME)).bytes);
    }
}

void tt_pf_take_gpu_counters(pf_reader *r, tt_str message, int64_t time)
{
    enum { DESCRIPTOR = 1, COUNTER = 2, GPU = 3, DESCRIPTOR_ID = 4, INTERNED_DESCRIPTOR = 2, INTEGER = 2, REAL = 3 };
    tt_str interned = tt_pf_interned(r, PF_COUNTERS, tt_pf_field(r, message, PF_NUMBER(DESCRIPTOR_ID)).value);
    uint64_t gpu = tt_pf_field(r, interned.at ? interned : message, PF_NUMBER(GPU)).value;
    tt_str unread = tt_pf_field(r, interned, PF_BYTES(INTERNED_DESCRIPTOR)).bytes;
    describe_counters(r, gpu, tt_pf_field(r, message, PF_BYTES(DESCRIPTOR)).bytes);
    tt_proto in = tt_proto_of(message);
    for (tt_proto_field field; pf_next(r, &in, &field);) {
        pf_record record = {.edge = PF_INSTANT, .kind = TT_EV_COUNTER};
        if (field.tag != PF_BYTES(COUNTER) || (record.track = counter_track(r, gpu, field.bytes)) == TT_NONE)
            continue;
        if (!r->tracks.at[record.track].site) {
            describe_counters(r, gpu, unread);
            unread.len = 0;
        }
        if (!r->tracks.at[record.track].site)
            name_counter(r, record.track, gpu, TT_STR("(unknown counter)"));
        record.site = r->tracks.at[record.track].site;
        tt_proto_field real = tt_pf_field(r, field.bytes, PF_WORD(REAL));
        tt_proto_field value = real.tag ? real : tt_pf_field(r, field.bytes, PF_NUMBER(INTEGER));
        pf_set_value(&record, real.tag ? TT_V_REAL : TT_V_INTEGER, (int64_t)value.value);
        tt_pf_add(r, time, &record);
    }
}
