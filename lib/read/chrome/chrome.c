/* Chrome trace JSON, as PyTorch's profiler and others write it: the document around the events.
 *
 * Chunks are cut where an event seems to end, and each is parsed on the guess that it starts between two events. The
 * commit, which sees the chunks in order, knows whether the guess was right, and otherwise parses the chunk again. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "input/chunks.h"
#include "read/chrome/dialect.h"
#include "read/common/readers.h"
#include "util/calendar.h"
#include "util/json_value.h"

#define BYTE_ORDER_MARK TT_STR("\xef\xbb\xbf")

typedef struct {
    tt_parsed *source;
    const char *path;
    enum { AT_START, AMONG_MEMBERS, AMONG_EVENTS, AT_END } place;
    bool is_bare_array, has_events, has_schema;
    tt_buf pending; /* What the commits so far have left unread. */
    uint64_t pending_offset;
    size_t stuck_at; /* Its length when it last proved to be incomplete. */
    tt_chrome_counts counts;
    tt_map op_groups;
    int64_t rank;
    const tt_chrome_dialect *dialect;
} document;

typedef struct {
    document *doc;
    tt_chrome_parser parser;
    size_t parsed; /* Bytes of the chunk. */
} worker;

static bool is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

static const char *next_mark(const char *at, const char *end)
{
    while (at < end && is_space(*at))
        at++;
    return at;
}

bool tt_is_chrome(tt_str head)
{
    const char *end = head.at + head.len;
    const char *first = next_mark(head.at + (tt_str_starts(head, BYTE_ORDER_MARK) ? BYTE_ORDER_MARK.len : 0), end);
    if (first == end || (*first != '{' && *first != '['))
        return false;
    const char *second = next_mark(first + 1, end);
    return second == end || (*first == '{' ? *second == '"' || *second == '}' : *second == '{' || *second == ']');
}

/* Just after the last "}" that has "," and "{" after it. */
static size_t cut_between_events(const char *bytes, size_t len)
{
    const char *end = bytes + len;
    for (const char *brace = end; (brace = memrchr(bytes, '}', (size_t)(brace - bytes)));) {
        const char *comma = next_mark(brace + 1, end), *next = comma < end ? next_mark(comma + 1, end) : end;
        if (next < end && *comma == ',' && *next == '{')
            return (size_t)(brace + 1 - bytes);
    }
    return len;
}

static void forget_events(tt_chrome_parser *parser)
{
    parser->gathered.run.bytes.len = parser->gathered.kinds = 0;
    parser->counts = TT_CHROME_NO_COUNTS;
}

static const char *parse_events(worker *w, tt_json *json, const char *at)
{
    forget_events(&w->parser);
    at = tt_chrome_events(&w->parser, json, at);
    w->parser.namer.failed |= !tt_sorter_sort_run(w->doc->source->sorter, &w->parser.gathered.run);
    return at;
}

static void parse_on_a_guess(void *state, tt_chunk *chunk)
{
    worker *w = state;
    tt_json json = {.end = chunk->at + chunk->len};
    if (w->doc->dialect) /* It must see each event once, in order, so all is left to the commit. */
        forget_events(&w->parser);
    w->parsed = chunk->offset && !w->doc->dialect ? (size_t)(parse_events(w, &json, chunk->at) - chunk->at) : 0;
}

/* `text`, at `offset` in the input, is what the events were parsed from. */
static tt_status keep_events(worker *w, const char *text, uint64_t offset, tt_error *err)
{
    document *doc = w->doc;
    const tt_chrome_counts *from = &w->parser.counts;
    TT_TRY(tt_namer_check(&w->parser.namer, doc->path, offset, err));
    TT_NEED(!w->parser.last_ids.failed, err);
    for (tt_tally_kind kind = 0; kind < TT_TALLIES; kind++)
        if (from->tallies[kind])
            tt_tally(&doc->source->base, kind, from->tallies[kind], "%s, byte %" PRIu64, doc->path,
                     offset + (uint64_t)(from->first[kind] - text));
    tt_chrome_counts *all = &doc->counts;
    all->objects += from->objects;
    all->with_phase += from->with_phase;
    all->at_zero[0] += from->at_zero[0];
    all->at_zero[1] += from->at_zero[1];
    all->longest_at_zero = TT_MAX(all->longest_at_zero, from->longest_at_zero);
    all->earliest = TT_MIN(all->earliest, from->earliest);
    all->latest = TT_MAX(all->latest, from->latest);
    all->has_fractions |= from->has_fractions;
    return tt_parsed_add(doc->source, &w->parser.gathered, err);
}

