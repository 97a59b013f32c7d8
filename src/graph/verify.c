// Checks one node against the description of its op in node.h.
#include "graph/verify.h"

#include <string.h>

#include "base/numbers.h"
#include "graph/custom.h"

bool balun_shapes_match(const balun_shape *a, const balun_shape *b) {
  return a->rank == b->rank && !memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims);
}

bool balun_loop_is_within(const balun_graph *g, int inner, int outer) {
  while (inner > outer)
    inner = g->loop_parents.items[inner - BALUN_FIRST_LOOP];
  return inner == outer;
}

static bool has_form(const balun_node *x, balun_dtype dtype, const balun_shape *shape) {
  return x->dtype == dtype && balun_shapes_match(&x->shape, shape);
}

static bool alike(const balun_node *x, const balun_node *y) {
  return has_form(x, y->dtype, &y->shape);
}

// Every variable is an axis of x, or one of its selectors.
static bool variables_fit(const balun_node *x, const balun_index *index) {
  for (int i = 0; index && i < index->n_terms; i++) {
    const balun_atom *atom = index->terms[i].atom;
    if (!variables_fit(x, atom->a) || !variables_fit(x, atom->b))
      return false;
    if (atom->kind != BALUN_ATOM_VARIABLE)
      continue;
    int selector = atom->id - x->shape.rank;
    if (selector < 0 ? atom->high != x->shape.dims[atom->id] - 1
                     : x->op != BALUN_OP_VIEW || selector >= x->n_in - 1)
      return false;
  }
  return true;
}

// The loops that change x's operands and indices lie one inside another.
static bool loops_nest(const balun_graph *g, const balun_node *x) {
  int innermost = x->attr.loop;
  for (int i = 0; i < x->n_in + x->n_map; i++) {
    int loop = i < x->n_in ? x->in[i]->loop : x->map[i - x->n_in]->last_symbol;
    if (loop < BALUN_FIRST_LOOP)
      continue;
    int inner = (int)balun_max(loop, innermost), outer = (int)balun_min(loop, innermost);
    if (!balun_loop_is_within(g, inner, outer))
      return false;
    innermost = inner;
  }
  return x->op != BALUN_OP_LOOP || innermost == x->attr.loop;
}

static bool elementwise_is_valid(const balun_node *x) {
  balun_dtype from = x->in[x->n_in - 1]->dtype;
  for (int i = 0; i < x->n_in; i++)
    if (!has_form(x->in[i], x->op == BALUN_OP_SELECT && i == 0 ? BALUN_BOOL : from, &x->shape))
      return false;
  if (!balun_dtype_is(from, balun_ops[x->op].types))
    return false;
  if (x->op == BALUN_OP_BITCAST)
    return balun_dtype_is(x->dtype, BALUN_REALS) &&
           balun_dtype_size(x->dtype) == balun_dtype_size(from);
  return x->op == BALUN_OP_CONVERT || x->dtype == balun_op_result(x->op, from);
}

static bool view_is_valid(const balun_node *x) {
  if (x->n_in < 1 || x->n_in > 1 + BALUN_MAX_RANK || x->in[0]->dtype != x->dtype ||
      x->n_map != x->in[0]->shape.rank || balun_node_elements(x->in[0]) == 0)
    return false;
  for (int i = 1; i < x->n_in; i++)
    if (!balun_dtype_is(x->in[i]->dtype, BALUN_INTEGERS) ||
        !balun_shapes_match(&x->in[i]->shape, &x->shape))
      return false;
  return true;
}

static bool choice_is_valid(const balun_node *x) {
  for (int i = 0; i < x->n_in; i++)
    if (!alike(x->in[i], x))
      return false;
  return x->n_in > 0;
}

static bool combiner_is_valid(const balun_node *x) {
  balun_op op = (balun_op)x->attr.variant;
  bool combines = op == BALUN_OP_ADD || op == BALUN_OP_MUL || op == BALUN_OP_MIN ||
                  op == BALUN_OP_MAX || op == BALUN_OP_AND || op == BALUN_OP_OR ||
                  op == BALUN_OP_XOR;
  return combines && balun_dtype_is(x->dtype, balun_ops[op].types);
}

static bool reduction_is_valid(const balun_node *x) {
  balun_shape kept = x->in[0]->shape;
  kept.rank -= x->attr.number;
  return x->attr.number > 0 && has_form(x, x->in[0]->dtype, &kept) && combiner_is_valid(x);
}

