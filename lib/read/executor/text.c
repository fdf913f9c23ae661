/* Salus and TensorFlow executor logs: lines, entries, and what the source declares. */
#include <ctype.h>
#include <inttypes.h>

#include "input/chunks.h"
#include "read/common/readers.h"
#include "read/executor/message.h"
#include "util/text.h"

enum { RECENT_BITS = 9, RECENT_TASKS = 1 << RECENT_BITS, TAIL_BITS = 8, TAIL_WORDS = 4, LONGEST_TAIL = 8 * TAIL_WORDS };

/* The ten or so lines of one op differ only in their time and their tail. */
typedef struct {
    tt_str text; /* From the time's closing bracket to the task's, in this chunk. */
    int64_t step, failures;
    uint32_t site, track;
    uint8_t has;
} recent_task;

/* A line from its task's closing bracket on, such as ") failed=0 event: done". */
typedef struct {
    uint64_t words[TAIL_WORDS], masks[TAIL_WORDS]; /* They end where the line does. */
    int64_t failures;
    uint16_t phase;
    uint8_t len; /* 0 for none. */
    bool has_failures;
} known_tail;

typedef struct {
    tt_parsed *source;
    const tt_input_file *file;
    uint64_t lines, entries;
} text_file;

typedef struct {
    text_file *text;
    tt_text_parser parser;
    recent_task recent[RECENT_TASKS];
    known_tail tails[1 << TAIL_BITS];
    /* Of the chunk: */
    uint64_t lines, entries;
    uint64_t tallies[TT_TALLIES], first_line[TT_TALLIES], last_counted;
    bool may_be_cut;
} worker;

/* Before the last entry, since the lines still to come may belong to it. Failing that, after the last line. */
static size_t cut_before_entry(const char *bytes, size_t len)
{
    const char *last = memrchr(bytes, '\n', len);
    tt_text_clock clock = {0};
    tt_entry entry;
    for (const char *end = last, *before; end && (before = memrchr(bytes, '\n', (size_t)(end - bytes))); end = before)
        if (tt_text_entry(&clock, before + 1, end, &entry))
            return (size_t)(before + 1 - bytes);
    bool may_go_on = last && len < TT_MAX_PIECE / 2 && tt_is_executor_text(tt_str_between(bytes, last));
    return !last || may_go_on ? 0 : (size_t)(last + 1 - bytes);
}

bool tt_is_executor_text(tt_str head)
{
    tt_text_clock clock = {0};
    tt_entry entry;
    for (const char *line = head.at, *limit = line + head.len, *end; line < limit; line = end + 1)
        if (tt_text_entry(&clock, line, end = tt_line_end(line, limit), &entry))
            return true;
    return false;
}

/* Removes a terminal's control sequences, such as colours. Returns the new end. */
static const char *strip_colours(char *at, const char *end)
{
    char *to = memchr(at, '\x1b', (size_t)(end - at));
    if (!to)
        return end;
    for (at = to; at < end;) {
        size_t len = *at == '\x1b' ? tt_colour_length(tt_str_between(at, end)) : 0;
        if (len)
            at += len;
        else
            *to++ = *at++;
    }
    return memset(to, 0, TT_CHUNK_PADDING);
}

static void count(worker *w, tt_tally_kind kind)
{
    w->last_counted = w->lines;
    if (!w->tallies[kind]++)
        w->first_line[kind] = w->lines;
}

/* The thread is at the start, and the op's name ends near the middle. A collision costs only a slower parse. */
static uint64_t sample_hash(tt_str task)
{
    size_t room = task.len - sizeof(uint64_t);
    uint64_t hash = task.len;
    for (size_t sixteenths = 6; sixteenths < 10; sixteenths++)
        hash += tt_load64(task.at + room * sixteenths / 16) << sixteenths % 4;
    return (hash ^ hash >> 32 ^ tt_load64(task.at)) * 0x9e3779b97f4a7c15u;
}

static known_tail *tail_for(worker *w, const char *end)
{
    return &w->tails[(tt_load64(end - 8) + (tt_load64(end - 16) >> 3)) * 0x9e3779b97f4a7c15u >> (64 - TAIL_BITS)];
}

static bool ends_in(const char *end, const known_tail *tail)
{
    uint64_t differences = 0;
    for (size_t i = 0; i < TAIL_WORDS; i++)
        differences |= (tt_load64(end - LONGEST_TAIL + 8 * i) & tail->masks[i]) ^ tail->words[i];
    return !differences && tail->len;
}

static recent_task *slot_for(worker *w, tt_str task)
{
    return &w->recent[sample_hash(task) >> (64 - RECENT_BITS)];
}

/* Where the line's time ends, if that is in the same second as the last, and there is room for a task after it. */
static inline const char *pass_time(worker *w, const char *line, const char *end, int64_t *time)
{
    tt_text_clock *clock = &w->parser.clock;
    if (end - line < TT_DATE_SIZE + 2 * LONGEST_TAIL || *line != '[' ||
        memcmp(line + 1, clock->date, TT_DATE_SIZE) != 0)
        return NULL;
    *time = clock->ns;
    const char *from = tt_text_fraction(clock, line + 1 + TT_DATE_SIZE, end, time);
    return end - from >= LONGEST_TAIL + (ptrdiff_t)sizeof(uint64_t) ? from : NULL;
}

