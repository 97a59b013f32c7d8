// The rough cost of one element of a node, in simple instructions.
#include "schedule/plan.h"

double balun_load_cost(balun_dtype dtype) {
  return balun_dtype_is(dtype, BALUN_COMPLEXES) ? 3 : 1.5;
}

static bool is_widened_real(const balun_node *x) {
  x = x->op == BALUN_OP_VIEW ? x->in[0] : x;
  return x->op == BALUN_OP_CONVERT && !balun_dtype_is(x->in[0]->dtype, BALUN_COMPLEXES);
}

double balun_node_cost(const balun_node *x) {
  double parts = balun_dtype_is(x->dtype, BALUN_COMPLEXES) ? 2 : 1;
  double n =
      x->n_in && x->in[0]->shape.rank ? (double)x->in[0]->shape.dims[x->in[0]->shape.rank - 1] : 1;
  switch (x->op) {
  case BALUN_OP_MUL:
    return is_widened_real(x->in[0]) || is_widened_real(x->in[1]) ? parts : parts * parts;
  case BALUN_OP_DIV:
    return balun_ops[x->op].cost * (parts == 1 || is_widened_real(x->in[1]) ? parts : 4);
  case BALUN_OP_CONVERT:
    return balun_dtype_real(x->dtype) == x->in[0]->dtype ? 0 : 2;
  case BALUN_OP_VIEW:
    return 6.0 * (x->n_in - 1);
  case BALUN_OP_REDUCE: { // a product's FMA has the addition in it
    double terms = (double)balun_node_elements(x->in[0]) / (double)balun_node_elements(x);
    return x->in[0]->op == BALUN_OP_MUL ? 1 : terms * parts;
  }
  case BALUN_OP_BUTTERFLY:
    n = (double)x->shape.dims[x->attr.number];
    return x->shape.dims[x->attr.number] % 2 && n > 9 ? n + 2 : 2.75 * log2(n);
  case BALUN_OP_CUMULATIVE:
    return parts;
  case BALUN_OP_CHOLESKY:
    return parts * parts * n / 6 + 3;
  case BALUN_OP_SOLVE:
    return parts * parts * n / 2 + 16 * parts;
  case BALUN_OP_LU:
    return parts * n * 1.5 + 5;
  default:
    return balun_ops[x->op].cost * parts;
  }
}
