// The part of the CUDA driver API that we use, declared here so that building needs no toolkit.
// Handles and device addresses are all pointer-sized, and enumerations are ints.
#ifndef BALUN_DEVICE_CUDA_DRIVER_H
#define BALUN_DEVICE_CUDA_DRIVER_H

#include "device/device.h"

enum {
  CUDA_ERROR_OUT_OF_MEMORY = 2,
  CUDA_ERROR_NOT_READY = 600,
  CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
  CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
  CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
  CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
  CU_MEMORYTYPE_DEVICE = 2,
  CU_STREAM_NON_BLOCKING = 1,
  CU_EVENT_DISABLE_TIMING = 2,
  CU_MEMHOSTALLOC_PORTABLE = 1, // also of cuMemHostRegister
  CU_MEMHOSTALLOC_DEVICEMAP = 2,
  CU_STREAM_CAPTURE_MODE_RELAXED = 2,
  CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6,
  CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC = 1,
  CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC = 1,
};

#define CU_STREAM_PER_THREAD ((void *)2)

// CUDA_KERNEL_NODE_PARAMS_v2
typedef struct balun_cuda_kernel_node {
  void *function;
  unsigned grid[3], block[3], shared_bytes;
  void **parameters, **extra;
  void *kernel, *context;
} balun_cuda_kernel_node;

// CUgraphEdgeData
typedef struct balun_cuda_edge {
  unsigned char from_port, to_port, type, reserved[5];
} balun_cuda_edge;

// CUlaunchAttribute
typedef struct balun_cuda_launch_attribute {
  int id;
  _Alignas(8) int value[16];
} balun_cuda_launch_attribute;

// CUlaunchConfig
typedef struct balun_cuda_launch_config {
  unsigned grid[3], block[3], shared_bytes;
  void *stream;
  balun_cuda_launch_attribute *attributes;
  unsigned n_attributes;
} balun_cuda_launch_config;

