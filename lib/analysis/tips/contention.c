/* Whether the loop was ready to run and had no core, and who had the cores. */
#include <inttypes.h>

#include "analysis/tips/tips.h"

/* The recorder and a loader's workers take their turns too, and are no fault. */
static const double least_share = 0.2;
/* Less is a moment's bad luck. */
static const double least_ns = 2.5e8, least_steps = 15;

/* 0 if the first session with steps has not noted it. */
static int64_t noted(const tt_diagnosis *d, const char *key)
{
    const tt_query *q = &d->query;
    uint32_t source = q->steps.sessions.at[tt_query_step(q, d->series.at[0])->session].process;
    return strtoll(tt_source_meta(q->trace->sources.at[source], tt_cstr(key)).at, NULL, 10);
}

static bool has_workers(const tt_query *q)
{
    for (uint32_t i = 0; i < q->steps.sessions.len; i++)
        if (tt_is_loader_worker(q, i))
            return true;
    return false;
}

/* The part of the steps' time, from the one at `since` on, that the loop waited. `time` gets their time. */
static double share_waited(const tt_diagnosis *d, uint32_t since, double *time)
{
    const tt_query *q = &d->query;
    const tt_step_amounts *waits = tt_find_amount(&q->steps, TT_OWN_AMOUNT(TT_AMOUNT_USAGE + TT_USAGE_RUN_QUEUE));
    double waited = 0, measured = 0, whole = 0;
    for (uint32_t i = since; waits && i < q->steps.steps.len; i++) {
        const tt_step *step = tt_query_step(q, i);
        if (!tt_step_has_run(step) || !tt_keeps_moment(q, i, step->start))
            continue;
        whole += (double)tt_time_in(step);
        if (tt_step_has_amount(waits, i)) {
            waited += waits->sums.at[i] * (double)tt_steps_in(step);
            measured += (double)tt_time_in(step);
        }
    }
    *time = whole;
    return measured > 0 ? waited / measured : 0;
}

void tt_judge_contention(tt_diagnosis *d, uint32_t since)
{
    const tt_query *q = &d->query;
    double whole, share = share_waited(d, 0, &whole);
    d->waited = share * whole;
    if (since != TT_NONE)
        share = share_waited(d, since, &whole);
    /* A host that runs ahead of its device can afford to wait. */
    double on_device = 0;
    for (unsigned cause = 0; cause < TT_CAUSES; cause++)
        on_device += (double)d->sums[cause].on_device;
    share = TT_MIN(share, 1 - on_device / d->whole);
    if (!d->series.len || d->steps < least_steps || share * whole < least_ns ||
        share < (since == TT_NONE ? least_share : TT_WORTH_TELLING))
        return;
    int64_t threads = noted(d, "threads"), cores = noted(d, "cores");
    bool has_too_many = cores > 0 && threads > cores;
    tt_verdict *verdict = tt_add_verdict(
        &d->verdicts, "cpu_contention",
        has_too_many ? "Set OMP_NUM_THREADS, or torch.set_num_threads(), to no more than the cores that the job has."
                     : "Give the job cores of its own, or run fewer processes on these.",
        share * whole);
    tt_buf *out = &verdict->evidence;
    if (since != TT_NONE)
        tt_buf_printf(out, "from step %" PRId64 " on, ", tt_query_step(q, since)->number);
    tt_buf_str(out, TT_STR("the loop waited for a core for "));
    tt_add_share(out, share * whole, whole);
    if (has_too_many)
        tt_buf_printf(out, ": PyTorch runs %" PRId64 " threads on %" PRId64 " core%s", threads, cores,
                      tt_plural((uint64_t)cores));
    else
        tt_buf_printf(out, ": other processes are busy on its cores%s",
                      d->sessions > 1  ? ", perhaps its own ranks"
                      : has_workers(q) ? ", perhaps its own loader's workers"
                                       : "");
}
