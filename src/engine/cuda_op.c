// From a custom op's CUDA to PTX by NVRTC, and from there to source for its one launch.
#include "engine/cuda_op.h"

#include <stdlib.h>
#include <string.h>

#include "device/cuda/cuda.h"
#include "ptx/translate.h"

// A guess, which only decides whether a CPU shares the launch between its threads.
static const double thread_us = 0.002;

static balun_ptx_text compile_to_ptx(balun_arena *arena, const balun_launch *launch) {
  const char *op_name = launch->cuda_op;
  balun_blob ptx;
  balun_error err;
  if (balun_cuda_compile_to_ptx(&(balun_source){launch->name, .text = launch->source}, &ptx, &err))
    balun_throw(arena, err.status, "custom op '%s' has only CUDA source: %s", op_name, err.message);

  const char *text = balun_duplicate(arena, ptx.data, ptx.size_bytes);
  free(ptx.data);
  return (balun_ptx_text){balun_format(arena, "the PTX of %s", op_name), text, ptx.size_bytes};
}

static void translate(balun_arena *arena, const balun_target *target, balun_launch *launch) {
  balun_ptx_program program = {0};
  balun_ptx_text text = compile_to_ptx(arena, launch);
  balun_ptx_read(arena, &program, &text);

  balun_ptx_extras extras = balun_ptx_extras_of((uint32_t[]){(uint32_t)launch->groups, 1, 1},
                                                (size_t)launch->local_bytes);
  balun_ptx_request request = {&program, .target = target, .name = launch->name,
                               .block = {(uint32_t)launch->lanes, 1, 1}, .fixed = &extras};
  BALUN_EACH (kernel, program.kernels)
    if (strcmp((*kernel)->name, launch->name) == 0)
      request.kernel = *kernel;
  if (!request.kernel)
    balun_throw(arena, BALUN_INVALID, "custom op '%s' must be extern \"C\" __global__",
                launch->cuda_op);

  balun_ptx_translation t = balun_ptx_translate(arena, &request);
  launch->source = t.source;
  launch->local_bytes =
      (int64_t)t.call_local_bytes + (t.has_dynamic_shared ? launch->local_bytes : 0);
  if (!target->lanes_are_threads) {
    launch->estimated_us += thread_us * (double)launch->groups * launch->lanes / target->cores;
    launch->lanes = 1;
  }
}

void balun_translate_cuda_ops(balun_arena *arena, const balun_target *target,
                              balun_program *program) {
  balun_launch *launches =
      balun_duplicate(arena, program->launches, (size_t)program->n_launches * sizeof *launches);
  program->launches = launches;

  for (balun_launch *launch = launches; launch < launches + program->n_launches; launch++) {
    if (!launch->cuda_op)
      continue;
    translate(arena, target, launch);

    // A CPU's limit is one of its caches, which a block of CUDA threads is free to overflow.
    if (target->lanes_are_threads)
      balun_check_op_memory(arena, target, launch->cuda_op, launch);
  }
}
