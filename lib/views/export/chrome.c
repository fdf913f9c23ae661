/* Chrome's trace JSON, laid out as torch.profiler's is. */
#include <inttypes.h>
#include <math.h>

#include "base/json_text.h"
#include "core/attribute.h"
#include "util/number.h"
#include "views/export/scene.h"

typedef struct {
    bool has_events;
} chrome;

/* A whole second, so that times keep their digits in a double. */
static int64_t base_of(const tt_scene *s)
{
    int64_t first = s->query.trace->first_time, second = 1000000000;
    return first == INT64_MAX ? 0 : first - (first % second + second) % second;
}

static void add_micros(tt_buf *out, const char *key, int64_t ns)
{
    uint64_t size = ns < 0 ? 0 - (uint64_t)ns : (uint64_t)ns;
    tt_buf_printf(out, ",\"%s\":%s%" PRIu64 ".%03u", key, ns < 0 ? "-" : "", size / 1000, (unsigned)(size % 1000));
}

static void open_event(tt_scene *s, char phase, tt_str name, uint32_t group, uint32_t lane)
{
    chrome *c = s->state;
    tt_buf_printf(&s->out,
                  "%s{\"ph\":\"%c\",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32 ",\"name\":", c->has_events ? ",\n" : "\n",
                  phase, group + 1, lane + 1);
    tt_json_quote(&s->out, name);
    c->has_events = true;
}

static void start(tt_scene *s)
{
    tt_buf_printf(&s->out,
                  "{\"schemaVersion\":1,\"displayTimeUnit\":\"ms\",\"baseTimeNanoseconds\":%" PRId64
                  ",\"traceEvents\":[",
                  base_of(s));
}

static void add_label(tt_scene *s, tt_str name)
{
    tt_buf_str(&s->out, TT_STR(",\"args\":{\"name\":"));
    tt_json_quote(&s->out, name);
    tt_buf_str(&s->out, TT_STR("}}"));
}

static void add_group(tt_scene *s, uint32_t group)
{
    open_event(s, 'M', TT_STR("process_name"), group, TT_NONE);
    add_label(s, tt_group_name(s, group));
}

static void add_lane(tt_scene *s, uint32_t lane)
{
    open_event(s, 'M', TT_STR("thread_name"), s->lanes.at[lane].group, lane);
    add_label(s, tt_lane_name(s, lane));
}

static void add_key(tt_buf *out, tt_str key)
{
    if (!out->failed && out->at[out->len - 1] != '{')
        tt_buf_byte(out, ',');
    tt_json_quote(out, key);
    tt_buf_byte(out, ':');
}

static void add_args(tt_scene *s, const tt_item *item)
{
    const tt_trace *trace = s->query.trace;
    const tt_site *site = tt_names_site(&trace->names, item->site);
    tt_buf *out = &s->out;
    tt_buf_str(out, TT_STR(",\"args\":{"));
    for (const tt_attr *attr = tt_site_attrs(site); attr < tt_site_attrs(site) + site->attr_count; attr++) {
        if (tt_str_equal(tt_trace_string(trace, attr->key), TT_STR("source")))
            continue;
        add_key(out, tt_trace_string(trace, attr->key));
        tt_buf_str(out, tt_trace_string(trace, attr->json));
    }
    for (unsigned slot = 0; slot < TT_VALUES; slot++)
        if (tt_item_value_name(item, slot)) {
            add_key(out, tt_cstr(tt_item_value_name(item, slot)));
            tt_buf_printf(out, "%" PRId64, item->value[slot]);
        }
    const char *index = strrchr(tt_trace_string(trace, site->device).at, ':');
    if (index && tt_is_device_work(item->kind) && !tt_attribute_json(&trace->names, item->site, TT_STR("device")).len) {
        add_key(out, TT_STR("device"));
        tt_buf_printf(out, "%ld", strtol(index + 1, NULL, 10));
    }
    if (site->type) {
        add_key(out, TT_STR("type"));
        tt_json_quote(out, tt_trace_string(trace, site->type));
    }
    if (item->is_unfinished) {
        add_key(out, TT_STR("unfinished"));
        tt_buf_str(out, TT_STR("true"));
    }
    tt_buf_str(out, TT_STR("}}"));
}

static void add_event(tt_scene *s, char phase, uint32_t lane, const tt_item *item)
{
    open_event(s, phase, tt_item_name(s, item), s->lanes.at[lane].group, lane);
    tt_buf_printf(&s->out, ",\"cat\":\"%s\"%s", tt_item_category(item), phase == 'i' ? ",\"s\":\"t\"" : "");
    add_micros(&s->out, "ts", item->time - base_of(s));
    if (phase == 'X')
        add_micros(&s->out, "dur", item->end - item->time);
    add_args(s, item);
}

static uint32_t begin(tt_scene *s, uint32_t lane, const tt_item *slice)
{
    add_event(s, 'X', lane, slice);
    tt_arrow arrow = tt_arrow_of(s, slice);
    if (!arrow)
        return 0;
    open_event(s, arrow == TT_ARROW_STARTS ? 's' : 'f', TT_STR("ac2g"), s->lanes.at[lane].group, lane);
    add_micros(&s->out, "ts", slice->time - base_of(s));
    tt_buf_printf(&s->out, ",\"cat\":\"ac2g\",\"id\":%" PRIu64 ",\"bp\":\"e\"}", slice->launch);
    return 0;
}

static void instant(tt_scene *s, uint32_t lane, const tt_item *item)
{
    add_event(s, 'i', lane, item);
}

static void counter(tt_scene *s, uint32_t group, const tt_item *item)
{
    bool is_real = item->kind == TT_EV_COUNTER && !(item->has >> TT_V_INTEGER & 1);
    char number[TT_NUMBER_ROOM];
    double real;
    memcpy(&real, &item->value[TT_V_REAL], sizeof real);
    if (is_real && !isfinite(real))
        return;
    open_event(s, 'C', tt_item_name(s, item), group, TT_NONE);
    add_micros(&s->out, "ts", item->time - base_of(s));
    tt_buf_printf(&s->out, ",\"args\":{\"%s\":", item->kind == TT_EV_COUNTER ? "value" : "bytes");
    if (is_real)
        tt_buf_str(&s->out, tt_str_between(number, tt_format_real(number, real)));
    else
        tt_buf_printf(&s->out, "%" PRId64, item->value[0]);
    tt_buf_str(&s->out, TT_STR("}}"));
}

static tt_status finish(tt_scene *s, tt_error *err)
{
    (void)err;
    tt_buf_str(&s->out, TT_STR("\n]}\n"));
    return TT_OK;
}

const tt_scene_writer tt_chrome_writer = {
    .state_size = sizeof(chrome),
    .start = start,
    .group = add_group,
    .lane = add_lane,
    .begin = begin,
    .instant = instant,
    .counter = counter,
    .finish = finish,
};
