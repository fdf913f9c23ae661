/* What a command line asks for. */
#ifndef TT_CLI_REQUEST_H
#define TT_CLI_REQUEST_H

#include "command.h"
#include "message.h"

#define TT_DEFAULT_INPUT "logs.bin"
#define TT_ALL_ROWS UINT64_MAX

enum { TT_FORMAT_UNSET = -1 };

struct tt_request {
    const tt_command *command; /* NULL only with `help` or `version`. */
    void *opts;                /* The command's own. */
    tt_globs inputs;
    char **program;     /* What `record` runs. */
    const char *output; /* "-" is standard output. */
    const char *scheduler;
    int format; /* A place in tt_format_names. */
    tt_select select;
    tt_display display;
    tt_shape_opts shape;
    tt_write_opts write;
    uint64_t threads, memory;
    bool per_sess, help, version;
    bool call_sites; /* As the command's, for one that needs them only with some flags. */
};

/* The names of the tt_format values. Ends with NULL. */
extern const char *const tt_format_names[];

/* `words` ends with NULL, and must outlive the request. Free the request whatever the outcome. */
tt_status tt_parse(char **words, tt_request *request, tt_error *err);
/* Fills in the default input, output and format, and refuses what cannot work before any input is read. */
tt_status tt_settle(tt_request *request, tt_error *err);
/* What follows the last dot, or "". */
const char *tt_extension_of(const char *path);
bool tt_is_terminal(const char *output);
/* Whether it exists and is no plain file: a terminal, or a pipe that may end at one. */
bool tt_may_reach_terminal(const char *output);
/* Fails if the output is a terminal, to which `what`, being binary, must not go. */
tt_status tt_refuse_terminal(const tt_request *request, const char *what, tt_error *err);
/* Close `*table` whatever the outcome, for both. The second also writes the answer; its `meter` may be NULL. */
tt_status tt_make_table(const tt_request *request, tt_trace *const *traces, tt_table **table, int *exit_status,
                        tt_error *err);
tt_status tt_respond(const tt_request *request, tt_trace *const *traces, tt_meter *meter, tt_table **table,
                     int *exit_status, tt_error *err);
/* A tt_partial_maker for any command that can run on a cluster. */
tt_status tt_share_of(void *context, tt_trace *file, tt_partial *partial, tt_error *err);
tt_status tt_refuse_cluster(const tt_request *request, tt_error *err);
tt_open_opts tt_open_opts_of(const tt_request *request);
void tt_request_free(tt_request *request);
/* Adds to one of a request's lists. */
tt_status tt_append(tt_globs *list, const char *word, tt_error *err);
/* Takes the first word off one. NULL if it is empty. */
const char *tt_shift(tt_globs *list);

#endif
