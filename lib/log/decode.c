/* Turns a block's columns back into events: the mirror of capture/format/encode.c. Nothing read is trusted.
 * Each column has a tight loop of its own over compact arrays, and events are put together only as they go out. */
#include "log/decode.h"

#include "format/clock.h"
#include "util/large.h"

typedef struct {
    tt_decoder *d;
    const tt_log_source *source;
    tt_bytes in[TT_VARYING_SECTIONS];
    size_t count;
    tt_clock clock;
    uint64_t first_tick, unit;
    bool wants_values, has_steps, varies;
    uint64_t near_ids; /* The ids of spans that lie within this block count from here. */
} block_state;

/* Each of the passes below is false if its columns make no sense. */

static bool read_layout(block_state *b)
{
    tt_bytes *in = &b->in[TT_COL_LAYOUT];
    tt_decoder *d = b->d;
    b->clock.tick = (int64_t)tt_unzigzag(tt_read_varint(in));
    b->clock.ns = (int64_t)tt_unzigzag(tt_read_varint(in));
    b->clock.scale = tt_read_varint(in);
    b->first_tick = tt_unzigzag(tt_read_varint(in));
    b->unit = tt_read_varint(in);
    size_t at = 0;
    d->run_count = 0;
    for (uint64_t runs = tt_read_varint(in); runs; runs--) {
        uint64_t track = tt_read_varint(in), count = tt_read_varint(in), grain = tt_read_varint(in);
        if (track >= b->source->tracks.len || !count || count > b->count - at)
            return false;
        d->runs[d->run_count++] = (tt_stored_run){grain, (uint32_t)at, (uint32_t)(at + count)};
        for (; count; count--)
            d->stored[at++] = (tt_stored_event){.track = b->source->tracks.at[track]};
    }
    return at == b->count;
}

static bool read_literal(block_state *b, uint64_t *site, tt_form *form)
{
    const tt_log_source *source = b->source;
    unsigned kind = tt_read_byte(&b->in[TT_COL_FORMS]), flags = tt_read_byte(&b->in[TT_COL_FORMS]);
    uint64_t phase = tt_read_varint(&b->in[TT_COL_FORMS]);
    if (kind != TT_EV_END)
        *site += tt_unzigzag(tt_read_varint(&b->in[TT_COL_SITES]));
    if (!kind || kind >= TT_EV_KINDS || flags > TT_FORM_FLAGS || (kind != TT_EV_END && *site >= source->sites.len) ||
        phase >= (kind == TT_EV_PHASE ? source->phases.len : UINT16_MAX))
        return false;
    b->has_steps |= flags & TT_HAS_STEP;
    b->wants_values |= flags & TT_HAS_VALUES && !(b->d->unwanted.values >> kind & 1);
    *form =
        (tt_form){kind == TT_EV_END ? 0 : source->sites.at[*site],
                  (uint16_t)(kind == TT_EV_PHASE ? source->phases.at[phase] : phase), (uint8_t)kind, (uint8_t)flags};
    return true;
}

static bool read_forms(block_state *b)
{
    tt_stored_event *stored = b->d->stored;
    uint32_t *models = b->d->models;
    uint64_t site = 0, distance = 0;
    for (size_t at = 0, count = b->count; at < count;) {
        uint64_t literals = tt_read_varint(&b->in[TT_COL_COPIES]);
        if (literals > count - at)
            return false;
        for (; literals; literals--, at++) {
            models[at] = TT_NONE;
            if (!read_literal(b, &site, &stored[at].form))
                return false;
        }
        if (at == count)
            break;
        uint64_t copies = tt_read_varint(&b->in[TT_COL_COPIES]), given = tt_read_varint(&b->in[TT_COL_DISTANCES]);
        distance = given ? given : distance;
        if (!copies || copies > count - at || !distance || distance > at)
            return false;
        for (; copies; copies--, at++) {
            uint32_t model = (uint32_t)(at - distance);
            models[at] = model;
            stored[at].form = stored[model].form;
        }
    }
    return true;
}

typedef struct {
    const uint8_t *bytes;
    uint64_t at, end;
} bit_reader;

static bit_reader bits_of(tt_bytes column)
{
    return (bit_reader){column.at, 0, 8 * (uint64_t)(column.end - column.at)};
}

/* At most 32 bits. Past the end it reads the section's padding, and `at` shows it. */
static inline uint64_t take_bits(bit_reader *r, unsigned bits)
{
    uint64_t from = TT_MIN(r->at, r->end);
    r->at += bits;
    return tt_load64(r->bytes + from / 8) >> from % 8 & ((UINT64_C(1) << bits) - 1);
}

