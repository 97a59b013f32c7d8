// The kernels that could end in a given unit.
#ifndef BALUN_SCHEDULE_GROUP_TILING_H
#define BALUN_SCHEDULE_GROUP_TILING_H

#include "schedule/plan.h"

// A kernel of the unit and its `depth` nearest producers, at the best tile that was found.
typedef struct balun_candidate {
  int depth;
  balun_tile tile;
  bool is_in_lanes;
  double us, launches;
  const struct balun_spread_loop
      *spread;              // if set, the unit is a loop with kernels of its own instead
  balun_stages by_products; // the units that it could write to device memory on the way
  balun_stages sources;     // the units that it reads from device memory
} balun_candidate;

typedef BALUN_LIST(balun_candidate) balun_candidates;

balun_candidates balun_candidates_for(balun_plan *plan, balun_stage *unit, bool may_absorb);
// The kernel that takes in every producer it may. `wanted` is 0 where the search may choose.
balun_candidate balun_candidate_of_all(balun_plan *plan, balun_stage *unit,
                                       const balun_tile *wanted);
balun_footprint *balun_realize(balun_plan *plan, balun_stage *unit,
                               const balun_candidate *candidate, const balun_stages *exported);

#endif
