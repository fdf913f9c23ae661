#include "record/task.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/vec.h"
#include "request.h"

static const char *setting(const char *name)
{
    const char *value = name ? getenv(name) : NULL;
    return value && *value ? value : NULL;
}

/* Safe in a file's name and for a shell. */
static void copy_word(char out[TT_TASK_WORD], const char *text)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
    size_t len = 0;
    for (; text && text[len] && len + 1 < TT_TASK_WORD; len++)
        out[len] = (char)(strchr(plain, text[len]) ? text[len] : '_');
    out[len] = '\0';
}

tt_task_id tt_this_task(void)
{
    /* Of each, the second must be there too, where the first is a common word. */
    static const char *const jobs[][3] = {{"SLURM_JOB_ID", NULL, "SLURM_STEP_ID"},
                                          {"PBS_JOBID"},
                                          {"LSB_JOBID", NULL, "LSB_JOBINDEX"},
                                          {"FLUX_JOB_ID"},
                                          {"JOB_ID", "SGE_ROOT"}};
    /* A rank, and how many there are. Launchers that run inside others come first. */
    static const char *const ranks[][2] = {{"RANK", "WORLD_SIZE"},
                                           {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                           {"PMI_RANK", "PMI_SIZE"},
                                           {"PMIX_RANK"},
                                           {"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
                                           {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
                                           {"JOB_COMPLETION_INDEX"}};
    tt_task_id task = {0};
    for (size_t i = 0; i < TT_COUNT(jobs) && !*task.job; i++)
        if (setting(jobs[i][0]) && (!jobs[i][1] || setting(jobs[i][1]))) {
            copy_word(task.job, setting(jobs[i][0]));
            copy_word(task.step, setting(jobs[i][2]));
        }
    for (size_t i = 0; i < TT_COUNT(ranks); i++) {
        const char *rank = setting(ranks[i][0]), *count = setting(ranks[i][1]);
        if (!rank || (i == 0 && !count))
            continue;
        if (!*task.rank)
            copy_word(task.rank, rank);
        task.count = TT_MAX(task.count, count ? strtoull(count, NULL, 10) : 0);
        task.has_peers |= count ? strcmp(count, "1") != 0 : !ranks[i][1] || strcmp(rank, "0") != 0;
    }
    char requeued[TT_TASK_WORD], relaunched[TT_TASK_WORD];
    copy_word(requeued, setting("SLURM_RESTART_COUNT"));
    copy_word(relaunched, setting("TORCHELASTIC_RESTART_COUNT"));
    bool has_both = *relaunched && strcmp(relaunched, "0") != 0;
    snprintf(task.restart, sizeof task.restart, "%s%s%s", *requeued ? requeued : "0", has_both ? "-" : "",
             has_both ? relaunched : "");
    return task;
}

static void add_host(tt_buf *out)
{
    char host[HOST_NAME_MAX + 1] = "", word[TT_TASK_WORD];
    gethostname(host, sizeof host - 1);
    host[strcspn(host, ".")] = '\0';
    copy_word(word, host);
    tt_buf_str(out, tt_cstr(word));
}

static void add_task(tt_buf *out, const tt_task_id *task)
{
    if (*task->job)
        tt_buf_printf(out, ".job%s%s%s", task->job, *task->step ? "-" : "", task->step);
    tt_buf_printf(out, ".rank%s.restart%s", *task->rank ? task->rank : "0", task->restart);
}

/* `*at` is at the "q" of "%q{NAME}", and moves to its end. */
static tt_status add_variable(tt_buf *out, const char **at, const char *pattern, tt_error *err)
{
    const char *end = strchr(*at, '}');
    char name[TT_TASK_WORD], word[TT_TASK_WORD];
    if ((*at)[1] != '{' || !end)
        return tt_misuse(err, "-o '%.500s': %%q takes a variable's name, as in %%q{RANK}", pattern);
    snprintf(name, sizeof name, "%.*s", (int)(end - *at - 2), *at + 2);
    if (!setting(name))
        return tt_misuse(err, "-o '%.500s': the variable %s is not set", pattern, name);
    copy_word(word, setting(name));
    tt_buf_str(out, tt_cstr(word));
    *at = end;
    return TT_OK;
}

/* What %j, %s, %t or %r stands for; NULL for any other letter. */
static const char *word_for(const tt_task_id *task, char letter)
{
    switch (letter) {
    case 'j':
        return task->job;
    case 's':
        return task->step;
    case 't':
        return task->rank;
    case 'r':
        return task->restart;
    default:
        return NULL;
    }
}

/* The letters are Slurm's own, where it has one. */
static tt_status expand(tt_buf *out, const tt_task_id *task, const char *pattern, bool *is_own, tt_error *err)
{
    for (const char *at = pattern; *at; at++) {
        if (*at != '%' || *++at == '%') {
            tt_buf_byte(out, (unsigned char)*at);
            continue;
        }
        const char *word = word_for(task, *at);
        tt_status status = TT_OK;
        *is_own |= *at == 't';
        if (word)
            tt_buf_str(out, tt_cstr(*word ? word : "0"));
        else if (*at == 'N')
            add_host(out);
        else if (*at == 'p')
            tt_buf_printf(out, "%d", getpid());
        else if (*at == 'q')
            status = add_variable(out, &at, pattern, err);
        else
            status = tt_misuse(
                err,
                "-o '%.500s': after %% comes j (job), s (its step), t (task or rank), r (restart), N (host), p "
                "(process), q{VARIABLE} or %%",
                pattern);
        if (status != TT_OK)
            return status;
    }
    return TT_OK;
}

/* With the task, or its host and process, or both, before the extension. */
static void add_variant(tt_buf *out, const char *path, const tt_task_id *task, bool with_process)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path, *dot = strrchr(name, '.');
    const char *extension = dot && dot > name ? dot : name + strlen(name);
    tt_buf_str(out, tt_str_between(path, extension));
    if (task)
        add_task(out, task);
    if (with_process) {
        tt_buf_byte(out, '.');
        add_host(out);
        tt_buf_printf(out, "-%d", getpid());
    }
    tt_buf_str(out, tt_cstr(extension));
}

static bool take_path(char out[PATH_MAX], tt_buf *path)
{
    bool fits = !path->failed && path->len < PATH_MAX;
    snprintf(out, PATH_MAX, "%.*s", fits ? (int)path->len : 0, tt_buf_view(path).at);
    path->len = 0;
    return fits;
}

tt_status tt_name_log(const tt_task_id *task, const char *pattern, tt_log_name *out, tt_error *err)
{
    tt_buf path = {0};
    bool is_own = false;
    tt_status status = pattern ? expand(&path, task, pattern, &is_own, err) : TT_OK;
    if (!pattern)
        add_variant(&path, TT_DEFAULT_INPUT, tt_is_on_cluster(task) ? task : NULL, false);
    bool fits = take_path(out->path, &path);
    if (task->has_peers && !is_own)
        add_variant(&path, out->path, pattern ? task : NULL, true);
    fits &= take_path(out->spare, &path);
    out->is_pattern = pattern && strchr(pattern, '%');
    free(path.at);
    return status != TT_OK || fits ? status : tt_misuse(err, "the name of the log is too long");
}

void tt_make_folders(const tt_log_name *name)
{
    char path[PATH_MAX];
    for (const char *slash = name->path; name->is_pattern && *slash && (slash = strchr(slash + 1, '/'));) {
        snprintf(path, sizeof path, "%.*s", (int)(slash - name->path), name->path);
        mkdir(path, 0777);
    }
}
