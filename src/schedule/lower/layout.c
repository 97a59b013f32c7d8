// Lays out a region in local memory, by watching which of its digits the lanes move along.
//
// Readers go first, since an element is read more often than written: the digits that change most
// often from lane to lane go innermost. A writer that moves along others then pays for the
// transposition, with permutations on a CPU, and on a GPU with padding that spreads it over the
// banks.
#include <string.h>

#include "base/numbers.h"
#include "schedule/lower/lower.h"

enum { WATCHED_LANES = 192, ALIASING_BYTES = 2048, MAX_PHASES = 64 };

typedef int32_t lane_sample[BALUN_SAMPLE_LANES][BALUN_MAX_RANK];

// The value of an index in each of the first lanes.
static void watch(const balun_lowering *l, const balun_index *index, int count, int64_t *values) {
  int64_t variables[BALUN_FIRST_BOUND_VALUE] = {0};
  index = balun_known_part(index);
  for (int lane = 0; lane < count; lane++) {
    variables[BALUN_LANE_VARIABLE] = lane;
    if (l->k->target->lanes_are_threads)
      balun_first_counters(l->k->fence, variables);
    values[lane] = balun_index_evaluate(index, variables, NULL);
  }
}

static void take_sample(const balun_lowering *l, const balun_index *const *at, int count,
                        lane_sample sample) {
  for (int d = 0; d < count; d++) {
    int64_t values[BALUN_SAMPLE_LANES];
    watch(l, at[d], BALUN_SAMPLE_LANES, values);
    for (int lane = 0; lane < BALUN_SAMPLE_LANES; lane++)
      sample[lane][d] = (int32_t)values[lane];
  }
}

// `padding[i]` elements follow each row of the digits inside order[i].
static void set_strides(const balun_lowering *l, const balun_region *region, balun_layout *layout,
                        const int *padding) {
  const balun_target *target = &l->plan->target;
  balun_dtype dtype = region->array->node->dtype;
  bool is_complex = balun_dtype_is(dtype, BALUN_COMPLEXES), threads = target->lanes_are_threads;
  int64_t item_bytes = (int64_t)balun_dtype_size(balun_stored_dtype(dtype));
  int64_t unit = is_complex && threads ? 2 : 1, stride = unit, vector = l->k->lanes;
  int count = region->array->digits.count;

  for (int i = count - 1; i >= 0; i--) {
    int d = layout->order[i];
    if (!threads && i < count - layout->n_fast && layout->n_fast > 0) {
      // Rows start on whole vectors, and do not all fall in one set of the cache.
      stride = stride >= 4 * vector ? balun_round_up(stride, vector) : stride;
      stride += stride * item_bytes % ALIASING_BYTES == 0 && region->box[d].extent > 2 ? vector : 0;
    }
    stride += padding ? padding[i] * unit : 0;
    layout->strides[d] = stride;
    stride *= balun_ceil_div(region->box[d].extent, layout->phases[d]);
    if (layout->phases[d] > 1)
      stride = threads ? stride | unit : balun_round_up(stride, vector);
    layout->phase_strides[d] = stride;
    stride *= layout->phases[d];
  }

  stride = balun_round_up(stride, 64 / item_bytes);
  layout->imaginary = threads ? 1 : stride + (stride * item_bytes % ALIASING_BYTES ? 0 : vector);
  layout->copy = is_complex && !threads ? layout->imaginary + stride : stride;
  layout->size = layout->copy * (region->is_local ? balun_array_copies(region->array) : 1);
}

// Returns false if the lanes all access one element, which says nothing.
static bool choose_order(const balun_lowering *l, const balun_region *region, balun_layout *layout,
                         const balun_index *const *at) {
  int count = region->array->digits.count, changes[BALUN_MAX_RANK] = {0};
  int64_t steps[BALUN_MAX_RANK] = {0};
  layout->n_fast = 0;
  for (int d = 0; d < count; d++) {
    int64_t values[WATCHED_LANES];
    watch(l, at[d], WATCHED_LANES, values);
    for (int lane = 1; lane < WATCHED_LANES; lane++)
      changes[d] += values[lane] != values[lane - 1];
    bool even = values[2] - values[1] == values[1] - values[0] &&
                values[7] - values[0] == 7 * (values[1] - values[0]);
    steps[d] = even ? values[1] - values[0] : 0;
    layout->n_fast += changes[d] > 0;
    layout->phases[d] = 1;

    int place = d;
    for (; place > 0 && changes[layout->order[place - 1]] > changes[d]; place--)
      layout->order[place] = layout->order[place - 1];
    layout->order[place] = d;
  }

  // A decimating reader finds its samples side by side, if it can tell their phase without
  // dividing.
  int innermost = count ? layout->order[count - 1] : 0;
  int64_t step = steps[innermost];
  if (layout->n_fast && step > 1 && step <= MAX_PHASES && l->task->mapping.sum_spacing == 0 &&
      region->loads >= 3 * (double)balun_box_elements(region->box, count))
    layout->phases[innermost] = (int)step;
  return layout->n_fast > 0;
}

