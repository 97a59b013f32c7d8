// The composite "balun.kernel": a piece of the program that has to be exactly one kernel. Its
// operands and results pass through STORED nodes, which tell the scheduler where it starts and
// ends. An optimization barrier is a STORED node too, but of no piece.
#include <string.h>

#include "graph/ops/builder.h"
#include "stablehlo/lower.h"

bool balun_is_piece(const balun_site *s) {
  return strcmp(s->op->name, "stablehlo.composite") == 0 &&
         strcmp(balun_site_text(s, "name|0"), "balun.kernel") == 0;
}

static bool is_in_piece(const balun_site *s) {
  for (const balun_site *outer = s->parent; outer; outer = outer->parent)
    if (balun_is_piece(outer))
      return true;
  return false;
}

bool balun_is_confined(const balun_site *s) {
  return s->g->tracing.depth || is_in_piece(s);
}

static balun_tensor *fenced(balun_graph *g, balun_tensor *x, balun_node model) {
  if (!balun_node_elements(x->node))
    return x;
  model.op = BALUN_OP_STORED;
  model.dtype = x->node->dtype;
  model.shape = x->node->shape;
  model.n_in = 1;
  model.in = &x->node;
  return balun_tensor_of(g, balun_node_intern(g, &model), x->lengths);
}

static balun_tensor *fence_operand(balun_graph *g, balun_tensor *x, int piece) {
  const balun_node *node = x->node;
  balun_element value;
  bool is_in_memory = node->op == BALUN_OP_INPUT || node->op == BALUN_OP_CONSTANT ||
                      node->op == BALUN_OP_STORED || balun_node_is_fill(node, &value);
  return is_in_memory ? x : fenced(g, x, (balun_node){.attr.number = piece});
}

// Integers and whatever is in a loop stay transparent, since counters and indices are found in
// them.
void balun_fence_operands(balun_site *s) {
  for (int i = 0; i < s->n_in && !s->g->tracing.depth; i++)
    if (balun_dtype_is(s->in[i]->node->dtype, BALUN_FLOATS | BALUN_COMPLEXES))
      s->in[i] = fence_operand(s->g, s->in[i], 0);
}

// Returns how many sizes there are: none, or one for each axis of the first result.
static int read_tile(const balun_site *s, const balun_tensor *first, const balun_index **tile) {
  const balun_mlir_attribute *all = balun_mlir_find(&s->op->attributes, "composite_attributes");
  const balun_mlir_attribute *given = all ? balun_mlir_find(all, "tile") : NULL;
  int64_t sizes[BALUN_MAX_RANK];
  int count = given ? balun_integers_of(s, given, BALUN_MAX_RANK, sizes) : 0;
  if (count && count != balun_rank(first))
    balun_site_invalid(s, "the tile has %d sizes, but the kernel's first result is %s", count,
                       balun_tensor_text(s->g, first));

  for (int k = 0; k < count; k++) {
    balun_check_amount(s->g, "kernel", "tile size", sizes[k], 0);
    tile[k] = balun_index_constant(&s->g->pool, sizes[k]);
  }
  return count;
}

// Work-groups share out all the results together, which takes an axis that they have in common.
static void check_results(const balun_site *s, balun_tensors results) {
  const balun_shape *first = balun_tensor_shape(results.items[0]);
  for (int i = 1; i < results.count; i++) {
    const balun_shape *other = balun_tensor_shape(results.items[i]);
    if (s->g->sizes.count)
      balun_site_refuse(s, "a kernel with several results, in a program with bounded sizes,");
    if (!first->rank != !other->rank || (first->rank && first->dims[0] != other->dims[0]))
      balun_site_invalid(s, "results 0 and %d cannot share a kernel: %s and %s differ along axis 0",
                         i, balun_tensor_text(s->g, results.items[0]),
                         balun_tensor_text(s->g, results.items[i]));
  }
}

balun_tensors balun_lower_piece(balun_site *s) {
  const char *callee = balun_site_text(s, "decomposition");
  if (is_in_piece(s))
    return balun_lower_call(s, callee);
  if (s->g->tracing.depth)
    balun_site_refuse(s, "a kernel inside a loop, rather than around it,");

  int piece = ++s->reader->n_pieces;
  for (int i = 0; i < s->n_in; i++)
    s->in[i] = fence_operand(s->g, s->in[i], piece);
  balun_tensors results = balun_lower_call(s, callee);
  if (!results.count)
    return results;
  check_results(s, results);

  const balun_index *tile[BALUN_MAX_RANK];
  int n_sizes = read_tile(s, results.items[0], tile);
  for (int i = 0; i < results.count; i++) {
    balun_node model = {.attr = {piece, .variant = 1 + i}, .n_map = i ? 0 : n_sizes, .map = tile};
    results.items[i] = fenced(s->g, results.items[i], model);
  }
  return results;
}
