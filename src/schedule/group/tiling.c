// Searches for tiles. Producers join the kernel one at a time, the latest first, and after each the
// tile climbs from where it was to the best one nearby. A footprint is kept for every tile that was
// tried, so taking in one more producer costs one push for each.
#include "schedule/group/tiling.h"

#include <math.h>

#include "base/numbers.h"

enum { MAX_DEPTH = 40, FIRST_TILE_ELEMENTS = 1024, SQUARE_TILE_SIDE = 128, PATIENCE = 6 };

typedef struct {
  balun_footprint *footprint;
  int estimated_depth;
  balun_estimate estimate;
} trial;

typedef struct {
  balun_plan *plan;
  balun_arena *arena;
  balun_stage *unit;
  const balun_digits *digits;
  uint32_t whole;
  balun_table trials; // by tile
  int depth;
  bool is_in_lanes;
  trial *best;
} search;

static balun_stage *source_of(const balun_region *region) {
  bool is_read =
      !region->is_local && !region->is_result && region->array->kind != BALUN_ARRAY_CARRY;
  return is_read ? region->array->unit : NULL;
}

// The latest unit that the kernel reads. A loop with an output runs in a kernel of its own in any
// case.
static balun_stage *next_producer(const balun_footprint *f) {
  balun_stage *latest = NULL;
  BALUN_EACH (region, f->regions) {
    const balun_array *array = (*region)->array;
    if (!source_of(*region) || array->unit->loop != f->loop || array->unit->custom)
      continue;
    bool stored_anyway = balun_is_fence(f->plan, array->unit);
    BALUN_EACH (result, array->unit->results)
      stored_anyway = stored_anyway || (*result)->is_output;
    if (!stored_anyway && (!latest || array->unit->order > latest->order))
      latest = array->unit;
  }
  return latest;
}

static bool try_tile(search *s, const balun_tile *tile) {
  void **slot = balun_table_slot(s->arena, &s->trials, tile, sizeof *tile);
  if (!*slot) {
    trial fresh = {balun_footprint_of(s->plan, s->arena, s->unit, tile), .estimated_depth = -1};
    fresh.footprint->is_in_lanes = s->is_in_lanes;
    *slot = balun_duplicate(s->arena, &fresh, sizeof fresh);
  }
  trial *t = *slot;
  while (t->footprint->units.count <= s->depth)
    balun_absorb(t->footprint, next_producer(t->footprint));
  if (t->estimated_depth != s->depth)
    t->estimate = balun_estimate_kernel(t->footprint);
  t->estimated_depth = s->depth;

  bool better = !s->best || t->estimate.us < 0.9999 * s->best->estimate.us;
  if (better)
    s->best = t;
  return better;
}

static bool is_good_extent(int64_t size, int64_t extent) {
  int64_t odd = size >> __builtin_ctzll((uint64_t)size);
  return odd <= 3 || size == extent || (extent <= 64 && extent % size == 0);
}

// The tile extent that is `rungs` good ones above or below `size`.
static int64_t climb(int64_t size, int rungs, int64_t extent) {
  for (; rungs > 0 && size < extent; rungs--) {
    int64_t unit = balun_max(1, ((int64_t)1 << (63 - __builtin_clzll((uint64_t)size))) / 2);
    do
      size = size < 64 ? size + 1 : balun_min((size / unit + 1) * unit, extent);
    while (!is_good_extent(size, extent));
  }
  for (; rungs < 0 && size > 1; rungs++) {
    int64_t unit = balun_max(1, ((int64_t)1 << (63 - __builtin_clzll((uint64_t)size - 1))) / 2);
    do
      size = size <= 64 ? size - 1 : (size - 1) / unit * unit;
    while (!is_good_extent(size, extent));
  }
  return size;
}

static balun_tile moved(const search *s, balun_tile tile, int d, int rungs) {
  if (!(s->whole >> d & 1))
    tile.extents[d] = climb(tile.extents[d], rungs, s->digits->digits[d].extent);
  return tile;
}

