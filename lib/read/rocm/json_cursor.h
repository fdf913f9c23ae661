/* Walks one JSON value of any length. Only the item or member in hand is in memory.
 *
 * The first failure is kept, and so is an early end of the input; every walk then ends at once. */
#ifndef TT_READ_ROCM_JSON_CURSOR_H
#define TT_READ_ROCM_JSON_CURSOR_H

#include "input/input.h"
#include "util/json.h"

/* Set `input` and `err`, and zero the rest. */
typedef struct {
    tt_input *input;
    tt_error *err;
    tt_status status;
    bool is_cut, has_ended;
    bool is_first; /* Of the container that was just entered. */
    tt_buf text;
    size_t at;
    uint64_t text_offset;
    tt_buf key; /* Of the last member, still escaped. */
} tt_json_cursor;

/* Goes into the next value if it starts with `opener`, and otherwise passes it. */
bool tt_json_enter(tt_json_cursor *cursor, char opener);
/* These go to the container's next value, which the caller then takes, or else out of the container. */
bool tt_json_next_item(tt_json_cursor *cursor);
bool tt_json_next_member(tt_json_cursor *cursor);
/* The next value, whole and padded, until the next call. Empty if there is none. */
tt_str tt_json_take(tt_json_cursor *cursor);
/* As tt_json_take, and sets `members` to those of the value if it is an object. */
tt_str tt_json_take_object(tt_json_cursor *cursor, tt_json_members *members);
void tt_json_skip(tt_json_cursor *cursor);
/* Fails if more than spaces follow. */
void tt_json_expect_end(tt_json_cursor *cursor);

void tt_json_cursor_fail(tt_json_cursor *cursor, uint64_t offset, const char *cause);
void tt_json_cursor_free(tt_json_cursor *cursor);

static inline uint64_t tt_json_offset(const tt_json_cursor *cursor)
{
    return cursor->text_offset + cursor->at;
}

#endif
