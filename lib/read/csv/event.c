#include "read/csv/event.h"

#include <inttypes.h>
#include <strings.h>

#include "core/event_words.h"
#include "read/chrome/event.h"
#include "util/calendar.h"

#define CELL(column) (r->rows.cells[TT_CSV_##column])

static tt_status checked(const tt_csv_reader *r, unsigned column, const char *fault, tt_error *err)
{
    return fault ? tt_csv_fail(&r->rows, column, fault, err) : TT_OK;
}

/* As R, SQL and spreadsheets write a missing number. */
static bool is_missing(tt_str cell)
{
    static const char *const words[] = {"-", "NA", "N/A", "#N/A", "NULL", "None", "\\N"};
    for (size_t i = 0; i < TT_COUNT(words) && cell.len && !tt_is_digit(cell.at[0]); i++)
        if (strcasecmp(cell.at, words[i]) == 0)
            return true;
    return !cell.len;
}

static tt_status read_integer(tt_csv_reader *r, unsigned column, bool *has_it, int64_t *value, tt_error *err)
{
    tt_str cell = r->rows.cells[column];
    *has_it = !is_missing(cell) && (tt_is_digit(cell.at[0]) || strcasecmp(cell.at, "nan") != 0);
    return *has_it ? checked(r, column, tt_csv_parse_integer(&r->conventions, cell, value), err) : TT_OK;
}

static tt_status read_value(tt_csv_reader *r, unsigned column, tt_event *event, unsigned slot, tt_error *err)
{
    bool has_it;
    int64_t value;
    TT_TRY(read_integer(r, column, &has_it, &value, err));
    if (has_it)
        tt_set_value(event, slot, value);
    return TT_OK;
}

/* The decimal places from its unit to nanoseconds, if it looks like seconds, milliseconds or microseconds since the
 * epoch; or else 0. That takes the years 2001 to 2096; but 2014 to 2036 for a whole number, which may also be a clock's
 * nanoseconds. */
static int epoch_places(const char *plain, bool is_whole)
{
    size_t digits = strspn(plain, "0123456789");
    if ((digits != 10 && digits != 13 && digits != 16) || strpbrk(plain, "eE"))
        return 0;
    bool fits = strncmp(plain, is_whole ? "14" : "10", 2) >= 0 && strncmp(plain, is_whole ? "21" : "40", 2) < 0;
    return fits ? 19 - (int)digits : 0;
}

#define NAME_THE_UNIT "; call the column timestamp_s, timestamp_ms, timestamp_us or timestamp_ns"

/* For a column whose name has no unit. The first time settles it. */
static const char *find_unit(tt_csv_reader *r, tt_str text, const char *plain, int *places)
{
    bool has_fraction = strpbrk(plain, ".eE");
    bool is_whole =
        !has_fraction && (r->has_bare_times || text.len <= 10 || (text.at[10] != '.' && text.at[10] != ','));
    /* `events` writes nanoseconds, perhaps since the start. */
    bool is_ours = r->rows.has[TT_CSV_DURATION] && r->rows.has[TT_CSV_CATEGORY];
    *places = is_whole && (r->has_bare_times || is_ours) ? 0 : epoch_places(plain, is_whole);
    if (!*places) {
        r->has_bare_times = true;
        return has_fraction ? "has no unit" NAME_THE_UNIT : NULL;
    }
    if (r->has_bare_times)
        return "looks like a time since 1970, and those before it were read as nanoseconds" NAME_THE_UNIT;
    r->rows.time_places = *places;
    r->is_unit_a_guess = is_whole || *places != 9;
    return NULL;
}

static const char *time_from_number(tt_csv_reader *r, tt_str text, int64_t *ns)
{
    const int64_t year = TT_NS_PER_SECOND * 3600 * 24 * 365;
    int places = r->rows.time_places;
    char plain[TT_PLAIN_NUMBER_SIZE];
    const char *fault = tt_csv_normalize_number(&r->conventions, text, places == 0, plain);
    if (fault)
        return fault;
    if (strstr(plain, "E+") || strstr(plain, "e+"))
        return "has been rounded, as a spreadsheet does to long numbers; give it times from 'tracetool events --time "
               "rel'";
    if (places == TT_CSV_NO_UNIT && (fault = find_unit(r, text, plain, &places)))
        return fault;
    bool is_moment = tt_parse_decimal(tt_cstr(plain), places, ns);
    if (r->is_unit_a_guess && is_moment && !r->first_time)
        r->first_time = *ns;
    if (r->is_unit_a_guess && (!is_moment || *ns > r->first_time + year || *ns < r->first_time - year))
        return "is over a year from the first row's, in the unit that that one seemed to have" NAME_THE_UNIT;
    return is_moment ? NULL : "is no moment in the years 1824 to 2116";
}

