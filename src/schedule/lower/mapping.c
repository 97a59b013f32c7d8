// Chooses how a stage is spread over lanes, by building each candidate's code and costing it.
//
// The candidates start from each choice of fast digits, and then grow by unrolling for as long as
// that pays. No rule knows what a filter or a product is: if copies can share loads, it shows in
// the code.
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "schedule/lower/lower.h"

enum { MAX_INSTRUCTIONS = 1600, MAX_COPIES = 128, MAX_TERMS = 64, SEEDS = 2 };

typedef struct {
  balun_mapping mapping;
  double cycles;
  balun_cycles code;
} candidate;

typedef struct {
  const balun_footprint *f;
  const balun_target *target;
  balun_layout **layouts;
  int lanes;
  balun_task *task;
  int count;      // of digits
  int most_terms; // to unroll
  balun_arena *arena;
  balun_table tried;
  candidate seeds[SEEDS];
} search;

static void enter_loops(balun_lowering *l, int loop) {
  if (loop <= l->footprint->loop)
    return;
  enter_loops(l, balun_loop_parent(l->plan, loop));
  int steps = (int)balun_loop_runs(l->plan, loop, balun_loop_parent(l->plan, loop));
  l->steps[loop] = balun_open(l->k, steps)->counter;
}

// Builds the task alone in a kernel of its own.
static balun_lowering build(search *s, const balun_mapping *mapping) {
  balun_arena_release(s->arena);
  size_t layout_bytes = (size_t)s->f->regions.count * sizeof(void *);
  balun_lowering l = balun_start_lowering(s->f, balun_duplicate(s->arena, s->layouts, layout_bytes),
                                          s->arena, s->lanes);
  l.is_trial = true;

  s->task->mapping = *mapping;
  s->task->code = (balun_cycles){0};
  enter_loops(&l, s->task->visit.stage->loop);
  balun_emit_task(&l, s->task);
  while (l.k->current->parent)
    balun_close(l.k);
  balun_kernel_finish(l.k);
  return l;
}

static double device_cycles(const search *s, balun_cycles group) {
  double rounds = ceil((double)s->f->groups / s->target->cores);
  if (!s->target->lanes_are_threads)
    return rounds * group.busy;
  double room = fmin((double)s->target->core_registers / (group.registers + 24),
                     s->target->resident_lanes / 2.0);
  double waves = ceil(rounds / fmax(1, floor(room / s->lanes)));
  double busy = rounds * group.busy, elapsed = waves * group.elapsed;
  return fmax(busy, elapsed) + 0.3 * fmin(busy, elapsed);
}

static candidate try_mapping(search *s, const balun_mapping *mapping) {
  void **slot = balun_table_slot(s->arena->parent, &s->tried, mapping, sizeof *mapping);
  if (!*slot) {
    balun_cycles group = balun_kernel_cycles(build(s, mapping).k);

    // Code costs time to compile and to fetch, so unrolling has to earn its length.
    double length = group.instructions / balun_leaning(s->f->plan, BALUN_KNOB_UNROLL);
    double cycles = device_cycles(s, group) * (1 + length / 6000) + 0.5 * length;
    *slot =
        balun_duplicate(s->arena->parent, &(candidate){*mapping, cycles, group}, sizeof(candidate));
  }
  return *(candidate *)*slot;
}

static int64_t pieces(const search *s, const balun_mapping *m, uint32_t digits) {
  int64_t count = 1;
  for (int d = 0; d < s->count; d++)
    count *= digits >> d & 1 ? balun_ceil_div(s->task->visit.box[d].extent, m->unroll[d]) : 1;
  return count;
}

static int64_t copies(const search *s, const balun_mapping *m) {
  int64_t count = m->repeat;
  for (int d = 0; d < s->count; d++)
    count *= m->unroll[d];
  return m->rows ? count / 32 : count;
}

// The order that an earlier kernel has settled for the stage's sums, or NULL.
static const balun_sum_order *settled_order(const search *s) {
  const balun_sum_order *order = s->task->visit.stage->pinned;
  return order && order->sharers ? order : NULL;
}

static bool is_possible(const search *s, const balun_mapping *m) {
  if (m->repeat > 16 || m->sum_unroll > s->most_terms || m->chains > m->sum_unroll || m->chains > 4)
    return false;
  if (m->rows)
    return m->repeat == 1 && m->chains == 1 &&
           m->unroll[__builtin_ctz(m->rows)] % BALUN_TILE_ROWS == 0 &&
           m->unroll[__builtin_ctz(m->columns)] % BALUN_TILE_COLUMNS == 0;
  if (s->target->lanes_are_threads)
    return m->repeat <= pieces(s, m, UINT32_MAX);
  int64_t total = pieces(s, m, m->fast);
  return (!m->fast || total > 1) && (m->repeat == 1 || (int64_t)(m->repeat - 1) * s->lanes < total);
}

