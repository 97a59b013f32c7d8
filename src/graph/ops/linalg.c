// Linear algebra on the last two axes.
//
// The core has one form of each problem: the lower triangle, the unknown on the right, and side
// results as extra rows or columns. The other forms are views of those. 16-bit floats are factored
// in 32 bits.
#include "graph/ops/formula.h"
#include "graph/ops/reduction.h"

enum { MOST_ROWS = 1 << 24 }; // that a float32 can number exactly

static int64_t rows(value x) {
  return x->shape.dims[x->shape.rank - 2];
}

static int64_t columns(value x) {
  return x->shape.dims[x->shape.rank - 1];
}

// Checks a batch of matrices, and returns it in the type that it is computed in.
static value matrices(balun_graph *g, const char *op, balun_tensor *x, bool square) {
  value in = balun_operand(g, op, x);
  balun_check_class(g, op, x, BALUN_FLOATS | BALUN_COMPLEXES);
  if (in->shape.rank < 2 || (square && rows(in) != columns(in)))
    balun_invalid(g, op, "got %s, need %smatrices in the last two axes", balun_tensor_text(g, x),
                  square ? "square " : "");
  balun_check_static(g, op, x, in->shape.rank - 2);
  balun_check_static(g, op, x, in->shape.rank - 1);
  return balun_factor_for(g, x, in->dtype)->node;
}

// Checks that the first `rank` axes are alike, and gives their lengths.
static void share_batch(balun_graph *g, const char *op, const balun_tensor *x,
                        const balun_tensor *y, int rank, const balun_index **lengths) {
  for (int k = 0; k < rank; k++) {
    if (x->node->shape.dims[k] != y->node->shape.dims[k])
      balun_invalid(g, op, "got %s and %s, need one batch shape", balun_tensor_text(g, x),
                    balun_tensor_text(g, y));
    lengths[k] = balun_shared_length(g, op, x->lengths[k], y->lengths[k]);
  }
}

static balun_tensor *result(balun_graph *g, value x, balun_dtype dtype,
                            const balun_index *const *lengths) {
  return balun_convert(g, balun_tensor_of(g, x, lengths), dtype);
}

static value reversed(balun_graph *g, value x, int from_end) {
  return balun_reverse(g, balun_tensor_of(g, x, NULL), x->shape.rank - from_end)->node;
}

// The part of x that starts at its origin.
static value corner(balun_graph *g, value x, const balun_shape *shape) {
  const balun_index *map[BALUN_MAX_RANK];
  balun_axis_variables(g, shape, map);
  return balun_view(g, x, shape, map);
}

// The first `length` elements of one row, if `from_end` is 2, or of one column, if it is 1.
static value line(balun_graph *g, value x, int from_end, int64_t at, int64_t length) {
  value whole = balun_take(g, x, x->shape.rank - from_end, balun_index_constant(&g->pool, at));
  balun_shape shape = whole->shape;
  shape.dims[shape.rank - 1] = length;
  return corner(g, whole, &shape);
}

// Views of an empty matrix give zeros in any shape, so it can stand for its own factors.
static value factor(balun_graph *g, const char *op, balun_op kind, value x) {
  if (balun_is_empty(&x->shape))
    return x;
  value factors = balun_node_factor(g, kind, x);
  balun_check_shape(g, op, &factors->shape);
  return factors;
}

static void give(balun_tensor **out, balun_tensor *x) {
  if (out)
    *out = x;
}

balun_tensor *balun_cholesky(balun_graph *g, balun_tensor *x, bool lower) {
  BALUN_BUILDER(g, NULL);
  value a = matrices(g, "cholesky", x, true);
  value l = factor(g, "cholesky", BALUN_OP_CHOLESKY, lower ? a : transposed(g, a));
  return result(g, lower ? l : transposed(g, l), x->node->dtype, x->lengths);
}

// Reversing the order of both the equations and the unknowns makes an upper triangle a lower one.
static value solve_left(balun_graph *g, value a, value b, bool lower, bool unit_diagonal) {
  if (lower)
    return balun_node_solve(g, a, b, unit_diagonal);
  value flipped = reversed(g, reversed(g, a, 1), 2);
  return reversed(g, balun_node_solve(g, flipped, reversed(g, b, 2), unit_diagonal), 2);
}

balun_tensor *balun_triangular_solve(balun_graph *g, balun_tensor *a, balun_tensor *b,
                                     balun_solve_config config) {
  BALUN_BUILDER(g, NULL);
  const char *op = "triangular_solve";
  value matrix = matrices(g, op, a, true), known = matrices(g, op, b, false);
  balun_check_one_type(g, op, a, b);
  if (matrix->shape.rank != known->shape.rank ||
      rows(matrix) != (config.right_side ? columns(known) : rows(known)))
    balun_invalid(g, op, "got a %s and b %s, need one rank and as many %s in b as in a",
                  balun_tensor_text(g, a), balun_tensor_text(g, b),
                  config.right_side ? "columns" : "rows");
  const balun_index *lengths[BALUN_MAX_RANK] = {0};
  share_batch(g, op, a, b, matrix->shape.rank - 2, lengths);
  if (balun_is_empty(&known->shape))
    return balun_tensor_of(g, b->node, lengths);

  // x a = b is the transpose of a' x' = b'.
  bool flips = config.transpose != config.right_side;
  matrix = config.conjugate ? conjugate(g, matrix) : matrix;
  value x = solve_left(g, flips ? transposed(g, matrix) : matrix,
                       config.right_side ? transposed(g, known) : known, config.lower != flips,
                       config.unit_diagonal);
  return result(g, config.right_side ? transposed(g, x) : x, b->node->dtype, lengths);
}

