/* The spans that Ascend's profiler adds to PyTorch's. They come long after the file's start, and the names of their
 * rows may come later still, so each is known by itself and this is no dialect. */
#include <stdio.h>

#include "read/chrome/dialect.h"

static bool has_any(tt_str text, const char *const *words)
{
    while (*words && !tt_str_has(text, *words))
        words++;
    return *words;
}

#define HAS(text, ...) has_any(text, (const char *const[]){__VA_ARGS__, NULL})

/* A collective is the span on the communicator's row, so the tasks that carry it out are no more work. */
static uint8_t kind_of_task(tt_str type, tt_str name)
{
    if (HAS(type, "COMM", "HCCL") || HAS(name, "hcom_", "AivKernel", "AicpuKernel"))
        return TT_EV_DEVICE_NOTE;
    if (HAS(type, "DMA", "MEMCPY"))
        return TT_EV_COPY;
    return HAS(type, "AI_", "AIC", "AIV", "FFTS", "DSA", "DVPP", "KERNEL") ? TT_EV_KERNEL : TT_EV_DEVICE_NOTE;
}

/* The low bits of a row's pid are its device. */
static uint32_t device_of(tt_chrome_parser *p)
{
    enum { DEVICE_BITS = 5 };
    int64_t pid = 0;
    tt_json_integer(p->scanner.fields[TT_F_PID], &pid);
    char name[16];
    snprintf(name, sizeof name, "npu:%d", (int)(pid & ((1 << DEVICE_BITS) - 1)));
    return tt_namer_string(&p->namer, tt_cstr(name));
}

static void drop_numbers(tt_chrome_parser *p)
{
    static const char *const keys[] = {"Task Id", "Batch Id", "Subtask Id", "connection_id", "correlation_id", "id"};
    for (size_t i = 0; i < TT_COUNT(keys); i++)
        tt_dialect_take_arg(p, keys[i]);
}

uint8_t tt_ascend_span(tt_chrome_parser *p, tt_site *site)
{
    tt_str name = tt_dialect_field(p, TT_F_NAME), category = tt_dialect_field(p, TT_F_CAT);
    if (tt_str_equal(category, TT_STR("enqueue")) || tt_str_equal(category, TT_STR("dequeue")))
        tt_dialect_take_arg(p, "correlation_id");
    if (category.len)
        return TT_EV_OTHER;
    if (tt_str_starts_any(name, (const char *const[]){"AscendCL@", "Runtime@", "Node@", NULL})) {
        drop_numbers(p);
        return TT_EV_CALL;
    }
    tt_str type = tt_json_bare(tt_dialect_arg(p, "Task Type"));
    if (!type.len && !tt_str_starts(name, TT_STR("hcom_")))
        return TT_EV_OTHER;
    uint8_t kind = type.len ? kind_of_task(type, name) : TT_EV_KERNEL;
    const char *serial = tt_str_starts(name, TT_STR("hcom_")) ? memmem(name.at, name.len, "__", 2) : NULL;
    if (serial) /* As in hcom_allReduce__503_98_1. */
        site->name = tt_dialect_text(p, tt_str_between(name.at, serial));
    site->category = tt_dialect_text(p, tt_cstr(tt_chrome_category(kind)));
    site->device = device_of(p);
    drop_numbers(p);
    return kind;
}
