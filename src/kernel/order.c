// Gives a kernel's floating values their places, and runs the passes that need them.
//
// Values go in depth first from the effects, which keeps few alive at once. Threads instead start
// their loads first and store last, since a GPU hides latency only with loads in flight.
#include "kernel/passes.h"

enum { EARLY_LOADS = 48 };

static void order_block(balun_kernel *k, balun_block *block);
static void place(balun_kernel *k, balun_instr **use);

static void place_bound(balun_kernel *k, const balun_index *index) {
  if (!index || !(index->variables & balun_variable_bit(BALUN_FIRST_BOUND_VALUE)))
    return;
  for (int i = 0; i < index->n_terms; i++) {
    const balun_atom *atom = index->terms[i].atom;
    if (atom->kind == BALUN_ATOM_VARIABLE && atom->id >= BALUN_FIRST_BOUND_VALUE)
      place(k, &k->bound.items[atom->id - BALUN_FIRST_BOUND_VALUE]);
    place_bound(k, atom->a);
    place_bound(k, atom->b);
  }
}

static void place_operands(balun_kernel *k, balun_instr *x) {
  for (int i = x->n_in - 1; x->kind == BALUN_FMA && i >= 0; i--) // the running sum first
    place(k, &x->in[i]);
  for (int i = 0; i < x->n_in; i++)
    place(k, &x->in[i]);
  place_bound(k, x->index);
  place_bound(k, x->guard);
}

static void place(balun_kernel *k, balun_instr **use) {
  while ((*use)->replacement)
    *use = (*use)->replacement;
  balun_instr *x = *use;
  if (x->mark == k->n_marks)
    return;
  x->mark = k->n_marks;
  place_operands(k, x);
  if (x->body) {
    place_bound(k, x->body->limit);
    order_block(k, x->body);
  }
  if (x->kind != BALUN_CARRIED)
    BALUN_PUSH(k->arena, x->block->order, x);
}

static bool is_early_load(const balun_instr *x) {
  return x->kind == BALUN_LOAD && x->buffer->argument >= 0 &&
         !(x->index->variables & balun_variable_bit(BALUN_FIRST_BOUND_VALUE));
}

// Moves the first loads from device memory to the front of a block that has no inner effects.
static void start_loads_early(balun_kernel *k, balun_block *block) {
  balun_instrs early = {0}, late = {0};
  int registers = 0;
  BALUN_EACH (x, block->order) {
    if (is_early_load(*x) && registers < EARLY_LOADS) {
      registers += (*x)->count ? (*x)->count : 1;
      BALUN_PUSH(k->arena, early, *x);
    } else {
      BALUN_PUSH(k->arena, late, *x);
    }
  }
  BALUN_EACH (x, late)
    BALUN_PUSH(k->arena, early, *x);
  block->order = early;
}

static void order_block(balun_kernel *k, balun_block *block) {
  block->order.count = 0;
  BALUN_EACH (carried, block->carried)
    place(k, carried);

  bool only_stores = true;
  BALUN_EACH (effect, block->effects)
    only_stores = only_stores && ((*effect)->kind == BALUN_STORE || (*effect)->kind == BALUN_FETCH);
  bool hide_latency = k->target->lanes_are_threads && only_stores && block->parent;
  if (hide_latency)
    BALUN_EACH (effect, block->effects)
      (*effect)->kind == BALUN_FETCH ? place(k, effect) : place_operands(k, *effect);

  BALUN_EACH (effect, block->effects)
    place(k, effect);
  BALUN_EACH (carried, block->carried)
    place(k, &(*carried)->next);
  if (hide_latency)
    start_loads_early(k, block);
}

void balun_kernel_order(balun_kernel *k) {
  k->n_marks++;
  order_block(k, k->root);
}

typedef struct {
  const balun_index *(*base_of)(balun_kernel *k, balun_instr *access);
  void (*merge)(balun_kernel *k, const balun_family *family);
} merger;

static void merge_in_block(balun_kernel *k, balun_block *block, const merger *m) {
  BALUN_LIST(balun_family *) families = {0};
  balun_table by_key = {0};
  BALUN_EACH (item, block->order) {
    balun_instr *x = *item;
    if (x->body)
      merge_in_block(k, x->body, m);
    k->current = block;
    const balun_index *base = x->buffer && x->kind != BALUN_FETCH ? m->base_of(k, x) : NULL;
    if (!base)
      continue;
    const void *key[] = {x->buffer, base, x->guard, x->kind == BALUN_STORE ? block : NULL};
    void **slot = balun_table_slot(k->arena, &by_key, key, sizeof key);
    if (!*slot) {
      balun_family family = {x->kind, x->buffer, base, x->guard, {0}};
      *slot = balun_duplicate(k->arena, &family, sizeof family);
      BALUN_PUSH(k->arena, families, *slot);
    }
    BALUN_PUSH(k->arena, ((balun_family *)*slot)->members, x);
  }

  // A family's new stores take the place of its last member.
  balun_instrs effects = block->effects;
  balun_table last_members = {0};
  BALUN_EACH (family, families) {
    k->current = block;
    block->effects = (balun_instrs){0};
    m->merge(k, *family);
    const balun_instr *last = (*family)->members.items[(*family)->members.count - 1];
    *balun_table_slot(k->arena, &last_members, &last->id, sizeof last->id) =
        balun_duplicate(k->arena, &block->effects, sizeof block->effects);
  }
  block->effects = (balun_instrs){0};
  BALUN_EACH (effect, effects) {
    const balun_instrs *added = balun_table_find(&last_members, &(*effect)->id, sizeof(int));
    if ((*effect)->replacement != *effect)
      BALUN_PUSH(k->arena, block->effects, *effect);
    for (int i = 0; added && i < added->count; i++)
      BALUN_PUSH(k->arena, block->effects, added->items[i]);
  }
}

void balun_merge_families(balun_kernel *k,
                          const balun_index *(*base_of)(balun_kernel *k, balun_instr *access),
                          void (*merge)(balun_kernel *k, const balun_family *family)) {
  merge_in_block(k, k->root, &(merger){base_of, merge});
  k->current = k->root;
}

void balun_kernel_finish(balun_kernel *k) {
  balun_kernel_order(k);
  if (k->target->lanes_are_threads)
    balun_pack_accesses(k);
  else
    balun_vectorize_accesses(k);
  balun_kernel_order(k);
}
