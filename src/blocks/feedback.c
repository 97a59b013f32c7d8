// Blocks in which each sample depends on the one before. They loop over a static block that may be
// partly filled, and the state stands still past the clock's count.
#include <inttypes.h>
#include <math.h>

#include "base/numbers.h"
#include "blocks/draft.h"

// A short push costs as much as a whole block.
enum { MOST_SAMPLES = 512, MOST_SECTIONS = 32, MOST_STATES = 2 * MOST_SECTIONS };
enum { COUNTER, RESULTS, STATES }; // the loop's carries

typedef struct recursion {
  int n_states;
  balun_dtype state_dtype;
  const double *parameters;
  // Gives one sample's result, and replaces the scalars in `states`.
  balun_tensor *(*advance)(balun_graph *g, const struct recursion *r, balun_tensor **states,
                           balun_tensor *x);

  int64_t length;
  balun_tensor *block, *count;
} recursion;

static balun_tensor *has_more(balun_graph *g, balun_tensor *const *carries, void *user) {
  const recursion *r = user;
  return balun_binary(g, BALUN_LESS, carries[COUNTER],
                      balun_scalar(g, BALUN_I32, (double)r->length));
}

static void take_sample(balun_graph *g, balun_tensor *const *carries, balun_tensor **next,
                        void *user) {
  const recursion *r = user;
  balun_tensor *i = carries[COUNTER];
  balun_tensor *x = balun_dynamic_slice(g, r->block, &i, (int64_t[]){1});
  for (int k = STATES; k < STATES + r->n_states; k++)
    next[k] = carries[k];
  balun_tensor *y = r->advance(g, r, next + STATES, balun_reshape(g, x, (balun_shape){0}));

  balun_tensor *is_new = balun_binary(g, BALUN_LESS, i, r->count);
  for (int k = STATES; k < STATES + r->n_states; k++)
    next[k] = balun_select(g, is_new, next[k], carries[k]);

  y = balun_reshape(g, y, (balun_shape){1, {1}});
  next[RESULTS] = balun_dynamic_update_slice(g, carries[RESULTS], y, &i);
  next[COUNTER] = balun_binary(g, BALUN_ADD, i, balun_scalar(g, BALUN_I32, 1));
}

static balun_status finish(balun_draft *d, recursion *r, balun_stream **out, balun_error *err) {
  balun_graph *g = d->g;
  balun_tensor *carries[STATES + MOST_STATES];
  for (int k = 0; k < r->n_states; k++)
    carries[STATES + k] = balun_input(g, "state", r->state_dtype, (balun_shape){0});

  r->length = balun_min(d->bound, MOST_SAMPLES);
  balun_shape shape = {1, {r->length}};
  r->block = balun_input(g, "x", d->dtype, shape);
  r->count = balun_convert(g, balun_draft_clock(d, BALUN_CLOCK_COUNT), BALUN_I32);
  d->stream.step = 1;

  carries[COUNTER] = balun_scalar(g, BALUN_I32, 0);
  carries[RESULTS] = balun_broadcast(g, balun_scalar(g, d->dtype, 0), shape, (int[]){0});
  balun_while(g, &(balun_loop_config){STATES + r->n_states, has_more, take_sample, r}, carries);

  for (int k = 0; k < r->n_states; k++)
    balun_output(g, "state", carries[STATES + k]);
  return balun_draft_finish(d, carries[RESULTS], out, err);
}

// ---- IIR filters, in transposed direct form II

static balun_tensor *advance_sections(balun_graph *g, const recursion *r, balun_tensor **states,
                                      balun_tensor *x) {
  for (int section = 0; section < r->n_states / 2; section++) {
    const double *b = r->parameters + 6 * section, *a = b + 3;
    balun_tensor **z = states + 2 * section;

    balun_tensor *y = balun_binary(g, BALUN_ADD, balun_scaled(g, x, b[0] / a[0]), z[0]);
    z[0] = balun_binary(g, BALUN_ADD, balun_scaled(g, x, b[1] / a[0]), z[1]);
    z[1] = balun_scaled(g, x, b[2] / a[0]);
    for (int k = 0; k < 2; k++)
      z[k] = balun_binary(g, BALUN_SUBTRACT, z[k], balun_scaled(g, y, a[k + 1] / a[0]));
    x = y;
  }
  return x;
}

balun_status balun_iir_block(const balun_block_config *config, const double *sections,
                             int64_t n_sections, balun_stream **out, balun_error *err) {
  if (!sections || n_sections < 1 || n_sections > MOST_SECTIONS)
    return balun_fail(err, BALUN_INVALID, "iir: got %" PRId64 " sections, need 1 to %d",
                      sections ? n_sections : 0, MOST_SECTIONS);
  for (int k = 0; k < 6 * n_sections; k++)
    if (!isfinite(sections[k] / sections[k / 6 * 6 + 3]))
      return balun_fail(err, BALUN_INVALID, "iir: section %d is not finite, or its a0 is 0", k / 6);

  balun_draft d;
  BALUN_TRY(balun_draft_start(config, &d, err));
  recursion r = {2 * (int)n_sections, d.dtype, sections, .advance = advance_sections};
  return finish(&d, &r, out, err);
}

// ---- Automatic gain control

enum { RATE, REFERENCE, MAX_GAIN };

static balun_tensor *advance_gain(balun_graph *g, const recursion *r, balun_tensor **gain,
                                  balun_tensor *x) {
  balun_tensor *y = balun_times(g, x, *gain);
  balun_tensor *reference = balun_scalar(g, BALUN_F32, r->parameters[REFERENCE]);
  balun_tensor *error = balun_binary(g, BALUN_SUBTRACT, reference, balun_unary(g, BALUN_ABS, y));

  *gain = balun_binary(g, BALUN_ADD, *gain, balun_scaled(g, error, r->parameters[RATE]));
  *gain =
      balun_binary(g, BALUN_MINIMUM, *gain, balun_scalar(g, BALUN_F32, r->parameters[MAX_GAIN]));
  return y;
}

balun_status balun_agc_block(const balun_block_config *config, double rate, double reference,
                             double gain, double max_gain, balun_stream **out, balun_error *err) {
  if (!(rate >= 0 && reference >= 0 && max_gain > 0 && isfinite(rate + reference + gain)))
    return balun_fail(err, BALUN_INVALID,
                      "agc: need a finite gain, a finite rate and reference from 0, and a "
                      "max_gain above 0");

  balun_draft d;
  BALUN_TRY(balun_draft_start(config, &d, err));
  float first_gain = (float)gain;
  d.stream.state = &first_gain;
  d.stream.state_bytes = sizeof first_gain;

  const double parameters[] = {[RATE] = rate, [REFERENCE] = reference, [MAX_GAIN] = max_gain};
  recursion r = {1, BALUN_F32, parameters, .advance = advance_gain};
  return finish(&d, &r, out, err);
}
