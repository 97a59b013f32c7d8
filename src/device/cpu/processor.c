// What this machine's processor is: the targets it can run, its name and its number of threads.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/pool.h"
#include "device/cpu/cpu.h"

// The targets that run here, the best first, then NULL.
static const char *const *runnable_targets(void) {
#if defined(__x86_64__)
  static const char *const levels[] = {"x86-64-v4", "x86-64-v3", "x86-64-v2", NULL};
  bool v2 = __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt");
  bool v3 = v2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
            __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  bool v4 = v3 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
            __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
            __builtin_cpu_supports("avx512vl");
  return levels + !v4 + !v3 + !v2;
#elif defined(__aarch64__)
  static const char *const levels[] = {"armv8-a", NULL};
  return levels;
#else
  static const char *const levels[] = {NULL};
  return levels;
#endif
}

static void read_model(balun_device_info *info) {
  snprintf(info->model, sizeof info->model, "%s processor", info->target);
  FILE *file = fopen("/proc/cpuinfo", "re");
  if (!file)
    return;

  for (char line[256]; fgets(line, sizeof line, file);)
    if (sscanf(line, "model name : %95[^\n]", info->model) == 1)
      break;
  fclose(file);
}

static balun_status describe_machine(balun_device_info *info, balun_error *err) {
  read_model(info);
  info->has_float64 = true;
  info->memory_bytes = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
  info->compile_only = false;
  return balun_pool_wanted_threads(&info->cores, err);
}

balun_status balun_cpu_describe(int ordinal, balun_device_info *info, balun_error *err) {
  (void)ordinal;
  const char *best = runnable_targets()[0];
  if (!best)
    return balun_fail(err, BALUN_UNAVAILABLE,
                      "this processor is not supported: Balun needs x86-64-v2 or 64-bit Arm");

  snprintf(info->target, sizeof info->target, "%s", best);
  return describe_machine(info, err);
}

balun_status balun_cpu_adopt_target(balun_device_info *info, balun_error *err) {
  for (const char *const *name = runnable_targets(); *name; name++)
    if (strcmp(*name, info->target) == 0)
      return describe_machine(info, err);
  return BALUN_OK;
}
