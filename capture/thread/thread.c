#include "thread/thread.h"
#include "thread/wait.h"

#include <errno.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <tracetool/capture.h>

#include "ring/lanes.h"
#include "ring/ticks.h"
#include "thread/control.h"
#include "thread/link.h"
#include "thread/registry.h"

_Thread_local tt_thread tt_self __attribute__((tls_model("initial-exec")));

static pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static atomic_bool have_exit_key;

tt_host_state tt_enter(void)
{
    tt_host_state saved = {.error = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved.cancel_state);
    tt_self.depth++;
    tt_self.limit = 0;
    return saved;
}

void tt_leave(tt_host_state saved)
{
    tt_self.depth--;
    pthread_setcancelstate(saved.cancel_state, NULL);
    errno = saved.error;
}

static void give_back(void)
{
    if (tt_self.loan.ring)
        tt_rings_give_back(tt_self.loan.ring);
    tt_self.loan = (tt_loan){0};
}

void tt_thread_end(void)
{
    tt_host_state saved = tt_enter();
    give_back();
    tt_lane_give_back(tt_self.context.lane);
    tt_self.has_row &= !tt_self.context.lane;
    tt_self.context.lane = 0;
    tt_self.ending = true;
    tt_leave(saved);
}

/* A later destructor that records borrows a ring again, and this then runs again. */
static void on_thread_exit(void *unused)
{
    (void)unused;
    tt_thread_end();
}

static void make_exit_key(void)
{
    have_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
}

void tt_threads_forget(void)
{
    if (atomic_exchange(&have_exit_key, false))
        pthread_key_delete(exit_key);
}

/* Python calls its threads "Thread-1", "Thread-2" and so on. */
static void drop_digits(char *name)
{
    char *to = name;
    for (; *name; name++)
        if (*name < '0' || *name > '9')
            *to++ = *name;
    *to = '\0';
}

static void identify(void)
{
    char name[16];
    tt_self.context.tid = (uint32_t)syscall(SYS_gettid);
    if (!tt_self.has_row)
        tt_self.context.lane = tt_lane_take();
    tt_self.has_row = true;
    if (!tt_self.context.label && prctl(PR_GET_NAME, name) == 0) {
        if (tt_self.context.lane)
            drop_digits(name);
        tt_self.context.label = tt_registry_string(name);
    }
    pthread_once(&exit_key_once, make_exit_key);
    if (have_exit_key)
        pthread_setspecific(exit_key, &tt_self);
}

typedef enum { FIRST_RING, BUSY_RING, LARGE_RING } ring_wanted;

/* Trades the thread's ring, if it has one, for another of the running capture. 0 or an errno value. */
static int borrow(ring_wanted wanted, uint64_t words)
{
    /* A failed attempt takes some tens of microseconds, and one on a stalled recorder is likely to fail again. */
    enum { PAUSE_NS = 1000000, STALLED_PAUSE_NS = 20000000 };
    if (tt_self.next_try && tt_monotonic_ns() < tt_self.next_try)
        return EAGAIN;
    tt_host_state saved = tt_enter();
    tt_loan loan = {0};
    int error = tt_control_wake();
    if (!error && wanted == FIRST_RING)
        error = tt_rings_borrow_first(&loan);
    else if (!error)
        error = wanted == BUSY_RING ? tt_rings_borrow_busy(words, &loan) : tt_rings_borrow_at_least(words, &loan);
    tt_self.next_try = 0;
    if (!error) {
        give_back();
        identify();
        tt_self.loan = loan;
        tt_self.head = atomic_load_explicit(&loan.ring->head, memory_order_relaxed);
        tt_self.mask = loan.ring->capacity - 1;
        tt_self.announced = false;
        tt_ticks_boundary(); /* Only their ticks order this thread's events across the two rings. */
    } else if (error == ECONNREFUSED) {
        tt_control_give_up(error, "the recorder has gone");
    } else if (error != ESHUTDOWN && wanted != BUSY_RING) {
        tt_self.next_try = tt_monotonic_ns() + (tt_is_stalled(tt_link_heartbeat()) ? STALLED_PAUSE_NS : PAUSE_NS);
    }
    tt_leave(saved);
    return error;
}

static void announce(tt_ring *ring)
{
    tt_ring_context context = tt_self.context;
    ring->words[tt_self.head++ & tt_self.mask] = tt_ring_pack(TT_RING_CONTEXT, 0, context.session, context.lane);
    ring->words[tt_self.head++ & tt_self.mask] = context.tid | (uint64_t)context.label << 32;
    atomic_store_explicit(&ring->head, tt_self.head, memory_order_release);
    tt_self.announced = true;
}

