// The public builder of custom ops. It checks what only a caller's own structures can get wrong;
// the rest is checked where a saved op is checked too.
#include "graph/custom.h"
#include "graph/ops/builder.h"

static const balun_node **static_nodes(balun_graph *g, const char *name, int count,
                                       balun_tensor *const *tensors) {
  const balun_node **nodes = BALUN_NEW(&g->arena, const balun_node *, count);
  for (int i = 0; i < count; i++) {
    BALUN_CHECK_GIVEN(g, name, tensors);
    nodes[i] = balun_operand(g, name, tensors[i]);
    for (int k = 0; k < nodes[i]->shape.rank; k++)
      balun_check_static(g, name, tensors[i], k);
  }
  return nodes;
}

static void check_op(balun_graph *g, const char *name, const balun_custom_op *op) {
  if (op->n_operands < 0 || op->n_results < 1 ||
      op->n_operands > BALUN_MAX_CUSTOM_ARGUMENTS - op->n_results)
    balun_invalid(g, name, "got %d operands and %d results, need a result and at most %d in all",
                  op->n_operands, op->n_results, BALUN_MAX_CUSTOM_ARGUMENTS);
  BALUN_CHECK_GIVEN(g, name, op->results);
  for (int i = 0; i < op->n_results; i++) {
    balun_check_dtype(g, name, op->results[i].dtype);
    balun_check_shape(g, name, &op->results[i].shape);
  }

  balun_error fault;
  if (op->tape && balun_tape_check(op->tape, &fault))
    balun_throw(&g->arena, fault.status, "%s: %s", name, fault.message);
}

static void build(balun_graph *g, const balun_custom_op *op, balun_tensor *const *operands,
                  balun_tensor **results) {
  BALUN_BUILDER(g, );
  BALUN_CHECK_GIVEN(g, "custom op", op);
  BALUN_CHECK_GIVEN(g, "custom op", op->name);
  const char *name = balun_format(&g->arena, "custom op '%.64s'", op->name);
  BALUN_CHECK_GIVEN(g, name, results);
  check_op(g, name, op);

  balun_custom_parts parts = {*op, .operands = static_nodes(g, name, op->n_operands, operands)};
  if (op->fallbacks)
    parts.fallbacks = static_nodes(g, name, op->n_results, op->fallbacks);
  const balun_node *custom = balun_node_custom(g, &parts);
  for (int i = 0; i < op->n_results; i++)
    results[i] = balun_tensor_of(g, balun_node_custom_result(g, custom, i), NULL);
}

void balun_custom(balun_graph *g, const balun_custom_op *op, balun_tensor *const *operands,
                  balun_tensor **results) {
  build(g, op, operands, results);
  if (!op || !results || balun_graph_check(g, NULL) == BALUN_OK)
    return;
  for (int i = 0; i < op->n_results && op->n_results <= BALUN_MAX_CUSTOM_ARGUMENTS; i++)
    results[i] = NULL;
}
