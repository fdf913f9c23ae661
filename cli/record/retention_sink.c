#include "record/retention_sink.h"

#include <stdio.h>
#include <stdlib.h>

#include <tracetool/keep.h>

typedef struct {
    tt_keeper *keeper;
    tt_sink_signals *signals;
} keeper_sink;

static bool succeeded(tt_status status, const tt_error *err, char reason[TT_SINK_REASON_SIZE])
{
    if (status != TT_OK)
        snprintf(reason, TT_SINK_REASON_SIZE, "%.*s", TT_SINK_REASON_SIZE - 1, err->message);
    return status == TT_OK;
}

static bool write_blocks(void *context, const void *bytes, size_t len, char reason[TT_SINK_REASON_SIZE])
{
    tt_error err;
    return succeeded(tt_keeper_write(((keeper_sink *)context)->keeper, bytes, len, &err), &err, reason);
}

static bool tend(void *context, tt_sink_state *state, char reason[TT_SINK_REASON_SIZE])
{
    const keeper_sink *sink = context;
    tt_error err;
    tt_keeper_state found;
    if (!succeeded(tt_keeper_tend(sink->keeper, &found, &err), &err, reason))
        return false;
    *state = (tt_sink_state){found.room, found.losses, found.has_work, found.has_thinned, ""};
    snprintf(state->path, sizeof state->path, "%s", found.path);
    sink->signals->lacks_room = false;
    return true;
}

static bool close_keeper(void *context, uint64_t *size, char reason[TT_SINK_REASON_SIZE])
{
    tt_error err;
    tt_status status = tt_keeper_close(((keeper_sink *)context)->keeper, size, &err);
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

bool tt_open_keeper_sink(void *context, tt_sink_file file, tt_sink *sink, char reason[TT_SINK_REASON_SIZE])
{
    tt_error err = {.message = "out of memory"};
    tt_keep_opts opts = *(const tt_keep_opts *)context;
    opts.is_ending = is_ending;
    opts.on_wait = on_wait;
    opts.say_context = file.signals;
    keeper_sink *own = malloc(sizeof *own);
    tt_status status = own ? tt_keeper_adopt(file.fd, file.path, &opts, &own->keeper, &err) : TT_NO_MEMORY;
    if (status != TT_OK) {
        free(own);
        return succeeded(status, &err, reason);
    }
    own->signals = file.signals;
    *sink = (tt_sink){write_blocks, tend, close_keeper, own};
    return true;
}
