// The parts of the CPU back end. Each function is an entry of balun_backend.
#ifndef BALUN_DEVICE_CPU_CPU_H
#define BALUN_DEVICE_CPU_CPU_H

#include "device/backend.h"

// processor.c
balun_status balun_cpu_describe(int ordinal, balun_device *device, balun_error *err);
balun_status balun_cpu_adopt_target(balun_device *device, balun_error *err);

// compiler.c
void balun_cpu_print_compiler(balun_text *text);
balun_status balun_cpu_compile(const balun_target *target, const balun_launch *launch,
                               balun_blob *code, balun_error *err);

// loader.c
balun_status balun_cpu_load(balun_device *device, const balun_launch *launch, const void *code,
                            size_t code_bytes, balun_loaded_kernel *out, balun_error *err);
void balun_cpu_unload(balun_device *device, const balun_loaded_kernel *kernel);

#endif