// Lanes that all start at multiples of some count are taken to access that many at once.
static int pack_of(const balun_region *region, const balun_layout *layout,
                   const lane_sample sample) {
  int count = region->array->digits.count, d = count ? layout->order[count - 1] : 0;
  int64_t pack = 16 / (int64_t)balun_dtype_size(region->array->node->dtype), moves = 0;
  for (int lane = 0; count && lane < BALUN_SAMPLE_LANES; lane++)
    moves = balun_gcd(moves, sample[lane][d] - sample[0][d]);
  return moves && layout->phases[d] == 1 ? (int)balun_gcd(pack, moves) : 1;
}

static int bank_passes(const balun_region *region, const balun_layout *layout,
                       const lane_sample sample) {
  balun_dtype dtype = region->array->node->dtype;
  int64_t offsets[BALUN_SAMPLE_LANES] = {0};
  for (int lane = 0; lane < BALUN_SAMPLE_LANES; lane++) {
    for (int d = 0; d < region->array->digits.count; d++)
      offsets[lane] += sample[lane][d] / layout->phases[d] * layout->strides[d] +
                       sample[lane][d] % layout->phases[d] * layout->phase_strides[d];
    offsets[lane] *= (int64_t)balun_dtype_size(balun_stored_dtype(dtype));
  }
  int pack = pack_of(region, layout, sample);
  return 16 / pack *
         balun_bank_passes(offsets, BALUN_SAMPLE_LANES, pack * (int64_t)balun_dtype_size(dtype));
}

static void choose_padding(const balun_lowering *l, const balun_region *region,
                           balun_layout *layout, const balun_index *const *at) {
  static const int pads[] = {0, 4, 2, 1, 8, 3};
  int count = region->array->digits.count, padding[BALUN_MAX_RANK] = {0};
  lane_sample written;
  take_sample(l, at, count, written);
  int unit = pack_of(region, layout, layout->sample);
  bool is_small = 4 * balun_region_bytes(region) < l->plan->target.local_bytes;
  int64_t most = layout->size + layout->size / (is_small && unit > 1 ? 2 : 7) + 64;
  double reads = fmax(1, region->loads / 4 / (double)balun_box_elements(region->box, count));

  for (int i = count - 2; i >= 0; i--) {
    double least = INFINITY;
    int best = 0;
    for (int p = 0; p < BALUN_COUNT(pads) && region->box[layout->order[i]].extent > 1; p++) {
      padding[i] = pads[p] * unit;
      set_strides(l, region, layout, padding);
      double passes = bank_passes(region, layout, written) +
                      reads * bank_passes(region, layout, layout->sample);
      if (passes < least && layout->size <= most) {
        least = passes;
        best = padding[i];
      }
    }
    padding[i] = best;
  }
  set_strides(l, region, layout, padding);
}

const balun_layout *balun_layout_for(balun_lowering *l, int number, const balun_index *const *at,
                                     bool writing) {
  const balun_region *region = l->footprint->regions.items[number];
  balun_layout *layout = l->layouts[number];
  bool may_pad = writing && !layout->is_padded && l->plan->target.lanes_are_threads;
  if (!l->is_trial || (layout->is_ordered && !may_pad))
    return layout;

  layout = l->layouts[number] = balun_duplicate(l->k->arena, layout, sizeof *layout);
  if (!layout->is_ordered) {
    layout->is_ordered = choose_order(l, region, layout, at) || writing;
    take_sample(l, at, region->array->digits.count, layout->sample);
    set_strides(l, region, layout, NULL);
  }
  if (may_pad)
    choose_padding(l, region, layout, at);
  layout->is_padded = may_pad;
  return layout;
}
