/* Turns a block's columns back into events: the mirror of capture/format/encode.c. Nothing read is trusted. */
#include "core/heap.h"
#include "format/clock.h"
#include "read/log_source.h"

typedef struct {
    tt_decoder *d;
    const tt_log_source *source;
    tt_bytes in[TT_COLUMNS];
    size_t count;
    uint64_t near_ids; /* The ids of spans that lie within this block count from here. */
    tt_clock clock;
    uint64_t first_time, unit;

    size_t literals, copies, distance; /* What is left of the current ones. */
    uint64_t site, span, step;
    uint64_t same_step, untied; /* Events until the next change. */
    uint64_t bit, slips;
    tt_lesson by_kind[TT_EV_KINDS];
    uint64_t last[TT_EV_KINDS][TT_VALUES];
    bool invalid;
} block_state;

static uint64_t next_count(tt_bytes *column)
{
    return column->at < column->end ? tt_read_varint(column) : UINT64_MAX;
}

/* A form here has the trace's ids: site, phase, flags, kind. */
static uint64_t read_form(block_state *b)
{
    const tt_log_source *source = b->source;
    uint64_t kind = tt_read_byte(&b->in[TT_COL_FORMS]), flags = tt_read_byte(&b->in[TT_COL_FORMS]);
    uint64_t phase = tt_read_varint(&b->in[TT_COL_FORMS]);
    if (kind != TT_EV_END)
        b->site += tt_unzigzag(tt_read_varint(&b->in[TT_COL_SITES]));
    if (!kind || kind >= TT_EV_KINDS || flags > TT_FORM_FLAGS || (kind != TT_EV_END && b->site >= source->sites.len) ||
        phase >= (kind == TT_EV_PHASE ? source->phases.len : UINT16_MAX)) {
        b->invalid = true;
        return TT_EV_MARK;
    }
    uint64_t site = kind == TT_EV_END ? 0 : source->sites.at[b->site];
    return site << 32 | (kind == TT_EV_PHASE ? source->phases.at[phase] : phase) << 16 | flags << 8 | kind;
}

/* The index of the event's model, or TT_NONE. */
static inline uint32_t next_model(block_state *b, size_t at)
{
    if (TT_UNLIKELY(!b->literals && !b->copies)) {
        b->literals = tt_read_varint(&b->in[TT_COL_COPIES]);
        if (b->literals < b->count - at) {
            b->copies = tt_read_varint(&b->in[TT_COL_COPIES]);
            size_t distance = tt_read_varint(&b->in[TT_COL_DISTANCES]);
            b->distance = distance ? distance : b->distance;
            if (!b->copies || !b->distance || b->distance > at + b->literals) {
                b->invalid = true;
                b->literals = SIZE_MAX;
            }
        }
    }
    if (b->literals) {
        b->literals--;
        return TT_NONE;
    }
    b->copies--;
    return (uint32_t)(at - b->distance);
}

static inline uint64_t take_bits(block_state *b, unsigned bits)
{
    const tt_bytes *in = &b->in[TT_COL_GAP_BITS];
    uint64_t from = b->bit;
    if (TT_UNLIKELY((b->bit += bits) > 8 * (uint64_t)(in->end - in->at))) {
        b->invalid = true;
        return 0;
    }
    return tt_load64(in->at + from / 8) >> from % 8 & ((UINT64_C(1) << bits) - 1);
}

static inline uint64_t read_gap(block_state *b, size_t at, uint32_t model, unsigned kind)
{
    tt_lesson lesson = model != TT_NONE ? b->d->lessons.at[model] : b->by_kind[kind];
    unsigned gap_class = (b->in[TT_COL_GAP_CLASSES].at[at] + tt_expected_class(lesson)) & 0xff;
    if (model == TT_NONE) {
        b->by_kind[kind] = tt_learn_gap(lesson, gap_class);
        lesson = (tt_lesson){0};
    }
    b->d->lessons.at[at] = tt_learn_gap(lesson, gap_class);
    b->invalid |= gap_class >= TT_GAP_CLASSES;
    unsigned bits = tt_gap_bits(gap_class);
    uint64_t gap = tt_gap_floor(gap_class) | take_bits(b, TT_MIN(bits, 32));
    return TT_UNLIKELY(bits > 32) ? gap | take_bits(b, bits - 32) << 32 : gap;
}

static inline uint64_t read_slip(block_state *b)
{
    const tt_bytes *in = &b->in[TT_COL_SLIPS];
    uint64_t at = b->slips++;
    if (TT_UNLIKELY(at / 4 >= (uint64_t)(in->end - in->at))) {
        b->invalid = true;
        return 0;
    }
    unsigned slip = in->at[at / 4] >> at % 4 * 2 & 3;
    return tt_unzigzag(slip == TT_LONG_SLIP ? tt_read_varint(&b->in[TT_COL_LONG_SLIPS]) : slip);
}

