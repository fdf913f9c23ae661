/* Gives each step its number: training steps count up, and the batches of an evaluation down from -1. A step is marked
 * before its part is known, so marks simply count, and the log says which numbers they stand for. */
#ifndef TT_PYTHON_NUMBERING_H
#define TT_PYTHON_NUMBERING_H

#include "adapters/python/labels.h"

/* Steps of one number would count as one, so each gets a number that no other has had. Zero-initialised means that
 * there has been none. */
typedef struct {
    int64_t number, mark; /* Of the open step. */
    bool has_begun, is_given, is_manual;
    int64_t highest, lowest;
    tt_name kind; /* The kind of the step that is numbered `highest`. */
    /* For steps that come by themselves: */
    bool evaluates;      /* The open step is numbered as an evaluation. */
    bool knows_training; /* The run has turned out to train. */
    bool has_trained;    /* A training step has ended, whose number is `last_training`. */
    int64_t training;    /* The number of the open training step, or else of the next. */
    int64_t evaluations; /* Those before the open step. */
    int64_t last_training;
    int64_t last_leap;    /* From the training step before to the latest that a trainer numbered. */
    int64_t extra_stride; /* A trainer may count each of several optimizers. */
    bool is_renumbered;   /* The log has been told of other numbers. */
    int64_t told_stride;  /* What it was told last, less 1. */
    uint64_t shift;       /* From the numbers that a program gives to their marks. */
} tt_numbering;

/* Begins a step. `label` is NULL for one that came by itself. */
void tt_numbering_next(tt_numbering *numbering, const tt_step_label *label);
/* The latest step came by itself, and now has a label. */
void tt_numbering_adopt(tt_numbering *numbering, const tt_step_label *label);
/* The run trains, and the open step is part of that, or else of an evaluation. True if that changes a number. */
bool tt_numbering_settle(tt_numbering *numbering, bool evaluates);
/* A trainer's own number for the training step that is open, or else comes next. One that has been used is ignored. */
void tt_numbering_follow(tt_numbering *numbering, int64_t number);

#endif
