#include "record/retention_sink.h"

#include <stdio.h>
#include <stdlib.h>

#include <tracetool/keep.h>

typedef struct {
    tt_keeper *retention;
    tt_sink_signals *signals;
} retention_sink;

static bool succeeded(tt_status status, const tt_error *err, char reason[TT_SINK_REASON_SIZE])
{
    if (status != TT_OK)
        snprintf(reason, TT_SINK_REASON_SIZE, "%.*s", TT_SINK_REASON_SIZE - 1, err->message);
    return status == TT_OK;
}

static bool write_blocks(void *context, const void *bytes, size_t len, char reason[TT_SINK_REASON_SIZE])
{
    tt_error err;
    return succeeded(tt_keeper_write(((retention_sink *)context)->retention, bytes, len, &err), &err, reason);
}

static bool tend(void *context, tt_sink_state *state, char reason[TT_SINK_REASON_SIZE])
{
    const retention_sink *sink = context;
    tt_error err;
    tt_keeper_state found;
    if (!succeeded(tt_keeper_tend(sink->retention, &found, &err), &err, reason))
        return false;
    *state = (tt_sink_state){found.room, found.losses, found.has_work, found.has_thinned, ""};
    snprintf(state->path, sizeof state->path, "%s", found.path);
    sink->signals->lacks_room = false;
    return true;
}

static bool close_retention(void *context, uint64_t *size, char reason[TT_SINK_REASON_SIZE])
{
    tt_error err;
    tt_status status = tt_keeper_close(((retention_sink *)context)->retention, size, &err);
    free(context);
    return succeeded(status, &err, reason);
}

static bool is_ending(void *signals)
{
    return ((tt_sink_signals *)signals)->is_ending;
}

static void on_wait(void *signals)
{
    ((tt_sink_signals *)signals)->lacks_room = true;
}

bool tt_open_retention_sink(void *context, tt_sink_file file, tt_sink *sink, char reason[TT_SINK_REASON_SIZE])
{
    tt_error err = {.message = "out of memory"};
    tt_keep_opts opts = *(const tt_keep_opts *)context;
    opts.is_ending = is_ending;
    opts.on_wait = on_wait;
    opts.say_context = file.signals;
    retention_sink *own = malloc(sizeof *own);
    tt_status status = own ? tt_keeper_adopt(file.fd, file.path, &opts, &own->retention, &err) : TT_NO_MEMORY;
    if (status != TT_OK) {
        free(own);
        return succeeded(status, &err, reason);
    }
    own->signals = file.signals;
    *sink = (tt_sink){write_blocks, tend, close_retention, own};
    return true;
}
