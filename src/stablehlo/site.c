// What a rule can ask about its op: attributes, declared results and regions. Each answer is
// checked, so that a rule can trust it.
#include "stablehlo/lower.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

_Noreturn void balun_site_invalid(const balun_site *s, const char *format, ...) {
  balun_error fault;
  va_list args;
  va_start(args, format);
  balun_vfail(&fault, BALUN_INVALID, format, args);
  va_end(args);
  balun_throw(s->arena, fault.status, "%s", fault.message);
}

_Noreturn void balun_site_refuse(const balun_site *s, const char *format, ...) {
  balun_error fault;
  va_list args;
  va_start(args, format);
  balun_vfail(&fault, BALUN_UNSUPPORTED, format, args);
  va_end(args);
  balun_throw(s->arena, fault.status, "%s is not supported", fault.message);
}

const balun_mlir_type *balun_site_result(const balun_site *s, int number) {
  if (number >= s->op->results.count || s->op->results.items[number]->is_tuple)
    balun_site_invalid(s, "result %d must be a tensor", number);
  return s->op->results.items[number];
}

const balun_mlir_region *balun_site_region(const balun_site *s, int number) {
  if (number >= s->op->regions.count)
    balun_site_invalid(s, "region %d is missing", number);
  return s->op->regions.items[number];
}

// The first spelling, for messages.
static const char *name_of(const balun_site *s, const char *names) {
  return balun_format(s->arena, "%.*s", (int)strcspn(names, "|"), names);
}

bool balun_site_has(const balun_site *s, const char *names) {
  return balun_mlir_find(&s->op->attributes, names) != NULL;
}

const balun_mlir_attribute *balun_site_attribute(const balun_site *s, const char *names) {
  const balun_mlir_attribute *attribute = balun_mlir_find(&s->op->attributes, names);
  if (!attribute)
    balun_site_invalid(s, "the attribute %s is missing", name_of(s, names));
  return attribute;
}

const char *balun_site_text(const balun_site *s, const char *names) {
  const char *text = balun_site_attribute(s, names)->text;
  if (!text)
    balun_site_invalid(s, "%s must be a name", name_of(s, names));
  return text;
}

int balun_site_choice(const balun_site *s, const char *names, const char *const *choices) {
  const char *text = balun_site_text(s, names);
  for (int i = 0; choices[i]; i++)
    if (strcmp(text, choices[i]) == 0)
      return i;
  balun_site_invalid(s, "%s cannot be %.60s", name_of(s, names), text);
}

static const void *decode(const balun_site *s, const balun_mlir_attribute *attribute,
                          balun_arena *arena, bool *is_splat) {
  if (attribute->kind == BALUN_MLIR_OPAQUE && attribute->type)
    balun_site_refuse(s, "a sparse constant or one in a resource");
  if (attribute->kind != BALUN_MLIR_DENSE || attribute->type->is_tuple)
    balun_site_invalid(s, "its value must be a dense tensor");
  if (attribute->type->unsupported)
    balun_site_refuse(s, "%s", attribute->type->unsupported);
  return balun_mlir_dense(&s->reader->source, attribute, arena, is_splat);
}

balun_tensor *balun_constant_of(const balun_site *s, const balun_mlir_attribute *attribute) {
  void **known = balun_table_slot(s->arena, &s->reader->constants, &attribute, sizeof(void *));
  if (*known)
    return *known;

  balun_arena *scratch = balun_arena_child(s->arena);
  bool is_splat;
  const void *data = decode(s, attribute, scratch, &is_splat);
  const balun_mlir_type *type = attribute->type;
  balun_tensor *x =
      balun_constant(s->g, type->dtype, is_splat ? (balun_shape){0} : type->shape, data);
  balun_arena_release(scratch);
  return *known = balun_filled(s->g, balun_narrowed(s->g, type, x), &type->shape);
}

static int put_integer(const balun_site *s, int64_t value, int capacity, int64_t *out) {
  if (capacity < 1)
    balun_site_invalid(s, "an attribute holds too many integers");
  if (value < -BALUN_MLIR_MAX_INTEGER || value > BALUN_MLIR_MAX_INTEGER)
    balun_site_refuse(s, "the attribute value %" PRId64 ", beyond 2^40,", value);
  *out = value;
  return 1;
}

int balun_integers_of(const balun_site *s, const balun_mlir_attribute *attribute, int capacity,
                      int64_t *out) {
  int count = 0;
  if (attribute->kind == BALUN_MLIR_WORD) {
    count = put_integer(s, balun_mlir_integer(&s->reader->source, attribute), capacity, out);
  } else if (attribute->kind == BALUN_MLIR_LIST) {
    BALUN_EACH (item, attribute->items)
      count += balun_integers_of(s, *item, capacity - count, out + count);
  } else if (attribute->type && balun_dtype_is(attribute->type->dtype, BALUN_BITS)) {
    bool is_splat;
    const void *data = decode(s, attribute, s->arena, &is_splat);
    while (count < balun_shape_elements(&attribute->type->shape)) {
      balun_element x = balun_element_load(attribute->type->dtype, data, is_splat ? 0 : count);
      count += put_integer(s, x.integer, capacity - count, out + count);
    }
  } else {
    balun_site_invalid(s, "%.60s must hold integers", attribute->name ? attribute->name : "a list");
  }
  return count;
}

