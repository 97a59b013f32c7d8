// Reads and writes elements of arrays, in device memory or in a work-group's local memory.
#include "base/numbers.h"
#include "schedule/lower/lower.h"

// The steps of spread loops come after the sizes.
static void name_steps(balun_lowering *l, int loop) {
  if (!loop)
    return;
  name_steps(l, balun_loop_parent(l->plan, loop));
  l->steps[loop] = balun_index_symbol(l->k->pool, l->k->n_sizes++, 0,
                                      l->plan->loops[loop]->node->attr.steps - 1);
}

// Spare lanes repeat the work of others.
static const balun_index *tile_of_lane(const balun_kernel *k, int64_t tiles) {
  if (tiles < k->lanes)
    return balun_index_min(k->lane, balun_index_constant(k->pool, tiles - 1));
  const balun_index *last = balun_index_constant(k->pool, tiles - k->lanes);
  return balun_index_add(balun_index_min(balun_index_scale(k->group, k->lanes), last), k->lane);
}

balun_lowering balun_start_lowering(const balun_footprint *f, balun_layout **layouts,
                                    balun_arena *arena, int lanes) {
  balun_plan *plan = f->plan;
  balun_lowering l = {plan, f, .layouts = layouts};
  l.k = balun_kernel_create(arena, &plan->g->pool, &plan->target,
                            balun_ceil_div(f->groups, f->is_in_lanes ? lanes : 1), lanes);
  l.k->n_sizes = plan->g->sizes.count;
  l.steps = BALUN_NEW(arena, const balun_index *, BALUN_FIRST_LOOP + plan->g->loop_parents.count);
  name_steps(&l, f->loop);
  balun_tile_origins(f, f->is_in_lanes ? tile_of_lane(l.k, f->groups) : l.k->group, l.origins);
  return l;
}

// A step reads one copy of a carry and writes the other. The start goes to copy 0.
static const balun_index *copy_in_use(const balun_lowering *l, const balun_array *carry,
                                      bool writing) {
  const balun_index *step = l->steps[carry->loop];
  if (!step || carry->is_in_place)
    return balun_index_constant(
        l->k->pool, writing || carry->is_in_place ? 0 : carry->unit->node->attr.steps & 1);
  const balun_index *read = balun_index_mod(step, 2);
  return writing ? balun_index_shift(balun_index_scale(read, -1), 1) : read;
}

const balun_index *balun_box_start(balun_lowering *l, balun_span span) {
  return balun_in_kernel(l, span.start, l->origins);
}

int balun_region_number(const balun_footprint *f, const balun_array *array) {
  for (int i = 0; i < f->regions.count; i++)
    if (f->regions.items[i]->array == array)
      return i;
  return -1;
}

// The constants are one argument, and so is all scratch memory.
static int argument_for(balun_lowering *l, balun_argument memory) {
  if (memory.kind == BALUN_MEMORY_CONSTANT || memory.kind == BALUN_MEMORY_SCRATCH)
    memory.at = 0;
  for (int i = 0; i < l->arguments.count; i++)
    if (l->arguments.items[i].kind == memory.kind && l->arguments.items[i].at == memory.at)
      return i;
  BALUN_PUSH(l->k->arena, l->arguments, memory);
  return l->k->n_arguments++;
}

void balun_make_endless(balun_lowering *l, balun_block *loop) {
  loop->is_endless = true;
  l->k->scratch_argument = argument_for(l, (balun_argument){BALUN_MEMORY_SCRATCH, 0});
}

// Where an element's parts are.
typedef struct {
  const balun_buffer *buffer;
  const balun_index *index;
  int64_t imaginary;
  const balun_index *inside; // whether the element is one that the buffer holds
} place;

static void **buffer_slot(balun_lowering *l, const balun_array *array, bool local) {
  int key = 2 * array->id + local;
  return balun_table_slot(l->k->arena, &l->buffers, &key, sizeof key);
}

static balun_buffer *new_device_buffer(balun_lowering *l, balun_array *array,
                                       const balun_index *size) {
  static const char *const names[] = {"input", "output", "constant", "scratch"};
  if (array->kind == BALUN_ARRAY_CONSTANT)
    balun_place_constant(l->plan, array);
  balun_memory_kind kind = array->memory.kind;
  bool is_port = kind == BALUN_MEMORY_INPUT || kind == BALUN_MEMORY_OUTPUT;
  const balun_region *region = balun_region_of(l->footprint, array);
  return balun_kernel_buffer(
      l->k, (balun_buffer){
                .name = balun_format(l->k->arena, "%s%d", names[kind],
                                     is_port ? (int)array->memory.at : array->id),
                .dtype = balun_stored_dtype(array->node->dtype),
                .argument = argument_for(l, array->memory),
                .offset_bytes = is_port ? 0 : array->memory.at,
                .size = size,
                .is_stable = kind == BALUN_MEMORY_INPUT || kind == BALUN_MEMORY_CONSTANT,
                .is_written = region && (region->is_result || region->is_exported),
                .has_slack = !is_port && !l->plan->target.lanes_are_threads,
            });
}

