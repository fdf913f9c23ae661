/* Tells the log which storages hold a module's parameters and buffers. It needs Python's lock, and runs no Python. */
#ifndef TT_PYTHON_WEIGHTS_H
#define TT_PYTHON_WEIGHTS_H

#include "adapters/python/api.h"

typedef struct {
    const tt_torch_adapter *adapter;
    PyObject *guard;  /* Keeps __torch_function__ off. */
    PyObject *getter; /* Of a tensor's TensorImpl: PyTorch's own, whatever a subclass has put in its place. */
} tt_weights;

/* If true, tt_weights_end must follow. */
bool tt_weights_begin(tt_weights *weights, const tt_torch_adapter *adapter);
/* `tensors` is a module's dictionary of parameters or of buffers. Anything else, NULL included, is passed over. */
void tt_weights_emit(const tt_weights *weights, const char *path, PyObject *tensors);
void tt_weights_end(tt_weights *weights);

#endif
