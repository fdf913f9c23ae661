/* An event's arguments as JSON, which is how sites keep them. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/json_text.h"
#include "read/perfetto/reader.h"
#include "util/number.h"

enum { DEEPEST = 256 };
/* DebugAnnotation. */
enum { KEY_ID = 1, BOOL = 2, UINT = 3, INT = 4, REAL = 5, TEXT = 6, POINTER = 7, NESTED = 8, JSON = 9, KEY = 10 };
enum { MEMBER = 11, ELEMENT = 12, TEXT_ID = 17 };

static void add_number(pf_reader *r, unsigned type, uint64_t bits)
{
    char text[TT_NUMBER_ROOM];
    double real;
    memcpy(&real, &bits, sizeof real);
    char *end = type == INT    ? tt_format_int(text, (int64_t)bits)
                : type == UINT ? tt_format_uint(text, bits)
                               : tt_format_real(text, real);
    if (type == REAL && !isfinite(real))
        tt_json_quote(&r->json, tt_str_between(text, end));
    else
        tt_buf_str(&r->json, tt_str_between(text, end));
}

void tt_pf_add_json(pf_reader *r, tt_str text)
{
    enum { PADDING = 32 };
    r->text.len = 0;
    tt_buf_str(&r->text, text);
    char *end = tt_buf_room(&r->text, PADDING);
    if (!end)
        return;
    tt_json json = {.end = memset(end, 0, PADDING)};
    if (tt_json_any_value(&json, r->text.at) == end)
        tt_json_compact(&r->json, tt_buf_view(&r->text));
    else if (pf_need(r, !json.failed_at || json.cause))
        tt_json_quote(&r->json, text);
}

static bool is_too_large(pf_reader *r, unsigned depth)
{
    if (depth > DEEPEST)
        tt_pf_fail(r, "an argument is nested over %d deep, the limit", DEEPEST);
    if (r->json.len > TT_MAX_STRING || r->arguments.len > TT_MAX_ATTRS)
        tt_pf_fail(r, "an event has over %d MiB of names and arguments, or over %d arguments", TT_MAX_STRING >> 20,
                   TT_MAX_ATTRS);
    return r->status != TT_OK;
}

static void add_key(pf_reader *r, tt_str key)
{
    tt_json_quote(&r->json, key);
    tt_buf_byte(&r->json, ':');
}

static tt_str next_key(pf_reader *r, tt_proto *keys, uint32_t tag)
{
    for (tt_proto_field field; pf_next(r, keys, &field);)
        if (field.tag == tag)
            return field.bytes;
    return TT_STR("");
}

/* The older form of a value, in which an object's keys and values are two lists. */
static void add_nested(pf_reader *r, tt_str value, unsigned depth)
{
    enum { TYPE = 1, KEYS = 2, VALUES = 3, ELEMENTS = 4, OLD_INT = 5, OLD_REAL = 6, OLD_BOOL = 7, OLD_TEXT = 8 };
    enum { OBJECT = 1, ARRAY = 2 };
    uint64_t type = tt_pf_field(r, value, PF_NUMBER(TYPE)).value;
    tt_proto in = tt_proto_of(value), keys = in;
    tt_proto_field field, scalar = {0};
    bool has_parts = type == OBJECT || type == ARRAY;
    tt_buf_str(&r->json, type == OBJECT ? TT_STR("{") : type == ARRAY ? TT_STR("[") : TT_STR(""));
    for (size_t count = 0; !is_too_large(r, depth) && pf_next(r, &in, &field);) {
        if (has_parts && field.tag == (type == OBJECT ? PF_BYTES(VALUES) : PF_BYTES(ELEMENTS))) {
            tt_buf_str(&r->json, count++ ? TT_STR(",") : TT_STR(""));
            if (type == OBJECT)
                add_key(r, next_key(r, &keys, PF_BYTES(KEYS)));
            add_nested(r, field.bytes, depth + 1);
        } else if (field.tag >> 3 >= OLD_INT) {
            scalar = field;
        }
    }
    if (has_parts)
        tt_buf_byte(&r->json, type == OBJECT ? '}' : ']');
    else if (scalar.tag == PF_NUMBER(OLD_INT) || scalar.tag == PF_WORD(OLD_REAL))
        add_number(r, scalar.tag == PF_WORD(OLD_REAL) ? REAL : INT, scalar.value);
    else if (scalar.tag == PF_BYTES(OLD_TEXT))
        tt_json_quote(&r->json, scalar.bytes);
    else
        tt_buf_str(&r->json, tt_cstr(scalar.tag != PF_NUMBER(OLD_BOOL) ? "null" : scalar.value ? "true" : "false"));
}

