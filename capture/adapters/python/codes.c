/* Keeps what the per-line profile knows of a code object in that object's own scratch space. */
#include "adapters/python/lines.h"

#include <dlfcn.h>

#include "adapters/python/places.h"

static struct {
    int (*get)(PyObject *code, Py_ssize_t index, void **extra);
    int (*set)(PyObject *code, Py_ssize_t index, void *extra);
    int (*line_at)(PyObject *code, int offset);
    Py_ssize_t index;
    tt_code *first;
    PyObject *describe;
    bool all;
} codes;

/* Stands for any that has turned out not to be the user's. */
static tt_code others;

tt_code *tt_latest_code;

static void forget(void *extra)
{
    tt_code *code = extra;
    if (!code || code == &others)
        return;
    tt_latest_code = NULL;
    *code->link = code->next;
    if (*code->link)
        code->next->link = code->link;
    free(code->file);
    free(code->function);
    free(code->lines.at);
    tt_map_free(&code->line_at);
    free(code);
}

static void *find_either(const char *name, const char *earlier_name)
{
    void *found = dlsym(RTLD_DEFAULT, name);
    return found ? found : dlsym(RTLD_DEFAULT, earlier_name);
}

static bool prepare(void)
{
    if (codes.get)
        return true;
    Py_ssize_t (*request)(void (*)(void *)) = (Py_ssize_t(*)(void (*)(void *)))find_either(
        "PyUnstable_Eval_RequestCodeExtraIndex", "_PyEval_RequestCodeExtraIndex");
    codes.set = (__typeof__(codes.set))find_either("PyUnstable_Code_SetExtra", "_PyCode_SetExtra");
    codes.line_at = (__typeof__(codes.line_at))dlsym(RTLD_DEFAULT, "PyCode_Addr2Line");
    if (request && codes.set && codes.line_at && (codes.index = request(forget)) >= 0)
        codes.get = (__typeof__(codes.get))find_either("PyUnstable_Code_GetExtra", "_PyCode_GetExtra");
    return codes.get;
}

static tt_code *add(PyObject *object)
{
    tt_code *code = calloc(1, sizeof *code);
    if (!code || codes.set(object, codes.index, code) != 0) {
        free(code);
        PyErr_Clear();
        return NULL;
    }
    *code = (tt_code){.object = object, .next = codes.first, .link = &codes.first};
    if (code->next)
        code->next->link = &code->next;
    codes.first = code;
    return code;
}

static bool is_users(PyObject *object)
{
    PyObject *file = PyObject_GetAttrString(object, "co_filename");
    PyObject *text = file ? PyUnicode_AsEncodedString(file, "utf-8", "replace") : NULL;
    bool found = text && tt_places_rank_file(PyBytes_AsString(text)) == TT_CODE_USER;
    Py_XDECREF(file);
    Py_XDECREF(text);
    PyErr_Clear();
    return found;
}

static __attribute__((noinline)) tt_code *meet(PyObject *object)
{
    if (is_users(object))
        return add(object);
    if (codes.set(object, codes.index, &others) != 0)
        PyErr_Clear();
    return NULL;
}

tt_code *tt_code_look_up(PyObject *object)
{
    void *extra = NULL;
    if (!codes.describe || codes.get(object, codes.index, &extra) != 0)
        return NULL;
    tt_code *code = extra;
    if (!code)
        return codes.all ? meet(object) : NULL;
    if (!code->is_marked && (!codes.all || code == &others))
        return NULL;
    tt_latest_code = code;
    return code;
}

void tt_codes_watch(PyObject *describe, bool all_of_the_users)
{
    tt_latest_code = NULL;
    Py_XDECREF(codes.describe);
    codes.describe = describe && prepare() ? Py_NewRef(describe) : NULL;
    codes.all = codes.describe && all_of_the_users;
}

bool tt_codes_are_watched(void)
{
    return codes.describe;
}

bool tt_codes_are_all_watched(void)
{
    return codes.all;
}

PyObject *tt_codes_list(void)
{
    PyObject *list = PyList_New(0);
    for (const tt_code *code = codes.first; list && code; code = code->next)
        if (Py_REFCNT(code->object) > 0 && PyList_Append(list, code->object) != 0)
            Py_CLEAR(list);
    return list;
}

