// From a kernel's source to a code object, by hiprtc, and on to a function. Compiling needs no GPU.
#include <stdio.h>

#include "base/library.h"
#include "base/settings.h"
#include "device/hip/hip.h"
#include "device/rtc.h"

static balun_rtc hiprtc = {.title = "hiprtc"};
static bool is_ready;

// Until ROCm 5.3 it was part of the runtime.
static balun_status open_hiprtc(balun_error *err) {
  const char *path = balun_read_settings().hiprtc;
  void *library = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : balun_hip_open_library("libhiprtc");
  if (!library && !path)
    library = balun_hip_open_library("libamdhip64");

  is_ready = library && balun_rtc_find(library, "hiprtc", "Code", &hiprtc);
  if (!is_ready)
    return balun_fail(err, BALUN_UNAVAILABLE,
                      "cannot open hiprtc (%s). Compiling for HIP needs it: install ROCm, or put "
                      "the library's path in BALUN_HIPRTC",
                      dlerror());
  return BALUN_OK;
}

balun_status balun_hip_compile(void *device, const char *target, const balun_source *source,
                               void **code, size_t *code_bytes, balun_error *err) {
  (void)device;
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  balun_hold_forks();
  pthread_mutex_lock(&lock);
  balun_status status = is_ready ? BALUN_OK : open_hiprtc(err);
  pthread_mutex_unlock(&lock);
  balun_allow_forks();
  BALUN_TRY(status);

  char architecture[64];
  snprintf(architecture, sizeof architecture, "--gpu-architecture=%s", target);
  const char *const options[] = {architecture, "-O3", "-std=c++17", "-ffp-contract=off", NULL};
  return balun_rtc_compile(&hiprtc, options, target, source, code, code_bytes, err);
}

void balun_hip_name_compiler(void *device, char *text, size_t capacity) {
  (void)device;
  const char *path = balun_read_settings().hiprtc;
  snprintf(text, capacity, "%s", path ? path : "hiprtc");
}

balun_status balun_hip_load(void *device, const balun_source *source, const void *code,
                            size_t code_bytes, balun_executable *out, balun_error *err) {
  (void)code_bytes;
  BALUN_HIP_ENTER(device);
  BALUN_HIP_TRY(hipModuleLoadData, &out->module, code);
  int result = balun_hip.hipModuleGetFunction(&out->function, out->module, source->name);
  if (!result)
    return BALUN_OK;

  balun_error cause;
  balun_hip_fail(result, "hipModuleGetFunction", &cause);
  balun_hip.hipModuleUnload(out->module);
  return balun_fail(err, cause.status, "cannot load kernel %s: %s", source->name, cause.message);
}

void balun_hip_unload(void *device, const balun_executable *executable) {
  BALUN_HIP_ENTER(device);
  balun_hip.hipModuleUnload(executable->module);
}
