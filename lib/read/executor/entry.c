#include "read/executor/entry.h"

/* A field of the header that is longer than this is something else. It keeps the search linear. */
enum { LONGEST_FIELD = 512 };

const char *tt_text_time(tt_text_clock *clock, const char *at, const char *end, int64_t *ns, bool *possible)
{
    if (end - at < TT_DATE_SIZE)
        return NULL;
    *possible = true;
    *ns = clock->ns;
    if (!clock->date[0] || memcmp(at, clock->date, TT_DATE_SIZE) != 0) {
        if (!tt_looks_like_date(at))
            return NULL;
        *possible = tt_parse_date(at, ns);
        if (*possible) {
            memcpy(clock->date, at, TT_DATE_SIZE);
            clock->ns = *ns;
        }
    }
    return tt_text_fraction(clock, at + TT_DATE_SIZE, end, ns);
}

static const char *closing_bracket(const char *at, const char *end)
{
    return memchr(at, ']', TT_MIN((size_t)(end - at), LONGEST_FIELD));
}

/* Passes " [FIELD]". NULL if that is not there. */
static const char *bracketed(const char *at, const char *end, tt_str *field)
{
    const char *close = at && end - at > 2 && at[0] == ' ' && at[1] == '[' ? closing_bracket(at, end) : NULL;
    if (close)
        *field = tt_str_between(at + 2, close);
    return close ? close + 1 : NULL;
}

/* After the time: "] [THREAD] [LOGGER] [L] ". */
static bool salus_header(const char *at, const char *end, tt_entry *entry)
{
    tt_str unused;
    at = bracketed(bracketed(bracketed(at + 1, end, &entry->thread), end, &unused), end, &unused);
    if (!at)
        return false;
    entry->dialect = TT_DIALECT_SALUS;
    entry->message = at + (at < end && *at == ' ');
    return true;
}

/* After the time: ": I file.cc:12] ", then perhaps "[THREAD] ". */
static bool tf_header(const char *at, const char *end, tt_entry *entry)
{
    const char *close = end - at > 4 && at[2] >= 'A' && at[2] <= 'Z' && at[3] == ' ' ? closing_bracket(at, end) : NULL;
    if (!close || !tt_is_digit(close[-1]))
        return false;
    const char *after = bracketed(close + 1, end, &entry->thread);
    at = after ? after : close + 1;
    entry->dialect = TT_DIALECT_TF;
    entry->message = at + (at < end && *at == ' ');
    return true;
}

static bool script_header(const char *at, const char *end, tt_entry *entry)
{
    tt_str rest = tt_str_between(at + 2, end);
    entry->dialect = TT_DIALECT_SCRIPT;
    entry->message = rest.at;
    return tt_str_starts(rest, TT_STR("Step ")) || tt_str_starts(rest, TT_STR("step ")) ||
           tt_str_starts(rest, TT_STR("Session initialized"));
}

bool tt_text_entry(tt_text_clock *clock, const char *line, const char *end, tt_entry *entry)
{
    enum { YEAR = 4 };
    if (end - line <= TT_DATE_SIZE)
        return false;
    for (const char *dash = line + YEAR; (dash = memchr(dash, '-', (size_t)(end - dash))); dash++) {
        tt_text_clock tried = *clock; /* A launcher's own timestamp must not count as nine digits. */
        const char *date = dash - YEAR, *at = tt_text_time(&tried, date, end, &entry->time, &entry->possible);
        if (!at || end - at < 2)
            continue;
        entry->thread = (tt_str){at, 0};
        if (*at == ']' ? date > line && date[-1] == '[' && salus_header(at, end, entry)
                       : at[0] == ':' && at[1] == ' ' && (tf_header(at, end, entry) || script_header(at, end, entry))) {
            *clock = tried;
            return true;
        }
    }
    return false;
}
