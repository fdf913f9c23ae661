/* The layers that undo gzip, bzip2, zstd, UTF-16 and lines that end in a bare carriage return. */
#include <bzlib.h>
#include <errno.h>
#include <iconv.h>
#include <isa-l/igzip_lib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/bytes.h"
#include "input/input.h"
#include "input/magic.h"
#include "util/utf8.h"

/* 128 MiB, which is what `zstd --long` uses and the most that the zstd command itself accepts by default. */
enum { ZSTD_WINDOW_LOG = 27 };

/* Real traces shrink to no less than a hundredth or so. What is small once unpacked may have any ratio. */
enum { MOST_RATIO = 1000, ANY_RATIO_BELOW = 16 << 20 };

typedef enum { STEP_MORE, STEP_MEMBER_ENDED, STEP_FAILED, STEP_NO_MEMORY, STEP_TOO_WIDE } step_result;

typedef struct {
    tt_str in; /* A step shrinks both by what it used. */
    char *out;
    size_t room;
    const char *cause;
} step_io;

typedef struct decompressor {
    tt_input base;
    const char *name;
    /* `fresh` is set at the start of each member: all three formats may be concatenated. */
    step_result (*step)(struct decompressor *d, bool fresh, step_io *io);
    bool inside;
    uint64_t produced;
    union {
        struct inflate_state gzip;
        bz_stream bzip2;
        ZSTD_DCtx *zstd;
    };
} decompressor;

static void advance(step_io *io, size_t in_left, size_t room_left)
{
    io->in = (tt_str){io->in.at + io->in.len - in_left, in_left};
    io->room = room_left;
}

static step_result gzip_step(decompressor *d, bool fresh, step_io *io)
{
    struct inflate_state *z = &d->gzip;
    if (fresh) {
        isal_inflate_init(z);
        z->crc_flag = ISAL_GZIP;
    }
    z->next_in = (uint8_t *)io->in.at;
    z->avail_in = (uint32_t)io->in.len;
    z->next_out = (uint8_t *)io->out;
    z->avail_out = (uint32_t)io->room;
    int result = isal_inflate(z);
    advance(io, z->avail_in, z->avail_out);
    io->cause = result == ISAL_INCORRECT_CHECKSUM ? "wrong checksum" : "invalid data";
    if (result < 0)
        return STEP_FAILED;
    return z->block_state == ISAL_BLOCK_FINISH ? STEP_MEMBER_ENDED : STEP_MORE;
}

static step_result bzip2_step(decompressor *d, bool fresh, step_io *io)
{
    bz_stream *z = &d->bzip2;
    if (fresh) {
        BZ2_bzDecompressEnd(z);
        if (BZ2_bzDecompressInit(z, 0, 0) != BZ_OK)
            return STEP_NO_MEMORY;
    }
    z->next_in = (char *)io->in.at;
    z->avail_in = (unsigned)io->in.len;
    z->next_out = io->out;
    z->avail_out = (unsigned)io->room;
    int result = BZ2_bzDecompress(z);
    advance(io, z->avail_in, z->avail_out);
    io->cause = "invalid data";
    if (result < 0)
        return result == BZ_MEM_ERROR ? STEP_NO_MEMORY : STEP_FAILED;
    return result == BZ_STREAM_END ? STEP_MEMBER_ENDED : STEP_MORE;
}

static step_result zstd_step(decompressor *d, bool fresh, step_io *io)
{
    if (fresh && !d->zstd) {
        d->zstd = ZSTD_createDCtx();
        if (!d->zstd)
            return STEP_NO_MEMORY;
        ZSTD_DCtx_setParameter(d->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG);
    }
    ZSTD_inBuffer in = {io->in.at, io->in.len, 0};
    ZSTD_outBuffer out = {io->out, io->room, 0};
    size_t result = ZSTD_decompressStream(d->zstd, &out, &in);
    advance(io, in.size - in.pos, out.size - out.pos);
    io->cause = ZSTD_getErrorName(result);
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        return STEP_NO_MEMORY;
    if (ZSTD_getErrorCode(result) == ZSTD_error_frameParameter_windowTooLarge)
        return STEP_TOO_WIDE;
    if (ZSTD_isError(result))
        return STEP_FAILED;
    return result == 0 ? STEP_MEMBER_ENDED : STEP_MORE;
}

static void release_decompressor(tt_input *input)
{
    decompressor *d = (decompressor *)input;
    if (d->step == bzip2_step)
        BZ2_bzDecompressEnd(&d->bzip2);
    else if (d->step == zstd_step)
        ZSTD_freeDCtx(d->zstd);
}

