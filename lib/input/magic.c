#include "input/magic.h"

#include "format/block.h"

bool tt_is_log(tt_str head)
{
    tt_block_header first; /* A log is still one with its magic damaged. */
    return tt_starts_like(head, (tt_str){TT_LOG_MAGIC, TT_LOG_MAGIC_SIZE}) ||
           (head.len >= TT_LOG_HEADER_SIZE + TT_BLOCK_HEADER_SIZE &&
            tt_block_header_unpack((const uint8_t *)head.at + TT_LOG_HEADER_SIZE, &first));
}

bool tt_is_sqlite(tt_str head)
{
    return tt_str_starts(head, TT_STR("SQLite format 3\0"));
}

bool tt_is_pickle(tt_str head)
{
    return head.len >= 2 && head.at[0] == '\x80' && head.at[1] >= 2 && head.at[1] <= 5;
}
