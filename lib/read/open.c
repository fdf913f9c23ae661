/* From paths to a trace: folders, recognition by content, and what several inputs need in order to be told apart. */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "core/utf8.h"
#include "read/pickle.h"
#include "read/readers.h"
#include "symbols/call_sites.h"

enum { MAX_FOLDER_DEPTH = 8 };

static tt_status refuse_binary(const char *name, tt_str head, tt_error *err)
{
    const struct {
        tt_str magic;
        const char *what;
    } known[] = {
        {TT_STR("PK\3\4"), "a zip archive; unpack it first, or save a workbook as CSV"},
        {TT_STR("\3757zXZ"), "compressed with xz; unpack it first"},
        {TT_STR("PAR1"), "a Parquet file"},
        {TT_STR("\211TTL"), "a tracetool log whose line endings were changed; copy it again in binary mode"},
    };
    const char *what = "binary data of an unknown kind";
    for (size_t i = 0; i < TT_COUNT(known); i++)
        what = tt_str_starts(head, known[i].magic) ? known[i].what : what;
    return tt_fail(err, TT_NOT_A_TRACE, "%s: byte 0: not a tracetool log, nor a trace that tracetool reads: it is %s",
                   name, what);
}

static tt_status read_input(tt_trace *trace, tt_input *input, bool in_folder, tt_error *err)
{
    const char *name = input->file->name;
    tt_str head;
    TT_TRY(tt_input_peek(input, TT_PEEK_SIZE, &head, err));
    if (!head.len)
        return tt_fail(err, TT_NOT_A_TRACE, "%s: byte 0: %s", name,
                       input->file->cut ? "the compressed data is cut off before its first byte"
                                        : "it is empty; did the program that writes it run?");
    if (tt_is_log(head))
        return tt_read_log(trace, input, err);
    if (tt_is_sqlite(head))
        return tt_read_nsys(trace, input, err);
    if (tt_str_starts(head, TT_STR("NVIDIA Tegra Profiler Report")))
        return tt_fail(err, TT_NOT_A_TRACE,
                       "%s: this is a report of Nsight Systems; read the file that 'nsys export --type sqlite "
                       "REPORT.nsys-rep' makes of it",
                       name);
    if (tt_is_pickle(head))
        return tt_read_snapshot(trace, input, err);
    if (tt_is_chrome(head)) {
        bool is_graph;
        TT_TRY(tt_is_graph_file(input, &is_graph, err));
        return is_graph ? tt_read_graph_file(trace, input, in_folder, err) : tt_read_chrome(trace, input, err);
    }
    if (!memchr(head.at, 0, head.len) && tt_is_event_csv(head))
        return tt_read_event_csv(trace, input, err);
    if (memchr(head.at, 0, head.len) && !tt_is_executor_text(head))
        return refuse_binary(name, head, err);
    return tt_read_executor_text(trace, name, &input, 1, in_folder, err);
}

static tt_status read_file(tt_trace *trace, const char *path, bool in_folder, tt_error *err)
{
    tt_input *input;
    TT_TRY(tt_input_open(path, &input, err));
    tt_status status = read_input(trace, input, in_folder, err);
    tt_input_close(input);
    return status;
}

typedef TT_VEC(char *) path_list;

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* In natural order, so that rank 2 comes before rank 10. */
static tt_status list_folder(const char *folder, path_list *paths, tt_error *err)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, versionsort);
    if (count < 0)
        return tt_fail(err, TT_SYSTEM, "%s: cannot list the folder: %s", folder, strerror(errno));
    bool ok = TT_RESERVE(*paths, (size_t)count);
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    for (int i = 0; i < count; i++) {
        ok = ok && asprintf(&paths->at[paths->len], "%s%s%s", folder, slash, entries[i]->d_name) >= 0;
        paths->len += ok;
        free(entries[i]);
    }
    free(entries);
    TT_NEED(ok, err);
    return TT_OK;
}

