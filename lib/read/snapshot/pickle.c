/* The pickle machine, less every opcode that names or calls an object. */
#include "read/snapshot/pickle.h"

#include <inttypes.h>

#include "base/bytes.h"
#include "util/arrays.h"

/* clang-format off */
enum {
    MARK = '(', STOP = '.', NONE = 'N', BININT = 'J', BININT1 = 'K', BININT2 = 'M', BINFLOAT = 'G', BINSTRING = 'T',
    SHORT_BINSTRING = 'U', BINUNICODE = 'X', BINBYTES = 'B', SHORT_BINBYTES = 'C', EMPTY_LIST = ']', APPEND = 'a',
    APPENDS = 'e', EMPTY_DICT = '}', SETITEM = 's', SETITEMS = 'u', EMPTY_TUPLE = ')', TUPLE = 't', BINGET = 'h',
    LONG_BINGET = 'j', BINPUT = 'q', LONG_BINPUT = 'r', PROTO = 0x80, TUPLE1 = 0x85, TUPLE2, TUPLE3, NEWTRUE, NEWFALSE,
    LONG1, LONG4, SHORT_BINUNICODE, BINUNICODE8, BINBYTES8, EMPTY_SET, ADDITEMS, FROZENSET, MEMOIZE = 0x94, FRAME,
    BYTEARRAY8,
};

/* The bytes after each opcode: its argument, or the length of that. */
static const uint8_t operand_size[256] = {
    [BININT1] = 1, [BINGET] = 1, [BINPUT] = 1, [PROTO] = 1, [LONG1] = 1, [SHORT_BINUNICODE] = 1, [SHORT_BINBYTES] = 1,
    [SHORT_BINSTRING] = 1, [BININT2] = 2, [BININT] = 4, [LONG_BINGET] = 4, [LONG_BINPUT] = 4, [LONG4] = 4,
    [BINUNICODE] = 4, [BINBYTES] = 4, [BINSTRING] = 4, [BINFLOAT] = 8, [FRAME] = 8, [BINUNICODE8] = 8, [BINBYTES8] = 8,
    [BYTEARRAY8] = 8,
};

static const char *const object_opcodes[256] = {
    ['c'] = "GLOBAL", ['R'] = "REDUCE", ['b'] = "BUILD", ['i'] = "INST", ['o'] = "OBJ", ['P'] = "PERSID",
    ['Q'] = "BINPERSID", [0x81] = "NEWOBJ", [0x82] = "EXT1", [0x83] = "EXT2", [0x84] = "EXT4", [0x92] = "NEWOBJ_EX",
    [0x93] = "STACK_GLOBAL", [0x97] = "NEXT_BUFFER", [0x98] = "READONLY_BUFFER",
};
/* clang-format on */

enum { LONGEST_OPCODE = 9, MAX_DEPTH = 256, MAX_TEXT = 32 << 20, MAX_CONTENT = 1 << (32 - TT_PY_TYPE_BITS) };
enum { VISITS_PER_BYTE = 8, LEAST_VISITS = 1 << 22 };

/* What a value on the stack has in place of its index in the memo. */
#define NOT_MEMOIZED UINT32_MAX
#define FROM_MEMO (UINT32_MAX - 1)

typedef struct {
    tt_pickle *out;
    tt_input *input;
    tt_error *err;
    /* The bytes in hand. Before `safe`, an opcode's operand is there, and the stack and the memo have room. */
    const uint8_t *start, *at, *safe, *end;
    uint64_t offset; /* Of `start`. */
    /* Adding to a list or dict makes a new value, which takes the old one's place in the memo. That is sound only while
     * nothing has fetched it, and a pickler fetches what is unfinished only if that contains itself. */
    tt_values stack, homes, memo;
    TT_VEC(bool) fetched;
    size_t marks[MAX_DEPTH], depth, floor;
    tt_values keys;
    uint32_t shape; /* The last dict's. */
    tt_value empty_list, empty_dict;
    bool stopped;
} machine;

static tt_status fail(const machine *m, tt_status status, const char *cause)
{
    return tt_fail(m->err, status, "%s: byte %" PRIu64 ": %s", m->out->path, m->offset + (uint64_t)(m->at - m->start),
                   cause);
}

#define DAMAGED(m, cause) fail(m, TT_BAD_INPUT, "the pickle is damaged: " cause "; copy it or dump it again")

/* Brings `least` bytes in hand, or all that are left. */
static tt_status look_ahead(machine *m, size_t least)
{
    tt_str bytes;
    m->input->taken += (size_t)(m->at - m->start);
    m->offset += (uint64_t)(m->at - m->start);
    TT_TRY(tt_input_peek(m->input, least, &bytes, m->err));
    m->safe = m->at = m->start = (const uint8_t *)bytes.at;
    m->end = m->start + bytes.len;
    return TT_OK;
}

