/* From the file's bytes to its packets, compressed or not, and from a packet to whatever reads its data. */
#define ZLIB_CONST
#include <inttypes.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "read/perfetto/exported.h"
#include "read/perfetto/reader.h"

/* The ratio is the one that holds for compressed files. */
enum { LONGEST_PACKET = 32 << 20, MOST_UNPACKED = 64 << 20, MOST_RATIO = 1000, ANY_RATIO_BELOW = 16 << 20 };
enum { DEFLATED = 50, ZSTD_PACKED = 133, STATISTICS = 35 };
enum { STATE_CLEARED = 1 };

static void take_packet(pf_reader *r, tt_str bytes);

/* Room for more of the unpacked packets, or 0. */
static size_t make_room(pf_reader *r)
{
    if (r->unpacked.len > MOST_UNPACKED)
        tt_pf_fail(r, "a packet unpacks to over %d MiB, the limit", MOST_UNPACKED >> 20);
    return r->status == TT_OK && pf_need(r, tt_buf_room(&r->unpacked, TT_PEEK_SIZE)) ? TT_PEEK_SIZE : 0;
}

static void unpack_deflated(pf_reader *r, tt_str packed)
{
    enum { ZLIB_OR_GZIP = 32 + MAX_WBITS };
    z_stream z = {.next_in = (const Bytef *)packed.at, .avail_in = (uInt)packed.len};
    if (!pf_need(r, inflateInit2(&z, ZLIB_OR_GZIP) == Z_OK))
        return;
    int result = Z_OK;
    for (size_t room; result == Z_OK && (room = make_room(r)); r->unpacked.len += room - z.avail_out) {
        z.next_out = (Bytef *)r->unpacked.at + r->unpacked.len;
        z.avail_out = (uInt)room;
        result = inflate(&z, Z_NO_FLUSH);
    }
    /* A writer may flush its stream without ending it. The packets show whether they are whole. */
    if (pf_need(r, result != Z_MEM_ERROR) && result != Z_STREAM_END && result != Z_BUF_ERROR)
        tt_pf_fail(r, "compressed packets are damaged (%s)", z.msg ? z.msg : "invalid data");
    inflateEnd(&z);
}

static void unpack_zstd(pf_reader *r, tt_str packed)
{
    enum { WINDOW_LOG = 26 };
    ZSTD_DCtx *z = ZSTD_createDCtx();
    if (!pf_need(r, z))
        return;
    ZSTD_DCtx_setParameter(z, ZSTD_d_windowLogMax, WINDOW_LOG);
    ZSTD_inBuffer in = {packed.at, packed.len, 0};
    for (size_t room; (room = make_room(r));) {
        ZSTD_outBuffer out = {r->unpacked.at + r->unpacked.len, room, 0};
        size_t result = ZSTD_decompressStream(z, &out, &in);
        r->unpacked.len += out.pos;
        if (ZSTD_isError(result) && pf_need(r, ZSTD_getErrorCode(result) != ZSTD_error_memory_allocation))
            tt_pf_fail(r, "compressed packets are damaged (%s)", ZSTD_getErrorName(result));
        if (in.pos == in.size && out.pos < room)
            break;
    }
    ZSTD_freeDCtx(z);
}

static void take_compressed(pf_reader *r, const tt_proto_field *field)
{
    const char *start = r->start;
    if (!start) {
        tt_pf_fail(r, "invalid Perfetto trace: compressed packets are inside compressed packets");
        return;
    }
    r->unpacked.len = 0;
    if (field->tag == PF_BYTES(DEFLATED))
        unpack_deflated(r, field->bytes);
    else
        unpack_zstd(r, field->bytes);
    r->unpacked_bytes += r->unpacked.len;
    uint64_t stored = r->input->file->packed ? r->input->file->packed : r->offset + field->value;
    if (r->unpacked_bytes > ANY_RATIO_BELOW && r->unpacked_bytes / MOST_RATIO > stored)
        tt_pf_fail(r, "its packets unpack to over %d times their size, the limit", MOST_RATIO);
    r->start = NULL;
    tt_proto in = tt_proto_of(tt_buf_view(&r->unpacked));
    for (tt_proto_field packet; pf_next(r, &in, &packet);)
        if (packet.tag == PF_BYTES(1))
            take_packet(r, packet.bytes);
    r->start = start;
}

