/* GNU style, but with no abbreviations: a new flag must never change what an old script means. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <tracetool/suggest.h>

#include "base/vec.h"
#include "message.h"
#include "request.h"

enum { NAME_SIZE = 128, FLAG_LIMIT = 64 };

/* A flag as it was typed. */
typedef struct {
    char name[NAME_SIZE]; /* With its dashes. */
    char *value;          /* What was joined to it, or NULL. */
} typed_flag;

typedef struct {
    tt_request *request;
    char **words; /* The words still to be read. */
    struct {
        const tt_flag *flag;
        void *field;
    } given[FLAG_LIMIT];
    size_t given_count;
} parser;

/* A flag's name has no line break, and a query that starts with a comment has one. */
static bool is_flag(const char *word)
{
    const char *line_break = strchr(word, '\n');
    bool is_comment =
        line_break && word[1] == '-' && (word[2] == ' ' || !memchr(word, '=', (size_t)(line_break - word)));
    return word[0] == '-' && word[1] && !is_comment;
}

static typed_flag split_flag(char *word)
{
    typed_flag typed;
    bool is_long = word[1] == '-';
    size_t len = is_long ? strcspn(word, "=") : 2;
    snprintf(typed.name, sizeof typed.name, "%.*s", (int)len, word);
    typed.value = word[len] ? word + len + is_long : NULL;
    return typed;
}

static const tt_flag *find_flag(const tt_command *command, const char *name, size_t *group)
{
    for (*group = 0; *group < TT_FLAG_GROUPS; ++*group)
        for (const tt_flag *flag = tt_flags_of(command, *group).flags; flag->name; flag++)
            if (name[1] == '-' ? strcmp(name + 2, flag->name) == 0 : name[1] == flag->letter)
                return flag;
    return NULL;
}

static const tt_flag *find_flag_anywhere(const char *name)
{
    const tt_flag *flag = NULL;
    for (size_t i = 0, group; tt_command_at(i) && !flag; i++)
        flag = find_flag(tt_command_at(i), name, &group);
    return flag;
}

static tt_status no_such_flag(const tt_command *command, const char *word, const typed_flag *typed, tt_error *err)
{
    if (find_flag_anywhere(typed->name))
        return tt_misuse(err, "%s does not take %s; see 'tracetool %s --help'", command->name, typed->name,
                         command->name);
    const char *name = word[1] == '-' ? typed->name : word, *nearest = NULL;
    for (size_t group = 0; group < TT_FLAG_GROUPS; group++)
        for (const tt_flag *flag = tt_flags_of(command, group).flags; flag->name; flag++)
            nearest = tt_suggest(name + strspn(name, "-"), flag->name, nearest);
    if (nearest)
        return tt_misuse(err, "there is no flag %s; did you mean --%s?", name, nearest);
    return tt_misuse(err, "there is no flag %s; see 'tracetool %s --help'", name, command->name);
}

static tt_status parse_choice(const tt_flag *flag, const char *word, int *out, tt_error *err)
{
    const char *nearest = NULL;
    for (int i = 0; flag->choices[i]; i++) {
        if (strcmp(word, flag->choices[i]) == 0) {
            *out = flag->value + i;
            return TT_OK;
        }
        nearest = tt_suggest(word, flag->choices[i], nearest);
    }
    if (nearest)
        return tt_misuse(err, "--%s cannot be '%s'; did you mean '%s'?", flag->name, word, nearest);
    if (flag->argument) /* Its help lists the choices that work. */
        return tt_misuse(err, "--%s cannot be '%s'; choose %s", flag->name, word, flag->help);
    char all[NAME_SIZE] = "";
    for (size_t i = 0; flag->choices[i]; i++)
        snprintf(all + strlen(all), sizeof all - strlen(all), "%s%s", i ? ", " : "", flag->choices[i]);
    return tt_misuse(err, "--%s cannot be '%s'; choose one of %s", flag->name, word, all);
}

static tt_status parse_count(const tt_flag *flag, const char *word, uint64_t *out, tt_error *err)
{
    errno = 0;
    *out = strtoull(word, NULL, 10);
    if (errno || word[strspn(word, "0123456789")])
        return tt_misuse(err, "--%s takes a whole number, 0 or more, not '%s'", flag->name, word);
    return TT_OK;
}

