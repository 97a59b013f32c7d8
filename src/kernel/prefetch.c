// A short kernel on a GPU spends its time waiting for device memory, once after each barrier.
// This pass starts those loads together at the top, and the ones from memory that no kernel writes
// even before the previous kernel has finished.
#include "base/numbers.h"
#include "kernel/ir.h"

typedef struct {
  balun_instrs stable, fresh;
  int registers;
} early_loads;

static bool can_move(const balun_instr *x) {
  return x->kind == BALUN_LOAD && x->buffer->argument >= 0 && !x->buffer->is_written &&
         !(x->index->variables & balun_variable_bit(BALUN_FIRST_BOUND_VALUE));
}

static void move_load(balun_kernel *k, balun_instr *load, early_loads *early) {
  int registers = (int)balun_ceil_div(
      balun_max(load->count, 1) * (int64_t)balun_dtype_size(load->dtype), sizeof(int32_t));
  if (registers > early->registers)
    return;
  early->registers -= registers;

  balun_instr *moved = load;
  if (load->block != k->root) {
    // Lanes that sit the loop out load what its last lane does.
    const balun_block *loop = load->block;
    const balun_index *last = balun_index_constant(k->pool, loop->limit->high - 1);
    const balun_index *counters[] = {NULL, NULL, balun_index_min(loop->start, last)};
    balun_instr model = {BALUN_LOAD, .dtype = load->dtype, .count = load->count,
                         .buffer = load->buffer, .checked = load->checked};
    model.index = balun_index_substitute(load->index, counters);
    moved = load->replacement = balun_intern_value(k, &model);
  }
  balun_instr *pin = balun_new_instr(k, &(balun_instr){BALUN_PIN, .n_in = 1, .in = {moved}});
  if (load->buffer->is_stable)
    BALUN_PUSH(k->arena, early->stable, pin);
  else
    BALUN_PUSH(k->arena, early->fresh, pin);
}

void balun_kernel_prefetch(balun_kernel *k, int registers) {
  early_loads early = {.registers = registers};
  BALUN_EACH (x, k->root->order) {
    if (can_move(*x))
      move_load(k, *x, &early);
    if ((*x)->body && balun_block_steps((*x)->body) == 1)
      BALUN_EACH (inside, (*x)->body->order)
        if (can_move(*inside))
          move_load(k, *inside, &early);
  }

  balun_instrs effects = early.stable;
  BALUN_EACH (effect, k->root->effects) {
    BALUN_PUSH(k->arena, effects, *effect);
    if ((*effect)->kind == BALUN_AWAIT)
      BALUN_EACH (pin, early.fresh)
        BALUN_PUSH(k->arena, effects, *pin);
  }
  k->root->effects = effects;
  balun_kernel_order(k);
}