static tt_status cut_off(machine *m)
{
    m->at = m->end;
    return fail(m, TT_BAD_INPUT, "the pickle is cut off, and a part of one cannot be read; copy it or dump it again");
}

static tt_status refill(machine *m)
{
    TT_TRY(look_ahead(m, LONGEST_OPCODE));
    size_t len = TT_MIN((size_t)(m->end - m->at), TT_PEEK_SIZE);
    if (!len || len <= operand_size[*m->at])
        return cut_off(m);
    m->safe = m->at + (len < LONGEST_OPCODE ? 1 : len - LONGEST_OPCODE + 1);
    if (m->memo.len >= MAX_CONTENT || m->out->words.len >= MAX_CONTENT - MAX_TEXT ||
        m->out->shared.items.len >= MAX_CONTENT - MAX_TEXT || m->stack.len >= MAX_TEXT / 2)
        return fail(m, TT_BAD_INPUT, "the pickle holds too many values; record the snapshot with a lower max_entries");
    TT_NEED(TT_RESERVE(m->stack, m->stack.len + len) && TT_RESERVE(m->homes, m->stack.len + len) &&
                TT_RESERVE(m->memo, m->memo.len + len) && TT_RESERVE(m->fetched, m->memo.len + len),
            m->err);
    return TT_OK;
}

static inline tt_status push(machine *m, tt_value value)
{
    m->stack.at[m->stack.len] = value;
    m->homes.at[m->stack.len++] = NOT_MEMOIZED;
    return TT_OK;
}

static inline tt_status push_integer(machine *m, uint64_t number)
{
    if (number < MAX_CONTENT)
        return push(m, tt_py_value(TT_PY_SMALL, (uint32_t)number));
    tt_values *words = &m->out->words;
    TT_NEED(TT_RESERVE(*words, words->len + 2), m->err);
    memcpy(words->at + words->len, &number, sizeof number);
    words->len += 2;
    return push(m, tt_py_value(TT_PY_WIDE, (uint32_t)words->len - 2));
}

static inline tt_status push_long(machine *m, const uint8_t *bytes, size_t len)
{
    if (len > 9 || (len == 9 && bytes[8]))
        return push(m, TT_PY_OTHER);
    if (len && len < 8 && m->end - bytes >= 8) { /* An address or a time, in one load. */
        unsigned spare = 64 - 8 * (unsigned)len;
        return push_integer(m, (uint64_t)((int64_t)(tt_load64(bytes) << spare) >> spare));
    }
    uint64_t number = len && bytes[len - 1] >> 7 ? UINT64_MAX : 0;
    while (len)
        number = number << 8 | bytes[--len];
    return push_integer(m, number);
}

/* An opcode whose operand is the length of what follows. */
static inline tt_status push_counted(machine *m, unsigned opcode, uint64_t len)
{
    size_t head = 1 + (size_t)operand_size[opcode];
    if (len > MAX_TEXT)
        return fail(m, TT_NOT_A_TRACE, "not a memory snapshot, or a damaged one: a string claims over 32 MiB");
    if (TT_UNLIKELY(head + len > (size_t)(m->end - m->at))) {
        TT_TRY(look_ahead(m, head + len));
        if (head + len > (size_t)(m->end - m->at))
            return cut_off(m);
    }
    const uint8_t *bytes = m->at + head;
    m->at += len;
    if (opcode == LONG1 || opcode == LONG4)
        return push_long(m, bytes, len);
    uint32_t id = tt_intern(&m->out->shared, (tt_str){(const char *)bytes, len});
    TT_NEED(id != TT_NONE, m->err);
    return push(m, tt_py_value(TT_PY_TEXT, id));
}

static uint32_t share(machine *m, const tt_value *words, size_t count)
{
    return tt_intern(&m->out->shared, (tt_str){(const char *)words, count * sizeof *words});
}

/* Each of these two replaces the value at `target` on the stack with one that also has the items above it. */
static inline tt_status extend_list(machine *m, size_t target)
{
    tt_value *list = &m->stack.at[target];
    if (*list == m->empty_list)
        *list = 0;
    uint32_t id = share(m, list, m->stack.len - target);
    TT_NEED(id != TT_NONE, m->err);
    *list = tt_py_value(TT_PY_LIST, id);
    return TT_OK;
}

