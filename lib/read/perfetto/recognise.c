/* A Perfetto trace has no magic number: it is a run of packets, each of which is field 1. */
#include "read/perfetto/exported.h"
#include "read/perfetto/perfetto.h"
#include "read/perfetto/reader.h"

/* A timestamp, a sequence, a track event, interned data, a track, or compressed packets. The planes of an XPlane file
 * have no field above 6. */
static bool is_typical(uint32_t tag)
{
    return tag == PF_NUMBER(8) || tag == PF_NUMBER(10) || tag == PF_BYTES(11) || tag == PF_BYTES(12) ||
           tag == PF_BYTES(60) || tag == PF_BYTES(50) || tag == PF_BYTES(133);
}

/* Text can happen to parse as fields, but it has no such bytes. */
static bool has_control_bytes(tt_str bytes)
{
    for (size_t i = 0; i < bytes.len; i++)
        if ((uint8_t)bytes.at[i] < '\a')
            return true;
    return false;
}

/* `bytes` is as much as the head has of a packet of `length`. False if it is no message. */
static bool scan_packet(tt_str bytes, uint64_t length, bool *is_packet)
{
    enum { LONGEST_NUMBER = 10 };
    tt_proto in = tt_proto_of(bytes);
    tt_proto_field field;
    while (tt_proto_head(&in, &field)) {
        uint64_t size = (field.tag & 7) == TT_WIRE_BYTES ? field.value : 0;
        if (size > length - (uint64_t)(in.at - bytes.at))
            return false;
        *is_packet |= is_typical(field.tag);
        in.at += TT_MIN(size, (uint64_t)(in.end - in.at));
    }
    return !in.cause || (bytes.len < length && in.end - in.at < LONGEST_NUMBER);
}

bool tt_is_perfetto(tt_str head)
{
    tt_proto in = tt_proto_of(head);
    tt_proto_field packet;
    bool is_packet = false, is_binary = false;
    while (!(is_packet && is_binary) && tt_proto_head(&in, &packet) && packet.tag == PF_BYTES(1)) {
        tt_str bytes = {in.at, (size_t)TT_MIN(packet.value, (uint64_t)(in.end - in.at))};
        if (!scan_packet(bytes, packet.value, &is_packet))
            return false;
        is_binary |= has_control_bytes(bytes);
        in.at += bytes.len;
    }
    return is_packet && is_binary && (in.at == in.end || *in.at == PF_BYTES(1));
}

bool tt_is_perfetto_export(tt_str head)
{
    return tt_str_starts(head, TT_STR(TT_PERFETTO_EXPORT_START));
}
