#include "analysis/memory/uses.h"

#include "util/arrays.h"
#include "util/text.h"

bool tt_uses_init(tt_uses *u, const tt_trace *trace)
{
    size_t sites = trace->names.sites.items.len;
    *u = (tt_uses){.trace = trace,
                   .of_site = calloc(sites, sizeof *u->of_site),
                   .attends = calloc(sites, sizeof *u->attends),
                   .threads = calloc(trace->names.tracks.len + 1, sizeof *u->threads)};
    return u->of_site && u->attends && u->threads;
}

tt_use tt_use_of_name(tt_str name)
{
    static const struct {
        const char *name;
        tt_use use;
    } ops[] = {
        {"aten::empty", TT_USE_BLANK},          {"aten::zeros", TT_USE_BLANK},
        {"aten::new_empty", TT_USE_BLANK},      {"aten::flatten_dense_tensors", TT_USE_BLANK},
        {"aten::cat", TT_USE_APPEND},           {"aten::concat", TT_USE_APPEND},
        {"aten::index_select", TT_USE_REORDER}, {"aten::index_copy_", TT_USE_STORE},
        {"aten::index_put_", TT_USE_STORE},     {"aten::scatter_", TT_USE_STORE},
        {"aten::copy_", TT_USE_STORE},
    };
    for (size_t i = 0; i < TT_COUNT(ops); i++)
        if (tt_str_equal(name, tt_cstr(ops[i].name)))
            return ops[i].use;
    if (tt_str_starts(name, TT_STR("FSDP::all_gather_copy_out")))
        return TT_USE_UNSHARD_RANGE;
    if (tt_str_starts(name, TT_STR("FSDP::all_gather")))
        return TT_USE_GATHER_RANGE;
    tt_comm_role role = tt_comm_role_of(name);
    if (role == TT_COMM_REQUEST)
        return tt_str_has(name, "reduce_scatter") ? TT_USE_REDUCE_SCATTER : TT_USE_COLLECTIVE;
    if (role == TT_COMM_ON_HOST)
        return TT_USE_BACKEND_WORK;
    return tt_str_has(name, "attention") || tt_str_has(name, "attn") ? TT_USE_ATTENTION : TT_USE_NONE;
}

tt_use tt_use_of(tt_uses *u, uint32_t site)
{
    if (TT_UNLIKELY(u->of_site[site] == TT_USE_UNKNOWN)) {
        bool is_attention = tt_meaning_of(u->trace, site)->is_attention;
        u->of_site[site] =
            (uint8_t)(is_attention ? TT_USE_ATTENTION : tt_use_of_name(tt_site_name(&u->trace->names, site)));
    }
    return u->of_site[site];
}

static void begin_op(tt_uses *u, const tt_flow *flow, const tt_event *event, tt_use_span span)
{
    tt_use_thread *t = &u->threads[event->track];
    if (!t->aten.slot && tt_meaning_of(u->trace, event->site)->roles.is_aten)
        t->aten = span;
    if (span.use == TT_USE_COLLECTIVE || span.use == TT_USE_REDUCE_SCATTER) {
        t->collective = span;
        t->asks_for_collectives = true;
    }
    if (span.use == TT_USE_ATTENTION && flow->origin.module)
        u->attends[flow->origin.module] = true;
}

/* A backend's range says what a thread is doing only on one of its own: else it outlasts the call that began it. */
static void begin_range(tt_use_thread *t, tt_use_span span)
{
    if (span.use == TT_USE_GATHER_RANGE || span.use == TT_USE_UNSHARD_RANGE ||
        (span.use == TT_USE_BACKEND_WORK && !t->asks_for_collectives))
        t->range = span;
}

static void end_span(tt_use_span *span, uint32_t slot)
{
    if (span->slot == slot)
        *span = (tt_use_span){0};
}

void tt_uses_see(tt_uses *u, const tt_flow *flow, const tt_event *event, uint64_t born)
{
    tt_use_thread *t = &u->threads[event->track];
    uint32_t slot = flow->context->slot + 1;
    /* At a beginning too: the slot's last span, if its end was lost. */
    end_span(&t->aten, slot);
    end_span(&t->collective, slot);
    end_span(&t->range, slot);
    end_span(&t->model, slot);
    if (event->kind == TT_EV_OP) {
        begin_op(u, flow, event, (tt_use_span){slot, (uint8_t)tt_use_of(u, event->site)});
    } else if (event->kind == TT_EV_SCOPE) {
        begin_range(t, (tt_use_span){slot, (uint8_t)tt_use_of(u, event->site)});
    } else if (event->kind == TT_EV_MODULE && !t->model.slot) {
        t->model = (tt_use_span){slot, TT_USE_NONE};
        t->born_before_model = born;
    }
}

void tt_uses_free(tt_uses *u)
{
    TT_FREE_EACH(u->of_site, u->attends, u->threads);
}
