// From a device's name to an open device. Open devices are kept in one list, so every spelling of a
// name gives the same pointer.
//
// The default is a CUDA device, else a GPU that has passed its tests on this machine, else the CPU.
// So choosing it opens no other driver until one of that driver's devices has passed.
#include "device/device.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/settings.h"
#include "device/layers/layers.h"

static balun_mutex open_lock;
static balun_device *open_devices;

// ---- Describing

static const balun_language languages[] = {
    [BALUN_DIALECT_VECTOR_C] = BALUN_LANGUAGE_C,
    [BALUN_DIALECT_CUDA] = BALUN_LANGUAGE_CUDA,
    [BALUN_DIALECT_OPENCL] = BALUN_LANGUAGE_OPENCL,
    [BALUN_DIALECT_HIP] = BALUN_LANGUAGE_HIP,
};

// The target's nominal figures give way to those that the back end has found.
static void correct_target(balun_target *target, const balun_device_info *info) {
  if (info->cores)
    target->cores = info->cores;
  if (info->clock_ghz)
    target->clock_ghz = info->clock_ghz;
  if (info->cache_bytes)
    target->far_cache_bytes = (int64_t)info->cache_bytes;
  if (info->max_group_lanes)
    target->max_group_lanes = info->max_group_lanes;
  if (info->local_bytes)
    balun_target_set_local_bytes(target, (int64_t)info->local_bytes);
  target->has_float64 = info->has_float64;
  target->has_matrix_units &= info->has_float16;
  target->avoids_barriers_in_branches = target->lanes_are_threads && !info->is_gpu;
  target->avoids_exchanges = target->avoids_barriers_in_branches && !target->shuffles;
}

static void complete_info(balun_device *device) {
  const balun_target *target = &device->target;
  balun_device_info *info = &device->info;
  info->kind = device->backend->kind;
  info->alignment = device->backend->binding_alignment;
  info->language = languages[target->dialect];
  info->cores = target->cores;
  info->subgroup_lanes = target->subgroup_lanes;
  info->max_group_lanes = target->max_group_lanes;
  info->local_bytes = info->local_bytes ? info->local_bytes : (size_t)target->local_bytes;
  info->cache_bytes = (size_t)target->far_cache_bytes;
  info->clock_ghz = target->clock_ghz;
}

balun_status balun_device_look_at(const balun_backend *backend, int ordinal, balun_device *device,
                                  balun_error *err) {
  *device = (balun_device){.backend = backend, .info.ordinal = ordinal};
  balun_device_info *info = &device->info;
  BALUN_TRY(balun_claim_driver(backend, err));
  BALUN_TRY(backend->describe(ordinal, info, err));
  if (!balun_target_named(info->target, &device->target))
    return balun_fail(err, BALUN_UNAVAILABLE, "%s (%s) is not supported", info->model,
                      info->target);

  if (backend->kind == BALUN_DEVICE_CPU)
    snprintf(info->name, sizeof info->name, "%s", backend->name);
  else
    snprintf(info->name, sizeof info->name, "%s:%d", backend->name, ordinal);
  correct_target(&device->target, info);
  complete_info(device);
  info->untried = backend->untried && !balun_has_passed(backend, info);
  return BALUN_OK;
}

static balun_status describe_numbered(const balun_backend *backend, long ordinal,
                                      balun_device *device, balun_error *err) {
  int count;
  BALUN_TRY(backend->count(&count, err));
  if (ordinal >= count)
    return balun_fail(err, BALUN_UNAVAILABLE, "there is no device %s:%ld: the last is %s:%d",
                      backend->name, ordinal, backend->name, count - 1);
  return balun_device_look_at(backend, (int)ordinal, device, err);
}

// Whether the target is of the same family as the first of the back end's examples.
static bool suits(const balun_backend *backend, const balun_target *target) {
  char name[sizeof target->name] = "";
  balun_target example;
  return backend->example_targets && sscanf(backend->example_targets, "%31[^,]", name) == 1 &&
         balun_target_named(name, &example) && example.dialect == target->dialect &&
         example.is_spirv == target->is_spirv;
}