static void read_values(block_state *b, size_t at, uint32_t model, tt_event *event)
{
    tt_decoder *d = b->d;
    uint64_t modes = tt_read_varint(&b->in[TT_COL_MODES]), *last = b->last[tt_value_family(event->kind)];
    for (unsigned has = event->has & TT_HAS_VALUES; has; has &= has - 1, modes >>= TT_MODE_BITS) {
        unsigned slot = (unsigned)__builtin_ctz(has), mode = modes & ((1 << TT_MODE_BITS) - 1);
        uint64_t value = last[slot], previous = slot ? (uint64_t)event->value[slot - 1] : 0;
        if (mode == TT_MODE_NEW_LINK)
            d->lessons.at[at].link = (uint32_t)tt_read_varint(&b->in[TT_COL_LINKS]);
        uint32_t link = d->lessons.at[at].link;
        if (mode == TT_MODE_STRIDE && model != TT_NONE)
            value += d->strides.at[(size_t)model * TT_VALUES + slot];
        else if (mode == TT_MODE_SAME && model != TT_NONE)
            value = (uint64_t)d->events.at[model].value[slot];
        else if ((mode == TT_MODE_LINKED || mode == TT_MODE_NEW_LINK) && link && link <= at)
            value = (uint64_t)d->events.at[at - link].value[slot];
        else if (mode == TT_MODE_DIFFERENCE)
            value += tt_unzigzag(tt_read_varint(&b->in[TT_COL_VALUES + slot]));
        else if (mode == TT_MODE_PLUS || mode == TT_MODE_MINUS)
            value += mode == TT_MODE_PLUS ? previous : 0 - previous;
        else
            b->invalid |= mode != TT_MODE_LAST;
        d->strides.at[at * TT_VALUES + slot] = value - last[slot];
        event->value[slot] = (int64_t)(last[slot] = value);
    }
}

static inline void read_span(block_state *b, size_t at, bool far, tt_event *event)
{
    uint32_t *stack = b->d->stack.at;
    size_t *depth = &b->d->stack.len, down = event->phase;
    event->phase = 0;
    if (far) {
        b->span += tt_unzigzag(tt_read_varint(&b->in[TT_COL_SPANS]));
        event->span = b->span & INT64_MAX;
    } else if (event->kind != TT_EV_END) {
        event->span = b->near_ids + (stack[(*depth)++] = (uint32_t)at);
    } else if (down < TT_MIN(*depth, TT_PAIRING_DEPTH)) {
        event->span = b->near_ids + stack[*depth - 1 - down];
        for (--*depth; down; down--)
            stack[*depth - down] = stack[*depth - down + 1];
    } else {
        b->invalid = true;
    }
}

static void read_run(block_state *b, uint32_t track, uint64_t grain, size_t at, size_t end)
{
    tt_decoder *d = b->d;
    d->stack.len = 0;
    for (uint64_t time = b->first_time; at < end && !b->invalid; at++) {
        uint32_t model = next_model(b, at);
        uint64_t form = d->forms.at[at] = model == TT_NONE ? read_form(b) : d->forms.at[model];
        uint64_t gap = read_gap(b, at, model, form & 0xff);
        time += (grain ? tt_grains_to_units(gap, grain) + read_slip(b) : gap) * b->unit;
        tt_event *event = &d->events.at[at];
        *event = (tt_event){.time = (int64_t)time,
                            .site = (uint32_t)(form >> 32),
                            .track = track,
                            .phase = (uint16_t)(form >> 16),
                            .kind = (uint8_t)form,
                            .has = form >> 8 & (TT_FORM_FAR - 1)};
        if (event->has & TT_HAS_STEP) {
            if (TT_UNLIKELY(b->same_step-- == 0)) {
                b->step += tt_unzigzag(tt_read_varint(&b->in[TT_COL_STEPS]));
                b->same_step = next_count(&b->in[TT_COL_STEPS]);
            }
            event->step = (int64_t)b->step;
        }
        d->ties.at[at] = 0;
        if (b->untied-- == 0) {
            d->ties.at[at] = (uint32_t)tt_read_varint(&b->in[TT_COL_TIES]);
            b->untied = next_count(&b->in[TT_COL_TIES]);
        }
        if (event->has & TT_HAS_VALUES)
            read_values(b, at, model, event);
        if (event->kind >= TT_EV_END)
            read_span(b, at, form >> 8 & TT_FORM_FAR, event);
    }
}

