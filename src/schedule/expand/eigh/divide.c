// The spectrum of a real tridiagonal matrix, by Cuppen's divide and conquer.
//
// The matrix is torn into small blocks, which go to Jacobi's method. Joining two blocks again adds
// rho z z^T to the diagonal matrix of their values, the *poles*, and the new values are the roots
// of
//   1 / rho + the sum of z_i^2 / (pole_i - x),
// one above each pole. Vectors come from the z for which the computed roots are exact, which keeps
// them orthogonal (Gu and Eisenstat).
//
// Nothing is deflated, since that would branch. Instead rho and z are kept a little off zero, and
// each pole is moved up by its rank times a tiny gap. That move is never added to the pole itself,
// only to differences, which are all that the method needs and so stay accurate.
#include "schedule/expand/eigh/eigh.h"

// Two blocks being joined. Rows are the roots, in order, and columns the poles.
typedef struct joint {
  balun_frame f;
  double gap;
  value rho, z, poles, ranks; // the latter as floats
} joint;

// A pole for each root, with its rank.
typedef struct origin {
  value pole, rank;
} origin;

static value at_least(balun_graph *g, value x, double least) {
  return binary(g, BALUN_OP_MAX, x, like(g, x, least));
}

static value with_sign_of(balun_graph *g, value size, value x) {
  return pick(g, below(g, x, 0), negate(g, size), size);
}

// ---- Roots

// The pole of the root's own rank, or of the one `above` that.
static origin pole_for_root(const joint *m, int above) {
  const balun_frame *f = &m->f;
  value rank =
      balun_node_convert(f->g, balun_counter(f, balun_index_shift(f->i, above)), m->z->dtype);
  value own = pick(f->g, binary(f->g, BALUN_OP_EQ, m->ranks, rank), m->poles, like(f->g, rank, 0));
  return (origin){balun_along_rows(f, BALUN_OP_ADD, own), rank};
}

static value distance(const joint *m, origin from, origin to) {
  balun_graph *g = m->f.g;
  return add(g, subtract(g, to.pole, from.pole), times(g, subtract(g, to.rank, from.rank), m->gap));
}

static value distances_from(const joint *m, origin from) {
  return distance(m, from, (origin){m->poles, m->ranks});
}

// The function whose roots are sought, at `offset` from where `distances` start. It rises.
static value secular(const joint *m, value distances, value offset) {
  balun_graph *g = m->f.g;
  value terms = divide(g, multiply(g, m->z, m->z), subtract(g, distances, offset));
  return add(g, divide(g, like(g, m->rho, 1), m->rho),
             balun_along_rows(&m->f, BALUN_OP_ADD, terms));
}

// How far each root is from its origin, in `direction` and up to `reach`. Bisecting the bits of
// that float finds it to the last place, however small it is.
static value bisect(const joint *m, value distances, value direction, value reach) {
  const balun_frame *f = &m->f;
  balun_graph *g = f->g;
  bool is_double = reach->dtype == BALUN_F64;
  balun_dtype integer = is_double ? BALUN_I64 : BALUN_I32;
  int n_bits = is_double ? 60 : 30;
  value start = like(g, balun_corner(g, reach, f->rows, 1), is_double ? 0x1p-240 : 0x1p-100);
  balun_steps s = balun_begin_steps(g, distances, n_bits, 1, &start);

  value found = balun_entry(f, s.carries[0], f->i, balun_index_constant(&g->pool, 0));
  value bits = balun_node_bitcast(g, found, integer);
  value step = binary(g, BALUN_OP_SHR, like(g, bits, ldexp(1, n_bits - 1)),
                      balun_node_index(g, integer, &f->shape, s.k));
  value trial =
      binary(g, BALUN_OP_MIN, balun_node_bitcast(g, add(g, bits, step), reach->dtype), reach);
  value height = secular(m, distances, multiply(g, direction, trial));

  value next = pick(g, below(g, multiply(g, direction, height), 0), trial, found);
  next = balun_corner(g, next, f->rows, 1);
  found = balun_node_result(g, balun_end_steps(g, &s, &next, NULL), 0);
  return balun_entry(f, found, f->i, balun_index_constant(&g->pool, 0));
}

// ---- Vectors