static void consider(search *s, const candidate *from, balun_mapping m, candidate *best) {
  double growth = (double)copies(s, &m) / (double)copies(s, &from->mapping);
  double longer = fmax(1, (double)m.sum_unroll / from->mapping.sum_unroll);
  if (!is_possible(s, &m) || (growth > 1 && copies(s, &m) > MAX_COPIES) ||
      (growth * longer > 1 && from->code.instructions * growth * longer > 2 * MAX_INSTRUCTIONS))
    return;
  candidate c = try_mapping(s, &m);
  if (c.cycles < best->cycles &&
      c.code.instructions <= balun_max(MAX_INSTRUCTIONS, from->code.instructions))
    *best = c;
}

static void consider_unrolling(search *s, const candidate *from, candidate *best) {
  for (int d = 0; d < s->count; d++) {
    int64_t extent = s->task->visit.box[d].extent, now = from->mapping.unroll[d];
    int64_t factors[] = {
        2 * now, now == 1 ? 4 : now + now / 2,
        extent <= 16 ? extent : s->target->subgroup_lanes / (s->target->lanes_are_threads ? 4 : 1)};
    for (int i = 0; i < BALUN_COUNT(factors); i++) {
      balun_mapping m = from->mapping;
      m.unroll[d] = (int)factors[i];
      if (factors[i] > now && factors[i] <= extent)
        consider(s, from, m, best);
    }
  }

  // Besides doubling, take as many rounds as leave no loop.
  int64_t width = s->target->lanes_are_threads ? s->lanes / from->mapping.sharers : s->lanes;
  uint32_t digits = s->target->lanes_are_threads ? UINT32_MAX : from->mapping.fast;
  int64_t rounds[] = {2 * (int64_t)from->mapping.repeat,
                      balun_ceil_div(pieces(s, &from->mapping, digits), width)};
  for (int i = 0; i < BALUN_COUNT(rounds); i++) {
    balun_mapping m = from->mapping;
    m.repeat = (int)balun_min(rounds[i], INT16_MAX);
    if (m.repeat != from->mapping.repeat && m.repeat <= rounds[1])
      consider(s, from, m, best);
  }
}

// A long thin tile of sums has as many registers as a square one, and more loads.
static void consider_reshaping(search *s, const candidate *from, candidate *best) {
  for (int d = 0; d < s->count; d++) {
    balun_mapping m = from->mapping;
    if (s->task->visit.stage->unrolled >> d & 1 || m.unroll[d] < 4)
      continue;
    m.unroll[d] /= 2;
    for (int e = 0; e <= s->count; e++) {
      balun_mapping traded = m;
      int *grown = e < s->count ? &traded.unroll[e] : &traded.repeat;
      *grown *= 2;
      if (e != d && (e == s->count || *grown <= s->task->visit.box[e].extent))
        consider(s, from, traded, best);
    }
  }
}

static void consider_sums(search *s, const candidate *from, candidate *best) {
  const balun_stage *stage = s->task->visit.stage;
  int64_t terms = balun_ceil_div(stage->longest_sum, from->mapping.sharers);
  int64_t lengths[] = {2 * (int64_t)from->mapping.sum_unroll, 4 * (int64_t)from->mapping.sum_unroll,
                       terms};
  for (int i = 0; i < BALUN_COUNT(lengths); i++) {
    balun_mapping m = from->mapping;
    m.sum_unroll = (int)balun_min(lengths[i], terms);
    if (m.sum_unroll <= from->mapping.sum_unroll)
      continue;
    consider(s, from, m, best);
    m.chains = (int)balun_min(4 / balun_min(copies(s, &m), 4), m.sum_unroll);
    consider(s, from, m, best);
  }
  balun_mapping m = from->mapping;
  m.chains = m.chains > 1 ? m.chains / 2 : 2;
  consider(s, from, m, best);

  m = from->mapping;
  m.sum_spacing = m.sum_spacing ? 0 : s->lanes;
  if (!s->target->lanes_are_threads && m.repeat > 1 && terms >= 2 * (int64_t)s->lanes) {
    m.sum_unroll = (int)balun_max(m.sum_unroll, 4);
    consider(s, from, m, best);
  }
}

static candidate grow_within(search *s, candidate from, int most_terms) {
  s->most_terms = settled_order(s) ? MAX_TERMS : most_terms;
  for (;;) {
    candidate best = from;
    best.cycles *= 0.97;
    consider_unrolling(s, &from, &best);
    if (s->task->visit.stage->longest_sum && !settled_order(s))
      consider_sums(s, &from, &best);
    if (s->task->visit.stage->longest_sum)
      consider_reshaping(s, &from, &best);
    if (!memcmp(&best.mapping, &from.mapping, sizeof best.mapping))
      return from;
    from = best;
  }
}

// A sum that is unrolled in full first would leave no room to unroll its neighbours.
static candidate grow(search *s, candidate from) {
  return grow_within(s, grow_within(s, from, 4), MAX_TERMS);
}

static void offer_seed(search *s, const balun_mapping *m) {
  if (!is_possible(s, m))
    return;
  candidate c = try_mapping(s, m);
  for (int i = 0; i < SEEDS && c.cycles != s->seeds[i].cycles; i++)
    if (c.cycles < s->seeds[i].cycles) {
      candidate displaced = s->seeds[i];
      s->seeds[i] = c;
      c = displaced;
    }
}

