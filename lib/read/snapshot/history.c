/* One device's `device_traces`, as events. What a layout or `skip_actions` leaves out of a block's life is put in. */
#include <inttypes.h>

#include "read/snapshot/snapshot.h"

enum { SMALL_SEGMENT = 2 << 20, ADDRESS_AND_SIZE = 1 << TT_V_ADDRESS | 1 << TT_V_SIZE };

typedef struct {
    tt_snapshot *s;
    tt_snapshot_device *device;
    tt_values entries;
    bool has_completions, has_frames;
    /* The entry in hand. */
    tt_value f[TT_ENTRY_KEYS];
    int64_t time;
    uint64_t address, size, stream;
    uint32_t plain_site; /* Of its stream, or 0. */
} history;

static inline tt_status add(history *h, unsigned kind, uint32_t site, unsigned has, uint64_t first, uint64_t second)
{
    tt_snapshot_source *source = h->s->source;
    source->base.kinds |= TT_KIND_BIT(kind);
    TT_NEED(TT_PUSH(source->history, (tt_history_event){h->time, {first, second}, site, (uint8_t)kind, (uint8_t)has}),
            h->s->err);
    return TT_OK;
}

/* The autograd thread has no Python frames. */
static tt_status request_site(history *h, unsigned flags, uint32_t *site)
{
    tt_value frames = h->f[TT_W_FRAMES];
    flags |= h->has_frames && tt_py_is_empty_list(&h->s->pickle, frames) ? TT_SITE_BACKWARD : 0;
    return tt_snapshot_site(h->s, (tt_snapshot_origin){h->device->index, h->stream, flags, frames}, site);
}

/* Takes the block on to `state`. */
static inline tt_status release(history *h, tt_snapshot_block *block, tt_snapshot_use state)
{
    if (TT_UNLIKELY(!h->plain_site))
        TT_TRY(tt_snapshot_site(h->s, (tt_snapshot_origin){h->device->index, h->stream, 0, 0}, &h->plain_site));
    if (block->state == TT_USE_LIVE)
        TT_TRY(add(h, TT_EV_FREE, h->plain_site, ADDRESS_AND_SIZE, block->address, block->requested));
    if (block->state != TT_USE_FREE && state == TT_USE_FREE)
        TT_TRY(add(h, TT_EV_REUSABLE, h->plain_site, 1 << TT_V_ADDRESS, block->address, 0));
    block->state = state;
    return TT_OK;
}

static tt_status take_block(history *h, uint32_t action)
{
    tt_snapshot_device *device = h->device;
    tt_snapshot_source *source = h->s->source;
    uint32_t index = tt_map_get(&device->slot_at, h->address, 0), site;
    if (index == TT_NONE) {
        tt_snapshot_block first = {.address = h->address,
                                   .requested = h->size,
                                   .stream = h->stream,
                                   .state = action == TT_W_ALLOC            ? TT_USE_FREE
                                            : action == TT_W_FREE_COMPLETED ? TT_USE_PENDING
                                                                            : TT_USE_LIVE};
        index = (uint32_t)device->slots.len;
        TT_NEED(TT_PUSH(device->slots, (tt_snapshot_slot){.first = first, .last = first}) &&
                    tt_map_put(&device->slot_at, h->address, 0, index),
                h->s->err);
    }
    tt_snapshot_slot *slot = &device->slots.at[index];
    tt_snapshot_block *block = &slot->last;
    slot->reach = TT_MAX(slot->reach, h->size);
    if (action == TT_W_FREE_COMPLETED)
        return release(h, block, TT_USE_FREE);
    if (action == TT_W_ALLOC || block->state != TT_USE_LIVE) { /* The latter: its allocation is not in the history. */
        TT_TRY(release(h, block, TT_USE_FREE));
        block->requested = h->size;
        block->stream = h->stream;
        block->state = TT_USE_LIVE;
        slot->allocation = slot->completion = 0;
        slot->reused = true;
    }
    if (action == TT_W_ALLOC) {
        TT_TRY(request_site(h, 0, &site));
        slot->allocation = source->history.len + 1;
        return add(h, TT_EV_ALLOC, site, ADDRESS_AND_SIZE, h->address, h->size);
    }
    TT_TRY(release(h, block, h->has_completions ? TT_USE_PENDING : TT_USE_FREE));
    slot->completion = h->has_completions ? 0 : source->history.len;
    return TT_OK;
}

static int holds_address(const void *key, const void *item)
{
    const tt_snapshot_segment *segment = item;
    uint64_t address = *(const uint64_t *)key;
    return address < segment->address ? -1 : address - segment->address >= segment->size;
}

/* An entry names its private pool at most, and only in newer releases. Plain segments of the small one have a size that
 * the large one never asks for. */
static unsigned pool_of(const history *h, bool expandable)
{
    const tt_snapshot_device *device = h->device;
    const tt_snapshot_segment *same =
        device->count ? bsearch(&h->address, device->segments, device->count, sizeof *same, holds_address) : NULL;
    if (same && (expandable ? same->flags & TT_SITE_EXPANDABLE : same->address == h->address && same->size == h->size))
        return same->flags & ~(unsigned)TT_SITE_EXPANDABLE;
    return expandable ? 0 : h->size == SMALL_SEGMENT ? TT_SITE_SMALL : TT_SITE_LARGE;
}

static tt_status take_segment(history *h, bool taken, bool expandable)
{
    uint32_t device = h->device->index, site;
    unsigned flags = pool_of(h, expandable) | (expandable ? TT_SITE_EXPANDABLE : 0);
    TT_TRY(tt_snapshot_add_pool(h->s, h->f[TT_W_POOL_ID], &flags));
    tt_segment_change change = {{h->address, h->size, h->stream, device, flags, 0, 0}, taken};
    TT_NEED(TT_PUSH(h->device->changes, change), h->s->err);
    TT_TRY(tt_snapshot_site(h->s, (tt_snapshot_origin){device, h->stream, flags, 0}, &site));
    return add(h, taken ? TT_EV_SEGMENT_ALLOC : TT_EV_SEGMENT_FREE, site, ADDRESS_AND_SIZE, h->address, h->size);
}

