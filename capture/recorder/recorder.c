#include "recorder/recorder.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "recorder/member.h"
#include "recorder/place.h"
#include "recorder/remote.h"
#include "recorder/write_queue.h"

/* Headers before Linux 5.3 lack it, though the kernel that runs us may have it. */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

enum {
    ROUND_MS = 100,
    SECOND_MS = 1000,
    STALL_MS = 10000,
    LONG_STALL_MS = 30000,
    LAST_STALL_MS = 120000,
    QUEUE_SIZE = 64 << 20
};
#define MS INT64_C(1000000)

struct tt_recorder {
    tt_recorder_opts opts;
    tt_logfile file;
    bool owns_file;
    tt_sink_signals signals;
    uint32_t losses;   /* The sink's, as far as the log has been started again. */
    uint64_t unplaced; /* Lost events that wait for a stream to count them. */
    tt_write_queue *write_queue;
    char reason[TT_SINK_REASON_SIZE];
    tt_inbox inbox;
    tt_remote remote;
    bool has_told_of_cuda, has_had_orders, is_paused, expects_end;
    tt_log_writer *writer;
    tt_timeline start;
    int64_t next_roll_call, next_block, next_write; /* By the monotonic clock. */
    TT_VEC(tt_member *) members;                    /* In order of arrival. */
    TT_VEC(const tt_member *) leaders;              /* Those with steps that this round has served. */
    bool has_news;                                  /* A message came too late for this round. */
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
    r->opts.say(line);
}

/* The members are dismissed at the end of the round, since one of them may be in use. */
static bool fail(tt_recorder *r, const char *doing, const char *reason)
{
    if (!r->outcome.failed)
        say(r, "cannot %s %s: %s; the program goes on without capture", doing, r->file.path, reason);
    r->outcome.failed = true;
    return false;
}

static bool check(tt_recorder *r, bool ok)
{
    return ok ? !r->outcome.failed : fail(r, "encode", strerror(ENOMEM));
}

static bool take_bytes(void *context, const void *bytes, size_t len)
{
    const tt_recorder *r = context;
    return !r->outcome.failed && tt_write_queue_put(r->write_queue, bytes, len);
}

static bool has_room(void *context)
{
    tt_recorder *r = context;
    tt_heartbeat_send(&r->inbox.board->heartbeat);
    bool sink_waits = r->signals.lacks_room;
    r->outcome.had_no_room |= sink_waits;
    return !sink_waits && tt_write_queue_has_room(r->write_queue);
}

static void hear_fact(void *context, tt_str key, tt_str value)
{
    tt_recorder *r = context;
    r->outcome.saw_torch |= tt_str_equal(key, TT_STR("torch"));
    r->outcome.saw_cuda |= tt_str_equal(key, TT_STR(TT_CUDA_LEVEL_KEY));
    r->has_told_of_cuda |= tt_str_equal(key, TT_STR(TT_NOTICE_PREFIX "cuda"));
    if (!tt_str_starts(key, TT_STR(TT_NOTICE_PREFIX)) || tt_intern_find(&r->notices, value) != TT_NONE)
        return;
    tt_intern(&r->notices, value);
    r->outcome.gave_notice = true;
    say(r, "%.*s", (int)value.len, value.at);
}

void tt_recorder_notice(tt_recorder *r, const char *topic, const char *text)
{
    char key[64];
    snprintf(key, sizeof key, TT_NOTICE_PREFIX "%s", topic);
    if (tt_intern_find(&r->notices, tt_cstr(text)) == TT_NONE)
        tt_recorder_note(r, key, text);
    hear_fact(r, tt_cstr(key), tt_cstr(text));
}