void balun_site_integers(const balun_site *s, const char *names, int count, int64_t *out) {
  int64_t values[4 * BALUN_MAX_RANK];
  int found = balun_integers_of(s, balun_site_attribute(s, names), BALUN_COUNT(values), values);
  if (found != count)
    balun_site_invalid(s, "%s must have length %d, not %d", name_of(s, names), count, found);
  memcpy(out, values, (size_t)count * sizeof *out);
}

void balun_site_optional_integers(const balun_site *s, const char *names, int count, int64_t *out) {
  if (balun_site_has(s, names))
    balun_site_integers(s, names, count, out);
}

int64_t balun_site_integer(const balun_site *s, const char *names) {
  int64_t value;
  balun_site_integers(s, names, 1, &value);
  return value;
}

int64_t balun_site_integer_or(const balun_site *s, const char *names, int64_t absent) {
  return balun_site_has(s, names) ? balun_site_integer(s, names) : absent;
}

void balun_site_known(const balun_site *s, int operand, int count, int64_t *out) {
  const balun_node *x = s->in[operand]->node;
  const balun_tensor *original = balun_table_find(&s->reader->stand_ins, &x, sizeof(void *));
  if (original)
    x = original->node;
  if (balun_node_elements(x) != count || !balun_dtype_is(x->dtype, BALUN_INTEGERS))
    balun_site_invalid(s, "operand %d must hold %d integers", operand, count);

  for (int i = 0; i < count; i++) {
    int64_t position[BALUN_MAX_RANK], rest = i;
    for (int k = x->shape.rank - 1; k >= 0; rest /= x->shape.dims[k--])
      position[k] = rest % x->shape.dims[k];
    balun_element element;
    if (!balun_known_element(x, position, &element))
      balun_site_refuse(s, "a shape in operand %d that is not a constant", operand);
    put_integer(s, element.integer, 1, &out[i]);
  }
}

static int check_axis(const balun_site *s, int64_t axis, int rank) {
  if (axis < 0 || axis >= rank)
    balun_site_invalid(s, "dimension %" PRId64 " must be at least 0 and below %d", axis, rank);
  return (int)axis;
}

int balun_site_axis(const balun_site *s, const char *names, int rank) {
  return check_axis(s, balun_site_integer(s, names), rank);
}

balun_axes balun_axes_of(const balun_site *s, const balun_mlir_attribute *attribute, int rank) {
  int64_t values[BALUN_MAX_RANK];
  int count = attribute ? balun_integers_of(s, attribute, BALUN_MAX_RANK, values) : 0;
  balun_axes axes = {0};
  for (int i = 0; i < count; i++) {
    int axis = check_axis(s, values[i], rank);
    if (balun_axes_contain(&axes, axis))
      balun_site_invalid(s, "dimension %d is named twice", axis);
    axes.axes[axes.count++] = axis;
  }
  return axes;
}

balun_axes balun_site_axes(const balun_site *s, const char *names, int rank) {
  return balun_axes_of(s, balun_mlir_find(&s->op->attributes, names), rank);
}

static void read_steps(const balun_site *s, const char *names, int count, int64_t *out) {
  for (int k = 0; k < count; k++)
    out[k] = 1;
  balun_site_optional_integers(s, names, count, out);
  for (int k = 0; k < count; k++)
    if (out[k] < 1)
      balun_site_invalid(s, "%s must be positive", name_of(s, names));
}

void balun_site_windows(const balun_site *s, int count, balun_window *windows) {
  int64_t strides[BALUN_MAX_RANK], base[BALUN_MAX_RANK], window[BALUN_MAX_RANK];
  int64_t padding[2 * BALUN_MAX_RANK] = {0};
  read_steps(s, "window_strides|stride", count, strides);
  read_steps(s, "base_dilations|lhs_dilation|lhs_dilate", count, base);
  read_steps(s, "window_dilations|rhs_dilation|rhs_dilate", count, window);
  balun_site_optional_integers(s, "padding|pad", 2 * count, padding);

  const int64_t *pair = padding;
  for (int k = 0; k < count; k++, pair += 2)
    windows[k] = (balun_window){.stride = strides[k],
                                .pad_low = pair[0],
                                .pad_high = pair[1],
                                .base_dilation = base[k],
                                .window_dilation = window[k]};
}
