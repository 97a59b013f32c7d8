// From a kernel's source to a CUBIN, by NVRTC. It is opened on first use, and needs no driver.
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/library.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "device/cuda/cuda.h"
#include "device/flags.h"
#include "device/rtc.h"

static balun_rtc nvrtc = {.title = "NVRTC"}, nvrtc_for_ptx = {.title = "NVRTC"};
static bool is_ready;

// ---- Finding NVRTC

// A driver cannot load code from a later major version than its own.
static int newest_useful_major(void) {
  int version = 0;
  if (balun_cuda.cuDriverGetVersion)
    balun_cuda.cuDriverGetVersion(&version);
  return version && version < 13000 ? 12 : 13;
}

static void *search_for_nvrtc(const char *cuda_home, char path[PATH_MAX]) {
  for (int major = newest_useful_major(); major >= 12; major--) {
    snprintf(path, PATH_MAX, "libnvrtc.so.%d", major);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (library)
      return library;

    snprintf(path, PATH_MAX, "%s/lib64/libnvrtc.so.%d", cuda_home, major);
    library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (library)
      return library;
  }
  return NULL;
}

// NVRTC opens this companion by its bare name, which works off the loader's path only if it is
// loaded already.
static void open_builtins_beside(const char *path) {
  const char *slash = strrchr(path, '/');
  int major, minor;
  if (!slash || nvrtc.version(&major, &minor) != 0)
    return;

  char builtins[PATH_MAX + 64];
  snprintf(builtins, sizeof builtins, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - path), path,
           major, minor);
  dlopen(builtins, RTLD_NOW | RTLD_LOCAL);
}

static balun_status open_nvrtc(balun_error *err) {
  balun_settings settings = balun_read_settings();
  char found[PATH_MAX];
  const char *path = settings.nvrtc ? settings.nvrtc : found;
  void *library = settings.nvrtc ? dlopen(path, RTLD_NOW | RTLD_LOCAL)
                                 : search_for_nvrtc(settings.cuda_home, found);
  if (!library)
    return balun_fail(
        err, BALUN_UNAVAILABLE,
        "cannot open NVRTC (%s). Compiling for CUDA needs it: install the CUDA "
        "toolkit or pip's nvidia-cuda-nvrtc, or put the library's path in BALUN_NVRTC",
        dlerror());

  if (!balun_rtc_find(library, "nvrtc", "CUBIN", &nvrtc) ||
      !balun_rtc_find(library, "nvrtc", "PTX", &nvrtc_for_ptx))
    return balun_fail(err, BALUN_UNAVAILABLE, "%s is not NVRTC 12 or 13", path);

  open_builtins_beside(path);
  is_ready = true;
  return BALUN_OK;
}

static balun_status require_nvrtc(balun_error *err) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  balun_hold_forks();
  pthread_mutex_lock(&lock);
  balun_status status = is_ready ? BALUN_OK : open_nvrtc(err);
  pthread_mutex_unlock(&lock);
  balun_allow_forks();
  return status;
}

// ---- Compiling

balun_status balun_cuda_compile(void *context, const char *target, const balun_source *source,
                                void **code, size_t *code_bytes, balun_error *err) {
  (void)context;
  BALUN_TRY(require_nvrtc(err));

  char architecture[64];
  snprintf(architecture, sizeof architecture, "--gpu-architecture=%s", target);
  const char *options[2 + BALUN_COUNT(balun_cuda_flags)] = {architecture};
  memcpy(options + 1, balun_cuda_flags, sizeof balun_cuda_flags);
  return balun_rtc_compile(&nvrtc, options, target, source, code, code_bytes, err);
}

balun_status balun_cuda_compile_to_ptx(const balun_source *source, balun_blob *ptx,
                                       balun_error *err) {
  BALUN_TRY(require_nvrtc(err));
  const char *options[2 + BALUN_COUNT(balun_cuda_flags)] = {"--gpu-architecture=compute_80"};
  memcpy(options + 1, balun_cuda_flags, sizeof balun_cuda_flags);
  return balun_rtc_compile(&nvrtc_for_ptx, options, "PTX", source, (void **)&ptx->data,
                           &ptx->size_bytes, err);
}

// NVRTC's version is left out: asking for it would cost a cache hit the time to open the library.
void balun_cuda_name_compiler(void *context, char *text, size_t capacity) {
  (void)context;
  snprintf(text, capacity, "nvrtc");
}
