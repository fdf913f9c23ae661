#include "read/csv/phases.h"

#include "read/executor/message.h"
#include "util/arrays.h"

enum { NO_PHASE = TT_MAX_PHASES }; /* What an op's first phase follows. */

static uint32_t votes(const tt_phase_order *o, size_t before, size_t after)
{
    uint32_t count = tt_map_get(&o->follows, before, (uint32_t)after);
    return count == TT_NONE ? 0 : count;
}

bool tt_phase_order_see(tt_phase_order *order, const tt_event *event, uint32_t sess)
{
    uint32_t at = TT_FIND_OR_PUSH(order->op_index, event->site, sess, order->ops, (tt_op_progress){0});
    if (at == TT_NONE)
        return false;
    tt_op_progress *op = &order->ops.at[at];
    uint64_t bit = UINT64_C(1) << event->phase % 64;
    if (op->seen & bit && !(event->has & TT_HAS_STEP))
        order->repeats++;
    uint64_t before = op->step != event->step || op->seen & bit ? 0 : op->seen;
    size_t last = before ? op->last : NO_PHASE;
    uint32_t count = votes(order, last, event->phase);
    if (count < TT_NONE - 1 && !tt_map_put(&order->follows, last, event->phase, count + 1))
        return false;
    *op = (tt_op_progress){event->step, before | bit, event->phase};
    return true;
}

static bool precedes(const tt_phase_order *o, size_t a, size_t b)
{
    return votes(o, a, b) > votes(o, b, a);
}

/* Those of Salus's and TensorFlow's phases that nobody else would name so. */
static void find_executors(const tt_names *dictionary, const uint32_t *names, size_t count, bool *salus, bool *tf)
{
    for (size_t i = 0; i < count; i++) {
        tt_str name = tt_names_string(dictionary, names[i]);
        *salus |= tt_str_equal(name, TT_STR("prealloced")) ||
                  (tt_str_starts(name, TT_STR("after")) && tt_salus_phase(name) >= 0);
        *tf |= tt_str_equal(name, tt_text_phases[TT_TF_READY].name);
    }
}

tt_status tt_phase_order_declare(tt_phase_order *order, tt_names *dictionary, const uint32_t *names, size_t count,
                                 uint16_t *ids, tt_source_traits *traits, tt_error *err)
{
    bool salus = false, tf = false;
    find_executors(dictionary, names, count, &salus, &tf);
    uint16_t of_text[TT_TEXT_PHASES];
    TT_NEED(!(salus || tf) || tt_declare_text_phases(dictionary, salus, tf, of_text), err);
    traits->salus_steps = salus;
    traits->without_sess = tf && !salus;
    uint32_t *ahead = calloc(count + 1, sizeof *ahead); /* How many that precede it have no column yet. */
    TT_NEED(ahead, err);
    for (size_t i = 0; i < count * count; i++)
        ahead[i % count] += precedes(order, i / count, i % count);
    uint32_t id = 0;
    bool has_running = salus || tf;
    for (size_t done = 0; done < count && id != TT_NONE; done++) {
        size_t next = 0;
        for (size_t i = 1; i < count; i++)
            if (ahead[i] < ahead[next])
                next = i;
        ahead[next] = TT_NONE;
        for (size_t i = 0; i < count; i++)
            if (ahead[i] != TT_NONE && precedes(order, next, i))
                ahead[i]--;
        tt_phase_def own = {names[next], names[next], TT_PHASE_COLUMN};
        id = tt_names_add_phase(dictionary, salus || tf ? (tt_phase_def){.name = own.name} : own);
        ids[next] = (uint16_t)id;
        order->late_starts += done ? votes(order, NO_PHASE, next) : 0;
        has_running |= tt_str_equal(tt_names_string(dictionary, own.name), TT_STR("running"));
    }
    if (has_running)
        order->late_starts = 0;
    free(ahead);
    TT_NEED(id != TT_NONE || dictionary->phases.len == TT_MAX_PHASES, err);
    return id != TT_NONE
               ? TT_OK
               : tt_fail(err, TT_BAD_INPUT, "the inputs' ops have over %d different events, the limit", TT_MAX_PHASES);
}

void tt_phase_order_free(tt_phase_order *order)
{
    tt_map_free(&order->op_index);
    tt_map_free(&order->follows);
    free(order->ops.at);
}
