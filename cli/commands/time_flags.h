/* The flag of the commands that weigh ops by their time. */
#ifndef TT_CLI_COMMANDS_TIME_FLAGS_H
#define TT_CLI_COMMANDS_TIME_FLAGS_H

#include <tracetool/timing.h>

#include "request.h"

#define TT_FLAG_CLOCK(type, field)                                                                          \
    TT_FLAG("clock", CHOICE, type, field, "whose time counts; by default the device's, where there is any", \
            TT_CHOICES("host", "device"), .value = TT_CLOCK_HOST)

#endif
