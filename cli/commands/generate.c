#include <signal.h>
#include <string.h>

#include "help.h"
#include "request.h"

static tt_status run(const tt_request *request, int *exit_status, tt_error *err)
{
    static void (*const printers[])(void) = {tt_print_manual, tt_print_bash_completion, tt_print_zsh_completion};
    *exit_status = 0;
    for (size_t i = 0; request->inputs.count == 1 && i < sizeof printers / sizeof *printers; i++)
        if (strcmp(request->inputs.at[0], request->command->kinds[i]) == 0) {
            signal(SIGPIPE, SIG_IGN);
            printers[i]();
            return tt_end_page(err);
        }
    return tt_misuse(err, "generate takes one of man, bash and zsh");
}

TT_COMMAND = {
    .name = "generate",
    .order = 50,
    .about = "print the man page, or a shell's completion",
    .operands = "man|bash|zsh",
    .details = "Installing puts all three in place. This is for a shell that looks elsewhere.",
    .examples = "source <(tracetool generate bash)\n"
                "tracetool generate man | man -l -",
    .kinds = (const char *const[]){"man", "bash", "zsh", NULL},
    .run = run,
};
