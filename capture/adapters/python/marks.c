/* Spans and steps that a program marks by hand, and garbage collections. */
#include "adapters/python/api.h"

#include "adapters/python/loop.h"
#include "base/vec.h"

enum { MOST_NAMES = 50000 };

static tt_name define_range(const char *name)
{
    return tt_define(&(tt_name_opts){.name = name, .category = "user_annotation"});
}

tt_name tt_bounded_name(const char *name)
{
    static tt_memo whole, shortened;
    static bool told;
    tt_name found = tt_cached_name(&whole, MOST_NAMES, define_range, name);
    if (found.id || !*name)
        return found;
    if (!__atomic_test_and_set(&told, __ATOMIC_RELAXED))
        tt_notice("names",
                  "the program has had 50,000 distinct range names; new ones are recorded without their digits");
    char plain[256] = "";
    size_t len = 0;
    for (; *name && len + 1 < sizeof plain; name++)
        if (*name < '0' || *name > '9')
            plain[len++] = *name;
    plain[len] = '\0';
    found = tt_cached_name(&shortened, MOST_NAMES, define_range, plain);
    return found.id ? found : tt_define_name("(other)");
}

typedef struct {
    PyObject ob_base;
    tt_name name;
    TT_VEC(tt_span) outer; /* Where it is entered again before it is left. */
    tt_span span;
    size_t depth;
    int is_call; /* Of a marked function. Such a span is entered once. */
    uintptr_t hold;
    bool has_task;
    uint64_t task;
} span_object;

static PyObject *span_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *name, *task = Py_None;
    int is_call = 0;
    if (!PyArg_ParseTuple(args, "U|pO:span", &name, &is_call, &task))
        return NULL;
    PyObject *text = PyUnicode_AsEncodedString(name, "utf-8", "replace");
    span_object *self = text ? (span_object *)PyType_GenericAlloc(type, 0) : NULL;
    if (self) {
        self->name = tt_bounded_name(PyBytes_AsString(text));
        self->is_call = is_call;
        self->has_task = task != Py_None;
        self->task = task == Py_False ? 0 : (uintptr_t)task;
    }
    Py_XDECREF(text);
    return (PyObject *)self;
}

static void span_free(PyObject *self)
{
    PyObject *type = (PyObject *)Py_TYPE(self);
    free(((span_object *)self)->outer.at);
    PyObject_Free(self);
    Py_DECREF(type);
}

static PyObject *span_enter(PyObject *object, PyObject *Py_UNUSED(args))
{
    span_object *self = (span_object *)object;
    if (self->depth && !TT_PUSH(self->outer, self->span))
        return PyErr_NoMemory();
    self->depth++;
    if (tt_counting_steps())
        tt_loop_stage();
    if (self->is_call)
        self->hold = tt_tracer_hold();
    self->span = self->has_task && tt_recording() ? tt_emit_task_scope_begin(self->name, self->task)
                                                  : tt_scope_begin(self->name);
    return tt_none();
}

static PyObject *span_exit(PyObject *object, PyObject *const *Py_UNUSED(args), Py_ssize_t Py_UNUSED(count))
{
    span_object *self = (span_object *)object;
    tt_span_end(self->span);
    tt_tracer_release(self->hold);
    if (self->depth > 0)
        self->depth--;
    self->span = self->outer.len ? self->outer.at[--self->outer.len] : (tt_span){0};
    return tt_none();
}

PyObject *tt_span_type_new(void)
{
    static PyMethodDef methods[] = {
        {"__enter__", span_enter, METH_NOARGS, NULL},
        {"__exit__", TT_FAST_CALL(span_exit), NULL},
        {"end", TT_FAST_CALL(span_exit), NULL},
        {0},
    };
    static PyType_Slot slots[] = {{Py_tp_new, span_new}, {Py_tp_dealloc, span_free}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"tracetool._native.Span", sizeof(span_object), 0, Py_TPFLAGS_DEFAULT, slots};
    return PyType_FromSpec(&spec);
}

static PyObject *step(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *number, *amounts, *key, *value;
    const char *kind;
    if (!PyArg_ParseTuple(args, "OzO!:step", &number, &kind, &PyDict_Type, &amounts))
        return NULL;
    tt_step_label label = {.has_number = number != Py_None, .kind = tt_label_kind(kind)};
    if (label.has_number && (label.number = PyLong_AsLongLong(number)) == -1 && PyErr_Occurred())
        return NULL;
    for (Py_ssize_t at = 0; PyDict_Next(amounts, &at, &key, &value);) {
        if (value == Py_None)
            continue;
        const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
        double amount = name ? PyFloat_AsDouble(value) : -1;
        if (amount == -1 && PyErr_Occurred())
            return name && PyErr_ExceptionMatches(PyExc_TypeError)
                       ? (PyErr_Clear(),
                          PyErr_Format(PyExc_TypeError, "%U is an amount, so a number, not %R", key, value))
                       : NULL;
        tt_label_add_amount(&label, tt_label_amount(name), amount);
    }
    tt_loop_step(&label);
    return tt_none();
}

static PyObject *reset(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    tt_emit_lasting_mark(tt_define_name("tracetool.reset"));
    return tt_none();
}

/* For gc.callbacks. Collections never overlap. */
static PyObject *on_collection(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    static const char *const texts[] = {"gc generation 0", "gc generation 1", "gc generation 2"};
    static tt_name names[TT_COUNT(texts)];
    static tt_span running;
    tt_span_end(running);
    running = (tt_span){0};
    if (tt_recording() && count == 2 && PyUnicode_Check(args[0]) &&
        PyUnicode_CompareWithASCIIString(args[0], "start") == 0) {
        PyObject *number = PyDict_GetItemString(args[1], "generation");
        size_t generation = number ? PyLong_AsSize_t(number) : 0;
        generation = TT_MIN(generation, TT_COUNT(texts) - 1);
        if (!names[generation].id)
            names[generation] = tt_define(&(tt_name_opts){.name = texts[generation], .category = "python"});
        running = tt_emit_span_begin(TT_SPAN_COLLECTION, names[generation]);
    }
    return PyErr_Occurred() ? NULL : tt_none();
}

PyMethodDef tt_mark_functions[] = {
    {"step", step, METH_VARARGS, NULL},
    {"reset", reset, METH_NOARGS, NULL},
    {"on_collection", TT_FAST_CALL(on_collection), NULL},
    {0},
};
