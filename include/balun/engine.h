// Compiling a graph into an engine, and running it.
//
// An engine is immutable and may be shared between threads. A context holds what one run needs
// (scratch memory, bindings, a queue); make one for each thread or each run in flight.
#ifndef BALUN_ENGINE_H
#define BALUN_ENGINE_H

#include "balun/graph.h"
#include "balun/queue.h"

typedef struct balun_engine balun_engine;
typedef struct balun_context balun_context;

// The graph is only read, and may be destroyed afterwards. A NULL device means the default one.
BALUN_API balun_status balun_compile(const balun_graph *graph, balun_device *device,
                                     balun_engine **out, balun_error *err);
// Contexts keep their engine alive. NULL is fine.
BALUN_API void balun_engine_destroy(balun_engine *engine);
// For a second owner, who also destroys it. Returns `engine`.
BALUN_API balun_engine *balun_engine_retain(balun_engine *engine);

// A front end may keep its own slow results beside the cached engines, under any key. They may
// vanish at any time, and do with each build of Balun. Release what you are given with free().
BALUN_API void balun_cache_put(const char *key, const void *data, size_t size_bytes);
BALUN_API bool balun_cache_get(const char *key, void **out, size_t *size_bytes);

// Writes atomically. `note` is any text to keep with the engine, or NULL to keep the present one.
BALUN_API balun_status balun_engine_save(const balun_engine *engine, const char *path,
                                         const char *note, balun_error *err);
// Recompiles from the saved graph if the saved code does not suit `device`. The file holds machine
// code: load only what you would trust as a library.
BALUN_API balun_status balun_engine_load(const char *path, balun_device *device, balun_engine **out,
                                         balun_error *err);
// The same with bytes in place of a file. Release the bytes that you are given with free().
BALUN_API balun_status balun_engine_to_bytes(const balun_engine *engine, const char *note,
                                             void **out, size_t *size_bytes, balun_error *err);
BALUN_API balun_status balun_engine_from_bytes(const void *data, size_t size_bytes,
                                               balun_device *device, balun_engine **out,
                                               balun_error *err);
// Whether data that starts with these bytes is meant to be a saved engine.
BALUN_API bool balun_is_saved_engine(const void *start, size_t size_bytes);

typedef struct balun_port {
  const char *name;
  balun_dtype dtype;
  balun_shape shape;         // the bounds, where lengths are chosen at run time
  int sizes[BALUN_MAX_RANK]; // of an input: the run-time size that each axis has, or -1
} balun_port;

// At its bounds.
static inline size_t balun_port_bytes(const balun_port *port) {
  return balun_array_bytes(port->dtype, &port->shape);
}

typedef struct balun_size_info {
  const char *name;
  int64_t bound;
  int64_t least; // 0, unless a module with symbolic shapes needs more
} balun_size_info;

typedef struct balun_kernel_info {
  const char *name;
  const char *explanation; // which operations it holds and why, as lines of text
  const char *source;
  int64_t groups;
  int lanes;
  size_t local_bytes;
  double estimated_us; // for one of its runs
  int runs;            // in each run of the engine: more than 1 in a loop of kernels
} balun_kernel_info;

// All zero unless the engine was tuned.
typedef struct balun_tuning {
  bool tuned;
  double default_us, tuned_us; // on the device; equal if no plan beat the default one
  const char *strategy;        // the winner, as in "lanes +1, radix -1" or "default"
  int n_plans;                 // that were timed, the default among them
  int n_rejected;              // that did not compile, did not run or gave other outputs
  double budget_seconds;
} balun_tuning;

typedef struct balun_engine_info {
  balun_device *device;
  int n_inputs, n_outputs, n_sizes, n_kernels;
  const balun_port *inputs, *outputs;
  const balun_size_info *sizes;
  const balun_kernel_info *kernels;
  size_t scratch_bytes, constant_bytes;
  const char *note; // never NULL
  bool compiled;    // in this process, rather than taken from the cache or a file
  balun_tuning tuning;
} balun_engine_info;

// Valid as long as the engine.
BALUN_API const balun_engine_info *balun_engine_describe(const balun_engine *engine);

BALUN_API balun_status balun_context_create(balun_engine *engine, balun_context **out,
                                            balun_error *err);
// The same, but its runs and copies go to a queue of yours, which must outlive it.
BALUN_API balun_status balun_context_create_on(balun_engine *engine, balun_queue *queue,
                                               balun_context **out, balun_error *err);
BALUN_API void balun_context_destroy(balun_context *context); // waits first; NULL is fine
BALUN_API balun_queue *balun_context_queue(const balun_context *context);

// Sizes start at their bounds.
BALUN_API balun_status balun_context_set_size(balun_context *context, int size, int64_t value,
                                              balun_error *err);
// The shape of an output at the present sizes. Its rank is -1 if there is no such output.
BALUN_API balun_shape balun_context_output_shape(const balun_context *context, int output);

// Bindings last until replaced, and affect later runs only. The memory is the device's: host memory
// for a CPU; elsewhere, device memory aligned to 16 bytes. An output may overlap no other binding.
// A run checks `size_bytes` against what the present sizes need.
BALUN_API balun_status balun_context_bind_input(balun_context *context, int input,
                                                const void *memory, size_t size_bytes,
                                                balun_error *err);
