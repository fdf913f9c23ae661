#include "analysis/time/merge.h"

static void write_histogram(const tt_histogram *h, tt_buf *out)
{
    tt_buf_varint(out, h->count);
    tt_part_int(out, h->min);
    tt_part_int(out, h->max);
    tt_buf_byte(out, h->len > 0);
    for (uint32_t bin = tt_bin_of(h->min); h->len && bin <= tt_bin_of(h->max); bin++)
        tt_buf_varint(out, h->bins[bin - h->first]);
}

static bool add_histogram(tt_histogram *into, tt_bytes *in)
{
    tt_histogram h = {.count = tt_read_varint(in)};
    h.min = tt_read_int(in);
    h.max = tt_read_int(in);
    if ((in->failed |= h.min < 0 || h.max < h.min))
        return true;
    h.first = tt_bin_of(h.min);
    h.len = tt_read_byte(in) ? tt_bin_of(h.max) - h.first + 1 : 0;
    bool ok = (h.bins = calloc(h.len + 1, sizeof *h.bins));
    for (uint32_t i = 0; ok && i < h.len; i++)
        h.bins[i] = tt_read_varint(in);
    ok = ok && tt_histogram_merge(into, &h);
    free(h.bins);
    return ok;
}

static void write_row(const tt_time_profile *p, const tt_profile_row *row, tt_buf *text, tt_buf *out)
{
    const tt_query *q = p->query;
    tt_buf_varint(out, row->key);
    tt_part_text(out, p->per_sess ? tt_trace_string(q->trace, q->steps.sessions.at[row->bucket].name) : TT_STR(""));
    const int64_t sums[] = {(int64_t)row->calls, (int64_t)row->nodes, row->self, row->total, row->gpu,
                            row->flop_host,      row->flop_gpu};
    for (size_t i = 0; i < TT_COUNT(sums); i++)
        tt_part_int(out, sums[i]);
    tt_buf_add(out, &row->flops, sizeof row->flops);
    tt_buf_add(out, &row->bytes, sizeof row->bytes);
    tt_buf_byte(out, row->impl);
    tt_buf_byte(out, row->is_op);
    text->len = 0;
    tt_profile_inputs(p, row, text);
    tt_part_text(out, tt_buf_view(text));
    tt_part_text(out, row->outputs == TT_NONE ? TT_STR("") : tt_intern_get(&p->texts, row->outputs));
    write_histogram(&row->lengths, out);
}

/* TT_NONE when memory runs out. */
static uint32_t add_row(const tt_trace *merged, tt_time_profile *p, uint32_t key, tt_bytes *in)
{
    uint32_t sess = tt_merged_session(merged, tt_read_text(in)), bucket = sess ? (uint32_t)merged->names.tracks.len : 0;
    while (bucket && merged->names.tracks.at[--bucket].sess != sess) /* Each session has one track. */
        ;
    uint32_t at = tt_profile_find_row(p, key, bucket);
    if (at == TT_NONE)
        return TT_NONE;
    tt_profile_row *row = &p->rows.at[at];
    row->calls += (uint64_t)tt_read_int(in);
    row->nodes += (uint64_t)tt_read_int(in);
    int64_t *sums[] = {&row->self, &row->total, &row->gpu, &row->flop_host, &row->flop_gpu};
    for (size_t i = 0; i < TT_COUNT(sums); i++)
        *sums[i] = (int64_t)((uint64_t)*sums[i] + (uint64_t)tt_read_int(in));
    double costs[2];
    tt_read_raw(in, costs, sizeof costs);
    row->flops += costs[0];
    row->bytes += costs[1];
    row->impl |= (uint8_t)tt_read_byte(in);
    bool is_op = tt_read_byte(in), is_first = is_op && !row->is_op;
    tt_str inputs = tt_read_text(in), outputs = tt_read_text(in);
    row->is_op |= is_op;
    if (is_first && ((row->inputs = tt_intern(&p->texts, inputs)) == TT_NONE ||
                     (row->outputs = tt_intern(&p->texts, outputs)) == TT_NONE))
        return TT_NONE;
    return add_histogram(&row->lengths, in) ? at : TT_NONE;
}

