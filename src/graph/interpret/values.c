// Computes one node for the interpreter.
//
// Elements are read in runs along the last axis. A node that is not stored, such as a view or the
// product under a sum, is computed run by run as it is read, so it may be of any size.
#include "graph/interpret/values.h"

#include <string.h>

#include "base/numbers.h"
#include "graph/interpret/transforms.h"

enum { LONGEST_RUN = 64 };

typedef struct run {
  int64_t position[2 * BALUN_MAX_RANK]; // of its first element; a view's selectors follow
  int count;
} run;

static void read_run(const balun_values *v, const balun_node *x, const run *r, balun_element *out);

bool balun_next_position(const balun_shape *shape, int first, int end, int64_t *position) {
  for (int k = end - 1; k >= first; k--) {
    if (++position[k] < shape->dims[k])
      return true;
    position[k] = 0;
  }
  return false;
}

// Steps to the next run over the axes from `first` on. Start with zeros on those, and no count.
static bool next_run(const balun_shape *shape, int first, run *r) {
  int last = shape->rank - 1;
  if (last < 0)
    return (r->count = !r->count);

  r->position[last] += r->count;
  if (r->position[last] == shape->dims[last]) {
    r->position[last] = r->count = 0;
    if (!balun_next_position(shape, first, last, r->position))
      return false;
  }
  r->count = (int)balun_min(LONGEST_RUN, shape->dims[last] - r->position[last]);
  return true;
}

// Makes `one`, a copy of `r`, the run of its element i alone.
static void narrow(const balun_node *x, const run *r, int i, run *one) {
  one->count = 1;
  if (x->shape.rank)
    one->position[x->shape.rank - 1] = r->position[x->shape.rank - 1] + i;
}

int64_t balun_offset_of(const balun_shape *shape, const int64_t *position) {
  int64_t offset = 0;
  for (int k = 0; k < shape->rank; k++)
    offset = offset * shape->dims[k] + position[k];
  return offset;
}

// ---- Views

// Whether an index changes by a constant, `slope`, from one element to the next along `axis`.
static bool find_slope(const balun_index *index, int axis, int64_t *slope) {
  *slope = 0;
  for (int i = 0; axis >= 0 && i < index->n_terms; i++) {
    const balun_atom *atom = index->terms[i].atom;
    if (!(atom->variables & balun_variable_bit(axis)))
      continue;
    if (atom->kind != BALUN_ATOM_VARIABLE)
      return false;
    *slope = index->terms[i].scale;
  }
  return true;
}

// The usual case: the run is evenly spaced inside a stored operand.
static bool copy_strided(const balun_values *v, const balun_node *x, const run *r,
                         balun_element *out) {
  const balun_node *source = x->in[0];
  if (x->n_in > 1 || !v->stored[source->id])
    return false;

  int64_t offset = 0, stride = 0;
  for (int k = 0; k < x->n_map; k++) {
    int64_t slope, extent = source->shape.dims[k];
    if (!find_slope(x->map[k], x->shape.rank - 1, &slope))
      return false;
    int64_t first = balun_index_evaluate(x->map[k], r->position, v->symbols);
    int64_t last = first + slope * (r->count - 1);
    if (balun_min(first, last) < 0 || balun_max(first, last) >= extent)
      return false;
    offset = offset * extent + first;
    stride = stride * extent + slope;
  }
  for (int i = 0; i < r->count; i++)
    out[i] = v->stored[source->id][offset + i * stride];
  return true;
}

static balun_element view_element(const balun_values *v, const balun_node *x, run *one) {
  balun_element element = {0};
  for (int j = 0; j < x->n_in - 1; j++) {
    read_run(v, x->in[1 + j], one, &element);
    int64_t highest = balun_selector_extent(x, j) - 1;
    bool huge = x->in[1 + j]->dtype == BALUN_U64 && element.integer < 0;
    one->position[x->shape.rank + j] =
        huge ? highest : balun_min(balun_max(element.integer, 0), highest);
  }

  run source;
  source.count = 1;
  for (int k = 0; k < x->n_map; k++) {
    source.position[k] = balun_index_evaluate(x->map[k], one->position, v->symbols);
    if (source.position[k] < 0 || source.position[k] >= x->in[0]->shape.dims[k])
      return (balun_element){0};
  }
  read_run(v, x->in[0], &source, &element);
  return element;
}

