/* Runs `tracetool` inside this process, for the tests that run it too often to start it each time. */
#ifndef TESTS_COMMAND_H
#define TESTS_COMMAND_H

#include "base/vec.h"

/* cli/main.c, under another name. */
int command_main(int argc, char **argv);

/* Its standard output and error, valid until the next run. The error ends with a NUL. */
typedef struct {
    int status;
    tt_str out, said;
} outcome;

/* Tabs separate the words. `entry` is command_main, or something that calls it. */
outcome run_command(int (*entry)(int argc, char **argv), const char *words);

#endif
