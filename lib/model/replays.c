#include "model/replays.h"

#include "core/attribute.h"
#include "torch/serving.h"
#include "util/arrays.h"

static uint64_t hash_of(const tt_names *names, const tt_event *work)
{
    tt_str name = tt_site_name(names, work->site);
    bool reads_back = work->kind == TT_EV_COPY && (strstr(name.at, "DtoH") || strstr(name.at, "DeviceToHost"));
    return (tt_hash(name) ^ 3 * tt_hash(tt_attribute_json(names, work->site, TT_STR("graph id")))) << 2 | 2 |
           reads_back;
}

bool tt_replays_see(tt_replays *r, const tt_names *names, const tt_event *event, const tt_context *context,
                    uint32_t session)
{
    if (!context->launch || (event->kind != TT_EV_CALL && !tt_is_device_work(event->kind)))
        return true;
    if (event->kind == TT_EV_CALL)
        return !tt_is_graph_launch(tt_site_name(names, event->site)) ||
               (tt_map_put(&r->by_number, context->launch, 0, (uint32_t)r->launches.len) &&
                TT_PUSH(r->launches, (tt_replay_launch){event->time, 0, session, event->track, false}));
    if (!TT_EXTEND(r->hash_of_site, (size_t)event->site + 1))
        return false;
    uint64_t *hash = &r->hash_of_site.at[event->site];
    if (!*hash)
        *hash = hash_of(names, event);
    uint32_t at = tt_map_get(&r->by_number, context->launch, 0);
    if (at != TT_NONE)
        r->launches.at[at].graph += *hash;
    return !(*hash & 1) ||
           TT_PUSH(r->launches, (tt_replay_launch){context->launch_time, 0, session, event->track, true});
}

static int in_order(const void *a, const void *b)
{
    const tt_replay_launch *x = a, *y = b;
    if (x->session != y->session)
        return TT_ORDER(x->session, y->session);
    return x->time != y->time ? TT_ORDER(x->time, y->time) : x->is_read_back - y->is_read_back;
}

void tt_replays_choose(tt_replays *r)
{
    size_t kept = 0;
    bool has_read_back = false;
    TT_SORT(r->launches, in_order);
    for (const tt_replay_launch *it = r->launches.at; it < TT_END(r->launches); it++) {
        const tt_replay_launch *head = kept ? &r->launches.at[kept - 1] : NULL;
        if (!it->is_read_back && (has_read_back || !head || head->session != it->session || head->graph == it->graph))
            r->launches.at[kept++] = *it;
        has_read_back = it->is_read_back;
    }
    r->launches.len = kept;
}

void tt_replays_free(tt_replays *r)
{
    free(r->launches.at);
    free(r->hash_of_site.at);
    tt_map_free(&r->by_number);
}