static const char *base_name(const char *path)
{
    const char *name = path;
    for (const char *at = path; *at; at++)
        name = at[0] == '/' && at[1] && at[1] != '/' ? at + 1 : name;
    return name;
}

/* The plain file if it is there, else a compressed one. */
static const char *find_file(const path_list *paths, const char *name)
{
    static const char *const endings[] = {"", ".gz", ".bz2", ".zst"};
    for (size_t e = 0; e < TT_COUNT(endings); e++)
        for (size_t i = 0; i < paths->len; i++) {
            const char *base = base_name(paths->at[i]);
            if (strncmp(base, name, strlen(name)) == 0 && strcmp(base + strlen(name), endings[e]) == 0)
                return paths->at[i];
        }
    return NULL;
}

static tt_status read_experiment(tt_trace *trace, const char *folder, const char *const files[2], tt_error *err)
{
    tt_input *inputs[2] = {0};
    size_t count = 0;
    tt_status status = TT_OK;
    for (size_t i = 0; i < 2 && status == TT_OK; i++)
        if (files[i])
            status = tt_input_open(files[i], &inputs[count++], err);
    if (status == TT_OK)
        status = tt_read_executor_text(trace, folder, inputs, count, false, err);
    tt_input_close(inputs[0]);
    tt_input_close(inputs[1]);
    return status;
}

static tt_status read_path(tt_trace *trace, const char *path, unsigned depth, tt_map *seen, tt_error *err);

/* A folder of traces often holds notes and scripts as well. */
static tt_status read_members(tt_trace *trace, const char *folder, const path_list *paths, unsigned depth, tt_map *seen,
                              tt_error *err)
{
    size_t before = trace->sources.len, passed = 0;
    const char *first_passed = NULL;
    for (size_t i = 0; i < paths->len; i++) {
        size_t sources = trace->sources.len;
        tt_error why;
        tt_status status = read_path(trace, paths->at[i], depth + 1, seen, &why);
        if (status != TT_OK && status != TT_NOT_A_TRACE)
            return tt_fail(err, status, "%s", why.message);
        if (status == TT_NOT_A_TRACE) {
            tt_trace_keep_sources(trace, sources);
            first_passed = passed++ ? first_passed : paths->at[i];
        }
    }
    if (trace->sources.len == before)
        return tt_fail(err, TT_NOT_A_TRACE, "%s: the folder holds no trace", folder);
    if (passed)
        tt_note(&trace->notes, "passed over %zu file%s with no trace, or read already, starting with %s", passed,
                tt_plural(passed), first_passed);
    return TT_OK;
}

static tt_status read_path(tt_trace *trace, const char *path, unsigned depth, tt_map *seen, tt_error *err)
{
    struct stat about;
    bool exists = strcmp(path, "-") != 0 && stat(path, &about) == 0;
    if (depth && (!exists || (!S_ISREG(about.st_mode) && !S_ISDIR(about.st_mode)) || depth > MAX_FOLDER_DEPTH))
        return tt_fail(err, TT_NOT_A_TRACE, "%s: not a file to read", path);
    if (exists) {
        if (depth &&
            tt_map_get(seen, about.st_ino, (uint32_t)about.st_dev) != TT_NONE) /* A link, such as latest.bin. */
            return tt_fail(err, TT_NOT_A_TRACE, "%s: read already", path);
        TT_NEED(tt_map_put(seen, about.st_ino, (uint32_t)about.st_dev, 0), err);
    }
    if (!exists || !S_ISDIR(about.st_mode))
        return read_file(trace, path, depth > 0, err);
    path_list paths = {0};
    tt_status status = list_folder(path, &paths, err);
    const char *experiment[2] = {find_file(&paths, "alloc.output"), find_file(&paths, "mem-iter.output")};
    if (status == TT_OK)
        status = experiment[0] || experiment[1] ? read_experiment(trace, path, experiment, err)
                                                : read_members(trace, path, &paths, depth, seen, err);
    for (size_t i = 0; i < paths.len; i++)
        free(paths.at[i]);
    free(paths.at);
    return status;
}

