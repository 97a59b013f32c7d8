// Rules for random numbers. Threefry and Philox are the counter-based ciphers of Salmon and others,
// "Parallel random numbers: as easy as 1, 2, 3". Counters and results are laid out as in XLA, so
// that a state gives the same bits here as there.
#include <math.h>

#include "stablehlo/lower.h"

// Scalars of type uint64. Threefry's counter has no upper half.
typedef struct generator {
  balun_tensor *key, *counter, *upper_counter;
} generator;

static balun_tensor *low_word(balun_graph *g, balun_tensor *x) {
  return balun_convert(g, x, BALUN_U32);
}

static balun_tensor *high_word(balun_graph *g, balun_tensor *x) {
  return low_word(g, balun_with_number(g, BALUN_SHIFT_RIGHT_LOGICAL, x, 32));
}

static balun_tensor *joined(balun_graph *g, balun_tensor *const *words) {
  balun_tensor *high =
      balun_with_number(g, BALUN_SHIFT_LEFT, balun_convert(g, words[1], BALUN_U64), 32);
  return balun_binary(g, BALUN_OR, balun_convert(g, words[0], BALUN_U64), high);
}

static generator advanced(balun_graph *g, generator state, balun_tensor *steps) {
  balun_tensor *counter = balun_binary(g, BALUN_ADD, state.counter, steps);
  balun_tensor *carry = balun_convert(g, balun_binary(g, BALUN_LESS, counter, steps), BALUN_U64);
  return (generator){state.key, counter, balun_binary(g, BALUN_ADD, state.upper_counter, carry)};
}

// Returns the next `count` states as vectors, and moves past them.
static generator take(balun_graph *g, generator *state, int64_t count) {
  generator taken = advanced(g, *state, balun_iota(g, BALUN_U64, (balun_shape){1, {count}}, 0));
  *state = advanced(g, *state, balun_scalar(g, BALUN_U64, (double)count));
  return taken;
}

// ---- Threefry 2x32, with 20 rounds

static balun_tensor *rotated(balun_graph *g, balun_tensor *x, int bits) {
  return balun_binary(g, BALUN_OR, balun_with_number(g, BALUN_SHIFT_LEFT, x, bits),
                      balun_with_number(g, BALUN_SHIFT_RIGHT_LOGICAL, x, 32 - bits));
}

static void threefry(balun_graph *g, generator state, balun_tensor *x[2]) {
  static const int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  balun_tensor *keys[3] = {low_word(g, state.key), high_word(g, state.key)};
  keys[2] =
      balun_with_number(g, BALUN_XOR, balun_binary(g, BALUN_XOR, keys[0], keys[1]), 0x1BD11BDA);
  x[0] = balun_binary(g, BALUN_ADD, low_word(g, state.counter), keys[0]);
  x[1] = balun_binary(g, BALUN_ADD, high_word(g, state.counter), keys[1]);

  for (int round = 1; round <= 20; round++) {
    x[0] = balun_binary(g, BALUN_ADD, x[0], x[1]);
    x[1] = balun_binary(g, BALUN_XOR, rotated(g, x[1], rotations[(round - 1) % 8]), x[0]);
    if (round % 4)
      continue;
    int n = round / 4;
    x[0] = balun_binary(g, BALUN_ADD, x[0], keys[n % 3]);
    x[1] = balun_binary(g, BALUN_ADD, x[1], balun_with_number(g, BALUN_ADD, keys[(n + 1) % 3], n));
  }
}

// The first axis of even length, or else the first of the longest.
static int axis_to_halve(const balun_shape *shape) {
  int longest = 0;
  for (int k = 0; k < shape->rank; k++) {
    if (shape->dims[k] % 2 == 0)
      return k;
    if (shape->dims[k] > shape->dims[longest])
      longest = k;
  }
  return longest;
}

