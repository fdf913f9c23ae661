/* Turns the elements of a Chrome trace's event array into events. */
#ifndef TT_READ_CHROME_EVENT_H
#define TT_READ_CHROME_EVENT_H

#include "read/chrome/scan.h"
#include "read/common/namer.h"

/* What a stretch of the array held besides its events. */
typedef struct {
    uint64_t objects, with_phase;
    uint64_t tallies[TT_TALLIES];
    const char *first[TT_TALLIES];
    uint64_t at_zero[2]; /* Spans that start at 0: with no length, and with one. */
    int64_t longest_at_zero;
    int64_t earliest, latest; /* The times of the events not at 0, ends included. */
    bool has_fractions;
} tt_chrome_counts;

#define TT_CHROME_NO_COUNTS ((tt_chrome_counts){.earliest = INT64_MAX, .latest = INT64_MIN})

/* One thread's. Set the namer's source and `op_groups`, and zero the rest. */
typedef struct {
    tt_namer namer;
    tt_map *op_groups; /* Under the trace's lock: the pids that ran ops. */
    tt_gathered gathered;
    tt_chrome_counts counts;
    tt_chrome_scanner scanner;
    const char *start; /* Where the event in hand starts. */
    tt_buf last_ids;   /* The last event's pid and tid, which the next one usually shares. */
    size_t last_pid_len;
    uint32_t last_track;
    const struct tt_chrome_dialect *dialect; /* May be NULL. */
    void *dialect_state;
} tt_chrome_parser;

/* Reads events, and the commas between them, for as long as there are whole ones. Returns where it stopped: at
 * something that is no object, or at an object that `json` then has the failure for. */
const char *tt_chrome_events(tt_chrome_parser *parser, tt_json *json, const char *at);
void tt_chrome_parser_free(tt_chrome_parser *parser);
/* Counts the event in hand. */
void tt_chrome_count(tt_chrome_parser *p, tt_tally_kind kind);

/* What PyTorch's profiler means by a span's category; TT_EV_OTHER if nothing. */
uint8_t tt_chrome_span_kind(tt_str category);
/* The reverse, for the kinds that `events` tells apart only by their categories; NULL for others. */
const char *tt_chrome_category(unsigned kind);
bool tt_is_profiler_mark(tt_str name, tt_str category);

#endif
