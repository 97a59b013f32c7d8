// Checks the steps of a portable kernel, and turns them into text and back.
//
// What passes here can be replayed for any device with no further checks: types agree, values stay
// in their blocks, and no block loads from a buffer after storing to it.
#include "graph/tape.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

enum { MAX_STEPS = 1 << 14, MAX_DEPTH = 16, MAX_COUNT = 1 << 30 };

static const struct {
  const char *name;
  int operands;
} kinds[BALUN_TAPE_COMPUTE] = {
    {"operand", 0}, {"result", 0}, {"local", 0}, {"grid", 0},   {"literal", 0}, {"parallel", 0},
    {"loop", 0},    {"end", 0},    {"carry", 1}, {"update", 2}, {"load", 2},    {"store", 3},
};

static const char *name_of(const balun_tape_step *step) {
  return step->kind == BALUN_TAPE_COMPUTE ? balun_ops[step->op].name : kinds[step->kind].name;
}

static void require(const balun_tape *t, const balun_tape_step *step, bool holds,
                    const char *otherwise) {
  if (!holds)
    balun_throw(t->arena, BALUN_INVALID, "%s: step %d (%s): %s", t->name, t->steps.count,
                name_of(step), otherwise);
}

// ---- Operands

static balun_tape_step *earlier(const balun_tape *t, const balun_tape_step *step, int i) {
  require(t, step, step->in[i] >= 0 && step->in[i] < t->steps.count,
          "it takes something that is not on this tape");
  return &t->steps.items[step->in[i]];
}

static bool is_in_reach(const balun_tape *t, const balun_tape_step *x) {
  if (x->kind == BALUN_TAPE_LITERAL || x->kind == BALUN_TAPE_GRID)
    return true;
  balun_ref block = x->kind == BALUN_TAPE_CARRY ? t->steps.items[x->block].block : x->block;
  return !x->end && (block == BALUN_NO_REF || !t->steps.items[block].end);
}

static balun_dtype type_of(const balun_tape *t, const balun_tape_step *step, int i) {
  const balun_tape_step *x = earlier(t, step, i);
  require(t, step,
          !balun_tape_is_buffer(x) && x->kind != BALUN_TAPE_END && x->kind != BALUN_TAPE_UPDATE &&
              x->kind != BALUN_TAPE_STORE,
          "it needs a value");
  require(t, step, is_in_reach(t, x),
          "it takes a value of a block that has ended: pass it on in a carry or a local buffer");
  return x->dtype;
}

static void require_type(const balun_tape *t, const balun_tape_step *step, int i,
                         balun_dtype wanted) {
  balun_dtype got = type_of(t, step, i);
  if (got != wanted)
    require(t, step, false,
            balun_format(t->arena, "it needs %s, but got %s", balun_dtype_name(wanted),
                         balun_dtype_name(got)));
}

static balun_dtype value_type(balun_dtype dtype) {
  return balun_dtype_computed(balun_dtype_real(dtype));
}

static void require_value_type(const balun_tape *t, const balun_tape_step *step) {
  require(t, step, value_type(step->dtype) == step->dtype,
          "values are booleans, integers, float32 or float64");
}

static void require_count(const balun_tape *t, const balun_tape_step *step) {
  require(t, step, step->number >= 1 && step->number <= MAX_COUNT,
          "its count must be from 1 to 2^30");
}

// ---- Steps

static void check_argument(const balun_tape *t, const balun_tape_step *step) {
  BALUN_EACH (other, t->steps)
    require(t, step, other->kind != step->kind || other->number != step->number,
            "it is declared twice");
}

static void check_computation(const balun_tape *t, balun_tape_step *step) {
  balun_dtype from = type_of(t, step, step->n_in - 1);
  for (int i = 0; i < step->n_in; i++)
    require_type(t, step, i, step->op == BALUN_OP_SELECT && i == 0 ? BALUN_BOOL : from);
  if (!balun_dtype_is(from, balun_ops[step->op].types))
    require(t, step, false, balun_format(t->arena, "it cannot take %s", balun_dtype_name(from)));

  if (step->op == BALUN_OP_BITCAST)
    require(t, step,
            step->dtype != BALUN_BOOL && balun_dtype_size(step->dtype) == balun_dtype_size(from),
            "it needs two types of number of one size");
  else if (step->op != BALUN_OP_CONVERT)
    step->dtype = balun_op_result(step->op, from);
  require_value_type(t, step);
}

