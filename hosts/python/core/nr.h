// The C side of balun.nr. A configuration is the bytes of a balun_nr_config, and the
// configurations of a slot are such bytes joined. Bounds are a tuple in the order of their struct.
#ifndef BALUN_PYTHON_NR_H
#define BALUN_PYTHON_NR_H

#include "balun/nr.h"
#include "core.h"

typedef struct balun_py_nr_configs {
  int count;
  const balun_nr_config *items; // borrowed
} balun_py_nr_configs;

// Converters for "O&".
int balun_py_nr_to_configs(PyObject *bytes, void *configs);
int balun_py_nr_to_bounds(PyObject *tuple, void *bounds);

PyObject *balun_py_nr_from_bounds(const balun_nr_bounds *bounds);

extern PyMethodDef balun_py_nr_chain_functions[], balun_py_nr_slot_functions[];

bool balun_py_nr_add(PyObject *module);

#endif
