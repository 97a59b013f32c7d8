// Builds elementwise nodes. Each rule below returns a simpler node or NULL, and says when it is
// sound; the first that applies wins.
#include <math.h>

#include "base/numbers.h"
#include "graph/node.h"

// Of one constant, and of all in a graph, which keeps each until its end. Past that, only the
// smallest are folded, which rules may need to see.
enum { MAX_FOLDED_ELEMENTS = 1 << 20, FOLDING_BUDGET = 1 << 24, ALWAYS_FOLDED_ELEMENTS = 64 };

typedef const balun_node *rule(balun_graph *g, const balun_node *n);

static const balun_node *build(balun_graph *g, balun_op op, balun_dtype dtype,
                               const balun_node *const *in);

static bool is_plain_view(const balun_node *x) {
  return x->op == BALUN_OP_VIEW && x->n_in == 1;
}

static const balun_node *fold_empty(balun_graph *g, const balun_node *n) {
  return balun_node_elements(n) ? NULL
                                : balun_node_fill(g, n->dtype, &n->shape, (balun_element){0});
}

// A conversion or a part of a repeating view, such as a sliding window, is taken before repeating.
static const balun_node *move_below_repeat(balun_graph *g, const balun_node *n) {
  const balun_node *x = n->in[0];
  if (n->n_in != 1 || !is_plain_view(x) || balun_node_elements(x->in[0]) >= balun_node_elements(x))
    return NULL;
  return balun_node_view(g, build(g, n->op, n->dtype, x->in), &n->shape, x->map);
}

// Integer arithmetic on positions stays an index, while it cannot overflow.
static const balun_node *fold_indices(balun_graph *g, const balun_node *n) {
  const balun_index *in[3];
  balun_element value;
  for (int i = 0; i < n->n_in; i++) {
    bool known = n->in[i]->op == BALUN_OP_INDEX || balun_node_is_fill(n->in[i], &value);
    if (!known || !(in[i] = balun_node_as_index(g, n->in[i])))
      return NULL;
  }
  const balun_index *result =
      balun_dtype_is(n->dtype, BALUN_BITS) ? balun_index_apply(n->op, n->dtype, in) : NULL;
  return result ? balun_node_index(g, n->dtype, &n->shape, result) : NULL;
}

bool balun_only_widens(const balun_node *x) {
  return x->op == BALUN_OP_CONVERT &&
         balun_dtype_real(x->dtype) == balun_dtype_computed(x->in[0]->dtype);
}

// How many stored elements stand behind x, or -1 if it is not known now.
static int64_t stored_elements(const balun_node *x) {
  for (int k = 0; k < x->n_map; k++)
    if (x->map[k]->last_symbol >= 0)
      return -1;
  if (x->op == BALUN_OP_INDEX)
    return 0;
  if (is_plain_view(x) || balun_only_widens(x))
    return stored_elements(x->in[0]);
  return x->op == BALUN_OP_CONSTANT ? balun_node_elements(x) : -1;
}

// Never makes a constant larger than its operands, nor one that only has a wider type.
static const balun_node *fold_constants(balun_graph *g, const balun_node *n) {
  int64_t count = balun_node_elements(n), largest = 0;
  for (int i = 0; i < n->n_in; i++) {
    if (stored_elements(n->in[i]) < 0)
      return NULL;
    largest = balun_max(largest, stored_elements(n->in[i]));
  }
  balun_dtype from = n->in[n->n_in - 1]->dtype;
  if (count > largest || count > MAX_FOLDED_ELEMENTS || (balun_only_widens(n) && count > 1))
    return NULL;
  if (count > ALWAYS_FOLDED_ELEMENTS && g->folded_elements + count > FOLDING_BUDGET)
    return NULL;
  g->folded_elements += count;

  void *data = balun_allocate(&g->arena, (size_t)count, balun_dtype_size(n->dtype));
  int64_t position[BALUN_MAX_RANK] = {0};
  for (int64_t at = 0; at < count; at++) {
    balun_element in[3];
    for (int i = 0; i < n->n_in; i++)
      balun_known_element(n->in[i], position, &in[i]);
    balun_element_store(n->dtype, data, at, balun_element_apply(n->op, from, n->dtype, in));
    for (int k = n->shape.rank - 1; k >= 0 && ++position[k] == n->shape.dims[k]; k--)
      position[k] = 0;
  }
  return balun_node_constant(g, n->dtype, &n->shape, data);
}