// Whether what is computed of the array may lie outside it.
static bool may_leave_axis(const balun_array *array, int axis) {
  if (array->kind == BALUN_ARRAY_STACK)
    return true;
  for (int d = 0; d < array->digits.count; d++)
    if (array->digits.digits[d].axis == axis)
      return array->digits.digits[d].extent * array->digits.digits[d].stride >
             array->node->shape.dims[axis];
  return false;
}

static place place_in_device(balun_lowering *l, balun_array *array, const balun_index *const *at,
                             bool writing) {
  const balun_shape *shape = &array->node->shape;
  balun_index_pool *pool = l->k->pool;
  bool is_complex = balun_dtype_is(array->node->dtype, BALUN_COMPLEXES);
  int64_t plane = balun_plane_elements(l->plan, array);
  place p = {.index = balun_index_constant(pool, 0), .imaginary = plane ? plane : 1};
  p.inside = balun_index_constant(pool, 1);

  const balun_index *stride = balun_index_constant(pool, is_complex && !plane ? 2 : 1);
  for (int k = shape->rank - 1; k >= 0; k--) {
    const balun_index *length = array->lengths ? array->lengths[k] : NULL;
    if (shape->dims[k] > 1)
      p.index = balun_index_add(p.index, balun_index_mul(at[k], stride));
    if (length)
      p.inside = balun_index_mul(p.inside, balun_index_less(at[k], length));
    if (writing && may_leave_axis(array, k))
      p.inside = balun_index_mul(p.inside, balun_index_within(at[k], shape->dims[k]));
    stride = length ? balun_index_mul(stride, length) : balun_index_scale(stride, shape->dims[k]);
  }

  int64_t other_copy = balun_array_copies(array) > 1 ? balun_copy_elements(l->plan, array) : 0;
  if (other_copy)
    p.index = balun_index_add_scaled(p.index, copy_in_use(l, array, writing), other_copy);

  void **buffer = buffer_slot(l, array, false);
  if (!*buffer)
    *buffer = new_device_buffer(l, array, balun_index_shift(stride, plane + other_copy));
  p.buffer = *buffer;
  return p;
}

static balun_buffer *new_local_buffer(balun_lowering *l, const balun_array *array,
                                      const balun_layout *layout) {
  balun_argument scratch = {BALUN_MEMORY_SCRATCH, 0};
  int64_t copies = layout->is_spilled ? l->k->groups : 1;
  return balun_kernel_buffer(l->k,
                             (balun_buffer){
                                 .name = balun_format(l->k->arena, "local%d", array->id),
                                 .dtype = balun_stored_dtype(array->node->dtype),
                                 .argument = layout->is_spilled ? argument_for(l, scratch) : -1,
                                 .offset_bytes = layout->offset_bytes,
                                 .size = balun_index_constant(l->k->pool, copies * layout->size),
                                 .is_written = true,
                                 .has_slack = !l->plan->target.lanes_are_threads,
                             });
}

// A halo may overhang any digit, which a position would fold into its neighbour. So an array that
// has its writer's digits is written by those.
void balun_digits_in_box(balun_lowering *l, const balun_region *region,
                         const balun_index *const *at, const balun_index *const *written,
                         const balun_index **digits) {
  bool by_digits = written && (region->array->kind == BALUN_ARRAY_STAGE || l->task->is_copy);
  if (!by_digits)
    balun_split_position(&region->array->digits, at, digits);
  for (int d = 0; d < region->array->digits.count; d++)
    digits[d] =
        balun_index_sub(by_digits ? written[d] : digits[d], balun_box_start(l, region->box[d]));
}

static place place_in_local(balun_lowering *l, int number, const balun_index *const *at,
                            const balun_index *const *written) {
  const balun_region *region = l->footprint->regions.items[number];
  const balun_array *array = region->array;
  const balun_index *digits[BALUN_MAX_RANK];
  bool writing = written;
  balun_digits_in_box(l, region, at, written, digits);

  const balun_layout *layout = balun_layout_for(l, number, digits, writing);
  place p = {.index = balun_index_scale(l->k->group, layout->is_spilled ? layout->size : 0),
             .imaginary = layout->imaginary,
             .inside = balun_index_constant(l->k->pool, 1)};
  for (int i = array->digits.count - 1; i >= 0; i--) {
    int d = layout->order[i];
    if (region->box[d].extent > 1) {
      const balun_index *row = balun_index_mod(digits[d], layout->phases[d]);
      const balun_index *column = balun_index_div(digits[d], layout->phases[d]);
      p.index = balun_index_add_scaled(p.index, column, layout->strides[d]);
      p.index = balun_index_add_scaled(p.index, row, layout->phase_strides[d]);
    }
    if (writing && array->kind != BALUN_ARRAY_STAGE && !l->task->is_copy)
      p.inside = balun_index_mul(p.inside, balun_index_within(digits[d], region->box[d].extent));
  }

  if (array->kind == BALUN_ARRAY_CARRY && region->is_local)
    p.index = balun_index_add_scaled(p.index, copy_in_use(l, array, writing), layout->copy);

  void **buffer = buffer_slot(l, array, true);
  if (!*buffer)
    *buffer = new_local_buffer(l, array, layout);
  p.buffer = *buffer;
  return p;
}