/* Salus's session ids mean the same in every file, but "rank0" or no name at all is another session in each input. */
static tt_status tell_sessions_apart(tt_trace *trace, tt_map *owners, tt_map *renamed, tt_buf *name, tt_error *err)
{
    for (tt_track *track = trace->names.tracks.at; track < TT_END(trace->names.tracks); track++) {
        tt_source *source = trace->sources.at[track->process];
        /* TensorFlow's ops and a script's iterations. Salus's nameless events belong to no session. */
        bool nameless = !track->sess && (source->profile.without_sess || !track->thread);
        uint64_t key = (uint64_t)track->sess << 1 | nameless;
        uint32_t sess = tt_map_get(renamed, key, source->eldest);
        if (sess == TT_NONE) {
            name->len = 0;
            tt_utf8_repair(name, nameless ? tt_cstr(base_name(source->path)) : tt_trace_string(trace, track->sess));
            for (size_t len = name->len, copy = 2;; copy++) {
                TT_NEED(!name->failed && (sess = tt_names_add_string(&trace->names, tt_buf_view(name))) != TT_NONE,
                        err);
                if (tt_map_get(owners, sess, 0) == TT_NONE || !(nameless || source->profile.is_process))
                    break;
                name->len = len;
                tt_buf_printf(name, "#%zu", copy);
            }
            if (sess != track->sess && !nameless)
                tt_note(&trace->notes,
                        "several inputs have a session of the same name; the later ones end in #2, #3 and so on");
            TT_NEED(tt_map_put(owners, sess, 0, track->process) && tt_map_put(renamed, key, source->eldest, sess), err);
        }
        track->sess = sess;
    }
    for (size_t i = 0; i < trace->sources.len; i++)
        trace->sources.at[i]->profile.without_sess = false;
    return TT_OK;
}

static tt_status combine(tt_trace *trace, tt_error *err)
{
    if (trace->sources.len > 1) {
        tt_map owners = {0}, renamed = {0};
        tt_buf name = {0};
        tt_status status = tell_sessions_apart(trace, &owners, &renamed, &name, err);
        tt_map_free(&owners);
        tt_map_free(&renamed);
        free(name.at);
        TT_TRY(status);
    }
    trace->first_time = INT64_MAX;
    bool has_other_ops = false;
    for (size_t i = 0; i < trace->sources.len; i++) {
        const tt_source *source = trace->sources.at[i];
        trace->kinds |= source->kinds;
        trace->first_time = TT_MIN(trace->first_time, source->first_time);
        trace->profile.nanoseconds |= source->profile.nanoseconds;
        trace->profile.salus_steps |= source->profile.salus_steps;
        has_other_ops |=
            !source->profile.salus_steps && source->kinds & (TT_KIND_BIT(TT_EV_PHASE) | TT_KIND_BIT(TT_EV_OP));
        trace->profile.without_sess |= source->profile.without_sess;
    }
    trace->profile.salus_steps &= !has_other_ops; /* Salus's rule would drop them all. */
    if (trace->first_time == INT64_MAX)
        trace->first_time = 0;
    return TT_OK;
}

tt_status tt_trace_open(const char *const *paths, size_t count, const tt_open_opts *opts, tt_trace **out, tt_error *err)
{
    *out = NULL;
    if (!count)
        return tt_fail(err, TT_BAD_ARGUMENT, "no input was named");
    tt_trace *trace;
    TT_TRY(tt_trace_new(opts, &trace, err));
    tt_status status = TT_OK;
    tt_map seen = {0}; /* Files and folders, by inode and device. */
    for (size_t i = 0; i < count && status == TT_OK; i++)
        status = read_path(trace, paths[i], 0, &seen, err);
    tt_map_free(&seen);
    if (status == TT_OK)
        status = combine(trace, err);
    if (status == TT_OK && trace->opts.call_sites)
        status = tt_resolve_call_sites(trace, err);
    if (status == TT_OK)
        *out = trace;
    else
        tt_trace_close(trace);
    return status;
}
