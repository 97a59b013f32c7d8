#include "device/cuda/driver.h"

#include "base/library.h"
#include "base/once.h"

balun_cuda_driver balun_cuda;

static balun_status open_driver(balun_error *err) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return balun_fail(err, BALUN_UNAVAILABLE,
                      "no NVIDIA driver (%s). Install version 525 or later, or use the device "
                      "'cpu'; 'cuda:sm_90' compiles without a driver",
                      dlerror());

  if (dlsym(library, "balun_cu_enter"))
    return balun_fail(err, BALUN_UNAVAILABLE, "libcuda.so.1 is the stand-in of `balun cuda`");

  const char *missing = NULL;
#define FIND(name, suffix, ...) \
  balun_find_function(library, #name suffix, &balun_cuda.name, &missing);
  BALUN_CUDA_FUNCTIONS(FIND)
#undef FIND
  balun_find_function(library, "cuGraphAddDependencies_v2", &balun_cuda.cuGraphAddDependencies,
                      NULL);
  if (missing)
    return balun_fail(err, BALUN_UNAVAILABLE,
                      "the NVIDIA driver is too old (it lacks %s): install version 525 or later",
                      missing);

  int result = balun_cuda.cuInit(0);
  if (!result)
    return BALUN_OK;
  balun_cuda_fail(result, "cuInit", err);
  return balun_fail(err, BALUN_UNAVAILABLE, "no usable NVIDIA GPU: %s", err->message);
}

balun_status balun_cuda_start(balun_error *err) {
  static balun_once once = {.start = open_driver};
  return balun_call_once(&once, err);
}

// The faults after which the driver's reference says that the process must be started again.
static bool is_fatal(int result) {
  static const int fatal[] = {214, 226, 700, 702, 709, 710, 714, 715, 716, 717, 718, 719};
  for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++)
    if (result == fatal[i])
      return true;
  return false;
}

balun_status balun_cuda_fail(int result, const char *call, balun_error *err) {
  const char *text = NULL;
  balun_cuda.cuGetErrorString(result, &text);
  balun_status status = result == CUDA_ERROR_OUT_OF_MEMORY ? BALUN_NO_MEMORY
                        : is_fatal(result)                 ? BALUN_LOST
                                                           : BALUN_FAILED;
  return balun_fail(err, status, "%s%s (CUDA error %d in %s)",
                    status == BALUN_LOST ? "the device is lost: " : "",
                    text ? text : "unknown fault", result, call);
}

// If this fails, so does the call that follows, which reports it.
bool balun_cuda_enter(void *context) {
  void *current = NULL;
  balun_cuda.cuCtxGetCurrent(&current);
  return current != context && balun_cuda.cuCtxPushCurrent(context) == 0;
}

void balun_cuda_leave(const bool *entered) {
  void *ours;
  if (*entered)
    balun_cuda.cuCtxPopCurrent(&ours);
}
