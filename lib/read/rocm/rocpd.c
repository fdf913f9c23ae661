/* rocpd, rocprofv3's SQLite database. Each process has a set of tables whose names end alike, and a merged file has
 * several. Views, which join the sets, are never run, and nodes' names, commands and environments are never selected.
 *
 * From version 4 of the schema, a row's thread, agent and stream are those of its track, and its times may be in a
 * table of their own. */
#include <inttypes.h>
#include <stdio.h>

#include "read/rocm/records.h"
#include "read/rocm/rocm.h"
#include "util/json_value.h"
#include "util/text.h"

#define KERNELS "rocpd_kernel_dispatch"

/* Every selection of records starts with the place, which is all of a track's; OWN is the first of its own. */
enum { PID, TID, AGENT, STREAM, QUEUE, TRACK, EVENT, START, END, START_ID, END_ID, OWN };
#define PLACE "pid tid agent_id stream_id queue_id "
#define SPAN PLACE "track_id event_id start end start_id end_id "

/* Tables whose rows are fetched by id. */
enum { STRINGS, CATEGORIES, EVENTS, TRACKS, TIMES, PROCESSES, THREADS, LOOKUPS };
enum { EVENT_CATEGORY, EVENT_CORRELATION, EVENT_DATA };
static const char *const lookups[LOOKUPS][2] = {
    {"rocpd_string", "string"},   {"rocpd_info_category", "name"}, {"rocpd_event", "category_id stack_id extdata"},
    {"rocpd_track", PLACE},       {"rocpd_timestamp", "value"},    {"rocpd_info_process", "pid"},
    {"rocpd_info_thread", "tid"},
};

enum { MOST_PROCESSES = 4096, MOST_SCANNED = 5000000 };

typedef struct {
    tt_sqlite_input *database;
    tt_rocm rocm;
    const char *suffix;
    sqlite3_stmt *row, *by_id[LOOKUPS];
    int64_t last_id[LOOKUPS];
    bool is_at_last[LOOKUPS];
    const char *table; /* With the next: where `row` is. */
    uint64_t row_number;
    uint64_t scanned; /* Rows passed over in tables that have no index. */
    tt_buf text;
    tt_status status; /* Of a look-up that failed in the middle of a row. */
    tt_error *err;
} reader;

static bool has(sqlite3_stmt *row, int column)
{
    return row && sqlite3_column_type(row, column) == SQLITE_INTEGER;
}

/* 0 if there is none. */
static int64_t number(sqlite3_stmt *row, int column)
{
    return has(row, column) ? sqlite3_column_int64(row, column) : 0;
}

static tt_str text_of(sqlite3_stmt *row, int column)
{
    const char *text = row ? (const char *)sqlite3_column_text(row, column) : NULL;
    return text ? (tt_str){text, (size_t)sqlite3_column_bytes(row, column)} : TT_STR("");
}

static tt_status fail(const reader *r, const char *cause)
{
    return tt_fail_in(r->err, TT_BAD_INPUT, r->database->name, "row %" PRIu64 " of %s%.64s: %s", r->row_number,
                      r->table, r->suffix, cause);
}

static tt_status step(reader *r, sqlite3_stmt *statement, bool *has_row)
{
    tt_status status = tt_sqlite_step(r->database, statement, has_row, r->err);
    if (status != TT_BAD_INPUT)
        return status;
    char cause[160];
    snprintf(cause, sizeof cause, "cannot read this SQLite database: %s; copy it again",
             sqlite3_errmsg(r->database->db));
    return fail(r, cause);
}

static tt_status prepare(reader *r, const char *table, const char *columns, const char *rest, sqlite3_stmt **out)
{
    sqlite3_finalize(*out);
    *out = NULL;
    char *quoted = sqlite3_mprintf("\"%w%w\"", table, r->suffix);
    TT_NEED(quoted, r->err);
    tt_status status = tt_sqlite_select(r->database, quoted, columns, rest, out, r->err);
    sqlite3_free(quoted);
    return status;
}

