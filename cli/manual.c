/* The man page. A flag that several commands share is described once, after them. */
#include <stdio.h>
#include <string.h>

#include "help.h"

static void print_escaped(const char *text)
{
    for (const char *at = text; *at; at++) {
        const char *escape = *at == '\\' ? "\\e" : *at == '-' ? "\\-" : *at == '\'' ? "\\(aq" : NULL;
        if (*at == '.' && (at == text || at[-1] == '\n'))
            escape = "\\&.";
        if (*at == '\n' && at != text && at[-1] == '\n')
            escape = ".sp\n";
        if (escape)
            fputs(escape, stdout);
        else
            putchar(*at);
    }
}

static void print_line(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    print_escaped(text);
    puts(after);
}

static void print_example(const char *lines)
{
    print_line(".PP\n.RS 4\n.nf\n", lines, "\n.fi\n.RE");
}

static void print_flag(const tt_flag *flag)
{
    fputs(".TP\n\\fB", stdout);
    if (flag->letter)
        printf("\\-%c\\fR, \\fB", flag->letter);
    fputs("\\-\\-", stdout);
    print_escaped(flag->name);
    fputs("\\fI", stdout);
    if (flag->argument) {
        putchar(' ');
        print_escaped(flag->argument);
    }
    for (size_t i = 0; !flag->argument && flag->choices && flag->choices[i]; i++) {
        putchar(i ? '|' : ' ');
        print_escaped(flag->choices[i]);
    }
    print_line("\\fR\n", flag->help, "");
}

/* How many commands have this list of flags, counting only those before `end`. */
static size_t users_of(const tt_flag *flags, size_t group, const tt_command *end)
{
    size_t users = 0;
    for (size_t i = 0; tt_command_at(i) != end; i++)
        users += tt_flags_of(tt_command_at(i), group).flags == flags;
    return users;
}

static void print_command(const tt_command *command)
{
    printf(".SS \"tracetool %s ", command->name);
    print_line("", tt_operands_of(command), "\"");
    print_line("", command->about, ".");
    bool is_aligned = command->details[0] == ' ' || strstr(command->details, "\n ");
    print_line(is_aligned ? ".PP\n.nf\n" : ".PP\n", command->details, is_aligned ? "\n.fi" : "");
    print_example(command->examples);
    for (tt_flag_walk walk = {0}; tt_next_flag(command, &walk) && walk.group == TT_OWN_FLAGS;)
        print_flag(walk.flag);
}

static void print_shared_flags(size_t group, const tt_command *first_user)
{
    tt_flag_group shared = tt_flags_of(first_user, group);
    print_line(".SS \"", shared.title, "\"");
    for (size_t i = 0, named = 0; tt_command_at(i); i++)
        if (tt_flags_of(tt_command_at(i), group).flags == shared.flags)
            printf("%s\\fB%s\\fR", named++ ? ",\n" : "For ", tt_command_at(i)->name);
    puts(".");
    for (const tt_flag *flag = shared.flags; flag->name; flag++)
        print_flag(flag);
}

void tt_print_manual(void)
{
    printf(".TH TRACETOOL 1 \"\" \"tracetool %s\" \"User Commands\"\n.nh\n.ad l\n", tt_version());
    print_line(".SH NAME\ntracetool \\- ", TT_PURPOSE, "");
    puts(".SH SYNOPSIS\n\\fBtracetool\\fR \\fICOMMAND\\fR [\\fIINPUT\\fR...] [\\fIFLAGS\\fR]");
    print_line(".SH DESCRIPTION\n", tt_general_rules, "");
    print_example(tt_first_examples);
    puts(".SH COMMANDS");
    for (size_t i = 0; tt_command_at(i); i++)
        print_command(tt_command_at(i));
    puts(".SH OPTIONS");
    for (size_t group = TT_OWN_FLAGS + 1; group < TT_FLAG_GROUPS; group++)
        for (size_t i = 0; tt_command_at(i); i++) {
            const tt_flag *flags = tt_flags_of(tt_command_at(i), group).flags;
            if (flags->name && !users_of(flags, group, tt_command_at(i)))
                print_shared_flags(group, tt_command_at(i));
        }
}
