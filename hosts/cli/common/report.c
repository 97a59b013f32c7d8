// Failures, exit statuses, names of types, and JSON.
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/report.h"

balun_status balun_cli_fail(balun_error *err, balun_status status, const char *format, ...) {
  va_list args;
  va_start(args, format);
  vsnprintf(err->message, sizeof err->message, format, args);
  va_end(args);
  err->status = status;
  return status;
}

balun_status balun_cli_no_memory(balun_error *err) {
  return balun_cli_fail(err, BALUN_NO_MEMORY, "out of memory");
}

balun_status balun_cli_fail_on(const char *path, balun_error *err) {
  return balun_cli_fail(err, BALUN_IO, "%s: %s", path, strerror(errno));
}

balun_status balun_cli_refuse_option(int letter, char **argv, balun_error *err) {
  const char *word = argv[optind - 1];
  if (letter == ':')
    return balun_cli_fail(err, BALUN_INVALID, "%s needs a value", word);

  // Within a word of several letters, `word` is the one before it.
  bool is_long = !optopt || (strncmp(word, "--", 2) == 0 && strchr(word, '='));
  if (!is_long)
    return balun_cli_fail(err, BALUN_INVALID, "unknown option -%c", optopt);
  return balun_cli_fail(err, BALUN_INVALID, "unknown option %s", word);
}

int balun_cli_misuse(const char *command, const balun_error *err) {
  fprintf(stderr, "balun: %s\nSee 'balun %s%s--help'.\n", err->message, command,
          *command ? " " : "");
  return 2;
}

int balun_cli_exit_status(balun_status status, balun_error *err) {
  if ((fflush(stdout) != 0 || ferror(stdout)) && status == BALUN_OK)
    status = balun_cli_fail_on("standard output", err);
  if (status == BALUN_OK)
    return EXIT_SUCCESS;

  if (*err->message)
    fprintf(stderr, "balun: %s\n", err->message);
  if (status == BALUN_CANCELLED)
    raise(SIGINT);
  return EXIT_FAILURE;
}

__attribute__((format(printf, 2, 3))) static void append(balun_type_name *name, const char *format,
                                                         ...) {
  size_t length = strlen(name->text);
  va_list args;
  va_start(args, format);
  vsnprintf(name->text + length, sizeof name->text - length, format, args);
  va_end(args);
}

static balun_type_name name_type(balun_dtype dtype, const balun_shape *shape,
                                 const char *const *size_names) {
  balun_type_name name = {0};
  append(&name, "%s[", balun_dtype_name(dtype));
  for (int k = 0; k < shape->rank; k++) {
    append(&name, "%s", k ? "," : "");
    if (size_names && size_names[k])
      append(&name, "%s<=", size_names[k]);
    append(&name, "%" PRId64, shape->dims[k]);
  }
  append(&name, "]");
  return name;
}

static const char *size_name(const balun_engine_info *info, const balun_port *port, int axis) {
  return port->sizes[axis] < 0 ? NULL : info->sizes[port->sizes[axis]].name;
}

balun_type_name balun_cli_name_type(balun_dtype dtype, const balun_shape *shape) {
  return name_type(dtype, shape, NULL);
}

balun_type_name balun_cli_name_input_type(const balun_engine_info *info, const balun_port *port) {
  const char *size_names[BALUN_MAX_RANK] = {0};
  for (int k = 0; k < port->shape.rank; k++)
    size_names[k] = size_name(info, port, k);
  return name_type(port->dtype, &port->shape, size_names);
}

json_t *balun_cli_json_text(const char *text) {
  json_t *string = json_string(text);
  char *ascii = string ? NULL : strdup(text);
  if (!ascii)
    return string;

  for (char *c = ascii; *c; c++)
    if (*c & 0x80)
      *c = '?';
  string = json_string(ascii);
  free(ascii);
  return string;
}

json_t *balun_cli_json_port(const balun_engine_info *info, const balun_port *port, bool is_input) {
  json_t *shape = json_array(), *sizes = is_input && info->n_sizes ? json_array() : NULL;
  for (int k = 0; k < port->shape.rank; k++) {
    json_array_append_new(shape, json_integer(port->shape.dims[k]));
    if (sizes) {
      const char *name = size_name(info, port, k);
      json_array_append_new(sizes, name ? balun_cli_json_text(name) : json_null());
    }
  }
  return json_pack("{s:o, s:s, s:o, s:o*}", "name", balun_cli_json_text(port->name), "dtype",
                   balun_dtype_name(port->dtype), "shape", shape, "sizes", sizes);
}

balun_status balun_cli_print_json(json_t *value, balun_error *err) {
  if (!value)
    return balun_cli_no_memory(err);

  json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
  putchar('\n');
  json_decref(value);
  return BALUN_OK;
}
