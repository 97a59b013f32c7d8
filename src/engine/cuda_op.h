// Custom ops that are written in CUDA, on a device that does not run CUDA.
#ifndef BALUN_ENGINE_CUDA_OP_H
#define BALUN_ENGINE_CUDA_OP_H

#include "schedule/schedule.h"

// Turns each launch that has a `cuda_op` into the same launch in the target's language, or throws.
void balun_translate_cuda_ops(balun_arena *arena, const balun_target *target,
                              balun_program *program);

#endif