/* Under a compiled function, torch.compile would take up `describe` too. */
static PyObject *call_uncompiled(PyObject *function, const tt_code *code)
{
    PyObject *native = PyDict_GetItemString(PyImport_GetModuleDict(), "torch._C");
    PyObject *dynamo = native ? PyObject_GetAttrString(native, "_dynamo") : NULL;
    PyObject *frames = dynamo ? PyObject_GetAttrString(dynamo, "eval_frame") : NULL;
    PyObject *compiler = frames ? PyObject_CallMethod(frames, "set_eval_frame", "O", Py_None) : NULL;
    PyErr_Clear();
    PyObject *result = PyObject_CallFunctionObjArgs(function, code->object, code->is_marked ? Py_True : Py_False, NULL);
    PyObject *kind, *error, *traceback;
    if (compiler) {
        PyErr_Fetch(&kind, &error, &traceback);
        Py_XDECREF(PyObject_CallMethod(frames, "set_eval_frame", "(N)", compiler));
        PyErr_Restore(kind, error, traceback);
    }
    Py_XDECREF(dynamo);
    Py_XDECREF(frames);
    return result;
}

static tt_name define(const tt_code *code, const char *name, int line, const char *source)
{
    char number[16];
    snprintf(number, sizeof number, "%d", line);
    const tt_attribute attributes[] = {{"file", code->file, NULL},
                                       {"line", NULL, number},
                                       {"function", code->function, NULL},
                                       {"source", source, NULL}};
    return tt_define(&(tt_name_opts){
        .name = name, .category = "python", .attributes = attributes, .attribute_count = source ? 4 : 3});
}

bool tt_code_describe(tt_code *code)
{
    PyObject *describe = Py_NewRef(codes.describe), *facts = call_uncompiled(describe, code);
    Py_DECREF(describe);
    const char *name, *file, *function, *source;
    code->is_described |= facts == Py_None;
    /* Another thread may have been quicker. */
    if (facts && !code->is_described &&
        PyArg_ParseTuple(facts, "yyyyii", &name, &file, &function, &source, &code->first_line, &code->start)) {
        code->is_described = true;
        code->file = strdup(file);
        if (code->file && (code->function = strdup(function)))
            code->name = define(code, name, code->first_line, source);
    }
    Py_XDECREF(facts);
    /* The next call may be further from these limits. */
    if (PyErr_ExceptionMatches(PyExc_RecursionError) || PyErr_ExceptionMatches(PyExc_MemoryError))
        PyErr_Clear();
    return !PyErr_Occurred();
}

tt_name tt_code_define_line(tt_code *code, int line)
{
    size_t index = (size_t)line - (size_t)code->first_line;
    if (!code->name.id || line < code->first_line || !TT_EXTEND(code->lines, index + 1))
        return (tt_name){0};
    const char *slash = strrchr(code->file, '/');
    tt_buf name = {0};
    tt_buf_printf(&name, "%s:%d", slash ? slash + 1 : code->file, line);
    if (!name.failed)
        code->lines.at[index] = define(code, name.at, line, NULL);
    free(name.at);
    return code->lines.at[index];
}

int tt_code_line_at(tt_code *code, int offset)
{
    uint32_t line = tt_map_get(&code->line_at, (uint64_t)offset, 0);
    if (TT_UNLIKELY(line == TT_NONE)) {
        int found = codes.line_at(code->object, offset);
        line = (uint32_t)TT_MAX(found, 0);
        tt_map_put(&code->line_at, (uint64_t)offset, 0, line);
    }
    return (int)line;
}

static PyObject *mark_code(PyObject *Py_UNUSED(module), PyObject *object)
{
    void *extra = NULL;
    if (!prepare())
        return tt_none();
    if (codes.get(object, codes.index, &extra) != 0)
        return NULL;
    tt_code *code = extra && extra != &others ? extra : add(object);
    if (code) {
        code->is_marked = true;
        code->is_described = code->name.id != 0;
    }
    return !code || tt_monitor_follow(code) ? tt_none() : NULL;
}

static PyObject *follow_code(PyObject *Py_UNUSED(module), PyObject *object)
{
    tt_code *code = tt_code_of(object);
    return PyErr_Occurred() || (code && !tt_monitor_follow(code)) ? NULL : PyBool_FromLong(code != NULL);
}

PyMethodDef tt_code_functions[] = {
    {"mark_code", mark_code, METH_O, NULL},
    {"follow_code", follow_code, METH_O, NULL},
    {0},
};
