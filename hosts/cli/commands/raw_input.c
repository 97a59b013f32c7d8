// An engine's input from raw samples or SigMF. These have no shape, so they take the port's.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "commands/commands.h"
#include "files/recording.h"

bool balun_cli_is_raw_input(const char *path, const char *format) {
  balun_encoding encoding;
  const char *dot = strrchr(path, '.');
  return balun_has_ending(path, ".sigmf-meta") || balun_has_ending(path, ".sigmf-data") ||
         (dot && balun_parse_encoding(dot + 1, &encoding)) ||
         (format && !balun_has_ending(path, ".npy") && !balun_has_ending(path, ".wav"));
}

// Gives floats along one axis, and stops at the first sample past `most_floats`.
static balun_status read_floats(balun_recording *r, int64_t most_floats, balun_host_array *out,
                                balun_error *err) {
  int64_t per_sample = balun_recording_floats(r), room = most_floats / per_sample + 1;
  *out = (balun_host_array){BALUN_F32, {1, {room * per_sample}}, NULL};
  BALUN_TRY(balun_host_array_allocate(out, err));

  while (!r->ended && r->samples_read < room) {
    float *next = (float *)out->data + r->samples_read * per_sample;
    int64_t count;
    BALUN_TRY(balun_recording_read(r, next, room - r->samples_read, &count, err));
  }
  if (r->stray_bytes)
    return balun_cli_fail(err, BALUN_INVALID, "%s: ends in the middle of a sample", r->name);
  out->shape.dims[0] = r->samples_read * per_sample;
  return BALUN_OK;
}

static void restore_counts(balun_host_array *array) {
  for (int64_t i = 0; i < array->shape.dims[0]; i++) {
    int16_t count = (int16_t)(((float *)array->data)[i] * 32768);
    memcpy((int16_t *)array->data + i, &count, sizeof count);
  }
  array->dtype = BALUN_I16;
}

static void give_type(const balun_recording *r, balun_dtype wanted, balun_host_array *array) {
  if (wanted == BALUN_I16 && r->encoding.kind == 'i' && r->encoding.part_bytes == 2) {
    restore_counts(array);
  } else if (r->encoding.is_complex || (wanted == BALUN_C64 && r->channels == 2)) {
    array->dtype = BALUN_C64;
    array->shape.dims[0] /= 2;
  }
}

// One channel is cut into the port's rows, and several are an axis of their own.
static void give_shape(const balun_recording *r, const balun_port *port, balun_shape *shape) {
  int64_t count = shape->dims[0], row = 1;
  if (r->channels > 1) {
    if (count > r->samples_read)
      *shape = (balun_shape){2, {r->samples_read, count / r->samples_read}};
    return;
  }

  for (int k = 1; k < port->shape.rank; k++)
    row *= port->sizes[k] < 0 ? port->shape.dims[k] : 0;
  if (port->shape.rank > 0 && row > 0 && count % row == 0) {
    *shape = port->shape;
    shape->dims[0] = count / row;
  }
}

static balun_status read_all(balun_recording *r, const balun_port *port, balun_host_array *out,
                             balun_error *err) {
  int64_t n_elements = balun_shape_elements(&port->shape);
  BALUN_TRY(read_floats(r, 2 * n_elements, out, err));
  if (!r->ended)
    return balun_cli_fail(err, BALUN_INVALID,
                          "%s: is longer than input '%s', which has %" PRId64 " elements", r->name,
                          port->name, n_elements);

  give_type(r, port->dtype, out);
  give_shape(r, port, &out->shape);
  return BALUN_OK;
}

balun_status balun_cli_read_raw_input(const char *path, const char *format, const balun_port *port,
                                      balun_host_array *out, balun_error *err) {
  balun_recording *r = calloc(1, sizeof *r);
  if (!r)
    return balun_cli_no_memory(err);

  balun_status status = balun_recording_open(path, format, r, err);
  if (status == BALUN_OK)
    status = read_all(r, port, out, err);
  balun_recording_close(r);
  free(r);
  return status;
}
