// Builds the instructions for one element of a node: a stored node is loaded, and any other is
// computed from its operands. Elements are remembered by position, so unrolled copies share them.
#include <string.h>

#include "base/numbers.h"
#include "schedule/lower/lower.h"

typedef struct {
  balun_lowering *l;
  const balun_index *const *values;
} substitution;

static const balun_index *load_from_table(balun_lowering *l, const balun_index_table *table,
                                          const balun_index *position) {
  position = balun_index_clamp(position, 0, table->count - 1);
  if (balun_index_is_constant(position))
    return balun_index_constant(l->k->pool, table->values[position->constant]);
  balun_node model = {BALUN_OP_CONSTANT, BALUN_I32, {1, {table->count}}, .data = table->values};
  void **node = balun_table_slot(l->plan->arena, &l->plan->array_of_table, &table, sizeof(void *));
  if (!*node)
    *node = balun_array_of(l->plan, balun_node_intern(l->plan->g, &model));

  balun_instr *value = balun_read_device(l, *node, &position).re;
  value =
      balun_compute(l->k, BALUN_OP_SUB, value, balun_number(l->k, BALUN_I32, (double)table->low));
  return balun_index_shift(balun_bind(l->k, value, table->high - table->low + 1), table->low);
}

static const balun_index *replace(const balun_atom *atom, void *user) {
  const substitution *s = user;
  if (atom->kind == BALUN_ATOM_LOOKUP)
    return load_from_table(s->l, atom->table, balun_in_kernel(s->l, atom->a, s->values));
  if (atom->kind == BALUN_ATOM_VARIABLE)
    return s->values[atom->id];
  return atom->id >= BALUN_FIRST_LOOP ? s->l->steps[atom->id] : NULL;
}

const balun_index *balun_in_kernel(balun_lowering *l, const balun_index *index,
                                   const balun_index *const *values) {
  return balun_index_rewrite_tables(index, replace, &(substitution){l, values});
}

static const balun_index *select_from_data(balun_lowering *l, const balun_node *selector,
                                           const balun_index *const *at, int64_t extent) {
  balun_kernel *k = l->k;
  balun_instr *x = balun_evaluate(l, selector, at).re;
  x = balun_compute(k, BALUN_OP_MAX, x, balun_number(k, x->dtype, 0));
  x = balun_compute(k, BALUN_OP_MIN, x, balun_number(k, x->dtype, (double)extent - 1));
  return balun_bind(k, balun_cast(k, BALUN_OP_CONVERT, x, BALUN_I32), extent);
}

void balun_move_into_carry(balun_lowering *l, const balun_node *update,
                           const balun_index *const *at, const balun_index **moved) {
  const balun_node *window = update->in[BALUN_UPDATE_WINDOW];
  for (int k = 0; k < update->shape.rank; k++) {
    const balun_node *start = update->in[BALUN_UPDATE_START + k];
    int64_t highest = update->shape.dims[k] - window->shape.dims[k];
    const balun_index *offset =
        start->op == BALUN_OP_INDEX
            ? balun_index_clamp(balun_in_kernel(l, start->map[0], NULL), 0, highest)
            : select_from_data(l, start, NULL, highest + 1);
    moved[k] = balun_index_add(at[k], offset);
  }
}

static balun_value view(balun_lowering *l, const balun_node *x, const balun_index *const *at) {
  const balun_index *values[2 * BALUN_MAX_RANK], *viewed[BALUN_MAX_RANK];
  for (int k = 0; k < x->shape.rank; k++)
    values[k] = at[k];
  for (int j = 0; j < x->n_in - 1; j++)
    values[x->shape.rank + j] = select_from_data(l, x->in[1 + j], at, balun_selector_extent(x, j));
  for (int k = 0; k < x->n_map; k++)
    viewed[k] = balun_in_kernel(l, x->map[k], values);
  return balun_evaluate(l, x->in[0], viewed);
}

// Keeps a product from fusing with what uses it.
static balun_value settled(balun_lowering *l, balun_value x) {
  return (balun_value){balun_settle(l->k, x.re), x.im ? balun_settle(l->k, x.im) : NULL};
}

static balun_value choose(balun_lowering *l, const balun_node *x, const balun_index *const *at) {
  const balun_index *which = balun_in_kernel(l, x->map[0], at);
  int64_t first = balun_min(balun_max(which->low, 0), x->n_in - 1);
  int64_t count = balun_max(balun_min(which->high, x->n_in - 1) - first, 0) + 1;
  balun_value *options = BALUN_NEW(l->k->arena, balun_value, count);
  for (int64_t i = 0; i < count; i++)
    options[i] = balun_evaluate(l, x->in[first + i], at);
  balun_value chosen = balun_pick_among(l->k, balun_index_shift(which, -first), count, options);

  // Another unrolled copy may need a select for this same element, and must get the same bits.
  bool is_known_to_all = true;
  for (int k = 0; k < x->shape.rank; k++)
    is_known_to_all &= !(x->map[0]->variables >> k & 1) || balun_index_is_constant(at[k]);
  return is_known_to_all ? chosen : settled(l, chosen);
}

static balun_value position(balun_lowering *l, const balun_node *x, const balun_index *const *at) {
  balun_dtype held = x->dtype == BALUN_BOOL ? BALUN_BOOL : BALUN_I32;
  balun_instr *value = balun_position(l->k, held, balun_in_kernel(l, x->map[0], at));
  return (balun_value){balun_cast(l->k, BALUN_OP_CONVERT, value, x->dtype), NULL};
}

