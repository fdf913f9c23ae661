#include "recorder/recorder.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/logfile.h"
#include "recorder/member.h"

enum { ROUND_MS = 100, WRITE_SIZE = 1 << 20 };

struct tt_recorder {
    void (*say)(const char *line);
    tt_logfile file;
    tt_inbox inbox;
    tt_log_writer *writer;
    tt_buf unwritten;
    tt_timeline start;
    int64_t next_roll_call, next_write; /* By the monotonic clock. */
    TT_VEC(tt_member *) members;        /* In order of arrival. */
    TT_VEC(const tt_member *) leaders;  /* Those with steps that this round has served. */
    bool has_news;                      /* A message came too late for this round. */
    /* The first member's stream also has the facts about the job, so it stays open to the end. */
    tt_member *first;
    bool first_was_cut;
    tt_buf facts; /* Keys and values that wait for it, each with its NUL. */
    tt_interner notices;
    tt_recorder_outcome outcome;
};

__attribute__((format(printf, 2, 3))) static void say(const tt_recorder *r, const char *format, ...)
{
    char line[2 * PATH_MAX + 256];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    r->say(line);
}

/* The members are dismissed at the end of the round, since one of them may be in use. */
static bool fail(tt_recorder *r, const char *doing, int error)
{
    if (!r->outcome.failed)
        say(r, "cannot %s %s: %s; the program goes on without capture", doing, r->file.path, strerror(error));
    r->outcome.failed = true;
    return false;
}

static bool check(tt_recorder *r, bool ok)
{
    return ok ? !r->outcome.failed : fail(r, "encode", ENOMEM);
}

static bool write_out(tt_recorder *r)
{
    int error = r->outcome.failed ? 0 : tt_logfile_write(&r->file, r->unwritten.at, r->unwritten.len);
    r->outcome.bytes += r->unwritten.len;
    r->unwritten.len = 0;
    return error ? fail(r, "write", error) : !r->outcome.failed;
}

static bool take_bytes(void *context, const void *bytes, size_t len)
{
    tt_recorder *r = context;
    tt_buf_add(&r->unwritten, bytes, len);
    return !r->unwritten.failed && (r->unwritten.len < WRITE_SIZE || write_out(r));
}

static void hear_fact(void *context, tt_str key, tt_str value)
{
    tt_recorder *r = context;
    r->outcome.saw_torch |= tt_str_equal(key, TT_STR("torch"));
    if (!tt_str_starts(key, TT_STR(TT_NOTICE_PREFIX)) || tt_intern_find(&r->notices, value) != TT_NONE)
        return;
    tt_intern(&r->notices, value);
    r->outcome.gave_notice = true;
    say(r, "%.*s", (int)value.len, value.at);
}

static bool write_facts(tt_recorder *r, tt_log_stream *stream)
{
    bool ok = !r->facts.failed;
    for (size_t at = 0; ok && at < r->facts.len;) {
        tt_str key = tt_cstr(r->facts.at + at), value = tt_cstr(key.at + key.len + 1);
        ok = tt_log_stream_meta(stream, key, value);
        at += key.len + value.len + 2;
    }
    r->facts.len = 0;
    return ok;
}

static tt_member *find_process(const tt_recorder *r, pid_t pid)
{
    for (size_t i = r->members.len; i--;)
        if (r->members.at[i]->pid == pid)
            return r->members.at[i];
    return NULL;
}

static void take_deliveries(void *context);

static bool admit(tt_recorder *r, const tt_delivery *page)
{
    tt_member *m = tt_member_new((tt_member_host){r, take_deliveries, hear_fact}, page, r->writer, r->start);
    if (!m)
        return false;
    const tt_member *twin = find_process(r, m->pid);
    m->process = twin ? twin->process : r->inbox.address.name + r->outcome.processes++;
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers */
    if (!TT_PUSH(r->members, m)) {
        tt_member_free(m);
        return false;
    }
    r->first = r->first ? r->first : m;
    char process[24];
    snprintf(process, sizeof process, "%" PRIx64, m->process);
    return tt_log_stream_meta(tt_feed_stream(m->feed), TT_STR("tt.process"), tt_cstr(process)) &&
           write_facts(r, tt_feed_stream(r->first->feed));
}

static bool deliver(tt_recorder *r, const tt_delivery *delivery)
{
    if (delivery->kind == TT_WIRE_PAGE)
        return admit(r, delivery);
    for (size_t i = r->members.len; delivery->memory && i--;)
        if (r->members.at[i]->sender == delivery->sender && r->members.at[i]->pid == delivery->pid)
            return tt_member_add(r->members.at[i], delivery);
    if (delivery->memory)
        munmap(delivery->memory, delivery->size);
    return true;
}

