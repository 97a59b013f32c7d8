// Kernels: translating one for a shape of block, finding its code in the cache, and launching it.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/settings.h"
#include "device/opencl/opencl.h"
#include "engine/cache.h"
#include "ptx_module/module.h"

enum { MAX_GRID_SIDE = 65535, MAX_BLOCK_DEPTH = 64 };

static balun_ptx_request request_for(const balun_ptx_kernel *kernel, const uint32_t block[3]) {
  const balun_ptx_module *m = kernel->module;
  return (balun_ptx_request){&m->program, kernel->function, &m->device->target, "balun_ptx_kernel",
                             .block = {block[0], block[1], block[2]}};
}

// ---- Describing

// A kernel that cannot be translated says so when it is launched.
static bool measure(balun_arena *arena, balun_ptx_kernel *kernel) {
  BALUN_CATCH(arena, false);
  balun_ptx_request request = request_for(kernel, (uint32_t[]){1, 1, 1});
  balun_ptx_translation sizes = balun_ptx_measure(arena, &request);
  kernel->info.shared_bytes = sizes.shared_bytes;
  kernel->info.local_bytes = sizes.local_bytes;
  return true;
}

const balun_ptx_kernel_info *balun_ptx_kernel_describe(balun_ptx_kernel *kernel) {
  balun_lock(&kernel->module->lock);
  if (!kernel->is_measured) {
    balun_arena arena = {0};
    measure(&arena, kernel);
    balun_arena_release(&arena);
    kernel->is_measured = true;
  }
  balun_unlock(&kernel->module->lock);
  return &kernel->info;
}

// ---- Compiling

static bool load_cached(balun_device *device, const balun_cache_entry *entry,
                        const balun_source *source, balun_executable **out) {
  balun_blob saved;
  if (!balun_cache_read_sealed(entry, &saved))
    return false;

  bool is_loaded =
      balun_executable_load(device, source, saved.data, saved.size_bytes, out, NULL) == BALUN_OK;
  free(saved.data);
  return is_loaded;
}

static balun_status compile(balun_device *device, const balun_cache_entry *entry,
                            const balun_source *source, balun_executable **out, balun_error *err) {
  balun_blob code = {0};
  BALUN_TRY(balun_source_compile(device, source, &code, err));
  balun_cache_write_sealed(entry, (balun_bytes){code.data, code.size_bytes});

  balun_status status = BALUN_OK;
  if (!device->info.compile_only)
    status = balun_executable_load(device, source, code.data, code.size_bytes, out, err);
  free(code.data);
  return status;
}

static balun_status build(balun_device *device, const balun_source *source, balun_executable **out,
                          balun_error *err) {
  balun_cache_entry entry =
      balun_cache_open(device, (balun_bytes){source->text, strlen(source->text)});
  bool is_cached = !device->info.compile_only && load_cached(device, &entry, source, out);
  balun_status status = is_cached ? BALUN_OK : compile(device, &entry, source, out, err);
  balun_cache_close(&entry);
  return status;
}

// Writes the source to $BALUN_KERNEL_DIR, if that is set.
static balun_status show_source(balun_arena *arena, const balun_device *device,
                                const balun_ptx_request *request, const char *text,
                                balun_error *err) {
  const char *path = balun_read_settings().kernel_dir;
  if (!path)
    return BALUN_OK;
  const uint32_t *block = request->block;
  const char *name = balun_format(arena, "%.180s-%ux%ux%u.%s", request->kernel->name, block[0],
                                  block[1], block[2], device->backend->source_extension);
  int folder;
  BALUN_TRY(balun_folder_open(path, &folder, err));
  balun_status status =
      balun_file_write(folder, name, text, strlen(text), BALUN_FILE_DISPOSABLE, err);
  close(folder);
  return status;
}

static size_t most_shared_bytes(const balun_device *device) {
  size_t limit = BALUN_PTX_MAX_SHARED_BYTES, own = device->info.local_bytes;
  return device->target.lanes_are_threads && own < limit ? own : limit;
}

static const balun_ptx_host_addresses opencl_addresses = {
    BALUN_CL_FIRST_ADDRESS, BALUN_CL_OFFSET_BITS, BALUN_CL_MOST_BUFFERS};

