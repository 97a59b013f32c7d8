// Loops: their values, and the counters, invariants and stacks that are found in them.
#include "graph_fixture.h"

// Carry 0 counts by `increment` while `carry comparison limit` holds.
typedef struct counted {
  balun_function comparison;
  balun_tensor *limit;
  int increment;
  int depth, *n_traces;  // of the loops nested in the body
  bool backwards, peeks; // how a scan's body uses its results
} counted;

static balun_tensor *sum(balun_tensor *x, balun_tensor *y) {
  return balun_binary(g, BALUN_ADD, x, y);
}

static balun_tensor *go_on(balun_graph *graph, balun_tensor *const *carries, void *user) {
  const counted *c = user;
  return balun_binary(graph, c->comparison, carries[0], c->limit);
}

static void advance(balun_tensor *const *carries, balun_tensor **next, const counted *c) {
  next[0] = sum(carries[0], balun_scalar(g, balun_tensor_dtype(carries[0]), c->increment));
}

static balun_loop_parts only_loop(void) {
  assert_int_equal(count_nodes(BALUN_OP_LOOP), 1);
  const bool *live = balun_live_nodes(g, &memory);
  int id = 0;
  while (!live[id] || g->nodes.items[id]->op != BALUN_OP_LOOP)
    id++;
  return balun_loop_parts_of(g->nodes.items[id]);
}

// Carry 1 adds up the counter.
static void total_body(balun_graph *graph, balun_tensor *const *carries, balun_tensor **next,
                       void *user) {
  advance(carries, next, user);
  next[1] = sum(carries[1], balun_convert(graph, carries[0], BALUN_F32));
}

static void counters_give_the_number_of_steps(void **state) {
  (void)state;
  static const struct {
    balun_dtype dtype;
    int start;
    balun_function comparison;
    int limit, increment, end, total, steps; // 0 steps: no loop
  } cases[] = {
      {BALUN_I32, 0, BALUN_LESS, 4, 1, 4, 6, 4},
      {BALUN_I64, 1, BALUN_LESS_EQUAL, 7, 3, 10, 12, 3},
      {BALUN_I32, 5, BALUN_GREATER, 0, -2, -1, 9, 3},
      {BALUN_I32, 6, BALUN_NOT_EQUAL, 0, -2, 0, 12, 3},
      {BALUN_I32, 4, BALUN_LESS, 4, 1, 4, 0, 0},
      {BALUN_I32, 3, BALUN_LESS, 4, 1, 4, 3, 0},
      {BALUN_I8, 100, BALUN_GREATER, 0, 20, -116, 220, -1},
      {BALUN_U8, 0, BALUN_LESS, 250, 100, 252, 2772, -1},
  };
  for (int k = 0; k < BALUN_COUNT(cases); k++) {
    fresh_graph();
    counted c = {cases[k].comparison, balun_scalar(g, cases[k].dtype, cases[k].limit),
                 .increment = cases[k].increment};
    balun_tensor *carries[] = {balun_scalar(g, cases[k].dtype, cases[k].start),
                               INPUT(BALUN_F32, SCALAR, 0)};
    balun_while(g, &(balun_loop_config){2, go_on, total_body, &c}, carries);
    EXPECT(carries[0], cases[k].end);
    EXPECT(carries[1], cases[k].total);
    assert_int_equal(count_nodes(BALUN_OP_LOOP) ? only_loop().steps : 0, cases[k].steps);
  }
}

static void a_limit_may_be_data(void **state) {
  (void)state;
  counted c = {BALUN_LESS, INPUT(BALUN_I32, SCALAR, 5), .increment = 1};
  balun_tensor *carries[] = {integer(0), balun_scalar(g, BALUN_F32, 0)};
  balun_while(g, &(balun_loop_config){2, go_on, total_body, &c}, carries);
  EXPECT(carries[1], 10);
  assert_int_equal(only_loop().steps, -1);
}

// As JAX writes a scan. The carries are the counter, the inputs, the results and a running total.
static void scan_body(balun_graph *graph, balun_tensor *const *carries, balun_tensor **next,
                      void *user) {
  const counted *c = user;
  advance(carries, next, c);
  balun_tensor *row =
      c->backwards ? balun_binary(graph, BALUN_SUBTRACT, integer(2), carries[0]) : carries[0];
  balun_tensor *start[] = {row, integer(0)};
  next[1] = carries[1];
  next[3] = sum(carries[3], balun_dynamic_slice(graph, carries[1], start, LIST(int64_t, 1, 2)));
  if (c->peeks)
    next[3] = sum(next[3], balun_slice(graph, carries[2], NULL, LIST(int64_t, 1, 2), NULL));
  next[2] = balun_dynamic_update_slice(graph, carries[2], next[3], start);
}

static balun_tensor *scan(counted c, balun_tensor *x, int steps) {
  c.comparison = BALUN_LESS;
  c.limit = integer(steps);
  c.increment = 1;
  balun_tensor *zero = balun_scalar(g, BALUN_F32, 0);
  balun_tensor *carries[] = {integer(0), x, balun_broadcast(g, zero, SHAPE(3, 2), NULL),
                             balun_broadcast(g, zero, SHAPE(1, 2), NULL)};
  balun_while(g, &(balun_loop_config){4, go_on, scan_body, &c}, carries);
  return carries[2];
}

