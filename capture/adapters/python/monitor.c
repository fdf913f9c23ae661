/* Hears of frames and lines from sys.monitoring, which Python 3.12 and later have. Events are asked for code object by
 * code object, so other code runs as it would. */
#include "adapters/python/lines.h"

static struct {
    PyObject *set_local_events; /* With the tool's id bound. NULL while the monitor is off. */
    PyObject *events, *disable;
} monitor;

static bool set_events(PyObject *object, PyObject *events)
{
    PyObject *result = PyObject_CallFunctionObjArgs(monitor.set_local_events, object, events, NULL);
    Py_XDECREF(result);
    return result != NULL;
}

bool tt_monitor_follow(tt_code *code)
{
    if (code->is_monitored || !monitor.set_local_events)
        return true;
    code->is_monitored = set_events(code->object, monitor.events);
    return code->is_monitored;
}

/* None and DISABLE are immortal in these versions, so the callbacks return them without a new reference. */
static PyObject *none_if(bool ok)
{
    return ok ? Py_None : NULL;
}

static int number(PyObject *object)
{
    return (int)PyLong_AsLong(object);
}

static PyObject *on_throw(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t Py_UNUSED(count))
{
    tt_code *code = tt_code_of(args[0]);
    return none_if(!code || (tt_monitor_follow(code) && tt_lines_enter(code, number(args[1]))));
}

static PyObject *on_enter(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t Py_UNUSED(count))
{
    tt_code *code = tt_code_of(args[0]);
    return code ? none_if(tt_monitor_follow(code) && tt_lines_enter(code, number(args[1]))) : monitor.disable;
}

static PyObject *on_leave(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t Py_UNUSED(count))
{
    const tt_code *code = tt_lines_are_open() ? tt_code_of(args[0]) : NULL;
    if (code)
        tt_lines_leave(code);
    return Py_None;
}

static PyObject *on_line(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t Py_UNUSED(count))
{
    tt_code *code = tt_code_of(args[0]);
    return none_if(!code || tt_lines_hit(code, number(args[1])));
}

/* For sys.settrace a loop within one line begins that line again in each round, and for sys.monitoring it does not. */
static PyObject *on_jump(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t Py_UNUSED(count))
{
    tt_code *code = tt_code_of(args[0]);
    int from = number(args[1]), to = number(args[2]), line = code && to <= from ? tt_code_line_at(code, to) : 0;
    return line && line == tt_code_line_at(code, from) ? none_if(tt_lines_hit(code, line)) : monitor.disable;
}

static PyObject *start_monitor(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *set, *events, *disable;
    if (!PyArg_ParseTuple(args, "OOO", &set, &events, &disable))
        return NULL;
    Py_XDECREF(monitor.set_local_events);
    Py_XDECREF(monitor.events);
    monitor.set_local_events = Py_NewRef(set);
    monitor.events = Py_NewRef(events);
    monitor.disable = disable;
    return tt_codes_list();
}

static PyObject *stop_monitor(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    PyObject *objects = tt_codes_list(), *none = PyLong_FromLong(0);
    for (Py_ssize_t i = 0; objects && none && monitor.set_local_events && i < PyList_Size(objects); i++) {
        tt_code *code = tt_code_of(PyList_GetItem(objects, i));
        if (code && code->is_monitored && !set_events(code->object, none))
            break;
        if (code)
            code->is_monitored = false;
    }
    Py_XDECREF(objects);
    Py_XDECREF(none);
    Py_CLEAR(monitor.set_local_events);
    return PyErr_Occurred() ? NULL : tt_none();
}

PyMethodDef tt_monitor_functions[] = {
    {"on_enter", TT_FAST_CALL(on_enter), NULL},        {"on_throw", TT_FAST_CALL(on_throw), NULL},
    {"on_leave", TT_FAST_CALL(on_leave), NULL},        {"on_line", TT_FAST_CALL(on_line), NULL},
    {"on_jump", TT_FAST_CALL(on_jump), NULL},          {"start_monitor", start_monitor, METH_VARARGS, NULL},
    {"stop_monitor", stop_monitor, METH_NOARGS, NULL}, {0},
};
