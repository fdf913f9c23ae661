/* Hears of frames and lines from a trace function, in Python 3.10 and 3.11. That slows all code on its thread, so a
 * thread has it only during a marked call, unless all of the user's code is watched. */
#include "adapters/python/lines.h"

#include <dlfcn.h>

typedef int (*trace_function)(PyObject *unused, PyFrameObject *frame, int event, PyObject *argument);
typedef int (*audit_hook)(const char *event, PyObject *args, void *unused);

enum { ON_CALL = 0, ON_LINE = 2, ON_RETURN = 3 };
/* Offsets in a 64-bit PyThreadState, and in the frame of 3.10. */
enum { TRACE_FUNCTION_310 = 64, TRACE_FUNCTION_311 = 72, LAST_INSTRUCTION_310 = 96 };

static struct {
    bool on, is_setting, is_audited;
    int (*set)(PyThreadState *thread, trace_function function, PyObject *argument);
    int (*last_offset)(PyFrameObject *frame); /* 3.10 lacks it. */
    tt_map holds;                             /* How many marked calls each PyThreadState has begun and not finished. */
    /* Spares most lines the look-up. Any other event clears it, so it does not outlive its frame. */
    const PyFrameObject *frame;
    tt_code *code;
} tracer;

static trace_function function_of(const PyThreadState *thread)
{
    trace_function function;
    memcpy(&function, (const char *)thread + (tracer.last_offset ? TRACE_FUNCTION_311 : TRACE_FUNCTION_310),
           sizeof function);
    return function;
}

static int offset_in(PyFrameObject *frame)
{
    int instruction;
    if (tracer.last_offset)
        return tracer.last_offset(frame);
    memcpy(&instruction, (const char *)frame + LAST_INSTRUCTION_310, sizeof instruction);
    return 2 * instruction;
}

static void set_function(PyThreadState *thread, trace_function function)
{
    tracer.is_setting = true;
    tracer.frame = NULL;
    if (tracer.set(thread, function, NULL) != 0)
        PyErr_Clear();
    tracer.is_setting = false;
}

static bool is_needed(const PyThreadState *thread)
{
    return tracer.on && (tt_codes_are_all_watched() || tt_lines_are_open() ||
                         tt_map_get(&tracer.holds, (uintptr_t)thread, 0) != TT_NONE);
}

static __attribute__((noinline)) int see_event(PyFrameObject *frame, int event)
{
    PyObject *object = (PyObject *)PyFrame_GetCode(frame);
    tt_code *code = tt_code_of(object);
    Py_DECREF(object);
    tracer.frame = event == ON_LINE && tracer.on ? frame : NULL;
    tracer.code = code;
    if (event == ON_LINE)
        return !code || tt_lines_hit(code, PyFrame_GetLineNumber(frame)) ? 0 : -1;
    if (event == ON_CALL)
        return !code || tt_lines_enter(code, offset_in(frame)) ? 0 : -1;
    if (event == ON_RETURN && code)
        tt_lines_leave(code);
    if (event == ON_RETURN && !tt_lines_are_open() && !is_needed(PyThreadState_Get()))
        set_function(PyThreadState_Get(), NULL);
    return 0;
}

static int trace(PyObject *Py_UNUSED(context), PyFrameObject *frame, int event, PyObject *Py_UNUSED(argument))
{
    if (event != ON_LINE || frame != tracer.frame)
        return see_event(frame, event);
    return !tracer.code || tt_lines_hit(tracer.code, PyFrame_GetLineNumber(frame)) ? 0 : -1;
}

static void give_way(void)
{
    tt_notice("lines", "lines are not recorded where the program uses sys.settrace, as debuggers and coverage do; with "
                       "Python 3.12 or later they are");
}

/* Otherwise the running lines would never end. */
static int on_audit(const char *event, PyObject *Py_UNUSED(args), void *Py_UNUSED(context))
{
    if (tracer.on && !tracer.is_setting && strcmp(event, "sys.settrace") == 0 &&
        function_of(PyThreadState_Get()) == trace) {
        tt_lines_leave_all();
        give_way();
    }
    return 0;
}

static void install(PyThreadState *thread)
{
    if (!tracer.is_audited) {
        tracer.is_audited = true;
        int (*add)(audit_hook, void *) = (int (*)(audit_hook, void *))dlsym(RTLD_DEFAULT, "PySys_AddAuditHook");
        if (add && add(on_audit, NULL) != 0)
            PyErr_Clear();
    }
    if (!function_of(thread))
        set_function(thread, trace);
    else if (function_of(thread) != trace)
        give_way();
}

uintptr_t tt_tracer_hold(void)
{
    if (!tracer.on)
        return 0;
    PyThreadState *thread = PyThreadState_Get();
    uint32_t holds = tt_map_get(&tracer.holds, (uintptr_t)thread, 0);
    if (!tt_map_put(&tracer.holds, (uintptr_t)thread, 0, holds == TT_NONE ? 1 : holds + 1))
        return 0;
    install(thread);
    return (uintptr_t)thread;
}

/* The thread drops its trace function at its next return, which is usually that of the mark's wrapper. */
void tt_tracer_release(uintptr_t hold)
{
    uint32_t holds = hold ? tt_map_take(&tracer.holds, hold, 0) : TT_NONE;
    if (holds != TT_NONE && holds > 1)
        tt_map_put(&tracer.holds, hold, 0, holds - 1);
}

static PyObject *start_tracer(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    PyThreadState *(*first)(PyInterpreterState *) =
        (PyThreadState * (*)(PyInterpreterState *)) dlsym(RTLD_DEFAULT, "PyInterpreterState_ThreadHead");
    PyThreadState *(*next)(PyThreadState *) =
        (PyThreadState * (*)(PyThreadState *)) dlsym(RTLD_DEFAULT, "PyThreadState_Next");
    tracer.set = (__typeof__(tracer.set))dlsym(RTLD_DEFAULT, "_PyEval_SetTrace");
    tracer.last_offset = (__typeof__(tracer.last_offset))dlsym(RTLD_DEFAULT, "PyFrame_GetLasti");
    tracer.frame = NULL;
    tracer.on = tracer.set && first && next;
    for (PyThreadState *thread = tracer.on && tt_codes_are_all_watched() ? first(PyInterpreterState_Get()) : NULL;
         thread; thread = next(thread))
        install(thread);
    if (tracer.on && tt_lines_are_open())
        install(PyThreadState_Get());
    if (tracer.on && function_of(PyThreadState_Get()) != trace)
        tt_lines_leave_all();
    return PyBool_FromLong(tracer.on);
}

static PyObject *stop_tracer(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    tracer.on = false;
    tracer.frame = NULL;
    return tt_none();
}

/* For threading.settrace. At a new thread's first call it puts the trace function in its own place. */
static PyObject *trace_thread(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *frame, *event, *argument;
    if (!PyArg_ParseTuple(args, "OOO", &frame, &event, &argument))
        return NULL;
    set_function(PyThreadState_Get(), tracer.on ? trace : NULL);
    return see_event((PyFrameObject *)frame, ON_CALL) == 0 ? tt_none() : NULL;
}

PyMethodDef tt_tracer_functions[] = {
    {"start_tracer", start_tracer, METH_NOARGS, NULL},
    {"stop_tracer", stop_tracer, METH_NOARGS, NULL},
    {"trace_thread", trace_thread, METH_VARARGS, NULL},
    {0},
};
