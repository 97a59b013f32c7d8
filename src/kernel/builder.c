// Builds a kernel's blocks, memory accesses and other instructions that need no simplifying.
#include <stddef.h>

#include "base/numbers.h"
#include "kernel/ir.h"

enum { MAX_DEPTH = 60, SLACK_BYTES = 512 };

balun_kernel *balun_kernel_create(balun_arena *arena, balun_index_pool *pool,
                                  const balun_target *target, int64_t groups, int lanes) {
  balun_kernel *k = BALUN_NEW(arena, balun_kernel, 1);
  *k = (balun_kernel){arena, pool, target, .groups = groups, .lanes = lanes, .resident_groups = 1};
  k->lane = balun_index_variable(pool, BALUN_LANE_VARIABLE, lanes);
  k->group = balun_index_variable(pool, BALUN_GROUP_VARIABLE, groups);
  k->root = k->current = k->fence = BALUN_NEW(arena, balun_block, 1);
  return k;
}

balun_buffer *balun_kernel_buffer(balun_kernel *k, balun_buffer model) {
  balun_buffer *buffer = balun_duplicate(k->arena, &model, sizeof model);
  BALUN_PUSH(k->arena, k->buffers, buffer);
  return buffer;
}

static balun_block *inner(balun_block *a, balun_block *b) {
  return a->depth >= b->depth ? a : b;
}

static balun_block *enclosing(const balun_kernel *k, int depth) {
  balun_block *block = k->current;
  while (block->depth > depth)
    block = block->parent;
  return block;
}

// Moves `home` inwards to hold the values bound in the index, and returns whether any varies.
static bool survey_bound(const balun_kernel *k, const balun_index *index, balun_block **home) {
  bool varying = false;
  if (!index || !(index->variables & balun_variable_bit(BALUN_FIRST_BOUND_VALUE)))
    return false;
  for (int i = 0; i < index->n_terms; i++) {
    const balun_atom *atom = index->terms[i].atom;
    if (atom->kind == BALUN_ATOM_VARIABLE && atom->id >= BALUN_FIRST_BOUND_VALUE) {
      const balun_instr *value = k->bound.items[atom->id - BALUN_FIRST_BOUND_VALUE];
      *home = inner(*home, value->block);
      varying |= value->varying;
    }
    varying |= survey_bound(k, atom->a, home);
    varying |= survey_bound(k, atom->b, home);
  }
  return varying;
}

balun_block *balun_home_of(const balun_kernel *k, const balun_index *index) {
  uint64_t counters = (index->variables & ~balun_variable_bit(BALUN_FIRST_BOUND_VALUE)) >> 2;
  balun_block *home = counters ? enclosing(k, 64 - __builtin_clzll(counters)) : k->root;
  survey_bound(k, index, &home);
  return home;
}

// Only vector targets ask, and their loops are the same for all lanes.
bool balun_index_varies(const balun_kernel *k, const balun_index *index) {
  balun_block *home = k->root;
  return (index->variables & balun_variable_bit(BALUN_LANE_VARIABLE)) ||
         survey_bound(k, index, &home);
}

static const balun_index *typical_value(const balun_atom *leaf, void *pool) {
  if (leaf->kind == BALUN_ATOM_SYMBOL)
    return balun_index_constant(pool, leaf->high);
  return leaf->id >= BALUN_FIRST_BOUND_VALUE ? balun_index_constant(pool, leaf->low) : NULL;
}

const balun_index *balun_known_part(const balun_index *index) {
  if (index->last_symbol < 0 && !(index->variables & balun_variable_bit(BALUN_FIRST_BOUND_VALUE)))
    return index;
  return balun_index_rewrite(index->pool, index, typical_value, index->pool);
}

balun_instr *balun_new_instr(balun_kernel *k, const balun_instr *model) {
  balun_instr *x = balun_duplicate(k->arena, model, sizeof *model);
  x->block = model->block ? model->block : k->current;
  x->id = k->n_instrs++;
  x->varying = x->contiguous || x->kind == BALUN_CARRIED || x->kind == BALUN_PERMUTE ||
               (x->index && balun_index_varies(k, x->index));
  for (int i = 0; i < x->n_in; i++)
    x->varying |= x->in[i]->varying;
  return x;
}

balun_instr *balun_intern_value(balun_kernel *k, const balun_instr *model) {
  balun_instr x = *model;
  x.block = x.block ? x.block : k->root;
  for (balun_block *block = k->current; block && x.kind != BALUN_LITERAL; block = block->parent)
    x.block = block->is_apart ? inner(x.block, block) : x.block;
  if (x.index)
    x.block = inner(x.block, balun_home_of(k, x.index));
  for (int i = 0; i < x.n_in; i++)
    x.block = inner(x.block, x.in[i]->block);

  _Static_assert(offsetof(balun_instr, in) == offsetof(balun_instr, checked) + 8, "no padding");
  size_t key_bytes = offsetof(balun_instr, in) + (size_t)x.n_in * sizeof(void *);
  void **slot = balun_table_slot(k->arena, &k->values, &x, key_bytes);
  if (!*slot)
    *slot = balun_new_instr(k, &x);
  return *slot;
}

void balun_emit(balun_kernel *k, const balun_instr *effect) {
  BALUN_PUSH(k->arena, k->current->effects, balun_new_instr(k, effect));
}

