// Custom ops in the scheduler. Each is a unit that stands alone: it reads its operands from device
// memory, writes its results there, and is one launch.
#ifndef BALUN_SCHEDULE_CUSTOM_CUSTOM_H
#define BALUN_SCHEDULE_CUSTOM_CUSTOM_H

#include "graph/custom.h"
#include "schedule/group/tiling.h"

// Keeps the ops that the target can run, and puts fallbacks in the place of the others.
void balun_settle_custom_ops(balun_plan *plan);

// Gives a new unit an array for each of its results.
void balun_add_custom_results(balun_plan *plan, balun_stage *unit);
// Makes `array` the unit's next operand.
void balun_add_custom_operand(balun_plan *plan, balun_stage *unit, balun_array *array);

// The one way to run the op, or none for a loop that holds one: that must be spread.
balun_candidates balun_custom_candidates(balun_plan *plan, const balun_stage *unit);
_Noreturn void balun_refuse_custom_loop(balun_plan *plan, const balun_stage *loop);
balun_footprint *balun_custom_footprint(balun_plan *plan, balun_stage *unit);
balun_launch balun_assemble_custom(balun_plan *plan, const balun_stage *unit, int number);

// Fills in the source, groups, lanes and local memory of a launch that has its name and arguments.
void balun_replay_tape(balun_plan *plan, const balun_custom_parts *parts, balun_launch *launch);

#endif
