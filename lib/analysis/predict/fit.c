#include "analysis/predict/fit.h"
#include "util/arrays.h"

/* Eight to a doubling. */
static unsigned bin_of(int64_t size)
{
    unsigned shift = 60 - (unsigned)__builtin_clzll((uint64_t)size | 8);
    return shift * 8 + (unsigned)(size >> shift);
}

static bool is_before(const tt_fit_entry *a, const tt_fit_entry *b)
{
    if (a->size != b->size)
        return a->size < b->size;
    if (a->age != b->age)
        return a->age < b->age;
    return a->address != b->address ? a->address < b->address : a->block < b->block;
}

static inline size_t place_in(const tt_fit *fit, unsigned bin, const tt_fit_entry *key)
{
    return TT_COUNT_LEADING(fit->bins[bin].len, i, is_before(&fit->bins[bin].at[i], key));
}

bool tt_fit_add(tt_fit *fit, const tt_fit_entry *entry)
{
    unsigned bin = bin_of(entry->size);
    size_t at = place_in(fit, bin, entry);
    if (!TT_RESERVE(fit->bins[bin], fit->bins[bin].len + 1))
        return false;
    tt_fit_entry *entries = fit->bins[bin].at;
    if (at < fit->bins[bin].len++)
        memmove(entries + at + 1, entries + at, (fit->bins[bin].len - 1 - at) * sizeof *entry);
    entries[at] = *entry;
    fit->occupied[bin / 64] |= UINT64_C(1) << bin % 64;
    return true;
}

void tt_fit_remove(tt_fit *fit, const tt_fit_entry *entry)
{
    unsigned bin = bin_of(entry->size);
    size_t at = fit->bins[bin].len == 1 ? 0 : place_in(fit, bin, entry), len = --fit->bins[bin].len;
    if (at < len)
        memmove(fit->bins[bin].at + at, fit->bins[bin].at + at + 1, (len - at) * sizeof *entry);
    fit->occupied[bin / 64] &= ~((uint64_t)!len << bin % 64);
}

const tt_fit_entry *tt_fit_from(const tt_fit *fit, const tt_fit_entry *key)
{
    unsigned bin = bin_of(key->size);
    size_t at = place_in(fit, bin, key);
    if (at < fit->bins[bin].len)
        return &fit->bins[bin].at[at];
    uint64_t later = ~UINT64_C(1) << bin % 64;
    for (unsigned word = bin / 64; word < TT_COUNT(fit->occupied); word++, later = UINT64_MAX)
        if (fit->occupied[word] & later)
            return fit->bins[word * 64 + (unsigned)__builtin_ctzll(fit->occupied[word] & later)].at;
    return NULL;
}

const tt_fit_entry *tt_fit_last(const tt_fit *fit)
{
    for (size_t bin = TT_FIT_BINS; bin--;)
        if (fit->bins[bin].len)
            return &fit->bins[bin].at[fit->bins[bin].len - 1];
    return NULL;
}

void tt_fit_free(tt_fit *fit)
{
    for (size_t bin = 0; bin < TT_FIT_BINS; bin++)
        free(fit->bins[bin].at);
}
