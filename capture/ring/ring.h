/* One thread's events on their way to the drainer: a queue of 64-bit words, with one producer and one consumer.
 * It holds no pointers, so it means the same at any address and in any process.
 *
 * An event is its tag, its tick, its span id if it begins or ends a span, its step if it has one, and then the values
 * that it has. One with TT_V_CHUNKS is followed by that many chunks: address, size, and a tag that has the allocator as
 * its site and `in_use` as its phase. One with TT_RING_HAS_VARIANT is followed by a length in bytes, and that text. A
 * context is a tag with the session as its site and the lane as its phase, then the thread's id and label; it holds for
 * the events after it. */
#ifndef TT_RING_RING_H
#define TT_RING_RING_H

#include <stdalign.h>

#include "format/event.h"
#include "ring/wakeup.h"

enum {
    /* Kinds that only rings have. The numbers are those that a later format is least likely to want. */
    TT_RING_CONTEXT = 0,
    TT_RING_PAST = 30,   /* A span that is over, with its kind as its phase; START, END, CORRELATION, THREAD. */
    TT_RING_PAUSE = 29,  /* The program's pause begins, if its phase is 1, or ends. */
    TT_RING_GATE = 28,   /* Unwanted steps begin, if its phase is 1, or end. */
    TT_RING_CANCEL = 27, /* Takes back a step that turned out to be none. */
    TT_RING_LASTING_MARK = 26,
    TT_RING_RENUMBER = 25, /* From its step on, steps are numbered from its value, with its phase as the stride. */

    TT_PAST_START = 0,
    TT_PAST_END = 1,
    TT_PAST_CORRELATION = 2,
    TT_RING_THREAD = 3, /* Also in a sample: the thread that it is about. */

    TT_RING_HAS_VARIANT = 2 * TT_HAS_STEP, /* Among an event's `has`. */

    TT_CONTEXT_WORDS = 2,
    TT_CHUNK_WORDS = 3,
    TT_MIN_RING_WORDS = (2 << 10) / 8, /* With the header, one page. */
    TT_MAX_RING_WORDS = (1 << 30) / 8,
};

/* Positions count words and never wrap. Each side writes to cache lines of its own. */
typedef struct {
    alignas(128) _Atomic uint64_t head; /* Always between whole events, their maps included. */
    _Atomic uint64_t lost;              /* Events dropped, in all. */
    alignas(128) _Atomic uint64_t tail;
    tt_wakeup room;    /* Signalled when the tail moves, or the ring closes. */
    atomic_bool open;  /* Someone will make room. Not so in a wiped copy, as a bare clone leaves its child. */
    uint64_t capacity; /* A power of two. */
    alignas(128) uint64_t words[];
} tt_ring;

/* Who is writing to a ring. The session and the label are string ids. */
typedef struct {
    uint32_t session, tid, label;
    uint16_t lane; /* Unless 0, the thread shares this row of the log with others, one after another. */
} tt_ring_context;

typedef struct {
    uint32_t site;
    uint16_t phase;
    uint8_t kind, has;
} tt_ring_tag;

static inline uint64_t tt_ring_pack(unsigned kind, unsigned has, uint32_t site, uint16_t phase)
{
    return site | (uint64_t)phase << 32 | (uint64_t)kind << 48 | (uint64_t)has << 56;
}

static inline tt_ring_tag tt_ring_unpack(uint64_t word)
{
    return (tt_ring_tag){(uint32_t)word, (uint16_t)(word >> 32), (uint8_t)(word >> 48), (uint8_t)(word >> 56)};
}

#endif
