#include "read/xplane/wire.h"

#include <inttypes.h>
#include <unistd.h>

#include "util/file.h"

enum { WINDOW = 64 << 10 };

tt_status tt_wire_open(tt_wire *wire, tt_input *input, tt_error *err)
{
    *wire = (tt_wire){.name = input->file->name, .fd = input->file->fd, .size = input->file->size, .err = err};
    if (!input->below && input->file->seekable)
        return TT_OK;
    wire->fd = -1;
    wire->size = 0;
    wire->owns_fd = true;
    return tt_input_copy_to_temp(input, &wire->fd, &wire->size, err);
}

void tt_wire_close(tt_wire *wire)
{
    if (wire->owns_fd && wire->fd >= 0)
        close(wire->fd);
    free(wire->window.at);
}

void tt_wire_fail(tt_wire *wire, uint64_t offset, const char *cause)
{
    if (wire->status == TT_OK)
        wire->status = tt_fail_in(wire->err, TT_BAD_INPUT, wire->name, "byte %" PRIu64 ": cannot read this XPlane: %s",
                                  offset, cause);
}

void tt_wire_need(tt_wire *wire, bool has_memory)
{
    if (!has_memory && wire->status == TT_OK)
        wire->status = tt_no_memory(wire->err);
}

void tt_wire_check(tt_wire *wire, const tt_proto *walked)
{
    if (TT_UNLIKELY(walked->cause) && wire->status == TT_OK)
        tt_wire_fail(wire, wire->window_at + (uint64_t)(walked->at - wire->window.at), walked->cause);
}

static void move_window(tt_wire *wire, tt_wire_range range)
{
    if (range.end - range.at > TT_WIRE_LONGEST) {
        tt_wire_fail(wire, range.at, "an event or a name is longer than the limit of 32 MiB");
        return;
    }
    size_t least = (size_t)(range.end - range.at), wanted = TT_MAX(least, WINDOW);
    wire->window_at = range.at;
    wire->window.len = 0;
    char *to = tt_buf_room(&wire->window, wanted);
    tt_wire_need(wire, to != NULL);
    if (to)
        wire->status = tt_read_at(wire->fd, wire->name, range.at, to, wanted, &wire->window.len, wire->err);
    if (wire->window.len < least)
        tt_wire_fail(wire, range.at, "the file shrank while it was read");
}

static inline tt_str load(tt_wire *wire, tt_wire_range range)
{
    if (range.at == range.end || wire->status != TT_OK)
        return TT_STR("");
    if (TT_UNLIKELY(range.at < wire->window_at || range.end > wire->window_at + wire->window.len)) {
        move_window(wire, range);
        if (wire->status != TT_OK)
            return TT_STR("");
    }
    return (tt_str){wire->window.at + (range.at - wire->window_at), (size_t)(range.end - range.at)};
}

tt_str tt_wire_load(tt_wire *wire, tt_wire_range range)
{
    return load(wire, range);
}

static inline tt_str load_head(tt_wire *wire, tt_wire_range message)
{
    return load(wire, (tt_wire_range){message.at, TT_MIN(message.end, message.at + TT_PROTO_LONGEST_HEAD)});
}

bool tt_wire_next(tt_wire *wire, tt_wire_range *message, tt_wire_field *field)
{
    tt_str bytes = load_head(wire, *message);
    tt_proto in = tt_proto_of(bytes);
    tt_proto_field head;
    if (!tt_proto_head(&in, &head)) {
        tt_wire_check(wire, &in);
        return false;
    }
    uint64_t start = message->at + (uint64_t)(in.at - bytes.at), len = (head.tag & 7) == TT_WIRE_BYTES ? head.value : 0;
    if (len > message->end - start) {
        tt_wire_fail(wire, message->at, "a field is longer than the message that holds it");
        return false;
    }
    *field = (tt_wire_field){head.tag, head.value, {start, start + len}};
    message->at = start + len;
    return true;
}

bool tt_wire_is_cut(tt_wire *wire, tt_wire_range rest)
{
    tt_str bytes = load_head(wire, rest);
    if (!bytes.len || bytes.at[0] > TT_BYTES_FIELD(15) || bytes.at[0] < 8 || (bytes.at[0] & 7) != TT_WIRE_BYTES)
        return false;
    tt_bytes in = {(const uint8_t *)bytes.at + 1, (const uint8_t *)bytes.at + bytes.len, false};
    uint64_t len = tt_read_varint(&in), start = rest.at + (uint64_t)((const char *)in.at - bytes.at);
    return in.failed ? start == rest.end : len > rest.end - start;
}

tt_wire_field tt_wire_find(tt_wire *wire, tt_wire_range message, uint32_t tag)
{
    tt_wire_field found = {0};
    for (tt_wire_field field; tt_wire_next(wire, &message, &field);)
        if (field.tag == tag)
            found = field;
    return found;
}
