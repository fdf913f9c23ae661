/* Both ends of `tracetool control`. A recorder listens on an abstract socket that is named after its log's folder and
 * name, so the file may be replaced meanwhile. The kernel tells each end which user the other is. */
#ifndef TT_RECORDER_REMOTE_H
#define TT_RECORDER_REMOTE_H

#include <sys/socket.h>
#include <sys/un.h>

#include "writer/orders.h"

typedef struct {
    uint32_t is_refused, is_paused;
    uint64_t processes, stepping; /* All that are running, and those of them that have had a step. */
    uint64_t to_keep;             /* The most steps that any has yet to keep. */
} tt_remote_answer;

typedef struct {
    int fd;     /* The socket, or -1. */
    int folder; /* The log's folder, held open so that no other gets its inode; or -1. */
    struct sockaddr_un caller;
    socklen_t caller_len;
} tt_remote;

#define TT_NO_REMOTE ((tt_remote){.fd = -1, .folder = -1})

/* Each int is 0 or an errno value. EADDRINUSE if another listens for that log. */
int tt_remote_listen(tt_remote *remote, const char *log);
/* False if no order waits. Those of other users are refused here. */
bool tt_remote_take(tt_remote *remote, tt_order *order);
/* To the sender of the last order. */
void tt_remote_reply(const tt_remote *remote, tt_remote_answer answer);
void tt_remote_close(tt_remote *remote);

/* ECONNREFUSED if no recorder on this host has that log, EPERM if it is another user's, and ETIMEDOUT if it does not
 * answer. */
int tt_remote_ask(const char *log, tt_order order, int timeout_ms, tt_remote_answer *answer);

#endif