balun_tensor *balun_lu(balun_graph *g, balun_tensor *x, balun_tensor **pivots,
                       balun_tensor **permutation) {
  give(pivots, NULL);
  give(permutation, NULL);
  BALUN_BUILDER(g, NULL);
  value a = matrices(g, "lu", x, false);
  int64_t m = rows(a), n = columns(a);
  if (m > MOST_ROWS)
    balun_unsupported(g, "lu", "got %" PRId64 " rows, and the limit is %d", m, MOST_ROWS);

  value factors = factor(g, "lu", BALUN_OP_LU, a);
  value order = line(g, factors, 1, n + 1, m);
  if (n == 0)
    order = balun_iota(g, BALUN_I32, order->shape, order->shape.rank - 1)->node;
  give(pivots, result(g, line(g, factors, 1, n, balun_min(m, n)), BALUN_I32, x->lengths));
  give(permutation, result(g, order, BALUN_I32, x->lengths));
  return result(g, corner(g, factors, &a->shape), x->node->dtype, x->lengths);
}

balun_tensor *balun_qr(balun_graph *g, balun_tensor *x, balun_tensor **taus) {
  give(taus, NULL);
  BALUN_BUILDER(g, NULL);
  value a = matrices(g, "qr", x, false);
  value factors = factor(g, "qr", BALUN_OP_QR, a);
  value scales = line(g, factors, 2, rows(a), balun_min(rows(a), columns(a)));
  give(taus, result(g, scales, x->node->dtype, x->lengths));
  return result(g, corner(g, factors, &a->shape), x->node->dtype, x->lengths);
}

balun_tensor *balun_eigh(balun_graph *g, balun_tensor *x, bool lower, balun_tensor **values) {
  give(values, NULL);
  BALUN_BUILDER(g, NULL);
  value a = matrices(g, "eigh", x, true);
  if (!lower && !balun_is_empty(&a->shape))
    a = transposed(g, conjugate(g, a));

  value factors = factor(g, "eigh", BALUN_OP_EIGH, a);
  balun_dtype dtype = x->node->dtype;
  give(values,
       result(g, line(g, factors, 2, rows(a), rows(a)), balun_dtype_real(dtype), x->lengths));
  return result(g, corner(g, factors, &a->shape), dtype, x->lengths);
}

// Applies the reflectors to the identity.
static value multiply_reflectors(balun_graph *g, const char *op, value packed, value taus) {
  int row = packed->shape.rank - 2, column = row + 1;
  const balun_index *at[BALUN_MAX_RANK];
  balun_axis_variables(g, &packed->shape, at);
  value identity = balun_where(g, balun_index_equal(at[row], at[column]), like(g, packed, 1),
                               like(g, packed, 0));
  if (balun_is_empty(&taus->shape) || balun_is_empty(&packed->shape))
    return identity;

  balun_shape shape = packed->shape;
  shape.dims[row]++;
  shape.dims[column] = columns(taus);
  balun_check_shape(g, op, &shape);
  balun_axis_variables(g, &shape, at);
  const balun_index *above_taus = balun_index_within(at[row], rows(packed));
  at[row] = at[column];
  value joined =
      balun_where(g, above_taus, corner(g, packed, &shape), balun_view(g, taus, &shape, at));
  return balun_node_reflect(g, joined, identity);
}

balun_tensor *balun_householder_product(balun_graph *g, balun_tensor *reflectors,
                                        balun_tensor *taus) {
  BALUN_BUILDER(g, NULL);
  const char *op = "householder_product";
  value packed = matrices(g, op, reflectors, false), scales = balun_operand(g, op, taus);
  balun_check_one_type(g, op, reflectors, taus);
  int batch_rank = packed->shape.rank - 2;
  if (scales->shape.rank != batch_rank + 1 || rows(packed) < columns(packed) ||
      columns(packed) < columns(scales))
    balun_invalid(g, op, "got %s and taus %s, need [..., m, n] and [..., k] with m >= n >= k",
                  balun_tensor_text(g, reflectors), balun_tensor_text(g, taus));
  balun_check_static(g, op, taus, batch_rank);
  const balun_index *lengths[BALUN_MAX_RANK] = {0};
  share_batch(g, op, reflectors, taus, batch_rank, lengths);

  value q = multiply_reflectors(g, op, packed, balun_factor_for(g, taus, scales->dtype)->node);
  return result(g, q, scales->dtype, lengths);
}
