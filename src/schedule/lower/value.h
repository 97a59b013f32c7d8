// Elements as a kernel holds them, and the small matrix and FFT algorithms that run in one lane.
#ifndef BALUN_SCHEDULE_LOWER_VALUE_H
#define BALUN_SCHEDULE_LOWER_VALUE_H

#include "graph/node.h"
#include "kernel/ir.h"

// `im` is NULL for a real number, and for a complex one that is known to be real. Floats of 16 bits
// are held in 32.
typedef struct balun_value {
  balun_instr *re, *im;
} balun_value;

balun_instr *balun_imaginary(balun_kernel *k, balun_value x); // zero if there is none
balun_value balun_value_literal(balun_kernel *k, balun_dtype dtype, balun_element x);
balun_value balun_value_add(balun_kernel *k, balun_value a, balun_value b);
balun_value balun_value_sub(balun_kernel *k, balun_value a, balun_value b);
balun_value balun_value_mul(balun_kernel *k, balun_value a, balun_value b);
balun_value balun_value_div(balun_kernel *k, balun_value a, balun_value b);
balun_value balun_value_neg(balun_kernel *k, balun_value a);
balun_value balun_value_conj(balun_kernel *k, balun_value a);
balun_value balun_value_pick(balun_kernel *k, balun_instr *condition, balun_value if_true,
                             balun_value if_false);
// values[which], with `which` clamped to them.
balun_value balun_pick_among(balun_kernel *k, const balun_index *which, int64_t count,
                             const balun_value *values);
// Adds a term to a running sum, or whatever the combiner makes of it.
balun_value balun_value_combine(balun_kernel *k, balun_op combiner, balun_value total,
                                balun_value term);
// Any elementwise node.
balun_value balun_value_apply(balun_kernel *k, const balun_node *x, const balun_value *in);

// Between a value and its form in memory, one part at a time.
balun_instr *balun_to_stored(balun_kernel *k, balun_dtype dtype, balun_instr *part);
balun_instr *balun_from_stored(balun_kernel *k, balun_dtype dtype, balun_instr *part);

// ---- Blocks: ops whose elements along some axes are computed together, in registers

// The coupled axes of a node's result (operand -1) or of an operand, as bits. 0 for other ops.
uint32_t balun_coupled_axes(const balun_node *x, int operand);
int64_t balun_block_elements(const balun_shape *shape, uint32_t axes);

// Operands and result are row-major over their coupled axes.
void balun_compute_block(balun_kernel *k, const balun_node *x, balun_value *const *in,
                         balun_value *out);

// In place and unscaled.
void balun_butterfly(balun_kernel *k, int n, bool inverse, balun_value *x);

// Sums of up to this many terms are never loops.
enum { BALUN_SHORT_SUM = 8 };

#endif
