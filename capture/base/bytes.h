/* The log's integers: little-endian words, varints and zigzag. */
#ifndef TT_BASE_BYTES_H
#define TT_BASE_BYTES_H

#include "base/vec.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "words are copied to and from the log as they are");

static inline uint32_t tt_load32(const void *at)
{
    uint32_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

static inline uint64_t tt_load64(const void *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

/* Differences are taken modulo 2^64, so no pair of values can overflow. */
static inline uint64_t tt_zigzag(uint64_t difference)
{
    return difference << 1 ^ (0 - (difference >> 63));
}

static inline uint64_t tt_unzigzag(uint64_t code)
{
    return code >> 1 ^ (0 - (code & 1));
}

static inline void tt_buf_varint(tt_buf *buf, uint64_t value)
{
    char *to = tt_buf_room(buf, 10);
    if (!to)
        return;
    for (; value >= 0x80; value >>= 7)
        *to++ = (char)(value | 0x80);
    *to++ = (char)value;
    buf->len = (size_t)(to - buf->at);
}

/* Reads past the end give 0 and set `failed`, so a run of reads needs one check. */
typedef struct {
    const uint8_t *at, *end;
    bool failed;
} tt_bytes;

static inline unsigned tt_read_byte(tt_bytes *in)
{
    if (TT_LIKELY(in->at < in->end))
        return *in->at++;
    in->failed = true;
    return 0;
}

static inline uint64_t tt_read_varint(tt_bytes *in)
{
    if (TT_LIKELY(in->at < in->end && *in->at < 0x80))
        return *in->at++;
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        unsigned byte = tt_read_byte(in);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    in->failed = true;
    return 0;
}

static inline tt_bytes tt_read_bytes(tt_bytes *in, uint64_t len)
{
    if (len > (uint64_t)(in->end - in->at)) {
        in->failed = true;
        len = 0;
    }
    in->at += len;
    return (tt_bytes){in->at - len, in->at, false};
}

#endif
