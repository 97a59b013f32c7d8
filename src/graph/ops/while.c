// From a general `while` to the simplest core loop that does the same.
//
// The body is traced twice. A probe, with every carry unknown, shows which carries never change and
// which count; a counter that the condition bounds gives the number of steps. In the second trace
// those are outer tensors and indices, so slices by a counter become plain views, and a carry that
// is only filled in row by row shows itself as a stack. Loops inside a probe are only probed, which
// keeps the number of traces linear in the depth of nesting.
#include "graph/ops/builder.h"
#include "graph/rewrite.h"

enum { MAX_DEPTH = 32 };

static const char *const op = "while";

typedef enum role { CARRIED, INVARIANT, COUNTER, STACKED } role;

typedef struct slot {
  role role;
  balun_tensor initial;
  const balun_node *inside, *next; // at the start and the end of a step, in the latest trace
  const balun_index *start;        // of a counter
  int64_t increment;
  const balun_node *row; // that each step adds to a stack
  bool backwards;        // the stack is filled from its end
  int number;            // among the core loop's results
} slot;

typedef struct loop {
  balun_graph *g;
  const balun_loop_config *config;
  bool owns_handler; // the callbacks are a user's, which no fault may jump through
  slot *slots;
  int steps; // or -1

  // Of the latest trace:
  int id, first_node;
  const balun_node *condition;
} loop;

// ---- Tracing

static jmp_buf *enter_callback(const loop *l) {
  jmp_buf *handler = l->g->arena.handler;
  if (l->owns_handler)
    l->g->arena.handler = NULL;
  return handler;
}

static void leave_callback(const loop *l, jmp_buf *handler) {
  balun_arena *arena = &l->g->arena;
  arena->handler = handler;
  if (arena->error.status)
    balun_throw(arena, arena->error.status, "%s", arena->error.message);
}

static balun_tensor **tensors_inside(const loop *l) {
  balun_tensor **tensors = BALUN_NEW(&l->g->arena, balun_tensor *, l->config->count);
  for (int k = 0; k < l->config->count; k++)
    tensors[k] = balun_tensor_of(l->g, l->slots[k].inside, l->slots[k].initial.lengths);
  return tensors;
}

static void trace_condition(loop *l) {
  balun_tensor **inside = tensors_inside(l);
  jmp_buf *handler = enter_callback(l);
  balun_tensor *condition = l->config->condition(l->g, inside, l->config->user);
  leave_callback(l, handler);

  l->condition = balun_operand(l->g, op, condition);
  if (l->condition->dtype != BALUN_BOOL || l->condition->shape.rank)
    balun_invalid(l->g, op, "the condition gave %s, need a boolean scalar",
                  balun_tensor_text(l->g, condition));
}

// A static carry takes the run-time lengths that the probe gives it.
static void accept_next(loop *l, int k, const balun_tensor *next) {
  balun_graph *g = l->g;
  slot *s = &l->slots[k];
  s->next = balun_operand(g, op, next);
  if (s->next->dtype != s->inside->dtype || !balun_shapes_match(&s->next->shape, &s->inside->shape))
    balun_invalid(g, op, "carry %d starts as %s, but the body gave %s", k,
                  balun_tensor_text(g, &s->initial), balun_tensor_text(g, next));

  for (int d = 0; d < s->next->shape.rank; d++) {
    if (!g->tracing.probing && !s->initial.lengths[d] && next->lengths[d])
      balun_unsupported(g, op, "axis %d of carry %d gets a run-time length only after two steps", d,
                        k);
    s->initial.lengths[d] = balun_shared_length(g, op, s->initial.lengths[d], next->lengths[d]);
  }
}

static void trace_body(loop *l) {
  balun_tensor **inside = tensors_inside(l);
  balun_tensor **next = BALUN_NEW(&l->g->arena, balun_tensor *, l->config->count);
  jmp_buf *handler = enter_callback(l);
  l->config->body(l->g, inside, next, l->config->user);
  leave_callback(l, handler);

  for (int k = 0; k < l->config->count; k++)
    accept_next(l, k, next[k]);
}

