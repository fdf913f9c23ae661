#include "core/environment.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "core/failure.h"

/* NULL if unset or empty, and in a set-user-id program, whose caller must not choose what it overwrites. */
static const char *setting(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

bool tt_environment_read(tt_capture_opts *opts)
{
    *opts = (tt_capture_opts){.size = sizeof *opts, .path = setting("TRACETOOL_LOG")};
    if (!opts->path)
        return false;
    const char *when_full = setting("TRACETOOL_WHEN_FULL"), *size = setting("TRACETOOL_BUFFER_SIZE");
    if (when_full && strcmp(when_full, "drop") == 0) {
        opts->when_full = TT_FULL_DROP;
    } else if (when_full && strcmp(when_full, "wait") != 0) {
        tt_failure_note(EINVAL, "TRACETOOL_WHEN_FULL is '%s', not 'wait' or 'drop'", when_full);
        return false;
    }
    if (size && size[strspn(size, "0123456789")]) {
        tt_failure_note(EINVAL, "TRACETOOL_BUFFER_SIZE is '%s', not a number of bytes", size);
        return false;
    }
    opts->buffer_size = size ? strtoull(size, NULL, 10) : 0;
    return true;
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
