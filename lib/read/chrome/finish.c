/* What can be told of a Chrome trace only when all of it has been read. */
#include <inttypes.h>
#include <stdio.h>

#include "read/chrome/document.h"
#include "read/common/revise.h"
#include "util/calendar.h"

typedef tt_chrome_document document;

/* Kineto writes 0 for a start that it has lost. But 0 is also where many another trace begins, so it counts as lost
 * only where it stands apart from the rest, or where empty spans pile up on it. */
static void judge_starts_at_zero(document *doc, bool from_kineto)
{
    const tt_chrome_counts *c = &doc->counts;
    if (c->earliest > c->latest)
        return;
    bool apart = c->earliest > c->latest - c->earliest;
    bool *lost = doc->source->zero_is_lost;
    lost[1] = apart && c->earliest > 10 * TT_NS_PER_SECOND && c->earliest > c->longest_at_zero;
    lost[0] = lost[1] || (from_kineto && (c->at_zero[0] > 1 || (apart && c->earliest >= TT_NS_PER_SECOND / 1000)));
    tt_tally(&doc->source->base, TT_TALLY_BAD_TIME, c->at_zero[0] * lost[0] + c->at_zero[1] * lost[1], "time 0 in %s",
             doc->path);
}

static uint32_t add_sess(tt_trace *trace, const char *prefix, tt_str id)
{
    tt_buf name = {0};
    tt_buf_str(&name, tt_cstr(prefix));
    tt_buf_str(&name, id);
    uint32_t sess = name.failed ? TT_NONE : tt_names_add_string(&trace->names, tt_buf_view(&name));
    free(name.at);
    return sess;
}

/* In a PyTorch trace, devices and the profiler have pids of their own, but belong to the process that ran the ops. */
static tt_status name_sessions(document *doc, bool from_kineto, tt_error *err)
{
    tt_parsed *source = doc->source;
    tt_trace *trace = source->base.trace;
    uint64_t hosts = source->base.kinds & TT_KIND_BIT(TT_EV_OP);
    if (!hosts)
        hosts =
            source->base.kinds & (TT_KIND_BIT(TT_EV_CALL) | TT_KIND_BIT(TT_EV_SCOPE) | TT_KIND_BIT(TT_EV_ITER_START));
    tt_event first;
    TT_TRY(tt_parsed_first(source, hosts ? hosts : UINT64_MAX, &first, err));
    char rank[24];
    snprintf(rank, sizeof rank, "%" PRId64, doc->rank);
    for (size_t i = source->first_track; i < trace->names.tracks.len; i++) {
        uint32_t group = trace->names.tracks.at[i].group;
        if ((from_kineto || doc->dialect) && first.kind &&
            tt_map_get(&doc->facts.host_groups, group, TT_EV_OP) == TT_NONE)
            group = trace->names.tracks.at[first.track].group;
        uint32_t sess = doc->dialect && !doc->dialect->has_real_pids ? add_sess(trace, doc->dialect->format, TT_STR(""))
                        : doc->rank >= 0                             ? add_sess(trace, "rank", tt_cstr(rank))
                                         : add_sess(trace, "pid", tt_trace_string(trace, group));
        TT_NEED(sess != TT_NONE, err);
        trace->names.tracks.at[i].sess = sess;
    }
    return TT_OK;
}

typedef struct {
    tt_namer namer;
    const char *type;
    tt_map sites;
} renamer;

static uint32_t renamed_site(renamer *r, uint32_t id)
{
    const tt_trace *trace = r->namer.source->base.trace;
    const tt_site *old = tt_names_site(&trace->names, id);
    tt_site site = *old;
    tt_str index = tt_trace_string(trace, site.device);
    if (!tt_cut_prefix(&index, "cuda:"))
        return id;
    for (uint32_t i = 0; i < site.attr_count; i++)
        r->namer.failed |= !TT_PUSH(r->namer.attrs, tt_site_attrs(old)[i]);
    char name[64];
    snprintf(name, sizeof name, "%s:%s", r->type, index.at);
    site.device = tt_namer_string(&r->namer, tt_cstr(name));
    return tt_namer_site(&r->namer, site);
}

