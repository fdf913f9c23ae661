/* Track events become records: the edges of slices, instants and counter values. */
#include "read/perfetto/reader.h"
#include "util/number.h"

enum { BEGINS = 1, ENDS = 2, INSTANT = 3, VALUE = 4 };
/* PyTorch writes a few groups of slices: all of a group's beginnings, and then its ends in the same order. */
enum { MOST_GROUPS = 32 };

typedef struct {
    pf_label label;
    tt_str legacy;
    tt_proto_field value, legacy_time;
    uint64_t type, track;
    bool has_track, lacks_text;
} track_event;

static tt_str text_of(pf_reader *r, track_event *e, unsigned table, uint64_t id)
{
    tt_str text = tt_pf_interned(r, table, id);
    e->lacks_text |= !text.at;
    return text.at ? text : TT_STR("");
}

static void add_category(pf_reader *r, tt_str category)
{
    if (r->categories.len > TT_MAX_STRING)
        return; /* The site is refused. */
    tt_buf_str(&r->categories, r->categories.len ? TT_STR(",") : TT_STR(""));
    tt_buf_str(&r->categories, category);
}

static void add_category_ids(pf_reader *r, track_event *e, const tt_proto_field *field)
{
    if (!field->bytes.at) {
        add_category(r, text_of(r, e, PF_CATEGORIES, field->value));
        return;
    }
    tt_bytes in = {(const uint8_t *)field->bytes.at, (const uint8_t *)field->bytes.at + field->bytes.len, false};
    while (in.at < in.end)
        add_category(r, text_of(r, e, PF_CATEGORIES, tt_read_varint(&in)));
}

/* The fields that say what it is, which our own export has in another form. */
static void take_description(pf_reader *r, const tt_proto_field *field, track_event *e)
{
    switch (field->tag) {
    case PF_NUMBER(3):
    case PF_BYTES(3):
        add_category_ids(r, e, field);
        break;
    case PF_BYTES(22):
        add_category(r, field->bytes);
        break;
    case PF_NUMBER(10):
        e->label.name = text_of(r, e, PF_NAMES, field->value);
        break;
    case PF_BYTES(23):
        e->label.name = field->bytes;
        break;
    case PF_BYTES(4):
        tt_pf_add_annotation(r, field->bytes);
        break;
    case PF_WORD(47): /* Flows that go on and flows that end, in their two encodings. */
    case PF_WORD(48):
    case PF_NUMBER(36):
    case PF_NUMBER(42):
        e->label.flow = e->label.has_flow ? e->label.flow : field->value;
        e->label.has_flow = true;
        break;
    case PF_NUMBER(31):
    case PF_BYTES(31):
    case PF_NUMBER(45):
    case PF_BYTES(45):
        tt_pf_add_numbers(r, &r->counter_tracks[field->tag >> 3 == 45], field, 0);
        break;
    case PF_NUMBER(12):
    case PF_BYTES(12):
        tt_pf_add_numbers(r, &r->counter_values[0], field, 0);
        break;
    case PF_WORD(46):
    case PF_BYTES(46):
        tt_pf_add_numbers(r, &r->counter_values[1], field, sizeof(double));
        break;
    case PF_NUMBER(1):
    case PF_NUMBER(16):
        e->legacy_time = *field;
        break;
    case PF_BYTES(6):
        e->legacy = field->bytes;
        break;
    default:
        break;
    }
}

static void parse_event(pf_reader *r, tt_str message, track_event *e)
{
    enum { TYPE = 9, TRACK = 11, INTEGER = 30, REAL = 44 };
    pf_forget_arguments(r);
    r->categories.len = 0;
    r->counter_tracks[0].len = r->counter_tracks[1].len = r->counter_values[0].len = r->counter_values[1].len = 0;
    tt_proto in = pf_open(message);
    for (tt_proto_field field; pf_next(r, &in, &field);) {
        if (field.tag == PF_NUMBER(TYPE)) {
            e->type = field.value;
        } else if (field.tag == PF_NUMBER(TRACK)) {
            e->track = field.value;
            e->has_track = true;
        } else if (field.tag == PF_NUMBER(INTEGER) || field.tag == PF_WORD(REAL)) {
            e->value = field;
        } else if (!r->is_ours) {
            take_description(r, &field, e);
        }
    }
    e->label.category = tt_buf_view(&r->categories);
}

