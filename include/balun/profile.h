// Where an engine's time goes: each kernel's time, its lines of the program, and its floor.
#ifndef BALUN_PROFILE_H
#define BALUN_PROFILE_H

#include "balun/engine.h"

typedef struct balun_kernel_profile {
  const char *name;
  int runs;  // in each run of the engine
  double us; // the median of one of them, by itself

  // For one of its runs. All are 0 if unknown: for a custom op, or at sizes below their bounds.
  double bytes;      // of device memory, each counted once
  double operations; // simple ones, such as an addition or a term of a dot product
  double floor_us;   // what the larger of the two takes at the device's nominal rates
  bool is_memory_bound;

  int n_places;
  const char *const *places; // as in "receiver.py:42", sorted by file and line
} balun_kernel_profile;

typedef struct balun_profile {
  balun_device *device;
  balun_timing timing; // of whole runs
  int n_kernels;
  const balun_kernel_profile *kernels;

  // The same as text.
  const char *table, *json;
  const char *trace; // the Trace Event format, which Perfetto opens
} balun_profile;

// Times runs on the present bindings for about `seconds`. Outputs are as after one run when it
// returns. The profile may outlive the context and the engine.
BALUN_API balun_status balun_context_profile(balun_context *context, double seconds,
                                             balun_profile **out, balun_error *err);
BALUN_API void balun_profile_destroy(balun_profile *profile); // NULL is fine

// Writes atomically.
BALUN_API balun_status balun_profile_save_trace(const balun_profile *profile, const char *path,
                                                balun_error *err);

#endif
