/* Runs a program under the recorder, as nearly as can be as if it ran by itself: its terminal, its signals and its end.
 */
#ifndef TT_CLI_RECORD_JOB_H
#define TT_CLI_RECORD_JOB_H

#include <signal.h>

#include "record/strays.h"

enum { TT_EXIT_OWN_FAILURE = 125, TT_EXIT_CANNOT_RUN = 126, TT_EXIT_NOT_FOUND = 127 };

enum { TT_IN_GROUP, TT_OUTSIDE_GROUP, TT_SIGNAL_PROBES };

typedef struct {
    pid_t pid;
    int socket;
} tt_signal_probe;

typedef struct {
    pid_t program;
    tt_signal_probe probes[TT_SIGNAL_PROBES];
    int signals;               /* A descriptor that delivers them all. */
    sigset_t mask;             /* The signal mask that this process was given, for the program to inherit. */
    struct sigaction on_child; /* The action for SIGCHLD that this process was given. */
    int asked_to_stop;         /* The last of the terminal's stop signals that this process got, until SIGCONT. */
    int stops;                 /* A descriptor that is readable while a signal asks this process to end. */
    bool is_terminated;        /* SIGTERM went to all its processes, as a scheduler's does. */
    tt_strays strays;
} tt_job;

/* Call it before anything else is opened. From here on a failed write raises no signal. False after saying why not.
 * Release it either way. */
bool tt_job_prepare(tt_job *job);
/* Takes over this process's signals. 0, or after saying why not, the status to exit with. */
int tt_job_start(tt_job *job, char *const *words);
/* In place of that, for when there can be no recorder: this process becomes the program. Returns only if it cannot. */
int tt_job_become(const tt_job *job, char *const *words);
/* Serves the recorder until the program ends, and returns its status as waitpid gives it. */
int tt_job_wait(tt_job *job, tt_recorder *recorder);
void tt_job_release(tt_job *job);
/* Ends this process by the signal that ended the program. Returns the shell's status for that, if it cannot. */
int tt_die_by(int signal_number);

#endif