static bool read_ticks(block_state *b)
{
    const uint8_t *classes = b->in[TT_COL_GAP_CLASSES].at;
    if ((size_t)(b->in[TT_COL_GAP_CLASSES].end - classes) != b->count)
        return false;
    tt_stored_event *stored = b->d->stored;
    tt_gap_estimate *estimates = b->d->estimates, by_kind[TT_EV_KINDS] = {0};
    const uint32_t *models = b->d->models;
    bit_reader noise = bits_of(b->in[TT_COL_GAP_BITS]), slips = bits_of(b->in[TT_COL_SLIPS]);
    for (size_t r = 0; r < b->d->run_count; r++) {
        tt_stored_run run = b->d->runs[r];
        uint64_t tick = b->first_tick, unit = b->unit;
        for (size_t at = run.first; at < run.end; at++) {
            tt_gap_estimate *of_kind = &by_kind[stored[at].form.kind];
            tt_gap_estimate estimate = models[at] != TT_NONE ? estimates[models[at]] : *of_kind;
            unsigned gap_class = (classes[at] + tt_expected_class(estimate)) & 0xff, bits = tt_gap_bits(gap_class);
            if (TT_UNLIKELY(gap_class >= TT_GAP_CLASSES))
                return false;
            if (models[at] == TT_NONE) {
                *of_kind = tt_update_gap_estimate(estimate, gap_class);
                estimate = (tt_gap_estimate){0};
            }
            estimates[at] = tt_update_gap_estimate(estimate, gap_class);
            uint64_t gap = tt_gap_floor(gap_class) | take_bits(&noise, TT_MIN(bits, 32));
            if (TT_UNLIKELY(bits > 32))
                gap |= take_bits(&noise, bits - 32) << 32;
            if (run.grain) {
                uint64_t slip = take_bits(&slips, 2);
                if (slip == TT_LONG_SLIP)
                    slip = tt_read_varint(&b->in[TT_COL_LONG_SLIPS]);
                gap = tt_grains_to_units(gap, run.grain) + tt_unzigzag(slip);
            }
            tick += gap * unit;
            stored[at].time = (int64_t)tick;
        }
    }
    return noise.at <= noise.end && slips.at <= slips.end;
}

static uint64_t next_count(tt_bytes *column)
{
    return column->at < column->end ? tt_read_varint(column) : UINT64_MAX;
}

static void read_steps_and_ties(block_state *b)
{
    tt_stored_event *stored = b->d->stored;
    tt_bytes *steps = &b->in[TT_COL_STEPS], *ties = &b->in[TT_COL_TIES];
    uint64_t step = 0, same = next_count(steps);
    for (size_t at = 0, count = b->has_steps ? b->count : 0; at < count; at++) {
        if (!(stored[at].form.flags & TT_HAS_STEP))
            continue;
        if (TT_UNLIKELY(same-- == 0)) {
            step += tt_unzigzag(tt_read_varint(steps));
            same = next_count(steps);
        }
        stored[at].step = (int64_t)step;
    }
    for (uint64_t at = 0, untied; (untied = next_count(ties)) < b->count - at; at++)
        stored[at += untied].tie = (uint32_t)tt_read_varint(ties);
}

static bool read_event_values(block_state *b, size_t at, uint64_t last[TT_VALUES])
{
    tt_decoder *d = b->d;
    tt_stored_values *own = &d->values[d->stored[at].values];
    bool is_copy = d->models[at] != TT_NONE;
    const tt_stored_values *model = &d->values[is_copy ? d->stored[d->models[at]].values : 0];
    *own = (tt_stored_values){.link = model->link};
    uint64_t modes = tt_read_varint(&b->in[TT_COL_MODES]);
    for (unsigned has = d->stored[at].form.flags & TT_HAS_VALUES; has; has &= has - 1, modes >>= TT_MODE_BITS) {
        unsigned slot = (unsigned)__builtin_ctz(has), mode = modes & ((1 << TT_MODE_BITS) - 1);
        uint64_t value = last[slot], previous = slot ? own->value[slot - 1] : 0;
        if (mode == TT_MODE_NEW_LINK)
            own->link = tt_read_varint(&b->in[TT_COL_LINKS]);
        if (mode == TT_MODE_STRIDE && is_copy)
            value += model->stride[slot];
        else if (mode == TT_MODE_SAME && is_copy)
            value = model->value[slot];
        else if ((mode == TT_MODE_LINKED || mode == TT_MODE_NEW_LINK) && own->link && own->link <= at)
            value = d->values[d->stored[at - own->link].values].value[slot];
        else if (mode == TT_MODE_DIFFERENCE)
            value += tt_unzigzag(tt_read_varint(&b->in[TT_COL_VALUES + slot]));
        else if (mode == TT_MODE_PLUS || mode == TT_MODE_MINUS)
            value += mode == TT_MODE_PLUS ? previous : 0 - previous;
        else if (mode != TT_MODE_LAST)
            return false;
        own->stride[slot] = value - last[slot];
        own->value[slot] = last[slot] = value;
    }
    return true;
}

