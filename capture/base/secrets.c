#include "base/secrets.h"

#include <unistd.h>

#define MASK TT_STR("***")
#define DIGITS "0123456789"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define NAME_CHARACTERS UPPER LOWER DIGITS "_-."
#define SPACE " \t\r\n"
#define QUOTES "\"'`"

enum { LONGEST_NAME = 200, SHORTEST_SECRET = 8, SHORTEST_RANDOM = 16, SHORTEST_ISSUED = 20 };

/* What a name says of its value. That of a suspect name is a secret if it looks random. */
typedef enum { HARMLESS, SUSPECT, SECRET } verdict;

/* How far a value without quotes goes. */
typedef enum { IN_ARGUMENT, IN_SCRIPT, IN_SOURCE } text_kind;

static bool is_in(char c, const char *set)
{
    return c && strchr(set, c);
}

static bool has_any(tt_str text, const char *set)
{
    for (size_t i = 0; i < text.len; i++)
        if (is_in(text.at[i], set))
            return true;
    return false;
}

/* `list` has a space around each word. */
static bool is_listed(tt_str word, const char *list)
{
    for (const char *at = list; word.len && (at = memmem(at, strlen(at), word.at, word.len)); at++)
        if (at[-1] == ' ' && at[word.len] == ' ')
            return true;
    return false;
}

/* In lower case with spaces between: "--wandb.apiKey2" gives "wandb api key". */
static tt_str split_name(tt_str name, char out[2 * LONGEST_NAME])
{
    size_t len = 0;
    bool is_new_word = false;
    for (size_t i = name.len - TT_MIN(name.len, LONGEST_NAME); i < name.len; i++) {
        bool is_upper = is_in(name.at[i], UPPER);
        if (!is_upper && !is_in(name.at[i], LOWER)) {
            is_new_word = true;
            continue;
        }
        if (len && (is_new_word || (is_upper && is_in(name.at[i - 1], LOWER))))
            out[len++] = ' ';
        out[len++] = (char)(is_upper ? name.at[i] - 'A' + 'a' : name.at[i]);
        is_new_word = false;
    }
    return (tt_str){out, len};
}

static tt_str take_last_word(tt_str *words)
{
    const char *space = words->len ? memrchr(words->at, ' ', words->len) : NULL;
    tt_str last = tt_str_between(space ? space + 1 : words->at, words->at + words->len);
    words->len = space ? (size_t)(space - words->at) : 0;
    return last;
}

static verdict judge_name(tt_str name)
{
    static const char secret[] =
        " passwd passphrase pw credential credentials creds auth authorization cookie pat sas signature sig webhook ";
    static const char before_key[] = " api access secret private auth account license wandb ssh encryption signing "
                                     "subscription master app client service session db user admin proxy ";
    static const char of_a_model[] = " pad eos bos eot unk sep cls mask start end stop max min num per special next "
                                     "new first last image audio video placeholder initializer ";
    char room[2 * LONGEST_NAME];
    tt_str all = split_name(name, room), rest = all, last = take_last_word(&rest), before = take_last_word(&rest);
    bool is_variable = !has_any(name, LOWER);
    if (is_listed(last, " file path dir folder "))
        return HARMLESS;
    if (tt_str_ends(last, TT_STR("password")) || tt_str_ends(last, TT_STR("secret")) ||
        tt_str_ends(last, TT_STR("apikey")) || is_listed(last, secret) || (!is_variable && is_listed(last, " pwd ")))
        return SECRET;
    if (tt_str_ends(last, TT_STR("token")) && !is_listed(before, of_a_model))
        return SECRET;
    if (is_listed(last, " key pass ") && (!before.len || is_variable || is_listed(before, before_key)))
        return SECRET;
    while (all.len)
        if (is_listed(take_last_word(&all), " token key keys secret password pass auth login bearer basic "))
            return SUSPECT;
    return HARMLESS;
}

static bool looks_random(tt_str value)
{
    return value.len >= SHORTEST_RANDOM && has_any(value, DIGITS) && has_any(value, UPPER LOWER) &&
           !has_any(value, SPACE) && !is_in(value.at[0], "/.");
}

