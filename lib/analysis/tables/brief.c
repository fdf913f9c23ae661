#include "analysis/tables/brief.h"
#include "util/arrays.h"
#include "util/distinct.h"
#include "util/text.h"

static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

/* "void at::native::elementwise_kernel<4, at::native::FillFunctor<float>>(int)" is "elementwise_kernel<FillFunctor>".
 */
static void add_function(tt_buf *out, const char *at)
{
    static const char anonymous[] = "(anonymous namespace)";
    size_t len;
    for (;; at += len + 2) {
        len = strncmp(at, anonymous, sizeof anonymous - 1) == 0 ? sizeof anonymous - 1 : strspn(at, letters);
        if (strncmp(at + len, "::", 2) != 0)
            break;
    }
    tt_str function = {at, len};
    tt_buf_str(out, function);
    /* These only run something else, which one of their arguments names. */
    if (!tt_str_has(function, "elementwise") && !tt_str_has(function, "reduce_kernel") &&
        !tt_str_starts(function, TT_STR("Kernel")) && !tt_str_has(function, "device_kernel"))
        return;
    for (at += len; *at; at += len ? len : 1) {
        tt_str word = {at, len = strspn(at, letters)};
        if ((tt_str_has(word, "Functor") || tt_str_has(word, "kernel") || tt_str_has(word, "Ops") ||
             tt_str_has(word, "gemm")) &&
            !tt_str_has(word, "gpu_kernel")) {
            tt_buf_printf(out, "<%.*s>", (int)word.len, word.at);
            return;
        }
    }
}

/* A symbol that the profiler could not demangle has each part of its name after its length. */
static bool add_symbol(tt_buf *out, tt_str name)
{
    tt_str part = {0};
    const char *at = name.at + strlen("_Z") + (name.at[2] == 'N');
    for (char *text; *at >= '1' && *at <= '9'; at = part.at + part.len) {
        size_t len = strtoul(at, &text, 10);
        if (len > strlen(text))
            return false;
        part = (tt_str){text, len};
        const char *inner =
            tt_str_equal(part, TT_STR("kentry")) ? strstr(text, "NS_") : NULL; /* It too runs another. */
        if (inner)
            part = (tt_str){inner + strlen("NS_"), 0};
    }
    tt_buf_str(out, part);
    return part.len;
}

void tt_add_brief_name(tt_buf *out, tt_str name)
{
    size_t before = out->len;
    const char *tile =
        tt_str_starts(name, TT_STR("Cijk_")) ? strstr(name.at, "_MT") : NULL; /* ROCm's matrix products. */
    if (tile)
        tt_buf_printf(out, "Cijk%.*s", (int)(1 + strcspn(tile + 1, "_")), tile);
    else if (tt_str_starts(name, TT_STR("void ")))
        add_function(out, name.at + strlen("void "));
    else if (tt_str_starts(name, TT_STR("_Z")))
        add_symbol(out, name);
    if (out->len == before)
        tt_buf_str(out, name);
}

typedef struct {
    tt_str whole;
    uint32_t id, brief;
} shortened;

typedef struct {
    TT_VEC(shortened) all;
    TT_VEC(tt_str) alike;
    tt_interner briefs;
    tt_buf text;
} sorting;

static int by_brief(const void *a, const void *b)
{
    const shortened *x = a, *y = b;
    return x->brief != y->brief ? TT_ORDER(x->brief, y->brief) : tt_str_compare(x->whole, y->whole);
}

static bool shorten_all(sorting *s, const tt_brief_names *names)
{
    for (uint32_t id = 0; id < names->wholes.items.len; id++) {
        shortened kernel = {tt_intern_get(&names->wholes, id), id, 0};
        s->text.len = 0;
        tt_add_brief_name(&s->text, kernel.whole);
        kernel.brief = tt_intern(&s->briefs, tt_buf_view(&s->text));
        if (s->text.failed || kernel.brief == TT_NONE || !TT_PUSH(s->all, kernel))
            return false;
    }
    TT_SORT(s->all, by_brief);
    return true;
}

static bool tell_apart(sorting *s, tt_brief_names *names)
{
    for (size_t first = 0; first < s->all.len; first += s->alike.len) {
        const shortened *group = s->all.at + first;
        s->alike.len = 0;
        for (const shortened *it = group; it < TT_END(s->all) && it->brief == group->brief; it++)
            if (!TT_PUSH(s->alike, it->whole))
                return false;
        for (size_t i = 0; s->alike.len > 1 && i < s->alike.len; i++) {
            s->text.len = 0;
            tt_buf_printf(&s->text, "%s[", tt_intern_get(&s->briefs, group->brief).at);
            tt_add_distinct_words(&s->text, s->alike.at, s->alike.len, i);
            tt_buf_byte(&s->text, ']');
            uint32_t text = s->text.failed ? TT_NONE : tt_intern(&names->texts, tt_buf_view(&s->text));
            if (text == TT_NONE)
                return false;
            names->shown.at[group[i].id] = text + 1;
        }
    }
    return true;
}

void tt_brief_names_add(tt_brief_names *names, tt_str name)
{
    names->failed |= tt_intern(&names->wholes, name) == TT_NONE;
}

void tt_add_distinct_name(tt_buf *out, tt_brief_names *names, tt_str name)
{
    if (!names->is_settled) {
        sorting s = {0};
        names->is_settled = true;
        names->failed |=
            !TT_EXTEND(names->shown, names->wholes.items.len) || !shorten_all(&s, names) || !tell_apart(&s, names);
        tt_interner_free(&s.briefs);
        TT_FREE_EACH(s.all.at, s.alike.at, s.text.at);
    }
    out->failed |= names->failed;
    uint32_t id = tt_intern_find(&names->wholes, name);
    if (id < names->shown.len && names->shown.at[id])
        tt_buf_str(out, tt_intern_get(&names->texts, names->shown.at[id] - 1));
    else
        tt_add_brief_name(out, name);
}

void tt_brief_names_free(tt_brief_names *names)
{
    tt_interner_free(&names->wholes);
    tt_interner_free(&names->texts);
    free(names->shown.at);
}
