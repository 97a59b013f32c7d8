// Interning nodes, and the builders of the ops that need little simplifying.
#include "graph/node.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/numbers.h"

enum { MAX_NODES = 1 << 22 };

void balun_axis_variables(balun_graph *g, const balun_shape *shape, const balun_index **position) {
  for (int k = 0; k < shape->rank; k++)
    position[k] = balun_index_variable(&g->pool, k, shape->dims[k]);
}

static size_t data_bytes(const balun_node *x) {
  return x->op == BALUN_OP_CONSTANT ? (size_t)balun_node_elements(x) * balun_dtype_size(x->dtype)
                                    : 0;
}

static XXH128_hash_t identity(const balun_node *x) {
  XXH3_state_t state;
  int header[] = {(int)x->op, (int)x->dtype, x->shape.rank, x->n_in, x->n_map};
  XXH3_128bits_reset(&state);
  XXH3_128bits_update(&state, header, sizeof header);
  XXH3_128bits_update(&state, x->shape.dims, (size_t)x->shape.rank * sizeof(int64_t));
  XXH3_128bits_update(&state, &x->attr, sizeof x->attr);
  XXH3_128bits_update(&state, x->in, (size_t)x->n_in * sizeof(void *));
  XXH3_128bits_update(&state, x->map, (size_t)x->n_map * sizeof(void *));
  XXH3_128bits_update(&state, x->data, data_bytes(x));
  return XXH3_128bits_digest(&state);
}

static int innermost_loop(const balun_graph *g, const balun_node *x) {
  if (x->op == BALUN_OP_CARRY)
    return x->attr.loop;
  if (x->op == BALUN_OP_LOOP)
    return g->loop_parents.items[x->attr.loop - BALUN_FIRST_LOOP];
  int64_t loop = 0;
  for (int i = 0; i < x->n_in; i++)
    loop = balun_max(loop, x->in[i]->loop);
  for (int i = 0; i < x->n_map; i++)
    if (x->map[i]->last_symbol >= BALUN_FIRST_LOOP)
      loop = balun_max(loop, x->map[i]->last_symbol);
  return (int)loop;
}

const balun_node *balun_node_intern(balun_graph *g, const balun_node *model) {
  balun_arena *arena = &g->arena;
  XXH128_hash_t key = identity(model);
  void **slot = balun_table_slot(arena, &g->interned, &key, sizeof key);
  if (*slot)
    return *slot;
  if (g->nodes.count == MAX_NODES)
    balun_throw(arena, BALUN_UNSUPPORTED, "the graph has more than %d operations", MAX_NODES);

  balun_node *x = balun_duplicate(arena, model, sizeof *x);
  for (int k = x->shape.rank; k < BALUN_MAX_RANK; k++)
    x->shape.dims[k] = 0;
  x->in = balun_duplicate(arena, model->in, (size_t)x->n_in * sizeof(void *));
  x->map = balun_duplicate(arena, model->map, (size_t)x->n_map * sizeof(void *));
  x->data = x->op == BALUN_OP_CONSTANT ? balun_duplicate(arena, x->data, data_bytes(x)) : NULL;
  x->id = g->nodes.count;
  x->loop = innermost_loop(g, x);
  x->origin = g->origin;
  BALUN_PUSH(arena, g->nodes, x);
  return *slot = x;
}

const balun_node *balun_node_build(balun_graph *g, const balun_node *model) {
  const balun_node *const *in = model->in;
  switch (model->op) {
  case BALUN_OP_CONSTANT:
    return balun_node_constant(g, model->dtype, &model->shape, model->data);
  case BALUN_OP_INDEX:
    return balun_node_index(g, model->dtype, &model->shape, model->map[0]);
  case BALUN_OP_VIEW:
    return balun_node_gather(g, in[0], &model->shape, model->map, model->n_in - 1, in + 1);
  case BALUN_OP_CHOOSE:
    return balun_node_choose(g, model->map[0], model->n_in, in);
  case BALUN_OP_REDUCE:
    return balun_node_reduce(g, (balun_op)model->attr.variant, in[0], model->attr.number);
  case BALUN_OP_SELECT:
    return balun_node_select(g, in[0], in[1], in[2]);
  case BALUN_OP_CONVERT:
    return balun_node_convert(g, in[0], model->dtype);
  case BALUN_OP_BITCAST:
    return balun_node_bitcast(g, in[0], model->dtype);
  default:
    if (!balun_op_is_elementwise(model->op))
      return balun_node_intern(g, model);
    return model->n_in == 1 ? balun_node_unary(g, model->op, in[0])
                            : balun_node_binary(g, model->op, in[0], in[1]);
  }
}

