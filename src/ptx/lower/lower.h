// The state of lowering one kernel, and the words in which each instruction's rule is written.
//
// A rule takes the modifiers that it knows. If any is left over the instruction is refused, so none
// is ever ignored by accident.
#ifndef BALUN_PTX_LOWER_LOWER_H
#define BALUN_PTX_LOWER_LOWER_H

#include "base/numbers.h"
#include "ptx/code.h"

typedef balun_ptx_op *value;

// One inlined call, or the kernel itself.
typedef struct balun_ptx_call {
  const balun_ptx_function *function;
  const struct balun_ptx_call *caller;
  int number, depth;
  balun_ptx_block *end;
} balun_ptx_call;

enum { BALUN_PTX_MAX_MODIFIERS = 24 };

typedef struct balun_ptx_lowering {
  balun_ptx_code *code;
  balun_arena *arena;
  const balun_ptx_request *request;
  balun_ptx_block *block;
  BALUN_LIST(balun_ptx_variable *) written; // in this block
  balun_table places;                       // what symbols have become
  const balun_ptx_call *call;
  int n_calls, n_statements;

  balun_ptx_variable *carry;
  BALUN_LIST(value) sizes;  // of shared and local memory, which are known last
  size_t dynamic_alignment; // of shared memory

  const balun_ptx_statement *at;
  const char *name;                               // of the instruction
  const char *modifiers[BALUN_PTX_MAX_MODIFIERS]; // NULL once taken
  int n_modifiers;
} lowering;

typedef struct balun_ptx_rule {
  const char *name;
  void (*lower)(lowering *l);
} balun_ptx_rule;

// Each ends in an empty rule. The first is for instructions whose last type is a float.
extern const balun_ptx_rule balun_ptx_float_rules[], balun_ptx_integer_rules[],
    balun_ptx_bit_rules[], balun_ptx_compare_rules[], balun_ptx_convert_rules[],
    balun_ptx_memory_rules[], balun_ptx_warp_rules[], balun_ptx_matrix_rules[],
    balun_ptx_flow_rules[];

// ---- lower.c

// These name the kernel, the line and the instruction.
_Noreturn void balun_ptx_refuse(lowering *l, const char *format, ...) BALUN_PRINTF(2);
_Noreturn void balun_ptx_malformed(lowering *l, const char *format, ...) BALUN_PRINTF(2);
void balun_ptx_lower_body(lowering *l, const balun_ptx_call *call);
balun_ptx_block *balun_ptx_block_of(lowering *l, const balun_ptx_symbol *label);

bool balun_ptx_take(lowering *l, const char *modifier);
// Takes one of the words, which have spaces between them, and gives its place there, or -1.
int balun_ptx_take_one_of(lowering *l, const char *words);
// Takes all of those that change nothing here, such as hints. A word may end in * for any ending.
void balun_ptx_ignore(lowering *l, const char *words);
// The first type that is left, which must be of one of those kinds.
const balun_ptx_type *balun_ptx_take_type(lowering *l, const char *kinds);

// ---- build.c

value balun_ptx_emit(lowering *l, balun_ptx_op op);
value balun_ptx_constant(lowering *l, bool is_wide, uint64_t number);
value balun_ptx_apply(lowering *l, balun_ptx_opcode function, int n_in, const value *in);
#define APPLY(function, ...)                                                                      \
  balun_ptx_apply(l, BALUN_PTX_##function, (int)(sizeof((value[]){__VA_ARGS__}) / sizeof(value)), \
                  (value[]){__VA_ARGS__})
// The same, with a constant of x's width for a second input.
#define WITH(function, x, number) balun_ptx_apply_constant(l, BALUN_PTX_##function, x, number)
value balun_ptx_apply_constant(lowering *l, balun_ptx_opcode function, value x, uint64_t number);

balun_ptx_variable *balun_ptx_new_variable(lowering *l, bool is_wide);
value balun_ptx_get(lowering *l, balun_ptx_variable *v);
void balun_ptx_set(lowering *l, balun_ptx_variable *v, value x);

balun_ptx_block *balun_ptx_new_block(lowering *l);
// These end the block, whose values can then no longer be used, and go on in `then`.
void balun_ptx_jump(lowering *l, balun_ptx_block *target, balun_ptx_block *then);
void balun_ptx_branch(lowering *l, value condition, balun_ptx_block *target, balun_ptx_block *then);
void balun_ptx_barrier(lowering *l, bool is_aligned);
// What comes between these runs only where the condition holds.
balun_ptx_block *balun_ptx_begin_if(lowering *l, value condition);
void balun_ptx_end_if(lowering *l, balun_ptx_block *after);

// `count` bits of x from `first` on, extended to x's width.
value balun_ptx_field(lowering *l, value x, int first, int count, bool is_signed);
value balun_ptx_resize(lowering *l, value x, bool is_wide, bool is_signed);
value balun_ptx_least(lowering *l, value a, value b, bool is_signed);
value balun_ptx_most(lowering *l, value a, value b, bool is_signed);
value balun_ptx_window(lowering *l, balun_ptx_space space);

