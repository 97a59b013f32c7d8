// Fetches the next work-group's data into the cache while this one computes.
//
// A kernel with several stages touches device memory only in its first and its last, and often in
// an order that no hardware prefetcher follows. On data too large for the cache, memory would then
// idle while the core computes, and the core while memory delivers. So every step of every task
// asks for its share of the lines that a later work-group will need.
#include "base/numbers.h"
#include "schedule/lower/lower.h"

enum { MOST_LINES_A_STEP = 48, SHORTEST_ROW_BYTES = 128 };

static int64_t line_bytes(const balun_target *target) {
  return target->lanes_are_threads ? 128 : 64;
}

// The box as rows that are contiguous in memory. Returns how many of its digits number the rows.
static int split_into_rows(const balun_region *region, int64_t *row_elements) {
  const balun_digits *digits = &region->array->digits;
  int d = digits->count;
  for (*row_elements = 1; d > 0;) {
    *row_elements *= region->box[--d].extent;
    if (region->box[d].extent < digits->digits[d].extent)
      break;
  }
  return d;
}

// Whether the region is part of an array too large for the cache, and worth fetching ahead.
static bool is_streamed(const balun_footprint *f, const balun_region *region) {
  const balun_target *target = &f->plan->target;
  const balun_array *array = region->array;
  int64_t row, item_bytes = (int64_t)balun_dtype_size(array->node->dtype);
  int64_t whole_bytes = balun_node_elements(array->node) * item_bytes,
          bytes = balun_region_bytes(region);
  int64_t cached_bytes = target->lanes_are_threads ? target->far_cache_bytes / 3
                                                   : target->own_cache_bytes * target->cores / 2;
  split_into_rows(region, &row);

  bool moves = false;
  for (int d = 0; d < array->digits.count; d++)
    moves = moves || region->box[d].start->variables;
  bool is_dense = region->is_result ? !target->lanes_are_threads
                                    : region->loads * (double)item_bytes >= 0.5 * (double)bytes;
  return moves && is_dense && !region->is_local && !array->destination &&
         array->kind != BALUN_ARRAY_CARRY && whole_bytes > cached_bytes &&
         row * item_bytes >= SHORTEST_ROW_BYTES && 3 * bytes < target->own_cache_bytes;
}

// Asks for line `number` of the region, in each plane.
static void fetch_line(balun_lowering *l, const balun_region *region,
                       const balun_index *const *origins, const balun_index *number,
                       int64_t line_elements, int64_t lines_in_row) {
  balun_array *array = region->array;
  int64_t row;
  int outer = split_into_rows(region, &row);
  const balun_index *digits[BALUN_MAX_RANK], *at[BALUN_MAX_RANK];
  const balun_index *rest = balun_index_div(number, lines_in_row);
  for (int d = array->digits.count - 1; d >= 0; d--) {
    digits[d] = balun_in_kernel(l, region->box[d].start, origins);
    if (d < outer) {
      digits[d] = balun_index_add(digits[d], balun_index_mod(rest, region->box[d].extent));
      rest = balun_index_div(rest, region->box[d].extent);
    }
  }
  balun_join_position(l->k->pool, &array->digits, array->node->shape.rank, digits, at);
  const balun_index *along = outer ? balun_index_mod(number, lines_in_row) : number;
  balun_fetch_device(l, array, at, balun_index_scale(along, line_elements));
}

void balun_fetch_ahead(balun_lowering *l, const balun_index *step, int64_t steps) {
  const balun_footprint *f = l->footprint;
  const balun_task *task = l->task;
  if (task->fetch_to <= task->fetch_from)
    return;
  const balun_index *origins[64] = {0};
  const balun_index *later = balun_index_shift(l->k->group, l->groups_ahead);
  balun_tile_origins(f, balun_index_min(later, balun_index_constant(l->k->pool, f->groups - 1)),
                     origins);

  BALUN_EACH (item, f->regions) {
    const balun_region *region = *item;
    if (!is_streamed(f, region))
      continue;
    int64_t row, item_bytes = (int64_t)balun_dtype_size(region->array->node->dtype);
    int64_t rows = balun_box_elements(region->box, split_into_rows(region, &row));
    int64_t line_elements = line_bytes(l->k->target) *
                            (balun_plane_elements(l->plan, region->array) ? 2 : 1) / item_bytes;
    int64_t lines_in_row = balun_ceil_div(row, line_elements), lines = rows * lines_in_row;
    int64_t first = (int64_t)(task->fetch_from * (double)lines),
            count = (int64_t)(task->fetch_to * (double)lines) - first;

    // Steps share a line if there are too few to go round.
    int64_t each = balun_min(balun_ceil_div(count, steps), MOST_LINES_A_STEP);
    const balun_index *start = balun_index_scale(step, each);
    if (count && count < steps)
      start = balun_index_div(step, steps / count);
    for (int64_t i = 0; i < each; i++)
      fetch_line(l, region, origins, balun_index_shift(start, first + i), line_elements,
                 lines_in_row);
  }
}
