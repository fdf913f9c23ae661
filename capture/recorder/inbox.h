/* The recorder's end of the wire: takes a job's messages, and maps the memory that they carry. */
#ifndef TT_RECORDER_INBOX_H
#define TT_RECORDER_INBOX_H

#include "ring/wire.h"

typedef struct {
    int fd; /* -1 once closed. */
    tt_wire_address address;
    tt_wire_board *board; /* Never NULL: it is `own_board` where the system has no shared memory of that kind. */
    tt_wire_board own_board;
    bool met_other_version;
} tt_inbox;

typedef struct {
    tt_wire_kind kind;
    uint64_t sender;
    pid_t pid;    /* The sender's, in the recorder's pid namespace. */
    void *memory; /* The receiver's to unmap. NULL in a call. */
    size_t size;
} tt_delivery;

/* Each int is 0 or an errno value. */
int tt_inbox_open(tt_inbox *inbox);
/* EAGAIN when there are no more. Passes over what is not from the job. */
int tt_inbox_take(tt_inbox *inbox, tt_delivery *out);
/* The board stays until the process ends. */
void tt_inbox_close(tt_inbox *inbox);

#endif
