// Blocks that make or measure a phase. An oscillator's is a 64-bit fraction of a turn: the sample's
// position times a fixed increment, in integers that wrap as the circle does. So no error adds up,
// and only the last step, to an angle below pi, is rounded.
#include <math.h>

#include "blocks/draft.h"

static balun_tensor *fraction_of_turn(balun_graph *g, double turns) {
  double part = remainder(turns, 1);
  uint64_t size = (uint64_t)ldexp(fabs(part), 64);
  uint64_t word = part < 0 ? -size : size;
  return balun_constant(g, BALUN_U64, (balun_shape){0}, &word);
}

// exp(j (2 pi frequency i + phase)) for each sample of x, with its run-time length.
static balun_tensor *oscillate(balun_draft *d, balun_tensor *x, double frequency, double phase) {
  balun_graph *g = d->g;
  if (!x)
    return NULL;

  balun_tensor *offsets = balun_iota(g, BALUN_U64, *balun_tensor_shape(x), 0);
  offsets = balun_select(g, balun_binary(g, BALUN_EQUAL, x, x), offsets, offsets);
  balun_tensor *at =
      balun_binary(g, BALUN_ADD, offsets, balun_draft_clock(d, BALUN_CLOCK_POSITION));

  balun_tensor *turn = balun_binary(g, BALUN_MULTIPLY, at, fraction_of_turn(g, frequency));
  turn = balun_binary(g, BALUN_ADD, turn, fraction_of_turn(g, phase / (2 * M_PI)));
  turn = balun_binary(g, BALUN_SHIFT_RIGHT_LOGICAL, turn, balun_scalar(g, BALUN_U64, 32));
  turn = balun_bitcast(g, balun_convert(g, turn, BALUN_U32), BALUN_I32);

  balun_tensor *angle = balun_scaled(g, balun_convert(g, turn, BALUN_F32), ldexp(M_PI, -31));
  return balun_binary(g, BALUN_COMPLEX, balun_unary(g, BALUN_COS, angle),
                      balun_unary(g, BALUN_SIN, angle));
}

static balun_status check_tone(double frequency, double phase, balun_error *err) {
  if (isfinite(frequency) && isfinite(phase))
    return BALUN_OK;
  return balun_fail(err, BALUN_INVALID, "got frequency %g and phase %g, need finite ones",
                    frequency, phase);
}

balun_status balun_rotator_block(const balun_block_config *config, double frequency, double phase,
                                 balun_stream **out, balun_error *err) {
  balun_draft d;
  BALUN_TRY(check_tone(frequency, phase, err));
  BALUN_TRY(balun_draft_start(config, &d, err));

  balun_tensor *x = balun_draft_samples(&d, 0, 1);
  balun_tensor *tone = oscillate(&d, x, frequency, phase);
  balun_tensor *y = balun_binary(d.g, BALUN_MULTIPLY, balun_convert(d.g, x, BALUN_C64), tone);
  return balun_draft_finish(&d, y, out, err);
}

balun_status balun_signal_source_block(const balun_block_config *config, double frequency,
                                       double phase, double amplitude, balun_stream **out,
                                       balun_error *err) {
  balun_draft d;
  BALUN_TRY(check_tone(frequency, phase, err));
  BALUN_TRY(balun_draft_start(config, &d, err));

  bool real = d.dtype == BALUN_F32;
  d.dtype = BALUN_U8;
  balun_tensor *tone = oscillate(&d, balun_draft_samples(&d, 0, 1), frequency, phase);
  if (real)
    tone = balun_unary(d.g, BALUN_REAL, tone);
  return balun_draft_finish(&d, balun_scaled(d.g, tone, amplitude), out, err);
}

balun_status balun_quadrature_demodulator_block(const balun_block_config *config, double gain,
                                                balun_stream **out, balun_error *err) {
  if (config && config->real)
    return balun_fail(err, BALUN_INVALID, "quadrature demodulator: needs complex samples");
  balun_draft d;
  BALUN_TRY(balun_draft_start(config, &d, err));

  balun_graph *g = d.g;
  balun_tensor *x = balun_draft_samples(&d, 1, 1);
  balun_tensor *before = balun_unary(g, BALUN_CONJ, balun_trim(g, x, 0, 1));
  balun_tensor *turn = balun_binary(g, BALUN_MULTIPLY, balun_trim(g, x, 1, 0), before);
  balun_tensor *angle = balun_binary(g, BALUN_ATAN2, balun_unary(g, BALUN_IMAG, turn),
                                     balun_unary(g, BALUN_REAL, turn));

  // Silence would otherwise give 0 or pi, by the signs of its zeros.
  balun_tensor *silent = balun_binary(g, BALUN_EQUAL, turn, balun_scalar(g, BALUN_C64, 0));
  angle = balun_select(g, silent, balun_scalar(g, BALUN_F32, 0), angle);
  return balun_draft_finish(&d, balun_scaled(g, angle, gain), out, err);
}
