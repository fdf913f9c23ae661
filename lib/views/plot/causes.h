/* The one colour that each cause has, in every picture and on the page. */
#ifndef TT_PLOT_CAUSES_H
#define TT_PLOT_CAUSES_H

#include "torch/cause.h"
#include "views/plot/canvas.h"

/* In the order in which a step meets them, which is that of stacks and legends. */
extern const tt_cause tt_cause_order[TT_CAUSES - 1];

const char *tt_cause_colour(unsigned cause);
/* `causes` has a bit for each that the legend is to name. */
void tt_add_cause_keys(tt_canvas *canvas, tt_key_shape shape, uint32_t causes);

#endif