static inline tt_status extend_dict(machine *m, size_t target)
{
    tt_value *dict = &m->stack.at[target];
    tt_values *words = &m->out->words;
    size_t count = (m->stack.len - target) / 2 + 1;
    TT_NEED(TT_RESERVE(m->keys, count) && TT_RESERVE(*words, words->len + count), m->err);
    tt_value *keys = m->keys.at, *values = words->at + words->len, before = *dict == m->empty_dict ? 0 : *dict;
    bool same_shape = m->keys.len == count && keys[0] == before, is_record = false;
    keys[0] = before;
    for (size_t i = 1; i < count; i++) {
        same_shape = same_shape && keys[i] == dict[2 * i - 1];
        keys[i] = dict[2 * i - 1];
        values[i] = dict[2 * i];
        is_record |= tt_py_type_of(values[i]) == TT_PY_WIDE;
    }
    m->keys.len = count;
    TT_NEED(same_shape || (m->shape = share(m, keys, count)) != TT_NONE, m->err);
    values[0] = m->shape;
    uint32_t at = is_record ? (uint32_t)words->len : share(m, values, count);
    TT_NEED(at != TT_NONE, m->err);
    words->len += is_record ? count : 0;
    *dict = tt_py_value(is_record ? TT_PY_RECORD : TT_PY_DICT, at);
    return TT_OK;
}

/* Moves the top `count` values into the list or dict below them. */
static inline tt_status add_items(machine *m, size_t count, bool to_dict)
{
    if (m->stack.len - m->floor <= count)
        return DAMAGED(m, "it adds items to nothing");
    size_t target = m->stack.len - count - 1;
    tt_py_type type = tt_py_type_of(m->stack.at[target]);
    if (to_dict ? type < TT_PY_DICT || count % 2 : type != TT_PY_LIST)
        return DAMAGED(m, "it adds items that do not fit their container");
    uint32_t home = m->homes.at[target];
    if (home == FROM_MEMO || (home != NOT_MEMOIZED && m->fetched.at[home]))
        return fail(m, TT_NOT_A_TRACE, "not a memory snapshot, or a damaged one: a list or dict contains itself");
    if (count)
        TT_TRY(to_dict ? extend_dict(m, target) : extend_list(m, target));
    if (home != NOT_MEMOIZED)
        m->memo.at[home] = m->stack.at[target];
    m->stack.len = target + 1;
    return TT_OK;
}

static tt_status make_tuple(machine *m, size_t count)
{
    if (m->stack.len - m->floor < count)
        return DAMAGED(m, "a tuple lacks its items");
    size_t first = m->stack.len++ - count;
    memmove(m->stack.at + first + 1, m->stack.at + first, count * sizeof *m->stack.at);
    m->stack.at[first] = m->empty_list;
    m->homes.at[first] = NOT_MEMOIZED;
    return add_items(m, count, false);
}

static inline tt_status close_mark(machine *m, unsigned opcode)
{
    if (!m->depth)
        return DAMAGED(m, "it ends items that never began");
    size_t count = m->stack.len - m->floor;
    m->floor = m->marks[--m->depth];
    return opcode == TUPLE || opcode == FROZENSET ? make_tuple(m, count) : add_items(m, count, opcode == SETITEMS);
}

/* Picklers number what they store in turn. */
static inline tt_status memoize(machine *m, size_t index)
{
    if (m->stack.len == m->floor || index != m->memo.len)
        return DAMAGED(m, "it stores a value out of turn");
    m->memo.at[index] = m->stack.at[m->stack.len - 1];
    m->fetched.at[m->memo.len++] = false;
    uint32_t *home = &m->homes.at[m->stack.len - 1];
    *home = *home == NOT_MEMOIZED ? (uint32_t)index : FROM_MEMO;
    return TT_OK;
}

/* Most of a snapshot is runs of these: the frames of a stack, and keys. */
static inline tt_status fetch_run(machine *m)
{
    const uint8_t *at = m->at, *safe = m->safe;
    const tt_value *memo = m->memo.at;
    tt_value *stack = m->stack.at, *homes = m->homes.at;
    bool *fetched = m->fetched.at, known = true;
    size_t top = m->stack.len, stored = m->memo.len;
    do {
        bool is_long = *at == LONG_BINGET;
        uint32_t index = is_long ? tt_load32(at + 1) : at[1];
        if (TT_UNLIKELY(index >= stored)) {
            known = false;
            break;
        }
        fetched[index] = true;
        stack[top] = memo[index];
        homes[top++] = FROM_MEMO;
        at += is_long ? 5 : 2;
    } while (at < safe && (*at == BINGET || *at == LONG_BINGET));
    m->at = at;
    m->stack.len = top;
    return known ? TT_OK : DAMAGED(m, "it refers to a value that it never stored");
}

