// The handle inside a balun.Stream.
#ifndef BALUN_PYTHON_STREAM_H
#define BALUN_PYTHON_STREAM_H

#include "core.h"

extern PyType_Spec balun_py_stream_spec;

#endif