static uint32_t track_of(pf_reader *r, const track_event *e)
{
    enum { PID_OVERRIDE = 18, TID_OVERRIDE = 19 };
    const pf_sequence *s = r->sequence;
    uint64_t uuid = e->has_track ? e->track : s->default_track;
    if (e->legacy.at) {
        tt_proto_field pid = tt_pf_field(r, e->legacy, PF_NUMBER(PID_OVERRIDE));
        tt_proto_field tid = tt_pf_field(r, e->legacy, PF_NUMBER(TID_OVERRIDE));
        uint32_t usual = uuid ? tt_map_get(&r->track_at, uuid, PF_BY_UUID) : TT_NONE;
        int64_t usual_pid = usual == TT_NONE ? s->pid : r->tracks.at[usual].pid;
        if (pid.tag || tid.tag)
            return tt_pf_thread(r, pid.tag ? (int32_t)pid.value : usual_pid, (int32_t)tid.value);
    }
    if (!uuid && !e->has_track && s->tid != PF_NO_ID)
        return tt_pf_thread(r, s->pid, s->tid);
    return tt_pf_track(r, PF_BY_UUID, uuid);
}

static int64_t add_up(pf_reader *r, pf_track *track, bool is_real, uint64_t bits)
{
    if (track->generation != r->sequence->generation)
        track->sum = 0;
    track->generation = r->sequence->generation;
    if (!is_real)
        return track->sum = (int64_t)((uint64_t)track->sum + bits);
    double sum, more;
    memcpy(&sum, &track->sum, sizeof sum);
    memcpy(&more, &bits, sizeof more);
    sum += more;
    memcpy(&track->sum, &sum, sizeof sum);
    return track->sum;
}

static void add_level(pf_reader *r, pf_record record, bool is_real, uint64_t bits, int64_t time)
{
    pf_track *track = &r->tracks.at[record.track];
    record.edge = PF_LEVEL;
    record.kind = TT_EV_COUNTER;
    pf_set_value(&record, is_real ? TT_V_REAL : TT_V_INTEGER,
                 track->is_incremental ? add_up(r, track, is_real, bits) : (int64_t)bits);
    tt_pf_add(r, time, &record);
}

static void add_extra_counters(pf_reader *r, int64_t time)
{
    for (int is_real = 0; is_real < 2; is_real++) {
        const pf_numbers *tracks = &r->counter_tracks[is_real], *values = &r->counter_values[is_real];
        if (!tracks->len)
            tracks = &r->sequence->default_counters[is_real];
        if (values->len > tracks->len)
            tt_pf_count(r, TT_TALLY_MALFORMED);
        for (size_t i = 0; i < TT_MIN(values->len, tracks->len); i++) {
            uint32_t track = tt_pf_track(r, PF_BY_UUID, tracks->at[i]);
            if (track != TT_NONE)
                add_level(r, (pf_record){.track = track}, is_real, values->at[i], time);
        }
    }
}

static void add_edge(pf_reader *r, pf_record *record, int64_t time)
{
    pf_track *track = &r->tracks.at[record->track];
    if (record->edge == PF_END) {
        record->key = track->ended++;
    } else if (record->edge == PF_BEGIN) {
        record->key = track->begun++;
        r->is_interleaved |= r->is_after_end && ++r->turns > MOST_GROUPS;
    }
    r->is_after_end = record->edge == PF_END;
    tt_pf_add(r, time, record);
}

/* As in Chrome's JSON, they become a mark. */
static void add_end_arguments(pf_reader *r, uint32_t track, int64_t time)
{
    if (!r->arguments.len)
        return;
    pf_record mark = {.track = track, .edge = PF_INSTANT, .kind = TT_EV_MARK};
    mark.site = tt_pf_site(r, &(pf_label){.name = TT_STR("end_args")}, NULL, 0);
    tt_pf_add(r, time, &mark);
}

