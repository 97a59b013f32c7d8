// The static memory plan: intermediates between kernels, and each kernel's local memory.
// Blocks whose lives do not overlap share an address.
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "schedule/assemble/assembly.h"

enum { LOCAL_ALIGNMENT = 64 };

typedef struct {
  int first, last; // of its life
  int64_t size_bytes, *offset_bytes;
} lifetime;

typedef BALUN_LIST(lifetime) lifetimes;

static int by_birth(const void *a, const void *b) {
  const lifetime *x = a, *y = b;
  if (x->first != y->first)
    return x->first - y->first;
  return (y->size_bytes > x->size_bytes) - (y->size_bytes < x->size_bytes);
}

// Puts each block, in order of birth, in the lowest gap among the living. Returns the total size.
static int64_t pack(balun_arena *arena, const lifetimes *blocks) {
  BALUN_LIST(const lifetime *) living = {0}; // by address
  int64_t total = 0;
  if (blocks->count)
    qsort(blocks->items, (size_t)blocks->count, sizeof(lifetime), by_birth);
  BALUN_EACH (block, *blocks) {
    int kept = 0, at = 0;
    BALUN_EACH (other, living)
      if ((*other)->last >= block->first)
        living.items[kept++] = *other;
    living.count = kept;

    int64_t offset = 0;
    for (; at < living.count && *living.items[at]->offset_bytes < offset + block->size_bytes; at++)
      offset = *living.items[at]->offset_bytes + living.items[at]->size_bytes;
    *block->offset_bytes = offset;
    total = balun_max(total, offset + block->size_bytes);

    BALUN_PUSH(arena, living, block);
    memmove(living.items + at + 1, living.items + at, (size_t)(kept - at) * sizeof(void *));
    living.items[at] = block;
  }
  return total;
}

// ---- Device memory

void balun_place_intermediates(balun_plan *plan) {
  lifetimes blocks = {0};
  int *block_of = BALUN_NEW(plan->arena, int, plan->arrays.count);
  for (int number = 0; number < plan->kernels.count; number++)
    BALUN_EACH (region, plan->kernels.items[number]->regions) {
      balun_array *array = balun_memory_owner((*region)->array);
      if (!array->unit || array->is_output || ((*region)->is_local && !(*region)->is_exported))
        continue;
      if (!array->in_device_memory) {
        int64_t size_bytes = balun_device_bytes(plan, array) * balun_array_copies(array);
        array->in_device_memory = true;
        array->memory.kind = BALUN_MEMORY_SCRATCH;
        block_of[array->id] = blocks.count;
        int first = number - plan->kernels.items[number]->is_beside_previous;
        BALUN_PUSH(plan->arena, blocks, (lifetime){first, number, size_bytes, &array->memory.at});
      }
      blocks.items[block_of[array->id]].last = number;
    }

  // Whatever goes into a repeat or comes out of it must last through all its steps.
  for (int i = plan->repeats.count - 1; i >= 0; i--)
    BALUN_EACH (block, blocks) {
      balun_repeat repeat = plan->repeats.items[i];
      if (block->first < repeat.first && block->last >= repeat.first)
        block->last = (int)balun_max(block->last, repeat.end - 1);
      if (block->first > repeat.first && block->first < repeat.end && block->last >= repeat.end)
        block->first = repeat.first;
    }
  plan->scratch_bytes = plan->shared_scratch_bytes = pack(plan->arena, &blocks);
}

// ---- Local memory

static int64_t local_bytes(const balun_assembly *a, int region) {
  balun_dtype dtype = balun_stored_dtype(a->footprint->regions.items[region]->array->node->dtype);
  return balun_round_up(a->layouts[region]->size * (int64_t)balun_dtype_size(dtype),
                        LOCAL_ALIGNMENT);
}

static void touch(const balun_assembly *a, lifetime *lives, int region, int step) {
  lifetime *life = &lives[region];
  life->first = life->offset_bytes ? life->first : step;
  life->last = step;
  life->offset_bytes = &a->layouts[region]->offset_bytes;
}

static lifetime *find_lives(const balun_assembly *a) {
  int count = a->footprint->regions.count;
  lifetime *lives = BALUN_NEW(a->arena, lifetime, count);
  BALUN_LIST(int) open_loops = {0};
  BALUN_EACH (step, a->steps) {
    int at = step->turn;
    if (step->kind == BALUN_STEP_TASK) {
      touch(a, lives, step->region, at);
      BALUN_EACH (source, step->sources)
        touch(a, lives, *source, at);
    } else if (step->kind == BALUN_STEP_TEST || step->kind == BALUN_STEP_LEAVE) {
      touch(a, lives, balun_region_number(a->footprint, step->loop->condition), at);
    } else if (step->kind == BALUN_STEP_BEGIN) {
      BALUN_PUSH(a->arena, open_loops, at);
      BALUN_EACH (result, step->loop->results)
        if ((*result)->kind == BALUN_ARRAY_STACK && balun_region_of(a->footprint, *result))
          touch(a, lives, balun_region_number(a->footprint, *result), at);
    } else if (open_loops.count) {
      // What a loop took from before it must last through all its steps.
      int begin = open_loops.items[--open_loops.count];
      for (int i = 0; i < count; i++)
        if (lives[i].offset_bytes && lives[i].first <= begin && lives[i].last >= begin)
          lives[i].last = at;
    }
  }
  return lives;
}

int64_t balun_allocate_local(balun_assembly *a) {
  balun_plan *plan = a->footprint->plan;
  lifetime *lives = find_lives(a);
  // A kernel that runs beside another must keep clear of what that one has spilled.
  int64_t spilled_bytes =
      a->footprint->is_beside_previous ? plan->scratch_bytes : plan->shared_scratch_bytes;
  for (;;) {
    lifetimes blocks = {0};
    int largest = -1;
    for (int i = 0; i < a->footprint->regions.count; i++) {
      if (!a->layouts[i]->in_use || a->layouts[i]->is_spilled || !lives[i].offset_bytes)
        continue;
      lives[i].size_bytes = local_bytes(a, i);
      largest = largest < 0 || lives[i].size_bytes > lives[largest].size_bytes ? i : largest;
      BALUN_PUSH(a->arena, blocks, lives[i]);
    }

    int64_t total = pack(a->arena, &blocks);
    if (total <= plan->target.local_bytes)
      return total;

    // Each work-group gets a share of scratch memory instead.
    if (a->layouts[largest]->size * a->footprint->groups > INT32_MAX)
      balun_throw(plan->arena, BALUN_UNSUPPORTED,
                  "a loop's working set is past the limit of 2^31 numbers");
    a->layouts[largest]->is_spilled = true;
    a->layouts[largest]->offset_bytes = spilled_bytes;
    spilled_bytes +=
        balun_round_up(lives[largest].size_bytes * a->footprint->groups, BALUN_ARRAY_ALIGNMENT);
    plan->scratch_bytes = balun_max(plan->scratch_bytes, spilled_bytes);
  }
}

bool balun_share_memory(const balun_assembly *a, int region, int other) {
  const balun_layout *x = a->layouts[region], *y = a->layouts[other];
  return x->in_use && y->in_use && !x->is_spilled && !y->is_spilled &&
         x->offset_bytes < y->offset_bytes + local_bytes(a, other) &&
         y->offset_bytes < x->offset_bytes + local_bytes(a, region);
}