BALUN_API balun_status balun_context_bind_output(balun_context *context, int output, void *memory,
                                                 size_t size_bytes, balun_error *err);

// Starts a run, after the context's earlier ones. It allocates nothing and compiles nothing.
BALUN_API balun_status balun_context_run(balun_context *context, balun_error *err);
BALUN_API balun_status balun_context_wait(balun_context *context, balun_error *err);

// An array in the host's memory, for the port of that name. Without a name it goes by its position.
typedef struct balun_host_input {
  const char *name;
  const void *data;
  size_t size_bytes;
} balun_host_input;

typedef struct balun_host_output {
  const char *name;
  void *data;
  size_t size_bytes;
} balun_host_output;

// Runs on host memory, whatever the device, and waits. It takes an array for every port, and
// replaces all bindings. A CPU works in place; elsewhere the first call allocates room for copies.
BALUN_API balun_status balun_context_run_from_host(balun_context *context, int n_inputs,
                                                   const balun_host_input *inputs, int n_outputs,
                                                   const balun_host_output *outputs,
                                                   balun_error *err);

// From any thread: makes loops that end by their data end now. The present run or wait, and every
// later one, fails with BALUN_CANCELLED, and outputs are unspecified.
BALUN_API balun_status balun_context_cancel(balun_context *context, balun_error *err);
// Whether it has such loops. Without them, a run always ends by itself.
BALUN_API bool balun_engine_has_while_loops(const balun_engine *engine);

// Whether balun_context_wait would return at once. It never blocks.
BALUN_API bool balun_context_done(balun_context *context);

// Copies in the context's order: after its earlier runs and copies, and before later ones.
// `host` must stay valid and untouched until balun_context_wait.
BALUN_API balun_status balun_context_write(balun_context *context, void *memory, const void *host,
                                           size_t size_bytes, balun_error *err);
BALUN_API balun_status balun_context_read(balun_context *context, const void *memory, void *host,
                                          size_t size_bytes, balun_error *err);
BALUN_API balun_status balun_context_copy(balun_context *context, void *to, const void *from,
                                          size_t size_bytes, balun_error *err);

// The native stream that runs go to, as balun_queue_native gives it.
BALUN_API void *balun_context_stream(const balun_context *context);

// Ordering against a native stream of the same device, without blocking the host. On CUDA, NULL and
// 1 are the legacy default stream and 2 the thread's own. On a CPU both do nothing.
// The context's later work waits for all that is now queued on `stream`.
BALUN_API balun_status balun_context_wait_for_stream(balun_context *context, void *stream,
                                                     balun_error *err);
// Later work on `stream` waits for all that the context has started so far.
BALUN_API balun_status balun_context_signal_stream(balun_context *context, void *stream,
                                                   balun_error *err);

typedef struct balun_timing {
  double device_us; // median time on the device, from one run's start to the next one's
  double call_us;   // median wall time of balun_context_run and balun_context_wait
  double call_min_us, call_p99_us;
  int runs;
} balun_timing;

// Times repeated runs on the present bindings for about `seconds`. However slow they are, it takes
// one to warm up and one to time.
BALUN_API balun_status balun_context_benchmark(balun_context *context, double seconds,
                                               balun_timing *out, balun_error *err);
// Times one run of each kernel by itself, for about `seconds` in all. `kernel_us` has room for
// n_kernels medians. Outputs are as after one run when it returns.
BALUN_API balun_status balun_context_benchmark_kernels(balun_context *context, double seconds,
                                                       double *kernel_us, balun_error *err);

// ---- Tuning

#define BALUN_TUNE_SECONDS 60

// An input in host memory, of its port's type. Its shape also gives the run-time sizes.
typedef struct balun_example {
  const void *data; // NULL to have it made up
  balun_shape shape;
} balun_example;

typedef struct balun_tune_progress {
  double seconds; // spent so far
  int n_plans;
  double speedup;      // of the best plan over the default, not yet confirmed
  const char *summary; // all this as one short line, valid during the call
} balun_tune_progress;

// Zero, like a NULL pointer to it, gives the defaults.
typedef struct balun_tune_options {
  double seconds;                // after which no new plan is started; 0 for BALUN_TUNE_SECONDS
  const balun_example *examples; // one for each input, or NULL to have all made up
  // Called on the caller's thread, between steps. False ends the call with BALUN_CANCELLED.
  bool (*progress)(const balun_tune_progress *progress, void *user);
  void *user;
} balun_tune_options;

// Like balun_compile, but times several plans and gives the fastest. That one stays in the cache,
// where balun_compile finds it, as does balun_tune unless it is given more time than before.
BALUN_API balun_status balun_tune(const balun_graph *graph, balun_device *device,
                                  const balun_tune_options *options, balun_engine **out,
                                  balun_error *err);
// The same for an engine's graph and device. The result is a new engine with the same note.
BALUN_API balun_status balun_engine_tune(const balun_engine *engine,
                                         const balun_tune_options *options, balun_engine **out,
                                         balun_error *err);

#endif
