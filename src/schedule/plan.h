// The scheduler's view of a program, and its passes in the order they run.
//
//   fold      works out the tables that depend on no input
//   gathers   moves reads at positions that depend on data towards the inputs
//   expand    rewrites FFTs, long sums and large factorizations into what lanes can do
//   stages    decides which nodes are stored; all others are computed where they are used
//   nest      orders the stages, and gathers those of each loop into one unit
//   needs     finds how much of each array a run needs, where lengths vary
//   group     cuts the units into kernels, and gives each kernel a tile
//   rounding  makes kernels agree on the values that decisions rest on
//   overlap   lets kernels run beside each other
//   assemble  maps each stage of a kernel onto lanes, lays out local memory, and prints it
#ifndef BALUN_SCHEDULE_PLAN_H
#define BALUN_SCHEDULE_PLAN_H

#include <math.h>

#include "schedule/schedule.h"

typedef struct balun_array balun_array;
typedef struct balun_stage balun_stage;
typedef BALUN_LIST(balun_stage *) balun_stages;
typedef BALUN_LIST(balun_array *) balun_arrays;

// A tensor's axes, split wherever a reshape would split them: 3276 may be 273 x 6 x 2. Axes of
// length 1 have no digit. The digits are in row-major order, and may reach a little past an axis's
// ends.
typedef struct balun_digits {
  int count;
  struct balun_digit {
    int axis;
    int64_t stride, extent;
    int64_t shift; // of the axis's first element from the digits' zero
  } digits[BALUN_MAX_RANK];
} balun_digits;

typedef enum balun_array_kind {
  BALUN_ARRAY_INPUT,
  BALUN_ARRAY_CONSTANT,
  BALUN_ARRAY_STAGE, // written by one stage
  BALUN_ARRAY_CARRY, // written before a loop and by each step, in two alternating copies
  BALUN_ARRAY_STACK, // each step of a loop writes one row
} balun_array_kind;

// A tensor that is held in memory.
struct balun_array {
  int id;
  balun_array_kind kind;
  const balun_node *node;
  balun_digits digits;
  int loop;          // of a carry or a stack
  balun_stage *unit; // the stage or loop that makes it
  bool is_in_place;  // a carry with one copy, of which each step overwrites a window
  bool is_output;    // then `memory` is the port
  const balun_index *const *lengths; // a port's run-time lengths

  const balun_index *last_needed[BALUN_MAX_RANK]; // of each digit, by the run-time sizes; or NULL
  balun_array *destination; // whose memory it shares: a spread loop's carry or stack, or a result

  int64_t reader_groups; // of a portable kernel that reads it
  bool is_interleaved;   // a custom op sees it, so it is laid out as a port is
  bool in_device_memory;
  balun_argument memory;
};

// In a read, variable k is the stage's digit k; those from BALUN_FIRST_INNER_VARIABLE up run within
// one of its elements, as the terms of a sum or the steps of a loop do.
enum { BALUN_FIRST_INNER_VARIABLE = 32 };

typedef struct balun_read {
  balun_array *array;
  const balun_index *at[BALUN_MAX_RANK];
  double loads;              // for all of the stage's elements together
  const balun_index *offset; // of the element, if the array is stored densely
  bool is_dynamic;           // the position depends on data or on a loop's step
} balun_read;

// The fields of a mapping that settle in which order a sum is added up. Zeros until one is chosen.
typedef struct balun_sum_order {
  int sharers, sum_unroll, sum_spacing, chains;
} balun_sum_order;

// One tensor computed from arrays; or, with no array, a whole loop or a bundle of outputs.
struct balun_stage {
  const balun_node *node;
  int loop; // that it runs in, or 0
  int order;

  balun_array *array;
  balun_digits digits;
  uint32_t unrolled; // the digits that one lane must hold in full
  BALUN_LIST(balun_read) reads;
  double work;              // instructions for all elements, loads and stores aside
  int64_t longest_sum;      // of those that are loops
  bool has_matrix_product;  // that the target has units for
  const balun_node *update; // if set, the stage is the window of this UPDATE
  const char *reason;       // why it is stored
  bool may_inline; // it is stored only to save repeating it, and any lane could compute any element
  bool is_read_in_sum; // then inlining it repeats it, unless there is only one element
  BALUN_LIST(const balun_node *) nodes;
  bool is_decisive;        // a comparison or an integer depends on it
  balun_sum_order *pinned; // if it is, and several kernels compute it

