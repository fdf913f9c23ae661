#include "adapters/malloc/modules.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "adapters/malloc/describe.h"

tt_module tt_modules[TT_MAX_MODULES];
_Atomic uint64_t tt_modules_epoch;
_Atomic uint8_t tt_modules_watched[1 << TT_WATCH_BITS];

/* For each module, a block that the loader frees when it unloads it. NULL marks a free place. */
static _Atomic(const void *) keys[TT_MAX_MODULES];
static atomic_int keys_used;
static const char being_filled;

typedef struct {
    uintptr_t pc;
    const void *key;
    struct dl_phdr_info loaded;
    const uint8_t *frame_index;
} search;

#ifndef DLFO_STRUCT_HAS_EH_DBASE
/* As later headers have it for 64-bit processors, so that a build for an old glibc can use a newer one's. */
struct dl_find_object {
    unsigned long long dlfo_flags;
    void *dlfo_map_start, *dlfo_map_end;
    struct link_map *dlfo_link_map;
    void *dlfo_eh_frame;
    unsigned long long reserved[7];
};
int _dl_find_object(void *address, struct dl_find_object *result);
#endif
#pragma weak _dl_find_object

/* This takes no lock, which the program's other threads could hold across a fork. It came with glibc 2.35. */
static bool find_object(search *s)
{
    struct dl_find_object found;
    if (_dl_find_object((void *)s->pc, &found) != 0) // NOLINT(performance-no-int-to-ptr)
        return false;
    const struct link_map *map = found.dlfo_link_map;
    const ElfW(Ehdr) *header = found.dlfo_map_start;
    s->key = map;
    s->loaded = (struct dl_phdr_info){.dlpi_addr = map->l_addr, .dlpi_name = map->l_name};
    if (!map->l_name[0]) { /* The program's segments can lie apart, and are then found one by one. */
        s->loaded.dlpi_phdr = (const void *)getauxval(AT_PHDR); // NOLINT(performance-no-int-to-ptr)
        s->loaded.dlpi_phnum = (ElfW(Half))getauxval(AT_PHNUM);
    } else if (memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
               header->e_phoff + header->e_phnum * sizeof(ElfW(Phdr)) <= getauxval(AT_PAGESZ)) {
        s->loaded.dlpi_phdr = (const void *)((const char *)header + header->e_phoff);
        s->loaded.dlpi_phnum = header->e_phnum;
    }
    s->frame_index = found.dlfo_eh_frame;
    return true;
}

static int consider(struct dl_phdr_info *loaded, size_t size, void *context)
{
    (void)size;
    search *s = context;
    bool has_pc = false;
    s->frame_index = NULL;
    for (const ElfW(Phdr) *part = loaded->dlpi_phdr; part < loaded->dlpi_phdr + loaded->dlpi_phnum; part++) {
        uintptr_t start = loaded->dlpi_addr + part->p_vaddr;
        has_pc |= part->p_type == PT_LOAD && s->pc - start < part->p_memsz;
        if (part->p_type == PT_GNU_EH_FRAME)
            s->frame_index = (const uint8_t *)start; // NOLINT(performance-no-int-to-ptr)
    }
    s->key = loaded->dlpi_name;
    memcpy(&s->loaded, loaded, offsetof(struct dl_phdr_info, dlpi_adds));
    return has_pc;
}

static bool ask_loader(search *s)
{
#ifdef TT_PORTABLE
    bool can_find = false;
#else
    bool can_find = _dl_find_object != NULL;
#endif
    return can_find ? find_object(s) : dl_iterate_phdr(consider, s);
}

static int claim(void)
{
    for (int i = 0; i < TT_MAX_MODULES; i++) {
        const void *none = NULL;
        if (keys[i] || !atomic_compare_exchange_strong(&keys[i], &none, &being_filled))
            continue;
        for (int used = keys_used; used <= i && !atomic_compare_exchange_weak(&keys_used, &used, i + 1);)
            continue;
        return i;
    }
    return -1;
}

/* Threads that race here each add the module, which only wastes a place. */
static int add(const search *s)
{
    int index = claim();
    if (index < 0)
        return -1;
    tt_module *module = &tt_modules[index];
    free(module->description);
    *module = (tt_module){
        .bias = s->loaded.dlpi_addr, .description = tt_describe(&s->loaded, s->pc), .frame_index = s->frame_index};
    if (!module->description) {
        keys[index] = NULL;
        return -1;
    }
    for (const char *c = module->description; *c; c++)
        module->hash = tt_mix(module->hash, (unsigned char)*c);
    ++*tt_modules_watch(s->key);
    keys[index] = s->key;
    return index;
}

int tt_module_at(uintptr_t pc)
{
    search s = {.pc = pc};
    if (!ask_loader(&s))
        return -1;
    for (int i = 0, used = keys_used; i < used; i++)
        if (keys[i] == s.key)
            return i;
    int error = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int index = add(&s);
    pthread_setcancelstate(cancel_state, NULL);
    errno = error;
    return index;
}

void tt_modules_drop(const void *block)
{
    for (int i = 0, used = keys_used; i < used; i++)
        if (atomic_load_explicit(&keys[i], memory_order_relaxed) == block) {
            tt_modules_epoch++;
            --*tt_modules_watch(block);
            keys[i] = NULL;
        }
}
