/* What a job's owner asks of it from outside, as one process's collector follows it. */
#ifndef TT_WRITER_ORDERS_H
#define TT_WRITER_ORDERS_H

#include <stdbool.h>
#include <stdint.h>

enum { TT_ORDER_STATUS, TT_ORDER_PAUSE, TT_ORDER_RESUME, TT_ORDER_KEEP };

typedef struct {
    uint64_t verb, steps;
} tt_order;

/* Zero-initialised means that there has been none. */
typedef struct {
    bool is_paused;
    bool is_announced; /* The log says how many steps are to be kept. */
    uint64_t to_keep;
} tt_orders;

static inline void tt_orders_take(tt_orders *orders, tt_order order)
{
    if (order.verb == TT_ORDER_KEEP)
        *orders = (tt_orders){.is_paused = orders->is_paused, .to_keep = order.steps};
    else if (order.verb == TT_ORDER_PAUSE)
        *orders = (tt_orders){.is_paused = true};
    else if (order.verb == TT_ORDER_RESUME)
        orders->is_paused = false;
}

/* Whether the next step is left out. */
static inline bool tt_orders_hold(const tt_orders *orders)
{
    return orders->is_paused && !orders->to_keep;
}

#endif
