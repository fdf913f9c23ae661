#include "format/encode.h"

enum { SEEN_BITS = 12 };

static uint64_t pack_form(uint32_t site, unsigned phase, unsigned flags, unsigned kind)
{
    return (uint64_t)site << 32 | (uint64_t)phase << 16 | flags << 8 | kind;
}

static const tt_event *event_at(const tt_encoder *e, const tt_event *events, size_t place)
{
    return &events[e->placed.at[place].index];
}

/* Gathers each track's events into one run. */
static bool place(tt_encoder *e, const tt_event *events, size_t count)
{
    e->runs.len = e->run_of_track.len = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t track = events[i].track;
        if (!TT_EXTEND(e->run_of_track, (size_t)track + 1))
            return false;
        if (!e->run_of_track.at[track]) {
            if (!TT_PUSH(e->runs, (tt_track_run){.track = track}))
                return false;
            e->run_of_track.at[track] = (uint32_t)e->runs.len;
        }
        e->runs.at[e->run_of_track.at[track] - 1].count++;
    }
    for (size_t r = 1; r < e->runs.len; r++)
        e->runs.at[r].next = e->runs.at[r - 1].next + e->runs.at[r - 1].count;
    if (!TT_RESERVE(e->placed, count))
        return false;
    e->placed.len = count;
    /* A reader merges the runs by time, tie and run, so the tie rises only where that would swap two events. */
    for (uint32_t i = 0, tie = 0, last_run = 0; i < count; i++) {
        uint32_t run = e->run_of_track.at[events[i].track] - 1;
        tie = i && events[i].time == events[i - 1].time ? tie + (run < last_run) : 0;
        last_run = run;
        e->placed.at[e->runs.at[run].next++] = (tt_placed){.index = i, .tie = tie};
    }
    return true;
}

/* Takes the span's beginning off the stack and returns its place, or TT_NONE. `depth` says how far down it was. */
static uint32_t pop_span(tt_encoder *e, const tt_event *events, uint64_t span, unsigned *depth)
{
    for (*depth = 0; *depth < TT_MIN(e->stack.len, TT_PAIRING_DEPTH); ++*depth) {
        uint32_t *entry = &e->stack.at[e->stack.len - 1 - *depth], begin = *entry;
        if (event_at(e, events, begin)->span == span) {
            for (; entry + 1 < TT_END(e->stack); entry++)
                entry[0] = entry[1];
            e->stack.len--;
            return begin;
        }
    }
    return TT_NONE;
}

/* Spans with both edges in one run need no ids: an end says how deep in the stack of such spans its own lies. */
static void find_forms(tt_encoder *e, const tt_event *events, size_t first, size_t end)
{
    unsigned depth;
    e->stack.len = 0;
    for (size_t i = first; i < end; i++) {
        const tt_event *event = event_at(e, events, i);
        uint32_t begin = event->kind == TT_EV_END ? pop_span(e, events, event->span, &depth) : TT_NONE;
        e->far.at[e->placed.at[i].index] = event->kind >= TT_EV_END && begin == TT_NONE;
        if (begin != TT_NONE)
            e->far.at[e->placed.at[begin].index] = false;
        else if (event->kind > TT_EV_END)
            e->stack.at[e->stack.len++] = (uint32_t)i;
    }
    e->stack.len = 0;
    for (size_t i = first; i < end; i++) {
        tt_placed *placed = &e->placed.at[i];
        const tt_event *event = &events[placed->index];
        unsigned far = e->far.at[placed->index] ? TT_FORM_FAR : 0;
        if (event->kind != TT_EV_END) {
            placed->form = pack_form(event->site, event->phase, (event->has & (TT_FORM_FAR - 1)) | far, event->kind);
            if (event->kind > TT_EV_END && !far)
                e->stack.at[e->stack.len++] = (uint32_t)i;
        } else if (far) {
            placed->form = pack_form(0, 0, far, TT_EV_END);
        } else {
            uint32_t begin = pop_span(e, events, event->span, &depth);
            placed->form = pack_form(event_at(e, events, begin)->site, depth, 0, TT_EV_END);
        }
    }
}