static tt_status refuse(const machine *m, unsigned opcode)
{
    if (!object_opcodes[opcode])
        return DAMAGED(m, "no pickler writes this byte as an opcode");
    return tt_fail_in(m->err, TT_NOT_A_TRACE, m->out->path,
                      "byte %" PRIu64 ": the pickle names or calls a Python object (opcode %s), which could run code; "
                      "only plain data is read, as torch.cuda.memory._dump_snapshot writes it",
                      m->offset + (uint64_t)(m->at - m->start), object_opcodes[opcode]);
}

/* Carries out one opcode, and leaves it to the caller to step over that and its operand. */
static inline tt_status carry_out(machine *m, unsigned opcode)
{
    const uint8_t *operand = m->at + 1;
    switch (opcode) {
    case MARK:
        if (m->depth == MAX_DEPTH)
            return fail(m, TT_NOT_A_TRACE, "not a memory snapshot, or a damaged one: it is nested over 256 deep");
        m->marks[m->depth++] = m->floor;
        m->floor = m->stack.len;
        return TT_OK;
    case MEMOIZE:
        return memoize(m, m->memo.len);
    case BINPUT:
        return memoize(m, *operand);
    case LONG_BINPUT:
        return memoize(m, tt_load32(operand));
    case NONE:
    case BINFLOAT:
        return push(m, TT_PY_OTHER);
    case NEWTRUE:
    case NEWFALSE:
        return push_integer(m, opcode == NEWTRUE);
    case BININT1:
        return push_integer(m, *operand);
    case BININT2:
        return push_integer(m, operand[0] | (unsigned)operand[1] << 8);
    case BININT:
        return push_integer(m, (uint64_t)(int64_t)(int32_t)tt_load32(operand));
    case LONG1:
    case SHORT_BINUNICODE:
    case SHORT_BINBYTES:
    case SHORT_BINSTRING:
        return push_counted(m, opcode, *operand);
    case LONG4:
    case BINUNICODE:
    case BINBYTES:
    case BINSTRING:
        return push_counted(m, opcode, tt_load32(operand));
    case BINUNICODE8:
    case BINBYTES8:
    case BYTEARRAY8:
        return push_counted(m, opcode, tt_load64(operand));
    case EMPTY_LIST:
    case EMPTY_TUPLE:
    case EMPTY_SET:
        return push(m, m->empty_list);
    case EMPTY_DICT:
        return push(m, m->empty_dict);
    case APPEND:
    case SETITEM:
        return add_items(m, opcode == SETITEM ? 2 : 1, opcode == SETITEM);
    case TUPLE1:
    case TUPLE2:
    case TUPLE3:
        return make_tuple(m, opcode - TUPLE1 + 1);
    case APPENDS:
    case SETITEMS:
    case ADDITEMS:
    case TUPLE:
    case FROZENSET:
        return close_mark(m, opcode);
    case PROTO:
    case FRAME: /* Only a hint of how much to read at once. */
        return TT_OK;
    case STOP:
        m->stopped = true;
        return m->stack.len == 1 && !m->depth ? TT_OK : DAMAGED(m, "it stops with other than one value");
    default:
        return refuse(m, opcode);
    }
}

static tt_status run(machine *m)
{
    while (!m->stopped) {
        if (TT_UNLIKELY(m->at >= m->safe))
            TT_TRY(refill(m));
        unsigned opcode = *m->at;
        if (opcode == BINGET || opcode == LONG_BINGET) {
            TT_TRY(fetch_run(m));
        } else {
            TT_TRY(carry_out(m, opcode));
            m->at += 1 + operand_size[opcode];
        }
    }
    m->out->top = m->stack.at[0];
    TT_TRY(look_ahead(m, 1)); /* A compressed file's checksum comes after its data. */
    m->out->size = m->offset;
    m->out->allowance = (int64_t)m->offset * VISITS_PER_BYTE + LEAST_VISITS;
    m->out->has_more = m->at < m->end;
    return TT_OK;
}

tt_status tt_pickle_read(tt_pickle *pickle, tt_input *input, const char *const *known, uint32_t count, tt_error *err)
{
    machine m = {.out = pickle, .input = input, .err = err};
    pickle->path = input->file->name;
    for (uint32_t i = 0; i < count; i++)
        TT_NEED(tt_intern(&pickle->shared, tt_cstr(known[i])) == i, err);
    uint32_t nothing = share(&m, &(tt_value){0}, 1), no_pairs = share(&m, &nothing, 1);
    TT_NEED(nothing != TT_NONE && no_pairs != TT_NONE, err);
    m.empty_list = tt_py_value(TT_PY_LIST, nothing);
    m.empty_dict = tt_py_value(TT_PY_DICT, no_pairs);
    tt_status status = run(&m);
    TT_FREE_EACH(m.stack.at, m.homes.at, m.memo.at, m.fetched.at, m.keys.at);
    return status;
}
