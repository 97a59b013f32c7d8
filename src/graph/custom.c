// Packs a custom op into the constant that describes it, and reads and checks it again.
//
// The description is a row of texts, each ending in a zero byte: the name, the CUDA source and its
// three numbers, the C source and its one, the tape, the count of results, and for each of those a
// type, a rank and the dimensions. An empty source or tape is one that the op lacks.
#include "graph/custom.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "graph/verify.h"

enum { LONGEST_NAME = 64, MAX_LANES = 1024, MAX_DESCRIPTION_BYTES = 1 << 24 };

// ---- Writing

static void put_text(balun_text *out, const char *text) {
  balun_append(out, text ? text : "", text ? strlen(text) + 1 : 1);
}

static void put_number(balun_text *out, int64_t number) {
  balun_print(out, "%" PRId64, number);
  put_text(out, NULL);
}

static const balun_node *describe(balun_graph *g, const balun_custom_op *op) {
  balun_text out = {.arena = &g->arena};
  put_text(&out, op->name);
  put_text(&out, op->cuda.source);
  put_number(&out, op->cuda.groups);
  put_number(&out, op->cuda.lanes);
  put_number(&out, op->cuda.local_bytes);
  put_text(&out, op->c.source);
  put_number(&out, op->c.groups);
  if (op->tape)
    balun_tape_print(&out, op->tape);
  put_text(&out, NULL);

  put_number(&out, op->n_results);
  for (const balun_custom_result *r = op->results; r < op->results + op->n_results; r++) {
    put_text(&out, balun_dtype_name(r->dtype));
    put_number(&out, r->shape.rank);
    for (int k = 0; k < r->shape.rank; k++)
      put_number(&out, r->shape.dims[k]);
  }
  if (out.length > MAX_DESCRIPTION_BYTES)
    balun_throw(&g->arena, BALUN_UNSUPPORTED, "custom op %.64s: its sources are past 16 MiB",
                op->name);
  return balun_node_constant(g, BALUN_U8, &(balun_shape){1, {(int64_t)out.length}}, out.data);
}

const balun_node *balun_node_custom(balun_graph *g, const balun_custom_parts *parts) {
  const balun_node *in[1 + BALUN_MAX_CUSTOM_ARGUMENTS] = {describe(g, &parts->op)};
  balun_node model = {BALUN_OP_CUSTOM, .attr.number = parts->op.n_operands, .n_in = 1, .in = in};
  for (int i = 0; i < parts->op.n_operands; i++)
    in[model.n_in++] = parts->operands[i];
  for (int i = 0; parts->fallbacks && i < parts->op.n_results; i++)
    in[model.n_in++] = parts->fallbacks[i];

  balun_arena *scratch = balun_arena_child(&g->arena);
  balun_custom_parts_of(scratch, &model);
  balun_arena_release(scratch);
  return balun_node_intern(g, &model);
}

// ---- Reading

typedef struct {
  balun_arena *arena;
  const char *at, *end;
  const char *subject; // of messages
} reader;

static void require(const reader *r, bool holds, const char *otherwise) {
  if (!holds)
    balun_throw(r->arena, BALUN_INVALID, "%s: %s", r->subject, otherwise);
}

// NULL if it is empty.
static const char *get_text(reader *r) {
  const char *text = r->at;
  size_t length = strnlen(text, (size_t)(r->end - text));
  require(r, text + length < r->end, "its description ends early");
  r->at += length + 1;
  return length ? text : NULL;
}

static int64_t get_number(reader *r, const char *what, int64_t low, int64_t high) {
  const char *text = get_text(r);
  int64_t number = text ? strtoll(text, NULL, 10) : 0;
  if (number < low || number > high)
    balun_throw(r->arena, BALUN_INVALID, "%s: %s is %" PRId64 ", need %" PRId64 " to %" PRId64,
                r->subject, what, number, low, high);
  return number;
}

// The name goes into generated code.
static const char *get_name(reader *r) {
  static const char *const letters =
      "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  const char *name = get_text(r);
  r->subject = balun_format(r->arena, "custom op '%.*s'", LONGEST_NAME, name ? name : "");
  require(r, name && !name[strspn(name, letters)] && *name > '9' && strlen(name) <= LONGEST_NAME,
          "its name must be a C identifier of at most 64 characters");
  return name;
}

static balun_custom_result get_result(reader *r) {
  balun_custom_result result = {0};
  const char *type = get_text(r);
  while (!type || strcmp(type, balun_dtype_name(result.dtype)) != 0)
    require(r, ++result.dtype < BALUN_DTYPE_COUNT, "a result's type is unknown");

  result.shape.rank = (int)get_number(r, "a result's rank", 0, BALUN_MAX_RANK);
  for (int64_t k = 0, room = INT32_MAX; k < result.shape.rank; k++) {
    result.shape.dims[k] = get_number(r, "a result's dimension", 1, room);
    room /= result.shape.dims[k];
  }
  return result;
}

