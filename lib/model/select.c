#include "model/select.h"

#include <fnmatch.h>

#include "base/duration.h"
#include "util/calendar.h"
#include "util/utf8.h"

static tt_status parse_list(tt_selection *s, const char *text, tt_error *err)
{
    for (const char *at = text;; at++) {
        tt_step_span span;
        if (!tt_take_step_span(&at, &span))
            return tt_fail(err, TT_BAD_ARGUMENT,
                           "--steps '%s': expected all, steady, salus or a list like 3,7,10-20,30-", text);
        if (span.first > span.last)
            return tt_fail(err, TT_BAD_ARGUMENT, "--steps '%s': a range runs backwards; put its lower step first",
                           text);
        TT_NEED(TT_PUSH(s->list, span), err);
        if (!*at)
            return TT_OK;
    }
}

/* A date, perhaps without its seconds or its clock, then perhaps a fraction and a zone. */
static bool parse_moment(const char *text, int64_t *ns)
{
    char date[] = "0000-00-00 00:00:00";
    size_t len = strlen(text), given = len >= TT_DATE_SIZE && text[16] == ':' ? TT_DATE_SIZE : len >= 16 ? 16 : 10;
    if (len < given)
        return false;
    memcpy(date, text, given);
    if (!tt_looks_like_date(date) || !tt_parse_date(date, ns))
        return false;
    const char *at = text + given;
    if (given == TT_DATE_SIZE && *at == '.') {
        tt_str digits = {at, 1 + strspn(at + 1, "0123456789")};
        int64_t fraction;
        if (!tt_parse_decimal(digits, 9, &fraction))
            return false;
        *ns += fraction;
        at += digits.len;
    }
    if ((*at == '+' || *at == '-') && strlen(at) == strlen("+00:00")) {
        char zone[] = "1970-01-01 00:00:00";
        int64_t shift;
        memcpy(zone + 11, at + 1, 5);
        if (!tt_looks_like_date(zone) || !tt_parse_date(zone, &shift))
            return false;
        *ns -= *at == '+' ? shift : -shift;
        return true;
    }
    return !*at || strcmp(at, "Z") == 0;
}

static tt_status parse_bound(const char *flag, const char *text, int64_t first_time, int64_t *ns, tt_error *err)
{
    enum { EPOCH_DIGITS = 18 }; /* A bare number is a time as `--time ns` prints it, if it is this long. */
    if (!text || parse_moment(text, ns))
        return TT_OK;
    size_t digits = strspn(text, "0123456789");
    if (digits >= EPOCH_DIGITS && tt_parse_decimal(tt_cstr(text), 0, ns))
        return TT_OK;
    if (!tt_parse_duration(strcmp(text, "0") == 0 ? "0s" : text, NULL, ns) || *ns >= TT_TIME_LIMIT)
        return tt_fail(err, TT_BAD_ARGUMENT,
                       "%s '%s': expected a time like '2018-03-29 23:33:53.088', or an offset with a unit like 1.5s, "
                       "20ms or 300ns",
                       flag, text);
    *ns += first_time;
    return TT_OK;
}

tt_status tt_selection_parse(tt_selection *s, const tt_select *given, int64_t first_time, tt_error *err)
{
    *s = (tt_selection){.from = INT64_MIN, .to = INT64_MAX};
    TT_TRY(tt_take_options(&s->given, sizeof s->given, given, err));
    const char *steps = s->given.steps;
    s->rule = !steps                         ? TT_STEPS_DEFAULT
              : strcmp(steps, "all") == 0    ? TT_STEPS_ALL
              : strcmp(steps, "steady") == 0 ? TT_STEPS_STEADY
              : strcmp(steps, "salus") == 0  ? TT_STEPS_SALUS
                                             : TT_STEPS_LIST;
    if (steps && s->rule == TT_STEPS_LIST)
        TT_TRY(parse_list(s, steps, err));
    TT_TRY(parse_bound("--from", s->given.from, first_time, &s->from, err));
    return parse_bound("--to", s->given.to, first_time, &s->to, err);
}

tt_status tt_select_check(const tt_select *select, tt_error *err)
{
    tt_selection selection;
    tt_status status = tt_selection_parse(&selection, select, 0, err);
    free(selection.list.at);
    return status;
}

/* Names are UTF-8 whatever the program's locale, and "?" stands for a character. */
static bool matches(const char *glob, tt_str text, int flags)
{
    bool ascii = true;
    for (size_t i = 0; i < text.len; i++)
        ascii &= (uint8_t)text.at[i] < 0x80;
    locale_t utf8 = ascii ? (locale_t)0 : tt_utf8_locale(), before = uselocale(utf8);
    bool found = tt_str_equal(tt_cstr(glob), text) || fnmatch(glob, text.at, flags) == 0;
    if (utf8)
        uselocale(before);
    return found;
}

bool tt_glob_matches(const char *glob, tt_str text)
{
    return matches(glob, text, 0);
}

bool tt_globs_match(tt_globs globs, tt_str text)
{
    for (size_t i = 0; i < globs.count; i++)
        if (tt_glob_matches(globs.at[i], text))
            return true;
    return false;
}

bool tt_device_matches(tt_globs globs, tt_str device)
{
    for (size_t at = 0; at < device.len; at++) {
        bool starts_part = at == 0 || device.at[at - 1] == ':' || device.at[at - 1] == '/';
        for (size_t i = 0; starts_part && i < globs.count; i++)
            if (matches(globs.at[i], (tt_str){device.at + at, device.len - at}, FNM_CASEFOLD))
                return true;
    }
    return false;
}
