// The chips that Balun plans for. The figures are nominal: they only rank plans.
#include "kernel/target.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

static const struct {
  const char *name;
  int lanes, registers;
  bool has_fma;
  const char *narrower;
} processors[] = {
    {"x86-64-v4", 16, 32, true, "x86-64-v3"},
    {"x86-64-v3", 8, 16, true, "x86-64-v2"},
    {"x86-64-v2", 4, 16, false, NULL},
    {"armv8-a", 4, 32, true, NULL},
};

// In rising order.
static const struct {
  int version, cores, resident_lanes, local_kb, cache_mb;
  double clock_ghz, memory_gb_s;
} nvidia_gpus[] = {
    {75, 40, 1024, 64, 4, 1.59, 300},     // T4
    {80, 108, 2048, 163, 40, 1.41, 1500}, // A100
    {86, 82, 1536, 99, 6, 1.70, 900},     // RTX 3090
    {89, 128, 1536, 99, 72, 2.52, 1000},  // RTX 4090
    {90, 132, 2048, 227, 50, 1.98, 3000}, // H100
    {120, 170, 1536, 99, 96, 2.41, 1700}, // RTX 5090
};

static bool describe_processor(const char *name, balun_target *out) {
  for (int i = 0; i < BALUN_COUNT(processors); i++) {
    if (strcmp(name, processors[i].name) != 0)
      continue;
    out->dialect = BALUN_DIALECT_VECTOR_C;
    out->cores = 4;
    out->subgroup_lanes = out->max_group_lanes = out->resident_lanes = processors[i].lanes;
    out->registers = processors[i].registers;
    out->has_fma = processors[i].has_fma;
    out->local_bytes = out->core_local_bytes = 2 << 20;
    out->own_cache_bytes = 1 << 20;
    out->near_cache_bytes = 32 << 10;
    out->far_cache_bytes = 24 << 20;
    out->clock_ghz = 3.5;
    out->issue_rate = 2.5;
    out->memory_gb_s = 40;
    out->core_bytes_per_cycle = 14;
    out->launch_us = 1;
    return true;
  }
  return false;
}

// What GPUs have in common, and middling figures for the rest.
static void describe_any_gpu(balun_dialect dialect, int subgroup_lanes, balun_target *out) {
  out->dialect = dialect;
  out->lanes_are_threads = out->has_fma = true;
  out->cores = 32;
  out->subgroup_lanes = subgroup_lanes;
  out->max_group_lanes = 1024;
  out->resident_lanes = 2048;
  out->registers = 255;
  out->core_registers = 65536;
  out->local_bytes = out->core_local_bytes = 64 << 10;
  out->near_cache_bytes = out->own_cache_bytes = 64 << 10;
  out->far_cache_bytes = 4 << 20;
  out->clock_ghz = 1.7;
  out->issue_rate = 128.0 / subgroup_lanes;
  out->memory_gb_s = 500;
  out->core_bytes_per_cycle = 32;
  out->launch_us = 3;
}

static bool describe_nvidia(const char *name, balun_target *out) {
  char *end;
  long version = strncmp(name, "sm_", 3) == 0 ? strtol(name + 3, &end, 10) : 0;
  if (version < nvidia_gpus[0].version || version > 999 || *end)
    return false;
  int i = BALUN_COUNT(nvidia_gpus) - 1;
  while (nvidia_gpus[i].version > version)
    i--;

  describe_any_gpu(BALUN_DIALECT_CUDA, 32, out);
  out->has_matrix_units = version >= 80;
  out->overlaps_launches = version >= 90;
  out->cores = nvidia_gpus[i].cores;
  out->resident_lanes = nvidia_gpus[i].resident_lanes;
  out->local_bytes = out->core_local_bytes = (int64_t)nvidia_gpus[i].local_kb << 10;
  out->near_cache_bytes = out->own_cache_bytes = out->local_bytes;
  out->far_cache_bytes = (int64_t)nvidia_gpus[i].cache_mb << 20;
  out->clock_ghz = nvidia_gpus[i].clock_ghz;
  out->memory_gb_s = nvidia_gpus[i].memory_gb_s;
  out->launch_us = out->overlaps_launches ? 1.0 : 1.5;
  return true;
}