void tt_profile_write(const tt_time_profile *p, tt_buf *out)
{
    tt_buf text = {0};
    tt_buf_varint(out, p->passed_over + p->query->passed_over);
    tt_buf_varint(out, p->keys.len);
    for (uint32_t key = 0; key < p->keys.len; key++) {
        tt_part_text(out, tt_profile_name(p, key));
        tt_buf_varint(out, p->keys.at[key].parent < key ? p->keys.at[key].parent + 1 : 0);
        tt_buf_varint(out, p->keys.at[key].own_at);
    }
    tt_buf_varint(out, p->rows.len);
    for (const tt_profile_row *row = p->rows.at; row < TT_END(p->rows); row++)
        write_row(p, row, &text, out);
    tt_buf_varint(out, p->node_list.len);
    for (const tt_profile_node *node = p->node_list.at; node < TT_END(p->node_list); node++) {
        tt_buf_varint(out, node->row);
        tt_buf_add(out, &node->hash, sizeof node->hash);
    }
    out->failed |= text.failed;
    free(text.at);
}

typedef TT_VEC(uint32_t) indexes;

static uint32_t read_index(tt_bytes *in, const indexes *all)
{
    uint64_t at = tt_read_varint(in);
    return (in->failed |= at >= all->len) ? TT_NONE : all->at[at];
}

static bool add_keys(tt_time_profile *p, tt_bytes *in, indexes *keys)
{
    if (!TT_PUSH(*keys, TT_NONE)) /* For a parent of 0. */
        return false;
    for (uint64_t count = tt_read_varint(in); count && !in->failed; count--) {
        tt_str text = tt_read_text(in);
        uint32_t parent = read_index(in, keys), key = tt_profile_key_of(p, text);
        uint64_t own_at = tt_read_varint(in);
        if (key == TT_NONE || !TT_PUSH(*keys, key))
            return false;
        if (parent < key && own_at <= text.len) {
            p->keys.at[key].parent = parent;
            p->keys.at[key].own_at = (uint32_t)own_at;
        }
    }
    memmove(keys->at, keys->at + 1, --keys->len * sizeof *keys->at);
    return true;
}

static bool add_all(const tt_trace *merged, tt_merged_profile *m, tt_bytes *in, indexes *keys, indexes *rows)
{
    m->profile.passed_over += tt_read_varint(in);
    if (!add_keys(&m->profile, in, keys))
        return false;
    for (uint64_t count = tt_read_varint(in); count && !in->failed; count--) {
        uint32_t key = read_index(in, keys), row = in->failed ? 0 : add_row(merged, &m->profile, key, in);
        if (row == TT_NONE || !TT_PUSH(*rows, row))
            return false;
    }
    for (uint64_t count = tt_read_varint(in), hash; count && !in->failed; count--) {
        uint32_t row = read_index(in, rows);
        tt_read_raw(in, &hash, sizeof hash);
        if (!in->failed && tt_map_get(&m->nodes, hash, row) != TT_NONE)
            m->profile.rows.at[row].nodes--;
        else if (!tt_map_put(&m->nodes, hash, row, 0))
            return false;
    }
    return true;
}

static tt_status add(tt_trace *merged, void *state, tt_bytes *in, tt_error *err)
{
    indexes keys = {0}, rows = {0};
    bool ok = add_all(merged, state, in, &keys, &rows);
    free(keys.at);
    free(rows.at);
    TT_NEED(ok, err);
    return TT_OK;
}

static void release(void *state)
{
    tt_merged_profile *m = state;
    tt_profile_free(&m->profile);
    tt_map_free(&m->nodes);
}

const tt_part_merger tt_summary_merger = {sizeof(tt_merged_profile), add, release};
