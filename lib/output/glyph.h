/* Text as a terminal shows it: measured in columns, and with nothing in it that the terminal would act on. */
#ifndef TT_OUTPUT_GLYPH_H
#define TT_OUTPUT_GLYPH_H

#include "base/vec.h"

size_t tt_shown_width(tt_str text);
/* Appends text that is `width` wide. If that is more than `limit`, its middle gives way and it is exactly `limit` wide.
 */
void tt_show(tt_buf *buf, tt_str text, size_t width, size_t limit);

#endif
