// Reading the files of a command line: the program, and inputs that suit its ports. A file may be a
// pipe, so each is read once, for both the tuner and the command.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "commands/commands.h"

// The library reads such a file itself, so only its start is read here.
static bool is_engine_file(const char *path) {
  struct stat status;
  FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rb") : NULL;
  if (!file)
    return false;

  char start[64];
  size_t size_bytes = fread(start, 1, sizeof start, file);
  fclose(file);
  return balun_is_saved_engine(start, size_bytes);
}

static balun_status open_contents(const balun_cli_contents *file, balun_device *device,
                                  balun_engine **out, balun_error *err) {
  if (balun_is_saved_engine(file->data, file->size_bytes))
    return balun_engine_from_bytes(file->data, file->size_bytes, device, out, err);

  balun_graph *graph;
  BALUN_TRY(balun_stablehlo_read(file->data, file->size_bytes, file->path, &graph, err));
  balun_status status = balun_compile(graph, device, out, err);
  balun_graph_destroy(graph);
  return status;
}

balun_status balun_cli_open_program(const char *path, const char *device_name, balun_engine **out,
                                    balun_error *err) {
  balun_device *device;
  BALUN_TRY(balun_device_open(device_name, &device, err));
  if (is_engine_file(path))
    return balun_engine_load(path, device, out, err);

  balun_cli_contents file;
  balun_status status = balun_cli_read_text(path, BALUN_MOST_PROGRAM_BYTES, &file, err);
  if (status == BALUN_OK)
    status = open_contents(&file, device, out, err);
  free(file.data);
  return status;
}

balun_status balun_cli_check_count(const char *what, const balun_port *ports, int expected,
                                   int given, balun_error *err) {
  if (given == expected)
    return BALUN_OK;

  char names[600] = "";
  for (int i = 0; i < expected; i++) {
    size_t length = strlen(names);
    snprintf(names + length, sizeof names - length, "%s%s", i ? ", " : "", ports[i].name);
  }
  return balun_cli_fail(err, BALUN_INVALID, "expected %d %s (%s), got %d", expected, what, names,
                        given);
}

static bool fits(const balun_host_array *array, const balun_port *port) {
  if (array->dtype != port->dtype || array->shape.rank != port->shape.rank)
    return false;

  for (int k = 0; k < port->shape.rank; k++) {
    int64_t length = array->shape.dims[k], bound = port->shape.dims[k];
    if (port->sizes[k] < 0 ? length != bound : length > bound)
      return false;
  }
  return true;
}

static balun_status take_sizes(balun_cli_inputs *inputs, const balun_engine_info *info,
                               const balun_port *port, const char *path, const balun_shape *shape,
                               balun_error *err) {
  for (int k = 0; k < shape->rank; k++) {
    int s = port->sizes[k];
    if (s < 0)
      continue;

    if (inputs->size_from[s] && inputs->sizes[s] != shape->dims[k])
      return balun_cli_fail(
          err, BALUN_INVALID, "%s: expected %s = %" PRId64 " as in %s, got %" PRId64, path,
          info->sizes[s].name, inputs->sizes[s], inputs->size_from[s], shape->dims[k]);
    inputs->size_from[s] = path;
    inputs->sizes[s] = shape->dims[k];
  }
  return BALUN_OK;
}

static balun_status read_input(balun_cli_inputs *inputs, const balun_engine_info *info,
                               const balun_port *port, const char *path, const char *format,
                               balun_host_array *array, balun_error *err) {
  // A file may hold doubles. The rest is so that one of the wrong shape is mostly told so.
  size_t most_bytes = 2 * balun_port_bytes(port) + (256 << 20);

  BALUN_TRY(balun_cli_is_raw_input(path, format)
                ? balun_cli_read_raw_input(path, format, port, array, err)
                : balun_cli_read_array(path, port->dtype, most_bytes, array, err));
  if (!fits(array, port))
    return balun_cli_fail(err, BALUN_INVALID, "%s: expected %s for input '%s', got %s", path,
                          balun_cli_name_input_type(info, port).text, port->name,
                          balun_cli_name_type(array->dtype, &array->shape).text);
  return take_sizes(inputs, info, port, path, &array->shape, err);
}

balun_status balun_cli_read_inputs(const balun_options *options, const balun_engine_info *info,
                                   balun_cli_inputs *out, balun_error *err) {
  BALUN_TRY(
      balun_cli_check_count("input files", info->inputs, info->n_inputs, options->n_inputs, err));
  out->arrays = calloc(info->n_inputs + 1, sizeof *out->arrays);
  if (!out->arrays)
    return balun_cli_no_memory(err);

  out->count = info->n_inputs;
  for (int i = 0; i < out->count; i++)
    BALUN_TRY(read_input(out, info, &info->inputs[i], options->inputs[i], options->format,
                         &out->arrays[i], err));
  return BALUN_OK;
}

void balun_cli_free_inputs(const balun_cli_inputs *inputs) {
  for (int i = 0; i < inputs->count; i++)
    free(inputs->arrays[i].data);
  free(inputs->arrays);
}

// Noise in [-1, 1] for 32- and 64-bit floats, so that factorizations and branches see no degenerate
// input; zeros for other types, which may be indices.
balun_status balun_cli_invent_array(balun_host_array *array, balun_error *err) {
  BALUN_TRY(balun_host_array_allocate(array, err));

  size_t size_bytes = balun_host_array_bytes(array);
  if (array->dtype == BALUN_F32 || array->dtype == BALUN_C64)
    for (size_t i = 0; i < size_bytes / sizeof(float); i++)
      ((float *)array->data)[i] = (float)(2 * drand48() - 1);
  if (array->dtype == BALUN_F64 || array->dtype == BALUN_C128)
    for (size_t i = 0; i < size_bytes / sizeof(double); i++)
      ((double *)array->data)[i] = 2 * drand48() - 1;
  return BALUN_OK;
}
