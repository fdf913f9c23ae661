/* libdw and libelf, loaded at first use, so that only a log with stacks pays for them or needs them. libdwfl is left
 * out: it opens files and asks servers on its own, and searches a symbol table from its start for every address. */
#ifndef TT_SYMBOLS_ELFUTILS_H
#define TT_SYMBOLS_ELFUTILS_H

#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <stdbool.h>

/* clang-format off */
#define TT_ELFUTILS_FUNCTIONS(X) \
    X(elf_version) X(elf_begin) X(elf_end) X(elf_cntl) X(elf_nextscn) X(elf_getdata) X(elf_strptr) \
    X(gelf_getshdr) X(gelf_getsym) X(dwelf_elf_gnu_build_id) X(dwelf_elf_gnu_debuglink) \
    X(dwarf_begin_elf) X(dwarf_end) X(dwarf_get_units) X(dwarf_ranges) X(dwarf_haspc) \
    X(dwarf_child) X(dwarf_siblingof) X(dwarf_tag) X(dwarf_attr_integrate) X(dwarf_formstring) X(dwarf_formudata) \
    X(dwarf_getsrc_die) X(dwarf_lineno) X(dwarf_linesrc) X(dwarf_getsrcfiles) X(dwarf_filesrc)
/* clang-format on */

#define TT_ELFUTILS_MEMBER(function) __typeof__(function) *(function);
typedef struct {
    TT_ELFUTILS_FUNCTIONS(TT_ELFUTILS_MEMBER)
} tt_elfutils;

/* Good once tt_elfutils_load has returned true. */
extern tt_elfutils tt_dw;

bool tt_elfutils_load(void);

#endif
