/* Reads a stream's names blocks. Each record is there twice or more; the first sound copy counts. */
#include <inttypes.h>
#include <stdio.h>

#include "log/source.h"
#include "util/json.h"
#include "util/utf8.h"

typedef struct {
    tt_log_source *source;
    tt_names *names;
    tt_unpacker unpacker;
    uint64_t next_record;
    TT_VEC(uint32_t) strings; /* From the log's ids to the trace's. */
    TT_VEC(uint32_t) ids;     /* The strings of the record in hand. */
    tt_buf repaired;
    uint64_t stored_tallies[TT_TALLIES];
    uint32_t process_name;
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
    if (l->repaired.failed)
        return TT_NONE;
    return l->invalid ? 0 : tt_names_add_string(l->names, text);
}

static bool take_meta(loader *l)
{
    tt_source *source = &l->source->base;
    tt_str key = tt_names_string(l->names, l->ids.at[0]), value = tt_names_string(l->names, l->ids.at[1]);
    if (!tt_str_starts(key, TT_STR("tt.")))
        return tt_source_set_meta(source, l->ids.at[0], l->ids.at[1]);
    key = (tt_str){key.at + 3, key.len - 3};
    if (tt_str_equal(key, TT_STR("renumber")))
        return tt_add_number_run(&l->source->numbers, value);
    int64_t number = 0;
    tt_parse_integer(value, &number);
    tt_source_traits *traits = &source->traits;
    if (tt_str_equal(key, TT_STR("format")) && value.len < sizeof traits->origin)
        tt_declare_origin(traits, value);
    else if (tt_str_equal(key, TT_STR("digits")))
        traits->nanoseconds = number != 6;
    else if (tt_str_equal(key, TT_STR("steps")))
        traits->salus_steps = tt_str_equal(value, TT_STR("salus"));
    else if (tt_str_equal(key, TT_STR("name")))
        l->process_name = l->ids.at[1];
    else if (tt_str_equal(key, TT_STR("process")))
        source->process = l->ids.at[1];
    else if (tt_str_equal(key, TT_STR("source")))
        l->source->imported_from = l->ids.at[1];
    else if (tt_str_equal(key, TT_STR("cancelled")))
        l->source->has_cancelled = tt_parse_integer(value, &l->source->cancelled);
    else if (tt_str_equal(key, TT_STR("sessions"))) {
        traits->without_sess = tt_str_equal(value, TT_STR("none"));
        traits->is_process = tt_str_equal(value, TT_STR("processes"));
    }
    for (tt_tally_kind kind = 0; kind < TT_TALLIES; kind++)
        if (tt_str_equal(key, tt_cstr(tt_tally_key(kind))))
            l->stored_tallies[kind] = (uint64_t)number;
    return true;
}

static bool take_site(loader *l)
{
    const uint32_t *id = l->ids.at;
    size_t count = (l->ids.len - 4) / 2;
    tt_site site = {id[0], id[1], id[2], id[3], (uint32_t)count};
    tt_attr attrs[TT_MAX_ATTRS];
    for (size_t i = 0; i < count; i++)
        attrs[i] = (tt_attr){id[4 + i], id[4 + count + i]};
    l->invalid = tt_site_text_size(l->names, site, attrs) > TT_MAX_STRING;
    if (l->invalid)
        return true;
    uint32_t index = tt_names_add_site(l->names, site, attrs);
    return index != TT_NONE && TT_PUSH(l->source->sites, index);
}

static bool take_track(loader *l)
{
    const uint32_t *id = l->ids.at;
    uint32_t index = tt_names_add_track(l->names, (tt_track){id[0], id[1], id[2], id[3], l->source->base.index});
    return index != TT_NONE && TT_PUSH(l->source->tracks, index);
}

