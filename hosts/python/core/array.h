// The result of a call: the base of balun.Array.
#ifndef BALUN_PYTHON_ARRAY_H
#define BALUN_PYTHON_ARRAY_H

#include "lane.h"

typedef struct balun_array {
  PyObject ob_base;
  balun_lane *lane;
  uint64_t run; // the lane's run that fills it
  balun_block *block;
  balun_dtype dtype;
  balun_shape shape;
} balun_array;

extern PyType_Spec balun_array_spec;

// Room for `output` of the lane's next run.
balun_array *balun_array_create(PyTypeObject *type, balun_lane *lane, int output,
                                const balun_shape *shape);

#endif
