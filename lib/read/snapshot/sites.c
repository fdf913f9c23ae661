/* The sites of a snapshot's events. Each frame, each stack and each site is worked out once. */
#include <inttypes.h>

#include "base/json_text.h"
#include "read/snapshot/snapshot.h"
#include "torch/frame.h"
#include "util/arrays.h"
#include "util/utf8.h"

enum { STACK_ATTRS = 7, SITE_ATTRS = STACK_ATTRS + 7, MAX_STACK_TEXT = 64 << 10 };
/* A few bytes of references can stand for a long stack, so all the stacks' text is bounded by this and the file. */
enum { SPARE_TEXT = 64 << 20 };

typedef struct {
    tt_torch_frame says;
    tt_str function, file;
    uint64_t line;
} frame;

typedef struct {
    tt_attr at[STACK_ATTRS];
    uint32_t count;
} stack;

struct tt_snapshot_sites {
    tt_map frame_of, stack_of; /* By value. */
    tt_map lane_of;            /* Numbers the pairs of stream and device. */
    tt_map site_of;
    TT_VEC(frame) frames;
    TT_VEC(stack) stacks;
    tt_values items;
    uint64_t stack_text;
    tt_buf text, json, repaired;
};

tt_snapshot_sites *tt_snapshot_sites_new(void)
{
    return calloc(1, sizeof(tt_snapshot_sites));
}

void tt_snapshot_sites_free(tt_snapshot_sites *sites)
{
    if (!sites)
        return;
    tt_map_free(&sites->frame_of);
    tt_map_free(&sites->stack_of);
    tt_map_free(&sites->lane_of);
    tt_map_free(&sites->site_of);
    TT_FREE_EACH(sites->frames.at, sites->stacks.at, sites->items.at, sites->text.at, sites->json.at,
                 sites->repaired.at);
    free(sites);
}

static tt_names *names_of(const tt_snapshot *s)
{
    return &s->source->base.trace->names;
}

uint32_t tt_snapshot_string(tt_snapshot *s, tt_str text)
{
    tt_snapshot_sites *c = s->sites;
    if (!tt_utf8_valid(text)) {
        c->repaired.len = 0;
        tt_utf8_repair(&c->repaired, text);
        text = tt_buf_view(&c->repaired);
    }
    return c->text.failed || c->json.failed || c->repaired.failed ? TT_NONE : tt_names_add_string(names_of(s), text);
}

/* A TT_NONE in an attribute makes its site TT_NONE. */
static tt_attr json_attr(tt_snapshot *s, const char *key, tt_str json)
{
    return (tt_attr){tt_names_add_string(names_of(s), tt_cstr(key)), tt_snapshot_string(s, json)};
}

static tt_attr text_attr(tt_snapshot *s, const char *key, tt_str text)
{
    s->sites->json.len = 0;
    tt_json_quote(&s->sites->json, text);
    return json_attr(s, key, tt_buf_view(&s->sites->json));
}

static tt_attr number_attr(tt_snapshot *s, const char *key, uint64_t number)
{
    s->sites->json.len = 0;
    tt_buf_printf(&s->sites->json, "%" PRIu64, number);
    return json_attr(s, key, tt_buf_view(&s->sites->json));
}

static tt_str bounded_text(const tt_snapshot *s, tt_value value)
{
    tt_str text = tt_py_text(&s->pickle, value);
    return (tt_str){text.at, TT_MIN(text.len, TT_FRAME_TEXT)};
}

static tt_status find_frame(tt_snapshot *s, tt_value dict, frame *out)
{
    tt_snapshot_sites *c = s->sites;
    uint32_t index = tt_map_get(&c->frame_of, dict, 0);
    if (index != TT_NONE) {
        *out = c->frames.at[index];
        return TT_OK;
    }
    tt_value f[TT_SNAPSHOT_KEYS];
    TT_TRY(tt_pickle_fields(&s->pickle, dict, f, TT_COUNT(f), s->err));
    *out = (frame){.function = bounded_text(s, f[TT_W_NAME]), .file = bounded_text(s, f[TT_W_FILENAME])};
    if (!tt_py_integer(&s->pickle, f[TT_W_LINE], &out->line) || out->line > INT32_MAX)
        out->line = 0;
    out->says = tt_read_torch_frame(out->function, out->file, out->line != 0);
    TT_NEED(tt_map_put(&c->frame_of, dict, 0, (uint32_t)c->frames.len) && TT_PUSH(c->frames, *out), s->err);
    return TT_OK;
}

