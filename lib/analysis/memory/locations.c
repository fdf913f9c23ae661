#include "analysis/memory/locations.h"

#include "core/attribute.h"

static uint32_t checked(tt_locations *p, uint32_t id)
{
    p->failed |= id == TT_NONE || p->scratch.failed;
    return id == TT_NONE ? 0 : id;
}

static uint32_t add_place(tt_locations *p, tt_location place)
{
    return checked(p, tt_intern(&p->all, (tt_str){(const char *)&place, sizeof place}));
}

bool tt_locations_init(tt_locations *p, const tt_names *names)
{
    *p = (tt_locations){.names = names, .of_site = calloc(names->sites.items.len, sizeof *p->of_site)};
    checked(p, tt_intern(&p->texts, TT_STR("")));
    add_place(p, (tt_location){0});
    return p->of_site && !p->failed;
}

uint32_t tt_locations_attribute(tt_locations *p, uint32_t site, tt_str key)
{
    p->scratch.len = 0;
    tt_attribute_text(&p->scratch, p->names, site, key);
    return checked(p, tt_intern(&p->texts, tt_buf_view(&p->scratch)));
}

/* torch.profiler's "train.py(12): step" has the function's first line, which is not the one that ran. */
static tt_location place_of_frame(tt_locations *p, tt_str name)
{
    const char *close = memmem(name.at, name.len, "): ", 3);
    const char *open = close ? memrchr(name.at, '(', (size_t)(close - name.at)) : NULL;
    if (!open)
        return (tt_location){0};
    uint32_t file = checked(p, tt_intern(&p->texts, tt_str_between(name.at, open)));
    return (tt_location){file, checked(p, tt_intern(&p->texts, tt_str_between(close + 3, name.at + name.len))), 0};
}

uint32_t tt_locations_learn(tt_locations *p, uint32_t site)
{
    long long line = strtoll(tt_attribute_json(p->names, site, TT_STR("line")).at, NULL, 10);
    tt_location place = {tt_locations_attribute(p, site, TT_STR("file")), 0,
                         line > 0 && line < INT32_MAX ? (uint32_t)line : 0};
    place.function = tt_locations_attribute(p, site, TT_STR("function"));
    if (!place.file && !place.function)
        place = place_of_frame(p, tt_site_name(p->names, site));
    uint32_t index = add_place(p, place);
    p->of_site[site] = index + 1;
    return index;
}

int tt_location_order(const tt_locations *p, uint32_t a, uint32_t b)
{
    if (!a || !b)
        return TT_ORDER(!a, !b);
    tt_location x = tt_location_at(p, a), y = tt_location_at(p, b);
    int order = tt_str_compare(tt_locations_text(p, x.file), tt_locations_text(p, y.file));
    if (!order)
        order = TT_ORDER(x.line, y.line);
    return order ? order : tt_str_compare(tt_locations_text(p, x.function), tt_locations_text(p, y.function));
}

tt_str tt_last_name(tt_str path)
{
    size_t at = path.len;
    while (at && path.at[at - 1] != '/' && path.at[at - 1] != '\\')
        at--;
    return (tt_str){path.at + at, path.len - at};
}

void tt_put_location(tt_table *table, const tt_locations *p, uint32_t index, bool short_name)
{
    tt_location place = tt_location_at(p, index);
    tt_str file = tt_locations_text(p, place.file);
    tt_put_text(table, !index ? TT_STR("(unknown)") : short_name ? tt_last_name(file) : file);
    tt_put_int_if(table, place.line, place.line);
    tt_put_text(table, tt_locations_text(p, place.function));
}

void tt_location_words(tt_buf *out, const tt_locations *p, uint32_t index)
{
    tt_location place = tt_location_at(p, index);
    tt_buf_str(out, tt_last_name(tt_locations_text(p, place.file)));
    if (place.line) {
        tt_buf_printf(out, ":%u", place.line);
    } else {
        tt_buf_str(out, place.file ? TT_STR(":") : TT_STR(""));
        tt_buf_str(out, tt_locations_text(p, place.function));
    }
}

void tt_locations_free(tt_locations *p)
{
    tt_interner_free(&p->texts);
    tt_interner_free(&p->all);
    free(p->of_site);
    free(p->scratch.at);
}
