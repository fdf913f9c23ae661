/* Lengths of time, as in "1.5s" or "20 ms": the same for every flag that takes one. */
#ifndef TT_BASE_DURATION_H
#define TT_BASE_DURATION_H

#include <stdbool.h>
#include <stdint.h>

/* Reads a number, 0 or more, and a unit: ns, us or µs, ms, s, m or min, h, d. A bare number is in `default_unit`, or is
 * refused if that is NULL. Rounds to the nearest nanosecond, and gives INT64_MAX for anything longer. */
bool tt_parse_duration(const char *text, const char *default_unit, int64_t *ns);

#endif
