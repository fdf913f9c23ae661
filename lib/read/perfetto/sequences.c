/* A sequence's incremental state: its interned texts and its defaults. */
#include "read/perfetto/reader.h"
#include "util/arrays.h"

enum { STATE_CLEARED = 1, NEEDS_STATE = 2 };
/* What counts against the limit for an entry of a map, and for a sequence, besides any text. */
enum { MOST_STATE = 128 << 20, ENTRY_BYTES = 64, SEQUENCE_BYTES = 2048 };

bool tt_pf_charge(pf_reader *r, size_t bytes)
{
    r->state_bytes += bytes;
    if (r->state_bytes > MOST_STATE)
        tt_pf_fail(r, "its sequences, clocks and interned names take over %d MiB, the limit", MOST_STATE >> 20);
    return r->status == TT_OK;
}

tt_str tt_pf_interned(pf_reader *r, unsigned table, uint64_t id)
{
    uint32_t text = tt_map_get(&r->sequence->interned, id, table);
    if (text == TT_NONE)
        return (tt_str){0};
    r->recalled_bytes += r->texts.items.at[text].len;
    return tt_intern_get(&r->texts, text);
}

static void intern(pf_reader *r, unsigned table, tt_str entry, tt_str text)
{
    tt_map *interned = &r->sequence->interned;
    size_t texts = r->texts.items.len, entries = interned->len;
    uint32_t id = tt_intern(&r->texts, text);
    if (pf_need(r, id != TT_NONE && tt_map_put(interned, tt_pf_field(r, entry, PF_NUMBER(1)).value, table, id)))
        tt_pf_charge(r, (interned->len - entries) * ENTRY_BYTES + (id == texts ? ENTRY_BYTES + text.len : 0));
}

static void take_interned(pf_reader *r, tt_str data)
{
    enum { WHOLE = 0, NAME = 2, DEMANGLED = 3 };
    static const struct {
        uint32_t field, table, part;
    } tables[] = {
        {1, PF_CATEGORIES, NAME},      {2, PF_NAMES, NAME},          {3, PF_KEYS, NAME},
        {29, PF_TEXTS, NAME},          {24, PF_GPU_NAMES, NAME},     {23, PF_CONTEXTS, WHOLE},
        {1000, PF_KERNELS, DEMANGLED}, {1001, PF_KERNEL_ARGS, NAME}, {47, PF_COUNTERS, WHOLE},
    };
    tt_proto in = tt_proto_of(data);
    for (tt_proto_field field; pf_next(r, &in, &field);) {
        for (size_t i = 0; i < TT_COUNT(tables); i++) {
            if (field.tag != PF_BYTES(tables[i].field))
                continue;
            tt_str text = field.bytes;
            if (tables[i].part != WHOLE)
                text = tt_pf_field(r, field.bytes, PF_BYTES(tables[i].part)).bytes;
            if (tables[i].part == DEMANGLED && !text.len)
                text = tt_pf_field(r, field.bytes, PF_BYTES(NAME)).bytes;
            intern(r, tables[i].table, field.bytes, text);
        }
    }
}

/* New defaults replace all the old ones. */
static void take_defaults(pf_reader *r, tt_str defaults)
{
    enum { CLOCK = 58, OF_EVENTS = 11, TRACK = 11, INTEGER_TRACKS = 31, REAL_TRACKS = 45 };
    pf_sequence *s = r->sequence;
    size_t room = s->default_counters[0].cap + s->default_counters[1].cap;
    s->default_clock = (uint32_t)tt_pf_field(r, defaults, PF_NUMBER(CLOCK)).value;
    s->default_track = s->default_counters[0].len = s->default_counters[1].len = 0;
    tt_proto in = pf_open(tt_pf_field(r, defaults, PF_BYTES(OF_EVENTS)).bytes);
    for (tt_proto_field field; pf_next(r, &in, &field);) {
        if (field.tag == PF_NUMBER(TRACK))
            s->default_track = field.value;
        else if (field.tag >> 3 == INTEGER_TRACKS || field.tag >> 3 == REAL_TRACKS)
            tt_pf_add_numbers(r, &s->default_counters[field.tag >> 3 == REAL_TRACKS], &field, 0);
    }
    tt_pf_charge(r, (s->default_counters[0].cap + s->default_counters[1].cap - room) * sizeof(uint64_t));
}

/* Before there were tracks, a sequence said which thread it was, and when its deltas start. */
static void take_thread(pf_reader *r, tt_str thread)
{
    enum { PID = 1, TID = 2, NAME = 5, REFERENCE_TIME = 6 };
    pf_sequence *s = r->sequence;
    s->pid = (int32_t)tt_pf_field(r, thread, PF_NUMBER(PID)).value;
    s->tid = (int64_t)tt_pf_field(r, thread, PF_NUMBER(TID)).value;
    s->legacy_time = (int64_t)tt_pf_field(r, thread, PF_NUMBER(REFERENCE_TIME)).value;
    uint32_t track = tt_pf_thread(r, s->pid, s->tid);
    tt_str name = tt_pf_field(r, thread, PF_BYTES(NAME)).bytes;
    if (track != TT_NONE && name.len)
        r->tracks.at[track].name = pf_string(r, name);
}

static void clear_state(pf_reader *r)
{
    pf_sequence *s = r->sequence;
    r->state_bytes -= s->interned.len * ENTRY_BYTES;
    tt_map_free(&s->interned);
    take_defaults(r, TT_STR(""));
    s->generation = ++r->generations;
    s->is_valid = true;
}

bool tt_pf_enter_sequence(pf_reader *r, const pf_packet *packet)
{
    size_t known = r->sequences.len;
    uint32_t index = TT_FIND_OR_PUSH(r->sequence_at, packet->sequence, 0, r->sequences,
                                     (pf_sequence){.generation = ++r->generations, .pid = PF_NO_ID, .tid = PF_NO_ID});
    if (!pf_need(r, index != TT_NONE) || (index == known && !tt_pf_charge(r, SEQUENCE_BYTES)))
        return false;
    pf_sequence *s = r->sequence = &r->sequences.at[index];
    /* The service also flags a sequence's first packet, since it cannot know what came before. */
    if (packet->follows_loss && s->has_events && !packet->is_first)
        tt_pf_count(r, TT_TALLY_LOST);
    if (packet->flags & STATE_CLEARED)
        clear_state(r);
    else if (packet->follows_loss)
        s->is_valid = false;
    /* Perfetto's SDK sets the flag on a track's descriptor too, even before it has any state. */
    bool has_events = packet->event.at || packet->render_stage.at || packet->gpu_counters.at;
    if (packet->flags & NEEDS_STATE && !s->is_valid && has_events) {
        tt_pf_count(r, TT_TALLY_LOST);
        return false;
    }
    if (packet->defaults.at)
        take_defaults(r, packet->defaults);
    if (packet->interned.at && !r->is_ours) /* Our own export has it all once more, with nothing lost. */
        take_interned(r, packet->interned);
    if (packet->thread.at)
        take_thread(r, packet->thread);
    return r->status == TT_OK;
}
