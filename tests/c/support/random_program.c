#include "support/random_program.h"

#include <inttypes.h>
#include <math.h>

#include "graph/ops/builder.h"

enum { MAX_ELEMENTS = 40000, MAX_RANK = 5 };

typedef struct {
  balun_random_program *program;
  balun_graph *g;
  uint64_t state;
  int loop_depth;
  BALUN_LIST(balun_tensor *) made;
} maker;

static int64_t below(maker *m, int64_t end) {
  m->state = m->state * 6364136223846793005U + 1442695040888963407U;
  return end > 0 ? (int64_t)(m->state >> 33) % end : 0;
}

#define ONE_OF(m, type, ...) ((type[]){__VA_ARGS__})[below(m, BALUN_COUNT(((type[]){__VA_ARGS__})))]

static const balun_shape *shape_of(const balun_tensor *x) {
  return balun_tensor_shape(x);
}

static int rank_of(const balun_tensor *x) {
  return shape_of(x)->rank;
}

static int64_t elements_of(const balun_tensor *x) {
  return balun_shape_elements(shape_of(x));
}

static bool is_complex(const balun_tensor *x) {
  return balun_dtype_is(balun_tensor_dtype(x), BALUN_COMPLEXES);
}

static int64_t random_extent(maker *m, int64_t room) {
  int64_t extent = ONE_OF(m, int, 1, 2, 3, 4, 4, 5, 6, 7, 8, 12, 13, 16, 17, 24, 32, 33, 60, 64,
                          100, 101, 128, 273, 256, 1000, 1024, 3276);
  return below(m, 150) == 0 ? 0 : extent <= room ? extent : 1 + below(m, room);
}

static balun_shape random_shape(maker *m) {
  balun_shape shape = {.rank = 1 + (int)below(m, 4)};
  int64_t room = ONE_OF(m, int, 200, 4000, MAX_ELEMENTS), first = below(m, shape.rank);
  for (int i = 0; i < shape.rank; i++) {
    int64_t extent = shape.dims[(first + i) % shape.rank] = random_extent(m, room);
    room = balun_max(1, room / balun_max(extent, 1));
  }
  return shape;
}

// Floats lie between -1 and 1, and integers from `low` up to `end`.
static void *random_data(maker *m, balun_dtype dtype, int64_t count, int64_t low, int64_t end) {
  void *data = balun_allocate(&m->g->arena, (size_t)count, balun_dtype_size(dtype));
  for (int64_t i = 0; i < count; i++) {
    balun_element x = balun_element_of(dtype, (double)(low + below(m, end - low)));
    if (!balun_dtype_is(dtype, BALUN_BITS))
      x = balun_element_of(dtype, (double)below(m, 1 << 21) / (1 << 20) - 1);
    if (balun_dtype_is(dtype, BALUN_COMPLEXES))
      x.im = (double)below(m, 1 << 21) / (1 << 20) - 1;
    balun_element_store(dtype, data, i, x);
  }
  return data;
}

static balun_tensor *source(maker *m, balun_dtype dtype, balun_shape shape, int64_t low,
                            int64_t end) {
  void *data = random_data(m, dtype, balun_shape_elements(&shape), low, end);
  if (m->loop_depth || below(m, 4) == 0)
    return balun_constant(m->g, dtype, shape, data);
  BALUN_PUSH(&m->g->arena, m->program->inputs, data);
  return balun_input(m->g, "x", dtype, shape);
}

static balun_tensor *scaled(maker *m, balun_tensor *x, double factor) {
  return balun_binary(m->g, BALUN_MULTIPLY, x, balun_scalar(m->g, balun_tensor_dtype(x), factor));
}