static bool is_secret(verdict name, tt_str value)
{
    if (name == SECRET)
        return value.len && !is_listed(value, " true True false False none None null 0 1 ");
    return name == SUSPECT && looks_random(value);
}

/* By the prefixes that Hugging Face, OpenAI, Anthropic, GitHub, GitLab, Slack, AWS, Google, NVIDIA and Weights & Biases
 * give theirs, and that of any JSON web token. */
static bool is_issued_token(tt_str word)
{
    static const char *const prefixes[] = {"hf_",  "sk-",  "ghp_",   "gho_",  "ghs_",  "ghu_",   "github_pat_", "AKIA",
                                           "ASIA", "AIza", "glpat-", "xoxb-", "xoxp-", "nvapi-", "wandb_v1_",   "eyJ"};
    for (size_t i = 0; word.len >= SHORTEST_ISSUED && i < TT_COUNT(prefixes); i++) {
        if (!tt_str_starts(word, tt_cstr(prefixes[i])))
            continue;
        /* Not a name such as hf_hub_download_timeout, whose parts are short. */
        size_t run = 0;
        for (size_t at = 0; at < word.len && run < SHORTEST_RANDOM; at++)
            run = is_in(word.at[at], "_-.") ? 0 : run + 1;
        return run == SHORTEST_RANDOM || (has_any(word, UPPER) && has_any(word, DIGITS));
    }
    return false;
}

/* `at` is after "://". Appends the user and the password, if there are any, and returns where the rest begins. */
static const char *mask_user(tt_buf *out, const char *at)
{
    size_t user = strcspn(at, ":@/" SPACE QUOTES), len = strcspn(at, "/" SPACE QUOTES);
    bool has_password = at[user] == ':';
    /* A password may hold a slash, which otherwise ends the host and its port. */
    if (has_password && !memchr(at, '@', len) && (len == user + 1 || user + 1 + strspn(at + user + 1, DIGITS) < len))
        len = strcspn(at, SPACE QUOTES);
    const char *host = memrchr(at, '@', len);
    if (!host)
        return at;
    const char *colon = memchr(at, ':', (size_t)(host - at));
    tt_str name = tt_str_between(at, colon ? colon : host);
    tt_buf_str(out, looks_random(name) || is_issued_token(name) ? MASK : name);
    if (colon) {
        tt_buf_byte(out, ':');
        tt_buf_str(out, MASK);
    }
    return host;
}

/* A flag, or a word such as "login" or "Bearer", has its value after a space. */
static bool takes_next_word(tt_str name)
{
    return name.at[0] == '-' || is_listed(name, " login Bearer bearer Basic ");
}

/* The value in `name=value`, `"name": "value"` or `--name value`. Empty if there is none. */
static tt_str find_value(tt_str name, bool is_at_start, text_kind kind)
{
    const char *end = name.at + name.len, *at = end + strspn(end, "\\]" QUOTES);
    at += strspn(at, " \t");
    if (is_in(*at, "=:") && !is_in(at[1], "=:") && strncmp(at, "://", 3) != 0)
        at += 1 + strspn(at + 1, " \t");
    else if (takes_next_word(name) && is_in(*end, SPACE))
        at = end + strspn(end, kind == IN_SOURCE ? " " : SPACE "\\");
    else
        return (tt_str){end, 0};
    if (*at == '-' && is_in(*end, SPACE))
        return (tt_str){end, 0};
    if (is_at_start && kind == IN_ARGUMENT)
        return tt_cstr(at);
    at += at[0] == '\\' && is_in(at[1], QUOTES);
    if (is_in(*at, QUOTES))
        return (tt_str){at + 1, strcspn(at + 1, (const char[]){*at, '\n', '\0'})};
    /* In source code it is an expression, unless this is a URL's query or a command in a string. */
    if (kind == IN_SOURCE && !takes_next_word(name) && (is_at_start || !is_in(name.at[-1], "?&")))
        return (tt_str){end, 0};
    /* An HTTP header names its scheme first. */
    size_t len = strcspn(at, SPACE QUOTES ";&|");
    if (at[len] == ' ' && is_listed((tt_str){at, len}, " Bearer bearer Basic Token token "))
        len += 1 + strcspn(at + len + 1, SPACE QUOTES ";&|");
    return (tt_str){at, len};
}

