/* Amounts for a sentence, with their units. */
#ifndef TT_UTIL_WORDS_H
#define TT_UTIL_WORDS_H

#include "util/number.h"

static inline tt_amount_text tt_amount_words(double value, tt_hint hint)
{
    tt_amount_text words;
    *tt_format_amount(words.text, value, hint) = '\0';
    return words;
}

static inline tt_amount_text tt_size_words(int64_t bytes)
{
    return tt_amount_words((double)bytes, TT_HINT_BYTES);
}

#endif
