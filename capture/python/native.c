/* tracetool._native: the capture library's controls, for the Python package. _native.pyi describes each function. */
#include "python/api.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "python/lines.h"
#include "python/loop.h"
#include "python/places.h"
#include "python/sampler.h"

/* NOLINTBEGIN(misc-unused-parameters): Python decides the signatures */
#pragma GCC diagnostic ignored "-Wunused-parameter"

static PyObject *none_or_error(int error)
{
    char message[8192];
    if (!error)
        return Py_BuildValue("");
    if (tt_capture_error(message, sizeof message) != error)
        snprintf(message, sizeof message, "%s", strerror(error));
    PyObject *args = Py_BuildValue("(iN)", error, PyUnicode_DecodeFSDefault(message));
    if (args)
        PyErr_SetObject(PyExc_OSError, args);
    Py_XDECREF(args);
    return NULL;
}

static PyObject *capturing(PyObject *module, PyObject *unused)
{
    return PyBool_FromLong(tt_capturing());
}

static PyObject *start(PyObject *module, PyObject *args)
{
    PyObject *path;
    unsigned long long warmup;
    tt_capture_opts opts = {.size = sizeof opts, .set_aside = true};
    if (!PyArg_ParseTuple(args, "O&Kz", PyUnicode_FSConverter, &path, &warmup, &opts.steps))
        return NULL;
    opts.path = PyBytes_AsString(path);
    opts.warmup = warmup;
    int error = tt_capture_start(&opts);
    Py_DECREF(path);
    return none_or_error(error);
}

static PyObject *stop(PyObject *module, PyObject *unused)
{
    PyThreadState *state = PyEval_SaveThread();
    int error = tt_capture_stop();
    PyEval_RestoreThread(state);
    return none_or_error(error);
}

static PyObject *pause_capture(PyObject *module, PyObject *unused)
{
    tt_capture_pause();
    return none_or_error(0);
}

static PyObject *resume_capture(PyObject *module, PyObject *unused)
{
    tt_capture_resume();
    return none_or_error(0);
}

static PyObject *note(PyObject *module, PyObject *args)
{
    const char *key, *value;
    return PyArg_ParseTuple(args, "sy", &key, &value) ? none_or_error(tt_set_metadata(key, value)) : NULL;
}

static PyObject *notice(PyObject *module, PyObject *args)
{
    const char *topic, *text;
    if (!PyArg_ParseTuple(args, "sy", &topic, &text))
        return NULL;
    tt_notice(topic, text);
    return none_or_error(0);
}

static PyObject *name_process(PyObject *module, PyObject *args)
{
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name))
        return NULL;
    tt_set_process_name(name);
    return none_or_error(0);
}

static PyObject *reset_steps(PyObject *module, PyObject *automatic)
{
    tt_loop_reset(automatic == Py_True);
    return none_or_error(0);
}

static PyObject *finish_steps(PyObject *module, PyObject *unused)
{
    tt_loop_finish();
    return none_or_error(0);
}

static PyObject *rank_code(PyObject *module, PyObject *args)
{
    const char *part;
    int rank;
    return PyArg_ParseTuple(args, "yi", &part, &rank) ? PyBool_FromLong(tt_places_add_rule(part, (tt_code_rank)rank))
                                                      : NULL;
}

/* Reads it as the sampler would, which is safe even if the layout is wrong. */
static PyObject *read_own_stack(PyObject *module, PyObject *args)
{
    int major, minor, most;
    if (!PyArg_ParseTuple(args, "iii", &major, &minor, &most))
        return NULL;
    PyObject *frames = PyList_New(0);
    tt_buf file = {0};
    tt_frame_walk walk = tt_frames_begin(tt_frames_select(major, minor) ? (uintptr_t)PyThreadState_Get() : 0, true);
    while (frames && most-- && tt_frames_step(&walk) && tt_frames_text(&walk, walk.file, &file)) {
        PyObject *frame = Py_BuildValue("(Ksi)", (unsigned long long)walk.code, file.at, tt_frames_line(&walk));
        if (!frame || PyList_Append(frames, frame) != 0)
            Py_CLEAR(frames);
        Py_XDECREF(frame);
    }
    free(file.at);
    return frames;
}

static void *own_thread(void)
{
    return PyGILState_GetThisThreadState();
}

static PyObject *read_stacks(PyObject *module, PyObject *on)
{
    tt_places_enable(on == Py_True ? own_thread : NULL);
    return none_or_error(0);
}

