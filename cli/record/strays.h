/* Finds the job's Python processes that are not being recorded, and says why while they start. */
#ifndef TT_CLI_RECORD_STRAYS_H
#define TT_CLI_RECORD_STRAYS_H

#include "base/vec.h"
#include "recorder/recorder.h"

typedef struct {
    pid_t pid;
    int64_t since;
} tt_stray;

/* Zero-initialised means that it has not begun. */
typedef struct {
    int64_t started, next_look;
    TT_VEC(tt_stray) seen;
    const char *cause; /* Why the latest stray is not being recorded; or NULL. */
} tt_strays;

/* Call it often. Returns the milliseconds until it has anything to do. */
int tt_strays_look(tt_strays *strays, tt_recorder *recorder);
void tt_strays_free(tt_strays *strays);

#endif
