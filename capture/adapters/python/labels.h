/* What a program says of a step: its own number for it, its kind and its amounts. */
#ifndef TT_PYTHON_LABELS_H
#define TT_PYTHON_LABELS_H

#include <tracetool/adapter.h>

#include "adapters/torch/memo.h"

enum { TT_MOST_LABEL_AMOUNTS = 31 };

/* Zero-initialised means nothing. */
typedef struct {
    bool has_number;
    int64_t number;
    tt_name kind;
    size_t count;
    struct {
        tt_name name;
        double value;
    } amounts[TT_MOST_LABEL_AMOUNTS];
} tt_step_label;

/* Calls `define` only for a text that is new, and gives zero for that once the memo has `most`. */
tt_name tt_cached_name(tt_memo *memo, size_t most, tt_name (*define)(const char *), const char *text);

/* Under Python's lock. Zero for NULL, and with a notice for an amount that is one too many. */
tt_name tt_label_kind(const char *text);
tt_name tt_label_amount(const char *text);

void tt_label_add_amount(tt_step_label *label, tt_name name, double value);
void tt_label_add(tt_step_label *label, const tt_step_label *more);
/* Into the open step, whose number in the log is `step`. */
void tt_label_emit(const tt_step_label *label, int64_t step);

/* Steps of one number would count as one, so each gets a number that no other has had. Zero-initialised means that
 * there has been none. */
typedef struct {
    bool has_begun, is_given, is_manual;
    int64_t highest, lowest;
    tt_name kind; /* The kind of the step that is numbered `highest`. */
} tt_numbering;

/* `label` is NULL for a step that came by itself. */
int64_t tt_numbering_next(tt_numbering *numbering, const tt_step_label *label);
/* The latest step came by itself, and now has a label. */
void tt_numbering_adopt(tt_numbering *numbering, const tt_step_label *label);

#endif