static bool is_wide_number(balun_dtype dtype) {
  return balun_dtype_is(dtype, BALUN_FLOATS | BALUN_COMPLEXES) && balun_dtype_size(dtype) >= 4;
}

static bool fft_is_valid(const balun_node *x) {
  int kind = x->attr.variant, length = x->attr.number, last = x->shape.rank - 1;
  if (kind < BALUN_FFT || kind > BALUN_IRFFT || length < 1 || last < 0 || !is_wide_number(x->dtype))
    return false;

  balun_dtype real = balun_dtype_real(x->dtype), complex = balun_dtype_complex(x->dtype);
  balun_shape from = x->shape, to = x->shape;
  from.dims[last] = kind == BALUN_IRFFT ? length / 2 + 1 : length;
  to.dims[last] = kind == BALUN_RFFT ? length / 2 + 1 : length;
  return has_form(x->in[0], kind == BALUN_RFFT ? real : complex, &from) &&
         has_form(x, kind == BALUN_IRFFT ? real : complex, &to);
}

static bool matrices_are_valid(const balun_node *x) {
  balun_shape shape = x->in[0]->shape;
  if (shape.rank < 2 || x->shape.rank != shape.rank || !is_wide_number(x->dtype))
    return false;
  int64_t *rows = &shape.dims[shape.rank - 2], *columns = rows + 1;
  if (x->op == BALUN_OP_REFLECT ? --*rows < *columns
                                : *rows != *columns && x->op != BALUN_OP_LU && x->op != BALUN_OP_QR)
    return false;

  *rows += x->op == BALUN_OP_QR || x->op == BALUN_OP_EIGH;
  *columns += x->op == BALUN_OP_LU ? 2 : 0;
  if (x->n_in == 2)
    *columns = x->shape.dims[shape.rank - 1];
  return has_form(x, x->in[0]->dtype, &shape) && (x->n_in == 1 || alike(x->in[1], x));
}

static bool scatter_is_valid(const balun_node *x) {
  const balun_node *places = x->in[1], *updates = x->in[2];
  if (x->shape.rank != 2 || !alike(x, x->in[0]) || places->dtype != BALUN_I32 ||
      places->shape.rank != 1 || !balun_node_elements(places) ||
      !has_form(updates, x->dtype, &(balun_shape){2, {places->shape.dims[0], x->shape.dims[1]}}) ||
      x->in[0]->loop || places->loop || updates->loop)
    return false;
  if (x->attr.variant == BALUN_OP_ADD)
    return balun_dtype_is(x->dtype, BALUN_SIGNED | BALUN_FLOATS) && balun_dtype_size(x->dtype) >= 4;
  return x->attr.variant == BALUN_OP_SELECT ||
         (x->attr.variant == BALUN_OP_MAX && x->dtype == BALUN_U32);
}

static bool update_is_valid(const balun_node *x) {
  if (x->n_in != BALUN_UPDATE_START + x->shape.rank)
    return false;
  const balun_node *window = x->in[BALUN_UPDATE_WINDOW];
  bool valid = alike(x, x->in[0]) && alike(x, x->in[BALUN_UPDATE_CARRY]) &&
               window->dtype == x->dtype && window->shape.rank == x->shape.rank;
  for (int k = 0; valid && k < x->shape.rank; k++) {
    const balun_node *start = x->in[BALUN_UPDATE_START + k];
    valid = window->shape.dims[k] > 0 && window->shape.dims[k] <= x->shape.dims[k] &&
            start->shape.rank == 0 && balun_dtype_is(start->dtype, BALUN_INTEGERS);
  }
  return valid;
}

static bool loop_is_valid(const balun_node *x) {
  int64_t fixed = 2 * (int64_t)x->attr.number;
  bool counts = x->attr.steps > 0 ? x->n_in >= fixed : x->attr.steps == -1 && x->n_in == fixed + 1;
  if (x->attr.number < 0 || !counts || !has_form(x, BALUN_BOOL, &(balun_shape){0}))
    return false;

  balun_loop_parts parts = balun_loop_parts_of(x);
  for (int k = 0; k < parts.n_carries; k++)
    if (!alike(parts.initial[k], parts.next[k]) || parts.initial[k]->loop == parts.loop)
      return false;
  return !parts.condition || alike(parts.condition, x);
}

