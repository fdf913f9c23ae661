/* The slices of rocprofv3 and of `rocpd convert`, named as PyTorch's profiler names them on ROCm. */
#include "read/common/nvtx_range.h"
#include "read/perfetto/reader.h"
#include "util/text.h"

/* An agent is "Agent-2" or "GPU-0", and in early releases a number. */
static int64_t take_agent(pf_reader *r, tt_str key)
{
    pf_argument *argument = tt_pf_argument(r, key);
    if (!argument || argument->is_integer)
        return argument ? argument->integer : 0;
    tt_str json = pf_json_of(r, argument);
    const char *dash = memchr(json.at, '-', json.len);
    int64_t index = 0;
    if (dash)
        tt_parse_integer(tt_str_between(dash + 1, json.at + json.len), &index);
    return index;
}

static void take_stream(pf_reader *r, int64_t device, pf_record *record)
{
    tt_str track = tt_trace_string(tt_builder_source(&r->builder)->trace, r->tracks.at[record->track].name);
    int64_t stream;
    tt_pf_add_integer(r, TT_STR("device"), device);
    if (!tt_pf_take_integer(r, TT_STR("stream_ID"), &stream) && !tt_pf_take_integer(r, TT_STR("stream_id"), &stream))
        return;
    tt_pf_add_integer(r, TT_STR("stream"), stream);
    /* With --group-by-queue the tracks are queues, and keep their names. */
    if (tt_str_starts(track, TT_STR("STREAM")) && stream >= 0 && stream < UINT32_MAX)
        record->place = (uint32_t)stream + 1;
}

static void name_kernel(pf_reader *r, pf_label *label, pf_record *record)
{
    int64_t device = take_agent(r, TT_STR("agent"));
    if (!tt_cut_suffix(&label->name, " [clone .kd]"))
        tt_cut_suffix(&label->name, ".kd");
    label->category = TT_STR("kernel");
    take_stream(r, device, record);
    record->kind = TT_EV_KERNEL;
    record->site = tt_pf_site(r, label, "cuda", device);
}

static void name_copy(pf_reader *r, pf_label *label, pf_record *record)
{
    static const struct {
        const char *ending, *name, *agent;
    } ways[] = {
        {"HOST_TO_DEVICE", "Memcpy HtoD (Host -> Device)", "dst_agent"},
        {"DEVICE_TO_HOST", "Memcpy DtoH (Device -> Host)", "src_agent"},
        {"DEVICE_TO_DEVICE", "Memcpy DtoD (Device -> Device)", "src_agent"},
    };
    size_t way = 0;
    while (way < TT_COUNT(ways) && !tt_str_ends(label->name, tt_cstr(ways[way].ending)))
        way++;
    pf_argument *bytes = tt_pf_argument(r, TT_STR("copy_bytes"));
    if (bytes)
        bytes->key = TT_STR("bytes");
    if (way == TT_COUNT(ways)) { /* From host to host. */
        record->kind = TT_EV_OTHER;
        record->site = tt_pf_site(r, label, NULL, 0);
        return;
    }
    int64_t device = take_agent(r, tt_cstr(ways[way].agent));
    *label = (pf_label){.name = tt_cstr(ways[way].name), .category = TT_STR("gpu_memcpy")};
    take_stream(r, device, record);
    record->kind = TT_EV_COPY;
    record->site = tt_pf_site(r, label, "cuda", device);
}

/* PyTorch's emit_nvtx writes ROCTx ranges on ROCm. */
static void name_range(pf_reader *r, const pf_label *label, pf_record *record)
{
    tt_event event = {0};
    tt_name_nvtx_range(&r->builder.namer, label->name, &event);
    record->kind = event.kind;
    record->site = event.site;
    record->has = event.has;
    record->step = event.step;
    memcpy(record->value, event.value, sizeof record->value);
}

static void name_on_host(pf_reader *r, const pf_label *label, bool is_instant, pf_record *record)
{
    bool is_marker = PF_IS(label->category, "marker_api");
    if (is_instant || (is_marker && !record->key)) {
        record->edge = PF_INSTANT;
        record->kind = TT_EV_MARK;
        record->has = 0;
    } else if (is_marker) {
        name_range(r, label, record);
        return;
    } else {
        record->kind = tt_str_ends(label->category, TT_STR("_api")) ? TT_EV_CALL : TT_EV_OTHER;
    }
    record->site = tt_pf_site(r, label, NULL, 0);
}

bool tt_pf_name_rocprof(pf_reader *r, pf_label *label, pf_record *record)
{
    const tt_str dropped[] = {TT_STR("begin_ns"),  TT_STR("end_ns"),      TT_STR("kind"),
                              TT_STR("operation"), TT_STR("ancestor_id"), TT_STR("kernel_id")};
    int64_t length, correlation, thread = -1;
    if (!tt_pf_argument(r, TT_STR("begin_ns")) || !tt_pf_argument(r, TT_STR("corr_id")) ||
        !tt_pf_take_integer(r, TT_STR("delta_ns"), &length))
        return false;
    r->is_rocprofs = true;
    /* Its slices may overlap without nesting, so their ends cannot be paired by order. */
    bool is_instant = record->edge == PF_INSTANT;
    if (!is_instant) {
        r->tracks.at[record->track].ends_are_known = record->edge == PF_BEGIN;
        record->edge = PF_COMPLETE;
        record->key = (uint64_t)length;
    }
    if (tt_pf_take_integer(r, TT_STR("corr_id"), &correlation) && correlation)
        pf_set_value(record, TT_V_CORRELATION, correlation);
    tt_pf_take_integer(r, TT_STR("tid"), &thread);
    tt_pf_drop(r, dropped, TT_COUNT(dropped));
    if (!is_instant && PF_IS(label->category, "kernel_dispatch")) {
        name_kernel(r, label, record);
    } else if (!is_instant && PF_IS(label->category, "memory_copy")) {
        name_copy(r, label, record);
    } else {
        record->place = thread >= 0 && thread < UINT32_MAX ? (uint32_t)thread + 1 : 0;
        name_on_host(r, label, is_instant, record);
    }
    return true;
}
