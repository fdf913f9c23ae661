/* The heart of `tracetool record`: drains the shared buffers of a job's processes into one log. One thread, which never
 * waits for the disk while the job runs. It is linked into the command, and is no public interface. */
#ifndef TT_RECORDER_RECORDER_H
#define TT_RECORDER_RECORDER_H

#include <poll.h>
#include <sys/types.h>

#include "recorder/sink.h"

typedef struct tt_recorder tt_recorder;

typedef struct {
    uint64_t processes, steps, ops, bytes;
    uint64_t still_running; /* Processes that were in a step when the job's first ended. */
    uint64_t dropped;       /* Events, while the disk did not keep up. */
    bool was_paused;        /* From outside. */
    bool has_events;        /* More than any Python program gives: samples and garbage collections. */
    bool passed_steps;      /* Some were left out on request. */
    bool saw_torch, gave_notice;
    bool failed;
} tt_recorder_outcome;

typedef struct {
    const char *path;              /* An earlier log there is set aside, */
    const char *spare_path;        /* unless this is given: then that stays, and the new one goes here. */
    void (*say)(const char *line); /* Gets what the user should hear. */
    int64_t resolution_ns;         /* 0 keeps the clock's own. */
    int64_t write_every_ns;        /* 0 is as often as blocks are made. */
    size_t queue_size;             /* Bytes that may wait for the disk. 0 is the default. */
    /* Unless NULL, makes a sink in place of the plain file. `path` is absolute, and the empty file there is this
     * recorder's own. False after writing the cause to `reason`. */
    bool (*open_sink)(void *context, const char *path, tt_sink *sink, char reason[TT_SINK_REASON_SIZE]);
    void *sink_context;
} tt_recorder_opts;

/* Creates the log. NULL after saying why not. The caller must block SIGPIPE and SIGXFSZ. */
tt_recorder *tt_recorder_open(const tt_recorder_opts *opts);
/* One of the two paths that it was given. */
const char *tt_recorder_log(const tt_recorder *recorder);
/* The absolute path of the log that was set aside, or an empty string. */
const char *tt_recorder_earlier_log(const tt_recorder *recorder);
/* Puts the recorder's address into this process's environment, for the job to inherit. */
bool tt_recorder_announce(const tt_recorder *recorder);
/* A fact about the whole job. */
void tt_recorder_note(tt_recorder *recorder, const char *key, const char *value);

/* Call tt_recorder_work when one of these is readable, and after the milliseconds that it returned. */
enum { TT_RECORDER_FDS = 3 };
void tt_recorder_fds(const tt_recorder *recorder, struct pollfd out[TT_RECORDER_FDS]);
int tt_recorder_work(tt_recorder *recorder);
/* Everything so far goes into the log, unless the disk takes over a second. */
void tt_recorder_flush(tt_recorder *recorder);
/* The job has been told to terminate. Processes that end from now on do so in good order, even within a step. */
void tt_recorder_expect_end(tt_recorder *recorder);
bool tt_recorder_has_processes(const tt_recorder *recorder);

/* Writes the rest, and frees the recorder. `killed` is a process that a signal cut short, or 0. It waits for a stalled
 * disk only until the descriptor `impatience` is readable. */
tt_recorder_outcome tt_recorder_close(tt_recorder *recorder, pid_t killed, int impatience);
/* For a job that never started: removes the log, puts the earlier one back, and frees the recorder. */
void tt_recorder_abandon(tt_recorder *recorder);

#endif
