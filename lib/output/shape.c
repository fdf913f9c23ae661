/* Views of a table: some of its columns, sorted, or cut short. */
#include <tracetool/suggest.h>

#include "core/rows.h"
#include "output/sort.h"

typedef struct {
    tt_shape shape;
    tt_sorted *sorted;
    size_t row; /* The next of the inner table's batch, where there is no sort. */
} view_state;

static tt_status no_such_column(const tt_table *table, const char *name, tt_error *err)
{
    const char *nearest = NULL;
    tt_buf all = {0};
    for (size_t i = 0; i < table->width; i++) {
        nearest = tt_suggest(name, table->columns[i].name, nearest);
        tt_buf_printf(&all, "%s%s", i ? ", " : "", table->columns[i].name);
    }
    const char *list = tt_buf_view(&all).at;
    if (nearest)
        tt_word_error(err, TT_BAD_ARGUMENT, NULL, "there is no column '%s'; did you mean '%s'? The columns are %s",
                      name, nearest, list);
    else
        tt_word_error(err, TT_BAD_ARGUMENT, NULL, "there is no column '%s'; the columns are %s", name, list);
    free(all.at);
    return TT_BAD_ARGUMENT;
}

static tt_status add_pick(tt_picks *picks, const tt_table *table, const char *name, bool descending, tt_error *err)
{
    tt_pick pick = {tt_column_named(table, tt_cstr(name)), descending};
    if (pick.column == table->width)
        return no_such_column(table, name, err);
    for (size_t i = 0; i < picks->len; i++)
        if (picks->at[i].column == pick.column)
            return tt_fail(err, TT_BAD_ARGUMENT, "the column '%s' is listed twice; list it once", name);
    TT_NEED(TT_PUSH(*picks, pick), err);
    return TT_OK;
}

static tt_status parse_picks(tt_picks *picks, const tt_table *table, const char *list, bool sorts, tt_error *err)
{
    char *copy = strdup(list), *rest = copy;
    TT_NEED(copy, err);
    tt_status status = TT_OK;
    for (const char *name; status == TT_OK && (name = strsep(&rest, ","));) {
        name += strspn(name, " ");
        bool descending = sorts && name[0] == '-';
        status = add_pick(picks, table, name + descending, descending, err);
    }
    free(copy);
    return status;
}

static tt_status parse_shape(tt_shape *shape, const tt_shape_opts *opts, tt_error *err)
{
    if (opts->sort)
        TT_TRY(parse_picks(&shape->keys, shape->table, opts->sort, true, err));
    if (opts->columns)
        return parse_picks(&shape->shown, shape->table, opts->columns, false, err);
    for (size_t i = 0; i < shape->table->width; i++)
        TT_NEED(TT_PUSH(shape->shown, (tt_pick){i, false}), err);
    return TT_OK;
}

static tt_status copy_rows(view_state *state, tt_table *view, size_t wanted, tt_error *err)
{
    tt_table *inner = state->shape.table;
    if (state->row == inner->rows) {
        size_t rows;
        state->row = 0;
        TT_TRY(tt_table_next(inner, &rows, err));
    }
    for (; state->row < inner->rows && view->rows < wanted; state->row++) {
        for (size_t i = 0; i < view->width; i++) {
            const tt_array *array = &inner->arrays[state->shape.shown.at[i].column];
            if (view->columns[i].type == TT_TYPE_TEXT)
                tt_put_text(view, tt_array_text(array, state->row));
            else
                tt_put_int_if(view, tt_array_has(array, state->row), ((const int64_t *)array->values)[state->row]);
        }
        tt_row_end(view);
    }
    return TT_OK;
}

static tt_status fill(void *context, tt_table *view, tt_error *err)
{
    view_state *state = context;
    size_t wanted = (size_t)TT_MIN(state->shape.top - view->total, TT_BATCH_ROWS);
    if (!wanted)
        return TT_OK;
    if (!state->shape.keys.len)
        return copy_rows(state, view, wanted, err);
    if (!state->sorted)
        TT_TRY(tt_sorted_new(&state->shape, &state->sorted, err));
    return tt_sorted_fill(state->sorted, view, wanted, err);
}

static void release(void *context)
{
    view_state *state = context;
    tt_sorted_free(state->sorted);
    free(state->shape.shown.at);
    free(state->shape.keys.at);
    free(state);
}

tt_status tt_table_shape(tt_table **table, const tt_shape_opts *opts, tt_error *err)
{
    tt_shape_opts given;
    TT_TRY(tt_take_options(&given, sizeof given, opts, err));
    if (!given.columns && !given.sort && !given.limit)
        return TT_OK;
    tt_table *inner = *table, *view;
    view_state *state = malloc(sizeof *state);
    TT_NEED(state, err);
    *state = (view_state){.shape = {.table = inner, .top = given.limit ? given.top : UINT64_MAX}};
    tt_column *columns = calloc(inner->width, sizeof *columns);
    tt_status status = columns ? parse_shape(&state->shape, &given, err) : tt_no_memory(err);
    if (status != TT_OK) {
        release(state);
        goto done;
    }
    for (size_t i = 0; i < state->shape.shown.len; i++) {
        columns[i] = inner->columns[state->shape.shown.at[i].column];
        if (given.columns && columns[i].hint == TT_HINT_REDUNDANT)
            columns[i].hint = TT_HINT_NONE; /* It was asked for by name. */
    }
    status =
        tt_table_new(inner->env, columns, state->shape.shown.len, (tt_row_source){fill, release, state}, &view, err);
    if (status == TT_OK) {
        view->inner = inner;
        *table = view;
    }
done:
    free(columns);
    return status;
}
