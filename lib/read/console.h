/* JSON or CSV that was saved from a job's console: after other lines, behind a launcher's prefix, or in colour. */
#ifndef TT_READ_CONSOLE_H
#define TT_READ_CONSOLE_H

#include "input/input.h"

/* Whether the text starts with a whole JSON value that is no trace, as a job's output may with its settings. */
bool tt_starts_with_other_json(tt_str head);

/* If the text has a document in it that is wrapped so, puts layers over `*input` that give just that. */
tt_status tt_unwrap_console(tt_input **input, tt_error *err);

#endif
