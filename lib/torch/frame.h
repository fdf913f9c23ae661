/* What one frame of a stack that PyTorch recorded says about an allocation. */
#ifndef TT_TORCH_FRAME_H
#define TT_TORCH_FRAME_H

#include "base/vec.h"

/* Only so much of a name or a path is looked at. */
enum { TT_FRAME_TEXT = 1024 };

typedef enum { TT_FRAME_NATIVE, TT_FRAME_MACHINERY, TT_FRAME_LIBRARY, TT_FRAME_USER } tt_frame_rank;

typedef struct {
    tt_frame_rank rank;
    const char *phase, *kind; /* NULL where the frame does not tell. */
    tt_str op, node;          /* Parts of the function's name: an op without its "aten::", or a backward node. */
} tt_torch_frame;

tt_torch_frame tt_read_torch_frame(tt_str function, tt_str file, bool has_line);

#endif
