// Cuts the units into kernels.
//
// A partial plan is the set of units that must still be put in device memory. It is extended by
// choosing a kernel that ends in the latest of them; what that kernel reads joins the set. Plans
// with the same set merge, and a few of the cheapest go on from each unit, so a chain is cut
// optimally and the search stays linear in the program. A unit that several kernels take in is
// computed by each.
#include <stdlib.h>
#include <string.h>

#include "schedule/tiling.h"

enum { BEAM_WIDTH = 4 };

typedef struct partial {
  const struct partial *previous;
  balun_stage *unit; // of the kernel that was added last
  const balun_candidate *kernel;
  double us, promise;      // so far; and with a launch for each pending unit
  BALUN_LIST(int) pending; // orders, rising
} partial;

typedef BALUN_LIST(partial *) partials;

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

// Bucket 0 holds the finished plans, and bucket 1 + k those whose latest pending unit is k.
static void offer(balun_plan *plan, partials *buckets, partial *p) {
  int count = p->pending.count;
  partials *bucket = &buckets[count ? 1 + p->pending.items[count - 1] : 0];
  p->promise = p->us + 2 * plan->target.launch_us * count;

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
    BALUN_PUSH(plan->arena, *bucket, p);
  else if (worst && p->promise < (*worst)->promise)
    *worst = p;
}

static void extend(balun_plan *plan, partials *buckets, const partial *from, balun_stage *unit,
                   const balun_candidate *kernel) {
  partial *p = BALUN_NEW(plan->arena, partial, 1);
  *p = (partial){from, unit, kernel, .us = from->us + kernel->us};
  p->pending.count = p->pending.capacity = from->pending.count - 1;
  p->pending.items =
      balun_duplicate(plan->arena, from->pending.items, p->pending.count * sizeof(int));
  BALUN_EACH (source, kernel->sources)
    add_pending(plan->arena, p, (*source)->order);
  offer(plan, buckets, p);
}

void balun_group(balun_plan *plan) {
  partials *buckets = BALUN_NEW(plan->arena, partials, plan->units.count + 1);
  partial *start = BALUN_NEW(plan->arena, partial, 1);
  BALUN_EACH (array, plan->arrays)
    if ((*array)->is_output)
      add_pending(plan->arena, start, (*array)->unit->order);
  offer(plan, buckets, start);

  for (int order = plan->units.count - 1; order >= 0; order--) {
    if (!buckets[1 + order].count)
      continue;
    balun_stage *unit = plan->units.items[order];
    balun_candidates kernels = balun_candidates_for(plan, unit);
    BALUN_EACH (from, buckets[1 + order])
      BALUN_EACH (kernel, kernels)
        extend(plan, buckets, *from, unit, kernel);
  }

  for (const partial *p = buckets[0].items[0]; p->previous; p = p->previous)
    BALUN_PUSH(plan->arena, plan->kernels, balun_realize(plan, p->unit, p->kernel));
}
