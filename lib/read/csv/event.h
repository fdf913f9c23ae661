/* What a row of an event CSV means: the reverse of the `events` table. */
#ifndef TT_READ_CSV_EVENT_H
#define TT_READ_CSV_EVENT_H

#include "read/common/builder.h"
#include "read/csv/parse.h"
#include "read/csv/rows.h"

enum { TT_CSV_MOST_PHASES = 1024 };

/* A row on its way to being put in order. Until then `track` counts in the reader's `tracks`, `phase` in its
 * `phases`, and `span` is a number that a span's two edges share with the like spans of their session. */
typedef struct {
    tt_event event;
    int64_t duration; /* An end's span length; negative if it is not given. */
} tt_csv_event;

typedef struct {
    tt_builder builder;
    tt_csv_rows rows;
    tt_csv_conventions conventions;
    tt_sorter *sorter; /* Holds tt_csv_event records. */
    TT_VEC(tt_track) tracks;
    tt_interner track_keys, phases;
    tt_json_members args;
    uint8_t chunk_kind;
    int64_t first_time; /* With `is_unit_a_guess`. */
    uint64_t unread_durations;
    bool has_fine_times, has_bare_times, is_unit_a_guess, from_kineto;
} tt_csv_reader;

/* Adds the row in hand to the sorter. `reader` is a tt_csv_reader. */
tt_status tt_csv_take_row(void *reader, tt_error *err);

#endif
