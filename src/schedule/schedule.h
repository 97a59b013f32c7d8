// From a graph to kernels: the scheduler's one entry point.
#ifndef BALUN_SCHEDULE_SCHEDULE_H
#define BALUN_SCHEDULE_SCHEDULE_H

#include "graph/node.h"
#include "kernel/target.h"

typedef enum balun_memory_kind {
  BALUN_MEMORY_INPUT,
  BALUN_MEMORY_OUTPUT,
  BALUN_MEMORY_CONSTANT,
  BALUN_MEMORY_SCRATCH,
} balun_memory_kind;

typedef struct balun_argument {
  balun_memory_kind kind;
  int64_t at; // a port's number, or a byte offset into the constants or the scratch memory
} balun_argument;

// The least that one run of a kernel does, for profiles. Zeros mean that it is not known.
typedef struct balun_work {
  double bytes, operations;
  const char *places; // of the program that it comes from, each ended by a newline; may be NULL
} balun_work;

// A source is a whole translation unit, with one function called `name`.
//   CUDA      extern "C" __global__ void name(a pointer for each argument, an int for each of the
//             graph's sizes), on a grid of `groups` blocks of `lanes` threads, with `local_bytes`
//             of dynamic shared memory. Compile it with --fmad=false.
//   Vector C  void name(void *const *arguments, const int32_t *sizes, int32_t first_group,
//             int32_t end_group, void *local), where `local` is `local_bytes` of the calling
//             thread's own, aligned to 64. Compile it with the flags in device/flags.h,
//             and link it with libm.
typedef struct balun_launch {
  const char *name, *source, *explanation;
  int64_t groups;
  int lanes;
  int64_t local_bytes;
  int n_arguments;
  const balun_argument *arguments;
  double estimated_us;
  bool starts_late; // its code does not wait for the kernel before it, so the device must
  balun_work work;
  const char *cuda_op; // if set, the source is this custom op's CUDA, for the caller to translate
} balun_launch;

// Launches `first` to `end` - 1 run `steps` times over. Repeats nest or are apart, and an outer one
// is listed before those inside it. After the graph's sizes, a kernel gets one more for each repeat
// around it, the outermost first: the number of the step, from 0.
typedef struct balun_repeat {
  int first, end, steps;
} balun_repeat;

enum { BALUN_MAX_REPEAT_DEPTH = 3, BALUN_MAX_REPEATED_LAUNCHES = 1 << 15 }; // the latter in all

// Launches run in order. Constants and scratch memory are aligned to 256 bytes.
typedef struct balun_program {
  int n_launches;
  const balun_launch *launches;
  const void *constants;
  int64_t constant_bytes, scratch_bytes;
  int n_repeats;
  const balun_repeat *repeats;
} balun_program;

// Ways to lean on the planner's estimates, which the tuner tries. Each is a signed number of
// doublings, and all zeros is the default plan.
typedef enum balun_knob {
  BALUN_KNOB_FUSION,  // the cost of a launch
  BALUN_KNOB_STORING, // the cost of storing a node instead of computing it again
  BALUN_KNOB_GROUPS,  // the cores to spread work-groups over
  BALUN_KNOB_LANES,   // the lanes in a work-group
  BALUN_KNOB_RADIX,   // the longest butterfly
  BALUN_KNOB_UNROLL,  // the longest code for one stage
  BALUN_KNOB_COUNT,
} balun_knob;

typedef struct balun_strategy {
  int doublings[BALUN_KNOB_COUNT];
} balun_strategy;

// Adds nodes to the graph and allocates the program in its arena, so give it a private copy.
balun_status balun_schedule(balun_graph *g, const balun_target *target,
                            const balun_strategy *strategy, balun_program *out, balun_error *err);

// Throws if a custom op's launch asks for more local memory than the target has.
void balun_check_op_memory(balun_arena *arena, const balun_target *target, const char *op_name,
                           const balun_launch *launch);

#endif
