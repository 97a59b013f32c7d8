// The rule for bitcast_convert. Any element is an unsigned integer of its width, or two of them if
// it is complex, so a cast splits or joins such words, the lowest bits first.
#include "stablehlo/lower.h"

static bool is_complex(const balun_mlir_type *type) {
  return balun_dtype_is(type->dtype, BALUN_COMPLEXES);
}

// Of an element, or of each part of a complex one.
static int word_bits(const balun_mlir_type *type) {
  if (type->narrow)
    return type->narrow->bits;
  return type->dtype == BALUN_BOOL ? 1 : 8 * (int)balun_dtype_size(balun_dtype_real(type->dtype));
}

static balun_dtype word_type(int bits) {
  return bits <= 8 ? BALUN_U8 : bits == 16 ? BALUN_U16 : bits == 32 ? BALUN_U32 : BALUN_U64;
}

static balun_tensor *in_rows(balun_graph *g, balun_tensor *x, int64_t length) {
  return balun_reshape(g, x, (balun_shape){2, {balun_node_elements(x->node) / length, length}});
}

static balun_tensor *to_words(balun_graph *g, const balun_mlir_type *type, balun_tensor *x) {
  if (type->narrow)
    return balun_narrow_encode(g, type, x);
  if (type->dtype == BALUN_BOOL)
    return balun_convert(g, x, BALUN_U8);
  if (is_complex(type)) {
    x = in_rows(g, x, 1);
    balun_tensor *parts[] = {balun_unary(g, BALUN_REAL, x), balun_unary(g, BALUN_IMAG, x)};
    x = balun_concatenate(g, 2, parts, 1);
  }
  return balun_bitcast(g, x, word_type(word_bits(type)));
}

static balun_tensor *from_words(balun_graph *g, const balun_mlir_type *type, balun_tensor *x) {
  if (type->narrow)
    return balun_narrow_decode(g, type, x);
  if (type->dtype == BALUN_BOOL)
    return balun_convert(g, x, BALUN_BOOL);
  x = balun_bitcast(g, x, balun_dtype_real(type->dtype));
  if (!is_complex(type))
    return x;
  x = in_rows(g, x, 2);
  return balun_binary(g, BALUN_COMPLEX, balun_slice_axis(g, x, 1, 0, 1, 1),
                      balun_slice_axis(g, x, 1, 1, 2, 1));
}

// Where each of the short words in a row lies in its long one.
static balun_tensor *offsets(balun_graph *g, const balun_tensor *rows, int bits) {
  balun_tensor *positions = balun_iota(g, balun_tensor_dtype(rows), *balun_tensor_shape(rows), 1);
  return balun_with_number(g, BALUN_MULTIPLY, positions, bits);
}

static balun_tensor *split_words(balun_graph *g, balun_tensor *x, int from_bits, int to_bits) {
  balun_shape shape = {2, {balun_node_elements(x->node), from_bits / to_bits}};
  x = balun_broadcast(g, in_rows(g, x, 1), shape, (int[]){0, 1});
  x = balun_binary(g, BALUN_SHIFT_RIGHT_LOGICAL, x, offsets(g, x, to_bits));
  x = balun_with_number(g, BALUN_AND, x, (double)(((uint64_t)1 << to_bits) - 1));
  return balun_convert(g, x, word_type(to_bits));
}

static balun_tensor *join_words(balun_graph *g, balun_tensor *x, int from_bits, int to_bits) {
  x = balun_convert(g, in_rows(g, x, to_bits / from_bits), word_type(to_bits));
  x = balun_binary(g, BALUN_SHIFT_LEFT, x, offsets(g, x, from_bits));
  return balun_reduce(g, BALUN_OR, x, (balun_axes){1, {1}});
}

static bool is_plain(const balun_mlir_type *type) {
  return !type->narrow && type->dtype != BALUN_BOOL && !is_complex(type);
}

static void lower_bitcast(balun_site *s) {
  balun_graph *g = s->g;
  const balun_mlir_type *from = balun_site_operand(s, 0), *to = balun_site_result(s, 0);
  if (is_plain(from) && is_plain(to)) {
    s->out[0] = balun_bitcast(g, s->in[0], to->dtype);
    return;
  }

  int from_bits = word_bits(from), to_bits = word_bits(to);
  if (balun_max(from_bits, to_bits) % balun_min(from_bits, to_bits))
    balun_site_invalid(s, "elements of %d bits cannot become ones of %d", from_bits, to_bits);
  balun_tensor *words = to_words(g, from, s->in[0]);
  if (from_bits != to_bits)
    words = (from_bits > to_bits ? split_words : join_words)(g, words, from_bits, to_bits);

  bool keeps_shape = from_bits << is_complex(from) == to_bits << is_complex(to);
  s->out[0] = balun_reshape(g, from_words(g, to, words),
                            keeps_shape ? *balun_tensor_shape(s->in[0]) : to->shape);
}

const balun_rule balun_bitcast_rules[] = {
    {"stablehlo.bitcast_convert", 1, 1, lower_bitcast, 0, true},
    {0},
};
