/* What slices and instants mean. PyTorch's have the categories and arguments that they have in its JSON. */
#include <inttypes.h>
#include <stdio.h>

#include "read/chrome/event.h"
#include "read/perfetto/reader.h"
#include "torch/names.h"
#include "util/text.h"

static void take_value(pf_reader *r, tt_str key, unsigned slot, pf_record *record)
{
    int64_t value;
    if (tt_pf_take_integer(r, key, &value))
        pf_set_value(record, slot, value);
}

/* Arguments that change with every event become values, or are dropped if they only number the events. */
static void take_values(pf_reader *r, pf_record *record)
{
    const tt_str dropped[] = {TT_STR("Ev Idx"),    TT_STR("Record function id"), TT_STR("finished"),
                              TT_STR("Python id"), TT_STR("Python parent id"),   TT_STR("memory bandwidth (GB/s)")};
    take_value(r, TT_STR("External id"), TT_V_EXTERNAL_ID, record);
    take_value(r, TT_STR("correlation"), TT_V_CORRELATION, record);
    take_value(r, TT_STR("Sequence number"), TT_V_SEQUENCE, record);
    tt_pf_drop(r, dropped, TT_COUNT(dropped));
}

static uint8_t kind_of(pf_reader *r, const pf_label *label, const pf_track *track)
{
    if (label->category.len || !r->is_pytorchs)
        return tt_chrome_span_kind(label->category);
    /* PyTorch gives its waits and its own overhead no category. */
    if (tt_pf_argument(r, TT_STR("cuda_sync_kind")))
        return TT_EV_DEVICE_NOTE;
    return track->pid == INT32_MAX ? TT_EV_PROFILER : TT_EV_OTHER;
}

static bool take_step_mark(tt_str name, pf_record *record)
{
    if (!tt_cut_prefix(&name, TT_PROFILER_STEP) || !name.len || tt_parse_integer(name, &record->step) != name.len)
        return false;
    record->kind = TT_EV_ITER_START;
    record->has |= TT_HAS_STEP;
    return true;
}

static int64_t integer_or_zero(pf_reader *r, tt_str key)
{
    const pf_argument *argument = tt_pf_argument(r, key);
    return argument ? argument->integer : 0;
}

void tt_pf_name_slice(pf_reader *r, pf_label *label, pf_record *record)
{
    if (tt_pf_name_rocprof(r, label, record))
        return;
    record->kind = kind_of(r, label, &r->tracks.at[record->track]);
    if (!label->category.len && record->kind != TT_EV_OTHER)
        label->category = record->kind == TT_EV_PROFILER ? TT_STR("overhead") : TT_STR("cuda_sync");
    bool on_device = record->kind >= TT_EV_KERNEL && record->kind <= TT_EV_DEVICE_NOTE;
    if (!on_device && take_step_mark(label->name, record))
        return;
    take_values(r, record);
    if (label->has_flow && (on_device || record->kind == TT_EV_CALL) && !(record->has >> TT_V_CORRELATION & 1))
        pf_set_value(record, TT_V_CORRELATION, (int64_t)label->flow);
    r->tracks.at[record->track].has_host_work |= record->kind == TT_EV_OP || record->kind == TT_EV_CALL;
    record->site =
        on_device ? tt_pf_site(r, label, "cuda", integer_or_zero(r, TT_STR("device"))) : tt_pf_site(r, label, NULL, 0);
}

static void name_memory(pf_reader *r, bool has_failed, pf_record *record)
{
    enum { TYPE_CPU = 0, TYPE_XPU = 12, TYPE_MPS = 13 };
    int64_t type = integer_or_zero(r, TT_STR("Device Type")), index = integer_or_zero(r, TT_STR("Device Id"));
    int64_t bytes = integer_or_zero(r, TT_STR("Bytes"));
    if (has_failed) {
        record->kind = TT_EV_REQUEST_FAILED;
        pf_set_value(record, TT_V_REQUEST, bytes);
    } else {
        record->kind = bytes < 0 ? TT_EV_FREE : TT_EV_ALLOC;
        pf_set_value(record, TT_V_SIZE, bytes < 0 ? (int64_t)(0 - (uint64_t)bytes) : bytes);
        take_value(r, TT_STR("Addr"), TT_V_ADDRESS, record);
    }
    take_value(r, TT_STR("Total Allocated"), TT_V_ALLOCATED, record);
    take_value(r, TT_STR("Total Reserved"), TT_V_RESERVED, record);
    pf_forget_arguments(r);
    const char *device = type == TYPE_CPU ? "cpu" : type == TYPE_XPU ? "xpu" : type == TYPE_MPS ? "mps" : "cuda";
    char name[32];
    snprintf(name, sizeof name, type == TYPE_CPU ? "%s" : "%s:%" PRId64, device, index);
    record->site = tt_pf_site(r, &(pf_label){.name = tt_cstr(name)}, name, PF_NO_ID);
}

void tt_pf_name_instant(pf_reader *r, pf_label *label, pf_record *record)
{
    bool has_failed = PF_IS(label->name, "[OutOfMemory]");
    if ((has_failed || PF_IS(label->name, "[memory]")) && tt_pf_argument(r, TT_STR("Bytes"))) {
        name_memory(r, has_failed, record);
    } else if (!tt_pf_name_rocprof(r, label, record)) {
        record->kind = tt_is_profiler_mark(label->name, label->category) ? TT_EV_PROFILER_MARK : TT_EV_MARK;
        record->site = tt_pf_site(r, label, NULL, 0);
    }
}
