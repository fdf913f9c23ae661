#include "analysis/predict/conf.h"

#include <inttypes.h>
#include <stdio.h>
#include <tracetool/suggest.h>

#include "base/c_locale.h"

enum { EXPANDABLE, MAX_SPLIT, MAX_ROUNDING, DIVISIONS, THRESHOLD, KEYS };

static const struct {
    const char *name, *takes;
} keys[KEYS] = {
    [EXPANDABLE] = {"expandable_segments", "True or False"},
    [MAX_SPLIT] = {"max_split_size_mb", "a whole number from 20 on"},
    [MAX_ROUNDING] = {"max_non_split_rounding_mb", "a whole number from 20 on"},
    [DIVISIONS] = {"roundup_power2_divisions", "one power of two"},
    [THRESHOLD] = {"garbage_collection_threshold", "a fraction between 0 and 1, such as 0.8"},
};

/* As in "0.8" or ".8", with up to six decimals. Otherwise 0. */
static double fraction_in(const char *value)
{
    const char *point = *value == '0' ? value + 1 : value;
    size_t digits = *point == '.' ? strspn(point + 1, "0123456789") : 0;
    return digits && digits <= 6 && !point[digits + 1] ? strtod_l(point, NULL, tt_c_locale()) : 0;
}

static bool set(tt_conf *conf, size_t key, const char *value)
{
    int64_t number = value[strspn(value, "0123456789")] || strlen(value) > 9 ? -1 : strtol(value, NULL, 10);
    switch (key) {
    case EXPANDABLE:
        conf->is_expandable = strcmp(value, "True") == 0;
        return conf->is_expandable || strcmp(value, "False") == 0;
    case DIVISIONS:
        if (number < 0 || !*value || number & (number - 1))
            return false;
        conf->divisions = number > 1 ? number : 0;
        return true;
    case THRESHOLD:
        conf->gc_threshold = fraction_in(value);
        return conf->gc_threshold > 0;
    case MAX_SPLIT:
        conf->max_split_mb = number >= 20 ? number : 0;
        return number >= 20;
    default:
        conf->max_rounding_mb = number >= 20 ? number : 0;
        return number >= 20;
    }
}

static tt_status parse_item(char *item, tt_conf *out, tt_error *err)
{
    const char *name = strsep(&item, ":"), *nearest = NULL;
    for (size_t key = 0; key < KEYS; key++) {
        if (strcmp(name, keys[key].name) == 0)
            return set(out, key, item ? item : "") ? TT_OK
                                                   : tt_fail(err, TT_BAD_ARGUMENT, "%s takes %s, not '%s'", name,
                                                             keys[key].takes, item ? item : "");
        nearest = tt_suggest(name, keys[key].name, nearest);
    }
    if (nearest)
        return tt_fail(err, TT_BAD_ARGUMENT, "there is no setting '%s'; did you mean %s?", name, nearest);
    return tt_fail(err, TT_BAD_ARGUMENT, "the model has no setting '%s', only %s, %s, %s, %s and %s", name,
                   keys[0].name, keys[1].name, keys[2].name, keys[3].name, keys[4].name);
}

tt_status tt_conf_parse(const char *text, tt_conf *out, tt_notes *notes, tt_error *err)
{
    *out = (tt_conf){0};
    const char *equals = strchr(text, '='); /* The whole line, pasted. */
    if (equals && equals - text > 5 && strncmp(equals - 5, "_CONF", 5) == 0)
        text = equals + 1;
    tt_status status = TT_OK;
    while (*text && status == TT_OK) {
        char item[256];
        size_t len = 0;
        for (bool in_list = false; *text && (in_list || *text != ','); text++) {
            in_list = *text == '[' || (in_list && *text != ']');
            if (*text != ' ' && len + 1 < sizeof item)
                item[len++] = *text;
        }
        text += *text == ',';
        item[len] = '\0';
        status = len && strcmp(item, "default") != 0 ? parse_item(item, out, err) : TT_OK;
        if (status != TT_OK && notes) {
            tt_note(notes, TT_NOTE_REMARK, "the run's own setting %s is not modelled", item);
            status = TT_OK;
        }
    }
    return status;
}

tt_conf_text tt_conf_words(const tt_conf *conf)
{
    tt_conf_text words = {"default"};
    char fraction[16];
    int digits = snprintf(fraction, sizeof fraction, "0.%06ld", (long)(conf->gc_threshold * 1e6 + 0.5));
    while (fraction[digits - 1] == '0')
        fraction[--digits] = '\0';
    const int64_t values[KEYS] = {conf->is_expandable, conf->max_split_mb, conf->max_rounding_mb, conf->divisions,
                                  conf->gc_threshold > 0};
    for (size_t key = 0, len = 0; key < KEYS; key++) {
        char number[24];
        snprintf(number, sizeof number, "%" PRId64, values[key]);
        if (values[key])
            len +=
                (size_t)snprintf(words.text + len, sizeof words.text - len, "%s%s:%s", len ? "," : "", keys[key].name,
                                 key == EXPANDABLE  ? "True"
                                 : key == THRESHOLD ? fraction
                                                    : number);
    }
    return words;
}