// ---- operands.c

// Where what a symbol has become is kept: for one call, or with `call` NULL for the whole kernel.
void **balun_ptx_place(lowering *l, const balun_ptx_call *call, const void *symbol, int64_t number,
                       int part);
const balun_ptx_symbol *balun_ptx_symbol_of(lowering *l, const balun_ptx_operand *x);
const balun_ptx_operand *balun_ptx_operand_at(lowering *l, int number);
// One of the `count` parts of a list or of a vector register.
balun_ptx_operand balun_ptx_part(lowering *l, const balun_ptx_operand *x, int number, int count);
// The two sides of a|b. The second is the sink if there is only one.
void balun_ptx_split_pair(lowering *l, int number, balun_ptx_operand sides[2]);
// A narrow value comes extended as its type says.
value balun_ptx_read_operand(lowering *l, const balun_ptx_operand *x, const balun_ptx_type *type);
void balun_ptx_write_operand(lowering *l, const balun_ptx_operand *x, const balun_ptx_type *type,
                             value v);
// An operand that must be an integer literal.
uint64_t balun_ptx_literal_at(lowering *l, int number);

// ---- inputs.c

// NULL if the name is no special register's.
value balun_ptx_special(lowering *l, const char *name);
value balun_ptx_lane(lowering *l);
value balun_ptx_module_address(lowering *l);
// A parameter of the kernel, of a function or of a call, as bytes.
value balun_ptx_load_parameter(lowering *l, const balun_ptx_call *call, const balun_ptx_symbol *p,
                               uint64_t offset_bytes, int size_bytes);
void balun_ptx_store_parameter(lowering *l, const balun_ptx_call *call, const balun_ptx_symbol *p,
                               uint64_t offset_bytes, int size_bytes, value x);

// ---- addresses.c

typedef struct balun_ptx_address {
  balun_ptx_space space;
  value base;
  uint64_t offset_bytes;
} balun_ptx_address;

// The address of a symbol in its own space. A parameter is copied to local memory for this.
balun_ptx_address balun_ptx_address_of(lowering *l, const balun_ptx_symbol *symbol);
// What an operand in square brackets means to an instruction on `space`.
balun_ptx_address balun_ptx_address_at(lowering *l, int number, balun_ptx_space space);
// The instruction's state space, or GENERIC.
balun_ptx_space balun_ptx_take_space(lowering *l);
value balun_ptx_window_bytes(lowering *l, balun_ptx_space space);
// A word of shared memory that is the translator's own.
balun_ptx_address balun_ptx_shared_scratch(lowering *l);
// Emits an access whose inputs, from the second on, are filled in.
value balun_ptx_access(lowering *l, balun_ptx_address at, balun_ptx_op op);
value balun_ptx_load(lowering *l, balun_ptx_address at, uint64_t offset_bytes, int size_bytes);
value balun_ptx_store(lowering *l, balun_ptx_address at, uint64_t offset_bytes, int size_bytes,
                      value x);

// ---- floats.c

// The first input of a soft function.
value balun_ptx_format(lowering *l, const balun_ptx_type *type, unsigned rounding_and_flags);
// One number of a packed type, in the low bits.
value balun_ptx_element(lowering *l, const balun_ptx_type *type, value x, int number);
value balun_ptx_flush(lowering *l, const balun_ptx_type *type, value x);
// To and from float32, for one 16-bit float. Wider types stay as they are.
value balun_ptx_promote(lowering *l, const balun_ptx_type *type, value x);
value balun_ptx_demote(lowering *l, const balun_ptx_type *type, value x);
value balun_ptx_negate(lowering *l, value x);
// Applies .sat or .relu to a promoted value.
value balun_ptx_limit(lowering *l, value x, bool saturates, bool rectifies);

// ---- warp.c

value balun_ptx_shuffle(lowering *l, value members, value x, value lane);

// ---- Shorthand

static inline const balun_ptx_type *type_named(const char *name) {
  return balun_ptx_type_named(name);
}

static inline int element_bits(const balun_ptx_type *type) {
  return type->bits / type->count;
}

static inline bool take(lowering *l, const char *modifier) {
  return balun_ptx_take(l, modifier);
}

static inline value word(lowering *l, uint32_t number) {
  return balun_ptx_constant(l, false, number);
}

static inline value like(lowering *l, value x, uint64_t number) {
  return balun_ptx_constant(l, x->is_wide, number);
}

static inline value invert(lowering *l, value x) {
  return WITH(XOR, x, UINT64_MAX);
}

static inline value input(lowering *l, int number, const balun_ptx_type *type) {
  return balun_ptx_read_operand(l, balun_ptx_operand_at(l, number), type);
}

static inline value input_word(lowering *l, int number) {
  return input(l, number, type_named("b32"));
}

static inline void output(lowering *l, const balun_ptx_type *type, value x) {
  balun_ptx_write_operand(l, balun_ptx_operand_at(l, 0), type, x);
}

#endif
