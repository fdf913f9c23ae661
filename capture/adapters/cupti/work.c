#include "adapters/cupti/work.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/intern.h"

enum {
    MAX_TITLES = 1 << 15,
    MAX_TITLE_BYTES = 16 << 20,
    MAX_GRAPH_NODES = 1 << 14,
    MAX_CAPTURED_NODES = 1 << 17, /* A server captures its model for dozens of batch sizes. */
    MAX_SHAPES = 1 << 16,
    MAX_SHAPES_OF_TITLE = 1 << 11, /* So that one kernel with ever new grids leaves room for the others. */
};

typedef enum { BARE, SHAPE, GRAPH_NODE } detail;

typedef struct {
    tt_work work;
    uint32_t title, detail;
} key;

typedef char *demangler(const char *symbol, char *buffer, size_t *size, int *status);

static struct {
    demangler *demangle;
    tt_interner titles, keys;
    TT_VEC(uint32_t) shapes_of_title;
    TT_VEC(tt_name) names; /* By key. */
    size_t shapes, graph_nodes;
} known;

void tt_work_prepare(void)
{
    void *library = known.demangle ? NULL : dlopen("libstdc++.so.6", RTLD_LAZY);
    if (library)
        known.demangle = (demangler *)dlsym(library, "__cxa_demangle");
}

typedef struct {
    tt_attribute items[10];
    char values[10][48];
    size_t count;
} attribute_list;

static void add_number(attribute_list *list, const char *name, int64_t value)
{
    char *json = list->values[list->count];
    snprintf(json, sizeof list->values[0], "%" PRId64, value);
    list->items[list->count++] = (tt_attribute){.key = name, .json = json};
}

static void add_extent(attribute_list *list, const char *name, const int32_t extent[3])
{
    char *json = list->values[list->count];
    snprintf(json, sizeof list->values[0], "[%d,%d,%d]", extent[0], extent[1], extent[2]);
    list->items[list->count++] = (tt_attribute){.key = name, .json = json};
}

static void list_attributes(attribute_list *list, const key *k, const char *title)
{
    const tt_work *w = &k->work;
    if (w->kind == TT_SPAN_WAIT)
        list->items[list->count++] = (tt_attribute){.key = "cuda_sync_kind", .text = title};
    if (w->device != TT_UNKNOWN_DEVICE)
        add_number(list, "device", w->device);
    if (k->detail == BARE)
        return;
    add_number(list, "context", w->context);
    add_number(list, "stream", (int32_t)w->stream); /* -1 for none. */
    if (w->kind == TT_SPAN_KERNEL && w->block[0]) { /* A whole graph has no shape. */
        add_number(list, "registers per thread", w->registers);
        add_number(list, "shared memory", w->shared_memory);
        add_extent(list, "grid", w->grid);
        add_extent(list, "block", w->block);
    } else if (w->kind == TT_SPAN_COPY || w->kind == TT_SPAN_FILL) {
        add_number(list, "bytes", (int64_t)w->bytes);
    }
    if (k->detail == GRAPH_NODE) {
        add_number(list, "graph id", (int64_t)w->graph);
        add_number(list, "graph node id", (int64_t)w->graph_node);
    }
}

static const char *category_of(tt_span_kind kind)
{
    switch (kind) {
    case TT_SPAN_KERNEL:
        return "kernel";
    case TT_SPAN_COPY:
        return "gpu_memcpy";
    case TT_SPAN_FILL:
        return "gpu_memset";
    default:
        return "cuda_sync";
    }
}

static tt_name define(const key *k)
{
    const char *title = tt_intern_get(&known.titles, k->title).at;
    /* Without the test, a C kernel named "f" would become "float". */
    char *demangled = known.demangle && strncmp(title, "_Z", 2) == 0 ? known.demangle(title, NULL, NULL, NULL) : NULL;
    char device[32] = "cuda";
    if (k->work.device != TT_UNKNOWN_DEVICE)
        snprintf(device, sizeof device, "cuda:%u", k->work.device);
    attribute_list attributes = {0};
    list_attributes(&attributes, k, title);
    tt_node_origin origin = k->work.origin;
    tt_name name = tt_define_captured(&(tt_name_opts){.size = sizeof(tt_name_opts),
                                                      .name = demangled ? demangled : title,
                                                      .category = category_of(k->work.kind),
                                                      .device = device,
                                                      .attributes = attributes.items,
                                                      .attribute_count = attributes.count},
                                      origin.op, origin.module, origin.place);
    free(demangled);
    return name;
}

/* By content: CUPTI may reuse a name's address after a module is unloaded. TT_NONE when memory runs out. */
static uint32_t title_id(const char *title, bool of_kernel)
{
    tt_str text = tt_cstr(title);
    uint32_t id = tt_intern_find(&known.titles, text);
    if (id != TT_NONE)
        return id;
    if (of_kernel && (known.titles.items.len >= MAX_TITLES || known.titles.bytes.len + text.len > MAX_TITLE_BYTES)) {
        tt_notice("cuda.kernels", "there are too many distinct CUDA kernels; new ones are named '(other kernels)'");
        text = TT_STR("(other kernels)");
    }
    return TT_EXTEND(known.shapes_of_title, known.titles.items.len + 1) ? tt_intern(&known.titles, text) : TT_NONE;
}

/* Zero if the key is new and there is no room for it. */
static tt_name name_of(const key *k, bool has_room)
{
    tt_str bytes = {(const char *)k, sizeof *k};
    uint32_t id = tt_intern_find(&known.keys, bytes);
    if (id != TT_NONE)
        return known.names.at[id];
    if (!has_room || !TT_EXTEND(known.names, known.keys.items.len + 1) ||
        (id = tt_intern(&known.keys, bytes)) == TT_NONE)
        return (tt_name){0};
    if (k->detail == GRAPH_NODE)
        known.graph_nodes++;
    if (k->detail == SHAPE) {
        known.shapes++;
        known.shapes_of_title.at[k->title]++;
    }
    return known.names.at[id] = define(k);
}

tt_name tt_work_name(const char *title, const tt_work *work)
{
    key k = {*work, title_id(title, work->kind == TT_SPAN_KERNEL), GRAPH_NODE};
    tt_name name = {0};
    if (k.title == TT_NONE)
        return name;
    bool is_captured = work->origin.op.id || work->origin.module.id;
    if (work->graph_node) {
        name = name_of(&k, known.graph_nodes < (is_captured ? MAX_CAPTURED_NODES : MAX_GRAPH_NODES));
        if (name.id)
            return name;
    }
    if (is_captured)
        tt_tell_of_too_many_nodes();
    k.work.origin = (tt_node_origin){0};
    k.detail = SHAPE;
    k.work.graph_node = k.work.graph = 0;
    name = name_of(&k, known.shapes < MAX_SHAPES && known.shapes_of_title.at[k.title] < MAX_SHAPES_OF_TITLE);
    if (name.id)
        return name;
    return name_of(&(key){{.kind = work->kind, .device = work->device}, k.title, BARE}, true);
}