typedef struct {
    tt_str key;
    tt_proto_field value; /* For an object or an array, one of its parts. */
} annotation;

static tt_str known_text(pf_reader *r, unsigned table, uint64_t id)
{
    tt_str text = tt_pf_interned(r, table, id);
    return text.at ? text : TT_STR("(unknown)");
}

static annotation annotation_of(pf_reader *r, tt_str message)
{
    annotation it = {.key = TT_STR("")};
    tt_proto in = tt_proto_of(message);
    for (tt_proto_field field; pf_next(r, &in, &field);) {
        if (field.tag == PF_NUMBER(KEY_ID))
            it.key = known_text(r, PF_KEYS, field.value);
        else if (field.tag == PF_BYTES(KEY))
            it.key = field.bytes;
        else
            it.value = field;
    }
    return it;
}

static void add_value(pf_reader *r, tt_str message, const tt_proto_field *value, unsigned depth);

static void add_parts(pf_reader *r, tt_str message, uint32_t tag, unsigned depth)
{
    bool is_object = tag == PF_BYTES(MEMBER);
    tt_buf_byte(&r->json, is_object ? '{' : '[');
    tt_proto in = tt_proto_of(message);
    tt_proto_field field;
    for (size_t count = 0; !is_too_large(r, depth) && pf_next(r, &in, &field);) {
        if (field.tag != tag)
            continue;
        annotation part = annotation_of(r, field.bytes);
        tt_buf_str(&r->json, count++ ? TT_STR(",") : TT_STR(""));
        if (is_object)
            add_key(r, part.key);
        add_value(r, field.bytes, &part.value, depth + 1);
    }
    tt_buf_byte(&r->json, is_object ? '}' : ']');
}

static void add_value(pf_reader *r, tt_str message, const tt_proto_field *value, unsigned depth)
{
    switch (value->tag) {
    case PF_NUMBER(INT):
    case PF_NUMBER(UINT):
    case PF_WORD(REAL):
        add_number(r, value->tag >> 3, value->value);
        break;
    case PF_NUMBER(BOOL):
        tt_buf_str(&r->json, value->value ? TT_STR("true") : TT_STR("false"));
        break;
    case PF_NUMBER(POINTER):
        tt_buf_printf(&r->json, "\"0x%" PRIx64 "\"", value->value);
        break;
    case PF_BYTES(TEXT):
    case PF_NUMBER(TEXT_ID):
        tt_json_quote(&r->json, value->bytes.at ? value->bytes : known_text(r, PF_TEXTS, value->value));
        break;
    case PF_BYTES(JSON):
        tt_pf_add_json(r, value->bytes);
        break;
    case PF_BYTES(NESTED):
        add_nested(r, value->bytes, depth);
        break;
    case PF_BYTES(MEMBER):
    case PF_BYTES(ELEMENT):
        add_parts(r, message, value->tag, depth);
        break;
    case 0: /* An empty array has no field to show it. A scalar's shape is one. */
        tt_buf_str(&r->json, TT_STR("[]"));
        break;
    default:
        tt_buf_str(&r->json, TT_STR("null"));
    }
}