// Another tensor of x's shape: an earlier one if there is one, else a new one that is broadcast.
static balun_tensor *companion(maker *m, balun_tensor *x) {
  BALUN_EACH (other, m->made)
    if (*other != x && balun_shapes_match(shape_of(*other), shape_of(x)) && below(m, 3) == 0)
      return balun_convert(m->g, *other, balun_tensor_dtype(x));

  balun_shape small = {0};
  int axes[BALUN_MAX_RANK];
  for (int k = 0; k < rank_of(x); k++)
    if (below(m, 3)) {
      axes[small.rank] = k;
      small.dims[small.rank++] = shape_of(x)->dims[k];
    }
  return balun_broadcast(m->g, source(m, balun_tensor_dtype(x), small, 0, 0), *shape_of(x), axes);
}

static balun_tensor *real_valued(maker *m, balun_tensor *x) {
  return is_complex(x)
             ? balun_unary(m->g, ONE_OF(m, balun_function, BALUN_REAL, BALUN_IMAG, BALUN_ABS), x)
             : x;
}

// ---- The operations. Each may return x itself, if it does not suit.

static balun_tensor *unary(maker *m, balun_tensor *x) {
  if (is_complex(x))
    return below(m, 2) ? real_valued(m, x) : balun_unary(m->g, BALUN_CONJ, x);
  if (below(m, 4) == 0)
    return balun_binary(m->g, BALUN_COMPLEX, x, companion(m, x));
  return balun_unary(m->g,
                     ONE_OF(m, balun_function, BALUN_TANH, BALUN_SIN, BALUN_COS, BALUN_ABS,
                            BALUN_NEGATE, BALUN_LOGISTIC, BALUN_ERF),
                     x);
}

static balun_tensor *binary(maker *m, balun_tensor *x) {
  balun_function f = ONE_OF(m, balun_function, BALUN_ADD, BALUN_SUBTRACT, BALUN_MULTIPLY,
                            BALUN_DIVIDE, BALUN_MAXIMUM);
  balun_tensor *y = companion(m, x);
  if (f == BALUN_DIVIDE) {
    y = balun_binary(m->g, BALUN_MULTIPLY, y, balun_unary(m->g, BALUN_CONJ, y));
    y = balun_binary(m->g, BALUN_ADD, y, balun_scalar(m->g, balun_tensor_dtype(y), 1));
  }
  return balun_binary(m->g, f == BALUN_MAXIMUM && is_complex(x) ? BALUN_MULTIPLY : f, x, y);
}

static balun_tensor *select_by_integers(maker *m, balun_tensor *x) {
  balun_dtype dtype = ONE_OF(m, balun_dtype, BALUN_I8, BALUN_U16, BALUN_I32, BALUN_U32);
  balun_tensor *a = source(m, dtype, *shape_of(x), 0, 100),
               *b = source(m, dtype, *shape_of(x), 0, 9);
  if (rank_of(x) && below(m, 2))
    a = balun_iota(m->g, dtype, *shape_of(x), (int)below(m, rank_of(x)));
  a = balun_binary(m->g,
                   ONE_OF(m, balun_function, BALUN_REMAINDER, BALUN_DIVIDE, BALUN_XOR,
                          BALUN_SHIFT_LEFT, BALUN_SHIFT_RIGHT_LOGICAL, BALUN_MULTIPLY),
                   a, b);
  return balun_select(m->g, balun_binary(m->g, BALUN_LESS, a, b), x, companion(m, x));
}

static balun_tensor *transpose(maker *m, balun_tensor *x) {
  int order[BALUN_MAX_RANK];
  for (int k = 0; k < rank_of(x); k++) {
    int other = (int)below(m, k + 1);
    order[k] = k;
    order[k] = order[other];
    order[other] = k;
  }
  return balun_transpose(m->g, x, order);
}

static balun_tensor *reshape(maker *m, balun_tensor *x) {
  balun_shape shape = {.rank = 1 + (int)below(m, 4)};
  int64_t rest = elements_of(x);
  for (int k = 0; k < shape.rank; k++)
    shape.dims[k] = rest ? 1 : k;
  for (int64_t factor = 2; rest > 1; factor++)
    for (; rest % factor == 0; rest /= factor)
      shape.dims[below(m, shape.rank)] *= factor;
  return balun_reshape(m->g, x, shape);
}

