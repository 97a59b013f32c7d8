// The commands that run nothing: compile and explain.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "commands/commands.h"

static json_t *kernel_json(const balun_kernel_info *kernel, bool explained, bool with_source) {
  return json_pack("{s:o, s:I, s:i, s:I, s:f, s:i, s:o*, s:o*}", "name",
                   balun_cli_json_text(kernel->name), "groups", (json_int_t)kernel->groups, "lanes",
                   kernel->lanes, "local_bytes", (json_int_t)kernel->local_bytes, "estimated_us",
                   kernel->estimated_us, "runs", kernel->runs, "explanation",
                   explained ? balun_cli_json_text(kernel->explanation) : NULL, "source",
                   with_source ? balun_cli_json_text(kernel->source) : NULL);
}

static json_t *engine_json(const balun_engine_info *info, bool explained, bool with_source) {
  json_t *inputs = json_array(), *outputs = json_array(), *kernels = json_array();
  for (int i = 0; i < info->n_inputs; i++)
    json_array_append_new(inputs, balun_cli_json_port(info, &info->inputs[i], true));
  for (int o = 0; o < info->n_outputs; o++)
    json_array_append_new(outputs, balun_cli_json_port(info, &info->outputs[o], false));
  for (int k = 0; k < info->n_kernels; k++)
    json_array_append_new(kernels, kernel_json(&info->kernels[k], explained, with_source));

  const balun_device_info *device = balun_device_describe(info->device);
  return json_pack("{s:s, s:s, s:o, s:o, s:I, s:I, s:o, s:o*}", "device", device->name, "target",
                   device->target, "inputs", inputs, "outputs", outputs, "scratch_bytes",
                   (json_int_t)info->scratch_bytes, "constant_bytes",
                   (json_int_t)info->constant_bytes, "kernels", kernels, "tuning",
                   balun_cli_json_tuning(&info->tuning));
}

static void print_summary(const char *path, const balun_engine_info *info) {
  const balun_device_info *device = balun_device_describe(info->device);
  printf("%s: %d kernel%s for %s, %zu bytes of scratch, %zu of constants\n", path, info->n_kernels,
         info->n_kernels == 1 ? "" : "s", device->target, info->scratch_bytes,
         info->constant_bytes);

  for (const balun_port *port = info->inputs; port < info->inputs + info->n_inputs; port++)
    printf("  input   %s: %s\n", port->name, balun_cli_name_input_type(info, port).text);
  for (const balun_port *port = info->outputs; port < info->outputs + info->n_outputs; port++)
    printf("  output  %s: %s\n", port->name, balun_cli_name_type(port->dtype, &port->shape).text);
  balun_cli_print_tuning(&info->tuning);
}

static void print_lines(const char *indent, const char *text) {
  while (*text) {
    size_t length = strcspn(text, "\n");
    printf("%s%.*s\n", length ? indent : "", (int)length, text);
    text += length + (text[length] == '\n');
  }
}

balun_status balun_compile_command(const balun_options *options, balun_engine *engine,
                                   balun_error *err) {
  const char *path = options->n_outputs ? options->outputs[0] : options->program;
  if (options->n_outputs)
    BALUN_TRY(balun_engine_save(engine, path, NULL, err));

  const balun_engine_info *info = balun_engine_describe(engine);
  if (options->json)
    return balun_cli_print_json(engine_json(info, false, false), err);
  print_summary(path, info);
  return BALUN_OK;
}

balun_status balun_explain_command(const balun_options *options, balun_engine *engine,
                                   balun_error *err) {
  const balun_engine_info *info = balun_engine_describe(engine);
  if (options->json)
    return balun_cli_print_json(engine_json(info, true, !options->no_source), err);

  print_summary(options->program, info);
  const balun_kernel_info *end = info->kernels + info->n_kernels;
  for (const balun_kernel_info *kernel = info->kernels; kernel < end; kernel++) {
    printf("\n%s: %" PRId64 " group%s of %d lane%s, %zu bytes of local memory, about %.1f us",
           kernel->name, kernel->groups, kernel->groups == 1 ? "" : "s", kernel->lanes,
           kernel->lanes == 1 ? "" : "s", kernel->local_bytes, kernel->estimated_us);
    if (kernel->runs > 1)
      printf(" for each of %d runs", kernel->runs);
    printf("\n");
    print_lines("  ", kernel->explanation);
  }

  for (const balun_kernel_info *kernel = info->kernels; kernel < end && !options->no_source;
       kernel++) {
    printf("\n// ---- Source of %s\n", kernel->name);
    print_lines("", kernel->source);
  }
  return BALUN_OK;
}
