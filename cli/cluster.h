/* --scheduler: the Python package talks to Dask, so the command becomes that. */
#ifndef TT_CLI_CLUSTER_H
#define TT_CLI_CLUSTER_H

#include "request.h"

/* The parser reorders its words, so this copies the list first, for free(); NULL when memory runs out. */
char **tt_copy_words(char *const *words);
/* The request is settled. It returns only on failure. */
tt_status tt_run_on_cluster(const tt_request *request, char *const *words, tt_error *err);

#endif
