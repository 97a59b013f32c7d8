// The reference meaning of a custom op: its tape, run one work-group, iteration and step at a time.
// An op without a tape means its fallbacks.
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "graph/custom.h"
#include "graph/interpret/values.h"

typedef struct {
  char *data;
  balun_dtype dtype; // of its numbers
  int64_t count;
} buffer;

typedef struct {
  const balun_tape_step *steps;
  balun_element *values, *next; // by step; the latter of carries
  buffer *buffers;              // by step
  int64_t group, iteration;
} runner;

// ---- Pairs, as two int16

static int pair_number(balun_pair_function f, int x, int y, double scale) {
  switch (f) {
  case BALUN_PAIR_ADD:
    return x + y;
  case BALUN_PAIR_SUBTRACT:
    return x - y;
  case BALUN_PAIR_SCALE:
    return (int)floor(x * trunc(scale * 32768) / 32768 + 0.5);
  case BALUN_PAIR_ABS:
    return abs(x);
  case BALUN_PAIR_RAMP:
    return x > 0 ? x : 0;
  case BALUN_PAIR_WITH_SIGN:
    return y < 0 ? -x : x;
  case BALUN_PAIR_SIGNED_AS:
    return x;
  default:
    return (int)balun_min(abs(x), abs(y)) * ((x < 0) == (y < 0) ? 1 : -1);
  }
}

static balun_element pair_of(int64_t low, int64_t high) {
  return (balun_element){.integer = (low & 0xffff) | (high & 0xffff) << 16};
}

static balun_element compute_pair(balun_pair_function f, const balun_element *in) {
  if (f == BALUN_PAIR_OF)
    return pair_of(in[0].integer, in[1].integer);
  int16_t low = (int16_t)in[0].integer, high = (int16_t)(in[0].integer >> 16);
  if (f == BALUN_PAIR_LOW || f == BALUN_PAIR_HIGH)
    return (balun_element){.re = f == BALUN_PAIR_LOW ? low : high};
  return pair_of(pair_number(f, low, (int16_t)in[1].integer, in[1].re),
                 pair_number(f, high, (int16_t)(in[1].integer >> 16), in[1].re));
}

// ---- Memory

static balun_element access_buffer(runner *r, const balun_tape_step *step,
                                   const balun_element *in) {
  const buffer *b = &r->buffers[step->in[0]];
  bool is_store = step->kind == BALUN_TAPE_STORE;
  int64_t at = in[1].integer;
  if (at < 0 || at >= b->count || (step->n_in == 3 + is_store && !in[step->n_in - 1].integer))
    return (balun_element){0};

  at += r->steps[step->in[0]].kind == BALUN_TAPE_PRIVATE ? r->iteration * b->count : 0;
  if (is_store)
    balun_element_store(b->dtype, b->data, at,
                        balun_element_apply(BALUN_OP_CONVERT, step->dtype, b->dtype, &in[2]));
  return balun_element_load(b->dtype, b->data, at);
}

static balun_element access_ring(runner *r, const balun_tape_step *step, const balun_element *in) {
  const balun_ref *ring = r->steps[step->in[0]].in;
  const buffer *b = &r->buffers[ring[0]];
  int64_t first = r->values[ring[1]].integer, length = r->values[ring[2]].integer;
  if (first < 0 || length < 1 || first + length > b->count)
    return (balun_element){0};

  int64_t number = balun_floor_mod(r->iteration + r->values[ring[3]].integer, 2 * length);
  int16_t *pair = (int16_t *)b->data + 2 * (first + number % length);
  int16_t *low = pair + number / length, *high = pair + 1 - number / length;
  if (step->kind == BALUN_TAPE_STORE_RING) {
    *low = (int16_t)in[1].integer;
    *high = (int16_t)(in[1].integer >> 16);
  }
  return pair_of(*low, *high);
}

// ---- Steps

static bool run_steps(runner *r, int first, int end);

static bool is_of(const runner *r, int step, balun_tape_kind kind, int block) {
  return r->steps[step].kind == kind && r->steps[step].block == block;
}

static void run_block(runner *r, int block) {
  const balun_tape_step *opening = &r->steps[block];
  int end = opening->end;
  for (int at = block; at < end; at++) {
    const balun_tape_step *step = &r->steps[at];
    if (is_of(r, at, BALUN_TAPE_CARRY, block))
      r->values[at] = r->values[step->in[0]];
    else if (is_of(r, at, BALUN_TAPE_REDUCE, block))
      r->values[at] = balun_element_identity(balun_tape_combiners[step->number], step->dtype);
  }

  int64_t count = opening->n_in ? r->values[opening->in[0]].integer : opening->number;
  bool is_last = false;
  for (int64_t i = 0; i < balun_min(count, opening->number) && !is_last; i++) {
    r->values[block].integer = i;
    r->iteration = opening->kind == BALUN_TAPE_PARALLEL ? i : r->iteration;
    is_last = run_steps(r, block + 1, end);
    for (int at = block; at < end; at++)
      if (is_of(r, at, BALUN_TAPE_CARRY, block))
        r->next[at] = r->values[r->steps[at].next];
    for (int at = block; at < end; at++)
      if (is_of(r, at, BALUN_TAPE_CARRY, block))
        r->values[at] = r->next[at];
  }
}