static void take_typed(pf_reader *r, track_event *e, pf_record record, int64_t time)
{
    pf_track *track = &r->tracks.at[record.track];
    if (e->type == ENDS && track->ends_are_known) {
        track->ends_are_known = false;
    } else if (e->type == ENDS) {
        add_end_arguments(r, record.track, time);
        add_edge(r, &record, time);
    } else if (e->type == VALUE) {
        add_level(r, record, (e->value.tag & 7) == TT_WIRE_FIXED64, e->value.value, time);
    } else if (e->type == BEGINS) {
        record.edge = PF_BEGIN;
        track->ends_are_known = false;
        if (e->lacks_text)
            tt_pf_count(r, TT_TALLY_MALFORMED);
        else
            tt_pf_name_slice(r, &e->label, &record);
        add_edge(r, &record, time);
    } else if (e->type == INSTANT && !e->lacks_text) {
        record.edge = PF_INSTANT;
        tt_pf_name_instant(r, &e->label, &record);
        tt_pf_add(r, time, &record);
    } else {
        tt_pf_count(r, e->type == INSTANT ? TT_TALLY_MALFORMED : TT_TALLY_UNKNOWN);
    }
}

/* Those of one category and id nest, on whichever threads they are. */
static void take_async(pf_reader *r, track_event *e, bool begins, pf_record record, int64_t time)
{
    enum { UNSCOPED_ID = 6, SCOPE = 7, LOCAL_ID = 10, GLOBAL_ID = 11 };
    tt_namer *namer = &r->builder.namer;
    const uint64_t ids[] = {
        tt_pf_field(r, e->legacy, PF_NUMBER(UNSCOPED_ID)).value, tt_pf_field(r, e->legacy, PF_NUMBER(LOCAL_ID)).value,
        tt_pf_field(r, e->legacy, PF_NUMBER(GLOBAL_ID)).value,
        tt_pf_field(r, e->legacy, PF_NUMBER(LOCAL_ID)).tag ? (uint64_t)r->tracks.at[record.track].pid : 0};
    tt_key_begin(namer, 'i');
    tt_key_add(namer, e->label.category);

    tt_key_add(namer, tt_pf_field(r, e->legacy, PF_BYTES(SCOPE)).bytes);
    tt_buf_add(&namer->key, ids, sizeof ids);
    record.key = tt_hash(tt_buf_view(&namer->key));
    record.edge = begins ? PF_BEGIN : PF_END;
    record.is_async = true;
    record.kind = begins ? TT_EV_SCOPE : 0;
    if (begins)
        record.site = tt_pf_site(r, &e->label, NULL, 0);
    else
        add_end_arguments(r, record.track, time);
    tt_pf_add(r, time, &record);
}

/* Each argument is one series, named "counter.series". */
static void take_series(pf_reader *r, tt_str message, const track_event *e, pf_record record, int64_t time)
{
    enum { ANNOTATION = 4, REAL = 5 };
    record.edge = PF_INSTANT;
    record.kind = TT_EV_COUNTER;
    tt_proto in = tt_proto_of(message);
    for (tt_proto_field field; pf_next(r, &in, &field);) {
        pf_forget_arguments(r);
        if (field.tag == PF_BYTES(ANNOTATION))
            tt_pf_add_annotation(r, field.bytes);
        if (!r->arguments.len)
            continue;
        pf_argument series = r->arguments.at[--r->arguments.len];
        tt_proto_field real = tt_pf_field(r, field.bytes, PF_WORD(REAL));
        if (!series.is_integer && !real.tag) {
            tt_pf_count(r, TT_TALLY_MALFORMED);
            continue;
        }
        r->text.len = record.has = 0;
        tt_buf_str(&r->text, e->label.name);
        tt_buf_str(&r->text, series.key.len ? TT_STR(".") : TT_STR(""));
        tt_buf_str(&r->text, series.key);
        record.site = tt_pf_site(r, &(pf_label){.name = tt_buf_view(&r->text)}, NULL, 0);
        pf_set_value(&record, real.tag ? TT_V_REAL : TT_V_INTEGER, real.tag ? (int64_t)real.value : series.integer);
        tt_pf_add(r, time, &record);
    }
}

static void take_complete(pf_reader *r, track_event *e, pf_record record, int64_t time)
{
    enum { DURATION = 3 };
    record.edge = PF_COMPLETE;
    if (__builtin_mul_overflow(tt_pf_field(r, e->legacy, PF_NUMBER(DURATION)).value, 1000, &record.key))
        record.key = UINT64_MAX;
    tt_pf_name_slice(r, &e->label, &record);
    tt_pf_add(r, time, &record);
}

