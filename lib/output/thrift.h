/* As much of Thrift's compact protocol as Parquet's headers need. */
#ifndef TT_OUTPUT_THRIFT_H
#define TT_OUTPUT_THRIFT_H

#include "base/bytes.h"

enum {
    TT_THRIFT_TRUE = 1,
    TT_THRIFT_I32 = 5,
    TT_THRIFT_I64 = 6,
    TT_THRIFT_BINARY = 8,
    TT_THRIFT_LIST = 9,
    TT_THRIFT_STRUCT = 12,
};

/* One struct. Its fields go in rising order, at most 15 apart. */
typedef struct {
    tt_buf *out;
    unsigned field;
} tt_thrift;

static inline void tt_thrift_field(tt_thrift *s, unsigned field, unsigned type)
{
    tt_buf_byte(s->out, (field - s->field) << 4 | type);
    s->field = field;
}

static inline void tt_thrift_int(tt_thrift *s, unsigned field, unsigned type, uint64_t value)
{
    tt_thrift_field(s, field, type);
    tt_buf_varint(s->out, tt_zigzag(value));
}

static inline void tt_thrift_bytes(tt_buf *out, tt_str bytes)
{
    tt_buf_varint(out, bytes.len);
    tt_buf_str(out, bytes);
}

static inline void tt_thrift_binary(tt_thrift *s, unsigned field, tt_str bytes)
{
    tt_thrift_field(s, field, TT_THRIFT_BINARY);
    tt_thrift_bytes(s->out, bytes);
}

/* The items follow, without field headers. */
static inline void tt_thrift_list(tt_thrift *s, unsigned field, unsigned type, size_t count)
{
    tt_thrift_field(s, field, TT_THRIFT_LIST);
    tt_buf_byte(s->out, (unsigned)TT_MIN(count, 15) << 4 | type);
    if (count >= 15)
        tt_buf_varint(s->out, count);
}

static inline tt_thrift tt_thrift_struct(tt_thrift *s, unsigned field)
{
    tt_thrift_field(s, field, TT_THRIFT_STRUCT);
    return (tt_thrift){s->out, 0};
}

/* Ends so many structs. */
static inline void tt_thrift_end(tt_thrift *s, unsigned levels)
{
    while (levels--)
        tt_buf_byte(s->out, 0);
}

#endif