// The z that has these roots, but for a factor. Each root is paired with a pole beyond it, so that
// no ratio exceeds 1 and the product cannot leave the range of floats.
static value exact_z(const joint *m, value past_root, origin lower, origin upper) {
  const balun_frame *f = &m->f;
  balun_graph *g = f->g;
  value partner = pick(g, binary(g, BALUN_OP_LT, lower.rank, m->ranks), distances_from(m, lower),
                       distances_from(m, upper));
  value ratios = balun_where(g, balun_index_within(f->i, f->rows - 1),
                             divide(g, past_root, partner), divide(g, past_root, m->rho));
  value squares = unary(g, BALUN_OP_ABS, balun_down_columns(f, BALUN_OP_MUL, ratios));
  return with_sign_of(g, unary(g, BALUN_OP_SQRT, squares), m->z);
}

static balun_spectrum solve(const joint *m) {
  const balun_frame *f = &m->f;
  balun_graph *g = f->g;

  // A root is measured from the nearer pole. The last is within rho |z|^2 = 2 rho of its own.
  origin lower = pole_for_root(m, 0), upper = pole_for_root(m, 1);
  value reach = balun_where(g, balun_index_within(f->i, f->rows - 1),
                            times(g, distance(m, lower, upper), 0.5), times(g, m->rho, 3));
  value is_high = below(g, secular(m, distances_from(m, lower), reach), 0);
  origin near = {pick(g, is_high, upper.pole, lower.pole),
                 pick(g, is_high, upper.rank, lower.rank)};
  value direction = pick(g, is_high, like(g, reach, -1), like(g, reach, 1));

  value distances = distances_from(m, near);
  value offset = multiply(g, direction, bisect(m, distances, direction, reach));
  value past_root = subtract(g, distances, offset);

  value vectors = multiply(g, exact_z(m, past_root, lower, upper), divide(g, offset, past_root));
  value squares = balun_along_rows(f, BALUN_OP_ADD, multiply(g, vectors, vectors));
  return (balun_spectrum){add(g, near.pole, add(g, times(g, near.rank, m->gap), offset)),
                          divide(g, vectors, unary(g, BALUN_OP_SQRT, squares))};
}

// ---- Blocks, which lie along one more axis of the batch

// Element `at` of one row, in a frame of blocks.
static value of_line(const balun_frame *f, value line, const balun_index *at) {
  balun_shape tail = {3, {f->shape.dims[f->shape.rank - 3], f->rows, f->columns}};
  const balun_index *row = balun_index_constant(&f->g->pool, 0);
  return balun_view_tail(f->g, line, 2, tail, (const balun_index *[]){row, at});
}

static balun_frame frame_of_blocks(balun_graph *g, value line, int64_t size) {
  balun_frame f = {g,
                   line->shape,
                   size,
                   size,
                   balun_tail_variable(g, line, 2, 1, size),
                   balun_tail_variable(g, line, 2, 2, size)};
  f.shape.dims[f.shape.rank - 2] = last_extent(line) / size;
  f.shape.dims[f.shape.rank - 1] = size;
  balun_append_axis(g, "eigh", &f.shape, size);
  return f;
}

static const balun_index *block_of(const balun_frame *f) {
  int axis = f->shape.rank - 3;
  return balun_index_variable(&f->g->pool, axis, f->shape.dims[axis]);
}

// A tear takes the size of the element beside it from the diagonal on both sides.
static value torn_blocks(balun_graph *g, value diagonal, value beside, int64_t size) {
  balun_frame f = frame_of_blocks(g, diagonal, size);
  const balun_index *row = balun_index_add_scaled(f.i, block_of(&f), size);
  const balun_index *before = balun_index_shift(row, -1);
  value above = of_line(&f, beside, before), under = of_line(&f, beside, row),
        zero = like(g, under, 0);
  above = balun_where(g, balun_index_nonnegative(before), above, zero);

  value tear = balun_where(g, balun_index_within(f.i, 1), above,
                           balun_where(g, balun_index_within(f.i, size - 1), zero, under));
  value middle = subtract(g, of_line(&f, diagonal, row), unary(g, BALUN_OP_ABS, tear));
  return balun_by_order(
      g, f.j, f.i, balun_where(g, balun_index_equal(balun_index_shift(f.j, 1), f.i), above, zero),
      middle, balun_where(g, balun_index_equal(balun_index_shift(f.i, 1), f.j), under, zero));
}

// Element [row, column] of the block that has pole `pole`, in a frame of pairs of blocks.
static value of_half(balun_graph *g, value x, balun_shape tail, const balun_index *half,
                     const balun_index *row, const balun_index *column) {
  const balun_index *pair = balun_tail_variable(g, x, 3, 0, tail.dims[0]);
  return balun_view_tail(
      g, x, 3, tail, (const balun_index *[]){balun_index_add_scaled(half, pair, 2), row, column});
}