static balun_value elementwise(balun_lowering *l, const balun_node *x,
                               const balun_index *const *at) {
  balun_value in[3] = {balun_evaluate(l, x->in[0], at)};
  if (x->op == BALUN_OP_SELECT && in[0].re->kind == BALUN_LITERAL)
    return balun_evaluate(l, x->in[in[0].re->literal.integer ? 1 : 2], at);
  for (int i = 1; i < x->n_in; i++)
    in[i] = balun_evaluate(l, x->in[i], at);
  return balun_value_apply(l->k, x, in);
}

balun_block *balun_home_of_position(const balun_lowering *l, const balun_index *const *at,
                                    int rank) {
  balun_block *home = l->k->fence;
  for (int k = 0; k < rank; k++) {
    balun_block *block = balun_home_of(l->k, at[k]);
    home = block->depth > home->depth ? block : home;
  }
  return home;
}

// A NULL index stands for a whole block's axis.
static void **remembered(balun_lowering *l, const balun_node *x, const balun_index *const *at,
                         const balun_block *home) {
  const void *key[2 + BALUN_MAX_RANK] = {x, home};
  for (int k = 0; k < x->shape.rank; k++)
    key[2 + k] = at[k];
  return balun_table_slot(l->k->arena, &l->values, key,
                          (2 + (size_t)x->shape.rank) * sizeof(void *));
}

static balun_value *whole_block(balun_lowering *l, const balun_node *x, uint32_t coupled,
                                const balun_index *const *at) {
  int64_t count = balun_block_elements(&x->shape, coupled);
  balun_value *values = BALUN_NEW(l->k->arena, balun_value, count);
  for (int64_t i = 0; i < count; i++) {
    const balun_index *element[BALUN_MAX_RANK];
    int64_t rest = i;
    for (int k = x->shape.rank - 1; k >= 0; k--) {
      int64_t extent = coupled >> k & 1 ? x->shape.dims[k] : 1;
      element[k] = coupled >> k & 1 ? balun_index_constant(l->k->pool, rest % extent) : at[k];
      rest /= extent;
    }
    values[i] = balun_evaluate(l, x, element);
  }
  return values;
}

static balun_value block(balun_lowering *l, const balun_node *x, const balun_index *const *at) {
  uint32_t coupled = balun_coupled_axes(x, -1);
  const balun_index *zero = balun_index_constant(l->k->pool, 0), *which = zero;
  const balun_index *first[BALUN_MAX_RANK], *key[BALUN_MAX_RANK];
  for (int k = 0; k < x->shape.rank; k++) {
    first[k] = coupled >> k & 1 ? zero : at[k];
    key[k] = coupled >> k & 1 ? NULL : at[k];
    if (coupled >> k & 1)
      which = balun_index_add_scaled(at[k], which, x->shape.dims[k]);
  }

  int64_t count = balun_block_elements(&x->shape, coupled);
  void **slot = remembered(l, x, key, balun_home_of_position(l, first, x->shape.rank));
  if (!*slot) {
    balun_value *in[2];
    for (int i = 0; i < x->n_in; i++)
      in[i] = whole_block(l, x->in[i], balun_coupled_axes(x, i), first);
    *slot = BALUN_NEW(l->k->arena, balun_value, count);
    balun_compute_block(l->k, x, in, *slot);
  }

  return balun_pick_among(l->k, which, count, *slot);
}

// The element of a constant, if its position is known now.
static bool known_constant(const balun_node *x, const balun_index *const *at,
                           balun_element *value) {
  int64_t offset = 0;
  for (int k = 0; k < x->shape.rank; k++) {
    if (!balun_index_is_constant(at[k]))
      return false;
    offset =
        offset * x->shape.dims[k] + balun_min(balun_max(at[k]->constant, 0), x->shape.dims[k] - 1);
  }
  *value = balun_element_load(x->dtype, x->data, offset);
  return true;
}

static balun_value apply(balun_lowering *l, const balun_node *x, const balun_index *const *at) {
  switch (x->op) {
  case BALUN_OP_VIEW:
    return view(l, x, at);
  case BALUN_OP_CHOOSE:
    return choose(l, x, at);
  case BALUN_OP_UPDATE:
  case BALUN_OP_STORED:
    return balun_evaluate(l, x->in[0], at);
  case BALUN_OP_INDEX:
    return position(l, x, at);
  case BALUN_OP_REDUCE:
    return balun_evaluate_sum(l, x, at);
  case BALUN_OP_RESULT:
    return balun_read_array(l, l->task->visit.stage->reads.items[0].array, at);
  default:
    return balun_coupled_axes(x, -1) ? block(l, x, at) : elementwise(l, x, at);
  }
}

static balun_value compute(balun_lowering *l, const balun_node *x, const balun_index *const *at) {
  balun_element known;
  if (x->op == BALUN_OP_CONSTANT && known_constant(x, at, &known))
    return balun_value_literal(l->k, x->dtype, known);

  balun_array *array = balun_array_of(l->plan, x);
  bool is_own = array == l->task->visit.stage->array && array->kind == BALUN_ARRAY_STAGE;
  int region = array ? balun_region_number(l->footprint, array) : -1;
  if (array && !is_own && !(region >= 0 && l->layouts[region]->is_inlined))
    return balun_read_array(l, array, at);

  // Other kernels may read a stage that this one inlines, and then see it rounded.
  balun_value value = apply(l, x, at);
  return array && !is_own && array->unit->pinned ? settled(l, value) : value;
}

balun_value balun_evaluate(balun_lowering *l, const balun_node *x, const balun_index *const *at) {
  void **slot = remembered(l, x, at, balun_home_of_position(l, at, x->shape.rank));
  if (!*slot) {
    balun_value value = compute(l, x, at);
    *slot = balun_duplicate(l->k->arena, &value, sizeof value);
  }
  return *(balun_value *)*slot;
}
