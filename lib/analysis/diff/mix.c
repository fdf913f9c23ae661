#include "analysis/diff/mix.h"

#include <math.h>

static size_t variants_in(const tt_measured_run *run, uint32_t family)
{
    size_t count = 0;
    for (const tt_measured_kind *kind = run->kinds.at; kind < TT_END(run->kinds); kind++)
        count += kind->family == family;
    return count;
}

/* The numbers of "train" and "train-2" go by how common they are, so variants are paired by their ops instead. Where
 * the runs have not as many, the family is taken whole. TT_NONE if a run lacks it. */
static uint32_t group_of(const tt_measured_run *runs, size_t count, const tt_measured_run *run,
                         const tt_measured_kind *kind)
{
    bool pairs_up = true;
    for (size_t i = 0; i < count; i++) {
        size_t variants = variants_in(&runs[i], kind->family);
        if (!variants)
            return TT_NONE;
        pairs_up &= variants == variants_in(run, kind->family);
    }
    uint32_t place = 0;
    for (const tt_measured_kind *other = run->kinds.at; pairs_up && other < TT_END(run->kinds); other++)
        place += other->family == kind->family && (other->ops != kind->ops ? other->ops < kind->ops : other < kind);
    return kind->family * TT_MOST_KINDS + place;
}

/* The steps of a group, and their time. */
static double steps_in(const tt_measured_run *run, uint32_t group, double *time)
{
    double steps = 0;
    for (const tt_measured_kind *kind = run->kinds.at; kind < TT_END(run->kinds); kind++) {
        steps += kind->group == group ? kind->steps : 0;
        *time += kind->group == group ? kind->steps * kind->measures.at[0].mean : 0;
    }
    return steps;
}

static void note_change(const tt_measured_run *runs, size_t count, size_t split, const tt_measured_kind *kind,
                        const tt_interner *names, tt_notes *notes)
{
    double means[2] = {0};
    for (size_t i = 0; i < count; i++) {
        double time = 0, steps = steps_in(&runs[i], kind->group, &time);
        means[i >= split] += time / steps / (double)(i < split ? split : count - split);
    }
    double ratio = means[0] > 0 ? means[1] / means[0] : 1;
    tt_note_with(
        notes,
        (tt_note_info){
            .kind = TT_NOTE_FOUND, .subject = tt_intern_get(names, kind->name).at, .unit = "ratio", .value = ratio},
        "B's steps of kind %s are %.1f%% %s", tt_intern_get(names, kind->name).at, 100 * fabs(ratio - 1),
        ratio < 1 ? "shorter" : "longer");
}

/* A group's share of the steps that all runs have in common: the mean of its shares on the two sides. */
static double share_of(const tt_measured_run *runs, size_t count, size_t split, uint32_t group)
{
    double share = 0;
    for (size_t i = 0; i < count; i++) {
        double time = 0, common = 0, runs_of_side = (double)(i < split ? split : count - split);
        for (const tt_measured_kind *kind = runs[i].kinds.at; kind < TT_END(runs[i].kinds); kind++)
            common += kind->group == TT_NONE ? 0 : kind->steps;
        share += steps_in(&runs[i], group, &time) / common / runs_of_side / 2;
    }
    return share;
}

void tt_weigh_kinds(tt_measured_run *runs, size_t count, size_t split, const tt_interner *names, tt_notes *notes)
{
    bool has_common = false, has_several = false;
    for (tt_measured_run *run = runs; run < runs + count; run++)
        for (tt_measured_kind *kind = run->kinds.at; kind < TT_END(run->kinds); kind++)
            has_common |= (kind->group = group_of(runs, count, run, kind)) != TT_NONE;
    for (tt_measured_run *run = runs; run < runs + count; run++)
        for (tt_measured_kind *kind = run->kinds.at; kind < TT_END(run->kinds); kind++) {
            double time = 0;
            has_several |= run == runs && kind->group != TT_NONE && kind->group != run->kinds.at[0].group;
            if (!has_common)
                kind->weight = kind->steps;
            else if (kind->group != TT_NONE)
                kind->weight =
                    share_of(runs, count, split, kind->group) * kind->steps / steps_in(run, kind->group, &time);
            if (!kind->weight)
                tt_note(notes, TT_NOTE_LEFT_OUT, "%s: left out %.0f step%s of kind %s, which another run lacks",
                        run->path, kind->steps, tt_plural((uint64_t)kind->steps), tt_intern_get(names, kind->name).at);
        }
    if (has_several)
        tt_note(notes, TT_NOTE_REMARK,
                "kinds of step count in the same proportions in every run, midway between A's and B's; --kind compares "
                "one alone");
    for (const tt_measured_kind *kind = runs->kinds.at; has_several && kind < TT_END(runs->kinds); kind++)
        if (kind->weight)
            note_change(runs, count, split, kind, names, notes);
}

/* A rare variant may be told apart in one run and not in another, where the median passes over it. So where one
 * variant has most of a group's steps, its work stands for all. NULL if none has. */
static const tt_measured_kind *usual_variant(const tt_measured_run *run, uint32_t group)
{
    double time = 0, steps = steps_in(run, group, &time);
    for (const tt_measured_kind *kind = run->kinds.at; kind < TT_END(run->kinds); kind++)
        if (kind->group == group && kind->steps >= 0.75 * steps)
            return kind;
    return NULL;
}

static tt_measure measure_in(const tt_measured_kind *kind, size_t name)
{
    return name < kind->measures.len ? kind->measures.at[name] : (tt_measure){0};
}

static tt_measure mix(const tt_measured_run *run, size_t name, double whole)
{
    tt_measure sum = {0};
    bool shapes_vary = false;
    for (const tt_measured_kind *kind = run->kinds.at; kind < TT_END(run->kinds); kind++) {
        if (!kind->weight)
            continue;
        const tt_measured_kind *usual = kind->group == TT_NONE ? kind : usual_variant(run, kind->group);
        tt_measure time = measure_in(kind, name), work = measure_in(usual ? usual : kind, name);
        double share = kind->weight / whole;
        sum.mean += share * time.mean;
        sum.median += share * time.median;
        sum.noise = hypot(sum.noise, share * time.noise);
        sum.calls += share * work.calls;
        sum.bytes += share * work.bytes;
        sum.bytes_noise = hypot(sum.bytes_noise, share * work.bytes_noise);
        sum.shapes += usual == kind ? work.shapes : 0;
        shapes_vary |= work.calls && (!work.shapes || !usual);
        /* Where variants are taken together, their proportions are the run's own. */
        sum.calls_vary |= work.calls_vary || (work.calls && variants_in(run, kind->family) > 1);
    }
    if (shapes_vary)
        sum.shapes = 0;
    return sum;
}

bool tt_mix_kinds(const tt_measured_run *run, tt_measures *out)
{
    double whole = 0;
    for (const tt_measured_kind *kind = run->kinds.at; kind < TT_END(run->kinds); kind++) {
        whole += kind->weight;
        if (!TT_EXTEND(*out, kind->measures.len))
            return false;
    }
    for (size_t name = 0; name < out->len; name++)
        out->at[name] = mix(run, name, whole);
    return true;
}
