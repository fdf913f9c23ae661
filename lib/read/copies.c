#include "read/copies.h"

#include <ctype.h>

#include "log/source.h"
#include "read/common/readers.h"
#include "read/perfetto/perfetto.h"
#include "read/rocm/rocm.h"
#include "read/xplane/xplane.h"
#include "util/file.h"
#include "util/text.h"

/* How `export --as chrome` begins, and no profiler does. */
#define OUR_CHROME "{\"schemaVersion\":1,\"displayTimeUnit\":\"ms\",\"baseTimeNanoseconds\":"

typedef enum { UNKNOWN, LOG, OTHER_TRACE, OUTPUT } file_kind;

typedef struct {
    file_kind kind;
    uint64_t size;
    /* Of a plain log: */
    uint64_t run;  /* The id of the recorded run, or 0. */
    int64_t start; /* When the trace starts, or 0. */
    bool has_earlier;
} facts;

typedef struct {
    tt_listed *entries;
    facts *facts;
    tt_interner paths; /* Their ids are the entries' places. */
    tt_interner hosts;
    tt_map by_run, by_host;
    tt_buf text;
} sifter;

static uint32_t find(const sifter *s, tt_str path)
{
    return tt_intern_find(&s->paths, path);
}

static void pass(tt_listed *entry, tt_copy_kind why)
{
    if (!entry->is_passed)
        entry->copy = why;
    entry->is_passed = true;
}

/* One recorder numbers its processes upwards from a random number. */
static void take_identity(sifter *s, size_t at, const tt_trace *trace)
{
    enum { PROCESS_BITS = 24 };
    const tt_log_source *log = (const tt_log_source *)trace->sources.at[0];
    const char *path = s->entries[at].path;
    s->facts[at].run = strtoull(tt_trace_string(trace, log->base.process).at, NULL, 16) >> PROCESS_BITS;
    s->text.len = 0;
    tt_buf_str(&s->text, tt_str_between(path, tt_base_name(path)));
    tt_buf_str(&s->text, tt_trace_string(trace, log->imported_from));
    uint32_t original = log->imported_from ? find(s, tt_buf_view(&s->text)) : TT_NONE;
    if (original != TT_NONE && original != at)
        pass(&s->entries[at], TT_COPY_OF_RUN);
}

/* From its first few blocks. */
static tt_status identify_log(sifter *s, size_t at, const tt_input_file *file, tt_error *err)
{
    enum { MOST_BLOCKS = 16 };
    tt_log_block block = {.offset = TT_LOG_HEADER_SIZE}, names = {0};
    for (int i = 0; i < MOST_BLOCKS && !s->facts[at].start; i++) {
        uint8_t bytes[TT_BLOCK_HEADER_SIZE];
        size_t got;
        TT_TRY(tt_read_at(file->fd, file->name, block.offset, bytes, sizeof bytes, &got, err));
        if (got < sizeof bytes || !tt_block_header_unpack(bytes, &block.header))
            break;
        if (i == 0)
            names = block;
        s->facts[at].start = block.header.kind == TT_BLOCK_EVENTS ? block.header.min_time : 0;
        block.offset += sizeof bytes + block.header.size;
    }
    if (names.header.kind != TT_BLOCK_NAMES)
        return TT_OK;
    tt_trace *trace;
    TT_TRY(tt_trace_new(&(tt_open_opts){.size = sizeof(tt_open_opts), .threads = 1}, &trace, err));
    tt_status status = tt_read_log_blocks(trace, file->name, file->fd, &names, 1, INT64_MAX, err);
    if (status == TT_OK)
        take_identity(s, at, trace);
    tt_trace_close(trace);
    return status;
}

static file_kind kind_of(tt_str head)
{
    if (head.len && tt_is_log(head))
        return LOG;
    if (tt_str_starts(head, TT_STR(OUR_CHROME)) || tt_is_perfetto_export(head))
        return OUTPUT;
    if (tt_is_sqlite(head) || tt_is_perfetto(head) || tt_is_xplane(head) || tt_is_rocprofv3_json(head) ||
        (tt_is_chrome(head) && tt_str_has(head, "\"traceEvents\"")))
        return OTHER_TRACE;
    return !memchr(head.at, 0, head.len) && tt_is_event_csv(head) ? OUTPUT : UNKNOWN;
}

