// The choice, for one node, between storing it and computing it wherever it is used.
//
// Computing it in place is the default. That costs nothing when every element is needed once, or
// only by unrolled copies within one lane. A node is stored when it would be computed too often,
// when a lane would have too much to hold, or when it would wait in a few lanes for what many could
// do.
#include <math.h>

#include "base/numbers.h"
#include "schedule/lower/value.h"
#include "schedule/stages/uses.h"

enum {
  MAX_USES = 96,
  MAX_DEPTH = 400,
  MAX_NODES = 4000,        // in one stage
  LANE_ELEMENTS = 16,      // of one block op, unless a single block is larger
  LANE_INSTRUCTIONS = 768, // for one node, with what only it needs
  CHEAP_UNROLL = 8,
  LONG_SUM = 256,
};

// Storing such a node would only move the same numbers, or more of them; its operand decides.
static bool passes_through(const balun_plan *plan, const balun_node *x) {
  // A vector converts an operand of 16 bits anew for each use, and is better off with it stored.
  if (x->op == BALUN_OP_CONVERT)
    return balun_only_widens(x) && (plan->target.lanes_are_threads || x->dtype != BALUN_F32);
  balun_element zero;
  if (x->op == BALUN_OP_COMPLEX)
    return balun_node_is_fill(x->in[0], &zero);
  return x->op == BALUN_OP_INDEX || x->op == BALUN_OP_CONSTANT || x->op == BALUN_OP_UPDATE ||
         x->op == BALUN_OP_CONJ || x->op == BALUN_OP_NEG || x->op == BALUN_OP_REAL ||
         x->op == BALUN_OP_IMAG || (x->op == BALUN_OP_VIEW && x->n_in == 1);
}

static bool is_too_intricate(const balun_plan *plan, const balun_node *x, const balun_uses *uses) {
  BALUN_EACH (item, *uses) {
    const balun_use *use = *item;
    if (use->depth > MAX_DEPTH || use->stage->nodes.count > MAX_NODES ||
        use->n_inner > BALUN_MAX_INNER - BALUN_MAX_RANK)
      return true;
    for (int k = 0; k < use->rank; k++)
      if (use->at[k]->weight > BALUN_HEAVY_INDEX / 2)
        return true;
  }
  return uses->count > MAX_USES && !passes_through(plan, x);
}

// A block can stay in registers if unrolling makes all positions along its coupled axes constants.
static bool unroll_for_block(const balun_node *x, const balun_uses *uses) {
  uint32_t coupled = balun_coupled_axes(x, -1);
  int64_t most = balun_max(balun_block_elements(&x->shape, coupled), LANE_ELEMENTS);
  BALUN_EACH (item, *uses) {
    balun_use *use = *item;
    for (int k = 0; k < use->rank; k++) {
      uint64_t variables = coupled >> k & 1 ? use->at[k]->variables : 0;
      if ((coupled >> k & 1 && use->at[k]->last_symbol >= 0) ||
          (variables >> BALUN_FIRST_INNER_VARIABLE & (use->looped | use->from_data)))
        return false;
      use->stage->unrolled |= (uint32_t)variables;
    }
    if (balun_digits_elements(&use->stage->digits, use->stage->unrolled) > 2 * most)
      return false;
  }
  for (int first = 0, end; first < uses->count; first = end) {
    end = balun_end_of_stage(uses, first);
    if (balun_elements_in_lane(uses->items + first, end - first, x) > (double)most)
      return false;
  }
  return true;
}

// Unrolls the short digits that a stage's uses do not depend on, so that their copies share x.
static void unroll_idle_digits(const balun_uses *uses) {
  for (int first = 0, end; first < uses->count; first = end) {
    end = balun_end_of_stage(uses, first);
    balun_stage *stage = uses->items[first]->stage;
    uint32_t idle = (1U << stage->digits.count) - 1;
    for (int i = first; i < end; i++)
      idle &= ~(uint32_t)balun_use_variables(uses->items[i]);
    if (balun_digits_elements(&stage->digits, stage->unrolled | idle) <= CHEAP_UNROLL)
      stage->unrolled |= idle;
  }
}

typedef struct {
  double elements, lanes; // over all uses
  double most_in_lane;    // unrolled elements, in the stage that has most
  double serial_in_lane;  // elements, among stages that leave the device idle
  bool delays_loop;       // an idle loop would compute it step by step
} tally;

static double looped_steps(const balun_use *use) {
  double steps = 1;
  for (int i = 0; i < use->n_inner; i++)
    steps *= use->looped >> i & 1 ? use->inner_extents[i] : 1;
  return steps;
}

