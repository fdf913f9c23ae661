#include "format/names.h"

bool tt_names_init(tt_names *names)
{
    *names = (tt_names){0};
    return tt_names_add_string(names, TT_STR("")) == 0 && tt_names_add_site(names, (tt_site){0}, NULL) == 0;
}

void tt_names_free(tt_names *names)
{
    tt_interner_free(&names->strings);
    tt_interner_free(&names->sites);
    free(names->tracks.at);
    free(names->phases.at);
    *names = (tt_names){0};
}

uint32_t tt_names_add_string(tt_names *names, tt_str text)
{
    return text.len > TT_MAX_STRING ? TT_NONE : tt_intern(&names->strings, text);
}

size_t tt_site_text_size(const tt_names *names, tt_site site, const tt_attr *attrs)
{
    const tt_interned *strings = names->strings.items.at;
    size_t size =
        (size_t)strings[site.name].len + strings[site.type].len + strings[site.category].len + strings[site.device].len;
    for (size_t i = 0; i < site.attr_count; i++)
        size += (size_t)strings[attrs[i].key].len + strings[attrs[i].json].len;
    return size;
}

uint32_t tt_names_add_site(tt_names *names, tt_site site, const tt_attr *attrs)
{
    if (site.name == TT_NONE || site.type == TT_NONE || site.category == TT_NONE || site.device == TT_NONE ||
        site.attr_count > TT_MAX_ATTRS)
        return TT_NONE;
    for (size_t i = 0; i < site.attr_count; i++)
        if (attrs[i].key == TT_NONE || attrs[i].json == TT_NONE)
            return TT_NONE;
    if (tt_site_text_size(names, site, attrs) > TT_MAX_STRING)
        return TT_NONE;
    tt_buf bytes = {0};
    tt_buf_add(&bytes, &site, sizeof site);
    tt_buf_add(&bytes, attrs, site.attr_count * sizeof *attrs);
    uint32_t id = bytes.failed ? TT_NONE : tt_intern(&names->sites, tt_buf_view(&bytes));
    free(bytes.at);
    return id;
}

uint32_t tt_names_add_phase(tt_names *names, tt_phase_def phase)
{
    if (phase.name == TT_NONE || phase.interval == TT_NONE)
        return TT_NONE;
    for (uint32_t id = 0; id < names->phases.len; id++) {
        tt_phase_def *known = &names->phases.at[id];
        if (known->name == phase.name) {
            known->flags |= phase.flags;
            if (!known->interval)
                known->interval = phase.interval;
            return id;
        }
    }
    return names->phases.len < TT_MAX_PHASES && TT_PUSH(names->phases, phase) ? (uint32_t)names->phases.len - 1
                                                                              : TT_NONE;
}

uint32_t tt_names_add_track(tt_names *names, tt_track track)
{
    if (track.sess == TT_NONE || track.thread == TT_NONE || track.label == TT_NONE || track.group == TT_NONE)
        return TT_NONE;
    return names->tracks.len < TT_NONE && TT_PUSH(names->tracks, track) ? (uint32_t)names->tracks.len - 1 : TT_NONE;
}
