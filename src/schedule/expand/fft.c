// FFTs as butterflies, twiddle factors and views.
//
// The transformed axis is split into one axis for each radix. Stage t multiplies by its twiddles
// and then replaces digit t of the time by digit t of the frequency, in place; a last view reads
// the digits in reverse. Where the stages meet, in registers, local memory or device memory, is the
// scheduler's business, which is how a long transform becomes two passes.
#include "graph/interpret/transforms.h"
#include "schedule/expand/expand.h"
#include "schedule/lower/value.h"

enum {
  MAX_STAGES = 9,
  LARGEST_PRIME_BUTTERFLY = 31,
  LARGEST_PRIME_MATRIX = 100, // past it, Bluestein's convolution is cheaper
  LARGEST_TWIDDLE_TABLE = 1 << 13,
};

typedef struct {
  int count;
  int64_t radix[MAX_STAGES];
} radices;

static int64_t largest_prime_factor(int64_t n) {
  for (int64_t p = 2; p * p <= n; p++)
    while (n % p == 0 && n > p)
      n /= p;
  return n;
}

// Deals the prime factors, largest first, each to the smallest stage so far.
static bool deal_factors(int64_t n, int64_t largest, radices *r) {
  for (int t = 0; t < r->count; t++)
    r->radix[t] = 1;
  while (n > 1) {
    int64_t p = largest_prime_factor(n), *smallest = r->radix;
    for (int t = 1; t < r->count; t++)
      smallest = r->radix[t] < *smallest ? &r->radix[t] : smallest;
    if (*smallest > 1 && *smallest * p > largest)
      return false;
    *smallest *= p;
    n /= p;
  }
  return true;
}

// The fewest stages that fit the registers. The outer two are made alike where they can be, so
// that a transform's last stage and its inverse's first can share a lane.
static radices choose_radices(const balun_plan *plan, value x) {
  const balun_target *target = &plan->target;
  int64_t n = last_extent(x);
  bool roomy = target->registers >= 32 && (x->dtype == BALUN_C64 || !target->lanes_are_threads);

  // Few transforms finish sooner with less work in each of more threads.
  if (target->lanes_are_threads && n > 256 &&
      balun_node_elements(x) < 16 * 64 * (int64_t)target->cores)
    roomy = false;
  radices r = {.count = 1};
  // A transform that nearly fills a core's local memory gains more from a stage less than it loses.
  int64_t usual = !roomy ? 10 : !target->lanes_are_threads ? 16 : n > 4096 && n <= 16384 ? 32 : 20;
  int64_t largest = (int64_t)((double)usual * balun_leaning(plan, BALUN_KNOB_RADIX));
  while (!deal_factors(n, largest, &r)) {
    if (r.count < MAX_STAGES)
      r.count++;
    else
      largest++;
  }
  if (r.count > 2 && r.radix[0] == r.radix[1]) {
    r.radix[1] = r.radix[r.count - 1];
    r.radix[r.count - 1] = r.radix[0];
  } else if (r.count > 2 && r.radix[1] == r.radix[r.count - 1]) {
    r.radix[1] = r.radix[0];
    r.radix[0] = r.radix[r.count - 1];
  }
  return r;
}

static void store_rounded(balun_dtype dtype, void *data, int64_t i, balun_element exact) {
  balun_element_store(dtype, data, i,
                      balun_element_apply(BALUN_OP_CONVERT, BALUN_C128, dtype, &exact));
}

typedef balun_element tabulated(int64_t row, int64_t column, const int64_t *parameters);

static value tabulate(balun_graph *g, balun_dtype dtype, int64_t rows, int64_t columns,
                      tabulated *f, const int64_t *parameters) {
  void *data = balun_allocate(&g->arena, (size_t)(rows * columns), balun_dtype_size(dtype));
  for (int64_t i = 0; i < rows * columns; i++)
    store_rounded(dtype, data, i, f(i / columns, i % columns, parameters));
  return balun_node_constant(g, dtype, &(balun_shape){2, {rows, columns}}, data);
}

// Parameters: the turns for each unit of row * column, and the turns in a circle.
static balun_element root(int64_t row, int64_t column, const int64_t *parameters) {
  return balun_root_of_unity(row * column % parameters[1] * parameters[0], parameters[1]);
}

// The root of unity with exponent `step` * row * column, in the shape of x. Inverses share the
// table.
static value roots(balun_graph *g, value x, const balun_index *row, const balun_index *column,
                   int64_t step, int64_t n, bool inverse) {
  value table = tabulate(g, x->dtype, row->high + 1, column->high + 1, root, (int64_t[]){-step, n});
  value viewed = balun_node_view(g, table, &x->shape, (const balun_index *[]){row, column});
  return inverse ? conjugate(g, viewed) : viewed;
}

