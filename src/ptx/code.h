// A kernel between PTX and a device's language: blocks of simple operations on 32- and 64-bit
// words, with every call inlined.
//
// Within a block an operation stands for its value. Values pass from block to block through
// variables, which a block reads before it needs them and writes at its end. A predicate is a word
// of all ones or none, a float is its bits, and the high bits of a narrower value mean nothing.
//
// This is not the kernel IR of src/kernel, whose control flow is structured and whose memory is
// typed arrays with known bounds: PTX has neither.
#ifndef BALUN_PTX_CODE_H
#define BALUN_PTX_CODE_H

#include "ptx/translate.h"

enum { BALUN_PTX_WARP = 32, BALUN_PTX_MAX_INPUTS = 5 };

// Pure functions, which the preludes define under this name and the width of their last operand,
// and the width of their result: 0 for that same one. The amount of a shift is below the width.
#define BALUN_PTX_FUNCTIONS(X)                 \
  X(ADD, "add", 0)                             \
  X(SUB, "sub", 0)                             \
  X(MUL, "mul", 0)                             \
  X(MUL_HIGH, "mul_high", 0)                   \
  X(DIV, "div", 0)                             \
  X(REM, "rem", 0)                             \
  X(SIGNED_DIV, "signed_div", 0)               \
  X(SIGNED_REM, "signed_rem", 0)               \
  X(AND, "and", 0)                             \
  X(OR, "or", 0)                               \
  X(XOR, "xor", 0)                             \
  X(SHL, "shl", 0)                             \
  X(SHR, "shr", 0)                             \
  X(SAR, "sar", 0)                             \
  X(CHOOSE, "choose", 0)                       \
  X(EQUAL, "equal", 32)                        \
  X(BELOW, "below", 32)                        \
  X(LESS, "less", 32)                          \
  X(POPCOUNT, "ones", 32)                      \
  X(CLZ, "leading_zeros", 32)                  \
  X(REVERSE, "reverse", 0)                     \
  X(PERMUTE, "permute_bytes", 32)              \
  X(WIDEN, "widen", 64)                        \
  X(EXTEND, "extend", 64)                      \
  X(LOW, "low", 32)                            \
  X(HIGH, "high", 32)                          \
  X(JOIN, "join", 64)                          \
  X(SOFT_CONVERT, "soft_convert", 64)          \
  X(SOFT_FROM_INT, "soft_from_int", 64)        \
  X(SOFT_TO_INT, "soft_to_int", 64)            \
  X(SOFT_FMA, "soft_fma", 64)                  \
  X(SOFT_DIV, "soft_div", 64)                  \
  X(SOFT_SQRT, "soft_sqrt", 64)                \
  X(FADD, "fadd", 0) /* the first on floats */ \
  X(FMUL, "fmul", 0)                           \
  X(FDIV, "fdiv", 0)                           \
  X(FMA, "ffma", 0)                            \
  X(FMA_UP, "fma_up", 0)                       \
  X(SQRT, "fsqrt", 0)                          \
  X(FMIN, "fleast", 0)                         \
  X(FMAX, "fmost", 0)                          \
  X(FEQUAL, "fequal", 32)                      \
  X(FLESS, "fless", 32)                        \
  X(FAT_MOST, "fat_most", 32)                  \
  X(FLUSH, "flush", 0)                         \
  X(SATURATE, "saturate", 0)                   \
  X(ROUND, "round_even", 0)                    \
  X(FLOOR, "round_down", 0)                    \
  X(TO_SIGNED, "to_signed", 32)                \
  X(TO_UNSIGNED, "to_unsigned", 32)            \
  X(FROM_SIGNED, "from_signed", 32)            \
  X(FROM_UNSIGNED, "from_unsigned", 32)        \
  X(TO_DOUBLE, "to_double", 64)                \
  X(FROM_DOUBLE, "from_double", 32)            \
  X(SIGNED_DOUBLE, "signed_double", 64)        \
  X(TO_HALF, "to_half", 32)                    \
  X(FROM_HALF, "from_half", 32)                \
  X(TO_BFLOAT, "to_bfloat", 32)                \
  X(EXP2, "power_of_two", 32)                  \
  X(LOG2, "logarithm", 32)                     \
  X(SIN, "sine", 32)                           \
  X(COS, "cosine", 32)                         \
  X(TANH, "hyperbolic_tangent", 32)

