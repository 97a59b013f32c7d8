#include "schedule/lower/product.h"

#include "base/numbers.h"
#include "schedule/lower/lower.h"

const balun_node *balun_narrow_factor(const balun_node *factor) {
  if (factor->op != BALUN_OP_VIEW || factor->n_in > 1 || factor->dtype != BALUN_F32)
    return NULL;
  return balun_only_widens(factor->in[0]) ? factor->in[0]->in[0] : NULL;
}

int balun_matrix_axis(const balun_node *x) {
  const balun_shape *terms = &x->in[0]->shape;
  int best = terms->rank - 1;
  for (int k = best; k >= x->shape.rank; k--)
    if (terms->dims[k] * balun_round_up(terms->dims[best], BALUN_TILE_TERMS) >
        terms->dims[best] * balun_round_up(terms->dims[k], BALUN_TILE_TERMS))
      best = k;
  return best;
}

int64_t balun_terms_in_step(int64_t extent) {
  return extent % (2 * (int64_t)BALUN_TILE_TERMS) ? BALUN_TILE_TERMS : 2 * BALUN_TILE_TERMS;
}

bool balun_is_matrix_product(const balun_node *x) {
  if (x->op != BALUN_OP_REDUCE || x->attr.variant != BALUN_OP_ADD || x->in[0]->op != BALUN_OP_MUL)
    return false;
  const balun_node *a = balun_narrow_factor(x->in[0]->in[0]),
                   *b = balun_narrow_factor(x->in[0]->in[1]);
  return a && b && a->dtype == b->dtype && x->shape.rank >= 2 &&
         balun_block_elements(&x->in[0]->shape, UINT32_MAX << x->shape.rank) > BALUN_SHORT_SUM &&
         x->in[0]->shape.dims[balun_matrix_axis(x)] >= 4;
}

static const balun_index *lane_in_quad(const balun_kernel *k) {
  return balun_index_mod(k->lane, 4);
}

balun_fragment balun_fragment_of_lane(const balun_kernel *k, int columns) {
  const balun_index *quad = balun_index_mod(balun_index_div(k->lane, 4), 8);
  int each = columns / 4;
  return (balun_fragment){
      .row = quad,
      .column = balun_index_scale(lane_in_quad(k), each),
      .supplied_column =
          balun_index_add_scaled(balun_index_mod(quad, 2), balun_index_div(quad, 2), each),
  };
}

static bool has_lane(const balun_index *index) {
  return index->variables &
         (balun_variable_bit(BALUN_LANE_VARIABLE) | balun_variable_bit(BALUN_FIRST_BOUND_VALUE));
}

bool balun_fit_product(const balun_node *x, const balun_index *const *at,
                       const balun_fragment *fragment, balun_tiled_product *out) {
  if (!fragment->row || !balun_is_matrix_product(x))
    return false;
  balun_tiled_product p = {.row_axis = -1, .column_axis = -1, .term_axis = balun_matrix_axis(x)};
  for (int k = 0; k < x->shape.rank; k++) {
    if (p.row_axis < 0 && !has_lane(balun_index_sub(at[k], fragment->row)))
      p.row_axis = k;
    else if (p.column_axis < 0 && !has_lane(balun_index_sub(at[k], fragment->column)))
      p.column_axis = k;
    else if (has_lane(at[k]))
      return false;
  }
  if (p.row_axis < 0 || p.column_axis < 0)
    return false;

  const balun_node *product = x->in[0];
  bool swapped = balun_axes_that_matter(product->in[0]) >> p.column_axis & 1;
  p.rows = product->in[swapped];
  p.columns = product->in[!swapped];
  p.terms = balun_terms_in_step(product->shape.dims[p.term_axis]);
  if (balun_axes_that_matter(p.rows) >> p.column_axis & 1 ||
      balun_axes_that_matter(p.columns) >> p.row_axis & 1)
    return false;
  *out = p;
  return true;
}

// Two neighbouring terms of a factor in one register; zeros past the end of the sum.
static balun_instr *pair_of_terms(balun_lowering *l, const balun_node *factor, int axis,
                                  const balun_index **at, const balun_index *first) {
  balun_kernel *k = l->k;
  balun_dtype narrow = balun_narrow_factor(factor)->dtype;
  balun_instr *halves[2], *inside[2];
  for (int i = 0; i < 2; i++) {
    at[axis] = balun_index_shift(first, i);
    halves[i] = balun_to_stored(k, narrow, balun_evaluate(l, factor, at).re);
    inside[i] =
        balun_position(k, BALUN_BOOL, balun_index_within(at[axis], factor->shape.dims[axis]));
  }
  if (inside[0] != inside[1])
    halves[1] = balun_pick(k, inside[1], halves[1], balun_number(k, narrow, 0));
  balun_instr pair = {BALUN_PAIR, .dtype = BALUN_U32, .n_in = 2, .in = {halves[0], halves[1]}};
  return balun_pick(k, inside[0], balun_intern_value(k, &pair), balun_number(k, BALUN_U32, 0));
}

void balun_multiply_tiles(balun_lowering *l, const balun_tiled_product *p,
                          const balun_index *const *corner, balun_value *totals) {
  balun_kernel *k = l->k;
  const balun_index *at[BALUN_MAX_RANK];
  for (int axis = 0; axis < p->rows->shape.rank; axis++)
    at[axis] = corner[axis];
  const balun_index *column = balun_index_sub(corner[p->column_axis], l->fragment.column);
  at[p->column_axis] = balun_index_add(column, l->fragment.supplied_column);
  const balun_index *own_terms =
      balun_index_add_scaled(corner[p->term_axis], lane_in_quad(k), p->terms / 4);

  for (int64_t done = 0; done < p->terms / 4; done += 4) {
    balun_instr step = {BALUN_MULTIPLY_TILES, .dtype = BALUN_F32, .count = 4, .n_in = 10};
    step.literal.integer = balun_narrow_factor(p->rows)->dtype;
    for (int i = 0; i < 4; i++) {
      const balun_index *first = balun_index_shift(own_terms, done + i / 2 * 2);
      at[p->row_axis] = balun_index_shift(corner[p->row_axis], i % 2 * BALUN_TILE_ROWS / 2);
      step.in[i] = pair_of_terms(l, p->rows, p->term_axis, at, first);
      step.in[4 + i / 2] = pair_of_terms(l, p->columns, p->term_axis, at, first);
      step.in[6 + i] = totals[i].re;
    }
    balun_instr *sums = balun_intern_value(k, &step);
    for (int i = 0; i < 4; i++)
      totals[i].re = balun_part(k, sums, i);
  }
}
