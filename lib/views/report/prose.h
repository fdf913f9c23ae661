/* Sentences for a terminal, wrapped at spaces, with nothing in them that it would act on. */
#ifndef TT_REPORT_PROSE_H
#define TT_REPORT_PROSE_H

#include "base/vec.h"

/* Appends whole lines, no wider than `width` unless that is 0. The first begins with `lead`, and the rest with as many
 * spaces. */
void tt_add_wrapped(tt_buf *out, size_t width, const char *lead, tt_str text);
/* The same, with a capital letter at its start and a full stop at its end. */
void tt_add_sentence(tt_buf *out, size_t width, const char *text);

#endif