typedef enum balun_ptx_opcode {
#define X(code, name, bits) BALUN_PTX_##code,
  BALUN_PTX_FUNCTIONS(X)
#undef X
      BALUN_PTX_CONSTANT, // `number`
  BALUN_PTX_WORD,         // the call's scalar `number`
  BALUN_PTX_POINTER,      // the call's pointer `number`
  BALUN_PTX_THREAD,       // its number in the block, with x running fastest
  BALUN_PTX_GROUP,        // the block's number in the grid
  BALUN_PTX_WINDOW,       // the generic address of the start of `space`
  BALUN_PTX_CLOCK,        // nanoseconds
  BALUN_PTX_GET,          // `variable`
  BALUN_PTX_SET,          // `variable` = value
  BALUN_PTX_NATIVE,       // NVIDIA's own instruction `text`, on 32-bit registers

  // The first input is an address in `space`, to which `number` is added.
  BALUN_PTX_LOAD,
  BALUN_PTX_STORE,        // address, value
  BALUN_PTX_ATOMIC,       // address, value; the prelude's function `text` gives the new contents
  BALUN_PTX_COMPARE_SWAP, // address, expected, value
  BALUN_PTX_FENCE,
  BALUN_PTX_PRINT, // the module's memory, format, arguments

  // The first input is the mask of the lanes that take part.
  BALUN_PTX_MEET,
  BALUN_PTX_ACTIVE,
  BALUN_PTX_BALLOT,  // mask, predicate
  BALUN_PTX_SHUFFLE, // mask, value, the lane to read
} balun_ptx_opcode;

static inline bool balun_ptx_is_function(balun_ptx_opcode opcode) {
  return opcode < BALUN_PTX_CONSTANT;
}

// Addresses in shared and local memory have 32 bits and start at 0. The others have 64.
typedef enum balun_ptx_space {
  BALUN_PTX_GLOBAL,
  BALUN_PTX_SHARED,
  BALUN_PTX_LOCAL,
  BALUN_PTX_GENERIC,
  BALUN_PTX_TABLE, // the variables of a kernel that has no module
} balun_ptx_space;

// The order is that of the prelude's soft functions.
typedef enum balun_ptx_rounding {
  BALUN_PTX_NEAREST,
  BALUN_PTX_TO_ZERO,
  BALUN_PTX_DOWN,
  BALUN_PTX_UP,
} balun_ptx_rounding;

// How a value differs between the lanes of a warp, which a CPU runs as a few vectors.
typedef struct balun_ptx_shape {
  enum {
    BALUN_PTX_UNSEEN,
    BALUN_PTX_UNIFORM,
    BALUN_PTX_AFFINE, // in each vector, a base of its own + stride * lane
    BALUN_PTX_VARYING,
  } kind;
  int zeros; // the lowest bits of a base that are known to be 0
  int64_t stride;
  // An affine value that was extended to 64 bits is this much more in the lanes where it had
  // wrapped around. Those are known at run time, and there are nearly never any.
  int64_t jump;
} balun_ptx_shape;

typedef struct balun_ptx_variable {
  int id;
  int slot; // in sets of live variables, or -1 if it never passes between blocks
  bool is_wide;
  bool outlasts_pause; // it is live at a barrier, a yield or such a meeting as may wait
  balun_ptx_shape shape;

  // While lowering: the last block that used it, and its value there.
  struct balun_ptx_block *block;
  struct balun_ptx_op *value;
  bool is_written;
} balun_ptx_variable;

typedef struct balun_ptx_op {
  balun_ptx_opcode opcode;
  int id, n_in;
  bool is_wide;
  struct balun_ptx_op *in[BALUN_PTX_MAX_INPUTS];
  uint64_t number;
  const char *text;
  balun_ptx_variable *variable;
  balun_ptx_shape shape;
  bool is_aligned; // of a meeting: all lanes of the warp come to this very one

  // Of an access to memory.
  balun_ptx_space space;
  int size_bytes;
  int pack; // on the first of 2 or 4 accesses in a row to aligned, adjacent words: how many
  bool is_volatile, is_read_only;
  const char *native; // an atomic's operation and type, as NVIDIA spells them
} balun_ptx_op;