// Name, the suffix of the version that we call, and parameters. Each returns a CUresult.
#define BALUN_CUDA_FUNCTIONS(X)                                                                    \
  X(cuInit, "", unsigned flags)                                                                    \
  X(cuDriverGetVersion, "", int *version)                                                          \
  X(cuGetErrorString, "", int result, const char **text)                                           \
  X(cuDeviceGetCount, "", int *count)                                                              \
  X(cuDeviceGet, "", int *device, int ordinal)                                                     \
  X(cuDeviceGetName, "", char *name, int capacity, int device)                                     \
  X(cuDeviceGetAttribute, "", int *value, int attribute, int device)                               \
  X(cuDeviceTotalMem, "_v2", size_t *size_bytes, int device)                                       \
  X(cuDevicePrimaryCtxRetain, "", void **context, int device)                                      \
  X(cuCtxGetCurrent, "", void **context)                                                           \
  X(cuCtxPushCurrent, "_v2", void *context)                                                        \
  X(cuCtxPopCurrent, "_v2", void **context)                                                        \
  X(cuCtxSynchronize, "", void)                                                                    \
  X(cuMemAlloc, "_v2", void **memory, size_t size_bytes)                                           \
  X(cuMemFree, "_v2", void *memory)                                                                \
  X(cuMemGetAllocationGranularity, "", size_t *size_bytes, const void *kind, int option)           \
  X(cuMemAddressReserve, "", void **range, size_t size_bytes, size_t alignment, void *hint,        \
    unsigned long long flags)                                                                      \
  X(cuMemAddressFree, "", void *range, size_t size_bytes)                                          \
  X(cuMemCreate, "", void **handle, size_t size_bytes, const void *kind, unsigned long long flags) \
  X(cuMemRelease, "", void *handle)                                                                \
  X(cuMemMap, "", void *range, size_t size_bytes, size_t offset, void *handle,                     \
    unsigned long long flags)                                                                      \
  X(cuMemUnmap, "", void *range, size_t size_bytes)                                                \
  X(cuMemSetAccess, "", void *range, size_t size_bytes, const void *permissions, size_t count)     \
  X(cuMemHostAlloc, "", void **memory, size_t size_bytes, unsigned flags)                          \
  X(cuMemHostRegister, "_v2", void *memory, size_t size_bytes, unsigned flags)                     \
  X(cuMemHostUnregister, "", void *memory)                                                         \
  X(cuMemFreeHost, "", void *memory)                                                               \
  X(cuMemsetD8Async, "", void *memory, unsigned char value, size_t size_bytes, void *stream)       \
  X(cuMemcpyAsync, "", void *to, const void *from, size_t size_bytes, void *stream)                \
  X(cuPointerGetAttributes, "", unsigned count, int *attributes, void **values,                    \
    const void *memory)                                                                            \
  X(cuModuleLoadData, "", void **module, const void *image)                                        \
  X(cuModuleUnload, "", void *module)                                                              \
  X(cuModuleGetFunction, "", void **function, void *module, const char *name)                      \
  X(cuFuncSetAttribute, "", void *function, int attribute, int value)                              \
  X(cuStreamCreate, "", void **stream, unsigned flags)                                             \
  X(cuStreamDestroy, "_v2", void *stream)                                                          \
  X(cuStreamSynchronize, "", void *stream)                                                         \
  X(cuStreamQuery, "", void *stream)                                                               \
  X(cuStreamWaitEvent, "", void *stream, void *event, unsigned flags)                              \
  X(cuStreamBeginCapture, "_v2", void *stream, int mode)                                           \
  X(cuStreamEndCapture, "", void *stream, void **graph)                                            \
  X(cuLaunchHostFunc, "", void *stream, void (*function)(void *user), void *user)                  \
  X(cuLaunchKernelEx, "", const balun_cuda_launch_config *config, void *function,                  \
    void **parameters, void **extra)                                                               \
  X(cuEventCreate, "", void **event, unsigned flags)                                               \
  X(cuEventSynchronize, "", void *event)                                                           \
  X(cuEventQuery, "", void *event)                                                                 \
  X(cuEventDestroy, "_v2", void *event)                                                            \
  X(cuEventRecord, "", void *event, void *stream)                                                  \
  X(cuEventElapsedTime, "", float *ms, void *start, void *end)                                     \
  X(cuGraphCreate, "", void **graph, unsigned flags)                                               \
  X(cuGraphDestroy, "", void *graph)                                                               \
  X(cuGraphAddKernelNode, "_v2", void **node, void *graph, void *const *after, size_t n_after,     \
    const balun_cuda_kernel_node *kernel)                                                          \
  X(cuGraphInstantiateWithFlags, "", void **executable, void *graph, unsigned long long flags)     \
  X(cuGraphExecKernelNodeSetParams, "_v2", void *executable, void *node,                           \
    const balun_cuda_kernel_node *kernel)                                                          \
  X(cuGraphExecDestroy, "", void *executable)                                                      \
  X(cuGraphUpload, "", void *executable, void *stream)                                             \
  X(cuGraphLaunch, "", void *executable, void *stream)

typedef struct balun_cuda_driver {
#define BALUN_DECLARE(name, suffix, ...) int (*(name))(__VA_ARGS__);
  BALUN_CUDA_FUNCTIONS(BALUN_DECLARE)
#undef BALUN_DECLARE

  // NULL before CUDA 12.3.
  int (*cuGraphAddDependencies)(void *graph, void *const *from, void *const *to,
                                const balun_cuda_edge *edges, size_t n_edges);
} balun_cuda_driver;

// Filled in once balun_cuda_start has succeeded.
extern balun_cuda_driver balun_cuda;

// Opens and initializes the driver the first time, and gives the same answer ever after.
balun_status balun_cuda_start(balun_error *err);

balun_status balun_cuda_fail(int result, const char *call, balun_error *err);

// Calls the driver, and returns from the enclosing function, through its `err`, on a fault.
#define BALUN_CUDA_TRY(function, ...)                  \
  do {                                                 \
    int result_ = balun_cuda.function(__VA_ARGS__);    \
    if (result_)                                       \
      return balun_cuda_fail(result_, #function, err); \
  } while (0)

bool balun_cuda_enter(void *context);
void balun_cuda_leave(const bool *entered);

// Makes a context current until the enclosing block ends.
#define BALUN_CUDA_ENTER(context) \
  bool entered_ __attribute__((cleanup(balun_cuda_leave), unused)) = balun_cuda_enter(context)

#endif