static int64_t rank_in(tt_str distributed_info, bool *failed)
{
    json_t *info = tt_json_load(distributed_info, 0, NULL, failed), *rank = json_object_get(info, "rank");
    int64_t value =
        json_is_number(rank) && fabs(json_number_value(rank)) < 1e15 ? (int64_t)json_number_value(rank) : -1;
    json_decref(info);
    return value;
}

/* Only these are kept: the other members may hold the names of users, hosts and jobs. */
static const char *const kept_members[] = {
    "schemaVersion",       "distributedInfo",   "deviceProperties",    "record_shapes",      "profile_memory",
    "with_stack",          "with_modules",      "with_flops",          "cupti_version",      "cuda_runtime_version",
    "cuda_driver_version", "roctracer_version", "hip_runtime_version", "hip_driver_version",
};

static tt_status take_member(worker *w, tt_json_member member, uint64_t offset, tt_error *err)
{
    document *doc = w->doc;
    tt_namer *namer = &w->parser.namer;
    doc->has_schema |= tt_str_equal(member.key, TT_STR("schemaVersion"));
    if (tt_str_equal(member.key, TT_STR("distributedInfo")))
        doc->rank = rank_in(member.value, &namer->failed);
    if (tt_str_equal(member.key, TT_STR("baseTimeNanoseconds")) &&
        !tt_parse_decimal(tt_json_bare(member.value), 0, &doc->source->time_base))
        return tt_fail_in(err, TT_BAD_INPUT, doc->path, "byte %" PRIu64 ": baseTimeNanoseconds is not a time", offset);
    for (size_t i = 0; i < TT_COUNT(kept_members); i++)
        if (tt_str_equal(member.key, tt_cstr(kept_members[i]))) {
            tt_namer_attr(namer, member);
            TT_TRY(tt_namer_check(namer, doc->path, offset, err));
            tt_attr attr = namer->attrs.at[--namer->attrs.len];
            TT_NEED(tt_source_set_meta(&doc->source->base, attr.key, attr.json), err);
        }
    return TT_OK;
}

static uint64_t offset_of(const document *doc, const char *at)
{
    return doc->pending_offset + (uint64_t)(at - doc->pending.at);
}

/* Reads one member of the top-level object, or its end. `*at` moves only over what is complete. */
static tt_status step_among_members(worker *w, tt_json *json, const char **at, tt_error *err)
{
    document *doc = w->doc;
    if (**at == '}' || **at == ',') {
        doc->place = *(*at)++ == '}' ? AT_END : AMONG_MEMBERS;
        return TT_OK;
    }
    tt_str key;
    const char *value = tt_json_key(json, *at, &key);
    if (value && *value == '[' && tt_str_equal(key, TT_STR("traceEvents"))) {
        doc->place = AMONG_EVENTS;
        doc->has_events = true;
        *at = value + 1;
        return TT_OK;
    }
    const char *after = value ? tt_json_value(json, value) : NULL;
    bool closed;
    if (!after || !tt_json_after_member(json, after, &closed))
        return TT_OK;
    *at = after;
    return take_member(w, (tt_json_member){key, tt_str_between(value, after)}, offset_of(doc, value), err);
}

static bool has_trace(const document *doc)
{
    return doc->has_events && (!doc->counts.objects || doc->counts.with_phase);
}

static tt_status refuse(const document *doc, tt_error *err)
{
    const char *why = "this JSON ends before any \"traceEvents\" array";
    if (doc->has_events)
        why = "this JSON array holds no trace events (objects with \"ph\")";
    else if (doc->place == AT_END)
        why = "this JSON has no \"traceEvents\" array, so it is no Chrome trace";
    return tt_fail_in(err, TT_NOT_A_TRACE, doc->path, "byte %" PRIu64 ": %s", doc->pending_offset, why);
}

static tt_status step(worker *w, tt_json *json, const char **at, tt_error *err)
{
    document *doc = w->doc;
    switch (doc->place) {
    case AT_START:
        if (tt_str_starts(tt_str_between(*at, json->end), BYTE_ORDER_MARK)) {
            *at += BYTE_ORDER_MARK.len;
            return TT_OK;
        }
        doc->has_events = doc->is_bare_array = *(*at)++ == '[';
        doc->place = doc->is_bare_array ? AMONG_EVENTS : AMONG_MEMBERS;
        return TT_OK;
    case AMONG_MEMBERS:
        return step_among_members(w, json, at, err);
    case AMONG_EVENTS:
        *at = parse_events(w, json, *at);
        if (**at == ']') {
            doc->place = doc->is_bare_array ? AT_END : AMONG_MEMBERS;
            ++*at;
        } else if (!json->failed_at && *at < json->end) {
            tt_json_fail(json, *at, "expected an event or ']'");
        }
        return keep_events(w, doc->pending.at, doc->pending_offset, err);
    default:
        if (!has_trace(doc)) /* JSON Lines of something else, say. */
            return refuse(doc, err);
        tt_json_fail(json, *at, "more text follows the trace's end; give each trace a file of its own");
        return TT_OK;
    }
}

