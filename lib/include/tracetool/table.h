/* Every answer is a table: a stream of batches of typed columns, in Apache Arrow's memory layout. */
#ifndef TRACETOOL_TABLE_H
#define TRACETOOL_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <tracetool/note.h>
#include <tracetool/status.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tt_table tt_table; /* One thread at a time. Close it before its trace. */

typedef enum {
    TT_TYPE_INT = 0,  /* int64_t */
    TT_TYPE_UINT = 1, /* uint64_t */
    TT_TYPE_REAL = 2, /* double */
    TT_TYPE_TEXT = 3, /* UTF-8 */
    TT_TYPE_TIME = 4, /* int64_t nanoseconds since the epoch */
} tt_type;

/* How to show a column to people. No hint changes its values. */
typedef enum {
    TT_HINT_NONE = 0,
    TT_HINT_DURATION = 1,  /* Nanoseconds. */
    TT_HINT_BYTES = 2,     /* A size. */
    TT_HINT_ADDRESS = 3,   /* Reads best in hexadecimal. */
    TT_HINT_FRACTION = 4,  /* From 0 to 1. */
    TT_HINT_MILESTONE = 5, /* One of a row's several times: reads best as an offset from the first of them. */
    TT_HINT_REDUNDANT = 6, /* Repeats what other columns say. */
    TT_HINT_PERCENT = 7,   /* Reads best to a tenth. */
    TT_HINT_ROUGH = 8,     /* Reads best to three digits. */
    TT_HINT_PROSE = 9,     /* Sentences, which read best whole, on lines of their own. */
    TT_HINT_FIGURES = 10,  /* Text that lines up as numbers do. */
} tt_hint;

/* The library owns these two structs, and may append fields to them. */
typedef struct {
    const char *name;
    tt_type type;
    tt_hint hint;
} tt_column;

typedef struct {
    const uint8_t *valid;   /* Row i has a value if bit i % 8 of byte i / 8 is set. */
    const void *values;     /* An array of the column's type; for text, all the bytes. */
    const int32_t *offsets; /* Text: row i is values[offsets[i]] up to values[offsets[i + 1]]. */
} tt_array;

TT_API size_t tt_table_width(const tt_table *table);
TT_API const tt_column *tt_table_column(const tt_table *table, size_t column);
/* The index of the column with this name. If there is none, the table's width, which names no column or array. */
TT_API size_t tt_table_find_column(const tt_table *table, const char *name);

/* Moves to the next batch. `*rows` is 0 at the end. */
TT_API TT_MUST_USE tt_status tt_table_next(tt_table *table, size_t *rows, tt_error *err);
/* One column of the current batch, valid until the next call of tt_table_next. */
TT_API const tt_array *tt_table_array(const tt_table *table, size_t column);

/* What people should know about the answer, such as the steps left out or why it is empty. NULL past the last note.
 * Notes can be added until the last batch is read. */
TT_API const char *tt_table_note(const tt_table *table, size_t index);
TT_API const tt_note_info *tt_table_note_info(const tt_table *table, size_t index);
TT_API void tt_table_close(tt_table *table); /* Accepts NULL. */

/* In every options struct, `size` is its sizeof, zero means the default, and fields are only ever appended.
 * A NULL struct means all the defaults. */
typedef struct {
    size_t size;
    const char *columns; /* "A,B": these columns, in this order. */
    const char *sort;    /* "A,-B": a stable sort, descending with a minus, missing values last. */
    bool limit;          /* Keep only the first `top` rows. */
    uint64_t top;
} tt_shape_opts;

/* Replaces `*table`, from which no batch has been read, by a view of it. Close `*table` whatever the outcome. */
TT_API TT_MUST_USE tt_status tt_table_shape(tt_table **table, const tt_shape_opts *opts, tt_error *err);

typedef enum {
    TT_FORMAT_CSV = 0,
    TT_FORMAT_TSV = 1,
    TT_FORMAT_JSON = 2,
    TT_FORMAT_JSONL = 3,
    TT_FORMAT_MARKDOWN = 4,
    TT_FORMAT_TABLE = 5, /* Aligned, with units, for a terminal. */
    TT_FORMAT_HTML = 6,  /* A page with units and bars, which sorts and filters. */
    TT_FORMAT_PARQUET = 7,
} tt_format;

typedef enum {
    TT_TIME_ISO = 0, /* 2018-03-29 23:33:53.088091, in UTC. */
    TT_TIME_NS = 1,  /* Nanoseconds since the epoch. */
    TT_TIME_REL = 2, /* Nanoseconds since the trace's first event. */
} tt_time_style;

typedef struct {
    size_t size;
    tt_format format;
    tt_time_style time;
    bool no_formula_guard; /* Leave CSV and TSV cells that a spreadsheet would run as they are. */
    size_t terminal_width; /* TT_FORMAT_TABLE shortens long text to fit it. Default: text stays whole. */
    /* TT_FORMAT_TABLE has no footer, and with no rows is nothing. TT_FORMAT_HTML is one div with its own styles, and no
     * script or notes, which takes the colours of the page or notebook around it. */
    bool brief;
} tt_write_opts;

/* Reads the rest of the table and writes it to `fd`. */
TT_API TT_MUST_USE tt_status tt_table_write(tt_table *table, int fd, const tt_write_opts *opts, tt_error *err);
/* The same into a file, which appears only once it is complete. */
TT_API TT_MUST_USE tt_status tt_table_save(tt_table *table, const char *path, const tt_write_opts *opts, tt_error *err);

#ifdef __cplusplus
}
#endif
#endif