// A counter's two words are one long element, or neighbours along one axis.
static balun_tensor *threefry_bits(const balun_site *s, generator *state, balun_shape shape,
                                   bool is_long) {
  balun_graph *g = s->g;
  balun_tensor *words[2];
  if (is_long) {
    threefry(g, take(g, state, balun_shape_elements(&shape)), words);
    return joined(g, words);
  }

  if (!shape.rank)
    shape = (balun_shape){1, {1}};
  int axis = axis_to_halve(&shape);
  int64_t length = shape.dims[axis];
  shape.dims[axis] = balun_ceil_div(length, 2);
  threefry(g, take(g, state, balun_shape_elements(&shape)), words);
  for (int i = 0; i < 2; i++)
    words[i] = balun_reshape(g, words[i], shape);

  shape.dims[axis] *= 2;
  balun_tensor *pairs = balun_reshape(g, balun_stack(s, 2, words, axis + 1), shape);
  return balun_slice_axis(g, pairs, axis, 0, length, 1);
}

// ---- Philox 4x32, with 10 rounds

static void philox(balun_graph *g, generator state, balun_tensor *x[4]) {
  static const uint32_t multipliers[] = {0xCD9E8D57, 0xD2511F53};
  static const uint32_t key_steps[] = {0x9E3779B9, 0xBB67AE85};
  balun_tensor *keys[] = {low_word(g, state.key), high_word(g, state.key)};
  x[0] = low_word(g, state.counter);
  x[1] = high_word(g, state.counter);
  x[2] = low_word(g, state.upper_counter);
  x[3] = high_word(g, state.upper_counter);

  for (int round = 0; round < 10; round++) {
    balun_tensor *factors[] = {x[2], x[0]}, **pair = x;
    for (int i = 0; i < 2; i++, pair += 2) {
      balun_tensor *product = balun_with_number(
          g, BALUN_MULTIPLY, balun_convert(g, factors[i], BALUN_U64), multipliers[i]);
      pair[0] = balun_binary(g, BALUN_XOR, high_word(g, product),
                             balun_binary(g, BALUN_XOR, pair[1], keys[i]));
      pair[1] = low_word(g, product);
      keys[i] = balun_with_number(g, BALUN_ADD, keys[i], key_steps[i]);
    }
  }
}

// A counter's words follow each other in row-major order.
static balun_tensor *philox_bits(const balun_site *s, generator *state, balun_shape shape,
                                 bool is_long) {
  balun_graph *g = s->g;
  int per_counter = is_long ? 2 : 4;
  int64_t count = balun_shape_elements(&shape), n_counters = balun_ceil_div(count, per_counter);
  balun_tensor *words[4];
  philox(g, take(g, state, n_counters), words);
  if (is_long) {
    words[0] = joined(g, words);
    words[1] = joined(g, words + 2);
  }

  balun_tensor *all = balun_reshape(g, balun_stack(s, per_counter, words, 1),
                                    (balun_shape){1, {n_counters * per_counter}});
  return balun_slice_axis(g, all, 0, 0, count, 1);
}

// ---- Rules

static balun_tensor *state_word(const balun_site *s, int position) {
  balun_tensor *word = balun_slice_axis(s->g, s->in[0], 0, position, position + 1, 1);
  return balun_reshape(s->g, word, (balun_shape){0});
}

// The default is Philox, as on XLA's CPU and GPU. A state of two words lends it the key as the
// counter's upper half.
static void lower_bit_generator(balun_site *s) {
  static const char *const algorithms[] = {"THREE_FRY", "PHILOX", "DEFAULT", NULL};
  balun_graph *g = s->g;
  bool is_philox = balun_site_choice(s, "rng_algorithm|algorithm", algorithms);
  int64_t length = balun_rank(s->in[0]) == 1 ? balun_node_elements(s->in[0]->node) : 0;
  if (balun_tensor_dtype(s->in[0]) != BALUN_U64 || length < 2 || length > 2 + is_philox)
    balun_site_invalid(s, "its state must be tensor<2xui64>, or tensor<3xui64> for Philox");
  const balun_mlir_type *type = balun_site_result(s, 1);
  if (!balun_dtype_is(type->dtype, BALUN_INTEGERS))
    balun_site_refuse(s, "a result that is not of integers");

  generator state = {state_word(s, 0), state_word(s, 1), state_word(s, length == 3 ? 2 : 0)};
  balun_tensor *bits = (is_philox ? philox_bits : threefry_bits)(
      s, &state, type->shape, balun_dtype_size(type->dtype) == 8);
  s->out[0] = balun_stack(s, (int)length,
                          (balun_tensor *[]){state.key, state.counter, state.upper_counter}, 0);
  s->out[1] = balun_convert(g, balun_reshape(g, bits, type->shape), type->dtype);
}

