#include "symbols/lines.h"
#include "util/arrays.h"

#include <dwarf.h>

enum { MAX_NESTING = 64 };

typedef struct {
    uint64_t start, end;
    size_t owner; /* An index into the list that goes with the ranges. */
} range;

typedef TT_VEC(range) ranges;

typedef struct {
    Dwarf_Die top;  /* Has the lines. */
    Dwarf_Die tree; /* Has the functions: the same, unless the DWARF is split. */
    bool indexed;
    ranges function_ranges;
} unit;

struct tt_debug_info {
    ranges symbol_ranges, unit_ranges;
    TT_VEC(const char *) symbols;
    TT_VEC(unit) units;
    TT_VEC(Dwarf_Die) functions;
};

static int by_start(const void *a, const void *b)
{
    const range *x = a, *y = b;
    return x->start != y->start ? TT_ORDER(x->start, y->start) : TT_ORDER(y->owner, x->owner);
}

/* Of several that start together, the one that was added first. */
static const range *find(const ranges *all, uint64_t address)
{
    size_t low = TT_COUNT_LEADING(all->len, i, all->at[i].start <= address);
    return low && address < all->at[low - 1].end ? &all->at[low - 1] : NULL;
}

static bool add_ranges(ranges *all, Dwarf_Die *die, size_t owner)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = tt_dw.dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        /* Code that the linker discarded is left at 0 or 1. */
        if (start > 1 && start < end && !TT_PUSH(*all, (range){start, end, owner}))
            return false;
    return true;
}

static bool add_symbols(tt_debug_info *lines, Elf *elf, GElf_Word type)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; elf && (section = tt_dw.elf_nextscn(elf, section));) {
        bool wanted = tt_dw.gelf_getshdr(section, &header) && header.sh_type == type;
        Elf_Data *data = wanted ? tt_dw.elf_getdata(section, NULL) : NULL;
        GElf_Sym symbol;
        for (int i = 0; data && tt_dw.gelf_getsym(data, i, &symbol); i++) {
            if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF || !symbol.st_size)
                continue;
            range covered = {symbol.st_value, symbol.st_value + symbol.st_size, lines->symbols.len};
            if (!TT_PUSH(lines->symbol_ranges, covered) ||
                !TT_PUSH(lines->symbols, tt_dw.elf_strptr(elf, header.sh_link, symbol.st_name)))
                return false;
        }
    }
    return true;
}

/* From the units themselves, since clang writes no .debug_aranges. */
static bool add_units(tt_debug_info *lines, Dwarf *dwarf)
{
    unit next = {0};
    uint8_t type;
    for (Dwarf_CU *cu = NULL;
         dwarf && tt_dw.dwarf_get_units(dwarf, cu, &cu, NULL, &type, &next.top, &next.tree) == 0;) {
        if (type != DW_UT_compile && type != DW_UT_skeleton)
            continue;
        if (!next.tree.addr)
            next.tree = next.top;
        if (!add_ranges(&lines->unit_ranges, &next.top, lines->units.len) || !TT_PUSH(lines->units, next))
            return false;
    }
    return true;
}

tt_debug_info *tt_debug_info_new(const tt_binary *binary)
{
    tt_debug_info *lines = calloc(1, sizeof *lines);
    if (!lines || !add_symbols(lines, binary->files[0], SHT_DYNSYM) ||
        !add_symbols(lines, binary->files[0], SHT_SYMTAB) || !add_symbols(lines, binary->files[1], SHT_SYMTAB) ||
        !add_units(lines, binary->dwarf)) {
        tt_debug_info_free(lines);
        return NULL;
    }
    TT_SORT(lines->symbol_ranges, by_start);
    TT_SORT(lines->unit_ranges, by_start);
    return lines;
}

void tt_debug_info_free(tt_debug_info *lines)
{
    if (!lines)
        return;
    for (size_t i = 0; i < lines->units.len; i++)
        free(lines->units.at[i].function_ranges.at);
    TT_FREE_EACH(lines->symbol_ranges.at, lines->unit_ranges.at, lines->symbols.at, lines->units.at,
                 lines->functions.at);
    free(lines);
}

/* A function may be described inside a namespace, a class or, like a lambda, a function whose code is elsewhere. */
static bool add_functions(tt_debug_info *lines, unit *u, Dwarf_Die *parent, unsigned depth)
{
    Dwarf_Die die;
    for (int end = depth == MAX_NESTING || tt_dw.dwarf_child(parent, &die); !end;
         end = tt_dw.dwarf_siblingof(&die, &die)) {
        size_t before = u->function_ranges.len;
        if (tt_dw.dwarf_tag(&die) == DW_TAG_subprogram && !add_ranges(&u->function_ranges, &die, lines->functions.len))
            return false;
        if ((u->function_ranges.len > before && !TT_PUSH(lines->functions, die)) ||
            !add_functions(lines, u, &die, depth + 1))
            return false;
    }
    return true;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return tt_dw.dwarf_formstring(tt_dw.dwarf_attr_integrate(die, name, &attribute));
}

