#include "read/chrome/scan.h"

#include "format/event.h"

enum { MOST_LEADS = 1 << 14, START = 0 };

/* Arguments that change with every event become values, so that the rest can be shared in a site. Those that only
 * number the events, follow from times and nesting, or point into a device's firmware are dropped. */
#define KEEP TT_ARG_ATTRIBUTE
#define DROP TT_ARG_DROPPED
static const struct {
    const char *key;
    uint8_t field;
    int8_t role[TT_ARG_OWNERS];
} known_keys[] = {
    {"ph", TT_F_PH, {KEEP, KEEP, KEEP}},
    {"cat", TT_F_CAT, {KEEP, KEEP, KEEP}},
    {"name", TT_F_NAME, {KEEP, KEEP, KEEP}},
    {"pid", TT_F_PID, {KEEP, KEEP, KEEP}},
    {"tid", TT_F_TID, {KEEP, KEEP, KEEP}},
    {"ts", TT_F_TS, {KEEP, KEEP, KEEP}},
    {"dur", TT_F_DUR, {KEEP, KEEP, KEEP}},
    {"id", TT_F_ID, {KEEP, KEEP, KEEP}},
    {"id2", TT_F_ID, {KEEP, KEEP, KEEP}},
    {"args", TT_F_ARGS, {KEEP, KEEP, KEEP}},
    {"External id", TT_F_OTHER, {TT_V_EXTERNAL_ID, KEEP, KEEP}},
    {"external id", TT_F_OTHER, {TT_V_EXTERNAL_ID, KEEP, KEEP}},
    {"correlation", TT_F_OTHER, {TT_V_CORRELATION, KEEP, KEEP}},
    {"Sequence number", TT_F_OTHER, {TT_V_SEQUENCE, KEEP, KEEP}},
    {"Addr", TT_F_OTHER, {KEEP, TT_V_ADDRESS, KEEP}},
    {"Bytes", TT_F_OTHER, {KEEP, TT_V_SIZE, KEEP}},
    {"Total Allocated", TT_F_OTHER, {KEEP, TT_V_ALLOCATED, KEEP}},
    {"Total Reserved", TT_F_OTHER, {KEEP, TT_V_RESERVED, KEEP}},
    {"Ev Idx", TT_F_OTHER, {DROP, DROP, DROP}},
    {"finished", TT_F_OTHER, {DROP, DROP, DROP}},
    {"Record function id", TT_F_OTHER, {DROP, KEEP, KEEP}},
    {"Profiler Event Index", TT_F_OTHER, {DROP, DROP, KEEP}},
    {"Trace name", TT_F_OTHER, {DROP, KEEP, KEEP}},
    {"Trace iteration", TT_F_OTHER, {DROP, KEEP, KEEP}},
    {"external ts", TT_F_OTHER, {DROP, KEEP, KEEP}},
    {"memory bandwidth (GB/s)", TT_F_OTHER, {DROP, KEEP, KEEP}},
    {"Python id", TT_F_OTHER, {DROP, KEEP, KEEP}},
    {"Python parent id", TT_F_OTHER, {DROP, KEEP, KEEP}},
    {"k_work_ptr", TT_F_OTHER, {DROP, KEEP, KEEP}},
    {"packet_ptr", TT_F_OTHER, {DROP, KEEP, KEEP}},
};

/* TT_NONE when memory runs out. */
static uint32_t learn(tt_chrome_scanner *s, tt_str text, tt_str key)
{
    uint32_t id = TT_RESERVE(s->leads, s->leads.len + 1) ? tt_intern(&s->texts, text) : TT_NONE;
    if (id != s->leads.len)
        return id;
    tt_lead *lead = &s->leads.at[s->leads.len++];
    *lead = (tt_lead){.len = (uint32_t)text.len,
                      .key_at = (uint32_t)(key.at - text.at),
                      .key_len = (uint32_t)key.len,
                      .field = TT_F_OTHER,
                      .role = {KEEP, KEEP, KEEP}};
    memcpy(lead->words, text.at, TT_MIN(text.len, sizeof lead->words));
    memset(lead->masks, 0xff, TT_MIN(text.len, sizeof lead->masks));
    lead->words[0] |= id == START; /* Outside its mask, so that it matches nothing. */
    for (size_t i = 0; i < TT_COUNT(known_keys); i++)
        if (tt_str_equal(key, tt_cstr(known_keys[i].key))) {
            lead->field = known_keys[i].field;
            memcpy(lead->role, known_keys[i].role, sizeof lead->role);
        }
    return id;
}