// Floats in [0, 1), from as many random bits as their mantissa holds.
static balun_tensor *unit_floats(const balun_site *s, generator *state, balun_dtype dtype) {
  bool is_long = dtype == BALUN_F64;
  balun_tensor *bits = philox_bits(s, state, balun_site_result(s, 0)->shape, is_long);
  bits = balun_with_number(s->g, BALUN_SHIFT_RIGHT_LOGICAL, bits, is_long ? 11 : 8);
  return balun_with_number(s->g, BALUN_MULTIPLY, balun_convert(s->g, bits, dtype),
                           is_long ? 0x1p-53 : 0x1p-24);
}

// By Box and Muller's method.
static balun_tensor *normal_floats(const balun_site *s, generator *state, balun_dtype dtype) {
  balun_graph *g = s->g;
  balun_tensor *log =
      balun_unary(g, BALUN_LOG1P, balun_unary(g, BALUN_NEGATE, unit_floats(s, state, dtype)));
  balun_tensor *radius = balun_unary(g, BALUN_SQRT, balun_with_number(g, BALUN_MULTIPLY, log, -2));
  balun_tensor *angle =
      balun_with_number(g, BALUN_MULTIPLY, unit_floats(s, state, dtype), 2 * M_PI);
  return balun_binary(g, BALUN_MULTIPLY, radius, balun_unary(g, BALUN_COS, angle));
}

static balun_tensor *draw_floats(const balun_site *s, generator *state, bool is_normal) {
  balun_graph *g = s->g;
  balun_dtype dtype = balun_tensor_dtype(s->in[0]), wide = balun_dtype_computed(dtype);
  balun_tensor *a = balun_convert(g, s->in[0], wide), *b = balun_convert(g, s->in[1], wide);
  balun_tensor *x = (is_normal ? normal_floats : unit_floats)(s, state, wide);
  x = balun_binary(g, BALUN_MULTIPLY, x, is_normal ? b : balun_binary(g, BALUN_SUBTRACT, b, a));
  x = balun_convert(g, balun_binary(g, BALUN_ADD, x, a), dtype);

  // Rounding must not reach the upper bound.
  return is_normal ? x : balun_select(g, balun_binary(g, BALUN_LESS, x, s->in[1]), x, s->in[0]);
}

static balun_tensor *draw_integers(const balun_site *s, generator *state) {
  balun_graph *g = s->g;
  balun_tensor *a = balun_convert(g, s->in[0], BALUN_U64),
               *b = balun_convert(g, s->in[1], BALUN_U64);
  balun_tensor *x = philox_bits(s, state, balun_site_result(s, 0)->shape, true);
  x = balun_binary(g, BALUN_REMAINDER, x, balun_binary(g, BALUN_SUBTRACT, b, a));
  return balun_convert(g, balun_binary(g, BALUN_ADD, x, a), balun_tensor_dtype(s->in[0]));
}

// An engine keeps no state, so each op has a fixed key of its own.
static void lower_rng(balun_site *s) {
  static const char *const distributions[] = {"UNIFORM", "NORMAL", NULL};
  bool is_normal = balun_site_choice(s, "rng_distribution|distribution", distributions);
  bool is_float = balun_tensor_is(s->in[0], BALUN_FLOATS);
  if (!is_float && (is_normal || balun_tensor_is(s->in[0], BALUN_COMPLEXES)))
    balun_site_invalid(s, "it needs floats, or integers for a uniform distribution");
  for (const balun_site *outer = s; outer; outer = outer->parent)
    if (balun_is_among(outer->op->name, "stablehlo.while|chlo.scan"))
      balun_site_refuse(s, "its use in a loop, where every step would draw the same numbers,");

  balun_tensor *zero = balun_scalar(s->g, BALUN_U64, 0);
  generator state = {balun_scalar(s->g, BALUN_U64, s->reader->n_streams++), zero, zero};
  balun_tensor *x = is_float ? draw_floats(s, &state, is_normal) : draw_integers(s, &state);
  s->out[0] = balun_reshape(s->g, x, balun_site_result(s, 0)->shape);
}

const balun_rule balun_random_rules[] = {
    {"stablehlo.rng_bit_generator", 1, 2, lower_bit_generator, 0, false},
    {"stablehlo.rng", 3, 1, lower_rng, 0, false},
    {0},
};
