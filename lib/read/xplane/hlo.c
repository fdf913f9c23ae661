/* Flops are those of matrix products and convolutions, as for PyTorch's ops, and bytes are an op's operands and
 * results. Field numbers are those of xla/service/hlo.proto and xla/xla_data.proto. */
#include "read/xplane/hlo.h"

#include <inttypes.h>

#include "util/arrays.h"
#include "util/json_value.h"
#include "util/text.h"

enum { MOST_RANK = 16, MOST_OPERANDS_SHOWN = 16, MOST_INSTRUCTIONS = 4 << 20 };

typedef struct {
    uint32_t type, rank;
    size_t dims_at; /* In the program's `dims`. */
    double bytes;   /* Of a tuple, all but the workspace that a library's call returns. */
} shape;

typedef struct {
    double flops;
    bool reads_part; /* It slices an operand, whose size then says nothing of what is read. */
} cost;

typedef struct {
    tt_hlo_programs *programs;
    tt_wire *wire;
    uint64_t id;
    TT_VEC(int64_t) dims, numbers;
    TT_VEC(shape) shapes, operands;
    tt_map shape_by_id; /* Of the instructions of the computation in hand. */
    TT_VEC(cost) computations;
    tt_map computation_by_id;
    tt_buf text;
} program;

typedef struct {
    tt_str name, opcode, shape, window, convolution, dot, target, config;
    uint64_t id;
    cost called;
} instruction;

/* By PrimitiveType. */
static const struct {
    const char *name;
    uint8_t bits;
} types[] = {
    [1] = {"pred", 8},        [2] = {"s8", 8},          [3] = {"s16", 16},      [4] = {"s32", 32},
    [5] = {"s64", 64},        [6] = {"u8", 8},          [7] = {"u16", 16},      [8] = {"u32", 32},
    [9] = {"u64", 64},        [10] = {"f16", 16},       [11] = {"f32", 32},     [12] = {"f64", 64},
    [15] = {"c64", 64},       [16] = {"bf16", 16},      [18] = {"c128", 128},   [19] = {"f8e5m2", 8},
    [20] = {"f8e4m3fn", 8},   [21] = {"s4", 4},         [22] = {"u4", 4},       [23] = {"f8e4m3b11fnuz", 8},
    [24] = {"f8e5m2fnuz", 8}, [25] = {"f8e4m3fnuz", 8}, [26] = {"s2", 2},       [27] = {"u2", 2},
    [28] = {"f8e4m3", 8},     [29] = {"f8e3m4", 8},     [32] = {"f4e2m1fn", 4}, [33] = {"f8e8m0fnu", 8},
};

#define IS(text, literal) tt_str_equal(text, TT_STR(literal))

/* Sets `numbers` to a repeated field, packed or not. */
static void read_numbers(program *p, tt_str message, unsigned number)
{
    tt_proto in = tt_proto_of(message);
    p->numbers.len = 0;
    for (tt_proto_field field; tt_proto_next(&in, &field);) {
        if (field.tag == TT_NUMBER_FIELD(number))
            tt_wire_need(p->wire, TT_PUSH(p->numbers, (int64_t)field.value));
        if (field.tag != TT_BYTES_FIELD(number))
            continue;
        tt_bytes packed = {(const uint8_t *)field.bytes.at, (const uint8_t *)field.bytes.at + field.bytes.len, false};
        enum { MOST_NUMBERS = 1 << 20 };
        while (packed.at < packed.end && p->numbers.len < MOST_NUMBERS && p->wire->status == TT_OK)
            tt_wire_need(p->wire, TT_PUSH(p->numbers, (int64_t)tt_read_varint(&packed)));
    }
    tt_wire_check(p->wire, &in);
}

/* 0 if it is absent. */
static int64_t number_in(program *p, tt_str message, unsigned number)
{
    read_numbers(p, message, number);
    return p->numbers.len ? p->numbers.at[0] : 0;
}

static double size_of(const program *p, const shape *s, int64_t axis)
{
    return axis >= 0 && axis < s->rank ? (double)p->dims.at[s->dims_at + (size_t)axis] : 0;
}

static double elements_of(const program *p, const shape *s)
{
    double count = 1;
    for (uint32_t axis = 0; axis < s->rank; axis++)
        count *= size_of(p, s, axis);
    return count;
}

