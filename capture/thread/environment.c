#include "thread/environment.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "thread/failure.h"

/* NULL if unset or empty, and in a set-user-id program, whose caller must not choose what it overwrites. */
static const char *setting(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static bool read_number(const char *name, const char *of_what, uint64_t *number)
{
    const char *text = setting(name);
    if (text && text[strspn(text, "0123456789")]) {
        tt_failure_note(EINVAL, "%s is '%s', not a number of %s", name, text, of_what);
        return false;
    }
    *number = text ? strtoull(text, NULL, 10) : 0;
    return true;
}

static bool read_recorder(tt_wire_address *recorder)
{
    const char *text = setting(TT_WIRE_VARIABLE);
    recorder->board = -1;
    /* A recorder of another release is to hear of this process, so that it can say so. */
    return text && sscanf(text, TT_WIRE_ADDRESS_FORMAT, &recorder->name, &recorder->secret, &recorder->cycles,
                          &recorder->board) >= 3;
}

bool tt_environment_read(tt_capture_opts *opts, tt_wire_address *recorder)
{
    *opts = (tt_capture_opts){.size = sizeof *opts, .steps = setting("TRACETOOL_STEPS")};
    if (!read_recorder(recorder)) {
        opts->path = setting("TRACETOOL_LOG");
        if (!opts->path)
            return false;
    }
    const char *when_full = setting("TRACETOOL_WHEN_FULL");
    if (when_full && strcmp(when_full, "drop") == 0) {
        opts->when_full = TT_FULL_DROP;
    } else if (when_full && strcmp(when_full, "wait") == 0) {
        opts->when_full = TT_FULL_WAIT;
    } else if (when_full) {
        tt_failure_note(EINVAL, "TRACETOOL_WHEN_FULL is '%s', not 'wait' or 'drop'", when_full);
        return false;
    }
    uint64_t size;
    if (!read_number("TRACETOOL_BUFFER_SIZE", "bytes", &size))
        return false;
    opts->buffer_size = size;
    return read_number("TRACETOOL_WARMUP", "steps", &opts->warmup);
}

bool tt_environment_is_claimed(const char *path)
{
    const char *claimed = setting("TRACETOOL_LOG_TAKEN");
    return claimed && strcmp(claimed, path) == 0;
}

void tt_environment_claim(const char *absolute_path)
{
    setenv("TRACETOOL_LOG", absolute_path, 1);
    setenv("TRACETOOL_LOG_TAKEN", absolute_path, 1);
}
