/* A CSV file of events as rows of known columns, wherever its header stands and whatever parts its cells. */
#ifndef TT_READ_CSV_ROWS_H
#define TT_READ_CSV_ROWS_H

#include "core/trace.h"
#include "input/input.h"

enum {
    TT_CSV_TIMESTAMP,
    TT_CSV_EVENT,
    TT_CSV_SESS,
    TT_CSV_STEP,
    TT_CSV_THREAD,
    TT_CSV_OP,
    TT_CSV_KERNEL,
    TT_CSV_NAME,
    TT_CSV_DURATION,
    TT_CSV_DEVICE,
    TT_CSV_ADDRESS,
    TT_CSV_SIZE,
    TT_CSV_VALUE,
    TT_CSV_CATEGORY,
    TT_CSV_THREAD_NAME,
    TT_CSV_ARGS,
    TT_CSV_COLUMNS
};

enum { TT_CSV_NO_UNIT = -1 };

/* Set `source`, `take` and `context`, and zero the rest. */
typedef struct tt_csv_rows {
    tt_source *source;
    tt_status (*take)(void *context, tt_error *err);
    void *context;
    /* From the header: */
    char separator;
    bool has[TT_CSV_COLUMNS];
    int time_places; /* The digits from a timestamp's unit down to nanoseconds, or TT_CSV_NO_UNIT. */
    /* The row in hand. A cell that it lacks is empty. Each has a NUL after it, and then room for the JSON scanner. */
    uint64_t line;
    tt_str cells[TT_CSV_COLUMNS];
} tt_csv_rows;

/* Calls `take` for each row after the header, but for blank ones and repeats of the header. */
tt_status tt_csv_read_rows(tt_csv_rows *rows, tt_input *input, tt_error *err);
/* An error that says where the cell is, what it holds, and then `fault`. */
void tt_csv_word_error(const tt_csv_rows *rows, unsigned column, const char *fault, tt_error *err);
#define tt_csv_fail(rows, column, fault, err) (tt_csv_word_error(rows, column, fault, err), TT_BAD_INPUT)

#endif
