/* Reading a site's name and attributes. */
#ifndef TT_CORE_ATTRIBUTE_H
#define TT_CORE_ATTRIBUTE_H

#include "format/names.h"

/* Empty if the site has none of that name. */
tt_str tt_attribute_json(const tt_names *names, uint32_t id, tt_str key);
/* Appends it, and a string without its quotes and escapes. */
void tt_attribute_text(tt_buf *out, const tt_names *names, uint32_t site, tt_str key);
/* Appends its place in the source, if it has one, as "train.py:12"; for code without lines, its function. */
void tt_source_text(tt_buf *out, const tt_names *names, uint32_t site);

static inline tt_str tt_site_name(const tt_names *names, uint32_t site)
{
    return tt_names_string(names, tt_names_site(names, site)->name);
}

#endif