void tt_pf_add_argument(pf_reader *r, tt_str key, size_t start)
{
    if (pf_need(r, TT_PUSH(r->arguments, (pf_argument){.key = key, .start = start, .end = r->json.len})))
        is_too_large(r, 0);
}

/* Most integers become values or are dropped, so their JSON waits until they are attributes. */
void tt_pf_add_integer(pf_reader *r, tt_str key, int64_t value)
{
    if (pf_need(r, TT_PUSH(r->arguments, (pf_argument){.key = key, .integer = value, .is_integer = true})))
        is_too_large(r, 0);
}

void tt_pf_add_annotation(pf_reader *r, tt_str message)
{
    annotation it = annotation_of(r, message);
    size_t start = r->json.len;
    if (it.value.tag == PF_NUMBER(INT) || (it.value.tag == PF_NUMBER(UINT) && it.value.value <= INT64_MAX)) {
        tt_pf_add_integer(r, it.key, (int64_t)it.value.value);
        return;
    }
    add_value(r, message, &it.value, 1);
    tt_pf_add_argument(r, it.key, start);
}

pf_argument *tt_pf_argument(pf_reader *r, tt_str key)
{
    for (pf_argument *it = r->arguments.at; it < TT_END(r->arguments); it++)
        if (tt_str_equal(it->key, key))
            return it;
    return NULL;
}

void tt_pf_drop(pf_reader *r, const tt_str *keys, size_t count)
{
    for (pf_argument *it = r->arguments.at; it < TT_END(r->arguments); it++)
        for (size_t i = 0; i < count; i++)
            if (tt_str_equal(it->key, keys[i]))
                it->key.len = 0;
}

bool tt_pf_take_integer(pf_reader *r, tt_str key, int64_t *value)
{
    pf_argument *it = tt_pf_argument(r, key);
    if (!it || !it->is_integer)
        return false;
    *value = it->integer;
    it->key.len = 0;
    return true;
}

static uint32_t add_site(pf_reader *r, const pf_label *label, const char *prefix, int64_t device)
{
    tt_namer *namer = &r->builder.namer;
    char text[2 * TT_NUMBER_ROOM];
    for (const pf_argument *it = r->arguments.at; it < TT_END(r->arguments); it++) {
        if (!it->key.len)
            continue;
        tt_str json = it->is_integer ? tt_str_between(text, tt_format_int(text, it->integer)) : pf_json_of(r, it);
        pf_need(r, TT_PUSH(namer->attrs, (tt_attr){pf_string(r, it->key), pf_string(r, json)}));
    }
    tt_site site = {.name = pf_string(r, label->name), .category = pf_string(r, label->category)};
    if (prefix) {
        snprintf(text, sizeof text, device == PF_NO_ID ? "%s" : "%s:%" PRId64, prefix, device);
        site.device = pf_string(r, tt_cstr(text));
    }
    return tt_namer_site(namer, site);
}

uint32_t tt_pf_site(pf_reader *r, const pf_label *label, const char *prefix, int64_t device)
{
    tt_namer *namer = &r->builder.namer;
    if (r->status != TT_OK)
        return 0;
    tt_key_begin(namer, 's');
    tt_key_add(namer, label->name);
    tt_key_add(namer, label->category);
    tt_key_add(namer, tt_cstr(prefix ? prefix : ""));
    tt_buf_add(&namer->key, &device, sizeof device);
    for (const pf_argument *it = r->arguments.at; it < TT_END(r->arguments); it++) {
        if (!it->key.len)
            continue;
        tt_key_add(namer, it->key);
        tt_key_add(namer, pf_json_of(r, it));
        tt_buf_add(&namer->key, &it->integer, sizeof it->integer);
        if (namer->key.len > TT_MAX_STRING) {
            namer->past_limit = true;
            return 0;
        }
    }
    uint64_t site;
    return (uint32_t)(tt_namer_recall(namer, &site) ? site
                                                    : tt_namer_remember(namer, add_site(r, label, prefix, device)));
}