/* A full buffer loses chunks of packets, and only the service's own statistics say so. They are running totals. */
static void take_statistics(pf_reader *r, tt_str statistics)
{
    enum { BUFFER = 1, OVERWRITTEN = 3, DISCARDED = 18 };
    uint64_t lost = 0;
    tt_proto in = tt_proto_of(statistics);
    for (tt_proto_field field; pf_next(r, &in, &field);)
        if (field.tag == PF_BYTES(BUFFER))
            lost += (uint64_t)(uint32_t)tt_pf_field(r, field.bytes, PF_NUMBER(OVERWRITTEN)).value +
                    (uint32_t)tt_pf_field(r, field.bytes, PF_NUMBER(DISCARDED)).value;
    r->chunks_lost = TT_MAX(r->chunks_lost, lost);
}

/* Settings, markers and descriptions of the machine, of which every trace has some. */
static bool is_housekeeping(uint32_t field)
{
    static const uint8_t fields[] = {2, 33, 34, 35, 36, 43, 45, 46, 47, 51, 67, 69, 72, 78, 89, 90, 124, 126, 128};
    return field <= UINT8_MAX && memchr(fields, (int)field, sizeof fields);
}

static void take_field(pf_reader *r, const tt_proto_field *field, pf_packet *p)
{
    switch (field->tag) {
    case PF_NUMBER(8):
        p->timestamp = field->value;
        p->has_timestamp = true;
        break;
    case PF_NUMBER(58):
        p->clock = (uint32_t)field->value;
        break;
    case PF_NUMBER(10):
        p->sequence = (uint32_t)field->value;
        break;
    case PF_NUMBER(13):
        p->flags |= (uint32_t)field->value;
        break;
    case PF_NUMBER(41):
        p->flags |= field->value ? STATE_CLEARED : 0;
        break;
    case PF_NUMBER(42):
        p->follows_loss = field->value;
        break;
    case PF_NUMBER(87):
        p->is_first = field->value;
        break;
    case PF_BYTES(6):
        p->snapshot = field->bytes;
        break;
    case PF_BYTES(11):
        p->event = field->bytes;
        break;
    case PF_BYTES(12):
        p->interned = field->bytes;
        break;
    case PF_BYTES(44):
        p->thread = field->bytes;
        break;
    case PF_BYTES(52):
        p->gpu_counters = field->bytes;
        break;
    case PF_BYTES(53):
        p->render_stage = field->bytes;
        break;
    case PF_BYTES(59):
        p->defaults = field->bytes;
        break;
    case PF_BYTES(60):
        p->track = field->bytes;
        break;
    case PF_BYTES(TT_OWN_FIELD):
        p->own = field->bytes;
        break;
    case PF_BYTES(DEFLATED):
    case PF_BYTES(ZSTD_PACKED):
        take_compressed(r, field);
        break;
    default:
        if (field->tag == PF_BYTES(STATISTICS))
            take_statistics(r, field->bytes);
        if ((field->tag & 7) == TT_WIRE_BYTES)
            p->other = field->tag >> 3;
    }
}

/* PyTorch starts with a snapshot that gives the packet's own timestamp to both the boot clock and the wall clock. */
static bool is_pytorchs_header(pf_reader *r, const pf_packet *p)
{
    static const uint32_t clocks[] = {PF_BOOTTIME, PF_REALTIME};
    size_t count = 0;
    tt_proto in = tt_proto_of(p->snapshot);
    for (tt_proto_field field; pf_next(r, &in, &field); count++)
        if (count == TT_COUNT(clocks) || tt_pf_field(r, field.bytes, PF_NUMBER(1)).value != clocks[count] ||
            tt_pf_field(r, field.bytes, PF_NUMBER(2)).value != p->timestamp)
            return false;
    return count == TT_COUNT(clocks) && p->has_timestamp && p->sequence == 1 && !r->is_ours;
}

static void take_snapshot(pf_reader *r, const pf_packet *p)
{
    if (is_pytorchs_header(r, p)) { /* Of files that were joined, each numbers its tracks from 1. */
        r->is_pytorchs = true;
        r->owner = r->turns = 0;
        tt_map_free(&r->track_at);
    }
    tt_pf_take_snapshot(r, p->snapshot);
}

