/* The tables are those of loaded code, and are trusted as the C++ runtime trusts them. The formats are defined by
 * DWARF 5, section 6.4, and the Linux Standard Base's chapter on exception frames. */
#include "adapters/malloc/cfi.h"

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

enum { RBP = 6, RSP = 7, RETURN_ADDRESS = 16, MAX_REMEMBERED = 8 };
enum { PE_UDATA4 = 0x03, PE_SDATA4 = 0x0b, PE_DATAREL = 0x30, OP_DEREF = 0x06, OP_BREG_RBP = 0x76 };
enum {
    CFA_NOP,
    CFA_ADVANCE_LOC1 = 2,
    CFA_ADVANCE_LOC2,
    CFA_ADVANCE_LOC4,
    CFA_OFFSET_EXTENDED,
    CFA_RESTORE_EXTENDED,
    CFA_UNDEFINED,
    CFA_SAME_VALUE,
    CFA_REGISTER,
    CFA_REMEMBER_STATE,
    CFA_RESTORE_STATE,
    CFA_DEF_CFA,
    CFA_DEF_CFA_REGISTER,
    CFA_DEF_CFA_OFFSET,
    CFA_DEF_CFA_EXPRESSION,
    CFA_EXPRESSION,
    CFA_OFFSET_EXTENDED_SF,
    CFA_DEF_CFA_SF,
    CFA_DEF_CFA_OFFSET_SF,
    CFA_GNU_ARGS_SIZE = 0x2e,
    CFA_ADVANCE_LOC = 0x40, /* These three have an operand in their low bits. */
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
};

/* Where a register is saved: an offset from the frame's top, or one of these. */
enum { UNCHANGED = 0, AT_RBP = 1, ELSEWHERE = 2 };
/* In place of the register that the top is counted from. */
enum { STORED_NEAR_RBP = -1, COMPUTED = -2 };

typedef struct {
    int64_t base, top, fp, return_address;
} row;

typedef struct {
    const uint8_t *at;
    uint64_t code_unit;
    int64_t data_unit;
    uint64_t reached, wanted; /* Offsets into the function. */
    row now, initial, remembered[MAX_REMEMBERED];
    size_t depth;
} machine;

static uint64_t fixed(const uint8_t **at, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, *at, size);
    *at += size;
    return value;
}

static uint64_t leb(const uint8_t **at, bool is_signed)
{
    uint64_t value = 0;
    unsigned shift = 0, byte;
    do {
        byte = *(*at)++;
        value |= shift < 64 ? (uint64_t)(byte & 0x7f) << shift : 0;
        shift += 7;
    } while (byte & 0x80);
    return is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
}

static int64_t uleb(const uint8_t **at)
{
    return (int64_t)leb(at, false);
}

static int64_t sleb(const uint8_t **at)
{
    return (int64_t)leb(at, true);
}

/* The bits of an encoded pointer, with no base added. */
static uint64_t encoded(const uint8_t **at, unsigned encoding)
{
    static const uint8_t sizes[8] = {8, 0, 2, 4, 8};
    size_t size = sizes[encoding & 7];
    return size ? fixed(at, size) : leb(at, false);
}

/* The entry of the last function that starts at or before `pc`, and how far before. */
static const uint8_t *find_entry(const uint8_t *index, uintptr_t pc, uint64_t *offset)
{
    if (!index || index[0] != 1 || index[2] != PE_UDATA4 || index[3] != (PE_DATAREL | PE_SDATA4))
        return NULL;
    const uint8_t *at = index + 4;
    encoded(&at, index[1]);
    size_t low = 0, high = fixed(&at, 4);
    int64_t wanted = (int64_t)(pc - (uintptr_t)index);
    const uint8_t *entry = NULL;
    while (low < high) {
        size_t middle = (low + high) / 2;
        int32_t pair[2];
        memcpy(pair, at + middle * sizeof pair, sizeof pair);
        if (pair[0] > wanted) {
            high = middle;
        } else {
            low = middle + 1;
            entry = index + pair[1];
            *offset = (uint64_t)(wanted - pair[0]);
        }
    }
    return entry;
}

static void save(machine *m, int64_t reg, int64_t where)
{
    if (reg == RBP)
        m->now.fp = where;
    else if (reg == RETURN_ADDRESS)
        m->now.return_address = where;
}

static void restore(machine *m, int64_t reg)
{
    save(m, reg, reg == RBP ? m->initial.fp : m->initial.return_address);
}

/* Passes an expression, and says whether it is rbp plus `*offset`, followed by a dereference or not as `deref` says. */
static bool is_near_rbp(machine *m, bool deref, int64_t *offset)
{
    int64_t size = uleb(&m->at);
    const uint8_t *at = m->at;
    m->at += size;
    if (size < 2 || *at++ != OP_BREG_RBP)
        return false;
    *offset = sleb(&at);
    return at + deref == m->at && (!deref || *at == OP_DEREF);
}

