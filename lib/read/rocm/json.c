/* rocprofv3's JSON: an object for each process, with its tables of names and its lists of records in any order.
 * Of its metadata, which has the host's name and the command line, only the pid is read. */
#include <inttypes.h>

#include "read/rocm/json_cursor.h"
#include "read/rocm/records.h"
#include "read/rocm/rocm.h"

#define TOP_KEY "rocprofiler-sdk-tool"
#define IS(text, literal) tt_str_equal(text, TT_STR(literal))

enum { OBJECT_DEPTH = 4, OPERATION_BITS = 32 };

typedef struct {
    tt_json_cursor cursor;
    tt_rocm rocm;
    tt_json_members levels[OBJECT_DEPTH]; /* The members of the item in hand, and of the objects in it. */
    tt_str item;
    uint64_t item_offset;
    tt_buf text;
    int64_t pid;
} reader;

/* A record as it is being read. */
typedef struct {
    tt_rocm_record record;
    int64_t kind, operation, queue;
    bool has_stream;
} fields;

bool tt_is_rocprofv3_json(tt_str head)
{
    size_t at = 0, braces = 0;
    for (; at < head.len && head.at[at] && strchr("{ \t\r\n", head.at[at]); at++)
        braces += head.at[at] == '{';
    return braces == 1 && tt_str_starts((tt_str){head.at + at, head.len - at}, TT_STR("\"" TOP_KEY "\""));
}

static void keep_failure(reader *r, tt_status status)
{
    if (r->cursor.status == TT_OK)
        r->cursor.status = status;
}

static bool key_is(const reader *r, const char *key)
{
    return tt_str_equal(tt_buf_view(&r->cursor.key), tt_cstr(key));
}

/* Takes the array's next item, whose members are then `levels[0]`. */
static bool next_item(reader *r)
{
    if (!tt_json_next_item(&r->cursor))
        return false;
    r->item = tt_json_take_object(&r->cursor, &r->levels[0]);
    r->item_offset = tt_json_offset(&r->cursor) - r->item.len;
    return r->item.len > 0;
}

static tt_str member_of(const tt_json_members *members, const char *key)
{
    tt_str wanted = tt_cstr(key);
    for (size_t i = 0; i < members->len; i++)
        if (tt_str_equal(members->at[i].key, wanted))
            return members->at[i].value;
    return TT_STR("");
}

/* Of a value that has been checked; none if it is no object. */
static const tt_json_members *members_of(reader *r, tt_str value, size_t level)
{
    tt_json json = {.end = r->item.at + r->item.len};
    tt_json_members *members = &r->levels[level];
    members->len = 0;
    if (value.len && value.at[0] == '{' && !tt_json_object(&json, value.at, members) && !json.cause)
        keep_failure(r, tt_no_memory(r->cursor.err));
    return members;
}

/* 0 if it is none. */
static int64_t integer(tt_str value)
{
    int64_t number;
    return tt_json_integer(value, &number) ? number : 0;
}

/* An id is a number, or an object that has one. */
static int64_t id_in(reader *r, tt_str value, const char *key)
{
    bool is_object = value.len && value.at[0] == '{';
    return integer(is_object ? member_of(members_of(r, value, OBJECT_DEPTH - 1), key) : value);
}

static void read_sizes(reader *r, tt_str value, uint32_t sizes[3])
{
    static const char *const axes[] = {"x", "y", "z"};
    const tt_json_members *members = members_of(r, value, OBJECT_DEPTH - 1);
    for (size_t i = 0; i < TT_COUNT(axes); i++)
        sizes[i] = (uint32_t)integer(member_of(members, axes[i]));
}

static void read_field(reader *r, tt_json_member m, fields *to)
{
    tt_rocm_record *record = &to->record;
    if (IS(m.key, "kind")) {
        to->kind = integer(m.value);
    } else if (IS(m.key, "operation")) {
        to->operation = integer(m.value);
    } else if (IS(m.key, "thread_id")) {
        record->thread = integer(m.value);
    } else if (IS(m.key, "correlation_id")) {
        record->correlation = id_in(r, m.value, "internal");
    } else if (IS(m.key, "start_timestamp")) {
        record->start = integer(m.value);
    } else if (IS(m.key, "end_timestamp")) {
        record->end = integer(m.value);
    } else if (IS(m.key, "stream_id")) {
        record->stream = id_in(r, m.value, "handle");
        to->has_stream = true;
    } else if (IS(m.key, "queue_id")) {
        to->queue = id_in(r, m.value, "handle");
    } else if (IS(m.key, "agent_id") || IS(m.key, "dst_agent_id")) {
        record->agent = id_in(r, m.value, "handle");
    } else if (IS(m.key, "src_agent_id")) {
        record->source_agent = id_in(r, m.value, "handle");
    } else if (IS(m.key, "kernel_id")) {
        record->name = integer(m.value);
    } else if (IS(m.key, "grid_size") || IS(m.key, "workgroup_size")) {
        read_sizes(r, m.value, IS(m.key, "grid_size") ? record->grid : record->block);
    } else if (IS(m.key, "bytes") || IS(m.key, "allocation_size")) {
        record->bytes = integer(m.value);
    } else if (IS(m.key, "address")) {
        record->address = id_in(r, m.value, "handle");
    }
}