/* An event of Chrome's JSON, by the letter of its phase. */
static void take_legacy(pf_reader *r, tt_str message, track_event *e, pf_record record, int64_t time)
{
    enum { NAME = 1, PHASE = 2 };
    uint64_t phase = tt_pf_field(r, e->legacy, PF_NUMBER(PHASE)).value;
    tt_proto_field name = tt_pf_field(r, e->legacy, PF_NUMBER(NAME));
    if (name.tag)
        e->label.name = text_of(r, e, PF_NAMES, name.value);
    bool is_instant = phase == 'i' || phase == 'I' || phase == 'n' || phase == 'R';
    if (phase == 'B' || phase == 'E' || is_instant) {
        e->type = is_instant ? INSTANT : phase == 'B' ? BEGINS : ENDS;
        take_typed(r, e, record, time);
    } else if (e->lacks_text) {
        tt_pf_count(r, TT_TALLY_MALFORMED);
    } else if (phase == 'X') {
        take_complete(r, e, record, time);
    } else if (phase == 'b' || phase == 'e' || phase == 'S' || phase == 'F') {
        take_async(r, e, phase == 'b' || phase == 'S', record, time);
    } else if (phase == 'C') {
        take_series(r, message, e, record, time);
    } else {
        bool is_for_viewers = phase == 'M' || phase == 's' || phase == 't' || phase == 'f';
        tt_pf_count(r, is_for_viewers ? TT_TALLY_IGNORED : TT_TALLY_UNKNOWN);
    }
}

/* Microseconds on the monotonic clock: absolute, or since the sequence's last such event. */
static bool take_legacy_time(pf_reader *r, const tt_proto_field *field, int64_t *time)
{
    enum { DELTA = 1 };
    uint64_t micros = field->value;
    if (field->tag == PF_NUMBER(DELTA)) {
        micros += (uint64_t)r->sequence->legacy_time;
        r->sequence->legacy_time = (int64_t)micros;
    }
    return !__builtin_mul_overflow((int64_t)micros, 1000, time) && tt_pf_to_trace_time(r, PF_MONOTONIC, time);
}

static void take_own(pf_reader *r, const pf_packet *packet, const track_event *e, pf_record record, const int64_t *time)
{
    bool has_event = tt_pf_take_own(r, packet->own, &record), is_shown = packet->event.at;
    if (!is_shown && !record.kind)
        return;
    bool is_slice = record.kind ? tt_begins_span(record.kind) || record.kind == TT_EV_ITER_START : e->type == BEGINS;
    if (!time) {
        tt_pf_count(r, TT_TALLY_BAD_TIME);
    } else if (e->type == ENDS) {
        add_edge(r, &(pf_record){.track = record.track}, *time);
    } else if (!has_event || (is_shown && is_slice != (e->type == BEGINS))) {
        tt_pf_fail(r, "it starts as an export of tracetool, but this event is not one's; give each trace a file of "
                      "its own");
    } else if (!record.kind && !is_slice) {
        add_level(r, record, false, e->value.value, *time);
    } else {
        if (!is_slice)
            record.edge = PF_INSTANT;
        else if (record.edge != PF_UNFINISHED)
            record.edge = is_shown ? PF_BEGIN : PF_COMPLETE;
        else if (!is_shown) /* No end follows, so it must not be on a track that has some. */
            record.track = tt_pf_track(r, PF_BY_QUEUE, 0);
        tt_pf_add(r, *time, &record);
    }
}

void tt_pf_take_event(pf_reader *r, const pf_packet *packet, const int64_t *time)
{
    track_event e = {.label.name = TT_STR("")};
    parse_event(r, packet->event, &e);
    pf_record record = {.track = track_of(r, &e)};
    int64_t legacy_time;
    if (e.legacy_time.tag)
        time = take_legacy_time(r, &e.legacy_time, &legacy_time) ? &legacy_time : NULL;
    if (r->status != TT_OK)
        return;
    if (r->is_ours) {
        take_own(r, packet, &e, record, time);
    } else if (!time) {
        tt_pf_count(r, TT_TALLY_BAD_TIME);
    } else {
        add_extra_counters(r, *time);
        if (e.legacy.at && !e.type)
            take_legacy(r, packet->event, &e, record, *time);
        else
            take_typed(r, &e, record, *time);
    }
}
