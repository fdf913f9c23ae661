/* For strtod_l and strptime_l, since the program that we are in may have set any locale. */
#ifndef TT_BASE_C_LOCALE_H
#define TT_BASE_C_LOCALE_H

#include <locale.h>

/* The C library returns a static object for this locale, so the call cannot fail and there is nothing to free. */
static inline locale_t tt_c_locale(void)
{
    return newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

#endif