static bool try_single_moves(search *s) {
  static const int moves[] = {1, -1, 2, -2, 6, -6, 99, -99};
  balun_tile from = s->best->footprint->tile;
  bool improved = false;
  for (int d = 0; d < s->digits->count; d++)
    for (int m = 0; m < BALUN_COUNT(moves); m++) {
      balun_tile tile = moved(s, from, d, moves[m]);
      improved |= try_tile(s, &tile);
    }
  return improved;
}

// Grows one digit, a little or in full, at the expense of another.
static bool try_trades(search *s) {
  balun_tile from = s->best->footprint->tile;
  bool improved = false;
  for (int d = 0; d < s->digits->count; d++)
    for (int e = 0; e < s->digits->count; e++) {
      int64_t room = s->digits->digits[d].extent / from.extents[d];
      if (d == e || from.extents[d] == s->digits->digits[d].extent || from.extents[e] == 1)
        continue;
      balun_tile small = moved(s, moved(s, from, d, 2), e, -2);
      balun_tile large = moved(s, moved(s, from, d, 99), e, -(int)lround(2 * log2((double)room)));
      improved |= try_tile(s, &small);
      improved |= try_tile(s, &large);
    }
  return improved;
}

static balun_tile first_tile(const search *s) {
  balun_tile tile = {0};
  int64_t room = s->is_in_lanes ? 1 : FIRST_TILE_ELEMENTS;
  for (int d = s->digits->count - 1; d >= 0; d--) {
    int64_t extent = s->digits->digits[d].extent;
    bool whole = s->whole >> d & 1 || extent <= room;
    tile.extents[d] = whole ? extent : climb(room + 1, -1, extent);
    room = balun_max(1, room / tile.extents[d]);
  }
  return tile;
}

// A product reuses most in a square tile, which no small step leads to from a long thin one.
static balun_tile square_tile(const search *s) {
  balun_tile tile = {0};
  for (int d = 0; d < s->digits->count; d++) {
    int64_t extent = s->digits->digits[d].extent;
    tile.extents[d] = s->whole >> d & 1          ? extent
                      : d + 2 < s->digits->count ? 1
                                                 : balun_min(extent, SQUARE_TILE_SIDE);
  }
  return tile;
}

// Keeps the better of the best tile so far and the best one that can be reached from these.
static void climb_from(search *s, const balun_tile *a, const balun_tile *b) {
  trial *before = s->best;
  s->best = NULL;
  try_tile(s, a);
  try_tile(s, b);
  while (try_single_moves(s) || try_trades(s))
    continue;
  s->best = before && before->estimate.us <= s->best->estimate.us ? before : s->best;
}

static balun_candidate describe_best(const search *s) {
  const balun_footprint *f = s->best->footprint;
  balun_candidate c = {s->depth, f->tile, f->is_in_lanes, .us = s->best->estimate.us,
                       .launches = 1};
  BALUN_EACH (region, f->regions) {
    balun_stage *source = source_of(*region);
    if (source && !balun_is_cheap_leaf(f, *region))
      BALUN_PUSH(s->plan->arena, c.sources, source);

    balun_stage *unit = (*region)->array->unit;
    if ((*region)->is_local && unit->array && unit->loop == f->loop && !s->plan->g->sizes.count &&
        balun_covers_array(f, *region))
      BALUN_PUSH(s->plan->arena, c.by_products, unit);
  }
  return c;
}

// What the units would take with all cores busy and no launch: the part that no grouping can save.
static double least_us(const balun_footprint *f) {
  const balun_target *target = &f->plan->target;
  double work = 0;
  BALUN_EACH (visit, f->visits) {
    double loads = (double)balun_node_elements(visit->stage->node);
    BALUN_EACH (read, visit->stage->reads)
      loads += read->loads;
    work += visit->runs * (visit->stage->work + 3 * loads);
  }
  return work /
         (target->subgroup_lanes * target->issue_rate * target->cores * target->clock_ghz * 1000);
}

