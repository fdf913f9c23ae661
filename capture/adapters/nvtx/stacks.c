#include "adapters/nvtx/stacks.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <tracetool/adapter.h>

#include "base/vec.h"

/* A program that pushes more than it pops must not fill the memory. */
enum { MAX_RECORDED_DEPTH = 1024 };

typedef struct {
    TT_VEC(tt_span) spans; /* Of the lowest levels. */
    int depth;
} stack;

static _Thread_local TT_VEC(stack) stacks; /* By domain. */
static pthread_key_t exit_key;
static bool has_exit_key;

static void on_thread_exit(void *unused)
{
    (void)unused;
    for (size_t i = 0; i < stacks.len; i++) {
        stack *s = &stacks.at[i];
        while (s->spans.len)
            tt_span_end(s->spans.at[--s->spans.len]);
        free(s->spans.at);
    }
    free(stacks.at);
    memset(&stacks, 0, sizeof stacks);
}

__attribute__((constructor)) static void on_load(void)
{
    has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
}

static void make_room(uint32_t domain)
{
    int saved_errno = errno;
    if (has_exit_key && pthread_setspecific(exit_key, &stacks) == 0 && TT_EXTEND(stacks, (size_t)domain + 1)) {
        stack *s = &stacks.at[domain];
        if (s->spans.len < MAX_RECORDED_DEPTH)
            (void)TT_RESERVE(s->spans, s->spans.len + 1);
    }
    errno = saved_errno;
}

int tt_nvtx_push(uint32_t domain, tt_name name)
{
    if (TT_UNLIKELY(domain >= stacks.len || stacks.at[domain].spans.len == stacks.at[domain].spans.cap))
        make_room(domain);
    if (domain >= stacks.len || stacks.at[domain].depth == INT_MAX)
        return -1;
    stack *s = &stacks.at[domain];
    if (s->spans.len == (size_t)s->depth && s->spans.len < s->spans.cap)
        s->spans.at[s->spans.len++] = name.id ? tt_scope_begin(name) : (tt_span){0};
    else if (name.id)
        tt_emit_lost(2); /* Its start and its end. */
    return s->depth++;
}

int tt_nvtx_pop(uint32_t domain)
{
    if (domain >= stacks.len || !stacks.at[domain].depth)
        return -1;
    stack *s = &stacks.at[domain];
    if (s->spans.len == (size_t)s->depth)
        tt_span_end(s->spans.at[--s->spans.len]);
    return --s->depth;
}
