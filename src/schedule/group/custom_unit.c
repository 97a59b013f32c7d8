// The kernel of a custom op, which takes in nothing and which nothing takes in.
#include "schedule/group/custom_unit.h"

#include "graph/custom.h"

balun_candidates balun_custom_candidates(balun_plan *plan, const balun_stage *unit) {
  balun_candidates candidates = {0};
  balun_candidate c = {.us = plan->target.launch_us, .launches = 1};
  BALUN_EACH (read, unit->reads)
    if (read->array->unit)
      BALUN_PUSH(plan->arena, c.sources, read->array->unit);
  if (unit->custom == unit->node)
    BALUN_PUSH(plan->arena, candidates, c);
  return candidates;
}

void balun_refuse_custom_loop(balun_plan *plan, const balun_stage *loop) {
  const char *name = balun_custom_parts_of(plan->arena, loop->custom).op.name;
  if (loop->condition)
    balun_throw(plan->arena, BALUN_UNSUPPORTED,
                "custom op '%s' is in a loop or a branch that depends on data", name);
  balun_throw(
      plan->arena, BALUN_UNSUPPORTED,
      "custom op '%s' is in loops that nest more than %d deep or need more than %d launches", name,
      BALUN_MAX_REPEAT_DEPTH, BALUN_MAX_REPEATED_LAUNCHES);
}

static void add_region(balun_footprint *f, balun_array *array) {
  balun_region region = {array, .is_result = array->unit == f->units.items[0]};
  BALUN_PUSH(f->arena, f->regions, balun_duplicate(f->arena, &region, sizeof region));
}

balun_footprint *balun_custom_footprint(balun_plan *plan, balun_stage *unit) {
  balun_footprint *f = BALUN_NEW(plan->arena, balun_footprint, 1);
  *f = (balun_footprint){plan, plan->arena, unit->results.items[0], .loop = unit->loop};
  BALUN_PUSH(plan->arena, f->units, unit);
  BALUN_EACH (read, unit->reads)
    add_region(f, read->array);
  BALUN_EACH (result, unit->results)
    add_region(f, *result);
  return f;
}
