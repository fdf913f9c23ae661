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

#endif
