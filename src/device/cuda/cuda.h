// The parts of the CUDA back end. Most functions are entries of balun_backend, in which a
// device's handle is its context.
#ifndef BALUN_DEVICE_CUDA_CUDA_H
#define BALUN_DEVICE_CUDA_CUDA_H

#include "device/cuda/driver.h"

// compiler.c
balun_status balun_cuda_compile_to_ptx(const balun_source *source, balun_blob *ptx,
                                       balun_error *err);
void balun_cuda_name_compiler(void *context, char *text, size_t capacity);
balun_status balun_cuda_compile(void *context, const char *target, const balun_source *source,
                                void **code, size_t *code_bytes, balun_error *err);

// queue.c
balun_status balun_cuda_create_queue(void *context, void **out, balun_error *err);
void balun_cuda_destroy_queue(void *context, void *stream);
balun_status balun_cuda_wait_for_queue(void *context, void *stream, balun_error *err);
bool balun_cuda_queue_done(void *context, void *stream);

balun_status balun_cuda_create_event(void *context, bool timed, void **out, balun_error *err);
void balun_cuda_destroy_event(void *context, void *event);
balun_status balun_cuda_record_event(void *context, void *stream, void *event, balun_error *err);
balun_status balun_cuda_await_event(void *context, void *stream, void *event, balun_error *err);
balun_status balun_cuda_wait_for_event(void *context, void *event, balun_error *err);
bool balun_cuda_event_done(void *context, void *event);
balun_status balun_cuda_elapsed(void *context, void *start, void *end, double *us,
                                balun_error *err);

balun_status balun_cuda_launch_on_queue(void *context, void *stream, const balun_kernel_call *call,
                                        balun_error *err);
balun_status balun_cuda_record(void *context, void *stream, int n_calls,
                               const balun_kernel_call *calls, void **out, balun_error *err);
void balun_cuda_forget(void *context, void *recorded);
balun_status balun_cuda_update(void *context, void *recorded, int number, balun_error *err);
balun_status balun_cuda_replay(void *context, void *stream, void *recorded, balun_error *err);

// staging.c
balun_status balun_cuda_create_staging(void *context, int ordinal, balun_error *err);
// Queues a copy on a stream of the current context.
balun_status balun_cuda_copy(void *context, void *stream, void *to, const void *from,
                             size_t size_bytes, balun_error *err);

// ring.c
balun_status balun_cuda_create_ring(balun_device *device, size_t least_bytes, balun_ring *out,
                                    balun_error *err);
void balun_cuda_destroy_ring(balun_device *device, const balun_ring *ring);

// ---- Launching one by one, for pipelines. All of these need the device's context to be current.

// A stream, and whether the last thing on it is a kernel of ours, which the next may overlap.
typedef struct balun_cuda_track {
  void *stream;
  bool after_kernel;
} balun_cuda_track;

static inline bool balun_cuda_overlaps(const balun_device *device) {
  return device->target.overlaps_launches && balun_cuda.cuGraphAddDependencies;
}

// queue.c
balun_status balun_cuda_launch_call(const balun_kernel_call *call, balun_cuda_track *track,
                                    balun_error *err);

// signals.c
typedef struct balun_cuda_signals {
  void *module, *gate, *raise, *move;
  bool overlaps;
} balun_cuda_signals;

enum { BALUN_CUDA_COPY_UNIT = 16 };

// A copy of whole, aligned units. It is left out if its source is NULL or its veto is not 0.
typedef struct balun_cuda_move {
  void *to;
  const void *from;
  const void *const *address; // if given, it holds the source when the copy runs
  const void *veto;           // a word, or NULL
  size_t size_bytes;
} balun_cuda_move;

balun_status balun_cuda_load_signals(const balun_device *device, balun_cuda_signals *out,
                                     balun_error *err);
// `overlap` says that the kernel waits for the one before it by itself.
balun_status balun_cuda_launch(const balun_cuda_kernel_node *kernel, bool overlap,
                               balun_cuda_track *track, balun_error *err);
// Holds the stream until the word `trigger` is not 0, or sets the word `veto` to 1 when time is up.
balun_status balun_cuda_launch_gate(const balun_cuda_signals *signals, const void *trigger,
                                    void *veto, int64_t timeout_ns, balun_cuda_track *track,
                                    balun_error *err);
// Sets a word to 1.
balun_status balun_cuda_launch_raise(const balun_cuda_signals *signals, void *flag,
                                     balun_cuda_track *track, balun_error *err);
balun_status balun_cuda_launch_move(const balun_cuda_signals *signals, balun_cuda_move move,
                                    balun_cuda_track *track, balun_error *err);

#endif
