#ifndef TT_CLI_HELP_H
#define TT_CLI_HELP_H

#include "command.h"

/* Prints to standard output. NULL gives the overview. */
void tt_help(const tt_command *command);

#endif
