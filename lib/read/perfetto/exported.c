/* Our own export: its sources, tracks, sites and events, as they were. */
#include "read/perfetto/exported.h"
#include "read/perfetto/reader.h"

enum { TEXTS = 4 };

struct pf_own_source {
    uint64_t id, traits;
    uint32_t origin;
    size_t first_fact, end_of_facts;
};

typedef struct {
    uint64_t id, source, flags;
    uint32_t texts[TEXTS];
} definition;

static void add_pair(pf_reader *r, tt_str pair, bool is_json)
{
    tt_namer *namer = &r->builder.namer;
    tt_proto in = tt_proto_of(pair);
    tt_proto_field key, value;
    if (!pf_next(r, &in, &key) || !pf_next(r, &in, &value) || !value.bytes.at)
        return;
    r->json.len = 0;
    if (is_json)
        tt_pf_add_json(r, value.bytes);
    tt_attr attr = {pf_string(r, key.bytes), pf_string(r, is_json ? tt_buf_view(&r->json) : value.bytes)};
    if (!is_json)
        pf_need(r, tt_pf_charge(r, 8 * sizeof attr) && TT_PUSH(r->own_facts, attr));
    else if (namer->attrs.len <= TT_MAX_ATTRS) /* One more shows that it is past the limit. */
        pf_need(r, TT_PUSH(namer->attrs, attr));
}

static definition definition_of(pf_reader *r, const tt_proto_field *of)
{
    definition it = {0};
    size_t count = 0;
    tt_proto in = tt_proto_of(of->bytes);
    for (tt_proto_field field; pf_next(r, &in, &field);) {
        if (field.tag == PF_NUMBER(TT_OWN_ID))
            it.id = field.value;
        else if (field.tag == PF_NUMBER(TT_OWN_SOURCE_ID))
            it.source = field.value;
        else if (field.tag == PF_NUMBER(TT_OWN_FLAGS))
            it.flags = field.value;
        else if (field.tag == PF_BYTES(TT_OWN_TEXT) && count < TEXTS)
            it.texts[count++] = pf_string(r, field.bytes);
        else if (field.tag == PF_BYTES(TT_OWN_PAIR))
            add_pair(r, field.bytes, of->tag == PF_BYTES(TT_OWN_SITE));
    }
    return it;
}

static uint32_t add_phase(pf_reader *r, const definition *it)
{
    tt_names *names = &tt_builder_source(&r->builder)->trace->names;
    uint32_t flags = it->flags & (TT_PHASE_COLUMN | TT_PHASE_KEEP_FIRST);
    if (names->phases.len == TT_MAX_PHASES)
        tt_pf_fail(r, "it has over %d phases, the limit", TT_MAX_PHASES);
    uint32_t id = tt_names_add_phase(names, (tt_phase_def){it->texts[0], it->texts[1], flags});
    return pf_need(r, id != TT_NONE) ? id : 0;
}

static void define(pf_reader *r, const tt_proto_field *field)
{
    size_t facts = r->own_facts.len;
    definition it = definition_of(r, field);
    unsigned what = field->tag >> 3;
    uint32_t id = 0;
    if (tt_map_get(&r->own_ids, it.id, what) != TT_NONE)
        tt_pf_fail(r, "invalid export: a name is defined twice");
    else if (what == TT_OWN_TRACK && ++r->own_tracks > PF_MOST_TRACKS)
        tt_pf_fail(r, "it has over %d tracks, the limit", PF_MOST_TRACKS);
    if (r->status != TT_OK)
        return;
    if (what == TT_OWN_SITE) {
        id = tt_namer_site(&r->builder.namer, (tt_site){it.texts[0], it.texts[1], it.texts[2], it.texts[3], 0});
    } else if (what == TT_OWN_PHASE) {
        id = add_phase(r, &it);
    } else if (what == TT_OWN_TRACK) {
        tt_track track = {it.texts[0], it.texts[1], it.texts[2], it.texts[3], 0};
        r->status = tt_builder_track(&r->builder, it.source, track, &id, r->err);
    } else {
        struct pf_own_source source = {it.id, it.flags, it.texts[0], facts, r->own_facts.len};
        pf_need(r, tt_pf_charge(r, 8 * sizeof source) && TT_PUSH(r->own_sources, source));
    }
    pf_need(r, tt_map_put(&r->own_ids, it.id, what, id));
}

static uint32_t look_up(pf_reader *r, unsigned what, uint64_t id)
{
    uint32_t found = tt_map_get(&r->own_ids, id, what);
    if (found == TT_NONE)
        tt_pf_fail(r, "invalid export: an event has a name that was not defined");
    return found;
}

