// Adds operations and blocks to the code. It folds only what the later passes need to see plainly,
// and leaves the rest to the device's compiler.
#include "ptx/lower/lower.h"

enum { MAX_OPS = 1 << 20, MAX_BLOCKS = 1 << 13 };

value balun_ptx_emit(lowering *l, balun_ptx_op op) {
  if (l->code->n_ops == MAX_OPS)
    balun_ptx_refuse(l, "the kernel has more than %d operations, with its calls inlined", MAX_OPS);
  op.id = l->code->n_ops++;
  while (op.n_in < BALUN_PTX_MAX_INPUTS && op.in[op.n_in])
    op.n_in++;

  value kept = balun_duplicate(l->arena, &op, sizeof op);
  BALUN_PUSH(l->arena, l->block->ops, kept);
  return kept;
}

value balun_ptx_constant(lowering *l, bool is_wide, uint64_t number) {
  return balun_ptx_emit(l, (balun_ptx_op){BALUN_PTX_CONSTANT, .is_wide = is_wide,
                                          .number = is_wide ? number : (uint32_t)number});
}

value balun_ptx_window(lowering *l, balun_ptx_space space) {
  l->code->uses_window[space] = true;
  return balun_ptx_emit(l, (balun_ptx_op){BALUN_PTX_WINDOW, .is_wide = true, .space = space});
}

// ---- Functions

static bool is_constant(value x) {
  return x->opcode == BALUN_PTX_CONSTANT;
}

static value fold_constants(lowering *l, balun_ptx_opcode function, value x, value y) {
  uint64_t a = x->number, b = y->number;
  switch (function) {
  case BALUN_PTX_ADD:
    return like(l, x, a + b);
  case BALUN_PTX_SUB:
    return like(l, x, a - b);
  case BALUN_PTX_AND:
    return like(l, x, a & b);
  case BALUN_PTX_XOR:
    return like(l, x, a ^ b);
  case BALUN_PTX_SHL:
    return like(l, x, a << (b & 63));
  case BALUN_PTX_SHR:
    return like(l, x, a >> (b & 63));
  case BALUN_PTX_BELOW:
    return word(l, a < b ? UINT32_MAX : 0);
  case BALUN_PTX_WIDEN:
    return balun_ptx_constant(l, true, a);
  case BALUN_PTX_EXTEND:
    return balun_ptx_constant(l, true, (uint64_t)(int64_t)(int32_t)a);
  case BALUN_PTX_LOW:
    return word(l, (uint32_t)a);
  default:
    return NULL;
  }
}

// Returns a simpler form of the function, or NULL.
static value fold(lowering *l, balun_ptx_opcode function, int n_in, const value *in) {
  value x = in[0], y = in[n_in - 1];
  if (function == BALUN_PTX_CHOOSE && is_constant(x))
    return x->number ? in[1] : in[2];
  if (n_in <= 2 && is_constant(x) && is_constant(y))
    return fold_constants(l, function, x, y);

  switch (function) {
  case BALUN_PTX_ADD:
  case BALUN_PTX_SUB:
  case BALUN_PTX_OR:
  case BALUN_PTX_SHL:
  case BALUN_PTX_SHR:
  case BALUN_PTX_SAR:
    return is_constant(y) && !y->number ? x : NULL;
  case BALUN_PTX_LOW:
    return x->opcode == BALUN_PTX_WIDEN || x->opcode == BALUN_PTX_EXTEND ? x->in[0] : NULL;
  case BALUN_PTX_JOIN:
    if (x->opcode == BALUN_PTX_LOW && y->opcode == BALUN_PTX_HIGH && x->in[0] == y->in[0])
      return x->in[0];
    return NULL;
  default:
    return NULL;
  }
}

value balun_ptx_apply(lowering *l, balun_ptx_opcode function, int n_in, const value *in) {
  static const int result_bits[] = {
#define X(code, name, bits) bits,
      BALUN_PTX_FUNCTIONS(X)
#undef X
  };
  value simpler = fold(l, function, n_in, in);
  if (simpler)
    return simpler;

  balun_ptx_op op = {.opcode = function};
  for (int i = 0; i < n_in; i++)
    op.in[i] = in[i];
  op.is_wide = result_bits[function] ? result_bits[function] == 64 : in[n_in - 1]->is_wide;

  if (function >= BALUN_PTX_FADD && (op.is_wide || in[n_in - 1]->is_wide)) {
    if (!l->request->target->has_float64)
      balun_ptx_refuse(l, "the device has no 64-bit floats");
    l->code->has_float64 = true;
  }
  return balun_ptx_emit(l, op);
}

