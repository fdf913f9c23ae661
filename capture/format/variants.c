#include "format/variants.h"

#include "base/bytes.h"

typedef struct {
    tt_buf uses, list, texts;
    tt_map by_site_and_text;
    uint32_t *text_numbers; /* By the caller's id, plus one. */
    uint32_t text_count;
} coder;

/* TT_NONE when memory runs out. */
static uint32_t number_of(coder *c, const tt_event *event, const tt_interner *texts)
{
    uint32_t number = tt_map_get(&c->by_site_and_text, event->site, event->variant);
    if (number != TT_NONE)
        return number;
    uint32_t *text = &c->text_numbers[event->variant - 1];
    tt_buf_varint(&c->list, event->site);
    tt_buf_varint(&c->list, *text ? c->text_count + 1 - *text : 0);
    if (!*text) {
        tt_str values = tt_intern_get(texts, event->variant - 1);
        tt_buf_varint(&c->texts, values.len);
        tt_buf_str(&c->texts, values);
        *text = ++c->text_count;
    }
    number = (uint32_t)c->by_site_and_text.len;
    return tt_map_put(&c->by_site_and_text, event->site, event->variant, number) ? number : TT_NONE;
}

bool tt_encode_variants(const tt_encoder *encoder, const tt_event *events, const tt_interner *texts,
                        const tt_compressor *compressor, tt_buf *payload, tt_block_header *header)
{
    coder c = {.text_numbers = calloc(texts->items.len + 1, sizeof *c.text_numbers)};
    bool ok = c.text_numbers;
    uint32_t last = 0;
    for (size_t i = 0; ok && i < header->count; i++) {
        const tt_event *event = &events[encoder->placed.at[i].index];
        if (!event->variant || event->kind == TT_EV_END) {
            tt_buf_byte(&c.uses, 0);
            continue;
        }
        uint32_t number = number_of(&c, event, texts);
        ok = number != TT_NONE;
        tt_buf_varint(&c.uses, 1 + tt_zigzag((uint64_t)number - last));
        last = number;
    }
    tt_buf *sections[] = {&c.uses, &c.list, &c.texts};
    for (size_t i = 0; i < TT_COUNT(sections); i++) {
        ok &= !sections[i]->failed;
        if (ok && c.text_count) {
            tt_section_add(payload, compressor, TT_SECTION_REPEATS, tt_buf_view(sections[i]));
            header->raw_size += (uint32_t)sections[i]->len;
            header->flags |= TT_EVENTS_VARY;
        }
        free(sections[i]->at);
    }
    tt_map_free(&c.by_site_and_text);
    free(c.text_numbers);
    return ok && !payload->failed;
}
