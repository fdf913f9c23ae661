/* Text as a JSON string. */
#ifndef TT_BASE_JSON_TEXT_H
#define TT_BASE_JSON_TEXT_H

#include "base/vec.h"

enum { TT_JSON_ROOM_PER_BYTE = sizeof "\\u0000" - 1 };

/* Needs that much room for each byte, and two more. Returns the end. */
char *tt_format_json_string(char *to, tt_str text);
void tt_json_quote(tt_buf *out, tt_str text);

#endif