static tt_status read_pending(worker *w, tt_error *err)
{
    document *doc = w->doc;
    char *end = tt_buf_room(&doc->pending, TT_CHUNK_PADDING);
    TT_NEED(end && !doc->pending.failed, err);
    tt_json json = {.end = memset(end, 0, TT_CHUNK_PADDING)};
    const char *at = doc->pending.at;
    while (!json.failed_at && (at = tt_json_space(at)) < end)
        TT_TRY(step(w, &json, &at, err));
    TT_NEED(!json.failed_at || json.cause, err);
    if (json.failed_at && json.failed_at < end)
        return tt_fail_in(err, TT_BAD_INPUT, doc->path, "byte %" PRIu64 ": invalid JSON: %s",
                          offset_of(doc, json.failed_at), json.cause);
    doc->pending_offset = offset_of(doc, at);
    doc->stuck_at = doc->pending.len = (size_t)(end - at);
    memmove(doc->pending.at, at, doc->pending.len);
    if (doc->pending.len >= TT_MAX_PIECE)
        return tt_fail_in(err, TT_BAD_INPUT, doc->path,
                          "byte %" PRIu64 ": one JSON value is longer than the limit of %d MiB", doc->pending_offset,
                          TT_MAX_PIECE >> 20);
    return TT_OK;
}

static tt_status commit(void *state, const tt_chunk *chunk, tt_error *err)
{
    worker *w = state;
    document *doc = w->doc;
    size_t taken = 0;
    if (doc->place == AMONG_EVENTS && !doc->pending.len) {
        TT_TRY(keep_events(w, chunk->at, chunk->offset, err));
        taken = w->parsed;
        doc->pending_offset = chunk->offset + taken;
    }
    tt_buf_add(&doc->pending, chunk->at + taken, chunk->len - taken);
    TT_NEED(!doc->pending.failed, err);
    /* A long value is tried again only when it has doubled, so that it costs linear time. */
    return chunk->last || doc->pending.len >= TT_MIN(2 * doc->stuck_at, TT_MAX_PIECE) ? read_pending(w, err) : TT_OK;
}

/* Kineto writes 0 for a start that it has lost. But 0 is also where many another trace begins, so it counts as lost
 * only where it stands apart from the rest, or where empty spans pile up on it. */
static void judge_starts_at_zero(document *doc, bool from_kineto)
{
    const tt_chrome_counts *c = &doc->counts;
    if (c->earliest > c->latest)
        return;
    bool apart = c->earliest > c->latest - c->earliest;
    bool *lost = doc->source->zero_is_lost;
    lost[1] = apart && c->earliest > 10 * TT_NS_PER_SECOND && c->earliest > c->longest_at_zero;
    lost[0] = lost[1] || (from_kineto && (c->at_zero[0] > 1 || (apart && c->earliest >= TT_NS_PER_SECOND / 1000)));
    tt_tally(&doc->source->base, TT_TALLY_BAD_TIME, c->at_zero[0] * lost[0] + c->at_zero[1] * lost[1], "time 0 in %s",
             doc->path);
}

static uint32_t add_sess(tt_trace *trace, const char *prefix, tt_str id)
{
    tt_buf name = {0};
    tt_buf_str(&name, tt_cstr(prefix));
    tt_buf_str(&name, id);
    uint32_t sess = name.failed ? TT_NONE : tt_names_add_string(&trace->names, tt_buf_view(&name));
    free(name.at);
    return sess;
}

/* In a PyTorch trace, devices and the profiler have pids of their own, but belong to the process that ran the ops. */
static tt_status name_sessions(document *doc, bool from_kineto, tt_error *err)
{
    tt_parsed *source = doc->source;
    tt_trace *trace = source->base.trace;
    uint64_t hosts = source->base.kinds & TT_KIND_BIT(TT_EV_OP);
    if (!hosts)
        hosts =
            source->base.kinds & (TT_KIND_BIT(TT_EV_CALL) | TT_KIND_BIT(TT_EV_SCOPE) | TT_KIND_BIT(TT_EV_ITER_START));
    tt_event first;
    TT_TRY(tt_parsed_first(source, hosts ? hosts : UINT64_MAX, &first, err));
    char rank[24];
    snprintf(rank, sizeof rank, "%" PRId64, doc->rank);
    for (size_t i = source->first_track; i < trace->names.tracks.len; i++) {
        uint32_t group = trace->names.tracks.at[i].group;
        if ((from_kineto || doc->dialect) && first.kind && tt_map_get(&doc->op_groups, group, 0) == TT_NONE)
            group = trace->names.tracks.at[first.track].group;
        uint32_t sess = doc->dialect && !doc->dialect->has_real_pids ? add_sess(trace, doc->dialect->format, TT_STR(""))
                        : doc->rank >= 0                             ? add_sess(trace, "rank", tt_cstr(rank))
                                         : add_sess(trace, "pid", tt_trace_string(trace, group));
        TT_NEED(sess != TT_NONE, err);
        trace->names.tracks.at[i].sess = sess;
    }
    return TT_OK;
}

