/* Going through all of a sorter's records. */
#ifndef TT_UTIL_SORTER_RECORDS_H
#define TT_UTIL_SORTER_RECORDS_H

#include "util/sorter.h"

typedef tt_status tt_record_visit(void *context, const tt_record *record, tt_error *err);

/* In order, until a visit fails. */
static inline tt_status tt_each_record(tt_sorter *sorter, tt_record_visit *visit, void *context, tt_error *err)
{
    tt_cursor *cursor;
    TT_TRY(tt_sorter_read(sorter, &cursor, err));
    const tt_record *record;
    tt_status status = TT_OK;
    while (status == TT_OK && (status = tt_cursor_next(cursor, &record, err)) == TT_OK && record)
        status = visit(context, record, err);
    tt_cursor_close(cursor);
    return status;
}

#endif
