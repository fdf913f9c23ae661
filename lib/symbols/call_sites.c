#include "symbols/call_sites.h"

#include "log/source.h"
#include "symbols/places.h"
#include "util/text.h"

enum { MAX_CALLS = 128, MAX_STACK_TEXT = 64 << 10 };

typedef struct {
    size_t count;
    struct {
        uint64_t address;
        uint32_t module;
    } at[MAX_CALLS];
} stack;

static bool take_hex(tt_str *text, uint64_t *value)
{
    static const char digits[] = "0123456789abcdef";
    size_t len = 0;
    *value = 0;
    for (const char *digit; len < text->len && len < 16 && (digit = memchr(digits, text->at[len], sizeof digits - 1));
         len++)
        *value = *value << 4 | (uint64_t)(digit - digits);
    *text = (tt_str){text->at + len, text->len - len};
    return len > 0;
}

/* False unless the site's attributes are a stack and nothing else. */
static bool read_stack(const tt_names *names, const tt_site *site, stack *out)
{
    const tt_attr *attrs = tt_site_attrs(site);
    if (site->attr_count < 2 || !tt_str_equal(tt_names_string(names, attrs[0].key), TT_STR("calls")))
        return false;
    uint64_t module;
    for (size_t i = 1; i < site->attr_count; i++) {
        tt_str key = tt_names_string(names, attrs[i].key);
        if (!tt_cut_prefix(&key, "module") || !take_hex(&key, &module) || key.len || module != i - 1)
            return false;
    }
    tt_str text = tt_names_string(names, attrs[0].json);
    for (out->count = 0; tt_cut_prefix(&text, out->count ? " " : "\""); out->count++) {
        if (out->count == MAX_CALLS || !take_hex(&text, &module) || module >= site->attr_count - 1 ||
            !tt_cut_prefix(&text, "+") || !take_hex(&text, &out->at[out->count].address))
            return false;
        out->at[out->count].module = attrs[1 + module].json;
    }
    return out->count && tt_str_equal(text, TT_STR("\""));
}

static uint32_t add_resolved(tt_names *names, tt_site site, const stack *calls, const tt_places *places, tt_buf *json)
{
    const tt_place *best = tt_places_get(places, calls->at[0].address, calls->at[0].module);
    json->len = 0;
    for (size_t i = 0; i < calls->count; i++) {
        const tt_place *place = tt_places_get(places, calls->at[i].address, calls->at[i].module);
        if (place->rank > best->rank)
            best = place;
        if (json->len < MAX_STACK_TEXT) {
            tt_buf_byte(json, i ? ',' : '[');
            tt_buf_str(json, tt_names_string(names, place->frames));
        }
    }
    tt_buf_byte(json, ']');
    const struct {
        const char *key;
        uint32_t json;
    } known[] = {
        {"file", best->file},
        {"line", best->line},
        {"function", best->function},
        {"stack", json->failed ? TT_NONE : tt_names_add_string(names, tt_buf_view(json))},
    };
    tt_attr attrs[TT_COUNT(known)];
    site.attr_count = 0;
    for (size_t i = 0; i < TT_COUNT(known); i++)
        if (known[i].json)
            attrs[site.attr_count++] = (tt_attr){tt_names_add_string(names, tt_cstr(known[i].key)), known[i].json};
    return tt_names_add_site(names, site, attrs);
}

static void redirect_sources(tt_trace *trace, const tt_map *resolved)
{
    for (size_t i = 0; i < trace->sources.len; i++) {
        if (trace->sources.at[i]->open != tt_log_open_stream)
            continue;
        tt_log_source *log = (tt_log_source *)trace->sources.at[i];
        for (uint32_t *site = log->sites.at; site < TT_END(log->sites); site++) {
            uint32_t replacement = tt_map_get(resolved, *site, 0);
            if (replacement != TT_NONE)
                *site = replacement;
        }
    }
}

/* So that the resolved site cannot pass the limit on a site's text. */
static bool is_modest(const tt_names *names, const tt_site *site)
{
    return tt_site_text_size(names, *site, tt_site_attrs(site)) < TT_MAX_STRING / 2;
}

tt_status tt_resolve_call_sites(tt_trace *trace, tt_error *err)
{
    tt_names *names = &trace->names;
    uint32_t recorded = (uint32_t)names->sites.items.len;
    tt_places places = {0};
    stack calls;
    bool ok = true;
    for (uint32_t id = 0; ok && id < recorded; id++)
        if (read_stack(names, tt_names_site(names, id), &calls))
            for (size_t i = 0; ok && i < calls.count; i++)
                ok = tt_places_add(&places, calls.at[i].address, calls.at[i].module);
    ok = ok && tt_places_resolve(&places, trace);
    tt_map resolved = {0};
    tt_buf json = {0};
    for (uint32_t id = 0; ok && places.all.len && id < recorded; id++) {
        const tt_site *site = tt_names_site(names, id);
        if (read_stack(names, site, &calls) && is_modest(names, site)) {
            uint32_t replacement = add_resolved(names, *site, &calls, &places, &json);
            ok = replacement != TT_NONE && tt_map_put(&resolved, id, 0, replacement);
        }
    }
    redirect_sources(trace, &resolved);
    free(json.at);
    tt_map_free(&resolved);
    tt_places_free(&places);
    TT_NEED(ok, err);
    return TT_OK;
}
