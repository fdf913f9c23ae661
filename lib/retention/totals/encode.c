#include <isa-l/crc.h>

#include "retention/totals/layout.h"

typedef struct {
    tt_buf sections[SECTIONS];
    tt_latest_rows latest;
    bool failed;
} encoder;

static void put_row(encoder *e, size_t section, const uint64_t *fields, size_t count)
{
    if ((e->failed |= !TT_EXTEND(e->latest, (fields[0] + 1) * count)))
        return;
    uint64_t *latest = e->latest.at + fields[0] * count;
    tt_buf_varint(&e->sections[section], fields[0]);
    for (size_t i = 1; i < count; i++) {
        tt_buf_varint(&e->sections[section + i], tt_zigzag(fields[i] - latest[i]));
        latest[i] = fields[i];
    }
}

static void put_steps(encoder *e, const tt_range *r, tt_block_header *header)
{
    tt_step before = {.end = r->from};
    e->latest.len = 0;
    for (const tt_range_step *row = r->steps.at; row < TT_END(r->steps); before = row++->step) {
        const tt_step *s = &row->step;
        const tt_step_content *c = &s->content;
        const uint64_t fields[STEP_FIELDS] = {
            [STEP_GROUP] = row->group,
            [STEP_NUMBER] = (uint64_t)s->number - (uint64_t)before.number,
            [STEP_PAUSE] = (uint64_t)s->start - (uint64_t)before.end,
            [STEP_LENGTH] = (uint64_t)s->end - (uint64_t)s->start,
            [STEP_FLAGS] = (s->started ? STEP_STARTED : 0) | (s->ended ? STEP_ENDED : 0) |
                           (row->is_unusual ? STEP_UNUSUAL : 0) | (c->begins_detaching ? STEP_BEGINS_DETACHING : 0) |
                           (c->ends_detaching ? STEP_ENDS_DETACHING : 0) | c->first_pass << STEP_FIRST_PASS |
                           c->last_pass << STEP_LAST_PASS,
            [STEP_OPS] = s->ops,
            [STEP_KERNELS] = s->kernels,
            [STEP_DEVICE_EVENTS] = s->device_events,
            [STEP_MORE] = s->more,
            [STEP_REACH] = s->reach,
            [STEP_FETCHING] = (uint64_t)s->fetching,
            [STEP_GIVEN_KIND] = c->given_kind,
            [STEP_TYPES] = c->types[0],
            [STEP_TYPES + 1] = c->types[1],
            [STEP_BACKWARD] = c->backward_passes,
            [STEP_ATTENDS_ONE] = c->attends_one,
            [STEP_ATTENDS_MANY] = c->attends_many,
            [STEP_DETACHES] = c->detaches,
        };
        put_row(e, SECTION_STEPS, fields, STEP_FIELDS);
        header->min_step = TT_MIN(header->min_step, s->number);
        header->max_step = TT_MAX(header->max_step, tt_last_number(s));
    }
}

static void put_lengths(tt_buf *out, const tt_histogram *h)
{
    tt_buf_varint(out, h->count);
    tt_buf_varint(out, (uint64_t)h->min);
    tt_buf_varint(out, (uint64_t)(h->max - h->min));
    uint32_t first = tt_bin_of(h->min), last = tt_bin_of(h->max);
    for (uint32_t bin = first, after = first; first < last && bin <= last; bin++) {
        if (!h->bins[bin - h->first])
            continue;
        tt_buf_varint(out, bin - after);
        tt_buf_varint(out, h->bins[bin - h->first]);
        after = bin + 1;
    }
}

