// Engines as the targets of XLA's custom calls.
#ifndef BALUN_PYTHON_FFI_H
#define BALUN_PYTHON_FFI_H

#include "core.h"

// ffi_handler(on_gpu) gives the capsule that JAX registers.
PyObject *balun_py_ffi_handler(PyObject *module, PyObject *on_gpu);
// Engine._publish(key) lets calls with that key run the engine, which then lives for good.
PyObject *balun_py_publish(PyObject *self, PyObject *key);

#endif