static tt_status take_failure(history *h)
{
    uint64_t device_free;
    uint32_t site;
    if (tt_py_integer(&h->s->pickle, h->f[TT_W_DEVICE_FREE], &device_free)) {
        TT_TRY(tt_snapshot_named_site(h->s, TT_STR("device_free"), h->device->index, &site));
        TT_TRY(add(h, TT_EV_COUNTER, site, 1 << TT_V_INTEGER, device_free, 0));
    }
    unsigned flags = 0; /* It has no address to tell its pool by. */
    TT_TRY(tt_snapshot_add_pool(h->s, h->f[TT_W_POOL_ID], &flags));
    TT_TRY(request_site(h, flags, &site));
    return add(h, TT_EV_REQUEST_FAILED, site, 1 << TT_V_REQUEST, h->size, 0);
}

static void take_time(history *h)
{
    tt_snapshot *s = h->s;
    int64_t time = tt_snapshot_time(s, h->f[TT_W_TIME_US]);
    if (TT_UNLIKELY(h->time == TT_NO_TIME) && time != TT_NO_TIME)
        s->first_time = s->first_time == TT_NO_TIME ? time : TT_MIN(s->first_time, time);
    h->time = TT_MAX(h->time, time); /* The order is the truth, where the clock was set back. */
}

static tt_status take_entry(history *h, size_t index)
{
    tt_snapshot *s = h->s;
    const tt_pickle *pickle = &s->pickle;
    TT_TRY(tt_pickle_fields(&s->pickle, h->entries.at[index], h->f, TT_ENTRY_KEYS, s->err));
    uint32_t action = tt_py_word(h->f[TT_W_ACTION]), site;
    uint64_t stream = 0;
    tt_py_integer(pickle, h->f[TT_W_STREAM], &stream);
    if (stream != h->stream)
        h->plain_site = 0;
    h->stream = stream;
    take_time(h);
    if (action == TT_W_SNAPSHOT) {
        TT_TRY(tt_snapshot_named_site(s, TT_STR("snapshot"), h->device->index, &site));
        return add(h, TT_EV_MARK, site, 0, 0, 0);
    }
    if (action != TT_NONE && (action < TT_W_ALLOC || action > TT_W_OOM)) {
        tt_tally(&s->source->base, TT_TALLY_IGNORED, 1, "%s", pickle->path);
        return TT_OK;
    }
    if (action == TT_NONE || !tt_py_integer(pickle, h->f[TT_W_SIZE], &h->size) || h->size >= TT_SIZE_LIMIT ||
        (action != TT_W_OOM &&
         (!tt_py_integer(pickle, h->f[TT_W_ADDR], &h->address) || h->size > UINT64_MAX - h->address)))
        return tt_fail_in(s->err, TT_BAD_INPUT, pickle->path,
                          "device_traces[%" PRIu32 "][%zu] has no action, or no possible addr and size; dump the "
                          "snapshot again",
                          h->device->index, index);
    if (action <= TT_W_FREE_COMPLETED)
        return take_block(h, action);
    if (action == TT_W_OOM)
        return take_failure(h);
    return take_segment(h, action == TT_W_SEGMENT_ALLOC || action == TT_W_SEGMENT_MAP,
                        action == TT_W_SEGMENT_MAP || action == TT_W_SEGMENT_UNMAP);
}

/* As a rule the first few entries settle both questions. */
static tt_status survey(history *h)
{
    tt_pickle *pickle = &h->s->pickle;
    for (size_t i = 0; i < h->entries.len && !(h->has_completions && h->has_frames); i++) {
        TT_TRY(tt_pickle_fields(pickle, h->entries.at[i], h->f, TT_ENTRY_KEYS, h->s->err));
        h->has_completions |= tt_py_word(h->f[TT_W_ACTION]) == TT_W_FREE_COMPLETED;
        h->has_frames |=
            tt_py_type_of(h->f[TT_W_FRAMES]) == TT_PY_LIST && !tt_py_is_empty_list(pickle, h->f[TT_W_FRAMES]);
    }
    return TT_OK;
}

static tt_status read_entries(history *h, tt_value list)
{
    tt_snapshot *s = h->s;
    tt_snapshot_source *source = s->source;
    size_t before = source->history.len;
    TT_TRY(tt_pickle_items(&s->pickle, list, &h->entries, s->err));
    s->entries += h->entries.len;
    if (s->entries > s->pickle.size / 2) /* Even a reference to an entry takes two bytes. */
        return tt_fail_in(s->err, TT_BAD_INPUT, s->pickle.path,
                          "device_traces[%" PRIu32 "] repeats the history of another device; dump the snapshot again",
                          h->device->index);
    TT_TRY(survey(h));
    TT_NEED(TT_RESERVE(source->history, before + h->entries.len), s->err);
    for (size_t i = 0; i < h->entries.len; i++)
        TT_TRY(take_entry(h, i));
    s->last_time = TT_MAX(s->last_time, h->time);
    TT_NEED(source->history.len == before || TT_PUSH(source->device_ends, source->history.len), s->err);
    return TT_OK;
}

tt_status tt_snapshot_read_history(tt_snapshot *s, tt_snapshot_device *device, tt_value entries)
{
    history h = {.s = s, .device = device, .time = TT_NO_TIME};
    tt_status status = read_entries(&h, entries);
    free(h.entries.at);
    return status;
}