static tt_status read_time(tt_csv_reader *r, int64_t *ns, tt_error *err)
{
    tt_str text = CELL(TIMESTAMP);
    const char *fault =
        tt_csv_is_date(text) ? tt_csv_parse_date(&r->conventions, text, ns) : time_from_number(r, text, ns);
    if (!fault && (*ns <= -TT_TIME_LIMIT || *ns >= TT_TIME_LIMIT))
        fault = "is no moment in the years 1824 to 2116";
    r->has_fine_times |= !fault && *ns % 1000;
    return checked(r, TT_CSV_TIMESTAMP, fault, err);
}

/* The kind that `events` has this word for, or 0. */
static unsigned kind_called(tt_csv_reader *r, tt_str word, bool *is_end)
{
    tt_namer *namer = &r->builder.namer;
    uint64_t meaning = 0;
    tt_key_begin(namer, 'w');
    tt_buf_str(&namer->key, word);
    if (!tt_namer_recall(namer, &meaning)) {
        for (unsigned kind = 1; kind < TT_EV_KINDS && !meaning; kind++) {
            const tt_event_words *words = &tt_words_of_kind[kind];
            if (words->start && strcasecmp(word.at, words->start) == 0)
                meaning = kind << 1;
            else if (words->end && strcasecmp(word.at, words->end) == 0)
                meaning = kind << 1 | 1;
        }
        tt_namer_remember(namer, meaning);
    }
    *is_end = meaning & 1;
    return (unsigned)(meaning >> 1);
}

/* A word that is not ours is a phase of its op, the name of a counter, or a mark. So is one of ours for an instant,
 * where the row has an op that such an instant would not have. */
static uint8_t kind_of(tt_csv_reader *r, bool *is_end)
{
    unsigned kind = kind_called(r, CELL(EVENT), is_end);
    bool has_op = CELL(OP).len || CELL(KERNEL).len;
    if (kind == TT_EV_KERNEL || kind == TT_EV_OTHER) {
        unsigned by_category = tt_chrome_span_kind(CELL(CATEGORY));
        bool fits = kind == TT_EV_KERNEL ? tt_is_device_work(by_category)
                                         : by_category == TT_EV_DEVICE_NOTE || by_category == TT_EV_PROFILER;
        return (uint8_t)(fits ? by_category : kind);
    }
    bool is_block = (kind == TT_EV_ALLOC || kind == TT_EV_FREE) && (CELL(ADDRESS).len || CELL(SIZE).len);
    if (tt_begins_span(kind) || is_block ||
        (tt_is_tensor(kind) && (CELL(ADDRESS).len || strstr(CELL(ARGS).at, "\"tensor\":"))))
        return (uint8_t)kind;
    if (has_op)
        return TT_EV_PHASE;
    if (kind && !tt_is_tensor(kind) && !(kind != TT_EV_COUNTER && tt_str_equal(CELL(EVENT), CELL(NAME))))
        return kind == TT_EV_ITER_CHUNK ? r->chunk_kind : (uint8_t)kind;
    return !is_missing(CELL(VALUE))                           ? TT_EV_COUNTER
           : tt_is_profiler_mark(CELL(EVENT), CELL(CATEGORY)) ? TT_EV_PROFILER_MARK
                                                              : TT_EV_MARK;
}

/* `events` puts values after the attributes. What is left in `r->args` are those. */
static tt_status read_args(tt_csv_reader *r, tt_event *event, tt_error *err)
{
    tt_str text = CELL(ARGS);
    r->args.len = 0;
    if (is_missing(text))
        return TT_OK;
    tt_json json = {.end = text.at + text.len, .cause = ""};
    const char *after = text.at[0] == '{' ? tt_json_object(&json, text.at, &r->args) : NULL;
    TT_NEED(json.cause, err);
    if (!after || tt_json_space(after) != json.end)
        return tt_csv_fail(&r->rows, TT_CSV_ARGS, "are not a JSON object", err);
    const tt_event_words *words = tt_words_for(event->kind);
    for (unsigned slot = TT_VALUES; slot-- && r->args.len;) {
        tt_json_member last = r->args.at[r->args.len - 1];
        int64_t value;
        if (words->args[slot] && tt_str_equal(last.key, tt_cstr(words->args[slot])) && !tt_json_is_string(last.value) &&
            tt_json_integer(last.value, &value)) {
            tt_set_value(event, slot, value);
            r->args.len--;
        }
    }
    return TT_OK;
}

