// The kernel IR: what one work-group of lanes does, for every device.
//
// Loops nest as blocks. Only effects (stores, barriers, loops that hold them) have an order. Values
// are interned and float: each belongs to the outermost block that has all its operands, and gets
// its place when the kernel is finished. So common subexpressions are shared and invariant ones
// hoisted as they are built, and a loop can take on more sums after it was first left.
//
// Addresses stay index expressions, which is how the back ends see that lanes or neighbouring
// accesses are contiguous. In them, variable 0 is the lane, 1 the work-group, and 1 + d the counter
// of the enclosing loop at depth d; from BALUN_FIRST_BOUND_VALUE up, variables stand for values.
//
// Types are real. Floats of 16 bits can only be loaded, stored and converted from or to 32 bits.
#ifndef BALUN_KERNEL_IR_H
#define BALUN_KERNEL_IR_H

#include "graph/index.h"
#include "graph/scalar.h"
#include "kernel/target.h"

enum {
  BALUN_LANE_VARIABLE,
  BALUN_GROUP_VARIABLE,
  BALUN_FIRST_BOUND_VALUE = 64,
  BALUN_MAX_VECTOR_LANES = 16,
  BALUN_MAX_PACK = 16,
};

typedef struct balun_block balun_block;
typedef struct balun_instr balun_instr;

// A typed array at an offset from one of the kernel's pointer arguments, or in local memory.
typedef struct balun_buffer {
  const char *name;
  balun_dtype dtype;
  int argument; // -1 for local memory
  int64_t offset_bytes;
  const balun_index *size; // in elements
  bool is_stable;          // holds the same from before the run starts to its end
  bool is_written;         // by this kernel
  bool has_slack;          // a few vectors before and after it can be read
} balun_buffer;

typedef enum balun_instr_kind {
  BALUN_LITERAL,        // `literal`
  BALUN_COMPUTE,        // `op` of the operands; loosely if `count` is set
  BALUN_FMA,            // in[0] * in[1] + in[2], rounded once where the device can
  BALUN_SETTLED,        // in[0], which no later operation may fuse with or fold away
  BALUN_RARELY,         // `op` of in[1] where in[0] holds, which it seldom does; else in[2]
  BALUN_POSITION,       // the value of `index`, as an int32 or a boolean
  BALUN_LOAD,           // buffer[index]; with a `count`, a pack of that many neighbours
  BALUN_PART,           // element `count` of a pack
  BALUN_PAIR,           // two 16-bit values as one of 32 bits
  BALUN_MULTIPLY_TILES, // the pack in[6..9] + in[0..3] in[4..5], of pairs of the type `literal`
  BALUN_EXCHANGE,       // in[0] of the lane whose number differs in the bits `count`
  BALUN_PERMUTE,        // lane l is lane pattern[l] of in[0] and in[1] side by side; -1 is any
  BALUN_PICK,           // lane l is lane in[2][l] of in[0] and in[1] side by side
  BALUN_CARRIED,        // in[0] at a loop's first step, and then `next` of the step before
  BALUN_RESULT,         // the carried value in[1] after the loop in[0]
  BALUN_LOOP,           // runs `body`
  // Effects
  BALUN_STORE,    // buffer[index + k] = in[k]
  BALUN_FETCH,    // brings buffer[index], which may lie anywhere, into the cache
  BALUN_BARRIER,  // all lanes' earlier stores are seen by all lanes' later loads
  BALUN_AWAIT,    // until the kernel before this one has finished
  BALUN_RELEASE,  // lets the kernel after this one start
  BALUN_CONTINUE, // leaves the loop unless in[0] holds; vector lanes leave when none holds
  BALUN_PIN,      // computes in[0] here at the latest
} balun_instr_kind;

struct balun_instr {
  balun_instr_kind kind;
  balun_op op;
  balun_dtype dtype;
  int count;
  balun_block *block;
  const balun_buffer *buffer;
  const balun_index *index;
  const balun_index *guard; // a store happens where this is 1; NULL means always
  const int8_t *pattern;
  balun_element literal;
  bool checked;     // a load that may leave its buffer, and gives an unspecified value there
  bool contiguous;  // lane l accesses index + l
  uint16_t skipped; // a contiguous store leaves these lanes alone; in[1], if there, enables lanes
  int16_t width;    // an exchange stays within aligned runs of this many lanes, all of them active
  int16_t n_in;
  balun_instr *in[BALUN_MAX_PACK];

  // Not part of a value's identity:
  balun_block *body;
  balun_instr *next;
  balun_instr *replacement; // set by a pass: users take this instead
  bool varying;             // may differ between lanes
  int id, mark;
};

typedef BALUN_LIST(balun_instr *) balun_instrs;

// for (counter = start; counter < limit; counter += stride)
struct balun_block {
  balun_block *parent;
  int depth;
  const balun_index *counter, *start, *limit;
  int64_t stride;
  bool is_endless;  // only BALUN_CONTINUE ends it, and its counter alternates between 0 and 1
  bool is_unrolled; // as far as it should be
  bool is_apart;    // it runs once, shares no value with the outside, and is a function of its own
  int registers;    // that a lane needs in it, if known
  const char *comment;
  balun_instr *loop;
  balun_instrs effects, carried;
  balun_instrs order; // everything that runs in it, once the kernel is finished
};

