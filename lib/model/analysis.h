/* An analysis turns a trace into a table. Any list of them is answered with one survey and one pass. */
#ifndef TT_MODEL_ANALYSIS_H
#define TT_MODEL_ANALYSIS_H

#include "model/partial.h"
#include "model/pass.h"

typedef struct tt_question tt_question;

/* Its state is `size` zeroed bytes that begin with its tt_query. */
typedef struct {
    size_t size;
    const tt_column *columns; /* Unless it sets the question's. */
    size_t width;
    /* Opens the query by tt_question_open, and sets the question's observer if it wants the shared pass. */
    tt_status (*begin)(void *state, tt_question *question, tt_error *err);
    /* Unless NULL, called after the pass. */
    tt_status (*finish)(void *state, tt_question *question, tt_error *err);
    /* Adds rows until tt_table_full. Adding none ends the table. */
    tt_status (*fill)(void *state, tt_table *table, tt_error *err);
    /* Unless NULL, frees what the state holds besides its query, however far it has come. */
    void (*release)(void *state);
    /* Unless NULL, serialises the state after the pass, for a tt_part_merger. */
    void (*write)(void *state, tt_buf *out);
    bool has_parts; /* `begin` may set the question's. */
} tt_analysis;

#define TT_COLUMNS(list) .columns = (list), .width = TT_COUNT(list)

struct tt_question {
    /* The caller sets these, and zeroes the rest. */
    const tt_analysis *analysis;
    const void *opts;
    tt_display display;
    /* The answer: a table for the caller to close, or else an error. `begin` may set a finished table. */
    tt_table *table;
    tt_error error;
    /* For the analysis to read. */
    tt_trace *trace;
    const tt_select *select;
    bool is_shared, is_partial;
    tt_query *state;
    /* For the analysis to set. */
    tt_observer observer;
    const tt_column *columns;
    size_t width;
    /* Questions whose tables it is made of, with only `analysis`, `opts` and `display` set. They share the pass, and
     * are answered before `finish`. Whatever tables it leaves in them are closed. */
    tt_question *parts;
    size_t part_count;
};

/* Gives each question its table or its error. It fails itself, and leaves no table, only if the pass does. */
tt_status tt_ask_all(tt_trace *trace, const tt_select *select, tt_question *questions, size_t count, tt_error *err);
/* On failure `*out` is NULL. */
tt_status tt_ask(tt_trace *trace, const tt_select *select, tt_question question, tt_table **out, tt_error *err);
/* Puts the state in `partial`, for which tt_partial_begin has been called, in place of making a table. */
tt_status tt_ask_for_partial(tt_trace *file, const tt_select *select, tt_question question, tt_partial *partial,
                             tt_error *err);

/* `flags` are TT_QUERY_. */
tt_status tt_question_open(tt_question *question, unsigned flags, tt_error *err);
/* Opens the query, and chooses its steps. */
tt_status tt_question_choose_steps(tt_question *question, unsigned flags, tt_error *err);

/* For a table that is not of one analysis: makes it if `so_far` is TT_OK. `source.state` holds the query, and is
 * released on any failure. */
tt_status tt_query_table(tt_query *query, tt_status so_far, const tt_column *columns, size_t width,
                         tt_row_source source, tt_table **out, tt_error *err);
/* For a fill function that has come to the end: if there were no rows, notes why. `things` are what rows come from. */
void tt_query_explain_empty(const tt_query *query, tt_table *table, const char *things);

/* Cells that several tables share. */
static inline void tt_put_step(tt_table *table, const tt_query *query, uint32_t index)
{
    tt_put_int_if(table, tt_query_step(query, index)->numbered, tt_query_step(query, index)->number);
}

static inline void tt_put_string(tt_table *table, const tt_query *query, uint32_t id)
{
    tt_put_text(table, tt_trace_string(query->trace, id));
}

/* Three cells: name, op and kernel. */
void tt_put_op(tt_table *table, tt_query *query, uint32_t site, unsigned kind, tt_identity identity);

#endif