/* The hot path: a line that is a recent op's next phase. */
static inline bool read_next_phase(worker *w, const char *line, const char *end)
{
    int64_t time;
    const char *from = pass_time(w, line, end, &time);
    const known_tail *tail = from ? tail_for(w, end) : NULL;
    if (!tail || !ends_in(end, tail))
        return false;
    tt_str text = tt_str_between(from, end - tail->len);
    const recent_task *task = slot_for(w, text);
    if (!tt_str_equal(task->text, text))
        return false;
    tt_gather(&w->parser.gathered,
              &(tt_event){.time = time,
                          .step = task->step,
                          .value[TT_V_FAILURES] = tail->has_failures ? tail->failures : task->failures,
                          .site = task->site,
                          .track = task->track,
                          .phase = tail->phase,
                          .kind = TT_EV_PHASE,
                          .has = (task->has & TT_HAS_STEP) | ((task->has | tail->has_failures) & 1)});
    return true;
}

/* For a line that was read as a phase the slow way, and whose entry has this thread. */
static void learn_line(worker *w, const char *line, tt_str thread, const tt_message *m)
{
    int64_t time;
    const char *from = pass_time(w, line, m->end, &time);
    const char *bracket = from ? memrchr(m->end - LONGEST_TAIL, ')', LONGEST_TAIL) : NULL;
    if (!bracket || thread.at != from + strlen("] ["))
        return;
    const tt_event *task = &m->event;
    tt_str text = tt_str_between(from, bracket);
    *slot_for(w, text) =
        (recent_task){text, task->step, task->value[TT_V_FAILURES], task->site, task->track, task->has};
    known_tail *tail = tail_for(w, m->end);
    if (ends_in(m->end, tail))
        return;
    size_t len = (size_t)(m->end - bracket);
    *tail =
        (known_tail){.failures = m->failures, .phase = m->phase, .len = (uint8_t)len, .has_failures = m->has_failures};
    memcpy((char *)tail->words + LONGEST_TAIL - len, bracket, len);
    memset((char *)tail->masks + LONGEST_TAIL - len, 0xff, len);
}

/* Returns how far the line's entry was used, which may be on a later line. */
static const char *read_line(worker *w, const char *line, const char *end, const char *limit)
{
    while (end > line && (end[-1] == '\r' || end[-1] == ' '))
        end--;
    if (line == end || (end < limit && read_next_phase(w, line, end)))
        return end;
    tt_message m;
    /* One dialect's entry may carry another's, as when Salus passes on TensorFlow's log. */
    tt_message_result result = TT_MESSAGE_FOREIGN;
    tt_entry entry;
    for (const char *at = line; result == TT_MESSAGE_FOREIGN && tt_text_entry(&w->parser.clock, at, end, &entry);
         at = entry.message) {
        w->entries++;
        m = (tt_message){entry.message, end, limit, {.time = entry.time}, .thread = entry.thread};
        result = entry.possible ? tt_read_message(&w->parser, entry.dialect, &m) : TT_MESSAGE_BAD_TIME;
    }
    if (result == TT_MESSAGE_TAKEN && tt_str_starts(tt_str_between(entry.message, end), TT_STR("OpItem E")))
        learn_line(w, line, entry.thread, &m);
    if (result != TT_MESSAGE_TAKEN)
        count(w, result == TT_MESSAGE_FOREIGN    ? TT_TALLY_SKIPPED
                 : result == TT_MESSAGE_BAD_TIME ? TT_TALLY_BAD_TIME
                                                 : TT_TALLY_MALFORMED);
    return result == TT_MESSAGE_TAKEN ? TT_MAX(m.at, end) : end;
}

static bool ends_in_a_number(const char *start, const char *end)
{
    const char *word = end;
    while (word > start && !strchr(" ,;\r\n", word[-1]))
        word--;
    return word < end && tt_is_digit(*word) && isxdigit((unsigned char)end[-1]);
}

static void parse(void *state, tt_chunk *chunk)
{
    worker *w = state;
    if (chunk->last && w->text->file->cut) { /* Half a line could pass for a whole one with other numbers. */
        const char *newline = memrchr(chunk->at, '\n', chunk->len);
        chunk->len = newline ? (size_t)(newline + 1 - chunk->at) : 0;
        memset(chunk->at + chunk->len, 0, TT_CHUNK_PADDING);
    }
    const char *limit = strip_colours(chunk->at, chunk->at + chunk->len), *used = NULL;
    for (size_t i = 0; i < RECENT_TASKS; i++)
        w->recent[i].text.len = 0;
    memset(w->tallies, 0, sizeof w->tallies);
    w->lines = w->entries = w->last_counted = 0;
    for (const char *line = chunk->at, *end; line < limit; line = end + 1) {
        end = tt_line_end(line, limit);
        w->lines++;
        if (!used || line >= used) {
            uint64_t malformed = w->tallies[TT_TALLY_MALFORMED];
            used = read_line(w, line, end, limit);
            if (end == limit && w->tallies[TT_TALLY_MALFORMED] > malformed)
                count(w, TT_TALLY_CUT);
        }
    }
    w->may_be_cut = used == limit && ends_in_a_number(chunk->at, limit) && w->last_counted != w->lines;
    w->parser.namer.failed |= !tt_sorter_sort_run(w->text->source->sorter, &w->parser.gathered.run);
}

