#include "adapters/python/weights.h"

bool tt_weights_begin(tt_weights *w, const tt_torch_adapter *adapter)
{
    PyObject *native = PyDict_GetItemString(PyImport_GetModuleDict(), "torch._C");
    PyObject *base = native ? PyObject_GetAttrString(native, "TensorBase") : NULL;
    PyObject *field = base ? PyObject_GetAttrString(base, "_cdata") : NULL;
    *w = (tt_weights){adapter, NULL, field ? PyObject_GetAttrString(field, "__get__") : NULL};
    w->guard = w->getter ? PyObject_CallMethod(native, "DisableTorchFunction", NULL) : NULL;
    PyObject *entered = w->guard ? PyObject_CallMethod(w->guard, "__enter__", NULL) : NULL;
    Py_XDECREF(base);
    Py_XDECREF(field);
    if (entered) {
        Py_DECREF(entered);
        return true;
    }
    Py_XDECREF(w->getter);
    Py_XDECREF(w->guard);
    PyErr_Clear();
    tt_notice("weights", "parameters are not told from other memory: this PyTorch's tensors cannot be read");
    return false;
}

void tt_weights_emit(const tt_weights *w, const char *path, PyObject *tensors)
{
    PyObject *list = tensors && PyDict_Check(tensors) && PyDict_Size(tensors) ? PyDict_Values(tensors) : NULL;
    for (Py_ssize_t i = 0; list && i < PyList_Size(list); i++) {
        PyObject *tensor = PyList_GetItem(list, i);
        PyObject *address = tensor == Py_None ? NULL : PyObject_CallFunctionObjArgs(w->getter, tensor, NULL);
        tt_storage storage;
        if (address && w->adapter->read_storage(PyLong_AsVoidPtr(address), &storage))
            tt_emit_weight(tt_define(&(tt_name_opts){.name = path, .device = storage.device}), storage.address,
                           storage.size);
        Py_XDECREF(address);
        PyErr_Clear();
    }
    Py_XDECREF(list);
    PyErr_Clear();
}

void tt_weights_end(tt_weights *w)
{
    Py_XDECREF(PyObject_CallMethod(w->guard, "__exit__", "OOO", Py_None, Py_None, Py_None));
    Py_DECREF(w->guard);
    Py_DECREF(w->getter);
    PyErr_Clear();
}
