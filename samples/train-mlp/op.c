#include "op.h"

#include <err.h>
#include <stdio.h>

static tt_phase ready, running, computed, done;

/* These become the columns of `tracetool pivot`, in this order. */
void op_define_phases(void)
{
    ready = tt_define_phase("ready");
    running = tt_define_phase("running");
    computed = tt_define_phase("computed");
    done = tt_define_phase("done");
}

op op_define(const char *owner, const char *what, int layer, const char *kernel)
{
    char name[64];
    snprintf(name, sizeof name, "%s/%s%d", owner, what, layer);
    return (op){.name = tt_define_op(name, kernel)};
}

matrix op_start(op *o, pool *memory, size_t rows, size_t columns)
{
    tt_op_phase(o->name, ready);
    matrix result = {.rows = rows, .columns = columns};
    for (o->failures = 0; !(result.at = pool_alloc(memory, rows * columns * sizeof(float))); o->failures++) {
        if (o->failures)
            errx(1, "out of memory");
        pool_merge(memory);
    }
    tt_op_phase(o->name, running);
    return result;
}

void op_finish(op *o, pool *memory, float *used_up)
{
    tt_op_phase(o->name, computed);
    if (used_up)
        pool_free(memory, used_up);
    tt_op_phase_in(o->name, done, TT_OPEN_STEP, o->failures);
}
