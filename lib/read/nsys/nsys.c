/* Nsight Systems' SQLite export, with events named as PyTorch's profiler names them.
 *
 * An export also holds its recorder's environment, command line and output, partly in StringIds. So only the tables
 * named here are read, and a string is fetched only when an event refers to it. */
#include <inttypes.h>
#include <stdio.h>

#include "read/common/builder.h"
#include "read/common/nvtx_range.h"
#include "read/common/readers.h"

/* Every table's selection starts with these; OWN is the first of its own. */
enum { START, END, GLOBAL_ID, CORRELATION, OWN };
/* Those of a device's tables go on with these. */
enum { DEVICE = OWN, CONTEXT, STREAM, DETAILS };
#define ON_DEVICE "start! end! globalPid correlationId deviceId contextId streamId "
/* A global id is a thread in this many bits, under a process in as many, under a machine. */
enum { ID_BITS = 24, ID_MASK = (1 << ID_BITS) - 1 };

typedef struct {
    tt_sqlite_input *database;
    tt_builder builder;
    sqlite3_stmt *row, *string_by_id;
    tt_map strings;      /* By their ids in the export. */
    tt_map thread_names; /* Indexes into `name_ids`, by global id. */
    TT_VEC(int64_t) name_ids;
    tt_map tracks;
    int64_t time_base;
    uint64_t unfinished;
    tt_buf text;
    tt_status status; /* Of a look-up that failed in the middle of a row. */
    tt_error *err;
} reader;

static bool has(const reader *r, int column)
{
    return sqlite3_column_type(r->row, column) == SQLITE_INTEGER;
}

static int64_t number(const reader *r, int column)
{
    return sqlite3_column_int64(r->row, column);
}

static tt_str text_of(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? (tt_str){text, (size_t)sqlite3_column_bytes(row, column)} : TT_STR("");
}

/* Valid until the next call. Empty if the export lacks it. */
static tt_str look_up(reader *r, int64_t id)
{
    bool found = false;
    sqlite3_reset(r->string_by_id);
    sqlite3_bind_int64(r->string_by_id, 1, id);
    if (r->status == TT_OK)
        r->status = tt_sqlite_step(r->database, r->string_by_id, &found, r->err);
    return found ? text_of(r->string_by_id, 1) : TT_STR("");
}

static uint32_t string_of(reader *r, int64_t id)
{
    uint32_t string = tt_map_get(&r->strings, (uint64_t)id, 0);
    if (string == TT_NONE) {
        string = tt_namer_string(&r->builder.namer, look_up(r, id));
        r->builder.namer.failed |= !tt_map_put(&r->strings, (uint64_t)id, 0, string);
    }
    return string;
}

static uint32_t literal(reader *r, const char *text)
{
    return tt_namer_string(&r->builder.namer, tt_cstr(text));
}

static tt_status track_of(reader *r, bool on_device, uint32_t *id)
{
    uint64_t global = (uint64_t)number(r, GLOBAL_ID), process = global >> ID_BITS;
    uint64_t key = on_device ? process << ID_BITS | ((uint64_t)number(r, DEVICE) & ID_MASK) : global;
    int32_t stream = on_device ? (int32_t)number(r, STREAM) : 0;
    uint32_t space = on_device ? (uint32_t)stream << 1 | 1 : 0;
    *id = tt_map_get(&r->tracks, key, space);
    if (*id != TT_NONE)
        return TT_OK;
    uint32_t name = on_device ? TT_NONE : tt_map_get(&r->thread_names, global, 0);
    int64_t pid = (int64_t)(process & ID_MASK);
    tt_track track = {.sess = tt_namer_numbered(&r->builder.namer, "pid", pid),
                      .thread =
                          tt_namer_numbered(&r->builder.namer, "", on_device ? stream : (int64_t)(global & ID_MASK)),
                      .label = on_device         ? tt_namer_numbered(&r->builder.namer, "stream ", stream)
                               : name == TT_NONE ? 0
                                                 : string_of(r, r->name_ids.at[name]),
                      .group = tt_namer_numbered(&r->builder.namer, "", on_device ? number(r, DEVICE) : pid)};
    TT_TRY(tt_builder_track(&r->builder, process, track, id, r->err));
    TT_NEED(tt_map_put(&r->tracks, key, space, *id), r->err);
    return TT_OK;
}

