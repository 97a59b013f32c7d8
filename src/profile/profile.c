// Making a profile: the benchmark's times, set beside the work that the scheduler counted.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/context.h"
#include "profile/report.h"

typedef struct owned_profile {
  balun_profile profile;
  balun_arena arena;
} owned_profile;

// Repeated runs find their data in the nearest cache that holds it. A GPU's cores keep nothing of
// their own from one kernel to the next.
static double bytes_per_us(const balun_target *target, double bytes) {
  enum { CACHE_LINE_BYTES = 64 };
  double cycles_per_us = 1000 * target->clock_ghz * target->cores;
  if (!target->lanes_are_threads && bytes <= (double)target->own_cache_bytes * target->cores)
    return cycles_per_us * CACHE_LINE_BYTES;

  double from_memory = 1000 * target->memory_gb_s;
  if (bytes > (double)target->far_cache_bytes)
    return from_memory;
  return fmax(from_memory, cycles_per_us * target->core_bytes_per_cycle);
}

static void set_floor(balun_kernel_profile *kernel, const balun_target *target, balun_work work) {
  double operations_per_us =
      1000 * target->clock_ghz * target->cores * target->issue_rate * target->subgroup_lanes;
  double moving_us = work.bytes / bytes_per_us(target, work.bytes);
  double computing_us = work.operations / operations_per_us;

  kernel->bytes = work.bytes;
  kernel->operations = work.operations;
  kernel->floor_us = fmax(moving_us, computing_us);
  kernel->is_memory_bound = moving_us > computing_us;
}

static int by_file_and_line(const void *a, const void *b) {
  return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

static void set_places(balun_kernel_profile *kernel, balun_arena *arena, const char *lines) {
  BALUN_LIST(const char *) places = {0};
  for (char *rest = balun_format(arena, "%s", lines); rest && *rest;)
    BALUN_PUSH(arena, places, strsep(&rest, "\n"));
  if (places.items)
    qsort((void *)places.items, (size_t)places.count, sizeof *places.items, by_file_and_line);

  kernel->n_places = places.count;
  kernel->places = places.items;
}

static bool is_at_bounds(const balun_context *context) {
  const balun_engine_info *info = &context->engine->info;
  for (int i = 0; i < info->n_sizes; i++)
    if (context->sizes[i] != info->sizes[i].bound)
      return false;
  return true;
}

static balun_status measure(balun_context *context, double seconds, balun_arena *arena,
                            balun_profile *profile, balun_error *err) {
  BALUN_CATCH(arena, balun_pass_on(arena, err));
  const balun_engine *engine = context->engine;
  int n_kernels = engine->info.n_kernels;
  double *kernel_us = BALUN_NEW(arena, double, n_kernels);
  BALUN_TRY(balun_context_benchmark(context, seconds / 2, &profile->timing, err));
  BALUN_TRY(balun_context_benchmark_kernels(context, seconds / 2, kernel_us, err));

  balun_kernel_profile *kernels = BALUN_NEW(arena, balun_kernel_profile, n_kernels);
  for (int i = 0; i < n_kernels; i++) {
    const balun_launch *launch = &engine->image.program.launches[i];
    kernels[i].name = balun_format(arena, "%s", launch->name);
    kernels[i].runs = engine->info.kernels[i].runs;
    kernels[i].us = kernel_us[i];
    set_places(&kernels[i], arena, launch->work.places);
    if (is_at_bounds(context))
      set_floor(&kernels[i], &engine->info.device->target, launch->work);
  }

  profile->device = engine->info.device;
  profile->n_kernels = n_kernels;
  profile->kernels = kernels;
  profile->table = balun_profile_table(arena, profile);
  profile->json = balun_profile_json(arena, profile);
  profile->trace = balun_profile_trace(arena, profile, &engine->dispatches);
  return BALUN_OK;
}

balun_status balun_context_profile(balun_context *context, double seconds, balun_profile **out,
                                   balun_error *err) {
  if (!isfinite(seconds) || seconds < 0)
    return balun_fail(err, BALUN_INVALID, "cannot profile for %g seconds", seconds);
  owned_profile *owned = calloc(1, sizeof *owned);
  if (!owned)
    return balun_no_memory(err);

  balun_status status = measure(context, seconds, &owned->arena, &owned->profile, err);
  if (status == BALUN_OK)
    *out = &owned->profile;
  else
    balun_profile_destroy(&owned->profile);
  return status;
}

void balun_profile_destroy(balun_profile *profile) {
  if (profile)
    balun_arena_release(&((owned_profile *)profile)->arena);
  free(profile);
}

balun_status balun_profile_save_trace(const balun_profile *profile, const char *path,
                                      balun_error *err) {
  return balun_file_write(AT_FDCWD, path, profile->trace, strlen(profile->trace), BALUN_FILE_KEPT,
                          err);
}