static balun_tensor *slice(maker *m, balun_tensor *x) {
  int64_t start[BALUN_MAX_RANK], limit[BALUN_MAX_RANK], stride[BALUN_MAX_RANK];
  for (int k = 0; k < rank_of(x); k++) {
    int64_t extent = shape_of(x)->dims[k];
    start[k] = below(m, extent / 3 + 1);
    limit[k] = extent - below(m, extent / 3 + 1);
    stride[k] = ONE_OF(m, int, 1, 1, 1, 2, 3);
  }
  x = balun_slice(m->g, x, start, limit, stride);
  return rank_of(x) && below(m, 3) == 0 ? balun_reverse(m->g, x, (int)below(m, rank_of(x))) : x;
}

static balun_tensor *pad(maker *m, balun_tensor *x) {
  int64_t low[BALUN_MAX_RANK] = {0}, high[BALUN_MAX_RANK] = {0}, interior[BALUN_MAX_RANK] = {0};
  int64_t k = below(m, rank_of(x));
  low[k] = below(m, 5);
  high[k] = below(m, 9);
  interior[k] = below(m, 4) == 0;
  return balun_pad(m->g, x, balun_scalar(m->g, balun_tensor_dtype(x), 0.5), low, high, interior);
}

static balun_tensor *concatenate(maker *m, balun_tensor *x) {
  balun_tensor *pieces[] = {x, below(m, 2) ? x : companion(m, x), scaled(m, x, -0.5)};
  return rank_of(x)
             ? balun_concatenate(m->g, 2 + (int)below(m, 2), pieces, (int)below(m, rank_of(x)))
             : x;
}

static balun_tensor *gather(maker *m, balun_tensor *x) {
  if (!rank_of(x) || !elements_of(x))
    return x;
  int axis = (int)below(m, rank_of(x));
  int64_t extent = shape_of(x)->dims[axis];
  balun_gather_config config = {
      .collapsed_slice_dims = {1, {axis}}, .start_index_map = {1, {axis}}, .index_vector_dim = 1};
  for (int k = 0; k < rank_of(x); k++) {
    config.slice_sizes[k] = k == axis ? 1 : shape_of(x)->dims[k];
    if (k != axis)
      config.offset_dims.axes[config.offset_dims.count++] = k;
  }
  balun_shape count = {1, {random_extent(m, 2 * extent)}};
  return balun_gather(m->g, x, source(m, BALUN_I32, count, -1, extent + 1), &config);
}

static balun_tensor *reduce(maker *m, balun_tensor *x) {
  balun_axes axes = {0};
  int kept[BALUN_MAX_RANK], n_kept = 0;
  int64_t terms = 1;
  for (int k = 0; k < rank_of(x); k++) {
    bool reduced = below(m, 2);
    terms *= reduced ? shape_of(x)->dims[k] : 1;
    *(reduced ? &axes.axes[axes.count++] : &kept[n_kept++]) = k;
  }
  balun_tensor *y =
      !is_complex(x) && terms && below(m, 3) == 0
          ? balun_reduce(m->g, BALUN_MAXIMUM, x, axes)
          : scaled(m, balun_reduce(m->g, BALUN_ADD, x, axes), 1 / fmax(1, (double)terms));
  return below(m, 3)
             ? balun_binary(m->g, BALUN_SUBTRACT, x, balun_broadcast(m->g, y, *shape_of(x), kept))
             : y;
}

static balun_tensor *cumulative(maker *m, balun_tensor *x) {
  int axis = (int)below(m, rank_of(x));
  if (!rank_of(x))
    return x;
  return scaled(m, balun_cumulative(m->g, BALUN_ADD, x, axis),
                1 / sqrt(1.0 + (double)shape_of(x)->dims[axis]));
}

