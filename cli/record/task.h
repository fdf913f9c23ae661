/* Which task of which job this is, as a scheduler or a launcher says, and what its log is therefore called. */
#ifndef TT_CLI_RECORD_TASK_H
#define TT_CLI_RECORD_TASK_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <tracetool/status.h>

enum { TT_TASK_WORD = 96 };

/* What is not known is empty. */
typedef struct {
    char job[TT_TASK_WORD], step[TT_TASK_WORD], rank[TT_TASK_WORD], restart[2 * TT_TASK_WORD];
    uint64_t count; /* How many tasks the job has, or 0. */
    bool has_peers; /* Other tasks may have been given the same command line. */
} tt_task_id;

tt_task_id tt_this_task(void);

static inline bool tt_is_on_cluster(const tt_task_id *task)
{
    return *task->job || *task->rank;
}

typedef struct {
    char path[PATH_MAX];
    char spare[PATH_MAX]; /* Unless it is empty, a file at `path` may be another task's, and this is to be used. */
    bool is_pattern;
} tt_log_name;

/* `pattern` is NULL for the default. */
tt_status tt_name_log(const tt_task_id *task, const char *pattern, tt_log_name *out, tt_error *err);
/* Those of a pattern, as far as it can. */
void tt_make_folders(const tt_log_name *name);

#endif
