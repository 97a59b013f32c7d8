// Writing an engine as a CMake project in C, which builds and runs without Balun.
#ifndef BALUN_EXPORT_H
#define BALUN_EXPORT_H

#include "balun/engine.h"

// The folder must be new or empty, and appears whole or not at all. Its name gives those in the
// code: "rx" has the header rx_engine.h, with rx_engine_create and so on.
BALUN_API balun_status balun_engine_export(const balun_engine *engine, const char *folder,
                                           balun_error *err);

#endif