/* An attribute from `count` columns, a list if they are several. */
static void add_numbers(reader *r, const char *key, int column, int count)
{
    if (!has(r, column))
        return;
    r->text.len = 0;
    for (int i = 0; i < count; i++)
        tt_buf_printf(&r->text, "%s%" PRId64, count == 1 ? "" : i ? "," : "[", number(r, column + i));
    tt_buf_str(&r->text, count == 1 ? TT_STR("") : TT_STR("]"));
    tt_namer *namer = &r->builder.namer;
    namer->failed |= !TT_PUSH(namer->attrs, (tt_attr){literal(r, key), tt_namer_string(namer, tt_buf_view(&r->text))});
}

static uint32_t device_site(reader *r, uint32_t name, const char *category)
{
    add_numbers(r, "device", DEVICE, 1);
    add_numbers(r, "context", CONTEXT, 1);
    add_numbers(r, "stream", STREAM, 1);
    return tt_namer_site(&r->builder.namer,
                         (tt_site){.name = name,
                                   .category = literal(r, category),
                                   .device = tt_namer_numbered(&r->builder.namer, "cuda:", number(r, DEVICE))});
}

static uint32_t kernel_site(reader *r)
{
    enum { DEMANGLED = DETAILS, SHORT, REGISTERS, GRID, BLOCK = GRID + 3 };
    uint32_t name = has(r, DEMANGLED) ? string_of(r, number(r, DEMANGLED)) : 0;
    if (!name && has(r, SHORT))
        name = string_of(r, number(r, SHORT));
    add_numbers(r, "registers per thread", REGISTERS, 1);
    add_numbers(r, "grid", GRID, 3);
    add_numbers(r, "block", BLOCK, 3);
    return device_site(r, name ? name : literal(r, "(unknown kernel)"), "kernel");
}

/* By default, Nsight records a CUDA graph's run as a whole, and not its kernels. */
static uint32_t graph_site(reader *r)
{
    return device_site(r, tt_namer_numbered(&r->builder.namer, "CUDA graph ", number(r, DETAILS)), "kernel");
}

static const char *word_for(const reader *r, int column, const char *const *words, size_t count)
{
    return has(r, column) && (uint64_t)number(r, column) < count ? words[number(r, column)] : "Unknown";
}

static const char *memory_kind(const reader *r, int column)
{
    static const char *const kinds[] = {"Pageable", "Pinned",        "Device",        "Array",
                                        "Managed",  "Device Static", "Managed Static"};
    return word_for(r, column, kinds, TT_COUNT(kinds));
}

static uint32_t copy_site(reader *r)
{
    enum { BYTES = DETAILS, WAY, FROM, TO };
    static const char *const ways[] = {"Unknown", "HtoD", "DtoH", "HtoA", "AtoH",     "AtoA",     "AtoD",
                                       "DtoA",    "DtoD", "HtoH", "PtoP", "UVM HtoD", "UVM DtoH", "UVM DtoD"};
    char name[64];
    snprintf(name, sizeof name, "Memcpy %s (%s -> %s)", word_for(r, WAY, ways, TT_COUNT(ways)), memory_kind(r, FROM),
             memory_kind(r, TO));
    add_numbers(r, "bytes", BYTES, 1);
    return device_site(r, literal(r, name), "gpu_memcpy");
}

static uint32_t fill_site(reader *r)
{
    enum { BYTES = DETAILS, KIND };
    char name[32];
    snprintf(name, sizeof name, "Memset (%s)", memory_kind(r, KIND));
    add_numbers(r, "bytes", BYTES, 1);
    return device_site(r, literal(r, name), "gpu_memset");
}

static uint32_t wait_site(reader *r)
{
    static const char *const kinds[] = {"Unknown", "Event Sync", "Stream Wait Event", "Stream Sync", "Context Sync"};
    return device_site(r, literal(r, word_for(r, DETAILS, kinds, TT_COUNT(kinds))), "cuda_sync");
}

/* "cudaMalloc_v3020" ends in the release that brought it, but the "_v2" of "cuMemAlloc_v2" is part of the name. */
static uint32_t call_site(reader *r)
{
    tt_str name = look_up(r, number(r, OWN));
    const char *end = name.at + name.len, *last = memrchr(name.at, '_', name.len);
    if (last && end - last >= (ptrdiff_t)strlen("_v3020") && last[1] == 'v' && tt_skip_digits(last + 2, end) == end)
        name = tt_str_between(name.at, last);
    tt_namer *namer = &r->builder.namer;
    bool of_runtime = tt_str_starts(name, TT_STR("cuda"));
    return tt_namer_site(namer, (tt_site){.name = tt_namer_string(namer, name.len ? name : TT_STR("(unknown call)")),
                                          .category = literal(r, of_runtime ? "cuda_runtime" : "cuda_driver")});
}

