#include "analysis/predict/advice.h"
#include "util/words.h"

#include <inttypes.h>
#include <stdio.h>

/* A smaller saving is within what the order of the starting blocks can change. */
static const double least_saving = 0.02;

typedef struct {
    uint64_t devices, failures, retries;
    int64_t reserved;
} score;

/* Where a history starts late, settings are compared on the same footing: afresh. */
static score score_of(const tt_trials *all, size_t setting)
{
    score sum = {0};
    for (size_t i = 0; i < all->devices.len; i++) {
        const tt_device_trials *d = all->devices.at[i];
        if (setting + d->starts_late >= d->trials.len)
            continue;
        const tt_trial *t = &d->trials.at[setting + d->starts_late];
        sum = (score){sum.devices + 1, sum.failures + t->has_failed, sum.retries + t->cache.retries,
                      TT_MAX(sum.reserved, t->peak_reserved)};
    }
    return sum;
}

static bool is_better(score a, score b, const tt_conf *conf, double margin)
{
    if (a.devices != b.devices || a.failures || b.failures)
        return a.devices == b.devices && a.failures < b.failures;
    if (a.retries != b.retries)
        return a.retries < b.retries;
    /* Collecting garbage buys a lower peak with calls to the device, so the peak alone is no reason for it. */
    return conf->gc_threshold <= 0 && (double)a.reserved < (double)b.reserved * (1 - margin);
}

size_t tt_best_setting(const tt_trials *all)
{
    size_t best = 0;
    for (size_t i = 1; i < all->settings.len; i++)
        if (is_better(score_of(all, i), score_of(all, best), &all->settings.at[i], best ? 0 : least_saving))
            best = i;
    return best;
}

static void describe_device(const tt_trials *all, size_t index, tt_notes *notes)
{
    const tt_device_trials *d = all->devices.at[index];
    const tt_allocator *a = &all->replay.allocators.all.at[index];
    const char *device = tt_intern_get(&all->replay.accounts.devices, a->device).at;
    if (!a->is_cached)
        tt_note(notes, TT_NOTE_REMARK, "an estimate: %s",
                a->is_profiled && a->has_pools
                    ? "torch.profiler's trace has no streams or segments, and what it began with is one block here"
                    : "these requests were not made on a GPU, whose kernels have other workspaces");
    if (d->starts_late)
        tt_note(notes, TT_NOTE_REMARK,
                "the history starts in mid-run: the first row goes on from its segments, and the others are "
                "afresh, from its live blocks alone");
    if (d->capacity && !all->capacity)
        tt_note(notes, TT_NOTE_REMARK, "%s has %s, by the trace; --capacity tries another size", device,
                tt_size_words(d->capacity).text);
    if (d->bounds.most_limit && !all->capacity)
        tt_note(notes, TT_NOTE_REMARK,
                "a request failed with room on %s, so the process had a memory fraction that allows between %s and %s; "
                "the model takes the middle",
                device, tt_size_words(d->bounds.least_limit).text, tt_size_words(d->bounds.most_limit).text);
    else if (d->limit && !all->capacity)
        tt_note(notes, TT_NOTE_REMARK, "the process's memory fraction allows %s on %s", tt_size_words(d->limit).text,
                device);
    const tt_trial *own = d->trials.at;
    char error[64] = "the same", places[96] = "";
    if (own->peak_reserved != d->peak_reserved && d->peak_reserved > 0)
        snprintf(error, sizeof error, "%s %s", tt_size_words(llabs(own->peak_reserved - d->peak_reserved)).text,
                 own->peak_reserved > d->peak_reserved ? "more" : "less");
    if (a->is_cached && own->requests)
        snprintf(places, sizeof places, ", with %" PRIu64 " of %" PRIu64 " blocks at the run's own addresses",
                 own->placed_alike, own->requests);
    if (a->has_reserve && !all->capacity && d->peak_reserved > 0)
        tt_note(notes, TT_NOTE_REMARK, "the run reserved %s on %s; with its settings the model reserves %s%s",
                tt_size_words(d->peak_reserved).text, device, error, places);
    else if (a->has_reserve && d->peak_reserved > 0)
        tt_note(notes, TT_NOTE_REMARK, "the run itself reserved %s on %s", tt_size_words(d->peak_reserved).text,
                device);
    int64_t in_private = 0;
    for (const tt_private_range *it = all->private_ranges.at; it < TT_END(all->private_ranges); it++)
        in_private = tt_plus(in_private, it->allocator == index ? (int64_t)(it->end - it->address) : 0);
    if (in_private)
        tt_note(notes, TT_NOTE_REMARK,
                "private pools, such as CUDA graphs', hold %s on %s, which nothing else can use; graphs that never "
                "run at once can share one, with torch.cuda.graph(pool=...)",
                tt_size_words(in_private).text, device);
    for (size_t i = 0; !d->capacity && i < all->always; i++)
        if (all->settings.at[i].gc_threshold > 0)
            tt_note(notes, TT_NOTE_REMARK, "garbage_collection_threshold does nothing without --capacity");
}