static tt_status commit(void *state, const tt_chunk *chunk, tt_error *err)
{
    worker *w = state;
    text_file *text = w->text;
    TT_TRY(tt_namer_check(&w->parser.namer, text->file->name, chunk->offset, err));
    if (chunk->last && text->file->cut)
        count(w, TT_TALLY_CUT);
    for (tt_tally_kind kind = 0; kind < TT_TALLIES; kind++)
        tt_tally(&text->source->base, kind, w->tallies[kind], "%s:%" PRIu64, text->file->name,
                 text->lines + w->first_line[kind]);
    text->lines += w->lines;
    text->entries += w->entries;
    if (w->may_be_cut) /* A whole file may lack its last newline too, so the event stays. */
        tt_note(&text->source->base.trace->notes, TT_NOTE_LEFT_OUT,
                "%s:%" PRIu64 ": the last line has no newline, so the number at its end may be cut off",
                text->file->name, text->lines);
    return tt_parsed_add(text->source, &w->parser.gathered, err);
}

/* A dialect's phases become columns only if the text has ops in that dialect. */
bool tt_declare_text_phases(tt_names *names, bool salus_columns, bool tf_columns, uint16_t ids[TT_TEXT_PHASES])
{
    for (size_t i = 0; i < TT_TEXT_PHASES; i++) {
        const tt_text_phase *phase = &tt_text_phases[i];
        tt_phase_def definition = {.name = tt_names_add_string(names, phase->name)};
        if (phase->interval && (i >= TT_TF_READY ? tf_columns : salus_columns)) {
            definition.interval = tt_names_add_string(names, tt_cstr(phase->interval));
            definition.flags = TT_PHASE_COLUMN | (i >= TT_TF_READY ? TT_PHASE_KEEP_FIRST : 0);
        }
        uint32_t id = tt_names_add_phase(names, definition);
        if (id == TT_NONE)
            return false;
        ids[i] = (uint16_t)id;
    }
    return true;
}

static tt_status read_all(tt_parsed *source, tt_input *const *inputs, size_t count, bool in_doubt, worker *workers,
                          tt_error *err)
{
    tt_trace *trace = source->base.trace;
    size_t threads = tt_pool_threads(trace->pool);
    text_file text = {.source = source};
    for (size_t i = 0; i < threads; i++) {
        workers[i].text = &text;
        workers[i].parser.namer.source = source;
        TT_NEED(tt_declare_text_phases(&trace->names, false, false, workers[i].parser.phase_ids), err);
    }
    tt_chunk_parser parser = {cut_before_entry, parse, commit, workers, sizeof *workers};
    for (size_t i = 0; i < count; i++) {
        text.file = inputs[i]->file;
        text.lines = 0;
        TT_TRY(tt_parse_chunks(trace, inputs[i], &parser, err));
    }
    if (!text.entries || (in_doubt && !source->base.kinds))
        return tt_fail_in(err, TT_NOT_A_TRACE, source->base.path,
                          "line 1: not a tracetool log, Chrome trace JSON or CSV with the columns timestamp and "
                          "event, and none of its %" PRIu64 " line%s is an entry of a Salus or TensorFlow log",
                          text.lines, tt_plural(text.lines));
    bool salus_ops = false, tf_ops = false, salus = false;
    tt_source_traits *traits = &source->base.traits;
    for (const worker *w = workers; w < workers + threads; w++) {
        salus_ops |= w->parser.has_salus_ops;
        tf_ops |= w->parser.has_tf_ops;
        salus |= w->parser.has_salus_entries;
        traits->nanoseconds |= w->parser.clock.nine_digits;
    }
    traits->salus_steps = salus_ops;
    /* With no ops at all, an empty table still has its dialect's columns. */
    salus_ops |= salus && !tf_ops;
    traits->without_sess = !salus_ops;
    TT_NEED(tt_declare_text_phases(&trace->names, salus_ops, tf_ops || !salus, workers->parser.phase_ids), err);
    return tt_parsed_finish(source, salus_ops ? "salus" : "tensorflow", err);
}

tt_status tt_read_executor_text(tt_trace *trace, const char *name, tt_input *const *inputs, size_t count, bool in_doubt,
                                tt_error *err)
{
    tt_parsed *source;
    TT_TRY(tt_parsed_new(trace, name, false, &source, err));
    size_t threads = tt_pool_threads(trace->pool);
    worker *workers = calloc(threads, sizeof *workers);
    TT_NEED(workers, err);
    tt_status status = read_all(source, inputs, count, in_doubt, workers, err);
    for (size_t i = 0; i < threads; i++)
        tt_text_parser_free(&workers[i].parser);
    free(workers);
    return status;
}
