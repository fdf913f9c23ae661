/* Reads a stream's names blocks. Each record is there twice or more; the first sound copy counts. */
#include <inttypes.h>
#include <stdio.h>

#include "core/utf8.h"
#include "read/json.h"
#include "read/log_source.h"

typedef struct {
    tt_log_source *source;
    tt_names *names;
    tt_unpacker unpacker;
    uint64_t next_record;
    TT_VEC(uint32_t) strings; /* From the log's ids to the trace's. */
    size_t next_unused;       /* The first string that no record has referred to. */
    TT_VEC(uint64_t) fields;
    TT_VEC(uint32_t) ids;
    tt_buf repaired;
    uint64_t stored_tallies[TT_TALLIES];
    bool invalid;
} loader;

static uint32_t add_text(loader *l, tt_str text)
{
    if (!tt_utf8_valid(text)) {
        l->repaired.len = 0;
        tt_utf8_repair(&l->repaired, text);
        text = tt_buf_view(&l->repaired);
        tt_tally(&l->source->base, TT_TALLY_REPAIRED, 1, "%s", l->source->base.path);
    }
    l->invalid |= text.len > TT_MAX_STRING;
    return l->repaired.failed ? TT_NONE : l->invalid ? 0 : tt_names_add_string(l->names, text);
}

/* Looks up the first `count` fields as strings. */
static bool take_strings(loader *l, size_t count)
{
    if (!TT_RESERVE(l->ids, count))
        return false;
    l->invalid |= l->fields.len < count;
    for (size_t i = 0; i < count; i++) {
        uint64_t id = l->invalid ? 0 : l->fields.at[i] ? l->fields.at[i] - 1 : l->next_unused++;
        l->invalid |= id >= l->strings.len;
        l->ids.at[i] = l->invalid ? 0 : l->strings.at[id];
    }
    return true;
}

static bool take_meta(loader *l, tt_str key, tt_str value)
{
    tt_source *source = &l->source->base;
    if (!tt_str_starts(key, TT_STR("tt."))) {
        uint32_t key_id = add_text(l, key);
        return tt_source_set_meta(source, key_id, add_text(l, value));
    }
    key = (tt_str){key.at + 3, key.len - 3};
    int64_t number = 0;
    tt_parse_integer(value, &number);
    tt_profile *profile = &source->profile;
    if (tt_str_equal(key, TT_STR("format")) && value.len < sizeof profile->origin && tt_utf8_valid(value))
        snprintf(profile->origin, sizeof profile->origin, "%.*s", (int)value.len, value.at);
    else if (tt_str_equal(key, TT_STR("digits")))
        profile->nanoseconds = number != 6;
    else if (tt_str_equal(key, TT_STR("steps")))
        profile->salus_steps = tt_str_equal(value, TT_STR("salus"));
    else if (tt_str_equal(key, TT_STR("sessions"))) {
        profile->without_sess = tt_str_equal(value, TT_STR("none"));
        profile->is_process = tt_str_equal(value, TT_STR("processes"));
    }
    for (tt_tally_kind kind = 0; kind < TT_TALLIES; kind++)
        if (tt_str_equal(key, tt_cstr(tt_tally_key(kind))))
            l->stored_tallies[kind] = (uint64_t)number;
    return true;
}

static bool take_site(loader *l)
{
    size_t attrs = l->fields.len < 4 ? 0 : (l->fields.len - 4) / 2;
    l->invalid |= attrs > TT_MAX_ATTRS;
    if (!take_strings(l, 4 + 2 * attrs))
        return false;
    const uint32_t *id = l->ids.at;
    uint32_t site = l->invalid ? 0
                               : tt_names_add_site(l->names, (tt_site){id[0], id[1], id[2], id[3], (uint32_t)attrs},
                                                   (const tt_attr *)(id + 4));
    return l->invalid || (site != TT_NONE && TT_PUSH(l->source->sites, site));
}