  // A loop's parts. The first `n_testing` of the body compute its condition. A bundle has only
  // `after` and `results`.
  balun_stages before, body, after;
  int n_testing;
  balun_array *condition;
  balun_arrays results;

  const balun_node *custom; // a custom op that it is or holds; no kernel can then take it in
};

// The part of an array that one work-group needs. In the box's starts, variable k is the tile's
// origin along digit k of the kernel's first result, in units of balun_tile_granule.
typedef struct balun_region {
  balun_array *array;
  balun_span box[BALUN_MAX_RANK];
  double loads;         // by one work-group
  double varied_loads;  // those of reads that reach more than one element
  double touched_bytes; // of device memory, if its readers shared nothing
  bool is_result;       // of the kernel
  bool is_local;        // made by the work-group for itself
  bool is_exported;     // local, and also written to device memory for later kernels
  bool is_read_in_loop;
  int first, last; // the visits that use it, counted from the kernel's end
} balun_region;

// The part of a stage that one work-group computes.
typedef struct balun_visit {
  const balun_stage *stage;
  const balun_region *region; // that it fills
  balun_span box[BALUN_MAX_RANK];
  double runs;
} balun_visit;

typedef struct balun_tile {
  int64_t extents[BALUN_MAX_RANK];
} balun_tile;

typedef struct balun_plan balun_plan;

// A kernel: what each of its work-groups computes and reads.
typedef struct balun_footprint {
  balun_plan *plan;
  balun_arena *arena;
  const balun_array *tiled;
  balun_tile tile;
  int64_t groups;
  int loop;                // that the kernel is launched for each step of, or 0
  bool is_in_lanes;        // a loop whose tiles go to single lanes; `groups` then counts those
  bool is_reversed;        // its work-groups go through the tiles backwards
  bool lets_next_start;    // as soon as it has started itself
  bool has_head_start;     // much of its work needs nothing of the kernel before
  bool is_beside_previous; // it needs nothing of the kernel before, and waits for it last
  balun_stages units;      // last to run first, as are the visits
  BALUN_LIST(balun_visit) visits;
  BALUN_LIST(balun_region *) regions;
  double estimated_us;
} balun_footprint;

struct balun_plan {
  balun_graph *g;
  balun_arena *arena;
  balun_target target;
  balun_strategy strategy;
  balun_table array_of, array_of_table; // by node; by the table of an index
  balun_arrays arrays;
  balun_stages stages; // loops too, in no order
  balun_stage **loops; // by number
  balun_stages units;  // those outside all loops, producers first
  BALUN_LIST(balun_footprint *) kernels;
  BALUN_LIST(balun_repeat) repeats;
  int64_t constant_bytes, scratch_bytes;
  int64_t shared_scratch_bytes; // what lies past them is each kernel's own
};

static inline double balun_leaning(const balun_plan *plan, balun_knob knob) {
  return ldexp(1, plan->strategy.doublings[knob]);
}

void balun_fold_tables(balun_plan *plan);
void balun_move_gathers(balun_plan *plan);
void balun_expand(balun_plan *plan);
void balun_find_stages(balun_plan *plan);
void balun_nest(balun_plan *plan);
void balun_find_needs(balun_plan *plan);
void balun_group(balun_plan *plan);
void balun_pin_roundings(balun_plan *plan);
void balun_overlap_kernels(balun_plan *plan);
void balun_place_intermediates(balun_plan *plan);
balun_launch balun_assemble(balun_plan *plan, balun_footprint *kernel, int number);
void balun_start_early(balun_plan *plan, balun_launch *launches);

// ---- Arrays

balun_digits balun_digits_of(const balun_shape *shape);
int64_t balun_digits_elements(const balun_digits *digits, uint32_t which);
// From a position along the axes to the digits, and back.
void balun_split_position(const balun_digits *digits, const balun_index *const *position,
                          const balun_index **values);
void balun_join_position(balun_index_pool *pool, const balun_digits *digits, int rank,
                         const balun_index *const *values, const balun_index **position);