// ---- Runs

// For a VIEW, an INDEX or a CHOOSE.
static balun_element mapped_element(const balun_values *v, const balun_node *x, run *one) {
  if (x->op == BALUN_OP_VIEW)
    return view_element(v, x, one);
  balun_element element = {.integer = balun_index_evaluate(x->map[0], one->position, v->symbols)};
  if (x->op == BALUN_OP_CHOOSE)
    read_run(v, x->in[balun_min(balun_max(element.integer, 0), x->n_in - 1)], one, &element);
  return element;
}

static void apply_to_run(const balun_values *v, const balun_node *x, const run *r,
                         balun_element *out) {
  balun_element runs[3][LONGEST_RUN], operands[3];
  for (int j = 0; j < x->n_in; j++)
    read_run(v, x->in[j], r, runs[j]);
  for (int i = 0; i < r->count; i++) {
    for (int j = 0; j < x->n_in; j++)
      operands[j] = runs[j][i];
    out[i] = balun_element_apply(x->op, x->in[x->n_in - 1]->dtype, x->dtype, operands);
  }
}

static void compute_run(const balun_values *v, const balun_node *x, const run *r,
                        balun_element *out) {
  if (balun_op_is_elementwise(x->op)) {
    apply_to_run(v, x, r, out);
  } else if (x->op != BALUN_OP_VIEW || !copy_strided(v, x, r, out)) {
    run one = *r;
    for (int i = 0; i < r->count; i++) {
      narrow(x, r, i, &one);
      out[i] = mapped_element(v, x, &one);
    }
  }
}

static void read_run(const balun_values *v, const balun_node *x, const run *r, balun_element *out) {
  const balun_element *stored = v->stored[x->id];
  if (stored)
    memcpy(out, stored + balun_offset_of(&x->shape, r->position), (size_t)r->count * sizeof *out);
  else
    compute_run(v, x, r, out);
}

void balun_values_read(const balun_values *v, const balun_node *x, balun_element *out) {
  for (run r = {0}; next_run(&x->shape, 0, &r); out += r.count)
    read_run(v, x, &r, out);
}

// ---- Reductions

// Floats are combined in double precision.
static balun_dtype total_type(balun_dtype dtype) {
  return balun_dtype_is(dtype, BALUN_COMPLEXES) ? BALUN_C128
         : balun_dtype_is(dtype, BALUN_FLOATS)  ? BALUN_F64
                                                : dtype;
}

static balun_element combine(const balun_node *x, balun_element total, balun_element term) {
  balun_dtype dtype = total_type(x->dtype);
  return balun_element_apply((balun_op)x->attr.variant, dtype, dtype,
                             (balun_element[]){total, term});
}

static balun_element rounded(const balun_node *x, balun_element total) {
  return balun_element_apply(BALUN_OP_CONVERT, total_type(x->dtype), x->dtype, &total);
}

static void add_products(const balun_values *v, const balun_node *product, const run *r,
                         balun_element *total) {
  balun_element a[LONGEST_RUN], b[LONGEST_RUN];
  read_run(v, product->in[0], r, a);
  read_run(v, product->in[1], r, b);
  for (int i = 0; i < r->count; i++) {
    total->re += a[i].re * b[i].re - a[i].im * b[i].im;
    total->im += a[i].re * b[i].im + a[i].im * b[i].re;
  }
}

static balun_element reduce_at(const balun_values *v, const balun_node *x, run *r) {
  const balun_node *terms = x->in[0];
  bool is_dot = x->attr.variant == BALUN_OP_ADD && terms->op == BALUN_OP_MUL &&
                !v->stored[terms->id] && !balun_dtype_is(x->dtype, BALUN_BITS);

  balun_element total = balun_element_identity((balun_op)x->attr.variant, x->dtype);
  while (next_run(&terms->shape, x->shape.rank, r)) {
    if (is_dot) {
      add_products(v, terms, r, &total);
      continue;
    }
    balun_element elements[LONGEST_RUN];
    read_run(v, terms, r, elements);
    for (int i = 0; i < r->count; i++)
      total = combine(x, total, elements[i]);
  }
  return rounded(x, total);
}