/* False for an instruction that no compiler is known to emit. */
static bool step(machine *m)
{
    unsigned code = *m->at++, low = code & 0x3f;
    int64_t reg, offset;
    switch (code < CFA_ADVANCE_LOC ? code : code - low) {
    case CFA_NOP:
        return true;
    case CFA_ADVANCE_LOC:
        m->reached += low * m->code_unit;
        return true;
    case CFA_ADVANCE_LOC1:
    case CFA_ADVANCE_LOC2:
    case CFA_ADVANCE_LOC4:
        m->reached += fixed(&m->at, 1u << (code - CFA_ADVANCE_LOC1)) * m->code_unit;
        return true;
    case CFA_OFFSET:
        save(m, low, uleb(&m->at) * m->data_unit);
        return true;
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_EXTENDED_SF:
        reg = uleb(&m->at);
        save(m, reg, (int64_t)leb(&m->at, code == CFA_OFFSET_EXTENDED_SF) * m->data_unit);
        return true;
    case CFA_RESTORE:
        restore(m, low);
        return true;
    case CFA_RESTORE_EXTENDED:
        restore(m, uleb(&m->at));
        return true;
    case CFA_SAME_VALUE:
        save(m, uleb(&m->at), UNCHANGED);
        return true;
    case CFA_UNDEFINED:
        save(m, uleb(&m->at), ELSEWHERE);
        return true;
    case CFA_REGISTER:
        save(m, uleb(&m->at), ELSEWHERE);
        uleb(&m->at);
        return true;
    case CFA_EXPRESSION:
        reg = uleb(&m->at);
        save(m, reg, is_near_rbp(m, false, &offset) && !offset ? AT_RBP : ELSEWHERE);
        return true;
    case CFA_REMEMBER_STATE:
        if (m->depth == MAX_REMEMBERED)
            return false;
        m->remembered[m->depth++] = m->now;
        return true;
    case CFA_RESTORE_STATE:
        if (!m->depth)
            return false;
        m->now = m->remembered[--m->depth];
        return true;
    case CFA_DEF_CFA:
    case CFA_DEF_CFA_SF:
        m->now.base = uleb(&m->at);
        m->now.top = code == CFA_DEF_CFA ? uleb(&m->at) : sleb(&m->at) * m->data_unit;
        return true;
    case CFA_DEF_CFA_REGISTER:
        m->now.base = uleb(&m->at);
        return true;
    case CFA_DEF_CFA_OFFSET:
    case CFA_DEF_CFA_OFFSET_SF:
        m->now.top = code == CFA_DEF_CFA_OFFSET ? uleb(&m->at) : sleb(&m->at) * m->data_unit;
        return true;
    case CFA_DEF_CFA_EXPRESSION:
        m->now.base = is_near_rbp(m, true, &m->now.top) ? STORED_NEAR_RBP : COMPUTED;
        return true;
    case CFA_GNU_ARGS_SIZE:
        uleb(&m->at);
        return true;
    default:
        return false;
    }
}

static bool run(machine *m, const uint8_t *from, const uint8_t *to)
{
    for (m->at = from; m->at < to && m->reached <= m->wanted;)
        if (!step(m))
            return false;
    return true;
}

/* Passes a record's length, and returns its end. NULL for the 64-bit form. */
static const uint8_t *open_record(const uint8_t **at)
{
    uint64_t size = fixed(at, 4);
    return size == UINT32_MAX ? NULL : *at + size;
}

/* Runs the part that entries share, and tells how they encode addresses. */
static bool run_common(machine *m, const uint8_t *at, unsigned *encoding)
{
    const uint8_t *end = open_record(&at);
    unsigned version = at[4];
    const char *letters = (const char *)at + 5;
    if (!end || (version != 1 && version != 3) || letters[0] != 'z')
        return false;
    at += 5 + strlen(letters) + 1;
    m->code_unit = leb(&at, false);
    m->data_unit = sleb(&at);
    if (*at++ != RETURN_ADDRESS)
        return false;
    int64_t size = uleb(&at);
    const uint8_t *instructions = at + size;
    for (const char *letter = letters + 1; *letter; letter++) {
        if (!strchr("LPR", *letter)) /* Such as S, a signal's frame. */
            return false;
        unsigned given = *at++;
        if (*letter == 'R')
            *encoding = given;
        else if (*letter == 'P')
            encoded(&at, given);
    }
    return run(m, instructions, end);
}

static bool find_row(machine *m, const uint8_t *frame_index, uintptr_t pc)
{
    const uint8_t *at = find_entry(frame_index, pc, &m->wanted), *end = at ? open_record(&at) : NULL;
    if (!end)
        return false;
    const uint8_t *pointer = at;
    unsigned encoding = 0;
    if (!run_common(m, pointer - fixed(&at, 4), &encoding))
        return false;
    m->initial = m->now;
    encoded(&at, encoding); /* The function's start, which the index gave. */
    if (m->wanted >= encoded(&at, encoding))
        return false;
    int64_t size = uleb(&at);
    return run(m, at + size, end);
}

tt_unwind_rule tt_cfi_rule(const uint8_t *frame_index, uintptr_t pc)
{
    machine m = {.now.base = COMPUTED};
    const row *r = &m.now;
    if (!find_row(&m, frame_index, pc) || r->return_address != -8 || r->top != (int32_t)r->top)
        return (tt_unwind_rule){TT_TOP_NOWHERE, 0, 0};
    if (r->base == STORED_NEAR_RBP && r->fp == AT_RBP)
        return (tt_unwind_rule){TT_TOP_STORED, (int32_t)r->top, 0};
    if ((r->base != RSP && r->base != RBP) || r->fp > 0 || r->fp < INT16_MIN)
        return (tt_unwind_rule){TT_TOP_NOWHERE, 0, 0};
    return (tt_unwind_rule){r->base == RSP ? TT_TOP_FROM_SP : TT_TOP_FROM_FP, (int32_t)r->top, (int16_t)r->fp};
}