// The outermost open loop inside the parallel block.
static balun_ref loop_in_parallel(const balun_tape *t) {
  balun_ref loop = BALUN_NO_REF;
  for (balun_ref block = t->block; block != t->parallel; block = t->steps.items[block].block)
    loop = block;
  return loop;
}

static void check_access(balun_tape *t, balun_tape_step *step) {
  static const char *const hazard = "it may load what this parallel block has stored: use a carry, "
                                    "or another block";
  balun_tape_step *buffer = earlier(t, step, 0);
  require(t, step, balun_tape_is_buffer(buffer), "it needs a buffer");
  require_type(t, step, 1, BALUN_I32);
  step->dtype = value_type(buffer->dtype);
  if (buffer->kind == BALUN_TAPE_OPERAND) {
    require(t, step, step->kind == BALUN_TAPE_LOAD, "an operand can only be loaded");
    return;
  }

  require(t, step, t->parallel != BALUN_NO_REF, "it must be in a parallel block");
  if (step->kind == BALUN_TAPE_LOAD) {
    require(t, step, buffer->stored < t->parallel, hazard);
    buffer->loaded = t->steps.count;
    return;
  }
  require_type(t, step, 2, step->dtype);
  if (step->n_in == 4)
    require_type(t, step, 3, BALUN_BOOL);
  balun_ref loop = loop_in_parallel(t);
  require(t, step, loop == BALUN_NO_REF || buffer->loaded < loop, hazard);
  buffer->stored = t->steps.count;
}

static void open_block(balun_tape *t, balun_tape_step *step) {
  require_count(t, step);
  require(t, step, t->depth++ < MAX_DEPTH, "blocks nest more than 16 deep");
  step->dtype = BALUN_I32;
  t->block = t->steps.count;
  if (step->kind == BALUN_TAPE_PARALLEL) {
    require(t, step, t->parallel == BALUN_NO_REF, "parallel blocks do not nest");
    t->parallel = t->block;
  }
}

static void close_block(balun_tape *t, const balun_tape_step *step) {
  require(t, step, t->depth-- > 0, "no block is open");
  if (t->parallel == t->block)
    t->parallel = BALUN_NO_REF;
  t->steps.items[t->block].end = t->steps.count;
  t->block = t->steps.items[t->block].block;
}

static void check_carry(const balun_tape *t, balun_tape_step *step) {
  require(t, step, t->depth && t->block != t->parallel, "it must be directly inside a loop");
  step->dtype = type_of(t, step, 0);
  step->next = t->steps.count;
  require(t, step, step->in[0] < t->block || earlier(t, step, 0)->kind == BALUN_TAPE_LITERAL,
          "its first value must be a number, or be made before the loop");
}

static void check_update(const balun_tape *t, const balun_tape_step *step) {
  balun_tape_step *carry = earlier(t, step, 0);
  require(t, step, carry->kind == BALUN_TAPE_CARRY && carry->block == t->block,
          "it needs a carry of the loop that it is directly inside");
  require(t, step, carry->next == step->in[0], "a carry is updated once");
  require_type(t, step, 1, carry->dtype);
  carry->next = step->in[1];
}

