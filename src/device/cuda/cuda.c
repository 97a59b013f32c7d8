// The CUDA back end: devices, memory and modules. It works in each device's primary context, the
// one that the CUDA runtime uses, so memory and streams pass to and from other libraries.
#include "device/cuda/cuda.h"

#include <stdio.h>

// ---- Devices

static balun_status count(int *n_devices, balun_error *err) {
  BALUN_TRY(balun_cuda_start(err));
  BALUN_CUDA_TRY(cuDeviceGetCount, n_devices);
  return *n_devices ? BALUN_OK : balun_fail(err, BALUN_UNAVAILABLE, "there is no NVIDIA GPU");
}

static balun_status describe(int ordinal, balun_device_info *info, balun_error *err) {
  int gpu, major, minor, shared_bytes, version;
  BALUN_CUDA_TRY(cuDeviceGet, &gpu, ordinal);
  BALUN_CUDA_TRY(cuDeviceGetName, info->model, sizeof info->model, gpu);
  BALUN_CUDA_TRY(cuDeviceTotalMem, &info->memory_bytes, gpu);
  BALUN_CUDA_TRY(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu);
  BALUN_CUDA_TRY(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu);
  BALUN_CUDA_TRY(cuDeviceGetAttribute, &info->cores, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu);
  BALUN_CUDA_TRY(cuDeviceGetAttribute, &shared_bytes,
                 CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, gpu);
  BALUN_CUDA_TRY(cuDriverGetVersion, &version);

  snprintf(info->target, sizeof info->target, "sm_%d%d", major, minor);
  snprintf(info->driver, sizeof info->driver, "CUDA %d.%d", version / 1000, version % 1000 / 10);
  info->local_bytes = (size_t)shared_bytes;
  info->is_gpu = info->has_float64 = info->has_float16 = true;
  return BALUN_OK;
}

static balun_status open_device(const balun_device_info *info, void **context,
                                balun_native_device *native, balun_error *err) {
  int gpu;
  BALUN_CUDA_TRY(cuDeviceGet, &gpu, info->ordinal);
  BALUN_CUDA_TRY(cuDevicePrimaryCtxRetain, context, gpu);
  native->context = *context;
  return balun_cuda_create_staging(*context, info->ordinal, err);
}

static balun_status wait_for_device(void *context, balun_error *err) {
  BALUN_CUDA_ENTER(context);
  BALUN_CUDA_TRY(cuCtxSynchronize);
  return BALUN_OK;
}

// ---- Memory

static balun_status allocate(void *context, size_t size_bytes, void **out, balun_error *err) {
  BALUN_CUDA_ENTER(context);
  BALUN_CUDA_TRY(cuMemAlloc, out, size_bytes);
  return BALUN_OK;
}

static void release(void *context, void *memory) {
  BALUN_CUDA_ENTER(context);
  balun_cuda.cuMemFree(memory);
}

static balun_status allocate_host(void *context, size_t size_bytes, void **out, balun_error *err) {
  BALUN_CUDA_ENTER(context);
  BALUN_CUDA_TRY(cuMemHostAlloc, out, size_bytes,
                 CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  return BALUN_OK;
}

static void release_host(void *context, void *host) {
  BALUN_CUDA_ENTER(context);
  balun_cuda.cuMemFreeHost(host);
}

static balun_status pin(void *context, void *host, size_t size_bytes, balun_error *err) {
  BALUN_CUDA_ENTER(context);
  BALUN_CUDA_TRY(cuMemHostRegister, host, size_bytes, CU_MEMHOSTALLOC_PORTABLE);
  return BALUN_OK;
}

static void unpin(void *context, void *host) {
  BALUN_CUDA_ENTER(context);
  balun_cuda.cuMemHostUnregister(host);
}

// The driver's "synchronous" calls may return before the device has the data, and our streams would
// not wait for it. So without a queue, this and `copy` use the thread's stream, and wait.
static balun_status fill(void *context, void *stream, void *memory, uint8_t value,
                         size_t size_bytes, balun_error *err) {
  BALUN_CUDA_ENTER(context);
  BALUN_CUDA_TRY(cuMemsetD8Async, memory, value, size_bytes,
                 stream ? stream : CU_STREAM_PER_THREAD);
  if (!stream)
    BALUN_CUDA_TRY(cuStreamSynchronize, CU_STREAM_PER_THREAD);
  return BALUN_OK;
}

static balun_status copy(void *context, void *stream, void *to, const void *from, size_t size_bytes,
                         balun_error *err) {
  BALUN_CUDA_ENTER(context);
  BALUN_TRY(
      balun_cuda_copy(context, stream ? stream : CU_STREAM_PER_THREAD, to, from, size_bytes, err));
  if (!stream)
    BALUN_CUDA_TRY(cuStreamSynchronize, CU_STREAM_PER_THREAD);
  return BALUN_OK;
}

// ---- Kernels

static balun_status find_function(const balun_source *source, balun_executable *kernel,
                                  balun_error *err) {
  BALUN_CUDA_TRY(cuModuleGetFunction, &kernel->function, kernel->module, source->name);
  BALUN_CUDA_TRY(cuFuncSetAttribute, kernel->function,
                 CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)source->local_bytes);
  return BALUN_OK;
}

static balun_status load(void *context, const balun_source *source, const void *code,
                         size_t code_bytes, balun_executable *out, balun_error *err) {
  (void)code_bytes;
  BALUN_CUDA_ENTER(context);
  BALUN_CUDA_TRY(cuModuleLoadData, &out->module, code);

  balun_error cause;
  if (find_function(source, out, &cause) == BALUN_OK)
    return BALUN_OK;
  balun_cuda.cuModuleUnload(out->module);
  return balun_fail(err, cause.status, "cannot load kernel %s: %s", source->name, cause.message);
}

static void unload(void *context, const balun_executable *executable) {
  BALUN_CUDA_ENTER(context);
  balun_cuda.cuModuleUnload(executable->module);
}

const balun_backend balun_cuda_backend = {
    .version = BALUN_BACKEND_VERSION,
    .name = "cuda",
    .kind = BALUN_DEVICE_CUDA,
    .example_targets = "sm_80, sm_86, sm_89, sm_90, sm_120",
    .source_extension = "cu",
    .binding_alignment = 16,

    .count = count,
    .describe = describe,
    .open = open_device,

    .allocate = allocate,
    .release = release,
    .allocate_host = allocate_host,
    .release_host = release_host,
    .copy = copy,
    .fill = fill,
    .pin = pin,
    .unpin = unpin,

    .name_compiler = balun_cuda_name_compiler,
    .compile = balun_cuda_compile,
    .load = load,
    .unload = unload,
    .launch = balun_cuda_launch_on_queue,

    .create_queue = balun_cuda_create_queue,
    .destroy_queue = balun_cuda_destroy_queue,
    .wait_for_device = wait_for_device,
    .wait_for_queue = balun_cuda_wait_for_queue,
    .queue_done = balun_cuda_queue_done,
    .create_event = balun_cuda_create_event,
    .destroy_event = balun_cuda_destroy_event,
    .record_event = balun_cuda_record_event,
    .await_event = balun_cuda_await_event,
    .wait_for_event = balun_cuda_wait_for_event,
    .event_done = balun_cuda_event_done,
    .elapsed = balun_cuda_elapsed,

    .record = balun_cuda_record,
    .forget = balun_cuda_forget,
    .update = balun_cuda_update,
    .replay = balun_cuda_replay,
};