static tt_status rename_device(void *context, tt_event *event, tt_error *err)
{
    renamer *r = context;
    if (!tt_is_device_work(event->kind) && event->kind != TT_EV_DEVICE_NOTE)
        return TT_OK;
    uint32_t site = tt_map_get(&r->sites, event->site, 0);
    if (site == TT_NONE)
        TT_NEED(tt_map_put(&r->sites, event->site, 0, site = renamed_site(r, event->site)) && !r->namer.failed, err);
    event->site = site;
    return TT_OK;
}

/* Kineto gives every device's work the same categories. Only the calls show whose it is. */
static tt_status name_devices(const document *doc, tt_error *err)
{
    if (!doc->facts.device_type || doc->facts.calls_cuda)
        return TT_OK;
    renamer r = {.namer.source = doc->source, .type = doc->facts.device_type};
    tt_status status = tt_parsed_revise(doc->source, rename_device, &r, err);
    tt_namer_free(&r.namer);
    tt_map_free(&r.sites);
    return status;
}

static tt_status finish_source(const document *doc, tt_parsed *parsed, const char *format, tt_error *err)
{
    tt_source *source = &parsed->base;
    parsed->time_base = doc->source->time_base;
    parsed->others_become = doc->source->others_become;
    for (size_t i = 0; i < TT_COUNT(parsed->zero_is_lost); i++)
        parsed->zero_is_lost[i] = doc->source->zero_is_lost[i];
    source->traits.nanoseconds = doc->counts.has_fractions || parsed->time_base % 1000;
    source->traits.is_process = true;
    if (parsed->others_become && source->kinds & TT_KIND_BIT(TT_EV_OTHER))
        source->kinds = (source->kinds ^ TT_KIND_BIT(TT_EV_OTHER)) | TT_KIND_BIT(parsed->others_become);
    if (source->kinds & TT_KIND_BIT(TT_EV_ITER_START))
        source->kinds |= TT_KIND_BIT(TT_EV_ITER_END);
    return tt_parsed_finish(parsed, format, err);
}

tt_status tt_chrome_finish(document *doc, tt_error *err)
{
    tt_parsed *parsed = doc->source;
    const tt_source *source = &parsed->base;
    const tt_chrome_counts *c = &doc->counts;
    if (TT_MAX(c->latest, c->longest_at_zero) + parsed->time_base >= TT_TIME_LIMIT ||
        TT_MIN(c->earliest, 0) + parsed->time_base <= -TT_TIME_LIMIT)
        return tt_fail_in(err, TT_BAD_INPUT, doc->path,
                          "baseTimeNanoseconds puts events outside the years 1824 to 2116");
    /* Outside PyTorch's traces, categories mean nothing to us, and every span is an op. */
    bool has_ops = source->kinds & TT_KIND_BIT(TT_EV_OP), on_npu = doc->facts.has_npu_work;
    bool from_kineto =
        !doc->dialect && (doc->has_schema || has_ops || on_npu || source->kinds & TT_KIND_BIT(TT_EV_CALL));
    if (!doc->dialect && !doc->has_schema && !has_ops && !on_npu)
        parsed->others_become = TT_EV_OP;
    judge_starts_at_zero(doc, from_kineto);
    TT_TRY(tt_chrome_join_flows(parsed, err));
    TT_TRY(name_devices(doc, err));
    bool was_split = false;
    if (from_kineto)
        TT_TRY(tt_chrome_split(doc, &was_split, err));
    if (!was_split)
        TT_TRY(name_sessions(doc, from_kineto, err));
    const char *format = doc->dialect ? doc->dialect->format : on_npu ? "ascend" : from_kineto ? "kineto" : "chrome";
    for (size_t i = source->index; i < source->trace->sources.len; i++)
        TT_TRY(finish_source(doc, (tt_parsed *)source->trace->sources.at[i], format, err));
    return TT_OK;
}