// A vector that moves along an outer digit needs the inner ones unrolled, to load whole rows.
static void offer_with_rows(search *s, balun_mapping m, int fastest, int instructions) {
  int64_t before = copies(s, &m);
  for (int d = s->count - 1; d > fastest; d--) {
    m.unroll[d] = (int)balun_min(s->task->visit.box[d].extent, balun_max(m.unroll[d], s->lanes));
    if (copies(s, &m) * instructions > before * MAX_INSTRUCTIONS)
      return;
    offer_seed(s, &m);
  }
}

static void offer_tiles(search *s, const balun_mapping *plain) {
  const balun_span *box = s->task->visit.box;
  for (int row = 0; row < s->count; row++)
    for (int column = 0; column < s->count; column++) {
      balun_mapping m = *plain;
      if (row == column || m.unroll[row] * m.unroll[column] > 1 ||
          box[row].extent < BALUN_TILE_ROWS || box[column].extent < BALUN_TILE_COLUMNS)
        continue;
      m.rows = 1U << row;
      m.columns = 1U << column;
      for (int size = 1; size <= 4; size *= 2) {
        m.unroll[row] = (int)balun_min(size, box[row].extent / BALUN_TILE_ROWS) * BALUN_TILE_ROWS;
        m.unroll[column] =
            (int)balun_min(2 * (int64_t)size, box[column].extent / BALUN_TILE_COLUMNS) *
            BALUN_TILE_COLUMNS;
        offer_seed(s, &m);
      }
    }
}

static void find_seeds(search *s) {
  const balun_stage *stage = s->task->visit.stage;
  bool threads = s->target->lanes_are_threads;
  balun_mapping plain = {.repeat = 1, .sharers = 1, .sum_unroll = 1, .chains = 1};
  for (int d = 0; d < s->count; d++)
    plain.unroll[d] = stage->unrolled >> d & 1 ? (int)s->task->visit.box[d].extent : 1;

  const balun_sum_order *order = settled_order(s);
  if (order) {
    plain.sharers = order->sharers;
    plain.sum_unroll = order->sum_unroll;
    plain.sum_spacing = order->sum_spacing;
    plain.chains = order->chains;
  }
  if (threads || plain.sharers > 1 || pieces(s, &plain, UINT32_MAX) == 1)
    offer_seed(s, &plain);
  if (plain.sharers > 1)
    return;

  if (stage->has_matrix_product && !stage->pinned)
    offer_tiles(s, &plain);

  // Fast digits are a run of neighbours, long enough to fill a few subgroups if it can be.
  for (int fastest = s->count - 1; fastest >= 0; fastest--) {
    balun_mapping m = plain;
    for (int d = fastest; d >= 0 && pieces(s, &plain, 1U << fastest) > 1; d--) {
      if (pieces(s, &plain, 1U << d) == 1)
        continue;
      m.fast |= 1U << d;
      offer_seed(s, &m);
      if (!threads)
        offer_with_rows(s, m, fastest, try_mapping(s, &m).code.instructions);
      int64_t total = pieces(s, &m, m.fast), width = s->target->subgroup_lanes;
      if (total % width == 0 || total > 8 * width)
        break;
    }
  }

  int most_sharers = s->target->avoids_exchanges || order ? 1 : s->target->subgroup_lanes;
  for (int sharers = most_sharers; sharers > 1; sharers /= threads ? 2 : sharers) {
    balun_mapping m = plain;
    m.sharers = threads ? sharers : s->lanes;
    if (stage->longest_sum > m.sharers / 2 && stage->longest_sum)
      offer_seed(s, &m);
  }
}

void balun_choose_mapping(const balun_footprint *f, balun_layout **layouts, int lanes,
                          balun_task *task) {
  balun_arena *arena = balun_arena_child(f->plan->arena);
  search s = {f,         &f->plan->target,
              layouts,   lanes,
              task,      task->visit.stage->digits.count,
              MAX_TERMS, .arena = balun_arena_child(arena)};
  for (int i = 0; i < SEEDS; i++)
    s.seeds[i].cycles = INFINITY;
  find_seeds(&s);

  candidate best = grow(&s, s.seeds[0]);
  for (int i = 1; i < SEEDS && s.seeds[i].cycles < 4 * s.seeds[0].cycles; i++) {
    candidate other = grow(&s, s.seeds[i]);
    best = other.cycles < best.cycles ? other : best;
  }

  const balun_mapping *m = &best.mapping;
  if (task->visit.stage->pinned)
    *task->visit.stage->pinned =
        (balun_sum_order){m->sharers, m->sum_unroll, m->sum_spacing, m->chains};

  balun_lowering l = build(&s, m);
  for (int i = 0; i < f->regions.count; i++)
    *layouts[i] = *l.layouts[i];
  task->code = best.code;
  task->cycles = best.cycles;
  balun_arena_release(arena);
}
