// One kernel while it is being put together.
#ifndef BALUN_SCHEDULE_ASSEMBLE_ASSEMBLY_H
#define BALUN_SCHEDULE_ASSEMBLE_ASSEMBLY_H

#include "schedule/lower/lower.h"

typedef enum {
  BALUN_STEP_TASK,
  BALUN_STEP_BEGIN,
  BALUN_STEP_TEST,
  BALUN_STEP_LEAVE,
  BALUN_STEP_END
} balun_step_kind;

// A task, or a mark in a loop. The tasks between TEST and LEAVE run once, when its condition fails.
typedef struct balun_step {
  balun_step_kind kind;
  balun_task task;
  const balun_stage *loop;
  int turn, rank;                         // steps of one turn need no barrier between them
  int region;                             // that a task writes
  BALUN_LIST(int) sources;                // the regions that it reads
  BALUN_LIST(const balun_stage *) stages; // its own, and those inlined into it
} balun_step;

typedef struct balun_assembly {
  balun_arena *arena;
  const balun_footprint *footprint;
  int lanes, resident_groups;
  int64_t local_bytes;
  balun_layout **layouts; // by region
  BALUN_LIST(balun_step) steps;
} balun_assembly;

balun_lowering balun_emit_lane_loop(balun_assembly *a);

// Gives the steps their turns, and may reorder them.
void balun_run_abreast(balun_assembly *a);
// Whether the task reads what a kernel wrote, or writes device memory.
bool balun_needs_previous_kernel(const balun_assembly *a, const balun_step *step);

// Gives every local region its offset, and returns the bytes that a work-group needs.
int64_t balun_allocate_local(balun_assembly *a);
bool balun_share_memory(const balun_assembly *a, int region, int other);

// What went into the kernel and why, as lines of text.
const char *balun_explain(const balun_assembly *a);
balun_work balun_count_work(const balun_assembly *a);

#endif
