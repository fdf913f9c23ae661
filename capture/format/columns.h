/* The columns of an events block, and the predictions that the encoder and the decoder must make alike.
 *
 * A training loop repeats itself, so most events are coded as copies of an earlier event in the block, their `model`.
 * The model gives an event's kind and site outright, and predicts its values and the time since the event before. */
#ifndef TT_FORMAT_COLUMNS_H
#define TT_FORMAT_COLUMNS_H

#include "base/bytes.h"
#include "format/event.h"

enum {
    TT_COL_LAYOUT, /* The clock, the time unit and the run of events of each track. */
    TT_COL_COPIES,
    TT_COL_DISTANCES,
    TT_COL_FORMS,
    TT_COL_SITES,
    TT_COL_GAP_CLASSES,
    TT_COL_GAP_BITS,
    TT_COL_SLIPS,
    TT_COL_LONG_SLIPS,
    TT_COL_STEPS,
    TT_COL_TIES,
    TT_COL_SPANS,
    TT_COL_MODES,
    TT_COL_LINKS,
    TT_COL_VALUES, /* One for each value. */
    TT_COLUMNS = TT_COL_VALUES + TT_VALUES,
};

/* A form's flags are the `has` bits and this: the span's other edge is not in this run, so its id is written out. */
enum { TT_FORM_FAR = 1 << 5, TT_FORM_FLAGS = (1 << 6) - 1 };

/* An end's span lies less than this far down its track's stack; a deeper one is written with its id. */
enum { TT_PAIRING_DEPTH = 64 };

/* How one value is found. */
enum {
    TT_MODE_STRIDE,     /* The last value plus the stride that the model took. */
    TT_MODE_SAME,       /* The model's value. */
    TT_MODE_LINKED,     /* The value of the event that lies as far back as the link says. */
    TT_MODE_NEW_LINK,   /* As TT_MODE_LINKED, after reading a new link. */
    TT_MODE_DIFFERENCE, /* The last value plus a difference that is written out. */
    TT_MODE_LAST,       /* The last value. */
    TT_MODE_PLUS,       /* The last value plus the event's previous value: a running total. */
    TT_MODE_MINUS,      /* The last value less the event's previous value. */
    TT_MODE_BITS = 3,
};

/* What an event tells of gaps to those that are modelled on it. */
typedef struct {
    uint16_t gap_class; /* An estimate of the class of the gap before it, times 16. */
    bool seen;
} tt_gap_estimate;

/* Allocations and frees continue each other's values. */
static inline unsigned tt_value_family(unsigned kind)
{
    return kind == TT_EV_FREE ? TT_EV_ALLOC : kind;
}

/* A run may count its gaps in a grain, a fixed-point number of units. A slip is what is left over: two bits of zigzag,
 * of which the highest value means that it is written out. */
enum { TT_GRAIN_BITS = 16, TT_LONG_SLIP = 3 };

static inline uint64_t tt_grains_to_units(uint64_t grains, uint64_t grain)
{
    return (grains * grain + (1 << (TT_GRAIN_BITS - 1))) >> TT_GRAIN_BITS;
}

/* A gap is its class, of which there are four to a doubling, and its remaining low bits, which are noise. */
static inline unsigned tt_gap_class(uint64_t gap)
{
    if (gap < 8)
        return (unsigned)gap;
    unsigned bits = 61 - (unsigned)__builtin_clzll(gap);
    return bits * 4 + (unsigned)(gap >> bits);
}

enum { TT_GAP_CLASSES = 252 };

static inline unsigned tt_gap_bits(unsigned gap_class)
{
    return gap_class < 8 ? 0 : gap_class / 4 - 1;
}

static inline uint64_t tt_gap_floor(unsigned gap_class)
{
    return gap_class < 8 ? gap_class : (uint64_t)(4 + gap_class % 4) << tt_gap_bits(gap_class);
}

static inline unsigned tt_expected_class(tt_gap_estimate estimate)
{
    return (estimate.gap_class + 8u) / 16;
}

/* The estimate is the first gap's class, and then moves half way to each new one. */
static inline tt_gap_estimate tt_update_gap_estimate(tt_gap_estimate estimate, unsigned gap_class)
{
    estimate.gap_class = (uint16_t)(estimate.seen ? (estimate.gap_class + gap_class * 16) / 2 : gap_class * 16);
    estimate.seen = true;
    return estimate;
}

#endif