static void write_forms(tt_encoder *e)
{
    const uint32_t *models = e->models.at;
    uint64_t last_site = 0, last_distance = 0;
    for (size_t at = 0, count = e->placed.len; at < count;) {
        size_t first = at;
        for (; at < count && models[at] == TT_NONE; at++) {
            uint64_t form = e->placed.at[at].form, site = form >> 32;
            tt_buf_byte(&e->columns[TT_COL_FORMS], form & 0xff);
            tt_buf_byte(&e->columns[TT_COL_FORMS], form >> 8 & 0xff);
            tt_buf_varint(&e->columns[TT_COL_FORMS], form >> 16 & 0xffff);
            if ((form & 0xff) != TT_EV_END) {
                tt_buf_varint(&e->columns[TT_COL_SITES], tt_zigzag(site - last_site));
                last_site = site;
            }
        }
        tt_buf_varint(&e->columns[TT_COL_COPIES], at - first);
        if (at == count)
            break;
        size_t distance = at - models[at];
        for (first = at; at < count && models[at] != TT_NONE && at - models[at] == distance;)
            at++;
        tt_buf_varint(&e->columns[TT_COL_COPIES], at - first);
        tt_buf_varint(&e->columns[TT_COL_DISTANCES], distance == last_distance ? 0 : distance);
        last_distance = distance;
    }
}

/* The greatest divisor of every gap. Clocks often count in steps, and text often has microseconds only. */
static uint64_t common_unit(const tt_event *events, size_t count)
{
    uint64_t unit = 0;
    for (size_t i = 1; i < count && unit != 1; i++)
        for (uint64_t gap = (uint64_t)events[i].time - (uint64_t)events[i - 1].time; gap;) {
            uint64_t rest = unit ? gap % unit : gap;
            if (!rest)
                break;
            gap = unit;
            unit = rest;
        }
    return unit ? unit : 1;
}

typedef struct {
    char *at;
    uint64_t pending;
    unsigned used;
} bit_writer;

/* At most 32 bits. Always stores a whole word, so the buffer needs 8 spare bytes. */
static void put_bits(bit_writer *w, uint64_t value, unsigned bits)
{
    w->pending |= (value & ((UINT64_C(1) << bits) - 1)) << w->used;
    w->used += bits;
    memcpy(w->at, &w->pending, sizeof w->pending);
    w->at += w->used / 8;
    w->pending >>= w->used & ~7u;
    w->used %= 8;
}

static void find_grains(tt_encoder *e, const tt_event *events, uint64_t unit)
{
    uint64_t span = ((uint64_t)events[e->placed.len - 1].time - (uint64_t)events[0].time) / unit;
    for (tt_track_run *run = e->runs.at; run < TT_END(e->runs) && span >> 46 == 0; run++)
        run->grain = tt_find_grain(events, e->placed.at + run->next - run->count, run->count, unit);
}

/* Returns the gap in grains. */
static uint64_t write_slip(tt_encoder *e, bit_writer *slips, uint64_t gap, uint64_t grain)
{
    uint64_t grains = ((gap << TT_GRAIN_BITS) + grain / 2) / grain,
             slip = tt_zigzag(gap - tt_grains_to_units(grains, grain));
    put_bits(slips, TT_MIN(slip, TT_LONG_SLIP), 2);
    if (slip >= TT_LONG_SLIP)
        tt_buf_varint(&e->columns[TT_COL_LONG_SLIPS], slip);
    return grains;
}

static void end_bits(const bit_writer *w, tt_buf *column)
{
    column->len = (size_t)(w->at - column->at) + (w->used > 0);
}

