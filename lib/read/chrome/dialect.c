#include "read/chrome/dialect.h"
#include "util/arrays.h"

#include <strings.h>

const tt_chrome_dialect *tt_dialect_of(tt_str head)
{
    static const tt_chrome_dialect *const all[] = {&tt_autograd_dialect, &tt_rocprof_dialect, &tt_onnxruntime_dialect,
                                                   &tt_tf_timeline_dialect, &tt_jax_dialect};
    if (tt_str_has(head, "\"schemaVersion\"") || tt_str_has(head, "\"cpu_op\""))
        return NULL;
    for (size_t i = 0; i < TT_COUNT(all); i++)
        if (all[i]->recognises(head))
            return all[i];
    return NULL;
}

static size_t find_arg(const tt_chrome_parser *parser, const char *key)
{
    size_t i = 0;
    for (tt_str wanted = tt_cstr(key); i < parser->scanner.args.len; i++)
        if (tt_str_equal(parser->scanner.args.at[i].member.key, wanted))
            break;
    return i;
}

tt_str tt_dialect_arg(const tt_chrome_parser *parser, const char *key)
{
    size_t i = find_arg(parser, key);
    return i < parser->scanner.args.len ? parser->scanner.args.at[i].member.value : TT_STR("");
}

tt_str tt_dialect_take_arg(tt_chrome_parser *parser, const char *key)
{
    size_t i = find_arg(parser, key);
    if (i == parser->scanner.args.len)
        return TT_STR("");
    tt_str value = parser->scanner.args.at[i].member.value;
    parser->scanner.args.at[i] = parser->scanner.args.at[--parser->scanner.args.len];
    return value;
}

uint32_t tt_dialect_text(tt_chrome_parser *parser, tt_str escaped)
{
    tt_namer *namer = &parser->namer;
    namer->text.len = 0;
    tt_json_unescape(&namer->text, escaped);
    return tt_namer_string(namer, tt_buf_view(&namer->text));
}

static int by_key(const void *a, const void *b)
{
    return tt_str_compare(((const tt_chrome_arg *)a)->member.key, ((const tt_chrome_arg *)b)->member.key);
}

bool tt_dialect_recall(tt_chrome_parser *parser, tt_event *event)
{
    tt_namer *namer = &parser->namer;
    tt_chrome_scanner *s = &parser->scanner;
    if (s->args.len > 1) /* These writers keep arguments in hash tables. */
        TT_SORT(s->args, by_key);
    tt_key_begin(namer, 'd');
    tt_buf_byte(&namer->key, event->kind);
    tt_key_add(namer, s->fields[TT_F_CAT]);
    tt_key_add(namer, s->fields[TT_F_NAME]);
    tt_key_add(namer, s->fields[TT_F_PID]);
    for (const tt_chrome_arg *arg = s->args.at; arg < TT_END(s->args); arg++) {
        tt_key_add(namer, arg->member.key);
        tt_key_add(namer, arg->member.value);
    }
    uint64_t site = 0;
    bool known = tt_namer_recall(namer, &site);
    event->site = (uint32_t)site;
    return known;
}

uint32_t tt_dialect_site(tt_chrome_parser *parser, tt_site site, const char *category)
{
    tt_namer *namer = &parser->namer;
    for (size_t i = 0; i < parser->scanner.args.len; i++)
        tt_namer_attr(namer, parser->scanner.args.at[i].member);
    site.category = tt_dialect_text(parser, category ? tt_cstr(category) : tt_dialect_field(parser, TT_F_CAT));
    return (uint32_t)tt_namer_remember(namer, tt_namer_site(namer, site));
}

tt_event tt_dialect_launch(tt_chrome_parser *parser, const tt_event *op, int64_t correlation)
{
    tt_namer *namer = &parser->namer;
    tt_event call = {.time = op->time,
                     .step = op->step,
                     .site = tt_namer_site(namer, (tt_site){.name = tt_namer_string(namer, TT_STR("(launch)"))}),
                     .track = op->track,
                     .kind = TT_EV_CALL,
                     .has = (uint8_t)(TT_HAS_LENGTH | (op->has & TT_HAS_STEP))};
    tt_set_value(&call, TT_V_CORRELATION, correlation);
    return call;
}

uint8_t tt_work_named(tt_str name)
{
    size_t len = strlen("memcpy");
    return name.len < len                             ? TT_EV_KERNEL
           : strncasecmp(name.at, "memcpy", len) == 0 ? TT_EV_COPY
           : strncasecmp(name.at, "memset", len) == 0 ? TT_EV_FILL
                                                      : TT_EV_KERNEL;
}