static const balun_index *step_of(const loop *l) {
  return balun_index_symbol(&l->g->pool, l->id, 0, l->steps - 1);
}

static const balun_node *count_after(balun_graph *g, const slot *s, const balun_index *steps) {
  const balun_node *x = s->initial.node;
  return balun_node_index(g, x->dtype, &x->shape,
                          balun_index_add_scaled(s->start, steps, s->increment));
}

// Carries are numbered by their slots until the loop is built.
static void trace(loop *l, bool probing) {
  balun_graph *g = l->g;
  l->first_node = g->nodes.count;
  l->id = balun_new_loop(g, g->tracing.loop);
  for (int k = 0; k < l->config->count; k++) {
    slot *s = &l->slots[k];
    const balun_node *x = s->initial.node;
    s->inside = s->role == INVARIANT ? x
                : s->role == COUNTER ? count_after(g, s, step_of(l))
                                     : balun_node_carry(g, l->id, k, x->dtype, &x->shape);
  }

  __typeof__(g->tracing) outside = g->tracing;
  g->tracing.loop = l->id;
  g->tracing.depth++;
  g->tracing.probing |= probing;
  if (l->steps < 0)
    trace_condition(l);
  trace_body(l);
  g->tracing = outside;
}

// Rewrites the latest trace where it stands.
static void rewrite_trace(loop *l, balun_rewriter *replace) {
  int count = l->config->count;
  const balun_node **roots = BALUN_NEW(&l->g->arena, const balun_node *, count + 1);
  for (int k = 0; k < count; k++)
    roots[k] = l->slots[k].role == STACKED ? l->slots[k].row : l->slots[k].next;
  roots[count] = l->condition;

  balun_rewrite(l->g, l->first_node, count + (l->steps < 0), roots, replace, l);
  for (int k = 0; k < count; k++)
    *(l->slots[k].role == STACKED ? &l->slots[k].row : &l->slots[k].next) = roots[k];
  l->condition = roots[count];
}

static slot *slot_of(const loop *l, const balun_node *x) {
  return x->op == BALUN_OP_CARRY && x->attr.loop == l->id ? &l->slots[x->attr.number] : NULL;
}

// ---- Invariants and counters

static const balun_node *replace_invariant(balun_graph *g, const balun_node *x, void *user) {
  (void)g;
  const slot *s = slot_of(user, x);
  return s && s->role == INVARIANT ? s->initial.node : NULL;
}

static void find_invariants(loop *l) {
  for (int k = 0; k < l->config->count; k++)
    if (l->slots[k].next == l->slots[k].inside)
      l->slots[k].role = INVARIANT;
  rewrite_trace(l, replace_invariant);
}

static bool is_known(balun_graph *g, const balun_node *x, int64_t *value) {
  const balun_index *index = balun_node_as_index(g, x);
  *value = index ? index->constant : 0;
  return index && balun_index_is_constant(index);
}

// Whether the slot is an integer that each step changes by a constant.
static bool find_increment(balun_graph *g, slot *s) {
  const balun_node *next = s->next;
  if (s->role != CARRIED || next->shape.rank || !balun_dtype_is(next->dtype, BALUN_INTEGERS) ||
      (next->op != BALUN_OP_ADD && next->op != BALUN_OP_SUB))
    return false;
  int own = next->op == BALUN_OP_ADD && next->in[1] == s->inside;
  if (next->in[own] != s->inside || !is_known(g, next->in[!own], &s->increment))
    return false;
  s->increment *= next->op == BALUN_OP_SUB ? -1 : 1;
  s->start = balun_node_as_index(g, s->initial.node);
  return s->start != NULL;
}

