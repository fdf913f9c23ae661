/* How a process shares its events with `tracetool record`.
 *
 * The recorder has a datagram socket, whose address is in TRACETOOL_RECORDER. A process sends it pieces of anonymous
 * shared memory: a page, then rings and parts of a journal of names, as it needs them. It keeps no descriptor open, and
 * nothing has a name in the file system, so there is nothing to close by mistake or to clean up after a kill.
 *
 * The whole job also shares a board. That is System V memory, which a process can attach with no descriptor to spare
 * and while the recorder is stopped. */
#ifndef TT_RING_WIRE_H
#define TT_RING_WIRE_H

#include <inttypes.h>
#include <stdalign.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "ring/ancestors.h"
#include "ring/heartbeat.h"
#include "ring/ticks.h"
#include "ring/wakeup.h"

/* Changes with any layout in this file or in ring.h. A program may have been linked with another release. */
enum { TT_WIRE_VERSION = 2 };

/* Anyone can list sockets, but only the job can read its own environment, so the secret proves that a sender belongs.
 */
typedef struct {
    uint64_t name, secret;
    unsigned cycles; /* The clock that all must use. */
    int board;       /* Negative if there is none. */
} tt_wire_address;

typedef struct {
    uint64_t secret; /* Proves that this is the job's board: its id may have gone to other memory. */
    tt_heartbeat heartbeat;
    _Atomic uint64_t lost;      /* Events of processes that the recorder did not know yet. */
    _Atomic uint64_t unreached; /* Processes that found no socket, as in another network namespace. */
} tt_wire_board;

/* Metadata whose key begins with this is also said aloud. */
#define TT_NOTICE_PREFIX "notice."

#define TT_WIRE_VARIABLE "TRACETOOL_RECORDER"
#define TT_WIRE_ADDRESS_FORMAT "%" PRIx64 "-%" PRIx64 "-%u-%d"

/* In the abstract name space. Returns the length. */
static inline socklen_t tt_wire_socket(uint64_t name, struct sockaddr_un *out)
{
    *out = (struct sockaddr_un){.sun_family = AF_UNIX};
    int len = snprintf(out->sun_path + 1, sizeof out->sun_path - 1, "tracetool-%016" PRIx64, name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)len);
}

typedef enum {
    TT_WIRE_PAGE = 1, /* A sender's first message. Like the next two, it carries a descriptor. */
    TT_WIRE_RING,
    TT_WIRE_JOURNAL,
    TT_WIRE_CALL, /* Something on the page or in a ring wants attention. */
} tt_wire_kind;

/* The first three fields stay as they are in every version. */
typedef struct {
    uint64_t secret;
    uint32_t version, kind;
    uint64_t sender; /* Tells apart the senders of one process: across an exec, or two copies of the library. */
    uint64_t size;   /* Bytes of the shared memory that the message carries. */
} tt_wire_message;

/* Its flags are bytes, since a process that crashes may leave any value in them. */
typedef struct {
    tt_timeline start; /* The clock's line from before the process's first event. */
    int32_t pid;
    uint32_t image; /* Changes with an exec, and is the same in two copies of the library. */
    tt_ancestors ancestors;
    uint8_t narrow;                /* Only some steps are wanted. */
    _Atomic uint8_t has_steps;     /* Set before its first TT_RING_GATE. */
    _Atomic uint8_t called;        /* A TT_WIRE_CALL is on its way. */
    _Atomic uint8_t ended;         /* The process has stopped, in good order. */
    _Atomic uint8_t closed;        /* The recorder has stopped reading. */
    _Atomic uint8_t rests;         /* The recorder leaves out its next step, so it may spare itself the events. */
    _Atomic uint8_t lacks_names;   /* The journal has been behind, so events may have come before their names. */
    _Atomic uint8_t step_is_empty; /* What tt_iter_is_empty returns. */
    _Atomic uint64_t lost;         /* Events of threads that had no ring. */
    _Atomic uint64_t deferred;     /* Memory events that wait for room. */
    _Atomic uint64_t flushes_asked, flushes_done;
    tt_wakeup flushed;
    tt_heartbeat heartbeat; /* Used by a process that has no board. */
} tt_wire_page;

/* A part of the journal is finished once the next has been sent. */
typedef struct {
    _Atomic uint64_t used;
    alignas(8) char entries[];
} tt_journal_part;

/* Strings, sites and phases each come in the order of their ids, from the first that a new tt_names lacks. */
typedef enum {
    TT_ENTRY_STRING = 1,
    TT_ENTRY_SITE,  /* A tt_site and its attributes. */
    TT_ENTRY_PHASE, /* A tt_phase_def. */
    TT_ENTRY_FACT,  /* The key's id, then the value. */
    TT_ENTRY_END,   /* The int32_t id of a process that this one is about to terminate. */
} tt_entry_kind;

/* Followed by `len` bytes, and padding to a multiple of its own size. */
typedef struct {
    uint32_t kind, len;
} tt_entry;

static inline uint64_t tt_entry_size(uint64_t len)
{
    return (len + 2 * sizeof(tt_entry) - 1) / sizeof(tt_entry) * sizeof(tt_entry);
}

#endif
