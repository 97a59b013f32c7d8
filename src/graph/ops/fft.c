// Fourier transforms of several axes, as one core transform of the last axis for each.
#include "graph/ops/builder.h"

static const char *const names[] = {"fft", "ifft", "rfft", "irfft"};

static balun_dtype result_dtype(balun_fft_kind kind, balun_dtype dtype) {
  return kind == BALUN_IRFFT ? balun_dtype_real(dtype) : balun_dtype_complex(dtype);
}

static int64_t half_spectrum(int64_t length) {
  return length ? length / 2 + 1 : 0;
}

static const balun_node *transform(balun_graph *g, balun_fft_kind kind, const balun_node *x,
                                   int axis, int64_t length) {
  if (length == 1)
    return balun_node_convert(g, x, result_dtype(kind, x->dtype));
  int last = x->shape.rank - 1;
  const balun_node *y = balun_node_fft(g, kind, balun_swap_axes(g, x, axis, last), length);
  return balun_swap_axes(g, y, axis, last);
}

// Returns the shape of the result.
static balun_shape check_fft(balun_graph *g, balun_fft_kind kind, const balun_tensor *x,
                             const balun_shape *lengths) {
  const char *op = names[kind];
  balun_shape shape = balun_operand(g, op, x)->shape;
  balun_check_class(g, op, x, kind == BALUN_RFFT ? BALUN_FLOATS : BALUN_COMPLEXES);
  balun_check_shape(g, op, lengths);
  if (lengths->rank < 1 || lengths->rank > shape.rank)
    balun_invalid(g, op, "cannot transform %d axes of %s", lengths->rank, balun_tensor_text(g, x));

  int first = shape.rank - lengths->rank, last = shape.rank - 1;
  for (int k = first; k <= last; k++) {
    int64_t length = lengths->dims[k - first];
    int64_t expected = kind == BALUN_IRFFT && k == last ? half_spectrum(length) : length;
    if (shape.dims[k] != expected)
      balun_invalid(g, op, "got %s, but lengths %s need %" PRId64 " elements along axis %d",
                    balun_tensor_text(g, x), balun_shape_text(g, lengths), expected, k);
    balun_check_static(g, op, x, k);
    shape.dims[k] = kind == BALUN_RFFT && k == last ? half_spectrum(length) : length;
  }
  balun_check_shape(g, op, &shape);
  return shape;
}

balun_tensor *balun_fft(balun_graph *g, balun_fft_kind kind, balun_tensor *x, balun_shape lengths) {
  BALUN_BUILDER(g, NULL);
  if ((unsigned)kind > BALUN_IRFFT)
    balun_invalid(g, "fft", "got %d, which is no kind of transform", (int)kind);
  balun_shape shape = check_fft(g, kind, x, &lengths);
  if (balun_is_empty(&shape))
    return balun_tensor_of(g, balun_zeros(g, result_dtype(kind, x->node->dtype), &shape),
                           x->lengths);

  // The last axis is the real one, so it goes first on the way in and last on the way out.
  bool inverse = kind == BALUN_IFFT || kind == BALUN_IRFFT;
  int first = shape.rank - lengths.rank, last = shape.rank - 1;
  const balun_node *y = balun_node_convert(g, x->node, balun_dtype_computed(x->node->dtype));
  for (int j = 0; j < lengths.rank; j++) {
    int axis = inverse ? first + j : last - j;
    balun_fft_kind own = axis == last ? kind : inverse ? BALUN_IFFT : BALUN_FFT;
    y = transform(g, own, y, axis, lengths.dims[axis - first]);
  }
  return balun_tensor_of(g, y, x->lengths);
}
