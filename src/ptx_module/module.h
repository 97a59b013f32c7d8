// A module on a device, and its kernels.
#ifndef BALUN_PTX_MODULE_MODULE_H
#define BALUN_PTX_MODULE_MODULE_H

#include "balun/ptx.h"
#include "device/device.h"
#include "ptx/translate.h"

// A kernel as it was compiled for one shape of block.
typedef struct balun_ptx_variant {
  struct balun_ptx_variant *next;
  uint32_t block[3];
  balun_executable *executable;
  size_t shared_bytes, call_local_bytes;
  bool has_dynamic_shared, looks_up_addresses;
  int n_pointers, n_scalars;
  int offsets[]; // of the pointers and then the scalars, in the words of a launch
} balun_ptx_variant;

struct balun_ptx_kernel {
  balun_ptx_module *module;
  const balun_ptx_function *function;
  balun_ptx_kernel_info info;
  bool is_measured;
  balun_ptx_variant *_Atomic variants;
};

struct balun_ptx_module {
  balun_device *device;
  balun_arena arena;
  balun_ptx_program program;
  balun_ptx_kernel *kernels;
  balun_table kernels_by_name, variables_by_name;
  char *memory;     // the report, the variables and the output
  balun_mutex lock; // held to translate and to flush
};

// Gives `handler` the text of one record of printf's. False if memory ran out.
bool balun_ptx_format_record(const char *bytes, size_t size_bytes,
                             balun_ptx_output_handler *handler, void *user);

#endif
