// What the files of the extension module `balun._core` share. The module holds the path of a call:
// borrowing the arguments' memory, taking the results' memory from a pool, and starting the run.
// Whatever is rare (pytrees, conversions, messages about arguments) is left to methods that the
// Python subclasses in ../balun supply. Every function here needs the GIL unless it says otherwise.
#ifndef BALUN_PYTHON_CORE_H
#define BALUN_PYTHON_CORE_H

#include <Python.h>

#include "balun/balun.h"

// Set once, when the module is imported.
typedef struct balun_py_globals {
  PyObject *error;
  PyTypeObject *lane_type, *array_type, *numpy_array_type, *numpy_scalar_type;
  PyObject *is_deleted, *unsafe_buffer_pointer; // interned names
} balun_py_globals;

extern balun_py_globals balun_py;

// Raises balun.Error and returns NULL.
void *balun_py_raise(const balun_error *err);

static inline PyObject *balun_py_none_or_raise(balun_status status, const balun_error *err) {
  return status == BALUN_OK ? Py_NewRef(Py_None) : balun_py_raise(err);
}

// Takes `item`, which is NULL after a failure. On any failure the tuple is released and set to
// NULL.
static inline void balun_py_set_item(PyObject **tuple, Py_ssize_t index, PyObject *item) {
  if (!item || PyTuple_SetItem(*tuple, index, item) != 0)
    Py_CLEAR(*tuple);
}

// Bytes that are not UTF-8, as a path or a message cut short may hold, become escapes.
PyObject *balun_py_text(const char *text);
PyObject *balun_py_shape_tuple(const balun_shape *shape);
PyObject *balun_py_describe_device(const balun_device_info *info);

// Ends a tp_dealloc.
void balun_py_free(PyObject *self);

static inline bool balun_py_is_cuda(const balun_device *device) {
  return balun_device_describe(device)->kind == BALUN_DEVICE_CUDA;
}

static inline bool balun_py_is_host(const balun_device *device) {
  return balun_device_describe(device)->kind == BALUN_DEVICE_CPU;
}

#endif
