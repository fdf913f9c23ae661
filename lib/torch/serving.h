/* What the names in an inference server's trace say. */
#ifndef TT_TORCH_SERVING_H
#define TT_TORCH_SERVING_H

#include "format/names.h"

typedef enum {
    TT_SERVES_NOTHING,
    TT_SERVES_OTHER,
    TT_SERVES_IDLE,
    TT_SERVES_PREFILL,
    TT_SERVES_DECODE,
    TT_SERVES_MIXED,
    TT_SERVICES
} tt_service;
extern const char *const tt_service_names[TT_SERVICES];

/* A trace's strings cannot grow, so this stands for the kind that a step takes from its server. */
#define TT_SERVICE_STRING(service) (TT_NONE - (service))

typedef struct {
    tt_service service;
    double tokens; /* Negative if they are not known. */
} tt_served_step;

/* vLLM and SGLang put a range around each step, with its sizes in the name. `name` must have a NUL after it. */
tt_served_step tt_served_step_of(tt_str name);
/* Appends such a name without its sizes. False if it is none. */
bool tt_add_served_name(tt_buf *out, tt_str name);
bool tt_is_graph_launch(tt_str name);

bool tt_has_served_steps(const tt_names *names);
bool tt_has_graph_launches(const tt_names *names);

#endif