value balun_ptx_apply_constant(lowering *l, balun_ptx_opcode function, value x, uint64_t number) {
  return balun_ptx_apply(l, function, 2, (value[]){x, like(l, x, number)});
}

value balun_ptx_field(lowering *l, value x, int first, int count, bool is_signed) {
  int width = x->is_wide ? 64 : 32;
  if (is_signed)
    return WITH(SAR, WITH(SHL, x, width - first - count), width - count);
  x = WITH(SHR, x, first);
  return first + count < width ? WITH(AND, x, ((uint64_t)1 << count) - 1) : x;
}

value balun_ptx_resize(lowering *l, value x, bool is_wide, bool is_signed) {
  if (x->is_wide == is_wide)
    return x;
  if (!is_wide)
    return APPLY(LOW, x);
  return is_signed ? APPLY(EXTEND, x) : APPLY(WIDEN, x);
}

value balun_ptx_least(lowering *l, value a, value b, bool is_signed) {
  return APPLY(CHOOSE, is_signed ? APPLY(LESS, a, b) : APPLY(BELOW, a, b), a, b);
}

value balun_ptx_most(lowering *l, value a, value b, bool is_signed) {
  return APPLY(CHOOSE, is_signed ? APPLY(LESS, a, b) : APPLY(BELOW, a, b), b, a);
}

// ---- Variables

balun_ptx_variable *balun_ptx_new_variable(lowering *l, bool is_wide) {
  balun_ptx_variable *v = BALUN_NEW(l->arena, balun_ptx_variable, 1);
  *v = (balun_ptx_variable){l->code->n_variables++, .slot = -1, .is_wide = is_wide};
  return v;
}

value balun_ptx_get(lowering *l, balun_ptx_variable *v) {
  if (v->block != l->block) {
    v->block = l->block;
    v->value =
        balun_ptx_emit(l, (balun_ptx_op){BALUN_PTX_GET, .is_wide = v->is_wide, .variable = v});
  }
  return v->value;
}

void balun_ptx_set(lowering *l, balun_ptx_variable *v, value x) {
  if (!v->is_written)
    BALUN_PUSH(l->arena, l->written, v);
  v->block = l->block;
  v->value = x;
  v->is_written = true;
}

// ---- Blocks

balun_ptx_block *balun_ptx_new_block(lowering *l) {
  if (l->code->blocks.count == MAX_BLOCKS)
    balun_ptx_refuse(l, "the kernel has more than %d blocks, with its calls inlined", MAX_BLOCKS);
  balun_ptx_block *b = BALUN_NEW(l->arena, balun_ptx_block, 1);
  BALUN_PUSH(l->arena, l->code->blocks, b);
  return b;
}

static void end_block(lowering *l, balun_ptx_ending ending, balun_ptx_block *target,
                      balun_ptx_block *then) {
  BALUN_EACH (item, l->written) {
    balun_ptx_variable *v = *item;
    balun_ptx_emit(l, (balun_ptx_op){BALUN_PTX_SET, .in = {v->value}, .variable = v});
    v->is_written = false;
  }
  l->written.count = 0;
  l->block->ending = ending;
  l->block->next[0] = target;
  l->block = then;
}

void balun_ptx_jump(lowering *l, balun_ptx_block *target, balun_ptx_block *then) {
  end_block(l, BALUN_PTX_JUMP, target, then);
}

void balun_ptx_branch(lowering *l, value condition, balun_ptx_block *target,
                      balun_ptx_block *then) {
  l->block->condition = condition;
  l->block->next[1] = then;
  end_block(l, BALUN_PTX_BRANCH, target, then);
}

void balun_ptx_barrier(lowering *l, bool is_aligned) {
  l->block->is_aligned = is_aligned;
  balun_ptx_block *then = balun_ptx_new_block(l);
  end_block(l, BALUN_PTX_BARRIER, then, then);
}

balun_ptx_block *balun_ptx_begin_if(lowering *l, value condition) {
  balun_ptx_block *after = balun_ptx_new_block(l);
  balun_ptx_branch(l, invert(l, condition), after, balun_ptx_new_block(l));
  return after;
}

void balun_ptx_end_if(lowering *l, balun_ptx_block *after) {
  balun_ptx_jump(l, after, after);
}