static bool is_filled_with(const balun_node *x, int number) {
  balun_element value;
  return balun_node_is_fill(x, &value) && value.im == 0 &&
         (balun_dtype_is(x->dtype, BALUN_BITS) ? value.integer == number : value.re == number);
}

// x + 0, x - 0, x * 1 and x / 1 are x. Only the sign of -0 + 0 is lost, as in a reordered sum.
static const balun_node *drop_neutral_operand(balun_graph *g, const balun_node *n) {
  (void)g;
  bool sum = n->op == BALUN_OP_ADD || n->op == BALUN_OP_SUB;
  if (!sum && n->op != BALUN_OP_MUL && n->op != BALUN_OP_DIV)
    return NULL;
  if (is_filled_with(n->in[1], sum ? 0 : 1))
    return n->in[0];
  bool commutes = n->op == BALUN_OP_ADD || n->op == BALUN_OP_MUL;
  return commutes && is_filled_with(n->in[0], sum ? 0 : 1) ? n->in[1] : NULL;
}

static const balun_node *fold_select(balun_graph *g, const balun_node *n) {
  if (n->op != BALUN_OP_SELECT)
    return NULL;
  if (n->in[1] == n->in[2] || is_filled_with(n->in[0], 1))
    return n->in[1];
  if (is_filled_with(n->in[0], 0))
    return n->in[2];
  if (n->in[0]->op != BALUN_OP_INDEX)
    return NULL;
  return balun_node_choose(g, n->in[0]->map[0], 2, (const balun_node *[]){n->in[2], n->in[1]});
}

// JAX spells a conjugate as complex(real(x), -imag(x)).
static const balun_node *fold_complex_parts(balun_graph *g, const balun_node *n) {
  const balun_node *x = n->in[0];
  bool takes_part = n->op == BALUN_OP_REAL || n->op == BALUN_OP_IMAG;
  if (takes_part && x->op == BALUN_OP_COMPLEX)
    return x->in[n->op == BALUN_OP_IMAG];
  if (takes_part && is_plain_view(x) && x->in[0]->op == BALUN_OP_COMPLEX)
    return balun_node_view(g, x->in[0]->in[n->op == BALUN_OP_IMAG], &x->shape, x->map);
  if ((n->op == BALUN_OP_CONJ || n->op == BALUN_OP_NEG) && x->op == n->op)
    return x->in[0];
  if (n->op != BALUN_OP_COMPLEX || x->op != BALUN_OP_REAL)
    return NULL;
  bool negated = n->in[1]->op == BALUN_OP_NEG;
  const balun_node *y = negated ? n->in[1]->in[0] : n->in[1];
  if (y->op != BALUN_OP_IMAG || y->in[0] != x->in[0])
    return NULL;
  return negated ? balun_node_unary(g, BALUN_OP_CONJ, x->in[0]) : x->in[0];
}

// The real node that x is a widened view of, or i times that if `imaginary`; else NULL.
static const balun_node *only_part(balun_graph *g, const balun_node *x, bool imaginary) {
  balun_element value;
  if (balun_node_is_fill(x, &value)) {
    balun_element part = {.re = imaginary ? value.im : value.re};
    bool is_pure = imaginary ? value.re == 0 && value.im != 0 : value.im == 0;
    return is_pure ? balun_node_fill(g, balun_dtype_real(x->dtype), &x->shape, part) : NULL;
  }
  if (is_plain_view(x)) {
    const balun_node *part = only_part(g, x->in[0], imaginary);
    return part ? balun_node_view(g, part, &x->shape, x->map) : NULL;
  }
  if (imaginary)
    return x->op == BALUN_OP_COMPLEX && is_filled_with(x->in[0], 0) ? x->in[1] : NULL;
  if (x->op != BALUN_OP_CONVERT || balun_dtype_is(x->in[0]->dtype, BALUN_COMPLEXES))
    return NULL;
  return balun_node_convert(g, x->in[0], balun_dtype_real(x->dtype));
}

