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
} processors[] = {
    {"x86-64-v4", 16, 32, true},
    {"x86-64-v3", 8, 16, true},
    {"x86-64-v2", 4, 16, false},
    {"armv8-a", 4, 32, true},
};

// In rising order.
static const struct {
  int version, cores, resident_lanes, local_kb, cache_mb;
  double clock_ghz, memory_gb_s;
} gpus[] = {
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
    out->local_bytes = 2 << 20;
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

static bool describe_gpu(const char *name, balun_target *out) {
  char *end;
  long version = strncmp(name, "sm_", 3) == 0 ? strtol(name + 3, &end, 10) : 0;
  if (version < gpus[0].version || version > 999 || *end)
    return false;
  int i = BALUN_COUNT(gpus) - 1;
  while (gpus[i].version > version)
    i--;
  out->dialect = BALUN_DIALECT_CUDA;
  out->lanes_are_threads = out->has_fma = true;
  out->has_matrix_units = version >= 80;
  out->overlaps_launches = version >= 90;
  out->cores = gpus[i].cores;
  out->subgroup_lanes = 32;
  out->max_group_lanes = 1024;
  out->resident_lanes = gpus[i].resident_lanes;
  out->registers = 255;
  out->core_registers = 65536;
  out->local_bytes = out->near_cache_bytes = out->own_cache_bytes = (int64_t)gpus[i].local_kb << 10;
  out->far_cache_bytes = (int64_t)gpus[i].cache_mb << 20;
  out->clock_ghz = gpus[i].clock_ghz;
  out->issue_rate = 4;
  out->memory_gb_s = gpus[i].memory_gb_s;
  out->core_bytes_per_cycle = 32;
  out->launch_us = out->overlaps_launches ? 1.0 : 1.5;
  return true;
}

bool balun_target_named(const char *name, balun_target *out) {
  memset(out, 0, sizeof *out); // padding too: targets are hashed
  snprintf(out->name, sizeof out->name, "%s", name);
  return describe_processor(name, out) || describe_gpu(name, out);
}
