// From a scatter at points that depend on data to the graph's SCATTER, which takes rows of a matrix
// and knows only sums, unsigned maxima and replacing. Other types and combiners are brought to
// those.
#include "stablehlo/rules/scatter/scatter.h"

enum { FEWEST_POINTS = 32 }; // a shorter loop costs less than a kernel of its own

typedef struct rows {
  balun_graph *g;
  balun_tensor *operand, *places, *updates; // as the node takes them
} rows;

static bool has_lengths(const balun_tensor *x) {
  for (int k = 0; k < balun_rank(x); k++)
    if (x->lengths[k])
      return true;
  return false;
}

static bool may_stand_alone(const balun_site *s) {
  for (int i = 0; i < s->n_in; i++)
    if (has_lengths(s->in[i]))
      return false;
  return !balun_is_confined(s);
}

// The cell that each source lands on, or -1 if its window does not fit.
static balun_tensor *find_places(const balun_scatter *c, const balun_axes *axes) {
  balun_graph *g = c->site->g;
  balun_shape shape = {1, {c->n_points}};
  for (int j = 0; j < axes->count; j++)
    shape.dims[shape.rank++] = c->window.dims[axes->axes[j]];

  balun_tensor *places = balun_scalar(g, BALUN_I32, 0), *starts[BALUN_MAX_RANK] = {0};
  for (int j = 0; j < axes->count; j++) {
    int k = axes->axes[j];
    places = balun_with_number(g, BALUN_MULTIPLY, places, (double)c->shape.dims[k]);
    places = balun_binary(g, BALUN_ADD, places, balun_iota(g, BALUN_I32, shape, 1 + j));
    if (c->starts[k]) {
      starts[k] = balun_broadcast(g, c->starts[k], shape, (int[]){0});
      places = balun_binary(g, BALUN_ADD, places, balun_convert(g, starts[k], BALUN_I32));
    }
  }
  places = balun_select(g, balun_windows_fit(c, starts), places, balun_scalar(g, BALUN_I32, -1));
  return balun_reshape(g, balun_filled(g, places, &shape),
                       (balun_shape){1, {balun_shape_elements(&shape)}});
}

static balun_tensor *as_matrix(balun_graph *g, balun_tensor *x) {
  int64_t count = balun_tensor_shape(x)->dims[0];
  return balun_reshape(g, x, (balun_shape){2, {count, balun_node_elements(x->node) / count}});
}

static balun_tensor *scattered(const rows *r, balun_op combiner) {
  return balun_tensor_of(
      r->g, balun_node_scatter(r->g, combiner, r->operand->node, r->places->node, r->updates->node),
      NULL);
}

static rows through(const rows *r, balun_function f) {
  return (rows){r->g, balun_unary(r->g, f, r->operand), r->places,
                balun_unary(r->g, f, r->updates)};
}

static balun_tensor *summed(const rows *r) {
  balun_graph *g = r->g;
  if (balun_tensor_is(r->operand, BALUN_COMPLEXES)) {
    rows real = through(r, BALUN_REAL), imaginary = through(r, BALUN_IMAG);
    return balun_binary(g, BALUN_COMPLEX, summed(&real), summed(&imaginary));
  }

  balun_dtype dtype = balun_tensor_dtype(r->operand), wide = balun_dtype_computed(dtype);
  if (balun_dtype_is(dtype, BALUN_INTEGERS))
    wide = balun_dtype_size(dtype) == 8 ? BALUN_I64 : BALUN_I32;
  rows widened = {g, balun_convert(g, r->operand, wide), r->places,
                  balun_convert(g, r->updates, wide)};
  return balun_convert(g, scattered(&widened, BALUN_OP_ADD), dtype);
}

// ---- Least and greatest, by keys of which the wanted one is the largest

// Turns keys in the order of `dtype` into that order, and back.
static balun_tensor *reordered(balun_graph *g, balun_tensor *keys, balun_dtype dtype, bool least) {
  uint32_t sign = balun_dtype_is(dtype, BALUN_SIGNED | BALUN_FLOATS) ? 1U << 31 : 0;
  balun_tensor *flips = balun_scalar_bits(g, BALUN_U32, least ? ~sign : sign);
  return balun_binary(g, BALUN_XOR, balun_convert(g, keys, BALUN_U32), flips);
}

// A NaN beats everything.
static balun_tensor *keys_of(balun_graph *g, balun_tensor *x, bool least) {
  balun_tensor *keys = reordered(g, balun_order_key(g, x), balun_tensor_dtype(x), least);
  if (!balun_tensor_is(x, BALUN_FLOATS))
    return keys;
  return balun_select(g, balun_binary(g, BALUN_NOT_EQUAL, x, x),
                      balun_scalar_bits(g, BALUN_U32, UINT32_MAX), keys);
}

static balun_tensor *extreme(const rows *r, bool least) {
  balun_graph *g = r->g;
  balun_dtype dtype = balun_tensor_dtype(r->operand), wide = balun_dtype_computed(dtype);
  rows keys = {g, keys_of(g, balun_convert(g, r->operand, wide), least), r->places,
               keys_of(g, balun_convert(g, r->updates, wide), least)};

  balun_tensor *best = reordered(g, scattered(&keys, BALUN_OP_MAX), dtype, least);
  if (wide == BALUN_F32)
    best = balun_from_order_key(g, balun_convert(g, best, BALUN_I32), wide);
  return balun_convert(g, best, dtype);
}

// Returns NULL for a region that the node cannot stand for.
static balun_tensor *combined(const balun_site *s, const rows *r) {
  balun_function f;
  if (balun_region_matches(s, 0, "1"))
    return scattered(r, BALUN_OP_SELECT);
  if (!balun_region_combiner(s, 0, 1, &f))
    return NULL;

  if (balun_tensor_is(r->operand, BALUN_BOOLS))
    return f == BALUN_XOR ? NULL
                          : extreme(r, f == BALUN_AND || f == BALUN_MULTIPLY || f == BALUN_MINIMUM);
  if (f == BALUN_ADD)
    return summed(r);
  bool has_keys = balun_dtype_size(balun_tensor_dtype(r->operand)) <= 4;
  return has_keys && (f == BALUN_MINIMUM || f == BALUN_MAXIMUM) ? extreme(r, f == BALUN_MINIMUM)
                                                                : NULL;
}

bool balun_scatter_in_parallel(const balun_scatter *c, balun_tensor **operands) {
  const balun_site *s = c->site;
  if (c->count > 1 || c->n_points < FEWEST_POINTS || !may_stand_alone(s))
    return false;

  balun_axes axes = balun_cell_axes(c);
  rows r = {s->g, as_matrix(s->g, balun_merge_axes(s, operands[0], &axes)), find_places(c, &axes),
            as_matrix(s->g, balun_source_rows(c, c->updates[0]))};
  balun_tensor *result = combined(s, &r);
  if (result)
    operands[0] = balun_reshape(s->g, balun_from_cell_rows(c, result, 1), c->shape);
  return result;
}
