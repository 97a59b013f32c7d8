// Cuts the units into kernels.
//
// A partial plan is the set of units that must still be put in device memory. It is extended by
// choosing a kernel that ends in the latest of them; what that kernel reads joins the set, and what
// it can write on the way leaves it. Plans with the same set merge, and a few of the cheapest go on
// from each unit, so a chain is cut optimally and the search stays linear in the program. A unit
// that several kernels take in is computed by each.
//
// A loop has one more candidate: to be spread over the device, its body cut into kernels the same
// way and launched once for each step.
#include <string.h>

#include "schedule/group/custom_unit.h"
#include "schedule/group/piece.h"

enum { BEAM_WIDTH = 4 };

typedef struct {
  balun_stage *unit;
  const balun_candidate *candidate;
  balun_stages exported;
} choice;

// Kernels for a list of units, in the order they run.
typedef struct balun_sequence {
  BALUN_LIST(choice) choices;
  double us, launches;
  balun_stages sources; // the units outside the list that they read
} sequence;

struct balun_spread_loop {
  sequence before, body, after;
};

typedef struct partial {
  const struct partial *previous;
  choice last;
  double us, promise;      // so far; and with a launch for each pending unit
  BALUN_LIST(int) pending; // orders, rising
} partial;

typedef BALUN_LIST(partial *) partials;

typedef struct {
  balun_plan *plan;
  int levels_left;   // of loops that may be spread
  int loop;          // that the units are in
  partials *buckets; // 0 for finished plans, and 1 + k for those whose latest pending unit is k
} grouper;

static void add_pending(balun_arena *arena, partial *p, int order) {
  int at = p->pending.count;
  while (at > 0 && p->pending.items[at - 1] > order)
    at--;
  if (at > 0 && p->pending.items[at - 1] == order)
    return;
  BALUN_PUSH(arena, p->pending, order);
  int *items = p->pending.items;
  memmove(items + at + 1, items + at, (size_t)(p->pending.count - 1 - at) * sizeof(int));
  items[at] = order;
}

static bool remove_pending(partial *p, int order) {
  for (int at = p->pending.count - 1; at >= 0 && p->pending.items[at] >= order; at--)
    if (p->pending.items[at] == order) {
      memmove(p->pending.items + at, p->pending.items + at + 1,
              (size_t)(--p->pending.count - at) * sizeof(int));
      return true;
    }
  return false;
}

static void offer(const grouper *g, partial *p) {
  int count = p->pending.count;
  partials *bucket = &g->buckets[count ? 1 + p->pending.items[count - 1] : 0];
  p->promise = p->us + 2 * g->plan->target.launch_us * count;

  partial **worst = NULL;
  BALUN_EACH (other, *bucket) {
    if ((*other)->pending.count == count &&
        (!count || !memcmp((*other)->pending.items, p->pending.items, count * sizeof(int)))) {
      *other = p->us < (*other)->us ? p : *other;
      return;
    }
    worst = !worst || (*other)->promise > (*worst)->promise ? other : worst;
  }
  if (bucket->count < BEAM_WIDTH)
    BALUN_PUSH(g->plan->arena, *bucket, p);
  else if (worst && p->promise < (*worst)->promise)
    *worst = p;
}

static void extend(const grouper *g, const partial *from, choice kernel) {
  balun_arena *arena = g->plan->arena;
  partial *p = BALUN_NEW(arena, partial, 1);
  *p = (partial){from, kernel, .us = from->us + kernel.candidate->us};
  p->pending.count = p->pending.capacity = from->pending.count - 1;
  p->pending.items = balun_duplicate(arena, from->pending.items, p->pending.count * sizeof(int));
  BALUN_EACH (unit, kernel.candidate->by_products)
    if (remove_pending(p, (*unit)->order))
      BALUN_PUSH(arena, p->last.exported, *unit);
  BALUN_EACH (source, kernel.candidate->sources)
    if ((*source)->loop == g->loop)
      add_pending(arena, p, (*source)->order);
  offer(g, p);
}

// `inside` is the loop whose units the sequence has, or -1 if it has none of its own.
static void append(balun_plan *plan, sequence *s, choice next, int inside) {
  BALUN_PUSH(plan->arena, s->choices, next);
  s->us += next.candidate->us;
  s->launches += next.candidate->launches;
  BALUN_EACH (source, next.candidate->sources)
    if ((*source)->loop != inside)
      BALUN_PUSH(plan->arena, s->sources, *source);
}

static void offer_to_spread(const grouper *outer, balun_stage *loop, balun_candidates *candidates);

static sequence cut(grouper g, const balun_stages *units, const balun_stages *needed) {
  g.buckets = BALUN_NEW(g.plan->arena, partials, units->count + 1);
  partial *start = BALUN_NEW(g.plan->arena, partial, 1);
  BALUN_EACH (unit, *needed)
    add_pending(g.plan->arena, start, (*unit)->order);
  offer(&g, start);

  for (int order = units->count - 1; order >= 0; order--) {
    if (!g.buckets[1 + order].count)
      continue;
    balun_stage *unit = units->items[order];
    balun_candidates candidates = unit->custom ? balun_custom_candidates(g.plan, unit)
                                  : balun_ends_piece(g.plan, unit)
                                      ? balun_piece_candidates(g.plan, unit)
                                      : balun_candidates_for(g.plan, unit, !unit->update);
    offer_to_spread(&g, unit, &candidates);
    if (!candidates.count)
      balun_refuse_custom_loop(g.plan, unit);
    BALUN_EACH (from, g.buckets[1 + order])
      BALUN_EACH (candidate, candidates)
        extend(&g, *from, (choice){unit, .candidate = candidate});
  }

  sequence s = {0};
  for (const partial *p = g.buckets[0].items[0]; p->previous; p = p->previous)
    append(g.plan, &s, p->last, g.loop);
  return s;
}