static void call_writer(bool again)
{
    if (!tt_link_is_open()) {
        tt_wakeup_signal(&tt_rings_wakeup);
        return;
    }
    if (!again && tt_link_page()->called && !tt_link_was_detached())
        return;
    tt_host_state saved = tt_enter();
    int error = tt_link_call(again);
    if (error)
        tt_control_give_up(error, "the recorder has gone");
    tt_leave(saved);
}

static bool waits_for_room(tt_wait *wait)
{
    if (tt_full_policy() == TT_FULL_DROP || tt_is_stalled(tt_link_heartbeat()))
        return false;
    tt_host_state saved = tt_enter();
    bool goes_on = tt_wait_goes_on(wait, tt_link_heartbeat());
    tt_leave(saved);
    return goes_on;
}

static bool is_half_full(void)
{
    const tt_ring *ring = tt_self.loan.ring;
    return tt_self.head - atomic_load_explicit(&ring->tail, memory_order_relaxed) >
           tt_self.mask / 2 - tt_self.mask / 64;
}

static bool find_room(uint64_t words, bool is_end)
{
    tt_ring *ring = tt_self.loan.ring;
    uint64_t capacity = tt_self.mask + 1, half = capacity / 2,
             kept = tt_full_policy() == TT_FULL_WAIT ? 0 : capacity / 8;
    uint64_t end = tt_self.head + words + (tt_self.announced ? 0 : TT_CONTEXT_WORDS);
    tt_wait wait = {0};
    for (bool again = false;; again = true) {
        uint64_t tail = atomic_load_explicit(&ring->tail, memory_order_acquire);
        /* The writer is called when the ring is half full, and has the other half's time to come. */
        uint64_t limit = end <= tail + half ? tail + half : tail + capacity - kept;
        if (end > tail + half)
            call_writer(again);
        if (end <= limit + (is_end ? kept : 0)) {
            if (!tt_self.announced)
                announce(ring);
            /* Until its names have been shared, each event comes this way to try again. */
            tt_self.limit = tt_registry_is_behind() ? 0 : limit;
            return true;
        }
        if (!ring->open || !waits_for_room(&wait))
            return false;
        tt_wakeup_wait(&ring->room, TT_WAIT_SLICE_NS);
    }
}

static bool take_first_ring(uint64_t events)
{
    int error = borrow(FIRST_RING, 0);
    if (error && error != ESHUTDOWN && error != ECONNREFUSED)
        tt_link_lose(events);
    if (error)
        return false;
    /* Perhaps since before the capture. An ending thread would give its ring back with that event. */
    if (tt_control_is_paused() && !tt_self.ending)
        tt_control_tell_of_pause();
    return true;
}

bool tt_thread_reserve(uint64_t words, uint64_t events, bool is_end)
{
    if (tt_self.depth || !tt_capturing() || !tt_rings_are_ours())
        return false;
    if (tt_self.loan.generation != tt_rings_page.generation && !take_first_ring(events))
        return false;
    if (tt_registry_is_behind())
        tt_registry_catch_up(false);
    if (tt_self.loan.may_grow && is_half_full() && !tt_is_stalled(tt_link_heartbeat()) &&
        borrow(BUSY_RING, tt_self.mask + 1) != 0)
        tt_self.loan.may_grow = false;
    /* A large map gets a larger ring, so that it too is published all at once. */
    bool fits = words <= tt_self.mask / 2 || (words < TT_MAX_RING_WORDS / 2 && borrow(LARGE_RING, 2 * words + 1) == 0);
    if (fits && find_room(words, is_end))
        return true;
    if (tt_self.loan.ring->open) /* Otherwise the event merely came after the end. */
        atomic_fetch_add_explicit(&tt_self.loan.ring->lost, events, memory_order_release);
    return false;
}

static void change_context(uint32_t *field, uint32_t value)
{
    if (*field != value) {
        *field = value;
        tt_self.announced = false;
        tt_self.limit = 0;
    }
}

tt_session tt_set_session(tt_session session)
{
    tt_session previous = {tt_self.context.session};
    change_context(&tt_self.context.session, session.id);
    return previous;
}

void tt_set_thread_name(const char *name)
{
    change_context(&tt_self.context.label, tt_registry_string(name));
}

void tt_thread_after_fork(void)
{
    tt_self.loan = (tt_loan){0};
    tt_self.next_try = 0;
    tt_self.has_row = false;
    tt_self.context.lane = 0;
    tt_lanes_reset();
}
