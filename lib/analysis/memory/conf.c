#include "analysis/memory/conf.h"

#include <inttypes.h>
#include <stdio.h>
#include <tracetool/suggest.h>

#include "base/c_locale.h"
#include "core/attribute.h"

enum { EXPANDABLE, LARGE_SEGMENT, MAX_SPLIT, MAX_ROUNDING, DIVISIONS, THRESHOLD, KEYS };

static const struct {
    const char *name, *takes;
} keys[KEYS] = {
    [EXPANDABLE] = {"expandable_segments", "True or False"},
    [LARGE_SEGMENT] = {"large_segment_size_mb", "a whole number above 10"},
    [MAX_SPLIT] = {"max_split_size_mb", "a whole number from 20 on, or from large_segment_size_mb on"},
    [MAX_ROUNDING] = {"max_non_split_rounding_mb", "a whole number from 20 on, or from large_segment_size_mb on"},
    [DIVISIONS] = {"roundup_power2_divisions", "a power of two, or a list of them by size such as [256:2,512:4,>:8]"},
    [THRESHOLD] = {"garbage_collection_threshold", "a fraction between 0 and 1, such as 0.8"},
};

/* As in "0.8" or ".8", with up to six decimals. Otherwise 0. */
static double fraction_in(const char *value)
{
    const char *point = *value == '0' ? value + 1 : value;
    size_t digits = *point == '.' ? strspn(point + 1, "0123456789") : 0;
    return digits && digits <= 6 && !point[digits + 1] ? strtod_l(point, NULL, tt_c_locale()) : 0;
}

/* Moves past up to nine digits. -1 if there are none, or more. */
static int64_t take_number(const char **text)
{
    size_t digits = strspn(*text, "0123456789");
    int64_t number = digits && digits <= 9 ? strtol(*text, NULL, 10) : -1;
    *text += digits;
    return number;
}

static bool fill_divisions(tt_conf *conf, int from, int to, int64_t number)
{
    if (number < 0 || number & (number - 1))
        return false;
    for (int index = from; index < to; index++)
        conf->divisions[index] = number > 1 ? (int32_t)number : 0;
    return true;
}

/* As in "256:2,512:4,>:8", and then `end`. An entry is for sizes from so many MiB to twice that, and the first is for
 * all smaller ones too. */
static bool set_listed_divisions(tt_conf *conf, const char *list, const char *end)
{
    int index = 0;
    for (bool is_first = true;; is_first = false) {
        int from = index + 1, to = TT_SIZE_CLASSES;
        if (*list == '>') {
            list++;
        } else {
            int64_t megabytes = take_number(&list);
            if (megabytes <= 0 || megabytes & (megabytes - 1))
                return false;
            index = TT_MIN(__builtin_ctzll((uint64_t)megabytes), TT_SIZE_CLASSES - 1);
            from = is_first ? 0 : index;
            to = index + 1;
        }
        if (*list++ != ':' || !fill_divisions(conf, from, to, take_number(&list)))
            return false;
        if (*list != ',')
            return strcmp(list, end) == 0;
        list++;
    }
}

