/* Runs the sampler for the package, and takes it out of the way of each fork. */
#include "adapters/python/api.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "adapters/python/sampler.h"

/* Guarded by Python's lock. */
static struct {
    tt_sampler_setup setup;
    bool wanted;
    const void *forking_frame;
    unsigned retries_left; /* How often a restart may yet be put off; 0 if none is due. */
} sampling;

static PyObject *start_sampler(PyObject *Py_UNUSED(module), PyObject *args)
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
    return tt_none_or_error(error);
}

static PyObject *suspend_sampler(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    sampling.retries_left = 0;
    tt_sampler_stop();
    return tt_none();
}

static PyObject *stop_sampler(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    sampling.wanted = false;
    return suspend_sampler(NULL, NULL);
}

static void restart_sampler(void)
{
    sampling.retries_left = 0;
    if (sampling.wanted && tt_sampler_start(sampling.setup) != 0)
        tt_notice("samples", "Python's stacks are no longer sampled: no thread could be started after a fork");
}

static int restart_if_fork_is_over(void *Py_UNUSED(context))
{
    if (sampling.retries_left && (PyEval_GetFrame() == sampling.forking_frame || !--sampling.retries_left ||
                                  Py_AddPendingCall(restart_if_fork_is_over, NULL) != 0))
        restart_sampler();
    return 0;
}

/* Some releases count threads, for their warning, after the last of the fork handlers. Only the main thread runs
 * pending calls, but a fork in any other earns the warning anyway. */
static PyObject *resume_sampler(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    enum { MOST_RETRIES = 1 << 16 };
    sampling.forking_frame = PyEval_GetFrame();
    sampling.retries_left = MOST_RETRIES;
    if (!sampling.wanted || syscall(SYS_gettid) != getpid() || Py_AddPendingCall(restart_if_fork_is_over, NULL) != 0)
        restart_sampler();
    return tt_none();
}

PyMethodDef tt_sampling_functions[] = {
    {"start_sampler", start_sampler, METH_VARARGS, NULL},
    {"suspend_sampler", suspend_sampler, METH_NOARGS, NULL},
    {"resume_sampler", resume_sampler, METH_NOARGS, NULL},
    {"stop_sampler", stop_sampler, METH_NOARGS, NULL},
    {0},
};
