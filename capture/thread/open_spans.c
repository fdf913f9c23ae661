#include "thread/open_spans.h"

#include <pthread.h>

#include "thread/thread.h"

enum { MOST_OPEN = 256 };

/* On the heap: the library's own thread-local memory comes out of a small reserve when it is loaded late. */
typedef struct {
    size_t len;
    struct {
        uint64_t span;
        tt_name name;
        bool is_module;
    } open[MOST_OPEN];
} stack;

atomic_bool tt_follows_open_spans;
static pthread_key_t key;

static void free_stack(void *memory)
{
    tt_host_state saved = tt_enter();
    free(memory);
    tt_leave(saved);
}

static void make_key(void)
{
    tt_follows_open_spans = pthread_key_create(&key, free_stack) == 0;
}

void tt_follow_whereabouts(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_key);
}

static stack *own_stack(void)
{
    return tt_follows_open_spans ? pthread_getspecific(key) : NULL;
}

void tt_open_spans_push(unsigned kind, tt_name name, tt_span span)
{
    if (!span.id || (kind != TT_SPAN_OP && kind != TT_SPAN_MODULE))
        return;
    stack *s = own_stack();
    if (!s) {
        tt_host_state saved = tt_enter();
        s = calloc(1, sizeof *s);
        if (s && pthread_setspecific(key, s) != 0) {
            free(s);
            s = NULL;
        }
        tt_leave(saved);
    }
    if (!s)
        return;
    if (s->len == MOST_OPEN) /* The oldest has most likely ended on another thread. */
        memmove(s->open, s->open + 1, --s->len * sizeof *s->open);
    s->open[s->len].span = span.id;
    s->open[s->len].name = name;
    s->open[s->len++].is_module = kind == TT_SPAN_MODULE;
}

void tt_open_spans_pop(tt_span span)
{
    stack *s = own_stack();
    for (size_t i = s ? s->len : 0; i--;)
        if (s->open[i].span == span.id) {
            s->len = i;
            return;
        }
}

tt_whereabouts tt_get_whereabouts(void)
{
    tt_whereabouts here = {0};
    const stack *s = own_stack();
    for (size_t i = 0; s && i < s->len; i++) {
        if (s->open[i].is_module) {
            here.module = s->open[i].name;
        } else {
            here.op = s->open[i].name;
            here.call = s->open[i].span;
        }
    }
    return here;
}
