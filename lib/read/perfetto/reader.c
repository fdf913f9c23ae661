/* The two stages, and what the trace as a whole turns out to be. */
#include "read/perfetto/reader.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "read/perfetto/perfetto.h"
#include "util/arrays.h"

static const char *path_of(const pf_reader *r)
{
    return r->input->file->name;
}

void tt_pf_fail(pf_reader *r, const char *format, ...)
{
    char cause[200];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    if (r->status == TT_OK)
        r->status = tt_fail_in(r->err, TT_BAD_INPUT, path_of(r), "byte %" PRIu64 ": %s", r->offset, cause);
}

void tt_pf_check(pf_reader *r, const tt_proto *in)
{
    if (!in->cause || r->status != TT_OK)
        return;
    /* An interned message is parsed where it is used, and lies elsewhere. */
    uintptr_t into = (uintptr_t)in->at - (uintptr_t)r->start;
    bool is_interned = (uintptr_t)in->at - (uintptr_t)r->texts.bytes.at < r->texts.bytes.len;
    if (r->start && !is_interned)
        r->offset += into;
    tt_pf_fail(r, "invalid Perfetto trace: %s%s", r->start ? "" : "in these compressed packets, ", in->cause);
}

void tt_pf_count(pf_reader *r, tt_tally_kind kind)
{
    tt_tally(tt_builder_source(&r->builder), kind, 1, "%s, byte %" PRIu64, path_of(r), r->offset);
}

tt_proto_field tt_pf_field(pf_reader *r, tt_str message, uint32_t tag)
{
    tt_proto in = pf_open(message);
    tt_proto_field field, found = {.bytes = TT_STR("")};
    while (pf_next(r, &in, &field))
        if (field.tag == tag)
            found = field;
    return found;
}

void tt_pf_add_numbers(pf_reader *r, pf_numbers *to, const tt_proto_field *field, size_t width)
{
    enum { MOST_NUMBERS = 4096 };
    if ((field->tag & 7) != TT_WIRE_BYTES) {
        pf_need(r, TT_PUSH(*to, field->value));
    } else {
        tt_bytes in = {(const uint8_t *)field->bytes.at, (const uint8_t *)field->bytes.at + field->bytes.len, false};
        while (in.at < in.end && !in.failed && to->len <= MOST_NUMBERS) {
            const uint8_t *word = tt_read_bytes(&in, width).at;
            uint64_t value = in.failed ? 0 : width ? tt_load64(word) : tt_read_varint(&in);
            pf_need(r, TT_PUSH(*to, value));
        }
        if (in.failed)
            tt_pf_fail(r, "invalid Perfetto trace: a packed number is cut off or too long");
    }
    if (to->len > MOST_NUMBERS)
        tt_pf_fail(r, "an event has over %d counters, the limit", MOST_NUMBERS);
}

static size_t stored_size(const pf_record *record)
{
    unsigned values = record->has & TT_HAS_VALUES;
    if (values)
        return offsetof(pf_record, value) + sizeof(int64_t) * (size_t)(32 - __builtin_clz(values));
    if (record->edge == PF_END)
        return offsetof(pf_record, site);
    return record->has & TT_HAS_STEP ? offsetof(pf_record, value) : offsetof(pf_record, step);
}

void tt_pf_add(pf_reader *r, int64_t time, pf_record *record)
{
    if (r->status != TT_OK)
        return;
    record->offset = r->offset;
    r->records++;
    r->kinds |= TT_KIND_BIT(record->kind);
    r->sequence->has_events = true;
    r->status = tt_sorter_add(r->sorter, time, record, stored_size(record), r->err);
}

static const char *name_of_data(uint32_t field)
{
    static const char *const names[] = {
        [1] = "the kernel's ftrace events",
        [5] = "Chrome's old event bundles",
        [7] = "system statistics",
        [9] = "process statistics",
        [37] = "heap profiles",
        [39] = "Android's log",
        [54] = "stack samples",
        [56] = "heap graphs",
        [66] = "stack samples",
        [135] = "stack samples",
    };
    if (!field)
        return "only settings and descriptions";
    return field < TT_COUNT(names) && names[field] ? names[field] : "data of another kind";
}

