#include "analysis/memory/resident.h"

#include "base/vec.h"
#include "util/sums.h"

enum { MIB = 1 << 20, LEAST_GAIN = 16 * MIB, LEAST_SUSPECTED_GAIN = MIB };
/* A heap is taken to have settled after so many steps, whatever the size of the tensors that pass through it. */
enum { SETTLING_STEPS = 100 };
/* What a tensor takes beside its data, on the host. */
enum { TENSOR_OVERHEAD = 1024 };
enum { EIGHTHS = 8 };

static size_t last_point(const tt_resident *r)
{
    return (size_t)(r->place >> r->point_bits);
}

static void halve_points(tt_resident *r)
{
    for (size_t i = 0; i <= last_point(r); i++)
        if (i % 2 == 0 || r->points[i].bytes < r->points[i / 2].bytes)
            r->points[i / 2] = r->points[i];
    r->point_bits++;
}

static void add_point(tt_resident *r, tt_resident_point point)
{
    if (!r->readings++) {
        r->first_step = point.when.step;
        r->points[0] = point;
        return;
    }
    uint64_t place = (uint64_t)TT_MAX(tt_minus(point.when.step, r->first_step), 0);
    place = TT_MAX(place, r->place + 1);
    while (place >> r->point_bits >= TT_RESIDENT_POINTS)
        halve_points(r);
    size_t before = last_point(r);
    r->place = place;
    for (size_t i = before + 1; i < last_point(r); i++)
        r->points[i] = r->points[before];
    if (last_point(r) > before || point.bytes < r->points[before].bytes)
        r->points[last_point(r)] = point;
}

void tt_resident_add(tt_resident *r, tt_resident_reading reading)
{
    if (r->readings) /* The first peak is that of the set-up. */
        r->swing = TT_MAX(r->swing, tt_minus(reading.peak, reading.level));
    int64_t tensors = tt_plus(tt_plus(reading.level, r->swing), reading.tensor_count * TENSOR_OVERHEAD);
    r->explained = TT_MAX(r->explained, tensors);
    r->last = reading.resident;
    add_point(r, (tt_resident_point){tt_minus(reading.resident, r->explained), reading.when});
}

/* What the process never went below again, from each point on. */
typedef struct {
    double at[TT_RESIDENT_POINTS];
    size_t last;
} floors;

/* Over some eighths of the stretch from `first` to the end. */
static double gain_in(const floors *f, size_t first, size_t from, size_t to)
{
    size_t length = f->last - first;
    return f->at[first + length * to / EIGHTHS] - f->at[first + length * from / EIGHTHS];
}

/* A leak goes on at its pace to the end. A warm-up or a cache slows down. */
static bool is_steady_rise(const floors *f, size_t first)
{
    double whole = gain_in(f, first, 0, EIGHTHS);
    for (size_t eighth = 0; eighth < EIGHTHS; eighth += 2)
        if (gain_in(f, first, eighth, eighth + 2) < whole / 12)
            return false;
    return gain_in(f, first, 4, 8) >= 0.75 * gain_in(f, first, 0, 4) && gain_in(f, first, 7, 8) >= whole / 32;
}

/* What is emptied each epoch rises steadily too, but only to where it has been before. The first eighth is warm-up. */
static bool is_new_ground(const tt_resident *r, const floors *f, size_t first)
{
    double middle = (f->at[first] + f->at[f->last]) / 2;
    for (size_t i = f->last / EIGHTHS; i < first; i++)
        if ((double)r->points[i].bytes > middle)
            return false;
    return true;
}

static tt_gain gain_since(const tt_resident *r, const floors *f, size_t first)
{
    return (tt_gain){f->at[f->last] - f->at[first], r->points[first].when, r->points[f->last].when};
}

/* Tries the last three quarters, the last half, quarter and so on. Any uneven rise has some stretch that is steady, so
 * the shorter ones count only where growth has set in: at twice the pace of the run's second quarter. */
static bool find_rise(const tt_resident *r, const floors *f, bool has_suspect, tt_gain *gain)
{
    double early_pace = gain_in(f, 0, 2, 4) * 4 / (double)f->last;
    for (size_t length = f->last * 3 / 4; length >= EIGHTHS; length = length > f->last / 2 ? f->last / 2 : length / 2) {
        size_t first = f->last - length;
        *gain = gain_since(r, f, first);
        if (!is_steady_rise(f, first) || !is_new_ground(r, f, first))
            continue;
        if (has_suspect && gain->bytes >= LEAST_SUSPECTED_GAIN)
            return true;
        bool has_set_in = length > f->last / 2 || gain->bytes / (double)length >= 2 * early_pace;
        bool has_settled = (double)gain->to.step - (double)r->first_step >= SETTLING_STEPS;
        if (has_set_in && gain->bytes >= LEAST_GAIN && (has_settled || gain->bytes > 2 * (double)r->swing))
            return true;
    }
    return false;
}

tt_resident_verdict tt_resident_judge(const tt_resident *r, bool has_suspect, tt_gain *gain)
{
    if (r->readings < TT_LEAST_READINGS)
        return TT_RESIDENT_TOO_SHORT;
    floors f = {.last = last_point(r)};
    f.at[f.last] = (double)r->points[f.last].bytes;
    for (size_t i = f.last; i--;)
        f.at[i] = TT_MIN((double)r->points[i].bytes, f.at[i + 1]);
    if (find_rise(r, &f, has_suspect, gain))
        return TT_RESIDENT_GROWS;
    /* The last point alone may be a burst that was about to be given back. */
    f.last--;
    *gain = gain_since(r, &f, f.last / 2);
    bool still_rises = gain_in(&f, 0, 6, 8) >= gain->bytes / 8 && is_new_ground(r, &f, f.last / 2);
    return gain->bytes >= LEAST_GAIN && still_rises ? TT_RESIDENT_UNSETTLED : TT_RESIDENT_STEADY;
}
