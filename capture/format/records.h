/* A stream's names as the log holds them: records, numbered in order of first use. */
#ifndef TT_FORMAT_RECORDS_H
#define TT_FORMAT_RECORDS_H

#include "format/block.h"
#include "format/event.h"
#include "format/names.h"

/* A place among the records. */
typedef struct {
    size_t record;
    size_t bytes[TT_NAMES_SECTIONS];
} tt_record_mark;

/* Zero-initialised means empty. */
typedef struct {
    tt_buf sections[TT_NAMES_SECTIONS];
    size_t count;
    TT_VEC(tt_record_mark) cuts;             /* Where a block must end so as not to grow too large. */
    TT_VEC(uint32_t) strings, sites, tracks; /* From the dictionary's id to the log's, counted from 1. */
    uint32_t string_count, phase_count;
    TT_VEC(uint32_t) sess_of_track, allocator_of_site; /* By the log's ids. */
    tt_map allocators;
    bool failed;
} tt_records;

/* Adds what the events need, and renumbers their sites and tracks. False when memory runs out. */
bool tt_records_name(tt_records *records, const tt_names *names, tt_event *events, size_t count);
bool tt_records_meta(tt_records *records, tt_str key, tt_str value);
tt_record_mark tt_records_end(const tt_records *records);
/* The end of the block that starts at `from`, which is `to` unless that is too far. */
tt_record_mark tt_records_block_end(const tt_records *records, tt_record_mark from, tt_record_mark to);
void tt_records_free(tt_records *records);

#endif