static void format_frame(tt_snapshot_sites *c, const frame *f)
{
    c->text.len = 0;
    tt_buf_str(&c->text, f->function);
    tt_buf_str(&c->text, TT_STR(" ("));
    tt_buf_str(&c->text, f->file);
    tt_buf_printf(&c->text, ":%" PRIu64 ")", f->line);
    tt_buf_byte(&c->json, c->json.len ? ',' : '[');
    tt_json_quote(&c->json, tt_buf_view(&c->text));
}

/* The innermost phase counts, but a module may be called by a data loader, or again during the backward pass. */
static const char *outer_phase(const char *inner, const char *outer)
{
    bool overrules = inner && outer && strcmp(inner, "forward") == 0 && strcmp(outer, "optimizer") != 0;
    return !inner || overrules ? outer : inner;
}

static tt_status read_stack(tt_snapshot *s, tt_value list, stack *out)
{
    tt_snapshot_sites *c = s->sites;
    frame best = {.says.rank = TT_FRAME_MACHINERY}, f;
    tt_torch_frame all = {0};
    bool has_room = c->stack_text < SPARE_TEXT + s->pickle.size;
    TT_TRY(tt_pickle_items(&s->pickle, list, &c->items, s->err));
    c->json.len = 0;
    for (size_t i = 0; i < c->items.len; i++) {
        TT_TRY(find_frame(s, c->items.at[i], &f));
        if (f.says.rank > best.says.rank)
            best = f;
        all.phase = outer_phase(all.phase, f.says.phase);
        if (!all.kind)
            all.kind = f.says.kind;
        if (f.says.op.len)
            all.op = f.says.op;
        if (!all.node.len)
            all.node = f.says.node;
        if (f.says.rank != TT_FRAME_NATIVE && has_room && c->json.len < MAX_STACK_TEXT)
            format_frame(c, &f);
    }
    if (!has_room)
        tt_note(&s->source->base.trace->notes, TT_NOTE_LEFT_OUT,
                "%s: it has so many distinct stacks that the later ones have no `stack`", s->pickle.path);
    tt_attr whole = {0};
    if (c->json.len) {
        tt_buf_byte(&c->json, ']');
        size_t before = names_of(s)->strings.bytes.len;
        whole = json_attr(s, "stack", tt_buf_view(&c->json));
        c->stack_text += TT_MAX(names_of(s)->strings.bytes.len - before, c->json.len / 8);
    }
    if (best.says.rank != TT_FRAME_MACHINERY) {
        out->at[out->count++] = text_attr(s, "file", best.file);
        out->at[out->count++] = number_attr(s, "line", best.line);
        out->at[out->count++] = text_attr(s, "function", best.function);
    }
    if (whole.key)
        out->at[out->count++] = whole;
    c->text.len = 0;
    tt_buf_str(&c->text, all.op.len ? TT_STR("aten::") : TT_STR(""));
    tt_buf_str(&c->text, all.op.len ? all.op : all.node);
    if (c->text.len)
        out->at[out->count++] = text_attr(s, "op", tt_buf_view(&c->text));
    if (all.phase)
        out->at[out->count++] = text_attr(s, "phase", tt_cstr(all.phase));
    if (all.kind)
        out->at[out->count++] = text_attr(s, "kind", tt_cstr(all.kind));
    return TT_OK;
}

