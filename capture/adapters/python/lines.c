/* Turns the starts, lines and ends of watched frames into events. They go out during pauses and outside the chosen
 * steps too: the writer knows best what is recorded. */
#include "adapters/python/lines.h"

#include <pthread.h>

typedef struct {
    const tt_code *code; /* Only to compare. */
    tt_span span;
} frame;

static _Thread_local struct {
    TT_VEC(frame) frames;
    unsigned epoch;
} self;

/* Frames that were entered in another capture, or before a fork, have no span in this log. */
static unsigned epoch;
static pthread_key_t reaper;

static void begin_epoch(void)
{
    epoch++;
}

static void reap(void *Py_UNUSED(context))
{
    free(self.frames.at);
    memset(&self, 0, sizeof self);
}

static void prepare(void)
{
    pthread_key_create(&reaper, reap);
    pthread_atfork(NULL, NULL, begin_epoch);
}

static inline size_t depth(void)
{
    if (TT_UNLIKELY(self.epoch != epoch)) {
        self.epoch = epoch;
        self.frames.len = 0;
    }
    return self.frames.len;
}

static bool push(tt_code *code)
{
    if (TT_UNLIKELY(!code->is_described) && !tt_code_describe(code))
        return false;
    size_t len = depth();
    if (TT_UNLIKELY(!self.frames.cap))
        pthread_setspecific(reaper, &self);
    if (TT_RESERVE(self.frames, len + 1))
        self.frames.at[self.frames.len++] =
            (frame){code, code->name.id ? tt_emit_span_begin(TT_SPAN_FRAME, code->name) : (tt_span){0}};
    return true;
}

static void pop_to(size_t len)
{
    while (self.frames.len > len)
        tt_span_end(self.frames.at[--self.frames.len].span);
}

/* The depth of its innermost frame, or 0. Any inside that were left unseen, as by a switch of greenlets. */
static size_t find(const tt_code *code)
{
    size_t len = depth();
    while (len && self.frames.at[len - 1].code != code)
        len--;
    return len;
}

static inline bool is_innermost(const tt_code *code)
{
    return depth() && self.frames.at[self.frames.len - 1].code == code;
}

static inline void emit_line(tt_code *code, int line, bool resumed)
{
    size_t index = (size_t)line - (size_t)code->first_line;
    tt_name name = index < code->lines.len ? code->lines.at[index] : (tt_name){0};
    if (TT_UNLIKELY(!name.id))
        name = tt_code_define_line(code, line);
    if (TT_LIKELY(name.id && self.frames.at[self.frames.len - 1].span.id))
        tt_emit_line(name, resumed);
}

bool tt_lines_enter(tt_code *code, int offset)
{
    if (!push(code))
        return false;
    if (code->is_described && offset > code->start && is_innermost(code))
        emit_line(code, tt_code_line_at(code, offset), true);
    return true;
}

/* One that was running before anything was watched shows itself by its next line. */
static __attribute__((noinline)) bool make_innermost(tt_code *code)
{
    size_t len = find(code);
    if (len)
        pop_to(len);
    return len || push(code);
}

bool tt_lines_hit(tt_code *code, int line)
{
    if (TT_UNLIKELY(!is_innermost(code))) {
        if (!make_innermost(code))
            return false;
        if (!is_innermost(code))
            return true;
    }
    emit_line(code, line, false);
    return true;
}

void tt_lines_leave(const tt_code *code)
{
    size_t len = find(code);
    if (len)
        pop_to(len - 1);
}

bool tt_lines_are_open(void)
{
    return depth() > 0;
}

void tt_lines_leave_all(void)
{
    if (depth())
        pop_to(0);
}

static PyObject *watch_lines(PyObject *Py_UNUSED(module), PyObject *args)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    PyObject *describe;
    int all;
    if (!PyArg_ParseTuple(args, "Op", &describe, &all))
        return NULL;
    pthread_once(&once, prepare);
    tt_lines_leave_all();
    begin_epoch();
    tt_codes_watch(describe == Py_None ? NULL : describe, all);
    return PyBool_FromLong(tt_codes_are_watched());
}

static PyObject *adopt_frame(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *object;
    int offset;
    if (!PyArg_ParseTuple(args, "Oi", &object, &offset))
        return NULL;
    tt_code *code = tt_code_of(object);
    if (code && push(code) && is_innermost(code))
        emit_line(code, tt_code_line_at(code, offset), true);
    return PyErr_Occurred() ? NULL : tt_none();
}

PyMethodDef tt_line_functions[] = {
    {"watch_lines", watch_lines, METH_VARARGS, NULL},
    {"adopt_frame", adopt_frame, METH_VARARGS, NULL},
    {0},
};