static void write_times(tt_encoder *e, const tt_event *events, uint64_t unit)
{
    size_t count = e->placed.len, at = 0;
    char *classes = tt_buf_room(&e->columns[TT_COL_GAP_CLASSES], count);
    bit_writer noise = {.at = tt_buf_room(&e->columns[TT_COL_GAP_BITS], 8 * count + 8)};
    bit_writer slips = {.at = tt_buf_room(&e->columns[TT_COL_SLIPS], count / 4 + 16)};
    if (!classes || !noise.at || !slips.at)
        return;
    tt_gap_estimate by_kind[TT_EV_KINDS] = {0};
    for (size_t r = 0; r < e->runs.len; r++)
        for (uint64_t last = (uint64_t)events[0].time; at < e->runs.at[r].next; at++) {
            const tt_event *event = event_at(e, events, at);
            uint64_t gap = (uint64_t)event->time - last;
            if (unit != 1)
                gap /= unit;
            if (e->runs.at[r].grain)
                gap = write_slip(e, &slips, gap, e->runs.at[r].grain);
            last = (uint64_t)event->time;
            unsigned gap_class = tt_gap_class(gap), bits = tt_gap_bits(gap_class);
            uint32_t model = e->models.at[at];
            tt_gap_estimate estimate = model != TT_NONE ? e->estimates.at[model] : by_kind[event->kind];
            classes[at] = (char)(gap_class - tt_expected_class(estimate));
            if (model == TT_NONE) {
                by_kind[event->kind] = tt_update_gap_estimate(estimate, gap_class);
                estimate = (tt_gap_estimate){0};
            }
            e->estimates.at[at] = tt_update_gap_estimate(estimate, gap_class);
            put_bits(&noise, gap, TT_MIN(bits, 32));
            if (bits > 32)
                put_bits(&noise, gap >> 32, bits - 32);
        }
    e->columns[TT_COL_GAP_CLASSES].len = count;
    end_bits(&noise, &e->columns[TT_COL_GAP_BITS]);
    end_bits(&slips, &e->columns[TT_COL_SLIPS]);
}

/* Steps, ties and span ids: each is written only where it changes or matters. */
static void write_sparse(tt_encoder *e, const tt_event *events)
{
    uint64_t step = 0, span = 0;
    for (size_t at = 0, same_step = 0, untied = 0; at < e->placed.len; at++) {
        const tt_placed *placed = &e->placed.at[at];
        const tt_event *event = &events[placed->index];
        if (placed->form >> 8 & TT_HAS_STEP) {
            if ((uint64_t)event->step != step) {
                tt_buf_varint(&e->columns[TT_COL_STEPS], same_step);
                tt_buf_varint(&e->columns[TT_COL_STEPS], tt_zigzag((uint64_t)event->step - step));
                step = (uint64_t)event->step;
                same_step = 0;
            } else {
                same_step++;
            }
        }
        if (placed->tie) {
            tt_buf_varint(&e->columns[TT_COL_TIES], untied);
            tt_buf_varint(&e->columns[TT_COL_TIES], placed->tie);
        }
        untied = placed->tie ? 0 : untied + 1;
        if (placed->form >> 8 & TT_FORM_FAR) {
            tt_buf_varint(&e->columns[TT_COL_SPANS], tt_zigzag(event->span - span));
            span = event->span;
        }
    }
}

/* Whether the event that lies `link` places back has this value. */
static bool links_to(const tt_encoder *e, const tt_event *events, size_t at, size_t link, unsigned slot, uint64_t value)
{
    return link && link <= at && e->placed.at[at - link].form >> (8 + slot) & 1 &&
           (uint64_t)event_at(e, events, at - link)->value[slot] == value;
}

/* Writes the first mode that gives the value, trying those that cost nothing first. */
static unsigned write_value(tt_encoder *e, const tt_event *events, size_t at, unsigned slot, uint64_t last)
{
    const tt_event *event = event_at(e, events, at);
    uint64_t value = (uint64_t)event->value[slot], stride = value - last;
    uint32_t model = e->models.at[at], *link = &e->links.at[at];
    uint32_t *seen = &e->recent.at[(value + slot) * 0x9e3779b97f4a7c15u >> (64 - SEEN_BITS)];
    size_t back = at - *seen;
    *seen = (uint32_t)at;
    e->strides.at[at * TT_VALUES + slot] = stride;
    if (slot && tt_has_value(event, slot - 1) && event->value[slot - 1]) {
        if (stride == (uint64_t)event->value[slot - 1])
            return TT_MODE_PLUS;
        if (0 - stride == (uint64_t)event->value[slot - 1])
            return TT_MODE_MINUS;
    }
    if (model != TT_NONE && (uint64_t)event_at(e, events, model)->value[slot] == value)
        return TT_MODE_SAME;
    if (model != TT_NONE && e->strides.at[(size_t)model * TT_VALUES + slot] == stride)
        return TT_MODE_STRIDE;
    if (!stride)
        return TT_MODE_LAST;
    if (links_to(e, events, at, *link, slot, value))
        return TT_MODE_LINKED;
    if (back < tt_zigzag(stride) && links_to(e, events, at, back, slot, value)) {
        *link = (uint32_t)back;
        tt_buf_varint(&e->columns[TT_COL_LINKS], back);
        return TT_MODE_NEW_LINK;
    }
    tt_buf_varint(&e->columns[TT_COL_VALUES + slot], tt_zigzag(stride));
    return TT_MODE_DIFFERENCE;
}

