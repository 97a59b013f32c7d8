// Turns the tile that a user asks for, along axes, into one along digits, and explains why a piece
// cannot be one kernel when it cannot.
#include "schedule/group/piece.h"

#include <inttypes.h>

#include "base/numbers.h"
#include "graph/verify.h"

static const char *origin_of(const balun_node *x) {
  while (x->op == BALUN_OP_STORED)
    x = x->in[0];
  return x->origin ? x->origin : balun_ops[x->op].name;
}

static _Noreturn void refuse(balun_plan *plan, const balun_stage *unit, const char *why) {
  balun_throw(plan->arena, BALUN_UNSUPPORTED, "the piece that ends in %s cannot be one kernel: %s",
              origin_of(unit->node), why);
}

// The result that holds the tile's sizes, if they were given and the result is used.
static const balun_node *tiled_result(const balun_stage *unit) {
  BALUN_EACH (result, unit->results)
    if ((*result)->node->n_map)
      return (*result)->node;
  return unit->node->n_map ? unit->node : NULL;
}

// Zero along the digits that are left to the search.
static balun_tile wanted_tile(balun_plan *plan, const balun_stage *unit) {
  uint32_t whole;
  const balun_array *tiled = balun_tiled_array(unit, &whole);
  const balun_node *result = tiled_result(unit);
  balun_tile tile = {0};
  if (result && !balun_shapes_match(&result->shape, &tiled->node->shape))
    refuse(plan, unit, "with tile sizes, its first result has to be the largest");

  for (int d = 0; result && d < tiled->digits.count; d++) {
    const struct balun_digit *digit = &tiled->digits.digits[d];
    int64_t size = result->map[digit->axis]->constant, length = result->shape.dims[digit->axis];
    if (size <= 0)
      continue;

    int64_t steps = size >= length ? digit->extent : balun_ceil_div(size, digit->stride);
    tile.extents[d] = balun_min(steps, digit->extent);
    const char *flaw = NULL;
    if (size < length && size > digit->stride && size % digit->stride)
      flaw = balun_format(plan->arena, "is no multiple of %" PRId64, digit->stride);
    else if (whole >> d & 1 && tile.extents[d] < digit->extent)
      flaw = "parts elements that are computed together";
    if (flaw)
      refuse(plan, unit,
             balun_format(plan->arena, "the tile size %" PRId64 " along axis %d %s", size,
                          digit->axis, flaw));
  }
  return tile;
}

static const char *explain_overflow(balun_plan *plan, const balun_footprint *f) {
  const balun_region *largest = f->regions.items[0];
  BALUN_EACH (region, f->regions)
    if ((*region)->is_local &&
        (!largest->is_local || balun_region_bytes(*region) > balun_region_bytes(largest)))
      largest = *region;
  return balun_format(plan->arena,
                      "its stages do not fit in a work-group's %" PRId64 " bytes of local memory; "
                      "the largest, %s, needs %" PRId64,
                      (int64_t)plan->target.local_bytes, origin_of(largest->array->node),
                      balun_region_bytes(largest));
}

balun_candidates balun_piece_candidates(balun_plan *plan, balun_stage *unit) {
  balun_tile wanted = wanted_tile(plan, unit);
  balun_candidate whole = balun_candidate_of_all(plan, unit, &wanted);
  const balun_footprint *f = balun_realize(plan, unit, &whole, &(balun_stages){0});
  if (!balun_estimate_kernel(f).fits)
    refuse(plan, unit, explain_overflow(plan, f));
  BALUN_EACH (source, whole.sources)
    if (!balun_is_fence(plan, *source))
      refuse(plan, unit,
             balun_format(plan->arena, "%s needs a kernel of its own", origin_of((*source)->node)));

  balun_candidates only = {0};
  BALUN_PUSH(plan->arena, only, whole);
  return only;
}
