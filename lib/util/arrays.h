/* What the toolkit does with growable arrays again and again. */
#ifndef TT_UTIL_ARRAYS_H
#define TT_UTIL_ARRAYS_H

#include <stdlib.h>

#include "base/map.h"
#include "base/vec.h"

/* qsort must not be given the null pointer of an empty array. */
#define TT_SORT(v, order) ((v).len ? qsort((void *)(v).at, (v).len, sizeof(__typeof__((v).at[0])), order) : (void)0)
#define TT_SORT_WITH(v, order, context) \
    ((v).len ? qsort_r((void *)(v).at, (v).len, sizeof(__typeof__((v).at[0])), order, context) : (void)0)

/* The index in `v` that `map` has for a key. For a new key, the last argument is evaluated and pushed. TT_NONE when
 * memory runs out. */
#define TT_FIND_OR_PUSH(map, key, space, v, ...)                                                                     \
    __extension__({                                                                                                  \
        uint64_t key_ = (key);                                                                                       \
        uint32_t space_ = (space), index_ = tt_map_get(&(map), key_, space_);                                        \
        if (index_ == TT_NONE && TT_PUSH(v, __VA_ARGS__) && tt_map_put(&(map), key_, space_, (uint32_t)(v).len - 1)) \
            index_ = (uint32_t)(v).len - 1;                                                                          \
        index_;                                                                                                      \
    })

#define TT_FREE_EACH(...)                               \
    do {                                                \
        void *each_[] = {__VA_ARGS__};                  \
        for (size_t i_ = 0; i_ < TT_COUNT(each_); i_++) \
            free(each_[i_]);                            \
    } while (0)

/* Makes one array a copy of another. False when memory runs out. */
#define TT_COPY(to, from)                        \
    __extension__({                              \
        bool ok_ = TT_RESERVE(to, (from).len);   \
        (to).len = ok_ ? (from).len : 0;         \
        for (size_t i_ = 0; i_ < (to).len; i_++) \
            (to).at[i_] = (from).at[i_];         \
        ok_;                                     \
    })

/* Binary search: how many leading items meet a condition, which is written in terms of the index `i`. It must hold for
 * none after the first that fails it. */
#define TT_COUNT_LEADING(count, i, condition)                                                      \
    __extension__({                                                                                \
        size_t low_ = 0, high_ = (count);                                                          \
        while (low_ < high_) {                                                                     \
            size_t i = low_ + (high_ - low_) / 2; /* NOLINT(bugprone-macro-parentheses): a name */ \
            if (condition)                                                                         \
                low_ = (i) + 1;                                                                    \
            else                                                                                   \
                high_ = (i);                                                                       \
        }                                                                                          \
        low_;                                                                                      \
    })

#endif
