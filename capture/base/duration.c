#include "base/duration.h"

#include "base/c_locale.h"
#include "base/vec.h"

bool tt_parse_duration(const char *text, const char *default_unit, int64_t *ns)
{
    static const struct {
        const char *name;
        double ns;
    } units[] = {{"ns", 1},   {"us", 1e3},   {"µs", 1e3},   {"ms", 1e6},   {"s", 1e9},
                 {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}, {"d", 86400e9}};
    char *end;
    long double number = strtold_l(text, &end, tt_c_locale()); /* A double has nanoseconds for only 104 days. */
    const char *unit = *end ? end + strspn(end, " ") : default_unit;
    bool is_number = end > text && number >= 0;
    for (size_t i = 0; is_number && unit && i < TT_COUNT(units); i++)
        if (strcmp(unit, units[i].name) == 0) {
            long double rounded = number * units[i].ns + 0.5L;
            *ns = rounded < 0x1p63L ? (int64_t)rounded : INT64_MAX;
            return true;
        }
    return false;
}