/* Guarded by Python's lock. */
static struct {
    tt_sampler_setup setup;
    bool wanted;
    const void *forking_frame;
    unsigned patience; /* How often a restart may yet be put off; 0 if none is due. */
} sampling;

static PyObject *start_sampler(PyObject *module, PyObject *args)
{
    tt_sampler_setup *setup = &sampling.setup;
    if (!PyArg_ParseTuple(args, "I", &setup->rate))
        return NULL;
    setup->interpreter = PyInterpreterState_Get();
    setup->first_thread = (void *(*)(void *))dlsym(RTLD_DEFAULT, "PyInterpreterState_ThreadHead");
    setup->main_thread = PyThreadState_Get();
    setup->main_thread_id = (uint32_t)syscall(SYS_gettid);
    int error = !setup->rate || !setup->first_thread ? EINVAL : tt_sampler_start(*setup);
    sampling.wanted = !error;
    return none_or_error(error);
}

static PyObject *suspend_sampler(PyObject *module, PyObject *unused)
{
    sampling.patience = 0;
    tt_sampler_stop();
    return none_or_error(0);
}

static PyObject *stop_sampler(PyObject *module, PyObject *unused)
{
    sampling.wanted = false;
    return suspend_sampler(module, unused);
}

static void restart_sampler(void)
{
    sampling.patience = 0;
    if (sampling.wanted && tt_sampler_start(sampling.setup) != 0)
        tt_notice("samples", "Python's stacks are no longer sampled: no thread could be started after a fork");
}

static int restart_if_fork_is_over(void *unused)
{
    if (sampling.patience && (PyEval_GetFrame() == sampling.forking_frame || !--sampling.patience ||
                              Py_AddPendingCall(restart_if_fork_is_over, NULL) != 0))
        restart_sampler();
    return 0;
}

/* Some releases count threads, for their warning, after the last of the fork handlers. Only the main thread runs
 * pending calls, but a fork in any other earns the warning anyway. */
static PyObject *resume_sampler(PyObject *module, PyObject *unused)
{
    enum { PATIENCE = 1 << 16 };
    sampling.forking_frame = PyEval_GetFrame();
    sampling.patience = PATIENCE;
    if (!sampling.wanted || syscall(SYS_gettid) != getpid() || Py_AddPendingCall(restart_if_fork_is_over, NULL) != 0)
        restart_sampler();
    return none_or_error(0);
}

/* NOLINTEND(misc-unused-parameters) */

static PyMethodDef functions[] = {
    {"capturing", capturing, METH_NOARGS, NULL},
    {"start", start, METH_VARARGS, NULL},
    {"stop", stop, METH_NOARGS, NULL},
    {"pause", pause_capture, METH_NOARGS, NULL},
    {"resume", resume_capture, METH_NOARGS, NULL},
    {"note", note, METH_VARARGS, NULL},
    {"notice", notice, METH_VARARGS, NULL},
    {"name_process", name_process, METH_VARARGS, NULL},
    {"reset_steps", reset_steps, METH_O, NULL},
    {"finish_steps", finish_steps, METH_NOARGS, NULL},
    {"rank_code", rank_code, METH_VARARGS, NULL},
    {"read_own_stack", read_own_stack, METH_VARARGS, NULL},
    {"read_stacks", read_stacks, METH_O, NULL},
    {"start_sampler", start_sampler, METH_VARARGS, NULL},
    {"suspend_sampler", suspend_sampler, METH_NOARGS, NULL},
    {"resume_sampler", resume_sampler, METH_NOARGS, NULL},
    {"stop_sampler", stop_sampler, METH_NOARGS, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tracetool._native", .m_size = -1,
                                     .m_methods = functions};
    PyObject *module = PyModule_Create(&definition), *span = tt_span_type_new();
    PyMethodDef *const more[] = {tt_mark_functions, tt_torch_functions,   tt_code_functions,
                                 tt_line_functions, tt_monitor_functions, tt_tracer_functions};
    for (size_t i = 0; module && i < TT_COUNT(more); i++)
        if (PyModule_AddFunctions(module, more[i]) != 0)
            Py_CLEAR(module);
    if (!module || !span || PyModule_AddObjectRef(module, "Span", span) != 0 ||
        PyModule_AddStringConstant(module, "version", TT_VERSION) != 0)
        Py_CLEAR(module);
    Py_XDECREF(span);
    pthread_atfork(NULL, NULL, tt_loop_after_fork);
    return module;
}