static bool read_values(block_state *b)
{
    tt_stored_event *stored = b->d->stored;
    uint64_t last[TT_EV_KINDS][TT_VALUES] = {0};
    uint32_t used = 0;
    b->d->values[0] = (tt_stored_values){0}; /* For the events that have none. */
    for (size_t at = 0; at < b->count && b->wants_values; at++) {
        b->d->unknown += tt_is_unknown(stored[at].form.kind);
        if (!(stored[at].form.flags & TT_HAS_VALUES))
            continue;
        stored[at].values = ++used;
        if (!read_event_values(b, at, last[tt_value_family(stored[at].form.kind)]))
            return false;
    }
    return true;
}

static bool read_spans(block_state *b)
{
    tt_stored_event *stored = b->d->stored;
    uint32_t *stack = b->d->models; /* They are not needed any more. */
    uint64_t far_id = 0;
    for (const tt_stored_run *run = b->d->runs; run < b->d->runs + b->d->run_count; run++)
        for (size_t at = run->first, depth = 0; at < run->end; at++) {
            tt_form *form = &stored[at].form;
            if (form->kind < TT_EV_END)
                continue;
            size_t down = form->phase;
            form->phase = 0;
            if (form->flags & TT_FORM_FAR) {
                far_id += tt_unzigzag(tt_read_varint(&b->in[TT_COL_SPANS]));
                stored[at].span = far_id & INT64_MAX;
            } else if (form->kind != TT_EV_END) {
                stack[depth++] = (uint32_t)at;
                stored[at].span = b->near_ids + (uint32_t)at;
            } else if (down < TT_MIN(depth, TT_PAIRING_DEPTH)) {
                stored[at].span = b->near_ids + stack[--depth - down];
                for (; down; down--)
                    stack[depth - down] = stack[depth - down + 1];
            } else {
                return false;
            }
        }
    return true;
}

static bool read_variants(block_state *b)
{
    const tt_block_variants *variants = &b->d->variants;
    tt_bytes *uses = &b->in[TT_VARIANT_USES];
    uint64_t number = 0;
    for (size_t at = 0; at < b->count; at++) {
        uint64_t code = tt_read_varint(uses);
        if (code && (number += tt_unzigzag(code - 1)) >= variants->list.len)
            return false;
        if (code)
            b->d->stored[at].form.site = variants->list.at[number].site;
    }
    return !uses->failed && !variants->is_malformed;
}

static bool read_columns(block_state *b)
{
    if (!read_layout(b) || !read_forms(b) || !read_ticks(b) || !read_values(b) ||
        (!(b->d->unwanted.kinds & TT_KIND_BIT(TT_EV_END)) && !read_spans(b)))
        return false;
    read_steps_and_ties(b);
    for (size_t c = 0; c < TT_COLUMNS; c++)
        if (b->in[c].failed)
            return false;
    return !b->varies || read_variants(b);
}

/* Later in a block's order is greater: the tick, the tie, and the place in `stored`. */
static inline tt_run_head head_at(const tt_decoder *d, uint32_t at, size_t run)
{
    return (tt_run_head){d->stored[at].time, (uint64_t)d->stored[at].tie << 32 | at << 16 | run};
}

/* Gives a run's leaf a new head, and returns the least of all. Which thread comes next cannot be foreseen, so the way
 * up has a fixed length and no branch, unlike a heap's. */
static inline tt_run_head replay(tt_run_head *tree, size_t leaf, tt_run_head head)
{
    for (tree[leaf] = head; leaf > 1; tree[leaf /= 2] = head) {
        tt_run_head rival = tree[leaf ^ 1];
        uint64_t loses =
            0 - (uint64_t)((rival.tick < head.tick) | ((rival.tick == head.tick) & (rival.rest < head.rest)));
        head.tick ^= (head.tick ^ rival.tick) & (int64_t)loses;
        head.rest ^= (head.rest ^ rival.rest) & loses;
    }
    return head;
}

static int64_t least_rival(const tt_run_head *tree, size_t leaf)
{
    int64_t least = INT64_MAX;
    for (; leaf > 1; leaf /= 2)
        least = TT_MIN(least, tree[leaf ^ 1].tick);
    return least;
}

