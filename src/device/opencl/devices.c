// From OpenCL's platforms to a list of devices, GPUs first, each with the target that its
// extensions allow. $BALUN_OPENCL can take features away, which is how their absence is tested.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/once.h"
#include "base/settings.h"
#include "device/opencl/opencl.h"

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 64, MOST_LANES = 1024, MOST_LOCAL_KB = 256 };

static balun_cl_device devices[MOST_DEVICES];
static int n_devices;

// ---- $BALUN_OPENCL

static struct {
  long lanes, subgroups, group_lanes, local_kb, float64, command_buffers;
} wishes = {0, 1, MOST_LANES, MOST_LOCAL_KB, 1, 1};

static bool take_wish(const char *name, long value) {
  const struct {
    const char *name;
    long *value, least, most;
  } known[] = {
      {"lanes", &wishes.lanes, 8, 64},
      {"subgroups", &wishes.subgroups, 0, 1},
      {"group_lanes", &wishes.group_lanes, 64, MOST_LANES},
      {"local_kb", &wishes.local_kb, 16, MOST_LOCAL_KB},
      {"float64", &wishes.float64, 0, 1},
      {"command_buffers", &wishes.command_buffers, 0, 1},
  };
  for (int i = 0; i < BALUN_COUNT(known); i++) {
    if (strcasecmp(name, known[i].name) != 0 || value < known[i].least || value > known[i].most)
      continue;
    *known[i].value = value;
    return known[i].value == &wishes.local_kb || (value & (value - 1)) == 0;
  }
  return false;
}

static balun_status read_wishes(balun_error *err) {
  const char *text = balun_read_settings().opencl, *separators = ",; ";
  while (text && *(text += strspn(text, separators))) {
    char name[32], digits[8];
    int length = 0;
    if (sscanf(text, "%31[A-Za-z0-9_] = %7[0-9]%n", name, digits, &length) != 2 ||
        !take_wish(name, strtol(digits, NULL, 10)))
      return balun_fail(err, BALUN_INVALID,
                        "BALUN_OPENCL has '%.*s': expected lanes=8, 16, 32 or 64, group_lanes=64 "
                        "to 1024, local_kb=16 to 256, subgroups=0, float64=0 or command_buffers=0",
                        (int)strcspn(text, separators), text);
    text += length;
  }
  return BALUN_OK;
}

// ---- Asking a device

// Integers have 4 or 8 bytes, and the host is little-endian. What it does not know is 0.
static uint64_t number_of(void *id, unsigned what) {
  uint64_t value = 0;
  return balun_cl.clGetDeviceInfo(id, what, sizeof value, &value, NULL) ? 0 : value;
}

// From malloc, with a zero byte after it, or NULL.
static void *value_of(void *id, unsigned what, size_t *size_bytes) {
  void *value =
      balun_cl.clGetDeviceInfo(id, what, 0, NULL, size_bytes) ? NULL : calloc(*size_bytes + 1, 1);
  if (value)
    balun_cl.clGetDeviceInfo(id, what, *size_bytes, value, NULL);
  return value;
}

static void append_text(void *id, unsigned what, char *text, size_t capacity) {
  size_t size_bytes, length = strlen(text);
  char *value = value_of(id, what, &size_bytes);
  snprintf(text + length, capacity - length, "%s", value ? value : "");
  free(value);
}

static bool has_extension(void *id, const char *name) {
  size_t size_bytes;
  char *list = value_of(id, CL_DEVICE_EXTENSIONS, &size_bytes);
  bool found = false;
  for (char *rest = list, *word; !found && (word = strsep(&rest, " "));)
    found = strcmp(word, name) == 0;
  free(list);
  return found;
}

static bool can_require_lanes(void *id, size_t lanes) {
  size_t size_bytes;
  size_t *sizes = value_of(id, CL_DEVICE_SUB_GROUP_SIZES_INTEL, &size_bytes);
  bool found = false;
  for (size_t i = 0; sizes && i < size_bytes / sizeof *sizes; i++)
    found |= sizes[i] == lanes;
  free(sizes);
  return found;
}

static int nvidia_version(void *id) {
  if (!has_extension(id, "cl_nv_device_attribute_query"))
    return 0;
  return (int)(10 * number_of(id, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) +
               number_of(id, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV));
}

// ---- Choosing a target

