#include "model/partial.h"

#include "model/select.h"

tt_status tt_partial_begin(tt_partial *partial, tt_part_kind kind, const tt_select *select, tt_error *err)
{
    tt_selection early = {0}, late = {0};
    tt_status status = tt_selection_parse(&early, select, 0, err);
    if (status == TT_OK)
        status = tt_selection_parse(&late, select, 1, err);
    free(early.list.at);
    free(late.list.at);
    TT_TRY(status);
    if (early.from != late.from || early.to != late.to)
        return tt_fail(err, TT_BAD_ARGUMENT, "an offset counts from the first event of all the files; give a time");
    if (early.rule == TT_STEPS_SALUS || partial->trace->traits.salus_steps)
        return tt_fail(err, TT_BAD_ARGUMENT, "Salus's steps are chosen over all the files, so read them in one place");
    partial->kind = kind;
    partial->picks_sessions = early.given.sess.count && (kind == TT_PART_SUMMARY || kind == TT_PART_ROWS);
    partial->picks_steps = early.rule == TT_STEPS_DEFAULT && kind == TT_PART_SUMMARY;
    return TT_OK;
}

void tt_partial_note(tt_partial *partial, const tt_notes *notes)
{
    partial->trace->notes.failed |= notes->failed;
    for (size_t i = 0; i < notes->len; i++)
        if (!notes->at[i]->explains_no_rows) /* Another file may have some. */
            tt_note_copy(&partial->trace->notes, NULL, notes->at[i]);
}

uint32_t tt_merged_session(const tt_trace *merged, tt_str name)
{
    uint32_t sess = tt_map_get(&merged->merged->sessions, tt_intern_find(&merged->names.strings, name), 0);
    return sess == TT_NONE ? 0 : sess;
}

tt_status tt_merged_state(const tt_trace *merged, tt_part_kind kind, void **state, tt_error *err)
{
    if (!merged->merged || merged->merged->kind != kind || !(*state = merged->merged->state))
        return tt_fail(err, TT_BAD_ARGUMENT, "the trace was not merged from the partial results of this question");
    return TT_OK;
}
