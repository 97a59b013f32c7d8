// Custom ops in the scheduler. Each is a unit that stands alone: it reads its operands from device
// memory, writes its results there, and is one launch.
#ifndef BALUN_SCHEDULE_CUSTOM_CUSTOM_H
#define BALUN_SCHEDULE_CUSTOM_CUSTOM_H

#include "graph/custom.h"
#include "kernel/ir.h"
#include "schedule/plan.h"

// Keeps the ops that the target can run, and puts fallbacks in the place of the others.
void balun_settle_custom_ops(balun_plan *plan);

// Gives a new unit an array for each of its results.
void balun_add_custom_results(balun_plan *plan, balun_stage *unit);
// Makes `array` the unit's next operand.
void balun_add_custom_operand(balun_plan *plan, balun_stage *unit, balun_array *array);

balun_launch balun_assemble_custom(balun_plan *plan, const balun_stage *unit, int number);

// These fill in the source, groups, lanes and local memory of a launch that has its name and
// arguments.
void balun_replay_tape(balun_plan *plan, const balun_custom_parts *parts, balun_launch *launch);
void balun_print_dynamic_tape(balun_plan *plan, const balun_custom_parts *parts,
                              balun_launch *launch);

// An empty kernel with the lanes that suit the op's tape.
balun_kernel *balun_tape_kernel(balun_plan *plan, balun_arena *arena, const balun_tape *t,
                                const balun_launch *launch);
// Adds the buffer that step `at` declares to the kernel.
balun_buffer *balun_tape_buffer(balun_kernel *k, const balun_custom_parts *parts,
                                const balun_launch *launch, int at);
// Returns the offset of that many more bytes of the kernel's local memory.
int64_t balun_reserve_local(balun_kernel *k, int64_t size_bytes);

#endif
