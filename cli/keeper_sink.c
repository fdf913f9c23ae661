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

static bool tend(void *keeper, tt_sink_state *state, char reason[TT_SINK_REASON_SIZE])
{
    tt_error err;
    tt_keeper_state found;
    if (!succeeded(tt_keeper_tend(keeper, &found, &err), &err, reason))
        return false;
    *state = (tt_sink_state){found.room, found.losses, found.has_work, found.has_thinned, ""};
    snprintf(state->path, sizeof state->path, "%s", found.path);
    return true;
}

static bool close_keeper(void *keeper, uint64_t *size, char reason[TT_SINK_REASON_SIZE])
{
    tt_error err;
    return succeeded(tt_keeper_close(keeper, size, &err), &err, reason);
}

static bool is_ending(void *flag)
{
    return *(atomic_bool *)flag;
}

bool tt_open_keeper_sink(void *context, tt_sink_file file, tt_sink *sink, char reason[TT_SINK_REASON_SIZE])
{
    tt_error err;
    tt_keeper *keeper;
    tt_keep_opts opts = *(const tt_keep_opts *)context;
    opts.is_ending = is_ending;
    opts.say_context = (void *)file.is_ending;
    tt_status status = tt_keeper_adopt(file.fd, file.path, &opts, &keeper, &err);
    *sink = (tt_sink){write_blocks, tend, close_keeper, keeper};
    return succeeded(status, &err, reason);
}
