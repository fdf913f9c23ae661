/* A table as a stream of Apache Arrow's C interface, which pyarrow, Polars, DuckDB and others take. */
#ifndef TRACETOOL_ARROW_H
#define TRACETOOL_ARROW_H

#include <tracetool/table.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Arrow's specification has every producer declare these, under these guards. */
#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE

#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4

struct ArrowSchema {
    const char *format, *name, *metadata;
    int64_t flags, n_children;
    struct ArrowSchema **children, *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length, null_count, offset, n_buffers, n_children;
    const void **buffers;
    struct ArrowArray **children, *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};
#endif

#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE

struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *out);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *out);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};
#endif

/* The stream reads the rest of the table, so release it before the table is closed. Its schemas and arrays own their
 * memory and can outlive both. Times are timestamps in UTC for TT_TIME_ISO, and otherwise integers. */
TT_API TT_MUST_USE tt_status tt_table_stream(tt_table *table, tt_time_style time, struct ArrowArrayStream *out,
                                             tt_error *err);

#ifdef __cplusplus
}
#endif
#endif