static void mask_by_names(tt_buf *out, const char *text, text_kind kind)
{
    for (const char *at = text; *at;) {
        if (strncmp(at, "://", 3) == 0) {
            tt_buf_str(out, TT_STR("://"));
            at = mask_user(out, at + 3);
            continue;
        }
        tt_str name = {at, strspn(at, NAME_CHARACTERS)};
        if (!name.len) {
            tt_buf_byte(out, (unsigned char)*at++);
            continue;
        }
        at += name.len;
        tt_buf_str(out, is_issued_token(name) ? MASK : name);
        verdict said = judge_name(name);
        tt_str value = said == HARMLESS ? TT_STR("") : find_value(name, name.at == text, kind);
        /* Source code calls words and dictionary keys tokens and keys too. */
        if (kind == IN_SOURCE && said == SECRET && is_listed(name, " key token "))
            said = SUSPECT;
        if (is_secret(said, value)) {
            tt_buf_str(out, tt_str_between(at, value.at));
            tt_buf_str(out, MASK);
            at = value.at + value.len;
        }
    }
}

/* A shell has put a variable's value where nothing else may show that it is a secret. Returns a copy to free, or NULL.
 */
static char *mask_environment(const char *text)
{
    char *copy = strdup(text);
    for (char **entry = environ; copy && entry && *entry; entry++) {
        const char *equals = strchr(*entry, '=');
        tt_str value = tt_cstr(equals ? equals + 1 : "");
        if (value.len < SHORTEST_SECRET || value.at[0] == '/' || has_any(value, "\n") ||
            !is_secret(judge_name(tt_str_between(*entry, equals)), value))
            continue;
        for (char *found; (found = strstr(copy, value.at));)
            memmove(mempcpy(found, MASK.at, MASK.len), found + value.len, strlen(found + value.len) + 1);
    }
    return copy;
}

static void mask_text(tt_buf *out, const char *text, text_kind kind)
{
    char *copy = mask_environment(text);
    out->failed |= !copy;
    mask_by_names(out, copy ? copy : "", kind);
    free(copy);
}

void tt_mask_source(tt_buf *out, const char *source)
{
    mask_text(out, source, IN_SOURCE);
}

static void quote_word(tt_buf *out, tt_str word)
{
    bool is_plain = word.len;
    for (size_t i = 0; i < word.len; i++)
        is_plain &= is_in(word.at[i], NAME_CHARACTERS "+=/,:@%");
    tt_buf_str(out, is_plain ? TT_STR("") : TT_STR("'"));
    for (size_t i = 0; i < word.len; i++)
        tt_buf_str(out, word.at[i] == '\'' ? TT_STR("'\\''") : (tt_str){word.at + i, 1});
    tt_buf_str(out, is_plain ? TT_STR("") : TT_STR("'"));
}

void tt_mask_command(tt_buf *out, char *const *words)
{
    tt_buf masked = {0};
    for (char *const *word = words; *word; word++) {
        tt_str before = tt_cstr(word == words ? "" : word[-1]);
        bool is_flag = before.len && !before.at[strspn(before.at, NAME_CHARACTERS)] && takes_next_word(before);
        bool is_script = is_flag && before.at[1] != '-' && tt_str_ends(before, TT_STR("c"));
        masked.len = 0;
        if (is_flag && strncmp(*word, "--", 2) != 0 && is_secret(judge_name(before), tt_cstr(*word)))
            tt_buf_str(&masked, MASK);
        else
            mask_text(&masked, *word, is_script ? IN_SCRIPT : IN_ARGUMENT);
        tt_buf_str(out, word == words ? TT_STR("") : TT_STR(" "));
        quote_word(out, tt_buf_view(&masked));
    }
    out->failed |= masked.failed;
    free(masked.at);
}