static shape read_array(program *p, tt_str message)
{
    enum { ELEMENT_TYPE = 2, DIMENSIONS = 3 };
    uint64_t type = (uint64_t)number_in(p, message, ELEMENT_TYPE);
    read_numbers(p, message, DIMENSIONS);
    shape s = {.type = type < TT_COUNT(types) ? (uint32_t)type : 0, .dims_at = p->dims.len};
    if (p->numbers.len > MOST_RANK)
        return (shape){0};
    for (; s.rank < p->numbers.len && TT_PUSH(p->dims, p->numbers.at[s.rank]); s.rank++)
        ;
    tt_wire_need(p->wire, s.rank == p->numbers.len);
    s.bytes = elements_of(p, &s) * types[s.type].bits / 8;
    return s;
}

/* A tuple has the type and sizes of its first item. */
static shape read_shape(program *p, tt_str message, bool has_workspace)
{
    enum { TUPLE_SHAPES = 4 };
    shape whole = read_array(p, message);
    tt_proto in = tt_proto_of(message);
    bool is_first = true;
    for (tt_proto_field field; tt_proto_next(&in, &field);) {
        if (field.tag != TT_BYTES_FIELD(TUPLE_SHAPES))
            continue;
        size_t dims = p->dims.len;
        shape item = read_array(p, field.bytes);
        if (is_first) {
            whole = item;
        } else {
            p->dims.len = dims;
            whole.bytes += has_workspace && item.rank == 1 && types[item.type].bits == 8 ? 0 : item.bytes;
        }
        is_first = false;
    }
    return whole;
}

/* The sizes of the first operand along the axes in `numbers` are summed over. */
static double product_flops(const program *p, const shape *result)
{
    double flops = 2 * elements_of(p, result);
    for (size_t i = 0; i < p->numbers.len; i++)
        flops *= size_of(p, &p->operands.at[0], p->numbers.at[i]);
    return flops;
}

/* A call of cuBLAS or hipBLASLt has its axes in JSON, where 64-bit numbers are strings. */
static double gemm_flops(program *p, const instruction *it, const shape *result)
{
    bool failed = false;
    json_t *config = tt_json_load(it->config, 0, NULL, &failed), *gemm = json_object_get(config, "gemm_backend_config");
    json_t *numbers = json_object_get(gemm ? gemm : config, "dot_dimension_numbers");
    json_t *axes = json_object_get(numbers, "lhs_contracting_dimensions");
    p->numbers.len = 0;
    for (size_t i = 0; i < json_array_size(axes); i++) {
        const json_t *axis = json_array_get(axes, i);
        const char *text = json_string_value(axis);
        failed |= !TT_PUSH(p->numbers, text ? strtoll(text, NULL, 10) : json_integer_value(axis));
    }
    json_decref(config);
    tt_wire_need(p->wire, !failed);
    return p->numbers.len ? product_flops(p, result) : 0;
}

/* Every weight meets every position of the output, but for the holes of a dilated input. */
static double convolution_flops(program *p, const instruction *it, const shape *output, const shape *weights)
{
    enum { KERNEL_OUTPUT_FEATURE = 4, WINDOW_DIMENSION = 1, BASE_DILATION = 6 };
    double features = size_of(p, weights, number_in(p, it->convolution, KERNEL_OUTPUT_FEATURE));
    double flops = features > 0 ? 2 * elements_of(p, output) / features * elements_of(p, weights) : 0;
    tt_proto in = tt_proto_of(it->window);
    for (tt_proto_field field; tt_proto_next(&in, &field);) {
        int64_t dilation = field.tag == TT_BYTES_FIELD(WINDOW_DIMENSION) ? number_in(p, field.bytes, BASE_DILATION) : 1;
        flops /= (double)TT_MAX(dilation, 1);
    }
    return flops;
}

static double flops_of(program *p, const instruction *it, const shape *result)
{
    enum { LHS_CONTRACTING = 1 };
    if (IS(it->opcode, "fusion"))
        return it->called.flops;
    if (p->operands.len < 2)
        return 0;
    const shape *first = &p->operands.at[0], *second = &p->operands.at[1];
    if (IS(it->opcode, "dot")) {
        read_numbers(p, it->dot, LHS_CONTRACTING);
        return product_flops(p, result);
    }
    if (tt_str_starts(it->target, TT_STR("__cublas$")))
        return gemm_flops(p, it, result);
    if (IS(it->target, "__cudnn$convBackwardInput"))
        return convolution_flops(p, it, first, second);
    if (IS(it->target, "__cudnn$convBackwardFilter"))
        return convolution_flops(p, it, second, result);
    if (IS(it->opcode, "convolution") || tt_str_starts(it->target, TT_STR("__cudnn$conv")))
        return convolution_flops(p, it, result, second);
    return 0;
}