static void put_cells(encoder *e, const tt_range *r)
{
    uint32_t owner = 0;
    e->latest.len = 0;
    for (const tt_profile_row *c = r->cells.at; c < TT_END(r->cells); owner = c++->bucket) {
        const uint64_t fields[CELL_FIELDS] = {
            [CELL_NAME] = c->key,
            [CELL_OWNER] = (uint64_t)c->bucket - owner,
            [CELL_FLAGS] = c->impl | (c->is_op ? CELL_IS_OP : 0) | (c->lengths.count ? CELL_HAS_LENGTHS : 0),
            [CELL_CALLS] = c->calls,
            [CELL_SELF] = (uint64_t)c->self,
            [CELL_INNER] = (uint64_t)c->total - (uint64_t)c->self,
            [CELL_GPU] = (uint64_t)c->gpu,
            [CELL_FLOPS] = tt_load64(&c->flops),
            [CELL_BYTES] = tt_load64(&c->bytes),
            [CELL_FLOP_HOST] = (uint64_t)c->flop_host - (c->flops ? (uint64_t)c->total : 0),
            [CELL_FLOP_GPU] = (uint64_t)c->flop_gpu - (c->flops ? (uint64_t)c->gpu : 0),
            [CELL_NODES] = c->nodes,
            [CELL_SHAPES] = c->shapes,
        };
        put_row(e, SECTION_CELLS, fields, CELL_FIELDS);
        if (c->lengths.count)
            put_lengths(&e->sections[SECTION_LENGTHS], &c->lengths);
    }
}

static void put_figures(encoder *e, const tt_range *r)
{
    uint32_t step = 0;
    e->latest.len = 0;
    for (const tt_step_figures *m = r->figures.at; m < TT_END(r->figures); step = m++->step) {
        uint64_t fields[FIGURE_FIELDS] = {2 * (uint64_t)m->name + m->is_amount, (uint64_t)m->step - step};
        memcpy(fields + FIGURE_LEVELS, m->levels, sizeof m->levels);
        put_row(e, SECTION_FIGURES, fields, FIGURE_FIELDS);
    }
}

static tt_texture texture_of(size_t section)
{
    bool is_measured = section == SECTION_CELLS + CELL_SELF || section == SECTION_STEPS + STEP_LENGTH;
    return section == SECTION_TEXTS ? TT_TEXTURE_TEXT : is_measured ? TT_TEXTURE_SKEWED : TT_TEXTURE_REPEATS;
}

bool tt_range_encode(const tt_range *r, const tt_compressor *compressor, tt_block_header *header, tt_buf *payload)
{
    encoder e = {0};
    *header = (tt_block_header){.codec = compressor->codec,
                                .count = (uint32_t)r->steps.len,
                                .min_time = r->from,
                                .max_time = r->to,
                                .min_step = INT64_MAX,
                                .max_step = INT64_MIN,
                                .kinds = r->kinds};
    uint64_t amounts = 0;
    for (size_t i = 0; i < r->figures.len; i++)
        amounts += r->figures.at[i].is_amount;
    const uint64_t counts[] = {r->texts.items.len, r->groups.len, r->cells.len, r->figures.len, amounts, r->missed};
    for (size_t i = 0; i < TT_COUNT(counts); i++)
        tt_buf_varint(&e.sections[SECTION_COUNTS], counts[i]);
    for (uint32_t i = 0; i < r->texts.items.len; i++) {
        tt_buf_varint(&e.sections[SECTION_TEXTS], tt_intern_get(&r->texts, i).len);
        tt_buf_str(&e.sections[SECTION_TEXTS], tt_intern_get(&r->texts, i));
    }
    for (const tt_group *g = r->groups.at; g < TT_END(r->groups); g++)
        put_row(&e, SECTION_GROUPS, (const uint64_t[]){g->role, g->track, (uint64_t)g->mark, g->likeness},
                GROUP_FIELDS);
    put_steps(&e, r, header);
    put_cells(&e, r);
    put_figures(&e, r);
    uint64_t raw_size = 0;
    for (size_t i = 0; i < SECTIONS; i++) {
        tt_section_add(payload, compressor, texture_of(i), tt_buf_view(&e.sections[i]));
        raw_size += e.sections[i].len;
        e.failed |= e.sections[i].failed;
        free(e.sections[i].at);
    }
    free(e.latest.at);
    header->raw_size = (uint32_t)TT_MIN(raw_size, UINT32_MAX);
    header->size = (uint32_t)payload->len;
    header->checksum = crc32_gzip_refl(0, (const uint8_t *)payload->at, payload->len);
    return !e.failed && !payload->failed;
}
