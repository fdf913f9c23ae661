/* The parts of the HTML format that a page of many tables uses too. */
#ifndef TT_OUTPUT_HTML_H
#define TT_OUTPUT_HTML_H

#include "core/rows.h"
#include "output/markup.h"

/* Opens a document that may load nothing, up to the start of its body. `styles` ends with NULL. */
void tt_html_begin(tt_buf *buf, tt_str title, const char *const *styles);
/* `script` may be NULL. */
void tt_html_end(tt_buf *buf, const char *script);
/* Appends the rest of the table, in about `most_bytes` at most. `*is_cut` says whether that left rows out.
 * The watcher sees those too. */
tt_status tt_html_table(tt_buf *buf, tt_table *table, size_t most_bytes, tt_row_watcher watcher, bool *is_cut,
                        tt_error *err);
void tt_html_note(tt_buf *buf, const char *note);

#endif
