#include "rewrite/scrub.h"

#include <strings.h>

#include "util/text.h"

static bool is_among(char c, const char *set)
{
    return c && strchr(set, c);
}

static bool is_slash(char c)
{
    return c == '/' || c == '\\';
}

static bool is_letter(char c)
{
    return tt_is_alphanumeric(c) || (unsigned char)c >= 0x80;
}

static const char path_ends[] = "\"'`()<>[]{};,|=\n\t";

bool tt_scrubber_add_host(tt_scrubber *s, tt_str host)
{
    const char *dot = host.len ? memchr(host.at, '.', host.len) : NULL;
    return !host.len || tt_str_equal(host, TT_STR("localhost")) || tt_str_equal(host, TT_STR("(host)")) ||
           (tt_intern(&s->hosts, host) != TT_NONE &&
            (!dot || dot == host.at || tt_intern(&s->hosts, tt_str_between(host.at, dot)) != TT_NONE));
}

bool tt_scrubber_add_user(tt_scrubber *s, tt_str user)
{
    enum { MOST_USERS = 256 }; /* Each is looked for in every word. */
    return user.len < 2 || s->users.items.len == MOST_USERS || tt_intern(&s->users, user) != TT_NONE;
}

bool tt_scrubber_find_users(tt_scrubber *s, tt_str text)
{
    static const char *const homes[] = {"/home/", "/Users/", "/users/", "\\Users\\", "/torchinductor_"};
    const char *end = text.at + text.len;
    for (size_t i = 0; i < TT_COUNT(homes); i++)
        for (const char *at = text.at; (at = memmem(at, (size_t)(end - at), homes[i], strlen(homes[i])));) {
            at += strlen(homes[i]);
            at += at < end && *at == '\\'; /* In JSON they are doubled. */
            const char *name = at;
            while (at < end && (is_letter(*at) || is_among(*at, "._-")))
                at++;
            if (!tt_scrubber_add_user(s, tt_str_between(name, at)))
                return false;
        }
    return true;
}

void tt_scrubber_free(tt_scrubber *s)
{
    tt_interner_free(&s->hosts);
    tt_interner_free(&s->users);
}

/* The length of the longest name that the text begins with, as a word; or 0. */
static size_t name_at(const tt_interner *names, tt_str text)
{
    size_t longest = 0;
    for (uint32_t i = 0; i < names->items.len; i++) {
        tt_str name = tt_intern_get(names, i);
        if (name.len > longest && name.len <= text.len && strncasecmp(text.at, name.at, name.len) == 0 &&
            (name.len == text.len || !is_letter(text.at[name.len])))
            longest = name.len;
    }
    return longest;
}

static void add_words(const tt_scrubber *s, tt_buf *out, tt_str text)
{
    for (size_t at = 0, len; at < text.len; at += len) {
        tt_str rest = {text.at + at, text.len - at};
        size_t host = name_at(&s->hosts, rest), user = name_at(&s->users, rest);
        len = TT_MAX(host, user);
        if (len) {
            tt_buf_str(out, host >= user ? TT_STR("(host)") : TT_STR("(user)"));
            continue;
        }
        while (len < rest.len && is_letter(rest.at[len]))
            len++;
        len = TT_MAX(len, 1);
        tt_buf_add(out, rest.at, len);
    }
}

tt_str tt_file_name(tt_str path)
{
    size_t at = path.len;
    while (at && !is_slash(path.at[at - 1]))
        at--;
    return (tt_str){path.at + at, path.len - at};
}

static size_t word_length(tt_str text)
{
    size_t len = 0;
    while (len < text.len && text.at[len] != ' ' && !is_among(text.at[len], path_ends))
        len++;
    return len;
}

static bool is_source(tt_str name)
{
    static const char *const extensions[] = {"py", "pyc", "pyx", "ipynb", "c",  "cc", "cpp",
                                             "h",  "hpp", "cu",  "cuh",   "so", "sh"};
    for (const char *dot = name.at; (dot = memchr(dot, '.', (size_t)(name.at + name.len - dot)));) {
        size_t len = 0;
        for (dot++; dot + len < name.at + name.len && is_letter(dot[len]);)
            len++;
        for (size_t i = 0; i < TT_COUNT(extensions); i++)
            if (tt_str_equal((tt_str){dot, len}, tt_cstr(extensions[i])))
                return true;
    }
    return false;
}

/* "/job:a/device:GPU:0" is a device, and "layer/MatMul" an op. */
static bool is_rooted(tt_str word)
{
    size_t part = 1;
    while (part < word.len && !is_slash(word.at[part]) && word.at[part] != ':')
        part++;
    if (word.len > 1 && is_slash(word.at[0]))
        return part == word.len || word.at[part] != ':' || memchr(word.at, '.', part);
    return tt_str_starts(word, TT_STR("~/")) || tt_str_starts(word, TT_STR("./")) ||
           tt_str_starts(word, TT_STR("../")) || memmem(word.at, word.len, ":/", 2) ||
           memmem(word.at, word.len, ":\\", 2);
}

/* A folder's name may have spaces or brackets, so a path from a root goes on to the last slash of its line or item. If
 * no file's name follows that, nothing shows where it ends. */
static size_t path_length(tt_str text, size_t word)
{
    size_t at = word;
    for (; at < text.len && !is_among(text.at[at], ";\n\""); at++)
        if (is_slash(text.at[at]))
            word = at + word_length((tt_str){text.at + at, text.len - at});
    tt_str name = tt_file_name((tt_str){text.at, word});
    return memchr(name.at, '.', name.len) ? word : at;
}

void tt_scrub(const tt_scrubber *s, tt_buf *out, tt_str text, bool may_have_paths)
{
    size_t done = 0;
    for (size_t at = 0, len; may_have_paths && at < text.len; at += len + 1) {
        tt_str rest = {text.at + at, text.len - at}, word = {rest.at, len = word_length(rest)};
        if (is_rooted(word))
            word.len = len = path_length(rest, len);
        else if (tt_file_name(word).len == len || !is_source(tt_file_name(word)))
            continue;
        tt_str name = tt_file_name(word);
        add_words(s, out, (tt_str){text.at + done, at - done});
        bool is_site = name.at - word.at >= 2 && is_slash(name.at[-2]); /* "https://example.org" */
        add_words(s, out, memchr(name.at, '.', name.len) && !is_site ? name : TT_STR("(path)"));
        done = at + len;
    }
    add_words(s, out, (tt_str){text.at + done, text.len - done});
}
