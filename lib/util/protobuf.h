/* The fields of a protobuf message, one at a time. It copies nothing and knows no schema. */
#ifndef TT_UTIL_PROTOBUF_H
#define TT_UTIL_PROTOBUF_H

#include "base/bytes.h"

enum { TT_WIRE_VARINT = 0, TT_WIRE_FIXED64 = 1, TT_WIRE_BYTES = 2, TT_WIRE_FIXED32 = 5 };
/* Bytes in the longest tag and value, or tag and length. */
enum { TT_PROTO_LONGEST_HEAD = 20 };

/* A field's number and wire type as one constant. A `switch` on it passes over a field of the wrong type. */
#define TT_PROTO_TAG(number, wire) ((number) << 3 | (wire))

typedef struct {
    uint32_t tag;
    uint64_t value; /* The number, the bits of a real, or the length of `bytes`. */
    tt_str bytes;   /* A string, a message or packed numbers. */
} tt_proto_field;

typedef struct {
    const char *at, *end; /* After a failure, `at` is the start of the field at fault. */
    const char *cause;    /* NULL until then. */
} tt_proto;

static inline tt_proto tt_proto_of(tt_str message)
{
    return (tt_proto){message.at, message.at + message.len, NULL};
}

static inline bool tt_proto_fail(tt_proto *in, const char *cause)
{
    in->cause = cause;
    return false;
}

/* Reads a field but for its `bytes`, which need not be in memory. False at the end, or with `cause` set. */
static inline bool tt_proto_head(tt_proto *in, tt_proto_field *field)
{
    if (in->at == in->end)
        return false;
    tt_bytes bytes = {(const uint8_t *)in->at, (const uint8_t *)in->end, false};
    uint64_t tag = tt_read_varint(&bytes);
    unsigned wire = tag & 7;
    *field = (tt_proto_field){.tag = (uint32_t)tag};
    if (TT_UNLIKELY(!bytes.failed && (tag < 8 || tag > UINT32_MAX)))
        return tt_proto_fail(in, "a field has an impossible number");
    if (TT_LIKELY(wire == TT_WIRE_VARINT || wire == TT_WIRE_BYTES)) {
        field->value = tt_read_varint(&bytes);
    } else if (wire == TT_WIRE_FIXED64 || wire == TT_WIRE_FIXED32) {
        for (unsigned shift = 0; shift < (wire == TT_WIRE_FIXED64 ? 64u : 32u); shift += 8)
            field->value |= (uint64_t)tt_read_byte(&bytes) << shift;
    } else {
        return tt_proto_fail(in, "a field has an unknown wire type");
    }
    if (TT_UNLIKELY(bytes.failed))
        return tt_proto_fail(in, "a number is cut off or too long");
    in->at = (const char *)bytes.at;
    return true;
}

/* False at the end, or with `cause` set. */
static inline bool tt_proto_next(tt_proto *in, tt_proto_field *field)
{
    const char *start = in->at;
    if (!tt_proto_head(in, field))
        return false;
    if ((field->tag & 7) != TT_WIRE_BYTES)
        return true;
    if (TT_UNLIKELY(field->value > (uint64_t)(in->end - in->at))) {
        in->at = start;
        return tt_proto_fail(in, "a field is longer than the message that holds it");
    }
    field->bytes = (tt_str){in->at, (size_t)field->value};
    in->at += field->value;
    return true;
}

#endif
