#include "symbols/binary.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    tt_binary *binary;
    const char *identity;
    bool met_another; /* A file that is not the one. */
} search;

/* Opening a device can do something, and reading a FIFO, or a file of /proc, can wait for ever. */
static int open_elf(const char *path, struct stat *about)
{
    if (stat(path, about) != 0 || !S_ISREG(about->st_mode) || about->st_size < (off_t)sizeof(Elf32_Ehdr))
        return -1;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    char magic[SELFMAG];
    if (fd < 0 || (fstat(fd, about) == 0 && S_ISREG(about->st_mode) && pread(fd, magic, SELFMAG, 0) == SELFMAG &&
                   memcmp(magic, ELFMAG, SELFMAG) == 0))
        return fd;
    close(fd);
    return -1;
}

static bool has_identity(Elf *elf, const struct stat *about, const char *identity)
{
    enum { MAX_BUILD_ID = 64 };
    char text[2 * MAX_BUILD_ID + 1];
    snprintf(text, sizeof text, "%lld@%lld.%09ld", (long long)about->st_size, (long long)about->st_mtim.tv_sec,
             about->st_mtim.tv_nsec);
    if (strcmp(text, identity) == 0)
        return true;
    const void *id;
    ssize_t len = tt_dw.dwelf_elf_gnu_build_id(elf, &id);
    for (ssize_t i = 0; i < len && i < MAX_BUILD_ID; i++)
        snprintf(text + 2 * i, 3, "%02x", ((const unsigned char *)id)[i]);
    return strcmp(text, identity) == 0;
}

/* Takes the file if it is the right one and has something to add. */
static __attribute__((format(printf, 2, 3))) void try_file(search *s, const char *format, ...)
{
    tt_binary *binary = s->binary;
    char path[PATH_MAX];
    va_list args;
    va_start(args, format);
    int len = vsnprintf(path, sizeof path, format, args);
    va_end(args);
    struct stat about;
    int fd = binary->dwarf || len < 0 || len >= PATH_MAX ? -1 : open_elf(path, &about);
    if (fd < 0)
        return;
    Elf *elf = tt_dw.elf_begin(fd, ELF_C_READ_MMAP, NULL);
    bool is_right = elf && has_identity(elf, &about, s->identity);
    s->met_another |= !is_right;
    binary->dwarf = is_right ? tt_dw.dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
    if (is_right && (binary->dwarf || !binary->files[0])) {
        tt_dw.elf_cntl(elf, ELF_C_FDREAD); /* Does nothing unless the file could not be mapped. */
        binary->files[binary->files[0] != NULL] = elf;
    } else {
        tt_dw.elf_end(elf);
    }
    close(fd);
}

static const char *debug_link(const tt_binary *binary)
{
    GElf_Word checksum;
    return binary->files[0] ? tt_dw.dwelf_elf_gnu_debuglink(binary->files[0], &checksum) : NULL;
}

static void try_folder(search *s, const char *folder, int len, const char *name)
{
    if (strlen(s->identity) > 2 && !s->identity[strspn(s->identity, "0123456789abcdef")])
        try_file(s, "%.*s/.build-id/%.2s/%s.debug", len, folder, s->identity, s->identity + 2);
    try_file(s, "%.*s/%s", len, folder, name);
    try_file(s, "%.*s/%s.debug", len, folder, name);
    const char *link = debug_link(s->binary);
    if (link) {
        try_file(s, "%.*s/%s", len, folder, link);
        try_file(s, "%.*s/.debug/%s", len, folder, link);
    }
}

tt_binary_state tt_binary_open(tt_binary *binary, const char *identity, const char *path)
{
    *binary = (tt_binary){0};
    search s = {binary, identity, false};
    const char *name = basename(path);
    try_file(&s, "%s", path);
    bool changed = s.met_another;
    if (name > path)
        try_folder(&s, path, (int)(name - path - 1), name);
    const char *lists[] = {secure_getenv("TRACETOOL_SYMBOLS"), "/usr/lib/debug"};
    for (size_t i = 0; i < 2; i++)
        for (const char *at = lists[i]; at && *at; at += *at == ':') {
            size_t len = strcspn(at, ":");
            if (len)
                try_folder(&s, at, (int)len, name);
            at += len;
        }
    if (binary->files[0])
        return TT_BINARY_FOUND;
    return changed ? TT_BINARY_CHANGED : TT_BINARY_GONE;
}

void tt_binary_close(tt_binary *binary)
{
    tt_dw.dwarf_end(binary->dwarf);
    tt_dw.elf_end(binary->files[0]);
    tt_dw.elf_end(binary->files[1]);
}