// Other drivers may give a kernel only the buffers that are its arguments.
static bool keeps_buffers_in_reach(const balun_device *device) {
  return !device->info.is_gpu || strstr(device->info.driver, "NVIDIA") || device->info.compile_only;
}

static balun_status add_variant(balun_arena *arena, balun_ptx_kernel *kernel,
                                const balun_ptx_launch *launch, balun_error *err) {
  BALUN_CATCH(arena, balun_pass_on(arena, err));
  balun_device *device = kernel->module->device;
  const uint32_t *block = launch->block;
  balun_ptx_request request = request_for(kernel, block);
  request.has_dynamic_shared = launch->shared_bytes > 0;
  request.host_addresses = device->info.kind == BALUN_DEVICE_OPENCL ? &opencl_addresses : NULL;
  balun_ptx_translation t = balun_ptx_translate(arena, &request);
  if (t.follows_stored_pointers && !keeps_buffers_in_reach(device))
    return balun_fail(err, BALUN_UNSUPPORTED,
                      "kernel %.400s follows pointers that it reads from memory, which %s does not "
                      "allow through OpenCL",
                      kernel->function->name, device->info.model);

  balun_source source = {request.name, t.source, t.call_local_bytes, true};
  source.local_bytes += t.has_dynamic_shared ? most_shared_bytes(device) - t.shared_bytes : 0;
  BALUN_TRY(show_source(arena, device, &request, t.source, err));

  int n_offsets = t.pointers.count + t.scalars.count;
  balun_ptx_variant *v = malloc(sizeof *v + (size_t)n_offsets * sizeof *v->offsets);
  if (!v)
    return balun_no_memory(err);
  *v = (balun_ptx_variant){kernel->variants,
                           {block[0], block[1], block[2]},
                           NULL,
                           t.shared_bytes,
                           t.call_local_bytes,
                           t.has_dynamic_shared,
                           t.looks_up_addresses,
                           t.pointers.count,
                           t.scalars.count};
  for (int i = 0; i < n_offsets; i++)
    v->offsets[i] = i < v->n_pointers ? t.pointers.items[i] : t.scalars.items[i - v->n_pointers];

  balun_error cause;
  if (build(device, &source, &v->executable, &cause) != BALUN_OK) {
    free(v);
    return balun_fail(err, cause.status, "kernel %.200s: %s", kernel->function->name,
                      cause.message);
  }
  kernel->variants = v;
  return BALUN_OK;
}

static const balun_ptx_variant *find_variant(balun_ptx_kernel *kernel,
                                             const balun_ptx_launch *launch) {
  const balun_ptx_variant *v = kernel->variants;
  while (v && (memcmp(v->block, launch->block, sizeof v->block) != 0 ||
               (launch->shared_bytes && !v->has_dynamic_shared)))
    v = v->next;
  return v;
}

static balun_status check_shape(const balun_ptx_kernel *kernel, const balun_ptx_launch *launch,
                                balun_error *err) {
  const uint32_t *grid = launch->grid, *block = launch->block;
  double threads = (double)block[0] * block[1] * block[2],
         groups = (double)grid[0] * grid[1] * grid[2];
  if (threads < 1 || threads > kernel->info.max_threads || block[2] > MAX_BLOCK_DEPTH)
    return balun_fail(
        err, BALUN_INVALID,
        "kernel %.400s: a block of %u x %u x %u: expected 1 to %d threads, at most %d deep",
        kernel->info.name, block[0], block[1], block[2], kernel->info.max_threads, MAX_BLOCK_DEPTH);
  if (groups < 1 || groups > INT32_MAX || grid[1] > MAX_GRID_SIDE || grid[2] > MAX_GRID_SIDE)
    return balun_fail(
        err, BALUN_INVALID,
        "kernel %.400s: a grid of %u x %u x %u: expected 1 to %d blocks, at most %d in y and z",
        kernel->info.name, grid[0], grid[1], grid[2], INT32_MAX, MAX_GRID_SIDE);
  return BALUN_OK;
}

