// Builds wanted vectors out of the lanes of others, with permutations that take two sources.
//
// A vector that draws on many sources is made from two: one with its lanes from the lower half of
// the sources, one with those from the upper half. Vectors with the same sources share these
// carriers, so a transposition or an interleave of n vectors takes n log n permutations.
#include <string.h>

#include "kernel/passes.h"

enum { LANES = BALUN_MAX_VECTOR_LANES };

typedef struct {
  int count;
  int numbers[LANES]; // rising, then zeros
} source_set;

typedef BALUN_LIST(balun_route) route_list;

static source_set sources_of(const balun_kernel *k, const balun_route *route) {
  source_set set = {0};
  for (int lane = 0; lane < k->lanes; lane++) {
    if (route->from[lane] < 0)
      continue;
    int source = route->from[lane] / k->lanes, at = 0;
    while (at < set.count && set.numbers[at] < source)
      at++;
    if (at < set.count && set.numbers[at] == source)
      continue;
    memmove(&set.numbers[at + 1], &set.numbers[at], (size_t)(set.count++ - at) * sizeof(int));
    set.numbers[at] = source;
  }
  return set;
}

static balun_instr *permute(balun_kernel *k, balun_instr *a, balun_instr *b,
                            const int8_t *pattern) {
  bool moves = false;
  for (int lane = 0; lane < k->lanes; lane++)
    moves = moves || (pattern[lane] >= 0 && pattern[lane] != lane);
  if (!moves || (a == b && !a->varying))
    return a;

  void **shared = balun_table_slot(k->arena, &k->values, pattern, LANES);
  if (!*shared)
    *shared = balun_duplicate(k->arena, pattern, LANES);
  return balun_intern_value(k, &(balun_instr){BALUN_PERMUTE, .dtype = a->dtype, .pattern = *shared,
                                              .n_in = 2, .in = {a, b}});
}

static void build_directly(balun_kernel *k, balun_instr *const *sources, const source_set *set,
                           balun_route *route) {
  int8_t pattern[LANES] = {0};
  for (int lane = 0; lane < k->lanes; lane++) {
    int from = route->from[lane];
    int side = from / k->lanes != set->numbers[0];
    pattern[lane] = (int8_t)(from < 0 ? -1 : side * k->lanes + from % k->lanes);
  }
  route->value =
      permute(k, sources[set->numbers[0]], sources[set->numbers[set->count == 2]], pattern);
}

// Adds the route's lanes from one side of `middle` to the carrier, and notes where they went.
static bool try_to_carry(const balun_kernel *k, balun_route *carrier, const balun_route *route,
                         int middle, int side, int8_t *pattern) {
  balun_route fuller = *carrier;
  for (int lane = 0; lane < k->lanes; lane++) {
    int from = route->from[lane], at = 0;
    if (from < 0 || (from / k->lanes >= middle) != side)
      continue;
    while (at < k->lanes && fuller.from[at] >= 0 && fuller.from[at] != from)
      at++;
    if (at == k->lanes)
      return false;
    fuller.from[at] = from;
    pattern[lane] = (int8_t)(side * k->lanes + at);
  }
  *carrier = fuller;
  return true;
}

typedef struct {
  balun_route *route;
  int carriers[2];
  int8_t pattern[LANES];
} merge;

void balun_build_routes(balun_kernel *k, balun_instr *const *sources, int n_routes,
                        balun_route *routes) {
  route_list carriers = {0};
  BALUN_LIST(merge) merges = {0};
  balun_table open_carriers = {0};
  balun_route empty = {0};
  memset(empty.from, -1, sizeof empty.from);

  for (balun_route *route = routes; route < routes + n_routes; route++) {
    source_set set = sources_of(k, route);
    if (set.count <= 2) {
      build_directly(k, sources, &set, route);
      continue;
    }
    void **slot = balun_table_slot(k->arena, &open_carriers, &set, sizeof set);
    if (!*slot)
      *slot = balun_duplicate(k->arena, (int[]){-1, -1}, 2 * sizeof(int));
    int *open = *slot, middle = set.numbers[(set.count + 1) / 2];

    merge m = {.route = route};
    memset(m.pattern, -1, sizeof m.pattern);
    for (int side = 0; side < 2; side++) {
      while (open[side] < 0 ||
             !try_to_carry(k, &carriers.items[open[side]], route, middle, side, m.pattern)) {
        open[side] = carriers.count;
        BALUN_PUSH(k->arena, carriers, empty);
      }
      m.carriers[side] = open[side];
    }
    BALUN_PUSH(k->arena, merges, m);
  }

  if (carriers.count)
    balun_build_routes(k, sources, carriers.count, carriers.items);
  BALUN_EACH (m, merges)
    m->route->value = permute(k, carriers.items[m->carriers[0]].value,
                              carriers.items[m->carriers[1]].value, m->pattern);
}
