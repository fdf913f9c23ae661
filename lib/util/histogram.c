#include "util/histogram.h"

/* Makes bins for `bin` too, and moves a lone value into its own. */
static bool cover(tt_histogram *h, uint32_t bin)
{
    enum { MARGIN = 8 };
    uint32_t old_first = h->len ? h->first : tt_bin_of(h->min), old_end = old_first + TT_MAX(h->len, 1);
    if (h->len && bin >= old_first && bin < old_end)
        return true;
    uint32_t first = TT_MIN(old_first, bin - TT_MIN(bin, MARGIN)), end = TT_MAX(old_end, bin + MARGIN);
    uint64_t *bins = calloc(end - first, sizeof *bins);
    if (!bins)
        return false;
    memcpy(bins + (old_first - first), h->len ? h->bins : &h->count, (old_end - old_first) * sizeof *bins);
    free(h->bins);
    h->bins = bins;
    h->first = first;
    h->len = end - first;
    return true;
}

bool tt_histogram_add_slowly(tt_histogram *h, int64_t value)
{
    return tt_histogram_merge(h, &(tt_histogram){.count = 1, .min = value, .max = value});
}

bool tt_histogram_merge(tt_histogram *into, const tt_histogram *from)
{
    if (!from->count)
        return true;
    if (!into->count)
        into->min = into->max = from->min;
    if (into->count || from->len) {
        if (!cover(into, tt_bin_of(from->min)) || !cover(into, tt_bin_of(from->max)))
            return false;
        for (uint32_t bin = tt_bin_of(from->min); bin <= tt_bin_of(from->max); bin++)
            into->bins[bin - into->first] += from->len ? from->bins[bin - from->first] : from->count;
    }
    into->count += from->count;
    into->min = TT_MIN(into->min, from->min);
    into->max = TT_MAX(into->max, from->max);
    return true;
}

int64_t tt_histogram_percentile(const tt_histogram *h, unsigned percent)
{
    uint64_t wanted = (h->count * percent + 99) / 100, seen = 0;
    for (uint32_t i = 0; i < h->len && wanted < h->count; i++) {
        seen += h->bins[i];
        if (seen < wanted)
            continue;
        uint32_t bin = h->first + i, shift = bin < 128 ? 0 : bin / 64 - 1;
        int64_t middle = ((int64_t)(bin - shift * 64) << shift) + (INT64_C(1) << shift) / 2;
        return wanted == 1 ? h->min : TT_MIN(TT_MAX(middle, h->min), h->max);
    }
    return h->max;
}