balun_status balun_ptx_kernel_prepare(balun_ptx_kernel *kernel, const balun_ptx_launch *launch,
                                      balun_error *err) {
  BALUN_TRY(check_shape(kernel, launch, err));
  if (!find_variant(kernel, launch)) {
    balun_arena arena = {0};
    balun_lock(&kernel->module->lock);
    balun_status status =
        find_variant(kernel, launch) ? BALUN_OK : add_variant(&arena, kernel, launch, err);
    balun_unlock(&kernel->module->lock);
    balun_arena_release(&arena);
    BALUN_TRY(status);
  }

  size_t room =
      most_shared_bytes(kernel->module->device) - find_variant(kernel, launch)->shared_bytes;
  if (launch->shared_bytes > room)
    return balun_fail(err, BALUN_INVALID,
                      "kernel %.400s: %zu bytes of dynamic shared memory: at most %zu fit",
                      kernel->info.name, launch->shared_bytes, room);
  return BALUN_OK;
}

// ---- Launching

static void lay_out(const balun_ptx_kernel *kernel, const balun_ptx_launch *launch, char *words,
                    size_t extras_start) {
  const balun_ptx_kernel_info *info = &kernel->info;
  memset(words, 0, extras_start);
  for (int i = 0; i < info->n_parameters; i++) {
    balun_ptx_parameter p = info->parameters[i];
    memcpy(words + p.offset_bytes,
           launch->arguments ? launch->arguments[i] : (const char *)launch->packed + p.offset_bytes,
           p.size_bytes);
  }

  balun_ptx_extras extras = balun_ptx_extras_of(launch->grid, launch->shared_bytes);
  extras.module = (uintptr_t)kernel->module->memory;
  memcpy(words + extras_start, &extras, sizeof extras);
}

// Eight bytes of the words, if they are an address in one of the device's buffers.
static void *pointer_at(balun_device *device, const char *at) {
  void *pointer;
  size_t offset_bytes;
  memcpy(&pointer, at, sizeof pointer);
  return pointer && balun_memory_native(device, pointer, &offset_bytes) ? pointer : NULL;
}

balun_status balun_ptx_kernel_launch(balun_ptx_kernel *kernel, balun_queue *queue,
                                     const balun_ptx_launch *launch, balun_error *err) {
  if (kernel->info.n_parameters && !launch->arguments && !launch->packed)
    return balun_fail(err, BALUN_INVALID, "kernel %.400s: the launch has no arguments",
                      kernel->info.name);
  BALUN_TRY(balun_ptx_kernel_prepare(kernel, launch, err));
  const balun_ptx_variant *v = find_variant(kernel, launch);

  size_t extras_start = (size_t)balun_round_up((int64_t)kernel->info.parameter_bytes, 8);
  char words[extras_start + sizeof(balun_ptx_extras)];
  lay_out(kernel, launch, words, extras_start);

  void *pointers[v->n_pointers + 1];
  int32_t scalars[v->n_scalars + 1];
  balun_device *device = kernel->module->device;
  for (int i = 0; i < v->n_pointers; i++) {
    pointers[i] = pointer_at(device, words + v->offsets[i]);
    if (pointers[i] && !v->looks_up_addresses)
      memset(words + v->offsets[i], 0, sizeof *pointers);
  }
  if (v->looks_up_addresses)
    BALUN_TRY(balun_cl_true_addresses(device->handle, &pointers[v->n_pointers], err));
  for (int i = 0; i < v->n_scalars; i++)
    memcpy(&scalars[i], words + v->offsets[v->n_pointers + i], sizeof *scalars);

  balun_kernel_call call = {
      .executable = v->executable,
      .groups = (int64_t)launch->grid[0] * launch->grid[1] * launch->grid[2],
      .lanes = (int)(launch->block[0] * launch->block[1] * launch->block[2]),
      .local_bytes = v->call_local_bytes + (v->has_dynamic_shared ? launch->shared_bytes : 0),
      .n_pointers = v->n_pointers + v->looks_up_addresses,
      .n_scalars = v->n_scalars,
      .pointers = pointers,
      .scalars = scalars,
  };
  return balun_queue_launch(queue, &call, err);
}
