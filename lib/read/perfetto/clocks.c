/* Snapshots link each clock to another, and so in the end to the trace's own. */
#include "read/perfetto/reader.h"
#include "util/arrays.h"

enum { FIRST_SCOPED = 64, FIRST_GLOBAL = 128, LONGEST_CHAIN = 8, CLOCK_BYTES = 512 };
enum { CLOCK = 1, PRIMARY = 2 };
enum { ID = 1, TIMESTAMP = 2, IS_INCREMENTAL = 3, UNIT = 4 };

typedef struct {
    uint32_t id;
    uint64_t timestamp, unit;
    int64_t time;
    bool is_incremental, is_valid;
} reading;

static bool is_scoped(uint32_t id)
{
    return id >= FIRST_SCOPED && id < FIRST_GLOBAL;
}

static uint32_t scope_of(const pf_reader *r, uint32_t id)
{
    return is_scoped(id) ? (uint32_t)(r->sequence - r->sequences.at) + 1 : 0;
}

static pf_clock *find_clock(const pf_reader *r, uint32_t id)
{
    uint32_t index = tt_map_get(&r->clock_at, id, scope_of(r, id));
    return index == TT_NONE ? NULL : &r->clocks.at[index];
}

static bool is_in_range(int64_t time)
{
    return time > -TT_TIME_LIMIT && time < TT_TIME_LIMIT;
}

static reading reading_of(pf_reader *r, tt_str clock)
{
    reading it = {.id = (uint32_t)tt_pf_field(r, clock, PF_NUMBER(ID)).value,
                  .timestamp = tt_pf_field(r, clock, PF_NUMBER(TIMESTAMP)).value,
                  .unit = tt_pf_field(r, clock, PF_NUMBER(UNIT)).value,
                  .is_incremental = tt_pf_field(r, clock, PF_NUMBER(IS_INCREMENTAL)).value};
    if (!it.unit)
        it.unit = 1;
    it.is_valid = !__builtin_mul_overflow((int64_t)it.timestamp, it.unit, &it.time) && is_in_range(it.time);
    return it;
}

/* How good a clock is for the others to refer to. */
static int merit_of(const pf_reader *r, uint32_t id)
{
    const pf_clock *clock = find_clock(r, id);
    if (id == r->trace_clock)
        return 4;
    if (is_scoped(id))
        return 1;
    return clock && clock->links.len ? 3 : 2;
}

static void link_clock(pf_reader *r, const reading *it, const reading *reference)
{
    size_t known = r->clocks.len;
    uint32_t index = TT_FIND_OR_PUSH(r->clock_at, it->id, scope_of(r, it->id), r->clocks, (pf_clock){0});
    if (!pf_need(r, index != TT_NONE) || (index == known && !tt_pf_charge(r, CLOCK_BYTES)))
        return;
    pf_clock *clock = &r->clocks.at[index];
    clock->unit = it->unit;
    clock->latest = it->timestamp;
    clock->is_incremental = it->is_incremental;
    if (it->id == reference->id)
        return;
    pf_clock_link link = {it->time, reference->time - it->time};
    if (clock->links.len &&
        (is_scoped(it->id) || clock->reference != reference->id || link.time < TT_END(clock->links)[-1].time))
        clock->links.len = 0;
    clock->reference = reference->id;
    size_t room = clock->links.cap;
    if (pf_need(r, TT_PUSH(clock->links, link)))
        tt_pf_charge(r, (clock->links.cap - room) * sizeof link);
}

void tt_pf_take_snapshot(pf_reader *r, tt_str snapshot)
{
    uint32_t primary = (uint32_t)tt_pf_field(r, snapshot, PF_NUMBER(PRIMARY)).value;
    if (primary && primary < FIRST_SCOPED && !r->has_times)
        r->trace_clock = primary;
    reading reference = {0};
    tt_proto_field field;
    for (tt_proto in = tt_proto_of(snapshot); pf_next(r, &in, &field);) {
        reading it = field.tag == PF_BYTES(CLOCK) ? reading_of(r, field.bytes) : (reading){0};
        if (it.is_valid && (!reference.is_valid || merit_of(r, it.id) > merit_of(r, reference.id)))
            reference = it;
    }
    for (tt_proto in = tt_proto_of(snapshot); pf_next(r, &in, &field);) {
        reading it = field.tag == PF_BYTES(CLOCK) ? reading_of(r, field.bytes) : (reading){0};
        if (it.is_valid)
            link_clock(r, &it, &reference);
    }
}

bool tt_pf_read_clock(pf_reader *r, uint32_t id, uint64_t timestamp, int64_t *time)
{
    pf_clock *clock = id ? find_clock(r, id) : NULL;
    if (clock && clock->is_incremental)
        timestamp = clock->latest += timestamp;
    return !__builtin_mul_overflow(timestamp, clock ? clock->unit : 1, time) && is_in_range(*time);
}

bool tt_pf_to_trace_time(pf_reader *r, uint32_t id, int64_t *time)
{
    if (!id)
        id = r->trace_clock != PF_BOOTTIME && find_clock(r, PF_BOOTTIME) ? PF_BOOTTIME : r->trace_clock;
    for (int hops = 0; id != r->trace_clock; hops++) {
        const pf_clock *clock = find_clock(r, id);
        if (!clock || !clock->links.len) {
            if (r->has_times || is_scoped(id))
                return false;
            r->trace_clock = id; /* A trace on one clock needs no snapshot. */
            break;
        }
        size_t before = TT_COUNT_LEADING(clock->links.len, i, clock->links.at[i].time <= *time);
        if (hops == LONGEST_CHAIN || __builtin_add_overflow(*time, clock->links.at[before - !!before].offset, time))
            return false;
        id = clock->reference;
    }
    r->has_times = true;
    return is_in_range(*time);
}

int64_t tt_pf_time_base(const pf_reader *r)
{
    const pf_clock *wall = find_clock(r, PF_REALTIME);
    bool is_linked = wall && wall->links.len && wall->reference == r->trace_clock;
    return is_linked && r->trace_clock != PF_REALTIME ? -wall->links.at[0].offset : 0;
}