/* Puts the events in order, and turns their ticks into times, which must lie in the range given. */
static bool merge_runs(block_state *b, int64_t min_time, int64_t max_time)
{
    enum { LONG_TURN = 8 };
    const tt_run_head ended = {INT64_MAX, UINT64_MAX};
    tt_decoder *d = b->d;
    tt_stored_event *stored = d->stored;
    size_t leaves = 1;
    while (leaves < d->run_count)
        leaves *= 2;
    tt_run_head *tree = d->tree, head = ended;
    for (size_t i = 1; i < 2 * leaves; i++)
        tree[i] = ended;
    for (size_t run = 0; run < d->run_count; run++)
        head = replay(tree, leaves + run, head_at(d, d->runs[run].first, run));
    tt_clock clock = b->clock;
    uint32_t *order = d->order;
    uint64_t unwanted = d->unwanted.kinds;
    int64_t last = min_time;
    for (size_t left = b->count, turn = 0, last_run = 0; left;) {
        size_t run = head.rest & UINT16_MAX;
        uint32_t at = (uint32_t)head.rest >> 16, end = d->runs[run].end;
        turn = (turn + 1) * (run == last_run);
        last_run = run;
        /* A thread that has gone on for some time mostly goes on for long before another's event is due. */
        int64_t until = turn >= LONG_TURN ? least_rival(tree, leaves + run) : INT64_MIN;
        do {
            int64_t time = stored[at].time = tt_clock_ns(&clock, stored[at].time);
            if (TT_UNLIKELY(time < last || time > max_time))
                return false;
            last = time;
            *order = at;
            order += !(unwanted >> stored[at].form.kind & 1);
            left--;
        } while (++at < end && stored[at].time < until);
        head = replay(tree, leaves + run, at < end ? head_at(d, at, run) : ended);
    }
    d->count = (size_t)(order - d->order);
    return true;
}

static void *carve(char **from, size_t count, size_t item)
{
    void *part = *from;
    *from += count * item;
    return part;
}

/* What every event needs lies together; what only some blocks need much of is touched only as far as it is used. */
static bool make_room(tt_decoder *d, size_t count)
{
    if (count <= d->capacity)
        return true;
    free(d->stored);
    free(d->runs);
    char *dense =
        tt_alloc_large(count * (sizeof *d->stored + sizeof *d->estimates + sizeof *d->models + sizeof *d->order));
    char *sparse = malloc((count + 1) * (sizeof *d->runs + 4 * sizeof *d->tree + sizeof *d->values));
    d->stored = (void *)dense;
    d->runs = (void *)sparse;
    d->capacity = dense && sparse ? count : 0;
    if (!d->capacity)
        return false;
    d->stored = carve(&dense, count, sizeof *d->stored);
    d->estimates = carve(&dense, count, sizeof *d->estimates);
    d->models = carve(&dense, count, sizeof *d->models);
    d->order = carve(&dense, count, sizeof *d->order);
    d->runs = carve(&sparse, count, sizeof *d->runs);
    d->tree = carve(&sparse, 4 * count, sizeof *d->tree);
    d->values = carve(&sparse, count + 1, sizeof *d->values);
    return true;
}

tt_status tt_decode_block(tt_decoder *d, const tt_log_source *source, const tt_log_block *block, tt_error *err)
{
    const tt_block_header *header = &block->header;
    d->count = d->unknown = 0;
    d->unpacker.fault = header->count > TT_MAX_BLOCK_EVENTS ? "it claims more than 65,536 events" : NULL;
    if (!header->count || d->unpacker.fault)
        return TT_OK;
    block_state b = {.d = d,
                     .source = source,
                     .count = header->count,
                     .wants_values = !d->unwanted.values || header->kinds & ~TT_KNOWN_KINDS,
                     .varies = tt_block_varies(header),
                     .near_ids = UINT64_C(1) << 63 | (uint64_t)(block - source->file->blocks.at) * TT_MAX_BLOCK_EVENTS};
    TT_TRY(tt_unpack_block(&d->unpacker, source->file, source->base.path, block, b.in,
                           b.varies ? TT_VARYING_SECTIONS : TT_COLUMNS, err));
    if (d->unpacker.fault)
        return TT_OK;
    TT_NEED(make_room(d, b.count) && (!b.varies || tt_variants_apply(&d->variants, source, b.in)), err);
    /* A checkpoint's events are as old as the things that they opened. */
    int64_t min_time = header->kind == TT_BLOCK_CHECKPOINT ? INT64_MIN : header->min_time;
    if (!read_columns(&b) || !merge_runs(&b, min_time, header->max_time))
        d->unpacker.fault = "its events are malformed, or their names are lost";
    return TT_OK;
}

void tt_decoder_free(tt_decoder *d)
{
    free(d->stored);
    free(d->runs);
    tt_variants_free(&d->variants);
    tt_unpacker_free(&d->unpacker);
}