// The lanes that a subgroup is sure to have, or 0. Shuffles are of no use without knowing that.
static long sure_lanes(void *id) {
  if (has_extension(id, "cl_intel_required_subgroup_size")) {
    const long choices[] = {wishes.lanes ? wishes.lanes : 16, 32, 8};
    for (int i = 0; i < BALUN_COUNT(choices); i++)
      if (can_require_lanes(id, (size_t)choices[i]))
        return choices[i];
  }
  if (has_extension(id, "cl_amd_device_attribute_query"))
    return (long)number_of(id, CL_DEVICE_WAVEFRONT_WIDTH_AMD);
  return nvidia_version(id) >= 70 ? 32 : 0;
}

static void choose_target(balun_cl_device *d, int major_version) {
  long sure = sure_lanes(d->id);
  long lanes = wishes.lanes ? wishes.lanes : sure ? sure : 32;
  const char *shuffles = "";
  if (wishes.subgroups && lanes == sure) {
    if (nvidia_version(d->id))
      shuffles = "-ptx";
    else if (major_version >= 2 && has_extension(d->id, "cl_khr_subgroup_shuffle"))
      shuffles = "-khr";
    else if (has_extension(d->id, "cl_intel_subgroups"))
      shuffles = "-intel";
  }
  snprintf(d->info.target, sizeof d->info.target, "cl-%ld%s", lanes, shuffles);

  bool divides_exactly =
      number_of(d->id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
  const char *standard = strcmp(shuffles, "-khr") != 0 ? "1.2" : major_version > 2 ? "3.0" : "2.0";
  snprintf(d->options, sizeof d->options, "-w -cl-std=CL%s -DNVIDIA_ARCH=%d%s%s", standard,
           strcmp(shuffles, "-ptx") == 0 ? 10 * nvidia_version(d->id) : 0,
           has_extension(d->id, "cl_khr_fp16") ? " -DHAS_HALF" : "",
           divides_exactly ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
}

static void read_limits(balun_cl_device *d) {
  balun_device_info *info = &d->info;
  info->is_gpu = number_of(d->id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU;
  info->cores = (int)number_of(d->id, CL_DEVICE_MAX_COMPUTE_UNITS);
  info->clock_ghz = (double)number_of(d->id, CL_DEVICE_MAX_CLOCK_FREQUENCY) / 1000;
  info->memory_bytes = number_of(d->id, CL_DEVICE_GLOBAL_MEM_SIZE);
  info->local_bytes =
      balun_min((int64_t)number_of(d->id, CL_DEVICE_LOCAL_MEM_SIZE), wishes.local_kb << 10);
  info->has_float64 = wishes.float64 && has_extension(d->id, "cl_khr_fp64");
  info->has_float16 = has_extension(d->id, "cl_khr_fp16") || nvidia_version(d->id) >= 80;

  info->max_group_lanes = (int)wishes.group_lanes;
  while ((uint64_t)info->max_group_lanes > number_of(d->id, CL_DEVICE_MAX_WORK_GROUP_SIZE))
    info->max_group_lanes /= 2;

  // OpenCL tells only the first-level caches of an NVIDIA GPU.
  char name[16];
  balun_target chip;
  snprintf(name, sizeof name, "sm_%d", nvidia_version(d->id));
  if (balun_target_named(name, &chip))
    info->cache_bytes = (size_t)chip.far_cache_bytes;
}

static balun_status examine(balun_cl_device *d, balun_error *err) {
  balun_device_info *info = &d->info;
  char version[64] = "", platform[256] = "";
  append_text(d->id, CL_DEVICE_NAME, info->model, sizeof info->model);
  append_text(d->id, CL_DEVICE_VERSION, version, sizeof version);
  balun_cl.clGetPlatformInfo(d->platform, CL_PLATFORM_NAME, sizeof platform, platform, NULL);
  snprintf(info->driver, sizeof info->driver, "%.60s ", platform);
  append_text(d->id, CL_DRIVER_VERSION, info->driver, sizeof info->driver);
  read_limits(d);

  const char *lack = strcmp(version, "OpenCL 1.2") < 0                 ? "OpenCL 1.2"
                     : !number_of(d->id, CL_DEVICE_AVAILABLE)          ? "to be available"
                     : !number_of(d->id, CL_DEVICE_COMPILER_AVAILABLE) ? "a compiler"
                     : !number_of(d->id, CL_DEVICE_ENDIAN_LITTLE)      ? "to be little-endian"
                     : info->max_group_lanes < 64                      ? "work-groups of 64 lanes"
                     : info->local_bytes < 16 << 10                    ? "16 KB of local memory"
                                                                       : NULL;
  if (lack)
    return balun_fail(err, BALUN_UNAVAILABLE, "%s would need %s", info->model, lack);

  choose_target(d, version[strlen("OpenCL ")] - '0');
  char all[512];
  int length = snprintf(all, sizeof all, "%s\n%s\n%s", info->model, info->driver, d->options);
  d->identity = balun_digest_of(all, (size_t)length);
  return BALUN_OK;
}

// ---- The list

static void add_devices(void *platform, bool gpus, balun_error *err) {
  void *ids[MOST_DEVICES];
  unsigned count = 0;
  if (balun_cl.clGetDeviceIDs(platform, UINT32_MAX, MOST_DEVICES, ids, &count) != 0)
    return;

  for (int i = 0; i < balun_min(count, MOST_DEVICES) && n_devices < MOST_DEVICES; i++) {
    if (gpus != ((number_of(ids[i], CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0))
      continue;
    devices[n_devices] = (balun_cl_device){.platform = platform, .id = ids[i]};
    n_devices += examine(&devices[n_devices], err) == BALUN_OK;
  }
}

static balun_status find_devices(balun_error *err) {
  BALUN_TRY(read_wishes(err));
  BALUN_TRY(balun_cl_open_loader(err));

  void *platforms[MOST_PLATFORMS];
  unsigned count = 0;
  if (balun_cl.clGetPlatformIDs(MOST_PLATFORMS, platforms, &count) != 0 || !count)
    return balun_fail(err, BALUN_UNAVAILABLE,
                      "no OpenCL driver answers. Install your GPU's, or pocl-opencl-icd");

  balun_error reason = {BALUN_UNAVAILABLE, "the OpenCL drivers have no device"};
  for (int gpus = 1; gpus >= 0; gpus--)
    for (int i = 0; i < balun_min(count, MOST_PLATFORMS); i++)
      add_devices(platforms[i], gpus, &reason);
  return n_devices ? BALUN_OK : balun_fail(err, reason.status, "%s", reason.message);
}

balun_status balun_cl_count(int *count, balun_error *err) {
  static balun_once once = {.start = find_devices};
  balun_status status = balun_call_once(&once, err);
  *count = n_devices;
  return status;
}

balun_status balun_cl_describe(int ordinal, balun_device_info *info, balun_error *err) {
  (void)err;
  *info = devices[ordinal].info;
  info->ordinal = ordinal;
  return BALUN_OK;
}

// ---- Opening

// Major, minor and patch in 10, 10 and 12 bits, or 0.
static uint32_t version_of(void *id, const char *extension) {
  size_t size_bytes;
  struct {
    uint32_t version;
    char name[64];
  } *list = value_of(id, CL_DEVICE_EXTENSIONS_WITH_VERSION, &size_bytes);

  uint32_t version = 0;
  for (size_t i = 0; list && i < size_bytes / sizeof *list; i++)
    if (strncmp(list[i].name, extension, sizeof list[i].name) == 0)
      version = list[i].version;
  free(list);
  return version;
}

// Early drafts of the extension will not do: PoCL 3.1, at 0.9.0, replays a recording wrongly.
static void find_command_buffers(balun_cl_device *d) {
  enum { VERSION_0_9_5 = 9 << 12 | 5 };
  if (!wishes.command_buffers || version_of(d->id, "cl_khr_command_buffer") < VERSION_0_9_5)
    return;

  balun_cl_recording_api found;
  void *function;
#define FIND(result, name, ...)                                                     \
  function = balun_cl.clGetExtensionFunctionAddressForPlatform(d->platform, #name); \
  if (!function)                                                                    \
    return;                                                                         \
  memcpy(&found.name, &function, sizeof function);
  BALUN_CL_RECORDING_FUNCTIONS(FIND)
#undef FIND

  d->recording = found;
  d->replays_overlap = number_of(d->id, CL_DEVICE_COMMAND_BUFFER_CAPABILITIES_KHR) &
                       CL_COMMAND_BUFFER_CAPABILITY_SIMULTANEOUS_USE_KHR;
}

balun_status balun_cl_open(const balun_device_info *info, void **device,
                           balun_native_device *native, balun_error *err) {
  balun_cl_device *d = &devices[info->ordinal];
  const intptr_t properties[] = {CL_CONTEXT_PLATFORM, (intptr_t)d->platform, 0};
  if (!d->context)
    BALUN_CL_MAKE(d->context, clCreateContext, properties, 1, &d->id, NULL, NULL);
  BALUN_CL_MAKE(d->queue, clCreateCommandQueue, d->context, d->id, 0);
  find_command_buffers(d);

  *device = d;
  *native = (balun_native_device){d->context, d->id};
  return BALUN_OK;
}