static bool is_exported(uint64_t kind)
{
    const uint64_t points = TT_KIND_BIT(TT_EV_ITER_START) | TT_KIND_BIT(TT_EV_MARK) | TT_KIND_BIT(TT_EV_PROFILER_MARK) |
                            TT_KIND_BIT(TT_EV_COUNTER) | TT_KIND_BIT(TT_EV_SAMPLE) | TT_KIND_BIT(TT_EV_LOST) |
                            TT_KIND_BIT(TT_EV_REQUEST_FAILED) | TT_KIND_BIT(TT_EV_OUTPUT) | TT_KIND_BIT(TT_EV_PHASE);
    return kind < TT_EV_KINDS && (tt_begins_span((unsigned)kind) || points >> kind & 1);
}

static void take_field(pf_reader *r, const tt_proto_field *field, pf_record *record)
{
    switch (field->tag) {
    case PF_NUMBER(TT_OWN_KIND):
        if (is_exported(field->value))
            record->kind = (uint8_t)field->value;
        else
            tt_pf_fail(r, "invalid export: an event is of an unknown kind");
        break;
    case PF_NUMBER(TT_OWN_SITE_ID):
        record->site = look_up(r, TT_OWN_SITE, field->value);
        break;
    case PF_NUMBER(TT_OWN_TRACK_ID):
        record->place = look_up(r, TT_OWN_TRACK, field->value) + 1;
        break;
    case PF_NUMBER(TT_OWN_STEP):
        record->step = (int64_t)field->value;
        record->has |= TT_HAS_STEP;
        break;
    case PF_NUMBER(TT_OWN_PHASE_ID):
        record->phase = (uint16_t)(look_up(r, TT_OWN_PHASE, field->value) + 1);
        break;
    case PF_NUMBER(TT_OWN_LENGTH):
        record->key = field->value;
        break;
    case PF_NUMBER(TT_OWN_UNFINISHED):
        record->edge = PF_UNFINISHED;
        break;
    case PF_NUMBER(TT_OWN_VALUE):
    case PF_NUMBER(TT_OWN_VALUE + 1):
    case PF_NUMBER(TT_OWN_VALUE + 2):
    case PF_NUMBER(TT_OWN_VALUE + 3):
        pf_set_value(record, (field->tag >> 3) - TT_OWN_VALUE, (int64_t)field->value);
        break;
    case PF_BYTES(TT_OWN_SOURCE):
    case PF_BYTES(TT_OWN_TRACK):
    case PF_BYTES(TT_OWN_SITE):
    case PF_BYTES(TT_OWN_PHASE):
        define(r, field);
        break;

    default:
        break;
    }
}

bool tt_pf_take_own(pf_reader *r, tt_str own, pf_record *record)
{
    if (PF_IS(own, "tracetool"))
        tt_pf_fail(r, "another export starts here; give each trace a file of its own");
    tt_proto in = pf_open(own);
    for (tt_proto_field field; pf_next(r, &in, &field);)
        take_field(r, &field, record);
    if ((record->kind == TT_EV_PHASE) != (record->phase != 0))
        tt_pf_fail(r, "invalid export: an event's kind and its phase do not go together");
    if (record->kind == TT_EV_ITER_START || record->kind == TT_EV_MARK || record->kind == TT_EV_REQUEST_FAILED)
        record->has &= (uint8_t) ~(1u << TT_V_CHUNKS); /* No map of memory follows. */
    if (record->kind == TT_EV_LOST)
        tt_tally(tt_builder_source(&r->builder), TT_TALLY_LOST, (uint64_t)record->value[TT_V_LOST], "%s",
                 r->input->file->name);
    return record->place && r->status == TT_OK;
}

void tt_pf_restore_sources(pf_reader *r)
{
    for (const struct pf_own_source *own = r->own_sources.at; own < TT_END(r->own_sources); own++) {
        uint32_t part = tt_map_get(&r->builder.by_process, own->id, 0);
        if (part == TT_NONE)
            continue;
        tt_source *source = &r->builder.parts.at[part].source->base;
        source->traits = (tt_source_traits){.nanoseconds = own->traits & TT_OWN_NANOSECONDS,
                                            .salus_steps = own->traits & TT_OWN_SALUS_STEPS,
                                            .without_sess = own->traits & TT_OWN_WITHOUT_SESS,
                                            .is_process = own->traits & TT_OWN_IS_PROCESS};
        tt_declare_origin(&source->traits, tt_trace_string(source->trace, own->origin));
        for (size_t i = own->first_fact; i < own->end_of_facts; i++)
            pf_need(r, tt_source_set_meta(source, r->own_facts.at[i].key, r->own_facts.at[i].json));
    }
}