/* False for a row that only names a domain, a category or a thread. */
static bool name_nvtx(reader *r, tt_event *event)
{
    enum { TYPE = OWN, TEXT, TEXT_ID };
    enum { MARK = 34, PUSH_POP = 59, START_END = 60, TEXT_MARK = 65, TEXT_PUSH_POP = 70, TEXT_START_END = 71 };
    tt_namer *namer = &r->builder.namer;
    int64_t type = number(r, TYPE);
    bool is_mark = type == MARK || type == TEXT_MARK;
    if (!is_mark && type != PUSH_POP && type != START_END && type != TEXT_PUSH_POP && type != TEXT_START_END)
        return false;
    tt_str text = text_of(r->row, TEXT);
    if (!text.len && has(r, TEXT_ID))
        text = look_up(r, number(r, TEXT_ID));
    if (is_mark) {
        event->kind = TT_EV_MARK;
        event->site =
            tt_namer_site(namer, (tt_site){.name = tt_namer_string(namer, text), .category = literal(r, "nvtx")});
    } else {
        tt_name_nvtx_range(namer, text, event);
        if (event->kind == TT_EV_SCOPE && (type == START_END || type == TEXT_START_END))
            tt_set_value(event, TT_V_TASK, TT_WHOLE_PROCESS);
    }
    return true;
}

typedef struct {
    const char *name, *columns;
    uint8_t kind;
    uint32_t (*site)(reader *r); /* It depends only on the table's own columns. NULL for NVTX. */
} event_table;

static const event_table tables[] = {
    {"NVTX_EVENTS", "start! end globalTid correlationId eventType! text textId", TT_EV_SCOPE, NULL},
    {"CUPTI_ACTIVITY_KIND_RUNTIME", "start! end! globalTid correlationId nameId!", TT_EV_CALL, call_site},
    {"CUPTI_ACTIVITY_KIND_KERNEL",
     ON_DEVICE "demangledName shortName registersPerThread gridX gridY gridZ blockX blockY blockZ", TT_EV_KERNEL,
     kernel_site},
    {"CUPTI_ACTIVITY_KIND_GRAPH_TRACE", ON_DEVICE "graphId", TT_EV_KERNEL, graph_site},
    {"CUPTI_ACTIVITY_KIND_MEMCPY", ON_DEVICE "bytes copyKind srcKind dstKind", TT_EV_COPY, copy_site},
    {"CUPTI_ACTIVITY_KIND_MEMSET", ON_DEVICE "bytes memKind", TT_EV_FILL, fill_site},
    {"CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", ON_DEVICE "syncType", TT_EV_DEVICE_NOTE, wait_site},
};

static uint32_t site_of(reader *r, const event_table *table)
{
    tt_namer *namer = &r->builder.namer;
    tt_key_begin(namer, (char)(table - tables));
    for (int column = OWN, count = sqlite3_column_count(r->row); column < count; column++) {
        int64_t value = has(r, column) ? number(r, column) : INT64_MIN;
        tt_buf_add(&namer->key, &value, sizeof value);
    }
    uint64_t site;
    return (uint32_t)(tt_namer_recall(namer, &site) ? site : tt_namer_remember(namer, table->site(r)));
}

static bool time_in(const reader *r, int column, int64_t *time)
{
    return has(r, column) && !__builtin_add_overflow(number(r, column), r->time_base, time) && *time > -TT_TIME_LIMIT &&
           *time < TT_TIME_LIMIT;
}

static bool take_times(reader *r, const event_table *table, tt_event *event)
{
    int64_t end;
    if (!time_in(r, START, &event->time))
        return false;
    if (event->kind == TT_EV_MARK)
        return true;
    if (!table->site && sqlite3_column_type(r->row, END) == SQLITE_NULL) { /* Open when the recording stopped. */
        event->span = UINT64_C(1) << 62 | r->unfinished++;
        event->has |= TT_HAS_SPAN_ID;
        return true;
    }
    if (!time_in(r, END, &end) || end < event->time)
        return false;
    event->span = (uint64_t)(end - event->time);
    event->has |= TT_HAS_LENGTH;
    return true;
}