balun_instr *balun_literal(balun_kernel *k, balun_dtype dtype, balun_element value) {
  return balun_intern_value(k, &(balun_instr){BALUN_LITERAL, .dtype = dtype, .literal = value});
}

balun_instr *balun_number(balun_kernel *k, balun_dtype dtype, double value) {
  return balun_literal(k, dtype, balun_element_of(dtype, value));
}

balun_instr *balun_position(balun_kernel *k, balun_dtype dtype, const balun_index *index) {
  if (balun_index_is_constant(index))
    return balun_number(k, dtype, (double)index->constant);
  return balun_intern_value(k, &(balun_instr){BALUN_POSITION, .dtype = dtype, .index = index});
}

balun_instr *balun_part(balun_kernel *k, balun_instr *pack, int number) {
  return balun_intern_value(k, &(balun_instr){BALUN_PART, .dtype = pack->dtype, .count = number,
                                              .n_in = 1, .in = {pack}});
}

balun_instr *balun_exchange(balun_kernel *k, balun_instr *a, int lane_bits, int width) {
  balun_instr exchange = {BALUN_EXCHANGE,          .dtype = a->dtype, .count = lane_bits,
                          .width = (int16_t)width, .n_in = 1,         .in = {a}};
  exchange.block = k->current;
  return balun_intern_value(k, &exchange);
}

const balun_index *balun_bind(balun_kernel *k, balun_instr *value, int64_t extent) {
  if (value->kind == BALUN_LITERAL)
    return balun_index_constant(k->pool, value->literal.integer);
  const void *key[] = {value};
  void **slot = balun_table_slot(k->arena, &k->values, key, sizeof key);
  if (!*slot) {
    *slot = balun_duplicate(k->arena, &k->bound.count, sizeof(int));
    BALUN_PUSH(k->arena, k->bound, value);
  }
  return balun_index_variable(k->pool, BALUN_FIRST_BOUND_VALUE + *(int *)*slot, extent);
}

bool balun_may_overrun(const balun_buffer *buffer, const balun_index *index, int64_t count) {
  int64_t slack = buffer->has_slack ? SLACK_BYTES / (int64_t)balun_dtype_size(buffer->dtype) : 0;
  return index->low < -slack || index->high + count > buffer->size->low + slack;
}

balun_instr *balun_load(balun_kernel *k, const balun_buffer *buffer, const balun_index *index) {
  balun_instr load = {BALUN_LOAD, .dtype = buffer->dtype, .buffer = buffer, .index = index};
  load.block = buffer->is_written ? enclosing(k, k->fence->depth) : k->root;
  load.checked = balun_may_overrun(buffer, index, 1);
  return balun_intern_value(k, &load);
}

void balun_store(balun_kernel *k, const balun_buffer *buffer, const balun_index *index,
                 balun_instr *value, const balun_index *guard) {
  if (guard && balun_index_is(guard, 0))
    return;
  balun_instr store = {BALUN_STORE, .dtype = buffer->dtype, .buffer = buffer, .index = index};
  store.guard = guard && !balun_index_is(guard, 1) ? guard : NULL;
  store.in[store.n_in++] = value;
  balun_emit(k, &store);
}

balun_block *balun_loop_block(balun_kernel *k, balun_block *parent, const balun_index *start,
                              const balun_index *limit, int64_t stride) {
  if (parent->depth == MAX_DEPTH)
    balun_throw(k->arena, BALUN_UNSUPPORTED, "a kernel's loops nest more than %d deep", MAX_DEPTH);
  balun_block *block = BALUN_NEW(k->arena, balun_block, 1);
  *block =
      (balun_block){parent, parent->depth + 1, .start = start, .limit = limit, .stride = stride};
  block->counter = balun_index_variable(k->pool, 1 + block->depth, limit->high);
  block->loop = balun_new_instr(k, &(balun_instr){BALUN_LOOP, .block = parent, .body = block});
  return block;
}

balun_block *balun_open(balun_kernel *k, int64_t steps) {
  return k->current = balun_loop_block(k, k->current, balun_index_constant(k->pool, 0),
                                       balun_index_constant(k->pool, steps), 1);
}

void balun_close(balun_kernel *k) {
  balun_block *block = k->current;
  k->current = block->parent;
  BALUN_PUSH(k->arena, k->current->effects, block->loop);
}

balun_instr *balun_carried(balun_kernel *k, balun_block *loop, balun_instr *initial) {
  balun_instr *x = balun_new_instr(k, &(balun_instr){BALUN_CARRIED, .dtype = initial->dtype,
                                                     .block = loop, .n_in = 1, .in = {initial}});
  BALUN_PUSH(k->arena, loop->carried, x);
  return x;
}

balun_instr *balun_result(balun_kernel *k, balun_instr *carried) {
  balun_block *loop = carried->block;
  return balun_new_instr(k, &(balun_instr){BALUN_RESULT, .dtype = carried->dtype,
                                           .block = loop->parent, .n_in = 2,
                                           .in = {loop->loop, carried}});
}

void balun_first_counters(const balun_block *block, int64_t *variables) {
  if (!block->parent)
    return;
  balun_first_counters(block->parent, variables);
  int64_t start = balun_index_evaluate(block->start, variables, NULL);
  variables[1 + block->depth] = balun_min(start, block->limit->high - 1);
}

int64_t balun_block_steps(const balun_block *block) {
  return block->parent ? balun_ceil_div(block->limit->high - block->start->low, block->stride) : 1;
}
