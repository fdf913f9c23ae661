/* Function names for people. */
#ifndef TT_SYMBOLS_DEMANGLE_H
#define TT_SYMBOLS_DEMANGLE_H

#include "base/vec.h"

/* Appends a symbol's name. That of C++ comes without its result, parameters and template arguments, which can run to
 * thousands of characters: "std::vector<>::push_back". It stays mangled on a machine with no C++ runtime. */
void tt_demangle(tt_buf *out, const char *symbol);

#endif
