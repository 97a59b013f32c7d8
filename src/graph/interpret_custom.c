// The reference meaning of a custom op: its tape, run one work-group, iteration and step at a time.
// An op without a tape means its fallbacks.
#include "base/numbers.h"
#include "graph/custom.h"
#include "graph/interpret_values.h"

typedef struct {
  char *data;
  balun_dtype dtype; // of its numbers
  int64_t count;
} buffer;

typedef struct {
  const balun_tape_step *steps;
  balun_element *values, *next; // by step; the latter of carries
  buffer *buffers;              // by step
  int64_t group;
} runner;

static void run_steps(runner *r, int first, int end);

static bool is_carry_of(const runner *r, int step, int block) {
  return r->steps[step].kind == BALUN_TAPE_CARRY && r->steps[step].block == block;
}

static void run_block(runner *r, int block) {
  int end = r->steps[block].end;
  for (int64_t i = 0; i < r->steps[block].number; i++) {
    r->values[block].integer = i;
    run_steps(r, block + 1, end);
    for (int step = block; step < end; step++)
      if (is_carry_of(r, step, block))
        r->next[step] = r->values[r->steps[step].next];
    for (int step = block; step < end; step++)
      if (is_carry_of(r, step, block))
        r->values[step] = r->next[step];
  }
}

static balun_element access_buffer(runner *r, const balun_tape_step *step,
                                   const balun_element *in) {
  const buffer *b = &r->buffers[step->in[0]];
  int64_t at = in[1].integer;
  if (at < 0 || at >= b->count)
    return (balun_element){0};
  if (step->kind == BALUN_TAPE_STORE && (step->n_in == 3 || in[3].integer))
    balun_element_store(b->dtype, b->data, at,
                        balun_element_apply(BALUN_OP_CONVERT, step->dtype, b->dtype, &in[2]));
  return balun_element_load(b->dtype, b->data, at);
}

static void run_steps(runner *r, int first, int end) {
  for (int at = first; at < end; at++) {
    const balun_tape_step *step = &r->steps[at];
    balun_element in[4] = {0}, *out = &r->values[at];
    for (int i = 0; i < step->n_in; i++)
      in[i] = r->values[step->in[i]];

    if (step->kind == BALUN_TAPE_GRID) {
      out->integer = r->group;
    } else if (step->kind == BALUN_TAPE_LITERAL) {
      *out = balun_tape_literal(step);
    } else if (step->kind == BALUN_TAPE_CARRY && r->values[step->block].integer == 0) {
      *out = in[0];
    } else if (step->kind == BALUN_TAPE_LOAD || step->kind == BALUN_TAPE_STORE) {
      *out = access_buffer(r, step, in);
    } else if (step->kind == BALUN_TAPE_COMPUTE) {
      balun_dtype from = r->steps[step->in[step->n_in - 1]].dtype;
      *out = balun_element_apply(step->op, from, step->dtype, in);
    } else if (step->end) {
      run_block(r, at);
      at = step->end;
    }
  }
}

static buffer new_buffer(const balun_values *v, const balun_custom_parts *parts,
                         const balun_tape_step *step) {
  balun_custom_result form = balun_custom_argument(parts, step);
  int64_t count = balun_shape_elements(&form.shape);
  buffer b = {balun_allocate(v->scratch, (size_t)count, balun_dtype_size(form.dtype)),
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
    if (r.steps[at].kind == BALUN_TAPE_RESULT && r.steps[at].number == wanted)
      result = r.buffers[at].data;
  }
  for (; r.group < balun_max(t->groups, 1); r.group++)
    run_steps(&r, 0, t->steps.count);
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