/* An object's first lead begins with its brace, and any other does not. */
static inline bool lead_is(const tt_chrome_scanner *s, const tt_json *json, uint32_t id, const char *at)
{
    const tt_lead *lead = &s->leads.at[id];
    uint64_t __attribute__((vector_size(16))) text, mask, words, either = {0};
    for (size_t i = 0; i < TT_LEAD_WORDS; i += 2) {
        memcpy(&text, at + 8 * i, sizeof text);
        memcpy(&mask, lead->masks + i, sizeof mask);
        memcpy(&words, lead->words + i, sizeof words);
        either |= (text & mask) ^ words;
    }
    uint64_t differences = either[0] | either[1];
    return !differences && (TT_LIKELY(lead->len <= sizeof lead->words) ||
                            tt_str_starts(tt_str_between(at, json->end), tt_intern_get(&s->texts, id)));
}

static inline __attribute__((always_inline)) uint32_t guess_lead(const tt_chrome_scanner *s, const tt_json *json,
                                                                 uint32_t last, const char *at)
{
    const uint32_t *next = s->leads.at[last].next;
    return lead_is(s, json, next[0], at) ? next[0] : lead_is(s, json, next[1], at) ? next[1] : START;
}

/* Reads the lead that starts at `from`, whose key is at `at`. */
static uint32_t read_lead(tt_chrome_scanner *s, tt_json *json, uint32_t last, const char *from, const char *at)
{
    tt_str key;
    const char *value = tt_json_key(json, at, &key);
    uint32_t id = value ? learn(s, tt_str_between(from, value), key) : TT_NONE;
    if (id == TT_NONE) {
        if (value)
            tt_json_fail(json, value, NULL);
        return START;
    }
    uint32_t *next = s->leads.at[last].next;
    next[1] = next[0];
    return next[0] = id;
}

/* `*last` is the lead before the object, and then the last one in it. */
static inline __attribute__((always_inline)) const char *scan_object(tt_chrome_scanner *s, tt_json *json,
                                                                     const char *at, uint32_t *last, bool of_args);

static const char *scan_args(tt_chrome_scanner *s, tt_json *json, const char *at, uint32_t *last)
{
    return scan_object(s, json, at, last, true);
}

static inline const char *scan_object(tt_chrome_scanner *s, tt_json *json, const char *at, uint32_t *last, bool of_args)
{
    uint32_t id = guess_lead(s, json, *last, at);
    if (id == START) {
        const char *key = tt_json_space(at + 1);
        if (*key == '}')
            return key + 1;
        id = read_lead(s, json, *last, at, key);
    }
    while (id != START) {
        const tt_lead *lead = &s->leads.at[id];
        const char *from = at, *value = tt_json_space(at + lead->len);
        unsigned field = lead->field; /* Scanning the arguments may move the leads. */
        *last = id;
        bool is_args = !of_args && field == TT_F_ARGS && *value == '{';
        if (!(at = is_args ? scan_args(s, json, value, last) : tt_json_plain_value(json, value)))
            return NULL;
        id = *at == '{' ? START : guess_lead(s, json, *last, at);
        if (id == START && *value == '"' && !(at = tt_json_past_bare_quotes(json, at)))
            return NULL;
        if (!of_args) {
            s->fields[field] = tt_str_between(value, at);
        } else if (!TT_PUSH(s->args, (tt_chrome_arg){{{from + lead->key_at, lead->key_len}, tt_str_between(value, at)},
                                                     {lead->role[0], lead->role[1], lead->role[2]}})) {
            return tt_json_fail(json, value, NULL);
        }
        if (id != START)
            continue;
        bool closed;
        const char *key = tt_json_after_member(json, at, &closed);
        if (!key || closed)
            return key;
        id = read_lead(s, json, *last, at, key);
    }
    return NULL;
}

const char *tt_chrome_scan(tt_chrome_scanner *s, tt_json *json, const char *at)
{
    if (TT_UNLIKELY(s->leads.len > MOST_LEADS || s->texts.bytes.len > 64 * MOST_LEADS)) {
        tt_interner_free(&s->texts);
        s->leads.len = 0;
    }
    if (TT_UNLIKELY(!s->leads.len) && learn(s, (tt_str){at, 0}, (tt_str){at, 0}) != START)
        return tt_json_fail(json, at, NULL);
    for (size_t i = 0; i < TT_F_OTHER; i++)
        s->fields[i] = (tt_str){at, 0};
    s->args.len = 0;
    uint32_t last = START;
    return scan_object(s, json, at, &last, false);
}

void tt_chrome_scanner_free(tt_chrome_scanner *s)
{
    tt_interner_free(&s->texts);
    free(s->args.at);
    free(s->leads.at);
}
