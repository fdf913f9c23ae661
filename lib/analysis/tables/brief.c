#include "analysis/tables/brief.h"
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