static tt_status refuse_empty(const pf_reader *r)
{
    const uint64_t *tallies = tt_builder_source(&r->builder)->tallies;
    const char *held = name_of_data(r->first_unread);
    if (tallies[TT_TALLY_LOST] || tallies[TT_TALLY_BAD_TIME] || tallies[TT_TALLY_MALFORMED])
        held = "events whose names or clocks are missing";
    return tt_fail_in(
        r->err, TT_NOT_A_TRACE, path_of(r),
        "byte %" PRIu64 ": this Perfetto trace %s track events or GPU work that can be read: it holds %s, "
        "in %" PRIu64 " packet%s",
        r->offset, tallies[TT_TALLY_CUT] ? "is cut off before any" : "has no", held, r->packets, tt_plural(r->packets));
}

/* For the traits that follow from it; NULL if the producer is unknown. */
static const char *origin_of(const pf_reader *r)
{
    if (r->is_rocprofs)
        return "rocprofv3-perfetto";
    if (!(r->kinds & TT_KIND_BIT(TT_EV_OP)))
        return NULL;
    return r->is_pytorchs ? "kineto-perfetto" : "kineto";
}

static tt_status read_trace(pf_reader *r, tt_trace *trace)
{
    tt_str head;
    TT_TRY(tt_input_peek(r->input, TT_PEEK_SIZE, &head, r->err));
    r->is_ours = tt_is_perfetto_export(head);
    TT_TRY(tt_builder_begin(&r->builder, trace, path_of(r), true, r->err));
    TT_NEED(r->sorter = tt_sorter_new(&trace->sort_memory, NULL, NULL), r->err);
    tt_pf_read_packets(r);
    TT_TRY(r->status);
    if (!r->records)
        return refuse_empty(r);
    tt_pf_pair_slices(r);
    TT_TRY(r->status);
    TT_TRY(tt_namer_check(&r->builder.namer, path_of(r), r->offset, r->err));
    TT_NEED(!r->text.failed, r->err);
    tt_source_traits traits = {.nanoseconds = true, .is_process = true};
    TT_TRY(tt_builder_finish(&r->builder, "perfetto", traits, r->err));
    const char *origin = origin_of(r);
    for (size_t i = 0; origin && i < r->builder.parts.len; i++)
        tt_declare_origin(&r->builder.parts.at[i].source->base.traits, tt_cstr(origin));
    tt_pf_restore_sources(r);
    return r->status;
}

tt_status tt_read_perfetto(tt_trace *trace, tt_input *input, tt_error *err)
{
    pf_reader r = {.input = input, .err = err, .trace_clock = PF_BOOTTIME};
    tt_status status = read_trace(&r, trace);
    for (pf_sequence *sequence = r.sequences.at; sequence < TT_END(r.sequences); sequence++) {
        tt_map_free(&sequence->interned);
        TT_FREE_EACH(sequence->default_counters[0].at, sequence->default_counters[1].at);
    }
    for (size_t i = 0; i < r.clocks.len; i++)
        free(r.clocks.at[i].links.at);
    tt_map *maps[] = {&r.sequence_at, &r.clock_at, &r.track_at, &r.places, &r.own_ids};
    for (size_t i = 0; i < TT_COUNT(maps); i++)
        tt_map_free(maps[i]);
    TT_FREE_EACH(r.unpacked.at, r.sequences.at, r.clocks.at, r.tracks.at, r.arguments.at, r.json.at, r.categories.at,
                 r.text.at, r.counter_tracks[0].at, r.counter_tracks[1].at, r.counter_values[0].at,
                 r.counter_values[1].at, r.own_facts.at, r.own_sources.at);
    tt_interner_free(&r.texts);
    tt_sorter_free(r.sorter);
    tt_builder_free(&r.builder);
    return status;
}