static balun_tensor *window(maker *m, balun_tensor *x) {
  balun_window windows[BALUN_MAX_RANK];
  int64_t terms = 1;
  for (int k = 0; k < rank_of(x); k++) {
    int64_t size = terms < 9 && below(m, 2) ? 1 + below(m, 9) : 1;
    windows[k] = (balun_window){size, 1 + below(m, size > 2 ? 3 : 1), size / 2, below(m, size),
                                1,    1 + (below(m, 5) == 0)};
    terms *= size;
  }
  return scaled(m, balun_reduce_window(m->g, BALUN_ADD, x, windows), 1 / (double)terms);
}

static balun_tensor *filter(maker *m, balun_tensor *x) {
  if (!rank_of(x))
    return x;
  balun_shape taps = {1, {1 + below(m, balun_min(shape_of(x)->dims[rank_of(x) - 1] / 2, 200))}};
  balun_dtype dtype = below(m, 2) ? balun_tensor_dtype(x) : balun_dtype_real(balun_tensor_dtype(x));
  x = balun_filter(m->g, x, source(m, dtype, taps, 0, 0), ONE_OF(m, int, 1, 1, 2, 5));
  return scaled(m, x, 1 / sqrt((double)taps.dims[0]));
}

static balun_tensor *dot(maker *m, balun_tensor *x) {
  if (!rank_of(x))
    return x;
  int axis = (int)below(m, rank_of(x)), batch = (int)below(m, rank_of(x));
  int64_t terms = shape_of(x)->dims[axis];
  balun_shape other = {2, {terms, random_extent(m, balun_min(2 * terms + 4, 70))}};
  balun_dot_config config = {.x_contract = {1, {axis}}, .y_contract = {1, {0}}};
  if (batch != axis && shape_of(x)->dims[batch] * balun_shape_elements(&other) < MAX_ELEMENTS) {
    other.dims[other.rank++] = shape_of(x)->dims[batch];
    config.x_batch = (balun_axes){1, {batch}};
    config.y_batch = (balun_axes){1, {2}};
  }
  balun_dtype dtype = balun_tensor_dtype(x);
  return scaled(m, balun_dot(m->g, x, source(m, dtype, other, 0, 0), &config, dtype),
                1 / sqrt(1.0 + (double)terms));
}

static balun_tensor *fft(maker *m, balun_tensor *x) {
  int64_t n = rank_of(x) ? shape_of(x)->dims[rank_of(x) - 1] : 0;
  if (n < 2)
    return x;
  balun_fft_kind kind =
      is_complex(x) ? ONE_OF(m, balun_fft_kind, BALUN_FFT, BALUN_IFFT, BALUN_IRFFT) : BALUN_RFFT;
  n = kind == BALUN_IRFFT ? 2 * (n - 1) + below(m, 2) : n;
  bool inverse = kind == BALUN_IFFT || kind == BALUN_IRFFT;
  return scaled(m, balun_fft(m->g, kind, x, (balun_shape){1, {n}}),
                pow((double)n, inverse ? 0.5 : -0.5));
}

// x x^H / terms + 1 over the last two axes, which is positive definite with modest eigenvalues.
static balun_tensor *gram_matrix(maker *m, balun_tensor *x) {
  int rank = rank_of(x);
  balun_dot_config config = {.x_contract = {1, {rank - 1}}, .y_contract = {1, {rank - 1}}};
  for (int k = 0; k < rank - 2; k++)
    config.x_batch.axes[config.x_batch.count++] = k;
  config.y_batch = config.x_batch;
  balun_dtype dtype = balun_tensor_dtype(x);
  balun_tensor *a = balun_dot(m->g, x, balun_unary(m->g, BALUN_CONJ, x), &config, dtype);
  a = scaled(m, a, 0.1 / (double)(shape_of(x)->dims[rank - 1] * shape_of(x)->dims[rank - 2]));
  balun_tensor *rows = balun_iota(m->g, BALUN_I32, *shape_of(a), rank - 2);
  balun_tensor *eye =
      balun_binary(m->g, BALUN_EQUAL, rows, balun_iota(m->g, BALUN_I32, *shape_of(a), rank - 1));
  return balun_binary(m->g, BALUN_ADD, a, balun_convert(m->g, eye, dtype));
}

