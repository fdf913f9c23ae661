/* Events in long form. The rows may come in any order, so they are sorted first; only then can spans' edges be paired,
 * and the order of the phases be seen. */
#include <inttypes.h>

#include "read/common/readers.h"
#include "read/csv/event.h"
#include "read/csv/phases.h"
#include "util/arrays.h"
#include "util/sorter_records.h"

/* How many open spans of one name are looked through for the one that an end fits best. */
enum { MOST_CANDIDATES = 4096 };

typedef struct {
    uint64_t id;
    int64_t begin;
    uint32_t track;
    uint32_t older; /* The next of its name, or along the free list. */
} open_span;

typedef struct {
    tt_csv_reader reader;
    tt_phase_order order;
    uint16_t phase_ids[TT_CSV_MOST_PHASES];
    TT_VEC(uint32_t) track_ids, track_order;
    TT_VEC(open_span) open;
    tt_map newest;     /* By what the edges share. */
    tt_map iterations; /* How many each session has begun without a number. */
    uint32_t spare;
    uint64_t spans, without_address;
} csv_file;

static tt_status see_phase(void *state, const tt_record *record, tt_error *err)
{
    csv_file *f = state;
    const tt_csv_event *row = tt_record_payload(record);
    const tt_event *event = &row->event;
    TT_NEED(event->kind != TT_EV_PHASE || tt_phase_order_see(&f->order, event, f->reader.tracks.at[event->track].sess),
            err);
    return TT_OK;
}

static bool begin_span(csv_file *f, tt_event *event)
{
    if (f->spare == TT_NONE) {
        if (!TT_PUSH(f->open, (open_span){.older = TT_NONE}))
            return false;
        f->spare = (uint32_t)f->open.len - 1;
    }
    uint32_t at = f->spare;
    uint64_t shared = event->span;
    f->spare = f->open.at[at].older;
    event->span = ++f->spans;
    f->open.at[at] = (open_span){event->span, event->time, event->track, tt_map_get(&f->newest, shared, 0)};
    return tt_map_put(&f->newest, shared, 0, at);
}

/* It ends the span of its name that has its duration, and is on its thread; of several, the innermost. */
static void end_span(csv_file *f, tt_event *event, int64_t duration)
{
    uint64_t shared = event->span;
    uint32_t newest = tt_map_get(&f->newest, shared, 0), *best = &newest, *link = &newest;
    if (newest == TT_NONE) {
        event->span = ++f->spans; /* The model counts it. */
        return;
    }
    for (unsigned tried = 0, best_fit = 0; *link != TT_NONE && tried < MOST_CANDIDATES && best_fit < 3; tried++) {
        open_span *span = &f->open.at[*link];
        unsigned fit = 2u * (duration < 0 || event->time - span->begin == duration) + (span->track == event->track);
        if (fit > best_fit)
            best = link;
        best_fit = TT_MAX(best_fit, fit);
        link = &span->older;
    }
    uint32_t at = *best;
    event->span = f->open.at[at].id;
    *best = f->open.at[at].older;
    f->open.at[at].older = f->spare;
    f->spare = at;
    if (newest == TT_NONE)
        tt_map_take(&f->newest, shared, 0);
    else
        tt_map_probe(&f->newest, shared, 0)->value = newest;
}

static bool number_iteration(csv_file *f, tt_event *mark)
{
    uint32_t sess = f->reader.tracks.at[mark->track].sess, last = tt_map_get(&f->iterations, sess, 0);
    last += mark->kind == TT_EV_ITER_START;
    if (last != TT_NONE)
        tt_set_step(mark, last);
    return last == TT_NONE || tt_map_put(&f->iterations, sess, 0, last);
}

