/* The commands that are linked in. The Python package has only those that read traces. */
#include "command.h"

/* The linker's names for the edges of the section. */
extern const tt_command *const first[] __asm__("__start_tt_commands"), *const end[] __asm__("__stop_tt_commands");

const tt_command *tt_command_at(size_t index)
{
    for (const tt_command *const *it = first; it != end; it++) {
        size_t before = 0;
        for (const tt_command *const *other = first; other != end; other++)
            before += (*other)->order < (*it)->order;
        if (before == index)
            return *it;
    }
    return NULL;
}
