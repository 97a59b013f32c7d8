// The functions behind balun.Pipeline and balun.Runner.
#ifndef BALUN_PYTHON_PIPELINE_H
#define BALUN_PYTHON_PIPELINE_H

#include "core.h"

extern PyMethodDef balun_py_pipeline_functions[];

#endif
