/* The settings of PyTorch's CUDA caching allocator, as PYTORCH_CUDA_ALLOC_CONF writes them. */
#ifndef TT_PREDICT_CONF_H
#define TT_PREDICT_CONF_H

#include "util/error.h"

/* Zero-initialised means the defaults. */
typedef struct {
    int64_t max_split_mb, max_rounding_mb, divisions;
    double gc_threshold;
    bool is_expandable;
} tt_conf;

typedef struct {
    char text[200];
} tt_conf_text;

/* With `notes`, for a trace's own settings, what is not modelled is noted there and is no error. */
tt_status tt_conf_parse(const char *text, tt_conf *out, tt_notes *notes, tt_error *err);
/* Equal settings give equal text; "default" for none. */
tt_conf_text tt_conf_words(const tt_conf *conf);

#endif
