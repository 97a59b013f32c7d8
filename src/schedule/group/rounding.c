// Keeps kernels from disagreeing about a value that a decision rests on.
//
// Several kernels may compute one stage, and each would add up its sums in the order that suits it.
// That is only rounding, until one kernel finds the maximum and another looks for its place. So a
// stage that leads to a comparison, and that more than one kernel computes, is *pinned*: all round
// it alike.
#include "schedule/plan.h"

static bool is_decision(const balun_node *x) {
  if (!balun_op_is_elementwise(x->op) || !balun_dtype_is(x->in[0]->dtype, BALUN_FLOATS))
    return false;
  return !balun_dtype_is(x->dtype, BALUN_FLOATS | BALUN_COMPLEXES);
}

static void mark(balun_plan *plan, balun_stages *pending, balun_stage *stage) {
  if (stage && !stage->is_decisive) {
    stage->is_decisive = true;
    BALUN_PUSH(plan->arena, *pending, stage);
  }
}

static void mark_all(balun_plan *plan, balun_stages *pending, const balun_stages *stages) {
  BALUN_EACH (stage, *stages)
    mark(plan, pending, *stage);
}

static void find_decisive_stages(balun_plan *plan) {
  balun_stages pending = {0};
  BALUN_EACH (stage, plan->stages)
    BALUN_EACH (x, (*stage)->nodes)
      if (is_decision(*x))
        mark(plan, &pending, *stage);

  while (pending.count) {
    const balun_stage *stage = pending.items[--pending.count];
    BALUN_EACH (read, stage->reads)
      mark(plan, &pending, read->array->unit);
    mark_all(plan, &pending, &stage->before);
    mark_all(plan, &pending, &stage->body);
    mark_all(plan, &pending, &stage->after);
  }
}

void balun_pin_roundings(balun_plan *plan) {
  find_decisive_stages(plan);

  balun_table first_kernel = {0};
  BALUN_EACH (kernel, plan->kernels)
    BALUN_EACH (visit, (*kernel)->visits) {
      balun_stage *stage = (balun_stage *)visit->stage;
      void **slot = balun_table_slot(plan->arena, &first_kernel, &stage, sizeof(void *));
      const balun_footprint *first = *slot ? *slot : (*slot = *kernel);
      if (!stage->is_decisive || first == *kernel)
        continue;

      if (!stage->pinned)
        stage->pinned = BALUN_NEW(plan->arena, balun_sum_order, 1);
      if (first->is_in_lanes || (*kernel)->is_in_lanes)
        *stage->pinned = (balun_sum_order){.sharers = 1, .sum_unroll = 1, .chains = 1};
    }
}
