/* One process of a job, as the recorder knows it: its shared memory, and a copy of its names. */
#ifndef TT_RECORDER_MEMBER_H
#define TT_RECORDER_MEMBER_H

#include "recorder/inbox.h"
#include "writer/collector.h"

typedef struct {
    void *memory;
    size_t size;
} tt_mapping;

typedef struct {
    void *recorder;
    void (*take_deliveries)(void *recorder);
    void (*hear_fact)(void *recorder, tt_str key, tt_str value);
    void (*hear_end)(void *recorder, uint32_t pid); /* `pid` is in the member's own namespace. */
    bool (*has_room)(void *recorder);
    int64_t resolution;
} tt_member_host;

typedef struct {
    tt_member_host host;
    uint64_t sender;
    uint64_t process; /* Shared by the members that are one process: across an exec, or two copies of the library. */
    pid_t pid;
    tt_wire_page *page;
    tt_collector *collector;
    bool leaving;            /* It wrote its last event before this round began. */
    bool is_expected_to_end; /* Its parent has terminated it, or another program has taken its place. */
    bool is_replaced;        /* Another program has taken its place, by exec. */
    uint32_t image;          /* A copy of tt_wire_page.image. */
    int64_t left_at;         /* When it ended, by the monotonic clock, if that was in the middle of a step. */
    /* The flushes that wait for the disk, and how much of the log they need. */
    uint64_t flushes_sent, flush_end;
    bool narrow, has_steps; /* Copied from its page, as flushes_asked is. */
    uint64_t flushes_asked;
    tt_ancestors ancestors; /* In the process's own pid namespace, as the name table's pid is. */
    TT_VEC(tt_mapping) rings, journal;
    uint64_t read; /* Bytes read of the journal's first part. */
    tt_name_table name_table;
    TT_VEC(uint32_t) strings; /* From the process's ids to the name table's. */
} tt_member;

/* These two take the delivery's memory, also when they fail for want of memory. `job` is from before any member. */
tt_member *tt_member_new(tt_member_host host, const tt_delivery *page, tt_log_writer *writer, tt_timeline job);
bool tt_member_add(tt_member *member, const tt_delivery *delivery);
/* Takes in the names and facts that have been delivered. False when memory runs out. */
bool tt_member_catch_up(tt_member *member);
/* How many generations it descends from `other`: 0 if they are one process, and SIZE_MAX if it does not. */
size_t tt_member_distance(const tt_member *member, const tt_member *other);
/* Tells the process, if it still runs, that nothing more is read, and lets go of its memory. */
void tt_member_detach(tt_member *member);
void tt_member_free(tt_member *member);

#endif