static bool number_of(Dwarf_Die *die, unsigned name, Dwarf_Word *number)
{
    Dwarf_Attribute attribute;
    return tt_dw.dwarf_formudata(tt_dw.dwarf_attr_integrate(die, name, &attribute), number) == 0;
}

static const char *mangled_name(Dwarf_Die *die)
{
    const char *name = text_of(die, DW_AT_linkage_name);
    if (!name)
        name = text_of(die, DW_AT_MIPS_linkage_name);
    return name && name[0] == '_' && name[1] == 'Z' ? name : NULL;
}

/* Replaces `scope` with the function that was inlined into it at the address, if there is one. */
static bool enter_inlined(Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die die;
    for (int end = tt_dw.dwarf_child(scope, &die); !end;) {
        int tag = tt_dw.dwarf_tag(&die);
        if ((tag != DW_TAG_inlined_subroutine && tag != DW_TAG_lexical_block) ||
            tt_dw.dwarf_haspc(&die, address) != 1) {
            end = tt_dw.dwarf_siblingof(&die, &die);
        } else if (tag == DW_TAG_lexical_block) {
            end = tt_dw.dwarf_child(&die, &die);
        } else {
            *scope = die;
            return true;
        }
    }
    return false;
}

static void place_call(unit *u, Dwarf_Die *inlined, tt_source_frame *frame)
{
    Dwarf_Files *files;
    Dwarf_Word file, line;
    if (number_of(inlined, DW_AT_call_file, &file) && number_of(inlined, DW_AT_call_line, &line) &&
        tt_dw.dwarf_getsrcfiles(&u->top, &files, NULL) == 0) {
        frame->file = tt_dw.dwarf_filesrc(files, file, NULL, NULL);
        frame->line = line;
    }
}

static void place_address(unit *u, uint64_t address, tt_source_frame *frame)
{
    Dwarf_Line *row = tt_dw.dwarf_getsrc_die(&u->top, address);
    int line;
    if (row && tt_dw.dwarf_lineno(row, &line) == 0 && line > 0) {
        frame->file = tt_dw.dwarf_linesrc(row, NULL, NULL);
        frame->line = (uint64_t)line;
    }
}

/* Outermost first. frames[0] comes with the symbol table's name. */
static size_t descend(tt_debug_info *lines, unit *u, uint64_t address, tt_source_frame *frames)
{
    const range *function = find(&u->function_ranges, address);
    Dwarf_Die scope = function ? lines->functions.at[function->owner] : (Dwarf_Die){0};
    for (size_t count = 1;; count++) {
        tt_source_frame *frame = &frames[count - 1];
        const char *mangled = function ? mangled_name(&scope) : NULL;
        const char *plain = function ? text_of(&scope, DW_AT_name) : NULL;
        /* gcc's DWARF has no mangled name for a function that is local to its file, but the symbol table may. */
        if (mangled || (plain && !(frame->symbol && strncmp(frame->symbol, "_Z", 2) == 0)))
            frame->symbol = mangled ? mangled : plain;
        frame->folder = text_of(&u->top, DW_AT_comp_dir);
        if (!function || !enter_inlined(&scope, address)) {
            place_address(u, address, frame);
            return count;
        }
        place_call(u, &scope, frame);
        if (count == TT_MAX_INLINED)
            return count;
        frames[count] = (tt_source_frame){0};
    }
}

size_t tt_debug_info_at(tt_debug_info *lines, uint64_t address, tt_source_frame frames[TT_MAX_INLINED])
{
    const range *symbol = find(&lines->symbol_ranges, address), *in_unit = find(&lines->unit_ranges, address);
    frames[0] = (tt_source_frame){.symbol = symbol ? lines->symbols.at[symbol->owner] : NULL};
    if (!in_unit)
        return 1;
    unit *u = &lines->units.at[in_unit->owner];
    if (!u->indexed) {
        if (!add_functions(lines, u, &u->tree, 0))
            return 0;
        TT_SORT(u->function_ranges, by_start);
        u->indexed = true;
    }
    size_t count = descend(lines, u, address, frames);
    for (size_t i = 0; i < count / 2; i++) {
        tt_source_frame outer = frames[i];
        frames[i] = frames[count - 1 - i];
        frames[count - 1 - i] = outer;
    }
    return count;
}