static tt_status pass_on(void *state, const tt_record *record, tt_error *err)
{
    csv_file *f = state;
    const tt_csv_event *row = tt_record_payload(record);
    tt_event event = row->event;
    if (event.kind == TT_EV_END)
        end_span(f, &event, row->duration);
    else if (tt_begins_span(event.kind))
        TT_NEED(begin_span(f, &event), err);
    else if (event.kind == TT_EV_PHASE)
        event.phase = f->phase_ids[event.phase];
    else if ((event.kind == TT_EV_ITER_START || event.kind == TT_EV_ITER_END) && !f->reader.rows.has[TT_CSV_STEP])
        TT_NEED(number_iteration(f, &event), err);
    f->without_address += tt_is_memory(event.kind) && !tt_has_value(&event, TT_V_ADDRESS);
    event.has |= event.kind >= TT_EV_END ? TT_HAS_SPAN_ID : 0;
    event.track = f->track_ids.at[event.track];
    return tt_builder_add(&f->reader.builder, &event, err);
}

static bool names_a_process(tt_str sess)
{
    size_t word = tt_str_starts(sess, TT_STR("pid")) ? 3 : tt_str_starts(sess, TT_STR("rank")) ? 4 : 0;
    return (word && tt_is_digit(sess.at[word])) || tt_str_starts(sess, TT_STR("snapshot")) ||
           memchr(sess.at, '#', sess.len);
}

/* Processes come last, in natural order, as a folder of ranks is read. */
static int by_process(const void *a, const void *b, void *reader)
{
    const tt_csv_reader *r = reader;
    uint32_t i = *(const uint32_t *)a, j = *(const uint32_t *)b;
    tt_str x = tt_trace_string(r->rows.source->trace, r->tracks.at[i].sess);
    tt_str y = tt_trace_string(r->rows.source->trace, r->tracks.at[j].sess);
    int order = strverscmp(names_a_process(x) ? x.at : "", names_a_process(y) ? y.at : "");
    return order ? order : TT_ORDER(i, j);
}

/* Sessions such as Salus's share their process's memory, but "rank0" and "rank1" do not. */
static tt_status add_tracks(csv_file *f, tt_source_traits *traits, tt_error *err)
{
    tt_csv_reader *r = &f->reader;
    const tt_trace *trace = r->rows.source->trace;
    for (uint32_t i = 0; i < r->tracks.len; i++)
        TT_NEED(TT_PUSH(f->track_order, i) && TT_PUSH(f->track_ids, 0), err);
    TT_SORT_WITH(f->track_order, by_process, r);
    uint32_t first = 0;
    for (const uint32_t *at = f->track_order.at; at < TT_END(f->track_order); at++) {
        const tt_track *track = &r->tracks.at[*at];
        tt_str sess = tt_trace_string(trace, track->sess);
        bool is_process = names_a_process(sess);
        if (!first && is_process && !traits->salus_steps)
            first = track->sess;
        TT_TRY(tt_builder_track(&r->builder, is_process && track->sess != first ? track->sess : 0, *track,
                                &f->track_ids.at[*at], err));
        traits->is_process |= is_process;
        traits->without_sess &= !sess.len;
    }
    return TT_OK;
}

static tt_status declare_phases(csv_file *f, tt_source_traits *traits, tt_error *err)
{
    tt_csv_reader *r = &f->reader;
    uint32_t names[TT_CSV_MOST_PHASES];
    size_t count = r->phases.items.len;
    if (!count)
        return TT_OK;
    for (uint32_t i = 0; i < count; i++)
        names[i] = tt_namer_string(&r->builder.namer, tt_intern_get(&r->phases, i));
    TT_TRY(tt_namer_check(&r->builder.namer, r->rows.source->path, 0, err));
    TT_TRY(tt_each_record(r->sorter, see_phase, f, err));
    return tt_phase_order_declare(&f->order, &r->rows.source->trace->names, names, count, f->phase_ids, traits, err);
}

