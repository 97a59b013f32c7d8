// From a kernel's footprint to its instructions.
#ifndef BALUN_SCHEDULE_LOWER_LOWER_H
#define BALUN_SCHEDULE_LOWER_LOWER_H

#include "schedule/lower/product.h"
#include "schedule/plan.h"

// How a stage's box is spread over lanes. It is only data: any mapping gives the same result, but
// for the order of sums.
typedef struct balun_mapping {
  uint32_t fast;              // the digits that neighbouring lanes differ in, taken as one number
  int unroll[BALUN_MAX_RANK]; // neighbouring elements along each digit that one lane takes
  int repeat;                 // rounds of lanes that are unrolled into one
  int sharers;                // lanes that share each sum
  int sum_unroll;             // terms in one step of a sum's loop
  int sum_spacing;            // between those terms
  int chains;                 // partial sums in one lane
  uint32_t rows, columns;     // for matrix units, a digit each; `unroll` then goes by subgroups
} balun_mapping;

enum { BALUN_SAMPLE_LANES = 32 };

// Where a region is kept in local memory. Its first reader chooses the order of its digits, and on
// a GPU its writer then pads them against bank conflicts.
typedef struct balun_layout {
  bool in_use, is_ordered, is_padded;
  bool is_inlined;            // then it is kept nowhere
  int order[BALUN_MAX_RANK];  // outermost first
  int n_fast;                 // the innermost digits, which lanes move along
  int phases[BALUN_MAX_RANK]; // a digit that lanes stride along is dealt out into this many rows
  int64_t strides[BALUN_MAX_RANK], phase_strides[BALUN_MAX_RANK];
  int64_t imaginary, copy, size; // offsets to the imaginary part and to a carry's other copy
  int32_t sample[BALUN_SAMPLE_LANES][BALUN_MAX_RANK]; // what the first reader's lanes read together

  int64_t offset_bytes;
  bool is_spilled; // to scratch memory, for want of room
} balun_layout;

// A stage in a kernel. A copy brings a region of its array from device memory to local memory.
typedef struct balun_task {
  balun_visit visit;
  bool is_copy;
  balun_mapping mapping;
  int first_lane;              // the thread that takes its first element
  balun_cycles code;           // once the mapping is chosen
  double cycles;               // of the device, for all work-groups
  double fetch_from, fetch_to; // its share of fetching a later work-group's data, out of 1
} balun_task;

typedef struct balun_lowering {
  balun_plan *plan;
  const balun_footprint *footprint;
  balun_kernel *k;
  balun_layout **layouts; // by region
  bool is_trial;          // then layouts are copied before they change
  const balun_index *origins[64];
  const balun_index **steps; // by loop; NULL outside it
  int64_t groups_ahead;      // how much later the work-group is whose data this one fetches
  BALUN_LIST(balun_argument) arguments;
  balun_table buffers;
  struct balun_registers {
    balun_value *now, *next;
  } * registers; // by region, where single lanes hold the local ones

  const balun_task *task;
  const balun_index *sharer; // this lane's place among those that share a sum; NULL inside one
  balun_fragment fragment;   // if the task is mapped onto matrix units
  balun_table values, sums;
} balun_lowering;

balun_lowering balun_start_lowering(const balun_footprint *f, balun_layout **layouts,
                                    balun_arena *arena, int lanes);

// ---- Memory (access.c, ahead.c, registers.c, layout.c)

// Positions go by the array's axes.
balun_value balun_read_array(balun_lowering *l, balun_array *array, const balun_index *const *at);
balun_value balun_read_device(balun_lowering *l, balun_array *array, const balun_index *const *at);
// Computes the task's element with these digits, and stores it where `guard` holds.
void balun_emit_element(balun_lowering *l, const balun_index *const *digits,
                        const balun_index *guard);
// Asks for the cache line that is `further` elements on in memory.
void balun_fetch_device(balun_lowering *l, balun_array *array, const balun_index *const *at,
                        const balun_index *further);
void balun_fetch_ahead(balun_lowering *l, const balun_index *step, int64_t steps);
int balun_region_number(const balun_footprint *f, const balun_array *array);
// A start of a box, in the kernel's variables.
const balun_index *balun_box_start(balun_lowering *l, balun_span span);

// `written` holds the task's digits of the element, or is NULL for a read.
void balun_digits_in_box(balun_lowering *l, const balun_region *region,
                         const balun_index *const *at, const balun_index *const *written,
                         const balun_index **digits);

int64_t balun_register_count(const balun_region *region);
balun_value *balun_registers_to_write(const balun_lowering *l, int region);
balun_value balun_read_registers(balun_lowering *l, int region, const balun_index *const *at);
void balun_write_registers(balun_lowering *l, int region, const balun_index *const *at,
                           const balun_index *const *written, balun_value value);

// The region's layout, settled as far as this access settles it. `at` goes by digits of its box.
const balun_layout *balun_layout_for(balun_lowering *l, int region, const balun_index *const *at,
                                     bool writing);

// ---- Stages (evaluate.c, task.c, mapping.c)

// One of a node's indices at a position, with loops' steps and tables as the kernel has them.
const balun_index *balun_in_kernel(balun_lowering *l, const balun_index *index,
                                   const balun_index *const *values);
balun_value balun_evaluate(balun_lowering *l, const balun_node *x, const balun_index *const *at);
balun_value balun_evaluate_sum(balun_lowering *l, const balun_node *x,
                               const balun_index *const *at);
// From a position in an UPDATE's window to the one in its carry.
void balun_move_into_carry(balun_lowering *l, const balun_node *update,
                           const balun_index *const *at, const balun_index **moved);
// Adds one step of terms to the lane's four totals. `corner` is its first element's first term.
void balun_multiply_tiles(balun_lowering *l, const balun_tiled_product *p,
                          const balun_index *const *corner, balun_value *totals);
// The innermost block that a position depends on, but no further out than the task's own.
balun_block *balun_home_of_position(const balun_lowering *l, const balun_index *const *at,
                                    int rank);

void balun_emit_task(balun_lowering *l, const balun_task *task);
// How many lanes the task has work for.
int64_t balun_task_lanes(const balun_task *task);

// Tries mappings by building their code, keeps the fastest, and settles the layouts that it
// implies.
void balun_choose_mapping(const balun_footprint *f, balun_layout **layouts, int lanes,
                          balun_task *task);

// Lets a loop run until a BALUN_CONTINUE ends it, or the run is cancelled.
void balun_make_endless(balun_lowering *l, balun_block *loop);

#endif