/* As in GNU tools, M and MiB count in 1024s, and MB in 1000s. */
static tt_status parse_size(const tt_flag *flag, const char *word, uint64_t *out, tt_error *err)
{
    static const char prefixes[] = "kmgt";
    if (flag->may_be_none && strcmp(word, "none") == 0) {
        *out = UINT64_MAX;
        return TT_OK;
    }
    char *unit;
    double bytes = strtod(word, &unit);
    bool plain = unit > word && unit == word + strspn(word, "0123456789.");
    unit += *unit == ' ';
    const char *prefix = *unit ? strchr(prefixes, *unit | 0x20) : NULL;
    unit += prefix != NULL;
    bool decimal = strcasecmp(unit, "B") == 0, known = !*unit || decimal || (prefix && strcasecmp(unit, "iB") == 0);
    for (const char *at = prefixes; prefix && at <= prefix; at++)
        bytes *= decimal ? 1000 : 1024;
    if (!plain || !known || (bytes < 1 && !flag->may_be_zero) || bytes >= 0x1p63)
        return tt_misuse(err, "--%s takes a size such as 512M or 2GiB%s, not '%s'", flag->name,
                         flag->may_be_none ? ", or none" : "", word);
    *out = (uint64_t)bytes;
    return TT_OK;
}

tt_status tt_append(tt_globs *list, const char *word, tt_error *err)
{
    const char **at = realloc((void *)list->at, (list->count + 1) * sizeof *at);
    if (!at)
        return tt_refuse_for_memory(err);
    at[list->count++] = word;
    list->at = at;
    return TT_OK;
}

const char *tt_shift(tt_globs *list)
{
    if (!list->count)
        return NULL;
    const char *first = list->at[0];
    memmove((void *)list->at, list->at + 1, --list->count * sizeof *list->at);
    return first;
}

static tt_status append_each(const tt_flag *flag, tt_globs *list, char *words, tt_error *err)
{
    tt_status status = TT_OK;
    for (const char *word; status == TT_OK && (word = strsep(&words, ","));)
        status = *word ? tt_append(list, word, err) : tt_misuse(err, "--%s has an empty name in its list", flag->name);
    return status;
}

static tt_status store(const tt_request *request, const tt_flag *flag, char *value, void *field, tt_error *err)
{
    switch (flag->kind) {
    case TT_FLAG_SWITCH:
        *(bool *)field = true;
        break;
    case TT_FLAG_CONSTANT:
        *(int *)field = flag->value;
        break;
    case TT_FLAG_PLACE:
        *(size_t *)field = request->inputs.count + 1;
        break;
    case TT_FLAG_TEXT:
        *(const char **)field = value;
        break;
    case TT_FLAG_CHOICE:
        return parse_choice(flag, value, field, err);
    case TT_FLAG_COUNT:
        return parse_count(flag, value, field, err);
    case TT_FLAG_SIZE:
        return parse_size(flag, value, field, err);
    case TT_FLAG_GLOBS:
        return tt_append(field, value, err);
    case TT_FLAG_LIST:
        return append_each(flag, field, value, err);
    }
    return TT_OK;
}

static tt_status claim_field(parser *p, const tt_flag *flag, void *field, tt_error *err)
{
    for (size_t i = 0; i < p->given_count; i++)
        if (p->given[i].field == field)
            return p->given[i].flag == flag ? TT_OK
                                            : tt_misuse(err, "--%s and --%s exclude each other; give one",
                                                        p->given[i].flag->name, flag->name);
    if (p->given_count < FLAG_LIMIT) {
        p->given[p->given_count].flag = flag;
        p->given[p->given_count++].field = field;
    }
    return TT_OK;
}

static tt_status parse_flag(parser *p, char *word, tt_error *err)
{
    typed_flag typed = split_flag(word);
    size_t group;
    const tt_flag *flag = find_flag(p->request->command, typed.name, &group);
    if (!flag)
        return no_such_flag(p->request->command, word, &typed, err);
    if (!tt_takes_value(flag) && typed.value)
        return tt_misuse(err, "%s takes no value", typed.name);
    /* One dash can begin a value, as in --sort -size. Two mean that the value was forgotten. */
    if (tt_takes_value(flag) && !typed.value && *p->words && strncmp(*p->words, "--", 2) != 0)
        typed.value = *p->words++;
    if (tt_takes_value(flag) && (!typed.value || !*typed.value))
        return tt_misuse(err, "%s needs a value; see 'tracetool %s --help'", typed.name, p->request->command->name);
    void *field = (char *)(group == TT_OWN_FLAGS ? p->request->opts : p->request) + flag->offset;
    tt_status status = claim_field(p, flag, field, err);
    return status == TT_OK ? store(p->request, flag, typed.value, field, err) : status;
}

