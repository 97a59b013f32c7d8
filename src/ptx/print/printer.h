// What the printers for vectors and for threads share: the preludes' functions, and operations as
// one thread does them. The value of operation 5 is t5, variable 5 is r5 and block 5 is b5.
#ifndef BALUN_PTX_PRINT_PRINTER_H
#define BALUN_PTX_PRINT_PRINTER_H

#include "ptx/code.h"

typedef struct balun_ptx_printer {
  balun_ptx_code *code;
  balun_arena *arena;
  balun_text *text;
  const balun_ptx_block *block;
  bool *is_in_frame; // of each operation on a CPU: its value outlasts a meeting
} balun_ptx_printer;

#define SAY(...) balun_print(p->text, __VA_ARGS__)
#define TEXT(...) balun_format(p->arena, __VA_ARGS__)

static inline int bits_of(const balun_ptx_op *op) {
  return op->is_wide ? 64 : 32;
}

static inline bool has_value(const balun_ptx_op *op) {
  return op->opcode != BALUN_PTX_SET && op->opcode != BALUN_PTX_STORE &&
         op->opcode != BALUN_PTX_FENCE && op->opcode != BALUN_PTX_MEET;
}

// ---- common.c

void balun_ptx_print_settings(balun_ptx_printer *p);
// After a dialect's own prelude: all that one thread can do.
void balun_ptx_print_scalar_preludes(balun_ptx_printer *p);
// The functions that exist for vectors too.
void balun_ptx_print_functions(balun_ptx_printer *p);

// Its name, or a constant's literal.
const char *balun_ptx_name(balun_ptx_printer *p, const balun_ptx_op *op);
// The call of a function's form whose name ends in `suffix`.
const char *balun_ptx_call_of(balun_ptx_printer *p, const balun_ptx_op *op, const char *suffix,
                              const char *const *in);
// What an access reads or writes, as a `type` in `space`.
const char *balun_ptx_place_of(balun_ptx_printer *p, const balun_ptx_op *op, balun_ptx_space space,
                               const char *type, const char *address);
// The statement for an operation that is the same in all dialects. An access is made in `space`.
const char *balun_ptx_statement_of(balun_ptx_printer *p, const balun_ptx_op *op,
                                   balun_ptx_space space, const char *result,
                                   const char *const *in);

// ---- warp.c

// Gives way to other warps, or pieces of this one, and goes on from the label `after<number>`.
void balun_ptx_print_pause(balun_ptx_printer *p, int number, const char *reason);
// The number of a meeting's pause. Those of blocks come first.
static inline int pause_of(const balun_ptx_code *code, const balun_ptx_op *meeting) {
  return code->blocks.count + meeting->id;
}

// ---- warp_values.c

// Prints the operation, or several from it on, for all lanes of a warp. Returns how many.
int balun_ptx_print_for_warp(balun_ptx_printer *p, balun_ptx_op *const *ops);
void balun_ptx_declare_for_warp(balun_ptx_printer *p, const char *name, bool is_wide,
                                balun_ptx_shape shape, const char *initial);
// Expressions for vector `k`: the base of a value that is not varying, and all of its lanes.
const char *balun_ptx_base_of(balun_ptx_printer *p, const balun_ptx_op *op);
const char *balun_ptx_lanes_of(balun_ptx_printer *p, const balun_ptx_op *op);

// ---- warp_memory.c

// The same as balun_ptx_print_for_warp, for loads and stores that are not uniform.
int balun_ptx_print_warp_access(balun_ptx_printer *p, balun_ptx_op *const *ops);

#endif