static balun_status describe_target(const balun_backend *backend, const char *target,
                                    balun_device *device, balun_error *err) {
  *device = (balun_device){.backend = backend, .info.compile_only = true};
  if (!balun_target_named(target, &device->target) || !suits(backend, &device->target))
    return balun_fail(err, BALUN_INVALID, "unknown %s target '%s': expected a number%s%s",
                      backend->name, target, backend->example_targets ? ", or one of " : "",
                      backend->example_targets ? backend->example_targets : "");

  balun_device_info *info = &device->info;
  snprintf(info->name, sizeof info->name, "%.15s:%.15s", backend->name, target);
  snprintf(info->target, sizeof info->target, "%s", device->target.name);
  snprintf(info->model, sizeof info->model, "any %s", device->target.name);
  info->is_gpu = device->target.lanes_are_threads;
  info->has_float64 = true;
  info->has_float16 = info->is_gpu;
  info->untried = backend->untried;
  if (backend->adopt_target)
    BALUN_TRY(backend->adopt_target(info, err));

  correct_target(&device->target, info);
  complete_info(device);
  return BALUN_OK;
}

static balun_status describe_single(balun_device *device, balun_error *err) {
  BALUN_TRY(balun_device_look_at(&balun_cpu_backend, 0, device, err));
  snprintf(device->info.name, sizeof device->info.name, "cpu:single");
  device->info.cores = device->target.cores = 1;
  return BALUN_OK;
}

static balun_status describe_named(const char *name, balun_device *device, balun_error *err) {
  char lower[64] = {0};
  for (size_t i = 0; name[i] && i < sizeof lower - 1; i++)
    lower[i] = (char)tolower((unsigned char)name[i]);

  if (strcmp(lower, "cpu:single") == 0)
    return describe_single(device, err);

  char *which = lower;
  const char *kind = strsep(&which, ":");
  const balun_backend *backends[BALUN_MAX_BACKENDS];
  for (int i = 0, count = balun_backends(backends); i < count; i++) {
    if (strcmp(kind, backends[i]->name) != 0)
      continue;
    if (!which)
      return describe_numbered(backends[i], 0, device, err);
    if (*which && which[strspn(which, "0123456789")] == '\0')
      return describe_numbered(backends[i], strtol(which, NULL, 10), device, err);
    return describe_target(backends[i], which, device, err);
  }

  if (balun_plugin_trouble(kind))
    return balun_fail(err, BALUN_UNAVAILABLE, "device '%s': %s", name, balun_plugin_trouble(kind));
  return balun_fail(err, BALUN_INVALID,
                    "unknown device '%s': expected cpu, cuda, opencl, hip or level-zero, a number "
                    "as in cuda:1, or a target as in cuda:sm_90",
                    name);
}

// ---- Listing

typedef enum standing { TRUSTED_GPU, PROCESSOR, ONLY_BY_NAME } standing;

static standing standing_of(const balun_device *device) {
  if (device->info.kind == BALUN_DEVICE_CPU)
    return PROCESSOR;
  bool is_trusted = device->info.kind == BALUN_DEVICE_CUDA ||
                    (device->info.is_gpu && balun_has_passed(device->backend, &device->info));
  return is_trusted ? TRUSTED_GPU : ONLY_BY_NAME;
}

static bool may_have(const balun_backend *backend, standing wanted) {
  if (backend->kind == BALUN_DEVICE_CPU)
    return wanted == PROCESSOR;
  if (backend->kind == BALUN_DEVICE_CUDA)
    return wanted == TRUSTED_GPU;
  return wanted == ONLY_BY_NAME || (wanted == TRUSTED_GPU && balun_any_has_passed(backend));
}