static void take_deliveries(void *context)
{
    tt_recorder *r = context;
    tt_delivery delivery;
    int error;
    while (!(error = tt_inbox_take(&r->inbox, &delivery))) {
        check(r, deliver(r, &delivery));
        r->has_news = true;
    }
    if (error != EAGAIN)
        fail(r, "map a buffer for", error);
}

static void add_up(tt_recorder_outcome *outcome, tt_feed_tally tally)
{
    outcome->steps = TT_MAX(outcome->steps, tally.steps);
    outcome->ops += tally.ops;
    outcome->passed_steps |= tally.unwanted_steps > 0;
    outcome->has_events |=
        (tally.kinds & ~(TT_KIND_BIT(TT_EV_SAMPLE) | TT_KIND_BIT(TT_EV_COLLECTION) | TT_KIND_BIT(TT_EV_END))) != 0;
}

/* Workers leave by _exit as a matter of course, so only an open step or a known signal shows that one was cut short. */
static void see_off(tt_recorder *r, size_t index, pid_t killed)
{
    tt_member *m = r->members.at[index];
    tt_feed_tally tally = tt_feed_count(m->feed);
    bool was_cut = !m->page->ended && (tally.in_step || m->pid == killed);
    add_up(&r->outcome, tally);
    memmove(r->members.at + index, r->members.at + index + 1, (--r->members.len - index) * sizeof(tt_member *));
    if (m == r->first) {
        r->first_was_cut = was_cut;
        tt_member_dismiss(m);
        return;
    }
    if (!r->outcome.failed && !was_cut)
        check(r, tt_log_stream_close(tt_feed_stream(m->feed)));
    tt_member_free(m);
}

static bool has_gone(const tt_member *m)
{
    return kill(m->pid, 0) != 0 && errno == ESRCH;
}

/* The nearest of its own process and its ancestors to have steps. */
static const tt_feed *leader_of(const tt_recorder *r, const tt_member *m)
{
    const tt_feed *leader = NULL;
    for (size_t i = r->leaders.len, nearest = SIZE_MAX; i--;) {
        size_t distance = tt_member_distance(m, r->leaders.at[i]);
        if (distance < nearest) {
            nearest = distance;
            leader = r->leaders.at[i]->feed;
        }
    }
    return leader;
}

static void serve(tt_recorder *r, tt_member *m, int64_t watermark, bool all)
{
    bool flush = m->flushes_asked != m->page->flushes_done;
    tt_feed_follow(m->feed, m->narrow ? leader_of(r, m) : NULL);
    if (check(r, tt_member_catch_up(m) && tt_feed_run(m->feed, watermark, all || flush || m->leaving)) && flush &&
        write_out(r)) {
        m->page->flushes_done = m->flushes_asked;
        tt_bell_ring(&m->page->flushed);
    }
}

/* Leaders come first. A member that arrives meanwhile has no event before the watermark. */
static void serve_all(tt_recorder *r, int64_t watermark, bool all)
{
    size_t count = r->members.len;
    r->leaders.len = 0;
    for (size_t i = 0; i < count && !r->outcome.failed; i++) {
        tt_member *m = r->members.at[i];
        if ((m->has_steps = m->page->has_steps)) {
            serve(r, m, watermark, all);
            check(r, TT_PUSH(r->leaders, m)); /* NOLINT(bugprone-sizeof-expression): an array of pointers */
        }
    }
    for (size_t i = 0; i < count && !r->outcome.failed; i++)
        if (!r->members.at[i]->has_steps)
            serve(r, r->members.at[i], watermark, all);
}

/* Who has left or wants a flush is settled before the watermark, so that all they sent and wrote is there to be read.
 */
static void run_round(tt_recorder *r, bool roll_call, bool all)
{
    take_deliveries(r);
    r->has_news = false;
    for (size_t i = 0; i < r->members.len; i++) {
        tt_member *m = r->members.at[i];
        m->page->called = false;
        m->flushes_asked = m->page->flushes_asked;
        m->leaving |= m->page->ended || (roll_call && has_gone(m));
    }
    int64_t watermark = tt_ticks_boundary();
    take_deliveries(r);
    serve_all(r, watermark, all);
    if (r->outcome.failed)
        tt_inbox_close(&r->inbox);
}

