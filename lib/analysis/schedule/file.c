/* From the JSON of a graph file to nodes and tensors. */
#include <math.h>

#include "analysis/schedule/dataflow.h"
#include "util/json_value.h"

typedef struct {
    tt_dataflow *g;
    tt_map tensors, nodes; /* By the text of the name. */
    tt_notes *notes;
    bool has_strange_key;
    char place[200]; /* What is being read, for messages. */
} parser;

#define refuse(p, err, format, ...) tt_fail(err, TT_BAD_INPUT, "%s: %s: " format, (p)->g->path, (p)->place, __VA_ARGS__)

/* A null counts as absent. */
static json_t *member(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static tt_str text_of(const json_t *string)
{
    return (tt_str){json_string_value(string), json_string_length(string)};
}

/* A mistyped "view_of" would change the answer in silence. */
static void check_keys(parser *p, json_t *object, const char *const *known)
{
    for (void *at = json_object_iter(object); at && !p->has_strange_key; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at), *const *match = known;
        while (*match && strcmp(*match, key) != 0)
            match++;
        p->has_strange_key = !*match;
        if (p->has_strange_key)
            tt_note(p->notes, TT_NOTE_LEFT_OUT,
                    "%s: passed over keys that a graph file does not have, starting with \"%.80s\" in %s", p->g->path,
                    key, p->place);
    }
}

static tt_status get_list(parser *p, const json_t *object, const char *key, bool is_needed, json_t **out, tt_error *err)
{
    *out = member(object, key);
    if (!*out && is_needed)
        return refuse(p, err, "\"%s\" is missing; a graph file has the lists \"tensors\" and \"nodes\"", key);
    return !*out || json_is_array(*out) ? TT_OK : refuse(p, err, "\"%s\" must be a list", key);
}

/* Of an item of "tensors" or "nodes". From here on, messages call it by that. */
static tt_status take_name(parser *p, const json_t *item, const char *what, size_t index, tt_map *names, uint32_t *name,
                           tt_error *err)
{
    snprintf(p->place, sizeof p->place, "%ss[%zu]", what, index);
    const json_t *text = member(item, "name");
    if (!json_string_length(text))
        return refuse(p, err, "a %s must be an object with a \"name\", which is a string that is not empty", what);
    snprintf(p->place, sizeof p->place, "%s '%.160s'", what, json_string_value(text));
    *name = tt_intern(&p->g->texts, text_of(text));
    TT_NEED(*name != TT_NONE, err);
    uint32_t twin = tt_map_get(names, *name, 0);
    if (twin != TT_NONE)
        return refuse(p, err, "a duplicate name, of %ss[%u] and %ss[%zu]; give each its own", what, twin, what, index);
    TT_NEED(tt_map_put(names, *name, 0, (uint32_t)index), err);
    return TT_OK;
}

static tt_status find_tensor(parser *p, const json_t *name, const char *key, uint32_t *out, tt_error *err)
{
    if (!json_is_string(name))
        return refuse(p, err, "\"%s\" must name tensors, with strings", key);
    *out = tt_map_get(&p->tensors, tt_intern_find(&p->g->texts, text_of(name)), 0);
    return *out != TT_NONE ? TT_OK
                           : refuse(p, err, "unknown tensor '%.160s' in \"%s\"; list it in \"tensors\"",
                                    json_string_value(name), key);
}

static tt_status read_size(parser *p, const json_t *size, int64_t *out, tt_error *err)
{
    double real = json_number_value(size);
    if (real < 0)
        return refuse(p, err, "a negative size, %.17g; \"bytes\" must be 0 or more", real);
    if (!json_is_number(size) || real != floor(real))
        return refuse(p, err, "\"bytes\" %s", size ? "must be a whole number" : "is missing");
    *out = json_is_integer(size) ? json_integer_value(size) : real < 0x1p63 ? (int64_t)real : INT64_MAX;
    return TT_OK;
}

static tt_status read_device(parser *p, const json_t *device, uint32_t *out, tt_error *err)
{
    if (device && (!json_string_length(device) || strcmp(json_string_value(device), "all") == 0))
        return refuse(p, err, "\"device\" must be a name such as \"cpu\" or \"cuda:0\", and not %s", "\"all\"");
    *out = tt_intern(&p->g->devices, device ? text_of(device) : TT_STR("cpu"));
    TT_NEED(*out != TT_NONE, err);
    return *out < TT_MOST_DEVICES ? TT_OK : refuse(p, err, "there are over %d devices, the limit", TT_MOST_DEVICES);
}

static tt_status read_shape(parser *p, const json_t *shape, uint32_t *out, tt_error *err)
{
    if (!json_is_array(shape) && !json_is_string(shape))
        return refuse(p, err, "\"%s\" must be a list or a string", "shape");
    char *list = json_is_array(shape) ? json_dumps(shape, 0) : NULL;
    *out = list                    ? tt_intern(&p->g->texts, tt_cstr(list))
           : json_is_string(shape) ? tt_intern(&p->g->texts, text_of(shape))
                                   : TT_NONE;
    free(list);
    TT_NEED(*out != TT_NONE, err);
    return TT_OK;
}

