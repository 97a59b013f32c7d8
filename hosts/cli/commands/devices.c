// `balun devices`: the devices, the back ends that have none and why, and the conformance suite.
#include <stdio.h>

#include "commands/commands.h"

#define MAX_DEVICES 64
#define MAX_BACKENDS 40

typedef struct device_list {
  int count;
  balun_device_info infos[MAX_DEVICES];
} device_list;

static balun_status choose(const char *name, device_list *list, balun_error *err) {
  if (!name) {
    int count = balun_device_list(MAX_DEVICES, list->infos);
    list->count = count < MAX_DEVICES ? count : MAX_DEVICES;
    return BALUN_OK;
  }

  balun_device *device;
  BALUN_TRY(balun_device_open(name, &device, err));
  list->infos[0] = *balun_device_describe(device);
  list->count = 1;
  return BALUN_OK;
}

// ---- Listing

static json_t *device_json(const balun_device_info *d) {
  return json_pack("{s:s, s:s, s:o, s:i, s:I, s:o, s:i, s:i, s:I, s:b, s:b, s:b}", "name", d->name,
                   "target", d->target, "model", balun_cli_json_text(d->model), "cores", d->cores,
                   "memory_bytes", (json_int_t)d->memory_bytes, "driver",
                   balun_cli_json_text(d->driver), "subgroup_lanes", d->subgroup_lanes,
                   "max_group_lanes", d->max_group_lanes, "local_bytes", (json_int_t)d->local_bytes,
                   "is_gpu", d->is_gpu, "has_float64", d->has_float64, "untried", d->untried);
}

static void print_devices(const device_list *list) {
  printf("%-12s %-14s %5s %10s  %s\n", "device", "target", "cores", "memory", "model");
  for (const balun_device_info *d = list->infos; d < list->infos + list->count; d++)
    printf("%-12s %-14s %5d %6.1f GiB  %s%s%s%s\n", d->name, d->target, d->cores,
           (double)d->memory_bytes / (1 << 30), d->model, *d->driver ? ", " : "", d->driver,
           d->untried ? " (not run on hardware: try balun devices --test)" : "");
}

static void print_absences(void) {
  static balun_backend_info infos[MAX_BACKENDS];
  int count = balun_backend_list(MAX_BACKENDS, infos);
  const char *heading = "\nAbsent:\n";
  for (int i = 0; i < count && i < MAX_BACKENDS; i++) {
    if (infos[i].n_devices)
      continue;
    printf("%s%-12s %s%s\n", heading, infos[i].name, infos[i].absence.message,
           infos[i].untried ? " (not run on hardware)" : "");
    heading = "";
  }
}

// ---- Testing

static void note_outcome(const char *name, const balun_error *outcome, void *cases) {
  const char *verdict = outcome->status == BALUN_OK            ? "passed"
                        : outcome->status == BALUN_UNSUPPORTED ? "skipped"
                                                               : "FAILED";
  if (cases) {
    json_array_append_new(cases, json_pack("{s:s, s:s, s:o}", "name", name, "verdict", verdict,
                                           "message", balun_cli_json_text(outcome->message)));
    return;
  }
  printf("  %-8s %s%s%s\n", verdict, name, *outcome->message ? ": " : "", outcome->message);
  fflush(stdout);
}

// Adds to `results`, or prints if that is NULL.
static balun_status test_device(const balun_device_info *info, json_t *results, balun_error *err) {
  json_t *cases = results ? json_array() : NULL;
  if (!results)
    printf("%s, %s\n", info->name, info->model);

  balun_device *device;
  balun_status status = balun_device_open(info->name, &device, err);
  if (status == BALUN_OK)
    status = balun_device_test(device, note_outcome, cases, err);

  if (results)
    json_array_append_new(results, json_pack("{s:s, s:b, s:o}", "name", info->name, "passed",
                                             status == BALUN_OK, "cases", cases));
  else
    printf("%s %s\n", info->name, status == BALUN_OK ? "passed" : "FAILED");
  return status;
}

static balun_status test_devices(const device_list *list, bool as_json, balun_error *err) {
  json_t *results = as_json ? json_array() : NULL;
  balun_error first_fault = {0}, fault;
  for (int i = 0; i < list->count; i++)
    if (test_device(&list->infos[i], results, &fault) != BALUN_OK && !first_fault.status)
      first_fault = fault;

  if (results)
    BALUN_TRY(balun_cli_print_json(results, err));
  if (first_fault.status)
    *err = first_fault;
  return first_fault.status;
}

balun_status balun_devices_command(const balun_options *options, balun_engine *engine,
                                   balun_error *err) {
  (void)engine;
  static device_list list;
  BALUN_TRY(choose(options->device, &list, err));
  if (options->test)
    return test_devices(&list, options->json, err);

  if (options->json) {
    json_t *all = json_array();
    for (int i = 0; i < list.count; i++)
      json_array_append_new(all, device_json(&list.infos[i]));
    return balun_cli_print_json(all, err);
  }

  print_devices(&list);
  if (!options->device)
    print_absences();
  return BALUN_OK;
}