static void add_notes(const csv_file *f)
{
    const tt_csv_reader *r = &f->reader;
    const char *path = r->rows.source->path;
    tt_notes *notes = &r->rows.source->trace->notes;
    if (r->has_bare_times && !r->rows.has[TT_CSV_DURATION])
        tt_note(notes, TT_NOTE_REMARK,
                "%s: timestamps are read as nanoseconds; if they are not, call the column timestamp_s, timestamp_ms or "
                "timestamp_us",
                path);
    static const char *const units[] = {[3] = "microseconds", [6] = "milliseconds", [9] = "seconds"};
    if (r->is_unit_a_guess)
        tt_note(notes, TT_NOTE_REMARK,
                "%s: timestamps are read as %s since 1970; if they are not, call the column timestamp_ns", path,
                units[r->rows.time_places]);
    if (r->conventions.lacks_seconds)
        tt_note(notes, TT_NOTE_REMARK, "%s: some timestamps have no seconds; a spreadsheet saves only what it shows",
                path);
    if (r->unread_durations)
        tt_note(notes, TT_NOTE_LEFT_OUT,
                "%s: the duration_ns of %" PRIu64
                " row%s is not read; a span is two rows, such as cpu_start and cpu_end",
                path, r->unread_durations, tt_plural(r->unread_durations));
    if (f->order.repeats && !f->iterations.len)
        tt_note(notes, TT_NOTE_REMARK,
                "%s: ops run again with no step (%" PRIu64 " time%s), and pivot has one row for each op and step; "
                "add a step column, or use --step-marker",
                path, f->order.repeats, tt_plural(f->order.repeats));
    if (f->order.late_starts)
        tt_note(notes, TT_NOTE_LEFT_OUT,
                "%s: in %" PRIu64 " case%s an op lacks the event that others begin with, and summary will not time it; "
                "if an event is called 'running', ops are timed from that",
                path, f->order.late_starts, tt_plural(f->order.late_starts));
    if (f->without_address && !r->from_kineto && !r->rows.has[TT_CSV_THREAD_NAME])
        tt_note(notes, TT_NOTE_LEFT_OUT, "%s: %" PRIu64 " row%s of memory with no address will not count in any level",
                path, f->without_address, tt_plural(f->without_address));
}

/* Memory and phases are analysed by the rules of the profiler that the events came from. */
static void name_origins(const tt_csv_reader *r)
{
    const tt_trace *trace = r->rows.source->trace;
    for (const tt_track *track = trace->names.tracks.at; track < TT_END(trace->names.tracks); track++) {
        tt_source *source = trace->sources.at[track->process];
        if (source->index < r->rows.source->index || source->kinds & TT_KIND_BIT(TT_EV_PHASE))
            continue;
        source->traits.salus_steps = false;
        if (tt_str_starts(tt_trace_string(trace, track->sess), TT_STR("snapshot")))
            tt_declare_origin(&source->traits, TT_STR("snapshot"));
        else if (r->from_kineto)
            tt_declare_origin(&source->traits, TT_STR("kineto"));
    }
}

static tt_status read_file(csv_file *f, tt_trace *trace, tt_input *input, tt_error *err)
{
    tt_csv_reader *r = &f->reader;
    TT_TRY(tt_builder_begin(&r->builder, trace, input->file->name, false, err));
    r->sorter = tt_sorter_new(&trace->sort_memory, NULL, NULL);
    TT_NEED(r->sorter, err);
    r->rows = (tt_csv_rows){.source = tt_builder_source(&r->builder), .take = tt_csv_take_row, .context = r};
    r->chunk_kind = TT_EV_ITER_CHUNK;
    TT_TRY(tt_csv_read_rows(&r->rows, input, err));
    tt_source_traits traits = {.nanoseconds = r->has_fine_times || r->conventions.nine_digits};
    TT_TRY(declare_phases(f, &traits, err));
    TT_TRY(add_tracks(f, &traits, err));
    TT_TRY(tt_each_record(r->sorter, pass_on, f, err));
    add_notes(f);
    TT_TRY(tt_builder_finish(&r->builder, "csv", traits, err));
    name_origins(r);
    return TT_OK;
}

tt_status tt_read_event_csv(tt_trace *trace, tt_input *input, tt_error *err)
{
    csv_file f = {.spare = TT_NONE};
    tt_status status = read_file(&f, trace, input, err);
    tt_csv_reader *r = &f.reader;
    tt_builder_free(&r->builder);
    tt_sorter_free(r->sorter);
    tt_interner_free(&r->track_keys);
    tt_interner_free(&r->phases);
    free(r->tracks.at);
    free(r->args.at);
    tt_phase_order_free(&f.order);
    tt_map_free(&f.newest);
    tt_map_free(&f.iterations);
    free(f.track_ids.at);
    free(f.track_order.at);
    free(f.open.at);
    return status;
}