static tally count_uses(const balun_plan *plan, const balun_node *x, const balun_uses *uses) {
  const balun_target *target = &plan->target;
  double device_lanes = target->lanes_are_threads ? 64.0 * target->cores : target->subgroup_lanes;
  tally t = {0};
  for (int first = 0, end; first < uses->count; first = end) {
    end = balun_end_of_stage(uses, first);
    const balun_stage *stage = uses->items[first]->stage;
    double in_lane = balun_elements_in_lane(uses->items + first, end - first, x);
    double lanes = balun_stage_lanes(stage), runs = balun_loop_runs(plan, stage->loop, x->loop);
    t.elements += in_lane * lanes * runs;
    t.lanes += lanes * runs;
    t.most_in_lane = fmax(t.most_in_lane, in_lane / looped_steps(uses->items[first]));
    if (uses->items[first]->looped)
      lanes *= fmax(1, fmin(target->subgroup_lanes, (double)stage->longest_sum / 8));
    if (lanes < device_lanes) {
      t.serial_in_lane = fmax(t.serial_in_lane, in_lane);
      t.delays_loop = t.delays_loop || runs > 1;
    }
  }
  return t;
}

static bool is_computed_too_often(const balun_plan *plan, const balun_node *x, const tally *t,
                                  double cone) {
  double size = (double)balun_node_elements(x), load = balun_load_cost(x->dtype) + 1;
  double barrier = plan->target.lanes_are_threads ? 6 : 0.5;
  double storing = (t->elements + size) * load + t->lanes * barrier;
  return (t->elements - size) * cone > storing * balun_leaning(plan, BALUN_KNOB_STORING);
}

// Lanes can share only the outermost sum, and would each walk a row of their own through this one.
static bool is_long_sum_in_sum(const balun_node *x, const balun_uses *uses) {
  if (x->op != BALUN_OP_REDUCE || balun_node_elements(x->in[0]) < LONG_SUM * balun_node_elements(x))
    return false;
  BALUN_EACH (use, *uses)
    if (balun_use_variables(*use) >> BALUN_FIRST_INNER_VARIABLE & (*use)->looped)
      return true;
  return false;
}

static balun_verdict because(const char *reason) {
  return (balun_verdict){reason, false};
}

static balun_verdict weigh(const balun_plan *plan, const balun_node *x, const balun_uses *uses,
                           double cone) {
  if (balun_coupled_axes(x, -1) && !unroll_for_block(x, uses))
    return because("its elements are computed in blocks that its users' lanes cannot hold");

  tally t = count_uses(plan, x, uses);
  if (is_computed_too_often(plan, x, &t, cone)) {
    double repeats = t.elements / (double)balun_node_elements(x);
    repeats = repeats < 100 ? round(100 * repeats) / 100 : round(repeats);
    unroll_idle_digits(uses);
    t = count_uses(plan, x, uses);
    if (is_computed_too_often(plan, x, &t, cone))
      return (balun_verdict){
          balun_format(plan->arena, "each element is needed %.15g times", repeats), true};
  }

  if (t.delays_loop && cone > 4 * balun_load_cost(x->dtype))
    return because("it can be computed for all steps of a loop at once");
  if (!balun_coupled_axes(x, -1) && t.most_in_lane > 1 && cone > 32 &&
      t.most_in_lane * cone > LANE_INSTRUCTIONS)
    return because("its users' lanes would each have too much of it to do");
  if (x->op == BALUN_OP_REDUCE && t.serial_in_lane >= 4 && t.serial_in_lane * cone > 128)
    return because("it has work for more lanes than its users have");
  if (is_long_sum_in_sum(x, uses))
    return because("it is a long sum inside another");
  return because(NULL);
}

balun_verdict balun_store_or_inline(const balun_plan *plan, const balun_node *x,
                                    const balun_uses *uses, double cone) {
  if (x->op == BALUN_OP_STORED)
    return because("its users need it in memory");
  if (x->op == BALUN_OP_RESULT)
    return because("it is the result of a loop");
  if (x->n_in && is_too_intricate(plan, x, uses) && balun_node_elements(x) <= INT32_MAX / 8)
    return because("its users' expressions would grow too large");
  if (passes_through(plan, x))
    return because(NULL);

  uint32_t *unrolled = BALUN_NEW(plan->arena, uint32_t, uses->count);
  for (int i = 0; i < uses->count; i++)
    unrolled[i] = uses->items[i]->stage->unrolled;
  balun_verdict verdict = weigh(plan, x, uses, cone);
  for (int i = 0; verdict.reason && i < uses->count; i++)
    uses->items[i]->stage->unrolled = unrolled[i];
  return verdict;
}
