// The commands that run an engine: run, bench and profile. All put the inputs on the device and
// bind memory for the outputs; then one writes the outputs to files and the others print times.
#include <stdlib.h>

#include "commands/commands.h"

typedef struct job {
  const balun_engine_info *info;
  balun_context *context;
  void **inputs, **outputs; // device memory
  bool is_timed;
} job;

static bool is_on_cpu(const job *j) {
  return balun_device_describe(j->info->device)->kind == BALUN_DEVICE_CPU;
}

static balun_status upload(job *j, int input, const balun_host_array *array, balun_error *err) {
  size_t size_bytes = balun_host_array_bytes(array);
  BALUN_TRY(balun_memory_allocate(j->info->device, size_bytes, &j->inputs[input], err));
  BALUN_TRY(balun_memory_write(j->info->device, j->inputs[input], array->data, size_bytes, err));
  return balun_context_bind_input(j->context, input, j->inputs[input], size_bytes, err);
}

// With no files the input is made up. For one run, the device's aligned memory is not worth a copy.
static balun_status bind_input(job *j, int input, const balun_cli_inputs *files, balun_error *err) {
  if (files->count && is_on_cpu(j) && !j->is_timed)
    return balun_context_bind_input(j->context, input, files->arrays[input].data,
                                    balun_host_array_bytes(&files->arrays[input]), err);
  if (files->count)
    return upload(j, input, &files->arrays[input], err);

  const balun_port *port = &j->info->inputs[input];
  balun_host_array array = {port->dtype, port->shape, NULL};
  balun_status status = balun_cli_invent_array(&array, err);
  if (status == BALUN_OK)
    status = upload(j, input, &array, err);
  free(array.data);
  return status;
}

// Its type and present shape, with no data.
static balun_host_array describe_output(const job *j, int output) {
  return (balun_host_array){.dtype = j->info->outputs[output].dtype,
                            .shape = balun_context_output_shape(j->context, output)};
}

static balun_status start(const balun_options *options, balun_engine *engine, job *j,
                          balun_error *err) {
  const balun_engine_info *info = j->info;
  j->inputs = (void **)calloc(info->n_inputs + 1, sizeof(void *));
  j->outputs = (void **)calloc(info->n_outputs + 1, sizeof(void *));
  if (!j->inputs || !j->outputs)
    return balun_cli_no_memory(err);
  BALUN_TRY(balun_context_create(engine, &j->context, err));

  for (int s = 0; s < info->n_sizes; s++)
    if (options->files.size_from[s])
      BALUN_TRY(balun_context_set_size(j->context, s, options->files.sizes[s], err));
  for (int i = 0; i < info->n_inputs; i++)
    BALUN_TRY(bind_input(j, i, &options->files, err));

  for (int o = 0; o < info->n_outputs; o++) {
    balun_host_array array = describe_output(j, o);
    size_t size_bytes = balun_host_array_bytes(&array);
    BALUN_TRY(balun_memory_allocate(info->device, size_bytes, &j->outputs[o], err));
    BALUN_TRY(balun_context_bind_output(j->context, o, j->outputs[o], size_bytes, err));
  }
  return BALUN_OK;
}

typedef balun_status action(const job *j, const balun_options *options, balun_error *err);

static balun_status with_job(const balun_options *options, balun_engine *engine, action *act,
                             bool is_timed, balun_error *err) {
  job j = {.info = balun_engine_describe(engine), .is_timed = is_timed};
  balun_status status = start(options, engine, &j, err);
  if (status == BALUN_OK)
    status = act(&j, options, err);

  balun_context_destroy(j.context);
  for (int i = 0; j.inputs && i < j.info->n_inputs; i++)
    balun_memory_free(j.info->device, j.inputs[i]);
  for (int o = 0; j.outputs && o < j.info->n_outputs; o++)
    balun_memory_free(j.info->device, j.outputs[o]);
  free((void *)j.inputs);
  free((void *)j.outputs);
  return status;
}

static balun_status write_output(const job *j, int output, const char *path, balun_error *err) {
  balun_host_array array = describe_output(j, output);
  if (is_on_cpu(j)) {
    array.data = j->outputs[output];
    return balun_cli_write_array(path, &array, err);
  }

  BALUN_TRY(balun_host_array_allocate(&array, err));
  balun_status status = balun_memory_read(j->info->device, j->outputs[output], array.data,
                                          balun_host_array_bytes(&array), err);
  if (status == BALUN_OK)
    status = balun_cli_write_array(path, &array, err);
  free(array.data);
  return status;
}

