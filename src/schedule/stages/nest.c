// Puts the stages in order, producers first, and makes each loop one unit with its body inside.
//
// Of a stage's producers, the one with the longest history goes first. That leaves short side
// branches next to their user, where grouping finds them. Outputs of one shape that come from the
// same arrays become one unit too, and so one kernel.
#include <stdlib.h>

#include "base/numbers.h"
#include "schedule/plan.h"

enum { SIBLING_SEARCH = 16 };

typedef struct {
  balun_stages sources;
  int history; // the longest chain of units that leads to it
  bool surveyed, placed;
} facts;

typedef struct {
  balun_plan *plan;
  facts *of; // by the order in which units were found
} nester;

static void survey(nester *n, balun_stage *unit);

// Notes what `part` reads from outside `unit`, which is the part itself or a loop around it.
static void collect_sources(nester *n, balun_stage *unit, const balun_stage *part, bool *seen) {
  if (seen[part->order])
    return;
  seen[part->order] = true;
  const balun_stages *lists[] = {&part->before, &part->body, &part->after};
  for (int i = 0; i < BALUN_COUNT(lists); i++)
    BALUN_EACH (inner, *lists[i])
      collect_sources(n, unit, *inner, seen);
  if (part->condition)
    collect_sources(n, unit, part->condition->unit, seen);

  BALUN_EACH (read, part->reads) {
    balun_stage *source = read->array->unit;
    if (!source || read->array->kind == BALUN_ARRAY_CARRY)
      continue;
    if (source->loop > unit->loop)
      collect_sources(n, unit, source, seen);
    else if (source->loop == unit->loop)
      BALUN_PUSH(n->plan->arena, n->of[unit->order].sources, source);
  }
}

static void survey(nester *n, balun_stage *unit) {
  facts *f = &n->of[unit->order];
  if (f->surveyed)
    return;
  f->surveyed = true;
  if (!unit->array) {
    collect_sources(n, unit, unit, BALUN_NEW(n->plan->arena, bool, n->plan->stages.count));
  } else {
    BALUN_EACH (read, unit->reads)
      if (read->array->unit && read->array->kind != BALUN_ARRAY_CARRY &&
          read->array->unit->loop == unit->loop)
        BALUN_PUSH(n->plan->arena, f->sources, read->array->unit);
  }
  BALUN_EACH (source, f->sources) {
    survey(n, *source);
    f->history = (int)balun_max(f->history, 1 + n->of[(*source)->order].history);
  }
}

static int by_history(const void *a, const void *b, void *user) {
  const nester *n = user;
  const balun_stage *x = *(balun_stage *const *)a, *y = *(balun_stage *const *)b;
  int longer = n->of[y->order].history - n->of[x->order].history;
  return longer ? longer : y->order - x->order;
}

static void place(nester *n, balun_stage *unit, balun_stages *into) {
  facts *f = &n->of[unit->order];
  if (f->placed)
    return;
  f->placed = true;
  survey(n, unit);
  if (f->sources.count)
    qsort_r(f->sources.items, (size_t)f->sources.count, sizeof(void *), by_history, n);
  BALUN_EACH (source, f->sources)
    place(n, *source, into);

  // The carries are written last, so that they can share one barrier.
  balun_stages writers = unit->body, body = {0};
  if (unit->condition)
    place(n, unit->condition->unit, &body);
  unit->n_testing = body.count;
  BALUN_EACH (writer, writers) {
    survey(n, *writer);
    BALUN_EACH (source, n->of[(*writer)->order].sources)
      place(n, *source, &body);
  }
  BALUN_EACH (writer, writers)
    place(n, *writer, &body);
  unit->body = body;
  BALUN_PUSH(n->plan->arena, *into, unit);
}

static bool can_share_kernel(const balun_stage *a, const balun_stage *b) {
  bool same = a->digits.count == b->digits.count, related = false;
  for (int d = 0; same && d < a->digits.count; d++)
    same = a->digits.digits[d].extent == b->digits.digits[d].extent;
  for (int i = 0; same && i < a->reads.count && i < SIBLING_SEARCH; i++)
    for (int j = 0; j < b->reads.count && j < SIBLING_SEARCH; j++)
      related = related || a->reads.items[i].array == b->reads.items[j].array;
  return related;
}

static void add_to_bundle(balun_plan *plan, balun_stage *bundle, balun_array *output) {
  bundle->unrolled |= output->unit->unrolled;
  BALUN_PUSH(plan->arena, bundle->after, output->unit);
  BALUN_PUSH(plan->arena, bundle->results, output);
  output->unit = bundle;
}

static balun_stage *new_bundle(balun_plan *plan, balun_array *first) {
  balun_stage *bundle = BALUN_NEW(plan->arena, balun_stage, 1);
  *bundle = (balun_stage){first->unit->node, .order = plan->stages.count};
  BALUN_PUSH(plan->arena, plan->stages, bundle);
  add_to_bundle(plan, bundle, first);
  return bundle;
}

static void bundle_outputs(balun_plan *plan) {
  bool *is_read = BALUN_NEW(plan->arena, bool, plan->arrays.count);
  BALUN_EACH (stage, plan->stages)
    BALUN_EACH (read, (*stage)->reads)
      is_read[read->array->id] = true;
  balun_arrays outputs = {0};
  BALUN_EACH (array, plan->arrays)
    if ((*array)->is_output && !is_read[(*array)->id] && (*array)->unit->array &&
        !plan->g->sizes.count && !balun_is_fence(plan, (*array)->unit))
      BALUN_PUSH(plan->arena, outputs, *array);

  for (int i = 0; i < outputs.count; i++) {
    const balun_stage *first = outputs.items[i]->unit;
    balun_stage *bundle = NULL;
    for (int j = i + 1; first->array && j < outputs.count && j < i + SIBLING_SEARCH; j++) {
      if (!outputs.items[j]->unit->array || !can_share_kernel(first, outputs.items[j]->unit))
        continue;
      if (!bundle)
        bundle = new_bundle(plan, outputs.items[i]);
      add_to_bundle(plan, bundle, outputs.items[j]);
    }
  }
}

static void bundle_pieces(balun_plan *plan) {
  balun_table last_of = {0}; // by piece: the stage of its one result so far, or its bundle
  for (int i = 0, count = plan->stages.count; i < count; i++) {
    balun_stage *stage = plan->stages.items[i];
    if (!stage->array || !balun_ends_piece(plan, stage))
      continue;
    void **slot = balun_table_slot(plan->arena, &last_of, &stage->node->attr.number, sizeof(int));
    balun_stage *other = *slot;
    if (!other) {
      *slot = stage;
      continue;
    }
    if (other->array)
      *slot = new_bundle(plan, other->array);
    add_to_bundle(plan, *slot, stage->array);
  }
}

static void renumber(const balun_stages *units) {
  for (int i = 0; i < units->count; i++) {
    units->items[i]->order = i;
    renumber(&units->items[i]->body);
  }
}

void balun_nest(balun_plan *plan) {
  bundle_outputs(plan);
  bundle_pieces(plan);
  nester n = {plan, BALUN_NEW(plan->arena, facts, plan->stages.count)};
  BALUN_EACH (array, plan->arrays)
    if ((*array)->is_output)
      place(&n, (*array)->unit, &plan->units);
  renumber(&plan->units);
}