static tt_status read_tensor(parser *p, json_t *item, tt_graph_tensor *t, tt_error *err)
{
    snprintf(p->place, sizeof p->place, "tensor '%.160s'", tt_dataflow_text(p->g, t->name));
    check_keys(p, item, (const char *const[]){"name", "bytes", "view_of", "inplace_of", "device", "shape", NULL});
    TT_TRY(read_size(p, member(item, "bytes"), &t->bytes, err));
    const json_t *view = member(item, "view_of"), *in_place = member(item, "inplace_of");
    if (view && in_place)
        return refuse(p, err, "it has both \"%s\" and \"inplace_of\"; keep one", "view_of");
    t->role = view ? TT_VIEW : in_place ? TT_IN_PLACE : TT_CREATED;
    if (view || in_place)
        TT_TRY(find_tensor(p, view ? view : in_place, view ? "view_of" : "inplace_of", &t->of, err));
    if (member(item, "device") || t->of == TT_NONE)
        TT_TRY(read_device(p, member(item, "device"), &t->device, err));
    return member(item, "shape") ? read_shape(p, member(item, "shape"), &t->shape, err) : TT_OK;
}

static tt_status read_node(parser *p, json_t *item, uint32_t index, tt_error *err)
{
    tt_dataflow *g = p->g;
    tt_graph_op node = {0};
    TT_TRY(take_name(p, item, "node", index, &p->nodes, &node.name, err));
    TT_NEED(TT_PUSH(g->nodes, node), err);
    check_keys(p, item, (const char *const[]){"name", "inputs", "outputs", NULL});
    json_t *inputs, *outputs;
    TT_TRY(get_list(p, item, "inputs", false, &inputs, err));
    TT_TRY(get_list(p, item, "outputs", false, &outputs, err));
    uint32_t tensor;
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        TT_TRY(find_tensor(p, json_array_get(inputs, i), "inputs", &tensor, err));
        TT_NEED(TT_PUSH(g->reads, (tt_pair){index, tensor}), err);
    }
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        TT_TRY(find_tensor(p, json_array_get(outputs, i), "outputs", &tensor, err));
        tt_graph_tensor *t = &g->tensors.at[tensor];
        if (t->maker != TT_NONE)
            return refuse(p, err,
                          "tensor '%.160s' is made twice, first by node '%.160s'; a node that overwrites it has "
                          "a new tensor with \"inplace_of\"",
                          tt_dataflow_text(g, t->name), tt_dataflow_text(g, g->nodes.at[t->maker].name));
        t->maker = index;
    }
    return TT_OK;
}

static tt_status read_graph(parser *p, json_t *root, tt_error *err)
{
    tt_dataflow *g = p->g;
    json_t *tensors, *nodes, *outputs;
    check_keys(p, root, (const char *const[]){"tensors", "nodes", "outputs", NULL});
    TT_TRY(get_list(p, root, "tensors", true, &tensors, err));
    TT_TRY(get_list(p, root, "nodes", true, &nodes, err));
    TT_TRY(get_list(p, root, "outputs", false, &outputs, err));
    if (json_array_size(nodes) > TT_MOST_NODES)
        return refuse(p, err, "it has over %d nodes, the limit", TT_MOST_NODES);
    TT_NEED(tt_intern(&g->texts, TT_STR("")) != TT_NONE, err);
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        tt_graph_tensor t = {.device = TT_NONE, .maker = TT_NONE, .of = TT_NONE};
        TT_TRY(take_name(p, json_array_get(tensors, i), "tensor", i, &p->tensors, &t.name, err));
        TT_NEED(TT_PUSH(g->tensors, t), err);
    }
    for (size_t i = 0; i < g->tensors.len; i++)
        TT_TRY(read_tensor(p, json_array_get(tensors, i), &g->tensors.at[i], err));
    for (uint32_t i = 0; i < json_array_size(nodes); i++)
        TT_TRY(read_node(p, json_array_get(nodes, i), i, err));
    snprintf(p->place, sizeof p->place, "the graph");
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        uint32_t tensor;
        TT_TRY(find_tensor(p, json_array_get(outputs, i), "outputs", &tensor, err));
        g->tensors.at[tensor].is_output = true;
    }
    return TT_OK;
}

tt_status tt_dataflow_parse(tt_dataflow *g, tt_str json, tt_notes *notes, tt_error *err)
{
    json_error_t why;
    bool failed = false;
    json_t *root = tt_json_load(json, JSON_REJECT_DUPLICATES, &why, &failed);
    TT_NEED(!failed, err);
    if (!root)
        return tt_fail_in(err, TT_BAD_INPUT, g->path, "line %d, column %d: the graph file is not valid JSON: %s",
                          why.line, why.column, why.text);
    parser p = {.g = g, .notes = notes, .place = "the graph"};
    tt_status status = read_graph(&p, root, err);
    tt_map_free(&p.tensors);
    tt_map_free(&p.nodes);
    json_decref(root);
    return status;
}
