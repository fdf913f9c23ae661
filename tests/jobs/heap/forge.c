/* Records an allocation with any attributes. usage: forge KEY JSON KEY JSON ... [-- KEY JSON ...]... */
#include <string.h>

#include <tracetool/adapter.h>

int main(int argc, char **argv)
{
    enum { MAX_ATTRIBUTES = 16 };
    for (int at = 1; at < argc; at++) {
        tt_attribute attributes[MAX_ATTRIBUTES];
        tt_name_opts opts = {.size = sizeof opts, .name = "malloc", .device = "cpu", .attributes = attributes};
        for (; at + 1 < argc && strcmp(argv[at], "--") != 0 && opts.attribute_count < MAX_ATTRIBUTES; at += 2)
            attributes[opts.attribute_count++] = (tt_attribute){.key = argv[at], .json = argv[at + 1]};
        tt_mem_alloc(tt_define(&opts), 16 * (uint64_t)at, 16);
    }
    return !tt_capturing();
}