/* A file that cannot be read is left for the reader to complain of. */
static tt_status look_at(sifter *s, size_t at, tt_error *err)
{
    const tt_listed *entry = &s->entries[at];
    s->facts[at].kind = entry->experiment[0] || entry->experiment[1] ? OTHER_TRACE : UNKNOWN;
    if (entry->is_passed || s->facts[at].kind)
        return TT_OK;
    tt_input *input = NULL;
    tt_str head;
    tt_status status = tt_input_open(entry->path, &input, NULL);
    if (status == TT_OK && (status = tt_input_peek(input, TT_PEEK_SIZE, &head, NULL)) == TT_OK) {
        s->facts[at] = (facts){.kind = kind_of(head), .size = input->file->size};
        if (s->facts[at].kind == LOG && !input->below)
            status = identify_log(s, at, input->file, NULL);
    }
    tt_input_close(input);
    TT_NEED(status != TT_NO_MEMORY && !s->text.failed, err);
    return TT_OK;
}

/* "logs.bin" for "logs.bin.2"; or else empty. */
static tt_str without_number(tt_str path)
{
    size_t len = path.len;
    while (len && isdigit((unsigned char)path.at[len - 1]))
        len--;
    return (tt_str){path.at, len && len < path.len && path.at[len - 1] == '.' ? len - 1 : 0};
}

static void judge_name(sifter *s, size_t at)
{
    tt_str path = tt_cstr(s->entries[at].path), plain = path;
    tt_cut_compression(&plain);
    uint32_t later = find(s, without_number(plain)), unpacked = find(s, plain);
    if (s->facts[at].kind == LOG && later != TT_NONE && s->facts[later].kind == LOG) {
        pass(&s->entries[at], TT_EARLIER_RUN);
        s->facts[later].has_earlier = true;
    } else if (plain.len < path.len && unpacked != TT_NONE && s->facts[at].kind &&
               s->facts[unpacked].kind == s->facts[at].kind) {
        pass(&s->entries[at], TT_COPY_OF_RUN);
    }
}

/* Whether a trace has the name of `stem` and `ending`, compressed or not. */
static bool has_trace(sifter *s, tt_str stem, const char *ending)
{
    static const char *const compressions[] = {"", ".gz", ".zst", ".bz2"};
    for (size_t i = 0; i < TT_COUNT(compressions); i++) {
        s->text.len = 0;
        tt_buf_printf(&s->text, "%.*s%s%s", (int)stem.len, stem.at, ending, compressions[i]);
        uint32_t other = find(s, tt_buf_view(&s->text));
        if (other != TT_NONE && s->facts[other].kind == OTHER_TRACE)
            return true;
    }
    return false;
}

/* Profilers write one run in several formats under one name. Each list starts with the format that holds the most. */
static void judge_format(sifter *s, size_t at)
{
    static const char *const families[][3] = {{".xplane.pb", ".trace.json"}, {".json", ".db", ".pftrace"}};
    for (size_t family = 0; family < TT_COUNT(families); family++)
        for (size_t own = 1; own < TT_COUNT(*families) && families[family][own]; own++) {
            tt_str stem = tt_cstr(s->entries[at].path);
            tt_cut_compression(&stem);
            if (!tt_cut_suffix(&stem, families[family][own]))
                continue;
            for (size_t better = 0; better < own; better++)
                if (has_trace(s, stem, families[family][better]))
                    pass(&s->entries[at], TT_COPY_OF_RUN);
        }
}

/* What JAX makes of one host's trace for Perfetto, and SGLang of its ranks' traces. */
static bool is_made_of(tt_str name, tt_str other)
{
    if (tt_str_equal(name, TT_STR("perfetto_trace.json")))
        return tt_str_ends(other, TT_STR(".trace.json")) || tt_str_ends(other, TT_STR(".xplane.pb"));
    return tt_cut_prefix(&name, "merged-") && tt_cut_suffix(&name, ".trace.json") && tt_str_starts(other, name) &&
           tt_str_ends(other, TT_STR(".trace.json"));
}

