#include "retention/totals/layout.h"
#include "util/utf8.h"

/* Far above what a writer gives. Dense bins take much more room than the bytes that they come from. */
enum { MOST_ROWS = 1 << 21, MOST_BINS = 1 << 24 };

typedef struct {
    tt_bytes sections[SECTIONS];
    tt_latest_rows latest;
    tt_range *range;
    size_t bins;
    bool invalid, lacks_figures;
} decoder;

/* False when memory runs out, like the other functions here. */
static bool begin_table(decoder *d, size_t section, uint64_t rows, size_t contexts, size_t fields)
{
    d->invalid |= rows > MOST_ROWS || rows > (uint64_t)(d->sections[section].end - d->sections[section].at);
    d->latest.len = 0;
    return d->invalid || TT_EXTEND(d->latest, (contexts + 1) * fields);
}

static inline const uint64_t *take_row(decoder *d, size_t section, size_t contexts, size_t count)
{
    uint64_t context = tt_read_varint(&d->sections[section]);
    d->invalid |= context >= contexts;
    uint64_t *fields = d->latest.at + (d->invalid ? 0 : context * count);
    fields[0] = context;
    for (size_t i = 1; i < count; i++)
        fields[i] += tt_unzigzag(tt_read_varint(&d->sections[section + i]));
    return fields;
}

static bool take_texts(decoder *d, uint64_t count)
{
    tt_bytes *in = &d->sections[SECTION_TEXTS];
    for (uint64_t i = 0; i < count && !d->invalid; i++) {
        tt_bytes bytes = tt_read_bytes(in, tt_read_varint(in));
        tt_str text = tt_str_between((const char *)bytes.at, (const char *)bytes.end);
        uint32_t id = tt_intern(&d->range->texts, text);
        if (id == TT_NONE)
            return false;
        d->invalid = in->failed || id != i || i > MOST_ROWS || !tt_utf8_valid(text);
    }
    return true;
}

static bool take_groups(decoder *d, uint64_t count)
{
    if (!begin_table(d, SECTION_GROUPS, count, TT_GROUP_PART + 1, GROUP_FIELDS))
        return false;
    for (; count && !d->invalid; count--) {
        const uint64_t *f = take_row(d, SECTION_GROUPS, TT_GROUP_PART + 1, GROUP_FIELDS);
        if (!TT_PUSH(d->range->groups, (tt_group){(uint32_t)f[GROUP_TRACK], (uint32_t)f[GROUP_ROLE],
                                                  (int64_t)f[GROUP_MARK], f[GROUP_LIKENESS]}))
            return false;
    }
    return true;
}

static bool is_time(int64_t time)
{
    return time > -TT_TIME_LIMIT && time < TT_TIME_LIMIT;
}

static inline tt_step_content content_of(const uint64_t *f)
{
    return (tt_step_content){.types = {f[STEP_TYPES], f[STEP_TYPES + 1]},
                             .given_kind = (uint32_t)f[STEP_GIVEN_KIND],
                             .backward_passes = (uint32_t)f[STEP_BACKWARD],
                             .attends_one = (uint32_t)f[STEP_ATTENDS_ONE],
                             .attends_many = (uint32_t)f[STEP_ATTENDS_MANY],
                             .detaches = (uint32_t)f[STEP_DETACHES],
                             .first_pass = f[STEP_FLAGS] >> STEP_FIRST_PASS & 3,
                             .last_pass = f[STEP_FLAGS] >> STEP_LAST_PASS & 3,
                             .begins_detaching = f[STEP_FLAGS] & STEP_BEGINS_DETACHING,
                             .ends_detaching = f[STEP_FLAGS] & STEP_ENDS_DETACHING};
}