/* A kernel's fields are partly in its `dispatch_info`, which a collection of counters has in its `dispatch_data`. */
static fields read_fields(reader *r)
{
    fields found = {0};
    const tt_json_members *members = &r->levels[0];
    for (size_t level = 1; level < OBJECT_DEPTH && members->len; level++) {
        tt_str inner = TT_STR("");
        for (const tt_json_member *m = members->at; m < TT_END(*members); m++) {
            if (IS(m->key, "dispatch_info") || IS(m->key, "dispatch_data"))
                inner = m->value;
            else
                read_field(r, *m, &found);
        }
        members = members_of(r, level + 1 < OBJECT_DEPTH ? inner : TT_STR(""), level);
    }
    return found;
}

static void count(reader *r, tt_tally_kind kind, uint64_t offset)
{
    tt_source *source = tt_builder_source(&r->rocm.builder);
    tt_tally(source, kind, 1, "%s, byte %" PRIu64, source->path, offset);
}

static int64_t operation_id(int64_t kind, int64_t operation)
{
    return (int64_t)((uint64_t)kind << OPERATION_BITS ^ (uint64_t)operation);
}

static void read_records(reader *r, tt_rocm_kind kind)
{
    enum { FREE = 3, VMEM_FREE };
    while (next_item(r)) {
        fields found = read_fields(r);
        tt_rocm_record *record = &found.record;
        bool frees = kind == TT_ROCM_ALLOC && (found.operation == FREE || found.operation == VMEM_FREE);
        record->kind = (uint8_t)(frees ? TT_ROCM_FREE : kind);
        if (kind == TT_ROCM_CALL || kind == TT_ROCM_RANGE)
            record->name = operation_id(found.kind, found.operation);
        if (!found.has_stream) /* Older releases know only the queues under the streams. */
            record->stream = found.queue;
        if (!r->levels[0].len)
            count(r, TT_TALLY_MALFORMED, r->item_offset);
        else if (!tt_rocm_has_times(record))
            count(r, TT_TALLY_BAD_TIME, r->item_offset);
        else
            keep_failure(r, tt_rocm_add(&r->rocm, record, TT_STR("")));
    }
}

static void read_lists(reader *r)
{
    static const struct {
        const char *key;
        tt_rocm_kind kind;
    } lists[] = {
        {"kernel_dispatch", TT_ROCM_KERNEL}, {"counter_collection", TT_ROCM_COUNTED_KERNEL},
        {"memory_copy", TT_ROCM_COPY},       {"memory_allocation", TT_ROCM_ALLOC},
        {"marker_api", TT_ROCM_RANGE},
    };
    while (tt_json_next_member(&r->cursor)) {
        size_t i = 0;
        while (i < TT_COUNT(lists) && !key_is(r, lists[i].key))
            i++;
        bool of_calls = tt_str_ends(tt_buf_view(&r->cursor.key), TT_STR("_api"));
        if (!tt_json_enter(&r->cursor, '['))
            continue;
        if (i < TT_COUNT(lists) || of_calls)
            read_records(r, i < TT_COUNT(lists) ? lists[i].kind : TT_ROCM_CALL);
        else
            while (next_item(r))
                count(r, TT_TALLY_IGNORED, r->item_offset);
    }
}

static void define(reader *r, tt_rocm_table table, int64_t id, uint32_t value)
{
    if (r->cursor.status != TT_OK)
        return;
    tt_status status = tt_rocm_define(&r->rocm, table, id, value);
    if (status == TT_BAD_INPUT)
        tt_json_cursor_fail(&r->cursor, tt_json_offset(&r->cursor), TT_ROCM_TOO_MANY_NAMES);
    keep_failure(r, status);
}

static void define_name(reader *r, tt_rocm_table table, int64_t id, tt_str json)
{
    tt_namer *namer = &r->rocm.builder.namer;
    define(r, table, id, tt_namer_json_text(namer, json));
    if (r->cursor.status == TT_OK)
        r->cursor.status = tt_namer_check(namer, r->cursor.input->file->name, r->item_offset, r->cursor.err);
}

static void read_agents(reader *r)
{
    enum { GPU = 2 };
    for (uint32_t gpus = 0; next_item(r);) {
        const tt_json_members *agent = &r->levels[0];
        tt_str given = member_of(agent, "logical_node_type_id");
        uint32_t index = TT_ROCM_CPU;
        if (integer(member_of(agent, "type")) == GPU) {
            index = given.len ? (uint16_t)integer(given) : gpus;
            gpus++;
        }
        define(r, TT_ROCM_GPUS, id_in(r, member_of(agent, "id"), "handle"), index);
    }
}