/* The row of `table` whose id is in that column, until the next from that table; or NULL. */
static sqlite3_stmt *follow(reader *r, sqlite3_stmt *row, int column, unsigned table)
{
    sqlite3_stmt *by_id = r->by_id[table];
    if (!by_id || !has(row, column) || r->status != TT_OK)
        return NULL;
    int64_t id = number(row, column);
    if (!r->is_at_last[table] || r->last_id[table] != id) {
        sqlite3_reset(by_id);
        sqlite3_bind_int64(by_id, 1, r->last_id[table] = id);
        r->status = step(r, by_id, &r->is_at_last[table]);
        r->scanned += (uint64_t)sqlite3_stmt_status(by_id, SQLITE_STMTSTATUS_FULLSCAN_STEP, true);
        if (r->scanned > MOST_SCANNED)
            r->status =
                fail(r, "the tables that it refers to have lost their keys, and searching them is past the limit "
                        "of 5,000,000 rows; give the file that rocprofv3 wrote");
    }
    return r->is_at_last[table] ? by_id : NULL;
}

/* rocprofv3 gives a process or a thread its own number as its id, but other writers do not. */
static int64_t system_id(reader *r, sqlite3_stmt *row, int column, unsigned table)
{
    sqlite3_stmt *about = follow(r, row, column, table);
    return has(about, 0) ? number(about, 0) : number(row, column);
}

static int64_t time_in(reader *r, int column, int id_column)
{
    return has(r->row, column) ? number(r->row, column) : number(follow(r, r->row, id_column, TIMES), 0);
}

static tt_rocm_record common_fields(reader *r)
{
    sqlite3_stmt *place = has(r->row, PID) ? r->row : follow(r, r->row, TRACK, TRACKS);
    return (tt_rocm_record){
        .correlation = number(follow(r, r->row, EVENT, EVENTS), EVENT_CORRELATION),
        .start = time_in(r, START, START_ID),
        .end = time_in(r, END, END_ID),
        .pid = system_id(r, place, PID, PROCESSES),
        .thread = system_id(r, place, TID, THREADS),
        .stream = number(place, has(place, STREAM) ? STREAM : QUEUE),
        .agent = number(place, AGENT),
    };
}

/* These complete a record, and leave any text in `text`. False if it is to be ignored. */

static bool take_kernel(reader *r, tt_rocm_record *record)
{
    enum { KERNEL = OWN, GRID, BLOCK = GRID + 3 };
    record->kind = TT_ROCM_KERNEL;
    record->name = number(r->row, KERNEL);
    for (int i = 0; i < 3; i++) {
        record->grid[i] = (uint32_t)number(r->row, GRID + i);
        record->block[i] = (uint32_t)number(r->row, BLOCK + i);
    }
    return true;
}

static bool take_copy(reader *r, tt_rocm_record *record)
{
    enum { TO = OWN, FROM, SIZE };
    record->kind = TT_ROCM_COPY;
    record->agent = number(r->row, TO);
    record->source_agent = number(r->row, FROM);
    record->bytes = number(r->row, SIZE);
    return true;
}

/* Scratch memory has no address. */
static bool take_allocation(reader *r, tt_rocm_record *record)
{
    enum { TYPE = OWN, LEVEL, ADDRESS, SIZE };
    bool frees = tt_str_equal(text_of(r->row, TYPE), TT_STR("FREE"));
    record->kind = frees ? TT_ROCM_FREE : TT_ROCM_ALLOC;
    record->address = number(r->row, ADDRESS);
    record->bytes = number(r->row, SIZE);
    return (frees || tt_str_equal(text_of(r->row, TYPE), TT_STR("ALLOC"))) &&
           !tt_str_equal(text_of(r->row, LEVEL), TT_STR("SCRATCH"));
}