/* False when memory runs out. */
static bool take_record(loader *l, unsigned type, const tt_str text[2], uint64_t offset)
{
    tt_log_source *source = l->source;
    uint32_t id;
    switch (type) {
    case TT_RECORD_STRING:
        return (id = add_text(l, text[0])) != TT_NONE && TT_PUSH(l->strings, id);
    case TT_RECORD_SITE:
        return take_site(l);
    case TT_RECORD_TRACK:
        if (!take_strings(l, 4) || l->invalid)
            return l->invalid;
        id = tt_names_add_track(l->names,
                                (tt_track){l->ids.at[0], l->ids.at[1], l->ids.at[2], l->ids.at[3], source->base.index});
        return id != TT_NONE && TT_PUSH(source->tracks, id);
    case TT_RECORD_PHASE:
        l->invalid |= l->fields.len < 3 || source->phases.len == TT_MAX_PHASES;
        if (!take_strings(l, 2) || l->invalid)
            return l->invalid;
        id = tt_names_add_phase(l->names, (tt_phase_def){l->ids.at[0], l->ids.at[1], (uint32_t)l->fields.at[2]});
        l->invalid = id == TT_NONE && l->names->phases.len == TT_MAX_PHASES;
        return l->invalid || (id != TT_NONE && TT_PUSH(source->phases, id));
    case TT_RECORD_META:
        return take_meta(l, text[0], text[1]);
    default:
        tt_tally(&source->base, TT_TALLY_UNKNOWN, 1, "%s, byte %" PRIu64, source->base.path, offset);
        return true;
    }
}

static tt_status take_records(loader *l, const tt_log_block *block, tt_bytes *sections, tt_error *err)
{
    tt_bytes *in = &sections[TT_NAMES_RECORDS];
    uint64_t record = (uint64_t)block->header.first_record;
    for (uint64_t end = record + block->header.count; record < end && !l->invalid; record++) {
        uint64_t tag = tt_read_varint(in), type = tag & 15;
        l->fields.len = 0;
        for (uint64_t i = 0; i < tag >> 4 && !in->failed; i++)
            TT_NEED(TT_PUSH(l->fields, tt_read_varint(in)), err);
        tt_str text[2] = {TT_STR(""), TT_STR("")};
        size_t texts = type == TT_RECORD_STRING ? 1 : type == TT_RECORD_META ? 2 : 0;
        for (size_t i = 0; i < TT_MIN(texts, l->fields.len); i++) {
            tt_bytes bytes = tt_read_bytes(&sections[TT_NAMES_TEXT], l->fields.at[i]);
            text[i] = tt_str_between((const char *)bytes.at, (const char *)bytes.end);
        }
        l->invalid = in->failed || sections[TT_NAMES_TEXT].failed;
        if (!l->invalid && record == l->next_record) {
            TT_NEED(take_record(l, (unsigned)type, text, block->offset), err);
            l->next_record++;
        }
    }
    return TT_OK;
}

static tt_status load(loader *l, tt_error *err)
{
    tt_log_source *source = l->source;
    TT_NEED(TT_PUSH(l->strings, 0), err);
    /* Records that pass their checksum and make no sense would be the same in every copy. */
    for (size_t i = 0; i < source->blocks.len && !l->invalid; i++) {
        const tt_log_block *block = source->blocks.at[i];
        if (block->header.kind != TT_BLOCK_NAMES || (uint64_t)block->header.first_record > l->next_record ||
            (uint64_t)block->header.first_record + block->header.count <= l->next_record)
            continue;
        tt_bytes sections[TT_NAMES_SECTIONS];
        TT_TRY(tt_unpack_block(&l->unpacker, source->file, source->base.path, block, sections, TT_NAMES_SECTIONS, err));
        if (!l->unpacker.fault)
            TT_TRY(take_records(l, block, sections, err));
        if (l->unpacker.fault || l->invalid)
            tt_tally_damage(&source->base, block->offset, l->invalid ? "its names are malformed" : l->unpacker.fault);
    }
    for (tt_tally_kind kind = 0; kind < TT_TALLIES; kind++)
        tt_tally(&source->base, kind, l->stored_tallies[kind], kind == TT_TALLY_LOST ? "%s" : "the source of %s",
                 source->base.path);
    return TT_OK;
}

tt_status tt_log_read_names(tt_log_source *source, tt_error *err)
{
    loader l = {.source = source, .names = &source->base.trace->names, .next_unused = 1};
    tt_status status = load(&l, err);
    tt_unpacker_free(&l.unpacker);
    free(l.strings.at);
    free(l.fields.at);
    free(l.ids.at);
    free(l.repaired.at);
    return status;
}
