// Custom ops, as the search for kernels sees them.
#ifndef BALUN_SCHEDULE_GROUP_CUSTOM_UNIT_H
#define BALUN_SCHEDULE_GROUP_CUSTOM_UNIT_H

#include "schedule/group/tiling.h"

// The one way to run the op, or none for a loop that holds one: that must be spread.
balun_candidates balun_custom_candidates(balun_plan *plan, const balun_stage *unit);
_Noreturn void balun_refuse_custom_loop(balun_plan *plan, const balun_stage *loop);
balun_footprint *balun_custom_footprint(balun_plan *plan, balun_stage *unit);

#endif