// An imaginary number times or over a real one is imaginary, so exp(2j * pi * f * t) needs no
// exponential. A NaN still shows in the imaginary part.
static const balun_node *keep_imaginary(balun_graph *g, const balun_node *n) {
  if ((n->op != BALUN_OP_MUL && n->op != BALUN_OP_DIV) ||
      !balun_dtype_is(n->dtype, BALUN_COMPLEXES))
    return NULL;
  for (int side = 0; side < (n->op == BALUN_OP_MUL ? 2 : 1); side++) {
    const balun_node *a = only_part(g, n->in[side], true);
    const balun_node *b = a ? only_part(g, n->in[!side], false) : NULL;
    if (b)
      return balun_node_binary(g, BALUN_OP_COMPLEX,
                               balun_node_fill(g, b->dtype, &b->shape, (balun_element){0}),
                               balun_node_binary(g, n->op, a, b));
  }
  return NULL;
}

// |z| * |z| needs no square root.
static const balun_node *square_magnitude(balun_graph *g, const balun_node *n) {
  if (n->op != BALUN_OP_MUL || n->in[0] != n->in[1] || n->in[0]->op != BALUN_OP_HYPOT)
    return NULL;
  const balun_node *re = n->in[0]->in[0], *im = n->in[0]->in[1];
  return balun_node_binary(g, BALUN_OP_ADD, balun_node_binary(g, BALUN_OP_MUL, re, re),
                           balun_node_binary(g, BALUN_OP_MUL, im, im));
}

// A complex quotient is good to a few ULP in any case, so it may as well be a product.
static const balun_node *multiply_by_reciprocal(balun_graph *g, const balun_node *n) {
  balun_element divisor;
  if (n->op != BALUN_OP_DIV || !balun_dtype_is(n->dtype, BALUN_FLOATS | BALUN_COMPLEXES) ||
      !balun_node_is_fill(n->in[1], &divisor) || divisor.im != 0)
    return NULL;
  int exponent;
  bool exact = fabs(frexp(divisor.re, &exponent)) == 0.5;
  int safe_exponent = n->dtype == BALUN_F16 ? 14 : 100;
  if (!isnormal(divisor.re) || exponent < -safe_exponent || exponent > safe_exponent ||
      !(exact || balun_dtype_is(n->dtype, BALUN_COMPLEXES)))
    return NULL;
  balun_element reciprocal = balun_element_of(n->dtype, 1 / divisor.re);
  return balun_node_binary(g, BALUN_OP_MUL, n->in[0],
                           balun_node_fill(g, n->dtype, &n->shape, reciprocal));
}

static rule *const rules[] = {
    fold_empty,     fold_complex_parts,   drop_neutral_operand,   fold_indices,
    fold_select,    balun_drop_idle_axes, move_below_repeat,      fold_constants,
    keep_imaginary, square_magnitude,     multiply_by_reciprocal,
};

static const balun_node *build(balun_graph *g, balun_op op, balun_dtype dtype,
                               const balun_node *const *in) {
  balun_node model = {op, dtype, in[0]->shape, .n_in = balun_ops[op].operands, .in = in};
  for (int i = 0; i < BALUN_COUNT(rules); i++) {
    const balun_node *simpler = rules[i](g, &model);
    if (simpler)
      return simpler;
  }
  return balun_node_intern(g, &model);
}

const balun_node *balun_node_unary(balun_graph *g, balun_op op, const balun_node *x) {
  return build(g, op, balun_op_result(op, x->dtype), &x);
}

const balun_node *balun_node_binary(balun_graph *g, balun_op op, const balun_node *x,
                                    const balun_node *y) {
  return build(g, op, balun_op_result(op, y->dtype), (const balun_node *[]){x, y});
}

const balun_node *balun_node_select(balun_graph *g, const balun_node *condition,
                                    const balun_node *if_true, const balun_node *if_false) {
  const balun_node *in[] = {condition, if_true, if_false};
  return build(g, BALUN_OP_SELECT, if_true->dtype, in);
}

const balun_node *balun_node_convert(balun_graph *g, const balun_node *x, balun_dtype dtype) {
  return x->dtype == dtype ? x : build(g, BALUN_OP_CONVERT, dtype, &x);
}

const balun_node *balun_node_bitcast(balun_graph *g, const balun_node *x, balun_dtype dtype) {
  return x->dtype == dtype ? x : build(g, BALUN_OP_BITCAST, dtype, &x);
}
