// Arrays in and out as DLPack capsules.
#ifndef BALUN_PYTHON_DLPACK_H
#define BALUN_PYTHON_DLPACK_H

#include "array.h"

// Fills in the memory, shape and place of a dense tensor of type `dtype`, on the host or on
// `device`. Returns false for any other tensor, and also sets an exception if `capsule` holds none.
// The capsule stays the owner.
bool balun_py_dlpack_read(PyObject *capsule, balun_dtype dtype, const balun_device *device,
                          balun_py_argument *out);

// The capsule keeps `array` alive until its consumer lets go.
PyObject *balun_py_dlpack_export(balun_py_array *array);

#endif