static void read_kernel_symbols(reader *r)
{
    while (next_item(r)) {
        tt_str name = member_of(&r->levels[0], "formatted_kernel_name");
        if (!tt_json_bare(name).len)
            name = member_of(&r->levels[0], "kernel_name");
        define_name(r, TT_ROCM_KERNELS, integer(member_of(&r->levels[0], "kernel_id")), name);
    }
}

/* A record's kind and operation are places in these lists. */
static void read_operations(reader *r)
{
    tt_json_cursor *c = &r->cursor;
    for (int64_t kind = 0; tt_json_next_item(c); kind++) {
        if (!tt_json_enter(c, '{'))
            continue;
        while (tt_json_next_member(c)) {
            if (!key_is(r, "operations"))
                tt_json_skip(c);
            else if (tt_json_enter(c, '['))
                for (int64_t operation = 0; next_item(r); operation++)
                    define_name(r, TT_ROCM_OPERATIONS, operation_id(kind, operation), r->item);
        }
    }
}

static void read_messages(reader *r)
{
    while (next_item(r)) {
        tt_rocm_record record = {.kind = TT_ROCM_MESSAGE, .correlation = integer(member_of(&r->levels[0], "key"))};
        r->text.len = 0;
        tt_json_unescape(&r->text, tt_json_bare(member_of(&r->levels[0], "value")));
        if (r->text.len > TT_MAX_STRING)
            tt_json_cursor_fail(&r->cursor, r->item_offset, "a range's name has over 8 MiB, the limit");
        else
            keep_failure(r, r->text.failed ? tt_no_memory(r->cursor.err)
                                           : tt_rocm_add(&r->rocm, &record, tt_buf_view(&r->text)));
    }
}

typedef struct {
    const char *key;
    char opener;
    void (*read)(reader *r); /* It starts inside the value. */
} part;

/* The list ends with a part that has no key. */
static void read_parts(reader *r, const part *parts)
{
    while (tt_json_next_member(&r->cursor)) {
        const part *it = parts;
        while (it->key && !key_is(r, it->key))
            it++;
        if (!it->key)
            tt_json_skip(&r->cursor);
        else if (tt_json_enter(&r->cursor, it->opener))
            it->read(r);
    }
}

static void read_strings(reader *r)
{
    static const part parts[] = {{"buffer_records", '[', read_operations}, {"marker_api", '[', read_messages}, {0}};
    read_parts(r, parts);
}

static void read_metadata(reader *r)
{
    while (tt_json_next_member(&r->cursor)) {
        if (key_is(r, "pid"))
            r->pid = integer(tt_json_take(&r->cursor));
        else
            tt_json_skip(&r->cursor);
    }
}

static void read_processes(reader *r)
{
    enum { MOST_PROCESSES = 4096 };
    static const part parts[] = {{"metadata", '{', read_metadata},
                                 {"agents", '[', read_agents},
                                 {"strings", '{', read_strings},
                                 {"kernel_symbols", '[', read_kernel_symbols},
                                 {"callback_records", '{', read_lists},
                                 {"buffer_records", '{', read_lists},
                                 {0}};
    while (tt_json_next_item(&r->cursor)) {
        if (r->rocm.processes == MOST_PROCESSES)
            tt_json_cursor_fail(&r->cursor, tt_json_offset(&r->cursor), "it has over 4096 processes, the limit");
        r->pid = 0;
        if (tt_json_enter(&r->cursor, '{'))
            read_parts(r, parts);
        if (r->cursor.status == TT_OK)
            r->cursor.status = tt_rocm_end_process(&r->rocm, r->pid);
    }
}

static tt_status read_document(reader *r, tt_trace *trace)
{
    static const part parts[] = {{TOP_KEY, '[', read_processes}, {0}};
    tt_json_cursor *c = &r->cursor;
    TT_TRY(tt_rocm_begin(&r->rocm, trace, c->input->file->name, c->err));
    if (tt_json_enter(c, '{'))
        read_parts(r, parts);
    tt_json_expect_end(c);
    TT_TRY(c->status);
    if (c->is_cut || c->input->file->cut)
        count(r, TT_TALLY_CUT, tt_json_offset(c));
    return tt_rocm_finish(&r->rocm, "rocprofv3");
}

tt_status tt_read_rocprofv3_json(tt_trace *trace, tt_input *input, tt_error *err)
{
    reader r = {.cursor = {.input = input, .err = err}};
    tt_status status = read_document(&r, trace);
    tt_json_cursor_free(&r.cursor);
    tt_rocm_free(&r.rocm);
    for (size_t i = 0; i < OBJECT_DEPTH; i++)
        free(r.levels[i].at);
    free(r.text.at);
    return status;
}