static bool take_steps(decoder *d, uint64_t count)
{
    tt_range *r = d->range;
    if (!begin_table(d, SECTION_STEPS, count, r->groups.len, STEP_FIELDS) ||
        (!d->invalid && !TT_RESERVE(r->steps, count)))
        return false;
    for (uint64_t number = 0, end = (uint64_t)r->from; r->steps.len < count && !d->invalid;) {
        const uint64_t *f = take_row(d, SECTION_STEPS, r->groups.len, STEP_FIELDS);
        uint64_t start = end + f[STEP_PAUSE];
        tt_range_step *row = &r->steps.at[r->steps.len++];
        *row = (tt_range_step){.step = {.number = (int64_t)(number += f[STEP_NUMBER]),
                                        .numbered = true,
                                        .started = f[STEP_FLAGS] & STEP_STARTED,
                                        .ended = f[STEP_FLAGS] & STEP_ENDED,
                                        .start = (int64_t)start,
                                        .end = (int64_t)(end = start + f[STEP_LENGTH]),
                                        .ops = (uint32_t)f[STEP_OPS],
                                        .kernels = (uint32_t)f[STEP_KERNELS],
                                        .device_events = (uint32_t)f[STEP_DEVICE_EVENTS],
                                        .more = (uint32_t)f[STEP_MORE],
                                        .reach = (uint32_t)f[STEP_REACH],
                                        .fetching = (int64_t)f[STEP_FETCHING],
                                        .content = content_of(f)},
                               .group = (uint32_t)f[STEP_GROUP],
                               .is_unusual = f[STEP_FLAGS] & STEP_UNUSUAL};
        d->invalid |= !is_time(row->step.start) || !is_time(row->step.end) || row->step.end < row->step.start ||
                      f[STEP_GIVEN_KIND] > r->texts.items.len || f[STEP_FETCHING] >= TT_TIME_LIMIT ||
                      f[STEP_MORE] > INT32_MAX;
    }
    return true;
}

/* `out` may be NULL, to pass over them. */
static bool take_lengths(decoder *d, tt_histogram *out)
{
    tt_bytes *in = &d->sections[SECTION_LENGTHS];
    uint64_t count = tt_read_varint(in), min = tt_read_varint(in), spread = tt_read_varint(in);
    if ((d->invalid |= !count || min >= TT_TIME_LIMIT || spread >= TT_TIME_LIMIT))
        return true;
    tt_histogram h = {.count = count, .min = (int64_t)min, .max = (int64_t)(min + spread)};
    h.first = tt_bin_of(h.min);
    uint32_t len = tt_bin_of(h.max) - h.first + 1;
    if (out && spread) {
        if ((d->invalid |= (d->bins += len) > MOST_BINS))
            return true;
        if (!(h.bins = calloc(h.len = len, sizeof *h.bins)))
            return false;
        h.bins[0] = len == 1 ? count : 0;
    }
    for (uint64_t bin = 0; len > 1 && bin < len && !d->invalid; bin++) {
        uint64_t passed = tt_read_varint(in), in_bin = tt_read_varint(in);
        d->invalid = in->failed || passed >= len - bin;
        bin += passed;
        if (h.bins && !d->invalid)
            h.bins[bin] = in_bin;
    }
    if (out)
        *out = h;
    return true;
}

static bool take_cells(decoder *d, uint64_t count, uint64_t owners, unsigned parts)
{
    tt_range *r = d->range;
    if (!begin_table(d, SECTION_CELLS, count, r->texts.items.len, CELL_FIELDS) ||
        (!d->invalid && !TT_RESERVE(r->cells, count)))
        return false;
    for (uint64_t owner = 0; r->cells.len < count && !d->invalid;) {
        const uint64_t *f = take_row(d, SECTION_CELLS, r->texts.items.len, CELL_FIELDS);
        if ((d->invalid |= (owner += f[CELL_OWNER]) >= owners))
            break;
        tt_profile_row *c = &r->cells.at[r->cells.len++];
        *c = (tt_profile_row){.key = (uint32_t)f[CELL_NAME],
                              .bucket = (uint32_t)owner,
                              .calls = f[CELL_CALLS],
                              .nodes = f[CELL_NODES],
                              .self = (int64_t)f[CELL_SELF],
                              .total = (int64_t)(f[CELL_SELF] + f[CELL_INNER]),
                              .gpu = (int64_t)f[CELL_GPU],
                              .shapes = f[CELL_SHAPES],
                              .impl = f[CELL_FLAGS] & CELL_IMPL,
                              .is_op = f[CELL_FLAGS] & CELL_IS_OP};
        memcpy(&c->flops, &f[CELL_FLOPS], sizeof c->flops);
        memcpy(&c->bytes, &f[CELL_BYTES], sizeof c->bytes);
        c->flop_host = (int64_t)(f[CELL_FLOP_HOST] + (c->flops ? (uint64_t)c->total : 0));
        c->flop_gpu = (int64_t)(f[CELL_FLOP_GPU] + (c->flops ? (uint64_t)c->gpu : 0));
        d->invalid |= !(c->flops >= 0 && c->bytes >= 0) || c->self < 0 || c->total < 0 || c->gpu < 0;
        if (!(f[CELL_FLAGS] & CELL_HAS_LENGTHS) || !(parts & (TT_READ_OP_LENGTHS | TT_READ_GAP_LENGTHS)))
            continue;
        bool is_gap = tt_is_named_gap(tt_intern_get(&r->texts, c->key), c);
        if (!take_lengths(d, parts & (is_gap ? TT_READ_GAP_LENGTHS : TT_READ_OP_LENGTHS) ? &c->lengths : NULL))
            return false;
    }
    return true;
}

