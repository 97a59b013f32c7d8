// The ready kinds by name, and the streams that are made of one of them.
#include "balun/blocks.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "blocks/kinds.h"

const balun_block_kind *balun_block_kind_named(const char *name) {
  static const balun_block_kind *const lists[] = {balun_arithmetic_kinds, balun_vector_kinds,
                                                  balun_filter_kinds,     balun_phase_kinds,
                                                  balun_recursive_kinds,  balun_control_kinds};
  for (int i = 0; i < BALUN_COUNT(lists); i++)
    for (const balun_block_kind *kind = lists[i]; kind->name; kind++)
      if (strcmp(kind->name, name) == 0)
        return kind;
  return NULL;
}

#define NUMBER(name, value) \
  { name, &(double){(double)(value)}, 1, false }

// Settings end at the first without a name.
typedef struct request {
  const char *kind;
  balun_setting settings[4];
} request;

static balun_status make_stream(const balun_block_config *config, request r, balun_stream **out,
                                balun_error *err) {
  balun_block_config given = config ? *config : (balun_block_config){0};
  bool is_source = strcmp(r.kind, "signal_source") == 0;
  int n_settings = 0;
  while (n_settings < BALUN_COUNT(r.settings) && r.settings[n_settings].name)
    n_settings++;

  balun_flow *flow;
  BALUN_TRY(balun_flow_create(&flow, err));
  int wire = balun_flow_input(flow, is_source ? BALUN_U8 : given.real ? BALUN_F32 : BALUN_C64, 1);
  wire = balun_flow_add(flow, balun_block_kind_named(r.kind), 1, &wire, n_settings, r.settings);
  balun_flow_output(flow, wire, 1, 1);

  balun_status status = balun_stream_from_flow(flow, given.device, given.bound, out, err);
  balun_flow_destroy(flow);
  return status;
}

// The first setting takes its values from `taps`.
static balun_status make_filter(const balun_block_config *config, request r, const float *taps,
                                balun_stream **out, balun_error *err) {
  balun_setting *setting = &r.settings[0];
  if (!taps || setting->count < 1 || setting->count > BALUN_LONGEST_STEP)
    return balun_fail(err, BALUN_INVALID, "%s: the number of taps is %" PRId64 ": expected 1 to %d",
                      r.kind, taps ? setting->count : 0, BALUN_LONGEST_STEP);

  int64_t count = setting->count * (1 + setting->is_complex);
  double *values = malloc(count * sizeof *values);
  if (!values)
    return balun_no_memory(err);
  for (int64_t i = 0; i < count; i++)
    values[i] = taps[i];

  setting->values = values;
  balun_status status = make_stream(config, r, out, err);
  free(values);
  return status;
}

balun_status balun_fir_block(const balun_block_config *config, const float *taps, int64_t n_taps,
                             bool complex_taps, int64_t decimation, balun_stream **out,
                             balun_error *err) {
  request r = {"fir", {{"taps", NULL, n_taps, complex_taps}, NUMBER("decimation", decimation)}};
  return make_filter(config, r, taps, out, err);
}

balun_status balun_resampler_block(const balun_block_config *config, const float *taps,
                                   int64_t n_taps, int64_t up, int64_t down, balun_stream **out,
                                   balun_error *err) {
  request r = {"resampler",
               {{"taps", NULL, n_taps, false}, NUMBER("up", up), NUMBER("down", down)}};
  return make_filter(config, r, taps, out, err);
}

balun_status balun_moving_average_block(const balun_block_config *config, int64_t length,
                                        balun_stream **out, balun_error *err) {
  return make_stream(config, (request){"moving_average", {NUMBER("length", length)}}, out, err);
}

balun_status balun_delay_block(const balun_block_config *config, int64_t length, balun_stream **out,
                               balun_error *err) {
  return make_stream(config, (request){"delay", {NUMBER("length", length)}}, out, err);
}

balun_status balun_rotator_block(const balun_block_config *config, double frequency, double phase,
                                 balun_stream **out, balun_error *err) {
  request r = {"rotator", {NUMBER("frequency", frequency), NUMBER("phase", phase)}};
  return make_stream(config, r, out, err);
}

balun_status balun_signal_source_block(const balun_block_config *config, double frequency,
                                       double phase, double amplitude, balun_stream **out,
                                       balun_error *err) {
  request r = {"signal_source",
               {NUMBER("frequency", frequency), NUMBER("phase", phase),
                NUMBER("amplitude", amplitude), NUMBER("real", config && config->real)}};
  return make_stream(config, r, out, err);
}

balun_status balun_quadrature_demodulator_block(const balun_block_config *config, double gain,
                                                balun_stream **out, balun_error *err) {
  return make_stream(config, (request){"quadrature_demodulator", {NUMBER("gain", gain)}}, out, err);
}

balun_status balun_iir_block(const balun_block_config *config, const double *sections,
                             int64_t n_sections, balun_stream **out, balun_error *err) {
  int64_t count = sections && n_sections > 0 && n_sections <= 32 ? 6 * n_sections : 0;
  return make_stream(config, (request){"iir", {{"sections", sections, count, false}}}, out, err);
}

balun_status balun_agc_block(const balun_block_config *config, double rate, double reference,
                             double gain, double max_gain, balun_stream **out, balun_error *err) {
  request r = {"agc",
               {NUMBER("rate", rate), NUMBER("reference", reference), NUMBER("gain", gain),
                NUMBER("max_gain", max_gain)}};
  return make_stream(config, r, out, err);
}
