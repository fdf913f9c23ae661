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
    uint64_t lost;    /* Events, for any reason. */
    uint64_t dropped; /* The lost events that the disk had no time or no room for. */
    bool had_no_room, has_thinned;
    bool has_stalled;  /* The job gave up waiting for the recorder. */
    bool was_paused;   /* `tracetool control` paused the recording. */
    bool has_events;   /* More than any Python program gives: samples and garbage collections. */
    bool passed_steps; /* Some steps were left out on request. */
    bool saw_torch, saw_cuda, gave_notice;
    bool failed;
    char log[PATH_MAX]; /* Where it is in the end. */
} tt_recorder_outcome;

typedef struct {
    const char *path;              /* The log. An earlier one there is set aside, unless there is a spare_path. */
    const char *spare_path;        /* Where the log goes if `path` is taken; may be NULL. */
    void (*say)(const char *line); /* Gets what the user should hear. */
    int64_t resolution_ns;         /* 0 keeps the clock's own. */
    int64_t write_every_ns;        /* 0 is as often as blocks are made. */
    size_t queue_size;             /* Bytes that may wait for the disk. 0 is the default. */
    bool waits_for_ever;           /* At the end, wait for a stalled disk with no time limit. */
    bool (*has_gpu)(void);         /* Asked at the end, if no process has recorded one. May be NULL. */
    /* Makes the sink of an ordinary file. False after writing the cause to `reason`. */
    bool (*open_sink)(void *context, tt_sink_file file, tt_sink *sink, char reason[TT_SINK_REASON_SIZE]);
    void *sink_context;
} tt_recorder_opts;

/* Creates the log. NULL after saying why not. The caller must block SIGPIPE and SIGXFSZ. */
tt_recorder *tt_recorder_open(const tt_recorder_opts *opts);
/* One of the two paths that it was given, unless it has had to take another. */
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
/* Whether that process is being recorded. */
bool tt_recorder_knows(const tt_recorder *recorder, pid_t pid);
/* Says it unless it has been said, and puts it into the log. */
void tt_recorder_notice(tt_recorder *recorder, const char *topic, const char *text);

/* Writes the rest, and frees the recorder. `killed` is a process that a signal cut short, or 0. It waits for a stalled
 * disk for two minutes, or until the descriptor `cancel_fd` is readable. */
tt_recorder_outcome tt_recorder_close(tt_recorder *recorder, pid_t killed, int cancel_fd);
/* For a job that never started: removes the log, puts the earlier one back, and frees the recorder. */
void tt_recorder_abandon(tt_recorder *recorder);

#endif