static void a_scan_keeps_one_carry_and_stacks_its_results(void **state) {
  (void)state;
  balun_tensor *x = counting(BALUN_F32, SHAPE(3, 2));
  EXPECT(scan((counted){0}, x, 3), 0, 1, 2, 4, 6, 9);
  assert_int_equal(only_loop().n_carries, 1);
  assert_int_equal(only_loop().n_stacked, 1);
  EXPECT(scan((counted){.backwards = true}, x, 3), 6, 9, 6, 8, 4, 5);
  assert_int_equal(only_loop().n_stacked, 1);
  assert_int_equal(count_nodes(BALUN_OP_CHOOSE) + count_nodes(BALUN_OP_INDEX), 0);
}

static void results_that_are_read_or_unfinished_stay_carries(void **state) {
  (void)state;
  balun_tensor *x = counting(BALUN_F32, SHAPE(3, 2));
  EXPECT(scan((counted){.peeks = true}, x, 3), 0, 1, 2, 5, 6, 11);
  assert_int_equal(only_loop().n_stacked, 0);
  EXPECT(scan((counted){0}, x, 2), 0, 1, 2, 4, 0, 0);
  assert_int_equal(only_loop().n_stacked, 0);
}

static void carries_take_run_time_lengths(void **state) {
  (void)state;
  size_values[0] = 1;
  int sizes[] = {-1, balun_size(g, "channels", 2)};
  balun_tensor *x = bounded_input_of(BALUN_F32, SHAPE(3, 2), sizes, 3, LIST(number, 1, 2, 3));
  EXPECT(scan((counted){.peeks = true}, x, 3), 1, 4, 8);
  EXPECT(scan((counted){0}, x, 3), 1, 3, 6);
}

// Carry 1 counts the steps of the innermost loop.
static void nested_body(balun_graph *graph, balun_tensor *const *carries, balun_tensor **next,
                        void *user) {
  counted inner = *(counted *)user;
  advance(carries, next, &inner);
  if (inner.depth-- == 0) {
    ++*inner.n_traces;
    next[1] = sum(carries[1], balun_scalar(graph, BALUN_F32, 1));
    return;
  }
  balun_tensor *own[] = {inner.backwards ? carries[0] : integer(0), carries[1]};
  balun_while(graph, &(balun_loop_config){2, go_on, nested_body, &inner}, own);
  next[1] = own[1];
}

static balun_tensor *nest(int depth, int limit, bool triangular, int *n_traces) {
  counted c = {BALUN_LESS, integer(limit), 1, depth - 1, n_traces, .backwards = triangular};
  balun_tensor *carries[] = {integer(0), INPUT(BALUN_F32, SCALAR, 0)};
  balun_while(g, &(balun_loop_config){2, go_on, nested_body, &c}, carries);
  return carries[1];
}

static void nesting_costs_one_trace_a_level(void **state) {
  (void)state;
  int n_traces = 0;
  EXPECT(nest(10, 2, false, &n_traces), 1024);
  assert_int_equal(n_traces, 11);
  EXPECT(nest(3, 4, true, &n_traces), 20);

  nest(33, 2, false, &n_traces);
  expect_fault(NULL, BALUN_UNSUPPORTED, "while: loops are nested more than 32 deep");
}

static void reshaping_body(balun_graph *graph, balun_tensor *const *carries, balun_tensor **next,
                           void *user) {
  next[0] = balun_reshape(graph, carries[0], SHAPE(((counted *)user)->increment));
  ++*((counted *)user)->n_traces;
}

static void leaking_body(balun_graph *graph, balun_tensor *const *carries, balun_tensor **next,
                         void *user) {
  next[0] = balun_unary(graph, BALUN_NEGATE, carries[0]);
  *(balun_tensor **)user = next[0];
}

static balun_tensor *is_negative(balun_graph *graph, balun_tensor *const *carries, void *user) {
  (void)user;
  return balun_binary(graph, BALUN_LESS, carries[0], integer(0));
}

static void faults_in_a_body_let_it_return(void **state) {
  (void)state;
  int n_returns = 0;
  counted c = {.increment = 2, .n_traces = &n_returns};
  balun_while(g, &(balun_loop_config){1, is_negative, reshaping_body, &c},
              LIST(balun_tensor *, integer(0)));
  expect_fault(NULL, BALUN_INVALID,
               "reshape: int32[] and shape [2] differ in their numbers of elements");
  assert_int_equal(n_returns, 1);

  c.increment = 1;
  balun_while(g, &(balun_loop_config){1, is_negative, reshaping_body, &c},
              LIST(balun_tensor *, integer(0)));
  expect_fault(NULL, BALUN_INVALID, "while: carry 0 starts as int32[], but the body gave int32[1]");

  balun_tensor *leaked = NULL;
  balun_while(g, &(balun_loop_config){1, is_negative, leaking_body, &leaked},
              LIST(balun_tensor *, integer(0)));
  expect_fault(balun_unary(g, BALUN_ABS, leaked), BALUN_INVALID,
               "abs: got a tensor from inside a loop's body; only carries leave a loop");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      GRAPH_TEST(counters_give_the_number_of_steps),
      GRAPH_TEST(a_limit_may_be_data),
      GRAPH_TEST(a_scan_keeps_one_carry_and_stacks_its_results),
      GRAPH_TEST(results_that_are_read_or_unfinished_stay_carries),
      GRAPH_TEST(carries_take_run_time_lengths),
      GRAPH_TEST(nesting_costs_one_trace_a_level),
      GRAPH_TEST(faults_in_a_body_let_it_return),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
