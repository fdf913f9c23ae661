/* Users' text inside HTML or SVG. */
#ifndef TT_OUTPUT_MARKUP_H
#define TT_OUTPUT_MARKUP_H

#include "base/vec.h"

/* Appends text that stays text, in an element or in a quoted attribute. A control character becomes its picture, and
 * what XML forbids or what would reorder the text around it becomes U+FFFD. */
void tt_markup_text(tt_buf *buf, tt_str text);
/* As tt_markup_text, in at most `most` characters, with an ellipsis for its middle. */
void tt_markup_short(tt_buf *buf, tt_str text, size_t most);

static inline void tt_markup(tt_buf *buf, const char *markup)
{
    tt_buf_str(buf, tt_cstr(markup));
}

#endif