static bool result_is_valid(const balun_node *x) {
  if (x->in[0]->op != BALUN_OP_LOOP)
    return false;
  balun_loop_parts parts = balun_loop_parts_of(x->in[0]);
  int number = x->attr.number;
  if (number < 0 || number >= parts.n_carries + parts.n_stacked)
    return false;
  if (number < parts.n_carries)
    return alike(x, parts.next[number]);

  balun_shape row = {.rank = x->shape.rank - 1};
  for (int k = 0; k < row.rank; k++)
    row.dims[k] = x->shape.dims[k + 1];
  return has_form(parts.stacked[number - parts.n_carries], x->dtype, &row) &&
         x->shape.dims[0] == parts.steps;
}

// Reading a faulty description throws.
static bool custom_is_valid(const balun_graph *g, const balun_node *x) {
  if (x->op == BALUN_OP_CUSTOM) {
    balun_custom_parts_of(g->pool.arena, x);
    return has_form(x, BALUN_BOOL, &(balun_shape){0});
  }
  balun_custom_op op = balun_custom_outline(g->pool.arena, x->in[0]);
  int k = x->attr.number;
  return k < op.n_results && has_form(x, op.results[k].dtype, &op.results[k].shape);
}

static bool fits_its_op(const balun_graph *g, const balun_node *x) {
  switch (x->op) {
  case BALUN_OP_INPUT:
  case BALUN_OP_CARRY:
    return x->attr.number >= 0;
  case BALUN_OP_CONSTANT:
    return true;
  case BALUN_OP_INDEX:
    return balun_dtype_is(x->dtype, BALUN_BITS);
  case BALUN_OP_VIEW:
    return view_is_valid(x);
  case BALUN_OP_CHOOSE:
    return choice_is_valid(x);
  case BALUN_OP_REDUCE:
    return reduction_is_valid(x);
  case BALUN_OP_CUMULATIVE:
    return x->shape.rank > 0 && alike(x, x->in[0]) && combiner_is_valid(x);
  case BALUN_OP_FFT:
    return fft_is_valid(x);
  case BALUN_OP_BUTTERFLY:
    return x->attr.number >= 0 && x->attr.number < x->shape.rank && alike(x, x->in[0]) &&
           balun_dtype_is(x->dtype, BALUN_COMPLEXES);
  case BALUN_OP_STORED:
    return x->attr.number >= 0 && alike(x, x->in[0]) && !x->in[0]->loop &&
           (x->n_map == 0 || x->n_map == x->shape.rank);
  case BALUN_OP_SCATTER:
    return scatter_is_valid(x);
  case BALUN_OP_UPDATE:
    return update_is_valid(x);
  case BALUN_OP_CUSTOM:
  case BALUN_OP_CUSTOM_RESULT:
    return custom_is_valid(g, x);
  case BALUN_OP_LOOP:
    return loop_is_valid(x);
  case BALUN_OP_RESULT:
    return result_is_valid(x);
  default:
    return balun_op_is_elementwise(x->op) ? elementwise_is_valid(x) : matrices_are_valid(x);
  }
}

bool balun_node_is_valid(const balun_graph *g, const balun_node *model) {
  balun_op op = model->op;
  if (balun_ops[op].operands >= 0 && model->n_in != balun_ops[op].operands)
    return false;
  if (op != BALUN_OP_VIEW && op != BALUN_OP_STORED &&
      model->n_map != (op == BALUN_OP_INDEX || op == BALUN_OP_CHOOSE))
    return false;
  if ((model->attr.loop != 0) != (op == BALUN_OP_CARRY || op == BALUN_OP_LOOP))
    return false;
  if (balun_node_elements(model) == 0 && op != BALUN_OP_VIEW && op != BALUN_OP_INPUT)
    return false;

  for (int i = 0; i < model->n_in; i++)
    if ((model->in[i]->op == BALUN_OP_LOOP && op != BALUN_OP_RESULT) ||
        (model->in[i]->op == BALUN_OP_CUSTOM && op != BALUN_OP_CUSTOM_RESULT))
      return false;
  for (int i = 0; i < model->n_map; i++)
    if (!variables_fit(model, model->map[i]))
      return false;
  return loops_nest(g, model) && fits_its_op(g, model);
}