static balun_custom_op get_op(reader *r, bool with_tape) {
  balun_custom_op op = {.name = get_name(r)};
  op.cuda.source = get_text(r);
  op.cuda.groups = get_number(r, "cuda.groups", op.cuda.source != NULL, INT32_MAX);
  op.cuda.lanes = get_number(r, "cuda.lanes", op.cuda.source != NULL, MAX_LANES);
  op.cuda.local_bytes = get_number(r, "cuda.local_bytes", 0, INT32_MAX);
  op.c.source = get_text(r);
  op.c.groups = get_number(r, "c.groups", 0, INT32_MAX);

  const char *steps = get_text(r);
  if (steps && with_tape) {
    balun_tape tape = balun_tape_parse(r->arena, r->subject, steps);
    op.tape = balun_duplicate(r->arena, &tape, sizeof tape);
  }
  require(r, op.cuda.source || op.c.source || steps, "it has no source and no kernel");

  op.n_results = (int)get_number(r, "the count of results", 1, BALUN_MAX_CUSTOM_ARGUMENTS);
  balun_custom_result *results = BALUN_NEW(r->arena, balun_custom_result, op.n_results);
  for (int i = 0; i < op.n_results; i++)
    results[i] = get_result(r);
  op.results = results;
  return op;
}

balun_custom_result balun_custom_argument(const balun_custom_parts *parts,
                                          const balun_tape_step *step) {
  if (step->kind == BALUN_TAPE_RESULT)
    return parts->op.results[step->number];
  if (!balun_tape_is_argument(step))
    return (balun_custom_result){step->dtype, {1, {step->number}}};
  const balun_node *operand = parts->operands[step->number];
  return (balun_custom_result){operand->dtype, operand->shape};
}

static void check_tape(const reader *r, const balun_custom_parts *parts) {
  int n_stored = 0;
  require(r, !parts->op.tape->depth, "its kernel leaves a block open");
  BALUN_EACH (step, parts->op.tape->steps) {
    if (!balun_tape_is_buffer(step))
      continue;
    int count = step->kind == BALUN_TAPE_RESULT ? parts->op.n_results : parts->op.n_operands;
    require(r, !balun_tape_is_argument(step) || (step->number >= 0 && step->number < count),
            "its kernel declares an operand or a result that it lacks");
    balun_custom_result argument = balun_custom_argument(parts, step);
    require(r, argument.dtype == step->dtype,
            "its kernel declares an operand or a result with the wrong type");
    require(r, balun_tape_numbers(step->dtype, balun_shape_elements(&argument.shape)) <= INT32_MAX,
            "a buffer of its kernel is past the limit of 2^31 numbers");
    n_stored += step->kind == BALUN_TAPE_RESULT && step->stored != BALUN_NO_REF;
  }
  require(r, n_stored == parts->op.n_results, "its kernel never stores to one of its results");
}

static reader start_reading(balun_arena *arena, const balun_node *custom) {
  reader r = {arena, .subject = "a custom op"};
  require(&r,
          custom->op == BALUN_OP_CUSTOM && custom->n_in > custom->attr.number &&
              custom->in[0]->op == BALUN_OP_CONSTANT && custom->in[0]->dtype == BALUN_U8,
          "it has no description");
  r.at = custom->in[0]->data;
  r.end = r.at + balun_node_elements(custom->in[0]);
  return r;
}

balun_custom_op balun_custom_outline(balun_arena *arena, const balun_node *custom) {
  reader r = start_reading(arena, custom);
  return get_op(&r, false);
}

balun_custom_parts balun_custom_parts_of(balun_arena *arena, const balun_node *custom) {
  reader r = start_reading(arena, custom);
  balun_custom_parts parts = {get_op(&r, true), .operands = custom->in + 1};
  parts.op.n_operands = custom->attr.number;
  int n_fallbacks = custom->n_in - 1 - parts.op.n_operands;
  parts.fallbacks = n_fallbacks ? parts.operands + parts.op.n_operands : NULL;
  require(&r,
          parts.op.n_operands + parts.op.n_results <= BALUN_MAX_CUSTOM_ARGUMENTS &&
              (!n_fallbacks || n_fallbacks == parts.op.n_results),
          "it has the wrong number of operands");

  for (int i = 0; i < parts.op.n_operands; i++)
    require(&r, balun_node_elements(parts.operands[i]) > 0, "an operand is empty");
  for (int i = 0; i < n_fallbacks; i++)
    require(&r,
            parts.fallbacks[i]->dtype == parts.op.results[i].dtype &&
                balun_shapes_match(&parts.fallbacks[i]->shape, &parts.op.results[i].shape),
            "a fallback differs from its result in type or shape");
  if (parts.op.tape)
    check_tape(&r, &parts);
  return parts;
}

const balun_node *balun_node_custom_result(balun_graph *g, const balun_node *custom, int number) {
  balun_arena *scratch = balun_arena_child(&g->arena);
  balun_custom_result result = balun_custom_outline(scratch, custom).results[number];
  balun_arena_release(scratch);
  return balun_node_intern(g, &(balun_node){BALUN_OP_CUSTOM_RESULT, result.dtype, result.shape,
                                            .attr.number = number, .n_in = 1, .in = &custom});
}