/* Why the run may have held more than the model was given; NULL if nothing suggests it. */
static const char *what_is_missing(const tt_trials *all)
{
    const tt_trace *trace = all->query->trace;
    if (all->unseen.bytes)
        return "some weights are in no recorded block";
    if (trace->tallies[TT_TALLY_LOST].count || trace->tallies[TT_TALLY_DAMAGED].count)
        return "some events were lost";
    if (trace->tallies[TT_TALLY_CUT].count)
        return "the trace is cut off";
    for (size_t i = 0; i < all->devices.len; i++) {
        const tt_allocator *a = &all->replay.allocators.all.at[i];
        if (all->devices.at[i]->trials.len && a->is_profiled && a->has_pools && !a->has_reserve)
            return "the trace lacks what was taken before it began";
    }
    return NULL;
}

static void say_whether_it_fits(const tt_trials *all, score own, score best, tt_notes *notes)
{
    const char *missing = best.failures ? NULL : what_is_missing(all);
    if (missing) {
        tt_note(notes, TT_NOTE_CANNOT_TELL,
                "cannot tell whether %s is enough: it is for the recorded requests%s, but %s",
                tt_size_words(all->capacity).text, own.failures ? " with other settings" : "", missing);
        return;
    }
    const char *verdict = "it fits";
    if (best.failures)
        verdict = "it does not fit";
    else if (own.failures)
        verdict = "it fits only with other settings";
    tt_note(notes, own.failures || best.failures ? TT_NOTE_FOUND : TT_NOTE_CLEAR,
            "%s in %s, of which CUDA's context and libraries will want some", verdict,
            tt_size_words(all->capacity).text);
}

void tt_advise(const tt_trials *all, size_t best, tt_notes *notes)
{
    enum { MOST_DESCRIBED = 4 };
    for (size_t i = 0, described = 0; i < all->devices.len && described < MOST_DESCRIBED; i++)
        if (all->devices.at[i]->trials.len) {
            describe_device(all, i, notes);
            described++;
        }
    score own = score_of(all, 0), other = score_of(all, best);
    if (!own.devices)
        return;
    if (all->unseen.bytes)
        tt_note(notes, TT_NOTE_LEFT_OUT, "another %s of weights is in no recorded block, and not in these figures",
                tt_size_words(all->unseen.bytes).text);
    if (all->capacity)
        say_whether_it_fits(all, own, other, notes);
    if (all->settings.at[best].gc_threshold > 0)
        tt_note(notes, TT_NOTE_REMARK,
                "garbage_collection_threshold takes effect only after torch.cuda.set_per_process_memory_fraction");
    tt_conf_text words = tt_conf_words(&all->settings.at[best]);
    const char *line = strcmp(words.text, "default") == 0 ? "" : words.text;
    tt_note_info advice = {.kind = best || own.failures ? TT_NOTE_FOUND : TT_NOTE_CLEAR,
                           .subject = line,
                           .unit = "bytes",
                           .value = (double)(own.reserved - other.reserved)};
    if (!best)
        tt_note_with(notes, advice, "%s; %s%s",
                     own.failures ? "no setting avoids running out of memory" : "no setting saves 2%",
                     *line ? "keep PYTORCH_CUDA_ALLOC_CONF=" : "leave PYTORCH_CUDA_ALLOC_CONF unset", line);
    else if (own.failures)
        tt_note_with(notes, advice, "to avoid running out of memory, try PYTORCH_CUDA_ALLOC_CONF=%s", line);
    else if (other.retries < own.retries)
        tt_note_with(notes, advice,
                     "to empty the cache %" PRIu64 " times in place of %" PRIu64 ", try PYTORCH_CUDA_ALLOC_CONF=%s",
                     other.retries, own.retries, line);
    else
        tt_note_with(notes, advice, "to reserve %s less, try PYTORCH_CUDA_ALLOC_CONF=%s",
                     tt_size_words(own.reserved - other.reserved).text, line);
}