// A long transform's twiddles are products of entries from short tables.
static value twiddle(balun_graph *g, value x, const radices *r, int stage, bool inverse) {
  int first = x->shape.rank - r->count;
  const balun_index *at[BALUN_MAX_RANK];
  balun_axis_variables(g, &x->shape, at);
  const balun_index *time = at[first + stage];
  int64_t n = 1, step = 1;
  for (int t = 0; t <= stage; t++)
    n *= r->radix[t];

  value rotated = x;
  for (int t = 0; t < stage;) {
    const balun_index *frequency = balun_index_constant(&g->pool, 0);
    int64_t span = 1;
    do {
      frequency = balun_index_add_scaled(frequency, at[first + t], span);
      span *= r->radix[t++];
    } while (t < stage && span * r->radix[t] * r->radix[stage] <= LARGEST_TWIDDLE_TABLE);
    rotated = multiply(g, rotated, roots(g, x, time, frequency, step, n, inverse));
    step *= span;
  }
  return balun_where(g, balun_index_nonnegative(balun_index_shift(time, -1)), rotated, x);
}

static value by_matrix(balun_graph *g, value x, int axis, bool inverse) {
  int64_t n = x->shape.dims[axis];
  balun_shape space = x->shape;
  balun_append_axis(g, "fft", &space, n);
  const balun_index *at[BALUN_MAX_RANK];
  balun_axis_variables(g, &space, at);
  const balun_index *frequency = at[axis], *time = at[axis] = at[space.rank - 1];
  value terms = balun_node_view(g, x, &space, at);
  terms = multiply(g, terms, roots(g, terms, time, frequency, 1, n, inverse));
  return balun_node_reduce(g, BALUN_OP_ADD, terms, 1);
}

static value reverse_digits(balun_graph *g, value x, int count) {
  for (int t = 0; t < count / 2; t++)
    x = balun_swap_axes(g, x, x->shape.rank - count + t, x->shape.rank - 1 - t);
  return x;
}

// The digits are reversed before the last stage, so that its result, if stored, is in order.
static value by_stages(balun_plan *plan, value x, bool inverse) {
  balun_graph *g = plan->g;
  int64_t n = last_extent(x);
  radices r = choose_radices(plan, x);

  balun_shape split = {.rank = r.count};
  const balun_index *time = balun_index_constant(&g->pool, 0), *digits[MAX_STAGES];
  const balun_index *frequency = balun_tail_variable(g, x, 1, 0, n);
  for (int t = 0; t < r.count; t++) {
    split.dims[t] = r.radix[t];
    time = balun_index_add_scaled(balun_tail_variable(g, x, 1, t, r.radix[t]), time, r.radix[t]);
    digits[r.count - 1 - t] = balun_index_mod(frequency, r.radix[t]);
    frequency = balun_index_div(frequency, r.radix[t]);
  }

  x = balun_view_tail(g, x, 1, split, &time);
  for (int t = 0; t < r.count; t++) {
    bool is_last = t == r.count - 1;
    int axis = x->shape.rank - r.count + (is_last ? 0 : t);
    x = reverse_digits(g, twiddle(g, x, &r, t, inverse), is_last ? r.count : 0);
    x = largest_prime_factor(r.radix[t]) > LARGEST_PRIME_BUTTERFLY
            ? by_matrix(g, x, axis, inverse)
            : balun_node_butterfly(g, x, axis, inverse);
  }
  return balun_view_tail(g, x, r.count, (balun_shape){1, {n}}, digits);
}

// A table of one row, repeated for each of x's rows.
static value along_rows(balun_graph *g, value table, value x) {
  const balun_index *at[] = {balun_index_constant(&g->pool, 0),
                             balun_tail_variable(g, x, 1, 0, last_extent(x))};
  return balun_node_view(g, table, &x->shape, at + 2 - table->shape.rank);
}

value balun_constant_transform(balun_graph *g, balun_dtype dtype, int64_t n, const double *pairs) {
  balun_shape shape = {1, {n}};
  value exact = balun_node_fft(g, BALUN_FFT, balun_zeros(g, BALUN_C128, &shape), n);
  double complex *spectrum = BALUN_NEW(&g->arena, double complex, n);
  balun_interpret_transform(&g->arena, exact, (const double complex *)pairs, spectrum);

  void *data = balun_allocate(&g->arena, (size_t)n, balun_dtype_size(dtype));
  for (int64_t i = 0; i < n; i++)
    store_rounded(dtype, data, i, balun_element_load(BALUN_C128, spectrum, i));
  return balun_node_constant(g, dtype, &shape, data);
}

static balun_element chirp(int64_t row, int64_t column, const int64_t *parameters) {
  (void)row;
  return root(column, column, parameters);
}