const balun_node *balun_node_input(balun_graph *g, int number, balun_dtype dtype,
                                   const balun_shape *shape) {
  return balun_node_intern(g, &(balun_node){BALUN_OP_INPUT, dtype, *shape, .attr.number = number});
}

// A node with x as its one operand, and x's type.
static const balun_node *apply(balun_graph *g, balun_op op, const balun_node *x,
                               const balun_shape *shape, int number, int variant) {
  balun_attributes attr = {.number = number, .variant = variant};
  return balun_node_intern(g, &(balun_node){op, x->dtype, *shape, attr, .n_in = 1, .in = &x});
}

const balun_node *balun_node_reduce(balun_graph *g, balun_op combiner, const balun_node *x,
                                    int n_axes) {
  balun_shape shape = x->shape;
  shape.rank -= n_axes;
  if (balun_node_elements(x) == 0)
    return balun_node_fill(g, x->dtype, &shape, balun_element_identity(combiner, x->dtype));

  // Sums that only repeat each other are done once, and axes of length 1 combine nothing.
  uint64_t busy = balun_axes_that_matter(x);
  const balun_index *into_terms[BALUN_MAX_RANK], *into_sums[BALUN_MAX_RANK];
  balun_shape terms = {0}, sums = {0};
  for (int k = 0; k < x->shape.rank; k++) {
    int64_t extent = k >= shape.rank || busy >> k & 1 ? x->shape.dims[k] : 1;
    into_terms[k] = balun_index_variable(&g->pool, terms.rank, extent);
    if (extent > 1)
      terms.dims[terms.rank++] = extent;
    if (extent > 1 && k < shape.rank) {
      into_sums[sums.rank] = balun_index_variable(&g->pool, k, extent);
      sums = terms;
    }
  }
  const balun_node *total = balun_node_view(g, x, &terms, into_terms);
  if (terms.rank > sums.rank) {
    total = balun_node_convert(g, total, balun_dtype_computed(x->dtype));
    total = apply(g, BALUN_OP_REDUCE, total, &sums, terms.rank - sums.rank, (int)combiner);
  }
  return balun_node_view(g, balun_node_convert(g, total, x->dtype), &shape, into_sums);
}

const balun_node *balun_node_cumulative(balun_graph *g, balun_op combiner, const balun_node *x) {
  if (x->shape.dims[x->shape.rank - 1] <= 1)
    return x;
  return apply(g, BALUN_OP_CUMULATIVE, x, &x->shape, 0, (int)combiner);
}

const balun_node *balun_node_fft(balun_graph *g, balun_fft_kind kind, const balun_node *x,
                                 int64_t length) {
  balun_node fft = {BALUN_OP_FFT, .shape = x->shape, .n_in = 1, .in = &x};
  fft.dtype = kind == BALUN_IRFFT ? balun_dtype_real(x->dtype) : balun_dtype_complex(x->dtype);
  fft.shape.dims[x->shape.rank - 1] = kind == BALUN_RFFT ? length / 2 + 1 : length;
  fft.attr = (balun_attributes){.number = (int)length, .variant = (int)kind};
  return balun_node_intern(g, &fft);
}

const balun_node *balun_node_butterfly(balun_graph *g, const balun_node *x, int axis,
                                       bool inverse) {
  return apply(g, BALUN_OP_BUTTERFLY, x, &x->shape, axis, inverse);
}

const balun_node *balun_node_stored(balun_graph *g, const balun_node *x) {
  return apply(g, BALUN_OP_STORED, x, &x->shape, 0, 0);
}

const balun_node *balun_node_factor(balun_graph *g, balun_op op, const balun_node *x) {
  balun_shape shape = x->shape;
  if (op == BALUN_OP_LU)
    shape.dims[shape.rank - 1] += 2;
  if (op == BALUN_OP_QR || op == BALUN_OP_EIGH)
    shape.dims[shape.rank - 2] += 1;
  return apply(g, op, x, &shape, 0, 0);
}

