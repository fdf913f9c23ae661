/* An input's bytes, with any compression and UTF-16 taken off. Each of those is a layer over the one below. */
#ifndef TT_INPUT_INPUT_H
#define TT_INPUT_INPUT_H

#include "util/error.h"

/* How much of an input is looked at to recognise it; and if something else, or damage, comes first. */
enum { TT_PEEK_SIZE = 64 << 10, TT_FAR_PEEK_SIZE = 4 << 20 };

typedef struct {
    const char *name; /* For messages. */
    int fd;
    bool seekable; /* A regular file, read from its start. */
    bool cut;      /* A layer ended in the middle of its data. */
    uint64_t position, size;
    uint64_t packed;                 /* What the lowest decompressor has used. */
    uint64_t first_line;             /* Where a document starts that was taken out of a console's text; or 0. */
    uint64_t skipped, first_skipped; /* How many other lines that console text has, and the first of them. */
} tt_input_file;

typedef struct tt_input {
    /* Gives at least one byte unless the layer has ended. `room` is at least 4. */
    tt_status (*produce)(struct tt_input *input, char *to, size_t room, size_t *got, tt_error *err);
    void (*release)(struct tt_input *input); /* Frees the layer's own part; may be NULL. */
    struct tt_input *below;
    tt_input_file *file;
    tt_buf ahead; /* Peeked at, from `taken` on. */
    size_t taken;
    bool ended;
} tt_input;

/* "-" is standard input. `path` must outlive the input. */
tt_status tt_input_open(const char *path, tt_input **out, tt_error *err);
/* The next bytes, without taking them: at least `least`, unless the input ends first. */
tt_status tt_input_peek(tt_input *input, size_t least, tt_str *bytes, tt_error *err);
/* `*got` is less than `len` only at the end. */
tt_status tt_input_read(tt_input *input, char *to, size_t len, size_t *got, tt_error *err);
/* For reading at random: copies the rest to a temporary file, and adds its length to `*size`. The caller closes `*fd`,
 * which is set also if the copying then fails. */
tt_status tt_input_copy_to_temp(tt_input *input, int *fd, uint64_t *size, tt_error *err);
void tt_input_close(tt_input *input); /* Accepts NULL. */

/* If `head` starts an encoding, makes the layer that decodes it. Otherwise `*layer` is NULL. */
tt_status tt_decoder_for(tt_str head, tt_input **layer, tt_error *err);

#endif
