#include "format/records.h"

#include "format/bytes.h"

enum { BLOCK_BYTES = 4 << 20 };

tt_record_mark tt_records_end(const tt_records *r)
{
    return (tt_record_mark){r->count, {r->sections[TT_NAMES_TEXT].len, r->sections[TT_NAMES_RECORDS].len}};
}

/* Every record is its type, a count of integers and the integers, so a reader can skip what it does not know. */
static void begin_record(tt_records *r, unsigned type, size_t fields)
{
    tt_record_mark here = tt_records_end(r), cut = r->cuts.len ? r->cuts.at[r->cuts.len - 1] : (tt_record_mark){0};
    if (here.bytes[0] + here.bytes[1] - cut.bytes[0] - cut.bytes[1] >= BLOCK_BYTES && !TT_PUSH(r->cuts, here))
        r->failed = true;
    tt_buf_varint(&r->sections[TT_NAMES_RECORDS], fields << 4 | type);
    r->count++;
}

static void put_field(tt_records *r, uint64_t value)
{
    tt_buf_varint(&r->sections[TT_NAMES_RECORDS], value);
}

static void put_text(tt_records *r, tt_str text)
{
    put_field(r, text.len);
    tt_buf_str(&r->sections[TT_NAMES_TEXT], text);
}

/* Returns the log's id for a string, after defining it if it is new. String 0, the empty one, is never written. */
static uint32_t define_string(tt_records *r, const tt_names *names, uint32_t id)
{
    if (id && !r->strings.at[id]) {
        begin_record(r, TT_RECORD_STRING, 1);
        put_text(r, tt_names_string(names, id));
        r->strings.at[id] = ++r->string_count;
    }
    return r->strings.at[id];
}

/* Writes a record of strings. One that is used for the first time is the next in line, and is written as 0. */
static void define(tt_records *r, const tt_names *names, unsigned type, const uint32_t *strings, size_t count,
                   const uint32_t *flags)
{
    uint32_t next = r->string_count + 1;
    for (size_t i = 0; i < count; i++)
        define_string(r, names, strings[i]);
    begin_record(r, type, count + (flags != NULL));
    for (size_t i = 0; i < count; i++) {
        uint32_t id = r->strings.at[strings[i]];
        put_field(r, id == next ? 0 : (uint64_t)id + 1);
        next += id == next;
    }
    if (flags)
        put_field(r, *flags);
}

static uint32_t define_site(tt_records *r, const tt_names *names, uint32_t id)
{
    const tt_site *site = tt_names_site(names, id);
    uint32_t strings[4 + 2 * TT_MAX_ATTRS];
    memcpy(strings, (const uint32_t[]){site->name, site->type, site->category, site->device}, 4 * sizeof *strings);
    memcpy(strings + 4, tt_site_attrs(site), site->attr_count * sizeof(tt_attr));
    define(r, names, TT_RECORD_SITE, strings, 4 + 2 * (size_t)site->attr_count, NULL);
    r->failed |= !TT_PUSH(r->name_of_site, r->strings.at[site->name]);
    return (uint32_t)r->name_of_site.len;
}

static uint32_t define_track(tt_records *r, const tt_names *names, uint32_t id)
{
    const tt_track *track = &names->tracks.at[id];
    define(r, names, TT_RECORD_TRACK, (const uint32_t[]){track->sess, track->thread, track->label, track->group}, 4,
           NULL);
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
    for (; r->phase_count < names->phases.len; r->phase_count++) {
        const tt_phase_def *phase = &names->phases.at[r->phase_count];
        define(r, names, TT_RECORD_PHASE, (const uint32_t[]){phase->name, phase->interval}, 2, &phase->flags);
    }
    for (tt_event *event = events; event < events + count && !r->failed; event++) {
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
    put_text(r, (tt_str){key.at, TT_MIN(key.len, TT_MAX_STRING)});
    put_text(r, (tt_str){value.at, TT_MIN(value.len, TT_MAX_STRING)});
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
                      r->sites.at,       r->tracks.at,      r->sess_of_track.at, r->name_of_site.at};
    for (size_t i = 0; i < TT_COUNT(arrays); i++)
        free(arrays[i]);
}
