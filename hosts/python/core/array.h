// The result of a call: the base of balun.Array.
#ifndef BALUN_PYTHON_ARRAY_H
#define BALUN_PYTHON_ARRAY_H

#include "lane.h"

typedef struct balun_py_array {
  PyObject ob_base;
  balun_py_lane *lane;
  uint64_t run; // the lane's run that fills it
  balun_py_block *block;
  balun_dtype dtype;
  balun_shape shape;
} balun_py_array;

extern PyType_Spec balun_py_array_spec;

// Room for `output` of the lane's next run.
balun_py_array *balun_py_array_create(PyTypeObject *type, balun_py_lane *lane, int output,
                                      const balun_shape *shape);

#endif