// ---- Spreading a loop

// A kernel may read the carry that it writes, so what it writes needs a name of its own.
static balun_stage *under_alias(balun_plan *plan, balun_stage *stage) {
  if (!stage->array || stage->array->kind == BALUN_ARRAY_STAGE)
    return stage;
  balun_stage *writer = balun_duplicate(plan->arena, stage, sizeof *stage);
  writer->array = balun_new_array(plan, BALUN_ARRAY_STAGE, stage->node);
  writer->array->digits = stage->digits;
  writer->array->unit = writer;
  writer->array->destination = stage->array;
  return writer;
}

static sequence one_kernel_each(balun_plan *plan, const balun_stages *stages) {
  sequence s = {0};
  BALUN_EACH (stage, *stages) {
    balun_stage *unit = under_alias(plan, *stage);
    append(plan, &s, (choice){unit, .candidate = balun_candidates_for(plan, unit, false).items},
           -1);
  }
  return s;
}

static void offer_to_spread(const grouper *outer, balun_stage *loop, balun_candidates *candidates) {
  balun_plan *plan = outer->plan;
  double steps = loop->node->attr.steps;
  if (loop->node->op != BALUN_OP_LOOP || loop->condition || !outer->levels_left ||
      (candidates->count && candidates->items[0].us < 3 * (steps + 2) * plan->target.launch_us))
    return;

  balun_stages body = {0}, writers = {0};
  BALUN_EACH (unit, loop->body) {
    balun_stage *renamed = under_alias(plan, *unit);
    BALUN_PUSH(plan->arena, body, renamed);
    if (renamed != *unit)
      BALUN_PUSH(plan->arena, writers, renamed);
  }
  struct balun_spread_loop *spread = BALUN_NEW(plan->arena, struct balun_spread_loop, 1);
  spread->before = one_kernel_each(plan, &loop->before);
  spread->body =
      cut((grouper){plan, outer->levels_left - 1, .loop = loop->node->attr.loop}, &body, &writers);
  spread->after = one_kernel_each(plan, &loop->after);

  balun_candidate c = {.spread = spread};
  c.us = spread->before.us + steps * spread->body.us + spread->after.us;
  c.launches = spread->before.launches + steps * spread->body.launches + spread->after.launches;
  BALUN_EACH (source, spread->before.sources)
    BALUN_PUSH(plan->arena, c.sources, *source);
  BALUN_EACH (source, spread->body.sources)
    BALUN_PUSH(plan->arena, c.sources, *source);
  if (c.launches <= BALUN_MAX_REPEATED_LAUNCHES)
    BALUN_PUSH(plan->arena, *candidates, c);
}

static void realize(balun_plan *plan, const sequence *s) {
  BALUN_EACH (next, s->choices) {
    const struct balun_spread_loop *spread = next->candidate->spread;
    if (!spread) {
      BALUN_PUSH(plan->arena, plan->kernels,
                 next->unit->custom
                     ? balun_custom_footprint(plan, next->unit)
                     : balun_realize(plan, next->unit, next->candidate, &next->exported));
      continue;
    }
    realize(plan, &spread->before);
    int number = plan->repeats.count;
    BALUN_PUSH(plan->arena, plan->repeats,
               (balun_repeat){plan->kernels.count, 0, next->unit->node->attr.steps});
    realize(plan, &spread->body);
    plan->repeats.items[number].end = plan->kernels.count;
    realize(plan, &spread->after);
  }
}

// What the last kernel wrote last is likeliest to be in the cache still, so the next starts there.
static void alternate_directions(const balun_plan *plan) {
  for (int number = 1; number < plan->kernels.count; number++) {
    const balun_footprint *last = plan->kernels.items[number - 1];
    balun_footprint *f = plan->kernels.items[number];
    f->is_reversed = plan->target.lanes_are_threads && !last->is_reversed &&
                     balun_region_of(f, last->tiled) &&
                     3 * balun_node_elements(last->tiled->node) *
                             (int64_t)balun_dtype_size(last->tiled->node->dtype) >
                         plan->target.far_cache_bytes;
  }
}

void balun_group(balun_plan *plan) {
  balun_stages outputs = {0};
  BALUN_EACH (array, plan->arrays)
    if ((*array)->is_output)
      BALUN_PUSH(plan->arena, outputs, (*array)->unit);

  sequence s = cut((grouper){plan, .levels_left = BALUN_MAX_REPEAT_DEPTH}, &plan->units, &outputs);
  if (s.launches > BALUN_MAX_REPEATED_LAUNCHES)
    s = cut((grouper){plan, .levels_left = 0}, &plan->units, &outputs);
  realize(plan, &s);
  alternate_directions(plan);
}