// Shows `visit` the devices from the best down, until it returns false. `err` keeps the last fault.
static void visit_devices(bool (*visit)(const balun_device *device, void *user), void *user,
                          standing least, balun_error *err) {
  const balun_backend *backends[BALUN_MAX_BACKENDS];
  int n_backends = balun_backends(backends);

  for (standing wanted = 0; wanted <= least; wanted++) {
    for (int i = 0; i < n_backends; i++) {
      int count = 0;
      if (!may_have(backends[i], wanted) || backends[i]->count(&count, err) != BALUN_OK)
        continue;

      for (int ordinal = 0; ordinal < count; ordinal++) {
        balun_device device;
        if (balun_device_look_at(backends[i], ordinal, &device, err) == BALUN_OK &&
            standing_of(&device) == wanted && !visit(&device, user))
          return;
      }
    }
  }
}

typedef struct listing {
  int count, capacity;
  balun_device_info *infos;
} listing;

static bool add_to_listing(const balun_device *device, void *user) {
  listing *list = user;
  if (list->count < list->capacity)
    list->infos[list->count] = device->info;
  list->count++;
  return true;
}

int balun_device_list(int capacity, balun_device_info *infos) {
  listing list = {.capacity = capacity, .infos = infos};
  visit_devices(add_to_listing, &list, ONLY_BY_NAME, NULL);
  return list.count;
}

static bool take_first(const balun_device *device, void *chosen) {
  *(balun_device *)chosen = *device;
  return false;
}

static balun_status describe_default(balun_device *device, balun_error *err) {
  const char *name = balun_read_settings().device;
  balun_error cause = {.status = BALUN_OK};

  if (name) {
    if (describe_named(name, device, &cause) == BALUN_OK)
      return BALUN_OK;
    return balun_fail(err, cause.status, "BALUN_DEVICE: %s", cause.message);
  }

  device->backend = NULL;
  visit_devices(take_first, device, PROCESSOR, &cause);
  bool is_found = device->backend && cause.status != BALUN_LOST; // and not in place of a better one
  return is_found ? BALUN_OK : balun_fail(err, cause.status, "%s", cause.message);
}

// ---- Opening

static void inherit_devices(void) {
  for (balun_device *device = open_devices; device; device = device->next)
    balun_device_inherit(device);
}

__attribute__((constructor)) static void watch_for_forks(void) {
  pthread_atfork(NULL, NULL, inherit_devices);
}

static balun_status find_or_open(balun_device *wanted, balun_device **out, balun_error *err) {
  for (balun_device *device = open_devices; device; device = device->next) {
    if (strcmp(device->info.name, wanted->info.name) == 0) {
      *out = device;
      return BALUN_OK;
    }
  }

  if (!wanted->info.compile_only && wanted->backend->open)
    BALUN_TRY(wanted->backend->open(&wanted->info, &wanted->handle, &wanted->native, err));

  balun_device *device = malloc(sizeof *device);
  if (!device)
    return balun_no_memory(err);
  *device = *wanted;
  device->next = open_devices;
  *out = open_devices = device;
  return BALUN_OK;
}

balun_status balun_device_open(const char *name, balun_device **out, balun_error *err) {
  BALUN_TRY(balun_start_layers(err));
  balun_device wanted;
  BALUN_TRY(name ? describe_named(name, &wanted, err) : describe_default(&wanted, err));
  BALUN_TRACE("device_open %s", wanted.info.name);

  balun_lock(&open_lock);
  balun_status status = find_or_open(&wanted, out, err);
  balun_unlock(&open_lock);
  return status;
}

const balun_device_info *balun_device_describe(const balun_device *device) {
  return &device->info;
}

balun_native_device balun_device_native(const balun_device *device) {
  return device->native;
}

balun_status balun_device_require_hardware(const balun_device *device, balun_error *err) {
  if (!device->info.compile_only)
    return balun_refuse_if_inherited(device, err);
  return balun_fail(err, BALUN_UNAVAILABLE,
                    "device %s can only compile and save: load the engine on '%s' to run it",
                    device->info.name, device->backend->name);
}