static void take_data(pf_reader *r, const pf_packet *p)
{
    uint32_t clock = p->clock ? p->clock : r->sequence->default_clock;
    int64_t time = 0;
    bool has_time = p->has_timestamp && tt_pf_read_clock(r, clock, p->timestamp, &time);
    if (p->track.at)
        tt_pf_describe_track(r, p->track);
    if (!p->event.at && !p->render_stage.at && !p->gpu_counters.at && !(p->own.at && r->is_ours))
        return;
    has_time = has_time && tt_pf_to_trace_time(r, clock, &time);
    if (!p->render_stage.at && !p->gpu_counters.at)
        tt_pf_take_event(r, p, has_time ? &time : NULL);
    else if (!has_time && p->has_timestamp)
        tt_pf_count(r, TT_TALLY_BAD_TIME);
    else if (p->render_stage.at)
        tt_pf_take_render_stage(r, p->render_stage, time);
    else
        tt_pf_take_gpu_counters(r, p->gpu_counters, time);
}

static void take_packet(pf_reader *r, tt_str bytes)
{
    pf_packet p = {0};
    tt_proto in = tt_proto_of(bytes);
    for (tt_proto_field field; pf_next(r, &in, &field);)
        take_field(r, &field, &p);
    r->packets++;
    if (r->status != TT_OK || !tt_pf_enter_sequence(r, &p))
        return;
    if (p.other && is_housekeeping(p.other)) {
        tt_pf_count(r, TT_TALLY_IGNORED);
    } else if (p.other) {
        tt_pf_count(r, TT_TALLY_UNKNOWN);
        r->first_unread = r->first_unread ? r->first_unread : p.other;
    }
    if (p.snapshot.at)
        take_snapshot(r, &p);
    else
        take_data(r, &p);
    /* Each use of a name costs time for its length. */
    if (r->recalled_bytes > MOST_UNPACKED && r->recalled_bytes / MOST_RATIO > r->offset + r->unpacked_bytes)
        tt_pf_fail(r, "its interned names unpack to over %d times its size, the limit", MOST_RATIO);
    if (r->status == TT_OK)
        r->status = tt_namer_check(&r->builder.namer, r->input->file->name, r->offset, r->err);
    pf_need(r, !r->json.failed && !r->categories.failed && !r->text.failed);
}

/* The size of the packet that is next in the input, with its head; 0 if no whole one is left. */
static size_t peek_packet(pf_reader *r, tt_str *packet, bool *is_cut)
{
    tt_str bytes;
    if ((r->status = tt_input_peek(r->input, TT_PROTO_LONGEST_HEAD, &bytes, r->err)) != TT_OK || !bytes.len)
        return 0;
    tt_proto in = tt_proto_of(bytes);
    tt_proto_field field;
    bool has_head = tt_proto_head(&in, &field);
    size_t head = (size_t)(in.at - bytes.at);
    if (*bytes.at != PF_BYTES(1) || (!has_head && bytes.len >= TT_PROTO_LONGEST_HEAD))
        tt_pf_fail(r, "invalid Perfetto trace: expected a packet");
    else if (has_head && field.value > LONGEST_PACKET)
        tt_pf_fail(r, "a packet is longer than the limit of %d MiB", LONGEST_PACKET >> 20);
    else if (has_head && bytes.len < head + field.value)
        r->status = tt_input_peek(r->input, head + field.value, &bytes, r->err);
    *is_cut = r->status != TT_OK || !has_head || bytes.len < head + field.value;
    if (*is_cut)
        return 0;
    r->start = bytes.at;
    *packet = (tt_str){bytes.at + head, field.value};
    return head + field.value;
}

void tt_pf_read_packets(pf_reader *r)
{
    tt_source *source = tt_builder_source(&r->builder);
    bool is_cut = false;
    tt_str packet;
    for (size_t size; r->status == TT_OK && (size = peek_packet(r, &packet, &is_cut)); r->offset += size) {
        if (r->offset || !r->is_ours)
            take_packet(r, packet);
        r->input->taken += size;
    }
    if (is_cut || r->input->file->cut)
        tt_pf_count(r, TT_TALLY_CUT);
    tt_tally(source, TT_TALLY_LOST, r->chunks_lost, "%s, or more: its buffer was full", source->path);
}
