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

// Each returns an nvrtcResult, which is 0 for success.
#define NVRTC_FUNCTIONS(X)                                                                   \
  X(nvrtcVersion, int *major, int *minor)                                                    \
  X(nvrtcCreateProgram, void **program, const char *source, const char *name, int n_headers, \
    const char *const *headers, const char *const *header_names)                             \
  X(nvrtcDestroyProgram, void **program)                                                     \
  X(nvrtcCompileProgram, void *program, int n_options, const char *const *options)           \
  X(nvrtcGetProgramLogSize, void *program, size_t *size_bytes)                               \
  X(nvrtcGetProgramLog, void *program, char *log)                                            \
  X(nvrtcGetCUBINSize, void *program, size_t *size_bytes)                                    \
  X(nvrtcGetCUBIN, void *program, char *cubin)

static struct {
  bool ready;
#define DECLARE(name, ...) int (*(name))(__VA_ARGS__);
  NVRTC_FUNCTIONS(DECLARE)
#undef DECLARE
} nvrtc;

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
  if (!slash || nvrtc.nvrtcVersion(&major, &minor) != 0)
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

  const char *missing = NULL;
#define FIND(name, ...) balun_find_function(library, #name, &nvrtc.name, &missing);
  NVRTC_FUNCTIONS(FIND)
#undef FIND
  if (missing)
    return balun_fail(err, BALUN_UNAVAILABLE, "%s is not NVRTC 12 or 13: it lacks %s", path,
                      missing);

  open_builtins_beside(path);
  nvrtc.ready = true;
  return BALUN_OK;
}

static balun_status require_nvrtc(balun_error *err) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&lock);
  balun_status status = nvrtc.ready ? BALUN_OK : open_nvrtc(err);
  pthread_mutex_unlock(&lock);
  return status;
}

// ---- Compiling

// Copies out the log or the CUBIN. The data is NULL if there is none.
static balun_blob fetch(void *program, int (*get_size)(void *, size_t *),
                        int (*get)(void *, char *)) {
  size_t size_bytes = 0;
  if (get_size(program, &size_bytes) != 0 || size_bytes == 0)
    return (balun_blob){0};

  char *data = malloc(size_bytes);
  if (data && get(program, data) == 0)
    return (balun_blob){data, size_bytes};
  free(data);
  return (balun_blob){0};
}

static balun_status compile_program(void *program, const balun_target *target, const char *name,
                                    balun_blob *code, balun_error *err) {
  char architecture[64];
  snprintf(architecture, sizeof architecture, "--gpu-architecture=%s", target->name);
  const char *options[1 + BALUN_COUNT(balun_cuda_flags)] = {architecture};
  memcpy(options + 1, balun_cuda_flags, sizeof balun_cuda_flags);

  if (nvrtc.nvrtcCompileProgram(program, BALUN_COUNT(options), options) == 0)
    *code = fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN);
  if (code->data)
    return BALUN_OK;

  balun_blob log = fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog);
  balun_fail(err, BALUN_FAILED, "NVRTC could not build kernel %s for %s:\n%s", name, target->name,
             log.data ? log.data : "it gave no reason");
  free(log.data);
  return BALUN_FAILED;
}

balun_status balun_cuda_compile(const balun_target *target, const balun_launch *launch,
                                balun_blob *code, balun_error *err) {
  BALUN_TRY(require_nvrtc(err));

  void *program;
  if (nvrtc.nvrtcCreateProgram(&program, launch->source, launch->name, 0, NULL, NULL) != 0)
    return balun_fail(err, BALUN_NO_MEMORY, "out of memory in NVRTC");

  *code = (balun_blob){0};
  balun_status status = compile_program(program, target, launch->name, code, err);
  nvrtc.nvrtcDestroyProgram(&program);
  return status;
}

// NVRTC's version is left out: asking for it would cost a cache hit the time to open the library.
void balun_cuda_print_compiler(balun_text *text) {
  balun_print(text, "nvrtc");
  for (int i = 0; i < BALUN_COUNT(balun_cuda_flags); i++)
    balun_print(text, " %s", balun_cuda_flags[i]);
}