/* Takes out the first word that is neither a flag nor a flag's value. NULL if there is none. */
static const char *take_operand(char **words)
{
    for (; *words && is_flag(*words); words++) {
        typed_flag typed = split_flag(*words);
        const tt_flag *flag = find_flag_anywhere(typed.name);
        words += flag && tt_takes_value(flag) && !typed.value && words[1];
    }
    const char *operand = *words;
    for (; *words; words++)
        words[0] = words[1];
    return operand;
}

static tt_status find_command(const char *name, const tt_command **out, tt_error *err)
{
    const char *nearest = tt_suggest(name, "help", NULL);
    for (size_t i = 0; tt_command_at(i); i++) {
        if (strcmp(name, tt_command_at(i)->name) == 0) {
            *out = tt_command_at(i);
            return TT_OK;
        }
        nearest = tt_suggest(name, tt_command_at(i)->name, nearest);
    }
    if (strpbrk(name, "./"))
        return tt_misuse(err, "a command must come before the input, as in 'tracetool info %s'", name);
    if (nearest)
        return tt_misuse(err, "there is no command '%s'; did you mean '%s'?", name, nearest);
    return tt_misuse(err, "there is no command '%s'; 'tracetool --help' lists them", name);
}

static tt_status parse_without_command(char **words, tt_request *request, tt_error *err)
{
    for (; *words; words++) {
        request->help |= strcmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0;
        request->version |= strcmp(*words, "--version") == 0;
    }
    return request->help || request->version ? TT_OK
                                             : tt_misuse(err, "a command is needed; 'tracetool --help' lists them");
}

static tt_status parse_arguments(char **words, tt_request *request, tt_error *err)
{
    size_t size = request->command->opts_size;
    if (size) {
        request->opts = calloc(1, size);
        if (!request->opts)
            return tt_refuse_for_memory(err);
        memcpy(request->opts, &size, sizeof size);
    }
    parser p = {.request = request, .words = words};
    tt_status status = TT_OK;
    for (bool flags = true; status == TT_OK && *p.words && !request->help && !request->program;) {
        char *word = *p.words++;
        if (flags && strcmp(word, "--") == 0)
            flags = false;
        else if (flags && is_flag(word))
            status = parse_flag(&p, word, err);
        else if (request->command->takes_program)
            request->program = p.words - 1;
        else
            status = tt_append(&request->inputs, word, err);
    }
    request->shape.limit = request->shape.top != TT_ALL_ROWS;
    return status;
}

tt_status tt_parse(char **words, tt_request *request, tt_error *err)
{
    *request = (tt_request){.format = TT_FORMAT_UNSET,
                            .select = {.size = sizeof request->select},
                            .shape = {.size = sizeof request->shape, .top = TT_ALL_ROWS},
                            .write = {.size = sizeof request->write},
                            .help = !*words};
    const char *name = take_operand(words);
    for (; name && strcmp(name, "help") == 0; name = take_operand(words))
        request->help = true;
    if (!name)
        return parse_without_command(words, request, err);
    tt_status status = find_command(name, &request->command, err);
    return status == TT_OK ? parse_arguments(words, request, err) : status;
}

void tt_request_free(tt_request *request)
{
    const tt_select *select = &request->select;
    const tt_globs lists[] = {request->inputs, select->sess, select->op,   select->kernel,
                              select->device,  select->drop, select->kind, select->comm};
    for (size_t i = 0; i < TT_COUNT(lists); i++)
        free((void *)lists[i].at);
    const tt_flag *flag = request->opts ? tt_flags_of(request->command, TT_OWN_FLAGS).flags : NULL;
    for (; flag && flag->name; flag++)
        if (flag->kind == TT_FLAG_GLOBS)
            free((void *)((const tt_globs *)(void *)((char *)request->opts + flag->offset))->at);
    free(request->opts);
}
