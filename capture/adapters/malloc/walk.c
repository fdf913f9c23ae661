/* libunwind is not used: it checks addresses by writing to a pipe that it keeps open, and so reads from and writes to
 * the files of a program that has reused those descriptors. */
#include "adapters/malloc/walk.h"

#include <pthread.h>
#include <stdalign.h>
#include <string.h>
#include <unwind.h>

#include "adapters/malloc/cfi.h"
#include "adapters/malloc/modules.h"

#define HOT static inline __attribute__((always_inline))

/* All that is known of a return address fits one word: the rule's `top` in the high half, then its `saved_fp`, the
 * module and the rule's `kind`. Zero is for code outside any module. */
enum { KIND_MASK = 3, KNOWN = 4, MODULE_SHIFT = 3, SAVED_FP_SHIFT = 16, TOP_SHIFT = 32 };
_Static_assert(TT_MAX_MODULES << MODULE_SHIFT <= 1 << SAVED_FP_SHIFT, "a module's index must fit");

/* Threads read and write the cache at will. `check` is the key xor `facts`, so a torn entry matches no key. The key
 * includes the modules' epoch, so an unloading empties the cache. */
enum { WAYS = 4, SET_BITS = 13 };
typedef struct {
    _Atomic uint64_t check, facts;
} entry;
static alignas(64) entry cache[1 << SET_BITS][WAYS];

#define LOAD(word) atomic_load_explicit(&(word), memory_order_acquire)
#define STORE(word, value) atomic_store_explicit(&(word), value, memory_order_release)

#if defined(__x86_64__) && !defined(TT_PORTABLE)
#define BY_RULES 1
#else
#define BY_RULES 0
#endif

static __attribute__((noinline)) uint64_t learn(uintptr_t pc, entry *set, uint64_t key)
{
    int module = tt_module_at(pc - 1);
    if (module < 0)
        return 0;
    tt_unwind_rule rule = tt_cfi_rule(BY_RULES ? tt_modules[module].frame_index : NULL, pc - 1);
    uint64_t facts = (uint64_t)(uint32_t)rule.top << TOP_SHIFT | (uint64_t)(uint16_t)rule.saved_fp << SAVED_FP_SHIFT |
                     (uint64_t)module << MODULE_SHIFT | KNOWN | rule.kind;
    for (size_t way = WAYS - 1; way; way--) {
        STORE(set[way].facts, LOAD(set[way - 1].facts));
        STORE(set[way].check, LOAD(set[way - 1].check));
    }
    STORE(set->facts, facts);
    STORE(set->check, key ^ facts);
    return facts;
}

typedef struct {
    uint64_t salt, hash;
    size_t count, depth;
    tt_call *calls; /* Where to store the calls; NULL to only hash them. */
    uintptr_t first_pc;
} walk;

HOT uint64_t look_up(const walk *w, uintptr_t pc)
{
    entry *set = cache[tt_scatter(pc) >> (64 - SET_BITS)];
    uint64_t key = tt_scatter(pc) + w->salt;
    for (size_t way = 0; way < WAYS; way++) {
        uint64_t facts = LOAD(set[way].facts);
        if (__builtin_expect((LOAD(set[way].check) ^ facts) == key, 1))
            return facts;
    }
    return learn(pc, set, key);
}

/* Takes in a frame. Returns its facts, or 0 if the walk is over. */
HOT uint64_t visit(walk *w, uintptr_t pc)
{
    uint64_t facts = look_up(w, pc);
    if (!facts)
        return 0;
    unsigned module = facts >> MODULE_SHIFT & (TT_MAX_MODULES - 1);
    uintptr_t address = pc - 1 - tt_modules[module].bias;
    w->hash = tt_mix(w->hash, tt_modules[module].hash + address);
    if (w->calls)
        w->calls[w->count] = (tt_call){address, module};
    return ++w->count < w->depth ? facts : 0;
}

#if BY_RULES

extern void *__libc_stack_end;

/* A thread's descriptor lies above its stack. For a coroutine's stack this is only some address above it. */
HOT uintptr_t stack_end(uintptr_t sp)
{
    uintptr_t self = (uintptr_t)pthread_self();
    return sp < self ? self : (uintptr_t)__libc_stack_end;
}

HOT uintptr_t word_at(uintptr_t address)
{
    uintptr_t word;
    memcpy(&word, (const void *)address, sizeof word); // NOLINT(performance-no-int-to-ptr)
    return word;
}

/* Reads only between the frame and the stack's end, so that a wrong rule gives a wrong stack at worst. */
HOT void follow(walk *w, const tt_frame *start)
{
    uintptr_t pc = start->pc, sp = start->sp, fp = start->fp, end = stack_end(sp);
    for (uint64_t facts; (facts = visit(w, pc)) & KIND_MASK;) {
        tt_top_kind kind = facts & KIND_MASK;
        intptr_t saved_fp = (int16_t)(facts >> SAVED_FP_SHIFT);
        uintptr_t top = (kind == TT_TOP_FROM_SP ? sp : fp) + (uintptr_t)(int32_t)(facts >> TOP_SHIFT);
        if (__builtin_expect(kind == TT_TOP_STORED, 0)) {
            if (top < sp || top > fp || fp >= end)
                return;
            top = word_at(top);
            fp = word_at(fp);
        }
        if (top <= sp || top > end || top + (uintptr_t)saved_fp < sp)
            return;
        if (saved_fp)
            fp = word_at(top + (uintptr_t)saved_fp);
        pc = word_at(top - sizeof pc);
        sp = top;
    }
}

#else

static _Unwind_Reason_Code on_frame(struct _Unwind_Context *context, void *state)
{
    walk *w = state;
    uintptr_t pc = _Unwind_GetIP(context);
    bool is_ours = !w->count && pc != w->first_pc;
    return is_ours || visit(w, pc) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* The compiler's unwinder knows every processor, but works out each frame afresh. */
static void follow(walk *w, const tt_frame *start)
{
    w->first_pc = start->pc;
    _Unwind_Backtrace(on_frame, w);
}

#endif

HOT walk run(const tt_frame *start, size_t depth, tt_call *calls)
{
    walk w = {.salt = tt_mix(1, LOAD(tt_modules_epoch) << 1), .depth = depth, .calls = calls};
    follow(&w, start);
    return w;
}

uint64_t tt_walk_hash(const tt_frame *start, size_t depth)
{
    return run(start, depth, NULL).hash;
}

size_t tt_walk_list(const tt_frame *start, size_t depth, tt_call *calls, uint64_t *hash)
{
    walk w = run(start, depth, calls);
    *hash = w.hash;
    return w.count;
}