static bool stays_in_range(balun_graph *g, const slot *s, int64_t steps) {
  if (steps > INT32_MAX)
    return false;
  const balun_index *taken = balun_index_variable(&g->pool, 0, steps + 1);
  const balun_index *values = balun_index_add_scaled(s->start, taken, s->increment);
  return balun_index_apply(BALUN_OP_CONVERT, s->next->dtype, &values) != NULL;
}

// The steps until `gap`, which each one narrows by `rate`, fails the comparison with zero; or -1.
static int64_t steps_to_close(balun_op comparison, int64_t gap, int64_t rate) {
  if (comparison == BALUN_OP_NE)
    return rate && gap % rate == 0 && gap / rate >= 0 ? gap / rate : -1;
  gap += comparison == BALUN_OP_LE;
  return gap <= 0 ? 0 : rate <= 0 ? -1 : balun_ceil_div(gap, rate);
}

static int count_steps(loop *l) {
  const balun_node *test = l->condition;
  int64_t limit;
  if (is_known(l->g, test, &limit))
    return limit ? -1 : 0;
  if (test->op != BALUN_OP_LT && test->op != BALUN_OP_LE && test->op != BALUN_OP_NE)
    return -1;

  int side = !slot_of(l, test->in[0]), sign = side ? -1 : 1;
  slot *s = slot_of(l, test->in[side]);
  if (!s || !find_increment(l->g, s) || !balun_index_is_constant(s->start) ||
      !is_known(l->g, test->in[!side], &limit))
    return -1;
  int64_t steps =
      steps_to_close(test->op, sign * (limit - s->start->constant), sign * s->increment);
  return steps >= 0 && stays_in_range(l->g, s, steps) ? (int)steps : -1;
}

static void find_counters(loop *l) {
  l->steps = count_steps(l);
  for (slot *s = l->slots; l->steps > 1 && s < l->slots + l->config->count; s++)
    if (find_increment(l->g, s) && stays_in_range(l->g, s, l->steps))
      s->role = COUNTER;
}

// ---- Stacks

static const balun_node *overwriting(const slot *s) {
  return s->next->op == BALUN_OP_UPDATE ? s->next->in[0] : s->next;
}

// Sets `row` if each step overwrites another row of the carry, and together they cover it.
static void find_row(const loop *l, slot *s) {
  const balun_node *next = overwriting(s);
  if (next->op != BALUN_OP_CHOOSE || next->n_in != 2 || next->in[0] != s->inside ||
      next->shape.rank == 0 || next->shape.dims[0] != l->steps)
    return;

  balun_index_pool *pool = &l->g->pool;
  const balun_index *rows[] = {
      step_of(l), balun_index_sub(balun_index_constant(pool, l->steps - 1), step_of(l))};
  for (int backwards = 0; backwards < 2; backwards++)
    if (next->map[0] ==
        balun_index_equal(balun_index_variable(pool, 0, l->steps), rows[backwards])) {
      s->row = balun_take(l->g, next->in[1], 0, rows[backwards]);
      s->backwards = backwards;
    }
}

// Such a carry is a stack unless something reads it. What only its own overwriting needs does not
// count, and a carry that is read after all needs nothing more than its row and itself.
static void find_stacks(loop *l) {
  BALUN_LIST(const balun_node *) roots = {0};
  slot *end = l->slots + l->config->count;
  for (slot *s = l->slots; s < end; s++) {
    if (s->role != CARRIED)
      continue;
    find_row(l, s);
    BALUN_PUSH(&l->g->arena, roots, s->row ? overwriting(s)->in[1] : s->next);
  }

  const bool *read = balun_reachable(l->g, l->first_node, roots.count, roots.items);
  for (slot *s = l->slots; s < end; s++)
    if (s->row && !read[s->inside->id - l->first_node])
      s->role = STACKED;
}

// ---- The core loop

static const balun_node *renumber_carry(balun_graph *g, const balun_node *x, void *user) {
  const slot *s = slot_of(user, x);
  return s ? balun_node_carry(g, x->attr.loop, s->number, x->dtype, &x->shape) : NULL;
}

