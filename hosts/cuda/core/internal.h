// What the files of the core share, and the libraries above it do not see.
#ifndef BALUN_CU_INTERNAL_H
#define BALUN_CU_INTERNAL_H

#include <sys/queue.h>

#include "balun/graph.h"
#include "core/core.h"

#pragma GCC visibility push(hidden)

// ---- call.c

extern balun_device *balun_cu_device;
extern balun_queue *balun_cu_queue;
extern bool balun_cu_is_tracing;

// Adds to what a trace shows of the present call.
void balun_cu_note(const char *format, ...) __attribute__((format(printf, 1, 2)));
// CUDA's result for one of Balun's. The message has no place in it, and goes to standard error.
cudaError_t balun_cu_result(balun_status status, const balun_error *err);
void balun_cu_call_unlocked(cudaHostNodeParams host);

// ---- object.c

// The start of everything that a handle points to. An object goes when its owner does.
typedef struct balun_cu_object {
  balun_cu_kind kind;
  void (*release)(void *self); // frees what it holds; may be NULL
  void **holder;
  struct balun_cu_object *owner;
  LIST_HEAD(, balun_cu_object) owned;
  LIST_ENTRY(balun_cu_object) siblings;
} balun_cu_object;

// Zeroed. `owner` may be NULL.
cudaError_t balun_cu_object_create(balun_cu_kind kind, size_t size_bytes, void *owner,
                                   void (*release)(void *self), void *out);
// The same, owned by the current context.
cudaError_t balun_cu_object_create_here(balun_cu_kind kind, size_t size_bytes,
                                        void (*release)(void *self), void *out);
// Ends a function that creates: gives the object out, or after a failure destroys it.
cudaError_t balun_cu_object_finish(void *object, cudaError_t result, void *out);
void balun_cu_object_destroy(void *object); // NULL is fine

// ---- context.c

// A kernel's fault, which fails all later work until a reset.
extern cudaError_t balun_cu_fault;

// ---- memory.c

cudaError_t balun_cu_add_variable(balun_cu_module *module, void *memory, size_t size_bytes);

// ---- module.c

struct balun_cu_function {
  balun_cu_object object;
  balun_cu_module *module;
  balun_ptx_kernel *kernel;
  const balun_ptx_kernel_info *info;
  int architecture; // that its PTX was made for; CUB picks its plans by that
  int max_dynamic_bytes;
};

// Notes that one of its kernels was started.
void balun_cu_module_touch(balun_cu_module *module);
// For an idle queue: prints what kernels have printed, and sets balun_cu_fault.
void balun_cu_flush_modules(void);

// ---- Work. Each kind is checked when it is given to us, and again whenever it runs.

cudaError_t balun_cu_run(const balun_cu_work *work);
// Makes work independent of the caller's memory, and releases that copy.
cudaError_t balun_cu_keep_work(balun_cu_work *work);
void balun_cu_release_work(const balun_cu_work *work);

cudaError_t balun_cu_check_copy(const balun_cu_copy *copy);
cudaError_t balun_cu_run_copy(const balun_cu_copy *copy);
cudaError_t balun_cu_check_fill(const cudaMemsetParams *fill);
cudaError_t balun_cu_run_fill(const cudaMemsetParams *fill);
cudaError_t balun_cu_check_kernel(const cudaKernelNodeParams *launch);
cudaError_t balun_cu_run_kernel(const cudaKernelNodeParams *launch);
cudaError_t balun_cu_keep_arguments(cudaKernelNodeParams *launch); // in `extra`, for free()
cudaError_t balun_cu_check_transform(const balun_cu_transform *transform);
cudaError_t balun_cu_run_transform(const balun_cu_transform *transform);
cudaError_t balun_cu_run_graph(const balun_cu_graph *exec);
cudaError_t balun_cu_run_record(balun_cu_event *event);

// ---- fft_graph.c

typedef struct balun_cu_fft_array {
  balun_dtype dtype;
  balun_shape shape;
  balun_cu_fft_layout layout;
  size_t span_bytes; // from its first element to the end of its last
  bool has_gaps;
} balun_cu_fft_array;

balun_cu_fft_array balun_cu_fft_lay_out(const balun_cu_fft_config *config, bool is_output,
                                        bool in_place);
bool balun_cu_fft_is_nested(const balun_cu_fft_array *array);
// Its inputs are the input's span and, if the output has gaps, the output's present contents.
void balun_cu_fft_build(balun_graph *g, const balun_cu_fft_config *config, bool is_inverse,
                        bool in_place);

#pragma GCC visibility pop

#endif
