// Finding HIP's libraries, and saying what their error numbers mean.
#include "device/hip/runtime.h"

#include <limits.h>
#include <stdio.h>

#include "base/library.h"
#include "base/once.h"
#include "base/settings.h"

enum { OLDEST_RELEASE = 5, NEWEST_RELEASE = 7 };

balun_hip_runtime balun_hip;

void *balun_hip_open_library(const char *name) {
  char path[PATH_MAX];
  for (int in_rocm = 0; in_rocm < 2; in_rocm++) {
    for (int release = NEWEST_RELEASE; release >= OLDEST_RELEASE; release--) {
      snprintf(path, sizeof path, "%s%s%s.so.%d", in_rocm ? balun_read_settings().rocm_path : "",
               in_rocm ? "/lib/" : "", name, release);
      void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
      if (library)
        return library;
    }
  }
  return NULL;
}

static balun_status open_runtime(balun_error *err) {
  void *library = balun_hip_open_library("libamdhip64");
  if (!library)
    return balun_fail(err, BALUN_UNAVAILABLE, "no HIP runtime (%s). Install ROCm 5, 6 or 7",
                      dlerror());

  const char *missing = NULL;
#define FIND(name, ...) balun_find_function(library, #name, &balun_hip.name, &missing);
  BALUN_HIP_FUNCTIONS(FIND)
  FIND(hipGetErrorString, )
  balun_find_function(library, "hipGetDevicePropertiesR0600", &balun_hip.hipGetDeviceProperties,
                      NULL);
  if (!balun_hip.hipGetDeviceProperties)
    FIND(hipGetDeviceProperties, )
#undef FIND
  if (missing)
    return balun_fail(err, BALUN_UNAVAILABLE, "the HIP runtime is too old: it lacks %s", missing);

  balun_error cause;
  int result = balun_hip.hipInit(0);
  if (!result)
    return BALUN_OK;
  balun_hip_fail(result, "hipInit", &cause);
  return balun_fail(err, BALUN_UNAVAILABLE, "no usable AMD GPU: %s", cause.message);
}

balun_status balun_hip_start(balun_error *err) {
  static balun_once once = {.start = open_runtime};
  return balun_call_once(&once, err);
}

balun_status balun_hip_fail(int result, const char *call, balun_error *err) {
  // Bad memory, an illegal address, a timeout, an assertion, and any other fault of a kernel's
  bool is_lost = result == 214 || result == 700 || result == 702 || result == 710 || result == 719;
  balun_status status = is_lost                             ? BALUN_LOST
                        : result == HIP_ERROR_OUT_OF_MEMORY ? BALUN_NO_MEMORY
                                                            : BALUN_FAILED;

  balun_hip.hipGetLastError(); // or another library would take our fault for its own
  return balun_fail(err, status, "%s%s (HIP error %d in %s)", is_lost ? "the device is lost: " : "",
                    balun_hip.hipGetErrorString(result), result, call);
}

// If this fails, so does the call that follows, which reports it.
int balun_hip_enter(const int *ordinal) {
  int previous = -1;
  balun_hip.hipGetDevice(&previous);
  if (previous == *ordinal)
    return -1;
  balun_hip.hipSetDevice(*ordinal);
  return previous;
}

void balun_hip_leave(const int *previous) {
  if (*previous >= 0)
    balun_hip.hipSetDevice(*previous);
}
