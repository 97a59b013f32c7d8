// From Level Zero's drivers to a list of GPUs, each with a target.
#include <stdio.h>

#include "base/numbers.h"
#include "base/once.h"
#include "device/level_zero/level_zero.h"

enum { MOST_DRIVERS = 8, MOST_DEVICES = 64, MOST_KINDS = 8, MOST_LANES = 1024 };

static balun_ze_device devices[MOST_DEVICES];
static int n_devices;

static balun_status read_identity(balun_ze_device *d, balun_error *err) {
  balun_ze_driver_properties driver = {.type = ZE_DRIVER_PROPERTIES};
  balun_ze_device_properties chip = {.type = ZE_DEVICE_PROPERTIES};
  BALUN_ZE_TRY(zeDriverGetProperties, d->driver, &driver);
  BALUN_ZE_TRY(zeDeviceGetProperties, d->handle, &chip);

  balun_device_info *info = &d->info;
  snprintf(info->model, sizeof info->model, "%.95s", chip.name);
  snprintf(info->driver, sizeof info->driver, "Level Zero driver %#x", driver.version);
  info->is_gpu = chip.kind == ZE_DEVICE_TYPE_GPU;
  info->cores = (int)(chip.slices * chip.subslices_per_slice);
  info->clock_ghz = chip.clock_mhz / 1e3;
  d->tick_ns = chip.tick_ns;
  d->tick_mask = chip.timestamp_bits < 64 ? ((uint64_t)1 << chip.timestamp_bits) - 1 : UINT64_MAX;
  return BALUN_OK;
}

// Every driver takes Intel's subgroup instructions.
static balun_status read_limits(balun_ze_device *d, balun_error *err) {
  balun_ze_compute_properties compute = {.type = ZE_DEVICE_COMPUTE_PROPERTIES};
  balun_ze_module_properties modules = {.type = ZE_DEVICE_MODULE_PROPERTIES};
  BALUN_ZE_TRY(zeDeviceGetComputeProperties, d->handle, &compute);
  BALUN_ZE_TRY(zeDeviceGetModuleProperties, d->handle, &modules);

  balun_device_info *info = &d->info;
  info->local_bytes = compute.local_bytes;
  info->has_float16 = modules.flags & ZE_DEVICE_MODULE_FLAG_FP16;
  info->has_float64 = modules.flags & ZE_DEVICE_MODULE_FLAG_FP64;
  info->max_group_lanes = MOST_LANES;
  while (info->max_group_lanes > balun_min(compute.most_lanes, compute.most_lanes_along[0]))
    info->max_group_lanes /= 2;
  if (!modules.spirv_version || info->max_group_lanes < 64 || info->local_bytes < 16 << 10)
    return balun_fail(err, BALUN_UNAVAILABLE,
                      "%s would need SPIR-V, 64 lanes and 16 KB of local memory", info->model);

  uint32_t lanes = 0;
  for (int i = 0; i < balun_min(compute.n_subgroup_sizes, BALUN_COUNT(compute.subgroup_sizes)); i++)
    if (compute.subgroup_sizes[i] == 16 || (compute.subgroup_sizes[i] == 32 && !lanes))
      lanes = compute.subgroup_sizes[i];
  snprintf(info->target, sizeof info->target, lanes ? "spirv-%u-intel" : "spirv-32", lanes);
  return BALUN_OK;
}

static balun_status read_memory(balun_ze_device *d, balun_error *err) {
  balun_ze_memory_properties memories[MOST_KINDS];
  uint32_t count = MOST_KINDS;
  for (int i = 0; i < MOST_KINDS; i++)
    memories[i] = (balun_ze_memory_properties){.type = ZE_DEVICE_MEMORY_PROPERTIES};
  BALUN_ZE_TRY(zeDeviceGetMemoryProperties, d->handle, &count, memories);

  for (uint32_t i = 0; i < count; i++)
    d->info.memory_bytes += memories[i].size_bytes;
  return BALUN_OK;
}

static balun_status find_group(balun_ze_device *d, balun_error *err) {
  balun_ze_group_properties groups[MOST_KINDS];
  uint32_t count = MOST_KINDS;
  for (int i = 0; i < MOST_KINDS; i++)
    groups[i] = (balun_ze_group_properties){.type = ZE_COMMAND_QUEUE_GROUP_PROPERTIES};
  BALUN_ZE_TRY(zeDeviceGetCommandQueueGroupProperties, d->handle, &count, groups);

  for (d->group = 0; d->group < count; d->group++)
    if (groups[d->group].flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE)
      return BALUN_OK;
  return balun_fail(err, BALUN_UNAVAILABLE, "%s cannot run kernels", d->info.model);
}

static balun_status examine(balun_ze_device *d, balun_error *err) {
  BALUN_TRY(read_identity(d, err));
  BALUN_TRY(read_limits(d, err));
  BALUN_TRY(read_memory(d, err));
  return find_group(d, err);
}

static balun_status add_devices(void *driver, balun_error *err) {
  void *handles[MOST_DEVICES];
  uint32_t count = MOST_DEVICES;
  BALUN_ZE_TRY(zeDeviceGet, driver, &count, handles);

  for (uint32_t i = 0; i < count && n_devices < MOST_DEVICES; i++) {
    devices[n_devices] = (balun_ze_device){
        .driver = driver, .handle = handles[i], .lock = PTHREAD_MUTEX_INITIALIZER};
    n_devices += examine(&devices[n_devices], err) == BALUN_OK;
  }
  return BALUN_OK;
}

static balun_status find_devices(balun_error *err) {
  BALUN_TRY(balun_ze_open_loader(err));
  void *drivers[MOST_DRIVERS];
  uint32_t count = MOST_DRIVERS;
  BALUN_ZE_TRY(zeDriverGet, &count, drivers);

  balun_error reason = {BALUN_UNAVAILABLE, "the Level Zero drivers have no GPU"};
  for (uint32_t i = 0; i < count; i++)
    add_devices(drivers[i], &reason);
  return n_devices ? BALUN_OK : balun_fail(err, BALUN_UNAVAILABLE, "%s", reason.message);
}

balun_status balun_ze_count(int *count, balun_error *err) {
  static balun_once once = {.start = find_devices};
  balun_status status = balun_call_once(&once, err);
  *count = n_devices;
  return status;
}

balun_status balun_ze_describe(int ordinal, balun_device_info *info, balun_error *err) {
  (void)err;
  *info = devices[ordinal].info;
  info->ordinal = ordinal;
  return BALUN_OK;
}

balun_status balun_ze_open(const balun_device_info *info, void **device,
                           balun_native_device *native, balun_error *err) {
  balun_ze_device *d = &devices[info->ordinal];
  balun_ze_descriptor form = {.type = ZE_CONTEXT_DESC}, queue_form = balun_ze_queue_form(d);
  if (!d->context)
    BALUN_ZE_TRY(zeContextCreate, d->driver, &form, &d->context);
  BALUN_ZE_TRY(zeCommandListCreateImmediate, d->context, d->handle, &queue_form, &d->list);

  *device = d;
  *native = (balun_native_device){d->context, d->handle};
  return BALUN_OK;
}
