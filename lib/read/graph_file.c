/* A graph file has no events. It is recognised here, and its text is kept for `schedule`. */
#include "read/common/readers.h"
#include "util/text.h"
#include "util/utf8.h"

enum { MOST_BYTES = 256 << 20 };
enum { TENSORS = 1, OTHER_LISTS = 2, EVENTS = 4, STRANGE = 8 };

/* Which keys the outermost object has, as far as the text goes. It need not be valid. */
static unsigned keys_of(tt_str text)
{
    unsigned keys = 0;
    size_t depth = 0;
    tt_str string = {0};
    for (const char *at = text.at, *end = at + text.len; at < end && !(keys & (TENSORS | EVENTS)); at++)
        if (*at == '"') {
            const char *start = ++at;
            while (at < end && *at != '"')
                at += *at == '\\' && at + 1 < end ? 2 : 1;
            if (at == end)
                break;
            string = tt_str_between(start, at);
        } else if (*at == ':' && depth == 1) {
            bool is_list = tt_str_equal(string, TT_STR("nodes")) || tt_str_equal(string, TT_STR("outputs"));
            if (tt_str_equal(string, TT_STR("tensors")))
                keys |= TENSORS;
            else if (tt_str_equal(string, TT_STR("traceEvents")))
                keys |= EVENTS;
            else
                keys |= is_list ? OTHER_LISTS : STRANGE;
        } else if (*at == '[' && !depth) {
            break;
        } else if (*at == '{' || *at == '[') {
            depth++;
        } else if (*at == '}' || *at == ']') {
            depth--;
        }
    return keys;
}

tt_status tt_is_graph_file(tt_input *input, bool *is_graph, tt_error *err)
{
    tt_str text;
    TT_TRY(tt_input_peek(input, TT_PEEK_SIZE, &text, err));
    unsigned keys = keys_of(text);
    /* Other formats have "nodes" too, and with sorted keys "tensors" comes last. */
    if (keys & OTHER_LISTS && !(keys & (TENSORS | EVENTS))) {
        TT_TRY(tt_input_peek(input, MOST_BYTES + 1, &text, err));
        keys = keys_of(text);
    }
    *is_graph = keys & TENSORS || keys == OTHER_LISTS;
    return TT_OK;
}

static tt_status refuse(const char *name, tt_error *err)
{
    return tt_fail_in(err, TT_NOT_A_TRACE, name,
                      "this is a graph file, which has no events; 'tracetool schedule' reads it");
}

static tt_status open_no_events(tt_source *source, const tt_wanted_steps *wanted, tt_stream **out, tt_error *err)
{
    (void)wanted;
    *out = NULL;
    return refuse(source->path, err);
}

tt_status tt_read_graph_file(tt_trace *trace, tt_input *input, bool in_folder, tt_error *err)
{
    const char *name = input->file->name;
    if (in_folder || !trace->opts.graph_file)
        return refuse(name, err);
    tt_str text;
    bool is_too_large = input->file->size > MOST_BYTES;
    if (!is_too_large)
        TT_TRY(tt_input_peek(input, MOST_BYTES + 1, &text, err));
    if (is_too_large || text.len > MOST_BYTES)
        return tt_fail_in(err, TT_BAD_INPUT, name, "the graph file has over %d MiB, the limit", MOST_BYTES >> 20);
    tt_source *source = tt_trace_add_source(trace, sizeof *source, name);
    TT_NEED(source, err);
    source->open = open_no_events;
    source->format = "graph";
    trace->graph_source = source;
    trace->graph.len = 0;
    tt_cut_prefix(&text, TT_BYTE_ORDER_MARK);
    tt_buf_str(&trace->graph, text);
    TT_NEED(!trace->graph.failed, err);
    return TT_OK;
}