static bool take_figures(decoder *d, uint64_t count, uint64_t steps)
{
    tt_range *r = d->range;
    if (!begin_table(d, SECTION_FIGURES, count, 2 * r->texts.items.len, FIGURE_FIELDS) ||
        (!d->invalid && !TT_RESERVE(r->figures, count)))
        return false;
    for (uint64_t step = 0; r->figures.len < count && !d->invalid;) {
        const uint64_t *f = take_row(d, SECTION_FIGURES, 2 * r->texts.items.len, FIGURE_FIELDS);
        d->invalid |= f[FIGURE_STEP] >= steps - step;
        tt_step_figures *m = &r->figures.at[r->figures.len++];
        *m = (tt_step_figures){.step = (uint32_t)(step += f[FIGURE_STEP]),
                               .name = (uint32_t)(f[FIGURE_NAME] / 2),
                               .is_amount = f[FIGURE_NAME] % 2};
        memcpy(m->levels, f + FIGURE_LEVELS, sizeof m->levels);
    }
    return true;
}

static bool take_all(decoder *d, const tt_block_header *header, unsigned parts)
{
    tt_bytes *counts = &d->sections[SECTION_COUNTS];
    uint64_t texts = tt_read_varint(counts), groups = tt_read_varint(counts), cells = tt_read_varint(counts);
    uint64_t figures = tt_read_varint(counts), amounts = tt_read_varint(counts);
    if (amounts && parts & TT_READ_AMOUNTS && !(parts & TT_READ_FIGURES))
        return d->lacks_figures = true;
    d->range->missed = tt_read_varint(counts);
    return take_texts(d, texts) && take_groups(d, groups) &&
           (!(parts & TT_READ_STEPS) || take_steps(d, header->count)) &&
           (!(parts & TT_READ_CELLS) ||
            take_cells(d, cells, header->kind == TT_BLOCK_STEP_TOTALS ? header->count : groups, parts)) &&
           (!(parts & TT_READ_FIGURES) || take_figures(d, figures, header->count));
}

tt_status tt_range_decode(tt_unpacker *unpacker, const tt_log_file *file, const char *path, const tt_log_block *block,
                          unsigned parts, tt_range *range, tt_error *err)
{
    const tt_block_header *header = &block->header;
    *range = (tt_range){.from = header->min_time, .to = header->max_time, .kinds = header->kinds};
    decoder d;
    size_t sections;
    bool ok;
    do {
        d = (decoder){.range = range};
        sections = parts & TT_READ_FIGURES ? SECTIONS : parts & TT_READ_CELLS ? SECTION_FIGURES : SECTION_CELLS;
        TT_TRY(tt_unpack_block(unpacker, file, path, block, d.sections, sections, err));
        if (unpacker->fault)
            return TT_OK;
        ok = take_all(&d, header, parts);
        parts |= TT_READ_FIGURES;
    } while (d.lacks_figures);
    free(d.latest.at);
    for (size_t i = 0; i < sections; i++)
        d.invalid |= d.sections[i].failed;
    if (d.invalid) {
        unpacker->fault = "its totals are malformed";
        tt_range_free(range);
    }
    TT_NEED(ok, err);
    return TT_OK;
}
