/* The heart of `tracetool record`: drains the shared buffers of a job's processes into one log. One thread. It is
 * linked into the command, and is no public interface. */
#ifndef TT_RECORDER_RECORDER_H
#define TT_RECORDER_RECORDER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct tt_recorder tt_recorder;

typedef struct {
    uint64_t processes, steps, ops, bytes;
    uint64_t still_running; /* Processes that were in a step when the job's first ended. */
    bool has_events;        /* More than any Python program gives: samples and garbage collections. */
    bool passed_steps;      /* Some were left out on request. */
    bool saw_torch, gave_notice;
    bool failed;
} tt_recorder_outcome;

/* Sets aside an earlier log at `path`, and creates the new one. `say` gets what the user should hear, a line at a time.
 * NULL after saying why. The caller must block SIGPIPE and SIGXFSZ. */
tt_recorder *tt_recorder_open(const char *path, void (*say)(const char *line));
/* The absolute path of the log that was set aside, or an empty string. */
const char *tt_recorder_earlier_log(const tt_recorder *recorder);
/* Puts the recorder's address into this process's environment, for the job to inherit. */
bool tt_recorder_announce(const tt_recorder *recorder);
/* A fact about the whole job. */
void tt_recorder_note(tt_recorder *recorder, const char *key, const char *value);

/* Call tt_recorder_work when this is readable, and after the milliseconds that it returned. -1 after a failure. */
int tt_recorder_fd(const tt_recorder *recorder);
/* With `all`, everything so far goes into the log. */
int tt_recorder_work(tt_recorder *recorder, bool all);

/* Writes the rest, and frees the recorder. `killed` is a process that a signal ended, or 0. */
tt_recorder_outcome tt_recorder_close(tt_recorder *recorder, pid_t killed);
/* For a job that never started: removes the log, puts the earlier one back, and frees the recorder. */
void tt_recorder_abandon(tt_recorder *recorder);

#endif