// "gfx", a major version, and two hexadecimal digits. From version 10 a wavefront has 32 lanes, and
// a core is a pair of compute units.
static bool describe_amd(const char *name, balun_target *out) {
  size_t n_digits = strncmp(name, "gfx", 3) == 0 ? strspn(name + 3, "0123456789abcdef") : 0;
  bool is_wide = n_digits == 3 && name[3] == '9';
  if (!(is_wide || (n_digits == 4 && name[3] == '1')) || name[3 + n_digits])
    return false;

  describe_any_gpu(BALUN_DIALECT_HIP, is_wide ? 64 : 32, out);
  out->cores = is_wide ? 104 : 48;
  out->issue_rate = is_wide ? 1 : 4;
  out->core_registers = 131072;
  out->core_local_bytes = (is_wide ? 64 : 128) << 10;
  out->memory_gb_s = is_wide ? 1600 : 900;
  out->launch_us = 2;
  return true;
}

// "cl-", the lanes of a subgroup, and how they shuffle. Its limits are those that nearly every
// device has. Behind "ptx" is an NVIDIA GPU, which is taken for the latest that it could be.
static bool describe_opencl(const char *name, balun_target *out) {
  static const char *const endings[] = {"", "-khr", "-intel", "-ptx"};
  out->is_spirv = strncmp(name, "spirv-", 6) == 0;
  char *end;
  long lanes =
      out->is_spirv || !strncmp(name, "cl-", 3) ? strtol(strchr(name, '-') + 1, &end, 10) : 0;
  if (lanes < 8 || lanes > 64 || (lanes & (lanes - 1)))
    return false;

  while (strcmp(end, endings[out->shuffles]) != 0)
    if (++out->shuffles == BALUN_COUNT(endings))
      return false;
  if (out->shuffles == BALUN_SHUFFLES_PTX && (lanes != 32 || out->is_spirv))
    return false;

  describe_any_gpu(BALUN_DIALECT_OPENCL, (int)lanes, out);
  out->max_group_lanes = 256;
  if (out->shuffles == BALUN_SHUFFLES_PTX) {
    out->core_local_bytes = out->near_cache_bytes = out->own_cache_bytes = 227 << 10;
    out->memory_gb_s = 3000;
    out->has_matrix_units = true;
  } else if (lanes < 32) { // a lane's share of the 4 KB that one of Intel's threads has
    out->registers = 1024 / (int)lanes;
  }
  balun_target_set_local_bytes(out, 32 << 10);
  return true;
}

bool balun_target_named(const char *name, balun_target *out) {
  memset(out, 0, sizeof *out); // padding too: targets are hashed
  snprintf(out->name, sizeof out->name, "%s", name);
  out->has_float64 = true;
  return describe_processor(name, out) || describe_nvidia(name, out) || describe_amd(name, out) ||
         describe_opencl(name, out);
}

const char *balun_target_narrower(const char *name) {
  for (int i = 0; i < BALUN_COUNT(processors); i++)
    if (strcmp(name, processors[i].name) == 0)
      return processors[i].narrower;
  return NULL;
}

void balun_target_set_local_bytes(balun_target *target, int64_t size_bytes) {
  // A driver may keep a little for a kernel's arguments, or to align its local memory.
  enum { DRIVERS_SHARE = 128 };
  if (target->dialect != BALUN_DIALECT_OPENCL) {
    target->local_bytes = balun_min(target->local_bytes, size_bytes);
    return;
  }

  target->core_local_bytes = balun_max(target->core_local_bytes, size_bytes);
  target->local_bytes = size_bytes - DRIVERS_SHARE;
  if (target->shuffles == BALUN_SHUFFLES_NONE)
    target->local_bytes -= (int64_t)target->max_group_lanes * (int64_t)sizeof(uint32_t);
}