static bool set(tt_conf *conf, size_t key, const char *value)
{
    const char *rest = value;
    int64_t number = take_number(&rest);
    if (*rest)
        number = -1;
    switch (key) {
    case EXPANDABLE:
        conf->is_expandable = strcmp(value, "True") == 0;
        return conf->is_expandable || strcmp(value, "False") == 0;
    case LARGE_SEGMENT:
        conf->large_segment_mb = number > 10 && number != 20 ? number : 0;
        return number > 10;
    case DIVISIONS:
        return *value == '[' ? set_listed_divisions(conf, value + 1, "]")
                             : fill_divisions(conf, 0, TT_SIZE_CLASSES, number);
    case THRESHOLD:
        conf->gc_threshold = fraction_in(value);
        return conf->gc_threshold > 0;
    default: {
        bool is_valid = number >= tt_large_segment(conf) / TT_MIB;
        *(key == MAX_SPLIT ? &conf->max_split_mb : &conf->max_rounding_mb) = is_valid ? number : 0;
        return is_valid;
    }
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
    return tt_fail(err, TT_BAD_ARGUMENT, "the model has no setting '%s', only %s, %s, %s, %s, %s and %s", name,
                   keys[0].name, keys[1].name, keys[2].name, keys[3].name, keys[4].name, keys[5].name);
}

enum { ITEM_SIZE = 256 };

/* Copies the next setting without its spaces, and moves past it. False at the end. */
static bool take_item(const char **text, char item[ITEM_SIZE])
{
    const char *at = *text + strspn(*text, ", ");
    size_t len = 0;
    for (bool in_list = false; *at && (in_list || *at != ','); at++) {
        in_list = *at == '[' || (in_list && *at != ']');
        if (*at != ' ' && len + 1 < ITEM_SIZE)
            item[len++] = *at;
    }
    item[len] = '\0';
    *text = at;
    return len;
}

/* Without `err`, a setting that is not modelled is passed over. */
static tt_status parse(const char *text, tt_conf *out, tt_notes *notes, tt_error *err)
{
    *out = (tt_conf){0};
    char item[ITEM_SIZE];
    tt_error ignored;
    /* The size of a large segment bounds two other settings, wherever it stands. */
    const char *large = strstr(text, keys[LARGE_SEGMENT].name);
    if (large && take_item(&large, item))
        (void)!parse_item(item, out, &ignored);
    while (take_item(&text, item)) {
        /* A run's memory fraction is no setting to try: it limits them all. */
        if (strcmp(item, "default") == 0 || (!err && tt_str_starts(tt_cstr(item), TT_STR("per_process_memory_"))))
            continue;
        tt_status status = parse_item(item, out, err ? err : &ignored);
        if (status != TT_OK && err)
            return status;
        if (status != TT_OK && notes)
            tt_note(notes, TT_NOTE_REMARK, "the run's own setting %s is not modelled", item);
    }
    return TT_OK;
}

tt_status tt_conf_parse(const char *text, tt_conf *out, tt_error *err)
{
    const char *equals = strchr(text, '='); /* The whole line, pasted. */
    if (equals && equals - text > 5 && strncmp(equals - 5, "_CONF", 5) == 0)
        text = equals + 1;
    return parse(text, out, NULL, err);
}

tt_conf tt_conf_of_source(const tt_source *source, tt_notes *notes)
{
    /* The allocator's own word comes first, since a program can also set them in code. */
    static const char *const facts[] = {"allocator_settings", "env.PYTORCH_CUDA_ALLOC_CONF", "env.PYTORCH_ALLOC_CONF"};
    tt_str text = TT_STR("");
    for (size_t i = 0; i < TT_COUNT(facts) && !text.len; i++)
        text = tt_source_meta(source, tt_cstr(facts[i]));
    tt_conf conf;
    (void)!parse(text.at, &conf, notes, NULL);
    tt_str divisions = tt_source_meta(source, TT_STR("allocator_divisions"));
    if (divisions.len)
        set_listed_divisions(&conf, divisions.at, "");
    return conf;
}

bool tt_conf_of_mark(const tt_names *names, uint32_t site, tt_conf *out)
{
    if (!tt_str_equal(tt_site_name(names, site), TT_STR("allocator_settings")))
        return false;
    tt_str json = tt_attribute_json(names, site, TT_STR("allocator_settings"));
    if (json.len < 2)
        return false;
    tt_conf_text unquoted;
    snprintf(unquoted.text, sizeof unquoted.text, "%.*s", (int)TT_MIN(json.len - 2, sizeof unquoted), json.at + 1);
    return parse(unquoted.text, out, NULL, NULL) == TT_OK;
}

/* Empty for none. */
static void format_divisions(const int32_t *divisions, char *out, size_t size)
{
    int first = 0, last = TT_SIZE_CLASSES - 1;
    while (first < last && divisions[first + 1] == divisions[0])
        first++;
    if (first == last) {
        if (divisions[0])
            snprintf(out, size, "%" PRId32, divisions[0]);
        return;
    }
    while (divisions[last] == divisions[TT_SIZE_CLASSES - 1])
        last--;
    size_t len = 0;
    for (int index = first; index <= last; index++)
        len += (size_t)snprintf(out + len, size - len, "%c%d:%" PRId32, len ? ',' : '[', 1 << index,
                                TT_MAX(divisions[index], 1));
    snprintf(out + len, size - len, ",>:%" PRId32 "]", TT_MAX(divisions[last + 1], 1));
}

/* Empty for the default. */
static void format_value(const tt_conf *conf, size_t key, char *out, size_t size)
{
    const int64_t numbers[KEYS] = {[LARGE_SEGMENT] = conf->large_segment_mb,
                                   [MAX_SPLIT] = conf->max_split_mb,
                                   [MAX_ROUNDING] = conf->max_rounding_mb};
    *out = '\0';
    if (numbers[key]) {
        snprintf(out, size, "%" PRId64, numbers[key]);
    } else if (key == EXPANDABLE && conf->is_expandable) {
        snprintf(out, size, "True");
    } else if (key == DIVISIONS) {
        format_divisions(conf->divisions, out, size);
    } else if (key == THRESHOLD && conf->gc_threshold > 0) {
        int digits = snprintf(out, size, "0.%06ld", (long)(conf->gc_threshold * 1e6 + 0.5));
        while (out[digits - 1] == '0')
            out[--digits] = '\0';
    }
}

tt_conf_text tt_conf_words(const tt_conf *conf)
{
    tt_conf_text words = {"default"};
    for (size_t key = 0, len = 0; key < KEYS; key++) {
        char value[ITEM_SIZE];
        format_value(conf, key, value, sizeof value);
        if (*value)
            len += (size_t)snprintf(words.text + len, sizeof words.text - len, "%s%s:%s", len ? "," : "",
                                    keys[key].name, value);
    }
    return words;
}
