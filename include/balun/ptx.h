// CUDA kernels on any device, from their PTX.
//
// A module is read and linked when it is created. A kernel is translated and compiled when it is
// first used, so an instruction that Balun lacks fails only the kernels that reach it. Compiled
// kernels are cached on disk, as engines are. Any thread may use a module and its kernels.
#ifndef BALUN_PTX_H
#define BALUN_PTX_H

#include "balun/queue.h"

typedef struct balun_ptx_module balun_ptx_module;
typedef struct balun_ptx_kernel balun_ptx_kernel; // lives as long as its module

enum {
  BALUN_PTX_MAX_THREADS = 1024,            // in a block
  BALUN_PTX_MAX_SHARED_BYTES = 227 * 1024, // of a block; a GPU may have less
  BALUN_PTX_MAX_PARAMETER_BYTES = 32764,
};

// ---- Modules

typedef struct balun_ptx_text {
  const char *name; // for messages; may be NULL
  const char *text; // ends after `size_bytes`, or at a zero byte before that
  size_t size_bytes;
} balun_ptx_text;

// Links the texts into one module, and gives its variables their memory and first values. It keeps
// no pointer to the texts. Bad syntax is BALUN_INVALID, with the name and the line.
BALUN_API balun_status balun_ptx_module_create(balun_device *device, int n_texts,
                                               const balun_ptx_text *texts, balun_ptx_module **out,
                                               balun_error *err);
// No queued work may still use it. NULL is fine.
BALUN_API void balun_ptx_module_destroy(balun_ptx_module *module);

// The device address and the size of a .global or .const variable, or BALUN_INVALID if there is
// none of that name. `size_bytes` may be NULL.
BALUN_API balun_status balun_ptx_module_variable(balun_ptx_module *module, const char *name,
                                                 void **memory, size_t *size_bytes,
                                                 balun_error *err);

// Gives `handler` what the module's kernels have printed since the last call, a printf at a time,
// and forgets it. Wait for their queues first. Returns BALUN_FAILED if one of them has run into
// `trap` or a failed `assert` since then, and the message says which.
typedef void balun_ptx_output_handler(const char *text, size_t size_bytes, void *user);
BALUN_API balun_status balun_ptx_module_flush(balun_ptx_module *module,
                                              balun_ptx_output_handler *handler, void *user,
                                              balun_error *err);

// ---- Kernels

// Kernels in the order of the texts. NULL past the last.
BALUN_API balun_ptx_kernel *balun_ptx_module_kernel_at(balun_ptx_module *module, int number);
// By its name in the PTX, which C++ has mangled. NULL if there is none.
BALUN_API balun_ptx_kernel *balun_ptx_module_kernel(balun_ptx_module *module, const char *name);

typedef struct balun_ptx_parameter {
  size_t offset_bytes, size_bytes;
} balun_ptx_parameter;

typedef struct balun_ptx_kernel_info {
  const char *name;
  int n_parameters;
  const balun_ptx_parameter *parameters;
  size_t parameter_bytes; // of all, with the padding between them
  size_t shared_bytes;    // static, with those of the functions that it calls
  size_t local_bytes;     // of one thread
  int max_threads;        // in a block, on this device
} balun_ptx_kernel_info;

// This compiles nothing.
BALUN_API const balun_ptx_kernel_info *balun_ptx_kernel_describe(balun_ptx_kernel *kernel);

typedef struct balun_ptx_launch {
  uint32_t grid[3], block[3]; // x, y and z, each at least 1
  size_t shared_bytes;        // dynamic

  // One of these, as for cuLaunchKernel: the address of each parameter's value, or all the values
  // at their offsets. They are copied before the call returns.
  void *const *arguments;
  const void *packed;
} balun_ptx_launch;

// Compiles the kernel for the launch's shape of block, unless that is done. BALUN_UNSUPPORTED names
// the kernel, the line and the instruction. A shape past CUDA's limits is BALUN_INVALID.
BALUN_API balun_status balun_ptx_kernel_prepare(balun_ptx_kernel *kernel,
                                                const balun_ptx_launch *launch, balun_error *err);

// Prepares the kernel, and queues it on a queue of the module's device.
BALUN_API balun_status balun_ptx_kernel_launch(balun_ptx_kernel *kernel, balun_queue *queue,
                                               const balun_ptx_launch *launch, balun_error *err);

#endif
