/* Which op and module each node of a CUDA graph came from. CUPTI tells of a new node on the thread that captures it,
 * and of its copy in each executable graph, whose id the records of its work have. That takes CUPTI's one subscription.
 */
#ifndef TT_CUPTI_GRAPHS_H
#define TT_CUPTI_GRAPHS_H

#include "adapters/cupti/library.h"
#include "adapters/cupti/work.h"

/* Does nothing unless TRACETOOL_CUDA_GRAPHS is set. A failure is a notice. */
void tt_graphs_watch(const tt_cupti *cupti, bool is_light);
void tt_graphs_unwatch(void);
/* All zeros if it is not known. */
tt_node_origin tt_graph_node_origin(uint64_t node);

#endif
