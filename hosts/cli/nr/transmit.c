// `balun nr transmit`: a file of bits to the grid of one slot.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "nr/nr.h"

typedef struct job {
  balun_cli_nr_slot slot;
  balun_host_array bits, grid;
  uint8_t *bytes;
  const uint8_t **payloads;
  balun_nr_transmitter *transmitter;
  balun_nr_transmission *transmission;
} job;

// Gives 0, 1, or anything else for an element that is neither.
static double element(const balun_host_array *array, int64_t i) {
  if (array->dtype == BALUN_F32)
    return ((const float *)array->data)[i];
  if (array->dtype == BALUN_F64)
    return ((const double *)array->data)[i];

  size_t size = balun_dtype_size(array->dtype);
  return size == 1   ? ((const uint8_t *)array->data)[i]
         : size == 2 ? ((const uint16_t *)array->data)[i]
         : size == 4 ? ((const uint32_t *)array->data)[i]
                     : (double)((const uint64_t *)array->data)[i];
}

static balun_status pack_payloads(job *j, const char *path, balun_error *err) {
  int64_t n_bits = balun_shape_elements(&j->bits.shape), expected = 0;
  j->bytes = calloc(n_bits / 8 + 1, 1);
  j->payloads = (const uint8_t **)calloc(j->slot.count, sizeof *j->payloads);
  if (!j->bytes || !j->payloads)
    return balun_cli_no_memory(err);

  for (int i = 0; i < j->slot.count; i++) {
    balun_nr_grant grant;
    BALUN_TRY(balun_nr_config_check(&j->slot.configs[i], &grant, err));
    j->payloads[i] = expected < n_bits ? j->bytes + expected / 8 : NULL;
    expected += grant.tb_size;
  }
  balun_dtype type = j->bits.dtype;
  if (n_bits != expected || type == BALUN_F16 || type == BALUN_BF16 || type >= BALUN_C64)
    return balun_cli_fail(err, BALUN_INVALID, "%s: expected %" PRId64 " bits as uint8, got %s",
                          path, expected, balun_cli_name_type(type, &j->bits.shape).text);

  for (int64_t i = 0; i < n_bits; i++) {
    double bit = element(&j->bits, i);
    if (bit != 0 && bit != 1)
      return balun_cli_fail(err, BALUN_INVALID, "%s: element %" PRId64 " is neither 0 nor 1", path,
                            i);
    j->bytes[i / 8] |= (bit == 1) << (7 - i % 8);
  }
  return BALUN_OK;
}

static balun_status open_transmitter(const balun_cli_nr_options *options, job *j,
                                     balun_error *err) {
  if (options->saved)
    return balun_nr_transmitter_load(options->saved, options->device, &j->transmitter, err);

  balun_nr_bounds bounds = {.bits_per_symbol = 8}; // so that one engine serves every MCS
  BALUN_TRY(balun_nr_bounds_widen(&bounds, j->slot.count, j->slot.configs, err));
  return balun_cli_nr_transmitter(&bounds, options->device, &j->transmitter, err);
}

static balun_status transmit(const balun_cli_nr_options *options, job *j, balun_error *err) {
  BALUN_TRY(balun_cli_nr_read_slot(options->words[0], &j->slot, err));
  BALUN_TRY(
      balun_cli_read_array(options->words[1], BALUN_U8, BALUN_MOST_ARRAY_BYTES, &j->bits, err));
  BALUN_TRY(pack_payloads(j, options->words[1], err));
  BALUN_TRY(open_transmitter(options, j, err));

  const balun_port *port =
      balun_engine_describe(balun_nr_transmitter_engine(j->transmitter))->outputs;
  j->grid = (balun_host_array){port->dtype, port->shape, NULL};
  balun_shape *shape = &j->grid.shape;
  if (shape->dims[0] == 1)
    memmove(shape->dims, shape->dims + 1, --shape->rank * sizeof *shape->dims);
  BALUN_TRY(balun_host_array_allocate(&j->grid, err));

  BALUN_TRY(balun_nr_transmission_create(j->transmitter, &j->transmission, err));
  BALUN_TRY(balun_nr_transmission_start(j->transmission, j->slot.count, j->slot.configs,
                                        j->payloads, j->grid.data, err));
  BALUN_TRY(balun_context_wait(balun_nr_transmission_buffers(j->transmission).context, err));
  return balun_cli_write_array(options->output, &j->grid, err);
}

balun_status balun_nr_transmit_command(const balun_cli_nr_options *options, balun_error *err) {
  job j = {0};
  balun_status status = transmit(options, &j, err);
  balun_nr_transmission_destroy(j.transmission);
  balun_nr_transmitter_destroy(j.transmitter);
  free(j.slot.configs);
  free(j.bits.data);
  free(j.grid.data);
  free(j.bytes);
  free((void *)j.payloads);
  return status;
}