static tt_status decompress(tt_input *input, char *to, size_t room, size_t *got, tt_error *err)
{
    enum { WHOLE_HEADER = 8192 }; /* ISA-L wants a member's header in one piece. */
    decompressor *d = (decompressor *)input;
    for (*got = 0; *got == 0;) {
        step_io io = {.out = to, .room = room};
        TT_TRY(tt_input_peek(input->below, d->inside ? 1 : WHOLE_HEADER, &io.in, err));
        size_t offered = io.in.len, padding = 0;
        while (!d->inside && padding < offered && !io.in.at[padding]) /* Tapes and tar pad with zeros. */
            padding++;
        input->below->taken += padding;
        if (padding)
            continue;
        if (!offered && !d->inside)
            break;
        step_result result = d->step(d, !d->inside, &io);
        input->below->taken += offered - io.in.len;
        *got = room - io.room;
        d->produced += *got;
        if (!input->below->below)
            input->file->packed += offered - io.in.len;
        TT_NEED(result != STEP_NO_MEMORY, err);
        if (result == STEP_TOO_WIDE)
            return tt_fail_in(err, TT_BAD_INPUT, input->file->name,
                              "byte %llu: its zstd window is over the limit of 128 MiB; unpack it first",
                              (unsigned long long)input->file->packed);
        if (result == STEP_FAILED)
            return tt_fail_in(err, TT_BAD_INPUT, input->file->name,
                              "near byte %llu: the %s stream is damaged (%s); copy the file again",
                              (unsigned long long)(input->file->position - TT_MIN(io.in.len, input->file->position)),
                              d->name, io.cause);
        if (d->produced > ANY_RATIO_BELOW && d->produced / MOST_RATIO > input->file->packed)
            return tt_fail_in(err, TT_BAD_INPUT, input->file->name,
                              "byte %llu: it unpacks to over %d times its size, the limit; if it is a trace, unpack "
                              "it first",
                              (unsigned long long)input->file->packed, MOST_RATIO);
        d->inside = result == STEP_MORE;
        if (!offered && !*got && d->inside) {
            input->file->cut = true;
            break;
        }
    }
    return TT_OK;
}

typedef struct {
    tt_input base;
    iconv_t converter;
} utf16;

static tt_status transcode(tt_input *input, char *to, size_t room, size_t *got, tt_error *err)
{
    enum { UNIT = 2, PAIR = 4 };
    tt_str in;
    TT_TRY(tt_input_peek(input->below, PAIR, &in, err));
    char *from = (char *)in.at, *end = to;
    size_t left = in.len;
    iconv(((utf16 *)input)->converter, &from, &left, &end, &room);
    if (end == to && left >= UNIT) { /* It is stuck on half of a surrogate pair. */
        end = mempcpy(to, TT_REPLACEMENT_TEXT, strlen(TT_REPLACEMENT_TEXT));
        left -= UNIT;
    }
    *got = (size_t)(end - to);
    input->below->taken += in.len - left;
    input->file->cut |= in.len == 1;
    return TT_OK;
}

static void release_utf16(tt_input *input)
{
    iconv_close(((utf16 *)input)->converter);
}

static tt_status new_utf16(const char *encoding, tt_input **layer, tt_error *err)
{
    utf16 *u = malloc(sizeof *u);
    TT_NEED(u, err);
    *u = (utf16){.base = {.produce = transcode, .release = release_utf16}, .converter = iconv_open("UTF-8", encoding)};
    if ((intptr_t)u->converter == -1) {
        free(u);
        return tt_fail(err, TT_SYSTEM, "iconv cannot convert %s: %s; save the input as UTF-8", encoding,
                       strerror(errno));
    }
    *layer = &u->base;
    return TT_OK;
}

static tt_status end_lines(tt_input *input, char *to, size_t room, size_t *got, tt_error *err)
{
    TT_TRY(tt_input_read(input->below, to, room, got, err));
    for (char *at = to; (at = memchr(at, '\r', *got - (size_t)(at - to)));)
        *at = '\n';
    return TT_OK;
}

static tt_status new_decompressor(const char *name, step_result (*step)(decompressor *, bool, step_io *),
                                  tt_input **layer, tt_error *err)
{
    decompressor *d = calloc(1, sizeof *d);
    TT_NEED(d, err);
    d->base = (tt_input){.produce = decompress, .release = release_decompressor};
    d->name = name;
    d->step = step;
    *layer = &d->base;
    return TT_OK;
}

tt_status tt_decoder_for(tt_str head, tt_input **layer, tt_error *err)
{
    *layer = NULL;
    uint32_t magic = head.len >= 4 ? tt_load32(head.at) : 0;
    if (tt_str_starts(head, TT_STR("\x1f\x8b")))
        return new_decompressor("gzip", gzip_step, layer, err);
    if (magic && tt_str_starts(head, TT_STR("BZh")) && head.at[3] >= '1' && head.at[3] <= '9')
        return new_decompressor("bzip2", bzip2_step, layer, err);
    if (magic == ZSTD_MAGICNUMBER || (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START)
        return new_decompressor("zstd", zstd_step, layer, err);
    if (tt_str_starts(head, TT_STR("\xff\xfe")))
        return new_utf16("UTF-16LE", layer, err);
    if (tt_str_starts(head, TT_STR("\xfe\xff")))
        return new_utf16("UTF-16BE", layer, err);
    bool is_binary = tt_is_log(head) || tt_is_pickle(head) || tt_is_sqlite(head);
    if (!is_binary && !memchr(head.at, '\n', head.len) && memchr(head.at, '\r', head.len)) {
        *layer = calloc(1, sizeof **layer);
        TT_NEED(*layer, err);
        (*layer)->produce = end_lines;
    }
    return TT_OK;
}