// Bluestein: j k = (j^2 + k^2 - (k - j)^2) / 2 makes the transform a convolution, of any length.
static value by_convolution(balun_plan *plan, value x, bool inverse) {
  balun_graph *g = plan->g;
  int64_t n = last_extent(x), length = INT64_MAX, turn[] = {inverse ? 1 : -1, 2 * n};
  static const int odd_parts[] = {1, 3, 5, 9};
  for (int i = 0; i < BALUN_COUNT(odd_parts); i++) {
    int64_t candidate = odd_parts[i];
    while (candidate < 2 * n - 1)
      candidate *= 2;
    length = balun_min(length, candidate);
  }

  double *filter = BALUN_NEW(&g->arena, double, 2 * length);
  for (int64_t j = 1 - n; j < n; j++) {
    balun_element w = chirp(0, j, turn);
    filter[2 * balun_floor_mod(j, length)] = w.re / (double)length;
    filter[2 * balun_floor_mod(j, length) + 1] = -w.im / (double)length;
  }
  value chirps = along_rows(g, tabulate(g, x->dtype, 1, n, chirp, turn), x);
  value y =
      by_stages(plan, balun_lengthen(g, multiply(g, x, chirps), length, (balun_element){0}), false);
  y = multiply(g, y, along_rows(g, balun_constant_transform(g, x->dtype, length, filter), y));
  return multiply(g, balun_run_of(g, by_stages(plan, y, true), 0, 1, n), chirps);
}

value balun_transform(balun_plan *plan, value x, bool inverse) {
  if (last_extent(x) == 1)
    return x;
  if (largest_prime_factor(last_extent(x)) > LARGEST_PRIME_MATRIX)
    return by_convolution(plan, x, inverse);
  return by_stages(plan, x, inverse);
}

// ---- Real signals: the even and odd samples go through one complex transform of half the length.

// (1 - i w^k) / 2
static balun_element untangling(int64_t row, int64_t column, const int64_t *parameters) {
  (void)row;
  balun_element w = balun_root_of_unity(-column, parameters[0]);
  return (balun_element){.re = (1 + w.im) / 2, .im = -w.re / 2};
}

// Both directions have the form mirror + weight (direct - mirror).
static value untangle(balun_graph *g, value direct, value mirrored, int64_t n, bool inverse) {
  value weights = along_rows(g, tabulate(g, direct->dtype, 1, n / 2 + 1, untangling, &n), direct);
  value mirror = conjugate(g, mirrored);
  return add(g, mirror,
             multiply(g, subtract(g, direct, mirror), inverse ? conjugate(g, weights) : weights));
}

static const balun_index *is_at(balun_graph *g, value x, int64_t position) {
  const balun_index *k = balun_tail_variable(g, x, 1, 0, last_extent(x));
  return balun_index_equal(k, balun_index_constant(&g->pool, position));
}

static value from_real(balun_plan *plan, value x) {
  balun_graph *g = plan->g;
  int64_t n = last_extent(x), half = n / 2;
  if (n % 2) {
    value widened = balun_node_convert(g, x, balun_dtype_complex(x->dtype));
    return balun_run_of(g, balun_transform(plan, widened, false), 0, 1, half + 1);
  }
  value z =
      binary(g, BALUN_OP_COMPLEX, balun_run_of(g, x, 0, 2, half), balun_run_of(g, x, 1, 2, half));
  z = balun_transform(plan, z, false);

  // The wrap-around is a choice, so that both runs stay contiguous.
  value first = balun_run_of(g, z, 0, 0, half + 1);
  value direct = balun_where(g, is_at(g, first, half), first, balun_run_of(g, z, 0, 1, half + 1));
  value mirrored =
      balun_where(g, is_at(g, first, 0), first, balun_run_of(g, z, half, -1, half + 1));
  return untangle(g, direct, mirrored, n, false);
}

static value to_real(balun_plan *plan, value x, int64_t n) {
  balun_graph *g = plan->g;
  int64_t half = n / 2;
  value real_parts = balun_node_convert(g, unary(g, BALUN_OP_REAL, x), x->dtype);
  const balun_index *ends = balun_index_max(is_at(g, x, 0), is_at(g, x, n % 2 ? 0 : half));
  x = balun_where(g, ends, real_parts, x);

  const balun_index *t = balun_tail_variable(g, x, 1, 0, n);
  if (n % 2) {
    value whole = balun_where(g, balun_index_within(t, half + 1), balun_run_of(g, x, 0, 1, n),
                              conjugate(g, balun_run_of(g, x, n, -1, n)));
    return times(g, unary(g, BALUN_OP_REAL, balun_transform(plan, whole, true)), 1 / (double)n);
  }
  value z =
      untangle(g, balun_run_of(g, x, 0, 1, half), balun_run_of(g, x, half, -1, half), n, true);
  z = times(g, balun_transform(plan, z, true), 1 / (double)half);
  const balun_index *pair = balun_index_div(t, 2);
  z = balun_view_tail(g, z, 1, (balun_shape){1, {n}}, &pair);
  return balun_where(g, balun_index_mod(t, 2), unary(g, BALUN_OP_IMAG, z),
                     unary(g, BALUN_OP_REAL, z));
}

value balun_expand_fft(balun_plan *plan, value x) {
  switch ((balun_fft_kind)x->attr.variant) {
  case BALUN_FFT:
    return balun_transform(plan, x->in[0], false);
  case BALUN_IFFT:
    return times(plan->g, balun_transform(plan, x->in[0], true), 1.0 / x->attr.number);
  case BALUN_RFFT:
    return from_real(plan, x->in[0]);
  default:
    return to_real(plan, x->in[0], x->attr.number);
  }
}
