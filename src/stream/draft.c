// What a kind of block may call while it is traced: its settings, its states and its parameters.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "stream/tracer.h"

void balun_draft_refuse(balun_draft *d, const char *format, ...) {
  balun_tracer *t = (balun_tracer *)d;
  balun_error cause;
  va_list args;
  va_start(args, format);
  balun_vfail(&cause, BALUN_INVALID, format, args);
  va_end(args);
  balun_throw(t->arena, BALUN_INVALID, "%s: %s", balun_traced_node(t)->kind->name, cause.message);
}

int balun_draft_variant(const balun_draft *d) {
  return balun_traced_node((const balun_tracer *)d)->kind->variant;
}

void *balun_draft_allocate(balun_draft *d, int64_t count, size_t item_bytes) {
  return balun_allocate(((balun_tracer *)d)->arena, count, item_bytes);
}

static balun_flow_setting find_setting(balun_tracer *t, const char *name) {
  const balun_flow_node *node = balun_traced_node(t);
  for (int i = 0; i < node->settings.count; i++)
    if (strcmp(node->settings.items[i].given.name, name) == 0) {
      t->asked[t->block][i] = true;
      return node->settings.items[i];
    }
  return (balun_flow_setting){.given.name = name};
}

balun_setting balun_draft_setting(balun_draft *d, const char *name) {
  return find_setting((balun_tracer *)d, name).given;
}

double balun_draft_number(balun_draft *d, const char *name, double otherwise) {
  balun_setting setting = balun_draft_setting(d, name);
  if (!setting.count)
    return otherwise;
  if (setting.count > 1 || setting.is_complex || !isfinite(setting.values[0]))
    balun_draft_refuse(d, "the %s must be one finite real number", name);
  return setting.values[0];
}

int64_t balun_draft_integer(balun_draft *d, const char *name, int64_t least) {
  double value = balun_draft_number(d, name, (double)least);
  if (value != floor(value) || value < (double)least || value > BALUN_LONGEST_STEP)
    balun_draft_refuse(d, "the %s is %.15g: expected %" PRId64 " to %d", name, value, least,
                       BALUN_LONGEST_STEP);
  return (int64_t)value;
}

static balun_tensor *declare(balun_tracer *t, const char *name, balun_dtype dtype,
                             balun_shape shape, const void *first) {
  if (!t->first_pass)
    return t->found.items[t->n_declared++].now;

  balun_flow_variable v = {.block = t->block, .dtype = dtype, .shape = shape};
  v.size_bytes = balun_array_bytes(dtype, &shape);
  v.first = first ? balun_duplicate(t->arena, first, v.size_bytes)
                  : balun_allocate(t->arena, v.size_bytes, 1);
  if (name) {
    v.name = balun_format(t->arena, "%s", name);
    v.restarts = find_setting(t, name).fresh;
  }
  v.now = balun_input(t->draft.g, "variable", dtype, shape);
  BALUN_PUSH(t->arena, t->found, v);
  return v.now;
}

balun_tensor *balun_draft_parameter(balun_draft *d, balun_dtype dtype, balun_shape shape,
                                    const void *data) {
  return declare((balun_tracer *)d, NULL, dtype, shape, data);
}

balun_tensor *balun_draft_table(balun_draft *d, const char *setting, balun_dtype dtype,
                                balun_shape shape, const void *data) {
  if (find_setting((balun_tracer *)d, setting).changed)
    return balun_draft_parameter(d, dtype, shape, data);
  return balun_constant(d->g, dtype, shape, data);
}

balun_tensor *balun_draft_state(balun_draft *d, const char *name, balun_dtype dtype,
                                balun_shape shape, const void *first) {
  return declare((balun_tracer *)d, name, dtype, shape, first);
}

void balun_draft_keep(balun_draft *d, balun_tensor *state, balun_tensor *next) {
  BALUN_EACH (v, ((balun_tracer *)d)->found)
    if (v->now == state)
      v->next = next;
}
