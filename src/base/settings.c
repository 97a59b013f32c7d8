#include "base/settings.h"

#include <stdlib.h>

// These variables choose code to run, so a set-user-id program must not heed them.
static const char *variable(const char *name, const char *otherwise) {
  const char *value = secure_getenv(name);
  return value && *value ? value : otherwise;
}

balun_settings balun_read_settings(void) {
  return (balun_settings){
      .device = variable("BALUN_DEVICE", NULL),
      .threads = variable("BALUN_THREADS", NULL),
      .cc = variable("BALUN_CC", NULL),
      .nvrtc = variable("BALUN_NVRTC", NULL),
      .cuda_home = variable("CUDA_HOME", "/usr/local/cuda"),
      .nvtx_tool = variable("NVTX_INJECTION64_PATH", NULL),
      .hiprtc = variable("BALUN_HIPRTC", NULL),
      .rocm_path = variable("ROCM_PATH", "/opt/rocm"),
      .clang = variable("BALUN_CLANG", "clang"),
      .llvm_spirv = variable("BALUN_LLVM_SPIRV", "llvm-spirv"),
      .opencl = variable("BALUN_OPENCL", NULL),
      .layers = variable("BALUN_LAYERS", NULL),
      .plugins = variable("BALUN_PLUGINS", NULL),
      .kernel_dir = variable("BALUN_KERNEL_DIR", NULL),
      .cache_dir = secure_getenv("BALUN_CACHE_DIR"),
      .cache_home = variable("XDG_CACHE_HOME", NULL),
      .state_home = variable("XDG_STATE_HOME", NULL),
      .home = variable("HOME", NULL),
      .temp_dir = variable("TMPDIR", "/tmp"),
  };
}