static void hear_end(void *context, uint32_t pid)
{
    const tt_recorder *r = context;
    for (size_t i = 0; i < r->members.len; i++)
        r->members.at[i]->is_expected_to_end |= r->members.at[i]->name_table.pid == pid;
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

bool tt_recorder_knows(const tt_recorder *r, pid_t pid)
{
    return find_process(r, pid);
}

/* An exec ends the members that the process had. If those had steps, the new program's are another series. */
static uint64_t number_process(tt_recorder *r, const tt_member *m)
{
    const tt_member *twin = find_process(r, m->pid);
    bool is_same = twin;
    for (size_t i = 0; i < r->members.len; i++) {
        tt_member *old = r->members.at[i];
        if (old->pid == m->pid && old->image != m->image) {
            old->is_expected_to_end = old->is_replaced = true;
            is_same &= old != twin || !(old->page->has_steps || tt_collector_count(old->collector).has_steps);
        }
    }
    return is_same ? twin->process : r->inbox.address.name + r->outcome.processes++;
}

static void take_deliveries(void *context);

static bool admit(tt_recorder *r, const tt_delivery *page)
{
    tt_member *m =
        tt_member_new((tt_member_host){r, take_deliveries, hear_fact, hear_end, has_room, r->opts.resolution_ns}, page,
                      r->writer, r->start);
    if (!m)
        return false;
    m->process = number_process(r, m);
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers */
    if (!TT_PUSH(r->members, m)) {
        tt_member_free(m);
        return false;
    }
    if (!r->first)
        r->first = m;
    char process[24];
    snprintf(process, sizeof process, "%" PRIx64, m->process);
    return tt_log_stream_meta(tt_collector_stream(m->collector), TT_STR("tt.process"), tt_cstr(process)) &&
           (!r->is_paused || tt_collector_obey(m->collector, (tt_order){.verb = TT_ORDER_PAUSE})) &&
           write_facts(r, tt_collector_stream(r->first->collector));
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
        fail(r, "map a buffer for", strerror(error));
}

static void add_up(tt_recorder_outcome *outcome, tt_collector_counts tally)
{
    outcome->steps = TT_MAX(outcome->steps, tally.steps);
    outcome->ops += tally.ops;
    outcome->dropped += tally.dropped;
    outcome->passed_steps |= tally.unwanted_steps > 0;
    outcome->has_events |=
        (tally.kinds & ~(TT_KIND_BIT(TT_EV_SAMPLE) | TT_KIND_BIT(TT_EV_COLLECTION) | TT_KIND_BIT(TT_EV_END))) != 0;
}

/* Workers leave by _exit as a matter of course, so only an open step or a known signal shows that one was cut short. */
static void see_off(tt_recorder *r, size_t index, pid_t killed)
{
    tt_member *m = r->members.at[index];
    bool was_ended = m->leaving && !m->page->ended && (r->expects_end || m->is_expected_to_end);
    bool was_idle = was_ended && !r->expects_end && m->page->step_is_empty;
    if (!r->outcome.failed)
        check(r, tt_collector_lose(m->collector, atomic_exchange(&m->page->lost, 0) + m->page->deferred) &&
                     (!was_idle || tt_collector_cancel_open_step(m->collector)) && tt_collector_finish(m->collector));
    tt_collector_counts tally = tt_collector_count(m->collector);
    bool was_cut = !m->page->ended && ((tally.in_step && !was_ended) || (m->pid == killed && !m->is_replaced));
    r->outcome.has_stalled |= m->page->heartbeat.has_stalled;
    add_up(&r->outcome, tally);
    memmove(r->members.at + index, r->members.at + index + 1, (--r->members.len - index) * sizeof(tt_member *));
    if (m == r->first) {
        r->first_was_cut = was_cut;
        tt_member_detach(m);
        return;
    }
    if (!r->outcome.failed && !was_cut)
        check(r, tt_log_stream_close(tt_collector_stream(m->collector)));
    tt_member_free(m);
}

/* An orphan may lie unreaped for long, which matters only when the recorder is waiting for it. */
static bool has_gone(const tt_recorder *r, const tt_member *m)
{
    int process = r->expects_end ? (int)syscall(SYS_pidfd_open, m->pid, 0) : -1;
    if (process < 0)
        return kill(m->pid, 0) != 0 && errno == ESRCH;
    bool has_ended = poll(&(struct pollfd){process, POLLIN, 0}, 1, 0) == 1;
    close(process);
    return has_ended;
}

/* The nearest of its own process and its ancestors to have steps. */
static const tt_collector *leader_of(const tt_recorder *r, const tt_member *m)
{
    const tt_collector *leader = NULL;
    for (size_t i = r->leaders.len, nearest = SIZE_MAX; i--;) {
        size_t distance = tt_member_distance(m, r->leaders.at[i]);
        if (distance < nearest) {
            nearest = distance;
            leader = r->leaders.at[i]->collector;
        }
    }
    return leader;
}

static void serve(tt_recorder *r, tt_member *m, int64_t watermark, bool all)
{
    bool flush = m->flushes_asked != m->flushes_sent;
    tt_collector_follow(m->collector, m->narrow || r->has_had_orders ? leader_of(r, m) : NULL);
    tt_heartbeat_send(&r->inbox.board->heartbeat);
    tt_heartbeat_send(&m->page->heartbeat);
    if (check(r, tt_member_catch_up(m) && tt_collector_lose(m->collector, atomic_exchange(&m->page->lost, 0)) &&
                     tt_collector_run(m->collector, watermark, all || flush || m->leaving)) &&
        flush) {
        m->flushes_sent = m->flushes_asked;
        m->flush_end = tt_write_queue_send(r->write_queue);
    }
}

/* Leaders come first. A member that arrives meanwhile has no event before the watermark. */
static void serve_all(tt_recorder *r, int64_t watermark, bool all)
{
    size_t count = r->members.len;
    r->leaders.len = 0;
    for (size_t i = 0; i < count && !r->outcome.failed; i++) {
        tt_member *m = r->members.at[i];
        m->has_steps = m->page->has_steps || (r->has_had_orders && tt_collector_count(m->collector).has_steps);
        if (m->has_steps) {
            serve(r, m, watermark, all);
            /* NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers */
            check(r, m->left_at || TT_PUSH(r->leaders, m));
        }
    }
    for (size_t i = 0; i < count && !r->outcome.failed; i++)
        if (!r->members.at[i]->has_steps)
            serve(r, r->members.at[i], watermark, all);
}

/* The first member's stream also counts what belongs to no member. */
static void hear_from_board(tt_recorder *r)
{
    tt_wire_board *board = r->inbox.board;
    tt_heartbeat_send(&board->heartbeat);
    r->outcome.has_stalled |= board->heartbeat.has_stalled;
    if (board->unreached && !r->outcome.failed)
        tt_recorder_notice(r, "unreached",
                           "a process of the job is in another network namespace, and is not recorded; put "
                           "'tracetool record' inside the container or sandbox");
    r->unplaced += atomic_exchange(&board->lost, 0);
    if (!r->first || r->outcome.failed)
        return;
    check(r, tt_collector_lose(r->first->collector, r->unplaced) &&
                 write_facts(r, tt_collector_stream(r->first->collector)) &&
                 (r->first->page || !r->unplaced || tt_collector_finish(r->first->collector)));
    r->unplaced = 0;
}

/* Who has left or wants a flush is settled before the watermark, so that all they sent and wrote is there to be read.
 */
static void run_round(tt_recorder *r, bool roll_call, bool all)
{
    take_deliveries(r);
    hear_from_board(r);
    r->has_news = false;
    for (size_t i = 0; i < r->members.len; i++) {
        tt_member *m = r->members.at[i];
        m->page->called = false;
        m->flushes_asked = m->page->flushes_asked;
        m->leaving |= m->page->ended || m->is_replaced || (roll_call && has_gone(r, m));
    }
    int64_t watermark = tt_ticks_boundary();
    take_deliveries(r);
    serve_all(r, watermark, all);
    if (r->outcome.failed)
        tt_inbox_close(&r->inbox);
}

static void listen_for_orders(tt_recorder *r)
{
    tt_remote_close(&r->remote);
    int error = S_ISCHR(r->file.identity.st_mode) ? 0 : tt_remote_listen(&r->remote, r->file.path);
    if (error)
        say(r, "'tracetool control' cannot reach this recording: %s", strerror(error));
}

static void follow_sink(tt_recorder *r, const tt_sink_state *sink)
{
    r->outcome.had_no_room |= !sink->room;
    r->outcome.has_thinned = sink->has_thinned;
    if (sink->path[0] && strcmp(sink->path, r->file.path) != 0) {
        memcpy(r->file.path, sink->path, sizeof r->file.path);
        r->opts.path = r->file.path;
        listen_for_orders(r);
    }
    uint64_t gone;
    if (sink->losses != r->losses && !r->signals.is_ending && check(r, tt_log_writer_restart(r->writer, &gone)))
        r->unplaced += gone;
    r->losses = sink->losses;
}

/* Returns how much of the log has been written. */
static uint64_t hear_from_disk(tt_recorder *r)
{
    tt_write_queue_state state = tt_write_queue_get_state(r->write_queue);
    if (state.failure)
        fail(r, "write", state.failure);
    follow_sink(r, &state.sink);
    for (size_t i = 0; i < r->members.len; i++) {
        tt_member *m = r->members.at[i];
        if (m->page->flushes_done != m->flushes_sent && state.written >= m->flush_end) {
            m->page->flushes_done = m->flushes_sent;
            tt_wakeup_signal(&m->page->flushed);
        }
    }
    return state.written;
}

/* After a round, so that all that happened before the order is on the other side of it. */
static tt_remote_answer obey(tt_recorder *r, tt_order order)
{
    r->has_had_orders |= order.verb == TT_ORDER_PAUSE;
    r->is_paused = order.verb == TT_ORDER_PAUSE || (r->is_paused && order.verb != TT_ORDER_RESUME);
    if (r->is_paused && !r->outcome.was_paused)
        tt_recorder_note(r, "paused", "from outside");
    r->outcome.was_paused |= r->is_paused;
    tt_remote_answer answer = {.is_paused = r->is_paused};
    /* Obeying may write a block, and that may admit members. */
    for (size_t i = 0; i < r->members.len; i++) {
        const tt_member *m = r->members.at[i];
        check(r, order.verb == TT_ORDER_STATUS || tt_collector_obey(m->collector, order));
        bool has_steps = tt_collector_count(m->collector).has_steps;
        answer.processes++;
        answer.stepping += has_steps;
        answer.to_keep = TT_MAX(answer.to_keep, has_steps ? tt_collector_orders(m->collector).to_keep : 0);
    }
    return answer;
}

/* A scheduler signals a job's processes one by one. Whether a step was cut short is settled once ours could have come.
 */
static bool may_see_off(const tt_recorder *r, tt_member *m, int64_t now)
{
    if (!m->leaving || m->page->ended || r->expects_end || m->is_expected_to_end ||
        !tt_collector_count(m->collector).in_step)
        return m->leaving;
    if (!m->left_at)
        m->left_at = now;
    return now - m->left_at >= SECOND_MS * MS;
}

int tt_recorder_work(tt_recorder *r)
{
    int64_t now = tt_monotonic_ns();
    bool roll_call = now >= r->next_roll_call, all = now >= r->next_block;
    if (roll_call)
        r->next_roll_call = now + ROUND_MS * MS;
    if (all)
        r->next_block = now + TT_BLOCK_AGE_NS - ROUND_MS * MS;
    hear_from_disk(r);
    tt_order order;
    bool has_order = tt_remote_take(&r->remote, &order);
    run_round(r, roll_call, all);
    for (size_t i = r->members.len; i--;)
        if (r->outcome.failed || may_see_off(r, r->members.at[i], now))
            see_off(r, i, 0);
    tt_remote_answer answer = has_order ? obey(r, order) : (tt_remote_answer){0};
    for (size_t i = 0; r->has_had_orders && i < r->members.len; i++) {
        tt_orders orders = tt_collector_orders(r->members.at[i]->collector);
        r->members.at[i]->page->rests = tt_orders_hold(&orders);
    }
    if (has_order)
        tt_remote_reply(&r->remote, answer);
    if (r->outcome.failed)
        tt_remote_close(&r->remote);
    if (all && (now >= r->next_write || r->expects_end)) {
        r->next_write = now + r->opts.write_every_ns - TT_BLOCK_AGE_NS - ROUND_MS * MS;
        tt_write_queue_send(r->write_queue);
    }
    return r->has_news ? 0 : ROUND_MS;
}

void tt_recorder_flush(tt_recorder *r)
{
    r->next_block = r->next_write = 0;
    tt_recorder_work(r);
    for (uint64_t end = tt_write_queue_send(r->write_queue); hear_from_disk(r) < end && !r->outcome.failed;)
        if (poll(&(struct pollfd){tt_write_queue_fd(r->write_queue), POLLIN, 0}, 1, SECOND_MS) == 0)
            break;
}

void tt_recorder_expect_end(tt_recorder *r)
{
    r->expects_end = true;
    r->next_block = 0;
}

bool tt_recorder_has_processes(const tt_recorder *r)
{
    return r->members.len;
}

void tt_recorder_fds(const tt_recorder *r, struct pollfd out[TT_RECORDER_FDS])
{
    const int fds[TT_RECORDER_FDS] = {r->inbox.fd, r->remote.fd, tt_write_queue_fd(r->write_queue)};
    for (size_t i = 0; i < TT_RECORDER_FDS; i++)
        out[i] = (struct pollfd){fds[i], POLLIN, 0};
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
    snprintf(address, sizeof address, TT_WIRE_ADDRESS_FORMAT, a->name, a->secret, a->cycles, a->board);
    return setenv(TT_WIRE_VARIABLE, address, 1) == 0;
}

static void destroy(tt_recorder *r)
{
    if (r->first)
        tt_member_free(r->first);
    tt_inbox_close(&r->inbox);
    tt_remote_close(&r->remote);
    if (r->write_queue)
        tt_write_queue_free(r->write_queue);
    if (r->owns_file)
        tt_logfile_close(&r->file);
    tt_log_writer_free(r->writer);
    tt_interner_free(&r->notices);
    free(r->members.at);
    free(r->leaders.at);
    free(r->facts.at);
    free(r);
}

/* The file header shows that the log can be written, before the program starts. Returns why not, or NULL. */
static const char *start_writing(tt_recorder *r)
{
    tt_sink sink = tt_plain_sink(&r->file);
    if (tt_logfile_is_ordinary(&r->file)) {
        tt_sink_file file = {r->file.fd, r->file.path, &r->signals};
        if (!r->opts.open_sink(r->opts.sink_context, file, &sink, r->reason))
            return r->reason;
        tt_logfile_abandon(&r->file);
    }
    r->owns_file = false;
    /* Thousands of recorders may share one file server. */
    long pause_ns = TT_MIN(TT_MAX(r->opts.write_every_ns, SECOND_MS * MS), STALL_MS * MS) / 2;
    int error =
        tt_write_queue_open(sink, r->opts.queue_size ? r->opts.queue_size : QUEUE_SIZE, pause_ns, &r->write_queue);
    if (error) {
        sink.close(sink.context, &r->outcome.bytes, r->reason);
        return strerror(error);
    }
    tt_timeline_start(&r->start);
    r->writer = tt_log_writer_new((tt_log_sink){.write = take_bytes, .context = r});
    if (!r->writer)
        return strerror(ENOMEM);
    tt_write_queue_send(r->write_queue);
    tt_write_queue_state state;
    while (!(state = tt_write_queue_get_state(r->write_queue)).written && !state.failure)
        poll(&(struct pollfd){tt_write_queue_fd(r->write_queue), POLLIN, 0}, 1, -1);
    return state.failure;
}

tt_recorder *tt_recorder_open(const tt_recorder_opts *opts)
{
    tt_recorder *r = calloc(1, sizeof *r);
    if (!r) {
        opts->say("out of memory");
        return NULL;
    }
    r->opts = *opts;
    r->remote = TT_NO_REMOTE;
    int error = tt_inbox_open(&r->inbox);
    if (error)
        say(r, "cannot make a socket for the program to reach the recorder: %s", strerror(error));
    if (error || !(r->opts.path = tt_place_log(opts, &r->file))) {
        destroy(r);
        return NULL;
    }
    r->owns_file = true;
    listen_for_orders(r);
    const char *failure = start_writing(r);
    if (!failure)
        return r;
    say(r, "cannot write %s: %s", r->opts.path, failure);
    tt_recorder_abandon(r);
    return NULL;
}

const char *tt_recorder_log(const tt_recorder *r)
{
    return r->opts.path;
}

const char *tt_recorder_earlier_log(const tt_recorder *r)
{
    return r->file.earlier;
}

void tt_recorder_abandon(tt_recorder *r)
{
    r->signals.is_ending = true;
    if (r->write_queue) {
        tt_write_queue_finish(r->write_queue);
        tt_write_queue_free(r->write_queue);
        r->write_queue = NULL;
    }
    tt_logfile_undo(&r->file);
    destroy(r);
}

static bool finish_log(tt_recorder *r)
{
    tt_log_stream *own = r->first ? NULL : tt_log_stream_new(r->writer);
    tt_log_stream *stream = r->first ? tt_collector_stream(r->first->collector) : own;
    char lost[24];
    snprintf(lost, sizeof lost, "%" PRIu64, r->unplaced);
    bool ok = stream && (!own || tt_log_stream_meta(own, TT_STR("tt.format"), TT_STR("capture"))) &&
              (!r->unplaced || tt_log_stream_meta(stream, TT_STR("tt.lost"), tt_cstr(lost))) &&
              write_facts(r, stream) &&
              (r->first_was_cut ? tt_log_stream_write(stream, NULL, 0, TT_CLOCK_NS) : tt_log_stream_close(stream)) &&
              tt_log_writer_finish(r->writer);
    tt_log_stream_free(own);
    return ok;
}

/* Thinning a large log is slow, but no stall. */
static bool is_at_work(int64_t *used)
{
    int64_t before = *used;
    *used = tt_now_ns(CLOCK_PROCESS_CPUTIME_ID) / MS;
    return *used - before > ROUND_MS / 2;
}

/* False if it has not waited to the end. */
static bool wait_for_disk(tt_recorder *r, int cancel_fd)
{
    struct pollfd ready[] = {{tt_write_queue_fd(r->write_queue), POLLIN, 0}, {cancel_fd, POLLIN, 0}};
    tt_write_queue_state state;
    int64_t used = 0;
    for (bool has_said = false; !(state = tt_write_queue_get_state(r->write_queue)).is_finished;) {
        is_at_work(&used);
        if (poll(ready, 1, STALL_MS) != 0)
            continue;
        if (poll(ready, 2, LONG_STALL_MS - STALL_MS) == 0) {
            if (!has_said)
                say(r, "the program has ended; waiting for the disk to take the rest of %s", r->file.path);
            has_said = true;
            poll(ready, 2, r->opts.waits_for_ever ? -1 : LAST_STALL_MS - LONG_STALL_MS);
        }
        if (!ready[0].revents && (ready[1].revents || !is_at_work(&used))) {
            say(r, "%s is left incomplete", r->file.path);
            return false;
        }
    }
    r->outcome.bytes = state.size;
    follow_sink(r, &state.sink);
    if (state.failure)
        fail(r, "write", state.failure);
    return true;
}

static void count_those_still_running(tt_recorder *r)
{
    uint64_t still_running = 0;
    char text[160];
    for (size_t i = 0; i < r->members.len; i++) {
        const tt_member *m = r->members.at[i];
        tt_collector_counts tally = tt_collector_count(m->collector);
        if (!m->leaving && (tally.in_step || tally.ops))
            still_running++;
    }
    snprintf(text, sizeof text, "%" PRIu64 " of the program's processes outlived it, and went on without capture",
             still_running);
    if (still_running)
        tt_recorder_notice(r, "outlived", text);
}

tt_recorder_outcome tt_recorder_close(tt_recorder *r, pid_t killed, int cancel_fd)
{
    hear_from_disk(r);
    run_round(r, true, true);
    tt_inbox_close(&r->inbox);
    count_those_still_running(r);
    for (size_t i = r->members.len; i--;)
        see_off(r, i, killed);
    if (r->inbox.met_other_version)
        tt_recorder_notice(r, "release",
                           "a program has the capture library of another release, and was not recorded; link it with "
                           "this one's, or run it with TRACETOOL_LOG in place of 'tracetool record'");
    if (!r->outcome.saw_cuda && !r->has_told_of_cuda && r->opts.has_gpu && r->opts.has_gpu())
        tt_recorder_notice(r, "cuda",
                           "no GPU work is recorded: there is an NVIDIA driver, but the job did not start CUDA, or "
                           "changed or cleared CUDA_INJECTION64_PATH before it did");
    if (!r->outcome.failed)
        check(r, finish_log(r));
    r->outcome.lost = tt_log_writer_lost(r->writer) + r->unplaced;
    r->signals.is_ending = true;
    tt_write_queue_finish(r->write_queue);
    bool has_finished = wait_for_disk(r, cancel_fd);
    r->outcome.failed |= !has_finished;
    snprintf(r->outcome.log, sizeof r->outcome.log, "%s", r->opts.path);
    tt_recorder_outcome outcome = r->outcome;
    if (has_finished) /* Otherwise the thread that is stuck still has the recorder's file. */
        destroy(r);
    return outcome;
}