static json_t *outputs_json(const job *j, const balun_options *options) {
  json_t *outputs = json_array();
  for (int o = 0; o < j->info->n_outputs; o++) {
    balun_port port = j->info->outputs[o];
    port.shape = describe_output(j, o).shape;
    json_t *entry = balun_cli_json_port(j->info, &port, false);
    json_object_set_new(entry, "file", balun_cli_json_text(options->outputs[o]));
    json_array_append_new(outputs, entry);
  }
  return json_pack("{s:s, s:o}", "device", balun_device_describe(j->info->device)->name, "outputs",
                   outputs);
}

static balun_status run(const job *j, const balun_options *options, balun_error *err) {
  BALUN_TRY(balun_context_run(j->context, err));
  BALUN_TRY(balun_context_wait(j->context, err));
  for (int o = 0; o < j->info->n_outputs; o++)
    BALUN_TRY(write_output(j, o, options->outputs[o], err));
  return options->json ? balun_cli_print_json(outputs_json(j, options), err) : BALUN_OK;
}

static balun_status print_timing(const balun_engine_info *info, const balun_timing *timing,
                                 const double *kernel_us, bool as_json, balun_error *err) {
  const balun_device_info *device = balun_device_describe(info->device);
  if (as_json) {
    json_t *kernels = json_array();
    for (int k = 0; k < info->n_kernels; k++)
      json_array_append_new(kernels, json_pack("{s:o, s:f, s:i}", "name",
                                               balun_cli_json_text(info->kernels[k].name), "us",
                                               kernel_us[k], "runs", info->kernels[k].runs));
    return balun_cli_print_json(
        json_pack("{s:s, s:i, s:f, s:f, s:f, s:f, s:o, s:o*}", "device", device->name, "runs",
                  timing->runs, "device_us", timing->device_us, "call_us", timing->call_us,
                  "call_min_us", timing->call_min_us, "call_p99_us", timing->call_p99_us, "kernels",
                  kernels, "tuning", balun_cli_json_tuning(&info->tuning)),
        err);
  }

  printf("%s (%s), medians of %d runs\n", device->name, device->model, timing->runs);
  printf("%10.1f us  on the device\n", timing->device_us);
  printf("%10.1f us  to start and wait (fastest %.1f, 99th percentile %.1f)\n", timing->call_us,
         timing->call_min_us, timing->call_p99_us);
  for (int k = 0; k < info->n_kernels; k++) {
    const balun_kernel_info *kernel = &info->kernels[k];
    printf("%10.1f us  %s alone", kernel_us[k], kernel->name);
    if (kernel->runs > 1)
      printf(", for each of %d runs", kernel->runs);
    printf("\n");
  }
  balun_cli_print_tuning(&info->tuning);
  return BALUN_OK;
}

static balun_status bench(const job *j, const balun_options *options, balun_error *err) {
  balun_timing timing;
  BALUN_TRY(balun_context_benchmark(j->context, options->seconds / 2, &timing, err));
  double *kernel_us = calloc(j->info->n_kernels + 1, sizeof *kernel_us);
  if (!kernel_us)
    return balun_cli_no_memory(err);

  balun_status status =
      balun_context_benchmark_kernels(j->context, options->seconds / 2, kernel_us, err);
  if (status == BALUN_OK)
    status = print_timing(j->info, &timing, kernel_us, options->json, err);
  free(kernel_us);
  return status;
}

static balun_status profile(const job *j, const balun_options *options, balun_error *err) {
  balun_profile *result;
  BALUN_TRY(balun_context_profile(j->context, options->seconds, &result, err));
  fputs(options->json ? result->json : result->table, stdout);

  balun_status status =
      options->n_outputs ? balun_profile_save_trace(result, options->outputs[0], err) : BALUN_OK;
  balun_profile_destroy(result);
  return status;
}

balun_status balun_profile_command(const balun_options *options, balun_engine *engine,
                                   balun_error *err) {
  return with_job(options, engine, profile, true, err);
}

balun_status balun_run_command(const balun_options *options, balun_engine *engine,
                               balun_error *err) {
  return with_job(options, engine, run, false, err);
}

balun_status balun_bench_command(const balun_options *options, balun_engine *engine,
                                 balun_error *err) {
  return with_job(options, engine, bench, true, err);
}