static void judge_origin(sifter *s, size_t at, size_t count)
{
    const char *path = s->entries[at].path;
    tt_str folder = tt_str_between(path, tt_base_name(path)), name = tt_cstr(tt_base_name(path));
    tt_cut_compression(&name);
    if (!tt_str_starts(name, TT_STR("perfetto_")) && !tt_str_starts(name, TT_STR("merged-")))
        return;
    for (size_t i = 0; i < count; i++) {
        const char *base = tt_base_name(s->entries[i].path);
        tt_str other = tt_cstr(base);
        tt_cut_compression(&other);
        if (s->facts[i].kind == OTHER_TRACE && tt_str_equal(folder, tt_str_between(s->entries[i].path, base)) &&
            is_made_of(name, other))
            pass(&s->entries[at], TT_COPY_OF_RUN);
    }
}

/* XLA's profiler writes each run to plugins/profile/TIME/HOST.xplane.pb, so a host's latest is the last in order. */
static bool judge_profile(sifter *s, uint32_t at)
{
    static const char middle[] = "plugins/profile/";
    const char *path = s->entries[at].path, *folder = strstr(path, middle), *base = tt_base_name(path);
    if (!folder || s->entries[at].is_passed || s->facts[at].kind != OTHER_TRACE ||
        strchr(folder + strlen(middle), '/') != base - 1)
        return true;
    s->text.len = 0;
    tt_buf_printf(&s->text, "%.*s/%s", (int)(folder - path), path, base);
    uint32_t host = tt_intern(&s->hosts, tt_buf_view(&s->text)), earlier = tt_map_get(&s->by_host, host, 0);
    if (earlier != TT_NONE)
        pass(&s->entries[earlier], TT_EARLIER_RUN);
    return host != TT_NONE && tt_map_put(&s->by_host, host, 0, at);
}

/* logs.4711.bin keeps its name when logs.bin is set aside, but it began before the present one did. */
static void judge_child(sifter *s, size_t at)
{
    const char *path = s->entries[at].path, *extension = strrchr(path, '.');
    tt_str stem = extension && s->facts[at].start ? without_number(tt_str_between(path, extension)) : TT_STR("");
    if (!stem.len)
        return;
    s->text.len = 0;
    tt_buf_str(&s->text, stem);
    tt_buf_str(&s->text, tt_cstr(extension));
    uint32_t parent = find(s, tt_buf_view(&s->text));
    if (parent != TT_NONE && s->facts[parent].has_earlier && s->facts[at].start < s->facts[parent].start)
        pass(&s->entries[at], TT_EARLIER_RUN);
}

/* Of the logs of one run, the largest has the most of it. */
static bool judge_run(sifter *s, uint32_t at)
{
    if (s->entries[at].is_passed || !s->facts[at].run)
        return true;
    uint32_t best = tt_map_get(&s->by_run, s->facts[at].run, 0);
    bool is_better = best == TT_NONE || s->facts[at].size > s->facts[best].size;
    if (best != TT_NONE)
        pass(&s->entries[is_better ? best : at], TT_COPY_OF_RUN);
    return !is_better || tt_map_put(&s->by_run, s->facts[at].run, 0, at);
}

static tt_status sift(sifter *s, size_t count, tt_error *err)
{
    bool has_original = false;
    for (size_t i = 0; i < count; i++)
        TT_NEED(tt_intern(&s->paths, tt_cstr(s->entries[i].path)) == i, err);
    for (size_t i = 0; i < count; i++) {
        TT_TRY(look_at(s, i, err));
        has_original |= !s->entries[i].is_passed && (s->facts[i].kind == LOG || s->facts[i].kind == OTHER_TRACE);
    }
    for (size_t i = 0; i < count; i++) {
        judge_name(s, i);
        judge_format(s, i);
        judge_origin(s, i, count);
    }
    for (uint32_t i = 0; i < count; i++) {
        judge_child(s, i);
        TT_NEED(judge_run(s, i) && judge_profile(s, i) && !s->text.failed, err);
        if (has_original && s->facts[i].kind == OUTPUT)
            pass(&s->entries[i], TT_COPY_OF_RUN);
    }
    return TT_OK;
}

tt_status tt_pass_over_copies(tt_listed *entries, size_t count, tt_error *err)
{
    if (count < 2)
        return TT_OK;
    sifter s = {.entries = entries, .facts = calloc(count, sizeof *s.facts)};
    tt_status status = s.facts ? sift(&s, count, err) : tt_no_memory(err);
    tt_interner_free(&s.paths);
    tt_interner_free(&s.hosts);
    tt_map_free(&s.by_run);
    tt_map_free(&s.by_host);
    free(s.facts);
    free(s.text.at);
    return status;
}