static int number_slots(loop *l, role wanted, int first) {
  int count = 0;
  for (int k = 0; k < l->config->count; k++)
    if (l->slots[k].role == wanted)
      l->slots[k].number = first + count++;
  return count;
}

// Returns NULL if nothing is left for a loop to do.
static const balun_node *build_loop(loop *l) {
  int n_carries = number_slots(l, CARRIED, 0), n_stacked = number_slots(l, STACKED, n_carries);
  if (n_carries + n_stacked == 0)
    return NULL;
  rewrite_trace(l, renumber_carry);

  const balun_node **initial = BALUN_NEW(&l->g->arena, const balun_node *, n_carries + n_stacked);
  const balun_node **next = BALUN_NEW(&l->g->arena, const balun_node *, n_carries + n_stacked);
  for (const slot *s = l->slots; s < l->slots + l->config->count; s++)
    if (s->role == CARRIED || s->role == STACKED) {
      initial[s->number] = s->initial.node;
      next[s->number] = s->role == STACKED ? s->row : s->next;
    }
  return balun_node_loop(l->g, &(balun_loop_parts){l->id, l->steps, l->condition, n_carries,
                                                   n_stacked, initial, next, next + n_carries});
}

static balun_tensor *final_value(const loop *l, const slot *s, const balun_node *core) {
  balun_graph *g = l->g;
  const balun_node *x = s->initial.node;
  if (s->role == COUNTER)
    x = count_after(g, s, balun_index_constant(&g->pool, l->steps));
  else if (s->role != INVARIANT)
    x = balun_node_result(g, core, s->number);
  balun_tensor *result = balun_tensor_of(g, x, s->initial.lengths);
  return s->role == STACKED && s->backwards ? balun_reverse(g, result, 0) : result;
}

// With no step or one, there is no loop.
static void unroll(loop *l, balun_tensor **carries) {
  for (int k = 0; k < l->config->count; k++)
    l->slots[k].inside = l->slots[k].next = l->slots[k].initial.node;
  l->g->tracing.depth++;
  if (l->steps == 1)
    trace_body(l);
  l->g->tracing.depth--;
  for (int k = 0; k < l->config->count; k++)
    carries[k] = balun_tensor_of(l->g, l->slots[k].next, l->slots[k].initial.lengths);
}

static void lower(loop *l, balun_tensor **carries) {
  trace(l, true);
  find_invariants(l);
  if (!l->g->tracing.probing) {
    find_counters(l);
    if (l->steps == 0 || l->steps == 1) {
      unroll(l, carries);
      return;
    }
    trace(l, false);
    if (l->steps > 0)
      find_stacks(l);
  }
  const balun_node *core = build_loop(l);
  for (int k = 0; k < l->config->count; k++)
    carries[k] = final_value(l, &l->slots[k], core);
}

void balun_while(balun_graph *g, const balun_loop_config *config, balun_tensor **carries) {
  BALUN_BUILDER(g, );
  BALUN_CHECK_GIVEN(g, op, config);
  BALUN_CHECK_GIVEN(g, op, config->condition);
  BALUN_CHECK_GIVEN(g, op, config->body);
  balun_check_amount(g, op, "a carry count of", config->count, 0);
  if (g->tracing.depth == MAX_DEPTH)
    balun_unsupported(g, op, "loops are nested more than %d deep", MAX_DEPTH);

  loop l = {g, config, .owns_handler = catcher_.arena != NULL, .steps = -1};
  l.slots = BALUN_NEW(&g->arena, slot, config->count);
  for (int k = 0; k < config->count; k++) {
    BALUN_CHECK_GIVEN(g, op, carries);
    l.slots[k].role =
        balun_is_empty(&balun_operand(g, op, carries[k])->shape) ? INVARIANT : CARRIED;
    l.slots[k].initial = *carries[k];
  }
  lower(&l, carries);
}