typedef struct balun_kernel {
  balun_arena *arena;
  balun_index_pool *pool;
  const balun_target *target;
  const char *name;
  int64_t groups, local_bytes;
  int lanes, n_arguments, n_sizes;
  int scratch_argument; // set if it has an endless loop, which looks for BALUN_CANCEL_OFFSET there
  int resident_groups;  // that one core should have registers for
  const balun_index *lane, *group;
  BALUN_LIST(balun_buffer *) buffers;

  balun_block *root;
  balun_block *current; // where effects go, and whose counters indices mean
  balun_block *fence;   // loads from memory that can change are not hoisted out of this
  balun_instrs bound;   // the values that variables stand for
  balun_table values;
  int n_instrs, n_marks;
} balun_kernel;

// ---- Building

balun_kernel *balun_kernel_create(balun_arena *arena, balun_index_pool *pool,
                                  const balun_target *target, int64_t groups, int lanes);
balun_buffer *balun_kernel_buffer(balun_kernel *k, balun_buffer model);

// Interns a value whose identity is filled in, in the outermost block that it can be in.
balun_instr *balun_intern_value(balun_kernel *k, const balun_instr *model);
// Makes an instruction that is never shared, in the current block but not yet in its effects.
balun_instr *balun_new_instr(balun_kernel *k, const balun_instr *model);
void balun_emit(balun_kernel *k, const balun_instr *effect);

balun_instr *balun_literal(balun_kernel *k, balun_dtype dtype, balun_element value);
balun_instr *balun_number(balun_kernel *k, balun_dtype dtype, double value);
balun_instr *balun_position(balun_kernel *k, balun_dtype dtype, const balun_index *index);
balun_instr *balun_compute(balun_kernel *k, balun_op op, balun_instr *a,
                           balun_instr *b); // b may be NULL
// A division or a square root that may be off by 2 ULP, as a step of a longer formula.
balun_instr *balun_compute_loosely(balun_kernel *k, balun_op op, balun_instr *a, balun_instr *b);
balun_instr *balun_fma(balun_kernel *k, balun_instr *a, balun_instr *b, balun_instr *c);
balun_instr *balun_settle(balun_kernel *k, balun_instr *a);
// The integer type of the same width.
balun_dtype balun_with_sign(balun_dtype integer, bool is_signed);
balun_instr *balun_sine(balun_kernel *k, balun_op op, balun_instr *x); // or cosine
balun_instr *balun_pick(balun_kernel *k, balun_instr *condition, balun_instr *if_true,
                        balun_instr *if_false);
balun_instr *balun_cast(balun_kernel *k, balun_op op, balun_instr *a, balun_dtype dtype);
// total + term, adding the term's products one by one so that each is a single FMA.
balun_instr *balun_accumulate(balun_kernel *k, balun_instr *total, balun_instr *term);
balun_instr *balun_part(balun_kernel *k, balun_instr *pack, int number);
balun_instr *balun_exchange(balun_kernel *k, balun_instr *a, int lane_bits, int width);

// An int32 value as an index. It must lie from 0 to extent - 1.
const balun_index *balun_bind(balun_kernel *k, balun_instr *value, int64_t extent);
// The innermost block whose counter or values the index needs.
balun_block *balun_home_of(const balun_kernel *k, const balun_index *index);
// A typical case of the index: bound values at their lowest, and sizes at their highest.
const balun_index *balun_known_part(const balun_index *index);
bool balun_index_varies(const balun_kernel *k, const balun_index *index);

// Any index is safe to load from.
balun_instr *balun_load(balun_kernel *k, const balun_buffer *buffer, const balun_index *index);
void balun_store(balun_kernel *k, const balun_buffer *buffer, const balun_index *index,
                 balun_instr *value, const balun_index *guard);
bool balun_may_overrun(const balun_buffer *buffer, const balun_index *index, int64_t count);

// A loop inside `parent`; its counter is known to stay from 0 to the highest limit. It runs if
// balun_close puts it among the effects, or if one of its results is used.
balun_block *balun_loop_block(balun_kernel *k, balun_block *parent, const balun_index *start,
                              const balun_index *limit, int64_t stride);
// Starts a loop from 0 in the current block, and enters it.
balun_block *balun_open(balun_kernel *k, int64_t steps);
void balun_close(balun_kernel *k);
balun_instr *balun_carried(balun_kernel *k, balun_block *loop, balun_instr *initial);
balun_instr *balun_result(balun_kernel *k, balun_instr *carried);

// Fills in the counters of a block and those around it at their first step, for the lane in
// variables[0]. A lane that sits a loop out gets its last counter.
void balun_first_counters(const balun_block *block, int64_t *variables);
// The most steps that one lane takes.
int64_t balun_block_steps(const balun_block *block);

// ---- Finishing and printing

// Fills in every block's order, leaving out what no effect needs.
void balun_kernel_order(balun_kernel *k);

// Turns loads and stores into the wide ones that the target has, and orders the kernel.
void balun_kernel_finish(balun_kernel *k);

// Whether a BALUN_PAIR is already there, as an aligned word of a pack.
bool balun_is_word_of_pack(const balun_instr *pair);

// Starts loads at the top of a finished kernel, so that barriers do not hold them up. No block
// comes to need more than that many registers. Returns whether work moved up with the loads.
bool balun_kernel_prefetch(balun_kernel *k, int registers);

// One work-group's time on a core, in cycles.
typedef struct balun_cycles {
  double busy;    // for which it keeps the core from other work
  double elapsed; // if it has the core to itself
  int registers, instructions;
  int permutations; // a gather counts as one for each lane
} balun_cycles;

balun_cycles balun_kernel_cycles(balun_kernel *k);

// How many passes through the banks of local memory a subgroup's access takes.
int balun_bank_passes(const int64_t *offset_bytes, int n_lanes, int64_t access_bytes);

// The source of a finished kernel, in the target's dialect.
const char *balun_kernel_print(balun_kernel *k);

#endif
