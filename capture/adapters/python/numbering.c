#include "adapters/python/numbering.h"

#include "base/vec.h"
#include "format/event.h"

/* Far above any count of steps, and any number that a trainer gives. */
#define FAR (INT64_C(1) << 60)

static void tell(tt_numbering *n, int64_t mark, int64_t number, int64_t stride)
{
    tt_iter_renumber(mark, number, (int16_t)stride);
    n->is_renumbered = true;
    n->told_stride = stride - 1;
}

/* `expected` is the number that the log would give the open step. */
static bool number_open_step(tt_numbering *n, int64_t expected)
{
    int64_t stride = n->evaluates ? -1 : 1 + n->extra_stride;
    n->number = n->evaluates ? -1 - n->evaluations : n->training;
    n->highest = n->evaluates ? n->training - 1 : n->training;
    n->lowest = -n->evaluations - n->evaluates;
    if (n->number == expected && stride == 1 + n->told_stride)
        return false;
    tell(n, n->mark, n->number, stride);
    return true;
}

static void next_by_itself(tt_numbering *n)
{
    int64_t expected = n->has_begun ? n->number + 1 + n->told_stride : 0;
    if (n->has_begun && n->evaluates) {
        n->evaluations++;
    } else if (n->has_begun) {
        n->has_trained = true;
        n->last_training = n->training;
        n->training += 1 + n->extra_stride;
    }
    n->mark += n->has_begun;
    n->has_begun = true;
    number_open_step(n, expected);
}

/* The steps before a run first trains were an evaluation, such as a baseline or a sanity check. */
static void begin_training(tt_numbering *n)
{
    n->knows_training = true;
    if (!n->has_trained)
        return;
    tell(n, 0, -1, -1);
    n->has_trained = false;
    n->evaluations = n->mark;
    n->number = -1 - n->mark;
    n->training = 0;
}

bool tt_numbering_settle(tt_numbering *n, bool evaluates)
{
    if (n->is_manual || !n->has_begun || (n->knows_training && evaluates == n->evaluates))
        return false;
    if (!n->knows_training)
        begin_training(n);
    n->evaluates = evaluates;
    return number_open_step(n, n->number);
}

void tt_numbering_follow(tt_numbering *n, int64_t number)
{
    if (n->is_manual || number < 0 || number >= FAR / 4)
        return;
    if (!n->knows_training)
        begin_training(n);
    if (n->has_trained && number > n->last_training && number != n->training) {
        int64_t leap = number - n->last_training;
        n->extra_stride = leap == n->last_leap && leap <= UINT8_MAX ? leap - 1 : 0;
        n->last_leap = leap;
    }
    if (!n->has_trained || number > n->last_training)
        n->training = number;
    if (n->has_begun)
        number_open_step(n, n->number);
}

void tt_numbering_adopt(tt_numbering *n, const tt_step_label *label)
{
    n->is_given |= label->has_number;
    n->is_manual = true;
    n->kind = label->kind;
}

/* Numbers go up. A step of another kind that has no number to go on with, as in an evaluation, goes down from -1, and
 * so does not take those that the training is about to give. */
static int64_t next_labelled(tt_numbering *n, const tt_step_label *label)
{
    bool is_first = !n->has_begun;
    bool is_free = label->has_number && (is_first || label->number > n->highest);
    n->is_given |= label->has_number;
    n->has_begun = true;
    bool goes_on = !n->is_given || (n->is_manual && label->kind.id == n->kind.id);
    if (!is_free && !is_first && (!goes_on || n->highest == INT64_MAX)) {
        n->lowest = (int64_t)((uint64_t)n->lowest - 1);
        return n->lowest;
    }
    if (label->has_number && !is_free)
        tt_notice("steps",
                  "tracetool.step() was given a number again, so steps go on counting; the column " TT_GIVEN_STEP
                  " of 'tracetool steps' has the program's own");
    if (is_free)
        n->highest = label->number;
    else
        n->highest = is_first ? 0 : n->highest + 1;
    n->lowest = TT_MIN(n->lowest, n->highest);
    n->is_manual = true;
    n->kind = label->kind;
    return n->highest;
}

void tt_numbering_next(tt_numbering *n, const tt_step_label *label)
{
    if (!label) {
        next_by_itself(n);
        return;
    }
    /* The program's numbers need marks that no renumbered step has had. */
    if (n->is_renumbered && !n->shift) {
        n->shift = 2 * FAR;
        tell(n, FAR, -FAR, 1);
    }
    n->number = next_labelled(n, label);
    n->mark = (int64_t)((uint64_t)n->number + n->shift);
}