static void reduce(const balun_values *v, const balun_node *x, balun_element *out) {
  run r = {0};
  do
    *out++ = reduce_at(v, x, &r);
  while (balun_next_position(&x->shape, 0, x->shape.rank, r.position));
}

static void scatter(const balun_values *v, const balun_node *x, balun_element *out) {
  int64_t count = balun_node_elements(x->in[1]), width = x->shape.dims[1];
  balun_element *places = BALUN_NEW(v->scratch, balun_element, count);
  balun_element *updates = BALUN_NEW(v->scratch, balun_element, count * width);
  balun_values_read(v, x->in[0], out);
  balun_values_read(v, x->in[1], places);
  balun_values_read(v, x->in[2], updates);

  for (int64_t i = 0; i < count * width; i++) {
    int64_t row = places[i / width].integer;
    if (row < 0 || row >= x->shape.dims[0])
      continue;
    balun_element *cell = &out[row * width + i % width];
    *cell = x->attr.variant == BALUN_OP_SELECT ? updates[i] : combine(x, *cell, updates[i]);
  }
  for (int64_t i = 0; x->attr.variant == BALUN_OP_ADD && i < balun_node_elements(x); i++)
    out[i] = rounded(x, out[i]);
  balun_arena_release(v->scratch);
}

static void accumulate(const balun_values *v, const balun_node *x, balun_element *out) {
  balun_values_read(v, x->in[0], out);
  int64_t length = x->shape.dims[x->shape.rank - 1], count = balun_node_elements(x);
  balun_element total = {0};
  for (int64_t i = 0; i < count; i++) {
    total = i % length ? combine(x, total, out[i]) : out[i];
    out[i] = rounded(x, total);
  }
}

// ---- Transforms and factorizations

static double complex *read_as_complex(const balun_values *v, const balun_node *x) {
  int64_t count = balun_node_elements(x);
  balun_element *elements = BALUN_NEW(v->scratch, balun_element, count);
  double complex *numbers = BALUN_NEW(v->scratch, double complex, count);
  balun_values_read(v, x, elements);
  for (int64_t i = 0; i < count; i++)
    numbers[i] = __builtin_complex(elements[i].re, elements[i].im);
  return numbers;
}

static void compute_whole(const balun_values *v, const balun_node *x, balun_element *out) {
  int64_t count = balun_node_elements(x);
  double complex *in[2] = {0}, *result = BALUN_NEW(v->scratch, double complex, count);
  for (int j = 0; j < x->n_in; j++)
    in[j] = read_as_complex(v, x->in[j]);

  if (x->op == BALUN_OP_FFT || x->op == BALUN_OP_BUTTERFLY)
    balun_interpret_transform(v->scratch, x, in[0], result);
  else
    balun_interpret_matrices(x, in, result);

  for (int64_t i = 0; i < count; i++)
    out[i] = rounded(x, (balun_element){.re = creal(result[i]), .im = cimag(result[i])});
  balun_arena_release(v->scratch);
}

void balun_values_compute(const balun_values *v, const balun_node *x, balun_element *out) {
  if (x->op == BALUN_OP_CONSTANT)
    for (int64_t i = 0, count = balun_node_elements(x); i < count; i++)
      out[i] = balun_element_load(x->dtype, x->data, i);
  else if (x->op == BALUN_OP_UPDATE || x->op == BALUN_OP_STORED)
    balun_values_read(v, x->in[0], out);
  else if (x->op == BALUN_OP_REDUCE)
    reduce(v, x, out);
  else if (x->op == BALUN_OP_SCATTER)
    scatter(v, x, out);
  else if (x->op == BALUN_OP_CUMULATIVE)
    accumulate(v, x, out);
  else if (x->op >= BALUN_OP_FFT && x->op <= BALUN_OP_EIGH)
    compute_whole(v, x, out);
  else
    for (run r = {0}; next_run(&x->shape, 0, &r); out += r.count)
      compute_run(v, x, &r, out);
}
