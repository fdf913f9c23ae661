#include "symbols/elfutils.h"

#include <dlfcn.h>
#include <pthread.h>

/* The portable wheel has a copy of its own, with this before the names of its file and its functions. */
#ifndef TT_BUNDLE_PREFIX
#define TT_BUNDLE_PREFIX ""
#endif

tt_elfutils tt_dw;
static bool loaded;

static void load(void)
{
    void *library = dlopen("lib" TT_BUNDLE_PREFIX "dw.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return;
    bool whole = true;
#define FIND(function) whole &= (*(void **)&tt_dw.function = dlsym(library, TT_BUNDLE_PREFIX #function)) != NULL;
    TT_ELFUTILS_FUNCTIONS(FIND)
    loaded = whole && tt_dw.elf_version(EV_CURRENT) != EV_NONE;
}

bool tt_elfutils_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return loaded;
}
