/* Takes apart a file into which the PyTorch traces of several processes were merged. Each counts its correlation ids
 * for itself, and nothing says outright which process a device's row belongs to. So the evidence is, in this order:
 * a label that the merger put before the pids, the row's place in the file, and for each piece of work its id. */
#include <inttypes.h>

#include "core/attribute.h"
#include "read/chrome/document.h"
#include "read/common/recent.h"
#include "read/common/revise.h"
#include "util/arrays.h"

enum { MOST_HOSTS = 4096, SEVERAL = MOST_HOSTS, HAS_RUN = 2 * MOST_HOSTS };

/* A pid that ran ops. */
typedef struct {
    uint32_t group, sess;
    tt_chrome_extent extent;
} host;

typedef struct {
    uint32_t host;             /* TT_NONE if each event has to be asked. */
    uint32_t last_host;        /* Then, that of the last one. */
    bool is_guess;             /* By its place in the file. */
    uint64_t joined, agreeing; /* Its work that some host launched, and that the guessed one did. */
} row;

typedef struct {
    tt_chrome_document *doc;
    tt_trace *trace;
    TT_VEC(host) hosts;
    tt_map host_of_group;
    tt_map host_of_label; /* By hash. SEVERAL where hosts share one. */
    TT_VEC(row) rows;     /* By track, from the source's first. */
    tt_recent calls;
    tt_map copies; /* Tracks, by the row that they are a part of and their host. */
} splitter;

/* "[TP00]" of "[TP00] 4711", and "rank3" of "rank3_0". */
static tt_str label_of(const splitter *s, uint32_t group)
{
    tt_str pid = tt_trace_string(s->trace, group);
    size_t len = pid.len;
    while (len && tt_is_alphanumeric(pid.at[len - 1]))
        len--;
    while (len && strchr(" _-:/", pid.at[len - 1]))
        len--;
    return (tt_str){pid.at, len};
}

static tt_track *track_at(const splitter *s, size_t row_index)
{
    return &s->trace->names.tracks.at[s->doc->source->first_track + row_index];
}

static row *row_of(const splitter *s, const tt_event *event)
{
    return &s->rows.at[event->track - s->doc->source->first_track];
}

static bool find_hosts(splitter *s)
{
    unsigned kind = s->doc->source->base.kinds & TT_KIND_BIT(TT_EV_OP) ? TT_EV_OP : TT_EV_CALL;
    for (size_t i = 0; i < s->doc->extents.len; i++) {
        tt_chrome_extent extent = s->doc->extents.at[i];
        uint32_t group = track_at(s, i)->group;
        if (!extent.first || tt_map_get(&s->doc->facts.host_groups, group, kind) == TT_NONE)
            continue;
        uint32_t at = TT_FIND_OR_PUSH(s->host_of_group, group, 0, s->hosts, (host){group, 0, extent});
        if (at == TT_NONE)
            return false;
        tt_chrome_extent *all = &s->hosts.at[at].extent;
        *all = (tt_chrome_extent){TT_MIN(all->first, extent.first), TT_MAX(all->last, extent.last)};
    }
    return true;
}

static int by_place(const void *a, const void *b)
{
    return TT_ORDER(((const host *)a)->extent.first, ((const host *)b)->extent.first);
}

static uint32_t labelled_host(const splitter *s, uint32_t group)
{
    tt_str label = label_of(s, group);
    uint32_t at = label.len ? tt_map_get(&s->host_of_label, tt_hash(label), 0) : TT_NONE;
    return at == SEVERAL ? TT_NONE : at;
}

