#include "format/records.h"

#include "base/bytes.h"

enum { BLOCK_BYTES = 4 << 20 };

tt_record_mark tt_records_end(const tt_records *r)
{
    return (tt_record_mark){r->count, {r->sections[TT_NAMES_TEXT].len, r->sections[TT_NAMES_RECORDS].len}};
}

static void begin_record(tt_records *r, unsigned type, size_t strings)
{
    tt_record_mark here = tt_records_end(r), cut = r->cuts.len ? r->cuts.at[r->cuts.len - 1] : (tt_record_mark){0};
    if (here.bytes[0] + here.bytes[1] - cut.bytes[0] - cut.bytes[1] >= BLOCK_BYTES && !TT_PUSH(r->cuts, here))
        r->failed = true;
    tt_buf_varint(&r->sections[TT_NAMES_RECORDS], strings << 4 | type);
    r->count++;
}

/* Returns the new string's id. */
static uint32_t put_new_string(tt_records *r, tt_str text)
{
    tt_buf *section = &r->sections[TT_NAMES_TEXT];
    size_t from = section->len;
    tt_buf_varint(&r->sections[TT_NAMES_RECORDS], 0);
    tt_buf_add(section, text.at, TT_MIN(text.len, TT_MAX_STRING));
    for (size_t i = from; i < section->len; i++) /* Not valid text either way. */
        section->at[i] = (char)(section->at[i] - ((uint8_t)section->at[i] == TT_END_OF_STRING));
    tt_buf_byte(section, TT_END_OF_STRING);
    return ++r->string_count;
}

/* String 0, the empty one, is never written. */
static void put_string(tt_records *r, const tt_names *names, uint32_t id)
{
    if (id && !r->strings.at[id])
        r->strings.at[id] = put_new_string(r, tt_names_string(names, id));
    else
        tt_buf_varint(&r->sections[TT_NAMES_RECORDS], (uint64_t)r->strings.at[id] + 1);
}

static void define_phase(tt_records *r, const tt_names *names, const tt_phase_def *phase)
{
    bool column = phase->flags & TT_PHASE_COLUMN, keep_first = phase->flags & TT_PHASE_KEEP_FIRST;
    begin_record(r, TT_RECORD_PHASE, 2 + (size_t)column + keep_first);
    put_string(r, names, phase->name);
    put_string(r, names, phase->interval);
    if (column)
        put_new_string(r, TT_STR(TT_WORD_COLUMN));
    if (keep_first)
        put_new_string(r, TT_STR(TT_WORD_KEEP_FIRST));
}

static uint32_t define_site(tt_records *r, const tt_names *names, uint32_t id)
{
    const tt_site *site = tt_names_site(names, id);
    const uint32_t fixed[] = {site->name, site->type, site->category, site->device};
    begin_record(r, TT_RECORD_SITE, TT_COUNT(fixed) + 2 * (size_t)site->attr_count);
    for (size_t i = 0; i < TT_COUNT(fixed); i++)
        put_string(r, names, fixed[i]);
    for (size_t i = 0; i < site->attr_count; i++) /* Keys first: they repeat as a group. */
        put_string(r, names, tt_site_attrs(site)[i].key);
    for (size_t i = 0; i < site->attr_count; i++)
        put_string(r, names, tt_site_attrs(site)[i].json);
    uint32_t allocator = tt_map_get(&r->allocators, tt_allocator_key(site), 0);
    if (allocator == TT_NONE) {
        allocator = (uint32_t)r->allocators.len;
        r->failed |= !tt_map_put(&r->allocators, tt_allocator_key(site), 0, allocator);
    }
    r->failed |= !TT_PUSH(r->allocator_of_site, allocator);
    return (uint32_t)r->allocator_of_site.len;
}

static uint32_t define_track(tt_records *r, const tt_names *names, uint32_t id)
{
    const tt_track *track = &names->tracks.at[id];
    const uint32_t strings[] = {track->sess, track->thread, track->label, track->group};
    begin_record(r, TT_RECORD_TRACK, TT_COUNT(strings));
    for (size_t i = 0; i < TT_COUNT(strings); i++)
        put_string(r, names, strings[i]);
    r->failed |= !TT_PUSH(r->sess_of_track, r->strings.at[track->sess]);
    return (uint32_t)r->sess_of_track.len;
}

static bool intact(const tt_records *r)
{
    return !r->failed && !r->sections[TT_NAMES_TEXT].failed && !r->sections[TT_NAMES_RECORDS].failed;
}

bool tt_records_name(tt_records *r, const tt_names *names, tt_event *events, size_t count)
{
    if (!TT_EXTEND(r->strings, names->strings.items.len) || !TT_EXTEND(r->sites, names->sites.items.len) ||
        !TT_EXTEND(r->tracks, names->tracks.len))
        return false;
    for (; r->phase_count < names->phases.len; r->phase_count++)
        define_phase(r, names, &names->phases.at[r->phase_count]);
    for (size_t i = 0; i < count && !r->failed; i++) {
        tt_event *event = &events[i];
        if (TT_UNLIKELY(!r->tracks.at[event->track]))
            r->tracks.at[event->track] = define_track(r, names, event->track);
        event->track = r->tracks.at[event->track] - 1;
        if (event->kind == TT_EV_END)
            continue;
        if (TT_UNLIKELY(!r->sites.at[event->site]))
            r->sites.at[event->site] = define_site(r, names, event->site);
        event->site = r->sites.at[event->site] - 1;
    }
    return intact(r);
}

bool tt_records_meta(tt_records *r, tt_str key, tt_str value)
{
    begin_record(r, TT_RECORD_META, 2);
    put_new_string(r, key);
    put_new_string(r, value);
    return intact(r);
}

tt_record_mark tt_records_block_end(const tt_records *r, tt_record_mark from, tt_record_mark to)
{
    for (size_t i = 0; i < r->cuts.len; i++)
        if (r->cuts.at[i].record > from.record && r->cuts.at[i].record < to.record)
            return r->cuts.at[i];
    return to;
}

void tt_records_free(tt_records *r)
{
    void *arrays[] = {r->sections[0].at, r->sections[1].at, r->cuts.at,          r->strings.at,
                      r->sites.at,       r->tracks.at,      r->sess_of_track.at, r->allocator_of_site.at};
    for (size_t i = 0; i < TT_COUNT(arrays); i++)
        free(arrays[i]);
    tt_map_free(&r->allocators);
}