balun_array *balun_new_array(balun_plan *plan, balun_array_kind kind, const balun_node *node);
// The array that holds a node, or NULL. Those of inputs and constants are made on demand.
balun_array *balun_array_of(balun_plan *plan, const balun_node *node);
void balun_set_array_of(balun_plan *plan, const balun_node *node, balun_array *array);

// Whether the unit, which may be a bundle, fences in a piece that the user wants as one kernel, and
// whether it holds that piece's results.
bool balun_is_fence(balun_plan *plan, const balun_stage *unit);
bool balun_ends_piece(balun_plan *plan, const balun_stage *unit);

static inline balun_array *balun_memory_owner(balun_array *array) {
  return array->destination ? array->destination : array;
}

// How often the body of loop `inner` runs for each step of loop `outer`. Either may be 0.
double balun_loop_runs(const balun_plan *plan, int inner, int outer);
int balun_loop_parent(const balun_plan *plan, int loop);

// ---- Device memory

enum { BALUN_ARRAY_ALIGNMENT = 256 };

// What memory holds: the parts of complex numbers, and booleans as bytes.
balun_dtype balun_stored_dtype(balun_dtype dtype);
int64_t balun_device_bytes(const balun_plan *plan, const balun_array *array); // of one copy
// The distance from an array's real parts to its imaginary ones, or 0 if they alternate.
int64_t balun_plane_elements(const balun_plan *plan, const balun_array *array);
int balun_array_copies(const balun_array *array);
// How many real numbers lie between the two copies of a carry.
int64_t balun_copy_elements(const balun_plan *plan, const balun_array *array);
// Gives a constant its place in the program, if it has none yet.
void balun_place_constant(balun_plan *plan, balun_array *array);
void *balun_gather_constants(balun_plan *plan);

// ---- Footprints

// Tile origins along this digit are multiples of the granule.
int64_t balun_tile_granule(int64_t extent, int64_t tile_extent);
// What the variables of the boxes' starts are, in a given work-group.
void balun_tile_origins(const balun_footprint *f, const balun_index *group,
                        const balun_index **origins);
// The array that a kernel ending in this unit is tiled over, and the digits that must stay whole.
const balun_array *balun_tiled_array(const balun_stage *unit, uint32_t *whole);
balun_footprint *balun_footprint_of(balun_plan *plan, balun_arena *arena, balun_stage *unit,
                                    const balun_tile *tile);
// Makes the work-groups compute what they need of the unit, instead of reading it.
void balun_absorb(balun_footprint *f, balun_stage *unit);
bool balun_needs_unit(const balun_footprint *f, const balun_stage *unit); // a loop or a bundle
balun_region *balun_region_of(const balun_footprint *f, const balun_array *array);
// Whether the work-groups' boxes together are the whole array, with little overlap.
bool balun_covers_array(const balun_footprint *f, const balun_region *region);
int64_t balun_box_elements(const balun_span *box, int count);
int64_t balun_region_bytes(const balun_region *region);

// ---- Costs

// Instructions to compute one element of the node from its operands, and to load one.
double balun_node_cost(const balun_node *x);
double balun_load_cost(balun_dtype dtype);

double balun_box_instructions(const balun_stage *stage, const balun_span *box);
// What it costs to move rows of that length from or to device memory, in bytes.
double balun_bytes_in_rows(const balun_target *target, double rows, double row_bytes);

// Whether the region is of a stage that reads no other, and so small that the kernel should compute
// it.
bool balun_is_cheap_leaf(const balun_footprint *f, const balun_region *region);
// Whether a region that the kernel makes is read so little that its readers should compute it.
bool balun_is_better_inlined(const balun_footprint *f, const balun_region *region);
// Whether the kernel should copy the region from device memory to local memory before using it.
bool balun_is_worth_copying(const balun_footprint *f, const balun_region *region);

typedef struct balun_estimate {
  double us;
  bool fits; // in local memory
  int lanes; // a good size for the work-group
} balun_estimate;

// For one pass through all of a footprint's stages, if one lane does them.
double balun_lane_instructions(const balun_footprint *f);
balun_estimate balun_estimate_kernel(const balun_footprint *f);

#endif
