/* The table of tips. */
#include <tracetool/tips.h>

#include "analysis/tips/rules.h"

static const tt_column columns[] = {
    TT_TEXT_COLUMN("tip"),           {"evidence", TT_TYPE_TEXT, TT_HINT_PROSE}, TT_NS_COLUMN("saving_ns"),
    TT_BYTES_COLUMN("saving_bytes"), {"advice", TT_TYPE_TEXT, TT_HINT_PROSE},
};

typedef struct {
    tt_query query;
    tt_watch watch;
    tt_verdict verdicts[TT_TIPS];
    size_t count, next;
} tips;

static int by_saving(const void *a, const void *b)
{
    const tt_verdict *x = a, *y = b;
    return x->saving_ns != y->saving_ns ? TT_ORDER(y->saving_ns, x->saving_ns) : strcmp(x->name, y->name);
}

static tt_status begin(void *state, tt_question *question, tt_error *err)
{
    tips *t = state;
    TT_TRY(tt_question_choose_steps(question, TT_QUERY_NO_OPS | TT_QUERY_STEADY_IF_RECORDED, err));
    return tt_watch_begin(&t->watch, &t->query, &question->observer, err);
}

static tt_status finish(void *state, tt_question *question, tt_error *err)
{
    (void)question;
    tips *t = state;
    const tt_watch *watch = &t->watch;
    for (tt_tip tip = 0; tip < TT_TIPS; tip++)
        if (tt_judge(watch, tip, &t->verdicts[t->count]))
            TT_NEED(!t->verdicts[t->count++].evidence.failed, err);
    qsort(t->verdicts, t->count, sizeof *t->verdicts, by_saving);
    tt_notes *notes = &t->query.notes;
    size_t judged = tt_note_unjudged(watch, notes);
    if (t->count)
        return TT_OK;
    if (!judged)
        tt_note(notes, TT_NOTE_CANNOT_TELL, "no tips: the trace has the data for none of them");
    else if (watch->judged_ns <= 0)
        tt_note(notes, TT_NOTE_CANNOT_TELL,
                "no tips: the selected steps and filters leave nothing; 'tracetool steps' lists the steps");
    else
        tt_note(notes, TT_NOTE_CLEAR, "no tips: none of the %zu that could be judged would save much", judged);
    return TT_OK;
}

static tt_status fill(void *state, tt_table *table, tt_error *err)
{
    (void)err;
    for (tips *t = state; t->next < t->count && !tt_table_full(table); t->next++) {
        const tt_verdict *verdict = &t->verdicts[t->next];
        tt_put_text(table, tt_cstr(verdict->name));
        tt_put_text(table, tt_buf_view(&verdict->evidence));
        tt_put_int(table, verdict->saving_ns);
        tt_put_int_if(table, verdict->saving_bytes > 0, verdict->saving_bytes);
        tt_put_text(table, tt_cstr(verdict->advice));
        tt_row_end(table);
    }
    return TT_OK;
}

static void release(void *state)
{
    tips *t = state;
    for (size_t i = 0; i < t->count; i++)
        free(t->verdicts[i].evidence.at);
    tt_watch_free(&t->watch);
}

const tt_analysis tt_tips_analysis = {
    .size = sizeof(tips),
    TT_COLUMNS(columns),
    .begin = begin,
    .finish = finish,
    .fill = fill,
    .release = release,
};

tt_status tt_tips(tt_trace *trace, const tt_select *select, tt_table **out, tt_error *err)
{
    return tt_ask(trace, select, (tt_question){.analysis = &tt_tips_analysis}, out, err);
}
