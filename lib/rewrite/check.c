/* The table of `check`: a row for each damaged part of a log. */
#include <inttypes.h>
#include <tracetool/check.h>

#include "core/table.h"
#include "rewrite/inspect.h"
#include "util/utf8.h"

static const tt_column columns[] = {
    {"file", TT_TYPE_TEXT, TT_HINT_NONE},       {"offset", TT_TYPE_INT, TT_HINT_NONE},
    {"bytes", TT_TYPE_INT, TT_HINT_BYTES},      {"block", TT_TYPE_TEXT, TT_HINT_NONE},
    {"lost_events", TT_TYPE_INT, TT_HINT_NONE}, {"problem", TT_TYPE_TEXT, TT_HINT_NONE},
};

typedef struct {
    TT_VEC(tt_flaw) flaws;
    size_t next;
    uint64_t blocks, events; /* The sound ones. */
    tt_buf path;
} checker;

static bool has_events(const tt_log_block *block)
{
    return block && block->header.kind == TT_BLOCK_EVENTS;
}

static tt_status take_log(void *context, const tt_inspection *log, tt_error *err)
{
    checker *c = context;
    for (const tt_log_block *block = log->file->blocks.at; block < TT_END(log->file->blocks); block++)
        c->events += has_events(block) ? block->header.count : 0;
    c->blocks += log->file->blocks.len;
    for (const tt_flaw *flaw = log->flaws.at; flaw < TT_END(log->flaws); flaw++) {
        TT_NEED(TT_PUSH(c->flaws, *flaw), err);
        c->blocks -= flaw->block != NULL;
        c->events -= flaw->is_lost && has_events(flaw->block) ? flaw->block->header.count : 0;
    }
    return TT_OK;
}

static const char *kind_of(const tt_log_block *block)
{
    static const char *const names[] = {
        [TT_BLOCK_NAMES] = "names",
        [TT_BLOCK_EVENTS] = "events",
        [TT_BLOCK_CHECKPOINT] = "checkpoint",
        [TT_BLOCK_CLOSE] = "close",
        [TT_BLOCK_INDEX] = "index",
        [TT_BLOCK_END] = "end",
        [TT_BLOCK_TOTALS] = "totals",
        [TT_BLOCK_STEP_TOTALS] = "step totals",
        [TT_BLOCK_GAP] = "gap",
    };
    if (!block)
        return "";
    return block->header.kind < TT_COUNT(names) && block->header.kind ? names[block->header.kind] : "other";
}

static tt_status fill(void *state, tt_table *table, tt_error *err)
{
    checker *c = state;
    for (; c->next < c->flaws.len && !tt_table_full(table); tt_row_end(table)) {
        const tt_flaw *flaw = &c->flaws.at[c->next++];
        c->path.len = 0;
        tt_utf8_repair(&c->path, tt_cstr(flaw->path));
        TT_NEED(!c->path.failed, err);
        tt_put_text(table, tt_buf_view(&c->path));
        tt_put_int(table, (int64_t)flaw->offset);
        tt_put_int(table, (int64_t)flaw->size);
        tt_put_text(table, tt_cstr(kind_of(flaw->block)));
        bool is_known = !flaw->is_lost || (flaw->block && flaw->block->header.kind != TT_BLOCK_END);
        tt_put_int_if(table, is_known, flaw->is_lost && has_events(flaw->block) ? flaw->block->header.count : 0);
        tt_put_text(table, tt_cstr(flaw->problem));
    }
    return TT_OK;
}

static void release(void *state)
{
    checker *c = state;
    free(c->flaws.at);
    free(c->path.at);
    free(c);
}

tt_status tt_check(tt_trace *trace, tt_table **out, tt_error *err)
{
    *out = NULL;
    checker *c = calloc(1, sizeof *c);
    TT_NEED(c, err);
    tt_status status = tt_inspect(trace, "check", take_log, c, err);
    if (status != TT_OK) {
        release(c);
        return status;
    }
    tt_table_env env = {trace->pool, &trace->sort_memory, trace->first_time, 9, trace};
    TT_TRY(tt_table_new(env, columns, TT_COUNT(columns), (tt_row_source){fill, release, c}, out, err));
    tt_note(&(*out)->notes, trace->damage[0] ? TT_NOTE_FOUND : TT_NOTE_CLEAR,
            "%s%" PRIu64 " sound block%s, with %" PRIu64 " event%s%s", trace->damage[0] ? "" : "no damage: ", c->blocks,
            tt_plural(c->blocks), c->events, tt_plural(c->events),
            trace->damage[0] ? "; 'tracetool recover -o OUT.bin' saves them" : "");
    return TT_OK;
}
