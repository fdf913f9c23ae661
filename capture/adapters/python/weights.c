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

static bool read_storage(const tt_weights *w, PyObject *tensor, tt_storage *out)
{
    PyObject *address = PyObject_CallFunctionObjArgs(w->getter, tensor, NULL);
    bool has_storage = address && w->adapter->read_storage(PyLong_AsVoidPtr(address), out);
    Py_XDECREF(address);
    PyErr_Clear();
    return has_storage;
}

/* A DTensor, as FSDP2 makes of a parameter, has no memory itself, and keeps this rank's shard in a slot. */
static bool read_shard(const tt_weights *w, PyObject *tensor, tt_storage *out)
{
    PyObject *slot = PyObject_GetAttrString((PyObject *)Py_TYPE(tensor), "_local_tensor");
    bool is_slot = slot && Py_TYPE(slot) == &PyMemberDescr_Type;
    PyObject *shard = is_slot ? PyObject_CallMethod(slot, "__get__", "O", tensor) : NULL;
    PyErr_Clear();
    bool has_storage = shard && read_storage(w, shard, out);
    Py_XDECREF(shard);
    Py_XDECREF(slot);
    return has_storage;
}

void tt_weights_emit(const tt_weights *w, const char *path, PyObject *tensors)
{
    PyObject *list = tensors && PyDict_Check(tensors) && PyDict_Size(tensors) ? PyDict_Values(tensors) : NULL;
    for (Py_ssize_t i = 0; list && i < PyList_Size(list); i++) {
        PyObject *tensor = PyList_GetItem(list, i);
        tt_storage storage;
        if (tensor != Py_None && (read_storage(w, tensor, &storage) || read_shard(w, tensor, &storage)))
            tt_emit_weight(tt_define(&(tt_name_opts){.name = path, .device = storage.device}), storage.address,
                           storage.size);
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