const balun_node *balun_node_solve(balun_graph *g, const balun_node *a, const balun_node *b,
                                   bool unit_diagonal) {
  const balun_node *in[] = {a, b};
  return balun_node_intern(g, &(balun_node){BALUN_OP_SOLVE, b->dtype, b->shape,
                                            .attr.variant = unit_diagonal, .n_in = 2, .in = in});
}

const balun_node *balun_node_scatter(balun_graph *g, balun_op combiner, const balun_node *x,
                                     const balun_node *places, const balun_node *updates) {
  const balun_node *in[] = {x, places, updates};
  return balun_node_intern(g, &(balun_node){BALUN_OP_SCATTER, x->dtype, x->shape,
                                            .attr.variant = (int)combiner, .n_in = 3, .in = in});
}

const balun_node *balun_node_reflect(balun_graph *g, const balun_node *reflectors,
                                     const balun_node *b) {
  const balun_node *in[] = {reflectors, b};
  return balun_node_intern(
      g, &(balun_node){BALUN_OP_REFLECT, b->dtype, b->shape, .n_in = 2, .in = in});
}

int balun_new_loop(balun_graph *g, int parent) {
  BALUN_PUSH(&g->arena, g->loop_parents, parent);
  return BALUN_FIRST_LOOP + g->loop_parents.count - 1;
}

const balun_node *balun_node_carry(balun_graph *g, int loop, int number, balun_dtype dtype,
                                   const balun_shape *shape) {
  balun_attributes attr = {.number = number, .loop = loop};
  return balun_node_intern(g, &(balun_node){BALUN_OP_CARRY, dtype, *shape, .attr = attr});
}

const balun_node *balun_node_update(balun_graph *g, const balun_node *result,
                                    const balun_node *carry, const balun_node *window,
                                    const balun_node *const *start) {
  const balun_node *in[BALUN_UPDATE_START + BALUN_MAX_RANK] = {result, carry, window};
  for (int k = 0; k < carry->shape.rank; k++)
    in[BALUN_UPDATE_START + k] = start[k];
  return balun_node_intern(g,
                           &(balun_node){BALUN_OP_UPDATE, carry->dtype, carry->shape,
                                         .n_in = BALUN_UPDATE_START + carry->shape.rank, .in = in});
}

const balun_node *balun_node_loop(balun_graph *g, const balun_loop_parts *parts) {
  BALUN_LIST(const balun_node *) in = {0};
  for (int i = 0; i < parts->n_carries; i++)
    BALUN_PUSH(&g->arena, in, parts->initial[i]);
  for (int i = 0; i < parts->n_carries; i++)
    BALUN_PUSH(&g->arena, in, parts->next[i]);
  for (int i = 0; i < parts->n_stacked; i++)
    BALUN_PUSH(&g->arena, in, parts->stacked[i]);
  if (parts->steps < 0)
    BALUN_PUSH(&g->arena, in, parts->condition);

  balun_attributes attr = {.number = parts->n_carries, .loop = parts->loop, .steps = parts->steps};
  return balun_node_intern(
      g, &(balun_node){BALUN_OP_LOOP, BALUN_BOOL, .attr = attr, .n_in = in.count, .in = in.items});
}

balun_loop_parts balun_loop_parts_of(const balun_node *loop) {
  int n_carries = loop->attr.number;
  bool counted = loop->attr.steps >= 0;
  return (balun_loop_parts){
      .loop = loop->attr.loop,
      .steps = loop->attr.steps,
      .condition = counted ? NULL : loop->in[loop->n_in - 1],
      .n_carries = n_carries,
      .n_stacked = counted ? loop->n_in - 2 * n_carries : 0,
      .initial = loop->in,
      .next = loop->in + n_carries,
      .stacked = loop->in + n_carries + n_carries,
  };
}

const balun_node *balun_node_result(balun_graph *g, const balun_node *loop, int number) {
  const balun_node *each_step = loop->in[loop->attr.number + number];
  balun_node result = {BALUN_OP_RESULT,       each_step->dtype, each_step->shape,
                       .attr.number = number, .n_in = 1,        .in = &loop};
  if (number >= loop->attr.number) {
    if (result.shape.rank == BALUN_MAX_RANK)
      balun_throw(&g->arena, BALUN_UNSUPPORTED, "a loop stacks a tensor of the highest rank");
    memmove(result.shape.dims + 1, result.shape.dims, result.shape.rank++ * sizeof(int64_t));
    result.shape.dims[0] = loop->attr.steps;
  }
  return balun_node_intern(g, &result);
}
