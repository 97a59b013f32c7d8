// How an array lies in device memory, and where the program's constants are.
#include <string.h>

#include "base/numbers.h"
#include "schedule/plan.h"

balun_dtype balun_stored_dtype(balun_dtype dtype) {
  return dtype == BALUN_BOOL ? BALUN_U8 : balun_dtype_real(dtype);
}

// Vectors want the real parts together. The planes are kept out of each other's cache sets.
int64_t balun_plane_elements(const balun_plan *plan, const balun_array *array) {
  if (plan->target.lanes_are_threads || array->is_output || array->kind == BALUN_ARRAY_INPUT ||
      array->is_interleaved || !balun_dtype_is(array->node->dtype, BALUN_COMPLEXES))
    return 0;
  return balun_round_up(balun_node_elements(array->node), 16) | 16;
}

int64_t balun_device_bytes(const balun_plan *plan, const balun_array *array) {
  int64_t elements = balun_max(balun_node_elements(array->node), balun_plane_elements(plan, array));
  return balun_round_up(elements * (int64_t)balun_dtype_size(array->node->dtype),
                        BALUN_ARRAY_ALIGNMENT);
}

int64_t balun_copy_elements(const balun_plan *plan, const balun_array *array) {
  return balun_device_bytes(plan, array) /
         (int64_t)balun_dtype_size(balun_stored_dtype(array->node->dtype));
}

void balun_place_constant(balun_plan *plan, balun_array *array) {
  if (array->in_device_memory)
    return;
  array->in_device_memory = true;
  array->memory = (balun_argument){BALUN_MEMORY_CONSTANT, plan->constant_bytes};
  plan->constant_bytes += balun_device_bytes(plan, array);
}

void *balun_gather_constants(balun_plan *plan) {
  char *bytes = balun_allocate(plan->arena, (size_t)plan->constant_bytes, 1);
  BALUN_EACH (item, plan->arrays) {
    const balun_array *array = *item;
    if (array->kind != BALUN_ARRAY_CONSTANT || !array->in_device_memory)
      continue;
    char *to = bytes + array->memory.at;
    const char *from = array->node->data;
    size_t count = (size_t)balun_node_elements(array->node),
           size = balun_dtype_size(array->node->dtype);
    size_t plane = (size_t)balun_plane_elements(plan, array), half = size / 2;
    if (!plane)
      memcpy(to, from, count * size);
    for (size_t i = 0; plane && i < count; i++) {
      memcpy(to + i * half, from + i * size, half);
      memcpy(to + (plane + i) * half, from + i * size + half, half);
    }
  }
  return bytes;
}
