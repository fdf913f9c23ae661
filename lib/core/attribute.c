#include "core/attribute.h"

#include "util/json_value.h"

tt_str tt_attribute_json(const tt_names *names, uint32_t id, tt_str key)
{
    const tt_site *site = tt_names_site(names, id);
    for (const tt_attr *attr = tt_site_attrs(site); attr < tt_site_attrs(site) + site->attr_count; attr++)
        if (tt_str_equal(tt_names_string(names, attr->key), key))
            return tt_names_string(names, attr->json);
    return TT_STR("");
}

void tt_attribute_text(tt_buf *out, const tt_names *names, uint32_t site, tt_str key)
{
    tt_str json = tt_attribute_json(names, site, key);
    bool is_string = json.len >= 2 && json.at[0] == '"';
    json_t *parsed =
        is_string && memchr(json.at, '\\', json.len) ? tt_json_load(json, JSON_DECODE_ANY, NULL, &out->failed) : NULL;
    if (parsed)
        tt_buf_add(out, json_string_value(parsed), json_string_length(parsed));
    else
        tt_buf_str(out, is_string ? (tt_str){json.at + 1, json.len - 2} : json);
    json_decref(parsed);
}

void tt_source_text(tt_buf *out, const tt_names *names, uint32_t site)
{
    size_t before = out->len;
    tt_attribute_text(out, names, site, TT_STR("file"));
    tt_str line = tt_attribute_json(names, site, TT_STR("line"));
    if (out->len == before) {
        tt_attribute_text(out, names, site, TT_STR("function"));
    } else if (line.len) {
        tt_buf_byte(out, ':');
        tt_buf_str(out, line);
    }
}
