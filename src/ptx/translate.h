// From one kernel of a PTX program to source for a target, in the conventions of balun_source.
#ifndef BALUN_PTX_TRANSLATE_H
#define BALUN_PTX_TRANSLATE_H

#include "base/text.h"
#include "kernel/target.h"
#include "ptx/read/program.h"

// What a launch puts after the kernel's parameters, at the next multiple of 8 bytes.
typedef struct balun_ptx_extras {
  uint64_t module; // the address of its memory
  uint32_t grid[3];
  uint32_t shared_bytes; // dynamic
  // n / grid[i] is n * reciprocal[i] >> shift[i], for n below 2^31.
  uint32_t reciprocal[2], shift[2];
} balun_ptx_extras;

balun_ptx_extras balun_ptx_extras_of(const uint32_t grid[3], size_t shared_bytes);

// The start of a module's memory. Strings are given by their offsets in it.
typedef struct balun_ptx_report {
  uint32_t output_bytes; // that were printed, or would have been if there had been room
  uint32_t trap_line;
  uint32_t assertion_line, assertion, assertion_file;
} balun_ptx_report;

// Where the host has addresses of its own, as on OpenCL: `first`, plus a buffer's number above an
// offset into it.
typedef struct balun_ptx_host_addresses {
  uint64_t first;
  int offset_bits, most_buffers;
} balun_ptx_host_addresses;

typedef struct balun_ptx_request {
  const balun_ptx_program *program;
  const balun_ptx_function *kernel;
  const balun_target *target;
  const char *name; // of the function in the source
  uint32_t block[3];
  bool has_dynamic_shared; // the launch asks for some, which lies after the static, declared or not
  const balun_ptx_host_addresses *host_addresses; // or NULL, if kernels use the same

  // If set, the kernel has this one launch and no module. Its parameters are all pointers, and are
  // the call's; its variables are constants in the source; and it neither prints nor reports.
  const balun_ptx_extras *fixed;
} balun_ptx_request;

typedef struct balun_ptx_translation {
  const char *source;
  size_t shared_bytes; // static
  size_t local_bytes;  // of one thread
  // What a call asks for, before the dynamic shared memory if it `has_dynamic_shared`.
  size_t call_local_bytes;
  bool has_dynamic_shared;

  // Where each of the call's pointers and scalars is, among the parameters and the extras. The
  // kernel adds a pointer to the scalars in the same place, so either it or they must be zero.
  BALUN_LIST(int) pointers, scalars;

  // If set, the kernel works in the host's addresses. It takes them from the scalars alone, and has
  // one more pointer, to the true address of each buffer by its number.
  bool looks_up_addresses;
  bool follows_stored_pointers; // and so may reach buffers that are not among its arguments
} balun_ptx_translation;

// These throw. The first finds only how much shared and local memory the kernel needs.
balun_ptx_translation balun_ptx_measure(balun_arena *arena, const balun_ptx_request *request);
balun_ptx_translation balun_ptx_translate(balun_arena *arena, const balun_ptx_request *request);

#endif
