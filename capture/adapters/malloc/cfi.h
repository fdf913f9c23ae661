/* Reads x86-64 call frame information (.eh_frame), as far as finding a caller needs it. */
#ifndef TT_MALLOC_CFI_H
#define TT_MALLOC_CFI_H

#include <stdint.h>

/* Where the frame's top is: the caller's stack pointer, just above the return address. */
typedef enum {
    TT_TOP_NOWHERE, /* The outermost frame, or one that cannot be followed. */
    TT_TOP_FROM_SP, /* At rsp + top. */
    TT_TOP_FROM_FP, /* At rbp + top. */
    TT_TOP_STORED,  /* Stored at rbp + top, with the caller's rbp at rbp: gcc's way to realign a stack. */
} tt_top_kind;

typedef struct {
    tt_top_kind kind;
    int32_t top;
    int16_t saved_fp; /* The caller's rbp is this far from the top; 0 if it is still in the register. */
} tt_unwind_rule;

/* `frame_index` is the .eh_frame_hdr of the module that has `pc`, or NULL. */
tt_unwind_rule tt_cfi_rule(const uint8_t *frame_index, uintptr_t pc);

#endif
