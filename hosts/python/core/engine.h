// The base of balun.Engine.
#ifndef BALUN_PYTHON_ENGINE_H
#define BALUN_PYTHON_ENGINE_H

#include "lane.h"

typedef struct balun_py_engine {
  PyObject ob_base;
  balun_engine *engine;
  const balun_engine_info *info;
  PyTypeObject *array_type;
  PyObject *lanes;                    // a list
  balun_py_memo *memos;               // one for each input
  bool flat_arguments, single_result; // whether a call can do without the pytrees
} balun_py_engine;

extern PyType_Spec balun_py_engine_spec;

// These take a tuple with a value for each input. A run gives a tuple of the outputs.
PyObject *balun_py_run(PyObject *self, PyObject *values);
PyObject *balun_py_benchmark(PyObject *self, PyObject *args);
PyObject *balun_py_profile(PyObject *self, PyObject *args);

// Takes `engine`, even if it fails.
PyObject *balun_py_wrap_engine(PyTypeObject *type, PyTypeObject *array_type, balun_engine *engine);
PyObject *balun_py_tune(PyObject *self, PyObject *args);

#endif