static void check_step(balun_tape *t, balun_tape_step *step) {
  switch (step->kind) {
  case BALUN_TAPE_OPERAND:
  case BALUN_TAPE_RESULT:
    check_argument(t, step);
    break;
  case BALUN_TAPE_LOCAL:
    require_count(t, step);
    break;
  case BALUN_TAPE_GRID:
    require_count(t, step);
    require(t, step, !t->groups, "a kernel has one grid");
    t->groups = step->number;
    step->dtype = BALUN_I32;
    break;
  case BALUN_TAPE_LITERAL:
    require_value_type(t, step);
    step->number = step->dtype == BALUN_BOOL ? step->number != 0 : step->number;
    break;
  case BALUN_TAPE_PARALLEL:
  case BALUN_TAPE_LOOP:
    open_block(t, step);
    break;
  case BALUN_TAPE_END:
    close_block(t, step);
    break;
  case BALUN_TAPE_CARRY:
    check_carry(t, step);
    break;
  case BALUN_TAPE_UPDATE:
    check_update(t, step);
    break;
  case BALUN_TAPE_LOAD:
  case BALUN_TAPE_STORE:
    check_access(t, step);
    break;
  case BALUN_TAPE_COMPUTE:
    check_computation(t, step);
    break;
  }
}

balun_tape balun_tape_start(balun_arena *arena, const char *name) {
  return (balun_tape){arena, name, .block = BALUN_NO_REF, .parallel = BALUN_NO_REF};
}

balun_ref balun_tape_add(balun_tape *t, balun_tape_step step) {
  if (t->steps.count == MAX_STEPS)
    balun_throw(t->arena, BALUN_UNSUPPORTED, "%s: a kernel has at most %d steps: use a loop",
                t->name, MAX_STEPS);
  int operands =
      step.kind == BALUN_TAPE_COMPUTE ? balun_ops[step.op].operands : kinds[step.kind].operands;
  require(t, &step, step.n_in == operands || (step.kind == BALUN_TAPE_STORE && step.n_in == 4),
          "it has the wrong number of operands");
  require(t, &step, (unsigned)step.dtype < BALUN_DTYPE_COUNT, "its type is unknown");

  step.block = t->block;
  step.loaded = step.stored = BALUN_NO_REF;
  check_step(t, &step);
  BALUN_PUSH(t->arena, t->steps, step);
  return t->steps.count - 1;
}

// ---- Text

void balun_tape_print(balun_text *text, const balun_tape *t) {
  BALUN_EACH (step, t->steps) {
    balun_print(text, "%s %s %" PRId64, name_of(step), balun_dtype_name(step->dtype), step->number);
    for (int i = 0; i < step->n_in; i++)
      balun_print(text, " %d", step->in[i]);
    balun_print(text, "\n");
  }
}

static bool accept_word(const char **at, const char *word) {
  size_t length = strlen(word);
  bool found = strncmp(*at, word, length) == 0 && (*at)[length] == ' ';
  *at += found ? length + 1 : 0;
  return found;
}

static bool accept_number(const char **at, int64_t *number) {
  char *end;
  *number = strtoll(*at, &end, 10);
  bool found = end != *at;
  *at = end;
  return found;
}

static bool accept_step(const char **at, balun_tape_step *step) {
  while (step->kind < BALUN_TAPE_COMPUTE && !accept_word(at, kinds[step->kind].name))
    step->kind++;
  while (step->kind == BALUN_TAPE_COMPUTE && !accept_word(at, balun_ops[step->op].name))
    if (!balun_op_is_elementwise(++step->op))
      return false;
  while (!accept_word(at, balun_dtype_name(step->dtype)))
    if (++step->dtype == BALUN_DTYPE_COUNT)
      return false;

  bool found = accept_number(at, &step->number);
  for (int64_t ref; found && **at == ' ' && step->n_in < BALUN_COUNT(step->in);) {
    found = accept_number(at, &ref) && ref >= 0 && ref < MAX_STEPS;
    step->in[step->n_in++] = (balun_ref)ref;
  }
  return found && *(*at)++ == '\n';
}

balun_tape balun_tape_parse(balun_arena *arena, const char *name, const char *text) {
  balun_tape t = balun_tape_start(arena, name);
  while (*text) {
    balun_tape_step step = {0};
    if (!accept_step(&text, &step))
      balun_throw(arena, BALUN_INVALID, "%s: step %d of its kernel cannot be read", name,
                  t.steps.count);
    balun_tape_add(&t, step);
  }
  return t;
}