static tt_status finish(document *doc, bool input_was_cut, tt_error *err)
{
    tt_parsed *parsed = doc->source;
    tt_source *source = &parsed->base;
    if (!has_trace(doc))
        return refuse(doc, err);
    const tt_chrome_counts *c = &doc->counts;
    if (TT_MAX(c->latest, c->longest_at_zero) + parsed->time_base >= TT_TIME_LIMIT ||
        TT_MIN(c->earliest, 0) + parsed->time_base <= -TT_TIME_LIMIT)
        return tt_fail_in(err, TT_BAD_INPUT, doc->path,
                          "baseTimeNanoseconds puts events outside the years 1824 to 2116");
    tt_tally(source, TT_TALLY_CUT, doc->place != AT_END || input_was_cut, "%s, byte %" PRIu64, doc->path,
             doc->pending_offset);
    /* Outside PyTorch's traces, categories mean nothing to us, and every span is an op. */
    bool from_kineto =
        !doc->dialect && (doc->has_schema || source->kinds & (TT_KIND_BIT(TT_EV_OP) | TT_KIND_BIT(TT_EV_CALL)));
    if (!doc->dialect && !doc->has_schema && !(source->kinds & TT_KIND_BIT(TT_EV_OP)))
        parsed->others_become = TT_EV_OP;
    if (parsed->others_become && source->kinds & TT_KIND_BIT(TT_EV_OTHER))
        source->kinds = (source->kinds ^ TT_KIND_BIT(TT_EV_OTHER)) | TT_KIND_BIT(parsed->others_become);
    if (source->kinds & TT_KIND_BIT(TT_EV_ITER_START))
        source->kinds |= TT_KIND_BIT(TT_EV_ITER_END);
    judge_starts_at_zero(doc, from_kineto);
    source->traits.nanoseconds = c->has_fractions || parsed->time_base % 1000;
    source->traits.is_process = true;
    TT_TRY(name_sessions(doc, from_kineto, err));
    return tt_parsed_finish(parsed, doc->dialect ? doc->dialect->format : from_kineto ? "kineto" : "chrome", err);
}

static tt_status finish_dialect(worker *w, tt_error *err)
{
    forget_events(&w->parser);
    w->doc->dialect->finish(w->parser.dialect_state, &w->parser);
    TT_NEED(tt_sorter_sort_run(w->doc->source->sorter, &w->parser.gathered.run), err);
    return keep_events(w, "", w->doc->pending_offset, err);
}

tt_status tt_read_chrome(tt_trace *trace, tt_input *input, tt_error *err)
{
    document doc = {.path = input->file->name, .counts = TT_CHROME_NO_COUNTS, .rank = -1};
    tt_str head;
    TT_TRY(tt_input_peek(input, TT_PEEK_SIZE, &head, err));
    doc.dialect = tt_dialect_of((tt_str){head.at, TT_MIN(head.len, TT_PEEK_SIZE)});
    TT_TRY(tt_parsed_new(trace, doc.path, true, &doc.source, err));
    size_t count = tt_pool_threads(trace->pool);
    worker *workers = calloc(count, sizeof *workers);
    void *state = workers && doc.dialect ? calloc(1, doc.dialect->state_size) : NULL;
    if (!workers || (doc.dialect && !state)) {
        free(workers);
        return tt_no_memory(err);
    }
    for (size_t i = 0; i < count; i++)
        workers[i] = (worker){.doc = &doc,
                              .parser = {.namer.source = doc.source,
                                         .op_groups = &doc.op_groups,
                                         .dialect = doc.dialect,
                                         .dialect_state = state}};
    tt_chunk_parser parser = {cut_between_events, parse_on_a_guess, commit, workers, sizeof *workers};
    tt_status status = tt_parse_chunks(trace, input, &parser, err);
    if (state) {
        if (status == TT_OK)
            status = finish_dialect(workers, err);
        doc.dialect->release(state);
        free(state);
    }
    for (size_t i = 0; i < count; i++)
        tt_chrome_parser_free(&workers[i].parser);
    free(workers);
    if (status == TT_OK)
        status = finish(&doc, input->file->cut, err);
    free(doc.pending.at);
    tt_map_free(&doc.op_groups);
    return status;
}