static tt_status find_stack(tt_snapshot *s, tt_value list, stack *out)
{
    tt_snapshot_sites *c = s->sites;
    uint32_t index = tt_map_get(&c->stack_of, list, 0);
    if (index != TT_NONE) {
        *out = c->stacks.at[index];
        return TT_OK;
    }
    TT_TRY(read_stack(s, list, out));
    TT_NEED(tt_map_put(&c->stack_of, list, 0, (uint32_t)c->stacks.len) && TT_PUSH(c->stacks, *out), s->err);
    return TT_OK;
}

static uint32_t device_name(tt_snapshot *s, uint32_t device)
{
    s->sites->text.len = 0;
    tt_buf_printf(&s->sites->text, "cuda:%" PRIu32, device);
    return tt_snapshot_string(s, tt_buf_view(&s->sites->text));
}

static tt_status make_site(tt_snapshot *s, tt_snapshot_origin facts, uint32_t *out)
{
    stack from_frames = {0};
    if (facts.frames)
        TT_TRY(find_stack(s, facts.frames, &from_frames));
    tt_attr attrs[SITE_ATTRS];
    uint32_t count = from_frames.count, name = device_name(s, facts.device);
    memcpy(attrs, from_frames.at, sizeof from_frames.at);
    if (facts.flags & TT_SITE_BACKWARD)
        attrs[count++] = text_attr(s, "phase", TT_STR("backward"));
    attrs[count++] = number_attr(s, "stream", facts.stream);
    if (facts.flags & TT_SITE_POOL)
        attrs[count++] = text_attr(s, "pool", facts.flags & TT_SITE_SMALL ? TT_STR("small") : TT_STR("large"));
    if (facts.flags >= TT_SITE_PRIVATE)
        attrs[count++] = number_attr(s, "private_pool", facts.flags / TT_SITE_PRIVATE);
    if (facts.flags & TT_SITE_EXPANDABLE)
        attrs[count++] = json_attr(s, "expandable", TT_STR("true"));
    if (facts.flags & TT_SITE_EARLIER)
        attrs[count++] = json_attr(s, "earlier", TT_STR("true"));
    *out = tt_names_add_site(names_of(s), (tt_site){.name = name, .device = name, .attr_count = count}, attrs);
    TT_NEED(*out != TT_NONE, s->err);
    return TT_OK;
}

tt_status tt_snapshot_site(tt_snapshot *s, tt_snapshot_origin facts, uint32_t *site)
{
    tt_snapshot_sites *c = s->sites;
    uint32_t lane = tt_map_get(&c->lane_of, facts.stream, facts.device);
    if (lane == TT_NONE) {
        lane = (uint32_t)c->lane_of.len;
        TT_NEED(tt_map_put(&c->lane_of, facts.stream, facts.device, lane), s->err);
    }
    uint64_t key = (uint64_t)lane << 32 | facts.frames;
    *site = tt_map_get(&c->site_of, key, facts.flags);
    if (TT_LIKELY(*site != TT_NONE))
        return TT_OK;
    TT_TRY(make_site(s, facts, site));
    TT_NEED(tt_map_put(&c->site_of, key, facts.flags, *site), s->err);
    return TT_OK;
}

tt_status tt_snapshot_sized_site(tt_snapshot *s, uint64_t block_size, uint32_t *site)
{
    const tt_site *known = tt_names_site(names_of(s), *site);
    tt_site sized = *known;
    tt_attr attrs[SITE_ATTRS];
    memcpy(attrs, tt_site_attrs(known), known->attr_count * sizeof *attrs);
    attrs[sized.attr_count++] = number_attr(s, "block_size", block_size);
    *site = tt_names_add_site(names_of(s), sized, attrs);
    TT_NEED(*site != TT_NONE, s->err);
    return TT_OK;
}

tt_status tt_snapshot_named_site(tt_snapshot *s, tt_str name, uint32_t device, uint32_t *site)
{
    tt_site named = {.name = tt_snapshot_string(s, name)};
    named.device = device == TT_NONE ? 0 : device_name(s, device);
    *site = tt_names_add_site(names_of(s), named, NULL);
    TT_NEED(*site != TT_NONE, s->err);
    return TT_OK;
}