static void parse_instruction(program *p, tt_str message, instruction *it)
{
    enum { NAME = 1, OPCODE, SHAPE, WINDOW = 15, CONVOLUTION, TARGET = 28, DOT = 30, ID = 35, OPERANDS, CALLED = 38 };
    enum { CONFIG = 43 };
    tt_str none = {message.at, 0};
    *it = (instruction){none, none, none, none, none, none, none, none, 0, {0, false}};
    tt_str *const texts[] = {[NAME] = &it->name,
                             [OPCODE] = &it->opcode,
                             [SHAPE] = &it->shape,
                             [WINDOW] = &it->window,
                             [CONVOLUTION] = &it->convolution,
                             [TARGET] = &it->target,
                             [DOT] = &it->dot,
                             [CONFIG] = &it->config};
    tt_proto in = tt_proto_of(message);
    for (tt_proto_field field; tt_proto_next(&in, &field);) {
        uint32_t number = field.tag >> 3;
        if (field.tag == TT_NUMBER_FIELD(ID))
            it->id = field.value;
        else if (field.tag == TT_BYTES_FIELD(number) && number < TT_COUNT(texts) && texts[number])
            *texts[number] = field.bytes;
    }
    uint32_t called = tt_map_get(&p->computation_by_id, (uint64_t)number_in(p, message, CALLED), 0);
    if (called != TT_NONE && p->numbers.len)
        it->called = p->computations.at[called];
    read_numbers(p, message, OPERANDS);
    p->operands.len = 0;
    for (size_t i = 0; i < p->numbers.len; i++) {
        /* In some releases an id has its computation in the upper half, and an operand's need not. */
        uint32_t at = tt_map_get(&p->shape_by_id, (uint32_t)p->numbers.at[i], 0);
        tt_wire_need(p->wire, TT_PUSH(p->operands, at == TT_NONE ? (shape){0} : p->shapes.at[at]));
    }
}

static uint32_t keep_text(program *p, tt_str text)
{
    uint32_t id = p->text.failed ? TT_NONE : tt_intern(&p->programs->texts, text);
    tt_wire_need(p->wire, id != TT_NONE);
    return id;
}

static uint32_t list_operands(program *p, bool as_types)
{
    p->text.len = 0;
    tt_buf_byte(&p->text, '[');
    for (size_t i = 0; i < TT_MIN(p->operands.len, MOST_OPERANDS_SHOWN); i++) {
        const shape *s = &p->operands.at[i];
        tt_buf_str(&p->text, i ? TT_STR(",") : TT_STR(""));
        if (as_types) {
            tt_buf_printf(&p->text, "\"%s\"", types[s->type].name ? types[s->type].name : "");
            continue;
        }
        tt_buf_byte(&p->text, '[');
        for (uint32_t axis = 0; axis < s->rank; axis++)
            tt_buf_printf(&p->text, "%s%" PRId64, axis ? "," : "", p->dims.at[s->dims_at + axis]);
        tt_buf_byte(&p->text, ']');
    }
    tt_buf_byte(&p->text, ']');
    return keep_text(p, tt_buf_view(&p->text));
}

static int64_t as_count(double amount)
{
    return amount > 0 && amount < 0x1p62 ? (int64_t)amount : 0;
}

static void keep_op(program *p, const instruction *it, const shape *result, cost own)
{
    double bytes = result->bytes;
    for (size_t i = 0; i < p->operands.len; i++)
        bytes += p->operands.at[i].bytes;
    tt_hlo_op op = {as_count(own.flops), own.reads_part ? 0 : as_count(bytes), list_operands(p, true),
                    list_operands(p, false)};
    tt_hlo_programs *all = p->programs;
    uint32_t name = keep_text(p, it->name);
    tt_wire_need(p->wire, TT_PUSH(all->ops, op) && tt_map_put(&all->by_name, p->id, name, (uint32_t)all->ops.len - 1));
}

static bool is_among(tt_str opcode, const char *const *opcodes)
{
    while (*opcodes && !tt_str_equal(opcode, tt_cstr(*opcodes)))
        opcodes++;
    return *opcodes;
}