typedef enum balun_ptx_ending {
  BALUN_PTX_END,     // of the thread: only the last block has it
  BALUN_PTX_JUMP,    // to next[0]
  BALUN_PTX_BRANCH,  // to next[0] if the condition holds, and else to next[1]
  BALUN_PTX_BARRIER, // to next[0], once the block's other threads are at one or have ended
  BALUN_PTX_YIELD,   // to next[0], once the others have had a turn
} balun_ptx_ending;

typedef struct balun_ptx_block {
  int id; // its place in the order, once there is one
  BALUN_LIST(balun_ptx_op *) ops;
  balun_ptx_ending ending;
  bool is_aligned; // of a barrier: the program promises that a warp's lanes all come to this one
  balun_ptx_op *condition;
  struct balun_ptx_block *next[2];
  struct balun_ptx_block *loop_start; // if this block is the last of a loop, and only goes back

  uint64_t *live;    // the variables that matter at its start
  uint64_t *waiting; // the blocks, all later, at which other lanes may wait while it runs
  bool is_awaited;   // lanes may wait at it
  bool has_meeting;  // at which lanes may have to wait for some that are elsewhere
} balun_ptx_block;

typedef struct balun_ptx_code {
  balun_arena *arena;
  const balun_ptx_request *request;
  balun_ptx_translation *out;
  BALUN_LIST(balun_ptx_block *) blocks;
  BALUN_LIST(balun_ptx_variable *) slots;
  int n_ops, n_variables;
  bool uses_window[BALUN_PTX_TABLE + 1];
  bool has_float64;
  bool meets_apart; // lanes may have to meet from different places

  int warp_lanes;   // that run together: 32, or 1
  int vector_lanes; // or 0, if lanes are threads
} balun_ptx_code;

static inline bool balun_ptx_has(const uint64_t *set, int item) {
  return set[item / 64] >> item % 64 & 1;
}

static inline int balun_ptx_count_next(const balun_ptx_block *b) {
  return b->ending == BALUN_PTX_END ? 0 : b->ending == BALUN_PTX_BRANCH ? 2 : 1;
}

static inline int balun_ptx_count_threads(const balun_ptx_request *request) {
  return (int)(request->block[0] * request->block[1] * request->block[2]);
}

// NVIDIA's compilers take inline PTX, and their warps are the program's.
static inline bool balun_ptx_is_nvidia(const balun_target *target) {
  return target->dialect == BALUN_DIALECT_CUDA ||
         (target->dialect == BALUN_DIALECT_OPENCL && target->shuffles == BALUN_SHUFFLES_PTX);
}

// The passes, in order.
void balun_ptx_lower(balun_ptx_code *code);
void balun_ptx_order_blocks(balun_ptx_code *code);
void balun_ptx_find_live(balun_ptx_code *code);
void balun_ptx_find_shapes(balun_ptx_code *code);
void balun_ptx_find_meetings(balun_ptx_code *code);
void balun_ptx_find_stored_pointers(balun_ptx_code *code);
void balun_ptx_print_vectors(balun_ptx_code *code, balun_text *text);
void balun_ptx_print_threads(balun_ptx_code *code, balun_text *text);

// Whether any operation in the blocks from `first` to `last` passes the test.
bool balun_ptx_any(const balun_ptx_code *code, int first, int last,
                   bool (*test)(const balun_ptx_op *op));
// Whether an operation needs the lanes of a warp to have come equally far.
bool balun_ptx_needs_warp(const balun_ptx_op *op);
// Whether it waits for the lanes of its mask, wherever they are.
bool balun_ptx_is_meeting(const balun_ptx_op *op);
// The first block at which lanes may wait while `b` runs, or the number of blocks.
int balun_ptx_first_waiting(const balun_ptx_code *code, const balun_ptx_block *b);
// Whether lanes that wait while `b` runs need the variable as it is.
bool balun_ptx_is_held(const balun_ptx_code *code, const balun_ptx_block *b,
                       const balun_ptx_variable *v);

#endif
