#include "adapters/malloc/sites.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tracetool/adapter.h>

#include "adapters/malloc/modules.h"

enum { DEFAULT_DEPTH = 16, MAX_DEPTH = 128 };
/* Starting a large framework goes through a great many stacks that each take a few bytes once. So that they cannot
 * crowd out those that matter, a stack after the first FREE_STACKS is kept only once it has taken WORTHY_BYTES. */
enum { FREE_STACKS = 1 << 16, MAX_STACKS = 3 << 16, SLOT_BITS = 18, ADMISSION_BYTES = 4096, LEAST_BYTES = 32 };

/* A stack is known by its hash alone: a full table has a collision in one run of some billions. */
static struct {
    _Atomic uint64_t hash; /* 0 in a free slot. */
    _Atomic uint32_t id;   /* 0 until the thread that took the slot has filled it. */
} slots[1 << SLOT_BITS];
static atomic_size_t stacks, depth_limit = DEFAULT_DEPTH;

static size_t home(uint64_t hash)
{
    return hash >> (64 - SLOT_BITS);
}

static size_t after(size_t slot)
{
    return (slot + 1) & ((1 << SLOT_BITS) - 1);
}

static inline uint32_t find(uint64_t hash)
{
    for (size_t i = home(hash);; i = after(i)) {
        uint64_t held = atomic_load_explicit(&slots[i].hash, memory_order_relaxed);
        if (held == hash)
            return atomic_load_explicit(&slots[i].id, memory_order_acquire);
        if (!held)
            return 0;
    }
}

static void remember(uint64_t hash, uint32_t id)
{
    for (size_t i = home(hash);; i = after(i)) {
        uint64_t held = 0;
        if (atomic_compare_exchange_strong(&slots[i].hash, &held, hash))
            stacks++;
        else if (held != hash)
            continue;
        slots[i].id = id;
        return;
    }
}

static tt_name define(const tt_attribute *attributes, size_t count)
{
    return tt_define(&(tt_name_opts){.size = sizeof(tt_name_opts),
                                     .name = "malloc",
                                     .device = "cpu",
                                     .attributes = attributes,
                                     .attribute_count = count});
}

tt_name tt_site_unknown(void)
{
    static _Atomic uint32_t known;
    tt_name name = {atomic_load_explicit(&known, memory_order_acquire)};
    if (__builtin_expect(!name.id, 0) && (name = define(NULL, 0)).id)
        known = name.id;
    return name;
}

/* On the heap, since the thread may have little stack left. */
typedef struct {
    tt_call calls[MAX_DEPTH];
    tt_attribute attributes[1 + MAX_DEPTH];
    char keys[MAX_DEPTH][sizeof "module4294967295"];
    char text[MAX_DEPTH * sizeof "7f+ffffffffffffffff"];
} draft;

static char *format_hex(char *to, uint64_t value)
{
    for (int shift = value ? (63 - __builtin_clzll(value)) & ~3 : 0; shift >= 0; shift -= 4)
        *to++ = "0123456789abcdef"[value >> shift & 15];
    return to;
}

/* Each module is an attribute of its own, since the log stores equal strings once. */
static tt_name define_stack(draft *d, size_t count)
{
    tt_attribute *modules = d->attributes + 1;
    unsigned module_count = 0;
    char *to = d->text;
    for (size_t i = 0; i < count; i++) {
        const char *description = tt_modules[d->calls[i].module].description;
        unsigned n = 0;
        while (n < module_count && strcmp(modules[n].text, description) != 0)
            n++;
        if (n == module_count) {
            snprintf(d->keys[n], sizeof d->keys[n], "module%x", n);
            modules[module_count++] = (tt_attribute){.key = d->keys[n], .text = description};
        }
        to = format_hex(to, n);
        *to++ = '+';
        to = format_hex(to, d->calls[i].address);
        *to++ = i + 1 < count ? ' ' : '\0';
    }
    d->attributes[0] = (tt_attribute){.key = "calls", .text = d->text};
    return define(d->attributes, 1 + module_count);
}

static tt_name add(const tt_frame *caller, size_t depth)
{
    draft *d = malloc(sizeof *d);
    uint64_t hash;
    size_t count = d ? tt_walk_list(caller, depth, d->calls, &hash) : 0;
    tt_name name = count ? define_stack(d, count) : (tt_name){0};
    free(d);
    if (name.id) /* It is zero for the capture library's own allocations. */
        remember(hash, name.id);
    return name;
}

/* Stacks that share a counter, and threads that race for it, only make this a little early or late. */
static bool has_earned_place(uint64_t hash, size_t size)
{
    static _Atomic uint16_t taken[1 << SLOT_BITS];
    static atomic_bool told;
    if (!atomic_load_explicit(&told, memory_order_relaxed) && !atomic_exchange(&told, true))
        tt_notice("malloc.stacks", "the heap has so many distinct stacks that the smallest get no call site; a lower "
                                   "TRACETOOL_MALLOC_DEPTH gives fewer");
    _Atomic uint16_t *counter = &taken[home(hash)];
    size_t before = atomic_load_explicit(counter, memory_order_relaxed), more = size < LEAST_BYTES ? LEAST_BYTES : size;
    bool earned = more >= ADMISSION_BYTES - before;
    atomic_store_explicit(counter, earned ? 0 : (uint16_t)(before + more), memory_order_relaxed);
    return earned;
}

static __attribute__((noinline)) tt_name first_seen(const tt_frame *caller, size_t depth, uint64_t hash, size_t size)
{
    int error = errno;
    size_t known = stacks;
    bool wanted = known < FREE_STACKS || (known < MAX_STACKS && has_earned_place(hash, size));
    tt_name name = wanted ? add(caller, depth) : (tt_name){0};
    errno = error;
    return name.id ? name : tt_site_unknown();
}

tt_name tt_site_of(const tt_frame *caller, size_t size)
{
    size_t depth = atomic_load_explicit(&depth_limit, memory_order_relaxed);
    uint64_t hash = depth ? tt_walk_hash(caller, depth) : 0;
    if (!hash)
        return tt_site_unknown();
    tt_name name = {find(hash)};
    return __builtin_expect(name.id != 0, 1) ? name : first_seen(caller, depth, hash, size);
}

void tt_sites_configure(void)
{
    const char *given = secure_getenv("TRACETOOL_MALLOC_DEPTH");
    if (!given || !*given)
        return;
    char *end;
    unsigned long depth = strtoul(given, &end, 10);
    if (!*end && depth <= MAX_DEPTH)
        depth_limit = depth;
    else if (tt_capturing())
        tt_notice("malloc.depth", "TRACETOOL_MALLOC_DEPTH is not a number from 0 to 128, and is ignored");
}
