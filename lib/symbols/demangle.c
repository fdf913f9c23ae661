#include "symbols/demangle.h"

#include <ctype.h>
#include <dlfcn.h>
#include <pthread.h>

static char *(*cxa_demangle)(const char *symbol, char *buffer, size_t *size, int *status);

static void load(void)
{
    void *runtime = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL);
    if (!runtime)
        runtime = dlopen("libc++abi.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (runtime)
        *(void **)&cxa_demangle = dlsym(runtime, "__cxa_demangle");
}

static bool begins(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The length of a piece at `at` whose brackets and spaces are not what they seem, or 0. */
static size_t literal_at(const char *name, const char *at)
{
    static const char *const literals[] = {
        "(anonymous namespace)",
        "operator()",
        "operator<=>",
        "operator<<",
        "operator>>",
        "operator->",
        "operator<",
        "operator>",
        "operator ",
    };
    if (begins(at, "->"))
        return 2;
    for (size_t i = 0; i < TT_COUNT(literals) && (at == name || !(isalnum((unsigned char)at[-1]) || at[-1] == '_'));
         i++)
        if (begins(at, literals[i]))
            return strlen(literals[i]);
    return 0;
}

/* False if its brackets do not pair. */
static bool shorten(tt_buf *out, const char *name)
{
    size_t start = out->len, depth = 0;
    bool in_qualifiers = false; /* After the parameters: "const", "[clone .cold]". */
    for (const char *at = name; *at;) {
        size_t len = literal_at(name, at);
        if (len) {
            tt_buf_add(out, at, depth || in_qualifiers ? 0 : len);
            at += len;
            continue;
        }
        char c = *at++;
        if (c == '<' || c == '(' || c == '[') {
            if (!depth++ && c != '(' && !in_qualifiers && (c == '<' || *at == ']'))
                tt_buf_add(out, c == '<' ? "<>" : "[]", 2);
        } else if (c == '>' || c == ')' || c == ']') {
            if (!depth--)
                return false;
            in_qualifiers |= !depth && c == ')' && (begins(at, " const") || begins(at, " &") || begins(at, " ["));
        } else if (depth || (in_qualifiers && c != ':')) {
            continue;
        } else if (c == ' ') {
            if (*at != '<' && *at != '[')
                out->len = start; /* What came before was the result's type. */
        } else {
            in_qualifiers = false;
            tt_buf_byte(out, (unsigned char)c);
        }
    }
    return !depth && out->len > start;
}

void tt_demangle(tt_buf *out, const char *symbol)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    char *bare = strndup(symbol, strcspn(symbol, "@")), *full = NULL; /* Less its version. */
    if (!bare) {
        out->failed = true;
        return;
    }
    int status;
    if (begins(bare, "_Z") && pthread_once(&once, load) == 0 && cxa_demangle)
        full = cxa_demangle(bare, NULL, NULL, &status);
    size_t start = out->len;
    if (!full || !shorten(out, full)) {
        out->len = start;
        tt_buf_str(out, tt_cstr(full ? full : bare));
    }
    free(full);
    free(bare);
}
