// Changes of element type, by value and by bits.
//
// A bitcast between sizes adds or removes a last axis, whose first element is the least
// significant.
#include "graph/ops/formula.h"

balun_tensor *balun_convert(balun_graph *g, balun_tensor *x, balun_dtype dtype) {
  BALUN_BUILDER(g, NULL);
  value in = balun_operand(g, "convert", x);
  balun_check_dtype(g, "convert", dtype);
  if (balun_is_empty(&in->shape))
    return balun_tensor_of(g, balun_zeros(g, dtype, &in->shape), x->lengths);
  return balun_tensor_of(g, balun_node_convert(g, in, dtype), x->lengths);
}

static int width(balun_dtype dtype) {
  return 8 * (int)balun_dtype_size(dtype);
}

static balun_dtype word_for(balun_dtype dtype) {
  int bits = width(dtype);
  return bits == 8 ? BALUN_U8 : bits == 16 ? BALUN_U16 : bits == 32 ? BALUN_U32 : BALUN_U64;
}

static value split_words(balun_graph *g, value words, balun_dtype narrow,
                         const balun_shape *shape) {
  const balun_index *position[BALUN_MAX_RANK];
  balun_axis_variables(g, shape, position);
  const balun_index *first_bit = balun_index_scale(position[shape->rank - 1], width(narrow));
  value shifted = binary(g, BALUN_OP_SHR, balun_view(g, words, shape, position),
                         balun_node_index(g, words->dtype, shape, first_bit));
  return balun_node_convert(g, shifted, narrow);
}

static value join_words(balun_graph *g, value words, balun_dtype wide) {
  value joined = NULL;
  for (int k = 0; k < width(wide) / width(words->dtype); k++) {
    value piece = balun_take(g, words, words->shape.rank - 1, balun_index_constant(&g->pool, k));
    piece = balun_node_convert(g, piece, wide);
    piece = binary(g, BALUN_OP_SHL, piece, like(g, piece, k * width(words->dtype)));
    joined = joined ? either(g, joined, piece) : piece;
  }
  return joined;
}

static balun_shape bitcast_shape(balun_graph *g, const char *op, const balun_tensor *x,
                                 balun_dtype dtype) {
  balun_shape shape = x->node->shape;
  int from = width(x->node->dtype), to = width(dtype);
  if (from > to)
    balun_append_axis(g, op, &shape, from / to);
  if (from < to) {
    if (shape.rank == 0 || shape.dims[shape.rank - 1] != to / from)
      balun_invalid(g, op, "got %s, need a last axis of %d to make %s", balun_tensor_text(g, x),
                    to / from, balun_dtype_name(dtype));
    balun_check_static(g, op, x, --shape.rank);
  }
  balun_check_shape(g, op, &shape);
  return shape;
}

balun_tensor *balun_bitcast(balun_graph *g, balun_tensor *x, balun_dtype dtype) {
  BALUN_BUILDER(g, NULL);
  const char *op = "bitcast";
  value in = balun_operand(g, op, x);
  balun_check_dtype(g, op, dtype);
  if (in->dtype == dtype)
    return x;
  if (!balun_dtype_is(in->dtype, BALUN_REALS) || !balun_dtype_is(dtype, BALUN_REALS))
    balun_unsupported(g, op, "got %s to %s, need integers or floats on both sides",
                      balun_dtype_name(in->dtype), balun_dtype_name(dtype));

  balun_shape shape = bitcast_shape(g, op, x, dtype);
  if (balun_is_empty(&shape))
    return balun_tensor_of(g, balun_zeros(g, dtype, &shape), x->lengths);

  if (width(in->dtype) != width(dtype)) {
    value words = balun_node_bitcast(g, in, word_for(in->dtype));
    in = width(in->dtype) > width(dtype) ? split_words(g, words, word_for(dtype), &shape)
                                         : join_words(g, words, word_for(dtype));
  }
  return balun_tensor_of(g, balun_node_bitcast(g, in, dtype), x->lengths);
}