static cost read_instruction(program *p, tt_str message)
{
    static const char *const slicing[] = {"slice", "dynamic-slice", "dynamic-update-slice", "gather", "scatter", NULL};
    static const char *const no_work[] = {"parameter", "constant",    "tuple", "get-tuple-element", "bitcast", "while",
                                          "call",      "conditional", NULL};
    instruction it;
    parse_instruction(p, message, &it);
    shape result = read_shape(p, it.shape, it.target.len > 0);
    tt_wire_need(p->wire, TT_PUSH(p->shapes, result) &&
                              tt_map_put(&p->shape_by_id, (uint32_t)it.id, 0, (uint32_t)p->shapes.len - 1));
    if (p->wire->status != TT_OK || is_among(it.opcode, no_work))
        return (cost){0};
    cost own = {flops_of(p, &it, &result), it.called.reads_part || is_among(it.opcode, slicing)};
    keep_op(p, &it, &result, own);
    return own;
}

/* Operands come before their users, and computations before their callers. */
static void read_computation(program *p, tt_wire_range message)
{
    enum { INSTRUCTION = 2, ID = 5 };
    cost total = {0};
    uint64_t id = 0;
    p->shapes.len = p->dims.len = 0;
    tt_map_free(&p->shape_by_id);
    for (tt_wire_field field; tt_wire_next(p->wire, &message, &field);) {
        if (field.tag == TT_NUMBER_FIELD(ID))
            id = field.value;
        if (field.tag != TT_BYTES_FIELD(INSTRUCTION) || field.value > TT_WIRE_LONGEST) /* That is a large constant. */
            continue;
        cost own = read_instruction(p, tt_wire_load(p->wire, field.bytes));
        total = (cost){total.flops + own.flops, total.reads_part || own.reads_part};
    }
    tt_wire_need(p->wire, TT_PUSH(p->computations, total) &&
                              tt_map_put(&p->computation_by_id, id, 0, (uint32_t)p->computations.len - 1));
}

/* Before any is kept. */
static void count_instructions(tt_wire *wire, tt_wire_range module, uint32_t computation_tag)
{
    size_t count = 0;
    for (tt_wire_field computation, field; tt_wire_next(wire, &module, &computation);) {
        while (computation.tag == computation_tag && count <= MOST_INSTRUCTIONS &&
               tt_wire_next(wire, &computation.bytes, &field))
            count++;
        if (++count > MOST_INSTRUCTIONS)
            tt_wire_fail(wire, computation.bytes.at, "a program has over 4,194,304 instructions, the limit");
    }
}

void tt_hlo_add_program(tt_hlo_programs *programs, tt_wire *wire, uint64_t id, tt_wire_range proto)
{
    enum { MODULE = 1, COMPUTATION = 3 };
    program p = {.programs = programs, .wire = wire, .id = id};
    tt_wire_range module = tt_wire_find(wire, proto, TT_BYTES_FIELD(MODULE)).bytes;
    count_instructions(wire, module, TT_BYTES_FIELD(COMPUTATION));
    for (tt_wire_field field; tt_wire_next(wire, &module, &field);)
        if (field.tag == TT_BYTES_FIELD(COMPUTATION))
            read_computation(&p, field.bytes);
    tt_map_free(&p.shape_by_id);
    tt_map_free(&p.computation_by_id);
    TT_FREE_EACH(p.dims.at, p.numbers.at, p.shapes.at, p.operands.at, p.computations.at, p.text.at);
}

bool tt_hlo_find_cost(void *programs, tt_str program_id, tt_str op, tt_xla_cost *found)
{
    const tt_hlo_programs *all = programs;
    int64_t id;
    if (!tt_parse_integer(program_id, &id))
        return false;
    uint32_t at = tt_map_get(&all->by_name, (uint64_t)id, tt_intern_find(&all->texts, op));
    if (at == TT_NONE)
        return false;
    const tt_hlo_op *it = &all->ops.at[at];
    *found = (tt_xla_cost){it->flops, it->bytes, tt_intern_get(&all->texts, it->types),
                           tt_intern_get(&all->texts, it->dims)};
    return true;
}

void tt_hlo_programs_free(tt_hlo_programs *programs)
{
    tt_interner_free(&programs->texts);
    tt_map_free(&programs->by_name);
    free(programs->ops.at);
}
