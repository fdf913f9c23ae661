#include "adapters/malloc/describe.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_BUILD_ID = 64, IDENTITY_ROOM = 2 * MAX_BUILD_ID + 1, MAPS_ROOM = 4 * PATH_MAX };

static bool format_build_id(const char *notes, size_t size, size_t alignment, char *out)
{
    size_t mask = alignment == 8 ? 7 : 3;
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
        const ElfW(Nhdr) *note = (const void *)(notes + at);
        size_t value = (at + sizeof *note + note->n_namesz + mask) & ~mask;
        at = (value + note->n_descsz + mask) & ~mask;
        if (value + note->n_descsz > size || note->n_type != NT_GNU_BUILD_ID || note->n_namesz != sizeof "GNU" ||
            memcmp(note + 1, "GNU", sizeof "GNU") != 0 || !note->n_descsz || note->n_descsz > MAX_BUILD_ID)
            continue;
        for (size_t i = 0; i < note->n_descsz; i++)
            snprintf(out + 2 * i, 3, "%02x", (unsigned char)notes[value + i]);
        return true;
    }
    return false;
}

static bool find_build_id(const struct dl_phdr_info *loaded, char *out)
{
    for (size_t i = 0; i < loaded->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &loaded->dlpi_phdr[i];
        const char *start = (const char *)(loaded->dlpi_addr + part->p_vaddr); // NOLINT(performance-no-int-to-ptr)
        if (part->p_type == PT_NOTE && format_build_id(start, part->p_memsz, part->p_align, out))
            return true;
    }
    return false;
}

static bool line_covers(const char *line, uintptr_t pc)
{
    char *dash;
    return strtoull(line, &dash, 16) <= pc && *dash == '-' && pc < strtoull(dash + 1, NULL, 16);
}

/* Not through stdio, whose locks the caller of malloc may hold. */
static char *find_mapping(int maps, uintptr_t pc, char *buffer)
{
    for (size_t held = 0;;) {
        ssize_t got = read(maps, buffer + held, MAPS_ROOM - held);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return NULL;
        char *line = buffer, *end = buffer + held + got;
        for (char *stop; (stop = memchr(line, '\n', (size_t)(end - line))); line = stop + 1) {
            *stop = '\0';
            if (line_covers(line, pc))
                return line;
        }
        held = (size_t)(end - line);
        memmove(buffer, line, held);
    }
}

/* The kernel's path is absolute and has no links. The loader's may be relative to a folder that the program has left.
 */
static char *mapped_path(uintptr_t pc, char *buffer)
{
    int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (maps < 0)
        return NULL;
    char *line = find_mapping(maps, pc, buffer);
    close(maps);
    return line ? strchr(line, '/') : NULL;
}

static bool cut_suffix(char *text, const char *suffix)
{
    size_t len = strlen(text), cut = strlen(suffix);
    if (len < cut || strcmp(text + len - cut, suffix) != 0)
        return false;
    text[len - cut] = '\0';
    return true;
}

char *tt_describe(const struct dl_phdr_info *loaded, uintptr_t pc)
{
    char *buffer = malloc(MAPS_ROOM), *mapped = buffer ? mapped_path(pc, buffer) : NULL;
    bool replaced = mapped && cut_suffix(mapped, " (deleted)");
    const char *program = (const char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
    const char *path = loaded->dlpi_name;
    if (mapped)
        path = mapped;
    else if (!*path && program)
        path = program;
    char identity[IDENTITY_ROOM] = "?", *description;
    struct stat file;
    if (!find_build_id(loaded, identity) && !replaced && stat(path, &file) == 0)
        snprintf(identity, sizeof identity, "%lld@%lld.%09ld", (long long)file.st_size, (long long)file.st_mtim.tv_sec,
                 file.st_mtim.tv_nsec);
    if (asprintf(&description, "%s %s", identity, path) < 0)
        description = NULL;
    free(buffer);
    return description;
}