static balun_value load(balun_lowering *l, balun_dtype dtype, place p) {
  balun_value x = {balun_from_stored(l->k, dtype, balun_load(l->k, p.buffer, p.index)), NULL};
  if (balun_dtype_is(dtype, BALUN_COMPLEXES))
    x.im = balun_load(l->k, p.buffer, balun_index_shift(p.index, p.imaginary));
  return x;
}

static void store(balun_lowering *l, balun_dtype dtype, place p, balun_value value,
                  const balun_index *guard) {
  guard = balun_index_mul(guard, p.inside);
  balun_store(l->k, p.buffer, p.index, balun_to_stored(l->k, dtype, value.re), guard);
  if (balun_dtype_is(dtype, BALUN_COMPLEXES))
    balun_store(l->k, p.buffer, balun_index_shift(p.index, p.imaginary),
                balun_imaginary(l->k, value), guard);
}

balun_value balun_read_device(balun_lowering *l, balun_array *array, const balun_index *const *at) {
  return load(l, array->node->dtype, place_in_device(l, array, at, false));
}

void balun_fetch_device(balun_lowering *l, balun_array *array, const balun_index *const *at,
                        const balun_index *further) {
  place p = place_in_device(l, array, at, false);
  bool is_complex = balun_dtype_is(array->node->dtype, BALUN_COMPLEXES),
       has_planes = p.imaginary > 1;
  p.index = balun_index_add_scaled(p.index, further, is_complex && !has_planes ? 2 : 1);
  for (int64_t plane = 0; plane <= has_planes; plane++)
    balun_emit(l->k, &(balun_instr){BALUN_FETCH, .dtype = p.buffer->dtype, .buffer = p.buffer,
                                    .index = balun_index_shift(p.index, plane * p.imaginary)});
}

balun_value balun_read_array(balun_lowering *l, balun_array *array, const balun_index *const *at) {
  int number = balun_region_number(l->footprint, array);
  if (number >= 0 && l->registers && l->registers[number].now)
    return balun_read_registers(l, number, at);
  if (number >= 0 && l->layouts[number]->in_use)
    return load(l, array->node->dtype, place_in_local(l, number, at, NULL));

  // An array that the footprint does not know is only ever read outside its bounds.
  if (number < 0 && array->unit)
    return balun_value_literal(l->k, array->node->dtype, (balun_element){0});
  return balun_read_device(l, array, at);
}

// Where the task's element goes: for a loop's arrays, into a window or into the step's row.
static void position_in_array(balun_lowering *l, const balun_array *array, const balun_index **at) {
  if (l->task->visit.stage->update)
    balun_move_into_carry(l, l->task->visit.stage->update, at, at);
  if (array->kind != BALUN_ARRAY_STACK || l->task->is_copy)
    return;
  for (int k = array->node->shape.rank - 1; k > 0; k--)
    at[k] = at[k - 1];
  at[0] = l->steps[array->loop];
}

void balun_emit_element(balun_lowering *l, const balun_index *const *digits,
                        const balun_index *guard) {
  const balun_stage *stage = l->task->visit.stage;
  const balun_index *at[BALUN_MAX_RANK];
  balun_join_position(l->k->pool, &stage->digits, stage->node->shape.rank, digits, at);
  balun_value value = l->task->is_copy ? balun_read_device(l, stage->array, at)
                                       : balun_evaluate(l, stage->node, at);

  int number = balun_region_number(l->footprint, stage->array);
  balun_array *array = balun_memory_owner(stage->array);
  position_in_array(l, array, at);
  if (l->registers && l->registers[number].now) {
    balun_write_registers(l, number, at, digits, value);
    return;
  }
  if (l->layouts[number]->in_use) {
    store(l, array->node->dtype, place_in_local(l, number, at, digits), value, guard);
    if (!l->footprint->regions.items[number]->is_exported)
      return;
    for (int d = 0; d < stage->digits.count; d++)
      guard = balun_index_mul(guard, balun_index_within(digits[d], stage->digits.digits[d].extent));
  }
  store(l, array->node->dtype, place_in_device(l, array, at, true), value, guard);
}
