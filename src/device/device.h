// The inside of the device layer. It does all that is the same on every device, and leaves the rest
// to a back end's table of functions (balun/backend.h).
#ifndef BALUN_DEVICE_DEVICE_H
#define BALUN_DEVICE_DEVICE_H

#include <pthread.h>
#include <stdatomic.h>

#include "balun/backend.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/fork.h"
#include "kernel/target.h"

// Rises whenever saved code would no longer run right: with the calling conventions of
// balun_source, with the promises below, or with the layout of a saved program.
enum { BALUN_KERNEL_ABI = 5 };

enum {
  BALUN_MEMORY_ALIGNMENT = 256,
  // Kernels may read this far past both ends of constants, scratch and a CPU's local memory.
  BALUN_SLACK_BYTES = 1024,
  BALUN_MAX_BACKENDS = 32,
  BALUN_MAX_CALL_ARGUMENTS = 4096, // of each kind
};

struct balun_device {
  const balun_backend *backend;
  balun_device_info info;
  balun_target target;
  void *handle; // the back end's own
  balun_native_device native;
  balun_device *next;
  bool is_inherited; // its driver stayed with the parent of a fork

  balun_mutex lock; // of the list of queues
  balun_queue *queues;
};

struct balun_queue {
  balun_device *device;
  void *handle;
  bool is_wrapped;
  balun_queue *next;

  // For a back end that cannot tell whether a queue is idle: how many calls have added work, how
  // many of them are before the marker, and how many are known to be done.
  _Atomic uint64_t n_added, n_marked, n_done;
  balun_event *marker;
};

// Follows every call that gives a queue work, and passes on its status.
static inline balun_status balun_added_work(balun_queue *queue, balun_status status) {
  uint64_t count = atomic_load_explicit(&queue->n_added, memory_order_relaxed);
  atomic_store_explicit(&queue->n_added, count + 1, memory_order_release);
  return status;
}

struct balun_event {
  balun_device *device;
  void *handle;
  bool is_timed, is_recorded;
  int64_t passed_ns; // on a device that queues nothing
};

static inline bool balun_is_synchronous(const balun_device *device) {
  return !device->backend->wait_for_queue;
}

// ---- registry.c

// Copies out the back ends, in order of preference, and returns how many there are.
int balun_backends(const balun_backend *backends[BALUN_MAX_BACKENDS]);
// Why the plugin of that name or file is not among them, or NULL.
const char *balun_plugin_trouble(const char *name);

// ---- device.c

// Fills in all that is known of a device before it is opened.
balun_status balun_device_look_at(const balun_backend *backend, int ordinal, balun_device *device,
                                  balun_error *err);
// Fails, saying why, if the device can only compile.
balun_status balun_device_require_hardware(const balun_device *device, balun_error *err);

// ---- inherited.c

// Notes that the back end's driver is in use. Fails if it was first used before a fork.
balun_status balun_claim_driver(const balun_backend *backend, balun_error *err);
// For each open device, in the child of a fork.
void balun_device_inherit(balun_device *device);
balun_status balun_refuse_if_inherited(const balun_device *device, balun_error *err);

// ---- passed.c: which devices have passed balun_device_test on this machine

bool balun_any_has_passed(const balun_backend *backend);
bool balun_has_passed(const balun_backend *backend, const balun_device_info *info);
balun_status balun_note_verdict(const balun_device *device, bool passed, balun_error *err);

// ---- executable.c

// The two halves of balun_executable_create, between which an engine saves the code.
balun_status balun_source_compile(balun_device *device, const balun_source *source,
                                  balun_blob *code, balun_error *err);
balun_status balun_executable_load(balun_device *device, const balun_source *source,
                                   const void *code, size_t code_bytes, balun_executable **out,
                                   balun_error *err);
balun_status balun_check_call(const balun_queue *queue, const balun_kernel_call *call,
                              balun_error *err);

// ---- command_buffer.c

// The calls as they now stand.
const balun_kernel_call *balun_recorded_calls(const balun_command_buffer *buffer, int *n_calls);

extern const balun_backend balun_cpu_backend, balun_cuda_backend, balun_opencl_backend,
    balun_hip_backend, balun_level_zero_backend;

#endif
