#include "format/block.h"

#include "base/bytes.h"

#define ZLIB_CONST
#include <zlib.h>

/* The struct is laid out as the file is, between the sync mark and the checksum. */
_Static_assert(sizeof(tt_block_header) == TT_BLOCK_HEADER_SIZE - 8, "no padding");
_Static_assert(offsetof(tt_block_header, min_time) == 24 && offsetof(tt_block_header, kinds) == 56, "no padding");

static void seal(uint8_t *header, size_t size)
{
    uint32_t checksum = (uint32_t)crc32(0, header, (uInt)size - 4);
    memcpy(header + size - 4, &checksum, 4);
}

void tt_log_header_pack(uint8_t out[TT_LOG_HEADER_SIZE])
{
    const uint16_t version[2] = {TT_LOG_MAJOR, TT_LOG_MINOR};
    memcpy(out, TT_LOG_MAGIC, TT_LOG_MAGIC_SIZE); // NOLINT(bugprone-not-null-terminated-result)
    memcpy(out + TT_LOG_MAGIC_SIZE, version, sizeof version);
    seal(out, TT_LOG_HEADER_SIZE);
}

void tt_block_header_pack(const tt_block_header *header, uint8_t out[TT_BLOCK_HEADER_SIZE])
{
    memcpy(out, TT_BLOCK_SYNC, TT_BLOCK_SYNC_SIZE); // NOLINT(bugprone-not-null-terminated-result)
    memcpy(out + TT_BLOCK_SYNC_SIZE, header, sizeof *header);
    seal(out, TT_BLOCK_HEADER_SIZE);
}

bool tt_block_header_unpack(const uint8_t in[TT_BLOCK_HEADER_SIZE], tt_block_header *header)
{
    if (memcmp(in, TT_BLOCK_SYNC, TT_BLOCK_SYNC_SIZE) != 0 ||
        tt_load32(in + TT_BLOCK_HEADER_SIZE - 4) != crc32(0, in, TT_BLOCK_HEADER_SIZE - 4))
        return false;
    memcpy(header, in + TT_BLOCK_SYNC_SIZE, sizeof *header);
    return true;
}

static size_t deflate_section(void *context, tt_section_kind section_kind, tt_str raw, void *out, size_t room)
{
    z_stream *z = context;
    deflateReset(z);
    z->next_out = out;
    z->avail_out = (uInt)room;
    z->avail_in = 0;
    if (deflateParams(z, section_kind == TT_SECTION_TEXT ? 6 : 1,
                      section_kind == TT_SECTION_SKEWED ? Z_HUFFMAN_ONLY : Z_DEFAULT_STRATEGY) != Z_OK)
        return 0;
    z->next_in = (const Bytef *)raw.at;
    z->avail_in = (uInt)raw.len;
    return deflate(z, Z_FINISH) == Z_STREAM_END ? room - z->avail_out : 0;
}

bool tt_deflate_open(tt_compressor *compressor)
{
    z_stream *z = calloc(1, sizeof *z);
    if (!z || deflateInit2(z, 1, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
        free(z);
        return false;
    }
    *compressor = (tt_compressor){TT_CODEC_DEFLATE, deflate_section, z};
    return true;
}

void tt_deflate_close(tt_compressor *compressor)
{
    if (compressor->context)
        deflateEnd(compressor->context);
    free(compressor->context);
}

void tt_section_add(tt_buf *payload, const tt_compressor *compressor, tt_section_kind section_kind, tt_str raw)
{
    enum { LENGTH_ROOM = 10, LEAST_TO_COMPRESS = 24 };
    tt_buf_varint(payload, raw.len);
    char *room = tt_buf_room(payload, LENGTH_ROOM + raw.len);
    if (!room || !raw.len)
        return;
    size_t packed = 0;
    if (section_kind != TT_SECTION_NOISE && raw.len >= LEAST_TO_COMPRESS)
        packed = compressor->compress(compressor->context, section_kind, raw, room + LENGTH_ROOM, raw.len - 1);
    tt_buf_varint(payload, packed);
    size_t stored = packed ? packed : raw.len;
    memmove(payload->at + payload->len, packed ? room + LENGTH_ROOM : raw.at, stored);
    payload->len += stored;
}