/* Numbers them in the file's order, and names each by its label, or else its pid. */
static bool name_hosts(splitter *s)
{
    TT_SORT(s->hosts, by_place);
    for (uint32_t i = 0; i < s->hosts.len; i++) {
        uint64_t label = tt_hash(label_of(s, s->hosts.at[i].group));
        if (!tt_map_put(&s->host_of_group, s->hosts.at[i].group, 0, i) ||
            !tt_map_put(&s->host_of_label, label, 0, tt_map_get(&s->host_of_label, label, 0) == TT_NONE ? i : SEVERAL))
            return false;
    }
    tt_buf name = {0};
    for (host *h = s->hosts.at; h < TT_END(s->hosts) && !name.failed; h++) {
        bool has_label = labelled_host(s, h->group) != TT_NONE;
        name.len = 0;
        tt_buf_str(&name, has_label ? TT_STR("") : TT_STR("pid"));
        tt_buf_str(&name, has_label ? label_of(s, h->group) : tt_trace_string(s->trace, h->group));
        name.failed |= (h->sess = tt_names_add_string(&s->trace->names, tt_buf_view(&name))) == TT_NONE;
    }
    free(name.at);
    return !name.failed;
}

/* Where traces were put one after another, a row lies among its own host's events, or just after them. */
static uint32_t host_by_place(const splitter *s, tt_chrome_extent extent)
{
    uint32_t before = 0, among = TT_NONE;
    for (uint32_t i = 0; i < s->hosts.len && s->hosts.at[i].extent.first <= extent.last; i++) {
        if (s->hosts.at[i].extent.last < extent.first)
            before = i;
        else if (among != TT_NONE)
            return TT_NONE;
        else
            among = i;
    }
    return among == TT_NONE ? before : among;
}

