#include "keeper_sink.h"

#include <stdio.h>

#include <tracetool/keep.h>

static bool succeeded(tt_status status, const tt_error *err, char reason[TT_SINK_REASON_SIZE])
{
    if (status != TT_OK)
        snprintf(reason, TT_SINK_REASON_SIZE, "%.*s", TT_SINK_REASON_SIZE - 1, err->message);
    return status == TT_OK;
}

static bool write_blocks(void *keeper, const void *bytes, size_t len, char reason[TT_SINK_REASON_SIZE])
{
    tt_error err;
    return succeeded(tt_keeper_write(keeper, bytes, len, &err), &err, reason);
}

static bool close_keeper(void *keeper, uint64_t *size, char reason[TT_SINK_REASON_SIZE])
{
    tt_error err;
    return succeeded(tt_keeper_close(keeper, size, &err), &err, reason);
}

bool tt_open_keeper_sink(void *context, const char *path, tt_sink *sink, char reason[TT_SINK_REASON_SIZE])
{
    tt_error err;
    tt_keeper *keeper;
    tt_status status = tt_keeper_open(path, context, &keeper, &err);
    *sink = (tt_sink){write_blocks, close_keeper, keeper};
    return succeeded(status, &err, reason);
}