static tt_status read_row(reader *r, const event_table *table, uint64_t row)
{
    tt_source *source = tt_builder_source(&r->builder);
    tt_event event = {.kind = table->kind};
    if (table->site) {
        event.site = site_of(r, table);
        if (has(r, CORRELATION))
            tt_set_value(&event, TT_V_CORRELATION, number(r, CORRELATION));
    } else if (!name_nvtx(r, &event)) {
        tt_tally(source, TT_TALLY_IGNORED, 1, "%s", source->path);
        return TT_OK;
    }
    if (!take_times(r, table, &event)) {
        tt_tally(source, TT_TALLY_BAD_TIME, 1, "%s, row %" PRIu64 " of %s", source->path, row, table->name);
        return TT_OK;
    }
    TT_TRY(track_of(r, table->kind >= TT_EV_KERNEL, &event.track));
    TT_TRY(r->status);
    if (r->builder.namer.past_limit)
        return tt_fail_in(r->err, TT_BAD_INPUT, source->path,
                          "row %" PRIu64 " of %s: its name has over %d MiB, the limit", row, table->name,
                          TT_MAX_STRING >> 20);
    return tt_builder_add(&r->builder, &event, r->err);
}

static tt_status read_table(reader *r, const event_table *table, bool *found)
{
    TT_TRY(tt_sqlite_select(r->database, table->name, table->columns, "", &r->row, r->err));
    *found |= r->row != NULL;
    for (uint64_t row = 1;; row++) {
        bool has_row;
        TT_TRY(tt_sqlite_step(r->database, r->row, &has_row, r->err));
        if (!has_row)
            return TT_OK;
        TT_TRY(read_row(r, table, row));
    }
}

static tt_status read_thread_names(reader *r)
{
    TT_TRY(tt_sqlite_select(r->database, "ThreadNames", "globalTid nameId", "", &r->row, r->err));
    for (bool has_row;;) {
        TT_TRY(tt_sqlite_step(r->database, r->row, &has_row, r->err));
        if (!has_row)
            return TT_OK;
        TT_NEED(!has(r, 1) || (tt_map_put(&r->thread_names, (uint64_t)number(r, 0), 0, (uint32_t)r->name_ids.len) &&
                               TT_PUSH(r->name_ids, number(r, 1))),
                r->err);
    }
}

static tt_status read_time_base(reader *r)
{
    bool has_row;
    TT_TRY(tt_sqlite_select(r->database, "TARGET_INFO_SESSION_START_TIME", "utcEpochNs", "", &r->row, r->err));
    TT_TRY(tt_sqlite_step(r->database, r->row, &has_row, r->err));
    r->time_base = has_row ? number(r, 0) : 0;
    /* With --ts-normalize, times count from the epoch already. No recording lasts half as long as the epoch has. */
    for (size_t i = 0; i < TT_COUNT(tables) && r->time_base > 0; i++) {
        TT_TRY(tt_sqlite_select(r->database, tables[i].name, "start", "LIMIT 1", &r->row, r->err));
        TT_TRY(tt_sqlite_step(r->database, r->row, &has_row, r->err));
        if (has_row && r->time_base > INT64_C(1) << 59 && number(r, 0) > r->time_base / 2)
            r->time_base = 0;
    }
    return TT_OK;
}

static tt_status read_export(reader *r, tt_trace *trace)
{
    const char *path = r->database->name;
    TT_TRY(tt_sqlite_select(r->database, "StringIds", "id! value!", "WHERE id = ?", &r->string_by_id, r->err));
    TT_TRY(tt_builder_begin(&r->builder, trace, path, true, r->err));
    TT_TRY(read_time_base(r));
    TT_TRY(read_thread_names(r));
    bool found = false;
    for (size_t i = 0; i < TT_COUNT(tables); i++)
        TT_TRY(read_table(r, &tables[i], &found));
    if (!found)
        return tt_fail_in(r->err, TT_NOT_A_TRACE, path,
                          "this export has no CUDA or NVTX events; record with 'nsys profile --trace=cuda,nvtx'");
    TT_TRY(tt_namer_check(&r->builder.namer, path, 0, r->err));
    TT_NEED(!r->text.failed, r->err);
    return tt_builder_finish(&r->builder, "nsys", (tt_source_traits){.nanoseconds = true, .is_process = true}, r->err);
}

tt_status tt_read_nsys(tt_trace *trace, tt_sqlite_input *database, tt_error *err)
{
    reader r = {.database = database, .err = err};
    tt_status status = read_export(&r, trace);
    tt_builder_free(&r.builder);
    tt_map_free(&r.strings);
    tt_map_free(&r.thread_names);
    tt_map_free(&r.tracks);
    free(r.name_ids.at);
    free(r.text.at);
    return status;
}
