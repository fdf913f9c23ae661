#include <isa-l/crc.h>

#include "retention/totals/layout.h"

static void put_steps(tt_delta_writer *e, const tt_range *r, tt_block_header *header)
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
                           c->last_pass << STEP_LAST_PASS | (uint64_t)s->overhang << STEP_OVERHANG,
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
        tt_delta_put(e, SECTION_STEPS, fields, STEP_FIELDS);
        header->min_step = TT_MIN(header->min_step, s->number);
        header->max_step = TT_MAX(header->max_step, tt_last_number(s));
    }
}

static void put_figures(tt_delta_writer *e, const tt_range *r)
{
    uint32_t step = 0;
    e->latest.len = 0;
    for (const tt_step_figures *m = r->figures.at; m < TT_END(r->figures); step = m++->step) {
        uint64_t fields[FIGURE_FIELDS] = {2 * (uint64_t)m->name + m->is_amount, (uint64_t)m->step - step};
        memcpy(fields + FIGURE_LEVELS, m->levels, sizeof m->levels);
        tt_delta_put(e, SECTION_FIGURES, fields, FIGURE_FIELDS);
    }
}

static tt_section_kind section_kind_of(size_t section)
{
    bool is_measured = section == SECTION_CELLS + TT_CELL_TIME_SECTION || section == SECTION_STEPS + STEP_LENGTH;
    if (section == SECTION_TEXTS)
        return TT_SECTION_TEXT;
    return is_measured ? TT_SECTION_SKEWED : TT_SECTION_REPEATS;
}

bool tt_range_encode(const tt_range *r, const tt_compressor *compressor, tt_block_header *header, tt_buf *payload)
{
    tt_buf sections[SECTIONS] = {0};
    tt_delta_writer e = {.sections = sections};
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
        tt_delta_put(&e, SECTION_GROUPS, (const uint64_t[]){g->role, g->track, (uint64_t)g->mark, g->signature},
                     GROUP_FIELDS);
    put_steps(&e, r, header);
    tt_put_cells(&e, SECTION_CELLS, r->cells.at, r->cells.len);
    put_figures(&e, r);
    uint64_t raw_size = 0;
    for (size_t i = 0; i < SECTIONS; i++) {
        tt_section_add(payload, compressor, section_kind_of(i), tt_buf_view(&e.sections[i]));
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
