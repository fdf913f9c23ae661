/* Completion for bash and zsh. */
#include <stdio.h>
#include <string.h>

#include "help.h"
#include "request.h"

static void print_words(const char *const *words)
{
    for (size_t i = 0; words && words[i]; i++)
        printf("%s%s", i ? " " : "", words[i]);
}

static bool takes_file(const tt_flag *flag)
{
    return flag->argument && (strcmp(flag->argument, "FILE") == 0 || strcmp(flag->argument, "PROGRAM") == 0);
}

static void print_bash_case(const tt_command *command)
{
    printf("    %s)\n        flags='", command->name);
    for (tt_flag_walk walk = {0}; tt_next_flag(command, &walk);)
        printf(" --%s", walk.flag->name);
    printf("' program=%s kinds='", command->takes_program ? "1" : "");
    print_words(command->kinds);
    puts("'\n        case $previous in");
    for (tt_flag_walk walk = {0}; tt_next_flag(command, &walk);) {
        if (!tt_takes_value(walk.flag))
            continue;
        printf("        --%s", walk.flag->name);
        if (walk.flag->letter)
            printf("|-%c", walk.flag->letter);
        if (takes_file(walk.flag)) {
            puts(") return ;;");
            continue;
        }
        fputs(") values=' ", stdout);
        print_words(walk.flag->choices);
        puts("' ;;");
    }
    puts("        esac ;;");
}

void tt_print_bash_completion(void)
{
    puts("# Completion of tracetool for bash. With no reply, bash offers files.\n"
         "_tracetool() {\n"
         "    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD-1]} flags kinds values program i\n"
         "    [[ $word == = ]] && word=\n"
         "    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD-2]}\n"
         "    COMPREPLY=()\n"
         "    case ${COMP_WORDS[1]} in");
    for (size_t i = 0; tt_command_at(i); i++)
        print_bash_case(tt_command_at(i));
    fputs("    esac\n"
          "    if ((COMP_CWORD == 1)) || [[ $previous == help ]]; then\n"
          "        values='help --help --version",
          stdout);
    for (size_t i = 0; tt_command_at(i); i++)
        printf(" %s", tt_command_at(i)->name);
    puts("'\n"
         "    fi\n"
         "    for ((i = 2; i < COMP_CWORD; i++)); do\n"
         "        [[ ${COMP_WORDS[i]} == -- ]] || continue\n"
         "        [[ $program ]] && ((i + 1 == COMP_CWORD)) && mapfile -t COMPREPLY < <(compgen -c -- \"$word\")\n"
         "        return 0\n"
         "    done\n"
         "    [[ ! $values && $word == -* ]] && values=$flags\n"
         "    [[ ! $values ]] && ((COMP_CWORD == 2)) && values=$kinds\n"
         "    [[ $values ]] || return 0\n"
         "    compopt +o default 2>/dev/null\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$values\" -- \"$word\")\n"
         "}\n"
         "complete -o default -F _tracetool tracetool");
}

/* Inside single quotes, and inside a specification of zsh's _arguments. */
static void print_zsh_text(const char *text, const char *special)
{
    for (; *text; text++)
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
}

static void print_zsh_flag(const tt_flag *flag, bool is_short)
{
    bool has_value = tt_takes_value(flag);
    printf(" \\\n            '%s", flag->kind == TT_FLAG_GLOBS || flag->kind == TT_FLAG_LIST ? "*" : "");
    if (is_short)
        printf("-%c%s[", flag->letter, has_value ? "+" : "");
    else
        printf("--%s%s[", flag->name, has_value ? "=" : "");
    print_zsh_text(flag->help, "[]:\\");
    putchar(']');
    if (has_value) {
        putchar(':');
        print_zsh_text(flag->argument ? flag->argument : flag->name, ":\\");
        fputs(takes_file(flag) ? ":_files" : flag->choices ? ":(" : ": ", stdout);
        print_words(flag->choices);
    }
    fputs(has_value && flag->choices ? ")'" : "'", stdout);
}

static void print_zsh_case(const tt_command *command)
{
    printf("    %s)\n        _arguments -S", command->name);
    for (tt_flag_walk walk = {0}; tt_next_flag(command, &walk);) {
        print_zsh_flag(walk.flag, false);
        if (walk.flag->letter)
            print_zsh_flag(walk.flag, true);
    }
    if (command->kinds) {
        fputs(" ':kind:(", stdout);
        print_words(command->kinds);
        fputs(")'", stdout);
    }
    puts(command->takes_program ? " '*::program:_normal' ;;" : " '*:input:_files' ;;");
}

void tt_print_zsh_completion(void)
{
    puts("#compdef tracetool\n"
         "_tracetool() {\n"
         "    local -a known=(");
    for (size_t i = 0; tt_command_at(i); i++) {
        printf("        '%s:", tt_command_at(i)->name);
        print_zsh_text(tt_command_at(i)->about, "\\");
        puts("'");
    }
    puts("    )\n"
         "    if ((CURRENT == 2)) || [[ $words[2] == help ]]; then\n"
         "        _describe command known\n"
         "        return\n"
         "    fi\n"
         "    shift words\n"
         "    ((CURRENT--))\n"
         "    case $words[1] in");
    for (size_t i = 0; tt_command_at(i); i++)
        print_zsh_case(tt_command_at(i));
    puts("    esac\n"
         "}\n"
         "if [[ $funcstack[1] == _tracetool ]]; then _tracetool \"$@\"; else compdef _tracetool tracetool; fi");
}