static balun_tensor *factorize(maker *m, balun_tensor *x) {
  int rank = rank_of(x);
  int64_t n = rank >= 2 ? shape_of(x)->dims[rank - 2] : 0;
  if (!elements_of(x) || n == 0 || n > 40 ||
      elements_of(x) / shape_of(x)->dims[rank - 1] * n > MAX_ELEMENTS)
    return x;
  balun_tensor *a = gram_matrix(m, x), *side, *unused;
  switch (below(m, 5)) {
  case 0:
    return balun_lu(m->g, balun_reverse(m->g, a, rank - 2), &side, &unused);
  case 1:
    return balun_qr(m->g,
                    balun_binary(m->g, BALUN_ADD, a,
                                 scaled(m, source(m, balun_tensor_dtype(a), *shape_of(a), 0, 0),
                                        0.1 / (double)n)),
                    &side);
  case 2:
    balun_eigh(m->g, a, true, &side);
    return side;
  default: {
    balun_solve_config config = {.lower = below(m, 2), .transpose = below(m, 2)};
    return balun_triangular_solve(m->g, balun_cholesky(m->g, a, config.lower), x, config);
  }
  }
}

static balun_tensor *next_operation(maker *m, balun_tensor *x);

// A loop's body must be the same each time it is traced.
typedef struct {
  maker *m;
  uint64_t state;
  balun_tensor *rows, *limit, *order;
} loop_plan;

static balun_tensor *below_limit(balun_graph *g, balun_tensor *const *carries, void *user) {
  return balun_binary(g, BALUN_LESS, carries[0], ((loop_plan *)user)->limit);
}

static void scan_step(balun_graph *g, balun_tensor *const *carries, balun_tensor **next,
                      void *user) {
  const loop_plan *plan = user;
  maker inner = {plan->m->program, g, plan->state, .loop_depth = plan->m->loop_depth + 1};
  balun_tensor *start[BALUN_MAX_RANK] = {carries[0]};
  for (int k = 1; k < rank_of(plan->rows); k++)
    start[k] = balun_scalar(g, BALUN_I32, 0);

  balun_tensor *row = balun_dynamic_slice(g, plan->rows, start, shape_of(carries[1])->dims);
  balun_tensor *state = scaled(&inner, balun_binary(g, BALUN_ADD, carries[1], row), 0.5);
  for (int attempt = 0; attempt < 3; attempt++) {
    balun_tensor *changed = next_operation(&inner, state);
    if (elements_of(changed) == elements_of(state))
      state = balun_convert(g, balun_reshape(g, scaled(&inner, changed, 0.5), *shape_of(state)),
                            balun_tensor_dtype(state));
  }
  next[0] = balun_binary(g, BALUN_ADD, carries[0], balun_scalar(g, BALUN_I32, 1));

  // Some loops use their rows as a delay line, or write them in an order that comes from a table.
  if (plan->order) {
    start[0] = balun_reshape(g, balun_dynamic_slice(g, plan->order, start, (int64_t[]){1}),
                             (balun_shape){0});
    state = balun_binary(
        g, BALUN_ADD, state,
        scaled(&inner, balun_dynamic_slice(g, carries[2], start, shape_of(state)->dims), 0.25));
  }
  next[1] = state;
  next[2] = balun_dynamic_update_slice(g, carries[2], state, start);
}