/* The name in "NAME#3" or "NAME#3@ROOT#1". */
static tt_str without_identity(tt_str op)
{
    const char *end = op.at + op.len;
    for (const char *at = op.at; at < end && (at = memchr(at, '#', (size_t)(end - at))); at++) {
        const char *after = tt_skip_digits(at + 1, end);
        if (after > at + 1 && (after == end || *after == '@'))
            return tt_str_between(op.at, at);
    }
    return op;
}

static void names_of(const tt_csv_reader *r, unsigned kind, tt_str *name, tt_str *type)
{
    tt_str op = CELL(OP), kernel = CELL(KERNEL);
    *name = CELL(NAME);
    *type = TT_STR("");
    if (kind == TT_EV_PHASE) {
        *name = op.len ? op : kernel;
        *type = kernel;
    } else if (kind == TT_EV_OP || tt_is_device_work(kind)) {
        bool is_kernels = kernel.len && (!op.len || (tt_str_starts(op, kernel) && op.at[kernel.len] == '#'));
        if (is_kernels)
            *name = kernel;
        else if (op.len)
            *name = without_identity(op);
        if (!is_kernels)
            *type = kernel;
    } else if (kind == TT_EV_MODULE) {
        *type = kernel;
    } else if (kind == TT_EV_MARK || kind == TT_EV_PROFILER_MARK || (kind == TT_EV_COUNTER && !name->len)) {
        *name = CELL(EVENT);
    } else if (tt_begins_span(kind) && !name->len) {
        *name = op;
    }
}

static uint32_t site_of(tt_csv_reader *r, tt_str name, tt_str type)
{
    tt_namer *namer = &r->builder.namer;
    const tt_str parts[] = {name, type, CELL(CATEGORY), CELL(DEVICE)};
    tt_key_begin(namer, 's');
    for (size_t i = 0; i < TT_COUNT(parts); i++)
        tt_key_add(namer, parts[i]);
    if (r->args.len) {
        tt_str last = r->args.at[r->args.len - 1].value;
        tt_key_add(namer, tt_str_between(CELL(ARGS).at, last.at + last.len));
    }
    uint64_t site;
    if (tt_namer_recall(namer, &site))
        return (uint32_t)site;
    for (size_t i = 0; i < r->args.len; i++)
        tt_namer_attr(namer, r->args.at[i]);
    uint32_t ids[TT_COUNT(parts)];
    for (size_t i = 0; i < TT_COUNT(parts); i++)
        ids[i] = tt_namer_string(namer, parts[i]);
    tt_site fresh = {.name = ids[0], .type = ids[1], .category = ids[2], .device = ids[3]};
    return (uint32_t)tt_namer_remember(namer, tt_namer_site(namer, fresh));
}

static uint32_t track_of(tt_csv_reader *r, bool on_device)
{
    tt_namer *namer = &r->builder.namer;
    tt_str group = on_device ? CELL(DEVICE) : TT_STR("");
    tt_key_begin(namer, 't');
    tt_key_add(namer, CELL(SESS));
    tt_key_add(namer, CELL(THREAD));
    tt_key_add(namer, CELL(THREAD_NAME));
    tt_key_add(namer, group);
    uint32_t id = tt_intern(&r->track_keys, tt_buf_view(&namer->key));
    if (id == r->tracks.len) {
        tt_track track = {.sess = tt_namer_string(namer, CELL(SESS))};
        track.thread = tt_namer_string(namer, CELL(THREAD));
        track.label = tt_namer_string(namer, CELL(THREAD_NAME));
        track.group = tt_namer_string(namer, group);
        namer->failed |= !TT_PUSH(r->tracks, track);
    }
    namer->failed |= id == TT_NONE;
    return id;
}

static tt_status read_phase(tt_csv_reader *r, tt_event *event, tt_error *err)
{
    uint32_t id = tt_intern(&r->phases, CELL(EVENT));
    TT_NEED(id != TT_NONE, err);
    event->phase = (uint16_t)id;
    return checked(r, TT_CSV_EVENT,
                   id < TT_CSV_MOST_PHASES ? NULL : "is one too many: ops may have 1,024 different events", err);
}

static tt_status read_counter(tt_csv_reader *r, tt_event *event, tt_error *err)
{
    if (tt_has_value(event, TT_V_INTEGER) || is_missing(CELL(VALUE)))
        return TT_OK;
    double real;
    int64_t bits;
    TT_TRY(checked(r, TT_CSV_VALUE, tt_csv_parse_real(&r->conventions, CELL(VALUE), &real), err));
    memcpy(&bits, &real, sizeof bits);
    tt_set_value(event, TT_V_REAL, bits);
    return TT_OK;
}