/* As "HIP_RUNTIME_API_EXT" or "hip_api". */
static bool is_of_calls(reader *r, sqlite3_stmt *event)
{
    tt_str category = text_of(follow(r, event, EVENT_CATEGORY, r->by_id[CATEGORIES] ? CATEGORIES : STRINGS), 0);
    return strcasestr(category.at, "_api") && !strcasestr(category.at, "marker");
}

/* One of a range's name and its event's message is its text, and the other is the ROCTx function. */
static void take_message(reader *r, sqlite3_stmt *event, tt_rocm_record *record)
{
    tt_str data = text_of(event, EVENT_DATA), name = tt_buf_view(&r->text);
    json_t *parsed = tt_str_has(data, "message") ? tt_json_load(data, 0, NULL, &r->text.failed) : NULL;
    const json_t *given = json_object_get(parsed, "message");
    if (json_is_string(given)) {
        tt_str message = {json_string_value(given), json_string_length(given)};
        record->is_of_process = tt_rocm_starts_process_range(name) || tt_rocm_starts_process_range(message);
        if (!name.len || (tt_str_starts(name, TT_STR("roctx")) && !tt_str_starts(message, TT_STR("roctx")))) {
            r->text.len = 0;
            tt_buf_str(&r->text, message);
        }
    }
    json_decref(parsed);
}

static bool take_region(reader *r, tt_rocm_record *record)
{
    enum { NAME = OWN };
    sqlite3_stmt *event = follow(r, r->row, EVENT, EVENTS);
    record->kind = is_of_calls(r, event) ? TT_ROCM_CALL : TT_ROCM_RANGE;
    tt_buf_str(&r->text, text_of(follow(r, r->row, NAME, STRINGS), 0));
    if (record->kind == TT_ROCM_RANGE)
        take_message(r, event, record);
    return true;
}

/* Those with no message are samples of counters and stacks. */
static bool take_sample(reader *r, tt_rocm_record *record)
{
    record->kind = TT_ROCM_RANGE;
    take_message(r, follow(r, r->row, EVENT, EVENTS), record);
    return r->text.len > 0;
}

typedef struct {
    const char *name, *columns;
    bool (*take)(reader *r, tt_rocm_record *record);
} record_table;

static const record_table tables[] = {
    {"rocpd_region", SPAN "name_id", take_region},
    {"rocpd_sample", PLACE "track_id event_id timestamp timestamp timestamp_id timestamp_id", take_sample},
    {KERNELS, SPAN "kernel_id! grid_size_x grid_size_y grid_size_z workgroup_size_x workgroup_size_y workgroup_size_z",
     take_kernel},
    {"rocpd_memory_copy", SPAN "dst_agent_id! src_agent_id! size", take_copy},
    {"rocpd_memory_allocate", SPAN "type level address size", take_allocation},
};

static tt_status begin_table(reader *r, const char *table, const char *columns)
{
    r->table = table;
    r->row_number = 0;
    return prepare(r, table, columns, "", &r->row);
}

/* False at the end, or with `status` set. */
static bool next_row(reader *r)
{
    bool has_row = false;
    r->row_number++;
    if (r->status == TT_OK)
        r->status = step(r, r->row, &has_row);
    return has_row;
}

static tt_status read_records(reader *r, const record_table *table)
{
    tt_source *source = tt_builder_source(&r->rocm.builder);
    TT_TRY(begin_table(r, table->name, table->columns));
    while (next_row(r)) {
        tt_rocm_record record = common_fields(r);
        r->text.len = 0;
        bool is_wanted = table->take(r, &record);
        TT_TRY(r->status);
        TT_NEED(!r->text.failed, r->err);
        if (r->text.len > TT_MAX_STRING)
            return fail(r, "its name has over 8 MiB, the limit");
        if (is_wanted && tt_rocm_has_times(&record))
            TT_TRY(tt_rocm_add(&r->rocm, &record, tt_buf_view(&r->text)));
        else
            tt_tally(source, is_wanted ? TT_TALLY_BAD_TIME : TT_TALLY_IGNORED, 1, "%s, row %" PRIu64 " of %s",
                     source->path, r->row_number, table->name);
    }
    return r->status;
}