// Returns whether the loop around the steps is to end.
static bool run_steps(runner *r, int first, int end) {
  bool is_last = false;
  for (int at = first; at < end; at++) {
    const balun_tape_step *step = &r->steps[at];
    balun_element in[4] = {0}, *out = &r->values[at];
    for (int i = 0; i < step->n_in; i++)
      in[i] = r->values[step->in[i]];

    if (step->kind == BALUN_TAPE_LOAD || step->kind == BALUN_TAPE_STORE) {
      *out = access_buffer(r, step, in);
    } else if (step->kind == BALUN_TAPE_LOAD_RING || step->kind == BALUN_TAPE_STORE_RING) {
      *out = access_ring(r, step, in);
    } else if (step->kind == BALUN_TAPE_COMPUTE) {
      balun_dtype from = r->steps[step->in[step->n_in - 1]].dtype;
      *out = balun_element_apply(step->op, from, step->dtype, in);
    } else if (step->kind == BALUN_TAPE_PAIR) {
      *out = compute_pair((balun_pair_function)step->number, in);
    } else if (step->kind == BALUN_TAPE_REDUCE) {
      in[1] = *out;
      *out = balun_element_apply(balun_tape_combiners[step->number], step->dtype, step->dtype, in);
    } else if (step->kind == BALUN_TAPE_UNTIL) {
      is_last |= in[0].integer != 0;
    } else if (step->end) {
      run_block(r, at);
      at = step->end;
    }
  }
  return is_last;
}

// Literals and the group's number can be used even if the block that made them never runs.
static void run_group(runner *r, int n_steps) {
  for (int at = 0; at < n_steps; at++) {
    if (r->steps[at].kind == BALUN_TAPE_GRID)
      r->values[at].integer = r->group;
    else if (r->steps[at].kind == BALUN_TAPE_LITERAL)
      r->values[at] = balun_tape_literal(&r->steps[at]);
  }
  run_steps(r, 0, n_steps);
}

static buffer new_buffer(const balun_values *v, const balun_custom_parts *parts,
                         const balun_tape_step *step) {
  balun_custom_result form = balun_custom_argument(parts, step);
  int64_t count = balun_shape_elements(&form.shape);
  int64_t copies = step->kind == BALUN_TAPE_PRIVATE ? BALUN_MAX_PRIVATE_ITERATIONS : 1;
  buffer b = {balun_allocate(v->scratch, (size_t)(copies * count), balun_dtype_size(form.dtype)),
              balun_dtype_real(form.dtype), balun_tape_numbers(form.dtype, count)};
  if (step->kind != BALUN_TAPE_OPERAND)
    return b;

  balun_element *elements = BALUN_NEW(v->scratch, balun_element, count);
  balun_values_read(v, parts->operands[step->number], elements);
  for (int64_t i = 0; i < count; i++)
    balun_element_store(form.dtype, b.data, i, elements[i]);
  return b;
}

// Runs the whole tape, and returns the data of one result.
static const void *run_tape(const balun_values *v, const balun_custom_parts *parts, int wanted) {
  const balun_tape *t = parts->op.tape;
  runner r = {t->steps.items, .buffers = BALUN_NEW(v->scratch, buffer, t->steps.count)};
  r.values = BALUN_NEW(v->scratch, balun_element, t->steps.count);
  r.next = BALUN_NEW(v->scratch, balun_element, t->steps.count);

  const void *result = NULL;
  for (int at = 0; at < t->steps.count; at++) {
    if (balun_tape_is_buffer(&r.steps[at]))
      r.buffers[at] = new_buffer(v, parts, &r.steps[at]);
    if (r.steps[at].kind == BALUN_TAPE_VIEW)
      r.buffers[at].data = r.buffers[r.steps[at].in[0]].data;
    if (r.steps[at].kind == BALUN_TAPE_RESULT && r.steps[at].number == wanted)
      result = r.buffers[at].data;
  }
  for (; r.group < balun_max(t->groups, 1); r.group++)
    run_group(&r, t->steps.count);
  return result;
}

void balun_values_custom_result(const balun_values *v, const balun_node *x, balun_element *out) {
  balun_custom_parts parts = balun_custom_parts_of(v->scratch, x->in[0]);
  if (parts.op.tape) {
    const void *data = run_tape(v, &parts, x->attr.number);
    for (int64_t i = 0, count = balun_node_elements(x); i < count; i++)
      out[i] = balun_element_load(x->dtype, data, i);
  } else if (parts.fallbacks) {
    balun_values_read(v, parts.fallbacks[x->attr.number], out);
  } else {
    balun_throw(v->scratch, BALUN_UNSUPPORTED,
                "custom op '%s' has only source code, which the interpreter cannot run",
                parts.op.name);
  }
  balun_arena_release(v->scratch);
}
