// Puts the stages in order, producers first, and makes each loop one unit with its body inside.
//
// Of a stage's producers, the one with the longest history goes first. That leaves short side
// branches next to their user, where grouping finds them.
#include <stdlib.h>

#include "base/numbers.h"
#include "schedule/plan.h"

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
  if (unit->node->op == BALUN_OP_LOOP) {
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

void balun_nest(balun_plan *plan) {
  nester n = {plan, BALUN_NEW(plan->arena, facts, plan->stages.count)};
  BALUN_EACH (array, plan->arrays)
    if ((*array)->is_output)
      place(&n, (*array)->unit, &plan->units);
  for (int i = 0; i < plan->units.count; i++)
    plan->units.items[i]->order = i;
}
