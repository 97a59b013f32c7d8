// A balun_profile in a capsule, for balun.Profile.
#ifndef BALUN_PYTHON_PROFILE_H
#define BALUN_PYTHON_PROFILE_H

#include "core.h"

// Takes `profile`, even if it fails. Gives a tuple of the table, the JSON and the capsule.
PyObject *balun_py_wrap_profile(balun_profile *profile);
PyObject *balun_py_save_trace(PyObject *module, PyObject *args);

#endif
