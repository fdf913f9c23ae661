/* Looking up a library's function under its own type. */
#ifndef TT_CUPTI_BIND_H
#define TT_CUPTI_BIND_H

#include <dlfcn.h>

#define TT_QUOTE(word) #word
/* False if it is missing. `function` is expanded first, since cuda.h defines some names as their later versions. */
#define TT_BIND(pointer, library, function) \
    (((pointer) = (__typeof__(function) *)dlsym(library, TT_QUOTE(function))) != NULL)

#endif
