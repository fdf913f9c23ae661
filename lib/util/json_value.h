/* Jansson, for which a lack of memory looks like bad JSON. These note it as a shortage: see core/error.h. */
#ifndef TT_UTIL_JSON_VALUE_H
#define TT_UTIL_JSON_VALUE_H

#include <errno.h>
#include <jansson.h>

#include "util/error.h"

/* NULL if it is not valid. `why` may be NULL. */
static inline json_t *tt_json_load(tt_str text, size_t flags, json_error_t *why)
{
    errno = 0;
    json_t *value = json_loadb(text.at, text.len, flags, why);
    if (TT_UNLIKELY(errno == ENOMEM)) {
        /* It may have left a byte out of a long word and gone on; or malloc found room at its second try. */
        json_t *again = value ? json_loadb(text.at, text.len, flags, why) : NULL;
        tt_shortage_if(!json_equal(value, again));
        json_decref(again);
    }
    return value;
}

#endif