int tt_recorder_work(tt_recorder *r, bool all)
{
    int64_t now = tt_monotonic_ns();
    bool roll_call = now >= r->next_roll_call;
    if (roll_call)
        r->next_roll_call = now + ROUND_MS * INT64_C(1000000);
    if ((all |= now >= r->next_write))
        r->next_write = now + TT_BLOCK_AGE_NS - ROUND_MS * INT64_C(1000000);
    run_round(r, roll_call, all);
    for (size_t i = r->members.len; i--;)
        if (r->members.at[i]->leaving || r->outcome.failed)
            see_off(r, i, 0);
    if (all)
        write_out(r);
    return r->has_news ? 0 : ROUND_MS;
}

int tt_recorder_fd(const tt_recorder *r)
{
    return r->inbox.fd;
}

void tt_recorder_note(tt_recorder *r, const char *key, const char *value)
{
    tt_buf_add(&r->facts, key, strlen(key) + 1);
    tt_buf_add(&r->facts, value, strlen(value) + 1);
}

bool tt_recorder_announce(const tt_recorder *r)
{
    char address[64];
    const tt_wire_address *a = &r->inbox.address;
    snprintf(address, sizeof address, TT_WIRE_ADDRESS_FORMAT, a->name, a->secret, a->cycles);
    return setenv(TT_WIRE_VARIABLE, address, 1) == 0;
}

static void destroy(tt_recorder *r)
{
    if (r->first)
        tt_member_free(r->first);
    tt_inbox_close(&r->inbox);
    tt_log_writer_free(r->writer);
    tt_interner_free(&r->notices);
    free(r->members.at);
    free(r->leaders.at);
    free(r->unwritten.at);
    free(r->facts.at);
    free(r);
}

tt_recorder *tt_recorder_open(const char *path, void (*say_line)(const char *line))
{
    tt_recorder *r = calloc(1, sizeof *r);
    if (!r) {
        say_line("out of memory");
        return NULL;
    }
    r->say = say_line;
    int error = tt_inbox_open(&r->inbox);
    if (error)
        say(r, "cannot make a socket for the program to reach the recorder: %s", strerror(error));
    else if ((error = tt_logfile_open(&r->file, path, true)) == EBUSY)
        say(r, "another process is writing %s; name another log with -o", path);
    else if (error)
        say(r, "cannot create %s: %s", path, strerror(error));
    if (error) {
        destroy(r);
        return NULL;
    }
    tt_timeline_start(&r->start);
    r->writer = tt_log_writer_new((tt_log_sink){.write = take_bytes, .context = r});
    if (!r->writer || (error = tt_logfile_write(&r->file, r->unwritten.at, r->unwritten.len))) {
        say(r, "cannot write %s: %s", path, strerror(error ? error : ENOMEM));
        tt_recorder_abandon(r);
        return NULL;
    }
    r->outcome.bytes = r->unwritten.len;
    r->unwritten.len = 0;
    return r;
}

const char *tt_recorder_earlier_log(const tt_recorder *r)
{
    return r->file.earlier;
}

void tt_recorder_abandon(tt_recorder *r)
{
    tt_logfile_undo(&r->file);
    destroy(r);
}

static bool finish_log(tt_recorder *r)
{
    tt_log_stream *own = r->first ? NULL : tt_log_stream_new(r->writer);
    tt_log_stream *stream = r->first ? tt_feed_stream(r->first->feed) : own;
    bool ok = stream && (!own || tt_log_stream_meta(own, TT_STR("tt.format"), TT_STR("capture"))) &&
              write_facts(r, stream) &&
              (r->first_was_cut ? tt_log_stream_write(stream, NULL, 0, TT_CLOCK_NS) : tt_log_stream_close(stream)) &&
              tt_log_writer_finish(r->writer);
    tt_log_stream_free(own);
    return ok;
}

tt_recorder_outcome tt_recorder_close(tt_recorder *r, pid_t killed)
{
    run_round(r, true, true);
    tt_inbox_close(&r->inbox);
    for (size_t i = r->members.len; i--;) {
        r->outcome.still_running += !r->members.at[i]->leaving && tt_feed_count(r->members.at[i]->feed).in_step;
        see_off(r, i, killed);
    }
    if (r->inbox.met_other_version)
        say(r, "a program has the capture library of another release, and was not recorded; link it with this one's, "
               "or run it with TRACETOOL_LOG in place of 'tracetool record'");
    if (!r->outcome.failed && check(r, finish_log(r)))
        write_out(r);
    int error = tt_logfile_close(&r->file);
    if (error)
        fail(r, "write", error);
    tt_recorder_outcome outcome = r->outcome;
    destroy(r);
    return outcome;
}
