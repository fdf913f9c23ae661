#include <ctype.h>

#include "core/trace.h"

enum { MOST_NAMED = 20 };

static tt_str pattern_of(const char *path, tt_buf *scratch)
{
    scratch->len = 0;
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        if (!isdigit(at[0]) || !isdigit(at[1]))
            tt_buf_byte(scratch, isdigit(*at) ? '0' : *at);
    return tt_buf_view(scratch);
}

tt_status tt_unread_add(tt_trace *trace, const char *path, bool in_folder, bool is_passed, const tt_error *why,
                        tt_error *err)
{
    tt_unread *u = &trace->unread;
    if (!why) {
        tt_buf scratch = {0};
        bool ok = tt_intern(&u->patterns, pattern_of(path, &scratch)) != TT_NONE && !scratch.failed;
        free(scratch.at);
        TT_NEED(ok, err);
        return TT_OK;
    }
    bool has_failed = !in_folder || why->status != TT_NOT_A_TRACE;
    if (why->status == TT_NO_MEMORY || why->status == TT_BAD_ARGUMENT || (has_failed && !trace->opts.keep_going))
        return tt_fail_as(err, why);
    TT_NEED(TT_PUSH(u->files, (tt_unread_file){NULL, NULL, why->status, has_failed, is_passed}), err);
    tt_unread_file *file = &u->files.at[u->files.len - 1];
    TT_NEED((file->path = strdup(path)) && (file->message = strdup(why->message)), err);
    u->failures += has_failed;
    return TT_OK;
}

tt_status tt_unread_settle(tt_trace *trace, tt_error *err)
{
    tt_unread *u = &trace->unread;
    const char *first_passed = NULL;
    size_t passed = 0;
    tt_buf scratch = {0};
    u->failures = 0;
    for (tt_unread_file *file = u->files.at; file < TT_END(u->files); file++) {
        file->has_failed |= trace->opts.keep_going && !file->is_passed &&
                            tt_intern_find(&u->patterns, pattern_of(file->path, &scratch)) != TT_NONE;
        if (!file->has_failed)
            first_passed = passed++ ? first_passed : file->path;
        else if (u->failures++ < MOST_NAMED)
            tt_note(&trace->notes, TT_NOTE_LEFT_OUT, "%s", file->message);
    }
    free(scratch.at);
    for (tt_unread_file *file = u->files.at; !u->patterns.items.len && file < TT_END(u->files); file++)
        if (file->has_failed)
            return tt_fail(err, file->status, "%s", file->message);
    if (!u->patterns.items.len)
        return tt_fail(err, TT_NOT_A_TRACE, "%s: this is no trace, nor is any other input",
                       first_passed ? first_passed : "the folder");
    if (passed)
        tt_note(&trace->notes, TT_NOTE_LEFT_OUT,
                "passed over %zu file%s with no trace, or read already, starting with %s", passed, tt_plural(passed),
                first_passed);
    return TT_OK;
}

void tt_unread_free(tt_unread *unread)
{
    for (tt_unread_file *file = unread->files.at; file < TT_END(unread->files); file++) {
        free(file->path);
        free(file->message);
    }
    free(unread->files.at);
    tt_interner_free(&unread->patterns);
}