// Takes the joint's vectors from the basis of the blocks' vectors to the matrix's own.
static value in_own_basis(const balun_frame *f, value vectors, value halves) {
  balun_graph *g = f->g;
  int64_t size = f->rows / 2;
  balun_shape space = {4, {f->shape.dims[f->shape.rank - 3], f->rows, f->columns, size}};
  const balun_index *k = balun_tail_variable(g, halves, 3, 3, size),
                    *half = balun_index_div(f->j, size);
  const balun_index *at[] = {block_of(f), f->i, balun_index_add_scaled(k, half, size)};
  value terms = multiply(g, balun_view_tail(g, balun_node_stored(g, vectors), 3, space, at),
                         of_half(g, halves, space, half, k, balun_index_mod(f->j, size)));
  return balun_node_reduce(g, BALUN_OP_ADD, terms, 1);
}

static balun_spectrum join_pairs(balun_graph *g, balun_spectrum halves, value beside) {
  int64_t size = rows_of(halves.vectors);
  double epsilon = balun_epsilon(beside);
  joint m = {frame_of_blocks(g, beside, 2 * size), .gap = epsilon / (8 * (double)size)};
  const balun_frame *f = &m.f;
  balun_shape tail = {3, {last_extent(beside) / f->rows, f->rows, f->columns}};
  const balun_index *half = balun_index_div(f->j, size), *own = balun_index_mod(f->j, size);
  const balun_index *zero = balun_index_constant(&g->pool, 0);

  // z is the last elements of the first block's vectors, and the first of the second's.
  value link =
      of_line(f, beside, balun_index_shift(balun_index_scale(block_of(f), f->rows), size - 1));
  value z = of_half(g, halves.vectors, tail, half, own,
                    balun_index_shift(balun_index_scale(half, 1 - size), size - 1));
  z = balun_where(g, half, with_sign_of(g, z, link), z);
  m.z = with_sign_of(g, at_least(g, unary(g, BALUN_OP_ABS, z), epsilon / 8), z);

  value poles = of_half(g, halves.values, tail, half, own, zero),
        rho = unary(g, BALUN_OP_ABS, link);
  value scale = balun_along_rows(f, BALUN_OP_MAX, unary(g, BALUN_OP_ABS, poles));
  scale = at_least(g, binary(g, BALUN_OP_MAX, scale, rho), pow(epsilon, 3));
  m.rho = at_least(g, divide(g, rho, scale), epsilon / 8);
  m.poles = divide(g, poles, scale);
  m.ranks = balun_node_convert(g, balun_ranks(f, m.poles), z->dtype);

  balun_spectrum s = solve(&m);
  return (balun_spectrum){multiply(g, s.values, scale), in_own_basis(f, s.vectors, halves.vectors)};
}

static value first_block(balun_graph *g, value x, int64_t n) {
  return balun_corner(g, balun_take(g, x, x->shape.rank - 3, balun_index_constant(&g->pool, 0)), n,
                      n);
}

balun_spectrum balun_divide_and_conquer(balun_graph *g, const balun_tridiagonal *t) {
  int64_t n = last_extent(t->diagonal), blocks = 2;
  while (blocks * BALUN_LARGEST_BY_JACOBI < n)
    blocks *= 2;
  int64_t size = balun_ceil_div(n, blocks);

  // The diagonal is filled up with a value above all others, which ends up last.
  balun_frame line = balun_frame_like(g, t->diagonal, 1, n);
  value sizes =
      add(g, unary(g, BALUN_OP_ABS, t->diagonal), times(g, unary(g, BALUN_OP_ABS, t->beside), 3));
  value bound = balun_along_rows(&line, BALUN_OP_MAX, sizes);
  line = balun_frame_like(g, t->diagonal, 1, blocks * size);
  value filler = plus(g, times(g, balun_entry(&line, bound, line.i, line.i), 1.5), 1);
  value diagonal = balun_where(g, balun_index_within(line.j, n),
                               balun_corner(g, t->diagonal, 1, line.columns), filler);
  value beside = balun_padded(g, t->beside, 1, line.columns, false);

  balun_spectrum s = balun_jacobi(g, torn_blocks(g, diagonal, beside, size));
  for (; blocks > 1; blocks /= 2)
    s = join_pairs(g, s, beside);

  // Nothing but zeros gives exactly zeros.
  balun_frame f = balun_frame_like(g, t->diagonal, n, n);
  value values = first_block(g, s.values, n);
  value is_zero = equals(g, balun_entry(&f, bound, line.i, line.i), 0);
  return (balun_spectrum){pick(g, is_zero, like(g, values, 0), values),
                          first_block(g, s.vectors, n)};
}