static bool place_rows(splitter *s)
{
    size_t count = s->trace->names.tracks.len - s->doc->source->first_track;
    if (!TT_EXTEND(s->rows, count) || !TT_EXTEND(s->doc->extents, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        row *r = &s->rows.at[i];
        r->host = tt_map_get(&s->host_of_group, track_at(s, i)->group, 0);
        if (r->host == TT_NONE)
            r->host = labelled_host(s, track_at(s, i)->group);
        r->is_guess = r->host == TT_NONE;
        if (r->is_guess)
            r->host = host_by_place(s, s->doc->extents.at[i]);
    }
    return true;
}

/* Space 0 has every id, and space 1 + N those of host N. */
static tt_status test_guess(void *context, tt_event *event, tt_error *err)
{
    splitter *s = context;
    row *r = row_of(s, event);
    uint64_t id = (uint64_t)event->value[TT_V_CORRELATION];
    if (!tt_has_value(event, TT_V_CORRELATION) || r->host == TT_NONE)
        return TT_OK;
    if (event->kind == TT_EV_CALL) {
        TT_NEED(tt_recent_put(&s->calls, id, 0, 0) && tt_recent_put(&s->calls, id, 1 + r->host, 0), err);
    } else {
        r->joined += tt_recent_get(&s->calls, id, 0) != TT_NONE;
        r->agreeing += tt_recent_get(&s->calls, id, 1 + r->host) != TT_NONE;
    }
    return TT_OK;
}

static tt_status test_guesses(splitter *s, tt_error *err)
{
    TT_TRY(tt_parsed_each(s->doc->source, TT_KIND_BIT(TT_EV_CALL) | TT_WORK_KINDS, test_guess, s, err));
    for (row *r = s->rows.at; r < TT_END(s->rows); r++)
        if (r->is_guess && 2 * r->agreeing < r->joined)
            r->host = TT_NONE;
    tt_recent_free(&s->calls);
    s->calls = (tt_recent){0};
    return TT_OK;
}

static bool may_launch(const splitter *s, const tt_event *call)
{
    tt_str name = tt_site_name(&s->trace->names, call->site);
    return tt_str_has(name, "aunch") || tt_str_has(name, "Memcpy") || tt_str_has(name, "Memset");
}

/* An id belongs to the host whose launch of it has had no work yet. */
static bool remember_launch(splitter *s, const tt_event *call, uint32_t own)
{
    uint64_t id = (uint64_t)call->value[TT_V_CORRELATION];
    uint32_t known = tt_recent_get(&s->calls, id, 0);
    bool is_free = known == TT_NONE || known & HAS_RUN || known == own;
    return tt_recent_put(&s->calls, id, 0, is_free ? own : SEVERAL);
}

static tt_status ask_work(splitter *s, const tt_event *work, row *r, tt_error *err)
{
    uint64_t id = (uint64_t)work->value[TT_V_CORRELATION];
    uint32_t known = tt_recent_get(&s->calls, id, 0);
    if (known == SEVERAL)
        return tt_fail_in(err, TT_BAD_INPUT, s->doc->path,
                          "byte %" PRIu64 ": this file holds the traces of %zu processes, and nothing shows which of "
                          "them launched the work of this row, as with correlation id %" PRIu64
                          "; give the files that were merged, or their folder",
                          s->doc->extents.at[r - s->rows.at].first, s->hosts.len, id);
    if (known == TT_NONE)
        return TT_OK;
    r->last_host = known & ~(uint32_t)HAS_RUN;
    TT_NEED(tt_recent_put(&s->calls, id, 0, known | HAS_RUN), err);
    return TT_OK;
}

static void give_track(const splitter *s, tt_track *track, uint32_t to)
{
    track->sess = s->hosts.at[to].sess;
    track->process = s->doc->source->base.index + to;
}

static tt_status move_event(void *context, tt_event *event, tt_error *err)
{
    splitter *s = context;
    row *r = row_of(s, event);
    bool has_id = tt_has_value(event, TT_V_CORRELATION);
    if (r->host != TT_NONE) {
        TT_NEED(event->kind != TT_EV_CALL || !has_id || !may_launch(s, event) || remember_launch(s, event, r->host),
                err);
        return TT_OK;
    }
    if (has_id && tt_is_device_work(event->kind))
        TT_TRY(ask_work(s, event, r, err));
    uint32_t copy = r->last_host ? tt_map_get(&s->copies, event->track, r->last_host) : event->track;
    if (copy == TT_NONE) {
        tt_track track = s->trace->names.tracks.at[event->track];
        give_track(s, &track, r->last_host);
        copy = tt_names_add_track(&s->trace->names, track);
        TT_NEED(copy != TT_NONE && tt_map_put(&s->copies, event->track, r->last_host, copy), err);
    }
    event->track = copy;
    return TT_OK;
}

static tt_status split(splitter *s, tt_error *err)
{
    if (s->hosts.len > MOST_HOSTS)
        return tt_fail_in(err, TT_BAD_INPUT, s->doc->path, "it has over %d processes, the limit", MOST_HOSTS);
    TT_NEED(name_hosts(s) && place_rows(s), err);
    TT_TRY(test_guesses(s, err));
    for (size_t i = 1; i < s->hosts.len; i++) {
        tt_parsed *part;
        TT_TRY(tt_parsed_new(s->trace, s->doc->path, true, &part, err));
    }
    for (size_t i = 0; i < s->rows.len; i++)
        give_track(s, track_at(s, i), s->rows.at[i].host == TT_NONE ? 0 : s->rows.at[i].host);
    return tt_parsed_revise(s->doc->source, move_event, s, err);
}

tt_status tt_chrome_split(tt_chrome_document *doc, bool *was_split, tt_error *err)
{
    splitter s = {.doc = doc, .trace = doc->source->base.trace};
    tt_status status = find_hosts(&s) ? TT_OK : tt_no_memory(err);
    *was_split = s.hosts.len > 1;
    if (status == TT_OK && *was_split)
        status = split(&s, err);
    tt_map_free(&s.host_of_group);
    tt_map_free(&s.host_of_label);
    tt_map_free(&s.copies);
    tt_recent_free(&s.calls);
    TT_FREE_EACH(s.hosts.at, s.rows.at);
    return status;
}
