/* Finds the name that a mistyped one was meant to be. */
#ifndef TRACETOOL_SUGGEST_H
#define TRACETOOL_SUGGEST_H

#include <tracetool/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Returns `candidate` if it resembles `typed`, and more than `best` does; otherwise `best`, which starts as NULL. */
TT_API const char *tt_suggest(const char *typed, const char *candidate, const char *best);

#ifdef __cplusplus
}
#endif
#endif