static void read_runs(block_state *b)
{
    tt_bytes *layout = &b->in[TT_COL_LAYOUT];
    b->clock.tick = (int64_t)tt_unzigzag(tt_read_varint(layout));
    b->clock.ns = (int64_t)tt_unzigzag(tt_read_varint(layout));
    b->clock.scale = tt_read_varint(layout);
    b->first_time = tt_unzigzag(tt_read_varint(layout));
    b->unit = tt_read_varint(layout);
    b->same_step = next_count(&b->in[TT_COL_STEPS]);
    b->untied = next_count(&b->in[TT_COL_TIES]);
    b->invalid = (size_t)(b->in[TT_COL_GAP_CLASSES].end - b->in[TT_COL_GAP_CLASSES].at) != b->count;
    size_t at = 0;
    for (uint64_t runs = tt_read_varint(layout); runs && !b->invalid; runs--) {
        uint64_t track = tt_read_varint(layout), count = tt_read_varint(layout), grain = tt_read_varint(layout);
        if ((b->invalid = track >= b->source->tracks.len || !count || count > b->count - at))
            break;
        read_run(b, b->source->tracks.at[track], grain, at, at + count);
        b->d->run_ends.at[b->d->run_ends.len++] = (uint32_t)(at += count);
    }
    b->invalid |= at != b->count;
    for (size_t c = 0; c < TT_COLUMNS; c++)
        b->invalid |= b->in[c].failed;
}

/* Runs are stored in the order that breaks ties, so an event's index can stand for its run. */
static tt_heap_entry entry_for(const tt_decoder *d, uint32_t at, size_t run)
{
    return (tt_heap_entry){d->events.at[at].time, (uint64_t)d->ties.at[at] << 32 | at, {.index = run}};
}

static bool merge_runs(block_state *b, int64_t min_time, int64_t max_time)
{
    tt_decoder *d = b->d;
    tt_heap heap = {0};
    bool ok = true;
    for (size_t run = 0; run < d->run_ends.len && ok; run++)
        ok = tt_heap_push(&heap, entry_for(d, run ? d->run_ends.at[run - 1] : 0, run));
    for (int64_t last = min_time; heap.len && ok;) {
        uint32_t at = d->order.at[d->order.len++] = (uint32_t)heap.at[0].order;
        size_t run = heap.at[0].index;
        int64_t time = d->events.at[at].time = tt_clock_ns(&b->clock, heap.at[0].key);
        b->invalid |= time < last || time > max_time;
        last = time;
        if (++at < d->run_ends.at[run]) {
            heap.at[0] = entry_for(d, at, run);
            tt_heap_settle(&heap);
        } else {
            tt_heap_pop(&heap);
        }
    }
    free(heap.at);
    return ok;
}

tt_status tt_decode_block(tt_decoder *d, const tt_log_source *source, const tt_log_block *block, tt_error *err)
{
    const tt_block_header *header = &block->header;
    size_t count = header->count;
    d->order.len = d->run_ends.len = 0;
    d->unpacker.fault = count > TT_MAX_BLOCK_EVENTS ? "it claims more than 65,536 events" : NULL;
    if (!count || d->unpacker.fault)
        return TT_OK;
    block_state b = {.d = d,
                     .source = source,
                     .count = count,
                     .near_ids = UINT64_C(1) << 63 | (uint64_t)(block - source->file->blocks.at) * TT_MAX_BLOCK_EVENTS};
    TT_TRY(tt_unpack_block(&d->unpacker, source->file, source->base.path, block, b.in, TT_COLUMNS, err));
    if (d->unpacker.fault)
        return TT_OK;
    TT_NEED(TT_RESERVE(d->events, count) && TT_RESERVE(d->order, count) && TT_RESERVE(d->forms, count) &&
                TT_RESERVE(d->strides, count * TT_VALUES) && TT_RESERVE(d->lessons, count) &&
                TT_RESERVE(d->ties, count) && TT_RESERVE(d->stack, count) && TT_RESERVE(d->run_ends, count),
            err);
    read_runs(&b);
    /* A checkpoint's events are as old as the things that they opened. */
    int64_t min_time = header->kind == TT_BLOCK_CHECKPOINT ? INT64_MIN : header->min_time;
    TT_NEED(b.invalid || merge_runs(&b, min_time, header->max_time), err);
    if (b.invalid) {
        d->order.len = 0;
        d->unpacker.fault = "its events are malformed, or their names are lost";
    }
    return TT_OK;
}

void tt_decoder_free(tt_decoder *d)
{
    void *arrays[] = {d->events.at,  d->order.at, d->forms.at, d->strides.at,
                      d->lessons.at, d->ties.at,  d->stack.at, d->run_ends.at};
    for (size_t i = 0; i < TT_COUNT(arrays); i++)
        free(arrays[i]);
    tt_unpacker_free(&d->unpacker);
}