static void write_values(tt_encoder *e, const tt_event *events)
{
    uint64_t last[TT_EV_KINDS][TT_VALUES] = {0};
    memset(e->recent.at, 0, sizeof *e->recent.at << SEEN_BITS);
    for (size_t at = 0; at < e->placed.len; at++) {
        unsigned has = e->placed.at[at].form >> 8 & TT_HAS_VALUES, modes = 0, used = 0;
        if (!has)
            continue;
        const tt_event *event = event_at(e, events, at);
        uint64_t *family = last[tt_value_family(event->kind)];
        e->links.at[at] = e->models.at[at] == TT_NONE ? 0 : e->links.at[e->models.at[at]];
        for (; has; has &= has - 1, used += TT_MODE_BITS) {
            unsigned slot = (unsigned)__builtin_ctz(has);
            modes |= write_value(e, events, at, slot, family[slot]) << used;
            family[slot] = (uint64_t)event->value[slot];
        }
        tt_buf_varint(&e->columns[TT_COL_MODES], modes);
    }
}

static void write_layout(tt_encoder *e, tt_clock clock, int64_t first_time, uint64_t unit)
{
    tt_buf *layout = &e->columns[TT_COL_LAYOUT];
    const uint64_t fields[] = {tt_zigzag((uint64_t)clock.tick),
                               tt_zigzag((uint64_t)clock.ns),
                               clock.scale,
                               tt_zigzag((uint64_t)first_time),
                               unit,
                               e->runs.len};
    for (size_t i = 0; i < TT_COUNT(fields); i++)
        tt_buf_varint(layout, fields[i]);
    for (size_t r = 0; r < e->runs.len; r++) {
        tt_buf_varint(layout, e->runs.at[r].track);
        tt_buf_varint(layout, e->runs.at[r].count);
        tt_buf_varint(layout, e->runs.at[r].grain);
    }
}

bool tt_encode_events(tt_encoder *e, const tt_event *events, size_t count, tt_clock clock,
                      const tt_compressor *compressor, tt_buf *payload, uint32_t *raw_size)
{
    for (size_t c = 0; c < TT_COLUMNS; c++)
        e->columns[c].len = 0;
    if (!place(e, events, count) || !TT_RESERVE(e->stack, count) || !TT_RESERVE(e->far, count) ||
        !TT_RESERVE(e->estimates, count) || !TT_RESERVE(e->links, count) || !TT_RESERVE(e->strides, count * TT_VALUES))
        return false;
    for (size_t r = 0; r < e->runs.len; r++)
        find_forms(e, events, e->runs.at[r].next - e->runs.at[r].count, e->runs.at[r].next);
    if (!tt_choose_models(e, events))
        return false;
    uint64_t unit = common_unit(events, count);
    find_grains(e, events, unit);
    write_layout(e, clock, events[0].time, unit);
    write_forms(e);
    write_times(e, events, unit);
    write_sparse(e, events);
    write_values(e, events);
    for (size_t c = 0; c < TT_COLUMNS; c++) {
        if (e->columns[c].failed)
            return false;
        tt_section_kind section_kind = TT_SECTION_REPEATS;
        if (c == TT_COL_GAP_BITS)
            section_kind = TT_SECTION_NOISE;
        else if (c >= TT_COL_GAP_CLASSES && c <= TT_COL_LONG_SLIPS)
            section_kind = TT_SECTION_SKEWED;
        tt_section_add(payload, compressor, section_kind, tt_buf_view(&e->columns[c]));
        *raw_size += (uint32_t)e->columns[c].len;
    }
    return !payload->failed;
}

void tt_encoder_free(tt_encoder *e)
{
    for (size_t c = 0; c < TT_COLUMNS; c++)
        free(e->columns[c].at);
    void *arrays[] = {e->placed.at, e->runs.at, e->run_of_track.at, e->models.at, e->stack.at,
                      e->recent.at, e->far.at,  e->estimates.at,    e->links.at,  e->strides.at};
    for (size_t i = 0; i < TT_COUNT(arrays); i++)
        free(arrays[i]);
    *e = (tt_encoder){0};
}
