// What `balun nr receive` reads: a grid of any usual type, or one slot of samples. A file is a grid
// if its last axes are those of one. It is as wide as its configurations say, and is then fitted to
// the receiver, which may have been built for another width.
#include <stdlib.h>
#include <string.h>

#include "nr/nr.h"

// Replaces `array` by what a graph of one input and one output makes of it.
static balun_status apply(const balun_graph *g, balun_host_array *array, balun_error *err) {
  balun_device *cpu;
  balun_engine *engine;
  BALUN_TRY(balun_device_open("cpu", &cpu, err));
  BALUN_TRY(balun_compile(g, cpu, &engine, err));

  const balun_port *port = balun_engine_describe(engine)->outputs;
  balun_host_array result = {port->dtype, port->shape, NULL};
  balun_context *context = NULL;
  bool failed =
      balun_host_array_allocate(&result, err) || balun_context_create(engine, &context, err);
  balun_host_input in = {NULL, array->data, balun_host_array_bytes(array)};
  balun_host_output out = {NULL, result.data, balun_host_array_bytes(&result)};
  failed = failed || balun_context_run_from_host(context, 1, &in, 1, &out, err);
  balun_context_destroy(context);
  balun_engine_destroy(engine);

  free(array->data);
  array->dtype = result.dtype;
  array->shape = result.shape;
  array->data = out.data;
  return failed ? err->status : BALUN_OK;
}

static balun_status demodulate(const balun_cli_nr_options *options, const balun_nr_carrier *carrier,
                               int n_prb, balun_host_array *array, balun_error *err) {
  int64_t n_samples = array->shape.dims[array->shape.rank - 1];
  int64_t n_rows = balun_shape_elements(&array->shape) / n_samples;
  const double values[] = {
      (double)n_rows,       (double)n_samples,  n_prb, carrier->subcarrier_spacing,
      carrier->slot_number, options->carrier_hz};
  balun_cli_built_in program = {"demodulator", NULL, sizeof values / sizeof *values, values};

  balun_graph *g;
  BALUN_TRY(balun_cli_trace_graph(&program, "the OFDM demodulator", &g, err));
  balun_status status = apply(g, array, err);
  balun_graph_destroy(g);
  return status;
}

static balun_status narrow_to_float16(balun_host_array *array, balun_error *err) {
  balun_graph *g;
  BALUN_TRY(balun_graph_create(&g, err));
  balun_shape pairs = array->shape;
  pairs.dims[pairs.rank++] = 2;
  balun_output(g, "grid", balun_convert(g, balun_input(g, "grid", BALUN_F32, pairs), BALUN_F16));

  balun_status status = apply(g, array, err);
  balun_graph_destroy(g);
  return status;
}

// Gives a grid `width` subcarriers, by adding empty ones or dropping its last.
static balun_status set_width(balun_host_array *grid, int width, balun_error *err) {
  if (grid->shape.dims[3] == width)
    return BALUN_OK;
  balun_host_array result = {grid->dtype, grid->shape, NULL};
  result.shape.dims[3] = width;
  BALUN_TRY(balun_host_array_allocate(&result, err));

  size_t element_bytes = balun_dtype_size(grid->dtype) * (grid->dtype == BALUN_F16 ? 2 : 1);
  size_t from = element_bytes * grid->shape.dims[3], to = element_bytes * width;
  for (size_t row = 0; row < balun_host_array_bytes(grid) / from; row++)
    memcpy((char *)result.data + row * to, (char *)grid->data + row * from, from < to ? from : to);

  free(grid->data);
  *grid = result;
  return BALUN_OK;
}

// The PRBs of the widest grid among the configurations of `cell`, or of all if that is unset.
static int configured_prbs(const balun_cli_nr_slot *slot, int cell) {
  int n_prb = 0;
  for (const balun_nr_config *c = slot->configs; c < slot->configs + slot->count; c++) {
    balun_nr_grant grant;
    if ((cell == BALUN_NR_UNSET || c->cell == cell) &&
        balun_nr_config_check(c, &grant, NULL) == BALUN_OK && grant.grid_n_prb > n_prb)
      n_prb = grant.grid_n_prb;
  }
  return n_prb;
}

// Samples of several cells share one transform, and a grid's width decides where its middle is.
static bool have_one_numerology(const balun_cli_nr_slot *slot, int n_prb) {
  const balun_nr_config *first = slot->configs;
  for (const balun_nr_config *c = first; c < first + slot->count; c++)
    if (c->carrier.subcarrier_spacing != first->carrier.subcarrier_spacing ||
        c->carrier.slot_number != first->carrier.slot_number ||
        ((c == first || c->cell != c[-1].cell) && configured_prbs(slot, c->cell) != n_prb))
      return false;
  return true;
}

balun_status balun_cli_nr_read_grid(const balun_cli_nr_options *options, const char *path,
                                    const balun_cli_nr_slot *slot, int n_prb, bool as_float16,
                                    balun_host_array *out, balun_error *err) {
  BALUN_TRY(balun_cli_read_array(path, BALUN_C64, BALUN_MOST_ARRAY_BYTES, out, err));
  balun_type_name found = balun_cli_name_type(out->dtype, &out->shape);

  const balun_shape shape = out->shape;
  bool in_pairs = out->dtype == BALUN_F16 && shape.rank > 0 && shape.dims[shape.rank - 1] == 2;
  int rank = shape.rank - in_pairs, own_prbs = configured_prbs(slot, BALUN_NR_UNSET);
  int width = BALUN_NR_SUBCARRIERS * own_prbs, engine_width = BALUN_NR_SUBCARRIERS * n_prb;
  int64_t length = rank > 0 && balun_shape_elements(&shape) > 0 ? shape.dims[rank - 1] : 0;

  bool has_symbols = rank >= 2 && shape.dims[rank - 2] == BALUN_NR_SYMBOLS &&
                     length <= (int64_t)BALUN_NR_SUBCARRIERS * BALUN_NR_MAX_PRB;
  bool is_grid = has_symbols && (in_pairs || out->dtype == BALUN_C64) && rank <= 4 &&
                 (length == width || length == engine_width);
  bool is_samples = !has_symbols && out->dtype == BALUN_C64 && rank <= 3 &&
                    length > (int64_t)BALUN_NR_SYMBOLS * width;
  if (!is_grid && !is_samples)
    return balun_cli_fail(err, BALUN_INVALID,
                          "%s: expected a complex grid [antenna, 14, %d] or one slot of samples "
                          "[antenna, sample], got %s",
                          path, width, found.text);

  int n_leading = rank - (is_grid ? 2 : 1);
  if (is_samples && !have_one_numerology(slot, own_prbs))
    return balun_cli_fail(
        err, BALUN_INVALID,
        "%s: samples need all cells to have one spacing, slot number and carrier.n_size_grid",
        path);
  if (is_samples)
    BALUN_TRY(demodulate(options, &slot->configs[0].carrier, own_prbs, out, err));

  int64_t cells = n_leading == 2 ? shape.dims[0] : 1;
  int64_t antennas = n_leading ? shape.dims[n_leading - 1] : 1;
  out->shape =
      (balun_shape){4 + in_pairs, {cells, antennas, BALUN_NR_SYMBOLS, is_grid ? length : width, 2}};
  BALUN_TRY(set_width(out, engine_width, err));
  return as_float16 && !in_pairs ? narrow_to_float16(out, err) : BALUN_OK;
}