static bool take_phase(loader *l)
{
    tt_phase_def phase = {.name = l->ids.at[0], .interval = l->ids.at[1]};
    for (size_t i = 2; i < l->ids.len; i++) {
        tt_str word = tt_names_string(l->names, l->ids.at[i]);
        phase.flags |= tt_str_equal(word, TT_STR(TT_WORD_COLUMN)) ? TT_PHASE_COLUMN : 0;
        phase.flags |= tt_str_equal(word, TT_STR(TT_WORD_KEEP_FIRST)) ? TT_PHASE_KEEP_FIRST : 0;
    }
    uint32_t index = tt_names_add_phase(l->names, phase);
    l->invalid = l->source->phases.len == TT_MAX_PHASES || (index == TT_NONE && l->names->phases.len == TT_MAX_PHASES);
    return l->invalid || (index != TT_NONE && TT_PUSH(l->source->phases, index));
}

/* Each is false when memory runs out. */
static const struct {
    bool (*take)(loader *l);
    size_t least_strings;
} record_types[16] = {
    [TT_RECORD_SITE] = {take_site, 4},
    [TT_RECORD_TRACK] = {take_track, 4},
    [TT_RECORD_PHASE] = {take_phase, 2},
    [TT_RECORD_META] = {take_meta, 2},
};

/* Reads a record's strings into `ids`, or only passes them if the record is known already. */
static bool read_strings(loader *l, tt_bytes *sections, uint64_t count, bool is_new)
{
    tt_bytes *text = &sections[TT_NAMES_TEXT];
    l->ids.len = 0;
    for (l->invalid = count > 4 + 2 * TT_MAX_ATTRS; count && !l->invalid; count--) {
        uint64_t code = tt_read_varint(&sections[TT_NAMES_RECORDS]);
        const uint8_t *from = text->at, *end = code ? from : memchr(from, TT_END_OF_STRING, (size_t)(text->end - from));
        l->invalid = sections[TT_NAMES_RECORDS].failed || !end || code > l->strings.len;
        if (l->invalid)
            break;
        text->at = end + !code;
        if (!is_new)
            continue;
        uint32_t id =
            code ? l->strings.at[code - 1] : add_text(l, tt_str_between((const char *)from, (const char *)end));
        if (id == TT_NONE || (!code && !TT_PUSH(l->strings, id)) || !TT_PUSH(l->ids, id))
            return false;
    }
    return true;
}

static tt_status take_records(loader *l, const tt_log_block *block, tt_bytes *sections, tt_error *err)
{
    tt_source *source = &l->source->base;
    uint64_t record = (uint64_t)block->header.first_record;
    for (uint64_t end = record + block->header.count; record < end && !l->invalid; record++) {
        uint64_t tag = tt_read_varint(&sections[TT_NAMES_RECORDS]), type = tag & 15;
        bool is_new = record == l->next_record;
        TT_NEED(read_strings(l, sections, tag >> 4, is_new), err);
        l->invalid |= sections[TT_NAMES_RECORDS].failed || tag >> 4 < record_types[type].least_strings;
        if (l->invalid || !is_new)
            continue;
        l->next_record++;
        if (record_types[type].take)
            TT_NEED(record_types[type].take(l), err);
        else
            tt_tally(source, TT_TALLY_UNKNOWN, 1, "%s, byte %" PRIu64, source->path, block->offset);
    }
    return TT_OK;
}

/* A process may learn its rank long after its first events. */
static void rename_sessions(const loader *l)
{
    for (size_t i = 0; l->process_name && i < l->source->tracks.len; i++) {
        tt_track *track = &l->names->tracks.at[l->source->tracks.at[i]];
        tt_str sess = tt_names_string(l->names, track->sess), prefix = TT_STR("pid");
        if (tt_str_starts(sess, prefix) && tt_str_equal((tt_str){sess.at + prefix.len, sess.len - prefix.len},
                                                        tt_names_string(l->names, track->group)))
            track->sess = l->process_name;
    }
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
    rename_sessions(l);
    for (tt_tally_kind kind = 0; kind < TT_TALLIES; kind++)
        tt_tally_imported(&source->base, kind, l->stored_tallies[kind]);
    return TT_OK;
}

tt_status tt_log_read_names(tt_log_source *source, tt_error *err)
{
    loader l = {.source = source, .names = &source->base.trace->names};
    tt_status status = load(&l, err);
    tt_unpacker_free(&l.unpacker);
    free(l.strings.at);
    free(l.ids.at);
    free(l.repaired.at);
    return status;
}
