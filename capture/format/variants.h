/* The sections of an events block that give some of its events attributes of their own. */
#ifndef TT_FORMAT_VARIANTS_H
#define TT_FORMAT_VARIANTS_H

#include "base/intern.h"
#include "format/encode.h"

enum { TT_VARIANT_USES = TT_COLUMNS, TT_VARIANT_LIST, TT_VARIANT_TEXTS, TT_VARYING_SECTIONS };

/* What a site has for the value of an attribute that varies. */
#define TT_VARYING_VALUE "null"

static inline bool tt_block_varies(const tt_block_header *header)
{
    return header->kind == TT_BLOCK_EVENTS && header->flags & TT_EVENTS_VARY;
}

/* After tt_encode_events, with the same events. Appends the sections if any event has a variant among `texts`, and
 * updates the header's flags and raw size. False when memory runs out. */
bool tt_encode_variants(const tt_encoder *encoder, const tt_event *events, const tt_interner *texts,
                        const tt_compressor *compressor, tt_buf *payload, tt_block_header *header);

#endif
