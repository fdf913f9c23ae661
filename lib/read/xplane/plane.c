#include "read/xplane/plane.h"

enum { MOST_ENTRIES = 4 << 20, MOST_BYTES = 1 << 30 };

/* Before any is kept. */
static void check_size(tt_wire *wire, tt_wire_range message, unsigned table)
{
    uint64_t count = 0, bytes = 0;
    for (tt_wire_field field; tt_wire_next(wire, &message, &field);) {
        if (field.tag != TT_BYTES_FIELD(table))
            continue;
        bytes += field.value;
        if (++count > MOST_ENTRIES || bytes > MOST_BYTES)
            tt_wire_fail(wire, field.bytes.at, "a plane has over 4,194,304 names or 1 GiB of them, the limit");
    }
}

/* Its stats are parsed later, from a copy, where a fault would have no place in the file. */
static void check_event_type(const tt_plane *plane, tt_wire *wire, tt_str message)
{
    tt_proto in = tt_proto_of(message);
    for (tt_proto_field field; tt_proto_next(&in, &field);) {
        if (field.tag != TT_BYTES_FIELD(TT_TYPE_STAT))
            continue;
        tt_proto stat = tt_proto_of(field.bytes);
        tt_plane_stat(plane, &stat);
        tt_wire_check(wire, &stat);
    }
    tt_wire_check(wire, &in);
}

void tt_plane_read_table(tt_plane *plane, tt_wire *wire, tt_wire_range message, unsigned table)
{
    check_size(wire, message, table);
    for (tt_wire_field field; tt_wire_next(wire, &message, &field);) {
        if (field.tag != TT_BYTES_FIELD(table))
            continue;
        uint64_t id = tt_wire_find(wire, field.bytes, TT_NUMBER_FIELD(TT_ENTRY_KEY)).value;
        tt_wire_range value = tt_wire_find(wire, field.bytes, TT_BYTES_FIELD(TT_ENTRY_VALUE)).bytes;
        if (table == TT_PLANE_STAT_TYPE)
            value = tt_wire_find(wire, value, TT_BYTES_FIELD(TT_TYPE_NAME)).bytes;
        tt_str bytes = tt_wire_load(wire, value);
        tt_plane_entry entry = {plane->bytes.len, bytes.len, TT_XLA_DROPPED};
        if (table == TT_PLANE_STAT_TYPE)
            entry.role = (uint8_t)tt_xla_role_of(bytes);
        else
            check_event_type(plane, wire, bytes);
        tt_buf_str(&plane->bytes, bytes);
        tt_wire_need(wire, !plane->bytes.failed && TT_PUSH(plane->entries, entry) &&
                               tt_map_put(&plane->by_id, id, table, (uint32_t)plane->entries.len - 1));
    }
}

static tt_str bytes_of(const tt_plane *plane, uint32_t index)
{
    return (tt_str){plane->bytes.at + plane->entries.at[index].at, plane->entries.at[index].len};
}

tt_str tt_plane_find(const tt_plane *plane, unsigned table, uint64_t id)
{
    uint32_t index = tt_map_get(&plane->by_id, id, table);
    return index == TT_NONE ? (tt_str){0} : bytes_of(plane, index);
}

void tt_plane_free(tt_plane *plane)
{
    free(plane->bytes.at);
    free(plane->entries.at);
    tt_map_free(&plane->by_id);
    *plane = (tt_plane){0};
}

tt_stat tt_plane_stat(const tt_plane *plane, tt_proto *in)
{
    tt_stat stat = {.key = TT_STR(""), .role = TT_XLA_DROPPED};
    uint64_t id = 0;
    for (tt_proto_field field; tt_proto_next(in, &field);) {
        switch (field.tag) {
        case TT_NUMBER_FIELD(TT_STAT_ID):
            id = field.value;
            break;
        case TT_PROTO_TAG(TT_STAT_REAL, TT_WIRE_FIXED64):
        case TT_NUMBER_FIELD(TT_STAT_UNSIGNED):
        case TT_NUMBER_FIELD(TT_STAT_SIGNED):
        case TT_BYTES_FIELD(TT_STAT_TEXT):
        case TT_NUMBER_FIELD(TT_STAT_REFERENCE):
            stat.value = field;
            break;
        default:
            break;
        }
    }
    uint32_t index = tt_map_get(&plane->by_id, id, TT_PLANE_STAT_TYPE);
    if (index != TT_NONE && stat.value.tag) {
        stat.key = bytes_of(plane, index);
        stat.role = plane->entries.at[index].role;
    }
    return stat;
}

tt_str tt_stat_text(const tt_plane *plane, const tt_stat *stat, char room[TT_NUMBER_ROOM])
{
    uint64_t value = stat->value.value;
    switch (stat->value.tag >> 3) {
    case TT_STAT_REAL: {
        double real;
        memcpy(&real, &value, sizeof real);
        return tt_str_between(room, tt_format_real(room, real));
    }
    case TT_STAT_UNSIGNED:
        return tt_str_between(room, tt_format_uint(room, value));
    case TT_STAT_SIGNED:
        return tt_str_between(room, tt_format_int(room, (int64_t)value));
    case TT_STAT_TEXT:
        return stat->value.bytes;
    default: {
        tt_str text = tt_plane_find(plane, TT_PLANE_STAT_TYPE, value);
        return text.at ? text : TT_STR("");
    }
    }
}

bool tt_stat_integer(const tt_plane *plane, const tt_stat *stat, int64_t *value)
{
    *value = (int64_t)stat->value.value;
    if (stat->value.tag == TT_NUMBER_FIELD(TT_STAT_UNSIGNED) || stat->value.tag == TT_NUMBER_FIELD(TT_STAT_SIGNED))
        return true;
    char room[TT_NUMBER_ROOM];
    tt_str text = tt_stat_text(plane, stat, room);
    return text.len && tt_parse_integer(text, value) == text.len;
}
