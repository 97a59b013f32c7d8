// Arrays and their digits.
#include "graph/verify.h"
#include "schedule/plan.h"

// A loop with a condition is planned as if it took this many steps.
enum { ASSUMED_STEPS = 16 };

balun_digits balun_digits_of(const balun_shape *shape) {
  balun_digits digits = {0};
  for (int k = 0; k < shape->rank; k++)
    if (shape->dims[k] > 1)
      digits.digits[digits.count++] = (struct balun_digit){k, 1, shape->dims[k], 0};
  return digits;
}

int64_t balun_digits_elements(const balun_digits *digits, uint32_t which) {
  int64_t count = 1;
  for (int d = 0; d < digits->count; d++)
    count *= which >> d & 1 ? digits->digits[d].extent : 1;
  return count;
}

void balun_split_position(const balun_digits *digits, const balun_index *const *position,
                          const balun_index **values) {
  for (int d = 0; d < digits->count; d++) {
    struct balun_digit digit = digits->digits[d];
    bool leading = d == 0 || digits->digits[d - 1].axis != digit.axis;
    values[d] = balun_index_div(balun_index_shift(position[digit.axis], digit.shift), digit.stride);
    if (!leading)
      values[d] = balun_index_mod(values[d], digit.extent);
  }
}

void balun_join_position(balun_index_pool *pool, const balun_digits *digits, int rank,
                         const balun_index *const *values, const balun_index **position) {
  for (int k = 0; k < rank; k++)
    position[k] = balun_index_constant(pool, 0);
  for (int d = digits->count - 1; d >= 0; d--) {
    struct balun_digit digit = digits->digits[d];
    position[digit.axis] = balun_index_add_scaled(position[digit.axis], values[d], digit.stride);
    if (d == 0 || digits->digits[d - 1].axis != digit.axis)
      position[digit.axis] = balun_index_shift(position[digit.axis], -digit.shift);
  }
}

balun_array *balun_new_array(balun_plan *plan, balun_array_kind kind, const balun_node *node) {
  int parts = balun_dtype_is(node->dtype, BALUN_COMPLEXES) ? 2 : 1;
  if (balun_node_elements(node) > INT32_MAX / parts)
    balun_throw(plan->arena, BALUN_UNSUPPORTED,
                "%s needs a tensor of 2^31 or more real numbers, which is past the limit",
                node->origin ? node->origin : balun_ops[node->op].name);
  balun_array *array = BALUN_NEW(plan->arena, balun_array, 1);
  *array = (balun_array){plan->arrays.count, kind, node, .digits = balun_digits_of(&node->shape)};
  BALUN_PUSH(plan->arena, plan->arrays, array);
  return array;
}

void balun_set_array_of(balun_plan *plan, const balun_node *node, balun_array *array) {
  *balun_table_slot(plan->arena, &plan->array_of, &node->id, sizeof node->id) = array;
}

balun_array *balun_array_of(balun_plan *plan, const balun_node *node) {
  balun_array *array = balun_table_find(&plan->array_of, &node->id, sizeof node->id);
  if (array)
    return array;

  if (node->op == BALUN_OP_INPUT) {
    array = balun_new_array(plan, BALUN_ARRAY_INPUT, node);
    array->lengths = plan->g->inputs.items[node->attr.number].tensor.lengths;
    array->in_device_memory = true;
    array->memory = (balun_argument){BALUN_MEMORY_INPUT, node->attr.number};
  } else if (node->op == BALUN_OP_CONSTANT && node->shape.rank > 0) {
    array = balun_new_array(plan, BALUN_ARRAY_CONSTANT, node);
  }
  if (array)
    balun_set_array_of(plan, node, array);
  return array;
}

int balun_array_copies(const balun_array *array) {
  return array->kind == BALUN_ARRAY_CARRY && !array->is_in_place ? 2 : 1;
}

int balun_loop_parent(const balun_plan *plan, int loop) {
  return plan->g->loop_parents.items[loop - BALUN_FIRST_LOOP];
}

double balun_loop_runs(const balun_plan *plan, int inner, int outer) {
  double runs = 1;
  for (; inner > outer; inner = balun_loop_parent(plan, inner)) {
    int steps = plan->loops[inner]->node->attr.steps;
    runs *= steps < 0 ? ASSUMED_STEPS : steps;
  }
  return runs;
}

bool balun_is_fence(balun_plan *plan, const balun_stage *unit) {
  return balun_node_is_fence(unit->node) && balun_array_of(plan, unit->node)->unit == unit;
}

bool balun_ends_piece(balun_plan *plan, const balun_stage *unit) {
  return balun_is_fence(plan, unit) && unit->node->attr.variant;
}