static tt_status define(reader *r, tt_rocm_table table, uint32_t value)
{
    if (r->rocm.builder.namer.past_limit)
        return fail(r, "its name has over 8 MiB, the limit");
    tt_status status = tt_rocm_define(&r->rocm, table, number(r->row, 0), value);
    return status == TT_BAD_INPUT ? fail(r, TT_ROCM_TOO_MANY_NAMES) : status;
}

static tt_status read_names(reader *r)
{
    TT_TRY(begin_table(r, "rocpd_info_agent", "id! type type_index"));
    for (uint32_t gpus = 0; next_row(r);) {
        bool is_gpu = tt_str_equal(text_of(r->row, 1), TT_STR("GPU"));
        uint32_t index = has(r->row, 2) ? (uint16_t)number(r->row, 2) : gpus;
        gpus += is_gpu;
        TT_TRY(define(r, TT_ROCM_GPUS, is_gpu ? index : TT_ROCM_CPU));
    }
    TT_TRY(r->status);
    TT_TRY(begin_table(r, "rocpd_info_kernel_symbol", "id! display_name kernel_name"));
    while (next_row(r)) {
        tt_str name = text_of(r->row, text_of(r->row, 1).len ? 1 : 2);
        TT_TRY(define(r, TT_ROCM_KERNELS, tt_namer_string(&r->rocm.builder.namer, name)));
    }
    return r->status;
}

static tt_status read_process(reader *r)
{
    for (size_t i = 0; i < LOOKUPS; i++) {
        r->is_at_last[i] = false;
        TT_TRY(prepare(r, lookups[i][0], lookups[i][1], "WHERE id = ?", &r->by_id[i]));
    }
    TT_TRY(read_names(r));
    for (size_t i = 0; i < TT_COUNT(tables); i++)
        TT_TRY(read_records(r, &tables[i]));
    return tt_rocm_end_process(&r->rocm, 0);
}

/* Every set has a table of kernels, even if it is empty. */
static tt_status list_sets(tt_sqlite_input *database, sqlite3_stmt **sets, tt_error *err)
{
    return tt_sqlite_select(database, "sqlite_master", "name", "WHERE type = 'table' AND name GLOB '" KERNELS "*'",
                            sets, err);
}

tt_status tt_is_rocpd(tt_sqlite_input *database, bool *is, tt_error *err)
{
    sqlite3_stmt *sets;
    TT_TRY(list_sets(database, &sets, err));
    return tt_sqlite_step(database, sets, is, err);
}

static tt_status read_database(reader *r, tt_trace *trace)
{
    sqlite3_stmt *sets;
    TT_TRY(tt_rocm_begin(&r->rocm, trace, r->database->name, r->err));
    TT_TRY(list_sets(r->database, &sets, r->err));
    for (bool has_set;;) {
        TT_TRY(tt_sqlite_step(r->database, sets, &has_set, r->err));
        if (!has_set)
            return tt_rocm_finish(&r->rocm, "rocpd");
        if (r->rocm.processes == MOST_PROCESSES)
            return tt_fail_in(r->err, TT_BAD_INPUT, r->database->name, "it has over %d processes, the limit",
                              MOST_PROCESSES);
        tt_str name = text_of(sets, 0);
        TT_NEED(tt_cut_prefix(&name, KERNELS), r->err);
        r->suffix = name.at;
        TT_TRY(read_process(r));
    }
}

tt_status tt_read_rocpd(tt_trace *trace, tt_sqlite_input *database, tt_error *err)
{
    reader r = {.database = database, .err = err};
    tt_status status = read_database(&r, trace);
    tt_rocm_free(&r.rocm);
    free(r.text.at);
    return status;
}
