// Every environment variable that the library reads. docs/c-api.md describes them for users.
#ifndef BALUN_BASE_SETTINGS_H
#define BALUN_BASE_SETTINGS_H

// The strings belong to the environment. A variable that is unset or empty gives NULL, unless a
// default is named here.
typedef struct balun_settings {
  const char *device;     // BALUN_DEVICE: the default device
  const char *threads;    // BALUN_THREADS: how many threads the CPU device uses
  const char *cc;         // BALUN_CC: the C compiler
  const char *nvrtc;      // BALUN_NVRTC: the path of the NVRTC library
  const char *cuda_home;  // CUDA_HOME: where else to look for NVRTC, or "/usr/local/cuda"
  const char *nvtx_tool;  // NVTX_INJECTION64_PATH: set by a profiler that wants ranges
  const char *hiprtc;     // BALUN_HIPRTC: the path of the hiprtc library
  const char *rocm_path;  // ROCM_PATH: where else to look for HIP, or "/opt/rocm"
  const char *clang;      // BALUN_CLANG: the compiler of OpenCL C for Level Zero, or "clang"
  const char *llvm_spirv; // BALUN_LLVM_SPIRV: its translator to SPIR-V, or "llvm-spirv"
  const char *opencl;     // BALUN_OPENCL: features of OpenCL devices to do without
  const char *layers;     // BALUN_LAYERS: validate, trace
  const char *plugins;    // BALUN_PLUGINS: paths of back ends, with colons between them
  const char *kernel_dir; // BALUN_KERNEL_DIR: where to write kernels and look for edited ones
  const char *cache_dir;  // BALUN_CACHE_DIR: stays empty if it is, which turns the cache off
  const char *cache_home; // XDG_CACHE_HOME
  const char *state_home; // XDG_STATE_HOME
  const char *home;       // HOME
  const char *temp_dir;   // TMPDIR, or "/tmp"
} balun_settings;

balun_settings balun_read_settings(void);

#endif