static void try_in_lanes(search s, balun_candidates *candidates) {
  s = (search){s.plan, s.arena, s.unit, s.digits, s.whole, .is_in_lanes = true};
  balun_tile tile = first_tile(&s);
  try_tile(&s, &tile);
  while (try_single_moves(&s))
    continue;
  if (s.best->estimate.fits)
    BALUN_PUSH(s.plan->arena, *candidates, describe_best(&s));
}

balun_candidates balun_candidates_for(balun_plan *plan, balun_stage *unit, bool may_absorb) {
  search s = {plan, balun_arena_child(plan->arena), .unit = unit};
  s.digits = &balun_tiled_array(unit, &s.whole)->digits;
  balun_candidates candidates = {0};
  balun_tile start = first_tile(&s), tile = start, square = square_tile(&s);
  double least_waste = INFINITY;

  for (int misses = 0; s.depth < MAX_DEPTH && misses < PATIENCE; s.depth++) {
    s.best = NULL;
    climb_from(&s, &tile, &start);
    if (unit->longest_sum && s.depth < 3)
      climb_from(&s, &square, &square);
    tile = s.best->footprint->tile;

    // A cut is pointless if going on costs little and leaves no more to be read.
    if (s.best->estimate.fits || s.depth == 0) {
      balun_candidate c = describe_best(&s);
      const balun_candidate *last =
          candidates.count ? &candidates.items[candidates.count - 1] : NULL;
      if (last && last->depth > 0 && c.by_products.count >= last->by_products.count &&
          c.sources.count <= last->sources.count && c.us <= last->us)
        candidates.count--;
      BALUN_PUSH(plan->arena, candidates, c);
    }

    double floor_us = least_us(s.best->footprint), waste = s.best->estimate.us - floor_us;
    least_waste = fmin(least_waste, waste);
    bool hopeless = waste > 2 * least_waste + 2 * floor_us + 4 * plan->target.launch_us;
    misses = hopeless || !s.best->estimate.fits ? misses + 1 : 0;
    if (!may_absorb || !next_producer(s.best->footprint))
      break;
  }
  if (unit->node->op == BALUN_OP_LOOP)
    try_in_lanes(s, &candidates);
  balun_arena_release(s.arena);
  return candidates;
}

balun_candidate balun_candidate_of_all(balun_plan *plan, balun_stage *unit,
                                       const balun_tile *wanted) {
  search s = {plan, balun_arena_child(plan->arena), .unit = unit};
  s.digits = &balun_tiled_array(unit, &s.whole)->digits;
  balun_tile start = first_tile(&s), square = square_tile(&s);
  for (int d = 0; d < s.digits->count; d++)
    if (wanted->extents[d]) {
      start.extents[d] = square.extents[d] = wanted->extents[d];
      s.whole |= 1U << d; // so that no move changes it
    }

  balun_footprint *all = balun_footprint_of(plan, s.arena, unit, &start);
  for (; next_producer(all); s.depth++)
    balun_absorb(all, next_producer(all));
  climb_from(&s, &start, &start);
  climb_from(&s, &square, &square);

  balun_candidate best = describe_best(&s);
  balun_arena_release(s.arena);
  return best;
}

balun_footprint *balun_realize(balun_plan *plan, balun_stage *unit,
                               const balun_candidate *candidate, const balun_stages *exported) {
  balun_footprint *f = balun_footprint_of(plan, plan->arena, unit, &candidate->tile);
  f->is_in_lanes = candidate->is_in_lanes;
  for (int i = 0; i < candidate->depth; i++)
    balun_absorb(f, next_producer(f));
  for (int i = 0, count = f->regions.count; i < count; i++)
    if (balun_is_cheap_leaf(f, f->regions.items[i]))
      balun_absorb(f, f->regions.items[i]->array->unit);
  BALUN_EACH (by_product, *exported)
    balun_region_of(f, (*by_product)->array)->is_exported = true;
  f->estimated_us = candidate->us;
  return f;
}