static balun_tensor *loop(maker *m, balun_tensor *x) {
  if (!rank_of(x) || !elements_of(x) || shape_of(x)->dims[0] > 130 || m->loop_depth > 1)
    return x;
  balun_shape row = *shape_of(x);
  row.dims[0] = 1;
  loop_plan plan = {m, (uint64_t)below(m, INT32_MAX), x,
                    balun_scalar(m->g, BALUN_I32, (double)shape_of(x)->dims[0]), NULL};
  if (below(m, 3) == 0)
    plan.order = source(m, BALUN_I32, (balun_shape){1, {8 + shape_of(x)->dims[0]}}, -1,
                        shape_of(x)->dims[0] + 1);
  if (!m->loop_depth && below(m, 4) == 0)
    plan.limit = source(m, BALUN_I32, (balun_shape){0}, 0, 6);

  balun_tensor *carries[] = {balun_scalar(m->g, BALUN_I32, 0),
                             source(m, balun_tensor_dtype(x), row, 0, 0), scaled(m, x, 0.5)};
  balun_while(m->g, &(balun_loop_config){3, below_limit, scan_step, &plan}, carries);
  return carries[below(m, 3) ? 2 : 1];
}

#define OPERATION(function) \
  { #function, function }
static const struct {
  const char *name;
  balun_tensor *(*apply)(maker *m, balun_tensor *x);
} operations[] = {
    OPERATION(unary),     OPERATION(binary),  OPERATION(binary),      OPERATION(select_by_integers),
    OPERATION(transpose), OPERATION(reshape), OPERATION(slice),       OPERATION(pad),
    OPERATION(gather),    OPERATION(reduce),  OPERATION(concatenate), OPERATION(cumulative),
    OPERATION(window),    OPERATION(filter),  OPERATION(dot),         OPERATION(fft),
    OPERATION(factorize), OPERATION(loop),
};

static balun_tensor *next_operation(maker *m, balun_tensor *x) {
  int64_t which = below(m, BALUN_COUNT(operations));
  balun_tensor *y = operations[which].apply(m, x);
  if (!y || y == x || elements_of(y) > 2 * (int64_t)MAX_ELEMENTS || rank_of(y) > MAX_RANK)
    return x;
  balun_print(&m->program->story, "%*s%s: %s\n", 2 * m->loop_depth, "", operations[which].name,
              balun_tensor_text(m->g, y));
  BALUN_PUSH(&m->g->arena, m->made, y);
  return y;
}

static balun_tensor *bounded_input(maker *m, balun_dtype dtype, balun_shape shape) {
  int sizes[BALUN_MAX_RANK], axis = (int)below(m, shape.rank);
  for (int k = 0; k < shape.rank; k++)
    sizes[k] = k == axis ? balun_size(m->g, "n", shape.dims[k]) : -1;
  m->program->length = below(m, shape.dims[axis] + 1);
  return balun_bounded_input(m->g, "x", dtype, shape, sizes);
}

static void build(maker *m, bool is_bounded) {
  BALUN_CATCH(&m->g->arena, );
  balun_dtype dtype = ONE_OF(m, balun_dtype, BALUN_F32, BALUN_F32, BALUN_C64, BALUN_C64, BALUN_C64,
                             BALUN_F64, BALUN_C128);
  balun_shape shape = random_shape(m);
  BALUN_PUSH(&m->g->arena, m->program->inputs,
             random_data(m, dtype, balun_shape_elements(&shape), 0, 0));
  balun_tensor *x =
      is_bounded ? bounded_input(m, dtype, shape) : balun_input(m->g, "x", dtype, shape);
  balun_print(&m->program->story, "input: %s\n", balun_tensor_text(m->g, x));

  for (int64_t count = 1 + below(m, is_bounded ? 5 : 9); count > 0; count--)
    x = next_operation(m, x);
  balun_output(m->g, "last", x);
  if (m->made.count && below(m, 3) == 0)
    balun_output(m->g, "earlier", m->made.items[below(m, m->made.count)]);
}

balun_random_program balun_random_program_create(uint64_t seed, bool is_bounded) {
  balun_random_program program = {0};
  if (balun_graph_create(&program.g, NULL) != BALUN_OK)
    return program;
  program.story.arena = &program.g->arena;
  build(&(maker){&program, program.g, .state = seed * 0x9e3779b97f4a7c15U + 1}, is_bounded);
  return program;
}