static tt_status read_amounts(tt_csv_reader *r, tt_event *event, tt_error *err)
{
    switch (event->kind) {
    case TT_EV_PHASE:
        return read_phase(r, event, err);
    case TT_EV_COUNTER:
        return read_counter(r, event, err);
    case TT_EV_LOST:
        TT_TRY(read_value(r, TT_CSV_VALUE, event, TT_V_LOST, err));
        tt_tally(r->rows.source, TT_TALLY_LOST, (uint64_t)TT_MAX(event->value[TT_V_LOST], 0), "%s",
                 r->rows.source->path);
        return TT_OK;
    case TT_EV_SAMPLE:
        return read_value(r, TT_CSV_DURATION, event, TT_V_INTERVAL, err);
    case TT_EV_REQUEST_FAILED:
        return read_value(r, TT_CSV_SIZE, event, TT_V_REQUEST, err);
    case TT_EV_INPUT:
    case TT_EV_OUTPUT:
        return read_value(r, TT_CSV_ADDRESS, event, TT_V_ADDRESS, err);
    default:
        if (!tt_is_memory(event->kind) && event->kind != TT_EV_WEIGHT && event->kind != r->chunk_kind)
            return TT_OK;
        TT_TRY(read_value(r, TT_CSV_ADDRESS, event, TT_V_ADDRESS, err));
        return read_value(r, TT_CSV_SIZE, event, TT_V_SIZE, err);
    }
}

tt_status tt_csv_take_row(void *reader, tt_error *err)
{
    tt_csv_reader *r = reader;
    tt_source *source = r->rows.source;
    tt_namer *namer = &r->builder.namer;
    bool is_remark = !CELL(EVENT).len || tt_str_starts(CELL(TIMESTAMP), TT_STR("# "));
    if (is_remark || !strpbrk(CELL(TIMESTAMP).at, "0123456789")) {
        tt_tally(source, is_remark ? TT_TALLY_SKIPPED : TT_TALLY_BAD_TIME, 1, "%s:%" PRIu64, source->path,
                 r->rows.line);
        return TT_OK;
    }
    r->conventions.separator = r->rows.separator;
    tt_csv_event row;
    memset(&row, 0, sizeof row); /* Its padding may be written to disk. */
    tt_event *event = &row.event;
    bool is_end, has_step, has_duration;
    TT_TRY(read_time(r, &event->time, err));
    unsigned kind = event->kind = kind_of(r, &is_end);
    TT_TRY(read_integer(r, TT_CSV_STEP, &has_step, &event->step, err));
    TT_TRY(read_integer(r, TT_CSV_DURATION, &has_duration, &row.duration, err));
    TT_TRY(read_args(r, event, err));
    TT_TRY(read_amounts(r, event, err));
    event->has |= has_step ? TT_HAS_STEP : 0;
    if (!has_duration)
        row.duration = -1;
    r->unread_durations += has_duration && !is_end && kind != TT_EV_SAMPLE;
    r->from_kineto |= tt_str_equal(CELL(CATEGORY), TT_STR("cpu_instant_event")) ||
                      tt_str_equal(CELL(CATEGORY), TT_STR("Operator")) ||
                      (kind == TT_EV_OP && tt_has_value(event, TT_V_EXTERNAL_ID));
    if (kind != r->chunk_kind)
        r->chunk_kind = kind == TT_EV_REQUEST_FAILED ? TT_EV_FAILED_CHUNK : TT_EV_ITER_CHUNK;

    tt_str name, type;
    names_of(r, kind, &name, &type);
    event->track = track_of(r, kind >= TT_EV_KERNEL && kind <= TT_EV_DEVICE_NOTE);
    if (tt_begins_span(kind)) {
        tt_key_begin(namer, (char)kind);
        tt_key_add(namer, CELL(SESS));
        tt_key_add(namer, name);
        event->span = tt_hash(tt_buf_view(&namer->key));
    }
    if (is_end) {
        event->kind = TT_EV_END;
        event->has = 0;
    } else {
        event->site = site_of(r, name, type);
    }
    if (namer->past_limit)
        return tt_fail_in(err, TT_BAD_INPUT, source->path,
                          "line %" PRIu64 ": the row has over %d MiB of names and arguments, or over %d arguments",
                          r->rows.line, TT_MAX_STRING >> 20, TT_MAX_ATTRS);
    TT_TRY(tt_namer_check(namer, source->path, 0, err));
    return tt_sorter_add(r->sorter, event->time, &row, sizeof row, err);
}
