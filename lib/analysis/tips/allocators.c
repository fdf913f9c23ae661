/* Finds memory that goes back to a device's driver, or to the system, only to be asked for again. */
#include "analysis/tips/watch.h"

/* glibc keeps no freed block of this size, so each new one is mapped afresh and faults on every page. */
enum { UNCACHED_BYTES = 32 << 20 };
/* A microsecond for a page of 4 KiB. A trace cannot show it, since the faults fall in the op that writes the block. */
#define FAULT_NS_PER_BYTE (1000.0 / 4096)

/* The culprit's number, or 0 when memory runs out. */
static uint32_t charge(tt_watch *w, uint64_t key, tt_culprit fresh, double ns, double bytes)
{
    uint32_t number = tt_blame_find(&w->blame, key, fresh);
    if (!number)
        return 0;
    tt_culprit *culprit = tt_blame_at(&w->blame, number);
    culprit->count++;
    culprit->ns += ns;
    culprit->bytes += bytes;
    return number;
}

static void see_release(tt_watch *w, const tt_tip_event *seen)
{
    tt_releases *releases = &w->releases.at[seen->session];
    releases->steps += releases->last_step != seen->context->step + 1;
    releases->last_step = seen->context->step + 1;
    w->steps_with_releases = TT_MAX(w->steps_with_releases, releases->steps);
}

static bool see_large_block(tt_watch *w, const tt_tip_event *seen)
{
    const tt_event *event = seen->event;
    uint64_t address = (uint64_t)event->value[TT_V_ADDRESS];
    double bytes = (double)event->value[TT_V_SIZE];
    tt_culprit fresh = tt_culprit_on(w, event->track, TT_TIP_CHURN, event->site);
    uint32_t number = charge(w, tt_blame_key(event->site, fresh.around), fresh, bytes * FAULT_NS_PER_BYTE, bytes);
    if (!number)
        return false;
    tt_blame_at(&w->blame, number)->cleared++; /* Until it is freed. */
    return tt_map_put(&w->block_culprits, address, seen->session, number) &&
           tt_map_put(&w->block_calls, address, seen->session, tt_call_on(w, event->track));
}

/* A block that an op frees before it returns is a library's scratch, which the program cannot reuse. */
static void see_free(tt_watch *w, const tt_tip_event *seen)
{
    uint64_t address = (uint64_t)seen->event->value[TT_V_ADDRESS];
    uint32_t number = tt_map_take(&w->block_culprits, address, seen->session);
    if (number == TT_NONE)
        return;
    uint32_t call = tt_map_take(&w->block_calls, address, seen->session);
    if (call && call == tt_call_on(w, seen->event->track))
        return;
    tt_blame_at(&w->blame, number)->cleared--;
    see_release(w, seen);
}

bool tt_watch_allocators(tt_watch *w, const tt_tip_event *seen)
{
    const tt_event *event = seen->event;
    tt_role role = seen->role;
    if (role == TT_ROLE_HOST_MEMORY && event->kind == TT_EV_FREE)
        see_free(w, seen);
    if (!seen->counts)
        return true;
    if ((role == TT_ROLE_MALLOC || role == TT_ROLE_FREE) && event->kind == TT_EV_END) {
        if (role == TT_ROLE_FREE)
            see_release(w, seen);
        return charge(w, tt_names_site(&w->query->trace->names, event->site)->name,
                      (tt_culprit){.tip = TT_TIP_CHURN, .site = event->site}, tt_length_of(seen), 0);
    }
    if (event->kind == TT_EV_SEGMENT_ALLOC && tt_keeps_device(w->query, event->site, false))
        w->segment_bytes += (double)event->value[TT_V_SIZE];
    bool is_large = role == TT_ROLE_HOST_MEMORY && event->kind == TT_EV_ALLOC &&
                    event->value[TT_V_SIZE] >= UNCACHED_BYTES && tt_keeps_device(w->query, event->site, true);
    return !is_large || see_large_block(w, seen);
}
