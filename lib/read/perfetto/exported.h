/* What `export` adds to a Perfetto trace so that it reads back as its source. It is all in one field of the packets,
 * which viewers pass over. The times of all that is shown, and which end goes with which beginning, are only in the
 * fields that viewers read. */
#ifndef TT_READ_PERFETTO_EXPORTED_H
#define TT_READ_PERFETTO_EXPORTED_H

/* The first packet: TT_OWN_FIELD with the text "tracetool", and sequence 1. */
#define TT_PERFETTO_EXPORT_START "\n\x0f\xa2\xc7\x0e\x09tracetoolP\x01"

enum {
    TT_OWN_FIELD = 29812, /* Of TracePacket; "tt" in ASCII. */

    /* Its fields. Definitions come before their use. */
    TT_OWN_SOURCE = 16, /* ID, ORIGIN, FLAGS, and a PAIR for each fact. */
    TT_OWN_TRACK = 17,  /* ID, SOURCE_ID, and four of TEXT: session, thread, label, group. */
    TT_OWN_SITE = 18,   /* ID, four of TEXT: name, type, category, device; and a PAIR for each attribute. */
    TT_OWN_PHASE = 19,  /* ID, FLAGS, and two of TEXT: name, interval. */
    /* The packet's event. Without a kind it is an allocator's level, or a slice that only shows an op's phases. */
    TT_OWN_KIND = 1,
    TT_OWN_SITE_ID = 2,
    TT_OWN_TRACK_ID = 3,
    TT_OWN_STEP = 4,
    TT_OWN_UNFINISHED = 5,
    TT_OWN_LENGTH = 6, /* Of a slice that is not shown. */
    TT_OWN_PHASE_ID = 7,
    TT_OWN_VALUE = 8, /* And the next three. */

    /* The fields of definitions. */
    TT_OWN_ID = 1,
    TT_OWN_TEXT = 2,
    TT_OWN_PAIR = 3, /* Two of TEXT. */
    TT_OWN_SOURCE_ID = 4,
    TT_OWN_ORIGIN = TT_OWN_TEXT,
    TT_OWN_FLAGS = 5,
};

enum { TT_OWN_NANOSECONDS = 1, TT_OWN_SALUS_STEPS = 2, TT_OWN_WITHOUT_SESS = 4, TT_OWN_IS_PROCESS = 8 };

#endif
